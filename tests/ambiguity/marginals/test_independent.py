"""`independent()` against enumeration and closed forms."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drodsl
from ambiguity.marginals.oracles import Components, tail_mean
from support import optimum, solved

I = "ambiguity I = independent()\n"  # noqa: E741
EXPRESSIONS = {
    "sum(c)": np.sum,
    "max(c)": np.max,
    "max(c[0] + c[1], c[2]) + min(c[3], 2 * c[4] - 1)": lambda c: (
        max(c[0] + c[1], c[2]) + min(c[3], 2 * c[4] - 1)
    ),
    "max(c[0] + c[3], c[1] + c[4], c[0] + c[2] + c[4])": lambda c: max(
        c[0] + c[3], c[1] + c[4], c[::2].sum()
    ),
    "sum(pinball(c - 2, 0.3))": lambda c: np.maximum(0.3 * (c - 2), -0.7 * (c - 2)).sum(),
    "sum(c) - max(c[:2])": lambda c: c.sum() - c[:2].max(),
    "c[0] * c[1] + sqrt(abs(c[2])) - c[3] / 3": lambda c: c[0] * c[1] + abs(c[2]) ** 0.5 - c[3] / 3,
    "l2(c) + max([[1, 2], [-1, 1]] @ c[:2])": lambda c: math.hypot(*c) + max(c[0] + 2 * c[1], c[1] - c[0]),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("text", EXPRESSIONS)
def test_measures_match_enumeration(text, seed):
    known = Components.drawn(seed, 5)
    values, weights = known.each(EXPRESSIONS[text]), known.weights
    level = float(np.sort(values)[values.size // 2].round(10))  # a tie, where the values are decimals
    if "sqrt" in text or "l2" in text:
        level += 1e-7
    result = optimum(
        f"""{known.text}let z = {text}
        report mean = worst(I) E[z]
        report tail = worst(I) CVaR[z, 0.8]
        report weak = worst(I) Prob[z <= {level}]
        report strict = lowest(I) Prob[z < {level}]
        report band = highest(I) Prob[{level} <= z <= 9.00001]"""
    )
    rounded = values.round(10)
    assert result.exact
    assert dict(result.reports) == pytest.approx(
        {
            "mean": weights @ values,
            "tail": tail_mean(values, weights, 0.8),
            "weak": weights @ (rounded <= level),
            "strict": weights @ (rounded < level),
            "band": weights @ ((rounded >= level) & (rounded <= 9.00001)),
        },
        abs=1e-12,
    )


def test_decimals_are_added_exactly():
    result = optimum(
        f"random c ~ discrete([0.1, 0.2], {[[0.5, 0.5]] * 60})\n{I}"
        "report at_most = worst(I) Prob[sum(c) <= 9]\nreport below = worst(I) Prob[sum(c) < 9]"
    )
    assert result["at_most"] == pytest.approx(stats.binom.cdf(30, 60, 0.5), rel=1e-13)
    assert result["below"] == pytest.approx(stats.binom.cdf(29, 60, 0.5), rel=1e-13)


def test_small_probabilities_keep_their_digits():
    result = optimum(
        f"""random up ~ bernoulli({[0.01] * 300})\n{I}
        report many = worst(I) Prob[sum(up) >= 100]
        report band = worst(I) Prob[100 <= sum(up) <= 100]
        report all_up = worst(I) Prob[up[:50] >= 1]
        report least = worst(I) E[min(up[:50])]"""
    )
    chances = [
        math.comb(300, k) * Fraction(1, 100) ** k * Fraction(99, 100) ** (300 - k) for k in range(100, 301)
    ]
    exact = {"many": float(sum(chances)), "band": float(chances[0]), "all_up": 1e-100, "least": 1e-100}
    assert dict(result.reports) == pytest.approx(exact, rel=1e-11, abs=0)


def test_a_mean_needs_no_joint_outcomes_of_its_addends():
    result = optimum(
        f"""random c ~ discrete([0, 10], {[[0.25, 0.75]] * 40})\nvar order[40] >= 0\n{I}
        minimize worst(I) E[sum(max(2 * (c - order), order - c)) + c @ order / 100]
        report neighbours = worst(I) E[sum(max(c[1:], c[:-1]))]"""
    )
    assert result.objective == pytest.approx(40 * (2.5 + 0.75), rel=1e-6)
    assert result["neighbours"] == pytest.approx(39 * 10 * (1 - 0.25**2))


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
@pytest.mark.parametrize("surplus", ["sum(up) - x", "sum(up - x / 200)"])
def test_the_surplus_of_a_sum_is_an_lp_on_its_atoms(surplus, solver):
    text = f"random up ~ bernoulli({[0.3] * 200})\nvar x\n{I}minimize 0.1 * x + worst(I) E[max({surplus}, 0)]"
    result, best, counts = optimum(text, solver=solver), stats.binom.ppf(0.9, 200, 0.3), np.arange(201)
    assert result["x"] == pytest.approx(best, abs=1e-3)
    expected = 0.1 * best + stats.binom.pmf(counts, 200, 0.3) @ np.maximum(counts - best, 0)
    assert result.objective == pytest.approx(expected, rel=1e-6)
    assert result.size.variables <= 203
    assert result.certificate.checked == ("lower", "upper")


def test_decisions_match_the_same_model_on_a_table_of_all_outcomes():
    known = Components.drawn(4, 3)
    rest = """var w[3] >= 0\nvar cap >= 0 <= 20
        maximize {0} (E[min(c @ w, 2)] - 0.5 * CVaR[-c @ w, 0.7]) - 0.1 * cap
        subject to {{ sum(w) == 1; {0} Prob[sum(c) <= cap] >= 0.8 }}"""
    frame = pd.DataFrame(known.outcomes, columns=list("abc")).assign(p=known.weights)
    listed = optimum('data t = ""\nrandom c = t[a, b, c]\nweight p = t[p]\n' + rest.format(""), frame)
    result = optimum(known.text + rest.format("worst(I)"))
    assert result.objective == pytest.approx(listed.objective, rel=1e-6)
    assert result["cap"] > 1


def test_other_params_give_other_outcomes():
    text = f"param v = 1\nrandom c ~ discrete([0, v], [0.5, 0.5])\nvar x\n{I}"
    text += "minimize worst(I) E[abs(c - x) + x / 2]"
    problem = drodsl.loads(text).compile()
    assert [problem.with_params({"v": v}).solve().objective for v in (1, 4)] == pytest.approx([0.5, 2])


HARD = f"random c ~ bernoulli({[0.1] * 40})\nlet z = max(c[1:] + c[:-1])\n"


def no_two_neighbours(count, p):
    return np.linalg.matrix_power([[1 - p, p], [1 - p, 0]], count)[0].sum()


def test_a_hard_measure_is_refused_with_an_offer_to_sample():
    with pytest.raises(drodsl.DroError, match=r"(?s)10\^12 joint outcomes.*#P-hard.*samples = "):
        optimum(f"{HARD}{I}report p = worst(I) Prob[z <= 1]")


def test_sampling_is_seeded_and_its_intervals_cover_the_truth():
    text = f"""param seed = 0\n{HARD}ambiguity I = independent(samples = 2000, seed = seed)
        report p = worst(I) Prob[z <= 1]
        report mean = 10 - worst(I) E[z]
        report tail = worst(I) CVaR[z, 0.5]
        report never = worst(I) Prob[z >= 3]
        report easy = worst(I) E[max(c)]"""
    pair = 1 - no_two_neighbours(40, 0.1)
    truth = {"p": 1 - pair, "mean": 10 - (1 - 0.9**40 + pair), "tail": 1 + 2 * pair, "never": 0}
    results = [optimum(text, seed=seed) for seed in (*range(10), 0)]
    for name, value in truth.items():
        ends = np.array([result.intervals[name] for result in results])
        assert ((ends[:, 0] <= value) & (value <= ends[:, 1])).sum() >= 9
        assert 0 < np.diff(ends).min() <= np.diff(ends).max() < 0.1
    assert results[0]["p"] == results[-1]["p"] != results[1]["p"]
    fields = results[0].to_dict()
    assert (fields["exact"], fields["bounds"]) == (False, {"lower": None, "upper": None})
    assert list(fields["intervals"]) == list(truth)
    assert "2,000 samples" in fields["messages"][0]
    assert results[0]["easy"] == pytest.approx(1 - 0.9**40, rel=1e-13)


def test_sampled_decisions_are_judged_on_fresh_draws():
    text = f"{HARD}var x\nambiguity I = independent(5000)\nminimize 0.5 * x + worst(I) E[max(z - x, 0)]"
    result, truth = solved(text), 0.5 + 1 - no_two_neighbours(40, 0.1)
    low, high = result.intervals["objective"]
    assert (result.exact, result["x"]) == (False, pytest.approx(1, abs=1e-5))
    assert low < truth < high < low + 0.03
    assert result.objective != pytest.approx((low + high) / 2, abs=2e-4)


def test_nothing_is_sampled_below_the_limit():
    result = optimum(
        "random c ~ bernoulli([0.5, 0.5])\nambiguity I = independent(100)\nreport m = worst(I) E[max(c)]"
    )
    assert (result.exact, result["m"], result.intervals) == (True, 0.75, {})
