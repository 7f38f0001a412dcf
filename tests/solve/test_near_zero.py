"""Answers that hinge on very small things: nearly equal columns, and decisions that are only noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drodsl

MODEL = """data t = "t.csv"
random x = t[except y]
label y = t[y]
var w[len(x)]
var b
ambiguity P = wasserstein(radius = {radius}, label_cost = {cost})
minimize worst(P) E[{loss}(y * (w @ x + b))]"""


def solve(x, y, solver=None, radius=0, cost="inf", loss="hinge"):
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return drodsl.loads(MODEL.format(radius=radius, cost=cost, loss=loss)).compile(frame).solve(solver)


def least_hinge(x, y):
    """On orthonormal columns, which span the same scores."""
    signed = y[:, None] * np.linalg.qr(np.c_[x, np.ones(len(y))])[0] * np.sqrt(len(y))
    bounds = [(None, None)] * signed.shape[1] + [(0, None)] * len(y)
    cost = np.r_[np.zeros(signed.shape[1]), np.full(len(y), 1 / len(y))]
    return linprog(cost, np.c_[-signed, -np.eye(len(y))], -np.ones(len(y)), bounds=bounds).fun


@pytest.mark.parametrize("digits", [5, 7, 9])
@pytest.mark.parametrize("solver", ["block", "clarabel", "highs", None])
def test_a_signal_in_the_difference_of_two_columns_is_not_missed(digits, solver):
    rng = np.random.default_rng(digits)
    y, common = rng.choice([-1, 1], 80), rng.normal(size=80)
    x = np.c_[common, common + 10.0**-digits * (y + rng.normal(size=80))]
    result = solve(x, y, solver)
    assert least_hinge(x, y) < 0.7 * least_hinge(x[:, :1], y)
    if result.status == "optimal" or (solver is None and digits < 9):
        assert result.objective == pytest.approx(least_hinge(x, y), rel=1e-5)
    elif result.status == "feasible":
        assert result.bounds.lower - 1e-6 <= least_hinge(x, y) <= result.bounds.upper + 1e-6
    else:
        assert result.status == "failed"


@pytest.mark.parametrize("radius", [0, 0.02])
def test_a_rounded_total_beside_its_parts(radius):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(300, 3))
    y = np.where(parts @ [1, -1, 0.5] + rng.normal(size=300) > 0, 1, -1)
    x = np.c_[parts, parts.sum(axis=1).astype(np.float32)]
    result = solve(x, y, radius=radius)
    expected = (
        solve(np.c_[parts, parts.sum(axis=1)], y, radius=radius).objective if radius else least_hinge(x, y)
    )
    assert result.objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("solver", ["block", "clarabel"])
@pytest.mark.parametrize(("loss", "value"), [("hinge", 1), ("logloss", np.log(2))])
def test_weights_that_are_best_at_zero_are_exactly_zero(solver, loss, value):
    rng = np.random.default_rng(1)
    y = np.tile([-1, 1], 100)
    result = solve(rng.normal(size=(200, 3)) + 0.05 * y[:, None], y, solver, radius=0.4, cost=1, loss=loss)
    assert result.objective == pytest.approx(value, rel=1e-6)
    assert result["w"].tolist() == [0, 0, 0]
    assert result.worst_case["weight"].sum() == pytest.approx(1)


@pytest.mark.parametrize("solver", ["block", "clarabel"])
def test_a_slope_that_only_fades_is_not_an_optimum(solver):
    result = drodsl.loads("var x >= 1\nmaximize log(x)").compile().solve(solver)
    assert result.status == "failed" and "never worsens as `x` grows" in result.messages[-1]


@pytest.mark.parametrize("seed", [11, 12, 14])
def test_a_cost_that_is_zero_but_for_the_round_off_of_its_constraints(seed):
    text = """data t = "t.csv"
    random a = t[a]
    weight w = t[w]
    recourse y >= 0 sees(a)
    recourse cost sees(a)
    minimize E[cost]
    subject to { cost >= 1.3 * (y - a); cost >= 2.9 * (a - y) }"""
    frame = pd.DataFrame(np.random.default_rng(seed).uniform(2, 9, (12, 2)).round(2), columns=["a", "w"])
    result = drodsl.loads(text).compile(frame).solve()
    assert result.status == "optimal" and result.objective == pytest.approx(0)


@pytest.mark.parametrize("ambiguity", ["wasserstein(1)", "wasserstein(0.3, order = 2)", "kl(0.1)"])
def test_a_robust_equation_that_forces_the_objective_to_zero(ambiguity):
    text = f"""data t = "t.csv"; random d = t[d]; var a; var b; ambiguity P = {ambiguity}
    minimize a
    subject to {{ worst(P) E[a + b * d - d] == 0 }}"""
    demand = pd.DataFrame({"d": np.random.default_rng(0).integers(65, 123, 40)})
    result = drodsl.loads(text).compile(demand).solve()
    assert result.status == "optimal" and (result["a"], result["b"]) == pytest.approx((0, 1))
