"""Puts the result of a rewritten model in the terms of the two-stage one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from drodsl.api.result import Bounds, Result, WorstCases
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.program.solver import Status
from drodsl.rewrite.recourse import bound
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.recourse.conflicts import explain
from drodsl.rewrite.recourse.restate import Restated
from drodsl.solve.answer import certificate_of, named_risks, only_approximately
from drodsl.solve.evidence import is_below
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.worst_case import WorstCase, find_worst_case

_APPROXIMATE = (
    "the second stage is too large to state exactly, so the decisions were chosen as if the recourse "
    "followed affine rules; the best recourse can only do better"
)
_UNDER_RULES = (
    "the second stage is too large to state exactly, so the recourse was restricted to affine rules; fewer "
    "recourse decisions, or a box with few sides as the support, avoid that"
)
_CONTRADICTED = "the value under affine rules lies below a bound on that of any recourse"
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

    finite = None if request.is_late else bound.binding_points(restated, outcome, request)
    relaxed = None if finite is None else bound.relaxation(restated, finite)
    finders[_place(restated)] = partial(_worst_found, relaxed, outcome)
    result = replace(result, worst_cases=WorstCases(finders))
    # The rules' own bound says nothing of other recourse. Another approximation may have lost the upper one.
    sense, known = model.objective.sense if model.objective else 1, replace(outcome, lower=None, gap=None)
    assert result.certificate is not None
    is_safe = (result.certificate.upper if sense > 0 else result.certificate.lower) is not None
    if model.objective is None:
        return replace(
            result, exact=False, bounds=Bounds(None, None), messages=(*result.messages, _APPROXIMATE)
        )
    # The relaxation knows of no change in Pyomo.
    other = relaxed.solved(request) if is_safe and relaxed and not (is_edited or request.is_late) else None
    candidate = outcome.candidate
    if other and other.is_exact and other.lower is not None and candidate:
        if is_below(candidate, other.lower):
            return Result(Status.FAILED, result.solver, result.size, 0.0, (_CONTRADICTED,), False)
        known = Outcome.at(
            candidate, outcome.status, "", (), candidate.upper, other.lower, other.is_proved, True
        )
    certificate = certificate_of(known, sense) if is_safe else result.certificate
    if result.exact and result.status is Status.OPTIMAL and known.gap is not None and known.gap <= GAP:
        return replace(result, certificate=certificate, messages=(*result.messages, _NOTHING_LOST))
    return replace(
        result,
        status=Status.FEASIBLE if result.status is Status.OPTIMAL else result.status,
        exact=False,
        certificate=certificate,
        bounds=Bounds(certificate.lower, certificate.upper),
        messages=(*result.messages, _APPROXIMATE),
    )


def _without_solution(
    restated: Restated, result: Result, outcome: Outcome, request: Request, is_edited: bool
) -> Result:
    is_exact = restated.form.is_exact or outcome.status is Status.UNBOUNDED
    messages = result.messages
    if (
        result.status is Status.INFEASIBLE
        and not is_edited
        and (found := explain(restated, request, outcome.solver))
    ):
        messages = (*(message for message in messages if message not in outcome.messages), found[0])
        is_exact = found[1]
    result = replace(result, exact=result.exact and is_exact, messages=messages)
    return only_approximately(result, [] if is_exact else [_UNDER_RULES])


def _place(restated: Restated) -> str:
    """The name of the measure of recourse among the worst cases."""
    return next(name for name, risk in named_risks(restated.valued).items() if risk is restated.risk)


def _worst_found(relaxed: bound.Relaxation | None, outcome: Outcome) -> WorstCase:
    """Among the points at which the rules bind, with the best recourse at each."""
    if relaxed is None:
        raise error("unsettled", "the affine rules' multipliers gave no distribution in the set")
    assert outcome.decisions is not None
    declared = {v.name: outcome.decisions[v.name] for v in relaxed.instance.model.variables if not v.hidden}
    return find_worst_case(relaxed.instance, relaxed.risk, replace(outcome, candidate=None), declared)
