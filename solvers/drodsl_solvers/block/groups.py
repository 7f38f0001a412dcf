"""Rows that bound each group's mean of a smooth loss, by sequential quadratic programming.

Each step linearises those rows, and takes its curvature from the losses weighted by their multipliers. At
the end those multipliers are held, and the samples of the groups that bind settle the rest. A loss with kinks
is smoothed for these steps, and then folded.
"""

import time
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense
from drodsl.base.tolerances import FAINT, SOLVER_FEASIBILITY
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Block, Program, Rows, Variables
from drodsl.program.solver import Solution, Status
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.pieces import find_pieces
from drodsl_solvers.block.preparation import Prepared, prepare, table_of
from drodsl_solvers.block.quadratic import admissible, has_point, minimised, with_rows
from drodsl_solvers.block.recovery import solution_at
from drodsl_solvers.block.restriction import Solve, by_slot
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.settling import settled
from drodsl_solvers.block.steps import Steps, damped
from drodsl_solvers.block.structure import Structure
from drodsl_solvers.block.table import REACH, Chunk, Table
from drodsl_solvers.block.unfolding import Cut, Unfolding

_MOST_STEPS = 50
_MEMORY = 3  # a step must beat the worst of this many: the rows' curvature would spoil the good ones
_MOST_ENTRIES = 20_000_000  # of the linearised rows
_MOST_SUMMED = 100  # groups whose samples the interior-point iteration takes, with a variable for each
_HOTTEST, _COOLING, _MOST_COOLINGS = 0.25, 4, 8
_MOST_ROUNDS = 5
_MOVED = 20_000  # samples, whose multipliers cancel the last of the gradient
_BINDING = 1e-3  # of the mean price


@dataclass(frozen=True, eq=False)
class Grouped:
    """Row g of the family is its shared terms less the mean of the samples' costs over group g."""

    program: Program
    family: int
    costs: Affine
    costed: Program  # with those costs in the objective instead
    prepared: Prepared
    table: Table

    @property
    def structure(self) -> Structure:
        return self.prepared[0]

    def solve(self, options: Options, solve: Solve) -> Solution:
        """`solve` takes programs without groups."""
        core = self.structure.core
        marks = [np.full((self.costed.rows[k].terms.size, 1), k == self.family) for k in core.families]
        is_mean = core.layout.sorted([1.0 * m for m in marks], 1)[:, 0] > 0
        if self.table.has_kinks:
            solution = self._folded(np.flatnonzero(is_mean), options, solve)
        else:
            solution = self._smooth(is_mean, options)
        if solution.status is not Status.FAILED or self.table.count > self.table.most_kept:
            return solution
        if not has_point(with_rows(core, ~is_mean, dense(core.matrix)[~is_mean], core.cost), options):
            return Solution(Status.FAILED, message="no point was found that meets the constraints")
        everyone, places = self.table.gathered(Chunk.evenly, 1.0)
        return self._unfolded(self._on_samples(everyone, Affine.constant(0.0), solve), None, everyone, places)

    def _answer(self, claim: Solution, how: Unfolding, y: Floats) -> Solution:
        return solution_at(claim, self.costed, self.prepared, self.table.iterate(how, y))

    def _smooth(self, is_mean: Bools, options: Options) -> Solution:
        core, table = self.structure.core, self.table
        z, y, status, steps = self._descended(np.flatnonzero(is_mean), options)
        if status is Status.FAILED:
            return Solution(status, message="the steps on the groups' means did not converge")
        if status is Status.LIMIT:
            return self._stopped(z, y, steps)
        y, matrix = admissible(core, y), dense(core.matrix)
        prices, others = y[is_mean], with_rows(core, ~is_mean, matrix[~is_mean], core.cost)
        blocks, places = table.gathered(Chunk.by_price, prices, min(_MOVED, table.most_kept // 2))
        priced = [replace(own, weights=prices @ own.groups) for own in blocks if own.groups is not None]
        few = Table(priced, table.pieces, None)
        gradient = table.total(Chunk.priced_slopes, z, prices) - prices @ matrix[is_mean]
        here = replace(few.expansion(z, 0.0), gradient=gradient)
        found = settled(Steps(others, options), few, here, y[~is_mean], np.inf)
        point, y[~is_mean] = found or (z, y[~is_mean])
        moved = zip(few.multipliers(point), priced, blocks, strict=True)
        pulls = [each * (new.weights / own.weights) for each, new, own in moved]
        how = Unfolding(z, prices=prices, places=places, multipliers=pulls)
        return self._answer(Solution(status, iterations=steps), how, y)

    def _stopped(self, z: Floats, y: Floats, steps: int) -> Solution:
        claim = Solution(Status.LIMIT, iterations=steps, message="the time limit was reached")
        return self._answer(claim, Unfolding(z), 0 * y)

    def _folded(self, rows: Ints, options: Options, solve: Solve) -> Solution:
        """Cools until few samples are near a kink. The others hold their active pieces."""
        core, table, start, steps = self.structure.core, self.table, None, 0
        most = max(8 * table.read, 400)
        for temperature in _HOTTEST / _COOLING ** np.arange(_MOST_COOLINGS):
            # A step that moves the pieces by about one temperature gains about its square.
            rough = replace(options, tolerance=max(0.1 * temperature**2, options.tolerance))
            z, y, status, count = self._descended(rows, rough, temperature, start)
            if status is Status.LIMIT:
                return self._stopped(z, y, steps)
            start, steps, prices = (z, y), steps + count, 1.0 * (y[rows] > _BINDING * y[rows].mean())
            near = table.total(Chunk.group_near, z, temperature, prices)
            if status is Status.FAILED or near <= most:
                break
        cut, matrix = Cut(z, REACH * temperature, (), prices), dense(core.matrix[rows])
        if near < table.read:  # too few to hold the point, as when the classes are separable
            cut = Cut(z, table.lead(z, most), (), np.ones_like(prices))
        for _ in range(_MOST_ROUNDS):
            (kept, places), (means, slopes) = (
                table.gathered(Chunk.kept, cut),
                table.total(Chunk.group_folded, cut),
            )
            options.progress(f"folding {table.count - sum(map(len, places)):,} of {table.count:,} samples")
            folded = Affine.of_slots(core.slots).premultiplied(slopes) + (means - slopes @ z)
            few = self._on_samples(kept, folded, solve)
            if few.status is Status.FAILED or few.values is None:
                cut = replace(cut, lead=_COOLING * cut.lead)
                continue
            point = by_slot(self.program, few.values)[core.slots]
            excess = table.total(Chunk.group_means, point, 0.0) - matrix @ point - core.offset[rows]
            if few.status is Status.LIMIT or excess.max() <= 3 * SOLVER_FEASIBILITY:
                return self._unfolded(replace(few, iterations=steps + few.iterations), cut, kept, places)
            prices = prices + (excess > 0)
            cut = Cut(z, cut.lead, (*cut.strays, point), prices)
        return Solution(Status.FAILED)

    def _on_samples(self, kept: list[Samples], folded: Affine, solve: Solve) -> Solution:
        """Solves on these samples, with the others' part of each mean given. Groups become columns of data.

        A sample gets a variable for each group, above its part of that group's mean, and the rows sum those.
        """
        program = self.program
        parts = [
            Block(own.data, own.weights, np.arange(own.weights.size), block.reach, own.groups)
            for own, block in zip(kept, program.blocks, strict=True)
        ]
        shares = [sparse.csr_array(part.groups) for part in parts if part.groups is not None]
        if np.count_nonzero(sum(own.sum(axis=1) for own in shares)) > _MOST_SUMMED:
            return Solution(Status.FAILED, message="the steps on the groups' means did not converge")
        blocks, variables, rows, slot = [], [*program.variables], [*self.costed.rows], program.slot_count
        means = rows[self.family].terms - folded
        for k, (part, own) in enumerate(zip(parts, shares, strict=True)):
            groups = np.flatnonzero(own.sum(axis=1))
            columns, width = (dense(own[groups]) / part.weights).T, part.data.shape[1]
            data: Matrix = (
                np.c_[part.data, columns]
                if isinstance(part.data, np.ndarray)
                else sparse.csr_array(sparse.hstack([part.data, sparse.csr_array(columns)]))
            )
            reach = np.r_[part.reach, np.zeros(groups.size)]
            blocks.append(replace(part, data=data, reach=reach, groups=None))
            variables.append(Variables("part_of_mean", (groups.size,), slot, k))
            above, slot = Affine.of_slots(slot + np.arange(groups.size)), slot + groups.size
            costs = self.costs.where(program.slot_blocks[self.costs.slot] == k).take(0 * groups)
            rows.append(Rows("part_of_mean", above - replace(costs, feature=width + 1 + costs.row), block=k))
            means = means - above.scatter(groups, means.size)
        rows[self.family] = replace(rows[self.family], terms=means)
        found = solve(Program(tuple(blocks), tuple(variables), tuple(rows), program.objective), False, None)
        return replace(
            found,
            values=found.values and found.values[: len(program.variables)],
            multipliers=found.multipliers and found.multipliers[: len(program.rows)],
        )

    def _unfolded(self, few: Solution, cut: Cut | None, kept: list[Samples], places: list[Ints]) -> Solution:
        """The answer for all samples, from that on the kept ones."""
        if few.values is None or few.multipliers is None:
            return Solution(few.status, iterations=few.iterations, message=few.message)
        core, y = self.structure.core, few.multipliers
        pulls = [
            np.vstack([y[k].T for k in template.families]) / own.weights
            for template, own in zip(self.structure.templates, kept, strict=True)
        ]
        point = by_slot(self.program, few.values)[core.slots]
        how = Unfolding(point, cut=cut, prices=y[self.family], places=places, multipliers=pulls)
        return self._answer(few, how, core.layout.sorted([y[k][:, None] for k in core.families], 1))

    def _descended(
        self,
        rows: Ints,
        options: Options,
        temperature: float = 0.0,
        start: tuple[Floats, Floats] | None = None,
    ) -> tuple[Floats, Floats, Status, int]:
        """The point and the shared rows' multipliers, of which `rows` hold the means."""
        core, table = self.structure.core, self.table
        matrix, (z, y) = dense(core.matrix), start or (np.zeros(core.size), np.zeros(core.offset.size))
        means = table.total(Chunk.group_means, z, temperature)
        prices = np.maximum(y[rows], 0) if start else np.full(rows.size, 1 / rows.size)
        # The objective and the violation after each step. A start is inside, since cooling lowers the means.
        history = [(core.constant + float(core.cost @ z), 0.0)] if start else []
        scale = gain = max(float(np.abs(means).max()), options.objective_floor)
        for count in range(1, 1 + _MOST_STEPS):
            slopes, hessian = table.total(Chunk.group_slopes, z, temperature, prices)
            linear, offset = matrix.copy(), core.offset.copy()
            linear[rows] -= slopes
            offset[rows] += slopes @ z - means
            tolerance = float(np.clip(0.1 * (gain / scale) ** 2, options.tolerance / 3, 1e-2))
            model = replace(core, matrix=linear, offset=offset)
            found = minimised(model, z, 0 * z, damped(hessian, z), y, tolerance * scale, options)
            if found is None:
                is_late = history and time.monotonic() >= options.deadline
                return z, y, Status.LIMIT if is_late else Status.FAILED, count
            step, length, prices = found.change, 1.0, np.maximum(found.multipliers[rows], 0)
            merits = [cost + 1.1 * prices.sum() * excess for cost, excess in history[-_MEMORY:]]
            while True:
                means = table.total(Chunk.group_means, trial := z + length * step, temperature)
                cost = core.constant + float(core.cost @ trial)
                excess = max(float((means - matrix[rows] @ trial - core.offset[rows]).max()), 0.0)
                if cost + 1.1 * prices.sum() * excess <= max(merits, default=np.inf) + tolerance * scale:
                    break
                if (length := length / 2) < FAINT:
                    return z, y, Status.FAILED, count
            z, y, scale = trial, found.multipliers, max(abs(cost), options.objective_floor)
            gain = min(float(step @ hessian @ step) + prices.sum() * excess, scale)
            history.append((cost, excess))
            options.progress(f"step {count}: objective {cost:.9g}, infeasibility {excess:.1e}")
            is_exact = tolerance <= options.tolerance and excess <= SOLVER_FEASIBILITY
            if gain / scale <= options.tolerance and (is_exact or temperature):
                return z, y, Status.OPTIMAL, count
            if time.monotonic() >= options.deadline:
                return z, y, Status.LIMIT, count
        return z, y, Status.FAILED, _MOST_STEPS


_found: WeakKeyDictionary[Program, tuple[int, Affine, Program] | None] = WeakKeyDictionary()


def find_grouped(program: Program) -> Grouped | None:
    """None unless one family holds all means, of all samples, and of a smooth or piecewise linear loss."""
    if program not in _found:
        _found[program] = _with_costs(program)
    if (found := _found[program]) is None:
        return None
    (family, costs, costed), size = found, program.rows[found[0]].terms.size
    if isinstance(prepared := prepare(costed), str) or prepared[0].core.size * size > _MOST_ENTRIES:
        return None
    pieces = [each for block in prepared[1] if (each := find_pieces(block.plan))]
    is_curved = any(node.is_curved for own in pieces for node in own.nodes)
    if len(pieces) < len(costed.blocks) or (is_curved and any(own.has_kinks for own in pieces)):
        return None
    samples = [
        replace(block, groups=own.groups) for block, own in zip(prepared[1], program.blocks, strict=True)
    ]
    return Grouped(program, family, costs, costed, prepared, table_of(program, samples, pieces, None))


def _with_costs(program: Program) -> tuple[int, Affine, Program] | None:
    """The family of the means, a sample's cost in them, and the program with that cost in its objective."""
    is_own = program.slot_blocks >= 0
    linking = [k for k, r in enumerate(program.rows) if r.block is None and is_own[r.terms.slot].any()]
    is_whole = all(block.groups is not None for block in program.blocks)
    if len(linking) != 1 or not is_whole or is_own[program.objective.slot].any():
        return None
    rows = list(program.rows)
    family = rows[linking[0]]
    means, size = family.terms.where(is_own[family.terms.slot]), family.terms.size
    costs = replace(means.take(np.zeros(1, np.intp)), feature=0 * means.feature[means.row == 0]) * -1.0
    each = costs.take(np.zeros(size, np.intp))
    if (
        family.cone is not Cone.NONNEGATIVE
        or (means + replace(each, feature=each.row + 1)).merged().value.any()
    ):
        return None
    rows[linking[0]] = replace(family, terms=family.terms.where(~is_own[family.terms.slot]))
    blocks = tuple(replace(block, groups=None) for block in program.blocks)
    return linking[0], costs, Program(blocks, program.variables, tuple(rows), program.objective + costs)
