"""Puts the answer to a rewritten model in the terms of the two-stage one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.ir.stages import stays_at_samples
from drodsl.program.solver import Status
from drodsl.rewrite.bracket import NOTHING_LOST, Wording, bracketed
from drodsl.rewrite.recourse import bound, duals, finite_supports
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.recourse.best import Best
from drodsl.rewrite.recourse.conflicts import explain
from drodsl.rewrite.recourse.restate import Form, Restated
from drodsl.rewrite.step import Run
from drodsl.solve.answer import Answer, WorstCases, declared_values
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.risk_names import named_risks
from drodsl.solve.worst_case import WorstCase, described, find_worst_case, worst_case_at
from drodsl.verify.case import Case

_APPROXIMATE = (
    "the second stage is too large to state exactly, so the decisions were chosen as if the recourse "
    "followed affine rules; the best recourse can only do better"
)
_UNDER_RULES = (
    "the second stage is too large to state exactly, so the recourse was restricted to affine rules; fewer "
    "recourse decisions, or a box with few sides as the support, avoid that"
)
_WORDING = Wording(
    _APPROXIMATE,
    f"the recourse followed affine rules, and {NOTHING_LOST}",
    "the value under affine rules lies below a bound on that of any recourse",
)


def two_stage_answer(restated: Restated, answer: Answer, run: Run) -> Answer:
    request, outcome, model = run.request, run.outcome, restated.source.model
    if outcome.decisions is None:
        return _without_solution(restated, answer, run)
    answer = answer.without_additions(model, restated.model)
    finders = dict(answer.worst_cases.finders)
    if restated.corners is not None and outcome.candidate is not None:  # it may hold only some of them
        solved, kept = outcome.candidate.compiled, replace(outcome, candidate=outcome.candidate.plain())
        for risk in filter(finite_supports.is_restricted, solved.duals):
            decisions = declared_values(solved.instance.model, outcome.decisions)
            finders[_place(restated)] = partial(find_worst_case, solved.instance, risk, kept, decisions)
    best = Best(restated.chooser, outcome.decisions, restated.source.samples(restated.stage.table))
    answer = replace(
        answer,
        worst_cases=WorstCases(finders),
        actions=Actions(restated.source, best),
        taken=best.at_samples if restated.stage.table in restated.source.tables else None,
    )
    if restated.form is Form.COPIES and stays_at_samples(model):
        return replace(answer, sample_duals=duals.of_copies(restated.source, outcome))
    if restated.form.is_exact:
        return answer

    finite = None if request.is_late else bound.binding_points(restated, outcome, request)
    relaxed = None if finite is None else bound.relaxation(restated, finite)
    worst = partial(_worst_found, relaxed, outcome.decisions)
    answer = replace(answer, worst_cases=WorstCases({**finders, _place(restated): worst}))

    def relax(_: Candidate) -> Outcome | None:
        return None if relaxed is None else bound.solved(relaxed.instance, request)

    return bracketed(answer, run, model.objective, relax, _WORDING)


def _without_solution(restated: Restated, answer: Answer, run: Run) -> Answer:
    is_exact = restated.form.is_exact or answer.status is Status.UNBOUNDED
    if answer.status is Status.INFEASIBLE:
        # The conflict of another approximation is not one of the stages.
        if answer.exact and not run.is_edited and (found := explain(restated, run.request, answer.solver)):
            kept = [message for message in answer.messages if message not in run.outcome.messages]
            answer, is_exact = replace(answer, messages=(*kept, found[0])), found[1]
        answer = answer if is_exact else answer.saying(_UNDER_RULES)
    return replace(answer, exact=answer.exact and is_exact)


def _place(restated: Restated) -> str:
    """The name of the measure of recourse among the worst cases."""
    return next(name for name, risk in named_risks(restated.valued).items() if risk is restated.risk)


def _worst_found(relaxed: bound.Relaxation | None, decisions: Mapping[str, Floats]) -> WorstCase:
    """The worst case among the points at which the rules bind, with the best recourse at each."""
    if relaxed is None:
        raise error("unsettled", "the affine rules' multipliers gave no distribution in the set")
    if relaxed.member is not None:
        return described(Case(relaxed.instance, relaxed.risk, decisions), relaxed.member, None)
    return worst_case_at(relaxed.instance, relaxed.risk, declared_values(relaxed.instance.model, decisions))
