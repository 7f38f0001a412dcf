"""Column-and-constraint generation, after Zeng and Zhao (2013), where each sample has many corners.

The model with a few corners for each sample is a relaxation. At its decisions every corner is evaluated, and
each sample gains the one that pays best. Once none adds to the worst case, those decisions are optimal.
At a limit, the best decisions so far are returned with their value over all corners.
"""

import math
from dataclasses import replace

import numpy as np

from drodsl.base import clock
from drodsl.base.arrays import Floats, Ints, Value
from drodsl.base.clock import OutOfTimeError
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.program.solver import Status
from drodsl.rewrite.constants import Constants
from drodsl.rewrite.recourse.bound import relaxation
from drodsl.rewrite.recourse.finite_supports import is_restricted
from drodsl.rewrite.recourse.restate import Restated
from drodsl.solve import diagnosis
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker
from drodsl.verify.finite_supports import FiniteSupport, best_price, highest_mean, losses

# The corners of one sample, and the decisions in all copies. Such a program is quicker to solve whole.
_FEW_CORNERS, _FEW_DECISIONS = 8, 20_000
_LATE = ("the time limit was reached",)


def generated(restated: Restated, request: Request) -> Outcome | None:
    """The outcome of the last relaxation, which is that of the model. None if it is better solved whole."""
    whole = restated.corners
    if whole is None or whole.points.shape[1] <= _FEW_CORNERS:
        return None
    if whole.points[..., 0].size * restated.stage.cost.size <= _FEW_DECISIONS:
        return None
    source = replace(restated.source, model=restated.valued)
    weights = whole.weights(source.samples(restated.risk.table))
    chosen = np.zeros((weights.size, 1), np.intp)
    best, lower, is_proved = Outcome(Status.LIMIT, "none", _LATE), -math.inf, False
    while not request.is_late:
        try:
            relaxed = Constants.apply(relaxation(restated, _only(whole, chosen)).instance, generic=False)
        except OutOfTimeError:
            break
        outcome = diagnosis.solve(
            assemble(relaxed.instance, Mode()), replace(request, start=None), None, False
        )
        if outcome.status is Status.INFEASIBLE:
            return outcome
        if not (outcome.status.is_solved or outcome.status is Status.LIMIT):
            return None
        if outcome.is_exact and outcome.lower is not None and outcome.lower > lower:
            lower, is_proved = outcome.lower, outcome.is_proved
        if outcome.status is Status.LIMIT and best.decisions is None:
            best = Outcome(Status.LIMIT, outcome.solver, outcome.messages)
        if outcome.candidate is None or outcome.decisions is None:
            if outcome.status is Status.LIMIT:
                break
            return None
        try:
            values = losses(
                Case(source, restated.risk, outcome.decisions), whole, clock.seconds_for_a_check()
            )
        except TimeoutError:
            break
        more = None if outcome.status is Status.LIMIT else _with_best(whole, chosen, values, weights)
        if more is None and outcome.status.is_solved:
            return outcome
        upper = _cost(outcome.candidate, highest_mean(whole, values, weights))
        if upper < (math.inf if best.upper is None else best.upper):
            messages = outcome.messages if more is None else _LATE
            best = replace(outcome, status=Status.LIMIT, messages=messages, upper=upper)
        if more is None:
            break
        chosen = more
        request.progress(f"up to {chosen.shape[1]} corners for each sample")
    if best.candidate is None:
        return best
    found = Outcome.at(best.candidate, Status.LIMIT, best.solver, best.messages, lower, is_proved, best.upper)
    return replace(found, candidate=None)  # its multipliers are those of a relaxation


def _cost(candidate: Candidate, worst: float) -> float:
    """The objective at its decisions, given the worst case over all corners; inf if they are infeasible."""

    def upper_bound(case: Case) -> Value:
        return (
            worst
            if is_restricted(case.risk)
            else (case.risk.direction or 1) * candidate.checker.evaluate(case.risk)
        )

    checker = Checker(candidate.compiled.instance, candidate.decisions, upper_bound)
    is_feasible = math.isfinite(worst) and all(map(checker.holds, checker.instance.model.constraints))
    return checker.cost() if is_feasible else math.inf


def _only(whole: FiniteSupport, chosen: Ints) -> FiniteSupport:
    costs = None if whole.transport_costs is None else np.take_along_axis(whole.transport_costs, chosen, 1)
    return replace(
        whole, points=np.take_along_axis(whole.points, chosen[..., None], 1), transport_costs=costs
    )


def _with_best(whole: FiniteSupport, chosen: Ints, values: Floats, weights: Floats) -> Ints | None:
    """Each sample's corners, padded with its first. None if those that it has reach the worst case."""
    rows, costs = np.arange(len(chosen))[:, None], whole.transport_costs
    known, is_finite = values[rows, chosen], np.isfinite(values)
    tolerance = SOLVER_FEASIBILITY * float(weights @ np.abs(known).max(axis=1))
    values, found = np.where(is_finite, values, np.inf), []
    # The relaxation's own price tells whether it is exact, and the true price shows where to go.
    own = best_price(_only(whole, chosen), known, weights)
    for price in (own, best_price(whole, values, weights)) if is_finite.all() else (0.0,):
        net = values if costs is None else values - price * costs
        gains = net.max(axis=1) - net[rows, chosen].max(axis=1)
        found.append(np.where(gains > tolerance, net.argmax(axis=1), 0))
    if not found[0].any():
        return None
    is_kept = np.zeros(values.shape, dtype=bool)
    is_kept[rows, np.c_[chosen, found[-1] if found[-1].any() else found[0]]] = True
    order = np.argsort(~is_kept, axis=1, kind="stable")[:, : is_kept.sum(axis=1).max()]
    return np.where(is_kept[rows, order], order, 0)
