"""Makes expressions from others that are already checked."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, reduce
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.diagnostics import Span
from drodsl.base.provenance import Provenance, combined, provenance_of, raised
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import SQUARE
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Model, Variable

Substitution = Callable[[ex.Expr], ex.Expr]


def constant(value: ArrayLike, span: Span, provenance: Provenance = ()) -> ex.Constant:
    array = np.asarray(value, dtype=float)
    return ex.Constant(
        shape=array.shape, span=span, value=array, provenance=provenance or provenance_of(value)
    )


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
        case ex.Add() | ex.Stack() | ex.Take() | ex.Sum() if len(set(found)) == 1:
            return found[0]
        case ex.Apply() if node.atom == SQUARE:
            return raised(found[0], 2)
    return ()


def add(*parts: ex.Expr) -> ex.Expr:
    shape = np.broadcast_shapes(*(part.dims for part in parts))
    return parts[0] if len(parts) == 1 else folded(ex.Add(shape=shape, span=parts[0].span, args=parts))


def scale(factor: ArrayLike, node: ex.Expr) -> ex.Expr:
    weights = constant(factor, node.span)
    shape = np.broadcast_shapes(weights.dims, node.dims)
    return folded(ex.Multiply(shape=shape, span=node.span, args=(weights, node)))


def times(factor: float, node: ex.Expr) -> ex.Expr:
    """Unlike `scale` it computes nothing, so it also serves a model that has no data yet."""
    if factor == 1:
        return node
    return ex.Multiply(shape=node.shape, span=node.span, args=(constant(factor, node.span), node))


def dot(left: ex.Expr, right: ex.Expr) -> ex.Expr:
    return folded(ex.MatMul(shape=left.shape[:-1] + right.shape[1:], span=right.span, args=(left, right)))


def take(node: ex.Expr, index: ArrayLike) -> ex.Expr:
    positions = np.asarray(index, dtype=np.intp)
    return folded(ex.Take(shape=positions.shape, span=node.span, args=(node,), index=positions))


def flat(node: ex.Expr) -> ex.Expr:
    return node if len(node.shape) == 1 else take(node, np.arange(math.prod(node.dims)))


def stack(parts: list[ex.Expr]) -> ex.Expr:
    return folded(ex.Stack(shape=(len(parts), *parts[0].shape), span=parts[0].span, args=tuple(parts)))


def total(node: ex.Expr) -> ex.Expr:
    """Along axis 0, as is `largest`."""
    return folded(ex.Sum(shape=node.shape[1:], span=node.span, args=(node,)))


def largest(node: ex.Expr) -> ex.Expr:
    if node.dims[0] == 1:
        return total(node)
    return folded(ex.Extreme(shape=node.shape[1:], span=node.span, args=(node,), sign=1))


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


def replaced(model: Model, new: Mapping[ex.Expr, ex.Expr]) -> Model:
    """In the objective and the constraints."""
    visit, objective = substitution(new.get), model.objective
    return replace(
        model,
        objective=objective and replace(objective, expression=visit(objective.expression)),
        constraints=tuple(replace(c, violation=visit(c.violation)) for c in model.constraints),
    )


def free_names(model: Model, stem: str) -> Iterator[str]:
    taken = {each.name for each in model.variables} | {each.name for each in model.constraints}
    names = (stem if k == 1 else f"{stem}_{k}" for k in count(1))
    return (name for name in names if name not in taken)
