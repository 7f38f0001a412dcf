"""A sentinel's big-M must not lead a solver to a worse point, nor hide a rule that breaks a row."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from drodsl.base import limits
from drodsl.program import registry
from support import compiled, optimum

TABLE = 'data t = "t.csv"\nrandom d = t[a, b]\n'
INTEGER_SOLVERS = [solver.name for solver in registry.installed() if solver.capabilities.integers]


def drawn(seed, sentinel):
    """Values near 10 with a few sentinels, and two costs."""
    rng = np.random.default_rng(seed)
    values, costs = np.round(rng.uniform(5, 15, (20, 2)), 2), np.round(rng.uniform(1, 3, 2), 1)
    for _ in range(rng.integers(1, 7)):
        values[rng.integers(20), rng.integers(2)] = sentinel
    return values, costs


def enumerated(values, costs, groups):
    return min(
        costs @ q
        for q in product(*values.T)
        if (np.bincount(groups, (values > q).any(axis=1)) <= 0.2 * np.bincount(groups) + 1e-9).all()
    )


def solved(values, costs, groups, solver, bounds="", event="any(d > q)"):
    text = TABLE + f"var q[2] {bounds}\nambiguity P = groups(by = t[g])\nminimize {costs.tolist()} @ q\n"
    text += f"subject to {{ worst(P) Prob[{event}] <= 0.2 }}"
    return compiled(text, pd.DataFrame(values, columns=["a", "b"]).assign(g=groups)).solve(solver)


@pytest.mark.parametrize("solver", INTEGER_SOLVERS)
@pytest.mark.parametrize(("seed", "sentinel", "count"), [(6, 999999999, 1), (24, 1e9, 1), (88, 1e10, 2)])
def test_a_joint_event_is_right_with_or_without_bounds(solver, seed, sentinel, count):
    (values, costs), groups = drawn(seed, sentinel), np.arange(20) % count
    best = pytest.approx(enumerated(values, costs, groups))
    assert solved(values, costs, groups, solver, ">= 0 <= 100").objective == best
    assert solved(values, costs, groups, solver).objective == best


@pytest.mark.parametrize("solver", INTEGER_SOLVERS)
def test_one_condition_under_groups_needs_no_bounds(solver):
    values = np.c_[np.r_[np.arange(1.0, 19), 1e12, 19], np.zeros(20)]
    values[0, 0] = 1e12  # the even rows may give up only their two sentinels
    result = solved(values, np.array([1, 0]), np.arange(20) % 2, solver, event="d[0] > q[0]")
    assert result.objective == pytest.approx(17)


@pytest.mark.parametrize("solver", INTEGER_SOLVERS)
def test_over_a_ball_a_sentinel_is_like_any_sample_out_of_reach(solver):
    text = TABLE + "var q[2] >= 0 <= 100\nambiguity P = wasserstein(radius = 0.05)\nminimize sum(q)\n"
    text += "subject to { worst(P) Prob[any(d > q)] <= 0.25 }"
    values = np.tile(np.arange(1.0, 13)[:, None], 2)
    values[:2, 0] = 1e9
    # The sentinels use up 2 / 12, so carrying the sample at 12 into the event must cost the radius.
    result = optimum(text, pd.DataFrame(values, columns=["a", "b"]), solver)
    assert result.objective == pytest.approx(2 * (12 + 0.05 * 12))


@pytest.mark.parametrize("sentinel", [1e6, 1e9])
def test_a_sentinel_hides_no_broken_rule(monkeypatch, sentinel):
    for limit in ("RECOURSE_ROWS", "RECOURSE_CORNERS", "RECOURSE_SAMPLE_CORNERS"):
        monkeypatch.setattr(limits, limit, 0)
    text = TABLE + "var cap >= 0\nrecourse y[2]\nrecourse z >= 0\nsupport X { d >= 0 }\n"
    text += "ambiguity P = wasserstein(0.5, support = X, order = inf)\nminimize cap + worst(P) E[z]\n"
    text += "subject to { y >= d; z >= 10 - d[1]; z <= cap }"
    values = np.round(np.random.default_rng(0).uniform(1, 9, (6, 2)), 2)
    values[:2, 0] = sentinel, 1.2
    needs, data = 10.5 - values[:, 1], pd.DataFrame(values, columns=["a", "b"])
    best = pytest.approx(needs.max() + needs.mean())
    assert optimum(text, data, "highs").objective == best
    result = compiled(text, data).solve("clarabel")
    assert result.status == "failed" or result.objective == best
