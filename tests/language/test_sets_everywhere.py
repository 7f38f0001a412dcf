"""A model over named sets has the optimum of the same model written by position."""

import numpy as np
import pandas as pd
import pytest

import drodsl

RNG = np.random.default_rng(23)
SHOPS = ["York", "Bath", "Ely"]
WIDE = pd.DataFrame(RNG.uniform(4, 31, (12, 3)).round(1), columns=SHOPS).assign(kind=[*"abb"] * 4)
LONG = WIDE.reset_index(names="day").melt(["day", "kind"], var_name="shop", value_name="units")
NAMED = """data t = "t.csv"
set S = ["York", "Bath", "Ely"]
set Pairs = [("north", "Ely"), ("north", "York"), ("south", "Bath")]
set Regions = ["north", "south"]
param c[S] = [1.3, 2.1, 0.7]
random d[S] = t[units] by shop per day
var x[S] >= 0 <= 90
let gap[r in Regions] = sum(d[s] - x[s] for (r, s) in Pairs)
"""
PLAIN = """data t = "t.csv"
param c = [1.3, 2.1, 0.7]
random d = t[York, Bath, Ely]
var x[3] >= 0 <= 90
let gap = [[1, 0, 1], [0, 1, 0]] @ (d - x)
"""
COST = "minimize c @ x + worst(P) E[4.3 * sum(max(gap, 0))]"
SAME = [
    f"ambiguity P = {kind}\n{COST}"
    for kind in (
        "wasserstein(0.8)",
        "wasserstein(0.8, order = 2)",
        "wasserstein(0.8, order = inf, norm = linf)",
        "tv(0.13)",
        "groups(by = t[kind])",
        "marginals()",
        "moments(covariance = any, bounds = [E[abs(d - E[d])] <= c], mean = E[d] + 0.4 * c)",
    )
] + [
    f"norm n(u) = l1(c * u)\nsupport X {{ 0 <= d <= 50 * c }}\n"
    f"ambiguity P = wasserstein(9, n, support = X)\n{COST}",
    "ambiguity P = independent()\nminimize c @ x + worst(P) E[4.3 * max(max(gap), 0)]",
    "ambiguity P = kl(0.2)\nminimize c @ x\nsubject to { worst(P) CVaR[gap, 0.6] <= 1 }",
]
DIFFERENT = [
    (
        "minimize c @ x\nsubject to { k[s in S]: Prob[d[s] <= x[s]] >= 0.35 * c[s] }",
        "minimize c @ x\nsubject to { "
        + "; ".join(f"Prob[d[{k}] <= x[{k}]] >= 0.35 * c[{k}]" for k in range(3))
        + " }",
    ),
    (
        "ambiguity P = wasserstein(0.3)\nminimize c @ x\n"
        "subject to { worst(P) Prob[all(d[s] <= x[s] for s in S if c[s] > 1)] >= 0.7 }",
        "ambiguity P = wasserstein(0.3)\nminimize c @ x\nsubject to { worst(P) Prob[d[:2] <= x[:2]] >= 0.7 }",
    ),
    (
        "minimize c @ x\nsubject to { k[s in S]: CVaR[d[s] - x[s], 0.3 * c[s]] <= 0 }",
        "minimize c @ x\nsubject to { "
        + "; ".join(f"CVaR[d[{k}] - x[{k}], 0.3 * c[{k}]] <= 0" for k in range(3))
        + " }",
    ),
    (
        "support U { [r in Regions]: l2(d[s] - 17 for (r, s) in Pairs) <= 5\n"
        "box[s in S]: abs(d[s] - 17) <= 3 * c[s] }\n"
        "minimize c @ x\nsubject to { k[r in Regions]: worst(U) gap[r] <= 0 }",
        "support U { l2(d[[0, 2]] - 17) <= 5; abs(d[1] - 17) <= 5; abs(d - 17) <= 3 * c }\n"
        "minimize c @ x\nsubject to { worst(U) gap <= 0 }",
    ),
    (
        "recourse y[Pairs] >= 0\nambiguity P = wasserstein(1.1, norm = l1)\n"
        "minimize c @ x + worst(P) E[3 * sum(y)]\n"
        "subject to { k[s in S]: x[s] + sum(y[r, s] for (r, s) in Pairs) >= d[s] }",
        "recourse y[3] >= 0\nambiguity P = wasserstein(1.1, norm = l1)\n"
        "minimize c @ x + worst(P) E[3 * sum(y)]\n"
        "subject to { x + y >= d }",
    ),
    (
        "param top[S] = [inf, 7.5, inf]\nmaximize c @ x\nsubject to { k: x <= top }",
        "maximize c @ x\nsubject to { x[1] <= 7.5 }",
    ),
]


@pytest.mark.parametrize(("named", "plain"), [(body, body) for body in SAME] + DIFFERENT)
def test_the_optimum_is_that_by_position(named, plain):
    ours = drodsl.loads(NAMED + named).compile(LONG).solve()
    theirs = drodsl.loads(PLAIN + plain).compile(WIDE).solve()
    assert (ours.status, theirs.status) == ("optimal", "optimal")
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)


def test_a_mean_over_a_set_follows_the_columns_by_name():
    text = """data t = "t.csv"
    random d = t[except kind]
    set S = ["Ely", "York", "Bath"]
    param m[S] = [11, 13, 17]
    ambiguity P = moments(mean = m, covariance = any)
    report top = highest(P) E[d["York"] + 2 * d["Ely"]]"""
    assert drodsl.loads(text).compile(WIDE).solve()["top"] == pytest.approx(35)


def test_a_classifier_over_named_features_and_classes():
    table = WIDE.assign(kind=[*"cab"] * 4)
    head = 'data t = "t.csv"\nrandom x = t[except kind]\nlabel y = t[kind]\nambiguity P = wasserstein(0.3)\n'
    tail = "\nminimize worst(P) E[multiclass_hinge(W @ x + b, y)]"
    named = 'set K = t[kind]\nset F = ["Ely", "York", "Bath"]\nvar W[F, K]\nvar b[K]'
    ours, theirs = (
        drodsl.loads(head + own + tail).compile(table).solve() for own in (named, "var W[3, 3]; var b[3]")
    )
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)
    assert ours.predict(table)["prediction"].tolist() == theirs.predict(table)["prediction"].tolist()
