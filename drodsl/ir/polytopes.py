"""The largest u . x over a polytope in the unit cube."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import SOLVER_NOISE
from drodsl.ir.atoms import Graph
from drodsl.ir.structures import NEGLIGIBLE, Structure
from drodsl.program.affine import Affine

_COORDINATES_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Polytope(Structure):
    """x >= 0 with matrix @ x <= bounds, and == in the rows `is_equation`. Each row's largest entry is 1."""

    matrix: sparse.csr_array[np.float64]
    bounds: Floats
    is_equation: Bools

    name = "max"

    def best(self, u: Floats) -> Floats | None:
        """A best vertex for each column of u, or None if the polytope is empty."""
        from scipy.optimize import linprog

        copies, sizes = u.shape[1], np.abs(u).max(axis=0)
        # SciPy's stubs leave sparse matrices out of `linprog`.
        matrix: Any = sparse.csr_array(sparse.kron(sparse.eye_array(copies), self.matrix))
        bounds, equal = np.tile(self.bounds, copies), np.tile(self.is_equation, copies)
        # Large, so that near ties are told apart.
        costs = -1e3 * (u / np.where(sizes > 0, sizes, 1)).T.ravel()
        found = linprog(
            costs, matrix[~equal], bounds[~equal], matrix[equal], bounds[equal], method="highs-ds"
        )
        if found.x is None:
            return None
        x: Floats = found.x.reshape(copies, -1).T
        return np.where(np.abs(x - x.round()) < NEGLIGIBLE, x.round(), x)

    def value(self, u: Floats) -> Floats:
        values, step = np.full(u.shape[1], np.nan), max(_COORDINATES_AT_ONCE // len(u), 1)
        finite = np.flatnonzero(np.isfinite(u).all(axis=0))
        for columns in (finite[at : at + step] for at in range(0, finite.size, step)):
            if (x := self.best(u[:, columns])) is not None:
                values[columns] = (u[:, columns] * x).sum(axis=0)
        return values

    def epigraph(self, graph: Graph, t: Affine, u: Affine) -> Sequence[Any]:
        prices, terms = graph.variables("polytope_price", self.bounds.size), self.matrix.tocoo()
        pulls = (prices.take(terms.row) * terms.data).scatter(terms.col.astype(np.intp), u.size)
        graph.constrain(Affine.stack([t - (prices * self.bounds).sum(), prices.take(self._inequalities)]))
        return [graph.constrain(pulls - u)]

    @property
    def _inequalities(self) -> Ints:
        return np.flatnonzero(~self.is_equation)

    def vertices(self, multipliers: Sequence[Floats]) -> tuple[Floats, sparse.csr_array[np.float64]]:
        """Takes out as much as it can of a vertex of the face that x lies on, which leaves a smaller face."""
        x, rows = multipliers[0], self._inequalities
        faces = sparse.csr_array(sparse.vstack([self.matrix[rows], -sparse.eye_array(x.size)]))
        bounds = np.r_[self.bounds[rows], 0 * x]
        slack, left, weights, found = bounds - faces @ x, 1.0, [], []
        while left > SOLVER_NOISE:
            is_tight = slack <= SOLVER_NOISE
            vertex = self.best((faces.T @ is_tight.astype(float))[:, None])
            assert vertex is not None
            own = bounds - faces @ vertex[:, 0]
            limiting = ~is_tight & (own > NEGLIGIBLE)
            weights.append(float(np.min(slack[limiting] / own[limiting], initial=left)))
            found.append(sparse.csr_array(vertex.T))
            slack, left = slack - weights[-1] * own, left - weights[-1]
        return np.array(weights), sparse.csr_array(sparse.vstack(found))

    @cached_property
    def is_integral(self) -> bool:
        """Whole bounds and a totally unimodular matrix, by two tests that are sufficient."""
        if (self.bounds % 1).any() or (np.abs(self.matrix.data) != 1).any():
            return False
        # Bounds on one coordinate, and second copies of a row, make no difference.
        rows = self.matrix[np.flatnonzero(np.diff(self.matrix.indptr) > 1)].toarray()
        rows = np.unique(rows * rows[np.arange(len(rows)), (rows != 0).argmax(axis=1), None], axis=0)
        return not rows.size or any(_is_incidence(m) or _has_intervals(m) for m in (rows, rows.T))


def _is_incidence(matrix: Floats) -> bool:
    """Whether negating some rows leaves at most one +1 and one -1 in each column."""
    from scipy.sparse.csgraph import connected_components

    counts, count = np.count_nonzero(matrix, axis=0), len(matrix)
    if counts.max() > 2:
        return False
    pairs = matrix[:, counts == 2]
    a, b = np.nonzero(pairs.T)[1].reshape(-1, 2).T
    # Node r is row r as it is, and count + r is that row negated. No row may be tied to its own negation.
    flip = count * (pairs.sum(axis=0) != 0)
    ties = (np.r_[a, a + count], np.r_[b + flip, b + count - flip])
    sides = connected_components(sparse.coo_array((np.ones(2 * a.size), ties), (2 * count, 2 * count)))[1]
    return bool((sides[:count] != sides[count:]).all())


def _has_intervals(matrix: Floats) -> bool:
    """Whether each row is one run of equal entries."""
    return bool((np.count_nonzero(np.diff(matrix, prepend=0, append=0), axis=1) <= 2).all())
