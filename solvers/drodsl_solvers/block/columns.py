"""A working set of slopes, where a 1-norm or a sign leaves most of them at zero.

A slope w with its bound s >= |w| has two rows r = P (w, s) >= 0 of its own, and a slope with a sign has one.
Either is a *column*. Held at zero, it is optimal if the multipliers y with P' y = (its reduced costs) are
nonnegative. Those that are not join the working set.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.memo import weak_cache
from drodsl.base.tolerances import FAINT
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Role
from drodsl.program.solver import Solution, Status
from drodsl_solvers.block.restriction import Restriction, Solve, by_slot, reduced_costs, slopes_of

_FIRST, _LEAST_GROWTH = 10, 100  # columns
_ROUGH_ROUNDS = 8  # after these no column leaves, so the rounds end


@dataclass(frozen=True, eq=False)
class Columns:
    """A column with one slot and one row lists each twice, with the identity times a factor for P."""

    program: Program
    families: list[int]  # of shared inequalities, whose entries are numbered in one run
    slots: Ints  # (columns, 2), the slope first
    rows: Ints
    matrices: Floats  # P

    @property
    def count(self) -> int:
        return len(self.slots)

    @cached_property
    def inverses(self) -> Floats:
        (a, b), (c, d) = self.matrices.transpose(1, 2, 0)
        inverses: Floats = (np.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1)
        return inverses

    def solve(self, solve: Solve, guess: tuple[Floats, Floats] | None = None) -> Solution:
        """A guess is a point by slot, and multipliers for the rows of `families`."""
        program = self.program
        ends = np.cumsum([program.rows[k].terms.size for k in self.families])
        duals = self.inverses.transpose(0, 2, 1)
        working = np.arange(self.count) % max(self.count // _FIRST, 1) == 0
        is_rough, rounds, iterations, start = guess is None, 0, 0, None
        if guess:
            start, room = guess[0], guess[1][self.rows].min(axis=1)
            count = int(1.5 * np.count_nonzero(working := self._in_use(start, room))) + _FIRST
            working[np.argsort(np.where(working, -np.inf, room))[:count]] = True
        while True:
            slots, entries = np.ones(program.slot_count, dtype=bool), np.ones(ends[-1], dtype=bool)
            slots[self.slots[~working]] = entries[self.rows[~working]] = False
            entries[self._repeated(slots)] = False
            kept = dict(zip(self.families, np.split(entries, ends[:-1]), strict=True))
            restriction = Restriction(program, slots, kept)
            solution = solve(restriction.program, is_rough, None if start is None else start[slots])
            rounds, iterations = rounds + 1, iterations + (solution.iterations or 0)
            if solution.status is Status.FAILED:
                return Solution(Status.FAILED, message=solution.message)
            values, multipliers = restriction.lifted(solution)
            y = np.concatenate([multipliers[k] for k in self.families])
            implied = np.einsum("cij,cj->ci", duals, reduced_costs(program, multipliers)[self.slots])
            y[self.rows[~working]] = implied[~working]
            room = y[self.rows].min(axis=1)
            wanted = int((room[~working] < 0).sum())
            if solution.status is Status.LIMIT or not (wanted or is_rough):
                for k, own in zip(self.families, np.split(y, ends[:-1]), strict=True):
                    multipliers[k] = own
                return replace(
                    solution, values=tuple(values), multipliers=tuple(multipliers), iterations=iterations
                )
            outside, start = np.flatnonzero(~working), by_slot(program, values)
            if is_rough and rounds > 1:
                working &= self._in_use(start, room)
            growth = min(2 * wanted + _FIRST, max(int(working.sum()), _LEAST_GROWTH))
            working[outside[np.argsort(room[outside])[:growth]]] = True
            is_rough = is_rough and rounds < _ROUGH_ROUNDS and wanted > growth / 2

    @cached_property
    def _terms(self) -> Affine:
        return Affine.stack([self.program.rows[k].terms for k in self.families])

    def _repeated(self, slots: Bools) -> Ints:
        """Without its slope, each row of a bound on all slopes says only that this is nonnegative."""
        terms = self._terms.where(slots[self._terms.slot])
        is_cut = np.bincount(self._terms.row, ~slots[self._terms.slot], terms.size) > 0
        signs = terms.where((is_cut & (np.bincount(terms.row, None, terms.size) == 1))[terms.row])
        signs = signs.where((signs.value > 0) & (signs.feature == 0))
        return np.delete(signs.row, np.unique(signs.slot, return_index=True)[1])

    def _in_use(self, point: Floats, room: Floats) -> Bools:
        """All but the columns that are plainly at zero, whose multipliers far exceed their rows."""
        rows = np.einsum("cij,cj->ci", self.matrices, point[self.slots]).max(axis=1)
        in_use: Bools = rows * np.abs(room).mean() > 0.1 * np.maximum(room, FAINT) * rows.mean()
        return in_use


_Found = tuple[list[int], Ints, Ints, Floats]


def find_columns(program: Program) -> Columns | None:
    return Columns(program, *found) if (found := _columns(program)) else None


@weak_cache
def _columns(program: Program) -> _Found | None:
    families = [k for k, r in enumerate(program.rows) if r.block is None and r.cone is Cone.NONNEGATIVE]
    if not families:
        return None
    terms = Affine.stack([program.rows[k].terms for k in families]).merged()
    is_other = (terms.slot == 0) | (program.slot_blocks[terms.slot] >= 0)
    lengths, width = np.bincount(terms.row, 1 + 2 * is_other, terms.size)[terms.row], program.slot_count
    # A support's multipliers are seldom zero where the support binds.
    is_slope = slopes_of(program) & ~program.slots_of(lambda family: family.role is Role.PRICE)
    is_read = np.zeros(width, dtype=bool)
    for family in program.rows:
        is_read[family.terms.slot] |= family.block is not None

    # A bound is a slot that the samples do not read, and that has just two short rows, both with one slope.
    short = terms.where(lengths == 2)
    order = np.lexsort((~is_slope[short.slot], short.row))
    rows, slots, values = (
        short.row[order[::2]],
        short.slot[order].reshape(-1, 2),
        short.value[order].reshape(-1, 2),
    )
    counts = np.bincount(terms.slot[lengths <= 2], minlength=width)
    own = np.flatnonzero(is_slope[slots[:, 0]] & ~is_read[slots[:, 1]] & (counts[slots] == 2).all(axis=1))
    own = own[np.argsort(slots[own, 0], kind="stable")]
    first = np.flatnonzero((slots[own[1:]] == slots[own[:-1]]).all(axis=1))
    pairs = np.column_stack([own[first], own[first + 1]])
    products = values[pairs[:, 0]] * values[pairs[:, 1], ::-1]
    pairs = pairs[products[:, 0] * products[:, 1] < 0]  # the rows hold the slope from two sides

    signs = terms.where((lengths == 1) & is_slope[terms.slot])
    signs = signs.where(np.bincount(signs.slot, minlength=width)[signs.slot] == 1)
    if not pairs.size + signs.row.size:
        return None
    return (
        families,
        np.vstack([slots[pairs[:, 0]], np.column_stack([signs.slot] * 2)]),
        np.vstack([rows[pairs], np.column_stack([signs.row] * 2)]),
        np.vstack([values[pairs], signs.value[:, None, None] * np.eye(2)]),
    )
