"""Two supply networks whose tables have text keys, as models for drodsl, linopy and Pyomo."""

from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame

Tables = dict[str, DataFrame]

LANES_PER_STORE, WEEKS, STOCK_COST = 20, 50, 0.3

LANES = """
data plants = "plants.csv"
data stores = "stores.csv"
data lanes = "lanes.csv"

set Plants = plants[plant]
set Stores = stores[store]
set Lanes = lanes[plant, store]
param capacity[Plants] = plants[capacity]
param demand[Stores] = stores[demand]
param cost[Lanes] = lanes[cost]

var ship[Lanes] >= 0

minimize cost @ ship
subject to {
  supply[p in Plants]: sum(ship[p, s] for (p, s) in Lanes) <= capacity[p]
  serve[s in Stores]: sum(ship[p, s] for (p, s) in Lanes) >= demand[s]
}
"""

WEEKLY = f"""
data plants = "plants.csv"
data lanes = "lanes.csv"
data orders = "orders.csv"

set Plants = plants[plant]
set Stores = orders[store]
set Weeks = orders[week]
param capacity[Plants] = plants[capacity]
param cost[Plants, Stores] = lanes[cost]
param demand[Stores, Weeks] = orders[demand]

var ship[Plants, Stores, Weeks] >= 0
var stock[Stores, Weeks] >= 0

minimize sum(cost * ship) + {STOCK_COST} * sum(stock)
subject to {{
  supply[p in Plants, t in Weeks]: sum(ship[p, s, t] for s in Stores) <= capacity[p]
  balance[s in Stores, t in Weeks]: stock[s, t] == (
    (0 if t == first(Weeks) else stock[s, t - 1]) + sum(ship[p, s, t] for p in Plants) - demand[s, t]
  )
}}
"""

# Loading takes up to a fifth longer at any three stores.
ROBUST = f"""{WEEKLY}
param hours[Plants, Stores] = lanes[hours]
random slow[Stores]
support U {{ 0 <= slow <= 1; sum(slow) <= 3 }}
subject to {{
  time[p in Plants, t in Weeks]: (
    worst(U) (sum(hours[p, s] * (1 + 0.2 * slow[s]) * ship[p, s, t] for s in Stores))
  ) <= capacity[p]
}}
"""


def _names(noun: str, count: int) -> np.ndarray:
    return np.array([f"{noun} {k}" for k in range(count)], dtype=object)


def lane_tables(variables: int) -> Tables:
    """Each store has lanes from a few of the plants. The lanes come in no order."""
    rng, stores = np.random.default_rng(0), variables // LANES_PER_STORE
    step = max(2, stores // 500)
    plants = step * LANES_PER_STORE
    offsets = step * np.arange(LANES_PER_STORE) + rng.integers(0, step, (stores, LANES_PER_STORE))
    order, demand = rng.permutation(offsets.size), rng.uniform(5, 15, stores)
    plant, store = _names("plant", plants), _names("store", stores)
    capacity = demand.sum() / plants * rng.uniform(1, 1.5, plants)
    ends = {"plant": plant[offsets.ravel()[order]], "store": store[order // LANES_PER_STORE]}
    return {
        "plants": DataFrame({"plant": plant, "capacity": capacity}),
        "stores": DataFrame({"store": store, "demand": demand}),
        "lanes": DataFrame({**ends, "cost": rng.uniform(1, 9, order.size)}),
    }


def weekly_tables(plants: int, stores: int, weeks: int = WEEKS) -> Tables:
    """Demand rises over the weeks, so that stock is worth holding."""
    rng, plant, store = np.random.default_rng(0), _names("plant", plants), _names("store", stores)
    lanes = pd.MultiIndex.from_product([plant, store], names=["plant", "store"]).to_frame(index=False)
    orders = pd.MultiIndex.from_product([store, 1 + np.arange(weeks)], names=["store", "week"])
    demand = rng.uniform(5, 15, len(orders)) * np.tile(np.linspace(0.6, 1.4, weeks), stores)
    capacity = 10 * stores / plants * rng.uniform(1.2, 1.5, plants)
    return {
        "plants": DataFrame({"plant": plant, "capacity": capacity}),
        "lanes": lanes.assign(cost=rng.uniform(1, 9, len(lanes)), hours=rng.uniform(0.7, 1.1, len(lanes))),
        "orders": orders.to_frame(index=False).assign(demand=demand),
    }


def linopy_lanes(tables: Tables) -> Any:
    """One variable along the rows of the table, grouped by each end."""
    import linopy

    model, lanes = linopy.Model(), tables["lanes"].rename_axis("lane")
    capacity = tables["plants"].set_index("plant")["capacity"].sort_index()
    demand = tables["stores"].set_index("store")["demand"].sort_index()
    ship = model.add_variables(lower=0, coords=[lanes.index], name="ship")
    model.add_constraints(ship.groupby(lanes["plant"]).sum() <= capacity, name="supply")
    model.add_constraints(ship.groupby(lanes["store"]).sum() >= demand, name="serve")
    model.add_objective((lanes["cost"] * ship).sum())
    return model


def linopy_weekly(tables: Tables) -> Any:
    import linopy

    model = linopy.Model()
    cost = tables["lanes"].set_index(["plant", "store"])["cost"].to_xarray()
    demand = tables["orders"].set_index(["store", "week"])["demand"].to_xarray()
    capacity = tables["plants"].set_index("plant")["capacity"].to_xarray().reindex_like(cost)
    plants, stores, weeks = cost.indexes["plant"], demand.indexes["store"], demand.indexes["week"]
    ship = model.add_variables(lower=0, coords=[plants, stores, weeks], name="ship")
    stock = model.add_variables(lower=0, coords=[stores, weeks], name="stock")
    model.add_constraints(ship.sum("store") <= capacity, name="supply")
    model.add_constraints(stock.shift(week=1).fillna(0) + ship.sum("plant") - stock == demand, name="balance")
    model.add_objective((cost * ship).sum() + STOCK_COST * stock.sum())
    return model


def _by_key(table: DataFrame, keys: list[str], column: str) -> dict[Any, float]:
    """Plain dictionaries are the quickest params for Pyomo."""
    return table.set_index(keys)[column].to_dict()


def pyomo_lanes(tables: Tables) -> Any:
    import pyomo.environ as pyo

    capacity = _by_key(tables["plants"], ["plant"], "capacity")
    demand = _by_key(tables["stores"], ["store"], "demand")
    cost = _by_key(tables["lanes"], ["plant", "store"], "cost")
    model = pyo.ConcreteModel()
    model.ship = pyo.Var(list(cost), domain=pyo.NonNegativeReals)
    leaving, arriving = {p: [] for p in capacity}, {s: [] for s in demand}
    for (p, s), ship in model.ship.items():
        leaving[p].append(ship)
        arriving[s].append(ship)
    model.supply = pyo.Constraint(list(capacity), rule=lambda _, p: sum(leaving[p]) <= capacity[p])
    model.serve = pyo.Constraint(list(demand), rule=lambda _, s: sum(arriving[s]) >= demand[s])
    model.cost = pyo.Objective(expr=pyo.quicksum(cost[lane] * ship for lane, ship in model.ship.items()))
    return model


def pyomo_weekly(tables: Tables) -> Any:
    import pyomo.environ as pyo

    capacity = _by_key(tables["plants"], ["plant"], "capacity")
    cost = _by_key(tables["lanes"], ["plant", "store"], "cost")
    demand = _by_key(tables["orders"], ["store", "week"], "demand")
    plants, stores, weeks = (
        list(capacity),
        *(tables["orders"][key].unique().tolist() for key in ("store", "week")),
    )
    model = pyo.ConcreteModel()
    model.ship = ship = pyo.Var(plants, stores, weeks, domain=pyo.NonNegativeReals)
    model.stock = stock = pyo.Var(stores, weeks, domain=pyo.NonNegativeReals)

    def supply(_: Any, p: str, t: int) -> Any:
        return pyo.quicksum(ship[p, s, t] for s in stores) <= capacity[p]

    def balance(_: Any, s: str, t: int) -> Any:
        before = 0 if t == weeks[0] else stock[s, t - 1]
        return stock[s, t] == before + pyo.quicksum(ship[p, s, t] for p in plants) - demand[s, t]

    model.supply = pyo.Constraint(plants, weeks, rule=supply)
    model.balance = pyo.Constraint(stores, weeks, rule=balance)
    shipping = pyo.quicksum(cost[p, s] * each for (p, s, _), each in ship.items())
    model.cost = pyo.Objective(expr=shipping + STOCK_COST * pyo.quicksum(stock.values()))
    return model
