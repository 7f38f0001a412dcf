"""The garbage collector is paused for a while, and left as it was found."""

import gc

import pytest

import drodsl
from drodsl.base.collector import collector_paused


@pytest.fixture(autouse=True)
def enabled_again():
    yield
    gc.enable()


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize("text", ["minimize (", "minimize x"])
def test_a_mistake_leaves_the_collector_as_it_was(text, is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    with pytest.raises(drodsl.DroError):
        drodsl.loads(text).compile()
    assert gc.isenabled() == is_enabled


def test_one_threads_pause_may_end_just_as_anothers_begins(monkeypatch):
    (other := collector_paused()).__enter__()
    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", lambda: bool(other.__exit__(None, None, None)))
        with collector_paused():
            pass
    assert gc.isenabled()
