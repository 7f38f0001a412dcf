"""Statistics, radii and checks on a table in parts are those of the table in memory."""

import numpy as np
import pytest

import drodsl
from drodsl import DroError
from drodsl.api.problem import instance_of
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.data.load import load_samples
from drodsl.rewrite.constants import reports_at
from drodsl.solve.radii import radii_of
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.supports import admit_samples
from parts.scattered import INVESTED, LABELLED, TARGETED, scattered, skewed

DECISIONS = {"w": np.array([0.37, -1.21, 0.64]), "b": np.array(0.19)}


def both(text, data=None):
    """The model's instance in memory, and on parts."""
    model = drodsl.loads(text)
    samples = load_samples(model.ir.tables["train"], skewed() if data is None else data)
    return [instance_of(model.tree, {"train": each}, {}) for each in (samples, scattered(samples))]


def report(instance):
    values, problems = reports_at(RiskValues(instance), DECISIONS)
    assert not problems
    return values["r"]


@pytest.mark.parametrize(
    "written",
    [
        "E[x * t]",
        "Var[x]",
        "Std[w @ x - t]",
        "Cov[x]",
        "Max[x] - Min[x]",
        "CVaR[x, 0.83]",
        "CVaR[t, 0] + CVaR[w @ x, 0.999]",
        "Prob[w @ x >= t]",
        "sqrt(E[t^2])",
        "log(E[exp(t)])",
        "E[abs(x - E[x]) / Std[x]]",
        "CVaR[abs(t - VaR[t, 0.5]), 0.9]",
    ],
)
def test_a_statistic_is_the_wholes(written):
    whole, parts = both(f"{TARGETED}minimize E[(w @ x + b - t)^2]\nreport r = {written}")
    assert report(parts) == pytest.approx(report(whole), rel=1e-12)


@pytest.mark.parametrize("level", [1e-9, 0.05, 0.5, 0.95, 1])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_quantile_is_exact(level, is_weighted):
    data = skewed()
    data = data.assign(x1=data.x1.round(), x2=1e9 + 1e-6 * data.x2, p=data.p if is_weighted else 1)
    _, parts = both(f"{TARGETED}minimize E[(w @ x + b - t)^2]\nreport r = VaR[x, {level}]", data)
    weights = data.p if is_weighted else None
    expected = np.quantile(data[["x0", "x1", "x2"]], level, axis=0, weights=weights, method="inverted_cdf")
    assert report(parts).tolist() == expected.tolist()


def test_an_offset_costs_a_variance_no_digits():
    data = skewed().assign(x1=0.1)
    data = data.assign(x0=np.round(64 * data.x0) / 64)
    text = f"{TARGETED}minimize E[(w @ x + b - t)^2]\nreport r = Var[x]"
    found = report(both(text, data.assign(x0=data.x0 + 2.0**44))[1])
    assert found[0] == pytest.approx(np.cov(data.x0, aweights=data.p, ddof=0), rel=1e-13)
    assert found[1] == 0


@pytest.mark.parametrize(
    "ambiguity",
    [
        "kl(confidence = 0.9)",
        "wasserstein(confidence = 0.9, norm = scaled, label_cost = 0.4)",
        "groups(by = train[g], within = wasserstein(confidence = 0.8, norm = scaled))",
        "groups(by = train[g], within = chi2(confidence = 0.8))",
    ],
)
def test_a_confidence_gives_the_wholes_radius(ambiguity):
    whole, parts = both(
        f"{LABELLED}norm scaled(u) = l2(u / Std[x])\nambiguity P = {ambiguity}\n"
        "minimize worst(P) E[max(0, 1 - y * (w @ x + b))]"
    )
    assert radii_of(whole)
    assert radii_of(parts) == pytest.approx(radii_of(whole), rel=1e-12)


def test_a_sample_outside_the_support_is_named_with_its_row():
    data = skewed()
    data.loc[[144, 215, 222, 590], "x1"] = 90, 51, 99, 70  # the first has no weight
    text = f"{INVESTED}support X {{ x <= 50 }}\nambiguity P = wasserstein(0.1, support = X)\n"
    with pytest.raises(DroError, match=r"(?s)train, row 215 lies outside .* 2 more.*`x1` is 51"):
        admit_samples(both(text + "minimize worst(P) E[w @ x]", data)[1])


def test_a_support_is_widened_by_any_parts_round_off():
    data = skewed(rows=200_000)
    data.loc[[215, 190_000], "x1"] = 500 + 1e-9, 500 + 3e-9
    text = f"{INVESTED}support X {{ x <= 500 }}\nambiguity P = wasserstein(0.1, support = X)\n"
    for instance in both(text + "minimize worst(P) E[w @ x]", data):
        (allowance,) = admit_samples(instance).allowances.values()
        assert allowance == pytest.approx([0, 3e-9, 0], rel=1e-4)


def test_columns_are_matched_by_name_in_each_part():
    model = drodsl.loads(
        'data a = "a.csv"\ndata b = "b.csv"\nrandom d = a\nrandom e = b\nvar v[3]\n'
        "minimize E[sum(abs(v - d))] + E[sum(abs(v - e))]\nreport r = E[e]"
    )
    data = skewed()[["x0", "x1", "x2"]]
    tables = model.read({"a": data, "b": data[["x2", "x0", "x1"]]}, None)
    instance = instance_of(model.tree, {name: scattered(each) for name, each in tables.items()}, {})
    assert report(instance) == pytest.approx(data.mean().to_numpy())


@pytest.mark.parametrize(("ambiguity", "measure"), [("chi2(1e-8)", "deviation"), ("tv(1e-5)", "range")])
def test_a_small_radius_is_priced_by_all_the_losses(ambiguity, measure):
    data = skewed().assign(p=1)
    _, instance = both(f"{INVESTED}ambiguity P = {ambiguity}\nminimize worst(P) E[abs(w @ x)]", data)
    (dual,) = assemble(instance, Mode()).duals.values()
    losses = np.abs(0.37 * data[["x0", "x1", "x2"]].sum(axis=1).to_numpy())
    expected = {"deviation": losses.std() / 2e-4, "range": np.ptp(losses)}[measure]
    assert dual.radius_price(lambda terms: np.full(terms.size, 0.37)) == pytest.approx(expected, rel=1e-6)
