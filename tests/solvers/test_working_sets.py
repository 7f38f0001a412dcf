"""Rows that wait and variables held at zero, against programs written by hand."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

from drodsl.program.pivots import is_sparse_plan
from drodsl_solvers import clarabel
from drodsl_solvers.pyomo.waiting import Waiting
from support import compiled, frame, solved

RNG = np.random.default_rng(11)
ASSETS = 96
RETURNS = RNG.normal(size=(400, 1)) * RNG.uniform(0.3, 1.4, ASSETS) + RNG.normal(size=(400, ASSETS))
RETURNS += RNG.uniform(0, 0.2, ASSETS)
MEAN, COVARIANCE = RETURNS.mean(axis=0), np.cov(RETURNS.T, ddof=0)
PORTFOLIO = 'data t = "t.csv"; random r = t; var w[len(r)] >= 0 <= {}\n{}\nsubject to {{ sum(w) == 1 }}'


@pytest.fixture
def runs(monkeypatch):
    """What each search among a working set of variables returned."""
    found, search = [], clarabel.run_on_few
    monkeypatch.setattr(clarabel, "run_on_few", lambda *given: found.append(search(*given)) or found[-1])
    return found


def least(risk, cap):
    budget = optimize.LinearConstraint(np.ones((1, ASSETS)), 1, 1)
    how = {"bounds": optimize.Bounds(0, cap), "constraints": budget, "method": "SLSQP", "tol": 1e-13}
    return optimize.minimize(risk, np.full(ASSETS, 1 / ASSETS), **how).fun


@pytest.mark.parametrize(
    ("objective", "risk", "cap", "is_sparse"),
    [
        ("minimize E[-r @ w] + 0.7 * Var[r @ w]", lambda w: 0.7 * w @ COVARIANCE @ w - MEAN @ w, 1, True),
        ("minimize E[-r @ w] + 0.1 * Var[r @ w]", lambda w: 0.1 * w @ COVARIANCE @ w - MEAN @ w, 0.047, True),
        (
            "ambiguity P = moments()\nminimize worst(P) CVaR[-r @ w, 0.5]",
            lambda w: np.sqrt(w @ COVARIANCE @ w) - MEAN @ w,
            1,
            True,
        ),
        (
            "minimize Std[r @ w] + 9 * l2(w)",
            lambda w: np.sqrt(w @ COVARIANCE @ w) + 9 * np.sqrt(w @ w),
            1,
            False,
        ),
    ],
)
def test_a_portfolio_is_found_among_few_holdings(runs, objective, risk, cap, is_sparse):
    result = solved(PORTFOLIO.format(cap, objective), frame(RETURNS))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(least(risk, cap), rel=1e-6)
    assert (runs[0] is not None) == is_sparse


def test_caps_that_no_portfolio_meets_are_infeasible(runs):
    assert (
        compiled(PORTFOLIO.format(0.009, "minimize Var[r @ w]"), frame(RETURNS)).solve().status
        == "infeasible"
    )
    assert runs[0] is None


SIDES, LEVELS = RNG.normal(size=(2500, 5)), RNG.uniform(1, 3, 2500)


@pytest.mark.parametrize(
    ("sides", "levels", "status"),
    [(SIDES, LEVELS, "optimal"), (SIDES, LEVELS - 1.5, "infeasible"), (-abs(SIDES), LEVELS, "unbounded")],
)
def test_rows_wait_until_they_are_violated(monkeypatch, sides, levels, status):
    given, give = [], Waiting._give
    monkeypatch.setattr(Waiting, "_give", lambda self, rows: given.append(rows.size) or give(self, rows))
    text = "param A[2500, 5]; param b[2500]; var x[5]\nmaximize sum(x)\nsubject to { A @ x <= b }"
    result = compiled(text, A=sides, b=levels).solve()
    assert result.status == status
    assert given
    if status == "optimal":
        whole = optimize.linprog(-np.ones(5), sides, levels, bounds=(None, None))
        assert result.objective == pytest.approx(-whole.fun, rel=1e-8)
        assert sum(given) < 250


@pytest.mark.parametrize(
    ("workload", "size"),
    [
        ("two_stages_among_samples", (61, 3)),
        ("robust_network", (15, 450, 4)),
        ("orders_on_a_tree", (7, 3)),
    ],
)
def test_the_simplex_method_takes_plans_that_need_few_steps(monkeypatch, workload, size):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    work = getattr(import_module("benchmarks.breadth.planning"), workload)(
        SimpleNamespace(size=lambda *_: size)
    )
    result = solved(work.model, work.data, **(work.params or {}))
    assert (result.status, result.solver) == ("optimal", "highs")
    assert result.objective == pytest.approx(work.expert(), rel=1e-7)


@pytest.mark.parametrize(("rows_per_column", "is_plan"), [(2, True), (8, False)])
def test_rows_without_the_shape_of_a_network_are_no_plan(rows_per_column, is_plan):
    covers = np.random.default_rng(3).random((200, 500)).argsort(axis=0) < rows_per_column
    text = "param A[200, 500]; var x[500] >= 0\nminimize sum(x)\nsubject to { A @ x >= 1 }"
    assert is_sparse_plan(compiled(text, A=1.0 * covers).program) == is_plan


@pytest.mark.parametrize("lowest", [0, -0.3])
def test_rows_that_the_signs_imply_are_left_out(monkeypatch, lowest):
    rng, heights, run = np.random.default_rng(5), [], clarabel.run_here
    monkeypatch.setattr(clarabel, "run_here", lambda t, stop: heights.append(t.offset.size) or run(t, stop))
    A, gains = rng.uniform(1, 5, (70, 12)) * rng.choice([-0.4, 1, 1], (70, 12)), rng.uniform(-1, 3, 12)
    text = f"""param A[70, 12]; param gains[12]; random z[12]; var x[12] >= {lowest} <= 1
    support U {{ -1 <= z <= 1; l1(z) <= 1 }}
    maximize gains @ x
    subject to {{ worst(U) ((A + 0.2 * A * z) @ x) <= 7.3 }}"""
    result = solved(text, solver="clarabel", A=A, gains=gains)
    corners = np.vstack([A * (1 + 0.2 * z) for z in np.r_[np.eye(12), -np.eye(12)]])
    whole = optimize.linprog(-gains, corners, np.full(len(corners), 7.3), bounds=(lowest, 1))
    assert result.objective == pytest.approx(-whole.fun, rel=1e-7)
    assert (heights[0] < 3 * A.size) == (lowest == 0)
