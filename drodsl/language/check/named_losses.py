"""The losses of a prediction: `zero_one`, `ordinal`, `costs` and `taxonomy`. Each is a matrix of costs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import Span, error, suggest
from drodsl.ir import shapes
from drodsl.ir.axes import Listed, axis_of
from drodsl.ir.criteria import Costs
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.expressions import Typer
from drodsl.language.check.judges import Judge
from drodsl.language.check.nodes import Classes, Nodes, constant_of, require_finite
from drodsl.language.syntax import tree

_KINDS = "use `zero_one`, `ordinal`, `costs(matrix)` or `taxonomy(...)`, or a function like `loss f(z) = ...`"
_ABSTAIN = "abstain"


class _Mention(NamedTuple):
    """A class as the model spells it, and the lists that hold it."""

    text: str
    number: float | None
    span: Span
    path: tuple[tree.Node, ...]


def _mentions(node: tree.Node, path: tuple[tree.Node, ...] = ()) -> Iterator[_Mention]:
    match node:
        case tree.String():
            yield _Mention(node.text, None, node.span, path)
        case tree.Number(value=value):
            yield _Mention(node.span.text, value, node.span, path)
        case tree.Negation(operand=tree.Number(value=value)):
            yield _Mention(node.span.text, -value, node.span, path)
        case tree.Row():
            yield from (_Mention(f"{value:.15g}", value, node.span, (*path, node)) for value in node.values)
        case tree.Array() if len(path) < limits.NESTING:
            for entry in node.entries:
                yield from _mentions(entry, (*path, node))
        case tree.Array():
            raise error("limit", f"these lists are nested more than {limits.NESTING} levels deep", node.span)
        case _:
            help = 'write it as the data does: text in quotes, as in "low", or a plain number'
            raise error("type", "a name from the data is needed here", node.span, help=help)


def _listed(nodes: Sequence[tree.Node], may_nest: bool = False) -> list[_Mention]:
    found: dict[object, _Mention] = {}
    for mention in (mention for node in nodes for mention in _mentions(node)):
        if len(mention.path) > 1 and not may_nest:
            raise error("type", "this list cannot hold lists", mention.path[1].span, help="list the names")
        if (
            found.setdefault(mention.text if mention.number is None else mention.number, mention)
            is not mention
        ):
            raise error("duplicate", f"`{mention.text}` is listed twice", mention.span, help="remove one")
    return list(found.values())


def _positions(mentions: Sequence[_Mention], classes: Classes, span: Span) -> Ints:
    """Where each class of the data is listed. The list may hold others, as a part of the data lacks some."""
    texts = {mention.text: at for at, mention in enumerate(mentions)}
    numbers = {mention.number: at for at, mention in enumerate(mentions) if mention.number is not None}

    def position(name: str) -> int:
        try:
            return texts[name] if name in texts else numbers.pop(float(name))
        except (KeyError, ValueError):
            spare = [text for text in texts if text not in (classes.names or ())]
            hint = suggest(name, spare).replace("did you mean", "is it misspelt as", 1)
            help = hint if hint.startswith("is it") else "list each class, spelt as in the data"
            message = f"the class `{name}` of column `{classes.column}` is not listed"
            raise error("classes", message, span, help=help) from None

    return np.array([position(name) for name in classes.names or ()], dtype=np.intp)


def _judge(name: str, costs: Callable[[Classes, int], Costs | None]) -> Judge:
    def criterion(_: Nodes, classes: Classes) -> Costs | None:
        return None if classes.names is None else costs(classes, len(classes.names))

    return Judge(name, criterion)


def _distances(places: Ints) -> Costs:
    ranks = places.astype(float)
    return Costs(np.abs(ranks[:, None] - ranks), ranks=ranks)


def _ordinal(_: Typer, name: str, call: tree.Call) -> Judge:
    given = Parameters("ordinal", ("order",), ("order",)).nodes(call)
    order = _listed([given["order"]])
    return _judge(name, lambda classes, _: _distances(_positions(order, classes, given["order"].span)))


def _taxonomy(_: Typer, name: str, call: tree.Call) -> Judge:
    if not call.arguments or any(argument.keyword for argument in call.arguments):
        help = 'write it like `taxonomy(["cat", "dog"], ["oak", ["rose", "tulip"]])`'
        raise error("argument", "`taxonomy` takes the branches of a tree", call.span, help=help)
    leaves = _listed([argument.value for argument in call.arguments], may_nest=True)

    def costs(classes: Classes, count: int) -> Costs:
        paths = [leaves[at].path for at in _positions(leaves, classes, call.span)]
        edges = 2 * (1 - np.eye(count))  # each class hangs from its list by an edge of its own
        for depth in range(max(map(len, paths))):
            branch = np.array([path[depth].span.start if depth < len(path) else -1 for path in paths])
            edges += (branch[:, None] != branch) * np.add.outer(branch >= 0, branch >= 0, dtype=float)
        return Costs(edges)

    return _judge(name, costs)


def _costs(typer: Typer, name: str, call: tree.Call) -> Judge:
    given = Parameters("costs", ("matrix",), ("matrix",), ("extra", "order")).nodes(call)
    span = given["matrix"].span
    matrix = constant_of(typer.value(given["matrix"], typer.names.scope), "the costs", span)
    require_finite(matrix, span)
    layout = "give a row for each prediction and a column for each class"
    if len(matrix.shape) != 2:
        raise error(
            "shape", f"the costs must be a matrix, not {shapes.describe(matrix.shape)}", span, help=layout
        )
    extra, order = (_listed([given[key]]) if key in given else None for key in ("extra", "order"))

    def costs(classes: Classes, count: int) -> Costs | None:
        if shapes.size(matrix.shape) is None:
            return None
        (rows, columns), listed = matrix.dims, len(order) if order else count
        if columns != listed:
            owner = "`order`" if order else f"column `{classes.column}`"
            message = f"the costs have {columns} columns, but {owner} has {listed} classes"
            raise error("shape", message, span, help=layout)
        spare = rows - listed
        names = [_ABSTAIN] if spare == 1 else [f"{_ABSTAIN}_{at + 1}" for at in range(spare)]
        names = [mention.text for mention in extra] if extra else names
        if len(names) not in (spare, rows):
            message = f"the costs have {rows} rows, for {listed} classes and {len(names)} names in `extra`"
            help = "give a row for each class and then one for each name, or name every row"
            raise error("shape", message, span, help=help)
        places = _positions(order, classes, given["order"].span) if order else np.arange(count)
        first = places if len(names) == spare else places[:0]
        if first.size and (taken := set(names) & set(classes.names or ())):
            message = f"`{min(taken)}` names both a class and an extra prediction"
            raise error("duplicate", message, call.span, help='give another name, as in `extra = "refer"`')
        if pairings := typer.ledger.pairings:
            own = [mention.text for mention in order] if order else list(classes.names or ())
            predictions = own + names if len(names) == spare else names
            pairings.listed += [
                (axis_of(matrix, 0), Listed(f"the predictions of `{name}`", predictions)),
                (axis_of(matrix, 1), Listed(f"the classes of `{name}`", own)),
            ]
        if matrix.value is None:
            return None
        kept = np.r_[first, np.arange(rows - len(names), rows)]
        return Costs(matrix.value[np.ix_(kept, places)], tuple(names))

    return _judge(name, costs)


BUILT_IN = {
    "zero_one": _judge("zero_one", lambda _, count: Costs(1 - np.eye(count))),
    "ordinal": _judge("ordinal", lambda _, count: _distances(np.arange(count))),
}
CALLED = {"ordinal": _ordinal, "costs": _costs, "taxonomy": _taxonomy}


def named_loss(typer: Typer, statement: tree.Function) -> Judge:
    """A `loss` without parameters."""
    name, body = statement.name.text, statement.body
    if isinstance(body, tree.Name) and body.text in BUILT_IN:
        return Judge(name, BUILT_IN[body.text].criterion)
    kind = body.function if isinstance(body, tree.Call) else None
    if isinstance(body, tree.Call) and isinstance(kind, tree.Name) and kind.text in CALLED:
        return CALLED[kind.text](typer, name, body)
    raise error("type", "a loss without parameters must be a loss of a prediction", body.span, help=_KINDS)
