"""`compare`, against published values and programs written by hand."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drodsl
from drodsl.base import limits
from drodsl.base.resources import bundled

WRITTEN, SAMPLES, MEAN, WORST = "as written", "on the samples", "at the mean", "in the worst case"

_RNG = np.random.default_rng(5)
DEMAND, WEIGHTS = np.round(_RNG.uniform(11, 87, 9), 2), _RNG.dirichlet(np.full(9, 3.0))
AVERAGE = WEIGHTS @ DEMAND
DAYS = 'data days = "days.csv"\nrandom demand = days[demand]\nweight p = days[chance]\n'
SHOP = DAYS + "var order >= 0\nrecourse rush >= 0\n"
SERVED = "\nsubject to { served: order + rush >= demand }"


def compared(text, data=None, **how):
    data = (
        pd.DataFrame({"demand": DEMAND, "chance": WEIGHTS}) if data is None and "days.csv" in text else data
    )
    return drodsl.loads(text).compile(data).compare(**how)


def example(name):
    return drodsl.load(bundled("models") / f"{name}.dro").compile().compare()


def cost(found, plan, setting):
    return found.plans[plan].standings[setting].objective


def near(value):
    return pytest.approx(value, rel=2e-6, abs=1e-6)


def rushed(order):
    return 7.3 * np.maximum(DEMAND - order, 0)


def cvar(values, level):
    return min(t + WEIGHTS @ np.maximum(values - t, 0) / (1 - level) for t in values)


def reweighted(values, radius):
    """The highest mean once that much weight has moved."""
    n, eye = len(values), np.eye(len(values))
    rows, ends = np.r_[np.c_[eye, -eye], [np.r_[np.zeros(n), np.ones(n)]]], np.r_[WEIGHTS, radius]
    return -linprog(np.r_[-values, np.zeros(n)], rows, ends, [np.r_[np.ones(n), np.zeros(n)]], [1]).fun


def test_the_farmer():
    found = example("farmer")
    assert list(found.plans) == [WRITTEN, MEAN]
    assert cost(found, WRITTEN, SAMPLES) == near(108_390)
    assert cost(found, MEAN, SAMPLES) == near(107_240)
    assert found.plans[MEAN].promised == near(118_600)
    assert found.stochastic_solution == near(1150)
    assert round(found.perfect_information, 2) == 7015.56
    assert found.decisions.round(4).T.to_dict("list") == {
        "acres[wheat]": [170, 120],
        "acres[beets]": [250, 300],
    }
    assert found.plans[MEAN].variables["acres"]["corn"] == near(80)
    assert found.is_complete
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
    assert "7015.56" in found._repr_html_()


@pytest.mark.parametrize("sign", [1, -1])
def test_every_figure_under_weights_and_a_set(sign):
    goal = "minimize 3.1 * order + worst(P) E[7.3 * rush]"
    goal = goal if sign > 0 else "maximize worst(P) E[-7.3 * rush] - 3.1 * order"
    found = compared(f"{SHOP}ambiguity P = tv(radius = 0.23)\n{goal}{SERVED}")
    costs = {
        SAMPLES: lambda order: 3.1 * order + WEIGHTS @ rushed(order),
        WORST: lambda order: 3.1 * order + reweighted(rushed(order), 0.23),
    }
    orders = {WRITTEN: min(DEMAND, key=costs[WORST]), SAMPLES: min(DEMAND, key=costs[SAMPLES]), MEAN: AVERAGE}
    assert len(set(orders.values())) == 3
    assert found.differing["order"] == near(orders)
    for (plan, setting), row in found.table.iterrows():
        assert row.objective == near(sign * costs[setting](orders[plan]))
        assert row.holds
    best = costs[SAMPLES](orders[SAMPLES])
    assert found.price_of_robustness == near(costs[SAMPLES](orders[WRITTEN]) - best)
    assert found.worst_case_gain == near(costs[WORST](orders[SAMPLES]) - costs[WORST](orders[WRITTEN]))
    assert found.stochastic_solution == near(costs[SAMPLES](AVERAGE) - best)
    assert found.perfect_information == near(best - 3.1 * AVERAGE)


@pytest.mark.parametrize(
    ("goal", "mean", "tail"),
    [
        ("minimize 3.1 * order + CVaR[7.3 * rush, 0.4]", 0, 1),
        ("minimize 3.1 * order + 0.7 * E[7.3 * rush] + 0.3 * CVaR[7.3 * rush, 0.4]", 0.7, 0.3),
        ("maximize 0.7 * E[-7.3 * rush] - 0.3 * CVaR[7.3 * rush, 0.4] - 3.1 * order", 0.7, 0.3),
    ],
)
def test_perfect_information_takes_the_same_measure(goal, mean, tail):
    def measure(values):
        return mean * WEIGHTS @ values + tail * cvar(values, 0.4)

    best = min(measure(3.1 * order + rushed(order)) for order in DEMAND)
    found = compared(SHOP + goal + SERVED)
    assert found.perfect_information == near(best - measure(3.1 * DEMAND))
    assert found.stochastic_solution == near(measure(3.1 * AVERAGE + rushed(AVERAGE)) - best)


def test_integers_stay_whole():
    model = SHOP.replace("order >= 0", "crates integer >= 0 <= 9\nlet order = 13 * crates")
    found = compared(f"{model}minimize 3.1 * order + E[7.3 * rush]{SERVED}")
    orders = 13.0 * np.arange(10)
    table = np.array([3.1 * order + rushed(order) for order in orders])
    at_mean = np.argmin(3.1 * orders + 7.3 * np.maximum(AVERAGE - orders, 0))
    assert found.plans[MEAN].variables["crates"] == at_mean
    assert found.perfect_information == near((table @ WEIGHTS).min() - table.min(axis=0) @ WEIGHTS)


def test_a_plan_without_recourse_gets_no_cost():
    found = compared(
        SHOP.replace("rush >= 0", "rush >= 0 <= 5") + "minimize 3.1 * order + E[7.3 * rush]" + SERVED
    )
    standing = found.plans[MEAN].standings[SAMPLES]
    assert (standing.objective, standing.holds) == (None, False)
    assert "served" in standing.reason
    assert found.stochastic_solution == math.inf
    assert "infeasible *" in repr(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["stochastic_solution"] is None


def test_outcomes_beyond_the_samples_may_lack_recourse():
    sets = "support X { 0 <= demand <= 100 }\nambiguity P = wasserstein(radius = 1.3, support = X)\n"
    model = SHOP.replace("rush >= 0", "rush >= 0 <= 5") + sets
    found = compared(f"{model}minimize 3.1 * order + worst(P) E[7.3 * rush]{SERVED}")
    assert found.differing["order"][SAMPLES] == near(DEMAND.max() - 5)
    assert cost(found, WRITTEN, SAMPLES) == near(3.1 * 95)
    assert found.plans[SAMPLES].standings[WORST].holds is False
    assert cost(found, SAMPLES, WORST) is None
    assert found.worst_case_gain is None


def test_a_limit_on_a_measure_of_recourse():
    conditions = "subject to { served: order + rush >= demand; calm: E[rush] <= 1.7 }"
    found = compared(f"{SHOP}minimize 3.1 * order + E[7.3 * rush]\n{conditions}")
    excess = WEIGHTS @ np.maximum(DEMAND - AVERAGE, 0) - 1.7
    assert found.plans[MEAN].standings[SAMPLES].breaches["calm"].excess == near(excess)
    assert found.perfect_information is None
    assert any("`calm` ties the samples together" in message for message in found.messages)


def test_a_chance_constraint_says_by_how_much_it_is_missed():
    limit = "subject to { stocked: worst(P) Prob[demand <= order] >= 0.7 }"
    found = compared(f"{DAYS}var order >= 0 <= 100\nambiguity P = tv(radius = 0.17)\nminimize order\n{limit}")
    order = min(each for each in DEMAND if WEIGHTS @ (each >= DEMAND) >= 0.7)
    assert cost(found, SAMPLES, WORST) == near(order)
    standings = found.plans[SAMPLES].standings
    assert standings[WORST].breaches["stocked"].excess == near(0.7 - WEIGHTS @ (order >= DEMAND) + 0.17)
    assert (standings[SAMPLES].holds, standings[WORST].holds) == (True, False)
    missed = found.plans[MEAN].standings[SAMPLES].breaches["stocked"]
    assert missed.excess == near(0.7 - WEIGHTS @ (DEMAND <= AVERAGE))


def test_a_bare_support_with_samples_becomes_the_worst_sample():
    found = compared(
        f"{SHOP}support X {{ 0 <= demand <= 100 }}\nminimize 3.1 * order + worst(X) (7.3 * rush){SERVED}"
    )
    assert found.differing["order"] == near({WRITTEN: 100, SAMPLES: DEMAND.max(), MEAN: AVERAGE})
    assert cost(found, MEAN, SAMPLES) == near(3.1 * AVERAGE + rushed(AVERAGE).max())
    assert cost(found, MEAN, WORST) == near(3.1 * AVERAGE + 7.3 * (100 - AVERAGE))
    assert found.perfect_information == 0


def test_statistics_keep_their_values_at_the_mean():
    found = compared(f"{DAYS}var order\nminimize E[(order - demand)^2] + (order - Max[demand])^2")
    assert found.plans[MEAN].variables["order"] == pytest.approx((AVERAGE + DEMAND.max()) / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("support", "name", "point"),
    [
        ("1.3 <= z <= 2.9", "at the centre", 2.1),
        ("l2(z - 0.7) <= 0.4", "at the centre", 0.7),
        ("0 <= z <= 1; sum(z) <= 1.2", "at zero", 0),
        ("z >= 0; sum(z) == 1", None, None),
    ],
)
def test_the_nominal_outcome_of_a_support(support, name, point):
    goal = "minimize x\nsubject to { c: worst(U) (sum(z) - x) <= 0 }"
    found = compared(f"random z[3]\nvar x\nsupport U {{ {support} }}\n{goal}")
    assert list(found.plans) == [WRITTEN, *filter(None, [name])]
    if name:
        assert list(found.nominal.values()) == near([point] * 3)
        excess = found.plans[name].standings[WORST].breaches["c"].excess
        assert excess == near(found.plans[WRITTEN].promised - 3 * point)
    else:
        assert any("neither a centre" in message for message in found.messages)


def test_known_moments_give_scarfs_bound():
    sets = "random demand\nvar order >= 0\nambiguity P = moments(mean = 41.3, covariance = 8.7^2)\n"
    found = compared(f"{sets}minimize 3.1 * order + worst(P) E[7.3 * max(demand - order, 0)]")
    assert cost(found, MEAN, WORST) == near(3.1 * 41.3 + 7.3 * 8.7 / 2)


def test_known_marginals_have_a_mean():
    sets = "random fails ~ bernoulli([0.13, 0.29])\nvar spare >= 0\nambiguity P = {}()\n"
    goal = "minimize spare + worst(P) E[7.3 * max(sum(fails) - spare, 0)]"
    found = compared(sets.format("independent") + goal)
    short = 0.13 * 0.29 * (2 - 0.42) + (0.13 * 0.71 + 0.87 * 0.29) * (1 - 0.42)
    assert cost(found, MEAN, "under P") == near(0.42 + 7.3 * short)


PATHS = 'data t = "t.csv"\nrandom d = t[a, b]\n'
STOCK = "let stock = cumsum(order - d)\n"
HELD = "E[1.3 * order[0] + 1.9 * order[1] + sum(max(0.4 * stock, -3.7 * stock))]"


def held(first, second, paths):
    stock = np.cumsum(np.c_[first + 0 * second, second] - paths, axis=1)
    return 1.3 * first + 1.9 * second + np.maximum(0.4 * stock, -3.7 * stock).sum(axis=1)


def test_a_tree_keeps_its_root_and_chooses_the_rest_again():
    paths = np.array([[11.0, 7], [11, 19], [23, 13], [23, 31], [23, 17]])
    orders = "recourse order[k in 0..1] >= 0 sees(d[s] for s in 0..1 if s < k)\n"
    found = compared(f"{PATHS}{orders}{STOCK}minimize {HELD}", pd.DataFrame(paths, columns=["a", "b"]))
    total = 0
    opening = np.asarray(found.plans[MEAN].variables["order"])
    assert np.isnan(opening[1])
    first = paths.sum(axis=1).mean()  # holding for a period is cheaper than buying later
    assert opening[0] == near(first)
    for node in (paths[:2], paths[2:]):
        choices = np.maximum(np.r_[0, node.sum(axis=1) - first], 0)
        total += min(held(first, np.full(len(node), each), node).sum() for each in choices)
    assert cost(found, MEAN, SAMPLES) == near(total / 5)
    foreseen = (1.3 * paths.sum(axis=1) + 0.4 * paths[:, 1]).mean()
    assert found.perfect_information == near(cost(found, WRITTEN, SAMPLES) - foreseen)


@pytest.mark.parametrize("kind", ["affine", ""])
def test_a_rule_is_followed_as_it_is(kind):
    paths = np.random.default_rng(2).uniform(10, 30, (12, 2))
    orders = f"recourse order[k in 0..1] >= 0 sees(d[s] for s in 0..1 if s < k) {kind}\n"
    sets = "support X { 0 <= d <= 60 }\nambiguity P = wasserstein(radius = 0.9, norm = l1, support = X)\n"
    goal = "minimize worst(P) E[1.3 * order[0] + 0.9 * order[1]]\nsubject to { backlog: stock >= 0 }"
    found = compared(PATHS + orders + STOCK + sets + goal, pd.DataFrame(paths, columns=["a", "b"]))
    for name, plan in found.plans.items():
        first, level, slope = [*plan.rules["order"], 0][:3]
        assert cost(found, name, SAMPLES) == near(1.3 * first + 0.9 * (level + slope * paths[:, 0].mean()))
        for setting, points in ((SAMPLES, paths), (WORST, np.array([[0, 60], [60, 60]]))):
            lack = max(points[:, 0].max() - first, (points @ [1 - slope, 1]).max() - first - level)
            breach = plan.standings[setting].breaches.get("backlog")
            assert (breach.excess if breach else 0) == pytest.approx(max(lack, 0), abs=1e-4)
    assert found.plans[SAMPLES].standings[WORST].holds is False
    assert any(entry.startswith("order.rule[") for entry in found.differing)


def test_a_long_sum_gets_a_guarantee(monkeypatch):
    goal = "minimize worst(X) (1.3 * sum(order) + sum(max(0.4 * stock, -3.7 * stock)))"
    text = f"random d[4]\nvar order[4] >= 0\n{STOCK}support X {{ 11 <= d <= 37 }}\n{goal}"
    monkeypatch.setattr(limits, "LOSS_PIECES", 15)
    standing = compared(text).plans["at the centre"].standings[WORST]
    assert standing.objective == near(1.3 * 4 * 24 + 3.7 * 13 * 10)


def test_each_entry_of_a_vector_has_its_own_tail():
    limit = "subject to { tail: CVaR[[1, 2] * demand - order, 0.4] <= 0 }"
    found = compared(f"{DAYS}var order[2]\nminimize sum(order)\n{limit}")
    breach = found.plans[MEAN].standings[SAMPLES].breaches["tail"]
    assert breach.excess == near(2 * (cvar(DEMAND, 0.4) - AVERAGE))


def test_a_chance_constraint_on_recourse():
    model = SHOP.replace(">= 0", ">= 0 <= 100")
    conditions = "subject to { served: order + rush >= demand; calm: Prob[rush <= 2] >= 0.9 }"
    found = compared(f"{model}minimize 3.1 * order + E[7.3 * rush]\n{conditions}")
    breach = found.plans[MEAN].standings[SAMPLES].breaches["calm"]
    assert breach.excess == near(0.9 - WEIGHTS @ (DEMAND <= AVERAGE + 2))


def test_a_breach_names_its_worst_member():
    found = example("robust_production")
    plan = found.plans["at the centre"]
    swings = np.sort(np.array([0.6, 0.3, 0.6]) * plan.variables["make"].to_numpy())
    breach = plan.standings[WORST].breaches["machines"]
    assert (breach.entry, breach.excess) == ("saw", near(swings[2] + swings[1] / 2))


def test_a_classifier_has_no_mean_outcome():
    found = example("svm_iris")
    assert list(found.plans) == [WRITTEN, SAMPLES]
    assert any("classes have no mean" in message for message in found.messages)
    assert found.stochastic_solution is None


def test_an_infeasible_model_still_shows_the_other_plans():
    limit = "subject to { enough: worst(X) (demand - order) <= 0 }"
    found = compared(f"{DAYS}var order <= 95\nsupport X {{ 0 <= demand <= 100 }}\nminimize order\n{limit}")
    assert list(found.plans) == [SAMPLES, MEAN]
    assert not found.is_complete
    assert found.plans[SAMPLES].standings[WORST].breaches["enough"].excess == near(100 - DEMAND.max())


def test_a_time_limit_leaves_no_figure():
    found = compared(f"{SHOP}minimize 3.1 * order + E[7.3 * rush]{SERVED}", time_limit=1e-9)
    assert not found.is_complete
    assert (found.plans, found.perfect_information) == ({}, None)
    assert "time limit" in repr(found)


@pytest.mark.parametrize("name", ["project_planning", "adversarial_zero_one"])
def test_a_model_with_only_one_plan_is_refused(name):
    with pytest.raises(drodsl.DroError, match=r"error\[compare\]"):
        example(name)
