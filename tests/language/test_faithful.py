"""Whole models whose value is plain to see, at places where the front end could change their meaning."""

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ir.atoms import Atom, Trend

TABLE = 'data t = "t.csv"\n'


def solved(text, **columns):
    return drodsl.loads(text).compile({"t": pd.DataFrame(columns)} if columns else {}).solve()


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("1 / a > 2", 0.5),
        ("log(a) >= 0", 0.5),
        ("log(a) > 1", 0.25),
        ("[s, a] <= [1e20, 2]", 0.75),
        ("any([s, a] > [1e20, 2])", 0.25),
        ("[0 * s + 0.1 * 3, a] <= [0.3, 2]", 0.75),
    ],
)
def test_an_infinite_or_huge_margin_leaves_the_others_alone(event, expected):
    text = TABLE + f"random a = t[a]\nrandom s = t[s]\nreport p = Prob[{event}]"
    assert solved(text, a=[0, 0.25, 2, 3], s=[1, 2, 3, 4]).reports["p"] == expected


def test_an_event_that_is_undefined_at_a_sample_has_no_probability():
    assert solved(TABLE + "random a = t[a]\nreport p = Prob[log(a) > 0]", a=[-1, 2]).status == "failed"


def test_a_product_of_two_losses_of_a_prediction_is_no_square():
    text = """random x = t[a]; label y = t[c]; predictor guess of y
    ambiguity Q = conditional(label = y, match = x)
    loss dear = costs([[0, 5], [5, 0]])
    minimize worst(Q) E[zero_one(guess, y)]
    let u = zero_one(guess, y); let v = dear(guess, y)
    report product = E[u * v]
    report by_squares = E[(u + v)^2 - u^2 - v^2] / 2"""
    reports = solved(TABLE + text, a=[0, 1, 2, 3, 1, 2], c=list("aabbba")).reports
    assert reports["product"] == pytest.approx(reports["by_squares"]) and reports["product"] > 0.1


def test_many_columns_named_by_numbers():
    years = {str(year): [year] for year in range(2010, 2021)}
    text = TABLE + f"random x = t[{', '.join(list(years)[:0:-1])},]\nreport r = E[x]"
    assert solved(text, **years).reports["r"].tolist() == list(range(2020, 2010, -1))


def test_a_concave_atom_can_be_defined_below_zero(monkeypatch):
    atom = Atom("utility", lambda u, _: 1 - np.exp(-u), Trend.RISING, curvature=-1)
    monkeypatch.setattr("drodsl.language.check.scope.plugged_in", lambda _: atom)
    result = solved(TABLE + "random a = t[a]\nreport r = E[abs(utility(a))]", a=[-1, -1])
    assert result.reports["r"] == pytest.approx(np.e - 1)


def test_a_loss_can_name_nodes_without_quotes():
    text = """random c ~ bernoulli(t[p], arcs = t[tail, head])
    ambiguity I = independent()
    loss reaches(u) = connected(t, u, a, d)
    report r = worst(I) E[reaches(c)]"""
    result = solved(TABLE + text, tail=["a", "b"], head=["b", "d"], p=[0.5, 0.4])
    assert result.reports["r"] == pytest.approx(0.2)
