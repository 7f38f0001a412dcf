"""A smaller game, on a few of the rows: each other row is shared between the two knots around its potential.

The adversary's chance of a positive label is a staircase in the potential, mostly of a few steps. Strategies
on the knots are interpolated to all rows. That costs the predictor nothing, since potentials are interpolated
exactly. It costs the adversary only between knots whose chances differ, so knots are added there.
"""

from __future__ import annotations

import numpy as np

from drodsl.base.arrays import Floats, Ints

_FIRST = 4  # the number of intervals to start with
FEW = 32  # rows, which are quicker all taken as knots
_SPLIT = 0.1  # of the largest loss: intervals that lose more are split


class Knots:
    """Knots among falling potentials. Rows of equal potential are one case; `at` counts distinct ones."""

    def __init__(self, potentials: Floats, at: Ints | None = None) -> None:
        self._rows, distinct = potentials, np.unique(potentials)[::-1]
        self.at = (
            _spaced(0, distinct.size - 1, _FIRST if potentials.size > FEW else FEW) if at is None else at
        )
        self.potentials = distinct[self.at]
        self.shares = self.interpolation(potentials)
        self.weights = self.shares.sum(axis=0)  # how many rows each knot stands for; at least its own

    def interpolation(self, potentials: Floats) -> Floats:
        """The shares of interpolation: a row for each of these potentials, and a column for each knot."""
        above = np.searchsorted(-self.potentials, -potentials, side="right") - 1
        width = np.append(-np.diff(self.potentials), 1)[above]
        places = above + (self.potentials[above] - potentials) / width
        return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(self.at.size)), 0))

    def losses(self, chances: Floats) -> Floats:
        """What interpolating these chances takes from the adversary's potentials @ z, in each interval."""
        shared = np.einsum("ij,ij->j", self.shares[:, :-1], self.shares[:, 1:])
        return np.asarray(shared * np.maximum(np.diff(self.potentials) * np.diff(chances), 0))

    def refined(self, losses: Floats, parts: int) -> Knots:
        """The knots with each interval that loses much split into that many parts."""
        wide = np.flatnonzero(losses >= _SPLIT * losses.max())
        return Knots(self._rows, np.union1d(self.at, _spaced(self.at[wide], self.at[wide + 1], parts)))


def _spaced(first: Ints | int, last: Ints | int, parts: int) -> Ints:
    return np.unique(np.linspace(first, last, parts + 1).round().astype(np.intp))
