"""Portfolios, newsvendors and other plans with a piecewise affine loss, under every set that takes one."""

import cvxpy as cp
import numpy as np

from . import sets, supports
from .risks import Risk
from .sketch import text


def plan(sketch, kind):
    width = sketch.count(1, 3)
    points = sketch.uniform(0, 2, width) + sketch.uniform(0.2, 1) * sketch.normal(sketch.count(4, 8), width)
    ambiguity = declare_set(sketch, kind, points)
    x = decisions(sketch, width)
    loss, slopes, intercepts = sketch.pick(_linear, _newsvendor, _pieces, _pieces)(sketch, x)
    if kind != "moments" and sketch.sometimes(0.12):  # no solver takes integers with a semidefinite cone
        k, effect = sketch.integers("k"), sketch.normal(2)
        price, effect = sketch.uniform(0.1, 0.6, k.size), effect[: k.size]
        loss, intercepts = f"{loss} + {text(effect)} @ k", intercepts + effect @ k
        sketch.cost(f"{text(price)} @ k", price @ k)
        sketch.at_most("x[0] - sum(k)", x[0] - cp.sum(k), sketch.uniform(0, 1))
    sketch.say(f"let f = {loss}")
    place = sketch.pick("objective", "objective", "objective", "constraint", "both")
    if place != "constraint":
        sketch.cost(*risk_of(sketch, ambiguity, "f", slopes, intercepts))
    if place != "objective":
        sketch.tags.append("risk in a constraint")
        x.value = np.full(width, 1 / width)
        for whole in sketch.whole:
            sketch.reference.decisions[whole].value = np.zeros(k.size)
        typical = (points @ slopes.value.T + intercepts.value).max()
        limit = np.round(typical + abs(typical) * sketch.uniform(0, 1) + sketch.uniform(0, 1), 2)
        sketch.at_most(*risk_of(sketch, ambiguity, "f", slopes, intercepts), limit)
    if place != "objective" or sketch.sometimes(0.5):
        price = sketch.normal(width) * (1 if place == "objective" else 2)
        sketch.cost(f"{text(price)} @ x", price @ x)
    if sketch.sometimes(0.2):
        penalise(sketch, "x", x)


def declare_set(sketch, kind, points):
    weights = sketch.weights(len(points))
    support = sketch.pick(*supports.AROUND_SAMPLES) if sketch.sometimes(0.6) else None
    match kind:
        case "support":
            return sets.Bare(sketch, points)
        case "wasserstein":
            sketch.table(points, weights)
            return sets.Wasserstein(sketch, points, weights, sketch.pick(1, 1, 2, np.inf), support)
        case "composed":
            return sets.Mixture(sketch, points, weights, support)
        case "moments":
            return sets.Moments(sketch, points, weights, support)
        case "marginals" | "independent":
            return sets.Marginals(sketch, kind, points)
    return sets.Reweighting(sketch, kind, points, weights)


def risk_of(sketch, ambiguity, loss, slopes, intercepts):
    if isinstance(ambiguity, sets.Bare):
        return f"worst(U) ({loss})", ambiguity.mean_of_pieces(slopes, intercepts)
    risk = Risk.draw(sketch)
    return ambiguity.worst + risk.written(loss), ambiguity.mean_of_pieces(*risk.of_pieces(slopes, intercepts))


def decisions(sketch, size):
    """`x` in a box, a simplex, a ball or a polytope. A few are left free, and a few have nowhere to be."""
    domain = "free" if sketch.sometimes(0.06) else sketch.pick("box", "box", "simplex", "ball", "polytope")
    sketch.may_run_away = domain == "free"
    low = {"box": -sketch.uniform(0, 2, size) * sketch.pick(0, 1), "simplex": 0, "polytope": 0}.get(domain)
    x = sketch.decision("x", size, low, sketch.uniform(1, 4, size) if domain == "box" else None)
    if domain == "simplex":
        sketch.equal("sum(x)", cp.sum(x), 1)
    elif domain == "ball":
        norm = sketch.pick(*supports.NORMS)
        sketch.at_most(f"{norm}(x)", cp.norm(x, supports.NORMS[norm]), sketch.uniform(1, 3))
    elif domain == "polytope":
        use = sketch.uniform(0.3, 2, (2, size))
        sketch.at_most(f"{text(use)} @ x", use @ x, sketch.uniform(2, 5, 2))
    if domain != "free" and sketch.sometimes(0.02):
        sketch.at_most("-sum(x)", -cp.sum(x), -sketch.uniform(17, 30))
    return x


def penalise(sketch, name, x):
    weight = 10 ** sketch.uniform(-2.5, -0.5)
    form, penalty = sketch.pick(("sum({}^2)", cp.sum_squares), ("l1({})", cp.norm1), ("l2({})", cp.norm2))
    sketch.tags.append("penalty")
    sketch.cost(f"{text(weight)} * {form.format(name)}", weight * penalty(x))


# Each loss is its text, and the slopes and intercepts of its pieces in `z`.


def _linear(sketch, x):
    sign = sketch.pick(1, -1)
    return f"{sign} * (z @ x)", cp.vstack([sign * x]), cp.Constant(np.zeros(1))


def _newsvendor(sketch, x):
    items = min(x.size, 2)
    short, left = sketch.uniform(1, 4, items), sketch.uniform(0.2, 1.5, items)
    loss = f"sum(max({text(short)} * (z - x)[:{items}], {text(left)} * (x - z)[:{items}]))"
    slopes = np.zeros((2**items, x.size))
    slopes[:, :items] = np.where(np.indices([2] * items).reshape(items, -1).T, short, -left)
    return loss, cp.Constant(slopes), -slopes @ x


def _pieces(sketch, x):
    count, size = sketch.count(2, 3), x.size
    mixing = sketch.normal(count, size, size) * sketch.pick(0, 0.5, 0.5)
    slopes, prices, constants = sketch.normal(count, size), sketch.normal(count, size), sketch.normal(count)
    pieces = [
        f"({text(m)} @ x + {text(a)}) @ z + {text(c)} @ x + {text(d)}"
        if m.any()
        else f"{text(a)} @ z + {text(c)} @ x + {text(d)}"
        for m, a, c, d in zip(mixing, slopes, prices, constants, strict=True)
    ]
    moved = cp.reshape(mixing.reshape(-1, size) @ x, (count, size), order="C")
    return f"max({', '.join(pieces)})", moved + slopes, prices @ x + constants
