"""Newton's step in the shared variables, and the Hessian that it needs."""

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import FAINT
from drodsl_solvers.block.chunk import EXACT, Chunk, Expansion
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import Step, admissible, can_guess, minimised
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.table import Table

_ROWS_PER_SLOPE = 20  # the least that an estimate of the Hessian is drawn from
_SPARSE_ROWS = 10  # times as many, since a few sparse rows would miss the rare columns
_MOST_AHEAD = 300  # variables of a Hessian that is worked out before it is asked for
_ROUGHLY = 4  # times the rows that there are: a first estimate from so many is still in single precision
_FORESEEN = 0.2  # a Hessian is kept while it foresees the change of the gradient to this share


class Curvature:
    """A Gram product costs many passes over the data. So it is estimated from some rows, and then updated."""

    def __init__(self, table: Table, is_exact: bool = False) -> None:
        self.table, self.effort = table, EXACT if is_exact else 1.0
        self.cautions = np.zeros((0, 0))  # rows c, each of which adds c c'
        self._slots, self._matrix, self._diagonal = np.zeros(0, np.intp), np.zeros((0, 0)), np.zeros(0)
        self._centred: tuple[Floats, Floats, Floats] | None = None

    def on(self, here: Expansion, slots: Ints) -> Floats:
        """The Hessian in these shared variables, which are in order."""
        places = np.searchsorted(self._slots, slots)
        if not slots.size or (places[-1] < self._slots.size and (self._slots[places] == slots).all()):
            hessian = self._matrix if slots.size == self._slots.size else self._matrix[places][:, places]
        else:
            self._slots = slots
            if here.hessian is None:
                ports = [own.bending_ports.on(slots) for own in self.table.pieces]
                share = self._share(slots.size)
                self._matrix = self.table.total(Chunk.curvature, here.point, here.temperature, share, ports)
            else:
                self._matrix = here.hessian[slots][:, slots]
            hessian = self._matrix
        return (
            hessian + self.cautions[:, slots].T @ self.cautions[:, slots] if self.cautions.size else hessian
        )

    def _share(self, size: int) -> float:
        """The share of the rows that takes the time of a step without a Hessian."""
        rows = max(_ROWS_PER_SLOPE * size, (5 * self.table.numbers + 3e6) / size**2) * self.effort
        rows *= _SPARSE_ROWS if self.table.is_sparse else 1
        share = rows / self.table.count
        return share if share < (_ROUGHLY if self.effort == 1 else 1) else EXACT

    def expansion(self, point: Floats, temperature: float) -> Expansion:
        """At a point where a new Hessian is likely to be needed. Where a pass is dear, it comes along."""
        if not self.table.is_far or point.size > _MOST_AHEAD:
            return self.table.expansion(point, temperature)
        sums, hessian = self.table.total(Chunk.with_curvature, point, temperature, self._share(point.size))
        return Expansion(point, temperature, *sums, hessian)

    def times(self, here: Expansion, direction: Floats) -> Floats:
        bent = self.table.total(Chunk.bent, here, direction)
        return bent + (self.cautions @ direction) @ self.cautions if self.cautions.size else bent

    def projected(self, here: Expansion, directions: Floats) -> Floats:
        hessian = self.table.total(Chunk.projected, here, directions)
        return hessian + (seen := directions @ self.cautions.T) @ seen.T if self.cautions.size else hessian

    def diagonal(self, here: Expansion) -> Floats:
        """The Hessian's diagonal. It only preconditions, so the first one will do."""
        self._diagonal = self._diagonal if self._diagonal.size else self.table.total(Chunk.diagonal, here)
        return self._diagonal

    def centred(self, here: Expansion, intercepts: Ints) -> tuple[Floats, Floats, Floats]:
        """The inverse of the intercepts' block, the means that it takes out, and the diagonal then left."""
        if self._centred is None:
            units = (np.eye(1, here.point.size, k)[0] for k in intercepts)
            rows = np.reshape([self.times(here, unit) for unit in units], (intercepts.size, here.point.size))
            block, diagonal = np.linalg.pinv(rows[:, intercepts], FAINT, hermitian=True), self.diagonal(here)
            means = block @ rows
            self._centred = block, means, np.maximum(diagonal - (means * rows).sum(axis=0), FAINT * diagonal)
        return self._centred

    def learn(self, before: Expansion, after: Expansion) -> None:
        """The update of Broyden, Fletcher, Goldfarb and Shanno, unless the Hessian has moved too far."""
        step, change = (
            (after.point - before.point)[self._slots],
            (after.gradient - before.gradient)[self._slots],
        )
        foreseen = self._matrix @ step
        met, expected = float(step @ change), float(step @ foreseen)
        if abs(met - expected) < _FORESEEN * expected:
            self._matrix = (
                self._matrix + np.outer(change, change / met) - np.outer(foreseen, foreseen / expected)
            )
        else:
            self.forget()

    def forget(self, effort: float = 1.0) -> None:
        """The next estimate takes this many times the rows, and CG goes so much farther."""
        self._slots, self._matrix = self._slots[:0], self._matrix[:0, :0]
        self.effort *= effort


class Distance(Curvature):
    """The identity, under which a step with no slope goes to the nearest point within the shared rows."""

    def on(self, here: Expansion, slots: Ints) -> Floats:
        return np.eye(slots.size)

    def times(self, here: Expansion, direction: Floats) -> Floats:
        return direction

    def projected(self, here: Expansion, directions: Floats) -> Floats:
        return directions @ directions.T

    def diagonal(self, here: Expansion) -> Floats:
        return np.ones(here.point.size)


def damped(hessian: Floats, point: Floats) -> Floats:
    """Where no sample bends a model, this keeps it bounded."""
    return hessian + np.diag(1e-6 * hessian.diagonal() + 1e-7 / max(float(point @ point), 1))


class Steps:
    """Steps in all the shared variables. With many slopes, subclasses take them in a few directions."""

    def __init__(self, core: Core, options: Options) -> None:
        self.core, self.options = core, options

    @property
    def are_quick(self) -> bool:
        """Whether a step costs less than a run of the interior-point iteration on the shared rows."""
        return type(self) is not Steps or can_guess(self.core)

    def take(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        """A step to within `error` of the quadratic model's minimum."""
        hessian = damped(curvature.on(here, np.arange(self.core.size)), here.point)
        return minimised(self.core, here.point, here.gradient, hessian, multipliers, error, self.options)

    def settle(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        """A step that serves only the multipliers."""
        return self.take(curvature, here, multipliers, error)

    def completed(self, multipliers: Floats, gradient: Floats) -> Floats:
        """The multipliers in their cones, with each closed form worked out from the samples' gradient."""
        return admissible(self.core, multipliers)
