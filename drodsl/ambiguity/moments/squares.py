"""A sum of squared errors: E (a . x + b)^2 = (a . mean + b)^2 + a' covariance a."""

from __future__ import annotations

import numpy as np

from drodsl.ambiguity.moments.forms import at_centre, each_times, gradients
from drodsl.ambiguity.pairs import mismatch
from drodsl.compile.context import Context
from drodsl.compile.kinks import FIRST_KINK
from drodsl.compile.pieces import Loss
from drodsl.compile.set_kind import Adversary, Dual
from drodsl.data.distribution import Distribution
from drodsl.ir.atoms import SQUARE
from drodsl.ir.expressions import Risk
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.moments_options import Moments


def dualise(context: Context, risk: Risk, moments: Moments, loss: Loss) -> Dual:
    _require_squares(risk, moments, loss)
    assert moments.factor is not None
    factor, centre = moments.factor, moments.centre
    context.reductions["squared error"] = "its mean depends on the mean and the covariance alone"
    is_square = loss.terms.slot >= FIRST_KINK
    squares = loss.terms.where(is_square)
    errors = Affine.stack([loss.scope.kinks[slot - FIRST_KINK].argument for slot in squares.slot.tolist()])
    errors = errors * np.sqrt(squares.value)
    levels = at_centre(context, centre, moments.spread, Affine.stack([loss.terms.where(~is_square), errors]))
    place = context.place("mean_square_epigraph")
    above = place.variables("mean_square", 1)
    spreads = each_times(gradients(errors, centre.size), factor)
    rows = Affine.stack([above, Affine.constant(1), levels.take(1 + np.arange(errors.size)), spreads])
    place.constrain(rows, Cone.ROTATED, rows.size)

    def adversary(*_: object) -> Adversary:
        moves = np.sqrt(factor.shape[1]) * np.r_[factor.T, -factor.T]
        return Adversary(Distribution(np.full(len(moves), 1 / len(moves)), None, centre + moves))

    return Dual(above + levels.take([0]), adversary, lambda _: moments)


def _require_squares(risk: Risk, moments: Moments, loss: Loss) -> None:
    others = [atom for atom in loss.smooth_atoms if atom.atom is not SQUARE]
    culprit = (others or loss.smooth_atoms)[0]
    if others:
        label = f"the random values move inside this `{culprit.atom.name}`"
    elif not all(kink.is_smooth and not loss.kinks(kink.argument) for kink in loss.kinks()):
        label = "this square is combined with a maximum, an `abs`, a `CVaR` or another square"
    elif not moments.is_plain:
        label = "a square needs a fixed mean and a covariance, with no support and no bounds"
    else:
        return
    raise mismatch(risk, culprit, label)
