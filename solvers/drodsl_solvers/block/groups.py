"""Rows that bound each group's mean of a smooth loss, by sequential quadratic programming.

Each step linearises those rows, and takes its curvature from the losses weighted by their multipliers. At
the end the rows, added up under those multipliers, make one row. That relaxation has the same optimum and
holds only the samples of the groups that bind, and its multipliers prove the bound.
"""

import time
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.tolerances import FAINT, SOLVER_FEASIBILITY
from drodsl.program.cones import Cone
from drodsl.program.matrices import times
from drodsl.program.program import Program
from drodsl.program.solver import Solution, Status
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.losses import Losses, State
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.pieces import find_pieces
from drodsl_solvers.block.preparation import prepare
from drodsl_solvers.block.recovery import recover
from drodsl_solvers.block.restriction import Solve
from drodsl_solvers.block.smoothing import damped, minimised, with_model
from drodsl_solvers.block.structure import Structure

_MOST_STEPS = 50
_MEMORY = 3  # a step must beat the worst of this many: the rows' curvature would spoil the good ones
_MOST_ENTRIES = 20_000_000  # of the linearised rows


@dataclass(frozen=True, eq=False)
class Grouped:
    """Row g of the family is its shared terms less the mean of the samples' costs over group g."""

    program: Program
    family: int
    costed: Program  # with those costs in the objective instead
    structure: Structure
    losses: list[Losses]
    shares: list[Matrix]  # for each block, (groups, samples)

    def solve(self, solve: Solve, options: Options, pool: Executor) -> Solution:
        point, states, status, steps = self._descended(options, pool)
        if status is Status.FAILED:
            return Solution(status, message="the steps on the groups' means did not converge")
        own = [losses.solution(state, state) for losses, state in zip(self.losses, states, strict=True)]
        point = replace(point, locals=[each[0] for each in own], multipliers=[each[1] for each in own])
        values, multipliers = recover(self.costed, self.structure, point)
        if status is Status.LIMIT:
            return Solution(status, values, None, None, steps, "the time limit was reached")
        mix = multipliers[self.family] / multipliers[self.family].sum()
        mix *= mix > FAINT
        surrogate, chosen = self._surrogate(mix)
        if not all(own.size for own in chosen):
            return Solution(Status.FAILED, message="the groups that bind lack a class")
        relaxed = solve(surrogate, False)
        if relaxed.multipliers is None:
            return relaxed
        lifted = []
        for k, (rows, y) in enumerate(zip(self.program.rows, relaxed.multipliers, strict=True)):
            lifted.append(np.zeros(self.program.array_shape(rows)))
            lifted[k][slice(None) if rows.block is None else chosen[rows.block]] = y
        lifted[self.family] *= mix
        return replace(relaxed, values=values, multipliers=tuple(lifted), iterations=steps)

    def _surrogate(self, mix: Floats) -> tuple[Program, list[Ints]]:
        """The program with one row for all groups, and the samples that it keeps of each block."""
        blocks, chosen, rows = [], [], list(self.program.rows)
        for block, shares in zip(self.program.blocks, self.shares, strict=True):
            weights = times(mix, shares)
            chosen.append(own := np.flatnonzero(weights))
            blocks.append(replace(block.part(own), weights=weights[own], groups=None))
        costs = self.costed.objective.where(self.program.slot_blocks[self.costed.objective.slot] >= 0)
        total = self.costed.rows[self.family].terms.premultiplied(mix[None]) - costs
        rows[self.family] = replace(rows[self.family], terms=total)
        return replace(self.program, blocks=tuple(blocks), rows=tuple(rows)), chosen

    def _means(self, point: Floats) -> tuple[Floats, list[State]]:
        states = [losses.soften(losses.values(point), 0.0) for losses in self.losses]
        return np.sum(
            [times(s, state.costs) for s, state in zip(self.shares, states, strict=True)], 0
        ), states

    def _descended(self, options: Options, pool: Executor) -> tuple[Iterate, list[State], Status, int]:
        core = self.structure.core
        marks = [np.full((self.costed.rows[k].terms.size, 1), k == self.family) for k in core.families]
        rows, matrix = np.flatnonzero(core.layout.sorted([1.0 * m for m in marks], 1)), dense(core.matrix)
        point, prices = (
            Iterate(np.zeros(core.size), np.zeros((0, 1)), [], []),
            np.full(rows.size, 1 / rows.size),
        )
        means, states = self._means(point.shared)
        history: list[tuple[float, float]] = []  # the objective and the violation after each step
        scale = gain = max(float(np.abs(means).max()), options.objective_floor)
        for count in range(1, 1 + _MOST_STEPS):
            z, parts = point.shared, list(zip(self.losses, states, self.shares, strict=True))
            slopes = np.sum([losses.gradients(state, shares) for losses, state, shares in parts], axis=0)
            hessian = np.sum([losses.hessian(state, times(prices, s)) for losses, state, s in parts], axis=0)
            linear, offset = matrix.copy(), core.offset.copy()
            linear[rows] -= slopes
            offset[rows] += slopes @ z - means
            model = with_model(replace(core, matrix=linear, offset=offset), z, 0.0, 0 * z, damped(hessian, z))
            tolerance = float(np.clip(0.1 * (gain / scale) ** 2, options.tolerance / 3, 1e-2))
            inner = replace(options, tolerance=tolerance, objective_floor=scale)
            outcome = minimised(model, inner, pool, (point, 0.1 * gain) if history else None)
            if outcome.status is not Status.OPTIMAL:
                return point, states, outcome.status if history else Status.FAILED, count
            step, length = outcome.point.shared - z, 1.0
            prices = outcome.point.shared_multipliers[rows, 0]
            merits = [cost + 1.1 * prices.sum() * excess for cost, excess in history[-_MEMORY:]]
            while True:
                means, states = self._means(trial := z + length * step)
                cost = core.constant + float(core.cost @ trial)
                excess = max(float((means - matrix[rows] @ trial - core.offset[rows]).max()), 0.0)
                if cost + 1.1 * prices.sum() * excess <= max(merits, default=np.inf) + tolerance * scale:
                    break
                if (length := length / 2) < FAINT:
                    return point, states, Status.FAILED, count
            point, scale = replace(outcome.point, shared=trial), max(abs(cost), options.objective_floor)
            gain = min(float(step @ hessian @ step) + prices.sum() * excess, scale)
            history.append((cost, excess))
            options.progress(f"step {count}: objective {cost:.9g}, infeasibility {excess:.1e}")
            if max(gain / scale, tolerance) <= options.tolerance and excess <= SOLVER_FEASIBILITY:
                return point, states, Status.OPTIMAL, count
            if time.monotonic() >= options.deadline:
                return point, states, Status.LIMIT, count
        return point, states, Status.FAILED, _MOST_STEPS


def find_grouped(program: Program) -> Grouped | None:
    """None unless one family holds all means, every sample is in it, and their losses are smooth."""
    is_own = program.slot_blocks >= 0
    linking = [k for k, r in enumerate(program.rows) if r.block is None and is_own[r.terms.slot].any()]
    shares = [block.groups for block in program.blocks if block.groups is not None]
    if len(linking) != 1 or len(shares) < len(program.blocks) or is_own[program.objective.slot].any():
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
    costed = Program(blocks, program.variables, tuple(rows), program.objective + costs)
    if isinstance(prepared := prepare(costed), str) or prepared[0].core.size * size > _MOST_ENTRIES:
        return None
    losses = [Losses(found, b.data, b.weights) for b in prepared[1] if (found := find_pieces(b.plan))]
    if len(losses) < len(blocks) or any(n.is_kink for own in losses for n in own.pieces.nodes):
        return None
    return Grouped(program, linking[0], costed, prepared[0], losses, shares)
