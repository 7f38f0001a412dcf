"""A margin ties, and a sum of weights meets a level, only within its own round-off."""

import numpy as np
import pandas as pd
import pytest

from ambiguity.counted import judged
from support import SOLVERS, compiled, optimum

TABLE = 'data t = "t.csv"\nrandom d = t[d]\n'
WEIGHTED = 'data t = "t.csv"\nrandom d = t[a, b]\nweight p = t[p]\n'


def table(*values):
    return pd.DataFrame({"d": np.r_[values].astype(float)})


@pytest.mark.parametrize("seed", range(36, 54))
def test_random_models_match_enumeration(seed):
    assert judged(seed) in ("optimal", "infeasible, of none feasible")


@pytest.mark.parametrize("faint", [1e-10, 1e-300])
@pytest.mark.parametrize(
    "condition", ["Prob[d[0] > q] <= 0", "Prob[d <= q] >= 1", "worst(P) Prob[d[0] > q] <= 1e-301"]
)
def test_a_faint_sample_is_not_given_up(faint, condition):
    text = WEIGHTED + f"var q\nambiguity P = subpopulation(0.5)\nminimize q\nsubject to {{ {condition} }}"
    assert optimum(text, pd.DataFrame({"a": [1, 2, 1000], "b": 0, "p": [1, 1, faint]}))["q"] == 1000


def test_a_faint_sample_does_not_fit_beside_a_level_that_is_used_up():
    text = WEIGHTED + "var q[2]\nminimize sum(q)\nsubject to { Prob[any(d > q)] <= 0.25 }"
    data = pd.DataFrame({"a": [1, 2, 3, 20, 1], "b": [1, 1, 1, 1, 10], "p": [1, 1, 1, 1, 1e-11]})
    assert optimum(text, data)["q"].tolist() == [3, 10]


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_whole_numbers_need_no_clearance(offset):
    text = TABLE + f"var q <= {offset + 105} integer\nminimize q\nsubject to {{ Prob[d >= q] <= 0.6 }}"
    assert optimum(text, offset + table(100, 101, 5e7, 6e7, 7e7))["q"] == offset + 102


def test_a_bound_at_a_sample_leaves_it_in_a_weak_event():
    text = TABLE + "var q <= 3\nminimize q\nsubject to { Prob[d >= q] <= 0.2 }"
    assert compiled(text, table(1, 2, 3, 4, 0)).solve().status == "infeasible"
    assert 3 < optimum(text.replace("<= 3", "<= 3.000000001"), table(1, 2, 3, 4, 0))["q"] < 3 + 1e-14


def test_a_model_that_only_a_clearance_rules_out_is_not_infeasible():
    text = TABLE + "var q[2] >= 0\nminimize q[0]\nsubject to { sum(q) <= 3; Prob[d >= sum(q)] <= 0 }"
    assert compiled(text, table(1, 3)).solve("highs").status == "failed"


def test_a_weak_event_at_zero():
    result = optimum(TABLE + "var q\nminimize q\nsubject to { Prob[d >= q] <= 0.25 }", table(0, 0, 0, 5))
    assert 0 < result["q"] < 1e-100


def test_the_zero_classifier_is_no_way_out():
    text = TABLE + "label y = t[y]\nvar w >= -1 <= 1\nvar b >= -5 <= 5\nvar errors\nminimize errors\n"
    text += "subject to { Prob[y * (w * d + b) <= 0] <= errors }"
    result = optimum(text, table(1.1, 1.9, 2.3, 3.2, 3.7, 4.4).assign(y=[-1, -1, 1, -1, 1, 1]))
    assert result.objective == pytest.approx(1 / 6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_ties_are_counted_when_most_margins_are_far_larger(solver):
    text = TABLE + "var q\nminimize q\nsubject to { q >= E[7 + 0 * d] }\n"
    text += "report above = Prob[d > q]\nreport reaches = Prob[d >= q]"
    data = table(6.999, 7, 7, 7.001, 1e9 * np.arange(1, 7))
    result = optimum(text, data, solver)
    for reports in (result.reports, result.evaluate(data).reports):
        assert dict(reports) == pytest.approx({"above": 0.7, "reaches": 0.9})


def test_decimals_tie_with_their_sum():
    text = 'data t = "t.csv"\nrandom d = t\n'
    text += "report above = Prob[sum(d) > 30]\nreport reaches = Prob[sum(d) >= 30]"
    assert dict(optimum(text, np.full((2, 100), 0.3)).reports) == {"above": 0, "reaches": 1}


def test_independent_sevenths_tie_with_their_sum():
    text = """random c ~ bernoulli([0.5, 0.5, 0.5])
    ambiguity I = independent()
    report above = worst(I) Prob[c @ [1 / 7, 4 / 7, -5 / 7] > 0]
    report reaches = worst(I) Prob[c @ [1 / 7, 4 / 7, -5 / 7] >= 0]"""
    assert dict(optimum(text).reports) == pytest.approx({"above": 3 / 8, "reaches": 5 / 8})


def test_a_whole_centre_can_go_half_way_to_an_outlier():
    text = TABLE + "var q integer\nvar r\nminimize r\nsubject to { Prob[any([d - q, q - d] > r)] <= 0 }"
    assert optimum(text, table(2, 3.7, 5.1, 1e9)).objective == pytest.approx(5e8 - 1)
