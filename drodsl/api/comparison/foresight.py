"""Perfect information: one program in which every decision is taken once the sample is known.

The objective is f + sum_k c_k rho_k(a_k g), where f holds what stands outside the measures. Each measure
moves with a constant, so this is sum_k c_k rho_k(a_k (g + f / W)) for W = sum_k c_k a_k. If the c_k a_k
have one sign it is monotone in f + W g, and so is optimal where each sample takes its own optimum.
"""

from dataclasses import replace

import numpy as np

from drodsl.base.diagnostics import DroError, error
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Objective
from drodsl.ir.prediction import summands, unscaled
from drodsl.ir.rewrite import has_spread, nodes, same
from drodsl.ir.stages import first_nonlinear
from drodsl.rewrite.recourse.extensive import Extensive

_MEAN = ex.RiskTerm(1.0, ex.Measure.MEAN)


def with_foresight(instance: Instance) -> Instance:
    """The extensive form, of a model on its samples that has an objective and recourse decisions."""
    model, later = instance.model, instance.model.second_stage
    assert later is not None
    assert model.objective is not None
    for constraint in model.constraints:
        if _measures(constraint.violation):
            raise _no_own_optimum(f"the constraint `{constraint.name}` ties the samples together")
    if any(risk.table != later.table for risk in _measures(model.objective.expression)):
        raise _no_own_optimum("the objective measures decisions on several tables")
    first = {variable.name: variable for variable in model.variables if not variable.hidden}

    def waiting(node: ex.Expr) -> ex.Expr | None:
        if type(node) is not ex.Decision or node.name not in first:
            return None
        return ex.Recourse(
            shape=node.shape, span=node.span, name=node.name, bounds=node.bounds, table=later.table
        )

    visit = build.substitution(waiting)
    constraints = [replace(c, violation=visit(c.violation)) for c in model.all_constraints]
    variables = (*first.values(), *(replace(v, sight=None, is_affine=False) for v in later.variables))
    model = replace(
        model,
        variables=tuple(variable for variable in model.variables if variable.hidden),
        objective=Objective(visit(_within_measures(model, later.table)), model.objective.sense),
        constraints=(),
        second_stage=replace(later, variables=variables, constraints=tuple(constraints)),
    )
    return Extensive(replace(instance, model=model)).instance


def _no_own_optimum(reason: str) -> DroError:
    return error("compare", f"{reason}, so a sample has no optimum of its own")


def _measures(root: ex.Expr) -> list[ex.Risk]:
    return [node for node in nodes([root]) if isinstance(node, ex.Risk) and ex.Uses.DECISION in node.uses]


def _within_measures(model: Model, table: str) -> ex.Expr:
    """The objective, with no decision outside a measure."""
    assert model.objective is not None
    root = model.objective.expression
    risks = _measures(root)
    holding = {node for node in nodes([root], within_measures=False) if _measures(node)}
    is_nested = any(_measures(arg) for risk in risks for arg in risk.args)
    if any(map(has_spread, risks)):
        raise _no_own_optimum("a spread does not rise with each sample's cost")
    if is_nested or first_nonlinear([root], holding):
        raise _no_own_optimum("the objective is not a weighted sum of measures")
    if all(term.measure is ex.Measure.MEAN for risk in risks for term in risk.terms):
        operands: dict[ex.Expr, ex.Expr] = {risk: _weighted(risk) for risk in risks}
        inside = build.substitution(operands.get)(root)
        return ex.Risk(shape=(), span=root.span, args=(inside,), terms=(_MEAN,), table=table)

    parts = summands(root)
    measured = [(c, part) for c, part in parts if isinstance(part, ex.Risk) and part in holding]
    outside = [build.times(c, part) for c, part in parts if part not in holding]
    costs = [unscaled(arg) for _, risk in measured for arg in risk.args]
    weights = np.array([c * term.weight for c, risk in measured for term in risk.terms])
    weights = weights * [scale for scale, _ in costs]
    has_one_cost = all(same(costs[0][1], cost) for _, cost in costs[1:])
    if len(measured) + len(outside) < len(parts) or not has_one_cost:
        raise _no_own_optimum("the objective's measures are of different costs")
    if weights.min() < 0 < weights.max() or not weights.any():
        raise _no_own_optimum("the objective does not rise with each sample's cost")
    shift = build.plus([build.constant(0, root.span), *outside])

    def shifted(risk: ex.Risk) -> ex.Risk:
        args = (build.plus([arg, build.times(unscaled(arg)[0] / weights.sum(), shift)]) for arg in risk.args)
        return replace(risk, args=tuple(args))

    return build.plus([build.times(c, shifted(risk)) for c, risk in measured])


def _weighted(risk: ex.Risk) -> ex.Expr:
    return build.plus(
        [build.times(term.weight, arg) for term, arg in zip(risk.terms, risk.args, strict=True)]
    )
