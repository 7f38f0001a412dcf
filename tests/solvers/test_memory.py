"""A large Clarabel solve runs in its own process, so that a lack of memory ends only that one."""

import subprocess

import pytest

import drodsl
from drodsl_solvers import clarabel

MODEL = "var x[2]\nminimize l2(x - [3, 4.3])\nsubject to { sum(x) <= 1.3 }"


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(clarabel, "_MAY_NOT_FIT", 0)


def test_it_needs_no_time_limit():
    assert drodsl.loads(MODEL).compile().solve("clarabel").objective == pytest.approx(6 / 2**0.5)


def test_an_abort_for_lack_of_memory_is_an_error(monkeypatch):
    aborted = subprocess.CompletedProcess([], -6, b"", b"memory allocation of 3200000000 bytes failed\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: aborted)
    with pytest.raises(drodsl.DroError, match="ran out of memory"):
        drodsl.loads(MODEL).compile().solve("clarabel")
