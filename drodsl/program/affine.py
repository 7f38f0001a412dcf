"""Bi-affine expressions as four parallel arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drodsl.base.arrays import Bools, Floats, Ints, filled, is_filled, is_rising, stable_order
from drodsl.base.provenance import Provenance, provenance_of
from drodsl.program import provenances
from drodsl.program.provenances import Provenances

_CANCELLED = 8 * np.finfo(float).eps
_ZERO, _ONE = np.zeros(1, np.intp), np.ones(1)
_FEW = 16  # a sum with this many times fewer terms than another is slipped into it
_MANY = 10_000  # terms, from which on that saves time


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector whose entry r is the sum of value * z[slot] * f[feature] over the terms with row == r.

    z holds the variables and f one sample's data. Slot 0 and feature 0 stand for the constant 1,
    so the number of samples never enters. An array whose entries are all alike may be `filled`.
    """

    size: int
    row: Ints
    slot: Ints
    feature: Ints
    value: Floats
    provenance: Provenances | None = None  # of each value, where some are made of params

    __array_ufunc__ = None  # makes `array * affine` call __rmul__

    @staticmethod
    def constant(values: ArrayLike, provenance: Provenance = ()) -> Affine:
        flat = np.asarray(values, dtype=float).ravel()
        row = np.flatnonzero(flat != 0)
        each, zeros = Provenances.of(provenance or provenance_of(values), row.size), filled(_ZERO, row.size)
        return Affine(flat.size, row, zeros, zeros, flat[row], each)

    @staticmethod
    def of_slots(slots: ArrayLike) -> Affine:
        slot = np.asarray(slots, dtype=np.intp).ravel()
        return Affine(
            slot.size, np.arange(slot.size), slot, filled(_ZERO, slot.size), filled(_ONE, slot.size)
        )

    @staticmethod
    def of_features(features: ArrayLike) -> Affine:
        unit = Affine.of_slots(features)
        return replace(unit, slot=unit.feature, feature=unit.slot)

    @staticmethod
    def stack(parts: Sequence[Affine]) -> Affine:
        """One part after the other."""
        starts = list(accumulate((part.size for part in parts), initial=0))
        rows = [part.row + start for part, start in zip(parts, starts, strict=False)]
        return _joined(int(starts[-1]), rows, parts)

    @staticmethod
    def interleave(parts: Sequence[Affine | float]) -> Affine:
        """Entry 0 of every part, then entry 1, and so on: the rows of one small cone per entry."""
        vectors = _broadcast(parts)
        stacked = Affine.stack(vectors)
        part, entry = np.divmod(stacked.row, vectors[0].size)
        return replace(stacked, row=entry * len(parts) + part)

    @staticmethod
    def total(parts: Sequence[Affine | ArrayLike]) -> Affine:
        """The entrywise sum. A part of size 1 is broadcast."""
        vectors = _broadcast(parts)
        addends = [vector for vector in vectors if vector.row.size] or vectors[:1]
        if len(addends) == 1:
            return addends[0].merged()
        large = max(addends, key=lambda vector: vector.row.size)
        others = [vector for vector in addends if vector is not large]
        rest = sum(vector.row.size for vector in addends) - large.row.size
        if large.row.size > max(_MANY, _FEW * rest) and (total := _slipped(Affine.total(others), large)):
            return total
        return _joined(addends[0].size, [vector.row for vector in addends], addends).merged()

    def where(self, keep: Bools | Ints) -> Affine:
        """The expression with only some of its terms."""
        return self._picked(keep, self.size, self.row[keep])

    def _picked(self, keep: Bools | Ints, size: int, row: Ints) -> Affine:
        """Some of the terms, put into those rows."""
        slot, feature, value = (_at(each, keep, row.size) for each in (self.slot, self.feature, self.value))
        kept = self.provenance and Provenances(
            self.provenance.kinds, _at(self.provenance.codes, keep, row.size)
        )
        return Affine(size, row, slot, feature, value, kept)

    def merged(self) -> Affine:
        """The canonical form: terms sorted, like terms added, and those that cancel dropped."""
        if is_rising(self.row) or is_rising(keys := _keys([self])[0]):
            return self if self.value.all() else self.where(self.value != 0)
        order = stable_order(keys)
        terms, is_new = self.where(order), np.ones(order.size, dtype=bool)
        row, slot, feature = terms.row, terms.slot, terms.feature
        is_new[1:] = (row[1:] != row[:-1]) | (slot[1:] != slot[:-1])
        if not is_filled(feature):
            is_new[1:] |= feature[1:] != feature[:-1]
        if is_new.all() and terms.value.all():
            return terms
        first = np.flatnonzero(is_new)
        sums = np.add.reduceat(terms.value, first)
        cancelled = np.abs(sums) <= _CANCELLED * np.maximum.reduceat(np.abs(terms.value), first)
        summed = replace(terms.where(first), value=sums)
        if terms.provenance is not None:  # kept where the terms agree on it
            least, most = (end.reduceat(terms.provenance.codes, first) for end in (np.minimum, np.maximum))
            summed = replace(summed, provenance=replace(terms.provenance, codes=least * (least == most)))
        return summed.where(~(cancelled & np.isfinite(sums)))

    @property
    def common_provenance(self) -> Provenance:
        """The provenance of all the values, if they have the same."""
        return () if self.provenance is None else self.provenance.common

    def key(self) -> bytes:
        """Equal for equal expressions."""
        terms = self.merged()
        return b"".join(a.tobytes() for a in (terms.row, terms.slot, terms.feature, terms.value))

    @property
    def is_constant(self) -> bool:
        return not any(
            (index[:1] if is_filled(index) else index).any() for index in (self.slot, self.feature)
        )

    @property
    def has_one_term_each(self) -> bool:
        """Whether term t is the whole of entry t, as in a variable."""
        return self.row.size == self.size and is_rising(self.row)

    def terms_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Pairs (k, t), one for each term t in row rows[k]."""
        if self.has_one_term_each:
            return np.arange(rows.size), rows
        per_row = np.bincount(self.row, minlength=self.size)
        counts = per_row[rows]
        position = np.arange(rows.size).repeat(counts)
        shifts = (per_row.cumsum() - per_row)[rows] - (counts.cumsum() - counts)
        return position, stable_order(self.row)[shifts[position] + np.arange(position.size)]

    def take(self, rows: ArrayLike) -> Affine:
        """The entries `rows`, in that order; they may repeat."""
        wanted = np.asarray(rows, dtype=np.intp).ravel()
        if wanted.size == self.size and is_rising(wanted) and not (self.row[1:] < self.row[:-1]).any():
            return self
        position, term = self.terms_of(wanted)
        return self._picked(term, wanted.size, position)

    def split(self, length: int = 1) -> list[Affine]:
        """The runs of that many entries."""
        terms = self.where(self.row.argsort(kind="stable"))
        cuts = np.searchsorted(terms.row, np.arange(0, self.size + 1, length))
        terms = replace(terms, size=length, row=terms.row % length)
        return [terms.where(np.arange(start, stop)) for start, stop in pairwise(cuts)]

    def scatter(self, targets: Ints, size: int) -> Affine:
        """Adds entry r into entry targets[r] of a vector of that size."""
        return replace(self, size=size, row=targets if self.has_one_term_each else targets[self.row]).merged()

    def sum(self) -> Affine:
        return replace(self, size=1, row=filled(_ZERO, self.row.size)).merged()

    def premultiplied(self, matrix: Floats) -> Affine:
        """matrix @ self."""
        rows, columns = np.nonzero(matrix)
        return (self.take(columns) * matrix[rows, columns]).scatter(rows, len(matrix))

    def substituted(self, slots: Affine) -> Affine:
        """Replaces z[k] by entry k of `slots`, which is free of features and has entry 0 equal to 1."""
        own, other = slots.terms_of(self.slot)
        terms = self.where(own)
        return replace(terms, slot=slots.slot[other], value=terms.value * slots.value[other]).merged()

    def times_terms(self, other: Affine) -> Affine:
        """Each value times the term of `other` at the same position, in this expression's rows."""
        provenance = provenances.product(self.provenance, other.provenance)
        return Affine(
            self.size, self.row, other.slot, other.feature, _times(self.value, other.value), provenance
        )

    def __mul__(self, factor: ArrayLike) -> Affine:
        factors, each = np.asarray(factor, dtype=float).reshape(-1), self.provenance
        if is_filled(factors) and factors.size in (1, self.size):
            factors = factors[:1].copy()
        if factors.size == 1 and factors[0]:
            each = provenances.product(each, Provenances.of(provenance_of(factor), self.row.size))
            return Affine(
                self.size,
                self.row,
                self.slot,
                self.feature,
                _times(self.value, filled(factors, self.row.size)),
                each,
            )
        if self.size == 1 and factors.size != 1:
            return self.take(np.zeros(factors.size)) * factors
        by_term = np.broadcast_to(factors, self.size)[self.row]
        if by_term.all():
            return replace(self, value=self.value * by_term)
        kept = self.where(by_term != 0)
        return replace(kept, value=kept.value * by_term[by_term != 0])

    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1.0

    def __add__(self, other: Affine | ArrayLike) -> Affine:
        return Affine.total([self, other])

    __radd__ = __add__

    def __sub__(self, other: Affine | ArrayLike) -> Affine:
        return self + -_as_affine(other)

    def __rsub__(self, other: ArrayLike) -> Affine:
        return -self + other


def _at(entries: NDArray[Any], keep: Bools | Ints, count: int) -> NDArray[Any]:
    return filled(entries[:1].copy(), count) if is_filled(entries) else entries[keep]


def _times(left: Floats, right: Floats) -> Floats:
    if is_filled(left) and is_filled(right):
        return filled(left[:1] * right[:1], left.size)
    if is_filled(left):
        left, right = right, left
    return left if is_filled(right) and right[0] == 1 else left * right


def _joined(
    size: int,
    rows: Sequence[Ints],
    parts: Sequence[Affine],
    join: Callable[[Sequence[NDArray[Any]]], NDArray[Any]] = np.concatenate,
) -> Affine:
    """The terms of all the parts, each in the rows given for it."""

    def whole(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        first = arrays[0]
        if all(is_filled(array) and array[0] == first[0] for array in arrays):
            return filled(first[:1].copy(), sum(map(len, arrays)))
        return join(arrays)

    columns = zip(*((part.slot, part.feature, part.value) for part in parts), strict=True)
    slot, feature, value = map(whole, columns)
    provenance = provenances.joined([part.provenance for part in parts], list(map(len, rows)), whole)
    return Affine(size, whole(rows), slot, feature, value, provenance)


def _slipped(small: Affine, large: Affine) -> Affine | None:
    """The sum in one pass, if the larger part is merged and has no term like one of the smaller's."""
    keys, wanted = _keys([large, small])
    at = np.searchsorted(keys, wanted)
    if not (is_rising(keys) and large.value.all()) or (keys[np.minimum(at, keys.size - 1)] == wanted).any():
        return None
    at += np.arange(at.size)
    is_old = np.ones(keys.size + at.size, dtype=bool)
    is_old[at] = False

    def woven(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        result = np.empty(is_old.size, np.result_type(*arrays))
        result[is_old], result[at] = arrays
        return result

    return _joined(large.size, [large.row, small.row], [large, small], woven)


def _keys(parts: Sequence[Affine]) -> list[Ints]:
    """For each part, numbers that order terms by row, slot and feature, and are equal for like terms."""
    keys, count = [part.row for part in parts], int(parts[0].size)
    for indices in ([part.slot for part in parts], [part.feature for part in parts]):
        width = 1 + max(int((index[:1] if is_filled(index) else index).max(initial=0)) for index in indices)
        if count * width >= 2**63:
            distinct = np.unique(np.concatenate(keys))
            keys, count = [np.searchsorted(distinct, own) for own in keys], distinct.size
        if width > 1:
            keys, count = [own * width for own in keys], count * width
            for own, index in zip(keys, indices, strict=True):
                own += index
    return keys


def _as_affine(part: Affine | ArrayLike) -> Affine:
    return part if isinstance(part, Affine) else Affine.constant(part)


def _broadcast(parts: Sequence[Affine | ArrayLike]) -> list[Affine]:
    vectors = [_as_affine(part) for part in parts]
    (size,) = {vector.size for vector in vectors} - {1} or {1}
    return [vector if vector.size == size else _repeated(vector, size) for vector in vectors]


def _repeated(single: Affine, size: int) -> Affine:
    return single.take(np.zeros(size, np.intp)) if single.row.size else replace(single, size=size)
