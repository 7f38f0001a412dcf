from dataclasses import replace

import numpy as np
import pytest

import drodsl
from drodsl.rewrite.recourse import rules
from rewrite.recourse.two_stage import (
    DATA,
    HEAD,
    L1_BOX,
    MUST_SERVE,
    PRICES,
    SAMPLES,
    SUPPLY,
    Lp,
    box_points,
    cost_at,
    l1,
    lifted_rules,
    network,
    over_points,
)
from support import optimum, solved


def brackets(result, exact):
    lower, upper = (result.objective,) * 2 if result.exact else (result.bounds.lower, result.bounds.upper)
    return lower - 2e-6 * abs(exact) <= exact <= upper + 2e-6 * abs(exact)


@pytest.mark.parametrize("solver", ["clarabel", "highs", "block"])
def test_lifted_rules_match_the_program_on_vertices(rules_only, solver):
    result, exact = solved(network(L1_BOX), DATA, solver, eps=3), over_points(SAMPLES, box_points, l1, 3)
    assert result.objective == pytest.approx(lifted_rules(SAMPLES, 3), rel=1e-6)
    assert not result.exact and result.objective > exact + 1e-3 and "affine rules" in result.messages[-1]
    assert result.certificate.checked == ("lower", "upper") and brackets(result, exact)
    samples_alone = optimum(network(), DATA).objective
    assert exact - result.bounds.lower < 0.1 * (exact - samples_alone)


def test_a_cvar_under_rules(rules_only):
    result = solved(network(L1_BOX, "CVaR[cost, 0.4]"), DATA, eps=2)
    assert result.objective == pytest.approx(lifted_rules(SAMPLES, 2, tail=0.6), rel=1e-6)


ROUND = (
    HEAD.replace("0 <= d <= 10", "l2(d - 5) <= 6") + "norm tilted(u) = l2([[1, 0.5], [0, 1], [1, 1]] @ u)\n"
)
GAINS = HEAD + f"ambiguity P = {L1_BOX}\nmaximize worst(P) E[3 * sum(d) - cost] - 2 * sum(stock)"
BUDGET = HEAD + f"ambiguity P = {L1_BOX}\nminimize sum(stock)\nsubject to {{ risk: worst(P) E[cost] <= 15 }}"


@pytest.mark.parametrize(
    "text",
    [
        network("wasserstein(eps, support = X)"),
        network("wasserstein(eps)", "(E[cost + abs(d[0] - 5)] + CVaR[cost, 0.5])"),
        network("wasserstein(eps, support = X, order = 2)"),
        network("wasserstein(eps, l1, order = 2)"),
        network("wasserstein(2, support = X, order = inf)"),
        network("wasserstein(eps, tilted, support = X)", head=ROUND),
        network("X", head=ROUND),
        network(L1_BOX, head=HEAD.replace("<= 8", "<= 8 integer")),
        network(L1_BOX, head=HEAD.replace("served: stock", "served: stock * (1 - d / 50)")),
        network(
            L1_BOX,
            head=HEAD.replace("rush >= d", "rush == d + spare").replace("let", "recourse spare[2] >= 0\nlet"),
        ),
        network("moments(support = X)"),
        network(L1_BOX, head=HEAD.replace("0 <= d <= 10", "d >= 0; [d[0] / 4, 1, 20 - d[1]] in exp")),
        GAINS,
        BUDGET,
    ],
    ids=range(14),
)
def test_bounds_bracket_the_exact_value(text, request):
    exact = optimum(text, DATA[:3], eps=2.5)
    assert exact.exact
    request.getfixturevalue("rules_only")
    problem = drodsl.loads(text).compile(DATA[:3], {"eps": 2.5})
    result = problem.solve()
    assert not problem.exact and result.status == ("optimal" if result.exact else "feasible"), result.messages
    assert brackets(result, exact.objective) and set(result.variables) == {"stock"}
    assert list(result.worst_cases) == list(exact.worst_cases)
    assert result.worst_case["weight"].sum() == pytest.approx(1)


def test_plain_rules_match_the_program_on_vertices(rules_only):
    head = HEAD.replace("0 <= d <= 10", "0 <= d <= 10; sum(d) <= 13")
    lp = Lp()
    stock, rule, (worst,) = lp.new(2, 0, 8), lp.new(12).reshape(3, 4, -1), lp.new(1)
    for point in np.array([[0, 0], [10, 0], [10, 3], [3, 10], [0, 10]]):
        y = np.tensordot(np.r_[1, point], rule, 1)
        lp.at_most(0, y)
        lp.at_most(np.outer(point, lp.one), SUPPLY @ y + stock)
        lp.at_most(PRICES @ y, worst)
    result = solved(network("X", head=head), DATA)
    assert result.objective == pytest.approx(lp.minimum(2 * stock.sum(axis=0) + worst), rel=1e-6)


def test_the_worst_case_is_a_member_that_is_valued_at_the_best_recourse(rules_only):
    result = solved(network(L1_BOX), DATA, eps=3)
    found = result.worst_cases["objective"]
    points, weights = found.atoms[["d0", "d1"]].to_numpy(), found.atoms["weight"]
    assert weights @ np.abs(points - SAMPLES[found.atoms["source"]]).sum(axis=1) <= 3 * (1 + 1e-6)
    assert points.min() >= -1e-9 and points.max() <= 10 + 1e-9
    assert found.value == pytest.approx(weights @ [cost_at(result["stock"], point) for point in points])
    assert result.bounds.lower - 1e-5 <= found.value + 2 * result["stock"].sum() <= result.objective + 1e-5


def test_rules_that_lose_nothing_are_exact(rules_only):
    result = optimum(MUST_SERVE.format("wasserstein(0.5, support = X)"), DATA)
    assert (
        result.exact and result.objective == pytest.approx(17) and "nothing was lost" in result.messages[-1]
    )


def test_given_values_reach_the_constraints():
    text = """data t = "t.csv"
    random d = t[d0]
    given extra = t[d1]
    var capacity
    recourse made
    support X { 0 <= d <= 10 }
    ambiguity P = wasserstein(0.5, support = X)
    minimize capacity + worst(P) E[made]
    subject to { d + extra <= made <= capacity }"""
    expected = 10 + SAMPLES[:, 1].max() + SAMPLES.sum(axis=1).mean() + 0.5
    result = optimum(text, DATA)
    assert result.exact and result.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("order", "coefficient"), [(1, 0), (1, 1), (2, 1), ("inf", 0)])
def test_a_rule_that_breaks_a_row_is_not_believed(rules_only, monkeypatch, order, coefficient):
    honest = rules._Rules.witness

    def cheaper(self, point):
        rule = honest(self, point)
        coefficients = rule.coefficients.copy()
        coefficients[0, coefficient, -2:] -= 0.01
        return replace(rule, coefficients=coefficients)

    monkeypatch.setattr(rules._Rules, "witness", cheaper)
    text = network(f"wasserstein(eps, support = X, order = {order})")
    assert drodsl.loads(text).compile(DATA[:2]).solve("clarabel").status == "failed"
