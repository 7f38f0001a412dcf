"""The distribution of a sum, product, maximum or minimum of two independent values.

Probabilities are only ever multiplied and added, never subtracted, so the smallest keep all their digits.
"""

from typing import NamedTuple

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import EPSILON

MOST_PLACES = 12
_FLOPS_PER_PAIR = 200  # a dense convolution does about this many in the time that it takes to sort a pair in


class Law(NamedTuple):
    values: Floats
    probabilities: Floats


def decimal_places(values: Floats) -> Ints:
    """How many each number has, give or take round-off; more than MOST_PLACES if it is no short decimal."""
    places = np.full(values.shape, MOST_PLACES + 1)
    with np.errstate(all="ignore"):
        for count in range(MOST_PLACES, -1, -1):
            places[np.abs(values.round(count) - values) <= 2 * EPSILON * np.abs(values)] = count
    return places


def merged(values: Floats, probabilities: Floats) -> Law:
    """Sorted, with one entry for values that differ by round-off alone."""
    order = np.argsort(values, kind="stable")
    order = order[probabilities[order] > 0]
    values = values[order]
    first = np.flatnonzero(np.r_[True, np.diff(values) > 2 * EPSILON * np.abs(values[1:])])
    return Law(values[first], np.add.reduceat(probabilities[order], first))


def paired(operation: np.ufunc, a: Law, b: Law, places: int) -> Law | None:
    """The law of the operation, from every pair of values. None if there are too many pairs."""
    if a.values.size * b.values.size > limits.CONVOLUTION_PAIRS:
        return None
    values = operation.outer(a.values, b.values).ravel()
    return merged(on_grid(values, places), np.outer(a.probabilities, b.probabilities).ravel())


def on_grid(values: Floats, places: int) -> Floats:
    """Removes the round-off from values that are known to have at most that many decimal places."""
    if places > MOST_PLACES or not np.abs(values).max() * 10.0**places < 2**50:
        return values
    return values.round(places)


def total(a: Law, b: Law, places: int) -> Law | None:
    """The law of a + b, by convolution on a common grid where that is quicker than pairing values."""
    scale = 10.0**places
    if places > MOST_PLACES or (np.abs(a.values).max() + np.abs(b.values).max()) * scale >= 2**50:
        return paired(np.add, a, b, places)
    ticks = [np.rint(law.values * scale).astype(np.int64) for law in (a, b)]
    offsets = [each - each[0] for each in ticks]
    step = int(np.gcd.reduce(np.concatenate(offsets))) or 1
    lengths = [int(each[-1]) // step + 1 for each in offsets]
    pairs = min(a.values.size * b.values.size, limits.CONVOLUTION_PAIRS)
    if lengths[0] * lengths[1] > _FLOPS_PER_PAIR * pairs or sum(lengths) > limits.CONVOLUTION_PAIRS:
        return paired(np.add, a, b, places)
    sums = np.convolve(
        np.bincount(offsets[0] // step, a.probabilities), np.bincount(offsets[1] // step, b.probabilities)
    )
    held = np.flatnonzero(sums)
    return Law((ticks[0][0] + ticks[1][0] + step * held) / scale, np.asarray(sums[held], dtype=float))


def largest(a: Law, b: Law) -> Law:
    """The law of max(a, b): it is a's value where b is no larger, and b's where a is smaller."""
    b_at_most = np.r_[0, np.cumsum(b.probabilities)][np.searchsorted(b.values, a.values, "right")]
    a_below = np.r_[0, np.cumsum(a.probabilities)][np.searchsorted(a.values, b.values, "left")]
    return merged(np.r_[a.values, b.values], np.r_[a.probabilities * b_at_most, b.probabilities * a_below])


def least(a: Law, b: Law) -> Law:
    return _negated(largest(_negated(a), _negated(b)))


def _negated(law: Law) -> Law:
    return Law(0.0 - law.values[::-1], law.probabilities[::-1])
