"""The highest value of each entry of an expression over a support, at fixed decisions.

Weak duality leaves a rest of each slope. Where the support is known to end, the rest is priced in full,
unless the multipliers cancel the slope to round-off. Towards an open side it must be round-off: small beside
the terms that it is the sum of.

A witness has multipliers for few rows of the support, and names the few values that it kept. Each other
value is taken to loosen each of those rows as far as its range allows, so nothing rests on its choice.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, sums_without
from drodsl.base.tolerances import GAP, ROUND_OFF
from drodsl.data.distribution import Distribution, Points
from drodsl.data.instance import Instance
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.set_options import BareSupport
from drodsl.ir.sets import Membership, Support
from drodsl.verify.case import Case
from drodsl.verify.decisions import Terms
from drodsl.verify.pieces import Linearisation, Pieces
from drodsl.verify.ranges import Geometry
from drodsl.verify.supports import faces_of

_HINTS = 8  # that are tried for each piece

_GEOMETRIES: WeakKeyDictionary[Support, tuple[Mapping[Membership, Floats], Geometry]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Witness:
    """Hints, as the rows of sparse matrices."""

    entries: Ints  # that each belongs to, ascending
    slopes: Any  # with a stored entry, which may be 0, for each value that was kept
    multipliers: Any  # by the rows of the support


def geometry_of(instance: Instance, support: Support) -> Geometry:
    """Thousands of risks and many solves may share one support, unless it has been widened meanwhile."""
    known = _GEOMETRIES.get(support)
    if known is None or (known[0] is not instance.allowances and (known[0] or instance.allowances)):
        geometry = Geometry(faces_of(instance, support), instance.samples(support.table).random.shape[1])
        known = _GEOMETRIES[support] = instance.allowances, geometry
    return known[1]


class Rows:
    """The entries of direction * risk, flattened."""

    def __init__(self, case: Case) -> None:
        self._case, self._geometry = case, geometry_of(case.instance, BareSupport.of(case.risk).support)
        self._fixed = case.at(Outcomes(self._geometry.start[None]))
        self._pieces: Pieces = Linearisation(case.loss, self._fixed, self._geometry.start).pieces(
            separately=self._geometry.is_box
        )
        self._entries = self._pieces.entries[self._pieces.addends]  # of each piece

    def upper_bounds(self, witness: Witness | None) -> Floats:
        slopes, count = self._pieces.slopes, self._entries.size
        nothing = sparse.csr_array((count, self._geometry.slack.size))
        rises = self._rises(np.arange(count), slopes, nothing)
        if witness is not None and not self._geometry.is_box:
            piece, hint = self._nearest(witness)
            multipliers = self._geometry.admissible(witness.multipliers)
            np.fmin.at(rises, piece, self._rises(piece, witness.slopes[hint], multipliers[hint]))
        return self._pieces.total(self._pieces.values + rises)

    def at(self, points: Points) -> tuple[Floats, Floats]:
        """The value of each entry at its own point, and the size of its terms there."""
        terms, values = self._pieces.slopes.tocoo(), self._pieces.values
        moves = points.at(self._entries[terms.row], terms.col) - self._geometry.start[terms.col]
        rises, sizes = (
            np.bincount(terms.row, p, values.size) for p in (terms.data * moves, abs(terms.data * moves))
        )
        return self._pieces.total(values + rises), self._pieces.total(np.abs(values) + sizes)

    def _nearest(self, witness: Witness) -> tuple[Ints, Ints]:
        """Pairs of a piece and a hint of its entry, whose slopes are close along one random direction."""
        direction = np.random.default_rng(0).uniform(1, 2, self._geometry.width)
        own, hinted = self._pieces.slopes @ direction, witness.slopes @ direction
        order = np.lexsort((np.r_[hinted, own], np.r_[witness.entries, self._entries]))
        is_hint, place = order < hinted.size, np.empty(order.size, dtype=np.intp)
        place[order] = np.cumsum(is_hint)
        first, last = (np.searchsorted(witness.entries, self._entries, side) for side in ("left", "right"))
        start = np.maximum(np.minimum(place[hinted.size :] - _HINTS // 2, last - _HINTS), first)
        piece, step = np.nonzero(np.arange(_HINTS) < (last - start)[:, None])
        return piece, order[is_hint][start[piece] + step]

    def _rises(self, pieces: Ints, kept: Any, multipliers: Any) -> Floats:
        """For each of those pieces, an upper bound on slope . (x - start) over the support."""
        geometry, slopes, count = self._geometry, self._pieces.slopes[pieces], pieces.size
        width, height = geometry.width, geometry.slack.size
        keys, positions = np.unique(np.r_[_keys(slopes), _keys(kept)], return_inverse=True)
        owner, coordinate = np.divmod(keys, width)
        rest = np.bincount(positions[: slopes.nnz], slopes.data, keys.size).astype(float)
        rises, terms = np.zeros(count), np.zeros(keys.size)
        if multipliers.nnz:
            multipliers.sort_indices()
            g, listed = multipliers.data, _keys(multipliers)
            holder, row = np.divmod(listed, height)
            # Each term of the support that has both a kept value and a multiplier.
            met = geometry.terms_of[coordinate].tocoo()
            wanted = owner[met.row] * height + met.col
            position = np.minimum(np.searchsorted(listed, wanted), listed.size - 1)
            key, term, position = (a[listed[position] == wanted] for a in (met.row, met.data - 1, position))
            pulls = g[position] * geometry.rates.data[term]
            rest += np.bincount(key, pulls, keys.size)
            terms += np.bincount(key, np.abs(pulls), keys.size)
            groups = geometry.rates.row.astype(np.intp)
            most, least = (sums_without(ends, groups, row, term, position) for ends in geometry.extremes)
            rises += np.bincount(holder, g * (geometry.slack[row] + np.where(g > 0, most, least)), count)
        lower, upper, start = (side[coordinate] for side in (*geometry.hull, geometry.start))
        rest[np.abs(rest) <= ROUND_OFF * terms] = 0
        steps = np.where(rest > 0, upper, np.where(rest < 0, lower, start)) - start
        is_open = np.isinf(steps)
        excess = np.where(is_open, np.abs(rest) - ROUND_OFF * terms, 0)
        if (suspects := np.flatnonzero(excess > 0)).size:
            sizes = self._slope_terms[self._entries[pieces[owner[suspects]]], coordinate[suspects]]
            is_open[suspects] = excess[suspects] <= ROUND_OFF * sizes
        return np.asarray(rises + np.bincount(owner, rest * np.where(is_open, 0, steps), count))

    @cached_property
    def _slope_terms(self) -> Any:
        """How steep each entry would be in each coordinate if the terms of its slope did not cancel."""
        sizes = Terms(self._case.instance, self._fixed, within_data=True)
        return Linearisation(self._case.loss, sizes, self._geometry.start, as_terms=True).slopes


def _keys(matrix: Any) -> Ints:
    """The flat position of each stored entry."""
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return np.asarray(rows * matrix.shape[1] + matrix.indices)


def upper_bound(case: Case, witness: Witness | None) -> Floats:
    return Rows(case).upper_bounds(witness).reshape(case.risk.dims)


def violation(case: Case, distribution: Distribution) -> float:
    """The most by which a point misses a condition of the support, as a share of that condition's terms."""
    points = distribution.outcomes(case.samples).random
    assert isinstance(points, np.ndarray)
    geometry = geometry_of(case.instance, BareSupport.of(case.risk).support)
    return float(np.max([abs(distribution.weights.sum() - 1), GAP * geometry.outside(points)]))
