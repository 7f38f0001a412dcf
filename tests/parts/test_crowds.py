"""Tables in parts that have many samples at a kink, and too many rows to be gathered.

Most repeat a few rows. Clarabel then finds the same optimum from those rows and their counts.
"""

import pickle

import numpy as np
import pytest

import drodsl
from drodsl.api.problem import Problem
from drodsl.base import limits
from parts.scattered import INVESTED, LABELLED, SOFTMAX, TARGETED
from support import frame, in_parts

ROWS = 24_000
HINGE, MISS = "E[hinge(y * (w @ x + b))]", "w @ x + b - t"
TAIL = "CVaR[-w @ x, 0.93]"
BALL = "wasserstein(radius = 0.021)"


@pytest.fixture(autouse=True)
def _no_gathering(monkeypatch):
    monkeypatch.setattr(limits, "GATHERED_NUMBERS", 6 * ROWS)


def counted(classes=2, distinct=170, seed=0):
    """Whole numbers, with their counts in `p`. The last row is an outlier that occurs once."""
    rng = np.random.default_rng(seed)
    x = np.round(1.3 * rng.standard_t(4, size=(distinct, 3)) + [0.4, 0.1, 0.9])
    score = x @ [0.7, -1.3, 0.4] + rng.logistic(size=distinct)
    counts = np.r_[rng.multinomial(ROWS - distinct, rng.dirichlet(np.full(distinct - 1, 3.0))) + 1, 1]
    return frame(
        x,
        y=np.digitize(score, np.quantile(score, [0.37, 0.71][: classes - 1])),
        t=np.round(score) + 41 * (counts == 1),
        s=np.ones(distinct),
        g=rng.integers(0, 4, distinct),
        p=counts,
    )


def repeated(table):
    return table.loc[table.index.repeat(table["p"])].assign(p=1.0).reset_index(drop=True)


def on_parts(text, table):
    model = drodsl.loads(text)
    tables = {name: in_parts(samples, [3, 0, 1, 0.01, 5]) for name, samples in model.read(table).items()}
    return pickle.loads(pickle.dumps(Problem(model.tree, tables, {}).solve(progress=lambda _: None)))


def worst(head, ambiguity, risk):
    return f"{head}ambiguity P = {ambiguity}\nminimize worst(P) {risk}\n"


def limited(limit):
    return (
        f"{INVESTED}ambiguity P = {BALL}\nmaximize E[w @ x]\n"
        f"subject to {{ tail: worst(P) {TAIL} <= {limit} }}\n"
    )


REPEATED = {
    "absolute errors": worst(TARGETED, BALL, f"E[abs({MISS})]"),
    "hinge under kl": worst(LABELLED, "kl(radius = 0.043)", HINGE),
    "hinge under tv": worst(LABELLED, "tv(radius = 0.013)", HINGE),
    "an outlier under kl": worst(TARGETED, "kl(radius = 0.043)", f"E[({MISS})^2]"),
    "an outlier under tv": worst(TARGETED, "tv(radius = 0.013)", f"E[huber({MISS}, 1.3)]"),
    "mean and tail under kl": worst(INVESTED, "kl(radius = 0.043)", f"(E[-w @ x] + 2.1 * {TAIL})"),
    "a tail under tv": worst(INVESTED, "tv(radius = 0.013)", TAIL),
    "groups of absolute errors": worst(TARGETED, "groups(by = train[g])", f"E[abs({MISS})]"),
    "groups of Huber's loss": worst(TARGETED, "groups(by = train[g])", f"E[huber({MISS}, 1.3)]"),
    "softmax": worst(SOFTMAX, BALL, "E[cross_entropy(W @ x + b, y)]"),
    "a limit that binds": limited(2.3),
    "a limit that does not": limited(37),
}


@pytest.mark.parametrize("name", REPEATED)
def test_repeated_rows_give_the_optimum_of_their_counts(name):
    table = counted(3 if name == "softmax" else 2)
    expected = drodsl.loads(REPEATED[name]).compile(table).solve(solver="clarabel")
    found = on_parts(REPEATED[name], repeated(table))
    assert found.status == expected.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    if "limit" in name:
        assert (expected.objective < max(repeated(table)[["x0", "x1", "x2"]].mean()) - 0.01) == (
            "binds" in name
        )


def test_a_limit_that_cannot_be_met_is_named_as_the_likely_cause():
    found = on_parts(limited(-3.1), repeated(counted()))
    assert found.status == "failed"
    assert "too low to be met" in found.messages[0]


def continuous():
    rng = np.random.default_rng(1)
    x = rng.standard_t(5, size=(ROWS, 3)) * [1.1, 0.7, 1.9] + [0.1, 0.0, 0.3]
    return frame(x, y=np.sign(x @ [0.7, -1.3, 0.4] + 3 * rng.logistic(size=ROWS) - 2), p=np.ones(ROWS))


@pytest.mark.parametrize("radius", [0.37, 4.3])
def test_a_large_ball_leaves_the_zero_model(radius):
    table = continuous()
    found = on_parts(worst(LABELLED, f"wasserstein(radius = {radius})", HINGE), table)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(2 * (table["y"] > 0).mean(), rel=1e-6)


def test_a_subpopulation_of_a_tail_is_a_thinner_tail():
    table = continuous()
    found = on_parts(worst(INVESTED, "subpopulation(share = 0.6)", TAIL), table)
    thinner = f"{INVESTED}minimize CVaR[-w @ x, {1 - 0.07 * 0.6}]\n"
    assert found.status == "optimal"
    assert found.objective == pytest.approx(drodsl.loads(thinner).compile(table).solve().objective, rel=1e-6)


@pytest.mark.parametrize("ambiguity", ["chi2(radius = 0.11)", "groups(by = train[g])"])
def test_a_rare_column_is_fitted_too(ambiguity):
    table = counted(seed=2)
    table["x2"] = 1.0 * (table.index < 9)
    table.loc[:8, "p"] = 1
    text = worst(TARGETED, ambiguity, f"E[abs({MISS})]")
    expected = drodsl.loads(text).compile(table).solve(solver="clarabel")
    found = on_parts(text, repeated(table))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)


def test_a_rare_class_leaves_the_zero_model():
    table = continuous()
    table["y"] = np.where(table.index % 571 == 3, 1, -1)
    found = on_parts(worst(LABELLED, BALL, HINGE), table)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(2 * (table["y"] > 0).mean(), rel=1e-6)
