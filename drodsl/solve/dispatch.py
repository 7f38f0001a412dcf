"""Tries solvers, settings and scalings until some verdict is proved."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.diagnostics import DroError
from drodsl.compile.assemble import Compiled, assemble
from drodsl.program.conditioning import condition, recondition, without_far_bounds
from drodsl.program.integers import resolves_integers, with_least_big_m
from drodsl.program.program import Program
from drodsl.program.pyomo_solver import PyomoSolver
from drodsl.program.solver import Solver, Status
from drodsl.solve import choice, distributed, rays
from drodsl.solve.attempts import Attempt, without_solver
from drodsl.solve.candidate import Candidate
from drodsl.solve.evidence import Evidence, is_sharp
from drodsl.solve.no_optimum import no_optimum, unattained
from drodsl.solve.outcome import SUPPORT_LEFT_OUT, Outcome
from drodsl.solve.request import Request
from drodsl.solve.searches import without_a_bound
from drodsl.solve.verdicts import borrow_bound, limited_by_round_off, with_proof

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written

_SHARPENINGS = 2


def solve(
    compiled: Compiled, request: Request, written: Written | None = None, is_feasible: bool = False
) -> Outcome:
    """Solves to a checked verdict. With `is_feasible`, a search that finds no point has failed."""
    if compiled.program.is_distributed:
        return distributed.solve(compiled, request)
    search = _Search(compiled, written, is_feasible)
    if not compiled.program.variables and not search.is_edited:
        return without_solver(compiled)
    if not search.is_edited and (relaxed := _without_supports(compiled, request)) is not None:
        return relaxed
    failures: list[str] = []
    first, refused = None, None
    for solver in _solvers(compiled, request, search.is_edited):
        try:
            outcome = search.persist(solver, request)
        except DroError as unfit:
            if request.solver is not None or not (search.is_edited or failures):
                raise
            refused = refused or unfit  # another solver may take the user's additions, or these numbers
            continue
        if outcome.status is not Status.FAILED:
            return outcome.after(*(f"{failure}; `{solver.name}` was used instead" for failure in failures))
        failures.append(f"`{solver.name}` gave no checked answer: {outcome.messages[0]}")
        first = first or outcome
        request = replace(request, options={})  # they were meant for the first choice
    if first is None:
        assert refused is not None
        raise refused
    point = next(iter(search.evidence.points), None)
    failure = Outcome(Status.FAILED, first.solver, tuple(failures), candidate=point)
    return limited_by_round_off([failure, *search.failures]) or without_a_bound(search.failures) or failure


def _solvers(compiled: Compiled, request: Request, is_edited: bool) -> Iterable[Solver]:
    if request.solver is not None:
        return [choice.named(request.solver, compiled.program, is_edited)]
    solvers = choice.automatic(compiled.program, is_edited)
    return solvers if request.doubted is None else sorted(solvers, key=lambda s: s.name == request.doubted)


class _Search:
    def __init__(self, compiled: Compiled, written: Written | None, is_feasible: bool) -> None:
        self.compiled, self.written, self.is_feasible = compiled, written, is_feasible
        self.is_edited = written is not None and written.edits() is not None
        self.evidence = Evidence()
        self.failures: list[Outcome] = []  # of every solver
        self._examined: list[Compiled] = []  # the scalings in which certificates have been sought

    def persist(self, solver: Solver, request: Request) -> Outcome:
        """Tries the solver's other settings and, unless the user has changed the Pyomo model, other units."""
        failures: list[Outcome] = []
        for compiled, number in self._plan(solver, failures):
            written = self.written if compiled is self.compiled else None
            outcome = Attempt(solver, request, self.evidence, number).run(compiled, written)
            if not self.is_edited:
                outcome = self._examined_further(outcome, compiled, solver, request)
            if outcome.status is Status.FAILED and len(failures) == 1 and not self._has_claimed_optimum():
                outcome = self._no_optimum(self.compiled, solver.name, request) or outcome
            if outcome.status is not Status.FAILED:
                return outcome
            if request.is_late:
                return self._at_time_limit(outcome)
            request.progress(f"`{solver.name}` gave no checked answer: {outcome.messages[0]}")
            failures.append(outcome)
            self.failures.append(outcome)
        return (
            self._from_evidence(solver.name, request, request.solver is not None)
            or self._no_optimum(self.compiled, solver.name, request)
            or failures[0]
        )

    def _has_claimed_optimum(self) -> bool:
        """Whether a solver claimed one. Other settings then beat the search for a ray, which can be slow."""
        return any(point.claim.status is Status.OPTIMAL for point in self.evidence.points)

    def _plan(self, solver: Solver, failures: list[Outcome]) -> Iterator[tuple[Compiled, int]]:
        """Each scaling and number of settings to try. It reads the failures so far."""
        settings = solver.capabilities.attempts
        if self.is_edited:
            yield from ((self.compiled, number) for number in range(settings))
            return

        def at_best_answer(number: int) -> Iterator[tuple[Compiled, int]]:
            answers = [failure.candidate for failure in reversed(failures) if failure.candidate]
            if best := min(answers, key=lambda each: math.inf if each.fault else each.upper, default=None):
                yield _rescaled(best), number % settings

        yield self.compiled, 0
        if self.compiled.program.has_integers and self.evidence.points:
            known = min(point.upper for point in self.evidence.points)
            cut = with_least_big_m(self.compiled.scaled.original, known + abs(known))
            if cut is not None:
                yield self.compiled.rescaled(condition(cut)), 0
        if (near := without_far_bounds(self.compiled.scaled)) is not None:
            self._examined.append(relaxed := replace(self.compiled, scaled=near))  # its rays prove nothing
            yield relaxed, 0
        yield from at_best_answer(0)
        yield from ((self.compiled, number) for number in range(1, settings))
        yield from at_best_answer(1)
        yield self.compiled.rescaled(recondition(self.compiled.scaled, None)), 0
        yield from at_best_answer(2)

    def _examined_further(
        self, outcome: Outcome, compiled: Compiled, solver: Solver, request: Request
    ) -> Outcome:
        if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            if (proved := self._no_optimum(compiled, solver.name, request)) is not None:
                return proved
            # Only a search can show that no whole numbers fit.
            is_credible = compiled is self.compiled and not (self.is_feasible or self.evidence.points)
            if outcome.status is Status.INFEASIBLE and is_credible and _is_searchable(compiled.program):
                return outcome
            reason = f"it called the model {outcome.status}, but no certificate shows that"
            return Outcome(Status.FAILED, solver.name, (reason,))
        candidate = outcome.candidate
        if outcome.status in (Status.OPTIMAL, Status.FAILED) and candidate and not candidate.fault:
            is_first = all(each.candidate is None or each.candidate.fault for each in self.failures)
            if (is_first or outcome.status is Status.OPTIMAL) and rays.may_be_separable(candidate):
                outcome = unattained(self.compiled, solver.name, request) or outcome
        if outcome.status is Status.FAILED:
            outcome = self._from_evidence(solver.name, request, False) or outcome
        return self._sharpened(outcome, solver, request)

    def _no_optimum(self, compiled: Compiled, solver: str, request: Request) -> Outcome | None:
        if self.is_edited or compiled in self._examined or request.is_late:
            return None
        self._examined.append(compiled)
        return no_optimum(compiled, solver, request, self.evidence)

    def _from_evidence(self, solver: str, request: Request, borrows: bool) -> Outcome | None:
        """One attempt's bound may prove another's point optimal."""
        evidence = self.evidence
        if not evidence.points or self.compiled.program.has_integers or self.is_edited:
            return None
        if borrows:
            borrow_bound(min(evidence.points, key=lambda point: point.upper), request, evidence)
        best = min(evidence.points, key=lambda point: abs(point.upper - evidence.lower))
        outcome = with_proof(best, solver, evidence) if borrows or is_sharp(best, evidence.lower) else None
        return outcome if outcome and outcome.status is Status.OPTIMAL else None

    def _at_time_limit(self, failure: Outcome) -> Outcome:
        """The outcome at the limit, with the best point that any attempt has found."""
        messages = (*failure.messages, "the time limit was reached")
        best = min(self.evidence.points, key=lambda point: point.upper, default=None)
        if best is None:
            return Outcome(Status.LIMIT, failure.solver, messages)
        lower = self.evidence.lower if self.evidence.lower <= best.upper else -math.inf
        return Outcome.at(best, Status.LIMIT, failure.solver, messages, lower, is_proved=True)

    def _sharpened(self, outcome: Outcome, solver: Solver, request: Request) -> Outcome:
        """An optimum far below the objective's terms, as a close fit has, gets few digits at first."""
        for _ in range(_SHARPENINGS):
            candidate, lower = outcome.candidate, outcome.lower
            if outcome.status is not Status.OPTIMAL or candidate is None or lower is None or request.is_late:
                break
            if is_sharp(candidate, lower):
                break
            again = Attempt(solver, request, self.evidence).run(_rescaled(candidate))
            is_refuted = self.evidence.contradiction(lower) is not None  # it has found a better point
            if not is_refuted and (again.status is not Status.OPTIMAL or again.width >= outcome.width):
                break
            outcome = again
        return outcome


def _is_searchable(program: Program) -> bool:
    origin = [np.zeros(program.array_shape(family)) for family in program.variables]
    return program.has_integers and resolves_integers(program.without_objective(), origin)


def _rescaled(candidate: Candidate) -> Compiled:
    return candidate.compiled.rescaled(recondition(candidate.compiled.scaled, candidate.claim.values))


def _without_supports(compiled: Compiled, request: Request) -> Outcome | None:
    """A support often does not bind, and the program without it is far smaller."""
    mode = compiled.mode
    has_support = any(dual.can_omit_support for dual in compiled.duals.values())
    if mode.generic or not has_support or compiled.program.has_integers:
        return None
    relaxed = assemble(compiled.instance, replace(mode, without_supports=True), compiled.gathered)
    solver = next(iter(_solvers(relaxed, request, False)))
    if isinstance(solver, PyomoSolver):  # those solve the model that the user can see
        return None
    outcome = Attempt(solver, request, Evidence()).run(relaxed)
    if outcome.status is Status.OPTIMAL and outcome.is_exact:
        return outcome.after(SUPPORT_LEFT_OUT)
    # Decisions from a solve that was cut short are still feasible, and their value is still a bound.
    if outcome.status is Status.LIMIT or (request.is_late and outcome.status.is_solved):
        messages = outcome.messages if outcome.status is Status.LIMIT else ("the time limit was reached",)
        return replace(outcome, status=Status.LIMIT, messages=messages, lower=None, gap=None, is_exact=True)
    return None
