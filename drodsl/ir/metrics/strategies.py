"""Mixtures of label vectors by their marginals, and each player's best response to the other's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.ir.metrics.tables import Tables


@dataclass(frozen=True, eq=False)
class Strategy:
    """joint[i, j] = Pr(row i is positive and counts[j] rows are), and mass[j] = Pr(counts[j] rows are).

    These range over 0 <= joint[i, j] <= mass[j], sum_i joint[i, j] = counts[j] mass[j], sum(mass) = 1.
    """

    counts: Ints
    joint: Floats
    mass: Floats

    @staticmethod
    def nearby(counts: Ints, joint: Floats, mass: Floats) -> Strategy:
        """A true mixture close to a solver's figures, so that a bound drawn from it holds."""
        mass = np.maximum(mass, 0)
        shares = np.clip(joint / np.where(mass > 0, mass, 1), 0, 1)
        lacking = counts - shares.sum(axis=0)
        room = np.where(lacking > 0, 1 - shares, shares)
        free = room.sum(axis=0)
        shares = shares + room * np.divide(lacking, free, out=np.zeros_like(free), where=free > 0)
        return Strategy(counts, shares * (mass / mass.sum()), mass / mass.sum())

    @property
    def chances(self) -> Floats:
        """The chance that each row is positive."""
        return np.asarray(self.joint.sum(axis=1).clip(0, 1))

    def vectors(self) -> tuple[Bools, Floats]:
        """Label vectors, one a row, and their probabilities: a mixture with these marginals.

        Systematic sampling: lay the rows' shares end to end, and pick those under a comb of spacing 1.
        """
        found, weights = [], []
        for at in np.flatnonzero(self.mass):
            ends = np.r_[0, np.cumsum(self.joint[:, at] / self.mass[at])]
            cuts = np.unique(np.r_[np.round(ends, 9) % 1, 1].round(9))
            teeth = np.floor(ends - (cuts[:-1, None] + cuts[1:, None]) / 2)
            found.append(np.diff(teeth, axis=1) > 0)
            weights.append(self.mass[at] * np.diff(cuts))
        return np.concatenate(found), np.concatenate(weights)


def evened(values: Floats, potentials: Floats) -> Floats:
    """The mean over the rows of equal potential, for falling potentials. It makes no strategy worse."""
    starts = np.flatnonzero(np.diff(potentials, prepend=np.inf))
    if starts.size == potentials.size:
        return values
    lengths = np.diff(starts, append=potentials.size)
    return np.repeat(np.add.reduceat(values, starts) / lengths[:, None], lengths, axis=0)


def best_metric(tables: Tables, adversary: Strategy) -> float:
    """The highest mean of the metric that any prediction has against these labels."""
    gains = _largest_sums(adversary.joint @ tables.slope.T, tables.counts)
    return float((gains + tables.level @ adversary.mass).max())


def worst_payoffs(tables: Tables, predictor: Strategy, potentials: Floats) -> Floats:
    """For each count, the least E[metric] - potentials @ z over the label vectors z with that count."""
    gains = _largest_sums(potentials[:, None] - predictor.joint @ tables.slope, np.arange(tables.size + 1))
    return np.asarray(predictor.mass @ tables.level - gains)


def _largest_sums(values: Floats, counts: Ints) -> Floats:
    """The sum of each column's counts[j] largest entries."""
    sums = np.cumsum(np.sort(values, axis=0)[::-1], axis=0)
    return np.where(counts > 0, sums[counts - 1, np.arange(counts.size)], 0.0)
