"""Decisions with their bounds."""

from math import inf, nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.faults import too_big
from drodsl.ir import shapes
from drodsl.ir.expressions import Constant, Decision
from drodsl.ir.model import Variable
from drodsl.language.check.expressions import Typer
from drodsl.language.check.headers import Header
from drodsl.language.check.matching import conformed, loop_of
from drodsl.language.check.nodes import constant_of
from drodsl.language.check.sight import sight_of
from drodsl.language.syntax import tree


def variable(
    typer: Typer, statement: tree.Shaped, head: Header, entries_before: int, table: str | None
) -> tuple[Variable, Decision]:
    """`table` is the one whose outcome a recourse decision sees."""
    name = statement.name.text
    shape, axes = head.shape, head.axes if any(head.axes) else ()
    if (total := entries_before + (shapes.size(shape) or 0)) > limits.DECLARED_ENTRIES:
        help = "check the dimensions"
        raise too_big("the model", total, "decisions", limits.DECLARED_ENTRIES, statement.span, help)
    typer.ledger.work -= limits.WORK_PER_DECISION * (total - entries_before) * bool(axes)
    bounds: dict[str, Constant | None] = {}
    sight = None
    for attribute in statement.attributes:
        word = attribute.word
        if word.text in bounds:
            raise error(
                "duplicate", f"`{word.text}` is given twice", attribute.span, help="remove one of them"
            )
        if word.text in ("sees", "affine") and table is None:
            message = f"a `var` is chosen before any outcome, so it takes no `{word.text}`"
            raise error("recourse", message, attribute.span, help="declare it with `recourse`")
        if isinstance(attribute, tree.Sees) and table is not None:
            sight = sight_of(typer, attribute, head, table)
        mention = Decision(shape=shape, axes=axes, span=word.span, name=name)
        bounds[word.text] = _bound(typer, attribute.bound, head, mention) if attribute.bound else None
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
        axes=axes,
        sight=sight,
        is_affine="affine" in bounds,
        is_var=statement.keyword.text == "var",
        provenance=(provenance[0], provenance[1]),
    )
    return declared, Decision(shape=shape, axes=axes, span=statement.span, name=name, bounds=extent)


def _bound(typer: Typer, node: tree.Node, head: Header, decision: Decision) -> Constant:
    n, bound = typer.at(node.span), typer.value(node, head.scope)
    if bound.uses:
        help = "write it as a constraint, in `subject to { ... }`"
        raise error("type", "a bound in a declaration must be a constant", node.span, help=help)
    bound = head.over(n, bound) if loop_of(bound) else bound
    return constant_of(conformed(n, bound, decision, "the bound"), "a bound", node.span)
