from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

from drodsl.rewrite.recourse.elimination import _combinations
from rewrite.recourse.two_stage import (
    DATA,
    HEAD,
    L1_BOX,
    MUST_SERVE,
    SAMPLES,
    TOP,
    Lp,
    box_points,
    cost_at,
    demands,
    form,
    l1,
    network,
    over_points,
)
from support import optimum


def in_cube(sample):
    return np.clip(sample + 1.5 * np.array(list(product((-1, 1), repeat=2))), 0, TOP)


def in_diamond(sample):
    return sample + 0.8 * np.vstack([np.eye(2), -np.eye(2)])


def extensive(tail=1.0, whole=False):
    lp = Lp()
    stock, (threshold,), excess = lp.new(2, 0, 8), lp.new(1), lp.new(len(SAMPLES), 0)
    for sample, above in zip(SAMPLES, excess, strict=True):
        lp.at_most(lp.second_stage(stock, sample, whole) - threshold, above)
    return lp.minimum(2 * stock.sum(axis=0) + threshold + excess.mean(axis=0) / tail)


@pytest.mark.parametrize(
    ("ambiguity", "measure", "tail"),
    [
        (None, "E[cost]", 1),
        (None, "CVaR[cost, 0.5]", 0.5),
        ("wasserstein(0)", "E[cost]", 1),
        ("subpopulation(0.3)", "E[cost]", 0.3),
        ("tv(1)", "E[cost]", 0.1),
    ],
)
def test_copies_match_the_extensive_form(ambiguity, measure, tail):
    result = optimum(network(ambiguity, measure), DATA)
    assert result.exact and set(result.variables) == {"stock"}
    assert result.objective == pytest.approx(extensive(tail), rel=1e-6)


def test_integer_recourse_is_kept_whole():
    text = network(head=HEAD.replace("] >= 0\n", "] >= 0 integer\n"))
    assert extensive(whole=True) > extensive() + 0.1
    result = optimum(text, DATA)
    assert result.objective == pytest.approx(extensive(whole=True), rel=1e-6)
    assert result.recourse(result["stock"] + [0.25, 0])["rush"].tolist() == [1, 0]


def test_plain_measures_share_one_cost():
    lp = Lp()
    stock = lp.new(2, 0, 8)
    costs = np.array([lp.second_stage(stock, sample) for sample in SAMPLES])
    lp.at_most(costs, 6 * lp.one)
    expected = lp.minimum(2 * stock.sum(axis=0) + costs.mean(axis=0))
    assert expected > extensive() + 0.1
    text = network() + "\nsubject to { CVaR[2 * cost, 0.8] <= 12 }"
    assert optimum(text, DATA).objective == pytest.approx(expected, rel=1e-6)


CASES = {
    "l1 in a box": (L1_BOX, lambda: over_points(SAMPLES, box_points, l1, 0.8)),
    "cubes": (
        "wasserstein(1.5, linf, support = X, order = inf)",
        lambda: over_points(SAMPLES, in_cube, l1, 99),
    ),
    "diamonds": ("wasserstein(eps, l1, order = inf)", lambda: over_points(SAMPLES, in_diamond, l1, 99)),
    "no support": ("wasserstein(eps, l1)", lambda: extensive() + 0.8 * 5),
    "a bare box": ("X", lambda: over_points(SAMPLES[:1], box_points, l1, 99)),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("way", ["eliminated", "corners"])
def test_moving_sets_match_their_corners(case, way, request):
    if way == "corners":
        request.getfixturevalue("no_elimination")
    ambiguity, expected = CASES[case]
    assert way in form(network(ambiguity), DATA)
    result = optimum(network(ambiguity), DATA)
    assert result.exact and result.objective == pytest.approx(expected(), rel=1e-6)
    atoms = result.worst_case
    costs = [cost_at(result["stock"], point) for point in atoms[["d0", "d1"]].to_numpy()]
    assert atoms["weight"] @ costs + 2 * result["stock"].sum() == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.usefixtures("no_elimination")
def test_terms_without_decisions_are_taken_at_the_corners_and_not_at_the_samples():
    """The given column stays with its sample, while the demand moves."""
    fees = np.random.default_rng(1).uniform(0.4, 2.3, len(SAMPLES))
    head = HEAD.replace("random d = t", "random d = t[except fee]\ngiven fee = t[fee]")
    text = network(CASES["cubes"][0], "E[cost + 6.1 * abs(d[0] - 7.3) - fee * d[1]]", head)
    lp = Lp()
    stock, worst = lp.new(2, 0, 8), lp.new(len(SAMPLES))
    for sample, fee, above in zip(SAMPLES, fees, worst, strict=True):
        for point in in_cube(sample):
            extra = 6.1 * abs(point[0] - 7.3) - fee * point[1]
            lp.at_most(lp.second_stage(stock, point) + extra * lp.one, above)
    expected = lp.minimum(2 * stock.sum(axis=0) + worst.mean(axis=0))
    assert "corners" in form(text, data := DATA.assign(fee=fees))
    assert optimum(text, data).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("support", ["0 <= d <= 10", "d >= 0"])
def test_a_sum_of_measures_is_the_same_both_ways(support, request):
    head = HEAD.replace("0 <= d <= 10", support)
    text = network(L1_BOX, "(E[cost - d[0]] + 0.5 * CVaR[cost + stock[1], 0.6])", head)
    eliminated = optimum(text, DATA).objective
    request.getfixturevalue("no_elimination")
    assert "corners" in form(text, DATA)
    assert optimum(text, DATA).objective == pytest.approx(eliminated, rel=1e-6)


def test_integer_first_stage():
    expected = over_points(SAMPLES, box_points, l1, 0.8, whole=True)
    assert expected > over_points(SAMPLES, box_points, l1, 0.8) + 1e-3
    result = optimum(network(L1_BOX, head=HEAD.replace("<= 8", "<= 8 integer")), DATA)
    assert result.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("items", "norm"), [(3, "l2"), (50, "l1")])
def test_the_newsvendor_is_the_one_with_a_minimum(items, norm):
    head = f"""data t = "t.csv"
    random d = t
    var order[len(d)] >= 0
    support X {{ 0 <= d <= 10 }}
    ambiguity P = wasserstein(0.5, {norm}, support = X)
    """
    data = demands(8, items)
    staged = "recourse sold[len(d)] >= 0\nsubject to { sold <= order; sold <= d }\n"
    result = optimum(head + staged + "maximize worst(P) E[3 * sum(sold)] - sum(order)", data)
    direct = optimum(head + "maximize worst(P) E[3 * sum(min(order, d))] - sum(order)", data)
    assert result.exact and result.objective == pytest.approx(direct.objective, rel=1e-6)
    assert list(result.worst_cases) == ["objective"]


@pytest.mark.parametrize(
    ("ambiguity", "needed"),
    [
        ("wasserstein(0.001, support = X)", 17),
        ("wasserstein(0.1, order = inf)", SAMPLES.sum(axis=1).max() + 0.1 * 2**0.5),
        ("kl(0.1)", SAMPLES.sum(axis=1).max()),
    ],
)
def test_constraints_hold_at_every_outcome_in_reach(ambiguity, needed):
    assert optimum(MUST_SERVE.format(ambiguity), DATA).objective == pytest.approx(needed, rel=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_elimination_gives_the_value_and_the_domain_of_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(3, 9), rng.integers(1, 5)
    matrix = sparse.random_array((height, width), density=0.7, rng=rng).toarray().astype(bool)
    matrix = matrix * rng.choice([-2, -1, -0.3, 0.1, 1, 1, np.pi], (height, width))
    is_equality = rng.random(height) < 0.2
    cost = -matrix.T @ rng.integers(1, 4, height)
    weights = _combinations(np.vstack([matrix, cost]), np.r_[is_equality, False]).astype(float)
    is_vertex = weights[:, -1] > 0
    vertices, rays = weights[is_vertex, :-1] / weights[is_vertex, -1:], weights[~is_vertex, :-1]
    for slack in (0.0, 2.0, 2.0):
        offset = -matrix @ rng.normal(size=width) + rng.normal(-slack, 1, height) * ~(
            is_equality * (slack > 0)
        )
        rows = (matrix[~is_equality], -offset[~is_equality], matrix[is_equality], -offset[is_equality])
        found = linprog(cost, *rows, bounds=(None, None))
        assert (found.status == 0) == (rays @ offset <= 1e-9 * np.abs(rays).sum(axis=1)).all()
        if found.status == 0:
            assert (vertices @ offset).max() == pytest.approx(found.fun, abs=1e-7)


@pytest.mark.parametrize("decay", [0.9, 0.2])
def test_a_sample_of_faint_weight_needs_its_recourse_too(decay):
    """The oldest demand is the highest, and the cap on the recourse makes it decide the stock."""
    demand, weights = np.linspace(31.7, 93.4, 25), decay ** np.arange(25)
    text = """data t = "t.csv"
    random d = t[d]
    weight p = t[p]
    var q
    recourse e >= 0 <= 2.1
    ambiguity P = wasserstein(radius = 3.3, order = inf)
    minimize 1.3 * q + worst(P) E[4.4 * e]
    subject to { q + e >= d }"""
    result = optimum(text, pd.DataFrame({"d": demand, "p": weights}))
    assert result["q"] == pytest.approx(93.4 + 3.3 - 2.1)
    assert result.objective == pytest.approx(1.3 * result["q"] + 4.4 * 2.1 * weights[-1] / weights.sum())


@pytest.mark.parametrize("factor", [1, 5.484076296696021e-05, 3.1e-7])
def test_a_recourse_that_is_only_noise_has_its_worst_case(factor):
    """The stock covers every sample, so the recourse costs nothing under any weights."""
    text = f"""data t = "t.csv"
    random z = t[z]
    ambiguity P = groups(t[g])
    var x >= 0
    recourse extra >= 0
    minimize {factor} * (1.32 * x + worst(P) CVaR[1.83 * extra, 0.5])
    subject to {{ x + extra >= z }}"""
    demand = pd.DataFrame({"z": np.array([1.674, 1.902, 0.468, 0.888]) + 0.000286076092, "g": [0, 1, 2, 0]})
    assert optimum(text, demand).worst_cases["objective"].value == pytest.approx(0, abs=1e-8)


def test_many_copies_of_a_wide_stage_go_to_the_simplex_method():
    text, data = network(), demands(1000)
    chosen, interior = optimum(text, data), optimum(text, data, "clarabel")
    assert chosen.solver == "highs"
    assert chosen.objective == pytest.approx(interior.objective, rel=1e-6)
