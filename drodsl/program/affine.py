"""Bi-affine expressions as four parallel arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.provenance import Provenance, provenance_of

_CANCELLED = 8 * np.finfo(float).eps
_PLAIN = np.fromiter([()], object)  # the empty provenance, as an array that broadcasts


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector whose entry r is the sum of value * z[slot] * f[feature] over the terms with row == r.

    z holds the variables and f one sample's data. Slot 0 and feature 0 stand for the constant 1,
    so the number of samples never enters.
    """

    size: int
    row: Ints
    slot: Ints
    feature: Ints
    value: Floats
    provenance: NDArray[np.object_] | None = None  # of each value, where some are made of params

    __array_ufunc__ = None  # makes `array * affine` call __rmul__

    @staticmethod
    def constant(values: ArrayLike, provenance: Provenance = ()) -> Affine:
        flat = np.asarray(values, dtype=float).ravel()
        row = np.flatnonzero(flat)
        each = _for_each(provenance or provenance_of(values), row.size)
        return Affine(flat.size, row, np.zeros_like(row), np.zeros_like(row), flat[row], each)

    @staticmethod
    def of_slots(slots: ArrayLike) -> Affine:
        slot = np.asarray(slots, dtype=np.intp).ravel()
        return Affine(slot.size, np.arange(slot.size), slot, np.zeros_like(slot), np.ones(slot.size))

    @staticmethod
    def of_features(features: ArrayLike) -> Affine:
        unit = Affine.of_slots(features)
        return replace(unit, slot=unit.feature, feature=unit.slot)

    @staticmethod
    def stack(parts: Sequence[Affine]) -> Affine:
        """One part after the other."""
        starts = list(accumulate((part.size for part in parts), initial=0))
        return Affine(
            int(starts[-1]),
            np.concatenate([part.row + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.slot for part in parts]),
            np.concatenate([part.feature for part in parts]),
            np.concatenate([part.value for part in parts]),
            _stacked_provenance(parts),
        )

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
        stacked = Affine.stack(vectors)
        return replace(stacked, size=vectors[0].size, row=stacked.row % max(vectors[0].size, 1)).merged()

    def where(self, keep: Bools | Ints) -> Affine:
        """The expression with only some of its terms."""
        kept = None if self.provenance is None else self.provenance[keep]
        return Affine(self.size, self.row[keep], self.slot[keep], self.feature[keep], self.value[keep], kept)

    def merged(self) -> Affine:
        """The canonical form: terms sorted, like terms added, and those that cancel dropped."""
        if self.row.size < 2 and self.value.all():
            return self
        terms = self.where(np.lexsort((self.feature, self.slot, self.row)))
        row, slot, feature, is_new = terms.row, terms.slot, terms.feature, np.ones(self.row.size, dtype=bool)
        is_new[1:] = (row[1:] != row[:-1]) | (slot[1:] != slot[:-1]) | (feature[1:] != feature[:-1])
        if is_new.all() and terms.value.all():
            return terms
        first = np.flatnonzero(is_new)
        sums = np.add.reduceat(terms.value, first)
        cancelled = np.abs(sums) <= _CANCELLED * np.maximum.reduceat(np.abs(terms.value), first)
        summed = replace(terms.where(first), value=sums)
        if terms.provenance is not None and summed.provenance is not None:  # kept where the terms agree on it
            differs = np.r_[False, terms.provenance[1:] != terms.provenance[:-1]] & ~is_new
            summed.provenance[np.logical_or.reduceat(differs, first)] = _PLAIN
        return summed.where(~(cancelled & np.isfinite(sums)))

    @property
    def common_provenance(self) -> Provenance:
        """The provenance of all the values, if they have the same."""
        found = set(() if self.provenance is None else self.provenance)
        return found.pop() if len(found) == 1 else ()

    def key(self) -> bytes:
        """Equal for equal expressions."""
        terms = self.merged()
        return b"".join(a.tobytes() for a in (terms.row, terms.slot, terms.feature, terms.value))

    def terms_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Pairs (k, t), one for each term t in row rows[k]."""
        order = self.row.argsort(kind="stable")
        per_row = np.bincount(self.row, minlength=self.size)
        counts = per_row[rows]
        position = np.arange(rows.size).repeat(counts)
        within = np.arange(position.size) - (counts.cumsum() - counts)[position]
        return position, order[(per_row.cumsum() - per_row)[rows][position] + within]

    def take(self, rows: ArrayLike) -> Affine:
        """The entries `rows`, in that order; they may repeat."""
        wanted = np.asarray(rows, dtype=np.intp).ravel()
        position, term = self.terms_of(wanted)
        return replace(self.where(term), size=wanted.size, row=position)

    def split(self, length: int = 1) -> list[Affine]:
        """The runs of that many entries."""
        terms = self.where(self.row.argsort(kind="stable"))
        cuts = np.searchsorted(terms.row, np.arange(0, self.size + 1, length))
        terms = replace(terms, size=length, row=terms.row % length)
        return [terms.where(np.arange(start, stop)) for start, stop in pairwise(cuts)]

    def scatter(self, targets: Ints, size: int) -> Affine:
        """Adds entry r into entry targets[r] of a vector of that size."""
        return replace(self, size=size, row=targets[self.row]).merged()

    def sum(self) -> Affine:
        return self.scatter(np.zeros(self.size, dtype=np.intp), 1)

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
        provenance = _product_provenance(self.provenance, other.provenance)
        return Affine(self.size, self.row, other.slot, other.feature, self.value * other.value, provenance)

    def __mul__(self, factor: ArrayLike) -> Affine:
        factors, each = np.asarray(factor, dtype=float).ravel(), self.provenance
        if factors.size == 1 and factors[0]:
            each = _product_provenance(each, _for_each(provenance_of(factor), self.row.size))
            return Affine(self.size, self.row, self.slot, self.feature, self.value * factors, each)
        if self.size == 1 and factors.size != 1:
            return self.take(np.zeros(factors.size)) * factors
        by_term = np.broadcast_to(factors, self.size)[self.row]
        kept = self.where(by_term != 0)
        return replace(kept, value=kept.value * by_term[by_term != 0])

    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return replace(self, value=-self.value)

    def __add__(self, other: Affine | ArrayLike) -> Affine:
        return Affine.total([self, other])

    __radd__ = __add__

    def __sub__(self, other: Affine | ArrayLike) -> Affine:
        return self + -_as_affine(other)

    def __rsub__(self, other: ArrayLike) -> Affine:
        return -self + other


def _for_each(provenance: Provenance, count: int) -> NDArray[np.object_] | None:
    return np.fromiter([provenance], object).repeat(count) if provenance else None


def _stacked_provenance(parts: Sequence[Affine]) -> NDArray[np.object_] | None:
    if all(part.provenance is None for part in parts):
        return None
    return np.concatenate(
        [_PLAIN.repeat(p.row.size) if p.provenance is None else p.provenance for p in parts]
    )


def _product_provenance(
    left: NDArray[np.object_] | None, right: NDArray[np.object_] | None
) -> NDArray[np.object_] | None:
    """Of products, term by term."""
    return right if left is None else left if right is None else np.add(left, right)


def _as_affine(part: Affine | ArrayLike) -> Affine:
    return part if isinstance(part, Affine) else Affine.constant(part)


def _broadcast(parts: Sequence[Affine | ArrayLike]) -> list[Affine]:
    vectors = [_as_affine(part) for part in parts]
    (size,) = {vector.size for vector in vectors} - {1} or {1}
    return [vector if vector.size == size else vector.take(np.zeros(size)) for vector in vectors]
