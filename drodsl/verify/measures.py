"""Each measure of values that have weights, from its definition. The samples are along the last axis."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from drodsl.base.arrays import Floats
from drodsl.base.parts import Parts
from drodsl.base.tolerances import EPSILON
from drodsl.ir.expressions import Measure, RiskTerm

BY_RANKS = frozenset({Measure.CVAR, Measure.QUANTILE})
_DIGITS = (13, 13, 13, 13, 12)  # of a float's 64 bits, how many each pass finds
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class Weighted:
    """One part's values. Its weights are its shares of the whole."""

    values: Floats
    weights: Floats


def measure_of(term: RiskTerm, values: Floats, weights: Floats) -> Floats:
    """The measure, without the term's weight. A value is 0 where its sample has no weight."""
    with np.errstate(all="ignore"):  # callers check that results are finite
        match term.measure:
            case Measure.CVAR:
                found = tail_mean(values, weights, 1 - term.level)
            case Measure.QUANTILE:
                found = _quantile(values[..., weights > 0], weights[weights > 0], term.level)
            case Measure.MINIMUM:
                found = values[..., weights > 0].min(axis=-1)
            case Measure.MAXIMUM:
                found = values[..., weights > 0].max(axis=-1)
            case Measure.VARIANCE:
                found = centred(values, weights) ** 2 @ weights
            case Measure.DEVIATION:
                found = np.sqrt(centred(values, weights) ** 2 @ weights)
            case Measure.ROOT_MEAN_SQUARE:
                found = np.sqrt(values**2 @ weights)
            case Measure.COVARIANCE:
                scaled = centred(values, weights) * np.sqrt(weights)
                found = scaled @ scaled.T
            case Measure.ENTROPIC:
                top = (held := values[..., weights > 0]).max(axis=-1)
                found = top + np.log(np.exp(held - top[..., None]) @ weights[weights > 0])
            case _:
                found = values @ weights
    return np.asarray(found)


def centred(values: Floats, weights: Floats) -> Floats:
    """The values less their mean. One sample is taken off first, so that equal values give exact zeros."""
    moves = values - values[..., [np.argmax(weights)]]
    moves -= (moves @ weights)[..., None]
    return np.asarray(moves)


def _quantile(values: Floats, weights: Floats, level: float) -> Floats:
    """Weights that add up to the level but for round-off reach it, as 19 of 20 do 0.95."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order], axis=-1)
    short = (reached < level * reached[..., -1:] * (1 - weights.size * EPSILON)).sum(axis=-1, keepdims=True)
    found = np.take_along_axis(values, np.take_along_axis(order, short, -1), -1)[..., 0]
    return np.where(np.isnan(values).any(axis=-1), np.nan, found)


def tail_mean(values: Floats, weights: Floats, share: float) -> Floats:
    """The mean of the largest values along the last axis, over that share of the weight.

    A share of 0 gives the limit, which is the largest value that has weight.
    """
    if share == 0:
        return np.asarray(values[..., weights > 0].max(axis=-1))
    order = np.argsort(-values)
    taken = np.diff(np.minimum(np.cumsum(weights[order], axis=-1), share), prepend=0)
    return np.asarray((taken * np.take_along_axis(values, order, axis=-1)).sum(axis=-1) / share)


def measure_over(term: RiskTerm, parts: Parts[Weighted]) -> Floats:
    """`measure_of` all the parts' values together."""
    with np.errstate(all="ignore"):  # callers check that results are finite
        match term.measure:
            case Measure.CVAR if term.level == 1:
                return measure_over(replace(term, measure=Measure.MAXIMUM), parts)
            case Measure.CVAR:
                edge = _counted_quantile(parts, term.level)
                return np.asarray(edge + parts.total(_excess, edge) / (1 - term.level))
            case Measure.QUANTILE:
                return _counted_quantile(parts, term.level)
            case Measure.DEVIATION:
                return np.sqrt(measure_over(replace(term, measure=Measure.VARIANCE), parts))
            case Measure.VARIANCE | Measure.COVARIANCE:  # that within the parts, and that between them
                masses, within, origins, shifts = _stacked(parts.map(_spread, term))
                between = measure_of(term, origins - origins[..., :1] + shifts, masses)
                return np.asarray(within @ masses + between)
        masses, values = _stacked(parts.map(_own, term))  # any other is the same measure of the parts' own
        return measure_of(term, values, masses)


def _stacked(results: list[tuple[Floats, ...]]) -> list[Floats]:
    return [np.stack(each, axis=-1) for each in zip(*filter(None, results), strict=True)]


def _own(part: Weighted, term: RiskTerm) -> tuple[Floats, ...]:
    """The part's weight and its measure, or nothing if it has no weight."""
    mass = part.weights.sum()
    return (np.asarray(mass), measure_of(term, part.values, part.weights / mass)) if mass else ()


def _spread(part: Weighted, term: RiskTerm) -> tuple[Floats, ...]:
    """`_own`, then the mean as a sample and the way from there, so that a large offset costs no digits."""
    if not (own := _own(part, term)):
        return ()
    origin = part.values[..., np.argmax(part.weights)].copy()
    with np.errstate(all="ignore"):
        return *own, origin, (part.values - origin[..., None]) @ part.weights / own[0]


def _excess(part: Weighted, edge: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.maximum(part.values - edge[..., None], 0) @ part.weights)


def _counted_quantile(parts: Parts[Weighted], level: float) -> Floats:
    """Each pass weighs the values by their next few bits, and so finds those bits of the quantile."""
    found, below, unknown = np.zeros((), np.uint64), np.zeros(1), 64
    for digits in _DIGITS:
        masses, count, is_nan = parts.total(_by_digits, found, unknown, digits)
        reached = below + masses.cumsum(axis=-1)
        if unknown == 64:
            needed = level * reached[..., -1:] * (1 - count * EPSILON)
        # The passes round their sums differently, so the last bin with weight is always enough.
        digit = ((masses > 0) & (reached >= np.minimum(needed, reached[..., -1:]))).argmax(axis=-1)
        below = np.take_along_axis(reached - masses, digit[..., None], -1)
        found, unknown = np.asarray(found << np.uint64(digits) | digit.astype(np.uint64)), unknown - digits
    return np.where(is_nan, np.nan, np.where(found & _SIGN, found ^ _SIGN, ~found).view(float))


def _by_digits(
    part: Weighted, found: NDArray[np.uint64], unknown: int, digits: int
) -> tuple[Floats, int, NDArray[np.bool_]]:
    """The weight by the next digits, of the values that begin as found. Then the count, and any NaN."""
    shape, weights = part.values.shape[:-1], part.weights
    masses = np.zeros((*shape, 1 << digits))
    for entry in np.ndindex(shape):
        bits = (part.values[entry] + 0.0).view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # which are ordered as the values are
        rows = slice(None) if unknown == 64 else keys >> np.uint64(unknown) == found[entry]
        bins = (keys[rows] >> np.uint64(unknown - digits)).astype(np.intp) & (1 << digits) - 1
        masses[entry] = np.bincount(bins, weights[rows], 1 << digits)
    return masses, int(np.count_nonzero(weights)), np.asarray(np.isnan(part.values).any(axis=-1))
