"""Composed sets give the optimum of the adversary's own problem, and go with the rest of the language."""

import pickle

import numpy as np
import pandas as pd
import pytest

import drodsl
from ambiguity.composed.adversary import ALONE, WITHIN, alone, in_groups
from drodsl.base import limits
from support import compiled, optimum

RNG = np.random.default_rng(5)
DAYS = pd.DataFrame(
    {"a": RNG.uniform(10, 60, 12), "b": RNG.uniform(5, 40, 12), "g": np.resize(["wet", "dry", "dry"], 12)}
)
HEAD = """data t = "t.csv"
param eps = 1.7
random d = t[a, b]
var make[2] >= 0 <= 99
support X { 0 <= d <= 80 }
support Seen { Min[d] <= d <= Max[d] }
let cost = sum(make + 4 * max(d - make, 0))
"""
SETS = [
    "groups(t[g], within = wasserstein(eps, norm = l1, support = X), shares = tv(0.1))",
    "groups(t[g], within = chi2(eps), shares = kl(0.05))",
    "groups(t[g], shares = tv(eps))",
    "wasserstein(eps, support = samples)",
    "wasserstein(eps, support = X, bounds = [E[d - E[d]] == 0])",
    "wasserstein(price = eps, support = X)",
    "wasserstein(price = eps, support = samples)",
    "mmd(eps, 9)",
]


def model(written, rest="minimize worst(P) E[cost]"):
    return f"{HEAD}ambiguity P = {written}\n{rest}"


def refusal(text, data=DAYS):
    with pytest.raises(drodsl.DroError) as caught:
        compiled(text, data)
    return caught.value.diagnostics[0].message


CASES = [(alone, kind) for kind in ALONE] + [(in_groups, kind) for kind in WITHIN]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("make", "kind"), CASES, ids=[f"{make.__name__} {kind}" for make, kind in CASES])
def test_the_optimum_is_the_adversarys_and_the_worst_case_reaches_it(make, kind, seed):
    text, frame, expected = make(seed + 3 * CASES.index((make, kind)), kind)
    result = optimum(text, frame)
    assert result.objective == pytest.approx(expected, rel=2e-6, abs=2e-6)
    assert result.worst_cases["objective"].value == pytest.approx(expected, rel=2e-5, abs=2e-5)


NESTED = [
    "groups(t[g], within = moments(support = X), shares = tv(0.1))",
    "groups(t[g], within = groups(t[g], within = wasserstein(eps, support = X)))",
]


@pytest.mark.parametrize("written", SETS + NESTED)
def test_recourse_costs_what_the_maximum_does(written):
    later = "recourse buy[2] >= 0\nminimize worst(P) E[sum(make + 4 * buy)]\nsubject to { make + buy >= d }"
    expected = optimum(model(written), DAYS, eps=0.13).objective
    assert optimum(model(written, later), DAYS, eps=0.13).objective == pytest.approx(expected)


BOUNDED = "wasserstein(9, support = samples, bounds = [E[d - E[d]] <= 0.3])"


@pytest.mark.parametrize("written", [BOUNDED, *(each for each in SETS if "X" not in each)])
def test_recourse_with_a_convex_cost(written):
    later = "recourse buy[2] >= 0\nminimize worst(P) E[sum(make + buy^2)]\nsubject to { make + buy >= d }"
    plain = "minimize worst(P) E[sum(make + max(d - make, 0)^2)]"
    expected = optimum(model(written, plain), DAYS, eps=0.13).objective
    assert optimum(model(written, later), DAYS, eps=0.13).objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("written", SETS)
def test_an_affine_rule_that_is_best_as_the_demand(written):
    later = "recourse buy[2] affine\nminimize worst(P) E[sum(buy)]\nsubject to { buy >= d }"
    expected = optimum(model(written, "report r = highest(P) E[sum(d)]"), DAYS, eps=0.13)["r"]
    assert optimum(model(written, later), DAYS, eps=0.13).objective == pytest.approx(expected)


@pytest.mark.parametrize("written", SETS)
def test_a_new_size_the_radius_price_explain_and_pickle(written):
    problem = compiled(model(written), DAYS, eps=0.13)
    result = pickle.loads(pickle.dumps(problem.solve()))
    rise = problem.with_params({"eps": 0.1301}).solve().objective - result.objective
    if "price" in written:
        assert result.radius_price is None and rise < 0
    else:
        assert result.radius_price == pytest.approx(rise / 1e-4, rel=5e-3) and rise > 0
    assert result.worst_case["weight"].sum() == pytest.approx(1)
    assert written.partition("(")[0] in problem.explain()


def test_a_decision_as_the_price_is_the_multiplier_of_the_ball():
    ball = optimum(model("wasserstein(eps, support = X)"), DAYS)
    text = (
        f"{HEAD}var k\nambiguity P = wasserstein(price = k, support = X)\nminimize eps * k + worst(P) E[cost]"
    )
    priced = optimum(text, DAYS)
    assert (priced.objective, priced["k"]) == pytest.approx((ball.objective, ball.radius_price), rel=1e-5)


@pytest.mark.parametrize("support", ["X", "samples"])
def test_a_price_stops_at_zero_if_the_target_is_met_everywhere(support):
    text = f"""{HEAD}var k; ambiguity P = wasserstein(price = k, support = {support})
    minimize k
    subject to {{ worst(P) E[cost] <= 171.3 }}"""
    assert optimum(text, DAYS)["k"] == 0
    assert compiled(text, DAYS).compare().plans["on the samples"].promised == 0


@pytest.mark.parametrize("cost", ["4 * buy", "buy^2"])
@pytest.mark.parametrize(
    ("written", "same"),
    [
        (
            "groups(t[g], within = wasserstein(0, support = X), shares = tv(0.1))",
            "groups(t[g], shares = tv(0.1))",
        ),
        ("wasserstein(0, support = X, bounds = [E[d] <= 70])", "tv(0)"),
    ],
)
def test_recourse_under_a_composed_set_of_radius_zero(written, same, cost):
    later = f"recourse buy[2] >= 0\nminimize worst(P) E[sum(make + {cost})]\nsubject to {{ make + buy >= d }}"
    expected = optimum(model(same, later), DAYS).objective
    assert optimum(model(written, later), DAYS).objective == pytest.approx(expected)


def test_without_a_support_a_price_below_the_steepest_slope_is_infinite():
    assert compiled(model("wasserstein(price = 3.9, norm = l1)"), DAYS).solve().status == "infeasible"
    plain = optimum(model("tv(0)"), DAYS).objective
    assert optimum(model("wasserstein(price = 4, norm = l1)"), DAYS).objective == pytest.approx(plain)


def test_mass_that_goes_to_a_sample_takes_on_its_given_values():
    data = pd.DataFrame({"x": [0.0, 1.0, 1.5], "c": [1.0, 1.0, 7.0]})
    text = 'data t = "t.csv"\nrandom x = t[x]\ngiven c = t[c]\n'
    text += "ambiguity P = wasserstein(0.1, support = samples)\n"
    assert optimum(text + "report r = highest(P) E[c * x]", data)["r"] == pytest.approx(
        11.5 / 3 + 0.1 * 9.5 / 0.5
    )


@pytest.mark.parametrize("shares", ["", ", shares = tv(0.3)"])
@pytest.mark.parametrize("first", [5, 99], ids=["folded", "uneven"])
def test_many_groups_are_one_block(shares, first):
    rng = np.random.default_rng(1)
    groups = np.arange(260).repeat([first, *rng.integers(1, 5, 259)])
    a, c, p = rng.uniform(0.5, 2, (3, groups.size))
    data = pd.DataFrame({"a": a, "c": c, "p": p * (groups != 7), "g": groups, "y": np.sign(a - c)})
    head = 'data t = "t.csv"\nrandom a = t[a]\ngiven c = t[c]\nlabel y = t[y]\nweight p = t[p]\nvar m\n'
    goal = "minimize worst(P) E[(y * a - c * m)^2 + [0, 0.3][y]]"
    problem = compiled(f"{head}ambiguity P = groups(t[g]{shares})\n{goal}", data)
    result, kept = problem.solve(), data[data.p > 0]
    sizes = kept.p.groupby(kept.g).sum()

    def worst(m):
        losses = (kept.y * kept.a - kept.c * m) ** 2 + 0.3 * (kept.y > 0)
        means = ((kept.p * losses).groupby(kept.g).sum() / sizes).sort_values()
        left = np.diff(np.maximum(sizes[means.index].cumsum() / sizes.sum() - 0.3, 0), prepend=0)
        return 0.3 * means.max() + left @ means if shares else means.max()

    assert len(problem.program.blocks) <= 3 and result.status == "optimal"
    assert [result.objective, result.worst_cases["objective"].value] == pytest.approx(
        [worst(result["m"])] * 2
    )
    assert result.objective <= min(worst(result["m"] + step) for step in (-0.01, 0.01))


def test_a_probability_under_shares():
    event = (DAYS.a > 35).groupby(DAYS.g).mean()
    expected = (DAYS.a > 35).mean() + 0.1 * np.ptp(event)
    text = model("groups(t[g], shares = tv(0.1))", "report r = highest(P) Prob[d[0] > 35]")
    assert np.ptp(event) > 0 and optimum(text, DAYS)["r"] == pytest.approx(expected)


@pytest.mark.parametrize("written", [SETS[1], SETS[2], SETS[3], SETS[7]])
def test_a_chance_constraint_stops_at_the_first_sample_that_is_safe(written):
    def chance(level):
        text = model(written, f"report r = highest(P) Prob[d[0] > {level}]")
        return optimum(text, DAYS, eps=0.13)["r"]

    text = model(written, "minimize sum(make)\nsubject to { worst(P) Prob[d[0] > make[0]] <= 0.45 }")
    least = optimum(text, DAYS, eps=0.13).objective
    assert chance(least + 0.001) <= 0.45 < chance(least - 0.001)


def test_the_atoms_of_moments_within_groups_name_their_group_and_keep_its_mean():
    within = "moments(covariance = any, support = Seen)"
    atoms = optimum(model(f"groups(t[g], within = {within}, shares = tv(0))"), DAYS).worst_case
    for name, own in atoms.groupby("g"):
        rows = DAYS[DAYS.g == name]
        assert own.weight.to_numpy() @ own[["a", "b"]].to_numpy() == pytest.approx(
            rows[["a", "b"]].sum().to_numpy() / 12
        )


def test_statistics_are_of_the_rows_that_have_weight():
    text = (
        HEAD.replace("var make", "weight p = t[p]\nvar make") + "ambiguity P = wasserstein(Max[d[0]] / 100)\n"
    )
    text += "report box = highest(Seen) d\nreport low = Min[d]\nreport ball = highest(P) E[d[0]]"
    kept = DAYS[DAYS.a < DAYS.a.max()]
    result = optimum(text, DAYS.assign(p=DAYS.index.isin(kept.index) * 1.0))
    assert np.r_[result["box"], result["low"]] == pytest.approx(
        np.r_[kept[["a", "b"]].max(), kept[["a", "b"]].min()]
    )
    assert result["ball"] == pytest.approx(kept.a.mean() + kept.a.max() / 100)


def test_tuning_takes_statistics_from_the_training_rows():
    text = model("wasserstein(eps, norm = l1, support = Seen)", "minimize worst(P) E[cost]")
    tuned = drodsl.loads(text).tune({"eps": [500.0]}, DAYS, folds=2)
    assert tuned.best.promised < DAYS[["a", "b"]].max().sum() - 0.1


def test_tuning_finds_the_radius_of_a_set_within_groups():
    text = model("groups(t[g], within = wasserstein(eps, norm = l1), shares = tv(0))")
    tried = [each.params["eps"] for each in drodsl.loads(text).tune(None, DAYS, folds=2).standings]
    assert min(tried) == 0 and max(tried) >= 10  # the samples lie about 20 from their mean


def test_a_supremum_that_is_only_approached_has_its_worst_case():
    rest = "minimize worst(P) CVaR[max(0.3 * d[0] - 40, 0.1 * d[1]) + make[0], 0.9]"
    result = optimum(model("groups(t[g], within = wasserstein(0.02, l1), shares = tv(0.1))", rest), DAYS)
    found = result.worst_cases["objective"]
    assert found.is_limit and found.value == pytest.approx(result.objective, rel=1e-5)


def test_a_fit_keeps_a_statistic_of_its_training_rows(tmp_path):
    text = 'data t = "t.csv"\nrandom d = t[a, b]\nvar m[2]\nminimize E[sum((d / Max[d] - m)^2)]'
    result = optimum(text, DAYS)
    result.save(tmp_path / "fit.json")
    rows, scales = DAYS[["a", "b"]][:3], DAYS[["a", "b"]].max()
    expected = ((rows / scales - result["m"]) ** 2).sum(axis=1).mean()
    assert drodsl.load_fit(tmp_path / "fit.json").evaluate(rows).objective == pytest.approx(expected)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("wasserstein(1, bounds = [E[d] >= 70])", "the set `P` is empty"),
        ("wasserstein(0, bounds = [E[d] >= 70])", "the set `P` is empty"),
        ("wasserstein(1, bounds = [E[abs(d - 30)] <= 1])", "the set `P` is empty"),
        ("wasserstein(price = 1, support = X, bounds = [E[d] >= 81])", "the set `P` is empty"),
        ("wasserstein(99, support = samples, bounds = [E[d] >= 70])", "the set `P` is empty"),
        ("groups(t[g], within = wasserstein(1, bounds = [E[d] >= 70]))", "is empty for the group `t[dry]`"),
        ("wasserstein(1, price = 1)", "takes the place of `radius`"),
        ("wasserstein(norm = l1)", "needs the option `radius`"),
        ("wasserstein(price = -1)", "not negative"),
        ("wasserstein(price = make)", "a single number"),
        ("wasserstein(price = d[0])", "must be a constant"),
        ("wasserstein(price = 1, order = 2)", "only with order 1"),
        ("wasserstein(make[0])", "must be a constant"),
        ("wasserstein(Min[d[0]] - 99)", "not negative"),
        ("groups(t[g], within = X)", "is a support, not an ambiguity set"),
        ("groups(t[g], within = marginals())", "cannot be the `within`"),
        ("groups(t[g], within = wasserstein(price = 1))", "cannot be the `within`"),
        ("groups(t[g], shares = wasserstein(1))", "cannot be the `shares`"),
        ("groups(t[g], shares = mmd(0.1, 1))", "cannot be the `shares`"),
        ("moments(support = samples)", "samples"),
        ("mmd(0.1, 0)", "bandwidth must be positive"),
        ("mmd(1e-7, 1)", "at least 0.0001"),
    ],
)
def test_a_set_that_makes_no_sense_is_refused(written, message):
    assert message in refusal(model(written))


def test_what_cannot_be_computed_is_refused():
    ball = "groups(t[g], within = wasserstein(1, support = Seen))"
    assert "no finite form" in refusal(model(ball, "subject to { worst(P) Prob[d[0] > make[0]] <= 0.1 }"))
    later = "recourse buy[2]\nminimize worst(P) E[sum(buy)]\nsubject to { buy >= d - make }"
    assert "takes no `recourse`" in refusal(model(ball, later))
    assert "of the data alone" in refusal(HEAD + "minimize Max[cost]")
    scaled = HEAD + "norm n(u) = l1(u / (Max[d] - Min[d]))\nambiguity P = groups(t[a], wasserstein(1, n))\n"
    assert "not a norm in the group" in refusal(scaled + "minimize worst(P) E[cost]")
    narrow = (
        HEAD + "support Y { d <= 1.01 * E[d] }\nambiguity P = groups(t[g], wasserstein(1, support = Y))\n"
    )
    assert "lies outside the support `Y`" in refusal(narrow + "minimize worst(P) E[cost]")


@pytest.mark.parametrize(
    ("written", "limit"),
    [(SETS[1], "GROUPS_WITH_SETS"), (SETS[3], "TRANSPORT_SAMPLES"), (SETS[7], "KERNEL_SAMPLES")],
)
def test_limits(written, limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    assert "and the limit" in refusal(model(written))


def test_a_radius_that_holds_all_weights_has_no_price():
    assert 0 <= optimum(model("mmd(1.42, 5)"), DAYS).radius_price < 1e-6
