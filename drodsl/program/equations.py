"""Corrects a point of a product of cones until it meets linear equations to round-off.

Each round is a Newton step of least length, measured so that an entry near the boundary of its cone moves
little. Entries that the step cancels become exact zeros, since an equation whose terms should all vanish
holds in no other way.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import EPSILON, ROUND_OFF
from drodsl.program.geometry import Free, Geometry
from drodsl.program.least_squares import damped_solver
from drodsl.program.matrices import compressed, row_lengths, row_sums

_ROUNDS, _REFINEMENTS = 12, 8
_REGULARISATION = 1e-12  # lets the factor exist where equations repeat each other
_CANCELLED = 1e-6  # the share of an entry that may be left by a step that was meant to cancel it


@frozen()
class Cones:
    """Each row of `entries` lists the entries of a point that make up one cone."""

    geometry: Geometry
    entries: Ints


@frozen()
class Equations:
    """matrix @ point == target, for a point in the cones. An entry in no cone is never changed."""

    matrix: Any  # sparse, by rows
    target: Floats
    cones: Sequence[Cones]

    def inside(self, point: Floats) -> Floats:
        result = point.copy()
        for cones in self.cones:
            result[cones.entries] = cones.geometry.inside(point[cones.entries])
        return result

    def corrected(self, start: Floats, revives: bool = False) -> Floats | None:
        """A solution near `start`, if the steps find one. Only with `revives` can a zero become nonzero."""
        point = self.inside(start)
        for remaining in range(_ROUNDS, -1, -1):
            residual, terms = self._residual(point)
            # The steps aim below the tolerance, because a later check adds the terms in another order.
            if (np.abs(residual) <= ROUND_OFF / (8 if remaining else 1) * terms).all():
                return point
            # A program without rows has no multiplier to move.
            if not (remaining and self.cones and np.isfinite(residual).all()):
                break
            if revives and (np.abs(residual) > terms / 2).any():
                point = self._revived(point, np.where(np.abs(residual) > terms / 2, residual, 0))
                residual, terms = self._residual(point)
            wanted = np.where(np.abs(residual) > 2 * EPSILON * terms, residual, 0)
            moved = point + self._step(self._reach(point, terms), wanted, EPSILON * terms)
            point = self.inside(np.where(np.abs(moved) > _CANCELLED * np.abs(point), moved, 0))
        return None

    @cached_property
    def _rows(self) -> Ints:
        return np.arange(self.target.size).repeat(row_lengths(self.matrix))

    def _residual(self, point: Floats) -> tuple[Floats, Floats]:
        """What each equation lacks, and the size of its terms."""
        products = self.matrix.data * point[self.matrix.indices]
        sums, sizes = (row_sums(self.matrix, each) for each in (products, np.abs(products)))
        return self.target - sums, np.abs(self.target) + sizes

    def _revived(self, point: Floats, lacking: Floats) -> Floats:
        """Raises each entry that is zero far enough to make up what one of its equations lacks."""
        amounts, columns = lacking[self._rows] / self.matrix.data, self.matrix.indices
        least = np.full(point.size, np.inf)
        np.minimum.at(least, columns, np.where(amounts > 0, amounts, np.inf))
        movable = np.concatenate([cones.entries.ravel() for cones in self.cones])
        revived, result = movable[(point[movable] == 0) & np.isfinite(least[movable])], point.copy()
        result[revived] = least[revived]
        return self.inside(result)

    def _reach(self, point: Floats, terms: Floats) -> Floats:
        """The point, with each free entry as large as it takes to matter in one of its equations."""
        if not (free := [cones.entries.ravel() for cones in self.cones if type(cones.geometry) is Free]):
            return point
        reach, result, entries = np.full(point.size, np.inf), point.copy(), np.concatenate(free)
        np.minimum.at(reach, self.matrix.indices, terms[self._rows] / np.abs(self.matrix.data))
        result[entries] = np.where(np.isinf(reach), 0, reach)[entries]
        return result

    def _step(self, reach: Floats, wanted: Floats, slack: Floats) -> Floats:
        """A step. With the root of its size as a move's length, a sample counts as two half-weight copies."""
        if any(cones.entries.shape[1] > 1 for cones in self.cones):
            moves = self._moves(reach)
            return np.asarray(moves @ _shortest(self.matrix @ moves, wanted, slack))
        lengths, scaled = np.zeros(reach.size), self.matrix.copy()  # each entry moves alone
        for cones in self.cones:
            lengths[cones.entries] = np.sqrt(np.abs(reach[cones.entries]))
        scaled.data *= lengths[scaled.indices]
        scaled.eliminate_zeros()
        return lengths * _shortest(scaled, wanted, slack)

    def _moves(self, reach: Floats) -> Any:
        """A sparse matrix with one column for each way in which the point can move."""
        values, rows, columns, count = [], [], [], 0
        for cones in self.cones:
            positions, amounts = cones.geometry.moves(reach[cones.entries])
            sizes = np.sqrt(np.abs(amounts).max(axis=2))
            cone, move = sizes.nonzero()
            values.append((amounts[cone, move] / sizes[cone, move, None]).ravel())
            rows.append(cones.entries[cone[:, None], positions[move]].ravel())
            columns.append(np.arange(count, count := count + cone.size).repeat(positions.shape[1]))
        row, column, value = map(np.concatenate, (rows, columns, values))
        return compressed(row, column, value, (reach.size, count))


def _shortest(matrix: Any, target: Floats, slack: Floats) -> Floats:
    """The shortest x that brings matrix @ x closest to the target, or within the slack of it."""
    width, lengths = matrix.shape[1], np.sqrt(row_sums(matrix, matrix.data**2))
    lengths[lengths == 0] = np.inf
    matrix.data /= lengths.repeat(row_lengths(matrix))
    result, rest = np.zeros(width), target / lengths
    try:
        solve = damped_solver(matrix, 1.0, _REGULARISATION)
    except RuntimeError:
        return result
    # Conjugate residuals remove the error of the regularisation.
    enough = ROUND_OFF * np.linalg.norm(rest)
    earlier: list[tuple[Floats, Floats]] = []
    for _ in range(_REFINEMENTS):
        step = solve(rest)
        effect = matrix @ step
        whole = np.linalg.norm(effect)
        for other_step, other_effect in earlier:
            overlap = effect @ other_effect
            step, effect = step - overlap * other_step, effect - overlap * other_effect
        if not (size := np.linalg.norm(effect)) > _CANCELLED * whole:
            break
        earlier.append((step / size, effect / size))
        share = effect @ rest / size**2
        result, rest = result + share * step, rest - share * effect
        if np.linalg.norm(rest) <= enough or (np.abs(rest) <= slack / lengths).all():
            break
    return result
