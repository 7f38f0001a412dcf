"""The verdict on a search over integers.

That no other integers do better rests on the solver. The rest is proved at the integers that it found.
"""

import math
from collections.abc import Iterable

import numpy as np

from drodsl.base.tolerances import GAP, ROUND_OFF
from drodsl.program.integers import resolves_integers, with_integers_at
from drodsl.program.products import Point
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate
from drodsl.solve.evidence import Evidence
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import bundled_proofs
from drodsl.solve.request import Request
from drodsl.solve.verdicts import contradicted, shortfall, verdict

_UNRESOLVED = (
    "the coefficients around the integers differ so much in size that a solver's search cannot be relied on; "
    "use a smaller big-M, or units closer to 1"
)


def judge_search(
    candidate: Candidate,
    solver: str,
    request: Request,
    evidence: Evidence,
    point: Point,
    is_whole: bool = True,
) -> Outcome:
    """`point` is the feasible candidate in the program that was searched, or in a part if not `is_whole`."""
    claim, program, lower = candidate.claim, point.program, _claimed_bound(candidate)
    if not resolves_integers(program, point.values):
        if claim.status is Status.LIMIT:
            return verdict(candidate, solver, -math.inf, False)
        return Outcome(Status.FAILED, solver, (_UNRESOLVED,), candidate=candidate, is_unresolved=True)
    if (beaten := evidence.contradiction(lower)) is not None:
        return contradicted(candidate, solver, lower, beaten)
    outcome = verdict(candidate, solver, lower, False)
    has_rest = is_whole and any(family.size and not family.integer for family in program.variables)
    if outcome.status is not Status.OPTIMAL or not has_rest:
        return outcome
    rest, floor = Evidence(), candidate.compiled.scaled.objective_floor
    rest.raise_bound(candidate, bundled_proofs(with_integers_at(program, point.values), request, floor))
    if candidate.distance(candidate.upper, rest.lower) <= GAP:
        return outcome
    if request.is_late:
        return verdict(candidate, solver, min(lower, rest.lower), False, Status.LIMIT)
    reason = f"at its integers, {shortfall(candidate, rest.lower)}"
    return Outcome(Status.FAILED, solver, (reason,), candidate=candidate)


def _claimed_bound(candidate: Candidate) -> float:
    claim, scaled = candidate.claim, candidate.compiled.scaled
    if claim.bound is None or not math.isfinite(claim.bound):
        return candidate.claimed if claim.status is Status.OPTIMAL else -math.inf
    lower = claim.bound / scaled.objective_factor
    is_zero = (
        candidate.claimed == 0 and abs(lower) <= ROUND_OFF * np.abs(scaled.original.objective.value).sum()
    )
    return 0.0 if is_zero else lower


def without_a_bound(failures: Iterable[Outcome]) -> Outcome | None:
    """The last resort, where no search could be relied on: the best point that one of them found."""
    found = [(f.candidate, f.solver) for f in failures if f.is_unresolved and f.candidate is not None]
    if not found:
        return None
    best, solver = min(found, key=lambda pair: pair[0].upper)
    return Outcome.at(best, Status.FEASIBLE, solver, [_UNRESOLVED], -math.inf)
