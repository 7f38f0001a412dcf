"""Two stages whose second has no standard form, against closed forms and enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import drodsl
from support import compiled, optimum

HEAD = """data t = "t.csv"
random need = t[need]
given price = t[price]
given usable = t[usable]
var early >= 0 <= 100
recourse late >= 0
"""
COVER = "subject to { cover: early + usable * late >= need }\n"


def market(seed, rows=9):
    rng = np.random.default_rng(seed)
    ranges = {"need": (20, 60), "price": (1.5, 5), "usable": (0.5, 1)}
    return pd.DataFrame({name: rng.uniform(*ends, rows).round(2) for name, ends in ranges.items()})


def least(cost):
    return minimize_scalar(cost, bounds=(0, 100), options={"xatol": 1e-10}).fun


def short(data, early):
    return np.maximum(data.need - early, 0) / data.usable


@pytest.mark.parametrize(
    ("ambiguity", "measure", "value"),
    [
        ("kl(0)", "E[{}]", np.mean),
        ("wasserstein(0)", "worst(P) E[{}]", np.mean),
        ("kl(50)", "worst(P) E[{}]", np.max),
        ("subpopulation(1 / 3)", "worst(P) E[{}]", lambda costs: np.sort(costs)[-3:].mean()),
        ("kl(0)", "CVaR[{}, 2 / 3]", lambda costs: np.sort(costs)[-3:].mean()),
    ],
)
@pytest.mark.parametrize("curve", [0, 0.03])
def test_prices_and_coefficients_vary_and_every_sample_acts_best(ambiguity, measure, value, curve):
    data, cost = market(len(measure)), "price * late" + " + 0.03 * late^2" * bool(curve)
    text = f"{HEAD}{COVER}ambiguity P = {ambiguity}\nminimize 4.1 * early + {measure.format(cost)}\n"
    result = optimum(text + "report mean_late = E[late]", data)

    def total(early):
        return 4.1 * early + value(data.price * short(data, early) + curve * short(data, early) ** 2)

    assert result.objective == pytest.approx(least(total))
    assert result["late"].tolist() == pytest.approx(short(data, result["early"]).tolist(), abs=1e-4)
    assert result["mean_late"] == pytest.approx(result["late"].mean())
    for found in result.worst_cases.values():
        assert list(found.atoms) == ["source", "weight", "need", "price", "usable"]
    new = market(99, 6)
    assert result.recourse(new)["late"].tolist() == pytest.approx(
        short(new, result["early"]).tolist(), abs=1e-5
    )


BAKER = """data t = "t.csv"
random demand = t[demand]
var bake >= 0
recourse sold >= 0
subject to { sold <= bake; sold <= demand }
report fill_rate = E[sold] / E[demand]
report served = Prob[sold >= demand]
"""
DEMAND = np.array([31.7, 44.3, 27.1, 52.9, 38.3, 61.1, 35.9, 47.7])
DAYS = pd.DataFrame({"demand": DEMAND})


@pytest.mark.parametrize("measure", ["E[5 * sold]", "E[min(5 * sold, 900)]", "-CVaR[-5 * sold, 0.01]"])
def test_reports_count_the_sample_that_the_first_stage_just_serves(measure):
    result = optimum(f"{BAKER}maximize {measure} - 2.2 * bake", DAYS)
    assert result["bake"] == pytest.approx(44.3) and result["served"] == 5 / 8
    assert result["fill_rate"] == pytest.approx(np.minimum(DEMAND, 44.3).sum() / DEMAND.sum())
    found = result.evaluate({"demand": [10.5, 80.5]}).reports
    assert found == pytest.approx({"fill_rate": (10.5 + 44.3) / 91, "served": 0.5})


def test_a_report_takes_the_best_recourse_at_the_samples_of_a_set_that_moves_them():
    sets = "support X { demand >= 0 }\nambiguity P = wasserstein(1.5, support = X)\nambiguity Q = tv(0.125)\n"
    text = f"{BAKER}{sets}maximize worst(P) E[5 * sold] - 2.2 * bake\nreport low = lowest(Q) E[sold]"
    result = optimum(text, DAYS)
    sold = np.minimum(DEMAND, result["bake"])
    assert result["sold"].tolist() == pytest.approx(sold.tolist())
    assert result["low"] == pytest.approx(sold.mean() - np.ptp(sold) / 8)
    assert result.worst_cases["low"].value == pytest.approx(result["low"])


@pytest.mark.parametrize("seed", range(3))
def test_a_chance_constraint_picks_the_samples_to_serve(seed):
    data = market(seed, 7)
    data = pd.concat([data, data.iloc[[np.argmax(data.need)]]], ignore_index=True)
    text = HEAD + "minimize 2.7 * early + E[price * late]\n"
    result = optimum(text + "subject to { Prob[early + usable * late >= need] >= 0.6 }", data)

    def with_served(rows):
        served = data.iloc[list(rows)]
        return min(2.7 * x + (served.price * short(served, x)).sum() / 8 for x in [0, *served.need])

    twins = {np.argmax(data.need), 7}  # equal outcomes are served together or not at all
    options = [rows for k in (5, 6) for rows in combinations(range(8), k) if len(twins & set(rows)) != 1]
    assert result.objective == pytest.approx(min(map(with_served, options)))
    assert result.evaluate(data).holds


def test_equal_outcomes_take_the_same_action():
    text = 'data t = "t.csv"\nrandom d = t[d]\nrecourse y >= 0\nminimize E[y]\n'
    result = optimum(text + "subject to { Prob[y >= d] >= 0.5 }", pd.DataFrame({"d": [2.5, 2.5, 2.5, 9.5]}))
    assert result["y"].tolist() == pytest.approx([2.5, 2.5, 2.5, 0])


def test_a_chance_constraint_that_agrees_with_the_objective_has_a_policy():
    text = f"{BAKER}maximize E[5 * sold] - 3 * bake\nsubject to {{ Prob[sold >= demand] >= 0.8 }}"
    result = optimum(text, DAYS)
    assert result.recourse([[20.5], [70.5]])["sold"].tolist() == pytest.approx([20.5, 52.9])


def test_measures_with_different_costs_share_one_policy():
    data = market(5)
    text = HEAD + "recourse unmet >= 0\nminimize 9 * early + E[price * late]\n"
    result = optimum(text + "subject to { early + late + unmet >= need; E[unmet] <= 12.5 }", data)
    dearest = data.sort_values("price", ascending=False)  # these go unserved first
    bought = np.clip(dearest.need.cumsum() - 9 * 12.5, 0, dearest.need)
    assert result.objective == pytest.approx((dearest.price * bought).mean())
    assert result.recourse(data)["late"].tolist() == pytest.approx(bought.sort_index().tolist(), abs=1e-5)
    with pytest.raises(drodsl.DroError, match="no best recourse at this outcome"):
        result.recourse({"need": 33.5, "price": 2.25})


@pytest.mark.parametrize("measure", ["E[unmet]", "worst(P) E[unmet]"])
def test_a_vector_measure_bounds_each_entry_and_leaves_no_slack_in_the_actions(measure):
    data = market(3)[["need", "price"]]
    text = f"""data t = "t.csv"
    random d = t
    var x[2] >= 0
    recourse unmet[2] >= 0 <= 99
    ambiguity P = tv(0)
    minimize sum(x)
    subject to {{ x + unmet >= d; {measure} <= [1.25, 50] }}"""
    result = optimum(text, data)
    unmet = np.maximum(data.to_numpy() - result["x"], 0)
    assert unmet.mean(axis=0) == pytest.approx([1.25, data.price.mean()])
    assert result["unmet"].unstack().to_numpy() == pytest.approx(unmet, abs=1e-5)


def test_a_mean_may_be_pinned_and_a_sample_without_weight_binds_nothing():
    text = """data t = "t.csv"
    random d = t[d]
    weight w = t[w]
    recourse y <= 8
    minimize E[(y - d)^2]
    subject to { E[y] == 3.5; y >= d - 10 }"""
    result = optimum(text, pd.DataFrame({"d": [1.5, 4.5, 99], "w": [1, 3, 0]}))
    assert result["y"].tolist() == pytest.approx([1.25, 4.25, np.nan], nan_ok=True, abs=1e-4)


def test_more_entries_than_the_standard_form_takes():
    text = "random d = t[d]\nrecourse y[10001] >= 0\nminimize E[sum(y)]\nsubject to { y >= d }"
    assert optimum('data t = "t.csv"\n' + text, pd.DataFrame({"d": [1.5, -2]})).objective == pytest.approx(
        0.75 * 10001
    )


def test_an_action_without_a_limit_is_named():
    result = compiled(f"{HEAD}{COVER}minimize early + E[(price - 3) * late]", market(0)).solve()
    assert result.status == "unbounded" and "`late" in result.messages[0]


def test_tuning_takes_the_best_recourse_at_the_rows_left_out():
    data = market(7, 8)
    text = f"param r = 0\n{HEAD}{COVER}ambiguity P = tv(r)\nminimize 3 * early + worst(P) E[price * late]"
    tuned = drodsl.loads(text).tune({"r": [0.3]}, data, folds=8)
    fits = [optimum(text, data.drop(k), r=0.3)["early"] for k in range(8)]
    assert tuned.best.mean == pytest.approx((3 * np.array(fits) + data.price * short(data, fits)).mean())


@pytest.mark.parametrize("price", ["2.5", "price"])
def test_each_sample_has_a_dual(price):
    data = market(2)
    text = (
        f"{HEAD}minimize 1.3 * early + E[{price} * late]\nsubject to {{ cover: need <= early + late <= 500 }}"
    )
    result = optimum(text, data)
    duals, is_short = result.duals["cover"], data.need > result["early"] + 0.001
    assert duals[0].sum() == pytest.approx(1.3) and duals[1].tolist() == pytest.approx([0] * 9, abs=1e-7)
    expected = (data.eval(price) + 0 * data.need)[is_short] / 9
    assert duals[0].to_numpy()[is_short] == pytest.approx(expected.to_numpy())
    assert len(result.tables()["cover.dual"]) == len(result.to_dict()["duals"]["cover"]) == 18


@pytest.mark.parametrize("price", ["2.5", "price"])
@pytest.mark.parametrize("ambiguity", ["1.7, support = samples", "price = 1.4, support = samples"])
def test_transport_among_the_samples_takes_any_recourse(ambiguity, price):
    text = (
        f"{HEAD}ambiguity P = wasserstein({ambiguity})\nminimize 2.1 * early + worst(P) E[{price} * {{}}]\n"
    )
    closed = optimum(text.format("max(need - early, 0)").replace("recourse late >= 0", ""), market(4))
    result = optimum(text.format("late") + "subject to { early + late >= need }", market(4))
    assert result.objective == pytest.approx(closed.objective)
