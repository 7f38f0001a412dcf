"""Judges the answer to a model that the user has changed in Pyomo."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.compile.assemble import Compiled
from drodsl.program.program import Program
from drodsl.program.solver import Solution, Status
from drodsl.solve import rays
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import bundled_proofs, is_infeasible
from drodsl.solve.request import Request
from drodsl.solve.verdicts import unusable, verdict

if TYPE_CHECKING:
    from drodsl.program.pyomo import Edits, Written

_NO_PROOF = (
    "the changes to the Pyomo model are not linear, so drodsl cannot prove that this answer is the best"
)
_OWN_OBJECTIVE = (
    "the objective was changed in the Pyomo model, so its value is Pyomo's and was not recomputed"
)


def require_sound(compiled: Compiled, edits: Edits | None) -> None:
    """Refuses changes in Pyomo that undo what the reformulation took for granted."""
    if edits and compiled.relaxations.has_big_m and (edits.relaxed_decisions or edits.removed_origins):
        raise error(
            "edited",
            "a chance constraint was derived from the bounds and constraints, and some have changed in Pyomo",
            help="change them in the model's text; to tighten one, add a constraint in Pyomo instead",
        )


def admits(written: Written | None, edits: Edits | None, outcome: Outcome) -> bool:
    """Whether an optimum of the unchanged model is still one after the changes."""
    if written is None or edits is None:
        return True
    assert outcome.decisions is not None
    written.load_decisions(outcome.decisions)
    return not (edits.objective_changed or edits.internals_changed) and written.edit_violation() <= 0


def judge_edited(
    compiled: Compiled,
    claim: Solution,
    solver: str,
    request: Request,
    written: Written,
    changed: Program | None,
) -> Outcome:
    """`changed` is the model as it stands, unless some change is not linear."""
    edits = written.edits()
    assert edits is not None
    if claim.values is None:
        return _without_optimum(claim.status, solver, request, edits, changed)
    given = Candidate(compiled, claim, edits.removed_origins, edits.relaxed_decisions)
    candidate = next((each for each in chain([given], given.variants()) if not each.fault), given)
    if candidate.fault:
        return unusable(candidate, solver, candidate.fault)
    written.load(candidate.claim.values or ())
    if (violation := written.edit_violation()) > GAP:
        return unusable(
            candidate, solver, f"its answer breaks a change to the Pyomo model by {violation:.3g}"
        )
    if edits.objective_changed:
        if (value := written.objective_value()) is None:
            return unusable(
                candidate, solver, claim.message or "the new objective has no value at its answer"
            )
        candidate.upper = written.current_sense() * value
    outcome = _bounded(candidate, solver, request, changed, edits.has_integers)
    return replace(outcome.after(_OWN_OBJECTIVE), is_recomputed=False) if edits.objective_changed else outcome


def _bounded(
    candidate: Candidate, solver: str, request: Request, changed: Program | None, has_integers: bool
) -> Outcome:
    claim, scaled, lower = candidate.claim, candidate.compiled.scaled, -math.inf
    if has_integers:
        if claim.bound is not None and math.isfinite(claim.bound):
            lower = claim.bound / scaled.objective_factor
        elif claim.status is Status.OPTIMAL:
            lower = candidate.upper
        return verdict(candidate, solver, lower, False)
    if changed is None and claim.status is Status.OPTIMAL:
        return replace(verdict(candidate, solver, lower, False, Status.FEASIBLE), messages=(_NO_PROOF,))
    if changed is not None and claim.status not in (Status.LIMIT, Status.FEASIBLE):
        for proof in bundled_proofs(changed, request, scaled.objective_floor):
            lower = max(lower, proof.value / scaled.objective_factor)
            if candidate.distance(candidate.upper, lower) <= GAP:
                break
    return verdict(candidate, solver, lower, True)


def _without_optimum(
    status: Status, solver: str, request: Request, edits: Edits, changed: Program | None
) -> Outcome:
    finding = f"the model {status} as changed in Pyomo: {'; '.join(edits.descriptions)}"
    if changed is not None:
        if status is Status.INFEASIBLE:
            is_proved = is_infeasible(changed, request)
        else:
            is_proved = rays.descent(changed, request) is not None
        if is_proved:
            return Outcome(status, solver, (f"`{solver}` found {finding}",), is_proved=True)
    if edits.has_integers and (changed is None or status is Status.INFEASIBLE):
        return Outcome(status, solver, (f"`{solver}` found {finding}",))
    return Outcome(Status.FAILED, solver, (f"it called {finding}, but no certificate shows that",))
