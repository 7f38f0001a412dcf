"""The Pyomo model, `attach` and the exported files go by the members of sets."""

import re
from datetime import date, datetime

import highspy
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import drodsl
from drodsl import DroError
from support import compiled

RNG = np.random.default_rng(4)
# Two pairs of these are the same once they are spelt in ASCII letters.
PLANTS = ["St Ives", "St_Ives", "Zürich", "Zurich"]
STORES = ['O\'Neil "north"', "量", "e1: x <= 2 \\ end", "a" * 300 + "1", "a" * 300 + "2"]
LANES = [(p, s) for i, p in enumerate(PLANTS) for j, s in enumerate(STORES) if (i + j) % 3]
COST = dict(zip(LANES, RNG.uniform(1, 9, len(LANES)), strict=True))
CAPACITY = dict(zip(PLANTS, RNG.uniform(2100, 2600, 4), strict=True))
DEMAND = pd.DataFrame(RNG.uniform(1200, 1700, (3, 5)), columns=STORES)
TABLES = {
    "plants": pd.DataFrame(CAPACITY.items(), columns=["plant", "capacity"]),
    "lanes": pd.DataFrame([(*lane, cost) for lane, cost in COST.items()], columns=["plant", "store", "cost"]),
    "sales": DEMAND.rename_axis("week").reset_index().melt("week", var_name="store", value_name="units"),
}
HEAD = """data plants = "plants.csv"
data lanes = "lanes.csv"
data sales = "sales.csv"
set Plants = plants[plant]
set Stores = sales[store]
set Lanes = lanes[plant, store]
param capacity[Plants] = plants[capacity]
param cost[Lanes] = lanes[cost]
random demand[Stores] = sales[units] per week
"""
RULES = """subject to {{
  supply[p in Plants]: sum(ship[p, s] for (p, s) in Lanes) <= capacity[p]
  serve[s in Stores]: sum(ship[p, s] for (p, s) in Lanes) >= {}
}}"""
NETWORK = HEAD + "var ship[Lanes] >= 0\nminimize sum(cost * ship)\n" + RULES.format("E[demand[s]]")
LATER = (
    HEAD
    + "var bought >= 0\nrecourse ship[Lanes] >= 0\nminimize 99 * bought + E[sum(cost * ship)]\n"
    + RULES.format("demand[s] - bought")
)


def by_hand(demand, closed=(), unlimited=()):
    rows = [[p == plant for p, _ in LANES] for plant in PLANTS if plant not in unlimited]
    rows += [[-(s == store) for _, s in LANES] for store in STORES]
    levels = [CAPACITY[plant] for plant in PLANTS if plant not in unlimited] + list(-demand[STORES])
    bounds = [(0, 0 if lane in closed else None) for lane in LANES]
    found = linprog(list(COST.values()), np.array(rows, dtype=float), levels, bounds=bounds)
    return found.fun, dict(zip(LANES, found.x, strict=True))


LEAST, FLOWS = by_hand(DEMAND.mean())
BUSIEST = max(FLOWS, key=FLOWS.get)


def test_decisions_and_constraints_are_indexed_by_members():
    problem = compiled(NETWORK, TABLES)
    model = problem.pyomo
    assert (list(model.supply), list(model.serve)) == (PLANTS, STORES)
    assert problem.solve("highs").objective == pytest.approx(LEAST)
    assert model.ship.extract_values() == pytest.approx(FLOWS, abs=1e-6)
    model.ship[BUSIEST].fix(0)
    assert problem.solve().objective == pytest.approx(by_hand(DEMAND.mean(), [BUSIEST])[0]) != LEAST


def test_one_row_of_a_constraint_is_removed_by_its_member():
    full = next(p for p in PLANTS if by_hand(DEMAND.mean(), unlimited=[p])[0] < LEAST - 1)
    problem = compiled(NETWORK, TABLES)
    problem.pyomo.supply[full].deactivate()
    assert problem.solve().objective == pytest.approx(by_hand(DEMAND.mean(), unlimited=[full])[0])


def test_recourse_has_the_sample_first_and_is_in_the_users_units():
    problem = compiled(LATER, TABLES)
    model = problem.pyomo
    assert problem.solve("highs").status == "optimal"
    for week, demand in DEMAND.iterrows():
        flows = {lane: model.ship[week, *lane].value for lane in LANES}
        assert flows == pytest.approx(by_hand(demand)[1], abs=1e-6)
    assert set(model.supply) == {(week, plant) for week in range(3) for plant in PLANTS}


DAYS = pd.DataFrame({"day": pd.to_datetime(["2024-03-02", "2024-03-01"]), "most": [2.5, 7.5]})
CALENDAR = """data days = "days.csv"
set Days = days[day]
set Sizes = [2.5, -1]
set Only = ["one"]
param most[Days] = days[most]
var x[Days, Sizes, 2]
var y[Only]
maximize sum(x) + sum(y)
subject to {
  band[d in Days, k in Sizes]: -9 <= x[d, k, 0] <= most[d] + k
  rest[d in Days, k in Sizes]: x[d, k, 1] <= 0
  single[i in Only]: y[i] <= 3
}"""


def test_dates_numbers_sizes_and_chains():
    problem = compiled(CALENDAR, {"days": DAYS})
    model, first = problem.pyomo, datetime(2024, 3, 1)
    problem.solve("highs")
    assert model.x[first, 2.5, 0].value == pytest.approx(10)
    assert model.x[pd.Timestamp("2024-03-02"), -1, 0].value == pytest.approx(1.5)
    assert (list(model.y), list(model.single)) == (["one"], ["one"])
    assert model.band[1, first, -1].slack() == pytest.approx(0) != model.band[0, first, -1].slack()


def test_attach_takes_other_spellings_of_dates_and_numbers():
    m = pyo.ConcreteModel()
    m.x = pyo.Var([date(2024, 3, 2), "2024-03-01"], ["2.5", -1.0], [0, 1])
    m.part = pyo.Block()
    compiled(CALENDAR, {"days": DAYS}).attach(m.part, {"x": m.x})
    m.best = pyo.Objective(expr=m.part.value, sense=pyo.maximize)
    assert drodsl.solve_pyomo(m).objective == pytest.approx(26)
    assert m.x["2024-03-01", "2.5", 0].value == pytest.approx(10)


def users_model(lanes):
    m = pyo.ConcreteModel()
    m.flow, m.network = pyo.Var(lanes), pyo.Block()
    return m


def test_attach_matches_by_key_in_any_order_and_spelling():
    respelt = {(p.upper() + " ", s): (p, s) for p, s in reversed(LANES)}
    m = users_model(list(respelt))
    compiled(NETWORK, TABLES).attach(m.network, {"ship": m.flow})
    m.cost = pyo.Objective(expr=m.network.value)
    assert drodsl.solve_pyomo(m).objective == pytest.approx(LEAST)
    flows = {respelt[key]: value for key, value in m.flow.extract_values().items()}
    assert flows == pytest.approx(FLOWS, abs=1e-6)
    assert list(m.network.supply) == PLANTS


@pytest.mark.parametrize(
    ("lanes", "words"),
    [
        (LANES[1:], "nothing was passed for the index `St Ives, 量`"),
        ([("St Ivse", "量"), *LANES[1:]], "(?s)no index `St Ivse, 量`.*did you mean `St Ives, 量`"),
        ([(p, s) for p in PLANTS for s in STORES], r"no index .*\(and 6 others\)"),
        ([*LANES, ("st ives", "量")], "which are the same key"),
        (range(len(LANES)), "no index `0`"),
    ],
)
def test_keys_that_do_not_match_are_named(lanes, words):
    m = users_model(lanes)
    with pytest.raises(DroError, match=words):
        compiled(NETWORK, TABLES).attach(m.network, {"ship": m.flow})
    assert not m.network.component_map()


def test_a_set_is_never_matched_by_position():
    m = users_model(LANES)
    with pytest.raises(DroError, match="matched by key"):
        compiled(NETWORK, TABLES).attach(m.network, {"ship": list(m.flow.values())})


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
def test_a_solver_reads_the_names_back(suffix, tmp_path):
    compiled(NETWORK, TABLES).write(path := tmp_path / f"network{suffix}")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(LEAST)
    found = dict(zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True))
    flows = [value for name, value in found.items() if name.startswith("ship(")]
    assert sorted(flows) == pytest.approx(sorted(FLOWS.values()), abs=1e-6)
    assert found["ship(St_Ives_u91cf)"] == pytest.approx(FLOWS["St Ives", "量"], abs=1e-6)
    rows = set(highs.getLp().row_names_)
    assert {f"c_l_supply({name})_" for name in ("St_Ives", "St_Ives_2", "Zurich", "Zurich_2")} <= rows
    assert max(map(len, [*found, *rows])) < 255


@pytest.mark.parametrize("model", [NETWORK, LATER])
def test_the_names_beside_a_file_are_distinct_and_plain(model, tmp_path):
    problem = compiled(model, TABLES)
    for name in ("network.nl", "network.cbf"):
        problem.write(tmp_path / name)
    listed = "".join((tmp_path / f"network.{end}").read_text("ascii") for end in ("col", "row")).split()
    comments = re.findall(
        r"(?m)^# (\S+): (?:variable|row) \d+$", (tmp_path / "network.cbf").read_text("ascii")
    )
    assert len(set(listed)) == len(listed) and set(comments) <= set(listed)
    copies = len(DEMAND) if model is LATER else 1
    assert len(set(comments)) == copies * (len(LANES) + len(PLANTS) + len(STORES))
    assert all(re.fullmatch(r"\w+(\[[\w,]+\])?", name, re.ASCII) for name in listed)


def test_a_day_is_spelt_without_a_time(tmp_path):
    compiled(CALENDAR, {"days": DAYS}).write(tmp_path / "days.lp")
    assert "x(2024_03_01_2_5_0)" in (tmp_path / "days.lp").read_text()
