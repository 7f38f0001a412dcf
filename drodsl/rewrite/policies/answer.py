"""Reads the rules off the answer to a rewritten model, checks them, and bounds what they lose."""

from dataclasses import replace
from functools import partial

from drodsl.base.phrases import listed
from drodsl.ir.policies import AffineRules, rule_expressions
from drodsl.program.solver import Status
from drodsl.rewrite.bracket import NOTHING_LOST, Wording, bracketed
from drodsl.rewrite.policies.duals import duals_of_rows
from drodsl.rewrite.policies.following import RuleFollower
from drodsl.rewrite.policies.relaxation import relaxed_outcome
from drodsl.rewrite.policies.restate import Ruled
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.step import Run
from drodsl.solve.answer import Answer
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.verify import sight

_SAFE = "{} followed an affine rule in what it sees, since the set moves the values"
_NO_POLICY = (
    "no policy meets the constraints at every outcome, since none does on a few of them while each decision "
    "knows only what it sees; loosen them, or allow a shortfall at a cost"
)
_CONTRADICTED = "the value under affine rules lies below a bound on that of any policy"


def answer_with_rules(restated: Ruled, answer: Answer, run: Run) -> Answer:
    answer = replace(answer, messages=(*restated.remarks, *answer.messages))
    if (decisions := run.outcome.decisions) is None or answer.certificate is None:
        return _without_solution(restated, answer, run) if restated.restricted else answer
    reach, samples = restated.reach, restated.source.samples(restated.reach.table)
    rules = {each.decision.name: each.rule(decisions) for each in restated.unknowns}
    for each in restated.unknowns:
        rule = rules[each.decision.name]
        is_checked = sight.acts_alike(rule, each.optimised, decisions, samples, not reach.is_only_samples)
        if not is_checked or sight.looks_ahead(each.decision, rule, samples.random.shape[1]):
            message = f"the check could not confirm that `{each.decision.name}` uses only what it sees"
            return Answer(Status.FAILED, answer.solver, answer.size, (message,), False)
    duals = {**answer.duals, **dict(duals_of_rows(restated, run.outcome))}
    answer = _following(restated, rules, replace(answer, duals=duals))
    return _bracketed(restated, answer, run) if restated.restricted else answer


def _following(restated: Ruled, rules: AffineRules, answer: Answer) -> Answer:
    """The answer with the rules, and without what the rewrite added."""
    source, table = restated.source, restated.reach.table
    others = answer.actions.policy if isinstance(answer.actions, Actions) else None
    follower = RuleFollower(rule_expressions(source.model, rules), others)
    return replace(
        answer.without_additions(source.model, restated.instance.model),
        affine_rules=rules,
        actions=Actions(source, follower),
        taken=partial(follower.taken, source.tables[table], answer.taken) if table in source.tables else None,
    )


def _safe(restated: Ruled) -> str:
    names = [f"`{name}`" for name in restated.restricted]
    return _SAFE.format(f"each of {listed(names)}" if names[1:] else names[0])


def _bracketed(restated: Ruled, answer: Answer, run: Run) -> Answer:
    def relax(candidate: Candidate) -> Outcome | None:
        return relaxed_outcome(restated.reach, candidate, answer.worst_cases, run.request)

    safe = _safe(restated)
    wording = Wording(
        f"{safe}; the best policy can only do better", f"{safe}, and {NOTHING_LOST}", _CONTRADICTED
    )
    return bracketed(answer, run, restated.source.model.objective, relax, wording)


def _without_solution(restated: Ruled, answer: Answer, run: Run) -> Answer:
    if answer.status is not Status.INFEASIBLE:
        return replace(answer, exact=answer.exact and answer.status is Status.UNBOUNDED)
    other = None if run.is_edited else relaxed_outcome(restated.reach, None, {}, run.request)
    if other and other.is_exact and other.status is Status.INFEASIBLE:
        return replace(answer, exact=True, messages=(*restated.source.notes, _NO_POLICY))
    return replace(answer, exact=False).saying(_safe(restated))
