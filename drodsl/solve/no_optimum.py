"""Proves that a program has no optimum: it is infeasible, unbounded, or its infimum is not attained."""

import math

from drodsl.compile.assemble import Compiled
from drodsl.program.solver import Status
from drodsl.solve import rays
from drodsl.solve.candidate import Candidate
from drodsl.solve.claims import bundled_claims
from drodsl.solve.evidence import Evidence
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import is_infeasible
from drodsl.solve.request import Request


def no_optimum(compiled: Compiled, solver: str, request: Request, evidence: Evidence) -> Outcome | None:
    """Looks at the program afresh, whatever the solver claimed."""
    if not evidence.points and is_infeasible(compiled.program, request):
        return Outcome(Status.INFEASIBLE, solver, is_proved=True)
    ray = rays.descent(compiled.program, request) if evidence.lower == -math.inf else None
    if ray is None:
        outcome = unattained(compiled, solver, request)
    else:
        motion = rays.motion(compiled, ray)
        reason = f"the objective improves without end as {motion}; add a bound or a constraint"
        outcome = Outcome(Status.UNBOUNDED, solver, (reason,), is_proved=True)
    return outcome if outcome and (evidence.points or _has_a_point(compiled, request)) else None


def unattained(compiled: Compiled, solver: str, request: Request) -> Outcome | None:
    """The outcome of a feasible program whose logistic loss can fall without end, or None."""
    if (ray := rays.separation(compiled, request)) is None:
        return None
    reason = (
        f"the samples are separable, wholly or in part, so the logistic loss keeps falling as "
        f"{rays.motion(compiled, ray)} and no finite decisions are best; use a penalty, bounds, or for "
        "the weights of `random` values a `wasserstein` set with a positive radius"
    )
    return Outcome(Status.UNATTAINED, solver, (reason,), is_proved=True)


def _has_a_point(compiled: Compiled, request: Request) -> bool:
    claims = bundled_claims(compiled.program.without_objective(), request)
    candidates = (Candidate(compiled, claim) for claim in claims if claim.values is not None)
    return any(not Evidence().admit(candidate).fault for candidate in candidates)
