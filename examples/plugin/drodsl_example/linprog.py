"""Linear programs through SciPy."""

import numpy as np
from scipy.optimize import linprog

from drodsl.api.plugins import Capabilities, Cone, Program, Settings, Solution, Status, flatten

_STATUSES = {0: Status.OPTIMAL, 1: Status.LIMIT, 2: Status.INFEASIBLE, 3: Status.UNBOUNDED}


class LinprogSolver:
    name = "linprog"
    capabilities = Capabilities(
        frozenset({Cone.ZERO, Cone.NONNEGATIVE}), integers=False, multipliers=True, summary="SciPy's linprog"
    )

    def missing(self) -> str | None:
        return None

    def declines(self, program: Program) -> str | None:
        return None

    def solve(self, program: Program, settings: Settings) -> Solution:
        flat = flatten(program)
        equal = np.repeat([rows.cone is Cone.ZERO for rows in program.rows], np.diff(flat.row_starts))
        # Ours are matrix @ x + offset >= 0, and SciPy's are A x <= b.
        sides = -flat.matrix[~equal], flat.offset[~equal], -flat.matrix[equal], flat.offset[equal]
        options = {"time_limit": settings.time_limit, **settings.options}
        found = linprog(flat.cost, *sides, bounds=(None, None), options=options)
        status = _STATUSES.get(found.status, Status.FAILED)
        if status is not Status.OPTIMAL:
            return Solution(status, message=found.message)
        multipliers = np.zeros(equal.size)
        multipliers[~equal], multipliers[equal] = -found.ineqlin.marginals, -found.eqlin.marginals
        return Solution(status, flat.values(found.x), flat.multipliers(multipliers))
