"""The verifier's bounds on a table in parts are those of the table in memory."""

import numpy as np
import pytest

from drodsl import DroError
from drodsl.compile.set_registry import kind_of
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker
from parts.scattered import INVESTED, LABELLED, SOFTMAX, TARGETED, on_parts, skewed
from support import compiled

LOGISTIC = LABELLED, "E[log(1 + exp(-y * (w @ x + b)))]"
HINGE = LABELLED, "E[max(0, 1 - y * (w @ x + b))]"
ENTROPY = SOFTMAX, "E[cross_entropy(W @ x + b, y)]"
SQUARES = TARGETED, "E[(w @ x + b - t)^2]"
SCALED = TARGETED, "E[abs(s * (w @ x) + b - t)]"  # each row has a slope of its own
TAIL = INVESTED, "(E[-w @ x] + 0.7 * CVaR[-w @ x, 0.93])"
FAR_TAIL = INVESTED, "CVaR[-w @ x, 0.99]"
SPREAD = INVESTED, "(E[-w @ x] + 0.3 * Std[w @ x])"


def instance_of(model, ambiguity, data=None):
    head, risk = model
    text = f"{head}ambiguity P = {ambiguity}\nminimize worst(P) {risk}"
    data = skewed(3 if head is SOFTMAX else 2) if data is None else data
    return compiled(text, {"train": data}).compiled.instance


def cost(instance):
    rng = np.random.default_rng(1)
    decisions = {v.name: np.asarray(rng.uniform(0.1, 0.9, v.dims)) for v in instance.model.variables}
    return Checker(instance, decisions, lambda c: kind_of(c.risk.ambiguity.kind).upper_bound(c, None)).cost()


@pytest.mark.parametrize(
    ("model", "ambiguity"),
    [
        (LOGISTIC, "wasserstein(0)"),
        (LOGISTIC, "wasserstein(0.07, label_cost = 0.6)"),
        (HINGE, "wasserstein(0.07, norm = l1, label_cost = 0.6)"),
        (HINGE, "wasserstein(0.3, order = 2, label_cost = 0.9)"),
        (LOGISTIC, "wasserstein(0.3, order = inf)"),
        (ENTROPY, "wasserstein(0.07)"),
        (ENTROPY, "wasserstein(0.07, label_cost = 0.3)"),
        (SQUARES, "wasserstein(0.21, order = 2)"),
        (SCALED, "wasserstein(0.21)"),
        (SCALED, "wasserstein(0.21, order = 2)"),
        (SCALED, "wasserstein(price = 4)"),
        (TAIL, "wasserstein(0.13, norm = linf)"),
        (FAR_TAIL, "wasserstein(0.13, order = inf)"),
        (LOGISTIC, "kl(0.17)"),
        (SQUARES, "kl(2.3)"),
        (SQUARES, "chi2(0.003)"),
        (HINGE, "chi2(7.1)"),
        (SPREAD, "chi2(0.4)"),
        (ENTROPY, "tv(0.11)"),
        (TAIL, "subpopulation(0.31)"),
        (SQUARES, "groups(by = train[g])"),
        (LOGISTIC, "groups(by = train[g], shares = kl(0.05))"),
        (SQUARES, "groups(by = train[g], within = chi2(0.3), shares = tv(0.1))"),
        (HINGE, "groups(by = train[y], within = wasserstein(0.1))"),
    ],
)
def test_a_bound_is_the_wholes(model, ambiguity):
    instance = instance_of(model, ambiguity)
    whole = cost(instance)
    assert np.isfinite(whole)
    assert -1e-12 <= cost(on_parts(instance)) / whole - 1 <= 1e-8


def test_flips_are_priced_by_the_steepest_part():
    head = LABELLED + "given s = train[s]\n"
    instance = instance_of(
        (head, "E[max(0, 1 - y * (s * (w @ x) + b))]"), "wasserstein(0.07, label_cost = 0.6)"
    )
    assert cost(on_parts(instance)) == pytest.approx(cost(instance), rel=1e-12)


def test_a_price_below_one_parts_slope_bounds_nothing():
    assert cost(on_parts(instance_of(SCALED, "wasserstein(price = 1.5)"))) == np.inf


@pytest.mark.parametrize("ambiguity", ["kl(0.02)", "chi2(0.6)", "subpopulation(0.4)", "tv(0.2)"])
def test_many_rows_and_an_outlier_leave_the_bound_tight(ambiguity):
    data = skewed(rows=60_000)
    data.loc[777, ["t", "p"]] = 3e5, 1e-9
    instance = instance_of(SQUARES, ambiguity, data)
    assert -1e-12 <= cost(on_parts(instance)) / cost(instance) - 1 <= 1e-8


def test_a_pilot_never_stands_for_the_rows():
    instance = on_parts(instance_of(HINGE, "wasserstein(0.07)"))
    with pytest.raises(DroError, match="needs all the rows of train"):
        Case(instance, instance.model.objective.expression, {}).losses()
