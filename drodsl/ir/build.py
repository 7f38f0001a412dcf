"""Makes every operation's node. The checker adds its errors and limits on top of `make`."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.diagnostics import Span
from drodsl.base.provenance import Provenance, combined, provenance_of, raised
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.atoms import SQUARE
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Model, SecondStage, Variable

Substitution = Callable[[ex.Expr], ex.Expr]


def constant(value: ArrayLike, span: Span, provenance: Provenance = ()) -> ex.Constant:
    array = np.asarray(value, dtype=float)
    return ex.Constant(
        shape=array.shape, span=span, value=array, provenance=provenance or provenance_of(value)
    )


def make(kind: type[ex.Expr], args: Sequence[ex.Expr], span: Span | None = None, **fields: Any) -> ex.Expr:
    """The operation on arguments that fit. It computes nothing, so it also serves a model without data."""
    first = args[0].shape
    if kind is ex.Take:
        awaited = fields.pop("shape", ())  # counts only for an index that awaits the data
        shape = awaited if fields["index"] is None else fields["index"].shape
    elif kind is ex.Scatter:
        shape = fields.pop("shape")
    elif kind is ex.MatMul:
        shape = first[:-1] + args[1].shape[1:]
    elif kind in (ex.Sum, ex.Extreme) or (kind is ex.Apply and fields["atom"].reduces):
        shape = first[1:]
    else:
        common = shapes.common(arg.shape for arg in args)
        shape = (len(args), *common) if kind is ex.Stack else common
    return kind(shape=shape, span=span or args[0].span, args=tuple(args), **fields)


def plus(parts: Sequence[ex.Expr], span: Span | None = None) -> ex.Expr:
    """Like `add`, but it computes nothing."""
    return parts[0] if len(parts) == 1 else make(ex.Add, parts, span)


def folded(node: ex.Expr) -> ex.Expr:
    if node.uses or not node.args:
        return node
    return constant(Evaluator()(node).reshape(node.dims), node.span, folded_provenance(node))


def folded_provenance(node: ex.Expr) -> Provenance:
    """The params that the result of an operation on constants is made of."""
    args = [arg for arg in node.args if isinstance(arg, ex.Constant)]
    found = [arg.provenance for arg in args]
    if not any(found):
        return ()
    match node:
        case ex.Multiply() | ex.MatMul():
            return combined(sum(found, ()))
        case ex.Add(shape=()):
            return provenance_of(reduce(operator.add, (arg.number for arg in args)))
        case ex.Add() | ex.Stack() | ex.Take() | ex.Scatter() | ex.Sum() if len(set(found)) == 1:
            return found[0]
        case ex.Apply() if node.atom == SQUARE:
            return raised(found[0], 2)
    return ()


def add(*parts: ex.Expr) -> ex.Expr:
    return folded(plus(parts))


def scale(factor: ArrayLike, node: ex.Expr) -> ex.Expr:
    return folded(make(ex.Multiply, (constant(factor, node.span), node)))


def times(factor: float, node: ex.Expr) -> ex.Expr:
    """Like `scale`, but it computes nothing."""
    return node if factor == 1 else make(ex.Multiply, (constant(factor, node.span), node))


def negated(node: ex.Expr) -> ex.Expr:
    """-node, which is u for -1 * u."""
    match node:
        case ex.Multiply(args=(ex.Constant(shape=()) as factor, inner)) if factor.number == -1:
            return inner
    return scale(-1, node)


def dot(left: ex.Expr, right: ex.Expr) -> ex.Expr:
    return folded(make(ex.MatMul, (left, right), right.span))


def take(node: ex.Expr, index: ArrayLike) -> ex.Expr:
    return folded(make(ex.Take, [node], index=np.asarray(index, dtype=np.intp)))


def flat(node: ex.Expr) -> ex.Expr:
    return node if len(node.shape) == 1 else take(node, np.arange(math.prod(node.dims)))


def stack(parts: list[ex.Expr]) -> ex.Expr:
    return folded(make(ex.Stack, parts))


def total(node: ex.Expr) -> ex.Expr:
    """The sum along axis 0."""
    return folded(make(ex.Sum, [node]))


def largest(node: ex.Expr) -> ex.Expr:
    """The maximum along axis 0."""
    return total(node) if node.dims[0] == 1 else folded(make(ex.Extreme, [node], sign=1))


def decision(variable: Variable) -> ex.Decision:
    return ex.Decision(shape=variable.shape, span=variable.span, name=variable.name)


def substitution(replacement: Callable[[ex.Expr], ex.Expr | None]) -> Substitution:
    """Replaces nodes from the top down. What is shared stays shared, over all its calls."""

    @cache
    def visit(node: ex.Expr) -> ex.Expr:
        if (found := replacement(node)) is not None:
            return found
        args = tuple(map(visit, node.args))
        return node if args == node.args else folded(replace(node, args=args))

    return visit


def mapped(model: Model, visit: Substitution, in_reports: bool = True) -> Model:
    """The model with `visit` applied to the objective, the first stage's constraints and the reports."""
    objective = model.objective
    return replace(
        model,
        objective=objective and replace(objective, expression=visit(objective.expression)),
        constraints=tuple(replace(c, violation=visit(c.violation)) for c in model.constraints),
        reports={name: visit(value) for name, value in model.reports.items()}
        if in_reports
        else model.reports,
    )


def mapped_in_both_stages(model: Model, visit: Substitution) -> Model:
    """As `mapped`, and also applied to the constraints of the recourse decisions."""
    model = mapped(model, visit)
    if not (later := model.second_stage):
        return model
    constraints = tuple(replace(c, violation=visit(c.violation)) for c in later.constraints)
    return replace(model, second_stage=replace(later, constraints=constraints))


def replaced(model: Model, new: Mapping[ex.Expr, ex.Expr]) -> Model:
    """The model with those nodes replaced in the objective and the constraints."""
    return mapped(model, substitution(new.get), in_reports=False)


def free_names(model: Model, stem: str) -> Iterator[str]:
    stages: list[Model | SecondStage] = [model, model.second_stage or model]
    taken = {v.name for each in stages for v in each.variables} | {
        c.name for each in stages for c in each.constraints
    }
    names = (stem if k == 1 else f"{stem}_{k}" for k in count(1))
    return (name for name in names if name not in taken)
