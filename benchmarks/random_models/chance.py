"""Chance constraints. The reference tries each set of samples that may be given up."""

import itertools

import cvxpy as cp
import numpy as np

from . import sets
from .sketch import text


def chance(sketch, kind):
    width, rows = sketch.count(1, 2), sketch.count(4, 6)
    points = sketch.uniform(1, 2, width) + 0.4 * sketch.normal(rows, width)
    weights, level = sketch.weights(rows), sketch.rng.uniform(0.05, 0.4)
    is_stock = sketch.sometimes(0.5)
    support = "box" if kind == "wasserstein" and is_stock and width == 1 and sketch.sometimes(0.6) else None
    if kind == "wasserstein":
        sketch.table(points, weights)
        ambiguity = sets.Wasserstein(sketch, points, weights, 1, support)
    else:
        ambiguity = sets.Reweighting(sketch, kind, points, weights)
    price = sketch.uniform(0.5, 2, width)
    if is_stock:  # stock must cover every demand
        x = sketch.decision("x", width, 0)
        sketch.cost(f"{text(price)} @ x", price @ x)
        good, bad = "z <= x", "any(z > x)"
        excess, steepness = cp.max(points - cp.outer(np.ones(rows), x), axis=1), 1
    else:  # a plan must fit a capacity
        x, capacity = sketch.decision("x", width, 0, sketch.uniform(2, 5, width)), sketch.uniform(1, 4)
        sketch.cost(f"{text(-price)} @ x", -price @ x)
        good, bad = f"z @ x <= {text(capacity)}", f"z @ x > {text(capacity)}"
        excess = points @ x - capacity
        steepness = cp.norm(x, ambiguity.dual) if kind == "wasserstein" else None
    written = sketch.pick(f"Prob[{good}] >= {text(1 - level)}", f"Prob[{bad}] <= {text(level)}")
    sketch.constraints.append(ambiguity.worst + written)
    sketch.tags.append("risk: Prob")

    events = np.array(list(itertools.product((0, 1), repeat=rows)))
    if kind == "wasserstein":
        events = events[events @ weights < level]
    else:
        events = events[[ambiguity.keeps_below(event, level) for event in events]]
        events = events[(events[:, None] <= events).all(axis=2).sum(axis=1) == 1]  # only the largest matter
    above = cp.Variable(rows)
    sketch.reference.rows.append(excess <= above)
    kept = cp.multiply(sketch.reference.choice(1 - events), above)
    if kind != "wasserstein":
        sketch.reference.require(kept)
        return
    # Moving the nearest `level` of the mass into the event must cost at least the radius.
    depth = cp.Variable()
    lack = ambiguity.radius * steepness - level * depth + weights @ cp.pos(depth + kept)
    if support:  # a stock at its top is never short, and below that it changes nothing
        is_full, either = sketch.reference.choice([[0, 1], [1, 0]]), cp.Variable(2)
        sketch.reference.rows.append(cp.hstack([ambiguity.support.limits[0] - x[0], lack]) <= either)
        lack = is_full @ either
    sketch.reference.require(lack)
