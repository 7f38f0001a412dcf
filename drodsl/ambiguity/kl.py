"""Weights q on the samples with sum q log(q / p) <= radius.

sup E[loss] = min over eta and lambda >= 0 of
    eta + lambda (radius - 1) + mean lambda exp((loss_i - eta) / lambda)
"""

from functools import partial

import numpy as np

from drodsl.ambiguity import reweighting
from drodsl.base.arrays import Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, EPSILON, SOLVER_GAP
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Dual, single_member
from drodsl.ir.expressions import Risk
from drodsl.ir.set_options import Ball
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.case import Case


def dualise(context: Context, risk: Risk) -> Dual:
    radius = Ball.of(risk).radius
    if radius < EPSILON**2:  # the mean then rises by sqrt(2 radius) deviations, which is round-off
        return single_member(context, risk)
    weighing = reweighting.Reweighting(context, risk)
    if radius >= -np.log(weighing.least_weight):
        return weighing.largest_loss(overshoot)
    # No q / p is farther from 1 than `sway`, and then KL is at most (1 + sway / 2) chi2 / 2. That chi2
    # ball lies inside this one, and falls short of it by about sway sqrt(2 radius) / 4 deviations.
    sway = float(np.sqrt(2 * radius / weighing.least_weight))
    if sway <= 0.1 and sway * np.sqrt(2 * radius) / 4 <= SOLVER_GAP:
        return weighing.near_mean(2 * radius / (1 + sway / 2), overshoot, partial(_price_near_mean, radius))
    level, price = weighing.shared("level"), context.place("").nonnegative("radius_price")
    value = level + radius * price
    for group, loss in weighing.losses.items():
        place = context.place("tilt_bound", group)
        tilt = place.variables("tilt", 1)  # beyond the price, which a small radius makes far larger
        family = place.constrain(Affine.stack([loss - level, price, price + tilt]), Cone.EXPONENTIAL, 3)
        weighing.weigh(group, family, -1)
        value += context.mean(tilt, group)
    return weighing.dual(value, overshoot, price)


def _price_near_mean(radius: float, losses: Floats, weights: Floats) -> float:
    """The worst case rises by sqrt(2 radius variance) + radius (third moment) / (3 variance)."""
    deviations = losses - weights @ losses
    variance, third = float(weights @ deviations**2), float(weights @ deviations**3)
    return float(np.sqrt(variance / (2 * radius))) + third / (3 * variance) if variance else 0.0


def upper_bound(case: Case, losses: Floats, weights: Floats) -> float:
    """min over lambda of lambda radius + lambda log mean exp(loss / lambda)."""
    from scipy.optimize import minimize_scalar

    radius, top, spread = Ball.of(case.risk).radius, float(losses.max()), float(np.ptp(losses))
    if radius == 0 or spread == 0:
        return float(weights @ losses)

    def bound(logarithm: float) -> float:
        price = spread * np.exp(logarithm)
        shortfall = weights @ np.expm1((losses - top) / price)
        tilted = np.log1p(shortfall) if shortfall > -0.5 else np.log(weights @ np.exp((losses - top) / price))
        return float(price * (radius + tilted))

    return top + min(
        0.0, float(minimize_scalar(bound, bounds=(-35, 35), options={"xatol": CLEAR_OF_ROUND_OFF}).fun)
    )


def overshoot(case: Case, q: Floats, p: Floats) -> float:
    held = (q > 0) & (p > 0)
    return reweighting.beyond(float(q[held] @ np.log(q[held] / p[held])), Ball.of(case.risk).radius)


KIND = reweighting.kind(
    "kl",
    Ball,
    dualise,
    upper_bound,
    overshoot,
    condition="the sum of new times log(new / old) is at most {radius}",
)
