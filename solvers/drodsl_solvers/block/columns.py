"""A working set of slopes, where a 1-norm or a sign leaves most of them at zero.

A slope w with its bound s >= |w| has two rows r = P (w, s) >= 0 of its own, and a slope with a sign has one.
Either is a *column*. Held at zero, it is optimal if the multipliers y with P' y = (its reduced costs) are
nonnegative. Those that are not join the working set.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base.arrays import Bools, Floats, Ints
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
    slots: Ints  # (columns, 2)
    rows: Ints
    matrices: Floats  # P

    @property
    def count(self) -> int:
        return len(self.slots)

    def solve(self, solve: Solve) -> Solution:
        program = self.program
        ends = np.cumsum([program.rows[k].terms.size for k in self.families])
        duals = np.linalg.inv(self.matrices).transpose(0, 2, 1)
        working = np.arange(self.count) % max(self.count // _FIRST, 1) == 0
        is_rough, rounds, iterations = True, 0, 0
        while True:
            slots, entries = np.ones(program.slot_count, dtype=bool), np.ones(ends[-1], dtype=bool)
            slots[self.slots[~working]] = entries[self.rows[~working]] = False
            kept = dict(zip(self.families, np.split(entries, ends[:-1]), strict=True))
            restriction = Restriction(program, slots, kept)
            solution = solve(restriction.program, is_rough)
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
            outside = np.flatnonzero(~working)
            if is_rough and rounds > 1:
                working &= self._in_use(by_slot(program, values), room)
            growth = min(2 * wanted + _FIRST, max(int(working.sum()), _LEAST_GROWTH))
            working[outside[np.argsort(room[outside])[:growth]]] = True
            is_rough = is_rough and rounds < _ROUGH_ROUNDS and wanted > growth / 2

    def _in_use(self, point: Floats, room: Floats) -> Bools:
        """All but the columns that are plainly at zero, whose multipliers far exceed their rows."""
        rows = np.einsum("cij,cj->ci", self.matrices, point[self.slots]).max(axis=1)
        in_use: Bools = rows * np.abs(room).mean() >= 0.1 * room * rows.mean()
        return in_use


def find_columns(program: Program) -> Columns | None:
    families = [k for k, r in enumerate(program.rows) if r.block is None and r.cone is Cone.NONNEGATIVE]
    if not families:
        return None
    terms = Affine.stack([program.rows[k].terms for k in families]).merged()
    is_other = (terms.slot == 0) | (program.slot_blocks[terms.slot] >= 0)
    is_short = (np.bincount(terms.row, 1 + 2 * is_other, terms.size) <= 2)[terms.row]
    terms, width = terms.where(is_short), program.slot_count
    # In the graph that joins each short row to its slots, a column is a small component.
    size = width + terms.size
    graph = sparse.coo_array((np.ones(terms.row.size), (terms.slot, width + terms.row)), (size, size))
    count, components = connected_components(graph, directed=False)
    label = components.astype(np.intp)
    slots, rows = np.bincount(label[:width], minlength=count), np.bincount(label[width:], minlength=count)
    # A support's multipliers are seldom zero where the support binds.
    is_slope = slopes_of(program) & ~program.slots_of(lambda family: family.role is Role.PRICE)
    has_slope = np.bincount(label[:width], is_slope, count) > 0
    chosen = np.flatnonzero((slots == rows) & (slots <= 2) & has_slope)
    if not chosen.size:
        return None

    def members(labels: Ints, sizes: Ints) -> Ints:
        """The first and the last of each chosen component."""
        last = np.cumsum(sizes)[chosen] - 1
        ends: Ints = np.column_stack([last - sizes[chosen] + 1, last])
        return np.argsort(labels, kind="stable")[ends]

    own_slots, own_rows = members(label[:width], slots), members(label[width:], rows)
    entries = sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, width))
    matrices = entries[own_rows.repeat(2, axis=1).ravel(), np.tile(own_slots, 2).ravel()].reshape(-1, 2, 2)
    matrices[slots[chosen] == 1] *= np.eye(2)
    # The rows must hold the column from two sides, and not both from the same one.
    is_pointed = np.abs(np.linalg.det(matrices)) > np.abs(matrices[:, 0] * matrices[:, 1, ::-1]).sum(1) / 2
    return Columns(program, families, own_slots[is_pointed], own_rows[is_pointed], matrices[is_pointed])
