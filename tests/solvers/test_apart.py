"""A linear program whose parts share nothing is solved a few parts at a time."""

import gc

import numpy as np
import pytest

import drodsl
from drodsl_solvers.pyomo import apart

MODEL = """param gain = 0; param room = 0; param most = 1
var make[40, 3] >= 0; var spare[5] >= 0.3 <= 0.7
maximize sum(gain * make) + sum(spare) + 2.9
subject to { full: sum(make, axis = 1) <= room; make[:39, :] <= 1; most * make[39, 0] >= -0.4 }"""
RNG = np.random.default_rng(3)
GAIN, ROOM = RNG.uniform(1, 2, (40, 3)), RNG.uniform(1.1, 1.9, 40)


@pytest.fixture(autouse=True)
def solved_apart(monkeypatch):
    counts, solve = [], apart.Apart.solve
    monkeypatch.setattr(apart, "_BATCH", 30)
    monkeypatch.setattr(apart.Apart, "solve", lambda e, *a: counts.append(len(e._members)) or solve(e, *a))
    yield
    assert counts[0] > 5
    assert gc.isenabled()


def solved(model=MODEL, room=ROOM, most=1):
    return drodsl.loads(model).compile(params={"gain": GAIN, "room": room, "most": most}).solve("highs")


@pytest.mark.parametrize("most", [1, 0])
def test_values_and_prices_are_those_of_each_part(most):
    _, second, best = np.sort(GAIN, axis=1).T
    prices = np.r_[second[:39], best[39]]
    result = solved(most=most)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best.sum() + prices @ (ROOM - 1) + 3.5 + 2.9, rel=1e-9)
    assert np.abs(result.duals["full"]) == pytest.approx(prices)


def test_one_part_without_a_point_decides_the_whole():
    assert solved(room=np.where(np.arange(40) == 31, -0.2, ROOM)).status == "infeasible"


def test_an_unbounded_part_counts_only_if_the_others_are_feasible():
    model = MODEL.replace(" <= 0.7", "")
    assert solved(model).status == "unbounded"
    assert solved(model, np.where(np.arange(40) == 31, -0.2, ROOM)).status == "infeasible"
