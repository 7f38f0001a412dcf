"""What a model wants of its recourse decisions at each outcome."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from drodsl.base.diagnostics import DroError
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability, slopes
from drodsl.ir.model import Model
from drodsl.ir.rewrite import optimised, same
from drodsl.ir.stages import first_nonlinear, holders, stays_at_samples

_FEW_ENTRIES = 1000  # finding the standard form takes time in the square of their number


class DifferentCosts(DroError):
    """No one cost stands for all the measures of recourse decisions, so there is no standard form."""


@dataclass(frozen=True, eq=False)
class Cost:
    """One term of a measure of recourse decisions."""

    risk: ex.Risk
    term: ex.RiskTerm
    operand: ex.Expr
    sign: int  # 1 if the model wants the operand low, -1 if high, and 0 if it depends on the other samples

    @property
    def is_event(self) -> bool:
        return self.term.measure is ex.Measure.PROBABILITY

    @property
    def loss(self) -> ex.Expr:
        """Something to keep low. For an event it is how far a sample is from avoiding it."""
        if not self.is_event:
            return build.times(self.sign, self.operand)
        margin = build.largest(build.flat(self.operand))
        return build.largest(build.stack([margin, build.constant(0, margin.span)]))


def polarities(model: Model) -> dict[ex.Risk, int]:
    """Maps each measure of recourse decisions to 1 if the model wants it low, -1 if high, or else to 0."""
    holding, found = holders(optimised(model)), dict[ex.Risk, int]()
    signs = [model.objective.sense] if model.objective else []
    signs += [int(not constraint.is_equality) for constraint in model.constraints]
    pending, seen = list(zip(optimised(model), signs, strict=True))[::-1], set()
    while pending:
        node, polarity = pair = pending.pop()
        if node not in holding or pair in seen:
            continue
        seen.add(pair)
        if isinstance(node, ex.Risk):
            found[node] = polarity if found.get(node, polarity) == polarity else 0
        else:
            pairs = zip(node.args, slopes(node), strict=True)
            pending += [(arg, polarity * (slope or 0)) for arg, slope in pairs][::-1]
    return found


def costs_of(model: Model) -> list[Cost]:
    holding = holders(optimised(model))
    return [
        Cost(risk, term, operand, polarity * int(np.sign(term.weight)))
        for risk, polarity in polarities(model).items()
        for term, operand in zip(risk.terms, risk.args, strict=True)
        if operand in holding and term.weight
    ]


def distinct(costs: list[Cost]) -> list[Cost]:
    kept: list[Cost] = []
    for cost in costs:
        alike = (each for each in kept if (each.sign, each.is_event) == (cost.sign, cost.is_event))
        if not any(same(each.operand, cost.operand) for each in alike):
            kept.append(cost)
    return kept


def has_one_cost(model: Model) -> bool:
    """Whether an action that is best at an outcome is best for the model, whatever happens at others."""
    costs = distinct(costs_of(model))
    return len(costs) <= 1 and all(cost.sign and cost.loss.dims in ((), (1,)) for cost in costs)


def may_be_standard(model: Model) -> bool:
    """Whether to try the standard form. It is the only one where a set moves the outcomes."""
    later, risks = model.second_stage, polarities(model)
    assert later is not None
    if not stays_at_samples(model):
        return True
    roots = [*(constraint.violation for constraint in later.constraints), *(a for r in risks for a in r.args)]
    return (
        0 < sum(math.prod(variable.dims) for variable in later.variables) <= _FEW_ENTRIES
        and not any(variable.sight for variable in later.variables)
        and all(sign and not risk.shape and not is_probability(risk) for risk, sign in risks.items())
        and (len(risks) == 1 or not any(risk.ambiguity for risk in risks))
        and first_nonlinear(roots, holders(roots)) is None
    )
