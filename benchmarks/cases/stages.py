"""Inventories over many periods against RSOME, with the same affine rules."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from rsome import E, dro, norm, ro

from benchmarks import page
from benchmarks.harness import Bench
from benchmarks.rows import Row

PRODUCTION = page.CHECKOUT / "models" / "production_inventory.dro"
RATES, DOUBT, CAPACITY = np.array([1, 1.5, 2]), 0.2, 567
LEAST, MOST, START = 500, 2000, 500

RADIUS, MOST_DEMAND, MOST_ORDER, HOLD, LATE = 6, 100, 90, 0.5, 3
WASSERSTEIN = f"""
data past = "past.csv"
set Months = columns(past)
random demand[Months] = past

recourse order[t in Months] >= 0 <= {MOST_ORDER} sees(demand[s] for s in Months if s < t) affine
recourse paid[t in Months] sees(demand[s] for s in Months if s <= t) affine
let stock = cumsum(order - demand)

support X {{ 0 <= demand <= {MOST_DEMAND} }}
ambiguity P = wasserstein(radius = {RADIUS}, norm = l1, support = X)

minimize worst(P) E[sum(order) + sum(paid)]
subject to {{ paid >= {HOLD} * stock; paid >= -{LATE} * stock }}
"""


def seasons(periods: int) -> pd.DataFrame:
    """One year in that many periods."""
    steps = np.arange(periods)
    return pd.DataFrame({"period": steps + 1, "season": 1 + 0.5 * np.sin(2 * np.pi * steps / periods)})


def production_with_rsome(calendar: pd.DataFrame) -> float:
    season, periods = calendar["season"].to_numpy(), len(calendar)
    model = ro.Model()
    demand, make = model.rvar(periods), model.ldr((RATES.size, periods))
    for t in range(1, periods):
        make[:, t].adapt(demand[:t])
    box = (demand >= (1 - DOUBT) * 1000 * season, demand <= (1 + DOUBT) * 1000 * season)
    model.minmax((np.outer(RATES, season) * make).sum(), box)
    stock = START + np.tri(periods) @ (make.sum(axis=0) - demand)
    model.st(make >= 0, make <= CAPACITY, make.sum(axis=1) <= 13600 * periods / 24)
    model.st(stock >= LEAST, stock <= MOST)
    model.solve(display=False)
    return float(model.get())


def demand_paths(paths: int, periods: int) -> pd.DataFrame:
    shocks = np.random.default_rng(0).normal(0, 5, (paths, periods))
    usual = 50 + 15 * np.sin(2 * np.pi * np.arange(periods) / periods)
    return pd.DataFrame(
        np.clip(usual + shocks.cumsum(axis=1), 1, 99), columns=[f"m{t}" for t in range(periods)]
    )


def wasserstein_with_rsome(frame: pd.DataFrame) -> float:
    paths, periods = frame.shape
    model = dro.Model(paths)
    demand, distance = model.rvar(periods), model.rvar()
    ball = model.ambiguity()
    for path, seen in enumerate(frame.to_numpy()):
        ball[path].suppset(demand >= 0, demand <= MOST_DEMAND, norm(demand - seen, 1) <= distance)
    ball.exptset(E(distance) <= RADIUS)
    ball.probset(model.p == 1 / paths)

    order, paid = model.dvar(periods), model.dvar(periods)
    for t in range(periods):
        paid[t].adapt(demand[: t + 1])
        if t:
            order[t].adapt(demand[:t])
    stock = np.tri(periods) @ (order - demand)
    model.minsup(E(order.sum() + paid.sum()), ball)
    model.st(order >= 0, order <= MOST_ORDER, paid >= HOLD * stock, paid >= -LATE * stock)
    model.solve(display=False)
    return float(model.get())


def run(bench: Bench) -> Iterator[Row]:
    text = PRODUCTION.read_text(encoding="utf-8")
    for periods in bench.size((24, 52), (12,)):
        calendar = seasons(periods)
        ours, theirs = bench.ours(text, calendar)[0], bench.peer(production_with_rsome, calendar)
        yield Row(f"production and inventory, {periods} periods", "RSOME", ours, theirs, faster=10)
    frame = demand_paths(*bench.size((100, 12), (5, 4)))
    work = f"Wasserstein inventory, {len(frame)} paths of {frame.shape[1]} periods"
    yield Row(
        work, "RSOME", bench.ours(WASSERSTEIN, frame)[0], bench.peer(wasserstein_with_rsome, frame), faster=10
    )
