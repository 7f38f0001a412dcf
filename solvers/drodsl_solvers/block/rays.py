"""Newton's steps in a working set of the slopes, where a 1-norm or a sign leaves most of them at zero.

A column's own rows r = P z >= 0 are taken as its variables, each of which is the length of a *ray*. A step
moves the rays that are in use, and those at zero whose reduced costs are the most negative.
"""

import numpy as np

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.program.matrices import times
from drodsl_solvers.block.chunk import Expansion
from drodsl_solvers.block.columns import Columns
from drodsl_solvers.block.cones import Nonnegative
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import Step, admissible, minimised, with_rows
from drodsl_solvers.block.steps import Curvature, Steps, damped
from drodsl_solvers.block.structure import Core

_LEAST_GROWTH, _SPARE = 60, 5  # rays
_UNUSED = 1e-4  # a ray of this share of the mean length has to earn its place again
_MOST_RAYS, _MOST_ENTRIES = 3000, 10_000_000


def has_rays(core: Core, columns: Columns) -> bool:
    """Whether the shared rows are mostly the columns' own. A bound on all slopes has one for each."""
    rays = columns.count + int(np.count_nonzero(columns.slots[:, 0] != columns.slots[:, 1]))
    others = core.offset.size - rays
    return core.size - rays <= _MOST_RAYS and others <= min(columns.count / 2, _MOST_ENTRIES / core.size)


def plain_steps(core: Core, options: Options, columns: Columns | None) -> Steps:
    return Rays(core, options, columns) if columns and has_rays(core, columns) else Steps(core, options)


class Rays(Steps):
    def __init__(self, core: Core, options: Options, columns: Columns) -> None:
        super().__init__(core, options)
        first = core.layout.start_of(Nonnegative)
        slots = np.searchsorted(core.slots, columns.slots)
        is_pair = slots[:, 0] != slots[:, 1]
        column, side = np.nonzero(np.column_stack([np.ones_like(is_pair), is_pair]))
        self._rows = first + columns.rows[column, side]
        self._slots, self._lengths = slots[column], columns.matrices[column, side]
        self._directions = columns.inverses[column, :, side]
        self._seconds = np.flatnonzero(side)  # of the pairs, each just after its first
        self._is_other_row = np.ones(core.offset.size, dtype=bool)
        self._is_other_row[self._rows] = False
        self._others = np.flatnonzero(np.bincount(slots.ravel(), minlength=core.size) == 0)
        self._other_rows = dense(core.matrix[np.flatnonzero(self._is_other_row)])

    def _along(self, slopes: Floats, rays: Ints | slice = slice(None)) -> Floats:
        """Slopes in the shared variables, as slopes along the rays."""
        slots, directions = self._slots[rays].T, self._directions[rays].T
        along: Floats = slopes[..., slots[0]] * directions[0] + slopes[..., slots[1]] * directions[1]
        return along

    def _reduced_costs(self, multipliers: Floats, gradient: Floats) -> Floats:
        return self._along(
            self.core.cost + gradient - times(multipliers[self._is_other_row], self._other_rows)
        )

    def completed(self, multipliers: Floats, gradient: Floats) -> Floats:
        y = admissible(self.core, multipliers)
        costs, one, other = self._reduced_costs(y, gradient), self._seconds - 1, self._seconds
        # A slope's round-off must stay in its own equation. The terms in that of its bound are far smaller.
        lacking = np.minimum(costs, 0) * self._lengths[:, 1]
        costs[one] += lacking[other] / self._lengths[one, 1]
        costs[other] += lacking[one] / self._lengths[other, 1]
        y[self._rows] = np.maximum(costs, 0)
        return y

    def take(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        lengths = np.einsum("rj,rj->r", self._lengths, here.point[self._slots])
        costs = self._reduced_costs(multipliers, here.gradient)
        in_use = lengths > _UNUSED * lengths.sum() / max(np.count_nonzero(lengths > 0), 1)
        used, wanted = int(in_use.sum()), int((costs[~in_use] < 0).sum())
        count = used + min(wanted + _SPARE, max(used, _LEAST_GROWTH)) if used else _LEAST_GROWTH
        ranks, y = np.where(in_use, -np.inf, costs), multipliers.copy()
        y[self._rows] = np.where(in_use, 0, costs if used else np.abs(costs))
        while count <= _MOST_RAYS:
            rays = np.sort(np.argpartition(ranks, min(count, ranks.size) - 1)[:count])
            step = self._within(rays, lengths, curvature, here, y, error)
            if step or count >= ranks.size:
                return step
            count *= 4  # the shared rows may need more slopes
        return None

    def _within(
        self, rays: Ints, lengths: Floats, curvature: Curvature, here: Expansion, y: Floats, error: float
    ) -> Step | None:
        core, others, size = self.core, self._others, self._others.size + rays.size
        slots = np.concatenate([others, self._slots[rays, 0]])  # the samples read only a column's slope
        factors = np.concatenate([np.ones(others.size), self._directions[rays, 0]])
        read, places = np.unique(slots, return_inverse=True)
        hessian = curvature.on(here, read)[places][:, places] * factors * factors[:, None]

        def reduced(slopes: Floats) -> Floats:
            return np.concatenate([slopes[..., others], self._along(slopes, rays)], axis=-1)

        rows = np.vstack([reduced(self._other_rows), np.eye(rays.size, size, others.size)])
        frame = with_rows(core, self._is_other_row, rows, reduced(core.cost), rays.size)
        at, places = (
            np.concatenate([here.point[others], lengths[rays]]),
            np.r_[np.flatnonzero(self._is_other_row), self._rows[rays]],
        )
        step = minimised(
            frame, at, reduced(here.gradient), damped(hessian, at), y[places], error, self.options
        )
        if step is None:
            return None
        multipliers, moves = np.maximum(y, 0), -lengths  # the rays that were not chosen go to zero
        multipliers[places], moves[rays] = step.multipliers, step.change[others.size :]
        change = np.bincount(self._slots.ravel(), (self._directions * moves[:, None]).ravel(), core.size)
        change[others] = step.change[: others.size]
        return Step(change.astype(float), multipliers)
