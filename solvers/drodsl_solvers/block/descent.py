"""Newton-CG, for many slopes that only a 2-norm holds. It reads the data only through X v and X' u.

The norm is the same in any orthonormal basis. So a step keeps the slopes in the span of their own direction,
the one that CG finds and the last step. There the shared rows make a small problem of the usual kind.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import FAINT, ROUND_OFF
from drodsl_solvers.block.chunk import Expansion
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import Step, admissible, minimised, with_rows
from drodsl_solvers.block.steps import Curvature, Steps, damped
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.subspace import ROOM, Subspace

_MOST_PRODUCTS = 200

_FORCING = 0.1  # what CG leaves of the gradient


class Descent(Steps):
    def __init__(self, core: Core, options: Options, norm: Subspace) -> None:
        super().__init__(core, options)
        size = norm.program.rows[norm.family].dimension
        self._head = next(run.start for run in core.layout.runs if run.dimension == size)
        self._rows, self._factors = self._head + norm.entries, norm.factors
        self._slots = np.searchsorted(core.slots, norm.slots)
        # Past this many products, the span of the samples would have been quicker.
        self._products_left = 50 + norm.rows * (0.1 + 2 * norm.rows / norm.count) if norm.can_span else np.inf
        self._last = np.zeros(norm.count)
        self._others = np.flatnonzero(np.bincount(self._slots, minlength=core.size) == 0)
        self._other_columns = dense(core.matrix[:, self._others])
        # CG moves the slopes, and the intercepts, which no shared row holds.
        self._is_moved = np.ones(core.size)
        self._is_moved[self._others] = ~self._other_columns.any(axis=0)
        self._intercepts = self._others[self._is_moved[self._others] > 0]

    def completed(self, multipliers: Floats, gradient: Floats) -> Floats:
        y = multipliers.copy()
        y[self._rows] = gradient[self._slots] / self._factors
        return admissible(self.core, y)

    def take(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        w = here.point[self._slots] * self._factors
        if self._products_left < 0:
            return None
        if np.linalg.norm(w) > FAINT:
            direction = self._newton(curvature, here, multipliers[self._head])[self._slots] * self._factors
        else:
            direction = here.gradient[self._slots] / self._factors
        step = self._within([w, direction, self._last], 1.0, curvature, here, multipliers, error)
        if step:
            self._last = step.change[self._slots] * self._factors
        return step

    def settle(self, curvature: Curvature, here: Expansion, multipliers: Floats, error: float) -> Step | None:
        w = here.point[self._slots] * self._factors
        span, slope = [w], here.gradient[self._slots] / self._factors
        if np.linalg.norm(w) > FAINT and (slope @ w) ** 2 < (1 - ROOM) * (slope @ slope) * (w @ w):
            span.append(self._newton(curvature, here, multipliers[self._head])[self._slots] * self._factors)
        return self._within(span, 1 - ROOM, curvature, here, multipliers, error)

    def _newton(self, curvature: Curvature, here: Expansion, price: float) -> Floats:
        """The step on the losses plus the norm at this price."""
        squares = np.zeros(self.core.size)
        squares[self._slots] = self._factors**2
        length = float(np.sqrt(squares @ here.point**2))
        ridge, axis = squares * (max(price, 0) / length), squares * here.point / length
        flat = axis * (max(price, 0) / length)  # a norm does not bend along its own argument
        # Jacobi's preconditioner, as if the features were centred. That halves the number of products.
        intercepts, (block, means, spreads) = self._intercepts, curvature.centred(here, self._intercepts)
        inverse = self._is_moved / (spreads + ridge + FAINT * (spreads + ridge).max())
        inverse[intercepts] = 0

        def solved(residual: Floats) -> Floats:
            step: Floats = inverse * (residual - np.dot(residual[intercepts], means))
            step[intercepts] = block @ residual[intercepts] - means @ step
            return step

        def product(v: Floats) -> Floats:
            self._products_left -= 1
            return (curvature.times(here, v) + ridge * v - (axis @ v) * flat) * self._is_moved

        slope = (self.core.cost + here.gradient + ridge * here.point) * self._is_moved
        return conjugate_step(product, solved, slope, _FORCING / min(curvature.effort, 100))

    def _within(
        self,
        span: list[Floats],
        shrink: float,
        curvature: Curvature,
        here: Expansion,
        y: Floats,
        error: float,
    ) -> Step | None:
        core, others, basis = self.core, self._others, _orthonormal(span)
        rank, own = len(basis), self._rows[: len(basis)]
        directions = np.zeros((others.size + rank, core.size))
        directions[np.arange(others.size), others] = 1
        directions[others.size :, self._slots] = basis / self._factors
        hessian = curvature.projected(here, directions)
        kept = np.ones(core.offset.size, dtype=bool)
        kept[self._rows[rank:]] = False
        places = np.flatnonzero(kept)
        rows = np.hstack([self._other_columns[places], shrink * np.equal.outer(places, own)])
        at, guess = np.r_[here.point[others], basis @ span[0]], y.copy()
        guess[own] = basis @ y[self._rows]
        frame, gradient = with_rows(core, kept, rows, directions @ core.cost), directions @ here.gradient
        step = minimised(frame, at, gradient, damped(hessian, at), guess[places], error, self.options)
        if step is None:
            return None
        guess[places] = step.multipliers
        guess[self._rows] = guess[own] @ basis
        return Step(step.change @ directions, guess)


def conjugate_step(
    product: Callable[[Floats], Floats], solved: Callable[[Floats], Floats], slope: Floats, share: float
) -> Floats:
    """Newton's step by CG, with `solved` as its preconditioner. It leaves this share of the slope."""
    hessian, inverse = (LinearOperator((slope.size,) * 2, f, dtype=float) for f in (product, solved))
    step: Floats = cg(hessian, -slope, rtol=share, maxiter=_MOST_PRODUCTS, M=inverse)[0]
    return step


def _orthonormal(directions: list[Floats]) -> Floats:
    """Gram and Schmidt's method, twice over for round-off."""
    basis = np.zeros((0, directions[0].size))
    for direction in directions:
        new = direction - (basis @ direction) @ basis
        new -= (basis @ new) @ basis
        if (length := np.linalg.norm(new)) > max(FAINT * np.linalg.norm(direction), ROUND_OFF):
            basis = np.vstack([basis, new / length])
    return basis
