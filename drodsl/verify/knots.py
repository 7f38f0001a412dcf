"""A few weighted knots that stand for the losses of all the parts, under a set that shifts weight.

Each loss is spread onto the knots on either side of it, and keeps its mean. That can only raise a risk that
is convex and depends on the distribution alone. Drawing the losses between two knots together at their mean
can only lower it. So the two enclose the value, and knots are added until they are close.
"""

from collections.abc import Callable

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP
from drodsl.verify.case import Case
from drodsl.verify.measures import Weighted

_FIRST_KNOTS, _NEW_KNOTS = 2**8, 2**14  # from the pilot, and in each round
_ROUNDS = 6
_CLOSE = GAP / 100


def on_knots(
    case: Case,
    highest: Callable[[Floats, Floats], float],
    worst_weights: Callable[[Floats, Floats], Floats] | None = None,
) -> tuple[Floats, Floats]:
    """The knots and their positive weights. Both functions take such, and the first is the risk.

    If some loss is not finite, neither is the one knot.
    """
    parts = case.parts.derived(_losses)
    ends = np.concatenate(parts.map(_ends))
    low, high = float(ends.min()), float(ends.max())
    if low == high or not np.isfinite(high - low):
        return np.array([high if low == high else np.inf]), np.ones(1)
    guesses = np.quantile(case.pilot_losses(), np.linspace(0, 1, _FIRST_KNOTS), method="lower")
    knots = np.unique(np.r_[low, guesses.clip(low, high), high])
    errors = (np.diff(knots) / (high - low)) ** 2
    for _ in range(_ROUNDS):
        knots = _finer(knots, errors)
        (down, up), widths = parts.total(_spread, knots), np.diff(knots)
        weights, masses = np.r_[down, 0] + np.r_[0, up], down + up
        held, filled = weights > 0, masses > 0
        shares = np.divide(up, masses, out=np.zeros(up.size), where=filled)
        upper = highest(knots[held], weights[held])
        if upper - highest((knots[:-1] + shares * widths)[filled], masses[filled]) <= _CLOSE * abs(upper):
            break
        # Spreading costs most where the adversary's weights rise fastest.
        ratios = (knots - low) / (high - low)
        if worst_weights is not None:
            ratios[held] = worst_weights(knots[held], weights[held]) / weights[held]
        errors = down * shares * widths * np.abs(np.diff(ratios))
        if not errors.any():
            break
    return knots[held], weights[held]


def _finer(knots: Floats, errors: Floats) -> Floats:
    """Cutting an interval into n divides its error by n^2, so the best n goes with the error's cube root."""
    roots = np.cbrt(errors)
    cuts = 1 + (_NEW_KNOTS * (roots / roots.sum())).astype(np.intp)
    return np.unique(np.interp(np.arange(cuts.sum() + 1), np.r_[0, cuts.cumsum()], knots))


def _losses(case: Case) -> Weighted:
    """Sorted, so that their places among the knots are quick to find."""
    losses, weights = case.losses()[case.samples.weights > 0], case.samples.weights[case.samples.weights > 0]
    order = losses.argsort()
    return Weighted(losses[order], weights[order])


def _ends(part: Weighted) -> Floats:
    return np.concatenate([part.values[:1], part.values[-1:]])


def _spread(part: Weighted, knots: Floats) -> tuple[Floats, Floats]:
    """For each interval, the weight that goes to its lower end, and to its upper one."""
    at = knots[1:-1].searchsorted(part.values, "right")
    up = part.weights * ((part.values - knots[at]) / np.diff(knots)[at])
    lower, upper = (np.bincount(at, each, knots.size - 1).astype(float) for each in (part.weights - up, up))
    return lower, upper
