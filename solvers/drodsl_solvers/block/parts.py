"""The state of the iteration: the shared rows, and batches of samples that work independently.

A sample's multipliers are kept divided by its weight, so its own equations hold no weight, and it
enters those of the shared variables times its weight. With g the Lagrangian's gradient, Newton's
equations are (K + A' H A) dx = A' offset - g.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from drodsl.arrays import Floats, Matrix, dense
from drodsl.conic.matrices import matrix, per_sample, summation, times
from drodsl_solvers.block.cones import Aim, Cones
from drodsl_solvers.block.factor import Factor
from drodsl_solvers.block.layout import Run
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.structure import Core


@dataclass(frozen=True)
class Measures:
    objective: float
    complementarity: float  # s . y
    gradient: Floats  # in the shared variables
    local_error: float  # what the gradient in the locals could be worth


class Part(ABC):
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
            cones.start(growth * slack, growth * dual)

    def _resume(self, multipliers: Floats, mu: float, metric: float) -> None:
        for run, cones in self.runs:
            cones.resume(run.of(self.rows), run.of(multipliers), mu, metric)

    def gap(self) -> float:
        """The objective less the dual objective, with no credit for rows that are violated."""
        return sum(float((np.abs(c.gap(run.of(self.rows))) @ self.weights).sum()) for run, c in self.runs)

    def violation(self) -> float:
        return max([0.0, *(float(cones.violation(run.of(self.rows)).max()) for run, cones in self.runs)])

    def closing_rates(self) -> Floats:
        rates: Floats = np.max([(0.0, 0.0), *(cones.closing_rates() for cones in self.cones)], axis=0)
        return rates

    def _linearize(self, mu: float) -> None:
        for run, cones in self.runs:
            cones.linearize(run.of(self.rows), mu)

    def _offsets(self, aim: Aim) -> Floats:
        self._offset = self._stack(cones.offset(aim) for cones in self.cones)
        return self._offset

    def _follow(self, offset: Floats) -> None:
        self._dual_change = offset - self._stack(c.stiffness(run.of(self.change)) for run, c in self.runs)
        for run, cones in self.runs:
            cones.follow(run.of(self.change), run.of(self._dual_change))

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
    def hessian(self, mu: float) -> Floats:
        """Linearises, and returns this part's term of the matrix in the shared variables."""

    @abstractmethod
    def right_side(self, aim: Aim) -> Floats:
        """Starts a new direction, and returns this part's term of the right-hand side."""

    @abstractmethod
    def remainder(self) -> Floats:
        """Likewise for what the direction leaves unsolved. The next `extend` adds to the direction."""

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

    def hessian(self, mu: float) -> Floats:
        self._linearize(mu)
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

    def right_side(self, aim: Aim) -> Floats:
        self.dx = np.zeros_like(self.x)
        return times(self._transposed, self._offsets(aim)[:, 0]) - self._gradient

    def remainder(self) -> Floats:
        pull = times(self._transposed, self._dual_change[:, 0])
        return pull - self._gradient - times(self.core.quadratic, self.dx)

    def extend(self, shared: Floats) -> None:
        self.dx = self.dx + shared
        self.change = times(self.core.matrix, self.dx)[:, None]
        self._follow(self._offset)

    def advance(self, primal: float, dual: float) -> None:
        super().advance(primal, dual)
        self.x = self.x + primal * self.dx


def _scaled_product(left: Matrix, factors: Floats, right: Matrix) -> Floats:
    """left diag(factors) right."""
    if isinstance(right, np.ndarray):
        return times(left, right * factors[:, None])
    values = right.data * np.repeat(factors, np.diff(right.indptr))
    return times(left, sparse.csr_array((values, right.indices, right.indptr), right.shape))


class Batch(Part):
    """Some samples of one block, or of several whose plans have the same form."""

    def __init__(self, parts: Sequence[Samples]) -> None:
        plan = self.plan = parts[0].plan
        template = self.template = plan.template
        weights = np.concatenate([part.weights for part in parts])
        constants = np.hstack([per_sample(part.plan.template.constants, part.data) for part in parts])
        super().__init__(template.layout.runs, constants, weights)
        spans = pairwise(accumulate((part.weights.size for part in parts), initial=0))
        self.parts = [(part, slice(*span)) for part, span in zip(parts, spans, strict=True)]
        self.x = np.zeros((template.nodes, weights.size))
        self._mismatch = np.zeros((plan.long_terms.size, weights.size))
        self._coefficients = np.hstack([per_sample(plan.varying, part.data) for part in parts])
        links, shape = template.links, (template.nodes, template.nodes)
        ends = np.r_[links.row, links.slot], np.r_[links.slot, links.row]
        self._links = matrix(*ends, np.tile(links.value, 2), shape) if links.row.size else None

    def resume(self, shared: Floats, own: Floats, multipliers: Floats, mu: float) -> None:
        """Starts near a known point instead, whose active rows have slacks of the order of mu."""
        self.x[: len(own)] = own
        self._read_ports(shared, self.x[len(own) :])
        self.rows += self._push(self.x)
        self._resume(multipliers, mu, 3 * mu)

    def _read_ports(self, shared: Floats, out: Floats) -> None:
        for part, span in self.parts:
            part.plan.template.ports.values(part.data, shared, out[:, span])

    def _in_shared(self, slopes: Floats) -> Floats:
        """Slopes in the ports, summed as one in the shared variables."""
        return reduce(
            np.add,
            (p.plan.template.ports.gradient(p.data, p.weights, slopes[:, span]) for p, span in self.parts),
        )

    def _push(self, x: Floats) -> Floats:
        """A x."""
        plan = self.plan
        push = times(plan.fixed, x)
        if plan.varying.size:
            push += times(plan.into_rows, self._coefficients * x[plan.varying_nodes])
        return push

    def _pull(self, multipliers: Floats) -> Floats:
        """A' multipliers."""
        plan = self.plan
        pull = times(plan.fixed_transposed, multipliers)
        if plan.varying.size:
            pull += times(plan.into_nodes, self._coefficients * multipliers[plan.varying_rows])
        return pull

    def measure(self) -> Measures:
        own, template = slice(self.template.locals), self.template
        gradient = self._gradient = -self._pull(self.multipliers)
        gradient[own] += template.cost[:, None]
        if self._links is not None:
            gradient += times(self._links, self.x)
        return Measures(
            float(template.cost @ (self.x[own] @ self.weights)),
            self.complementarity(),
            self._in_shared(gradient[own.stop :]),
            float(((np.abs(gradient[own]) * np.maximum(np.abs(self.x[own]), 1)) @ self.weights).sum()),
        )

    def hessian(self, mu: float) -> Floats:
        self._linearize(mu)
        spans = [span for _, span in self.parts]
        self._factor = Factor(self.plan, self.cones, self._coefficients, self.weights, spans)
        terms = zip(self.parts, self._factor.schur, strict=True)
        return reduce(
            np.add, (part.plan.bending_ports.hessian(part.data, *schur) for (part, _), schur in terms)
        )

    def _reduce(self, right_side: Floats, mismatch: Floats | float = 0.0) -> Floats:
        self._work = self._factor.forward(right_side, -mismatch)
        self._ports = self._work[self.plan.terms + self.template.locals :]
        return self._in_shared(self._ports)

    def right_side(self, aim: Aim) -> Floats:
        self._is_new = True
        return self._reduce(self._pull(self._offsets(aim)) - self._gradient)

    def remainder(self) -> Floats:
        self._is_new = False
        left = self._pull(self._dual_change) - self._gradient
        return self._reduce(
            left if self._links is None else left - times(self._links, self.dx), self._mismatch
        )

    def extend(self, shared: Floats) -> None:
        plan = self.plan
        self._read_ports(shared, self._ports)
        step = self._factor.backward(self._work)
        self.dx = step if self._is_new else self.dx + step
        self.change = self._push(self.dx)
        offset = self._offset
        if plan.long_terms.size:
            forces = self._work[plan.long_terms]
            self._forces: Floats = forces if self._is_new else self._forces + forces
            self._mismatch, excess = self._factor.reconcile(self.change, self._forces)
            offset = offset - excess
        self._follow(offset)

    def advance(self, primal: float, dual: float) -> None:
        super().advance(primal, dual)
        self.x += primal * self.dx
