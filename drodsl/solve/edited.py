"""Judges the answer to a model that the user has changed in Pyomo."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.compile.assemble import Compiled
from drodsl.program.products import Point
from drodsl.program.program import Program
from drodsl.program.pyomo_solver import PyomoSolver
from drodsl.program.solver import Solution, Status
from drodsl.solve import rays
from drodsl.solve.candidate import Candidate
from drodsl.solve.evidence import Evidence
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import bundled_proofs, is_infeasible
from drodsl.solve.request import Request
from drodsl.solve.searches import judge_search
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
    solver: PyomoSolver,
    request: Request,
    written: Written,
    evidence: Evidence,
) -> Outcome:
    edits, name = written.edits(), solver.name
    assert edits is not None
    if claim.values is None:
        changed = solver.point_of(written)
        return _without_optimum(claim.status, name, request, edits, changed.program if changed else None)

    def fault(candidate: Candidate) -> str | None:
        written.load(candidate.claim.values or ())
        if not candidate.fault and (violation := written.edit_violation()) > GAP:
            return f"its answer breaks a change to the Pyomo model by {violation:.3g} of its terms"
        return candidate.fault

    given = Candidate(compiled, claim, edits.removed_origins, edits.relaxed_decisions)
    if (
        candidate := next((each for each in chain([given], given.variants()) if not fault(each)), None)
    ) is None:
        return unusable(given, name, fault(given) or "")
    if edits.objective_changed:
        if (value := written.objective_value()) is None:
            return unusable(candidate, name, claim.message or "the new objective has no value at its answer")
        candidate.upper = candidate.claimed = written.current_sense() * value
    evidence.points.append(candidate)
    changed = solver.point_of(written)
    if edits.has_integers:
        point = changed or Point(compiled.program, candidate.claim.values or ())
        outcome = judge_search(candidate, name, request, evidence, point, changed is not None)
    elif changed is None and claim.status is Status.OPTIMAL:
        outcome = replace(verdict(candidate, name, -math.inf, False, Status.FEASIBLE), messages=(_NO_PROOF,))
    else:
        if changed is not None and claim.status not in (Status.LIMIT, Status.FEASIBLE):
            floor = compiled.scaled.objective_floor
            evidence.raise_bound(candidate, bundled_proofs(changed.program, request, floor))
        outcome = verdict(candidate, name, evidence.lower, True)
    if not edits.objective_changed or outcome.decisions is None:
        return outcome
    return replace(outcome.after(_OWN_OBJECTIVE), is_recomputed=False)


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
