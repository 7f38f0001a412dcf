"""Any convex inequality in a support, and in a bound on the mean."""

import pickle
from itertools import cycle

import numpy as np
import pytest
from scipy.optimize import minimize

from drodsl import DroError
from support import frame, optimum

# Each condition, and a smooth form of it that is not negative inside.
SIGNS = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)])
S = np.array([[2.1, 0.4, 0], [0.4, 1.3, -0.2], [0, -0.2, 0.7]])
CONDITIONS = {
    "z[0]^2 <= z[1] + 0.6": lambda z: z[1] + 0.6 - z[0] ** 2,
    "exp(z[0]) + abs(z[1]) <= z[2] + 2.2": lambda z: z[2] + 2.2 - np.exp(z[0]) + np.array([z[1], -z[1]]),
    "sum(max(z, 0)) <= 1.3": lambda z: 1.3 - SIGNS @ z,
    f"(z - 0.1) @ {S.tolist()} @ (z - 0.1) <= z[2] + 1.4": lambda z: z[2] + 1.4 - (z - 0.1) @ S @ (z - 0.1),
    "z[0:2]^2 <= z[1:3] + 0.7": lambda z: z[1:] + 0.7 - z[:2] ** 2,
    "[1.3, 0, 0.4] @ z^4 <= log(z[1] + 3.2)": lambda z: np.log(z[1] + 3.2) - [1.3, 0, 0.4] @ z**4,
    "sqrt(z[1] + 2.6) >= z[0]": lambda z: np.sqrt(z[1] + 2.6) - z[0],
    "log(1 + exp(z[0])) + l2(z)^2 <= 2.3": lambda z: 2.3 - np.log1p(np.exp(z[0])) - z @ z,
    "sum(max(z, 0)^2) + l2(z + 3) <= 6.9": lambda z: 6.9 - (z.clip(0) ** 2).sum() - np.linalg.norm(z + 3),
}
DATA = 'data t = "t.csv"\nrandom z = t\n'
POINTS = np.random.default_rng(0).uniform(-0.2, 0.2, (5, 3))


def highest(slope, condition):
    inside = {"type": "ineq", "fun": CONDITIONS[condition]}
    found = minimize(
        lambda z: -slope @ z, np.zeros(3), bounds=[(-2.5, 2.5)] * 3, constraints=inside, tol=1e-11
    )
    return -found.fun


SETS = [
    "wasserstein(radius = 40, support = Z)",
    "wasserstein(radius = 40, support = Z, order = inf)",
    "moments(mean = any, covariance = any, support = Z)",
]


@pytest.mark.parametrize("condition, over", [*zip(CONDITIONS, cycle([None])), *zip(CONDITIONS, cycle(SETS))])
def test_an_adversary_that_is_free_in_the_support_finds_its_highest_point(condition, over):
    slope = np.array([1.3, -0.8, 0.45]) + np.random.default_rng(len(condition)).uniform(-0.2, 0.2, 3)
    head = f"{DATA}var x >= 1\nsupport Z {{ {condition}; abs(z) <= 2.5 }}\n"
    loss = f"x * ({slope.tolist()} @ z)"
    tail = f"ambiguity P = {over}\nminimize worst(P) E[{loss}]" if over else f"minimize worst(Z) ({loss})"
    result = optimum(head + tail, {"t": frame(POINTS)})
    assert result.objective == pytest.approx(highest(slope, condition), rel=1e-5)
    assert result.objective < 2.5 * np.abs(slope).sum() - 0.05
    worst = pickle.loads(pickle.dumps(result)).worst_cases["objective"]
    assert worst.value == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize("size", [0.013, 1.7, 830])
def test_a_parabola_without_an_end(size, solver):
    """The highest v - x u over v^2 <= u is 1 / (4 x)."""
    text = """param c; random v; random u; var x >= 0
    support Z { v^2 <= u }
    minimize c * x + worst(Z) (v - x * u)"""
    assert optimum(text, solver=solver, c=size).objective == pytest.approx(np.sqrt(size), rel=1e-5)


@pytest.mark.parametrize("centre, deviation", [(3.1, 0.7), (1040, 130)])
def test_a_lifted_variance_gives_scarfs_bound(centre, deviation):
    text = """param m; param s; random d; random u
    support Z { (d - m)^2 <= u }
    ambiguity P = moments(support = Z, bounds = [E[d] == m, E[u] <= s^2])
    report short = highest(P) E[max(d - m - s, 0)]"""
    result = optimum(text, m=centre, s=deviation)
    assert result.reports["short"] == pytest.approx(deviation * (np.sqrt(2) - 1) / 2, rel=1e-5)


@pytest.mark.parametrize("options", ["", ", norm = l1", ", order = 2"])
def test_a_small_ball_agrees_with_the_same_support_as_a_cone(options):
    text = DATA + (
        "var x[3] >= 0\nsupport Z {{ {} }}\nambiguity P = wasserstein(radius = 0.4, support = Z{})\n"
        "minimize worst(P) CVaR[z @ (x * [1, -1.4, 0.3]), 0.5]\nsubject to {{ x[0] + x[1] == 1; x[2] <= 1 }}"
    )
    lifted, cone, loose = (
        optimum(text.format(condition, options), {"t": frame(POINTS)})
        for condition in ("z[0]^2 <= z[1] + 0.3", "l2([2 * z[0], z[1] - 0.7]) <= z[1] + 1.3", "z <= 99")
    )
    assert lifted.objective == pytest.approx(cone.objective, rel=1e-5)
    assert lifted.objective < loose.objective - 1e-3
    assert lifted.worst_cases["objective"].value == pytest.approx(cone.objective, rel=1e-5)


def test_rows_over_a_set_each_have_their_own_point():
    text = """set I = 1..3; param c[I] = [0.5, 1.7, 2.3]; random v[I]; random u[I]; var x[I]
    support Z { lift[i in I]: v[i]^2 <= u[i]; u <= c }
    minimize sum(x)
    subject to { cover[i in I]: worst(Z) (v[i] - x[i]) <= 0 }"""
    assert np.asarray(optimum(text)["x"]) == pytest.approx(np.sqrt([0.5, 1.7, 2.3]), rel=1e-5)


def test_the_ellipsoid_for_the_mean():
    text = f"""param S = {S.tolist()}; param m = [1.1, 2, -0.3]; random d[3]
    ambiguity P = moments(bounds = [(E[d] - m) @ S @ (E[d] - m) <= 0.37])
    report top = highest(P) E[sum(d)]"""
    expected = 2.8 + np.sqrt(0.37 * np.linalg.inv(S).sum())
    assert optimum(text).reports["top"] == pytest.approx(expected, rel=1e-6)


def test_a_convex_bound_on_the_mean_leaves_the_spread_free():
    text = """random v; random u
    support Z { abs(v) <= 5 }
    ambiguity P = moments(support = Z, bounds = [E[v]^2 <= E[u], E[u] <= 2.3])
    report mean = highest(P) E[v]
    report size = highest(P) E[abs(v)]"""
    result = optimum(text)
    assert dict(result.reports) == pytest.approx({"mean": np.sqrt(2.3), "size": 5}, rel=1e-6)
    assert result.worst_cases["size"].value == pytest.approx(5, rel=1e-5)


@pytest.mark.parametrize(
    "condition, message",
    [
        ("z[0]^2 <= z[1]", "lies outside the support"),
        ("exp(z[0]) + z[1]^2 <= z[2]; z[2] <= -1", "is empty"),
        ("z[0]^2 >= z[1]", "not convex in the random values"),
    ],
)
def test_mistakes(condition, message):
    text = f"{DATA}support Z {{ {condition} }}\nambiguity P = wasserstein(radius = 1, support = Z)\n"
    with pytest.raises(DroError, match=message):
        optimum(text + "report r = highest(P) E[z[0]]", {"t": frame(POINTS)})
