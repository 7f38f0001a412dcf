"""What `moments` refuses, and what its verifier notices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ambiguity.moments import KIND
from drodsl.data.distribution import Distribution
from drodsl.verify.case import Case
from drodsl.verify.moments_options import moments_of

UNIT = "mean = 0, covariance = [[1, 0], [0, 1]]"


def model(options, loss="max(z[0], z[1], 0)"):
    return drodsl.loads(
        f"random z[2]\nvar q\nsupport X {{ -1 <= z <= 2 }}\nambiguity P = moments({options})\n"
        f"minimize worst(P) E[{loss}]"
    )


def refusal(build):
    with pytest.raises(drodsl.DroError) as caught:
        build()
    return caught.value.diagnostics[0].code, str(caught.value)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ("0, [[1, 0], [0.5, 1]]", "option", "not symmetric: entry [0, 1] is 0"),
        ("0, [[1, 3], [3, 4]]", "option", "not positive semidefinite: entry [0, 1] is 3, beyond 2"),
        ("0, [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]", "option", "have the eigenvalue -0.8"),
        ("0, [[-1, 0], [0, 1]]", "option", "a variance cannot be negative"),
        ("0, [2, 3]", "option", "the squares of standard deviations"),
        ("0, 2", "option", "a single number, but the set covers 2 random values"),
        ("0, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]", "option", "if these are correlations"),
        ("[1, 2, 3]", "option", "`mean` has 3 entries, but the set covers 2"),
        ("q", "option", "`mean` must be a constant"),
        ("E[z]", "option", "have no samples"),
        ("covariance = [[1, 0], [0, 1]]", "option", "centre = m"),
        (UNIT + ", centre = 0", "option", "when the mean is free"),
        ("bounds = [z <= 1]", "option", "belongs in a `support`"),
        ("bounds = [E[z] <= q]", "option", "only random values and constants"),
        ("bounds = [E[abs(z)]]", "option", "needs a comparison"),
        ("bounds = [CVaR[z[0], 0.5] <= 1]", "option", "only a plain `E[...]`"),
        ("bounds = [E[abs(z)] >= 1]", "convexity", "this bound is not convex"),
        ("bounds = [E[z^2] == 1]", "convexity", "only the mean of an affine function"),
        ("bounds = [sqrt(E[z^2]) <= 1]", "convexity", "linear in the means"),
        ("mean = 3, support = X", "set", "its mean lies outside its support"),
        ("mean = 1, bounds = [E[abs(z)] <= 0.5]", "set", "no distribution with its mean meets this bound"),
        ("bounds = [E[z] >= 1, E[z^2] <= 0.5]", "set", "the set `P` is empty"),
        ("support = X, bounds = [E[z] >= 3]", "set", "the set `P` is empty"),
    ],
)
def test_bad_options(options, code, words):
    found, text = refusal(lambda: model(options).compile())
    assert found == code and words in text, text


@pytest.mark.parametrize(
    ("options", "loss", "words"),
    [
        (UNIT, "logloss(z[0] - q)", "move inside this"),
        (UNIT, "max(z[0] - q, 0)^2", "combined with a maximum"),
        (UNIT, "(z[0] - q)^2 + abs(z[1])", "combined with a maximum"),
        (UNIT + ", support = X", "(z[0] - q)^2", "no support and no bounds"),
    ],
)
def test_smooth_losses_name_the_sets_that_take_them(options, loss, words):
    code, text = refusal(model(options, loss).compile)
    assert code == "pairing" and words in text and "`kl`" in text


@pytest.mark.parametrize("keyword", ["given", "label"])
def test_values_that_belong_to_a_sample(keyword):
    text = (
        f'data t = "t.csv"\nrandom x = t[a]\n{keyword} y = t[b]\nvar w\nambiguity P = moments()\n'
        "minimize worst(P) E[hinge(y * w * x)]"
    )
    code, shown = refusal(lambda: drodsl.loads(text).compile(pd.DataFrame({"a": [1, 2], "b": [0, 1]})))
    assert code == "pairing" and "`y` belongs to a sample" in shown


def test_an_infinite_worst_case_says_so():
    result = model("bounds = [E[z] >= 0]").compile().solve()
    assert result.objective is None and "infinite" in result.messages[0]
    report = "random z\nambiguity P = moments(bounds = [E[z] <= 1])\nreport r = highest(P) E[abs(z)]"
    assert "infinite" in drodsl.loads(report).compile().solve().messages[0]


def test_decisions_avoid_an_infinite_worst_case():
    result = model("bounds = [E[z[0]] == 1]", "z[0] + (q - 2) * z[1] + q").compile().solve()
    assert result.objective == pytest.approx(3, rel=1e-6), result.messages


def test_the_size_of_the_semidefinite_program_is_limited():
    text = 'data t = "t.csv"\nrandom x = t\nvar q\nambiguity P = moments()\nminimize worst(P) E[max(x - q)]'
    code, shown = refusal(lambda: drodsl.loads(text).compile(np.random.default_rng(0).normal(size=(90, 60))))
    assert code == "limit" and "semidefinite matrices of side 60" in shown


def case_of(options):
    text = (
        f"random z[2]\nsupport X {{ -1 <= z <= 2 }}\nambiguity P = moments({options})\n"
        "minimize worst(P) E[max(z[0], -z[0], 0.5)]"
    )
    instance = drodsl.loads(text).compile().compiled.instance
    return Case(instance, instance.model.objective.expression, {})


@pytest.mark.parametrize(
    ("options", "outside"),
    [
        (UNIT, [[0.501, 0], [-0.5, 0]]),
        (UNIT, [[0.8, 0.8], [-0.8, -0.8]]),
        ("0, [[1, 0], [0, 0]]", [[0.5, 1e-3], [-0.5, -1e-3]]),
        ("0, support = X", [[1.001, 0], [-1.001, 0]]),
        ("bounds = [E[abs(z)] <= 0.5]", [[0.501, 0], [-0.5, 0]]),
        ("support = X, bounds = [l2(E[z]) <= 0.1]", [[0.6, 0.1], [-0.5, 0.1]]),
    ],
)
def test_excess_tells_members_from_others(options, outside):
    def excess(points):
        return KIND.violation(case_of(options), Distribution(np.full(2, 0.5), None, np.array(points)))

    assert excess([[0.5, 0], [-0.5, 0]]) < 1e-9 and excess(outside) > 1e-5


def test_a_wrong_factor_proves_nothing():
    case = case_of(UNIT)
    moments = moments_of(case.instance, case.risk)
    assert KIND.upper_bound(case, moments) == pytest.approx(1, rel=1e-7)  # half the mass at -1 and half at 1
    assert KIND.upper_bound(case, replace(moments, factor=0.9 * moments.factor)) == np.inf
