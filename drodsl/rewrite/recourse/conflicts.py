"""Says which constraints leave some outcome without recourse."""

from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.clock import OutOfTimeError
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Objective
from drodsl.ir.rewrite import highest_mean, price_of
from drodsl.ir.set_options import TransportBall
from drodsl.ir.stages import holders
from drodsl.program.solver import Status
from drodsl.rewrite.recourse import bound
from drodsl.rewrite.recourse.restate import UNMET, Form, Restated, restate
from drodsl.rewrite.recourse.taken import NoRecourse
from drodsl.solve.conflicts import cannot_hold, conflict
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request


def explain(restated: Restated, request: Request, claimant: str) -> tuple[str, bool] | None:
    """The reason, if one is found, and whether it holds for any recourse and not just for rules."""
    source, ambiguity = restated.source, restated.risk.ambiguity
    second = source.model.second_stage
    assert second is not None
    joined = replace(
        source,
        model=replace(
            source.model,
            variables=(*source.model.variables, *second.variables),
            constraints=(*source.model.constraints, *second.constraints),
        ),
    )
    # What fails at the samples fails for certain, and is the easiest to see.
    ball = TransportBall.find(ambiguity)
    has_samples = ambiguity is None or restated.form is Form.COPIES or ball is not None
    at_samples = has_samples and _feasible(restated, True, joined, request).status is Status.INFEASIBLE
    if not at_samples and _feasible(restated, False, joined, request).status is not Status.INFEASIBLE:
        return None
    if not (conditions := conflict(joined, request, claimant, partial(_feasible, restated, at_samples))):
        return None
    verdict = cannot_hold(conditions)
    later = {each.name for each in second.variables} | {each.name for each in second.constraints}
    if not any(condition.name in later for condition in conditions):
        return verdict, restated.form.is_exact or at_samples
    if at_samples or ambiguity is None:
        return f"some sample has no feasible recourse: {verdict} at every sample; {UNMET}", True
    where = f"at every outcome that `{ambiguity.name}` can reach"
    is_unlimited = ambiguity.support is None and not (ball and ball.order == np.inf)
    advice = f"without a `support` that is every value, so give it one, or {UNMET}" if is_unlimited else UNMET
    if restated.form.is_exact:
        return f"some outcome has no feasible recourse: {verdict} {where}; {advice}", True
    return f"under affine rules, {verdict} {where}, though other recourse might do; {advice}", False


def _feasible(restated: Restated, at_samples: bool, joined: Instance, request: Request) -> Outcome:
    """Solves the model with no objective, and with only the conditions that `joined` keeps."""
    try:
        again = restate(replace(joined, model=_apart(restated, joined.model)))
    except NoRecourse:
        return Outcome(Status.INFEASIBLE, "none")
    except OutOfTimeError:
        return Outcome(Status.LIMIT, "none")
    if at_samples and again.form is not Form.COPIES:
        return bound.solved(bound.relaxation(again, bound.samples_alone(again)).instance, request)
    return bound.solved(again.instance, request)


def _apart(restated: Restated, joined: Model) -> Model:
    second, risk = joined.second_stage, restated.risk
    assert second is not None
    names = {variable.name for variable in second.variables}
    first = tuple(c for c in joined.constraints if ex.Uses.RANDOM not in c.violation.uses)
    objective = None
    if not holders(c.violation for c in first):  # a measure must still say which outcomes count
        variable = second.variables[0]
        leaf = ex.Recourse(shape=variable.shape, span=variable.span, name=variable.name, table=second.table)
        measure = ex.Measure.POINT if risk.terms[0].measure is ex.Measure.POINT else ex.Measure.MEAN
        nothing = build.scale(0, build.take(leaf, 0))
        direction = int(risk.ambiguity is not None)
        plain = replace(risk, terms=(ex.RiskTerm(1.0, measure),), args=(nothing,), direction=direction)
        objective = Objective(plain if price_of(risk) is None else highest_mean(risk, nothing), 1)
    return replace(
        joined,
        objective=objective,
        variables=tuple(v for v in joined.variables if v.name not in names),
        constraints=first,
        second_stage=replace(
            second,
            variables=tuple(v for v in joined.variables if v.name in names),
            constraints=tuple(c for c in joined.constraints if ex.Uses.RANDOM in c.violation.uses),
        ),
    )
