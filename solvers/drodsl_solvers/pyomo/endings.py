"""How a solver's run ended. Pyomo says most of it, and the rest is in the solver's own words."""

import math
import re
from dataclasses import dataclass
from typing import Any

from drodsl.program.solver import Status

_STATUSES = {
    **dict.fromkeys(("optimal", "locallyOptimal", "globallyOptimal"), Status.OPTIMAL),
    "infeasible": Status.INFEASIBLE,
    **dict.fromkeys(("unbounded", "infeasibleOrUnbounded"), Status.UNBOUNDED),
    **dict.fromkeys(("maxTimeLimit", "maxIterations", "maxEvaluations", "feasible"), Status.LIMIT),
}
_GLPK_STATUSES = {
    "TIME LIMIT EXCEEDED": Status.LIMIT,
    "RELATIVE MIP GAP TOLERANCE REACHED": Status.OPTIMAL,
    "HAS UNBOUNDED": Status.UNBOUNDED,
    "HAS NO DUAL FEASIBLE": Status.UNBOUNDED,
    "HAS NO PRIMAL FEASIBLE": Status.INFEASIBLE,
    "HAS NO INTEGER FEASIBLE": Status.INFEASIBLE,
}


@dataclass(frozen=True)
class Ending:
    status: Status | None  # None where it is not known. OPTIMAL is to within the gap that was asked for
    words: str
    bound: float  # of a search, with the objective's constant


def ending(maker: str, solver: Any, results: Any) -> Ending:
    """Raises KeyboardInterrupt if the solver caught Ctrl-C."""
    words = str(results.solver.termination_condition)
    status, bound = _STATUSES.get(words), _number(results.problem.lower_bound)
    said = f"{words} {results.solver.termination_message}"
    if maker == "cplex" and hasattr(solver, "_solver_model"):
        said = words = solver._solver_model.solution.get_status_string()
    if re.search(r"(user|resource)Interrupt|by the user|^aborted", said):
        raise KeyboardInterrupt
    log = log_of(solver)
    if maker == "glpk" and status is not Status.OPTIMAL:
        status = next((known for text, known in _GLPK_STATUSES.items() if text in log), status)
        bound = _last(r"mip = .* >= +(\S+)", log)
    elif maker == "cbc":
        # Pyomo takes CBC's best value for the bound, whatever the gap.
        if status is not Status.OPTIMAL:
            bound = _last(r"Partial search .*\(best possible (\S+)\)", log)
        elif "within gap tolerance" in log:
            bound = _last(r"Objective value: +(\S+)", log) - abs(_last(r"Cbc0011I .* gap of (\S+)", log))
        else:
            bound = _last(r"Objective value: +(\S+)", log)
        if "Result - Stopped on time" in log:  # with no point yet, Pyomo says something else
            status = Status.LIMIT
    return Ending(status, words, bound)


def log_of(solver: Any) -> str:
    return getattr(solver, "_log", None) or ""


def _last(pattern: str, log: str) -> float:
    return _number(next(reversed(re.findall(pattern, log)), None))


def _number(reported: Any) -> float:
    """A missing bound may be None, text, an object of Pyomo's, or a solver's infinity of 1e20 or more."""
    try:
        return float(reported) if abs(float(reported)) < 1e20 else -math.inf
    except (TypeError, ValueError):
        return -math.inf
