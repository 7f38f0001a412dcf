"""Solves a model, and says in its own terms why when there is no optimum."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from drodsl.compile.assemble import Compiled, assemble
from drodsl.compile.context import Mode
from drodsl.program.solver import Status
from drodsl.solve import dispatch, rays
from drodsl.solve.conflicts import cannot_hold, conflict, feasible_point, with_only
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written

_NO_POINT = "no decisions meet the constraints and give the objective a finite value"
_NO_INTEGERS = "that no integer point is feasible rests on the solvers' search, which has no certificate"


def solve(compiled: Compiled, request: Request, written: Written | None, is_edited: bool) -> Outcome:
    outcome = dispatch.solve(compiled, request, written)
    if is_edited:
        return outcome
    has_no_rays = compiled.program.has_integers or compiled.program.is_distributed
    is_unproved = outcome.status is Status.FAILED and has_no_rays and not outcome.candidate
    if outcome.status is Status.INFEASIBLE or is_unproved:
        if (explained := _infeasible(compiled, request, outcome)) is not None:
            return explained
        if request.is_late:
            doubt = f"`{outcome.solver}` found no feasible point, and no time was left to check that"
            return Outcome(Status.LIMIT, outcome.solver, (doubt,))
        if not is_unproved:
            outcome = dispatch.solve(compiled, request, written, is_feasible=True)
    return _with_drift(outcome, request)


def _infeasible(compiled: Compiled, request: Request, outcome: Outcome) -> Outcome | None:
    """Names the conditions that conflict. None if a second search over the integers finds a point."""
    # Without an objective, the question that a proof has settled would only be asked again.
    is_settled = outcome.is_proved and compiled.instance.model.objective is None and compiled.mode == Mode()
    feasibility = outcome if is_settled else feasible_point(compiled.instance, request)
    if feasibility.status is Status.INFEASIBLE:
        conditions = conflict(compiled.instance, request, feasibility.solver)
        if conditions is None:
            return None
        reason = cannot_hold(conditions)
        narrowed = assemble(with_only(compiled.instance, conditions), Mode())
        is_proved, is_exact = outcome.is_proved or feasibility.is_proved, not narrowed.is_only_a_bound
    elif not outcome.is_proved:
        return None
    else:
        reason, is_proved, is_exact = _NO_POINT, True, not compiled.is_only_a_bound
        if feasibility.status is Status.OPTIMAL:
            reason = "the constraints can hold, but the objective is infinite or undefined wherever they do"
    messages = (reason,) if is_proved else (reason, _NO_INTEGERS)
    return Outcome(Status.INFEASIBLE, outcome.solver, messages, is_proved=is_proved, is_exact=is_exact)


def _with_drift(outcome: Outcome, request: Request) -> Outcome:
    candidate = outcome.candidate if outcome.status is Status.FAILED else None
    if candidate is None or request.is_late or not (ray := rays.drift(candidate, request)):
        return outcome
    hint = (
        f"the objective never worsens as {rays.motion(candidate.compiled, ray)}, and nothing stops that, so "
        "there may be no best decisions; add a bound or a constraint"
    )
    return replace(outcome, messages=(*outcome.messages, hint))
