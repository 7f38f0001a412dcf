"""An inventory over a scenario tree as a model, and the same problem written by hand.

The program by hand gives each sample a copy of every decision, and ties the copies by equations.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp

WEEKS, MOST = 3, 11
HEAD = """data t = "t.csv"
set Weeks = 1..3
random demand[Weeks] = t[demand] per path
given price[Weeks] = t[price] per path
weight w = t[w] per path
var room >= 0
recourse order[k in Weeks] >= 0 <= 11 {kind} sees(
  demand[s] for s in Weeks if s < k, price[s] for s in Weeks if s <= k)
let stock = cumsum(order - demand)
let cost = price @ order + sum(max(0.3 * stock, -4.1 * stock))
subject to {{ fits: stock <= room }}
"""


def paths(seed):
    """An uneven tree in shuffled order. One path comes twice, and one has no weight."""
    rng, rows = np.random.default_rng(seed), [([], [2.3])]
    for _ in range(WEEKS):
        rows = [
            ([*demand, round(rng.uniform(2, 12), 2)], [*price, round(rng.uniform(1, 4), 2)])
            for demand, price in rows
            for _ in range(rng.integers(1 + (len(rows) < 3), 4))
        ]
    rows = [rows[k] for k in rng.permutation([0, *range(len(rows))])]
    weights = np.r_[0, rng.uniform(0.5, 2, len(rows) - 1)]
    return np.array([d for d, _ in rows]), np.array([p[:-1] for _, p in rows]), weights / weights.sum()


def table(demand, price, weights):
    path, week = np.indices(demand.shape)
    columns = {"path": path + 100, "Weeks": week + 1, "demand": demand, "price": price, "w": weights[path]}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def costs(orders, demand, price):
    stock = np.cumsum(orders - demand, axis=1)
    return (price * orders + np.maximum(0.3 * stock, -4.1 * stock)).sum(axis=1)


def by_hand(demand, price, weights, mean=1.0, tail=0.0, level=0.0, top=0.0, integer=False):
    """The least 0.2 room + mean E[cost] + tail CVaR[cost, level] + top max cost."""
    demand, price, weights = (each[weights > 0] for each in (demand, price, weights))
    count = len(weights)
    order, charge = np.arange(2 * count * WEEKS).reshape(2, count, WEEKS)
    excess = 2 * count * WEEKS + np.arange(count)
    room, threshold, largest = excess[-1] + np.arange(1, 4)
    unit, rows = np.eye(largest + 1), []
    objective = 0.2 * unit[room] + tail * unit[threshold] + top * unit[largest]
    for i in range(count):
        cost = price[i] @ unit[order[i]] + unit[charge[i]].sum(axis=0)
        objective += weights[i] * (mean * cost + tail / (1 - level) * unit[excess[i]])
        rows += [(cost - unit[threshold] - unit[excess[i]], 0), (cost - unit[largest], 0)]
        for k in range(WEEKS):
            supply, need = unit[order[i, : k + 1]].sum(axis=0), demand[i, : k + 1].sum()
            rows += [(rate * supply - unit[charge[i, k]], rate * need) for rate in (0.3, -4.1)]
            rows.append((supply - unit[room], need))
    for i, j in combinations(range(count), 2):
        for k in range(WEEKS):
            if (demand[i, :k] == demand[j, :k]).all() and (price[i, : k + 1] == price[j, : k + 1]).all():
                rows += [(sign * (unit[order[i, k]] - unit[order[j, k]]), 0) for sign in (1, -1)]
    is_order = unit[order.ravel()].sum(axis=0)
    found = milp(
        objective,
        constraints=LinearConstraint([row for row, _ in rows], ub=[end for _, end in rows]),
        bounds=Bounds(0, np.where(is_order, MOST, np.inf)),
        integrality=is_order * integer,
        options={"mip_rel_gap": 0},
    )
    return found.fun
