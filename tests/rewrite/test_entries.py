"""A vector under CVaR or a set of distributions, against the same rows written one by one."""

import numpy as np
import pytest

import drodsl

RNG = np.random.default_rng(11)
SAMPLES, USE = RNG.uniform(0.5, 2, (12, 3)), RNG.uniform(0.2, 1, (2, 3))
HEAD = f"""data t = "t.csv"
random d = t
param use = {USE.tolist()}
var x[3] >= 0 <= 5
ambiguity W = wasserstein(0.13, l1)
ambiguity K = kl(0.07)
ambiguity M = moments()
maximize [1.3, 1.1, 0.9] @ x
"""


@pytest.mark.parametrize(
    ("measure", "loss"),
    [
        ("CVaR[{0}, 0.7]", "(use * d) @ x"),
        ("worst(W) E[{0}]", "use @ max(d * x, 0.8 * d + 0.3)"),
        ("worst(W) (E[{0}] + 0.4 * CVaR[{0}, 0.6] - 0.9)", "abs(d[1:] * x[:2] - x[2])"),
        ("worst(K) E[{0}]", "(use @ (d * x))^2 + d[0]"),
        ("worst(M) CVaR[{0}, 0.5]", "(d * x) @ use.T"),
    ],
)
def test_each_entry_has_its_own_adversary_and_threshold(measure, loss):
    limits = [3.1, 2.7]
    rows = "\n".join(f"{measure.format(f'({loss})[{k}]')} <= {limit}" for k, limit in enumerate(limits))
    vector, apart = (
        drodsl.loads(f"{HEAD}subject to {{ {body} }}").compile(SAMPLES).solve()
        for body in (f"room: {measure.format(loss)} <= {limits}", rows)
    )
    assert vector.status == "optimal" and vector.duals["room"].max() > 0.01
    assert vector.objective == pytest.approx(apart.objective, rel=2e-6)
    values = [found.value for found in vector.worst_cases.values()]
    assert values == pytest.approx([found.value for found in apart.worst_cases.values()], rel=1e-3)


def test_sums_over_groups_against_the_closed_form():
    text = """data t = "t.csv"
    random d = t
    set K = 0..2; set J = 0..2
    ambiguity W = wasserstein(0.13, l1)
    report top[j in J] = highest(W) E[sum((k + 1) * d[k] for k in K if k <= j)]"""
    top = drodsl.loads(text).compile(SAMPLES).solve()["top"]
    weights = np.arange(1, 4)
    assert np.asarray(top) == pytest.approx(np.cumsum(weights * SAMPLES.mean(axis=0)) + 0.13 * weights)


def test_a_fit_evaluates_and_stores_a_vector_of_tails(tmp_path):
    text = f"""{HEAD}random z[3]
    support U {{ l1(z) <= 1 }}
    subject to {{ tail: CVaR[d * x - CVaR[d, 0.75], 0.5] <= 1; room: worst(U) ((1 + 0.3 * z) * x) <= 2 }}"""
    result = drodsl.loads(text).compile(SAMPLES).solve()
    result.fit.save(tmp_path / "fit.json")
    found = drodsl.load_fit(tmp_path / "fit.json").evaluate(SAMPLES[:4])
    shift = np.sort(SAMPLES, axis=0)[-3:].mean(axis=0)
    tails = np.sort(SAMPLES[:4], axis=0)[-2:].mean(axis=0) * result["x"] - shift
    assert found.constraints["tail"].excess == pytest.approx(tails.max() - 1)
