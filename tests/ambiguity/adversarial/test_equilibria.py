"""One sample's game: the general method and the corners, against the closed forms and a linear program."""

import numpy as np
import pytest
from scipy.optimize import linprog

from drodsl.ambiguity.conditional.game import corners
from drodsl.ir import equilibria
from drodsl.ir.criteria import Costs


def potentials(classes):
    """Of several sizes, and whole halves, which tie."""
    random = np.random.default_rng(classes)
    smooth = random.normal(size=(classes, 300)) * random.choice([0.1, 1, 10], 300)
    return np.hstack([smooth, random.integers(-2, 3, (classes, 300)) / 2])


def conceded(costs, chances, f):
    assert chances.min() >= 0 and chances.sum(axis=0) == pytest.approx(1)
    return (costs.T @ chances + f).max(axis=0)


def zero_one(f):
    counts = np.arange(1, len(f) + 1)[:, None]
    return 1 - np.eye(len(f)), ((np.cumsum(np.sort(f, axis=0)[::-1], axis=0) + counts - 1) / counts).max(
        axis=0
    )


def absolute(f):
    ranks = np.arange(len(f))[:, None] + 0.0
    return np.abs(ranks - ranks.T), ((f + ranks).max(axis=0) + (f - ranks).max(axis=0)) / 2


def abstaining(f):
    second, first = np.sort(f, axis=0)[-2:]
    costs = np.vstack([1 - np.eye(len(f)), np.full(len(f), 0.3)])
    return costs, first + 0.3 * (1 - np.minimum(1, first - second))


@pytest.mark.parametrize("classes", [2, 3, 5, 7])
@pytest.mark.parametrize("closed_form", [zero_one, absolute, abstaining])
def test_the_general_game_has_the_closed_form(closed_form, classes):
    f = potentials(classes)
    costs, expected = closed_form(f)
    assert conceded(costs, equilibria.by_simplex(costs, f), f) == pytest.approx(expected, abs=1e-12)
    assert conceded(costs, Costs(costs).strategies(f), f) == pytest.approx(expected, abs=1e-12)
    q = corners(costs)
    assert ((q @ costs.T).min(axis=1)[:, None] + q @ f).max(axis=0) == pytest.approx(expected, abs=1e-12)


def test_ranks_may_have_gaps_and_any_order():
    ranks, f = np.array([4.0, 0, 1, 7]), potentials(4)
    costs = np.abs(ranks[:, None] - ranks)
    general = conceded(costs, equilibria.by_simplex(costs, f), f)
    assert conceded(costs, equilibria.on_a_line(ranks, f), f) == pytest.approx(general, abs=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_any_costs_match_a_linear_program(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.integers(1, 7), random.integers(2, 6)
    costs = random.integers(-1, 3, (rows, classes)) + seed % 2 * random.random((rows, classes))
    f, unit = potentials(classes)[:, ::100], 10.0 ** random.integers(-6, 7)
    sides, total = np.c_[costs.T, -np.ones(classes)], [[1] * rows + [0]]
    bounds = [(0, None)] * rows + [(None, None)]
    expected = [linprog([0] * rows + [1], sides, -one, total, [1], bounds).fun for one in f.T]
    assert conceded(costs, equilibria.by_simplex(unit * costs, unit * f), f) == pytest.approx(expected)
    q = corners(unit * costs)
    assert ((q @ costs.T).min(axis=1)[:, None] + q @ f).max(axis=0) == pytest.approx(expected)
