"""What one answer is worth, given all the evidence so far."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from drodsl.base.tolerances import GAP, GAP_FLOOR
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate
from drodsl.solve.evidence import Evidence, closest, is_below, is_sharp
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import bundled_proofs
from drodsl.solve.request import Request


def borrow_bound(candidate: Candidate, request: Request, evidence: Evidence) -> None:
    """Asks the bundled solvers for a bound, where the point's own solver has proved too little."""
    if evidence.lower < candidate.upper and not is_sharp(candidate, evidence.lower):
        scaled = candidate.compiled.scaled
        evidence.raise_bound(candidate, bundled_proofs(scaled.program, request, scaled.objective_floor))


def with_proof(candidate: Candidate, solver: str, evidence: Evidence) -> Outcome:
    """The verdict on a feasible point of a continuous model."""
    lower = evidence.lower
    if candidate.claim.status not in (Status.LIMIT, Status.FEASIBLE) and not is_sharp(candidate, lower):
        candidate = closest(candidate, lower)
    if (beaten := evidence.contradiction(lower)) is not None:
        return contradicted(candidate, solver, lower, beaten)
    candidate = _without_noise(candidate, lower)
    evidence.certify(candidate)
    return verdict(candidate, solver, lower, True)


def verdict(
    candidate: Candidate, solver: str, lower: float, is_proved: bool, status: Status | None = None
) -> Outcome:
    """Judges a feasible point by a lower bound, which may be -inf. `status` replaces the solver's own."""
    claim, upper = candidate.claim, candidate.upper
    status, messages = status or claim.status, [claim.message]
    if is_below(candidate, lower):
        reason = candidate.slight_violation or "its answer is feasible"
        return unusable(
            candidate, solver, f"{reason}, and has {_value(candidate)}, but {_bound(candidate, lower)}"
        )
    if candidate.distance(upper, lower) <= GAP:
        status, messages = Status.OPTIMAL, []
    elif status is Status.FEASIBLE:
        messages = [claim.message or "the solver stopped at the gap that it was given"]
    elif status is Status.LIMIT:
        messages = [claim.message or "the solver stopped at a limit"]
    else:
        reason = ": ".join(filter(None, [claim.message, shortfall(candidate, lower)]))
        return Outcome(Status.FAILED, solver, (reason,), None, upper, lower, None, is_proved, True, candidate)
    outcome = Outcome.at(candidate, status, solver, messages, lower, is_proved)
    if not outcome.is_exact and status is Status.OPTIMAL and candidate.reaches_its_bounds():
        return replace(outcome, is_exact=True)
    return outcome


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
    return Outcome.at(point, Status.FEASIBLE, best.solver, [note], lower, best.is_proved, lower + width)


def unusable(candidate: Candidate, solver: str, reason: str) -> Outcome:
    if candidate.claim.status is Status.LIMIT:
        return Outcome(Status.LIMIT, solver, (f"it stopped at a limit, and {reason}",))
    return Outcome(Status.FAILED, solver, (reason,), candidate=candidate)


def contradicted(candidate: Candidate, solver: str, lower: float, beaten: Candidate) -> Outcome:
    reason = f"{_bound(candidate, lower)}, but a feasible point has {_value(beaten)}"
    return unusable(candidate, solver, reason)


def shortfall(candidate: Candidate, lower: float) -> str:
    if lower == -math.inf:
        return f"its answer has {_value(candidate)} but no bound could be proved, so the gap is open"
    gap = candidate.distance(candidate.upper, lower)
    size = f"a gap of {gap:.1e}" if gap <= 1 else "so the gap is open"  # beside 0, a ratio says nothing
    return f"its answer has {_value(candidate)} but {_bound(candidate, lower)}, {size}"


def _value(candidate: Candidate) -> str:
    return f"the value {candidate.compiled.sense * candidate.upper:.9g}"


def _bound(candidate: Candidate, lower: float) -> str:
    sense = candidate.compiled.sense
    return f"the {'lower' if sense > 0 else 'upper'} bound is {sense * lower:.9g}"


def _without_noise(candidate: Candidate, lower: float) -> Candidate:
    """Sets tiny decisions to zero, if that passes the same check and is no worse."""
    other = candidate.with_exact_zeros()
    if other is None or other.fault or other.distance(other.upper, lower) > GAP:
        return candidate
    is_worse = other.upper > candidate.upper and other.distance(other.upper, candidate.upper) > GAP / 100
    return candidate if is_worse else other
