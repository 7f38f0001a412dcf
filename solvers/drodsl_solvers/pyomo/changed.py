"""A changed Pyomo model as a Program again, so that drodsl can repair its points and prove bounds on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.products import Point
from drodsl.program.program import Program, Role, Rows, Variables
from drodsl.program.pyomo import Written
from drodsl.program.pyomo_solver import Stated
from drodsl_solvers.pyomo.reading import Reading


def stated_by(written: Written) -> Stated:
    reading = Reading(written.changes())
    problem = reading.problem
    columns, width = problem.columns, problem.columns.cost.size
    matrix = sparse.vstack([problem.rows.matrix, sparse.eye_array(width)], format="csr")
    lower, upper = np.r_[problem.rows.lower, columns.lower], np.r_[problem.rows.upper, columns.upper]
    is_equation = lower == upper
    has_lower, has_upper = np.isfinite(lower) & ~is_equation, np.isfinite(upper) & ~is_equation
    rows = [
        Rows("equation", _less(matrix[is_equation], lower[is_equation]), Cone.ZERO),
        Rows("lower", _less(matrix[has_lower], lower[has_lower])),
        Rows("upper", -_less(matrix[has_upper], upper[has_upper])),
        *(
            Rows("cone", Affine.of_slots(1 + c.entries), c.cone, c.entries.shape[1], exponent=c.exponent)
            for c in problem.cones
        ),
    ]
    cost = _less(sparse.csr_array(columns.cost[None]), np.array([-problem.constant])) * (1 / reading.weight)
    # The continuous columns become one family of variables, and the integer ones a second.
    order, count = np.argsort(columns.integer, kind="stable"), int((~columns.integer).sum())
    slots = Affine.of_slots(np.r_[0, 1 + np.argsort(order)])
    variables = (
        Variables("continuous", (count,), 1, role=Role.DECISION),
        Variables("whole", (width - count,), 1 + count, role=Role.DECISION, integer=count < width),
    )
    rows = [replace(family, terms=family.terms.substituted(slots)) for family in rows]
    program = Program((), variables, tuple(rows), cost.substituted(slots))

    def load(values: Sequence[Floats]) -> None:
        reading.load(np.concatenate(values)[np.argsort(order)])

    return Stated(Point(program, np.split(reading.point()[order], [count])), not problem.extras.any, load)


def _less(matrix: Any, levels: Floats) -> Affine:
    """matrix @ x - levels."""
    entries = matrix.tocoo()
    row, column = (index.astype(np.intp) for index in entries.coords)
    return Affine(levels.size, row, column + 1, np.zeros_like(row), entries.data) - levels
