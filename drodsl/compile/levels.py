"""When a sum of weights is within a level: up to round-off, and no more."""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import TIE

SUM_ROUND_OFF = 8 * TIE  # of weights that were each divided by their total


@dataclass(frozen=True, order=True)
class Level:
    share: float
    terms: float  # the size of the numbers that it came from, such as the 1 and the 0.9 of 1 - 0.9

    @property
    def limit(self) -> float:
        """The largest sum that meets it. At a level of 0 no weight is small enough."""
        return self.share and self.share * (1 + SUM_ROUND_OFF) + TIE * self.terms


def running_sums(weights: Floats) -> Floats:
    """Cumulative sums along the last axis, with each addition's round-off added back."""
    sums = np.cumsum(weights, axis=-1)
    before = np.concatenate([0 * sums[..., :1], sums[..., :-1]], axis=-1)
    added = sums - before
    return np.asarray(sums + np.cumsum((before - (sums - added)) + (weights - added), axis=-1))
