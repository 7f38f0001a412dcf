"""A stock that is refilled each period, as a model and as a linear program written by hand."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linprog

PERIODS, LOW, HIGH, CAP, FLOOR = 3, 11.3, 29.9, 26.7, -12.4
PRICES, HOLD, LATE = np.array([1.13, 1.41, 0.93]), 0.37, 2.9

HEAD = f"""
data past = "past.csv"
set T = 1..{PERIODS}
random demand[T] = past[units] by period per path
param price[T] = {PRICES.tolist()}
recourse order[t in T] >= 0 <= {CAP} sees(demand[s] for s in T if s < t) affine
let stock[t in T] = sum(order[s] - demand[s] for s in T if s <= t)
let cost = price @ order + sum(max({HOLD} * stock, -{LATE} * stock))
support X {{ {LOW} <= demand <= {HIGH} }}
"""
FLOORED = f"subject to {{ floor: stock >= {FLOOR} }}\n"


def stock_model(measure="E[cost]", declared="", affine=True):
    head = HEAD if affine else HEAD.replace(" affine", "")
    return f"{head}{declared}\nminimize {measure}\n{FLOORED}"


def paths(seed, count=7):
    """Each period's demand leans on the one before."""
    steps = np.random.default_rng(seed).normal(0, 2.7, (count, PERIODS))
    return np.clip(20.6 + steps.cumsum(axis=1), LOW + 0.3, HIGH - 0.3)


def table(demand):
    path, period = np.indices(demand.shape).reshape(2, -1)
    return pd.DataFrame({"path": path, "period": period + 1, "units": demand.ravel()})


def grid(*values):
    """Every path that takes one of the values in each period."""
    return np.array(list(product(*np.array([np.broadcast_to(each, PERIODS) for each in values]).T)))


def by_hand(groups, distances=None, radius=0.0, also=(), affine=True):
    """The least mean over the groups of their worst point's cost, less a price for its distance.

    The constraints hold at those points and at `also`. Without `affine`, each history has its own order.
    """
    points = np.vstack([*groups, *also])
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    features = []  # for each period, what the order is a linear function of
    for t in range(PERIODS):
        histories = np.unique(np.c_[np.zeros(len(points)), points[:, :t]], axis=0, return_inverse=True)[1]
        features.append(
            np.c_[np.ones(len(points)), points[:, :t]] if affine else np.eye(histories.max() + 1)[histories]
        )
    sizes = [each.shape[1] for each in features] + [len(points) * PERIODS, len(groups), 1]
    *rules, holding, worst, price = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    orders = np.array([each @ rule for each, rule in zip(features, rules, strict=True)])
    bought, sold = orders.cumsum(axis=0), points.T.cumsum(axis=0)
    holding = holding.reshape(orders.shape)
    cost = (PRICES[:, None, None] * orders + holding).sum(axis=0)[: owners.size]
    paid = 0 if distances is None else np.concatenate(distances)[:, None] * price
    rows = [
        (-orders, 0),
        (orders, CAP),
        (-bought, -FLOOR - sold),
        (HOLD * bought - holding, HOLD * sold),
        (-LATE * bought - holding, -LATE * sold),
        (cost - paid - worst[owners], 0),
        (-price, 0),
    ]
    found = linprog(
        worst.mean(axis=0) + radius * price[0],
        np.vstack([left.reshape(-1, sum(sizes)) for left, _ in rows]),
        np.concatenate([np.broadcast_to(right, left.shape[:-1]).ravel() for left, right in rows]),
        bounds=(None, None),
    )
    assert found.success
    return found.fun


def costs(orders, demand):
    stock = (orders - demand).cumsum(axis=1)
    return orders @ PRICES + np.maximum(HOLD * stock, -LATE * stock).sum(axis=1)
