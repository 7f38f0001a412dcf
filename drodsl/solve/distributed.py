"""Solves a program whose samples lie on a cluster, and proves the answer on the parts."""

from dataclasses import replace
from functools import partial

from drodsl.base.diagnostics import DroError, Span, error
from drodsl.compile.assemble import Compiled
from drodsl.program import registry
from drodsl.program.distributed import multipliers_by_part, relaxed, summing_rows
from drodsl.program.program import Program
from drodsl.program.solver import Solution, Solver, Status
from drodsl.program.solver import refusal as reason_against
from drodsl.solve.candidate import Candidate
from drodsl.solve.claims import screened
from drodsl.solve.evidence import Evidence
from drodsl.solve.outcome import SUPPORT_LEFT_OUT, Outcome
from drodsl.solve.proofs import proofs
from drodsl.solve.request import Request
from drodsl.solve.verdicts import borrow_bound, unusable, with_proof

_COVERED = (
    "a cluster takes linear classifiers, regressions and CVaR portfolios, under `wasserstein` or a set that "
    "shifts weight; for other models, pass a table that fits in memory"
)


def refusal(reason: str, span: Span | None = None) -> DroError:
    message = f"this model cannot be solved with its rows on a cluster: {reason}"
    return error("distributed", message, span, help=_COVERED)


def solver_for(program: Program, name: str | None = None) -> Solver:
    solver = registry.find(name or "block")
    if not (reason := reason_against(solver, program)):
        return solver
    if solver.capabilities.distributed:
        raise refusal(f"`{solver.name}` is the only solver for that, and {reason}")
    raise error("solver-unfit", f"`{solver.name}` cannot solve this model: {reason}", help="use `block`")


def solve(compiled: Compiled, request: Request) -> Outcome:
    solver, evidence, failures = solver_for(compiled.program, request.solver), Evidence(), list[Outcome]()
    for number in range(solver.capabilities.attempts):
        settings = request.settings(number, compiled.scaled.objective_floor)
        start = None if request.start is None else compiled.scaled.guess(request.start)
        settings = replace(settings, objective_factor=compiled.scaled.objective_factor, start=start)
        claim = screened(compiled.program, partial(solver.solve, compiled.program, settings))
        if claim.by_part is None:
            status = Status.LIMIT if claim.status is Status.LIMIT else Status.FAILED
            return failures[0] if failures else Outcome(status, solver.name, (claim.message,))
        request.progress("checking the answer on the parts")
        outcome = _judged(compiled, claim, solver.name, request, evidence)
        if outcome.status is not Status.FAILED:
            return outcome
        failures.append(Outcome(Status.FAILED, solver.name, outcome.messages))
        if request.is_late or claim.status is not Status.OPTIMAL:
            break
    return failures[0]


def _judged(
    compiled: Compiled, claim: Solution, solver: str, request: Request, evidence: Evidence
) -> Outcome:
    by_part, held = claim.by_part, summing_rows(compiled.program)
    assert by_part is not None
    scaled, found = relaxed(compiled.scaled, claim)
    claim = screened(scaled.program, lambda: found)
    if claim.values is None:
        return Outcome(Status.FAILED, solver, (claim.message,))
    if by_part.mended and claim.multipliers:
        first, mended = claim.multipliers, by_part.mended(scaled.program, claim.multipliers)
        claim = replace(claim, multipliers=tuple(first[k] if k in held else y for k, y in enumerate(mended)))
    candidate = evidence.admit(Candidate(replace(compiled, scaled=scaled), claim))
    if candidate.fault:
        return unusable(candidate, solver, candidate.fault)
    may_repair = not held and claim.status is Status.OPTIMAL
    evidence.raise_bound(candidate, proofs(scaled.program, claim, may_repair))
    if may_repair and claim.multipliers:  # any solver can take the relaxation
        borrow_bound(candidate, request, evidence)
    outcome = with_proof(candidate, solver, evidence)
    multipliers = outcome.candidate.multipliers if outcome.candidate else None
    tests = [dual.has_room for dual in compiled.duals.values() if dual.is_only_a_bound]
    if outcome.is_exact or outcome.status is not Status.OPTIMAL or multipliers is None or None in tests:
        return outcome
    if not all(test and test(multipliers, multipliers_by_part(compiled.scaled, by_part)) for test in tests):
        raise refusal("its support binds, and would need variables for every sample")
    return replace(outcome, is_exact=True).after(SUPPORT_LEFT_OUT)
