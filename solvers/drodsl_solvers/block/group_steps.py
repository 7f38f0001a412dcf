"""Sequential quadratic programming, where shared rows bound means of the samples' costs.

Each step linearises those rows, and takes its curvature from the losses weighted by their multipliers. A loss
with kinks is smoothed, and cooled until few samples of the groups that bind are near one.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, dense
from drodsl.base.tolerances import FAINT, SOLVER_FEASIBILITY
from drodsl.program.solver import Status
from drodsl_solvers.block.chunk import FINE, REACH, Chunk
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import minimised, violation, with_rows
from drodsl_solvers.block.steps import damped
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.table import Table
from drodsl_solvers.block.unfolding import Cut

_MOST_STEPS = 50
_MEMORY = 3  # a step must beat the worst of this many: the rows' curvature would spoil the good ones
_HOTTEST, _COOLING, _MOST_COOLINGS = 0.25, 4, 8
_COLDEST = _HOTTEST / _COOLING**6  # at which a limit that cannot be met is tried again
_ARMIJO = 0.05
_FADING = 0.1
_BINDING = 1e-3  # of the mean price
_PILOT_SIZE, _PILOT_GROUP = 12, 200  # times the budget, and samples of each group
_PILOT_GAP = 1e-4


@dataclass(frozen=True, eq=False)
class Reached:
    point: Floats
    multipliers: Floats  # of the shared rows
    temperature: float
    status: Status = Status.OPTIMAL  # `INFEASIBLE` says only that a linearised program had no answer
    steps: int = 0
    is_crowded: bool = False  # cooling leaves many samples at a kink
    drift: Floats | float = 0.0  # of the point, for each unit of the temperature


class GroupSteps:
    def __init__(self, core: Core, is_mean: Bools, options: Options) -> None:
        self.core, self.is_mean, self.options, self.matrix = core, is_mean, options, dense(core.matrix)
        self._is_limit = is_mean.sum() == 1
        self.others = with_rows(core, ~is_mean, self.matrix[~is_mean], core.cost)

    @staticmethod
    def budget(table: Table) -> int:
        return max(8 * table.read, 400)

    def excess(self, point: Floats, means: Floats) -> Floats:
        return means - self.matrix[self.is_mean] @ point - self.core.offset[self.is_mean]

    def binding(self, found: Reached) -> Floats:
        """1 for each group that binds, and else 0."""
        prices = found.multipliers[self.is_mean]
        return np.asarray(prices > _BINDING * prices.mean(), dtype=float)

    def approach(self, table: Table) -> Reached:
        """The first steps need only a few of the samples."""
        start = Reached(np.zeros(self.core.size), np.zeros(self.is_mean.size), _HOTTEST * table.has_kinks)
        share = max(_PILOT_SIZE * self.budget(table), _PILOT_GROUP * self.is_mean.sum()) / table.count
        if share <= 0.25:
            rough = self._cooled(_thinned(table, share), start, _PILOT_GAP)
            if self._is_limit:  # from the start again, the whole would only repeat the pilot's search
                return self._cooled(table, rough, self.options.tolerance)
            if rough.status is not Status.FAILED:
                found = self._cooled(table, rough, self.options.tolerance)
                if found.status is not Status.FAILED:
                    return found
        return self._cooled(table, start, self.options.tolerance)

    def _cooled(self, table: Table, start: Reached, tolerance: float) -> Reached:
        if not table.has_kinks:
            return self._descended(table, start, tolerance)
        before, last, stalls = None, np.inf, 0
        for _ in range(_MOST_COOLINGS):
            # A step that moves the pieces by about one temperature gains about its square.
            heat = start.temperature
            found = self._descended(table, start, max(0.1 * heat**2, self.options.tolerance))
            # Smoothing raises the means, so a limit may be met only at a lower temperature.
            is_unmet = found.status is Status.INFEASIBLE or (found.status is Status.FAILED and self._is_limit)
            if is_unmet and heat > _COLDEST:
                start = replace(found, multipliers=0 * found.multipliers, temperature=heat / _COOLING)
                continue
            if found.status is not Status.OPTIMAL:
                return found
            prices = self.binding(found)
            near = table.total(Chunk.group_near, found.point, heat, prices)
            if found.is_crowded or near >= 0.7 * last:
                cells = table.cell_count(Cut(found.point, REACH * heat, (), prices, FINE * heat))
                found = replace(found, is_crowded=found.is_crowded or cells < 0.7 * near)
                near = min(near, cells)
            if before is not None:
                found = replace(found, drift=(before.point - found.point) / (before.temperature - heat))
            stalls, last = (stalls + 1) * (near >= 0.9 * last), near
            if near <= self.budget(table) or stalls > _MOST_COOLINGS / 2:
                break
            # A crowd stays a few temperatures from its kink, so the point has to follow the temperature.
            move = found.is_crowded * found.drift * (heat / _COOLING - heat)
            before, start = found, replace(found, point=found.point + move, temperature=heat / _COOLING)
        return replace(found, is_crowded=found.is_crowded or last > 4 * self.budget(table))

    def _descended(self, table: Table, start: Reached, wanted: float) -> Reached:
        """Descends to that relative gap, at the start's temperature."""
        core, options, rows, temperature = self.core, self.options, self.is_mean, start.temperature
        z, y = start.point, start.multipliers
        prices = np.maximum(y[rows], 0) if y[rows].sum() > FAINT else np.full(rows.sum(), 1 / rows.sum())
        means, *model = table.total(Chunk.group_model, z, temperature, prices)
        # The objective and the violation after each step. The way into the other rows may cost anything.
        history = [self._standing(z, means)] if violation(self.others, z) <= SOLVER_FEASIBILITY else []
        scale = gain = max(float(np.abs(means).max()), options.objective_floor)
        gain *= _PILOT_GAP**0.5 if start.steps else 1

        penalty, caution = 1.1 * prices.sum(), 0.0

        def ended(status: Status) -> Reached:
            return replace(start, point=z, multipliers=y, status=status, steps=start.steps + count)

        for count in range(1, 1 + _MOST_STEPS):
            slopes, hessian = model or [*table.total(Chunk.group_slopes, z, temperature, prices)]
            is_read = slopes.any(axis=0)
            hessian = hessian + np.diag(caution * is_read)
            linear, offset = self.matrix.copy(), core.offset.copy()
            linear[rows] -= slopes
            offset[rows] += slopes @ z - means
            tolerance = float(np.clip(0.1 * (gain / scale) ** 2, wanted / 3, 1e-2))
            linearised = replace(core, matrix=linear, offset=offset)
            found = minimised(linearised, z, 0 * z, damped(hessian, z), y, tolerance * scale, options)
            if found is None:
                is_late = history and time.monotonic() >= options.deadline
                return ended(Status.LIMIT if is_late else Status.INFEASIBLE)
            # A row keeps some price until it is met, or the next step would see no curvature.
            step, length, paid = found.change, 1.0, np.maximum(found.multipliers[rows], 0)
            kept = prices * (_FADING if self.excess(z, means).max() <= SOLVER_FEASIBILITY else 1)
            prices = paid if paid.sum() >= _FADING * kept.sum() else paid + kept
            # The groups' prices have a fixed sum, of which a very long step shows only a part.
            bent, penalty = (
                float(step @ hessian @ step),
                max(1.1 * prices.sum(), penalty * (not self._is_limit)),
            )
            hoped = max(bent, prices.sum() * self._standing(z, means)[1] - float(core.cost @ step))
            # The model is solved inexactly, but its slack must not undo the decrease that is asked for.
            slack = min(tolerance * scale, max(_ARMIJO * hoped / 4, options.tolerance * scale))
            allowed = max((c + penalty * e for c, e in history[-_MEMORY:]), default=np.inf) + slack
            while True:
                trial, model = z + length * step, []
                if table.is_far and bent > wanted * scale:  # the next step's model comes along
                    means, *model = table.total(Chunk.group_model, trial, temperature, prices)
                else:
                    means = table.total(Chunk.group_means, trial, temperature)
                cost, excess = self._standing(trial, means)
                # While a limit's price is still too low, the penalty alone would let the steps cycle.
                is_worse = self._is_limit and any(
                    cost >= c - tolerance * scale and excess > max(e, tolerance) for c, e in history[-1:]
                )
                if cost + penalty * excess <= allowed - _ARMIJO * length * hoped and not is_worse:
                    break
                if (length := length / (2 if length > 0.3 else 4)) < FAINT:
                    return ended(Status.FAILED)
            # Nothing may bend a rare column's slope. It would then cut every step short, so it is held back.
            caution = (
                hoped / (length * (float(step**2 @ is_read) or np.inf)) if length < 0.5 else caution * _FADING
            )
            z, y, scale = trial, found.multipliers, max(abs(cost), options.objective_floor)
            gain = min(bent + prices.sum() * excess, scale)
            history.append((cost, excess))
            options.progress(f"step {count}: objective {cost:.9g}, infeasibility {excess:.1e}")
            is_exact = tolerance <= wanted and excess <= SOLVER_FEASIBILITY
            is_close = excess <= max(temperature**2, wanted) and (temperature or wanted > options.tolerance)
            if gain / scale <= wanted and (is_exact or is_close):
                return ended(Status.OPTIMAL)
            if time.monotonic() >= options.deadline:
                return ended(Status.LIMIT)
        return ended(Status.FAILED)

    def _standing(self, point: Floats, means: Floats) -> tuple[float, float]:
        cost = self.core.constant + float(self.core.cost @ point)
        return cost, max(float(self.excess(point, means).max()), 0.0)


def _thinned(table: Table, share: float) -> Table:
    """A pilot, in which each group's shares add up to 1 again."""
    blocks = table.pilot(share)
    if shares := [own.groups for own in blocks if own.groups is not None]:
        sums = np.sum([own.sum(axis=1) for own in shares], axis=0)
        factors: Any = sparse.diags_array(1 / np.where(sums, sums, 1))
        blocks = [replace(own, groups=factors @ each) for own, each in zip(blocks, shares, strict=True)]
    return Table(blocks, table.pieces, None)
