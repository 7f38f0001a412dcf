"""Makes the actions of an extensive form as good as they can be where its optimum leaves them open.

The optimum does not depend on a sample that lies below a CVaR's threshold, or that the worst case gives no
weight, so a solver returns any action there. A second solve keeps the first stage, lets no sample add more to
any measure, and lowers the plain mean of the costs.

As constraints, those caps would leave the samples that are at their best no room at all, which solvers cannot
work in. So exceeding one has a price instead, and the answer is kept only if it passes the model's own check.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import SOLVER_GAP
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Constraint, Model, Objective
from drodsl.ir.rewrite import nodes
from drodsl.program.solver import Status
from drodsl.rewrite.recourse.costs import Cost, costs_of, distinct, has_one_cost
from drodsl.rewrite.recourse.extensive import Extensive, side_problem, with_first_stage_at
from drodsl.solve import choice, ties
from drodsl.solve.candidate import Candidate
from drodsl.solve.claims import screened
from drodsl.solve.evidence import Evidence
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues

_PRICES = (1e3, 1e6)  # of exceeding a cap, in units of the costs. The higher one is harder to solve
_LEFT_OPEN = (
    "the recourse at samples that the optimum does not depend on is feasible, but may not be their best; "
    "adding a small multiple of the cost's plain mean to the objective makes it so"
)


def made_efficient(form: Extensive, outcome: Outcome, request: Request) -> Outcome:
    """The outcome with better actions, if they are found."""
    model, candidate, decisions = form.source.model, outcome.candidate, outcome.decisions
    costs = costs_of(model)
    if candidate is None or decisions is None or not _leaves_actions_open(model, costs):
        return outcome
    means = [build.total(form.unroller.mean(build.flat(c.loss))) for c in distinct(costs) if c.sign]
    values = RiskValues(form.instance)
    now = Evaluator(decisions, risk=lambda risk: Evaluator()(values.folded(risk, decisions)))
    # With one cost and no tree, what is best for one sample takes nothing from another.
    capped = [] if has_one_cost(model) and len(form.views.columns) == 1 else costs
    excesses = [_excess(form, cost, now) for cost in capped if not cost.is_event]
    kept = [each for cost in costs if cost.is_event for each in _avoided(form, cost, now)]
    kept += [each for each in form.instance.model.constraints if _is_written_out(each)]
    variables = (*with_first_stage_at(model, decisions), *form.variables)
    second = replace(form.instance.model, variables=variables, constraints=tuple(kept), reports={})

    def checked(values: Mapping[str, Floats]) -> Candidate:
        return replace(candidate, moved=values)

    for price in _PRICES[: None if excesses else 1]:
        if request.is_late:
            break
        total = build.add(*means, *(build.scale(price, excess) for excess in excesses))
        second = replace(second, objective=Objective(total, 1))
        if (found := _suggested(replace(form.instance, model=second), request)) is None:
            break
        better = {**decisions, **{variable.name: found[variable.name] for variable in form.variables}}
        moved = checked(ties.without_noise(candidate.compiled, better, checked))
        worse = max(moved.upper, candidate.upper)
        if not moved.fault and moved.distance(worse, candidate.upper) <= SOLVER_GAP:
            return replace(outcome, candidate=moved, decisions=moved.decisions)
    return replace(outcome, messages=(*outcome.messages, _LEFT_OPEN))


def _suggested(instance: Instance, request: Request) -> Mapping[str, Floats] | None:
    """A solver's answer, made to meet the constraints. Nothing rests on its being optimal."""
    compiled, request = side_problem(instance, request)
    program = compiled.program
    solver = choice.named(request.solver, program) if request.solver else next(choice.automatic(program))
    settings = request.settings(0, compiled.scaled.objective_floor)
    claim = screened(program, partial(solver.solve, program, settings))
    if claim.status is not Status.OPTIMAL or claim.values is None:
        return None
    return Evidence().admit(Candidate(compiled, claim)).decisions


def _leaves_actions_open(model: Model, costs: list[Cost]) -> bool:
    """Whether the optimum may leave actions open. It does not if the objective has each plain mean."""
    wanted = set(nodes([model.objective.expression] if model.objective else []))
    means = [
        c for c in costs if c.risk in wanted and not c.risk.ambiguity and c.term.measure is ex.Measure.MEAN
    ]
    others = [cost for cost in costs if cost.sign and not (means and cost.is_event)]
    return len(distinct([*means, *others])) > len(distinct(means))


def _is_written_out(constraint: Constraint) -> bool:
    """Whether it holds for each outcome or has only plain means. Either is checked to round-off, so stays."""
    risks = (node for node in nodes([constraint.violation]) if isinstance(node, ex.Risk))
    return not any(ex.Uses.DECISION in risk.uses for risk in risks)


def _excess(form: Extensive, cost: Cost, now: Evaluator) -> ex.Expr:
    """The mean of what the samples add to the measure, beyond what they do now."""
    by_sample = build.times(cost.sign or 1, form.unroller.by_sample(cost.operand))
    caps = now(by_sample)[..., 0]
    if cost.term.threshold is not None and cost.sign > 0:
        caps = np.maximum(caps, now.decisions[cost.term.threshold.name])
    rise = build.flat(build.add(by_sample, build.constant(-caps, by_sample.span)))
    excess = build.largest(
        build.stack([rise, build.constant(0, rise.span) if cost.sign else build.scale(-1, rise)])
    )
    weights = np.broadcast_to(form.samples.weights[form.tree.rows], caps.shape).ravel()
    return build.total(build.scale(weights, excess))


def _avoided(form: Extensive, cost: Cost, now: Evaluator) -> list[Constraint]:
    """A sample that avoids the event must go on doing so."""
    by_sample, is_strict = form.unroller.by_sample(cost.operand), cost.term.strict
    margins = now.margins(by_sample).reshape(-1, form.tree.rows.size)
    avoids = (margins <= 0 if is_strict else margins < 0).all(axis=0)
    if not (chosen := np.flatnonzero(np.broadcast_to(avoids, margins.shape))).size:
        return []
    caps = build.constant(0 if is_strict else -margins.ravel()[chosen], by_sample.span)
    return [Constraint("avoided", False, build.add(build.take(by_sample, chosen), caps), False, caps.span)]
