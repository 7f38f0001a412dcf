"""How a plan fares under a model: its cost with the best recourse, and the constraints that it breaks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from drodsl.api.comparison.commitment import Commitment
from drodsl.api.comparison.record import Accuracy, Breach, Standing
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import GAP
from drodsl.compile.pieces import TooManyPiecesError
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Constraint, Objective, Variable
from drodsl.ir.named import entry_texts
from drodsl.ir.rewrite import entries_of
from drodsl.ir.stages import holders
from drodsl.ir.vector_risks import entry_by_entry
from drodsl.program.program import Size
from drodsl.program.solver import Status
from drodsl.rewrite.driver import Driver
from drodsl.rewrite.policies import each_sample
from drodsl.rewrite.recourse.taken import NoRecourse
from drodsl.solve.answer import Answer
from drodsl.solve.request import Request
from drodsl.solve.risk_values import InfiniteWorstCaseError, RiskValues
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker

LATE = "the time limit was reached"


def answer_to(instance: Instance, request: Request) -> Answer:
    if request.is_late:
        return Answer(Status.LIMIT, "none", Size(0, 0, 0), (LATE,), False)
    answer = Driver(instance)._answer(request, None)[0]
    return replace(answer, messages=tuple(each for each in answer.messages if each not in instance.notes))


def why_unsolved(answer: Answer) -> str:
    said = "; ".join(answer.messages)
    return f"the status is `{answer.status}`" + f": {said}" * bool(said)


def standing_of(answer: Answer, instance: Instance) -> Standing:
    """The standing of an answer's own plan, under the model that was solved."""
    model, ends = instance.model, answer.certificate
    if ends is None:
        return Standing(reason=why_unsolved(answer))
    if model.objective is None:
        return Standing(holds=True)
    if answer.exact and (answer.status is Status.OPTIMAL or model.second_stage is None):
        return Standing(answer.objective, holds=True)
    is_guaranteed = (ends.upper if model.objective.sense > 0 else ends.lower) is not None
    return Standing(answer.objective, Accuracy.BOUND if is_guaranteed else Accuracy.ESTIMATE, True)


def judged(plan: Commitment, instance: Instance, request: Request) -> Standing:
    try:
        if request.is_late:
            return Standing(reason=LATE)
        return _judged(plan.imposed(instance), plan.variables, request)
    except DroError as failure:
        return Standing(reason=failure.diagnostics[0].message)


def _judged(instance: Instance, decisions: Mapping[str, Floats], request: Request) -> Standing:
    """What holds no recourse decision is evaluated. The rest is a smaller model, which is solved."""
    instance = replace(instance, model=entry_by_entry(instance.model))
    model, objective = instance.model, instance.model.objective
    holding = holders(constraint.violation for constraint in model.constraints)
    settled = [constraint for constraint in model.constraints if constraint.violation not in holding]
    breaches = _merged(_breach(instance, decisions, constraint, request) for constraint in settled)
    if model.second_stage is not None:
        rest = replace(model, constraints=tuple(c for c in model.constraints if c.violation in holding))
        found = _with_best_recourse(replace(instance, model=rest), request)
    elif objective is not None:
        values = _Values(instance, decisions, request)
        cost = objective.sense * values.checker.cost() + 0.0
        reason = (
            None
            if math.isfinite(cost)
            else f"the objective is {'undefined' if math.isnan(cost) else 'infinite'}"
        )
        found = Standing(None if math.isnan(cost) else cost, values.accuracy, True, reason=reason)
    else:
        found = Standing(holds=True)
    if not breaches:
        return found
    is_sure = found.holds is False or any(each.accuracy is Accuracy.EXACT for each in breaches.values())
    return replace(found, holds=False if is_sure else None, breaches={**breaches, **found.breaches})


class _Values:
    """Expressions at fixed decisions, with each worst case solved and checked."""

    def __init__(self, instance: Instance, decisions: Mapping[str, Floats], request: Request) -> None:
        self._risks, self._is_bound = RiskValues(instance, request), False
        self.checker = Checker(instance, decisions, self._highest)

    def _highest(self, case: Case) -> Floats:
        if each_sample.is_worst_row(case.risk):
            return each_sample.upper_bound(case, None)
        try:
            found = self._risks.folded(case.risk, case.decisions)
        except InfiniteWorstCaseError:
            return np.full(case.risk.dims, np.inf)
        except TooManyPiecesError:
            entries = (entries_of(case.risk, k) for k in range(math.prod(case.risk.dims)))
            return np.array([self._safely(case.instance, entry) for entry in entries]).reshape(case.risk.dims)
        assert isinstance(found, ex.Constant)
        return np.asarray((case.risk.direction or 1) * np.asarray(found.value))

    def _safely(self, instance: Instance, risk: ex.Risk) -> float:
        """A long sum has its safe form only within a model. There the decisions are fixed by their bounds."""
        model = replace(
            instance.model, objective=Objective(risk, risk.direction), constraints=(), second_stage=None
        )
        answer = answer_to(replace(instance, model=model), self._risks.request)
        if answer.objective is None:
            raise error("unsettled", why_unsolved(answer))
        self._is_bound |= answer.bounds is not None
        return risk.direction * answer.objective

    @property
    def accuracy(self) -> Accuracy:
        if self._risks.draws:
            return Accuracy.ESTIMATE
        return Accuracy.BOUND if self._is_bound or self._risks.caveats else Accuracy.EXACT


def _breach(
    instance: Instance, decisions: Mapping[str, Floats], constraint: Constraint, request: Request
) -> tuple[str, Breach] | None:
    """How a constraint is broken, if by more than a solve's precision. No worst case is known better."""
    values = _Values(instance, decisions, request)
    excess = np.nan_to_num(values.checker.violation(constraint), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    if (excess <= 0).all() or not (
        is_broken := excess > GAP * values.checker.terms(constraint.violation)
    ).any():
        return None
    worst = int(np.argmax(np.where(is_broken, excess, 0)))
    dims, entry = constraint.violation.dims, None
    if dims and len(constraint.axes) == len(dims) and math.isfinite(excess[worst]):
        entry = entry_texts(constraint.axes, dims, [worst])[0]
    return constraint.name, Breach(float(excess[worst]), entry, values.accuracy)


def _merged(found: Iterable[tuple[str, Breach] | None]) -> dict[str, Breach]:
    """The largest breach of each name, since a chain or an equation is several constraints."""
    return dict(sorted(filter(None, found), key=lambda pair: pair[1].excess))


def _with_best_recourse(instance: Instance, request: Request) -> Standing:
    try:
        answer = answer_to(instance, request)
    except NoRecourse as failure:
        return Standing(holds=False, reason=failure.diagnostics[0].message)
    if answer.status is not Status.INFEASIBLE:
        return standing_of(answer, instance)
    breaches = _merged(_least_breach(instance, each, request) for each in instance.model.constraints)
    if breaches:
        return Standing(holds=False, breaches=breaches)
    return Standing(holds=False, reason="; ".join(answer.messages) or "no recourse is feasible")


def _least_breach(instance: Instance, constraint: Constraint, request: Request) -> tuple[str, Breach] | None:
    """By how much a constraint on a measure of recourse is missed, by the recourse that suits it best."""
    model = instance.model
    excess = Variable(next(build.free_names(model, "excess")), (), constraint.span, np.zeros(()))
    sides = [constraint.violation, build.times(-1, constraint.violation)][: 1 + constraint.is_equality]
    loosened = (build.plus([side, build.times(-1, build.decision(excess))]) for side in sides)
    model = replace(
        model,
        variables=(*model.variables, excess),
        objective=Objective(build.decision(excess), 1),
        constraints=tuple(replace(constraint, violation=each, is_equality=False) for each in loosened),
    )
    try:
        answer = answer_to(replace(instance, model=model), request)
    except DroError:  # the conflict that the solve found is shown instead
        return None
    ends = answer.certificate
    if answer.objective is None or ends is None or ends.lower is None or ends.lower <= 0:
        return None
    return constraint.name, Breach(answer.objective, None, standing_of(answer, instance).accuracy)
