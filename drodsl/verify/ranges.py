"""How far each random value ranges within a support, and the support as one sparse matrix."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.clock import seconds_for_a_check
from drodsl.base.tolerances import GAP, ROUND_OFF
from drodsl.ir.regions import require_membership
from drodsl.ir.sets import Norm, Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Builder, Place
from drodsl.program.conditioning import condition
from drodsl.program.program import Role
from drodsl.program.registry import find
from drodsl.program.scaled import Scaled
from drodsl.program.solver import Settings
from drodsl.verify.supports import Face, box_of, outside

_ROUNDS = 4


class Geometry:
    def __init__(self, faces: list[Face], width: int) -> None:
        self.faces, self.width = faces, width
        self._rates = [sparse.csr_array(face.rates) for face in faces]
        self._offsets = [face.slack(np.zeros((1, width)))[:, 0] for face in faces]
        self.rates = sparse.vstack([sparse.csr_array((0, width)), *self._rates]).tocoo()  # -C
        box = box_of(faces, width)
        self.is_box = box is not None
        self.hull = box or self._hull()
        self.start = np.clip(np.zeros(width), *self.hull)
        self.slack = np.concatenate([np.zeros(0), *(face.slack(self.start[None])[:, 0] for face in faces)])

    def _hull(self) -> tuple[Floats, Floats]:
        """A box around the support, by propagating intervals through rates @ x + offsets >= 0."""
        forms = [
            _consequences(face.member.region, own.size)
            for face, own in zip(self.faces, self._offsets, strict=True)
        ]
        combination = sparse.block_diag(forms, format="csr")
        terms, offsets = (combination @ self.rates).tocoo(), combination @ np.concatenate(self._offsets)
        row, coordinate, rate = (a[terms.data != 0] for a in (terms.row, terms.col, terms.data))
        lower, upper = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        for _ in range(_ROUNDS):
            tops = rate * np.where(rate > 0, upper[coordinate], lower[coordinate])
            is_open = np.isinf(tops)
            tops[is_open] = 0
            opens, total, size = (np.bincount(row, a, offsets.size)[row] for a in (is_open, tops, abs(tops)))
            # The other terms are added up with round-off, which must not cut off any of the support.
            others = np.where(np.bincount(row)[row] > 1, total - tops + ROUND_OFF * size, 0)
            ends = -(others + offsets[row]) / rate
            np.maximum.at(lower, coordinate, np.where((opens == is_open) & (rate > 0), ends, -np.inf))
            np.minimum.at(upper, coordinate, np.where((opens == is_open) & (rate < 0), ends, np.inf))
        return lower, upper

    @cached_property
    def terms_of(self) -> Any:
        """For each coordinate and row, the position of its term in `rates`, counted from 1."""
        positions = 1 + np.arange(self.rates.nnz)
        return sparse.csr_array((positions, (self.rates.col, self.rates.row)), self.rates.shape[::-1])

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """The most and the least that each term adds to its row, as its value leaves the start."""
        ends = [self.rates.data * (side - self.start)[self.rates.col] for side in self.hull]
        return np.maximum(*ends), np.minimum(*ends)

    def admissible(self, multipliers: Any) -> Any:
        """A nearby point of the dual cone for each row, without the multipliers of mere bounds."""
        given, parts = sparse.csc_array(multipliers), []
        columns, start = np.arange(given.shape[1]).repeat(np.diff(given.indptr)), 0
        for face, rates in zip(self.faces, self._rates, strict=True):
            own, region = slice(given.indptr[start], given.indptr[start + rates.shape[0]]), face.member.region
            row, column, value = given.indices[own], columns[own] - start, given.data[own]
            if region.is_linear:  # the hull prices a bound at least as well
                value = (value if region is Region.ZERO else value.clip(0)) * (np.diff(rates.indptr) > 1)[
                    column
                ]
            elif region is Region.BALL:
                holders, holder = np.unique(row, return_inverse=True)
                is_tail = column > 0
                radii = np.bincount(holder, value * ~is_tail, holders.size)
                order = Norm("", face.member.order).dual_order
                radii = np.maximum(radii, _norms(value * is_tail, holder, holders.size, order))
                row, column = np.r_[holders, row[is_tail]], np.r_[0 * holders, column[is_tail]]
                value = np.r_[radii, value[is_tail]]
            elif row.size:
                holders, holder = np.unique(row, return_inverse=True)
                triples = np.zeros((3, holders.size))
                triples[column, holder] = value
                value = face.admissible(triples).T.ravel()
                row, column = holders.repeat(3), np.tile(np.arange(3), holders.size)
            parts.append((value, row, start + column))
            start += rates.shape[0]
        value, row, column = map(np.concatenate, zip(*parts, strict=True))
        found = sparse.csr_array((value, (row, column)), given.shape)
        found.eliminate_zeros()
        return found

    def outside(self, points: Floats) -> float:
        """Up to 1, each point misses each condition by at most a millionth of its terms."""
        return float(outside(self.faces, points, np.full(self.width, GAP * np.abs(points).max()), GAP).max())

    @cached_property
    def program(self) -> Scaled:
        """Its feasible points are those of the support."""
        place = Place(Builder(), None, "support", Role.DECISION)
        point = place.variables("point", self.width)
        for face, rates, offsets in zip(self.faces, self._rates, self._offsets, strict=True):
            terms = rates.tocoo()
            moves = (point.take(terms.col) * terms.data).scatter(terms.row.astype(np.intp), offsets.size)
            require_membership(place, face.member, moves + offsets)
        return condition(place.builder.build(Affine.constant(0)))

    @cached_property
    def inner_point(self) -> Floats:
        """A point of the support, if a solver finds one."""
        found = find("clarabel").solve(self.program.program, Settings(seconds_for_a_check()))
        return self.start if found.values is None else self.program.original_point(found.values).values[0]


def _consequences(region: Region, size: int) -> Any:
    """Combinations of a slack's entries that are not negative in the cone."""
    each = sparse.eye_array(size, format="csr")
    if region is Region.BALL:
        radius = each[np.zeros(size - 1, dtype=np.intp)]
        return sparse.vstack([radius - each[1:], radius + each[1:]])
    if region is Region.ZERO:
        return sparse.vstack([each, -each])
    return each[1:] if region is Region.EXPONENTIAL else each


def _norms(values: Floats, groups: Any, count: int, order: float) -> Floats:
    """The norm of each group's values."""
    largest = np.zeros(count)
    np.maximum.at(largest, groups, np.abs(values))
    if order == np.inf:
        return largest
    shares = np.abs(values) / np.where(largest > 0, largest, 1)[groups]  # a high power cannot overflow these
    return np.asarray(largest * np.bincount(groups, shares**order, count) ** (1 / order))
