"""Eliminates the recourse decisions, by Fourier and Motzkin's method in exact arithmetic.

Q(h) is the largest p . h over the vertices p of the dual polyhedron {p >= 0 : matrix' p + cost = 0}, and is
finite where r . h <= 0 for each of its extreme rays r. Parts that share no row are taken one by one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import EPSILON
from drodsl.rewrite.recourse.stage import Stage

_CANCELLED = 10**13  # a difference this many times smaller than its terms
_SPARE = 2  # times the limit: the combinations held along the way can outnumber the last ones


@dataclass(frozen=True, eq=False)
class Part:
    rows: Ints
    vertices: Floats  # one a row, with a weight for each of `rows`
    rays: Floats


def eliminate(stage: Stage) -> list[Part] | None:
    """Returns None if some part is past the limits. The cost must be bounded below."""
    height, width = stage.matrix.shape
    row, column = stage.matrix.nonzero()
    graph = sparse.coo_array((np.ones(row.size), (row, height + column)), (height + width, height + width))
    count, component = connected_components(graph, directed=False)
    order = np.argsort(component, kind="stable")
    parts = []
    for members in np.split(order, np.searchsorted(component[order], np.arange(1, count))):
        rows, columns = members[members < height], members[members >= height] - height
        if rows.size > limits.RECOURSE_ROWS:
            return None
        if not rows.size:
            continue
        system = np.vstack([stage.matrix[rows].toarray()[:, columns], stage.cost[columns]])
        combinations = _combinations(system, np.r_[stage.is_equality[rows], False])
        if combinations is None:
            return None
        weights, of_cost = combinations[:, :-1], combinations[:, -1:]
        is_vertex = of_cost[:, 0] != 0
        vertices, rays = weights[is_vertex] / of_cost[is_vertex], weights[~is_vertex]
        if not is_vertex.any():
            return None  # the cost is bounded only thanks to round-off
        rays = rays / np.abs(rays).max(axis=1, keepdims=True)
        parts.append(Part(rows, vertices.astype(float), rays.astype(float)))
    return parts


@lru_cache(maxsize=4096)
def _exact(value: float) -> Fraction:
    """0.1 is taken for 1/10, which keeps the integers short."""
    simple = Fraction(value).limit_denominator(10**6)
    return simple if math.isclose(simple, value, rel_tol=4 * EPSILON) else Fraction(value)


def _whole(system: Floats) -> NDArray[Any]:
    """Python integers in proportion to each column."""
    columns = []
    for column in system.T.tolist():
        fractions = list(map(_exact, column))
        common = math.lcm(*(each.denominator for each in fractions))
        columns.append([each.numerator * common // each.denominator for each in fractions])
    return np.array(columns, dtype=object).reshape(system.T.shape).T


def _combinations(system: Floats, is_free: Bools) -> NDArray[Any] | None:
    """The extreme weights under which the rows add up to zero. Only those `is_free` may be negative."""
    height = len(system)
    table = np.hstack([np.eye(height, dtype=int).astype(object), _whole(system)])
    lines, rays = table[is_free], table[~is_free]
    while len(lines):  # an equation fixes one decision, or else is a condition of its own
        pivot, lines = lines[0], lines[1:]
        if not (entries := height + np.flatnonzero(pivot[height:])).size:
            rays = np.vstack([rays, pivot, -pivot])
            continue
        column = entries[0]
        pivot = pivot if pivot[column] > 0 else -pivot
        lines, rays = (_less(rest * pivot[column], rest[:, [column]] * pivot) for rest in (lines, rays))
    signs = np.sign(rays).astype(np.int8)
    signs[:, np.flatnonzero(is_free)] = 0
    rays, steps = _fitted(rays), 0
    while (open_ := height + np.flatnonzero(signs[:, height:].any(axis=0))).size:
        ups, downs = (signs[:, open_] > 0).sum(axis=0), (signs[:, open_] < 0).sum(axis=0)
        column, steps = open_[np.argmin(ups * downs - ups - downs)], steps + 1
        up, down = _neighbours(signs[:, :height] != 0, signs[:, column], steps)
        kept = signs[:, column] == 0
        if kept.sum() + up.size > _SPARE * limits.RECOURSE_PIECES + height:
            return None
        new = _fitted(_less(rays[down] * rays[up][:, [column]], rays[up] * rays[down][:, [column]]))
        rays, signs = np.vstack([rays[kept], new]), np.vstack([signs[kept], np.sign(new).astype(np.int8)])
        signs[:, np.flatnonzero(is_free)] = 0
    return rays[:, :height].astype(object)


def _neighbours(uses: Bools, signs: NDArray[np.int8], steps: int) -> tuple[Ints, Ints]:
    """The pairs of opposite sign whose sum is extreme: no third combination uses only rows that they use."""
    counted = uses[uses.any(axis=1)].astype(np.float32)
    up, down = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    together = uses.shape[1] - (~uses[up]).astype(np.float32) @ (~uses[down]).T.astype(np.float32)
    first, second = np.nonzero(together <= steps + 1)  # Chernikov's rule spares most of the tests
    up, down, is_extreme = up[first], down[second], np.zeros(first.size, dtype=bool)
    for chunk in (slice(start, start + 4096) for start in range(0, first.size, 4096)):
        outside = (~(uses[up[chunk]] | uses[down[chunk]])).astype(np.float32)
        is_extreme[chunk] = (outside @ counted.T == 0).sum(axis=1) == 2
    return up[is_extreme], down[is_extreme]


def _less(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """The difference, with each row in lowest terms. What only the data's round-off leaves is zero."""
    rows = left - right
    rows[np.abs(rows) < np.abs(left) // _CANCELLED] = 0
    return np.asarray(rows // np.gcd.reduce(rows, axis=1, keepdims=True))


def _fitted(rows: NDArray[Any]) -> NDArray[Any]:
    """Machine integers while a difference of products cannot overflow, and Python's otherwise."""
    return rows.astype(np.int64 if np.abs(rows).max(initial=0) < 2**30 else object)
