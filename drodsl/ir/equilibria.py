"""The predictor's side of one sample's game: a mixture p that attains min_p max_c (L'p + f)_c.

The potentials f have a row for each class and a column for each sample, and so has p for each prediction.
"""

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, ROUND_OFF

_CELLS_AT_ONCE = 2**17
# In a tableau whose entries start between 1 and 4.
_LEAST_GAIN, _LEAST_PIVOT = ROUND_OFF / 4, 16 * CLEAR_OF_ROUND_OFF
_MOST_PIVOTS = 50  # for each row and column


def of_zero_one(potentials: Floats) -> Floats:
    """p_c = max(0, f_c + 1 - v): the projection of f on the simplex."""
    lowered = potentials - potentials.max(axis=0)
    sums = np.cumsum(-np.sort(-lowered, axis=0), axis=0)
    level = ((sums - 1) / np.arange(1, len(sums) + 1)[:, None]).max(axis=0)
    amounts = np.maximum(lowered - level, 0)
    chances: Floats = amounts / amounts.sum(axis=0)
    return chances


def on_a_line(ranks: Floats, potentials: Floats) -> Floats:
    """The mixture for L = |rank - rank'|. The game fixes the mean rank, whose two neighbours share it."""
    lowered, column = potentials - potentials.max(axis=0), ranks[:, None]
    mean = ((lowered + column).max(axis=0) - (lowered - column).max(axis=0)) / 2
    order = np.argsort(ranks)
    place = np.interp(mean, ranks[order], np.arange(ranks.size))
    chances: Floats = np.maximum(1 - np.abs(place - np.argsort(order)[:, None]), 0)
    return chances


def by_simplex(costs: Floats, potentials: Floats) -> Floats:
    """For any L. With payoffs A > 0, p is proportional to the u >= 0 of largest sum with A'u <= 1."""
    spread = float(np.ptp(costs)) or 1.0
    # A class whose potential lags by more than the costs' spread is never the adversary's choice.
    lowered = np.maximum((potentials - potentials.max(axis=0)) / spread, -2).T
    base, step = 3 + (costs.T - costs.min()) / spread, max(_CELLS_AT_ONCE // costs.size, 1)
    parts = [_packed(base + lowered[at : at + step, :, None]) for at in range(0, len(lowered), step)]
    amounts = np.maximum(np.concatenate(parts), 0).T
    chances: Floats = amounts / amounts.sum(axis=0)
    return chances


def _packed(payoffs: Floats) -> Floats:
    """The simplex method on all the samples' condensed tableaus at once."""
    count, rows, columns = payoffs.shape
    tableau = np.ones((count, rows + 1, columns + 1))
    tableau[:, :-1, :-1], tableau[:, -1, :-1], tableau[:, -1, -1] = payoffs, -1, 0
    # The variable in each column and in each row: first the u, then the slacks.
    outside = np.tile(np.arange(columns), (count, 1))
    inside = np.tile(np.arange(columns, columns + rows), (count, 1))
    samples, values = np.arange(count), np.zeros((count, columns + rows))
    for pivots in range(_MOST_PIVOTS * (rows + columns)):
        gains = tableau[:, -1, :-1] < -_LEAST_GAIN
        if (is_done := ~gains.any(axis=1)).any():
            values[samples[is_done, None], inside[is_done]] = tableau[is_done, :-1, -1]
            left = np.flatnonzero(~is_done)
            tableau, samples, gains = tableau[left], samples[left], gains[left]
            outside, inside = outside[left], inside[left]
        if not samples.size:
            break
        # The steepest column at first; then Bland's rule, which cannot cycle.
        merits = tableau[:, -1, :-1] if pivots < rows + columns else outside
        at, entering = np.arange(samples.size), np.where(gains, merits, np.inf).argmin(axis=1)
        column = tableau[at, :, entering]
        room, rates = np.maximum(tableau[:, :-1, -1], 0), column[:, :-1]
        ratios = np.where(rates > _LEAST_PIVOT, room / np.maximum(rates, _LEAST_PIVOT), np.inf)
        leaving = np.where(ratios <= ratios.min(axis=1, keepdims=True), inside, np.inf).argmin(axis=1)
        pivot = column[at, leaving][:, None]
        tableau[at, :, entering] = 0
        tableau[at, leaving, entering] = 1
        row = tableau[at, leaving] / pivot
        tableau -= column[:, :, None] * row[:, None, :]
        tableau[at, leaving] = row
        inside[at, leaving], outside[at, entering] = outside[at, entering], inside[at, leaving]
    values[samples[:, None], inside] = tableau[:, :-1, -1]
    return values[:, :columns]
