"""The plain search over switches, against the best of all choices."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drodsl
from drodsl.base.watch import Watch
from drodsl_solvers.pyomo import branching

MODEL = """data t = "t.csv"; random r = t
var w[len(r)] >= 0; var held[len(r)] binary
ambiguity P = wasserstein(radius = 0.0013, norm = {norm})
minimize 0.37 + worst(P) CVaR[-r @ w, 0.8]
subject to {{ sum(w) == 1; w <= {cap} * held; sum(held) <= 3 }}"""


def returns(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(0.004, rng.uniform(0.02, 0.04, 7), (25, 7))


def solved(R, cap=0.61, norm="l1", **options):
    frame = pd.DataFrame(R).add_prefix("r")
    return drodsl.loads(MODEL.format(cap=cap, norm=norm)).compile(frame).solve("highs", **options)


def enumerated(R, cap=0.61):
    """Over (w, largest weight, threshold, excesses), for each three assets."""
    n, values = len(R), []
    for chosen in combinations(range(R.shape[1]), 3):
        tails = np.c_[-R[:, chosen], np.zeros(n), -np.ones(n), -np.eye(n)]
        rows = np.r_[tails, np.c_[np.eye(3), -np.ones(3), np.zeros((3, n + 1))]]
        cost, total = np.r_[0, 0, 0, 5 * 0.0013, 1, np.full(n, 5 / n)], [[1] * 3 + [0] * (n + 2)]
        bounds = [(0, cap)] * 3 + [(None, None)] * 2 + [(0, None)] * n
        values.append(linprog(cost, rows, np.zeros(n + 3), total, [1], bounds).fun)
    return 0.37 + min(values)


@pytest.fixture
def trees(monkeypatch):
    grown, grow = [], branching._Tree.grow
    monkeypatch.setattr(branching._Tree, "grow", lambda tree, watch: (grown.append(tree), grow(tree, watch)))
    return grown


@pytest.mark.parametrize(("seed", "cap"), [(0, 0.61), (1, 0.43), (2, 1), (3, 73_000)])
def test_the_tree_finds_the_best_choice(seed, cap, trees):
    result = solved(R := returns(seed), cap)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(enumerated(R, cap), rel=1e-6)
    assert trees[0].nodes > 3 and not trees[0].open


def test_the_tree_works_under_cuts(trees):
    result = solved(R := returns(4), norm="l2")
    assert trees
    assert result.objective == pytest.approx(
        solved(R, norm="l2", options={"presolve": "on"}).objective, rel=1e-6
    )


def test_highs_finishes_a_search_that_outgrows_the_tree(trees, monkeypatch):
    monkeypatch.setattr(branching, "_NODES", 1)
    assert solved(R := returns(0)).objective == pytest.approx(enumerated(R), rel=1e-6)
    assert trees[0].open


def test_a_search_that_runs_out_of_time_brackets_the_optimum(trees, monkeypatch):
    class Short(Watch):
        @property
        def remaining(self):
            return 0 if trees and trees[0].solution is not None else 50

    monkeypatch.setattr(Watch, "within", lambda *_: Short(None))
    result = solved(R := returns(0), time_limit=50)
    assert result.status == "limit"
    assert result.certificate.lower <= enumerated(R) <= result.objective + 1e-9


def test_no_choice_fits():
    assert solved(returns(0), cap=0.3).status == "infeasible"
