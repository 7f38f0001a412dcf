"""The game as a linear program for HiGHS, with the adversary held to some of the counts.

    minimise v - sum_il potentials_i Q[i, l]    over the adversary's marginals (Q, s), u >= 0, t and v, with
    u[i, k] >= (Q A')[i, k] - t_k   and   v >= k t_k + sum_i u[i, k] + (C s)_k

The multipliers of these rows are the predictor's marginals.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.ir.metrics.strategies import Strategy
from drodsl.ir.metrics.tables import Tables

_FEASIBILITY, _PIVOTS_PER_ROW = SOLVER_FEASIBILITY / 10, 30


def restricted(tables: Tables, potentials: Floats, counts: Ints) -> tuple[Strategy, Strategy] | None:
    """The adversary's and the predictor's strategy, unless HiGHS gives up."""
    n, least, unit = tables.size, tables.span[0], tables.unit
    wide, tall = counts.size, tables.counts.size
    slope, level = tables.slope[:, counts] / unit, (tables.level[:, counts] - least) / unit
    rows, column, eye = sparse.eye_array(n), np.ones((n, 1)), sparse.eye_array
    blocks: Any = [
        [sparse.kron(rows, slope), None, -eye(n * tall), -sparse.kron(column, eye(tall)), None],
        [None, level, sparse.kron(column.T, eye(tall)), np.diag(tables.counts), -np.ones((tall, 1))],
        [eye(n * wide), -sparse.kron(column, eye(wide)), None, None, None],
        [sparse.kron(column.T, eye(wide)), -np.diag(counts), None, None, None],
        [None, np.ones((1, wide)), None, None, None],
    ]
    matrix: Any = sparse.block_array(blocks, format="csr")
    cost = np.r_[-np.repeat(potentials, wide) / unit, np.zeros(wide + n * tall + tall), 1]
    lower = np.r_[np.zeros(cost.size - tall - 1), np.full(tall + 1, -np.inf)]
    split = matrix.shape[0] - wide - 1
    options: Any = {f"{side}_feasibility_tolerance": _FEASIBILITY for side in ("primal", "dual")}
    options["maxiter"] = _PIVOTS_PER_ROW * split
    # The simplex method, since HiGHS's interior-point method may never end at these tolerances.
    found = linprog(
        cost,
        matrix[:split],
        np.zeros(split),
        matrix[split:],
        np.r_[np.zeros(wide), 1],
        np.c_[lower, np.full(cost.size, np.inf)],
        method="highs-ds",
        options=options,
    )
    if found.x is None or not found.success:
        return None
    joint, mass = np.zeros((n, n + 1)), np.zeros(n + 1)
    joint[:, counts], mass[counts] = found.x[: n * wide].reshape(n, wide), found.x[n * wide : (n + 1) * wide]
    duals = -found.ineqlin.marginals[: (n + 1) * tall].reshape(n + 1, tall)
    return Strategy.nearby(np.arange(n + 1), joint, mass), Strategy.nearby(tables.counts, duals[:n], duals[n])
