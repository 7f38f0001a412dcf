"""Probabilities under `moments`, against Cantelli's and Markov's inequalities and a program on a grid."""

import numpy as np
import pytest
from scipy.optimize import brentq, linprog

from drodsl import DroError
from support import compiled, frame, optimum, returns

STOCK = """param m; param s; param level; random d; var x {bound}
support U {{ {support} }}
ambiguity P = moments(mean = m, {options})
minimize x
subject to {{ safe: worst(P) Prob[d {sign} x] <= level }}"""


def stock(options="covariance = s^2", support="d >= 0", sign=">", bound=""):
    return STOCK.format(options=options, support=support, sign=sign, bound=bound)


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize("sign", [">", ">="])
@pytest.mark.parametrize("m, s, level", [(10.3, 2.1, 0.07), (8.1e5, 4.4e4, 0.31), (0.002, 0.0007, 0.001)])
def test_cantellis_bound(m, s, level, sign, solver):
    result = optimum(stock(sign=sign), solver=solver, m=m, s=s, level=level)
    assert result.objective == pytest.approx(m + s * np.sqrt((1 - level) / level), rel=1e-6)
    assert result.worst_cases["safe"].value == pytest.approx(level, rel=1e-4)


@pytest.mark.parametrize("sign", [">", ">="])
@pytest.mark.parametrize("top", [70.0, 31.7])
def test_markovs_bound_or_the_end_of_the_support(top, sign):
    result = optimum(stock("support = U", f"0 <= d <= {top}", sign), m=10.3, s=0, level=0.23)
    assert result.objective == pytest.approx(min(10.3 / 0.23, top), rel=1e-6)
    assert sign == ">" or top == 70 or result["x"] > top
    assert result.worst_cases["safe"].value <= 0.23 + 1e-5


def on_a_grid(is_in, edges, m, s, deviation):
    grid = np.union1d(np.linspace(0, 25, 2001), [m, *edges])
    spreads, moments = [(grid - m) ** 2, abs(grid - m)], [grid**0, grid]
    return -linprog(-1.0 * is_in(grid), spreads, [s**2, deviation], moments, [1, m]).fun


@pytest.mark.parametrize("deviation", [0.9, 2.9])
def test_a_support_and_bounds_stay_exact(deviation):
    options = f"covariance = s^2, support = U, bounds = [E[abs(d - m)] <= {deviation}]"
    text = stock(options, "0 <= d <= 25") + "\nreport out = highest(P) Prob[abs(d - 4.1) > 3.3]"
    result = optimum(text, m=3.7, s=3.1, level=0.13)
    least = brentq(lambda x: on_a_grid(lambda d: d >= x, [x], 3.7, 3.1, deviation) - 0.13, 4, 24, xtol=1e-5)
    assert result.objective == pytest.approx(least, rel=1e-4)
    out = on_a_grid(lambda d: (d <= 0.8) | (d >= 7.4), [0.8, 7.4], 3.7, 3.1, deviation)
    assert result.reports["out"] == pytest.approx(out, rel=1e-4)
    assert result.worst_cases["out"].value == pytest.approx(out, rel=1e-4)


@pytest.mark.parametrize(
    "options, event, expected",
    [
        ("mean = 0, covariance = 1.7", "highest(P) Prob[abs(d) > 2.9]", 1.7 / 2.9**2),
        ("mean = 0, covariance = 1.7", "lowest(P) Prob[-2.9 <= d <= 2.9]", 1 - 1.7 / 2.9**2),
        ("mean = 0, covariance = 1.7", "lowest(P) Prob[d < 2]", 4 / 5.7),
        ("mean = 0, covariance = 1.7", "highest(P) Prob[d > -1]", 1),
        ("mean = 0, covariance = 0", "highest(P) Prob[d > 0]", 0),
        ("mean = 1.3, support = U", "highest(P) Prob[d >= 4]", 1.3 / 4),
        ("mean = 1.3, support = U", "highest(P) Prob[d > 4]", 0),
        ("mean = 0, support = U", "highest(P) Prob[d > 0]", 0),
        ("support = U, bounds = [E[d] <= 0.7]", "highest(P) Prob[d > 3]", 0.7 / 3),
    ],
)
def test_reports(options, event, expected):
    text = f"random d\nsupport U {{ 0 <= d <= 4 }}\nambiguity P = moments({options})\nreport p = {event}"
    result = optimum(text)
    assert result.reports["p"] == pytest.approx(expected, abs=1e-7)
    is_chain = "<= d <=" in event  # its worst case has the probability that some link fails
    assert result.worst_cases["p"].value == pytest.approx(abs(is_chain - expected), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_portfolio_is_that_of_the_second_order_cone(seed):
    r, level = returns(seed=seed), 0.11 + 0.03 * seed
    text = """data t = "t.csv"; random r = t; var w[4] >= 0; ambiguity P = moments()
    maximize w[3] + 0.3 * w[2]
    subject to {{ sum(w) == 1; {} }}"""
    root = np.linalg.cholesky(np.cov(r.T, bias=True)).T * np.sqrt((1 - level) / level)
    cone = optimum(text.format(f"l2({root.tolist()} @ w) <= E[r @ w] + 0.06"), {"t": frame(r)})
    chance = optimum(text.format(f"worst(P) Prob[r @ w >= -0.06] >= {1 - level}"), {"t": frame(r)})
    assert chance.objective == pytest.approx(cone.objective, rel=1e-6)
    assert cone.objective < 0.95


@pytest.mark.parametrize(
    "constraint, message",
    [
        ("Prob[d <= x] >= 0.9", "levels that add up"),
        ("Prob[d[0] > x[0]] <= 0", "at a level of 0"),
        ("Prob[d[0]^2 > x[0]] <= 0.1", "not piecewise affine"),
        ("Prob[d[0] > x[0]] <= x[1]", "compared with a number"),
    ],
)
def test_refusals(constraint, message):
    head = "random d[2]; var x[2]; ambiguity P = moments(mean = 1, covariance = [[1, 0], [0, 1]])\n"
    with pytest.raises(DroError, match=message):
        compiled(f"{head}minimize sum(x)\nsubject to {{ worst(P) {constraint} }}")
