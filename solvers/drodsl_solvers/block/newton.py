"""Newton's equations of all parts, solved through their Schur complement in the shared variables."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from drodsl.base.arrays import Floats
from drodsl_solvers.block.batch import Batch
from drodsl_solvers.block.cones import Aim
from drodsl_solvers.block.parts import Part, Shared

T = TypeVar("T")


class System:
    def __init__(
        self, shared: Shared, batches: Sequence[Batch], regularization: float, pool: Executor | None
    ) -> None:
        self.shared, self.batches, self._regularization, self._pool = shared, batches, regularization, pool
        self.parts: list[Part] = [*batches, shared]

    def each(self, work: Callable[[Part], T]) -> list[T]:
        if self._pool is None:
            return [work(part) for part in self.parts]
        return [*self._pool.map(work, self.batches), work(self.shared)]

    def factor(self, hessian: Callable[[Part], Floats], proximal: Floats | float) -> None:
        """LU of the Schur complement, scaled to a unit diagonal. Linking rows make it indefinite."""
        matrix, core = np.sum(self.each(hessian), axis=0), self.shared.core
        diagonal = np.einsum("ii->i", matrix)
        sizes = np.abs(diagonal) * (1 + self._regularization) + proximal
        diagonal[:] = sizes
        diagonal[core.size - core.links :] *= -1
        self._scale = sizes**-0.5
        if matrix.size:
            self._lu = lapack.dgetrf((matrix * self._scale * self._scale[:, None]).T, overwrite_a=True)[:2]

    def solve(self, aim: Aim | None, refinements: int, finish: Callable[[Part], T]) -> list[T]:
        """Sets every part's direction, and returns what `finish` then makes of each."""
        step = self._shared_step(lambda part: part.right_side(aim))

        def refine(part: Part) -> Floats:
            part.extend(step)
            return part.remainder()

        def complete(part: Part) -> T:
            part.extend(step)
            return finish(part)

        for _ in range(refinements):
            step = self._shared_step(refine)
        return self.each(complete)

    def _shared_step(self, term: Callable[[Part], Floats]) -> Floats:
        right_side: Floats = self._scale * np.sum(self.each(term), axis=0)
        return self._scale * lapack.dgetrs(*self._lu, right_side)[0] if right_side.size else right_side
