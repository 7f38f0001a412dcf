"""Runs Clarabel on less than the whole task, by what the variables' signs allow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.matrices import compressed, row_lengths, row_sums
from drodsl_solvers.clarabel_run import Run, Task

_INEQUALITIES = "NonnegativeConeT"
_FIRST = 16  # variables
_SHEDDING_ROUNDS = 6  # after these no variable leaves, so the rounds end
_IN_USE = 1e-3  # of the largest value
_NEAR, _STOPPED = ("Solved", "AlmostSolved", "InsufficientProgress"), ("MaxTime", "CallbackTerminated")


def run_without_implied(task: Task, run: Callable[[Task], Run]) -> Run:
    """Leaves out each inequality that only adds up nonnegative terms. Its multiplier is 0.

    Half the rows of a symmetric support are such, if the decisions have a sign.
    """
    by_rows, has_sign = task.matrix.tocsr(), np.zeros(task.cost.size, dtype=bool)
    has_sign[by_rows.indices[by_rows.indptr[_signs(task, by_rows)]]] = True
    may_fall = row_sums(by_rows, 1.0 * ((by_rows.data > 0) | ~has_sign[by_rows.indices])) > 0
    is_kept = may_fall | (task.offset < 0) | (row_lengths(by_rows) < 2) | ~_lies_in(task, _INEQUALITIES)
    if is_kept.all():
        return run(task)
    cones, stop = [], 0
    for cone, height in zip(task.cones, _heights(task), strict=True):
        start, stop = stop, stop + height
        if count := int(is_kept[start:stop].sum()):
            cones.append(cone if count == height else (_INEQUALITIES, count))
    found = run(task._replace(matrix=by_rows[is_kept].tocsc(), offset=task.offset[is_kept], cones=cones))
    if found.z is None:
        return found
    z = np.zeros(is_kept.size)
    z[is_kept] = found.z
    return found._replace(z=z)


def run_on_few(task: Task, columns: Ints, run: Callable[[Task], Run]) -> Run | None:
    """Keeps a working set of those columns. It is None if over half are needed, or if a round fails.

    A variable is rightly at zero if its reduced cost is nonnegative, which is then its sign's multiplier.
    """
    transposed, by_rows = task.matrix.T, task.matrix.tocsr()
    signs = _signs(task, by_rows)
    columns, _, first = np.intersect1d(columns, by_rows.indices[by_rows.indptr[signs]], return_indices=True)
    signs, cost = signs[first], task.cost
    working, rounds, iterations = np.arange(columns.size) % max(columns.size // _FIRST, 1) == 0, 0, 0
    while 0 < 2 * working.sum() <= columns.size:
        kept = np.ones(cost.size, dtype=bool)
        kept[columns[~working]] = False
        small, lift = _restricted(task, kept)
        found = run(small)
        rounds, iterations = rounds + 1, iterations + found.iterations
        if found.ending not in (*_NEAR, *_STOPPED, "PrimalInfeasible") or found.x is None:
            return None
        # Without a feasible point, z is a ray, and the variables that break its proof are wanted.
        has_point, z, x = found.ending != "PrimalInfeasible", lift(found.z), np.zeros(cost.size)
        x[kept], reduced = found.x, (has_point * cost + transposed @ z)[columns]
        outside = np.flatnonzero(~working)
        if not (wanted := int((reduced[outside] < 0).sum())) or found.ending in _STOPPED:
            z[signs[outside]] = -reduced[outside].clip(0) / by_rows.data[by_rows.indptr[signs[outside]]]
            return found._replace(x=x, z=z, iterations=iterations) if has_point else None
        if has_point and rounds <= _SHEDDING_ROUNDS:
            working &= x[columns] > _IN_USE * x[columns].max()
        growth = min(2 * wanted + _FIRST // 2, max(int(working.sum()), _FIRST))
        working[outside[np.argsort(reduced[outside])[:growth]]] = True
    return None


def _signs(task: Task, by_rows: Any) -> Ints:
    """The rows that say that one variable is nonnegative."""
    rows = np.flatnonzero(_lies_in(task, _INEQUALITIES) & (row_lengths(by_rows) == 1) & (task.offset == 0))
    return np.asarray(rows[by_rows.data[by_rows.indptr[rows]] < 0])


def _heights(task: Task) -> list[int]:
    def height(name: str, size: Any = None) -> int:
        if name in ("ExponentialConeT", "PowerConeT"):
            return 3
        return int(size * (size + 1) // 2 if name == "PSDTriangleConeT" else size)

    return [height(*cone) for cone in task.cones]


def _lies_in(task: Task, name: str) -> Bools:
    return np.repeat([cone[0] == name for cone in task.cones], _heights(task))


def _restricted(task: Task, kept: Bools) -> tuple[Task, Callable[[Floats], Floats]]:
    """The task in those columns, and the map from its multipliers to the whole task's.

    Inequalities that no longer say anything are left out. The tail F of a tall second-order cone has the
    same length as R in F = Q R, and Q takes the multipliers back.
    """
    matrix, offset = task.matrix[:, kept].tocsr(), task.offset
    width, lengths = matrix.shape[1], row_lengths(matrix)
    row, column, value = np.arange(offset.size).repeat(lengths), matrix.indices, matrix.data
    is_kept = ~(_lies_in(task, _INEQUALITIES) & (lengths == 0) & (offset >= 0))
    cones, tails, roots, levels, stop = [], [], [], [], 0
    for cone, height in zip(task.cones, _heights(task), strict=True):
        start, stop = stop, stop + height
        if cone[0] == "SecondOrderConeT" and height > width + 2:
            whole, own = np.zeros((height, width + 1)), slice(matrix.indptr[start], matrix.indptr[stop])
            whole[row[own] - start, column[own]], whole[:, -1] = value[own], offset[start:stop]
            basis, root = _factored(whole[1:])
            tails.append((start, basis))
            roots += [whole[:1, :-1], root[:, :-1]]
            levels += [whole[:1, -1], root[:, -1]]
            is_kept[start:stop] = False
        elif cone[0] != _INEQUALITIES:
            cones.append(cone)
        elif count := int(is_kept[start:stop].sum()):
            cones.append((cone[0], count))
    cones += [("SecondOrderConeT", 1 + basis.shape[1]) for _, basis in tails]
    # SciPy's slicing and stacking would take as long as the solve.
    stays, below = is_kept[row], np.concatenate([np.zeros((0, width)), *roots])
    i, j = below.nonzero()
    rows = compressed(
        np.concatenate([column[stays], j]),
        np.concatenate([(is_kept.cumsum() - 1)[row[stays]], is_kept.sum() + i]),
        np.concatenate([value[stays], below[i, j]]),
        (width, int(is_kept.sum()) + len(below)),
    ).T

    def lift(z: Floats) -> Floats:
        lifted, at = np.zeros(offset.size), int(is_kept.sum())
        lifted[is_kept] = z[:at]
        for start, basis in tails:
            height, rank = basis.shape
            lifted[start], lifted[start + 1 : start + 1 + height] = z[at], basis @ z[at + 1 : at + 1 + rank]
            at += 1 + rank
        return lifted

    return Task(task.cost[kept], rows, np.concatenate([offset[is_kept], *levels]), cones, task.settings), lift


def _factored(tail: Floats) -> tuple[Floats, Floats]:
    """Q and R. Rows that are already as few as the columns in use stay as they are, and so stay sparse."""
    is_used, is_filled = tail.any(axis=0), np.count_nonzero(tail, axis=1) > 0
    is_filled[0] = True  # a cone needs a tail
    if (count := int(is_filled.sum())) <= is_used.sum() + 1:
        basis = np.zeros((len(tail), count))
        basis[is_filled, np.arange(count)] = 1
        return basis, tail[is_filled]
    basis, upper = np.linalg.qr(tail[:, is_used])
    root = np.zeros((len(upper), is_used.size))
    root[:, is_used] = upper
    return basis, root
