"""A few corners for each sample, added as they are needed, give the answer of all of them."""

import pytest

from drodsl.base import limits
from drodsl.rewrite.recourse import generation
from drodsl.solve.request import Request
from rewrite.recourse.two_stage import demands
from support import compiled, optimum

pytestmark = pytest.mark.usefixtures("no_elimination")

MODEL = """data t = "t.csv"
random d = t
var stock[len(d)] >= 0 <= {most}
recourse rush[len(d)] >= 0
recourse spare[len(d)] >= 0
support X {{ 0 <= d <= 10 }}
ambiguity P = wasserstein({ball}, support = X)
let cost = 3.7 * sum(rush) + 0.6 * sum(spare)
minimize 1.1 * sum(stock) + worst(P) {risk}
subject to {{ stock + rush - spare == d; pool: sum(rush) <= {pool} }}"""
BALLS = ["2.3, norm = l1", "1.4, norm = linf, order = inf"]


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize(("risk", "pool"), [("E[cost]", 99), ("CVaR[cost, 0.6]", 99), ("E[cost]", 2.3)])
def test_generated_corners_give_the_optimum_of_all(ball, risk, pool, monkeypatch):
    text, data, said = MODEL.format(most=10, ball=ball, risk=risk, pool=pool), demands(7, 3), []
    whole = optimum(text, data)
    monkeypatch.setattr(generation, "_FEW_CORNERS", 0)
    monkeypatch.setattr(generation, "_FEW_DECISIONS", 0)
    result = compiled(text, data).solve(progress=said.append)
    assert result.status == "optimal" and any("corners" in line for line in said)
    assert result.objective == pytest.approx(whole.objective, rel=1e-6)
    at_worst = 1.1 * result["stock"].sum() + result.worst_cases["objective"].value
    assert at_worst == pytest.approx(whole.objective, rel=1e-6)


def test_a_corner_without_recourse_is_found(monkeypatch):
    monkeypatch.setattr(generation, "_FEW_DECISIONS", 0)
    result = compiled(MODEL.format(most=8.9, ball=BALLS[0], risk="E[cost]", pool=3), demands(7, 3)).solve()
    assert result.status == "infeasible" and "`pool`" in result.messages[-1]


def test_a_bare_box_gains_corners_though_its_table_has_samples(monkeypatch):
    text = MODEL.format(most=10, ball=1, risk="(cost)", pool=99).replace("worst(P)", "worst(X)")
    monkeypatch.setattr(generation, "_FEW_CORNERS", 0)
    monkeypatch.setattr(generation, "_FEW_DECISIONS", 0)
    result = compiled(text, demands(7, 3)).solve(progress=(said := []).append)
    assert result.status == "optimal" and any("corners" in line for line in said)
    stock = 10 * 3.7 / (3.7 + 0.6)  # at which both ends of the box cost the same
    assert result.objective == pytest.approx(3 * (1.1 + 0.6) * stock, rel=1e-6)


def test_few_samples_may_have_many_corners(monkeypatch):
    text, data = MODEL.format(most=10, ball=BALLS[0], risk="E[cost]", pool=99), demands(7, 4)
    by_corners = compiled(text, data)
    monkeypatch.setattr(limits, "RECOURSE_POINTS", 7 * 3**4 - 1)
    monkeypatch.setattr(generation, "_FEW_DECISIONS", 0)
    bounds = (by_rules := compiled(text, data)).solve().bounds
    assert by_corners.exact and not by_rules.exact
    assert bounds.lower - 1e-5 <= by_corners.solve().objective <= bounds.upper + 1e-5


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize(("risk", "pool"), [("E[cost]", 99), ("CVaR[cost, 0.6]", 99), ("E[cost]", 0.01)])
def test_a_time_limit_keeps_the_best_decisions_with_their_true_value(ball, risk, pool, monkeypatch):
    text, data, said = MODEL.format(most=10, ball=ball, risk=risk, pool=pool), demands(7, 3), []
    best = optimum(text, data).objective
    monkeypatch.setattr(generation, "_FEW_CORNERS", 0)
    monkeypatch.setattr(generation, "_FEW_DECISIONS", 0)
    monkeypatch.setattr(Request, "is_late", property(lambda _: any("corners" in line for line in said)))
    result = compiled(text, data).solve(progress=said.append)
    monkeypatch.undo()
    assert result.status == "limit"
    if pool < 1:  # the first stock leaves some corner without recourse
        assert not result.variables
        return
    fixed = text.replace(">= 0 <= 10", f">= {(stock := result['stock'].tolist())} <= {stock}")
    true = optimum(fixed, data).objective
    assert result.bounds.lower < best - 0.01 and result.bounds.upper == result.objective
    assert true - 1e-6 <= result.objective
    if risk == "E[cost]":  # a CVaR's threshold need not be the best
        assert result.objective == pytest.approx(true, rel=1e-6)
    assert 1.1 * sum(stock) + result.worst_cases["objective"].value == pytest.approx(true, rel=1e-6)
