"""Worst cases over `moments` against closed forms, and against the primal problem on a grid."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize

from drodsl.program import registry
from drodsl.program.cones import Cone
from drodsl.solve.choice import obstacle
from support import compiled

TABLE = 'data t = "t.csv"\nrandom x = t\n'
SCARF = TABLE + "var q >= 0\nambiguity P = moments()\nminimize q + 5 * worst(P) E[max(x[0] - q, 0)]"
PORTFOLIO = (
    TABLE + "var w[len(x)] >= 0\nambiguity P = moments()\nsubject to { sum(w) == 1 }\n"
    "minimize worst(P) (E[-x @ w] + CVaR[-x @ w, 0.9])"
)
DEMAND = np.random.default_rng(0).gamma(9, 5, (40, 1))
RETURNS = np.random.default_rng(1).normal(0.01, 0.05, (30, 4)) @ (np.eye(4) + 0.3)


def solved(text, data=None, generic=False, solver=None, **params):
    result = compiled(text, data, generic, **params).solve(solver)
    assert result.status == "optimal" and result.exact, result.messages
    return result


def atoms_of(result, name="objective"):
    table = result.worst_cases[name].atoms
    assert table["source"].isna().all() and table["weight"].sum() == pytest.approx(1)
    return table["weight"].to_numpy(), table.iloc[:, 2:].to_numpy()


def assert_has_moments(result, data):
    weights, points = atoms_of(result)
    unit = np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), 1)
    moves, own = (points - data.mean(axis=0)) / unit, (data - data.mean(axis=0)) / unit
    assert np.abs(weights @ moves).max() < 1e-6
    assert np.linalg.eigvalsh(own.T @ own / len(data) - moves.T * weights @ moves)[0] > -1e-6


def scarf(mean, deviation, order):
    return (np.hypot(deviation, order - mean) - (order - mean)) / 2


def chebyshev_portfolio(data):
    """The worst CVaR at level b is the mean plus sqrt(b / (1 - b)) standard deviations."""
    mean, moves, count = data.mean(axis=0), data - data.mean(axis=0), data.shape[1]
    return minimize(
        lambda w: -2 * mean @ w + 3 * np.sqrt(np.mean((moves @ w) ** 2)),
        np.full(count, 1 / count),
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    ).fun


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [(SCARF, DEMAND, DEMAND.mean() + 2 * DEMAND.std()), (PORTFOLIO, RETURNS, chebyshev_portfolio(RETURNS))],
    ids=["scarf", "portfolio"],
)
def test_every_solver_that_can_reaches_the_closed_form(text, data, expected):
    for generic in (False, True):
        problem = compiled(text, data, generic)
        assert (Cone.SEMIDEFINITE in problem.program.cones) == generic
        able = [s.name for s in registry.installed() if not obstacle(s, problem.program)]
        assert {"clarabel"} <= set(able) if generic else {"clarabel", "highs", "block"} <= set(able)
        for solver in able:
            result = problem.solve(solver)
            assert result.objective == pytest.approx(expected, rel=2e-6), (solver, result.messages)
            assert_has_moments(result, data)


def test_integer_orders():
    best = min(q + 5 * scarf(DEMAND.mean(), DEMAND.std(), q) for q in range(200))
    assert best > DEMAND.mean() + 2 * DEMAND.std() + 1e-4
    assert solved(SCARF.replace(">= 0", ">= 0 integer"), DEMAND).objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(("unit", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e8), (1e-4, -1e3)])
def test_units_and_offsets(unit, offset, generic):
    """The worst pinball loss at level 0.8 is sqrt(0.8 * 0.2) standard deviations."""
    data = DEMAND * unit + offset
    text = TABLE + "var q\nambiguity P = moments()\nminimize worst(P) E[pinball(x[0] - q, 0.8)]"
    result = solved(text, data, generic)
    assert result.objective / data.std() == pytest.approx(0.4, rel=1e-6)
    assert_has_moments(result, data)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    "data",
    [np.c_[RETURNS, np.full(30, -0.1)], np.c_[RETURNS, RETURNS[:, 1]], np.abs(RETURNS[:3]), RETURNS[:1]],
    ids=["constant", "duplicate", "wide", "one row"],
)
def test_singular_covariances(data, generic):
    result = solved(PORTFOLIO, data, generic)
    assert result.objective == pytest.approx(chebyshev_portfolio(data), rel=1e-5)
    assert_has_moments(result, data)


def test_weights_count_as_repeated_rows():
    counts = np.arange(40) % 3
    text = SCARF.replace("random x = t", "random x = t[except n]\nweight n = t[n]")
    repeated = np.repeat(DEMAND, counts)
    result = solved(text, pd.DataFrame({"d": DEMAND[:, 0], "n": counts}))
    assert result.objective == pytest.approx(repeated.mean() + 2 * repeated.std(), rel=1e-6)


def test_maximize_constraints_and_reports():
    declared = "random d\nvar q >= 0\nambiguity P = moments(50, 100)\n"
    profit = solved(declared + "maximize worst(P) E[5 * min(d, q) - q]\nreport sold = lowest(P) E[min(d, q)]")
    assert profit.objective == pytest.approx(4 * 50 - 2 * 10, rel=1e-6)
    assert profit["sold"] == pytest.approx(50 - scarf(50, 10, profit["q"]), rel=1e-6)
    assert profit.worst_cases["sold"].value == pytest.approx(profit["sold"], rel=1e-5)
    stock = solved(declared + "minimize q\nsubject to { short: worst(P) CVaR[d - q, 0.8] <= 0 }")
    assert stock.objective == pytest.approx(50 + 2 * 10, rel=1e-6)
    assert stock.worst_cases["short"].value == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("level", [1 - 1e-9, 1 - 1e-13])
def test_a_far_tail_keeps_its_digits_and_its_atom(level):
    result = solved(f"random d\nambiguity P = moments(50, 100)\nreport r = highest(P) CVaR[d, {level}]")
    expected = 50 + 10 * np.sqrt(level / (1 - level))
    assert (result["r"], result.worst_cases["r"].value) == pytest.approx((expected, expected), rel=1e-6)


def test_statistics_of_the_samples_as_options():
    result = solved(SCARF.replace("moments()", "moments(1.1 * E[x], 4 * E[(x - E[x])^2])"), DEMAND)
    assert result.objective == pytest.approx(1.1 * DEMAND.mean() + 4 * DEMAND.std(), rel=1e-6)


@pytest.mark.parametrize(
    ("risk", "reduction"),
    [
        ("(CVaR[-x @ w, 0.5] + CVaR[-x @ w, 0.9])", "one linear form"),
        ("E[max(sum(x) - w[0], w[1] * sum(x), -sum(x) - w[2])]", "projection"),
        ("E[max(-x[:3] * w[:3])]", "projection"),
        ("E[max(-x[:2] @ w[:2], -x[2:] @ w[2:], 0)]", "few pieces"),
    ],
)
def test_reductions_agree_with_the_generic_program(risk, reduction):
    text = PORTFOLIO.replace("(E[-x @ w] + CVaR[-x @ w, 0.9])", risk).replace(">= 0", ">= 0.1")
    problem = compiled(text, RETURNS)
    assert reduction in problem.reductions
    result = problem.solve()
    assert result.objective == pytest.approx(solved(text, RETURNS, True).objective, rel=2e-6)
    assert_has_moments(result, RETURNS)
    if "CVaR" in risk or "sum(x)" in risk:
        assert problem.solve("highs").objective == pytest.approx(result.objective, rel=2e-6)


def test_squared_error_gives_least_squares():
    text = (
        TABLE + "var w[3]\nvar b\nambiguity P = moments()\nminimize worst(P) E[2 * (x[3] - w @ x[:3] - b)^2]"
    )
    result = solved(text, RETURNS)
    residual = np.linalg.lstsq(np.c_[RETURNS[:, :3], np.ones(30)], RETURNS[:, 3])[1][0]
    assert result.objective == pytest.approx(2 * residual / 30, rel=1e-6)
    assert_has_moments(result, RETURNS)
    given = (
        "random z[2]\nambiguity P = moments([1, 2], [[4, 1], [1, 9]])\nreport r = highest(P) E[z @ z + z[0]]"
    )
    assert solved(given)["r"] == pytest.approx(5 + 13 + 1, rel=1e-6)


@pytest.mark.parametrize(("unit", "cost"), [(1e-7, 5), (1e7, 3)])
def test_mean_absolute_deviation_is_a_linear_program(unit, cost):
    """Ben-Tal and Hochman: the worst case sits on the two ends and the mean, whatever the convex loss."""
    text = """param u = 1
        random d
        var q
        support X { 20 * u <= d <= 100 * u }
        ambiguity P = moments(mean = 50 * u, support = X, bounds = [E[abs(d - 50 * u)] <= 24 * u])
        minimize q + 5 * worst(P) E[max(d - q, 0)]"""
    points, weights = np.array([20, 50, 100]), np.array([12 / 30, 1 - 12 / 30 - 12 / 50, 12 / 50])
    problem = compiled(text.replace("5 * worst", f"{cost} * worst"), u=unit)
    assert problem.program.kind == "linear program"
    best = min(q + cost * weights @ np.maximum(points - q, 0) for q in points)
    for solver in ("highs", "clarabel", "block"):
        result = problem.solve(solver)
        assert result.objective / unit == pytest.approx(best, rel=1e-6), result.messages
        found, where = atoms_of(result)
        assert found @ np.abs(where[:, 0] / unit - 50) <= 24 + 1e-4


def test_a_bound_without_a_comparison_takes_the_samples_value():
    text = TABLE + (
        "ambiguity P = moments(covariance = any, bounds = [E[abs(x - E[x])]])\n"
        "report r = highest(P) E[max(x[0] - 60, 0)]"
    )
    result = solved(text, DEMAND)  # only approached, by a small mass far to the right
    assert result["r"] == pytest.approx(np.abs(DEMAND - DEMAND.mean()).mean() / 2, rel=1e-6)
    assert result.worst_cases["r"].value == pytest.approx(result["r"], rel=1e-5)


LINE = np.linspace(0, 4, 2001)
ON_A_LINE = {
    "mean = 1": [LINE - 1, 1 - LINE],
    "mean = 1, covariance = 2": [LINE - 1, 1 - LINE, (LINE - 1) ** 2 - 2],
    "mean = any, covariance = 0.5, centre = 1": [(LINE - 1) ** 2 - 0.5],
    "bounds = [0.5 <= E[x] <= 1.5]": [0.5 - LINE, LINE - 1.5],
    "bounds = [E[x] == 1, E[max(x - 1, 0)^2] <= 0.3]": [
        LINE - 1,
        1 - LINE,
        np.maximum(LINE - 1, 0) ** 2 - 0.3,
    ],
    "bounds = [E[exp(x)] <= 4]": [np.exp(LINE) - 4],
    "bounds = [E[abs(x - 1)^3] <= 0.5]": [np.abs(LINE - 1) ** 3 - 0.5],
    "bounds = [E[sqrt(x)] >= 1.1, E[x] <= 1.3]": [1.1 - np.sqrt(LINE), LINE - 1.3],
    "bounds = [E[logloss(2 - x)] <= 0.4]": [np.logaddexp(0, LINE - 2) - 0.4],
    "bounds = [E[min(x, 1)] >= 0.9, 2 * E[x] + E[abs(x - 1)] <= 3]": [
        0.9 - np.minimum(LINE, 1),
        2 * LINE + np.abs(LINE - 1) - 3,
    ],
}


def on_grid(losses, bounded):
    total = np.ones((1, losses.size))
    return -linprog(-losses, np.array(bounded), np.zeros(len(bounded)), total, [1]).fun


@pytest.mark.parametrize("options", ON_A_LINE)
def test_bounds_on_a_line(options):
    losses = np.maximum.reduce([0.5 - LINE, 0 * LINE, 2 * LINE - 3])
    expected = on_grid(losses, ON_A_LINE[options])
    assert expected < losses.max() - 1
    result = solved(
        f"random x\nsupport X {{ 0 <= x <= 4 }}\nambiguity P = moments({options}, support = X)\n"
        "minimize worst(P) E[max(0.5 - x, 0, 2 * x - 3)]"
    )
    assert result.objective == pytest.approx(expected, rel=1e-5)
    weights, points = atoms_of(result)
    assert points.min() > -1e-6 and points.max() < 4 + 1e-6
    assert all(weights @ np.interp(points[:, 0], LINE, g) < 1e-4 for g in ON_A_LINE[options])


EDGE = np.linspace(-2, 2, 161)
A, B = np.r_[
    list(itertools.product(np.linspace(-2, 2, 21), repeat=2)),
    1.25 * np.c_[np.cos(2 * EDGE), np.sin(2 * EDGE)],
    np.c_[EDGE, np.exp(EDGE) - 1.5],
    np.c_[EDGE, EDGE / 2],
].T
ANGLES = np.linspace(0, np.pi, 30, endpoint=False)
CENTRED = [A, -A, B, -B]
COVARIANCE = [
    (c * A + s * B) ** 2 - (c * c + c * s + s * s) for c, s in np.c_[np.cos(ANGLES), np.sin(ANGLES)]
]
FIXED = "mean = 0, covariance = [[1, 0.5], [0.5, 1]]"
IN_A_PLANE = [
    (FIXED, "-0.6 <= z <= 1", (np.minimum(A, B) > -0.60001) & (np.maximum(A, B) < 1.00001),
     CENTRED + COVARIANCE),
    (FIXED, "l2(z) <= 1.25", np.hypot(A, B) < 1.25001, CENTRED + COVARIANCE),
    (FIXED, "z[0] == 2 * z[1]", np.abs(A - 2 * B) < 1e-9, CENTRED + COVARIANCE),
    (FIXED, "[z[0], 1, z[1] + 1.5] in exp", np.exp(A) <= B + 1.50001, CENTRED + COVARIANCE),
    ("mean = 0, bounds = [E[l2(z)] <= 0.5]", "l1(z) <= 0.8", abs(A) + abs(B) < 0.80001,
     [*CENTRED, np.hypot(A, B) - 0.5]),
    ("bounds = [l1(E[z]) <= 0.25]", "abs(z) <= 1", np.maximum(abs(A), abs(B)) < 1.00001,
     [s * A + t * B - 0.25 for s in (1, -1) for t in (1, -1)]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "support", "inside", "bounded"), IN_A_PLANE, ids=[c[1] for c in IN_A_PLANE]
)
def test_supports_in_a_plane(options, support, inside, bounded):
    """The grid has few points, and bounds the covariance in few directions, so it only comes near."""
    losses = np.maximum.reduce([A - 0.5, -B - 0.2, B - A])
    expected = on_grid(losses[inside], [g[inside] for g in bounded])
    assert expected < 0.96 * on_grid(losses, bounded)
    result = solved(
        f"random z[2]\nsupport X {{ {support} }}\nambiguity P = moments({options}, support = X)\n"
        "minimize worst(P) E[max(z[0] - 0.5, -z[1] - 0.2, z[1] - z[0])]"
    )
    assert result.objective == pytest.approx(expected, rel=5e-3)
    assert result.worst_cases["objective"].value == pytest.approx(result.objective, rel=1e-5)


def test_shares_that_add_up_to_one_lie_in_the_simplex():
    shares = np.random.default_rng(2).dirichlet([9, 9, 9], 25)
    text = TABLE + "support X { sum(x) == 1 }\nambiguity P = moments(support = X)\n"
    for data in (shares, shares.round(8)):
        result = solved(text + "minimize worst(P) E[max(x[0] - 0.4, 0)]", data)
        assert result.objective == pytest.approx(scarf(data[:, 0].mean(), data[:, 0].std(), 0.4), rel=1e-6)
        assert_has_moments(result, data)


@pytest.mark.parametrize("seed", range(4))
def test_random_models_agree_with_the_generic_program(seed):
    random = np.random.default_rng(seed)
    width, count = random.integers(1, 6), 2 + seed % 3
    units = 10.0 ** random.integers(-4, 5, width)
    data = random.exponential(size=(12, width)) * units
    text = TABLE + (
        "param A = [[1]]\nparam b = [1]\nvar w[len(b)] >= 0\nsubject to { sum(w) == 1 }\n"
        "support X { x >= 0 }\n"
        f"ambiguity P = moments(support = X{', bounds = [E[abs(x - E[x])]]' * (seed % 2)})\n"
        "minimize worst(P) E[max((1 - w) * (A @ x) + b)]"
    )
    params = {"A": random.normal(size=(count, width)) / units, "b": random.normal(size=count)}
    result = solved(text, data, **params)
    assert result.objective == pytest.approx(solved(text, data, True, **params).objective, rel=2e-6)
    assert (
        result.objective
        >= ((1 - result["w"]) * (data @ params["A"].T) + params["b"]).max(axis=1).mean() - 1e-6
    )
    assert_has_moments(result, data)
    assert (atoms_of(result)[1] / units).min() > -1e-6


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_free_mean_far_from_the_origin(offset):
    """At q = m the bound caps the loss at 2, and half the mass on each of m - 2 and m + 2 costs any q 2."""
    text = (
        "param m = 0\nrandom z\nvar q\n"
        "ambiguity P = moments(bounds = [m - 1 <= E[z] <= m + 1, E[abs(z - m)] <= 2])\n"
        "minimize worst(P) E[abs(z - q)]"
    )
    result = solved(text, m=offset)
    assert result.objective == pytest.approx(2, rel=1e-6)
    assert result.worst_cases["objective"].value == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize("offset", [1.3e5, -2.9e6, 7.1e7])
def test_an_offset_that_the_model_takes_out_changes_nothing(offset):
    demand = np.random.default_rng(3).normal(2.3, 0.6, (7, 2))
    text = f"""{TABLE}param offset = 0
var q[2] >= 0
let d = x - [0, offset]
ambiguity P = moments()
minimize worst(P) E[sum(max([3.45, 2.97] * (d - q), [1.347, 1.375] * (q - d)))] + [-0.69, 2.85] @ q"""
    shifted = solved(text, demand + np.array([0, offset]), offset=offset)
    assert shifted.objective == pytest.approx(solved(text, demand).objective, rel=2e-6)
