"""Many slopes that only a 2-norm holds, sought in a subspace.

The norm is the same in any orthonormal basis B, so w = B v gives a program of the same form whose data are
X B. Its multipliers u are the whole program's if X' u lies in the subspace. That always holds for the span of
the rows of X.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.tolerances import SOLVER_GAP
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.duality import into_dual_cone
from drodsl.program.matrices import times
from drodsl.program.products import Point
from drodsl.program.program import Program
from drodsl.program.solver import Solution, Status
from drodsl_solvers.block.restriction import Restriction, Solve, reduced_costs, slopes_of, without_unread_data

# The norm is taken as smaller by this share. That leaves room in the dual cone for a part of X' u outside
# the subspace, of up to the root of twice this share.
ROOM = SOLVER_GAP / 10
_MOST_SPANNED, _MOST_SPANNED_SPARSE = 6000, 1500  # rows; their span is dense


@dataclass(frozen=True, eq=False)
class Subspace:
    """The entries of one cone that are w_j = factors[j] z[slots[j]]. No other shared row has these slots."""

    program: Program
    family: int
    entries: Ints
    slots: Ints
    factors: Floats

    @property
    def count(self) -> int:
        return self.slots.size

    @property
    def rows(self) -> int:
        """The number of rows that hold slopes, over all samples."""
        return sum(self.program.copies(self.program.rows[k].block) for k, _ in self._readers)

    @property
    def can_span(self) -> bool:
        is_dense = all(isinstance(block.data, np.ndarray) for block in self.program.blocks)
        return self.rows <= min(0.8 * self.count, _MOST_SPANNED if is_dense else _MOST_SPANNED_SPARSE)

    def solve(self, solve: Solve) -> Solution:
        found = self._spanned(solve) if self.can_span else None
        return found or Solution(Status.FAILED, message="no subspace of the slopes held the optimum")

    @cached_property
    def _readers(self) -> list[tuple[int, int]]:
        """The samples' rows that hold slopes, as (family, entry)."""
        is_slope = np.bincount(self.slots, minlength=self.program.slot_count) > 0
        return [
            (k, int(entry))
            for k, rows in enumerate(self.program.rows)
            if rows.block is not None
            for entry in np.flatnonzero(np.bincount(rows.terms.row[is_slope[rows.terms.slot]]))
        ]

    @cached_property
    def _designs(self) -> list[Matrix]:
        """For each of those rows, its coefficients of w in each sample."""
        rows = self.program.rows
        return [
            _design(
                self.program, rows[k].terms.take(np.array([entry])), rows[k].block, self.slots, self.factors
            )
            for k, entry in self._readers
        ]

    def _spanned(self, solve: Solve) -> Solution | None:
        """With X X' = L L', the rows of L^-1 X are an orthonormal basis, in which the data are L."""
        design = _stacked(self._designs)
        factor, order, rank, _ = lapack.dpstrf(times(design, design.T), lower=True)
        if not rank:
            return None
        lower, data = np.tril(factor[:, :rank]), np.empty((len(factor), rank))
        data[order - 1] = lower
        ends = np.cumsum([each.shape[0] for each in self._designs])[:-1]
        solution, v = self._within(solve, np.split(data, ends))
        if solution.status is Status.FAILED:
            return None
        mix = np.zeros(len(factor))
        mix[order[:rank] - 1] = solve_triangular(lower[:rank], v, lower=True, trans="T", check_finite=False)
        solution, is_proved = self._completed(solution, times(design.T, mix))
        return solution if is_proved or solution.status is Status.LIMIT else None

    def _within(self, solve: Solve, data: list[Floats]) -> tuple[Solution, Floats]:
        """Solves with these data for the rows that hold slopes. The first slopes' slots stand for v."""
        program, rank = self.program, data[0].shape[1]
        is_slope, slots = np.isin(np.arange(program.slot_count), self.slots), self.slots[:rank]
        others = (replace(rows, terms=rows.terms.where(~is_slope[rows.terms.slot])) for rows in program.rows)
        bare = without_unread_data(replace(program, rows=tuple(others)))
        rows, blocks = list(bare.rows), list(bare.blocks)

        def add(k: int, entries: Ints, features: Ints, value: float) -> None:
            terms = Affine(rows[k].terms.size, entries, slots, features, np.full(rank, value))
            rows[k] = replace(rows[k], terms=rows[k].terms + terms)

        add(self.family, self.entries[:rank], np.zeros(rank, np.intp), 1 - ROOM)
        for (k, entry), columns in zip(self._readers, data, strict=True):
            number = rows[k].block
            assert number is not None
            block = blocks[number]
            # With their signs in the rows, as they were, the classes share one Gram product.
            terms = program.rows[k].terms
            sign = np.copysign(1.0, terms.value[is_slope[terms.slot] & (terms.row == entry)][0])
            add(k, np.full(rank, entry), 1 + block.reach.size + np.arange(rank), sign)
            joined = np.hstack([dense(block.data), sign * columns])
            blocks[number] = replace(block, data=joined, reach=np.r_[block.reach, np.zeros(rank)])
        kept, entries = np.ones(program.slot_count, dtype=bool), np.ones(rows[self.family].terms.size, bool)
        kept[self.slots[rank:]] = entries[self.entries[rank:]] = False
        rotated = replace(program, blocks=tuple(blocks), rows=tuple(rows))
        restriction = Restriction(rotated, kept, {self.family: entries})
        solution = solve(restriction.program, False, None)
        if solution.status is Status.FAILED:
            return solution, np.zeros(rank)
        values, multipliers = restriction.lifted(solution)
        lifted = replace(solution, values=tuple(values), multipliers=tuple(multipliers))
        return lifted, Point(program, values).shared[slots]

    def _completed(self, solution: Solution, w: Floats) -> tuple[Solution, bool]:
        """With the slopes and the cone's multipliers for them, and whether those lie in the dual cone."""
        assert solution.values is not None
        assert solution.multipliers is not None
        program, multipliers = self.program, list(solution.multipliers)
        point = Point(program, solution.values).shared
        point[self.slots] = w / self.factors
        values = tuple(
            point[family.slots] if family.block is None else value
            for family, value in zip(program.variables, solution.values, strict=True)
        )
        y = multipliers[self.family] = multipliers[self.family].copy()
        y[self.entries] = 0
        y[self.entries] = reduced_costs(program, multipliers)[self.slots] / self.factors
        is_inside = bool((into_dual_cone(program.rows[self.family], y) == y).all())
        return replace(solution, values=values, multipliers=tuple(multipliers)), is_inside


def find_subspace(program: Program) -> Subspace | None:
    single = [
        k
        for k, rows in enumerate(program.rows)
        if rows.block is None and rows.cone is Cone.SECOND_ORDER and rows.dimension == rows.terms.size
    ]
    if not single:
        return None
    family = max(single, key=lambda k: program.rows[k].dimension)
    terms = program.rows[family].terms
    is_alone = (np.bincount(terms.row)[terms.row] == 1) & (terms.row > 0)
    is_own = slopes_of(program) & (_shared_uses(program) == 1)
    terms = terms.where(is_alone & is_own[terms.slot] & (terms.value != 0))
    found = Subspace(program, family, terms.row, terms.slot, terms.value)
    return found if found.count else None


def _shared_uses(program: Program) -> Ints:
    """Each slot's terms in the objective and the shared rows."""
    slots = [program.objective.slot, *(rows.terms.slot for rows in program.rows if rows.block is None)]
    return np.bincount(np.concatenate(slots), minlength=program.slot_count)


def _design(program: Program, terms: Affine, block: int | None, slots: Ints, factors: Floats) -> Matrix:
    """Each sample's coefficients of factors * z[slots] in one row."""
    assert block is not None
    data, position = program.blocks[block].data, np.full(program.slot_count, -1)
    position[slots] = np.arange(slots.size)
    terms = terms.where(position[terms.slot] >= 0)
    column = position[terms.slot]
    shape = 1 + data.shape[1], slots.size
    lift = sparse.csr_array((terms.value / factors[column], (terms.feature, column)), shape)
    if isinstance(data, np.ndarray):
        return times(data, lift[1:]) + dense(lift[:1])
    return sparse.csr_array(data @ lift[1:] + sparse.csr_array(np.ones((data.shape[0], 1))) @ lift[:1])


def _stacked(parts: list[Matrix]) -> Matrix:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.vstack([dense(part) for part in parts])
    return sparse.csr_array(sparse.vstack([sparse.csr_array(part) for part in parts]))
