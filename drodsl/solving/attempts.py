"""Runs one solver on one program, and says what its answer is worth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drodsl.compiler.assemble import Compiled, assemble
from drodsl.conic.solver import Solution, Solver, Status, uses_start
from drodsl.diagnostics import DroError, error
from drodsl.emit.pyomo_solver import PyomoSolver
from drodsl.solving.certificate import Candidate
from drodsl.solving.request import Outcome, Request
from drodsl.solving.tolerances import FLOOR, GAP

if TYPE_CHECKING:
    from drodsl.emit.pyomo import Written

_TANGENT_ROUNDS = 25


def attempt(
    compiled: Compiled, solver: Solver, request: Request, number: int, written: Written | None
) -> Outcome:
    """`written`, if given, is the user's Pyomo model of this very program."""
    if compiled.uses_tangents:
        return _refine_tangents(compiled, solver, request, number, written)
    return _once(compiled, solver, request, number, written)


def without_solver(compiled: Compiled) -> Outcome:
    """For a program with no variables."""
    claim = Solution(
        Status.OPTIMAL, (), tuple(np.zeros(compiled.program.array_shape(r)) for r in compiled.program.rows)
    )
    candidate = Candidate(compiled, claim)
    return Outcome(Status.INFEASIBLE, "none") if candidate.fault else _judge(candidate, "none")


def guarded(run: Callable[[], Solution]) -> Solution:
    """A solver that crashes has failed like any other."""
    try:
        return run()
    except DroError:
        raise
    except Exception as cause:
        return Solution(Status.FAILED, message=f"it raised {type(cause).__name__}: {cause}")


def _once(
    compiled: Compiled, solver: Solver, request: Request, number: int, written: Written | None
) -> Outcome:
    settings = request.settings(number, FLOOR * compiled.scaled.objective_unit)
    if request.start is not None and uses_start(solver, compiled.program):
        settings = replace(settings, start=compiled.scaled.guess(request.start))
    edits = None
    if isinstance(solver, PyomoSolver):
        from drodsl.emit.pyomo import write

        edits = None if written is None else written.edits()
        claim = guarded(partial(solver.solve_written, written or write(compiled.scaled), settings))
    else:
        claim = guarded(partial(solver.solve, compiled.program, settings))
    if claim.status in (Status.INFEASIBLE, Status.UNBOUNDED):
        return Outcome(claim.status, solver.name)
    if claim.values is None:
        status = Status.LIMIT if claim.status is Status.LIMIT else Status.FAILED
        return Outcome(status, solver.name, (claim.message or "it returned no point",))
    if written is None or edits is None:
        return _judge(Candidate(compiled, claim), solver.name)

    candidate = Candidate(compiled, claim, True, edits.removed_origins, edits.relaxed_decisions)
    if not candidate.fault:
        written.load(claim.values)
        if (violation := written.edit_violation()) > GAP:
            return _unusable(
                candidate, solver.name, f"its answer breaks a change to the Pyomo model by {violation:.3g}"
            )
    if edits.objective_changed and not candidate.fault:
        return _with_own_objective(candidate, solver.name, written)
    return _judge(candidate, solver.name)


def _unusable(candidate: Candidate, solver: str, reason: str) -> Outcome:
    if candidate.claim.status is Status.LIMIT:
        return Outcome(Status.LIMIT, solver, (f"it stopped at a limit, and {reason}",))
    return Outcome(Status.FAILED, solver, (reason,), candidate=None if candidate.malformation else candidate)


def _judge(candidate: Candidate, solver: str) -> Outcome:
    if candidate.fault:
        return _unusable(candidate, solver, candidate.fault)
    claim, lower, upper = candidate.claim, candidate.lower, candidate.upper
    # Without a proof, the solver's word that it has finished is all there is.
    is_closed = candidate.gap <= GAP and (
        candidate.has_proof or lower is not None or claim.status is Status.OPTIMAL
    )
    if not is_closed and claim.status is not Status.LIMIT:
        against = (
            f"its own objective is {candidate.claimed:.9g}"
            if lower is None
            else f"its lower bound is {lower:.9g}"
        )
        reason = f"its answer is worth {upper:.9g} but {against}, a gap of {candidate.gap:.1e}"
        return Outcome(
            Status.FAILED,
            solver,
            (f"{claim.message}: {reason}" if claim.message else reason,),
            candidate=candidate,
        )
    lower = lower if is_closed else candidate.early_lower
    if lower is not None and not (np.isfinite(lower) and (is_closed or lower <= upper)):
        lower = None
    return Outcome(
        Status.OPTIMAL if is_closed else Status.LIMIT,
        solver,
        () if is_closed else (claim.message or "the solver stopped at a limit",),
        candidate.decisions,
        upper,
        None if lower is None else min(lower, upper),
        None if lower is None else candidate.distance(upper, lower),
        candidate.has_proof,
        not candidate.compiled.is_only_a_bound or candidate.bounds_are_reached,
        candidate,
    )


def _with_own_objective(candidate: Candidate, solver: str, written: Written) -> Outcome:
    """The model says nothing of an objective that the user wrote in Pyomo, so that one is read there."""
    value, claim = written.objective_value(), candidate.claim
    if value is None or claim.status not in (Status.OPTIMAL, Status.LIMIT):
        return _unusable(candidate, solver, claim.message or "the new objective has no value at its answer")
    upper, lower = written.current_sense() * value, candidate.solution.bound
    gap = None if lower is None else candidate.distance(upper, lower)
    if claim.status is Status.OPTIMAL and gap is not None and gap > GAP:
        return _unusable(candidate, solver, f"it left a gap of {gap:.1e}")
    note = "the objective was changed in the Pyomo model, so its value is Pyomo's and was not recomputed"
    exact = not candidate.compiled.is_only_a_bound
    return Outcome(
        claim.status,
        solver,
        (note,),
        candidate.decisions,
        upper,
        lower,
        gap,
        False,
        exact,
        candidate,
        is_recomputed=False,
    )


def _refine_tangents(
    compiled: Compiled, solver: Solver, request: Request, number: int, written: Written | None
) -> Outcome:
    """Tangents lie below a smooth loss, so each round's multipliers bound the true optimum."""
    if written is not None and written.edits() is not None:
        raise error(
            "edited",
            "the generic program of a smooth loss is rebuilt as tangents are added, which would lose the "
            "changes made to `problem.pyomo`",
            help="compile without `generic=True`",
        )
    spacing = 2.0
    for _ in range(_TANGENT_ROUNDS):
        outcome = _once(compiled, solver, request, number, None)
        candidate = outcome.candidate
        if outcome.status is not Status.FAILED or candidate is None or candidate.fault:
            break
        if candidate.distance(candidate.upper, candidate.claimed) <= GAP / 10:
            break  # the solver is at fault, not the tangents
        request.progress(f"adding tangents, gap {candidate.gap:.1e}")
        # Tangents a distance h apart leave a gap of about h^2 / 32.
        spacing = min(spacing, 2 * np.sqrt(candidate.gap))
        added = tuple((candidate.decisions, shift) for shift in (-spacing, 0.0, spacing))
        mode = replace(compiled.mode, tangents=compiled.mode.tangents + added)
        compiled = assemble(compiled.instance, mode, compiled.gathered)
    return outcome
