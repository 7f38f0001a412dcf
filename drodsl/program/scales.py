"""Scales for the variables that bring as many of a program's terms as possible to the size of their rows.

This is geometric scaling, fitted to the logarithms of the terms. The fit minimises absolute errors, so a few
terms of a very different size, such as a far bound or what round-off left of a difference, are ignored.
"""

from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.least_squares import SaddlePoint, by_gradients
from drodsl.program.template import Template

MANY_TERMS = 100_000  # beyond this, a factorisation may cost more than solving the program

_HEADROOM = 1e3  # how far a term that only loosens a row may outweigh the others
_ROUNDS, _LARGE_ROUNDS = 12, 4
_SMALLEST_ERROR = 2.0  # bits; smaller errors are fitted by least squares
_CONVERGED = 0.1  # bits
_PULL = 1e-6  # towards the units that the model is written in, where nothing else decides


def estimate(t: Template) -> Floats:
    """The unknowns are the logarithms of the scales and of row sizes."""
    objective = t.program.objective.where(t.program.objective.slot > 0)
    slots, whole = t.is_price.size, np.flatnonzero(t.is_integer)
    # The objective is one more group of rows. An integer variable is also compared with the constant 1.
    slot, count = np.r_[t.slot, objective.slot, whole], t.slot.size + objective.slot.size + whole.size
    beside = np.r_[slots + t.group, np.full(objective.slot.size, slots + t.count), 0 * whole]
    bits = np.log2(np.r_[t.size, np.abs(objective.value), np.ones(whole.size)])
    entries = np.arange(count)
    design = sparse.csr_array(
        (np.repeat([1.0, -1.0], count), (np.r_[entries, entries], np.r_[slot, beside])),
        (count, slots + t.count + 1),
    )
    logarithms = _least_penalty(design @ _ties(t), bits, *_penalties(t, objective.slot))
    scales = np.exp2(logarithms[:slots])
    # A far side of a support has a large coefficient, and so a multiplier that is small or zero.
    ceiling = t.implied(
        t.largest(scales, ~t.is_priced), t.is_priced & _in_loss_row(t) & ~t.relaxes, np.minimum
    )
    return np.where(ceiling > 0, np.minimum(scales, _HEADROOM * ceiling), scales)


def _least_penalty(design: Any, bits: Floats, too_large: Floats, too_small: Floats) -> Floats:
    """The x that makes the errors bits + design @ x cheapest, by iteratively reweighted least squares."""
    weights, solution = np.minimum(too_large, too_small), np.full(design.shape[1], np.inf)
    system = None if bits.size > MANY_TERMS else SaddlePoint(design, _PULL)
    for _ in range(_ROUNDS if system else _LARGE_ROUNDS):
        last = solution
        if system is None:
            solution = by_gradients(design, -bits, weights, _PULL, np.where(np.isinf(last), 0, last))
        else:
            system.factor(1 / weights)
            solution = system.solve(-bits)
        if np.abs(solution - last).max() < _CONVERGED:
            break
        errors = bits + design @ solution
        weights = np.where(errors > 0, too_large, too_small) / np.maximum(np.abs(errors), _SMALLEST_ERROR)
    return solution


def _ties(t: Template) -> sparse.csr_array:
    """The constant and a softplus's rows keep size 1, and a triple's last size follows from the others."""
    slots = t.is_price.size
    is_free = np.r_[False, np.ones(slots - 1, dtype=bool), ~t.is_unscaled, True]
    a, b, u = slots + t.triples.T
    is_free[u] = False
    free = np.flatnonzero(is_free)
    values = np.r_[np.ones(free.size), t.exponents, 1 - t.exponents]
    return sparse.csr_array((values, (np.r_[free, u, u], np.r_[free, a, b])), (is_free.size, is_free.size))


def _penalties(t: Template, costs: Ints) -> tuple[Floats, Floats]:
    """The cost of each bit by which a term exceeds the size of its row, and by which it falls short."""
    is_charge, is_bound = t.is_priced & _in_loss_row(t), t.is_constant & t.in_bound
    per_bound = 1 / max(is_bound.sum(), 1)  # so that many bounds do not outvote the rest
    kinds = [
        (is_bound & t.relaxes, 0.02 * per_bound, 0.5),  # a bound may be far, but a near one holds
        (is_bound, 1.0, 0.05 * per_bound),  # a floor may be tiny, but a high one holds
        (t.is_constant & t.relaxes, 0.02, 0.5),
        (is_charge & t.relaxes, 0.02, 0.6),  # a price must be able to outweigh the loss
        (_is_big_m(t), 0.02, 0.02),
        (is_charge, 0.02, 0.02),  # a side of a support may be at any distance
    ]
    integers = int(t.is_integer.sum())
    among, too_large, too_small = zip(*kinds, strict=True)
    return (
        np.r_[np.select(among, too_large, 1.0), np.ones(costs.size), np.full(integers, 0.02)],
        np.r_[np.select(among, too_small, 0.3), np.where(t.is_price[costs], 0.05, 0.15), np.ones(integers)],
    )


def noticeable(t: Template, scales: Floats) -> Floats:
    """Each scale, raised until its variable matters in the objective or in a row that it shares."""
    least = t.implied(group_sizes(t, scales), ~t.in_bound, np.minimum)
    terms = t.program.objective.where(t.program.objective.slot > 0)
    by_cost = objective_scale(t, scales) / np.abs(terms.value)
    least[terms.slot] = np.where(least[terms.slot] > 0, np.minimum(least[terms.slot], by_cost), by_cost)
    least[0] = 1
    return np.maximum(scales, np.minimum(least, _extent(t)))


def group_sizes(t: Template, scales: Floats) -> Floats:
    """What to divide each group of rows by. A term that only loosens a row does not set its scale."""
    loosens = (t.relaxes & (t.is_constant | t.is_priced)) | (t.is_priced & _in_loss_row(t))
    counts = ~_is_big_m(t) | (t.counted(~_is_big_m(t)) == 0) | t.in_bound
    whole, firm = t.largest(scales, counts), t.largest(scales, counts & ~loosens)
    sizes = t.balanced(np.where(firm > 0, np.maximum(firm, whole / _HEADROOM), whole))
    return np.where(sizes > 0, sizes, 1.0)


def objective_scale(t: Template, scales: Floats) -> float:
    """The losses set it where there are any: a penalty's or a multiplier's size is less sure."""
    terms = t.program.objective
    sizes, is_plain = np.abs(terms.value) * scales[terms.slot], (terms.slot > 0) & ~t.is_price[terms.slot]
    for among in (is_plain & (t.program.slot_blocks[terms.slot] >= 0), is_plain, terms.slot > 0):
        if among.any():
            return float(max(sizes[among].max(), sizes[terms.slot > 0].max() / _HEADROOM))
    return 1.0


def _extent(t: Template) -> Floats:
    """The largest size that each slot's own bounds allow."""
    constants = t.largest(np.ones(t.is_price.size), t.is_constant & t.in_bound)
    sides = [t.in_bound & ~t.is_constant & side for side in (t.relaxes, ~t.relaxes)]
    is_closed = np.logical_and(*(np.bincount(t.slot, side, t.is_price.size) for side in sides))
    extent = t.implied(constants, t.in_bound, np.maximum)
    return np.where(is_closed & (extent > 0), extent, np.inf)


def _is_big_m(t: Template) -> Bools:
    """The terms of the samples' own binaries, and the constants that those switch off."""
    is_binary = t.is_integer[t.slot] & (t.program.slot_blocks[t.slot] >= 0)
    return np.asarray(is_binary | (t.is_constant & (t.counted(is_binary) > 0)))


def _in_loss_row(t: Template) -> Bools:
    """The terms of rows with an auxiliary variable, which rows that only bound slopes do not have."""
    return t.counted(~(t.is_constant | t.is_priced | t.is_decision[t.slot])) > 0
