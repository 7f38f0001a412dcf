"""What one answer is worth, given all the evidence so far."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from drodsl.base.tolerances import GAP, GAP_FLOOR, ROUND_OFF
from drodsl.program.integers import resolves_integers, with_integers_at
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate
from drodsl.solve.evidence import Evidence, closest, is_below, is_sharp
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import bundled_proofs, proofs
from drodsl.solve.request import Request


def judge(candidate: Candidate, solver: str, request: Request, evidence: Evidence) -> Outcome:
    candidate = evidence.admit(candidate)
    if candidate.fault:
        return unusable(candidate, solver, candidate.fault)
    program, claim = candidate.compiled.program, candidate.claim
    if not program.objective.slot.any():  # every feasible point is optimal
        return verdict(candidate, solver, candidate.claimed, True)
    if program.has_integers:
        return _with_integers(candidate, solver, request, evidence)
    is_stopped = claim.status in (Status.LIMIT, Status.FEASIBLE)
    evidence.raise_bound(candidate, proofs(program, claim, not (is_stopped and request.is_late)))
    if claim.multipliers is None and not is_stopped:
        borrow_bound(candidate, request, evidence)
    return with_proof(candidate, solver, evidence)


def borrow_bound(candidate: Candidate, request: Request, evidence: Evidence) -> None:
    """From the bundled solvers, for a point whose own solver has proved too little."""
    if evidence.lower < candidate.upper and not is_sharp(candidate, evidence.lower):
        scaled = candidate.compiled.scaled
        evidence.raise_bound(candidate, bundled_proofs(scaled.program, request, scaled.objective_floor))


def with_proof(candidate: Candidate, solver: str, evidence: Evidence) -> Outcome:
    """The verdict on a feasible point of a continuous model."""
    lower = evidence.lower
    if candidate.claim.status not in (Status.LIMIT, Status.FEASIBLE) and not is_sharp(candidate, lower):
        candidate = closest(candidate, lower)
    if (beaten := evidence.contradiction(lower)) is not None:
        return _contradicted(candidate, solver, lower, beaten)
    candidate = _without_noise(candidate, lower)
    evidence.certify(candidate)
    return verdict(candidate, solver, lower, True)


def _with_integers(candidate: Candidate, solver: str, request: Request, evidence: Evidence) -> Outcome:
    """That no other integers are better rests on the solver's search. The rest is proved at these."""
    claim, scaled = candidate.claim, candidate.compiled.scaled
    bound = claim.bound if claim.bound is not None and math.isfinite(claim.bound) else None
    lower = -math.inf if bound is None else bound / scaled.objective_factor
    # A bound of 0 may come with round-off, as any other.
    is_zero = (
        candidate.claimed == 0 and abs(lower) <= ROUND_OFF * np.abs(scaled.original.objective.value).sum()
    )
    if claim.status is Status.OPTIMAL and (bound is None or is_zero):
        lower = candidate.claimed
    if (beaten := evidence.contradiction(lower)) is not None:
        return _contradicted(candidate, solver, lower, beaten)
    if claim.status is Status.OPTIMAL and not is_sharp(candidate, lower):
        candidate = closest(candidate, lower)
    outcome = verdict(candidate, solver, lower, False)
    if outcome.status is not Status.LIMIT and not resolves_integers(scaled.program, claim.values or ()):
        reason = "its search ran at a scale where the integers are lost in its tolerances"
        return Outcome(Status.FAILED, solver, (reason,), candidate=candidate)
    if outcome.status is not Status.OPTIMAL or all(family.integer for family in scaled.program.variables):
        return outcome
    rest, fixed = Evidence(), with_integers_at(scaled.program, candidate.claim.values or ())
    rest.raise_bound(candidate, bundled_proofs(fixed, request, scaled.objective_floor))
    if candidate.distance(candidate.upper, rest.lower) <= GAP:
        return outcome
    if request.is_late:
        return verdict(candidate, solver, min(lower, rest.lower), False, Status.LIMIT)
    reason = f"at its integers, {_shortfall(candidate, rest.lower)}"
    return Outcome(Status.FAILED, solver, (reason,), candidate=candidate)


def verdict(
    candidate: Candidate, solver: str, lower: float, is_proved: bool, status: Status | None = None
) -> Outcome:
    """Of a feasible point and a lower bound, which may be -inf. `status` replaces the solver's own."""
    claim, upper = candidate.claim, candidate.upper
    status, messages = status or claim.status, [claim.message]
    if is_below(candidate, lower):
        reason = candidate.slight_violation or "its answer is feasible"
        return unusable(
            candidate, solver, f"{reason}, and has the value {upper:.9g}, below its bound {lower:.9g}"
        )
    if candidate.distance(upper, lower) <= GAP:
        status, messages = Status.OPTIMAL, []
    elif status is Status.FEASIBLE:
        messages = [claim.message or "the solver stopped at the gap that it was given"]
    elif status is Status.LIMIT:
        messages = [claim.message or "the solver stopped at a limit"]
    else:
        reason = ": ".join(filter(None, [claim.message, _shortfall(candidate, lower)]))
        return Outcome(Status.FAILED, solver, (reason,), None, upper, lower, None, is_proved, True, candidate)
    is_exact = not candidate.compiled.is_only_a_bound or (
        status is Status.OPTIMAL and candidate.reaches_its_bounds()
    )
    return Outcome.at(candidate, status, solver, messages, upper, lower, is_proved, is_exact)


def limited_by_round_off(failures: Iterable[Outcome]) -> Outcome | None:
    """The last resort, where the objective is what remains of terms so large that the gap cannot close."""
    best = min(failures, key=lambda failure: failure.width)
    point, lower, width = best.candidate, best.lower, best.width
    if point is None or lower is None or not width <= GAP * GAP_FLOOR * point.terms:
        return None
    note = (
        f"terms of size {point.terms:.1e} cancel in the objective, so its optimum is known only to "
        f"{width:.1e}; subtract any large offset from the data, or use larger units"
    )
    upper, is_exact = lower + width, not point.compiled.is_only_a_bound
    return Outcome.at(point, Status.FEASIBLE, best.solver, [note], upper, lower, best.is_proved, is_exact)


def unusable(candidate: Candidate, solver: str, reason: str) -> Outcome:
    if candidate.claim.status is Status.LIMIT:
        return Outcome(Status.LIMIT, solver, (f"it stopped at a limit, and {reason}",))
    return Outcome(Status.FAILED, solver, (reason,), candidate=candidate)


def _contradicted(candidate: Candidate, solver: str, lower: float, beaten: Candidate) -> Outcome:
    reason = f"its lower bound is {lower:.9g}, but a feasible point has the value {beaten.upper:.9g}"
    return unusable(candidate, solver, reason)


def _shortfall(candidate: Candidate, lower: float) -> str:
    worth = f"its answer has the value {candidate.upper:.9g} but"
    if lower == -math.inf:
        return f"{worth} no lower bound could be proved, so the gap is open"
    return (
        f"{worth} the lower bound is {lower:.9g}, a gap of {candidate.distance(candidate.upper, lower):.1e}"
    )


def _without_noise(candidate: Candidate, lower: float) -> Candidate:
    """With tiny decisions at zero, if that passes the same check and is no worse."""
    other = candidate.silenced()
    if other is None or other.fault or other.distance(other.upper, lower) > GAP:
        return candidate
    is_worse = other.upper > candidate.upper and other.distance(other.upper, candidate.upper) > GAP / 100
    return candidate if is_worse else other
