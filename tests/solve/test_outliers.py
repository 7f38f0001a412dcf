"""One far sample must not widen the others' tolerances, and a solver's noise must not break a tie."""

import numpy as np
import pandas as pd
import pytest

import drodsl
from support import SOLVERS, compiled, optimum

TABLE = 'data t = "t.csv"\nrandom d = t[d]\n'
SHORTFALL = TABLE + "var q >= 0 <= 100\nrecourse y >= 0\n"
REST, SENTINEL = np.arange(1.0, 20), 999999999.0
far = pytest.mark.parametrize("outlier", [SENTINEL, 1e16])


def table(*values):
    return pd.DataFrame({"d": np.r_[values].astype(float)})


def quantile_model(relation, level=0.2):
    event = f"Prob[d {relation} q]"
    return TABLE + f"var q\nminimize q\nsubject to {{ rare: {event} <= {level} }}\nreport p = {event}"


@far
@pytest.mark.parametrize("relation", [">", ">="])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_chance_constraint_counts_the_other_samples(outlier, relation, unit):
    result = optimum(quantile_model(relation), table(unit * REST, outlier))
    assert result["q"] == pytest.approx(16 * unit, rel=1e-6, abs=0)
    assert result.reports["p"] == pytest.approx(4 / 20)
    later = result.evaluate(table(unit * (REST + 3), outlier))
    assert later.reports["p"] == pytest.approx(7 / 20)
    assert not later.holds


@pytest.mark.parametrize("relation", [">", ">="])
def test_a_sentinel_beside_one_other_value(relation):
    result = optimum(quantile_model(relation), table([5] * 19, SENTINEL))
    assert result["q"] == pytest.approx(5, rel=1e-6)
    assert result.evaluate(table([6] * 19, SENTINEL)).reports["p"] == pytest.approx(1)


def test_a_zero_among_timestamps():
    result = optimum(quantile_model(">"), table(1.7e9 + REST, 0))
    assert result["q"] - 1.7e9 == pytest.approx(15)
    assert result.evaluate(table(1.7e9 + REST + 3, 0)).reports["p"] == pytest.approx(7 / 20)


@pytest.mark.parametrize("count", [10, 21])
@pytest.mark.parametrize("measure", ["", "worst(P)"])
def test_many_rows_in_other_units(count, measure):
    text = TABLE + "var q\nambiguity P = tv(radius = 0.001)\nminimize q\n"
    text += f"subject to {{ {measure} Prob[d > q] <= {(count + 7.5) / (count + 19)} }}"
    assert optimum(text, table(REST, SENTINEL * np.arange(1, count + 1)))["q"] == pytest.approx(12)


def test_a_joint_event_with_a_zero_among_timestamps():
    text = TABLE + "given g = t[g]\nvar q[2]\nminimize sum(q) - 3.4e9\n"
    data = table(1.7e9 + REST, 0).assign(g=np.r_[1.7e9 + REST, 0])
    assert optimum(text + "subject to { Prob[any([d, g] > q)] <= 0.2 }", data).objective == pytest.approx(30)


@pytest.mark.parametrize(("side", "share"), [("q", 1), ("q * g", 0.5)])
def test_a_weak_event_can_be_avoided_at_the_outlier_itself(side, share):
    text = TABLE + "given g = t[g]\nvar q >= 0 <= 1e10\nminimize q\n"
    data = table(REST, SENTINEL).assign(g=[1.0, 2] * 10)
    result = optimum(text + f"subject to {{ Prob[d >= {side}] <= 0 }}", data)
    assert share * SENTINEL < result["q"] < share * SENTINEL * (1 + 1e-6)


@far
@pytest.mark.parametrize("relation", [">", ">="])
def test_an_event_without_decisions(outlier, relation):
    result = optimum(TABLE + f"report p = Prob[d {relation} 10.5]", table(REST, outlier))
    assert result.reports["p"] == pytest.approx(10 / 20)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_median_ties_with_its_samples_under_every_solver(solver, unit):
    relations = {"above": ">", "reaches": ">=", "within": "<=", "below": "<"}
    text = TABLE + "var q\nminimize E[abs(d - q)]\n"
    text += "".join(f"report {name} = Prob[d {relation} q]\n" for name, relation in relations.items())
    data = unit * table([3] * 3, [7] * 10, [9] * 7)
    result = optimum(text, data, solver)
    counts = {"above": 0.35, "reaches": 0.85, "within": 0.65, "below": 0.15}
    assert dict(result.reports) == pytest.approx(counts)
    assert dict(result.evaluate(data).reports) == pytest.approx(counts)


@far
@pytest.mark.parametrize(
    ("promise", "best", "excess"),
    [
        ("CVaR[q - d, 0.8] <= 0", 2.5, 1),
        ("worst(S) (q - d) <= 0", 1, 1),
        ("E[max(q - d, 0)] <= 0.5", 5, 0.25),
    ],
)
def test_an_outlier_on_the_safe_side_excuses_nothing(outlier, promise, best, excess):
    text = TABLE + f"var q\nsupport S {{ d >= 1 }}\nmaximize q\nsubject to {{ kept: {promise} }}"
    result = optimum(text, table(REST, outlier))
    assert result["q"] == pytest.approx(best)
    assert result.evaluate(table(REST, outlier)).holds
    broken = result.evaluate(table(REST - 1, outlier)).constraints["kept"]
    assert broken.excess == pytest.approx(excess)
    assert not broken.holds


@far
@pytest.mark.parametrize("others", [[*REST, -5], [-5] * 19, [0] * 18 + [-5]])
def test_a_support_must_hold_the_other_samples(outlier, others):
    text = TABLE + "support S { d >= 0 }\nambiguity P = wasserstein(radius = 0.1, support = S)\n"
    with pytest.raises(drodsl.DroError, match="lies outside the support"):
        compiled(text + "report r = highest(P) E[-d]", table(others, outlier)).solve()


@far
@pytest.mark.parametrize("others", [REST, np.ones(19)])
def test_a_row_without_recourse_costs_infinity(outlier, others):
    text = SHORTFALL + "minimize q + E[y]\nsubject to { y >= 10; y <= q + d }"
    result = optimum(text, table(others, outlier))
    assert result.objective == pytest.approx(19)
    assert result.evaluate(table(others - 3, outlier)).objective == np.inf
    with pytest.raises(drodsl.DroError, match="no recourse meets"):
        result.recourse({"d": 0})


@far
def test_a_sample_without_recourse_is_named(outlier):
    text = SHORTFALL + "minimize q + E[y]\nsubject to { y >= 10; y <= d }"
    with pytest.raises(drodsl.DroError, match=r"no recourse meets .* row 0"):
        compiled(text, table(REST, outlier)).solve()


def test_a_ball_that_reaches_an_outcome_without_recourse():
    text = SHORTFALL + "ambiguity P = wasserstein(radius = 0.1, order = inf)\nminimize q + worst(P) E[y]\n"
    result = compiled(text + "subject to { y >= 1; y <= d }", table(REST, SENTINEL)).solve()
    assert result.status == "infeasible"  # the sample at 1 can fall to 0.9


@pytest.mark.filterwarnings("error")
def test_the_least_radius_leaves_the_mean():
    text = TABLE + "var q\nambiguity P = kl(radius = 5e-324)\nminimize worst(P) E[abs(q - d)]"
    assert optimum(text, table(REST, 20)).objective == pytest.approx(5)
