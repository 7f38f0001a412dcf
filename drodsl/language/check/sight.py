"""`sees(...)`: the random and given values that each entry of a recourse decision knows."""

import math
from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import Span, error
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.model import Sight
from drodsl.language.check import loops
from drodsl.language.check.expressions import Typer
from drodsl.language.check.headers import Header
from drodsl.language.check.measures import table_name
from drodsl.language.syntax import tree


def sight_of(typer: Typer, written: tree.Sees, head: Header, table: str) -> Sight:
    """While the data is unknown, the pairs that await it are left out."""
    pairs: dict[type, list[Ints]] = {ex.Random: [], ex.Given: []}
    leaves: dict[str, ex.Expr] = {}
    for node in map(tree.ungrouped, written.values):
        scope, n = head.scope, typer.at(node.span)
        if isinstance(node, tree.Generator):
            scope, node = loops.through(typer, node.clauses, scope), node.element
        if scope.count == 0:
            continue
        value = typer.value(node, scope)
        leaf, columns = _columns(loops.spread(n, value, scope.loop) if scope.loop else value, node.span)
        if leaf.table != table:
            message = f"`{leaf.name}` is on {table_name(leaf.table)}, but this sees {table_name(table)}"
            help = "a recourse decision sees the table of the nearest `random` above it"
            raise error("table", message, node.span, help=help)
        leaves[leaf.name] = leaf
        is_inner = scope.loop is not head.scope.loop and scope.loop is not None
        rows = scope.loop.rows_in(head.scope.loop) if is_inner and scope.loop else np.arange(scope.count or 0)
        if columns is None or rows is None or scope.count is None or shapes.size(head.shape) is None:
            continue
        entries = _entries(head.shape, head.looped)[rows]  # for each row, those of the decision
        seen = columns.reshape(-1, len(rows)).T
        n.spend(n.require_room((len(rows), entries.shape[1], seen.shape[1])))
        pairs[type(leaf)].append(np.reshape(np.broadcast_arrays(entries[:, :, None], seen[:, None]), (2, -1)))
    random, given = (
        np.unique(np.hstack([np.zeros((2, 0), np.intp), *own]), axis=1) for own in pairs.values()
    )
    return Sight(random, given, written.span, tuple(leaves.values()))


def _entries(shape: ex.Shape, looped: Sequence[int]) -> Ints:
    """The flat positions of a decision's entries, with one row for each row of its header's loop."""
    lengths = [int(length) for length in shape]
    order = [*looped, *(k for k in range(len(shape)) if k not in looped)]
    positions = np.arange(math.prod(lengths)).reshape(lengths).transpose(order)
    return positions.reshape(math.prod(lengths[k] for k in looped), -1)


def _columns(value: ex.Expr, span: Span) -> tuple[ex.Random | ex.Given, Ints | None]:
    """The declared value that this picks from, and the column of its table for each entry."""
    if isinstance(value, ex.Random | ex.Given):
        size = shapes.size(value.shape)
        return value, None if size is None else value.start + np.arange(size)
    if not isinstance(value, ex.Take):
        help = "list `random` or `given` values or their entries, as in `sees(price, demand[0])`"
        raise error("recourse", "a decision sees values, not expressions of them", span, help=help)
    leaf, columns = _columns(value.args[0], span)
    return leaf, None if columns is None or value.index is None else columns[value.index.ravel()]
