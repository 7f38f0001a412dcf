"""Runs one solver once, and has its answer judged."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.diagnostics import error
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import GAP
from drodsl.compile.assemble import Compiled, assemble
from drodsl.program.pyomo_solver import PyomoSolver
from drodsl.program.solver import Solution, Solver, Status, uses_start
from drodsl.solve.candidate import Candidate
from drodsl.solve.chances import tightened
from drodsl.solve.claims import screened
from drodsl.solve.edited import judge_edited
from drodsl.solve.evidence import Evidence, closest, is_sharp
from drodsl.solve.outcome import Outcome
from drodsl.solve.proofs import proofs
from drodsl.solve.request import Request
from drodsl.solve.searches import judge_search
from drodsl.solve.verdicts import borrow_bound, unusable, verdict, with_proof

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written

_TANGENT_ROUNDS = 25


@frozen()
class Attempt:
    solver: Solver
    request: Request
    evidence: Evidence
    number: int = 0  # of the solver's settings

    def run(self, compiled: Compiled, written: Written | None = None) -> Outcome:
        """`written`, if given, is the user's Pyomo model of this very program.

        Unless that was changed, an infeasible or unbounded outcome is only the solver's claim.
        """
        is_edited = written is not None and written.edits() is not None
        if compiled.uses_tangents and is_edited:
            raise error(
                "edited",
                "the generic program of a smooth loss is rebuilt as tangents are added, which would lose the "
                "changes made to `problem.pyomo`",
                help="compile without `generic=True`",
            )
        if compiled.uses_tangents:
            return self._refine_tangents(compiled)

        def again(tighter: Compiled, known: Evidence) -> Outcome:
            return replace(self, evidence=known)._once(tighter)

        outcome = self._once(compiled, written)
        return outcome if is_edited else tightened(compiled, outcome, again, self.evidence)

    def _once(self, compiled: Compiled, written: Written | None = None) -> Outcome:
        program, solver, request = compiled.program, self.solver, self.request
        if written is not None and isinstance(solver, PyomoSolver):
            run = partial(solver.solve_written, written)
        else:
            run = partial(solver.solve, program)
        settings = request.settings(self.number, compiled.scaled.objective_floor)  # with the time left now
        settings = replace(settings, objective_factor=compiled.scaled.objective_factor)
        if request.start is not None and uses_start(solver, program):
            settings = replace(settings, start=compiled.scaled.guess(request.start))
        claim = screened(program, partial(run, settings))
        has_no_optimum = claim.status in (Status.INFEASIBLE, Status.UNBOUNDED)
        if claim.values is None and not has_no_optimum:
            status = Status.LIMIT if claim.status is Status.LIMIT else Status.FAILED
            return Outcome(status, solver.name, (claim.message or "it returned no point",))
        if written is not None and isinstance(solver, PyomoSolver) and written.edits() is not None:
            claim = Solution(claim.status) if has_no_optimum else claim
            return judge_edited(compiled, claim, solver, request, written, self.evidence)
        if has_no_optimum:
            return Outcome(claim.status, solver.name)
        return _judge(Candidate(compiled, claim), solver.name, request, self.evidence)

    def _refine_tangents(self, compiled: Compiled) -> Outcome:
        """Tangents lie below a smooth loss, so each round's multipliers bound the true optimum."""
        spacing = 2.0
        for _ in range(_TANGENT_ROUNDS):
            outcome = self._once(compiled)
            candidate = outcome.candidate
            if outcome.status is not Status.FAILED or candidate is None or candidate.fault:
                break
            if (gap := candidate.distance(candidate.upper, candidate.claimed)) <= GAP / 10:
                break  # the solver is at fault, not the tangents
            self.request.progress(f"adding tangents, gap {gap:.1e}")
            # Tangents a distance h apart leave a gap of about h^2 / 32.
            spacing = min(spacing, 2 * np.sqrt(gap))
            added = tuple((candidate.decisions, shift) for shift in (-spacing, 0.0, spacing))
            mode = replace(compiled.mode, tangents=compiled.mode.tangents + added)
            compiled = assemble(compiled.instance, mode, compiled.gathered)
        return outcome


def without_solver(compiled: Compiled) -> Outcome:
    """The outcome of a program that has no variables."""
    candidate = Candidate(compiled, Solution(Status.OPTIMAL, ()))
    if candidate.fault:
        return Outcome(Status.INFEASIBLE, "none", is_proved=True)
    candidate.multipliers = [np.zeros(compiled.program.array_shape(rows)) for rows in compiled.program.rows]
    return verdict(candidate, "none", candidate.claimed, True)


def _judge(candidate: Candidate, solver: str, request: Request, evidence: Evidence) -> Outcome:
    candidate = evidence.admit(candidate)
    if candidate.fault:
        return unusable(candidate, solver, candidate.fault)
    program, claim = candidate.compiled.program, candidate.claim
    if not program.objective.slot.any():  # every feasible point is optimal
        return verdict(candidate, solver, candidate.claimed, True)
    if program.has_integers:
        if claim.status is Status.OPTIMAL and not is_sharp(candidate, candidate.claimed):
            candidate = closest(candidate, candidate.claimed)
        return judge_search(candidate, solver, request, evidence, candidate.scaled_point)
    is_stopped = claim.status in (Status.LIMIT, Status.FEASIBLE)
    evidence.raise_bound(candidate, proofs(program, claim, not (is_stopped and request.is_late)))
    if claim.multipliers is None and not is_stopped:
        borrow_bound(candidate, request, evidence)
    return with_proof(candidate, solver, evidence)
