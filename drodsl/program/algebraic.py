"""A flat program as algebraic solvers take it: with bounds on columns, and cones over plain variables."""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.program.cones import Cone
from drodsl.program.flat import Flat, flatten
from drodsl.program.program import Program, Rows

INFINITY = 1e20  # as solvers read it
USUAL_SIZES = (1e-3, 1e6)  # a row with such coefficients needs no scaling


def writable(program: Program) -> Flat:
    """The flat program, if a Pyomo model can state it."""
    if Cone.SEMIDEFINITE in program.cones:
        message = "a Pyomo model cannot hold a semidefinite constraint"
        raise error("pyomo-cone", message, help="solve this model with `clarabel`")
    flat = flatten(program)
    flat.require_finite()
    return flat


def is_variable_bound(rows: Rows) -> bool:
    """A bound that the user stated as a constraint stays one, so that it can be found by its name."""
    return rows.is_bound and rows.origin is None


def nonnegative_entries(cone: Cone) -> list[int]:
    """The entries whose sign a cone's algebraic form takes for granted."""
    signs = {Cone.SECOND_ORDER: [0], Cone.ROTATED: [0, 1], Cone.POWER: [0, 1], Cone.EXPONENTIAL: [1, 2]}
    return signs.get(cone, [])


@dataclass(frozen=True, eq=False)
class Bounds:
    """Per column, the tightest bounds and the flat rows that state them (-1 if none does)."""

    lower: Floats
    upper: Floats
    lower_row: Ints
    upper_row: Ints

    @staticmethod
    def of(flat: Flat) -> "Bounds":
        chosen = np.array([is_variable_bound(rows) for rows in flat.program.rows], dtype=bool)
        rows = np.flatnonzero(np.repeat(chosen, np.diff(flat.row_starts)))
        terms = flat.matrix[rows].tocoo()
        row, column = rows[terms.coords[0]], terms.coords[1]
        sides = []
        for sign in (1, -1):  # sign * x >= level
            side = np.flatnonzero(terms.data * sign > 0)
            level = -flat.offset[row[side]] / np.abs(terms.data[side])
            tightest, stated_by = np.full(flat.cost.size, -np.inf), np.full(flat.cost.size, -1)
            np.maximum.at(tightest, column[side], level)
            winners = side[level == tightest[column[side]]]
            stated_by[column[winners]] = row[winners]
            sides.append((sign * tightest + 0.0, stated_by))
        return Bounds(sides[0][0], sides[1][0], sides[0][1], sides[1][1])
