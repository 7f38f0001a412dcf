"""The state of the iteration: what all its parts have in common, and the part for the shared rows.

A sample's multipliers are kept divided by its weight, so its own equations hold no weight, and it
enters those of the shared variables times its weight. With g the Lagrangian's gradient, Newton's
equations are (K + A' H A) dx = A' offset - g.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Matrix, dense
from drodsl.program.matrices import summation, times
from drodsl_solvers.block.cones import Aim, Cones
from drodsl_solvers.block.layout import Run
from drodsl_solvers.block.structure import Core


@dataclass(frozen=True)
class Measures:
    objective: float
    complementarity: float  # s . y
    gradient: Floats  # in the shared variables
    local_error: float  # what the gradient in the locals could be worth


class Part(ABC):
    _TILT = 0.0  # at the start, the slacks take this power of a cone's emphasis and the duals the rest

    rows: Floats  # (rows, samples)
    x: Floats
    dx: Floats
    change: Floats  # of the rows, along the direction

    def __init__(self, runs: Iterable[Run], rows: Floats, weights: Floats) -> None:
        self.rows, self.weights = rows, weights
        self.runs = [(run, run.kind(run.of(rows), run.emphasis)) for run in runs]
        self.cones: list[Cones] = [cones for _, cones in self.runs]
        self.degree = sum(run.degree for run, _ in self.runs) * float(weights.sum())

    def _stack(self, arrays: Iterable[Floats]) -> Floats:
        flat = [array.reshape(-1, self.weights.size) for array in arrays]
        return flat[0] if len(flat) == 1 else np.concatenate([self.rows[:0], *flat])

    def _total(self, pairs: Iterable[tuple[Floats, Floats]]) -> float:
        return sum(float(np.einsum("dcn,dcn->n", a, b) @ self.weights) for a, b in pairs)

    @property
    def multipliers(self) -> Floats:
        return self._stack(cones.multipliers for cones in self.cones)

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        """s . y, after steps of these lengths."""
        if primal or dual:
            return self._total((c.s + primal * c.ds, c.y + dual * c.dy) for c in self.cones)
        return self._total((c.s, c.y) for c in self.cones)

    def complementarity_ahead(self) -> float:
        """s . y at the central point that has the sizes which a whole step would reach."""
        return self._total(
            (c.centre(len(c.s))[:, None, None] * c.emphasis, np.prod(c.sizes_ahead(), axis=0)[None])
            for c in self.cones
        )

    def restart(self, mu: float) -> None:
        """Moves to that point, enlarged where its products are below mu."""
        for cones in self.cones:
            slack, dual = cones.sizes_ahead()
            growth = np.sqrt(np.maximum(mu / (slack * dual), 1))
            tilt = cones.emphasis**self._TILT
            cones.start(growth * slack * tilt, growth * dual / tilt)

    def _resume(self, multipliers: Floats, mu: float, metric: float) -> None:
        for run, cones in self.runs:
            cones.resume(run.of(self.rows), run.of(multipliers), mu, metric)

    def gap(self) -> float:
        """The objective less the dual objective, with no credit for rows that are violated."""
        return sum(float((np.abs(c.gap(run.of(self.rows))) @ self.weights).sum()) for run, c in self.runs)

    def violation(self) -> float:
        return max([0.0, *(float(cones.violation(run.of(self.rows)).max()) for run, cones in self.runs)])

    def linearize(self, mu: float, proximal: float) -> Floats:
        """Returns this part's term of the matrix in the shared variables."""
        for run, cones in self.runs:
            cones.linearize(run.of(self.rows), mu)
        return self._hessian(proximal)

    def hold(self, multipliers: Floats, gradient: Floats, proximal: float) -> Floats:
        """Sets up the system of a step that moves only these multipliers, to cancel this gradient."""
        self._gradient = gradient
        for run, cones in self.runs:
            cones.diagonal, cones.vectors = cones.leeway(run.of(multipliers))
        return self._hessian(proximal)

    def take_up(self) -> Floats:
        """Ends such a step, and returns the multipliers' change. The next one cancels what it has left."""
        self._gradient = -self._unsolved()
        return self._dual_change * self.weights

    def _offsets(self, aim: Aim | None) -> Floats:
        self._offset = self._stack(c.offset(aim) for c in self.cones) if aim else np.zeros_like(self.rows)
        return self._offset

    def _respond(self, offset: Floats) -> None:
        self._dual_change = offset - self._stack(c.stiffness(run.of(self.change)) for run, c in self.runs)

    def follow(self) -> Floats:
        """Hands the direction to the cones, and returns their fastest closing rates."""
        for run, cones in self.runs:
            cones.follow(run.of(self.change), run.of(self._dual_change))
        rates: Floats = np.max([(0.0, 0.0), *(cones.closing_rates() for cones in self.cones)], axis=0)
        return rates

    def remember(self) -> None:
        """Keeps the direction. Its arrays are replaced by the next one's, never overwritten."""
        self._kept = self.dx, self.change, [(cones.ds, cones.dy) for cones in self.cones]

    def recall(self) -> None:
        self.dx, self.change, steps = self._kept
        for cones, (ds, dy) in zip(self.cones, steps, strict=True):
            cones.ds, cones.dy = ds, dy

    def advance(self, primal: float, dual: float) -> None:
        self.rows += primal * self.change
        for cones in self.cones:
            cones.advance(primal, dual)

    @abstractmethod
    def measure(self) -> Measures: ...

    @abstractmethod
    def _hessian(self, proximal: float) -> Floats: ...

    @abstractmethod
    def right_side(self, aim: Aim | None) -> Floats:
        """Starts a direction, with no aim after `hold`. Returns this part's term of the right-hand side."""

    @abstractmethod
    def _unsolved(self) -> Floats:
        """Minus the gradient that a whole step would leave."""

    @abstractmethod
    def remainder(self) -> Floats:
        """Reduces what the direction leaves unsolved. The next `extend` adds to the direction."""

    @abstractmethod
    def extend(self, shared: Floats) -> None:
        """Completes the direction from its shared part."""


class Shared(Part):
    def __init__(self, core: Core, weight: float) -> None:
        super().__init__(core.layout.runs, core.offset[:, None].copy(), np.full(1, weight))
        self.core, self.x = core, np.zeros(core.size)
        weighted = core.matrix.T * weight
        self._transposed: Matrix = (
            weighted if isinstance(weighted, np.ndarray) else sparse.csr_array(weighted)
        )
        self._by_cone = [summation(np.tile(np.arange(r.count), r.dimension), r.count) for r, _ in self.runs]
        self._run_matrices = [core.matrix[run.rows] for run, _ in self.runs]

    def resume(self, shared: Floats, multipliers: Floats, mu: float) -> None:
        """Starts near a known point instead."""
        self.x = shared
        self.rows += times(self.core.matrix, shared)[:, None]
        self._resume(multipliers / self.weights, mu, float(self.weights[0]))

    def measure(self) -> Measures:
        core = self.core
        curved = times(core.quadratic, self.x)
        self._gradient = core.cost + curved - times(self._transposed, self.multipliers[:, 0])
        objective = core.constant + core.cost @ self.x + (0.0 if core.links else curved @ self.x / 2)
        return Measures(float(objective), self.complementarity(), self._gradient, 0.0)

    def _hessian(self, proximal: float) -> Floats:
        total = dense(self.core.quadratic).copy()
        if self.cones:
            diagonal = self._stack(cones.diagonal for cones in self.cones)
            total += _scaled_product(self._transposed, diagonal[:, 0], self.core.matrix)
        for cones, by_cone, rows in zip(self.cones, self._by_cone, self._run_matrices, strict=True):
            for sign, vector in zip(cones.signs, cones.vectors, strict=True):
                if vector.shape[1] == 1:
                    columns = times(vector.reshape(1, -1), rows)
                else:
                    columns = _scaled_product(by_cone, vector.ravel(), rows)
                total += times(columns.T, sign * self.weights * columns)
        return total

    def right_side(self, aim: Aim | None) -> Floats:
        self.dx = np.zeros_like(self.x)
        return times(self._transposed, self._offsets(aim)[:, 0]) - self._gradient

    def _unsolved(self) -> Floats:
        pull = times(self._transposed, self._dual_change[:, 0])
        return pull - self._gradient - times(self.core.quadratic, self.dx)

    def remainder(self) -> Floats:
        return self._unsolved()

    def extend(self, shared: Floats) -> None:
        self.dx = self.dx + shared
        self.change = times(self.core.matrix, self.dx)[:, None]
        self._respond(self._offset)

    def advance(self, primal: float, dual: float) -> None:
        super().advance(primal, dual)
        self.x = self.x + primal * self.dx


def _scaled_product(left: Matrix, factors: Floats, right: Matrix) -> Floats:
    """left diag(factors) right."""
    if isinstance(right, np.ndarray):
        return times(left, right * factors[:, None])
    values = right.data * np.repeat(factors, np.diff(right.indptr))
    return times(left, sparse.csr_array((values, right.indices, right.indptr), right.shape))
