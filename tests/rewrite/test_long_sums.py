"""The safe form of a sum of maxima. A lower limit on pieces lets it meet the exact optimum."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

from drodsl import DroError
from drodsl.base import limits
from support import compiled, optimum, solved

HEAD = """set T = 1..{periods}; data past = "past.csv"; random d[T] = past
{order}
let stock = cumsum(order - d)
let cost = 1.1 * sum(order) + sum(max(0.45 * stock, -2.7 * stock))
support U {{ 10 <= d <= 70 }}
support B {{ 10 <= d <= 70; l1(d - 40) <= 55 }}
"""
FIXED = "var order[T] >= 0 <= 61"
RULE = "recourse order[t in T] >= 0 <= 61 sees(d[s] for s in T if s < t) affine"
MODELS = [
    "minimize worst(U) (cost)",
    "maximize worst(B) (-cost - [1, 0, 2, 0.3] @ abs(stock - 3))",
    "minimize sum(order)\nsubject to { worst(B) (cumsum(max(0, -stock))) <= [30, 40, 50, 60] }",
    "ambiguity P = wasserstein(4.3, support = U)\nminimize worst(P) E[cost]",
    "ambiguity P = wasserstein(4.3, norm = l1, support = U)\nmaximize worst(P) E[-cost]",
    "ambiguity P = wasserstein(2.9, order = 2, support = U)\nminimize worst(P) (E[d[1]] + CVaR[cost, 0.7])",
    "ambiguity P = wasserstein(2.9, order = inf)\nminimize worst(P) E[sum(abs(stock))]",
    "ambiguity P = moments(support = U)\nminimize worst(P) CVaR[cost, 0.6]",
    "ambiguity P = moments()\nminimize sum(order)\nsubject to { worst(P) E[sum(max(0, -stock))] <= 31 }",
]


def demands(periods):
    return {"past": np.random.default_rng(periods).uniform(20, 60, (9, periods))}


@pytest.mark.parametrize(
    "model, order", [*product(MODELS, [FIXED]), *product(MODELS[:2] + MODELS[4:5], [RULE])]
)
def test_the_bounds_hold_the_exact_optimum(model, order, monkeypatch):
    text = HEAD.format(periods=4, order=order) + model
    exact = optimum(text, demands(4)).objective
    monkeypatch.setattr(limits, "LOSS_PIECES", 15)
    problem = compiled(text, demands(4))
    monkeypatch.undo()
    result = problem.solve()
    assert "long sum" in problem.reductions and result.status in ("optimal", "feasible")
    low, high = result.certificate.lower, result.certificate.upper
    assert low - 1e-5 * abs(exact) <= exact <= high + 1e-5 * abs(exact)
    assert high - low <= 0.25 * abs(exact)
    assert result.exact == (result.status == "optimal") == (high - low <= 1e-6 * abs(exact))
    assert result.objective == (low if "maximize" in model else high)
    assert list(result.variables) == ["order"] * (order == FIXED)


@pytest.mark.parametrize("solver", [None, "highs"])
def test_thirteen_periods_over_a_box(solver):
    result = solved(HEAD.format(periods=13, order=FIXED) + MODELS[0], demands(13), solver)
    order = np.asarray(result["order"])
    stock = np.cumsum(order - np.array(list(product((10, 70), repeat=13))), axis=1)
    true = 1.1 * order.sum() + np.maximum(0.45 * stock, -2.7 * stock).sum(axis=1).max()
    assert result.certificate.lower - 1e-3 <= true <= result.objective + 1e-3
    assert result.worst_cases["objective"].value == pytest.approx(true, rel=1e-3)


@pytest.mark.parametrize("over", ["wasserstein(4.3)", "moments()"])
def test_thirteen_periods_under_a_set(over):
    text = HEAD.format(periods=13, order=FIXED) + f"ambiguity P = {over}\nminimize worst(P) E[cost]"
    result = pickle.loads(pickle.dumps(solved(text, demands(13))))
    worst, order = result.worst_cases["objective"], np.asarray(result["order"])
    stock = np.cumsum(order - worst.atoms.to_numpy()[:, 2:].astype(float), axis=1)
    costs = 1.1 * order.sum() + np.maximum(0.45 * stock, -2.7 * stock).sum(axis=1)
    assert result.status == "feasible" and list(result.worst_cases) == ["objective"]
    assert worst.value == pytest.approx(worst.atoms["weight"] @ costs)
    assert 0.85 * result.objective <= result.bounds.lower <= worst.value <= result.objective


def test_a_safe_form_without_a_solution_proves_nothing():
    text = HEAD.format(periods=13, order=FIXED) + "minimize sum(order)\nsubject to { worst(U) (cost) <= 1 }"
    assert compiled(text, demands(13)).solve().status == "failed"


def test_a_sum_inside_a_maximum_is_refused():
    with pytest.raises(DroError, match="8,193 affine pieces"):
        compiled(HEAD.format(periods=13, order=FIXED) + "minimize worst(U) (max(cost, 1))", demands(13))


@pytest.mark.parametrize(
    "within",
    [
        "moments(support = U)",
        "moments(mean = 40, covariance = any, bounds = [E[abs(d - 40)] <= 0.7])",  # not the samples' own
        "wasserstein(60, norm = l1, support = U, bounds = [E[abs(d - 40)] <= 0.7])",
    ],
)
def test_the_bounds_hold_the_optimum_under_groups(within, monkeypatch):
    head = HEAD.format(periods=4, order=FIXED).replace("= past\n", "= past[except kind]\n")
    text = f"{head}ambiguity P = groups(past[kind], {within}, tv(0))\nminimize worst(P) E[cost]"
    data = {"past": pd.DataFrame(demands(4)["past"], columns=list("1234")).assign(kind=list("aabbabbab"))}
    exact = optimum(text, data).objective
    monkeypatch.setattr(limits, "LOSS_PIECES", 15)
    problem = compiled(text, data)
    monkeypatch.undo()
    result = problem.solve()
    assert "long sum" in problem.reductions and result.status in ("optimal", "feasible")
    assert result.certificate.lower * (1 - 1e-5) <= exact <= result.objective * (1 + 1e-5)
    assert result.worst_cases["objective"].value <= result.objective * (1 + 1e-5)


def test_a_safe_form_whose_bounds_meet_spares_the_exact_program():
    text = HEAD.format(periods=10, order=FIXED.replace("61", "33")) + MODELS[0]
    problem = compiled(text, demands(10))
    result = problem.solve()
    # So little can be ordered that the highest demands are the worst, and each order is at its bound.
    assert problem.exact and result.status == "optimal" and "nothing was lost" in result.messages[-1]
    assert result.objective == pytest.approx(1.1 * 330 + 2.7 * 37 * 55, rel=1e-6)
