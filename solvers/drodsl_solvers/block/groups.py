"""Rows that bound each group's mean of a loss, or one row that bounds the mean of all samples.

`group_steps` comes close to the optimum. With a smooth loss those rows' multipliers are then held, and the
samples of the groups that bind settle the rest. A loss with kinks is folded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.memo import weak_cache
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.distributed import summing_rows
from drodsl.program.matrices import times
from drodsl.program.program import Block, Program, Rows, Variables
from drodsl.program.solver import Solution, Status
from drodsl_solvers.block.chunk import FINE, REACH, Chunk
from drodsl_solvers.block.group_steps import GroupSteps, Reached
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.pieces import find_pieces
from drodsl_solvers.block.polish import mended
from drodsl_solvers.block.preparation import Prepared, prepare, table_of
from drodsl_solvers.block.quadratic import admissible
from drodsl_solvers.block.recovery import solution_at
from drodsl_solvers.block.restriction import Solve, by_slot
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.settling import settled
from drodsl_solvers.block.steps import Steps
from drodsl_solvers.block.structure import Structure
from drodsl_solvers.block.table import Table
from drodsl_solvers.block.unfolding import Cut, Unfolding

_MOST_ENTRIES = 20_000_000  # of the linearised rows
_MOST_SUMMED = 100  # groups whose samples the interior-point iteration takes, with a variable for each
_MOST_ROUNDS, _WIDENING = 6, 4
_MOVED, _DRAWN = 20_000, 1000  # samples, whose multipliers cancel the last of the gradient
_UNSETTLED = Solution(
    Status.FAILED, message="its steps did not converge, as where a limit on a risk is too low to be met"
)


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
        descent = GroupSteps(core, core.layout.sorted([1.0 * m for m in marks], 1)[:, 0] > 0, options)
        found = descent.approach(self.table)
        if found.status is Status.LIMIT:
            claim = Solution(Status.LIMIT, iterations=found.steps, message="the time limit was reached")
            return self._answer(claim, Unfolding(found.point), 0 * found.multipliers)
        if self.table.has_kinks and (found.status is Status.OPTIMAL or not self.table.is_far):
            solution = self._folded(descent, found, solve)
        else:
            solution = self._smooth(descent, found) if found.status is Status.OPTIMAL else _UNSETTLED
        if solution.status is Status.FAILED and self.table.count <= self.table.most_kept:
            everyone, places = self.table.gathered(Chunk.evenly, 1.0)
            solution = self._unfolded(
                self._on_samples(everyone, Affine.constant(0.0), solve), everyone, places
            )
        if solution.by_part is None:
            return solution
        mend = partial(_mended, options.silent, self.family, self.costs, self.costed.rows[self.family].terms)
        return replace(solution, by_part=replace(solution.by_part, mended=mend))

    def _answer(
        self, claim: Solution, how: Unfolding, y: Floats, movable: Sequence[Ints] | None = None
    ) -> Solution:
        return solution_at(claim, self.costed, self.prepared, self.table.iterate(how, y), movable)

    def _smooth(self, descent: GroupSteps, reached: Reached) -> Solution:
        core, table, is_mean, z = self.structure.core, self.table, descent.is_mean, reached.point
        y, matrix = admissible(core, reached.multipliers), descent.matrix
        y[is_mean] = self._balanced(y[is_mean])
        prices = y[is_mean]
        blocks, places = table.gathered(Chunk.by_price, prices, min(_MOVED, table.most_kept // 2))
        priced = [replace(own, weights=_priced(own, prices)) for own in blocks]
        few = Table(priced, table.pieces, None)
        gradient = table.total(Chunk.priced_slopes, z, prices) - prices @ matrix[is_mean]
        here = replace(few.expansion(z, 0.0), gradient=gradient)
        found = settled(Steps(descent.others, descent.options), few, here, y[~is_mean], np.inf)
        point, y[~is_mean] = found or (z, y[~is_mean])
        moved = zip(few.multipliers(point), priced, blocks, strict=True)
        pulls = [each * (new.weights / own.weights) for each, new, own in moved]
        how = Unfolding(z, prices=prices, places=places, multipliers=pulls)
        return self._answer(Solution(Status.OPTIMAL, iterations=reached.steps), how, y)

    def _balanced(self, prices: Floats) -> Floats:
        """Moved to cancel the cost of a variable that only the means' rows hold, as the worst mean is."""
        program = self.program
        is_elsewhere = np.zeros(program.slot_count, dtype=bool)
        for k, rows in enumerate(self.costed.rows):
            is_elsewhere[rows.terms.slot] |= k != self.family
        terms = self.costed.rows[self.family].terms
        for slot in np.unique(terms.slot[~is_elsewhere[terms.slot] & (terms.slot > 0)]):
            paid = float((prices[terms.row] * terms.value)[terms.slot == slot].sum())
            cost = float(program.objective.value[program.objective.slot == slot].sum())
            prices = prices * (cost / paid if cost * paid > 0 else 1)
        return prices

    def _folded(self, descent: GroupSteps, found: Reached, solve: Solve) -> Solution:
        """Keeps the samples near a kink, in the groups that bind. The others hold their active pieces."""
        core, table, z, prices = self.structure.core, self.table, found.point, descent.binding(found)
        cut = Cut(z, REACH * found.temperature, (), prices)
        for attempt in range(_MOST_ROUNDS):
            # A later round reaches samples that the cooling has not counted, and they may not fit.
            if found.is_crowded or (attempt and table.is_far):
                cut = replace(cut, grain=cut.grain or FINE * found.temperature)
                cut = table.coarsened(cut, 4 * descent.budget(table) * (1 + attempt))
            kept, places, keys = table.cells(cut) if cut.grain else (*table.gathered(Chunk.kept, cut), [])
            means, slopes = table.total(Chunk.group_folded, cut)
            descent.options.progress(f"folding {table.count:,} samples into {sum(map(len, places)):,}")
            folded = Affine.of_slots(core.slots).premultiplied(slopes) + (means - slopes @ z)
            few = self._on_samples(kept, folded, solve)
            if few.status is Status.FAILED or few.values is None:
                cut = replace(cut, lead=_WIDENING * cut.lead, grain=_WIDENING * cut.grain)
                continue
            point = by_slot(self.program, few.values)[core.slots]
            excess = descent.excess(point, table.total(Chunk.group_means, point, 0.0))
            if few.status is Status.LIMIT or excess.max() <= 3 * SOLVER_FEASIBILITY:
                few = replace(few, iterations=found.steps + few.iterations)
                return self._unfolded(few, kept, places, cut, keys)
            prices = prices + (excess > 0)
            cut = replace(cut, strays=(*cut.strays, point), prices=prices)
            if sum(map(len, places)) < descent.budget(table) / _WIDENING:
                cut = replace(cut, lead=_WIDENING * cut.lead)
        return _UNSETTLED

    def _on_samples(self, kept: list[Samples], folded: Affine, solve: Solve) -> Solution:
        """Solves on these samples, with the others' part of each mean given. Groups become columns of data.

        A sample gets a variable for each group, above its part of that group's mean, and the rows sum those.
        """
        program = self.program
        parts = [
            Block(own.data, own.weights, np.arange(own.weights.size), block.reach, own.groups)
            for own, block in zip(kept, program.blocks, strict=True)
        ]
        if not program.has_groups:
            rows = [*program.rows]
            rows[self.family] = replace(rows[self.family], terms=rows[self.family].terms - folded)
            return solve(replace(program, blocks=tuple(parts), rows=tuple(rows)), False, None)
        shares = [sparse.csr_array(part.groups) for part in parts if part.groups is not None]
        if np.count_nonzero(sum(own.sum(axis=1) for own in shares)) > _MOST_SUMMED:
            return _UNSETTLED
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

    def _unfolded(
        self,
        few: Solution,
        kept: list[Samples],
        places: list[Ints],
        cut: Cut | None = None,
        keys: Sequence[Ints] = (),
    ) -> Solution:
        """The answer for all samples, from that on the kept ones."""
        if few.values is None or few.multipliers is None:
            return Solution(few.status, iterations=few.iterations, message=few.message)
        core, y = self.structure.core, few.multipliers
        pulls = [
            np.vstack([y[k].T for k in template.families]) / own.weights
            for template, own in zip(self.structure.templates, kept, strict=True)
        ]
        point = by_slot(self.program, few.values)[core.slots]
        how, movable = Unfolding(point, cut=cut, prices=y[self.family]), None
        if keys:
            how, movable = self.table.with_cells(how, keys, pulls), self.table.drawn_in(places, _DRAWN)
        else:
            how = replace(how, places=places, multipliers=pulls)
        return self._answer(few, how, core.layout.sorted([y[k][:, None] for k in core.families], 1), movable)


def _mended(
    options: Options, family: int, costs: Affine, limits: Affine, few: Program, multipliers: Sequence[Floats]
) -> tuple[Floats, ...]:
    """Polishes them on a few samples. The means' prices stay, so those rows can go into the objective."""
    prices, others = multipliers[family], [k for k in range(len(few.rows)) if k != family]
    weights = [_priced(block, prices) for block in few.blocks]
    live = [np.flatnonzero(own) for own in weights]
    if not all(own.size for own in live):
        return tuple(multipliers)
    blocks = [
        replace(block.part(own), weights=priced[own], groups=None)
        for block, priced, own in zip(few.blocks, weights, live, strict=True)
    ]
    objective = few.objective + costs - limits.premultiplied(prices[None])
    rows = tuple(few.rows[k] for k in others)
    is_held = np.isin(objective.slot, np.concatenate([each.terms.slot for each in rows]))
    priced = Program(tuple(blocks), few.variables, rows, objective.where(is_held))
    spans = [slice(None) if each.block is None else live[each.block] for each in rows]
    found = mended(options, priced, [multipliers[k][span] for k, span in zip(others, spans, strict=True)])
    whole = [y.copy() for y in multipliers]
    for k, span, y in zip(others, spans, found, strict=True):
        whole[k][span] = y
    return tuple(whole)


def _priced(samples: Samples | Block, prices: Floats) -> Floats:
    """The samples' weights in the sum of the means at these prices."""
    return prices[0] * samples.weights if samples.groups is None else times(samples.groups.T, prices)


def find_grouped(program: Program) -> Grouped | None:
    """None unless one family holds all means, of all samples, and of a smooth or piecewise linear loss."""
    if (found := _with_costs(program)) is None:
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


@weak_cache
def _with_costs(program: Program) -> tuple[int, Affine, Program] | None:
    """The family of the means, a sample's cost in them, and the program with that cost in its objective."""
    is_own = program.slot_blocks >= 0
    linking = summing_rows(program)
    is_whole = all((block.groups is not None) == program.has_groups for block in program.blocks)
    if len(linking) != 1 or not is_whole or is_own[program.objective.slot].any():
        return None
    rows = list(program.rows)
    family = rows[linking[0]]
    means, size = family.terms.where(is_own[family.terms.slot]), family.terms.size
    costs = replace(means.take(np.zeros(1, np.intp)), feature=0 * means.feature[means.row == 0]) * -1.0
    each = costs.take(np.zeros(size, np.intp))
    if (
        family.cone is not Cone.NONNEGATIVE
        or (size > 1 and not program.has_groups)
        or (means + replace(each, feature=(each.row + 1) * program.has_groups)).merged().value.any()
    ):
        return None
    rows[linking[0]] = replace(family, terms=family.terms.where(~is_own[family.terms.slot]))
    blocks = tuple(replace(block, groups=None) for block in program.blocks)
    return linking[0], costs, Program(blocks, program.variables, tuple(rows), program.objective + costs)
