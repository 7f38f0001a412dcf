"""Chance constraints with a box support, against distances from a general solver and a transport program."""

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from support import frame, optimum, solved

HEAD = """data t = "t.csv"; random d = t; var x[{width}]
support U {{ 0 <= d <= {top} }}
ambiguity P = wasserstein(radius = {radius}, norm = {norm}, support = U)
"""


def carried(distances, radius):
    """The largest share of equally weighted samples that the radius carries that far."""
    near = distances[np.isfinite(distances)] / distances.size
    return (
        -linprog(-np.ones(near.size), [near], [radius], bounds=(0, 1)).fun / distances.size
        if near.size
        else 0
    )


def distance(point, slope, cut, top, order):
    if slope @ point > cut or slope.clip(0) @ top <= cut:
        return 0 if slope @ point > cut else np.inf
    rooms, need = np.where(slope > 0, top - point, point), cut - slope @ point
    gains = {"type": "ineq", "fun": lambda v: abs(slope) @ v[:-1] - need}
    below = {
        "type": "ineq",
        "fun": lambda v: v[-1] - (v[:-1] if order == np.inf else (v[:-1] ** order).sum()),
    }
    bounds = [*((0, room) for room in rooms), (0, None)]
    found = minimize(lambda v: v[-1], np.r_[rooms, 99], bounds=bounds, constraints=[gains, below], tol=1e-12)
    return np.linalg.norm(found.x[:-1], order)


@pytest.mark.parametrize("norm, order", [("l1", 1), ("l2", 2), ("linf", np.inf), ("lp(3)", 3)])
def test_one_condition_on_several_values(norm, order):
    top, slope = np.array([1.0, 1.1, 3.0]), np.array([1.7, -0.9, 0.35])
    points = np.random.default_rng(4).uniform(0, 1, (9, 3))
    text = HEAD.format(width=1, top=top.tolist(), radius=0.09, norm=norm) + (
        f"minimize sum(x)\nsubject to {{ c: worst(P) Prob[{slope.tolist()} @ d > x[0]] <= 0.27 }}"
    )
    result = optimum(text, {"t": frame(points)})
    distances = np.array([distance(point, slope, result.objective, top, order) for point in points])
    assert carried(distances, 0.09) == pytest.approx(0.27, rel=1e-4)
    assert result.worst_cases["c"].value == pytest.approx(0.27, rel=1e-5)
    assert (
        result.objective < optimum(text.replace(", support = U", ""), {"t": frame(points)}).objective - 1e-3
    )


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize("sign, level", [(">", 0.2), (">=", 0.2), (">", 0)])
def test_a_large_radius_stocks_up_to_the_wall(sign, level, solver):
    text = HEAD.format(width=1, top=1.37, radius=2, norm="l2")
    text += f"minimize sum(x)\nsubject to {{ worst(P) Prob[d[0] {sign} x[0]] <= {level} }}"
    result = optimum(text, {"t": frame(np.array([[0.3], [0.9], [1.1]]))}, solver)
    assert result.objective == pytest.approx(1.37, rel=1e-6)
    assert sign == ">" or result.objective > 1.37


@pytest.mark.parametrize("seed", range(6))
def test_joint_conditions_on_one_value_each(seed):
    """For each first stock on a grid, the least second one comes from bisection."""
    rng = np.random.default_rng(seed)
    points, top, radius = rng.uniform(0, 1, (8, 2)), np.array([1.05, 1.2 + seed]), rng.uniform(0.04, 0.15)
    text = HEAD.format(width=2, top=top.tolist(), radius=radius, norm="l1")
    text += "minimize [1, 1.3] @ x\nsubject to { c: worst(P) Prob[d <= x] >= 0.7 }"
    result = optimum(text, {"t": frame(points)})

    def cost(stocks):
        """Of carrying the nearest 30% of the mass into a shortage."""
        gaps = np.where(stocks[:, None] < top - 1e-9, (stocks[:, None] - points).clip(0), 1e9)
        return np.sort(gaps.min(axis=2), axis=1)[:, :3] @ [0.125, 0.125, 0.05]

    first, low, high = np.linspace(0, top[0], 2001), np.zeros(2001), np.full(2001, top[1])
    for _ in range(40):
        middle = (low + high) / 2
        is_safe = cost(np.c_[first, middle]) >= radius
        low, high = np.where(is_safe, low, middle), np.where(is_safe, middle, high)
    best = (first + 1.3 * high)[cost(np.c_[first, high]) >= radius].min()
    assert best - 3e-3 <= result.objective <= best + 1e-6
    assert cost(np.asarray(result["x"])[None]) >= radius * (1 - 1e-6)


def test_joint_conditions_on_several_values_are_only_safe():
    text = HEAD.format(width=2, top=1, radius=0.05, norm="l1")
    text += "minimize sum(x)\nsubject to { worst(P) Prob[[[1, 2], [3, 1]] @ d <= x] >= 0.7 }"
    assert not solved(text, {"t": frame(np.random.default_rng(0).uniform(0, 1, (8, 2)))}).exact
