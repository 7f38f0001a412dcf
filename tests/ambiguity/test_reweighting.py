"""The sets that shift weight between samples, against their primal problems."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, linprog, minimize, minimize_scalar
from scipy.special import rel_entr

import drodsl


def primal(kind, size, losses, p, groups):
    """The largest q . losses over the set, straight from its definition."""
    count = len(p)
    if kind == "groups":
        return max(np.average(losses[groups == g], weights=p[groups == g]) for g in set(groups))
    if kind == "subpopulation":
        return -linprog(-losses, A_eq=[np.ones(count)], b_eq=[1], bounds=np.c_[0 * p, p / size]).fun
    if kind == "tv":  # q = p + up - down
        bounds = np.r_[np.c_[0 * p, 1 + 0 * p], np.c_[0 * p, p]]
        gains, balance = np.r_[losses, -losses], np.repeat([1, -1], count)
        return p @ losses - linprog(-gains, [np.full(2 * count, 0.5)], [size], [balance], [0], bounds).fun
    scaled = (losses - losses.max()) / np.ptp(losses)

    def tilted(rate):
        """The maximiser is exponential in the loss for KL, and a ramp for chi2."""
        q = p * (np.exp(rate * scaled) if kind == "kl" else np.maximum(1 + rate * scaled, 0))
        return q / q.sum()

    def divergence(rate):
        return (rel_entr(tilted(rate), p) if kind == "kl" else (tilted(rate) - p) ** 2 / p).sum()

    if divergence(1e9) <= size:
        return losses.max()
    return tilted(brentq(lambda rate: divergence(rate) - size, 0, 1e9, xtol=1e-14, maxiter=500)) @ losses


SETS = [
    ("kl", 0.2),
    ("kl", 1e-4),
    ("kl", 50),
    ("chi2", 0.7),
    ("chi2", 1e-3),
    ("chi2", 1e4),
    ("tv", 0.15),
    ("tv", 2),
    ("subpopulation", 0.3),
    ("subpopulation", 1e-4),
    ("groups", "t[g]"),
]
LOSSES = {
    "abs(x - m)": lambda e: np.abs(e),
    "(x - m)^2": lambda e: e**2,
    "huber(x - m, 0.5) + logloss(x - m)": lambda e: (
        np.where(abs(e) < 0.5, e**2 / 2, abs(e) / 2 - 0.125) + np.logaddexp(0, -e)
    ),
}


def table(seed, count=14):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"x": rng.gamma(2, 1, count), "p": rng.uniform(0.2, 1, count), "g": np.arange(count) % 3}
    )


def compiled(kind, size, goal, frame):
    text = f'data t = "t.csv"\nrandom x = t[x]\nweight p = t[p]\nvar m\nambiguity P = {kind}({size})\n{goal}'
    return drodsl.loads(text).compile(frame)


@pytest.mark.parametrize("solver", ["clarabel", "highs", "block"])
@pytest.mark.parametrize(("number", "kind", "size"), [(k, *each) for k, each in enumerate(SETS)])
def test_optimum_and_worst_case(number, kind, size, solver):
    frame, (text, loss) = table(number), list(LOSSES.items())[(number + 2) % len(LOSSES)]
    x, p, groups = frame["x"].to_numpy(), (frame["p"] / frame["p"].sum()).to_numpy(), frame["g"].to_numpy()
    result = compiled(kind, size, f"minimize worst(P) E[{text}]", frame).solve(solver)
    assert result.status == "optimal", result.messages

    def worst(m):
        return primal(kind, size, loss(x - m), p, groups)

    assert result.objective == pytest.approx(worst(result["m"]), rel=1e-7)
    assert result.objective <= min(worst(result["m"] + step) for step in (-1e-2, -1e-4, 1e-4, 1e-2)) * (
        1 + 1e-6
    )
    assert result.objective > 1.001 * p @ loss(x - result["m"])
    atoms = result.worst_case
    assert atoms["weight"].sum() == pytest.approx(1)
    assert atoms["weight"] @ loss(atoms["x"] - result["m"]) == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.parametrize(("kind", "size"), [SETS[k] for k in (0, 3, 6, 8, 10)])
def test_cvar_and_the_lowest_mean(kind, size):
    frame = table(7)
    x, p, groups = frame["x"].to_numpy(), (frame["p"] / frame["p"].sum()).to_numpy(), frame["g"].to_numpy()
    goal = "minimize m\nsubject to { worst(P) CVaR[x - m, 0.4] <= 0 }\nreport least = lowest(P) E[sqrt(x)]"
    result = compiled(kind, size, goal, frame).solve()
    tail = minimize_scalar(
        lambda t: t + primal(kind, size, np.maximum(x - t, 0), p, groups) / 0.6,
        bounds=(0, 0.999 * x.max()),
        options={"xatol": 1e-9},
    )
    assert result.objective == pytest.approx(tail.fun, rel=1e-6)
    assert result["least"] == pytest.approx(-primal(kind, size, -np.sqrt(x), p, groups), rel=1e-6)


@pytest.mark.parametrize(("kind", "size"), [("kl", 0.2), ("chi2", 0.7), ("tv", 0.15)])
def test_the_price_of_the_radius_is_the_derivative(kind, size):
    results = [
        compiled(kind, r, "minimize worst(P) E[(x - m)^2]", table(2)).solve()
        for r in (size - 1e-3, size, size + 1e-3)
    ]
    slope = (results[2].objective - results[0].objective) / 2e-3
    assert results[1].radius_price == pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize(("kind", "size"), [SETS[k] for k in (0, 3, 6, 8, 10)])
def test_units_do_not_matter(kind, size, unit):
    frame, goal = table(4), "minimize worst(P) E[abs(x - m)]"
    scaled = compiled(kind, size, goal, frame.assign(x=frame["x"] * unit)).solve()
    assert scaled.objective == pytest.approx(
        compiled(kind, size, goal, frame).solve().objective * unit, rel=1e-6
    )


@pytest.mark.parametrize(("kind", "size"), [("kl", 0.1), ("chi2", 0.3)])
def test_logistic_regression_with_labels(kind, size):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(60, 2))
    y = np.where(x @ [2, -1] + rng.logistic(size=60) > 0, 1, -1)
    text = f"""data t = "t.csv"
    random x = t[a, b]
    label y = t[y]
    var w[2]
    ambiguity P = {kind}(radius = {size})
    minimize worst(P) E[logloss(y * (w @ x))]"""
    result = drodsl.loads(text).compile(pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})).solve("block")
    direct = minimize(
        lambda w: primal(kind, size, np.logaddexp(0, -y * (x @ w)), np.full(60, 1 / 60), None), [1, -1]
    )
    assert result.objective == pytest.approx(direct.fun, rel=1e-6)


@pytest.mark.parametrize("radius", [1e-300, 1e-30, 1e-13, 1e-8])
@pytest.mark.parametrize(("kind", "factor"), [("kl", 2), ("chi2", 1)])
def test_a_tiny_radius_adds_its_root_in_deviations(kind, factor, radius):
    frame = table(3).assign(p=1.0)
    result = compiled(kind, radius, "minimize worst(P) E[(x - m)^2]", frame).solve("clarabel")
    losses = (frame["x"] - frame["x"].mean()).to_numpy() ** 2
    assert result.objective == pytest.approx(
        losses.mean() + np.sqrt(factor * radius) * losses.std(), rel=3e-7
    )


def test_a_sample_without_weight_is_absent():
    frame = table(1)
    padded = pd.concat([frame, pd.DataFrame({"x": [1e3], "p": [0.0], "g": [5]})], ignore_index=True)
    for kind, size in SETS[::2]:
        goal = "minimize worst(P) E[abs(x - m)]"
        expected = compiled(kind, size, goal, frame).solve().objective
        assert compiled(kind, size, goal, padded).solve().objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "size", "says"),
    [
        ("subpopulation", 20, "for 20%, write 0.2"),
        ("subpopulation", 0, "above 0"),
        ("kl", -1, "not negative"),
    ],
)
def test_bad_options(kind, size, says):
    with pytest.raises(drodsl.DroError, match=says):
        compiled(kind, size, "minimize worst(P) E[abs(x - m)]", table(0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["clarabel", "block"])
@pytest.mark.parametrize(
    ("kind", "radius"), [*product(["kl", "chi2", "tv"], [1e-20, 1e-14]), ("chi2", 5e-324)]
)
def test_the_price_of_a_tiny_radius(kind, radius, solver):
    x = np.array([1.0, 2, 4, 9])
    text = 'data t = "t.csv"\nrandom x = t[x]\nvar m\n'
    text += f"ambiguity P = {kind}(radius = {radius})\nminimize worst(P) E[(x - m)^2]"
    result, losses = drodsl.loads(text).compile(pd.DataFrame({"x": x})).solve(solver), (x - x.mean()) ** 2
    rate = losses.std() / np.sqrt(radius)
    expected = {"kl": rate / np.sqrt(2), "chi2": rate / 2, "tv": np.ptp(losses)}[kind]
    assert result.radius_price == pytest.approx(expected, rel=1e-4)
    assert result.worst_cases["objective"].radius_price == pytest.approx(expected, rel=1e-4)
