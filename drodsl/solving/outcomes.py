"""Solves a model, and says in its own terms why when there is no optimum."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drodsl.arrays import Floats
from drodsl.compiler.assemble import Compiled
from drodsl.conic.solver import Status
from drodsl.diagnostics import error
from drodsl.phrases import listed
from drodsl.solving import dispatch, rays
from drodsl.solving.attempts import guarded
from drodsl.solving.choice import automatic
from drodsl.solving.conflicts import conflict, feasible_point
from drodsl.solving.noise import silenced
from drodsl.solving.request import Outcome, Request
from drodsl.solving.zero_model import zero_model

if TYPE_CHECKING:
    from drodsl.emit.pyomo import Edits, Written

_ENTRIES_NAMED = 8


def require_sound(compiled: Compiled, edits: Edits | None) -> None:
    """Refuses changes in Pyomo that undo what the reformulation took for granted."""
    if edits and "big-M" in compiled.reductions and (edits.relaxed_decisions or edits.removed_origins):
        raise error(
            "edited",
            "a chance constraint was derived from the bounds and constraints, and some have changed in Pyomo",
            help="change them in the model's text; to tighten one, add a constraint in Pyomo instead",
        )


def solve(compiled: Compiled, request: Request, written: Written | None = None) -> Outcome:
    edits = None if written is None else written.edits()
    require_sound(compiled, edits)
    if not compiled.mode.generic and (zero := zero_model(compiled.instance, request)) is not None:
        assert zero.decisions is not None
        if written is None or edits is None:
            return zero
        written.load_decisions(zero.decisions)
        if not (edits.objective_changed or edits.internals_changed) and written.edit_violation() <= 0:
            return zero
    outcome = dispatch.solve(compiled, request, written)
    if edits is not None:
        if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            changes = "; ".join(edits.descriptions)
            return outcome.after(
                f"`{outcome.solver}` found the model {outcome.status} as changed in Pyomo: {changes}"
            )
        return outcome
    if outcome.status is Status.LIMIT:
        return outcome
    if outcome.status is Status.OPTIMAL:
        is_suspect = outcome.candidate is not None and rays.may_be_separable(outcome.candidate)
        return (_unattained(compiled, request, outcome.solver) if is_suspect else None) or silenced(outcome)
    if (explained := _explain(compiled, request, outcome.solver)) is not None:
        return explained
    if outcome.status is Status.FAILED:
        return _with_drift(outcome, request)
    if request.is_late:
        doubt = f"`{outcome.solver}` called the model {outcome.status}, and no time was left to check that"
        return Outcome(Status.LIMIT, outcome.solver, (doubt,))
    return _with_drift(dispatch.solve(compiled, request, written, distrusts=True), request)


def _explain(compiled: Compiled, request: Request, solver: str) -> Outcome | None:
    """Looks at the model afresh, whatever the solver claimed."""
    feasibility = feasible_point(compiled.instance, request)
    if feasibility.status is Status.INFEASIBLE:
        conditions = [str(c) for c in conflict(compiled.instance, request, feasibility.solver) or ()]
        if not conditions:
            return None
        verdict = "cannot hold" if len(conditions) == 1 else "cannot hold together"
        return Outcome(Status.INFEASIBLE, solver, (f"{listed(conditions)} {verdict}",))
    if feasibility.status is not Status.OPTIMAL:
        return None
    if _has_no_finite_value(compiled, request, solver):
        reason = "the constraints can hold, but the objective is infinite or undefined wherever they do"
        return Outcome(Status.INFEASIBLE, solver, (reason,))
    if (ray := rays.descent(compiled, request)) is not None:
        reason = (
            f"the objective improves without end as {_motion(compiled, ray)}; add a bound or a constraint"
        )
        return Outcome(Status.UNBOUNDED, solver, (reason,), is_exact=not compiled.is_only_a_bound)
    return _unattained(compiled, request, solver)


def _has_no_finite_value(compiled: Compiled, request: Request, claimant: str) -> bool:
    program = replace(compiled.program, objective=compiled.program.objective * 0)
    if not program.variables:
        return False
    settings = request.on_the_side().settings()
    solvers = sorted(automatic(program), key=lambda solver: solver.name == claimant)
    claims = (guarded(partial(solver.solve, program, settings)).status for solver in solvers)
    return next((status for status in claims if status is not Status.FAILED), None) is Status.INFEASIBLE


def _unattained(compiled: Compiled, request: Request, solver: str) -> Outcome | None:
    if (ray := rays.separation(compiled, request)) is None:
        return None
    reason = (
        f"the samples are separable, wholly or in part, so the logistic loss keeps falling as "
        f"{_motion(compiled, ray)} and no finite decisions are best; use a `wasserstein` set with a "
        "positive radius, a penalty or bounds"
    )
    return Outcome(Status.UNATTAINED, solver, (reason,))


def _with_drift(outcome: Outcome, request: Request) -> Outcome:
    candidate = outcome.candidate if outcome.status is Status.FAILED else None
    if candidate is None or request.is_late or not (ray := rays.drift(candidate, request)):
        return outcome
    hint = (
        f"the objective never worsens as {_motion(candidate.compiled, ray)}, and nothing stops that, so "
        "there may be no best decisions; add a bound or a constraint"
    )
    return replace(outcome, messages=(*outcome.messages, hint))


def _motion(compiled: Compiled, ray: Mapping[str, Floats]) -> str:
    moves = []
    for name, step in ray.items():
        shape = compiled.program.variables[compiled.decisions[name]].shape
        for position in np.flatnonzero(step):
            index = f"[{', '.join(map(str, np.unravel_index(position, shape)))}]" if shape else ""
            moves.append(f"`{name}{index}` {'grows' if step[position] > 0 else 'falls'}")
    if len(moves) > _ENTRIES_NAMED:
        moves[_ENTRIES_NAMED - 1 :] = [f"{len(moves) - _ENTRIES_NAMED + 1} more entries move"]
    return listed(moves)
