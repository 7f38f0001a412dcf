"""Bounds on the means of curved functions, in a ball that moves the values.

The slacks, priced by multipliers that all samples share, are a concave function of x. For each sample and
piece it is replaced by an affine function above it, which the ball's dual adds to the piece.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.ambiguity.moments.lifting import lift, priced
from drodsl.compile.context import Context
from drodsl.data.samples import Samples
from drodsl.ir.sets import Membership
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.verify.bounds import around


class CurvedBounds:
    def __init__(self, context: Context, samples: Samples, bounds: Sequence[Membership]) -> None:
        moments = around(samples, (), bounds)
        self._centre, self._lifted = moments.centre, lift(context, moments)
        rows = self._lifted.family(in_the_mean=True)
        self._shared = priced(context.place("bound"), rows, self._lifted.slot_count, 1)

    def majorant(self, place: Place) -> tuple[Affine, Affine]:
        """A new affine function for each sample of the place: its value at the sample, and its slope."""
        lifted, width = self._lifted, self._centre.size
        rows = lifted.family(in_the_mean=False)
        total = self._shared + priced(replace(place, name="curve"), rows, lifted.slot_count, 1)
        if (above := np.arange(1 + width, lifted.slot_count)).size:
            replace(place, name="bound_balance").constrain(total.take(above), Cone.ZERO)
        slope = total.take(1 + np.arange(width)) * (1 / lifted.factor.diagonal())
        at_sample = replace(slope, feature=1 + slope.row) - slope * self._centre
        return total.take([0]) + at_sample.sum(), slope
