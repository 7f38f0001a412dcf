"""Steps for a program whose objective pays for many squares, as a ridge penalty does.

Each has a cone |u|^2 <= p q, where q is constant and p holds a variable that nothing else reads. So the cone
is tight, and its cost is a quadratic. A step is taken without those cones and variables.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.tolerances import FAINT, ROUND_OFF
from drodsl.program.matrices import times
from drodsl_solvers.block.chunk import Expansion
from drodsl_solvers.block.columns import Columns
from drodsl_solvers.block.cones import SecondOrder
from drodsl_solvers.block.descent import conjugate_step
from drodsl_solvers.block.layout import Run
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import Step
from drodsl_solvers.block.rays import plain_steps
from drodsl_solvers.block.steps import Curvature, Steps, damped
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.table import Table

MANY_SQUARES = 1000  # with fewer, a dense factor is as quick as CG
_FORCING, _FINEST = 0.03, 1e-4  # what CG leaves of the gradient


@dataclass(frozen=True, eq=False)
class Squares:
    """A run of cones with the rows (p + q, p - q, 2 u) / 2, where p = factors * z[slots]."""

    run: Run
    slots: Ints
    factors: Floats
    divisors: Floats  # q


def find_squares(core: Core, table: Table) -> Squares | None:
    matrix = sparse.csr_array(core.matrix)
    uses = np.bincount(matrix.indices, minlength=core.size)
    for run in (run for run in core.layout.runs if run.kind is SecondOrder and run.dimension > 2):
        first, second = (slice(run.start + k * run.count, run.start + (k + 1) * run.count) for k in range(2))
        heads, divisors = matrix[first], core.offset[first] - core.offset[second]
        slots = heads.indices.astype(np.intp)
        if (np.diff(heads.indptr) != 1).any() or (heads - matrix[second]).count_nonzero():
            continue
        is_paid = (uses[slots] == 2) & (core.cost[slots] * heads.data > 0) & (divisors > 0)
        is_bare = core.offset[first] == -core.offset[second]
        if (is_paid & is_bare).all() and not any(
            own.template.ports.is_read[slots].any() for own in table.pieces
        ):
            return Squares(run, slots, 2 * heads.data, divisors)
    return None


class _Ridged(Curvature):
    """The Hessian at one point in the variables that are left, with the squares' added."""

    def __init__(self, whole: Curvature, here: Expansion, free: Ints, ridge: Matrix) -> None:
        super().__init__(whole.table)
        self.effort = whole.effort
        self._whole, self._here, self._free, self._ridge = whole, here, free, ridge

    def on(self, here: Expansion, slots: Ints) -> Floats:
        ridge = self._ridge if slots.size == self._free.size else self._ridge[slots][:, slots]
        return self._whole.on(self._here, self._free[slots]) + dense(ridge)

    def times(self, here: Expansion, direction: Floats) -> Floats:
        whole = np.bincount(self._free, direction, self._here.point.size).astype(float)
        return self._whole.times(self._here, whole)[self._free] + times(self._ridge, direction)

    def diagonal(self, here: Expansion) -> Floats:
        diagonal: Floats = self._whole.diagonal(self._here)[self._free] + self._ridge.diagonal()
        return diagonal


class Unbound(Steps):
    """Newton-CG, for many variables that no shared row holds."""

    def take(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        product, slope = partial(curvature.times, here), self.core.cost + here.gradient
        diagonal = curvature.diagonal(here)
        inverse = 1 / (diagonal + FAINT * diagonal.max())
        forcing = max(_FORCING / curvature.effort, _FINEST)
        return Step(conjugate_step(product, inverse.__mul__, slope, forcing), multipliers)


class Penalised(Steps):
    def __init__(self, core: Core, options: Options, squares: Squares, columns: Columns | None) -> None:
        super().__init__(core, options)
        run, matrix, self._squares = squares.run, sparse.csr_array(core.matrix), squares
        self._free = np.delete(np.arange(core.size), squares.slots)
        self._kept = np.r_[: run.start, run.rows.stop : core.offset.size]
        tails = slice(run.start + 2 * run.count, run.rows.stop)
        self._tails, self._shifts = matrix[tails][:, self._free], core.offset[tails]
        self._tails.eliminate_zeros()
        self._prices = core.cost[squares.slots] / squares.factors  # of p
        self._weights = np.tile(2 * self._prices / squares.divisors, run.dimension - 2)
        self._hessian = sparse.csr_array(self._tails.T @ sparse.diags_array(self._weights) @ self._tails)
        runs = tuple(
            replace(each, start=each.start - run.dimension * run.count * (each.start > run.start))
            for each in core.layout.runs
            if each is not run
        )
        rest = replace(
            core,
            slots=core.slots[self._free],
            layout=replace(core.layout, runs=runs),
            matrix=matrix[self._kept][:, self._free],
            offset=core.offset[self._kept],
            cost=core.cost[self._free],
        )
        is_unbound = rest.size >= MANY_SQUARES and not rest.offset.size
        self.inner = Unbound(rest, options) if is_unbound else plain_steps(rest, options, columns)

    @property
    def are_quick(self) -> bool:
        return self.inner.are_quick

    def take(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        squares, free, at = self._squares, self._free, here.point[self._free]
        ridged = _Ridged(curvature, here, free, self._hessian)
        gradient = here.gradient[free] + (self._weights * (self._tails @ at + self._shifts)) @ self._tails
        step = self.inner.take(
            ridged, replace(here, point=at, gradient=gradient), multipliers[self._kept], error
        )
        if step is None:
            return None
        ratios = (self._tails @ (at + step.change) + self._shifts).reshape(
            -1, squares.run.count
        ) / squares.divisors
        change, y = np.empty(self.core.size), np.empty_like(multipliers)
        change[free], y[self._kept], y[squares.run.rows] = (
            step.change,
            step.multipliers,
            self._tangents(ratios),
        )
        bounds = (ratios**2).sum(axis=0) * squares.divisors
        change[squares.slots] = bounds / squares.factors - here.point[squares.slots]
        return Step(change, y)

    def settle(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        """The last steps of CG move only the intercepts, clear of the many slopes' round-off."""
        step = self.take(curvature, here, multipliers, error)
        bare = self._free[self._hessian.diagonal() == 0]
        if not (step and isinstance(self.inner, Unbound) and 0 < bare.size < MANY_SQUARES):
            return step
        if np.abs(step.change[self._free]).max() > FAINT * np.abs(here.point).max():
            return step
        change, hessian = np.zeros(self.core.size), damped(curvature.on(here, bare), here.point[bare])
        change[bare] = -np.linalg.solve(hessian, (self.core.cost + here.gradient)[bare])
        return Step(change, multipliers)

    def completed(self, multipliers: Floats, gradient: Floats) -> Floats:
        """A square of one variable can take any slope, so it cancels what is left of that variable's cost."""
        y, run, tails = super().completed(multipliers, gradient), self._squares.run, self._tails
        pulled = gradient[self._free] - y[run.rows][2 * run.count :] @ tails
        y[self._kept] = self.inner.completed(y[self._kept], pulled)
        left = (self.core.cost + gradient - times(y, self.core.matrix))[self._free]
        single = np.flatnonzero(np.diff(tails.indptr) == 1)
        columns, first = np.unique(tails.indices[tails.indptr[single]], return_index=True)
        pulls = y[run.rows][2 * run.count :].copy()
        pulls[single[first]] += left[columns] / tails.data[tails.indptr[single[first]]]
        y[run.rows] = self._tangents(pulls.reshape(-1, run.count) / (-2 * self._prices))
        return y

    def _tangents(self, ratios: Floats) -> Floats:
        """The cones' multipliers where u / q is this."""
        sizes = (ratios**2).sum(axis=0)
        sizes += ROUND_OFF * (1 + sizes)  # the multiplier of q is a difference, and must not round down
        return np.ravel(self._prices * np.vstack([1 + sizes, 1 - sizes, -2 * ratios]))
