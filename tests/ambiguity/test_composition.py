"""The parts of the language together, against programs written by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize

import drodsl

RETURNS = np.random.default_rng(11).normal([0.01, 0.02, 0.03, 0.04], [0.01, 0.03, 0.05, 0.08], (40, 4))
FRAME = pd.DataFrame(RETURNS, columns=list("abcd"))
HEAD = 'data t = "t.csv"\nrandom r = t\nvar w[4] >= 0\n'


def robust_cvar(w, radius, dual_order):
    """The worst CVaR at 0.8 with no support: the samples' own, plus the radius along the steepest piece."""
    return np.sort(-RETURNS @ w)[-8:].mean() + radius * np.linalg.norm(w, dual_order) / 0.2


@pytest.mark.parametrize(("norm", "dual_order"), [("l1", np.inf), ("l2", 2), ("lp(3)", 1.5)])
def test_integers_with_cones_match_enumeration(norm, dual_order):
    text = f"""{HEAD}var lots[4] >= 0 integer
    ambiguity P = wasserstein(radius = 0.01, norm = {norm})
    minimize worst(P) CVaR[-r @ w, 0.8] + 0.01 * sum(w^2)
    subject to {{ w == lots / 5; sum(lots) == 5 }}"""
    result = drodsl.loads(text).compile(FRAME).solve("highs")
    mixes = [np.array(lots) / 5 for lots in itertools.product(range(6), repeat=4) if sum(lots) == 5]
    values = [robust_cvar(w, 0.01, dual_order) + 0.01 * w @ w for w in mixes]
    assert result.status == "optimal"
    assert result.objective == pytest.approx(min(values), rel=1e-6)
    assert result["lots"].tolist() == (5 * mixes[np.argmin(values)]).round().tolist()
    relaxed = drodsl.loads(text.replace(" integer", "")).compile(FRAME).solve()
    assert relaxed.objective < 0.999 * result.objective


def test_two_sets_on_two_tables():
    costs = pd.DataFrame(np.random.default_rng(2).uniform(0, [1, 2, 3, 4], (10, 4)), columns=list("efgh"))
    text = f"""{HEAD}data u = "u.csv"
    random c = u
    ambiguity P = wasserstein(radius = 0.002, norm = linf)
    ambiguity Q = subpopulation(share = 0.1)
    maximize worst(P) E[r @ w]
    subject to {{ sum(w) == 1; spend: worst(Q) E[c @ w] <= 1.5 }}"""
    result = drodsl.loads(text).compile({"t": FRAME, "u": costs}).solve()
    direct = linprog(0.002 - RETURNS.mean(axis=0), costs.to_numpy(), np.full(10, 1.5), [np.ones(4)], [1])
    assert result.objective == pytest.approx(-direct.fun, rel=1e-6)
    assert result.duals["spend"] == pytest.approx(-direct.ineqlin.marginals.sum(), rel=1e-4)
    assert result.duals["spend"] > 1e-3
    assert list(result.worst_cases) == ["objective", "spend"]
    assert result.worst_cases["spend"].value == pytest.approx(1.5, rel=1e-5)


def test_a_variance_and_a_norm_constraint():
    text = f"""{HEAD}minimize E[(r @ w - E[r @ w])^2] - 0.2 * E[r @ w]
    subject to {{ sum(w) == 1; l2(w) <= 0.55 }}"""
    result = drodsl.loads(text).compile(FRAME).solve()
    direct = minimize(
        lambda w: 1e3 * ((RETURNS @ w).var() - 0.2 * (RETURNS @ w).mean()),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints=[
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            {"type": "ineq", "fun": lambda w: 0.55**2 - w @ w},
        ],
        tol=1e-12,
    )
    assert result.objective == pytest.approx(direct.fun / 1e3, rel=1e-6)
    assert np.linalg.norm(result["w"]) == pytest.approx(0.55, rel=1e-5)


def test_the_epsilon_insensitive_loss():
    text = """data t = "t.csv"
    random x = t[a]
    given target = t[d]
    var slope
    var level
    ambiguity P = wasserstein(radius = 0.001)
    minimize worst(P) E[epsilon_insensitive(target - slope * x - level, 0.05)]"""
    x, target = RETURNS[:, 0], RETURNS[:, 3] + 6 * RETURNS[:, 0]
    fit = np.c_[x, -x, np.ones(40), -np.ones(40)]
    rows = np.block([[fit, -np.eye(40)], [-fit, -np.eye(40)]])
    direct = linprog(np.r_[0.001, 0.001, 0, 0, np.full(40, 1 / 40)], rows, np.r_[target, -target] + 0.05)
    result = drodsl.loads(text).compile(FRAME.assign(d=target)).solve()
    assert result.objective == pytest.approx(direct.fun, rel=1e-6)


def test_a_size_stays_a_size_when_its_bound_is_loosened_in_pyomo():
    problem = drodsl.loads("var q >= 0 <= 1\nminimize abs(q) + 0.5 * q").compile()
    problem.pyomo.q.setlb(-1)
    assert problem.solve("highs")["q"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("label_cost", [0.5, 50])
def test_the_worst_error_rate_when_labels_can_change(label_cost):
    rng = np.random.default_rng(4)
    y = np.tile([-1, 1], 15)
    x = rng.normal(size=(30, 2)) + y[:, None]
    text = f"""data t = "t.csv"
    random x = t[a, b]
    label y = t[y]
    var w[2]
    ambiguity P = wasserstein(radius = 0.1, label_cost = {label_cost})
    minimize worst(P) E[hinge(y * (w @ x))]
    report most = highest(P) Prob[y * (w @ x) <= 0]
    report least = lowest(P) Prob[y * (w @ x) <= 0]"""
    result = drodsl.loads(text).compile(pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})).solve()
    depths = y * (x @ result["w"]) / np.linalg.norm(result["w"])

    def carried(distances):
        costs = np.clip(distances, 0, label_cost)  # to the line, or to the other label
        return -linprog(-np.ones(30), [costs], [0.1], bounds=(0, 1 / 30)).fun

    assert result["most"] == pytest.approx(carried(depths), rel=1e-6)
    assert result["least"] == pytest.approx(1 - carried(-depths), abs=1e-6)
    assert (result.worst_cases["most"].flipped_mass > 0) == (label_cost < 1)
