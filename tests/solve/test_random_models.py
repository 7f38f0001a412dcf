"""A quick slice of `python -m benchmarks.random_models`, whose `--show SEED` prints a model in full."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

import drodsl
from drodsl.program.solver import Status
from drodsl.solve.answer import WorstCases


@pytest.fixture
def verdict(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return import_module("benchmarks.random_models.verdict")


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_random_models_agree_with_programs_written_by_hand(verdict, first):
    found = map(verdict.judge, range(first, first + 20))
    assert [each for each in found if each.kind not in ("right", "inexact")] == []


def test_a_program_without_rows_is_unbounded_on_the_block_solver():
    text = """data t = "t.csv"
    random z = t[z]
    var x
    support U { abs(z - 0.517) <= 0.75 }
    ambiguity P = moments(support = U)
    minimize worst(P) E[-z * x]"""
    assert drodsl.loads(text).compile({"t": {"z": [0.31, 0.83]}}).solve("block").status == "unbounded"


def test_each_kind_of_lie_is_a_false_verdict(verdict):
    sketch = next(
        s for s in map(verdict.draw, range(100)) if s.family == "plan, wasserstein" and s.constraints
    )
    result = verdict.solve(sketch)
    assert verdict.compare(sketch, result) == ("right", "")
    worse, better = (result.objective + sign * 1e-4 * sketch.factor for sign in (1, -1))
    low, high = sorted([worse, better])
    lies = [
        {"objective": worse},
        {"objective": better, "status": Status.FEASIBLE},
        {"certificate": replace(result.certificate, lower=high)},
        {"certificate": replace(result.certificate, lower=low, upper=high)},
        {"certificate": replace(result.certificate, lower=None, upper=low), "status": Status.FEASIBLE},
        {"status": Status.INFEASIBLE},
        {"status": Status.UNBOUNDED},
        {"status": Status.UNATTAINED},
        {"variables": {name: 1.1 * value + 0.1 for name, value in result.variables.items()}},
        {"worst_cases": WorstCases({})},
    ]
    assert [verdict.compare(sketch, replace(result, **lie))[0] for lie in lies] == ["false"] * len(lies)
