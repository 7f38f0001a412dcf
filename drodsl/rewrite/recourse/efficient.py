"""Makes the actions of an extensive form as good as they can be where its optimum leaves them open.

The optimum does not depend on a sample that lies below a CVaR's threshold, or that the worst case gives no
weight, so a solver returns any action there. A second solve keeps the first stage, lets no sample add more to
any measure, and lowers the plain mean of the costs.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import SOLVER_FEASIBILITY, SOLVER_GAP
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Constraint, Model, Objective
from drodsl.ir.rewrite import nodes
from drodsl.rewrite.recourse.costs import Cost, costs_of, distinct, has_one_cost
from drodsl.rewrite.recourse.extensive import Extensive, solved, with_first_stage_at
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues


def made_efficient(form: Extensive, outcome: Outcome, request: Request) -> Outcome:
    """The outcome with better actions, if they pass the same check as the solver's."""
    model, candidate, decisions = form.source.model, outcome.candidate, outcome.decisions
    costs = costs_of(model)
    if candidate is None or decisions is None or request.is_late or _counts_every_sample(model, costs):
        return outcome
    means = [form.unroller.mean(build.flat(cost.loss)) for cost in distinct(costs) if cost.sign]
    if not means:
        return outcome
    values = RiskValues(form.instance)
    is_separable = has_one_cost(model) and len(form.views.columns) == 1 and not costs[0].is_event
    caps = [] if is_separable else [_cap(form, cost, values, decisions) for cost in costs]
    second = replace(
        form.instance.model,
        variables=(*with_first_stage_at(model, decisions), *form.variables),
        objective=Objective(build.add(*map(build.total, means)), 1),
        constraints=(*form.constraints, *filter(None, caps)),
        reports={},
    )
    found = solved(replace(form.instance, model=second), request).decisions
    if found is None:
        return outcome
    moved = replace(candidate, moved={**decisions, **{v.name: found[v.name] for v in form.variables}})
    if moved.fault or (
        moved.upper > candidate.upper and moved.distance(moved.upper, candidate.upper) > SOLVER_GAP
    ):
        return outcome
    return replace(outcome, candidate=moved, decisions=moved.decisions)


def _counts_every_sample(model: Model, costs: list[Cost]) -> bool:
    """Whether the objective has the plain mean of each cost."""
    wanted = set(nodes([model.objective.expression] if model.objective else []))
    means = [
        c for c in costs if c.risk in wanted and not c.risk.ambiguity and c.term.measure is ex.Measure.MEAN
    ]
    return len(distinct(means)) == len(distinct(costs))


def _cap(
    form: Extensive, cost: Cost, values: RiskValues, decisions: Mapping[str, Floats]
) -> Constraint | None:
    """No sample may add more to the measure than it does now."""
    by_sample = build.times(cost.sign or 1, form.unroller.by_sample(cost.operand))
    evaluate = Evaluator(decisions, risk=lambda risk: Evaluator()(values.folded(risk, decisions)))
    now = evaluate(by_sample)[..., 0]
    is_capped = np.ones(now.shape, dtype=bool)
    if cost.is_event:  # a sample that avoids it must go on doing so
        margins = evaluate.margins(by_sample).reshape(-1, now.shape[-1])
        is_capped &= (margins <= 0 if cost.term.strict else margins < 0).all(axis=0)
        now = 0 * now if cost.term.strict else now
    elif cost.term.threshold is not None and cost.sign > 0:
        now = np.maximum(now, decisions[cost.term.threshold.name])
    if cost.sign and not cost.is_event and (cost.risk.ambiguity or cost.term.threshold):
        now = now + SOLVER_FEASIBILITY * np.abs(now)  # such a measure is only checked to a solver's tolerance
    if not is_capped.any():
        return None
    excess = build.take(build.add(by_sample, build.constant(-now, by_sample.span)), np.flatnonzero(is_capped))
    return Constraint("no_worse", False, excess, not cost.sign, cost.operand.span)
