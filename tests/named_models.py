"""A supply network over named sets with a long table, and the same model by position."""

import numpy as np
import pandas as pd

PLANTS, STORES = ["Derby", "Crewe"], ["York", "Leeds", "St Albans"]
NETWORK = """
data plants = "plants.csv"
data lanes = "lanes.csv"
data sales = "sales.csv"
set Plants = plants[plant]
set Stores = sales[store]
set Lanes = lanes[plant, store]
param rent[Plants] = plants[rent]
param cost[Lanes] = lanes[cost]
param eps = 0.15
param most = inf
random demand[Stores] = sales[units] per week
var size[Plants] >= 0
recourse ship[Lanes] >= 0
recourse short[Stores] >= 0 <= most
ambiguity P = tv(radius = eps)
minimize rent @ size + worst(P) E[sum(cost * ship) + 19 * sum(short)]
subject to {
  supply[p in Plants]: sum(ship[p, s] for (p, s) in Lanes) <= size[p]
  serve[s in Stores]: sum(ship[p, s] for (p, s) in Lanes) + short[s] >= demand[s]
  room[p in Plants]: size[p] <= 60
}
report paid[p in Plants] = rent[p] * size[p]
"""
BY_POSITION = """
data sales = "sales.csv"
param eps = 0.15
random demand = sales
var size[2] >= 0 <= 60
recourse ship[4] >= 0
recourse short[3] >= 0
ambiguity P = tv(radius = eps)
minimize [2.3, 3.1] @ size + worst(P) E[[1.3, 2.9, 1.1, 4.7] @ ship + 19 * sum(short)]
subject to {
  [[1, 1, 0, 0], [0, 0, 1, 1]] @ ship <= size
  [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]] @ ship + short >= demand
}
"""


def wide(weeks=range(1, 13), seed=3):
    units = np.random.default_rng(seed).uniform(5, 30, (len(weeks), 3)).round(2)
    return pd.DataFrame(units, pd.Index(weeks, name="week"), pd.Index(STORES, name="store"))


def long(table):
    """The weeks run backwards, so that their order is not the table's."""
    return table[::-1].stack().rename("units").reset_index()


def tables(sales=None):
    lanes = {"plant": ["Derby", "Derby", "Crewe", "Crewe"], "store": ["York", "Leeds", "Leeds", "St Albans"]}
    return {
        "plants": pd.DataFrame({"plant": PLANTS, "rent": [2.3, 3.1]}),
        "lanes": pd.DataFrame({**lanes, "cost": [1.3, 2.9, 1.1, 4.7]}),
        "sales": long(wide() if sales is None else sales),
    }
