"""Solves the unconnected parts of a large linear program in turn.

A step of the simplex method costs more with every row that HiGHS holds, even with rows that it never meets.
"""

import time
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base.arrays import Ints
from drodsl.program.solver import Status
from drodsl_solvers.pyomo.problem import Answer, Columns, Engine, Linear

_BATCH = 8000  # rows and columns; smaller parts are solved together


def batches(rows: Linear) -> list[tuple[Ints, Ints]]:
    """The rows and the columns of each batch of parts."""
    matrix, (height, width) = rows.matrix, rows.matrix.shape
    if (size := height + width) < 2 * _BATCH:
        return [(np.arange(height), np.arange(width))]
    links = matrix.data, height + matrix.indices, np.pad(matrix.indptr, (0, width), "edge")
    part = connected_components(sparse.csr_array(links, (size, size)), directed=False)[1]
    part[:height][np.diff(matrix.indptr) == 0] = part[-1]  # an engine needs a column
    batch = (np.bincount(part).cumsum() // _BATCH)[part]
    order = np.argsort(batch, kind="stable")
    members = np.split(order, 1 + np.flatnonzero(np.diff(batch[order])))
    return [(own[own < height], own[own >= height] - height) for own in members]


class Apart:
    """Takes all its rows in one call."""

    def __init__(self, new: Callable[[], Engine], members: list[tuple[Ints, Ints]]) -> None:
        self._new, self._members, engine = new, members, new()
        self.tolerance, self.is_loose = engine.tolerance, engine.is_loose

    def add(self, rows: Linear) -> None:
        self._rows = rows

    def solve(self, columns: Columns, gap: float, seconds: float) -> Answer:
        rows, end, iterations = self._rows, time.monotonic() + seconds, 0
        point, duals = np.zeros(columns.cost.size), np.zeros(rows.lower.size)
        place = np.zeros(point.size, np.intp)  # of each column in its batch
        for i, j in self._members:
            engine, own, place[j] = self._new(), rows.matrix[i], np.arange(j.size)
            matrix = sparse.csr_array((own.data, place[own.indices], own.indptr), (i.size, j.size))
            engine.add(Linear(matrix, rows.lower[i], rows.upper[i]))
            part = Columns(columns.cost[j], columns.lower[j], columns.upper[j], columns.integer[j])
            answer = engine.solve(part, gap, max(end - time.monotonic(), 0))
            iterations += answer.iterations
            if answer.status is not Status.OPTIMAL or answer.point is None or answer.duals is None:
                return Answer(answer.status, iterations=iterations, message=answer.message)
            point[j], duals[i] = answer.point, answer.duals
        value = float(columns.cost @ point)
        return Answer(Status.OPTIMAL, point, value, value, duals, iterations)
