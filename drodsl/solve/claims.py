"""Calls solvers, and screens what they return."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.diagnostics import DroError
from drodsl.program.program import Program
from drodsl.program.solver import Settings, Solution, Solver, Status
from drodsl.solve import choice
from drodsl.solve.request import Request


def screened(program: Program, run: Callable[[], Solution]) -> Solution:
    """A solver that crashes, or returns what is not a point of the program, has failed like any other."""
    try:
        claim = run()
    except DroError:
        raise
    except Exception as cause:
        return Solution(Status.FAILED, message=f"it raised {type(cause).__name__}: {cause}")
    values, multipliers = claim.values, claim.multipliers
    if values is None:
        return claim
    failure = Solution(Status.LIMIT if claim.status is Status.LIMIT else Status.FAILED)
    if list(map(np.shape, values)) != list(map(program.array_shape, program.variables)):
        return replace(failure, message="it returned values of the wrong shape")
    if not all(np.isfinite(value).all() for value in values):
        return replace(failure, message="it returned values that are not finite")
    if multipliers is None:
        return claim
    if list(map(np.shape, multipliers)) != list(map(program.array_shape, program.rows)):
        return replace(failure, message="it returned duals of the wrong shape")
    return claim if all(np.isfinite(y).all() for y in multipliers) else replace(claim, multipliers=None)


def bundled_claims(
    program: Program,
    request: Request,
    objective_floor: float = Settings.objective_floor,
    solvers: Iterable[Solver] | None = None,
) -> Iterator[Solution]:
    """The answers of each bundled solver that gives multipliers, and then of their other settings.

    A solver that finds no optimum is not asked again. These serve drodsl's own proofs.
    """
    waiting = ((solver, 0) for solver in solvers or choice.able(program) if solver.capabilities.multipliers)
    again: list[tuple[Solver, int]] = []
    for queue in (waiting, again):
        for solver, number in queue:
            settings = request.on_the_side().settings(number, objective_floor)
            try:
                claim = screened(program, partial(solver.solve, program, settings))
            except DroError:  # its numbers are beyond this solver's range
                continue
            yield claim
            if request.is_late:
                return
            has_verdict = claim.status in (Status.INFEASIBLE, Status.UNBOUNDED)
            if not has_verdict and number + 1 < solver.capabilities.attempts:
                again.append((solver, number + 1))
