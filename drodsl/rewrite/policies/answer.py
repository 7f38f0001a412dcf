"""Reads the rules off the answer to a rewritten model, checks them, and bounds what they lose."""

from dataclasses import replace
from functools import partial

from drodsl.base.phrases import listed
from drodsl.base.tolerances import GAP
from drodsl.ir.policies import AffineRules, rule_expressions
from drodsl.program.solver import Status
from drodsl.rewrite.policies.duals import duals_of_rows
from drodsl.rewrite.policies.following import RuleFollower
from drodsl.rewrite.policies.relaxation import relaxed_outcome
from drodsl.rewrite.policies.restate import Ruled
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.step import Run
from drodsl.solve.answer import Answer, WorstCases, certificate_of
from drodsl.solve.evidence import is_below
from drodsl.solve.outcome import Outcome
from drodsl.solve.risk_names import place_of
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
    declared = {variable.name for variable in source.model.variables}
    added = {c.name for c in restated.instance.model.constraints} - {c.name for c in source.model.constraints}
    finders = {name: find for name, find in answer.worst_cases.finders.items() if place_of(name) not in added}
    others = answer.actions.policy if isinstance(answer.actions, Actions) else None
    follower = RuleFollower(rule_expressions(source.model, rules), others)
    return replace(
        answer,
        variables={name: value for name, value in answer.variables.items() if name in declared},
        worst_cases=WorstCases(finders),
        affine_rules=rules,
        actions=Actions(source, follower),
        taken=partial(follower.taken, source.tables[table], answer.taken) if table in source.tables else None,
    )


def _safe(restated: Ruled) -> str:
    names = [f"`{name}`" for name in restated.restricted]
    return _SAFE.format(f"each of {listed(names)}" if names[1:] else names[0])


def _bracketed(restated: Ruled, answer: Answer, run: Run) -> Answer:
    """The rules' own bound says nothing of other policies."""
    outcome, objective = run.outcome, restated.source.model.objective
    may_lose = f"{_safe(restated)}; the best policy can only do better"
    if objective is None:
        return replace(answer, exact=False).saying(may_lose)
    assert answer.certificate is not None
    if (answer.certificate.upper if objective.sense > 0 else answer.certificate.lower) is None:
        return answer.unproved().saying(may_lose)  # another approximation has lost the guarantee
    known, candidate = replace(outcome, lower=None, gap=None), outcome.candidate
    if candidate and not run.is_edited:  # the relaxation knows of no change in Pyomo
        other = relaxed_outcome(restated.reach, candidate, answer.worst_cases, run.request)
        if other and other.is_exact and other.lower is not None:
            if is_below(candidate, other.lower):
                return Answer(Status.FAILED, answer.solver, answer.size, (_CONTRADICTED,), False)
            known = Outcome.at(candidate, outcome.status, "", (), other.lower, other.is_proved)
    certificate = certificate_of(known, objective.sense)
    # Bounds that meet also show that no approximation within the rules' own model has lost anything.
    if answer.status in (Status.OPTIMAL, Status.FEASIBLE) and known.gap is not None and known.gap <= GAP:
        message = f"{_safe(restated)}, and the bound from the other side shows that nothing was lost"
        return replace(answer, status=Status.OPTIMAL, exact=True, certificate=certificate).saying(message)
    return answer.unproved(certificate).saying(may_lose)


def _without_solution(restated: Ruled, answer: Answer, run: Run) -> Answer:
    if answer.status is not Status.INFEASIBLE:
        return replace(answer, exact=answer.exact and answer.status is Status.UNBOUNDED)
    other = None if run.is_edited else relaxed_outcome(restated.reach, None, {}, run.request)
    if other and other.is_exact and other.status is Status.INFEASIBLE:
        return replace(answer, exact=True, messages=(*restated.source.notes, _NO_POLICY))
    return replace(answer, exact=False).saying(_safe(restated))
