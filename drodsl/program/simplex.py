"""The dual simplex method on many copies of one small linear program, which differ in their offsets.

    minimise cost . y,  with  matrix @ y + offset >= 0 (or == 0)  and  lower <= y <= upper

Every copy has a basis of its own, and all of them pivot at once. A basis that is optimal at one offset is
dual feasible at any other, so each solve starts from the last.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, ROUND_OFF, SOLVER_FEASIBILITY

MOST_ROWS = 64  # a pivot updates a dense inverse, so a sparse method wins on larger programs
_ENTRIES_AT_ONCE = 2**16  # of the copies' rows of a tableau, which then stay in cache
_PIVOTS_PER_ROW = 30  # with more, a copy is going round in circles


class Stalled(ArithmeticError):
    """The program is unbounded, or the method has lost its way."""


@dataclass(frozen=True, eq=False)
class Optima:
    """One row for each copy. An infeasible one has a Farkas ray as prices, and its miss as its cost."""

    costs: Floats
    prices: Floats
    is_feasible: Bools


class _Bases(NamedTuple):
    columns: Ints
    inverse: Floats
    direction: Floats  # in which each column can move: 1 from 0, -1 from its upper bound, or 0

    def taken(self, copies: Ints | slice) -> "_Bases":
        if isinstance(copies, slice):  # views, in which pivots take effect
            return _Bases(self.columns[copies], self.inverse[copies], self.direction[copies])
        return _Bases(
            self.columns.take(copies, 0), self.inverse.take(copies, 0), self.direction.take(copies, 0)
        )


class Copies:
    """Works on z in [0, room], with A z = -offset. A free variable has two columns, and a row a slack."""

    def __init__(
        self, matrix: Floats, is_equality: Bools, cost: Floats, lower: Floats, upper: Floats
    ) -> None:
        height, width = matrix.shape
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        self._free = np.flatnonzero(~has_lower & ~has_upper)
        self._signs = np.where(has_upper & ~has_lower, -1.0, 1.0)
        self._origin = np.where(has_lower, lower, np.where(has_upper, upper, 0))
        self._shift, self._fixed_cost = matrix @ self._origin, float(cost @ self._origin)
        self._matrix = np.c_[matrix * self._signs, -matrix[:, self._free], -np.eye(height)]
        self._cost = np.r_[cost * self._signs, -cost[self._free], np.zeros(height)]
        self._room = np.r_[upper - lower, np.full(self._free.size, np.inf), np.where(is_equality, 0, np.inf)]
        if (self._room < 0).any():
            raise Stalled
        self._bases = self._dual_feasible(width + self._free.size + np.arange(height))
        self._basic = np.zeros((0, height))

    def _dual_feasible(self, slacks: Ints) -> _Bases:
        """The optimal basis for the directions of recession within a unit box, where any basis can start."""
        room = 1.0 * np.isinf(self._room)
        direction = np.where(self._cost < 0, -room, room)
        direction[slacks] = 0
        bases = _Bases(slacks[None], -np.eye(slacks.size)[None], direction[None])
        self._pivot(bases, np.zeros((1, slacks.size)), room)
        reduced = self._cost - _times(self._cost[bases.columns], bases.inverse) @ self._matrix
        if (reduced * room < -CLEAR_OF_ROUND_OFF).any():
            raise Stalled
        direction = np.where((reduced < 0) & (room == 0), -1.0, 1.0) * (self._room > 0)
        direction[0, bases.columns[0]] = 0
        return bases._replace(direction=direction)

    def solve(self, offsets: Floats) -> Optima:
        """`offsets` has a row for each copy."""
        count, levels = len(offsets), -(offsets + self._shift)
        if len(self._basic) != count:  # all start from the basis of the mean
            first = self._bases.taken(np.zeros(1, np.intp))
            self._pivot(first, levels.mean(axis=0, keepdims=True), self._room)
            self._bases = first.taken(np.zeros(count, np.intp))
            # A copy's prices are known for as long as its basis has the columns that were priced.
            self._priced, self._known = np.full(levels.shape, -1), np.empty_like(levels)
        step = 1 + _ENTRIES_AT_ONCE // self._cost.size
        runs = [slice(start, start + step) for start in range(0, count, step)]
        found = [self._pivot(self._bases.taken(run), levels[run], self._room) for run in runs]
        basic, misses, rays = map(np.concatenate, zip(*found, strict=True))
        self._basic, (columns, _, direction) = basic, self._bases
        costs = self._fixed_cost + np.einsum("ni,ni->n", self._cost[columns], basic)
        if (capped := np.flatnonzero(np.isfinite(self._room) & (self._room > 0))).size:
            costs += (direction[:, capped] < 0) @ (self._cost[capped] * self._room[capped])
        if (moved := np.flatnonzero((columns != self._priced).any(axis=1))).size:
            self._priced[moved], self._known[moved] = columns[moved], self._prices(self._bases.taken(moved))
        prices = self._known.copy()
        prices[misses > 0] = _cleaned(rays[misses > 0])
        return Optima(np.where(misses > 0, misses, costs), prices, misses == 0)

    def values(self) -> Floats:
        """The values of the last solve, with a row for each copy."""
        z, width = np.where(self._bases.direction < 0, self._room, 0), self._signs.size
        np.put_along_axis(z, self._bases.columns, self._basic, axis=1)
        values: Floats = self._origin + z[:, :width] * self._signs
        values[:, self._free] -= z[:, width : width + self._free.size]
        return values

    def _prices(self, bases: _Bases) -> Floats:
        """The bases' prices, with a step of refinement, since the inverses are only ever updated."""
        prices = _times(self._cost[bases.columns], bases.inverse)
        reduced = self._cost - prices @ self._matrix
        if (reduced * bases.direction).min() < -SOLVER_FEASIBILITY:
            raise Stalled
        return _cleaned(prices + _times(np.take_along_axis(reduced, bases.columns, 1), bases.inverse))

    def _pivot(self, bases: _Bases, levels: Floats, room: Floats) -> tuple[Floats, Floats, Floats]:
        """Makes the bases optimal, in place. Returns the basic values, and each miss with its ray."""
        matrix, caps, (count, height) = self._matrix, np.where(np.isfinite(room), room, 0), levels.shape
        basic, misses, rays = np.empty_like(levels), np.zeros(count), np.zeros_like(levels)
        if caps.any():
            levels = levels - (bases.direction < 0) @ (matrix * caps).T
        own, waiting, reduced = bases, np.arange(count), None
        for _ in range(_PIVOTS_PER_ROW * height):
            basic[waiting] = values = np.einsum("nij,nj->ni", own.inverse, levels)
            excess = np.maximum(-values, values - room[own.columns])
            excess *= excess > SOLVER_FEASIBILITY / 10
            is_open = (excess @ np.ones(height) > 0) & (misses[waiting] == 0)
            if not is_open.all():
                (done,), (left,) = (~is_open).nonzero(), is_open.nonzero()
                for whole, part in zip(bases, own.taken(done), strict=True) if own is not bases else ():
                    whole[waiting[done]] = part
                if not left.size:
                    return basic, misses, rays
                own, waiting = own.taken(left), waiting[left]
                levels, values, excess = (each.take(left, 0) for each in (levels, values, excess))
                reduced = None if reduced is None else reduced.take(left, 0)
            (columns, inverse, direction), each = own, np.arange(waiting.size)
            if reduced is None:
                reduced = self._cost - _times(self._cost[columns], inverse) @ matrix
            # The steepest edge chooses the row. Among ties of the ratio test, the largest pivot wins.
            row = (excess * excess / np.einsum("nij,nij->ni", inverse, inverse)).argmax(axis=1)
            side = np.sign(values[each, row])
            ray = inverse[each, row] * side[:, None]
            rates = ray @ matrix
            merits = rates * direction
            merits -= SOLVER_FEASIBILITY
            gaps = np.abs(reduced)
            gaps += CLEAR_OF_ROUND_OFF
            merits /= gaps
            entering, leaving = merits.argmax(axis=1), columns[each, row]
            if (is_stuck := merits[each, entering] <= 0).any():  # those exchange a column for itself
                misses[waiting[is_stuck]], rays[waiting[is_stuck]] = (
                    excess[each, row][is_stuck],
                    ray[is_stuck],
                )
                entering, side = np.where(is_stuck, leaving, entering), side * ~is_stuck
            rates *= (reduced[each, entering] / rates[each, entering])[:, None]
            reduced -= rates
            column = matrix.T[entering]
            if caps.any():
                levels = levels + column * (caps[entering] * (direction[each, entering] < 0))[:, None]
                levels -= matrix.T[leaving] * (caps[leaving] * (side > 0))[:, None]
            column = np.einsum("nij,nj->ni", inverse, column)
            pivot_row = inverse[each, row] / column[each, row, None]
            inverse -= np.einsum("ni,nj->nij", column, pivot_row)
            inverse[each, row], columns[each, row] = pivot_row, entering
            direction[each, leaving] = -side * (room[leaving] > 0)
            direction[each, entering] = 0
        raise Stalled


def _cleaned(prices: Floats) -> Floats:
    return np.where(np.abs(prices) <= ROUND_OFF * np.abs(prices).max(axis=1, keepdims=True), 0, prices)


def _times(rows: Floats, matrices: Floats) -> Floats:
    result: Floats = np.einsum("ni,nij->nj", rows, matrices)
    return result
