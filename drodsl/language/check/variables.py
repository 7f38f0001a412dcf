"""Declared shapes, and decisions with their bounds."""

from math import inf, nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.ir import shapes
from drodsl.ir.expressions import Constant, Decision, Shape
from drodsl.ir.model import Variable
from drodsl.language.check.expressions import Typer
from drodsl.language.check.faults import each, too_big
from drodsl.language.check.nodes import constant_of, length_of
from drodsl.language.syntax import tree

_SMALLER = "check the dimensions"


def declared_shape(typer: Typer, statement: tree.Shaped) -> Shape:
    def dimension(node: tree.Node) -> int | str:
        length = length_of(typer.value(node, typer.names.scope), node.span)
        if isinstance(length, int) and length > limits.DECLARED_ENTRIES:
            raise too_big("this dimension", length, "entries", limits.DECLARED_ENTRIES, node.span, _SMALLER)
        return length

    if len(statement.dimensions) > 2:
        message, help = "a value can have at most two dimensions", "use one matrix for each layer"
        raise error("shape", message, statement.dimensions[2].span, help=help)
    return tuple(each(dimension, statement.dimensions))


def variable(typer: Typer, statement: tree.Shaped, entries_before: int) -> tuple[Variable, Decision]:
    name, shape = statement.name.text, declared_shape(typer, statement)
    if (total := entries_before + (shapes.size(shape) or 0)) > limits.DECLARED_ENTRIES:
        raise too_big("the model", total, "decisions", limits.DECLARED_ENTRIES, statement.span, _SMALLER)
    bounds: dict[str, Constant | None] = {}
    for attribute in statement.attributes:
        word = attribute.word
        if word.text in bounds:
            raise error(
                "duplicate", f"`{word.text}` is given twice", attribute.span, help="remove one of them"
            )
        bounds[word.text] = (
            _bound(typer, attribute.bound, Decision(shape=shape, span=word.span, name=name))
            if attribute.bound
            else None
        )
    ends = bounds.get(">="), bounds.get("<=")
    lower, upper = (end.value if end else None for end in ends)
    low_is_open, high_is_open = (end is not None and end.value is None for end in ends)
    provenance = [end.provenance if end and "binary" not in bounds else () for end in ends]
    if "binary" in bounds:
        lower = np.asarray(np.maximum(0.0, -inf if lower is None else lower))
        upper = np.asarray(np.minimum(1.0, inf if upper is None else upper))
    lows, highs = np.asarray(-inf if lower is None else lower), np.asarray(inf if upper is None else upper)
    if bounds:
        n = typer.at(statement.span)
        n.require_room(n.common_shape((n.constant(lows), n.constant(highs))))
        if ((lows > highs) | (lows == inf) | (highs == -inf)).any():
            raise n.error(
                "value", f"no value of `{name}` meets its bounds", "`>=` gives the lower, and `<=` the upper"
            )
    extent = (nan if low_is_open else float(lows.min()), nan if high_is_open else float(highs.max()))
    is_integer = "integer" in bounds or "binary" in bounds
    declared = Variable(
        name,
        shape,
        statement.span,
        lower,
        upper,
        is_integer,
        is_var=statement.keyword.text == "var",
        provenance=(provenance[0], provenance[1]),
    )
    return declared, Decision(shape=shape, span=statement.span, name=name, bounds=extent)


def _bound(typer: Typer, node: tree.Node, decision: Decision) -> Constant:
    bound, shape = typer.ledger.paired(typer.value(node, typer.names.scope), decision), decision.shape
    if bound.uses:
        help = "write it as a constraint, in `subject to { ... }`"
        raise error("type", "a bound in a declaration must be a constant", node.span, help=help)
    joined = shapes.broadcast(shape, bound.shape)
    if joined is None or not shapes.same(joined, shape):
        message = f"the bound is {shapes.describe(bound.shape)}, but the decision is {shapes.describe(shape)}"
        raise error("shape", message, node.span, help="give one number, or one for each entry")
    return constant_of(bound, "a bound", node.span)
