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
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.program.registry import find
from drodsl.program.scaled import Scaled
from drodsl.program.solver import Settings
from drodsl.verify.supports import ConvexFace, Face, box_of, outside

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
            form
            for face, own in zip(self.faces, self._offsets, strict=True)
            for form in _consequences(face, own.size)
        ]
        # The variables of curved terms have ranges too, which pass bounds on.
        inner = [
            face.lifted.inner_rates if isinstance(face, ConvexFace) else sparse.csr_array((own.size, 0))
            for face, own in zip(self.faces, self._offsets, strict=True)
        ]
        combination = sparse.block_diag(forms, format="csr")
        terms = (combination @ sparse.hstack([self.rates, sparse.block_diag(inner)], format="csr")).tocoo()
        offsets = combination @ np.concatenate(self._offsets)
        row, coordinate, rate = (a[terms.data != 0] for a in (terms.row, terms.col, terms.data))
        lower, upper = np.full(terms.shape[1], -np.inf), np.full(terms.shape[1], np.inf)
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
        return lower[: self.width], upper[: self.width]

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
                whole = np.zeros((rates.shape[0], holders.size))
                whole[column, holder] = value
                value = face.admissible(whole).T.ravel()
                row, column = holders.repeat(len(whole)), np.tile(np.arange(len(whole)), holders.size)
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
            if isinstance(face, ConvexFace):
                face.lifted.require(place, moves + offsets)
            else:
                require_membership(place, face.member, moves + offsets)
        return condition(place.builder.build(Affine.constant(0)))

    @cached_property
    def inner_point(self) -> Floats:
        """A point of the support, if a solver finds one."""
        found = find("clarabel").solve(self.program.program, Settings(seconds_for_a_check()))
        return self.start if found.values is None else self.program.original_point(found.values).values[0]


def _consequences(face: Face, size: int) -> list[Any]:
    """Combinations of a slack's entries that are not negative, for one run of entries after another."""
    if isinstance(face, ConvexFace):
        return [
            sparse.kron(
                sparse.eye_array(rows.terms.size // rows.dimension),
                _in_cone(rows.cone, rows.dimension, rows.exponent or 0.5),
            )
            for rows in face.lifted.families
        ]
    region = face.member.region
    return [_in_cone(Cone.SECOND_ORDER if region is Region.BALL else Cone[region.name], size)]


def _in_cone(cone: Cone, size: int, exponent: float = 0.5) -> Any:
    each = sparse.eye_array(size, format="csr")
    if cone is Cone.SECOND_ORDER:  # or the cone of any other norm
        radius = each[np.zeros(size - 1, dtype=np.intp)]
        return sparse.vstack([radius - each[1:], radius + each[1:]])
    if cone in (Cone.ROTATED, Cone.POWER):  # a geometric mean is at most the arithmetic one
        mean = (exponent * each[[0]] + (1 - exponent) * each[[1]])[np.zeros(size - 2, dtype=np.intp)]
        return sparse.vstack([each[:2], mean - each[2:], mean + each[2:]])
    if cone is Cone.EXPONENTIAL:  # exp(s) >= 1 + s
        return sparse.csr_array([[0, 1, 0], [0, 0, 1], [-1, -1, 1]], dtype=float)
    return sparse.vstack([each, -each]) if cone is Cone.ZERO else each


def _norms(values: Floats, groups: Any, count: int, order: float) -> Floats:
    """The norm of each group's values."""
    largest = np.zeros(count)
    np.maximum.at(largest, groups, np.abs(values))
    if order == np.inf:
        return largest
    shares = np.abs(values) / np.where(largest > 0, largest, 1)[groups]  # a high power cannot overflow these
    return np.asarray(largest * np.bincount(groups, shares**order, count) ** (1 / order))
