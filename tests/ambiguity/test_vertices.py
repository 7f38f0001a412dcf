"""A curved loss over a polytope, against vertices that are found by trying all sets of faces."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from drodsl import DroError
from drodsl.program.extreme_rays import extreme_rays
from support import compiled, optimum


def by_enumeration(rows, ends):
    chosen = np.array(list(combinations(range(len(rows)), rows.shape[1])))
    chosen = chosen[np.abs(np.linalg.det(rows[chosen])) > 1e-9]
    points = np.linalg.solve(rows[chosen], ends[chosen][..., None])[..., 0]
    return points[(points @ rows.T <= ends + 1e-9).all(axis=1)]


@pytest.mark.parametrize("seed", range(30))
def test_every_vertex_is_found_once(seed):
    """Whole numbers make many faces meet at one vertex."""
    rng, width = np.random.default_rng(seed), 2 + seed % 3
    rows = np.r_[np.eye(width), -np.eye(width), rng.integers(-2, 3, (5, width))]
    ends = rng.integers(seed % 2, 3, len(rows)) * 1.0
    ends[: 2 * width] += 1
    rays = extreme_rays(np.r_[np.eye(1, 1 + width), np.c_[ends, -rows]], 1000)
    found = (rays[:, 1:] / rays[:, :1]).round(7)
    assert sorted(map(tuple, found)) == sorted(set(map(tuple, by_enumeration(rows, ends).round(7))))


BOX, SIGNS, ONES = np.r_[np.eye(3), -np.eye(3)], np.array(list(product((-1, 1), repeat=3))), np.ones((1, 3))
SUPPORTS = {
    "-0.4 <= z <= 1.3": (BOX, [1.3] * 3 + [0.4] * 3),
    "0 <= z <= 1; sum(z) <= 1.6": (np.r_[BOX, ONES], [1, 1, 1, 0, 0, 0, 1.6]),
    "z >= 0; sum(z) == 1.2": (np.r_[-np.eye(3), ONES, -ONES], [0, 0, 0, 1.2, -1.2]),
    "l1(z - 0.2) <= 1.4; z <= 1": (np.r_[SIGNS, np.eye(3)], [*(1.4 + 0.2 * SIGNS.sum(axis=1)), 1, 1, 1]),
    "sum(max(z, 0)) <= 1.1; z >= -0.3": (np.r_[SIGNS.clip(0), -np.eye(3)], [1.1] * 8 + [0.3] * 3),
}
C = np.array([1.3, -0.7, 2.1])
LOSSES = {
    "(x * (c @ z) - 1.7)^2 + 0.3 * x^2": lambda x, z: (x * (z @ C) - 1.7) ** 2 + 0.3 * x**2,
    "sum((z - c * x)^2) + x * (c @ z) - 2": lambda x, z: ((z - C * x) ** 2).sum(axis=1) + x * (z @ C) - 2,
    "exp(z[0] - x) + l2(z[1:] + x) + abs(z[0] * x)": lambda x, z: (
        np.exp(z[:, 0] - x) + np.linalg.norm(z[:, 1:] + x, axis=1) + abs(z[:, 0] * x)
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("support", SUPPORTS)
def test_the_optimum_is_that_over_the_vertices(support, loss):
    points = by_enumeration(SUPPORTS[support][0], np.array(SUPPORTS[support][1]))
    best = minimize_scalar(lambda x: LOSSES[loss](x, points).max(), (-1, 1), tol=1e-11).fun
    head = f"param c = {C.tolist()}; random unused; random z[3]; var x\nsupport U {{ {support} }}\n"
    result = optimum(f"{head}minimize worst(U) ({loss})")
    assert result.objective == pytest.approx(best, rel=1e-6, abs=1e-7)
    assert result.worst_cases["objective"].value == pytest.approx(best, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("solver", [None, "highs"])
def test_terms_and_rows_over_separate_values_do_not_multiply_their_corners(solver):
    half = np.random.default_rng(0).uniform(0.2, 1, 40)
    text = f"""param half = {half.tolist()}; random z[40]; var x[40]; var t[40]
    support U {{ abs(z - 3.1) <= half }}
    minimize worst(U) (sum((z - x)^2)) + sum(t)
    subject to {{ rows: worst(U) ((z - x)^2) <= t }}"""
    result = optimum(text, solver=solver)
    assert result.objective == pytest.approx(2 * half @ half, rel=1e-6)
    assert result.worst_cases["objective"].value == pytest.approx(half @ half, rel=1e-5)


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("seed", range(3))
def test_units_and_offsets_do_not_matter(support, seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.uniform(-5, 5, 3)
    head = f"random y[3]; let z = y / {units.tolist()} - {10.0 ** (2 * seed)}\nsupport U {{ {support} }}\n"
    points, middle = by_enumeration(SUPPORTS[support][0], np.array(SUPPORTS[support][1])), rng.normal(size=3)
    result = optimum(f"{head}report r = highest(U) (l2(z - {middle.tolist()}))")
    assert result.reports["r"] == pytest.approx(np.linalg.norm(points - middle, axis=1).max(), rel=1e-6)


def test_a_concave_gain_and_a_report_of_a_vector():
    text = """random z[2]; var x >= 0 <= 1; support U { 1.5 <= z <= 4; sum(z) >= 4 }
    maximize worst(U) (log(z[0] + x) + log(z[1]))
    report squares = highest(U) ((z - [3, 1])^2)"""
    result = optimum(text)
    assert result.objective == pytest.approx(np.log(3.5 * 1.5))
    assert result.reports["squares"] == pytest.approx([1.5**2, 9])


@pytest.mark.parametrize(
    "support, message",
    [
        ("abs(z) <= 1", "there are about 10.9, and the limit is 4,096"),
        ("0 <= z <= 1; sum(z) <= 9", "there are more than 4,096"),
        ("z >= 0", "bounds the random values"),
        ("z >= 0; sum(z) >= 1", "bounds the random values"),
        ("l2(z) <= 1", "no exact finite form"),
    ],
)
def test_refusals(support, message):
    with pytest.raises(DroError, match=message):
        compiled(f"random z[30]; var x[30]; support U {{ {support} }}\nminimize worst(U) ((z @ x - 1)^2)")


@pytest.mark.parametrize("support, top", [("0 <= z <= 1; sum(z) <= 2", 59), ("l1(z) <= 1.5", 45)])
def test_many_values_with_few_vertices(support, top):
    text = f"random z[30]; support U {{ {support} }}\nreport r = highest(U) (({list(range(1, 31))} @ z)^2)"
    assert optimum(text).reports["r"] == pytest.approx(top**2)
