"""Weights q on the samples with sum (q - p)^2 / p <= radius.

    sup E[loss] = min over eta of eta + sqrt(1 + radius) sqrt(mean max(0, loss_i - eta)^2)

The root is min over tau of (1 + radius) tau / 4 + mean(...) / tau, which leaves the samples unlinked.
"""

from functools import partial

import numpy as np

from drodsl.ambiguity import reweighting
from drodsl.base.arrays import Floats
from drodsl.base.tolerances import TINY
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Dual, single_member
from drodsl.ir.expressions import Risk
from drodsl.ir.set_options import Ball
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.case import Case

_SMALL = 1e-4  # below this radius the general dual starts to lose its digits


def dualise(context: Context, risk: Risk) -> Dual:
    radius = Ball.of(risk).radius
    if radius == 0:
        return single_member(context, risk)
    weighing = reweighting.Reweighting(context, risk)
    if radius >= 1 / weighing.least_weight - 1:
        return weighing.largest_loss(overshoot)
    if radius <= min(weighing.least_weight, _SMALL):
        return weighing.near_mean(radius, overshoot, partial(_price_near_mean, radius))
    level, price = weighing.shared("level"), context.place("").nonnegative("radius_price")  # tau / 4
    value = level + (1 + radius) * price
    for group in weighing.losses:
        place = context.place("excess_square_bound", group)
        excess, square = place.variables("excess", 1), place.variables("excess_square", 1)
        weighing.cap("excess_bound", group, level + excess)
        place.constrain(Affine.stack([square, 4 * price, excess]), Cone.ROTATED, 3)
        value += context.mean(square, group)
    return weighing.dual(value, overshoot, price)


def _price_near_mean(radius: float, losses: Floats, weights: Floats) -> float:
    return float(np.sqrt(weights @ (losses - weights @ losses) ** 2) / (2 * np.sqrt(radius)))


def upper_bound(case: Case, losses: Floats, weights: Floats) -> float:
    """The best eta for each number of losses above it is the mean less a multiple of their deviation."""
    radius, top = Ball.of(case.risk).radius, float(losses.max())
    plain = float(weights @ losses)
    deviation = float(np.sqrt(weights @ (losses - plain) ** 2))
    if np.sqrt(radius) * (plain - losses.min()) <= deviation:  # no weight reaches 0, and eta is far off
        return plain + float(np.sqrt(radius)) * deviation
    order = np.argsort(-losses)
    falls, mass = top - losses[order], np.cumsum(weights[order])
    mean = np.cumsum(weights[order] * falls) / mass
    variance = np.maximum(np.cumsum(weights[order] * falls**2) / mass - mean**2, 0)
    spare = np.maximum(radius * mass + (mass - mass[-1]), TINY)
    depths = np.clip(mean + np.sqrt(variance) / np.sqrt(spare), falls, np.r_[falls[1:], np.inf])
    estimates = np.sqrt((1 + radius) * mass * (variance + (depths - mean) ** 2)) - depths
    depth = depths[np.argmin(estimates)]  # top - eta
    return top + float(np.sqrt((1 + radius) * (weights[order] @ np.maximum(depth - falls, 0) ** 2)) - depth)


def overshoot(case: Case, q: Floats, p: Floats) -> float:
    return reweighting.beyond(float(((q - p)[p > 0] ** 2 / p[p > 0]).sum()), Ball.of(case.risk).radius)


KIND = reweighting.kind(
    "chi2",
    Ball,
    dualise,
    upper_bound,
    overshoot,
    condition="the sum of (new - old) squared over old is at most {radius}",
)
