"""One affine rule under sets that start from the samples: the other bound, and the worst case."""

import numpy as np
import pandas as pd
import pytest

from support import optimum

DAYS = pd.DataFrame(np.random.default_rng(3).uniform(2, 9, (8, 3)).round(2), columns=["a", "b", "extra"])
HEAD = """data t = "t.csv"
random d = t[a, b]
given extra = t[extra]
var make >= 0 <= 1
support X { 1.1 <= d <= 9.4 }
"""


@pytest.mark.parametrize(
    "measure", ["minimize make + worst(P) CVaR[{}, 0.3]", "maximize worst(P) E[-{}] - make"]
)
@pytest.mark.parametrize(
    "written",
    [
        "wasserstein(price = 1.3, support = X, norm = l1)",
        "wasserstein(0.3, support = X, bounds = [E[d] <= 7])",
        "groups(t[g], within = wasserstein(0.3, support = X), shares = tv(0.1))",
    ],
)
def test_the_bounds_meet_where_the_best_recourse_is_affine(written, measure, rules_only):
    head, data = f"{HEAD}ambiguity P = {written}\n", DAYS.assign(g=["wet", "dry"] * 4)
    expected = optimum(head + measure.format("2.1 * sum(d + extra - make)"), data)
    later = "recourse buy[2] >= 0\nsubject to { buy >= d + extra - make }\n"
    result = optimum(head + later + measure.format("2.1 * sum(buy)"), data)
    assert result.objective == pytest.approx(expected.objective)
    assert result.worst_cases["objective"].value == pytest.approx(expected.worst_cases["objective"].value)
