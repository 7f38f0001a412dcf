"""Puts the result of a rewritten model in the terms of the two-stage one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from drodsl.answer import named_risks
from drodsl.conic.solver import Status
from drodsl.diagnostics import error
from drodsl.recourse import bound
from drodsl.recourse.actions import Actions
from drodsl.recourse.conflicts import explain
from drodsl.recourse.restate import Restated
from drodsl.result import Bounds, Result, WorstCases
from drodsl.solving.request import Outcome, Request
from drodsl.solving.tolerances import GAP
from drodsl.worst_case import WorstCase, find_worst_case

_APPROXIMATE = (
    "the second stage is too large to state exactly, so the decisions were chosen as if the recourse "
    "followed affine rules; the best recourse can only do better"
)
_NOTHING_LOST = (
    "the recourse followed affine rules, and the bound from the other side shows that nothing was lost"
)


def two_stage_result(
    restated: Restated, result: Result, outcome: Outcome, request: Request, is_edited: bool
) -> Result:
    if outcome.decisions is None:
        return _without_solution(restated, result, outcome, request, is_edited)
    model = restated.source.model
    declared = {variable.name for variable in model.variables}
    added = {c.name for c in restated.model.constraints} - {c.name for c in model.constraints}
    finders: dict[str, Callable[[], WorstCase]] = {
        name: partial(result.worst_cases.__getitem__, name)
        for name in result.worst_cases
        if name.partition(" ")[0] not in added
    }
    result = replace(
        result,
        variables={name: value for name, value in result.variables.items() if name in declared},
        worst_cases=WorstCases(finders),
        actions=Actions(restated.source, restated.chooser, outcome.decisions),
    )
    if restated.form.is_exact:
        return result

    menu = None if request.is_late else bound.binding_points(restated, outcome, request)
    relaxed = None if menu is None else bound.relaxation(restated, menu)
    finders[_place(restated)] = partial(_worst_found, relaxed, outcome)
    result = replace(result, worst_cases=WorstCases(finders))
    # Lower and upper are those of sense * objective. Another approximation may have lost the upper one.
    sense, upper, lower = model.objective.sense if model.objective else 1, None, None
    safe_side = result.bounds and (result.bounds.upper if sense > 0 else result.bounds.lower)
    if model.objective and (result.exact or safe_side is not None):
        upper = outcome.upper
        if relaxed and not (is_edited or request.is_late):  # the relaxation knows of no change in Pyomo
            lower = relaxed.lower(request)
    if upper is not None and lower is not None:
        lower, candidate = min(lower, upper), outcome.candidate
        if result.exact and candidate and candidate.distance(upper, lower) <= GAP:
            return replace(result, messages=(*result.messages, _NOTHING_LOST))
    bounds = Bounds(*[None if end is None else sense * end + 0.0 for end in (lower, upper)][::sense])
    return replace(result, exact=False, bounds=bounds, messages=(*result.messages, _APPROXIMATE))


def _without_solution(
    restated: Restated, result: Result, outcome: Outcome, request: Request, is_edited: bool
) -> Result:
    is_exact = restated.form.is_exact or outcome.status is Status.UNBOUNDED
    messages = result.messages
    if (
        outcome.status is Status.INFEASIBLE
        and not is_edited
        and (found := explain(restated, request, outcome.solver))
    ):
        messages = (*(message for message in messages if message not in outcome.messages), found[0])
        is_exact = found[1]
    return replace(result, exact=result.exact and is_exact, messages=messages)


def _place(restated: Restated) -> str:
    """The name of the measure of recourse among the worst cases."""
    return next(name for name, risk in named_risks(restated.valued).items() if risk is restated.risk)


def _worst_found(relaxed: bound.Relaxation | None, outcome: Outcome) -> WorstCase:
    """Among the points at which the rules bind, with the best recourse at each."""
    if relaxed is None:
        raise error("unsettled", "the rules' multipliers gave no member of the set")
    assert outcome.decisions is not None
    declared = {v.name: outcome.decisions[v.name] for v in relaxed.instance.model.variables if not v.hidden}
    return find_worst_case(relaxed.instance, relaxed.risk, replace(outcome, candidate=None), declared)
