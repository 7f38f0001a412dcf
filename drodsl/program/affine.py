"""Bi-affine expressions as four parallel arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drodsl.base.arrays import (
    SHORT,
    Bools,
    Floats,
    Ints,
    filled,
    is_filled,
    is_rising,
    joined_ranges,
    stable_order,
)
from drodsl.base.provenance import Provenance, provenance_of
from drodsl.base.tolerances import EPSILON
from drodsl.program import provenances
from drodsl.program.provenances import Provenances

_CANCELLED = 8 * EPSILON
_ZERO, _ONE = np.zeros(1, np.intp), np.ones(1)
_FEW = 16  # a sum with this many times fewer terms than another is slipped into it
_MANY = 10_000  # terms, from which on that saves time
_HANDFUL = 100  # terms, which are sorted more quickly than their keys are made


@dataclass(eq=False, slots=True)  # never changed, but a frozen one takes five times as long to make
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
    _in_order: bool = field(default=False, init=False, repr=False)  # known to be sorted, with no like terms

    __array_ufunc__ = None  # makes `array * affine` call __rmul__

    @staticmethod
    def constant(values: ArrayLike, provenance: Provenance = ()) -> Affine:
        flat = np.asarray(values, dtype=float).ravel()
        (row,) = (flat != 0).nonzero()
        each, zeros = Provenances.of(provenance or provenance_of(values), row.size), filled(_ZERO, row.size)
        return Affine(flat.size, row, zeros, zeros, flat[row], each)._marked(True)

    @staticmethod
    def of_slots(slots: ArrayLike) -> Affine:
        slot = np.asarray(slots, dtype=np.intp).ravel()
        size = slot.size
        return Affine(size, np.arange(size), slot, filled(_ZERO, size), filled(_ONE, size))._marked(True)

    @staticmethod
    def of_features(features: ArrayLike) -> Affine:
        unit = Affine.of_slots(features)
        return Affine(unit.size, unit.row, unit.feature, unit.slot, unit.value)._marked(True)

    @staticmethod
    def stack(parts: Sequence[Affine]) -> Affine:
        """One part after the other."""
        if len(parts) == 1:
            return parts[0]
        starts = list(accumulate([part.size for part in parts], initial=0))
        rows = [part.row + start for part, start in zip(parts, starts, strict=False)]
        return _joined(int(starts[-1]), rows, parts)._marked(all(part._in_order for part in parts))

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
        rows = [vector.row for vector in addends]
        counts = list(map(len, rows))
        if (most := max(counts)) > max(_MANY, _FEW * (sum(counts) - most)):
            large = addends[counts.index(most)]
            if total := _slipped(Affine.total([each for each in addends if each is not large]), large):
                return total._marked(True)
        return _joined(addends[0].size, rows, addends).merged()

    def _marked(self, in_order: bool) -> Affine:
        self._in_order = in_order
        return self

    def where(self, keep: Bools | Ints) -> Affine:
        """The expression with only some of its terms."""
        return self._picked(keep, self.size, self.row[keep])._marked(self._in_order and keep.dtype == bool)

    def _picked(self, keep: Bools | Ints | slice, size: int, row: Ints) -> Affine:
        """Some of the terms, put into those rows."""
        count, each = row.size, self.provenance
        kept = each and Provenances(each.kinds, _at(each.codes, keep, count))
        if self.row.size < SHORT and count < SHORT:
            return Affine(size, row, self.slot[keep], self.feature[keep], self.value[keep], kept)
        slot, feature, value = (_at(each, keep, count) for each in (self.slot, self.feature, self.value))
        return Affine(size, row, slot, feature, value, kept)

    def merged(self) -> Affine:
        """The canonical form: terms sorted, like terms added, and those that cancel dropped."""
        if self._in_order or is_rising(self.row):
            terms = self._marked(True)
        elif self.row.size < _HANDFUL:
            terms = self.where(np.lexsort((self.feature, self.slot, self.row)))._added_up()
        elif is_rising(keys := _keys([self])[0]):
            terms = self._marked(True)
        else:
            terms = self.where(stable_order(keys))._added_up()
        return terms if _has_no_zero(terms.value) else terms.where(terms.value != 0)

    def _added_up(self) -> Affine:
        """Sorted terms with like terms as one, whose value is 0 if they cancel."""
        row, slot, feature, each = self.row, self.slot, self.feature, self.provenance
        is_new = (row[1:] != row[:-1]) | (slot[1:] != slot[:-1])
        if not is_filled(feature):
            is_new |= feature[1:] != feature[:-1]
        if _has_no_zero(is_new):
            return self._marked(True)
        first = np.concatenate([_ZERO, is_new.nonzero()[0] + 1])
        sums = np.add.reduceat(self.value, first)
        cancelled = np.abs(sums) <= _CANCELLED * np.maximum.reduceat(np.abs(self.value), first)
        sums[cancelled & np.isfinite(sums)] = 0
        if each is not None:  # kept where the terms agree on it
            least, most = (end.reduceat(each.codes, first) for end in (np.minimum, np.maximum))
            each = Provenances(each.kinds, least * (least == most))
        slot, feature = _at(slot, first, first.size), _at(feature, first, first.size)
        return Affine(self.size, row[first], slot, feature, sums, each)._marked(True)

    @property
    def common_provenance(self) -> Provenance:
        """The provenance of all the values, if they have the same."""
        return () if self.provenance is None else self.provenance.common

    def key(self) -> bytes:
        """Equal for equal expressions."""
        terms = self.merged()
        arrays = terms.row, terms.slot, terms.feature, terms.value
        return b"".join([np.ascontiguousarray(each).data for each in arrays])

    @property
    def is_constant(self) -> bool:
        return not (np.count_nonzero(_stored(self.slot)) or np.count_nonzero(_stored(self.feature)))

    @property
    def has_one_term_each(self) -> bool:
        """Whether term t is the whole of entry t, as in a variable."""
        return self.row.size == self.size and is_rising(self.row)

    def terms_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Pairs (k, t), one for each term t in row rows[k]."""
        if self.has_one_term_each:
            return np.arange(rows.size), rows
        if self.size == 1:
            return np.divmod(np.arange(rows.size * self.row.size), self.row.size or 1)
        per_row = np.bincount(self.row, minlength=self.size)
        position, terms = joined_ranges((per_row.cumsum() - per_row)[rows], per_row[rows])
        return position, terms if self._in_order else stable_order(self.row)[terms]

    def take(self, rows: ArrayLike) -> Affine:
        """The entries `rows`, in that order; they may repeat."""
        wanted = np.asarray(rows, dtype=np.intp).ravel()
        if wanted.size == self.size and is_rising(wanted) and self._goes_by_rows:
            return self
        position, term = self.terms_of(wanted)
        return self._picked(term, wanted.size, position)._marked(self._in_order)

    @property
    def _goes_by_rows(self) -> bool:
        return self._in_order or not np.count_nonzero(self.row[1:] < self.row[:-1])

    def split(self, length: int = 1) -> list[Affine]:
        """The runs of that many entries."""
        terms = self if self._goes_by_rows else self.where(stable_order(self.row))
        if self.size == length:
            return [terms]
        cuts, row = terms.row.searchsorted(np.arange(0, self.size + 1, length)), terms.row % length
        runs = (slice(*ends) for ends in pairwise(cuts.tolist()))
        return [terms._picked(run, length, row[run])._marked(self._in_order) for run in runs]

    def scatter(self, targets: Ints, size: int) -> Affine:
        """Adds entry r into entry targets[r] of a vector of that size."""
        return self.moved(targets if self.has_one_term_each else targets[self.row], size).merged()

    def moved(self, row: Ints, size: int) -> Affine:
        """The same terms in those rows of a vector of that size."""
        return Affine(size, row, self.slot, self.feature, self.value, self.provenance)

    def sum(self) -> Affine:
        return self.moved(filled(_ZERO, self.row.size), 1).merged()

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
            is_short = self.row.size < SHORT
            value = self.value * factors if is_short else _times(self.value, filled(factors, self.row.size))
            return Affine(self.size, self.row, self.slot, self.feature, value, each)._marked(self._in_order)
        if self.size == 1 and factors.size != 1:
            return self.take(np.zeros(factors.size)) * factors
        by_term = (factors if factors.size == self.size else np.broadcast_to(factors, self.size))[self.row]
        if _has_no_zero(by_term):
            return self._with_values(self.value * by_term)
        kept = self.where(by_term != 0)
        return kept._with_values(kept.value * by_term[by_term != 0])

    def _with_values(self, value: Floats) -> Affine:
        changed = Affine(self.size, self.row, self.slot, self.feature, value, self.provenance)
        return changed._marked(self._in_order)

    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1.0 if is_filled(self.value) else self._with_values(-self.value)

    def __add__(self, other: Affine | ArrayLike) -> Affine:
        return Affine.total([self, other])

    __radd__ = __add__

    def __sub__(self, other: Affine | ArrayLike) -> Affine:
        return self + -_as_affine(other)

    def __rsub__(self, other: ArrayLike) -> Affine:
        return -self + other


def _stored(entries: NDArray[Any]) -> NDArray[Any]:
    """The entries, or one of them if they are `filled`."""
    return entries[:1] if is_filled(entries) else entries


def _has_no_zero(entries: NDArray[Any]) -> bool:
    return np.count_nonzero(entries) == entries.size if entries.size < SHORT else bool(_stored(entries).all())


def _at(entries: NDArray[Any], keep: Bools | Ints | slice, count: int) -> NDArray[Any]:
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
        first = max(arrays, key=len)
        if is_filled(first) and all((_stored(array) == first[0]).all() for array in arrays):
            return filled(first[:1].copy(), sum(map(len, arrays)))
        return join(arrays)

    counts = list(map(len, rows))
    joined = join if sum(counts) < SHORT else whole
    slots, features, values, each = zip(
        *[(p.slot, p.feature, p.value, p.provenance) for p in parts], strict=True
    )
    provenance = provenances.joined(each, counts, joined)
    return Affine(size, joined(rows), joined(slots), joined(features), joined(values), provenance)


def _slipped(small: Affine, large: Affine) -> Affine | None:
    """The sum in one pass, if the larger part is merged and has no term like one of the smaller's."""
    keys, wanted = _keys([large, small])
    at = np.searchsorted(keys, wanted)
    if (
        not (is_rising(keys) and _has_no_zero(large.value))
        or (keys[np.minimum(at, keys.size - 1)] == wanted).any()
    ):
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
        width = 1 + max(int(_stored(index).max(initial=0)) for index in indices)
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
    if len(sizes := {vector.size for vector in vectors}) == 1:
        return vectors
    (size,) = sizes - {1}
    return [vector if vector.size == size else _repeated(vector, size) for vector in vectors]


def _repeated(single: Affine, size: int) -> Affine:
    return single.take(np.zeros(size, np.intp)) if single.row.size else single.moved(single.row, size)
