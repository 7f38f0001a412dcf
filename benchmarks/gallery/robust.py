"""The problems with a set of outcomes."""

from typing import Any

import numpy as np
from rsome import E, norm, ro

from benchmarks.gallery.common import Params, around, conic, linear, numbers, rule, sum_of_maxima


def budget_portfolio(p: Params) -> float:
    gain, spread = numbers("shares").T
    model = ro.Model()
    w, z = model.dvar(gain.size), model.rvar(gain.size)
    model.maxmin((gain + spread * z) @ w, abs(z) <= 1, norm(z, 1) <= p["budget"])
    model.st(w >= 0, w.sum() == 1)
    return linear(model)


def worst_cvar(p: Params, is_box: bool) -> float:
    returns = numbers("fund_returns")
    months, funds = returns.shape
    model = ro.Model()
    w, excess, threshold, chance = model.dvar(funds), model.dvar(months), model.dvar(), model.rvar(months)
    change = months * chance - 1
    near = abs(change) <= p["doubt"] if is_box else norm(change) <= np.sqrt(months * p["doubt"])
    model.minmax(threshold + 10 * (chance @ excess), near, chance >= 0, chance.sum() == 1)
    model.st(excess >= 0, excess >= -returns @ w - threshold, chance @ (returns @ w) >= p["target"])
    model.st(w >= 0, w <= 0.4, w.sum() == 1)
    return linear(model) if is_box else conic(model)


def budget_knapsack(p: Params) -> float:
    value, weight, error = numbers("cargo").T
    model = ro.Model()
    take, z = model.dvar(value.size, "B"), model.rvar(value.size)
    model.max(value @ take)
    model.st(((weight + error * z) @ take <= p["capacity"]).forall(abs(z) <= 1, norm(z, 1) <= p["budget"]))
    return linear(model)


def satisficing_knapsack(p: Params) -> float:
    value, weight, error = numbers("cargo").T
    model = ro.Model()
    take, fragility = model.dvar(value.size, "B"), model.dvar()
    z, size = model.rvar(value.size), model.rvar(value.size)
    model.minmax(fragility, abs(z) <= size, size <= 1)
    model.st((weight + error * z) @ take - fragility * size.sum() <= p["capacity"])
    model.st(value @ take >= p["target"], fragility >= 0)
    return linear(model)


def budget_lot_sizing(p: Params) -> float:
    haul = numbers("depot_haulage")
    model = ro.Model()
    demand, stock, ship = model.rvar(len(haul)), model.dvar(len(haul)), model.ldr(haul.shape)
    ship.adapt(demand)
    outcomes = (demand >= 0, demand <= p["most"], demand.sum() <= p["total"])
    model.minmax(p["unit_cost"] * stock.sum() + (haul * ship).sum(), outcomes)
    model.st(stock >= 0, stock <= p["most"], ship >= 0, stock + ship.sum(axis=0) - ship.sum(axis=1) >= demand)
    return linear(model)


def production(p: Params) -> float:
    season = numbers("seasons")[:, 1]
    model = ro.Model()
    demand, make = model.rvar(season.size), model.ldr((len(p["rate"]), season.size))
    for t in range(1, season.size):
        make[:, t].adapt(demand[:t])
    model.minmax(
        (np.outer(p["rate"], season) * make).sum(), abs(demand - 1000 * season) <= p["doubt"] * 1000 * season
    )
    stock = 500 + np.tri(season.size) @ (make.sum(axis=0) - demand)
    model.st(
        make >= 0, make <= p["capacity"], make.sum(axis=1) <= p["allowance"], stock >= 500, stock <= 2000
    )
    return linear(model)


def send_taxis(p: Params, model: Any, doubt: Any, sights: list[Any] | None, rides: Any) -> float:
    """The taxis that find no ride follow a rule in `sights`. With None, the takings are written by pieces."""
    send = model.dvar(p["drive"].shape)
    waiting = send.sum(axis=0)
    cost = (p["drive"] * send).sum()
    if sights is None:
        loss = sum_of_maxima(cost, -p["fare"] * waiting, -p["fare"] * rides, len(p["fare"]))
        model.minsup(E(loss), doubt)
    else:
        idle = rule(model, len(p["fare"]), *sights)
        model.minsup(cost - p["fare"] @ waiting + E(p["fare"] @ idle), doubt)
        model.st(idle >= 0, idle >= waiting - rides)
    model.st(send >= 0, send.sum(axis=1) <= p["fleet"])
    return -conic(model)


def taxis_in_range(p: Params) -> float:
    seen = numbers("taxi_rides")
    model = ro.Model()
    rides, send, idle = model.rvar(seen.shape[1]), model.dvar(p["drive"].shape), model.ldr(seen.shape[1])
    idle.adapt(rides)
    profit = p["fare"] @ (send.sum(axis=0) - idle) - (p["drive"] * send).sum()
    model.maxmin(profit, rides >= seen.min(axis=0), rides <= seen.max(axis=0))
    model.st(idle >= 0, idle >= send.sum(axis=0) - rides, send >= 0, send.sum(axis=1) <= p["fleet"])
    return linear(model)


def taxis_nearby(p: Params, by_pieces: bool = False) -> float:
    seen = numbers("taxi_rides")
    model, ball, (rides,) = around(seen, p["eps"], 2, seen.min(axis=0), seen.max(axis=0), np.inf)
    return send_taxis(p, model, ball, None if by_pieces else [rides, *range(len(seen))], rides)
