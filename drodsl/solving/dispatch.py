"""Tries solvers and settings until an answer passes its check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from drodsl.compiler.assemble import Compiled, assemble
from drodsl.conic.conditioning import recondition
from drodsl.conic.solver import Solver, Status
from drodsl.diagnostics import DroError
from drodsl.emit.pyomo_solver import PyomoSolver
from drodsl.lowering.events import too_coarse
from drodsl.solving import choice
from drodsl.solving.attempts import attempt, without_solver
from drodsl.solving.certificate import Candidate
from drodsl.solving.request import Outcome, Request

if TYPE_CHECKING:
    from drodsl.emit.pyomo import Written

_SHARPENINGS = 2


def solve(
    compiled: Compiled, request: Request, written: Written | None = None, distrusts: bool = False
) -> Outcome:
    """An optimal outcome is checked. An infeasible or unbounded one is a solver's claim.

    With `distrusts`, such a claim counts as a failure.
    """
    is_edited = written is not None and written.edits() is not None
    if not compiled.program.variables and not is_edited:
        return without_solver(compiled)
    if not is_edited and (relaxed := _without_supports(compiled, request)) is not None:
        return relaxed
    failures: list[str] = []
    failed: list[Outcome] = []
    refused: DroError | None = None
    for solver in _solvers(compiled, request, is_edited):
        try:
            outcome = _persist(compiled, solver, request, written, distrusts)
        except DroError as unfit:
            if not is_edited or request.solver is not None:
                raise
            refused = refused or unfit  # another solver may take the user's additions
            continue
        if outcome.status is not Status.FAILED:
            return outcome.after(*(f"{failure}; `{solver.name}` was used instead" for failure in failures))
        failures.append(f"`{solver.name}` gave no checked answer: {outcome.messages[0]}")
        failed.append(outcome)
        request = replace(request, options={})  # they were meant for the first choice
    if refused is not None and not failed:
        raise refused
    return replace(failed[0], messages=tuple(failures), candidate=_usable(failed))


def _usable(failures: Iterable[Outcome]) -> Candidate | None:
    return next((each.candidate for each in failures if each.candidate and not each.candidate.fault), None)


def _solvers(compiled: Compiled, request: Request, is_edited: bool) -> Iterable[Solver]:
    if request.solver is not None:
        return [choice.named(request.solver, compiled.program, is_edited)]
    solvers = choice.automatic(compiled.program, is_edited)
    return solvers if request.doubted is None else sorted(solvers, key=lambda s: s.name == request.doubted)


def _persist(
    compiled: Compiled, solver: Solver, request: Request, written: Written | None, distrusts: bool
) -> Outcome:
    """Tries the solver's other settings and, unless the user has changed the Pyomo model, other units."""
    if reason := too_coarse(solver.name, compiled.reductions):
        return Outcome(Status.FAILED, solver.name, (reason,))
    can_rescale = written is None or written.edits() is None
    settings, failures, last = solver.capabilities.attempts, [], None
    plan = [(0, False), (0, True), *((k, False) for k in range(1, settings)), (1, True), (2, True)]
    for step, (number, rescales) in enumerate(plan, 1):
        if rescales and not (can_rescale and (last is not None or step == len(plan))):
            continue
        if not rescales:
            outcome = attempt(compiled, solver, request, number, written)
        else:
            outcome = attempt(_rescaled(compiled, last), solver, request, number % settings, None)
        if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED) and (distrusts or rescales):
            reason = f"it called the model {outcome.status}, which a second look did not bear out"
            outcome = Outcome(Status.FAILED, solver.name, (reason,))
        if outcome.status is not Status.FAILED:
            return _sharpened(outcome, solver, request) if can_rescale else outcome
        if request.is_late:
            return Outcome(Status.LIMIT, solver.name, (*outcome.messages, "the time limit was reached"))
        request.progress(f"`{solver.name}` gave no checked answer")
        failures.append(outcome)
        last = outcome.candidate or last
    return replace(failures[0], candidate=_usable(failures))


def _rescaled(compiled: Compiled, candidate: Candidate | None) -> Compiled:
    if candidate is None:
        return compiled.rescaled(recondition(compiled.scaled, None))
    return candidate.compiled.rescaled(recondition(candidate.compiled.scaled, candidate.claim.values))


def _sharpened(outcome: Outcome, solver: Solver, request: Request) -> Outcome:
    """An optimum far below the objective's unit, such as a close fit's error, has few digits at first."""
    for _ in range(_SHARPENINGS):
        candidate = outcome.candidate
        if outcome.status is not Status.OPTIMAL or candidate is None or candidate.is_sharp:
            break
        again = attempt(_rescaled(candidate.compiled, candidate), solver, request, 0, None)
        if (
            again.status is not Status.OPTIMAL
            or not again.candidate
            or again.candidate.width >= candidate.width
        ):
            break
        outcome = again
    return outcome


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
    outcome = attempt(relaxed, solver, request, 0, None)
    if outcome.status is Status.OPTIMAL and outcome.is_exact:
        return outcome.after("the support does not bind: the worst case fits inside it, so it was left out")
    # Decisions from a solve that was cut short are still feasible, and their value is still a bound.
    if outcome.status is Status.LIMIT or (request.is_late and outcome.status is Status.OPTIMAL):
        messages = ("the time limit was reached",) if outcome.status is Status.OPTIMAL else outcome.messages
        return replace(outcome, status=Status.LIMIT, messages=messages, lower=None, gap=None, is_exact=True)
    return None
