"""Recourse decisions that follow an affine rule in what they see.

A column here counts over the table's random values, and then on over its given values.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.ir import build, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.model import Constraint, Model, Variable
from drodsl.ir.set_options import Groups, Wasserstein
from drodsl.ir.sets import Ambiguity
from drodsl.ir.stages import holders, recourse_measures, stays_at_samples


@dataclass(frozen=True, eq=False)
class AffineRule:
    """Each entry is its intercept, plus a coefficient times the value of each column that it sees."""

    intercept: Floats  # in the decision's shape
    pairs: Ints  # two rows: a flat position in the decision, and a column
    coefficients: Floats  # one for each pair


AffineRules: TypeAlias = Mapping[str, AffineRule]  # by decision


def ruled(model: Model) -> tuple[Variable, ...]:
    """The decisions that are `affine` and, where a set moves the values, those that see only part of them."""
    if (later := model.second_stage) is None:
        return ()
    is_tree = not any(each.sight for each in later.variables) or stays_at_samples(model)
    return tuple(v for v in later.variables if v.is_affine or not (is_tree or _sees_all(model, v)))


def _sees_all(model: Model, variable: Variable) -> bool:
    if (sight := variable.sight) is None:
        return True
    assert model.second_stage is not None
    width = sum(shapes.size(value.shape) or math.inf for value in model.second_stage.values)
    return len(sight.random[0]) + len(sight.given[0]) == (shapes.size(variable.shape) or math.inf) * width


def reaching(ambiguity: Ambiguity) -> Ambiguity:
    """A set with the same outcomes: for `groups`, the one `within`, unless each group has its own."""
    if (groups := Groups.find(ambiguity)) is None or (within := groups.within) is None:
        return ambiguity
    ball = Wasserstein.find(within)
    has_statistics = ball is not None and (isinstance(ball.radius, ex.Expr) or ball.norm.image is not None)
    has_statistics |= within.support is not None and within.support.has_statistics
    return within if within.signature.moves_values and not has_statistics else ambiguity


def declared_columns(model: Model) -> dict[ex.Random | ex.Given, Ints]:
    """The columns of each declared value that a rule can see."""
    assert model.second_stage is not None
    values = [each for each in model.second_stage.values if isinstance(each, ex.Random | ex.Given)]
    width = sum(math.prod(each.dims) for each in values if isinstance(each, ex.Random))
    return {v: width * isinstance(v, ex.Given) + v.start + np.arange(math.prod(v.dims)) for v in values}


def rule_expression(
    model: Model, intercept: ex.Expr, pairs: Ints, coefficients: ex.Expr, centre: Floats | None = None
) -> ex.Expr:
    """The intercept, plus each pair's coefficient times its column less the column's `centre`."""
    (entries, columns), parts = pairs, [intercept]
    for value, own in declared_columns(model).items():
        if (chosen := np.flatnonzero((own[0] <= columns) & (columns <= own[-1]))).size:
            seen = build.take(replace(value, span=intercept.span), columns[chosen] - own[0])
            if centre is not None:
                seen = build.add(seen, build.constant(-centre[columns[chosen]], seen.span))
            products = build.make(ex.Multiply, [build.take(coefficients, chosen), seen])
            parts.append(build.make(ex.Scatter, [products], index=entries[chosen], shape=intercept.shape))
    return build.add(*parts)


def rule_expressions(model: Model, rules: AffineRules) -> dict[str, ex.Expr]:
    """Each rule, as a function of the outcome alone."""
    spans = {v.name: v.span for v in (model.second_stage.variables if model.second_stage else ())}
    return {
        name: rule_expression(
            model,
            build.constant(rule.intercept, spans[name]),
            rule.pairs,
            build.constant(rule.coefficients, spans[name]),
        )
        for name, rule in rules.items()
    }


def putting_in(rules: Mapping[str, ex.Expr]) -> build.Substitution:
    return build.substitution(lambda node: rules.get(node.name) if isinstance(node, ex.Recourse) else None)


def with_rules(model: Model, rules: Mapping[str, ex.Expr]) -> tuple[Model, dict[Constraint, Constraint]]:
    """The model with an expression in place of each of those decisions.

    The constraints that hold no other recourse decision are taken out, and returned by the written ones.
    They, and the decisions' bounds, are still to be imposed for every outcome.
    """
    later, visit = model.second_stage, putting_in(rules)
    assert later is not None
    rest = tuple(variable for variable in later.variables if variable.name not in rules)
    constraints = {each: replace(each, violation=visit(each.violation)) for each in later.constraints}
    holding = holders(each.violation for each in constraints.values())
    staying = tuple(each for each in constraints.values() if each.violation in holding)
    second_stage = replace(later, variables=rest, constraints=staying) if rest else None
    rewritten = replace(build.mapped(model, visit), second_stage=second_stage)
    if rest and not recourse_measures(rewritten):  # a measure must still say which outcomes count
        first, other = (
            visit(min(recourse_measures(model), key=lambda r: is_probability(r) or bool(r.shape))),
            rest[0],
        )
        leaf = ex.Recourse(shape=other.shape, span=other.span, name=other.name, table=later.table)
        operand = build.add(first.args[0], build.scale(0, build.take(leaf, 0)))
        rewritten = build.replaced(rewritten, {first: replace(first, args=(operand, *first.args[1:]))})
    return rewritten, {written: each for written, each in constraints.items() if each not in staying}


def bounds_of(variable: Variable, value: ex.Expr) -> list[Constraint]:
    """A decision's bounds, as constraints on that value."""
    found = []
    for sign, bound in ((-1, variable.lower), (1, variable.upper)):
        ends = np.broadcast_to(np.inf if bound is None else bound, variable.dims)
        if (finite := np.isfinite(ends)).any():
            own, axes = value, variable.axes
            if not finite.all():
                own, ends, axes = build.take(value, np.flatnonzero(finite)), ends[finite], ()
            violation = build.add(build.times(sign, own), build.constant(-sign * ends, variable.span))
            found.append(Constraint(variable.name, False, violation, False, variable.span, axes))
    return found
