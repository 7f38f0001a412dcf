"""What stands in the brackets after a declared name: lengths, sets, and indices that run over sets."""

from collections.abc import Sequence

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import Span, error
from drodsl.base.faults import each, too_big
from drodsl.base.frozen import frozen
from drodsl.ir.expressions import Expr, Shape
from drodsl.ir.index_sets import Axes, IndexSet
from drodsl.ir.members import Keys
from drodsl.language.check import loops, matching
from drodsl.language.check.members import Index
from drodsl.language.check.nodes import Nodes, length_of
from drodsl.language.check.scope import Scope, Typing
from drodsl.language.syntax import tree


@frozen(eq=True)
class Header:
    scope: Scope  # in which the declaration's formulas are evaluated
    axes: Axes = ()
    shape: Shape = ()
    looped: tuple[int, ...] = ()  # the axes that have an index; the scope's loop runs over their product

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def blank(self, n: Nodes) -> Expr:
        """A value that awaits the data, or that has no entries."""
        return n.labelled((n.zeros if self.is_empty else n.unknown)(self.shape), self.axes)

    def over(self, n: Nodes, value: Expr) -> Expr:
        """A formula's value with the header's axes in place of the loop. Axes of its own follow them."""
        if self.scope.loop is not None:
            value = loops.spread(n, value, self.scope.loop)
            own, sets = len(value.shape) - 1, tuple(self.axes[k] for k in self.looped)
            for axis in set(sets).intersection(matching.sets_of(value)):
                assert isinstance(axis, IndexSet)
                message = f"this runs over all of `{axis.name}`, though the header gives that set an index"
                raise n.error("sets", message, "pick the entry, as in `make[p]`, or add it up with `sum`")
            shape = (*(self.shape[k] for k in self.looped), *value.shape[:-1])
            value = n.labelled(n.rearranged(value, [own, *range(own)], shape), (*sets, *value.axes[:-1]))
        return value if len(self.looped) == len(self.shape) else self.filled(n, value, "this")

    def formula(self, typer: Typing, node: tree.Node) -> Expr:
        """The value that is written, over the header. Nothing is looked up for a header without entries."""
        n = typer.at(node.span)
        return self.blank(n) if self.is_empty else self.over(n, typer.value(node, self.scope))

    def filled(self, n: Nodes, value: Expr, what: str) -> Expr:
        """A formula's value, broadcast to the header's shape."""
        if matching.loop_of(value):
            value = self.over(n, value)
        value = matching.conformed(n, value, self.blank(n), what)
        return n.labelled(n.broadcast(value, self.shape), self.axes)

    def require_members(self, name: tree.Word) -> None:
        if self.is_empty:
            empty = next(axis for axis in self.axes if isinstance(axis, IndexSet) and axis.length == 0)
            message = f"`{name.text}` has no entries, since `{empty.name}` is empty"
            raise error(
                "sets", message, name.span, help="check the set's condition, or the ends of its range"
            )


def header(typer: Typing, clauses: Sequence[tree.Clause], scope: Scope | None = None) -> Header:
    """Sets that do not depend on each other stay separate axes. Otherwise they make one set of tuples."""
    scope = scope or typer.names.scope
    if not clauses:
        return Header(scope)
    if len(clauses) > limits.AXES:
        raise too_big("this value", len(clauses), "axes", limits.AXES, clauses[0].span, "use a set of tuples")
    names = {part.span.text for clause in clauses for part in clause.pattern if loops.is_free(part, scope)}
    written = (node for clause in clauses for node in clause.walk()) if names else ()
    mentions = [node.text for node in written if isinstance(node, tree.Name) and node.text in names]
    parts = sum(len(clause.pattern) for clause in clauses)
    if any(clause.conditions for clause in clauses) or not len(mentions) == len(names) == parts:
        return _sparse(typer, clauses, scope)
    axes, shape = zip(*each(lambda clause: _axis(typer, clause, scope), clauses), strict=True)
    looped = tuple(k for k, clause in enumerate(clauses) if clause.pattern)
    return Header(loops.through(typer, [clauses[k] for k in looped], scope), axes, shape, looped)


def _axis(typer: Typing, clause: tree.Clause, scope: Scope) -> tuple[IndexSet | None, int | str]:
    node = clause.source
    if clause.pattern or typer.is_set(node, scope):
        axis = typer.index_set(node, scope, [part.span.text for part in clause.pattern])
        return axis, axis.length
    length = length_of(typer.value(node, scope), node.span)
    if isinstance(length, int) and length > limits.DECLARED_ENTRIES:
        raise too_big("this dimension", length, "entries", limits.DECLARED_ENTRIES, node.span, "check it")
    return None, length


def _sparse(typer: Typing, clauses: Sequence[tree.Clause], scope: Scope) -> Header:
    first, last = clauses[0].span, clauses[-1].span
    text = " ".join(Span(first.source, first.start, last.stop).text.split())
    index: Index = ()
    columns: list[str] = []
    for clause in clauses:
        if scope.count == 0:
            return Header(scope, (IndexSet(text, ("",), (Keys.of(np.zeros(0)),)),), (0,), (0,))
        free = [part.span.text for part in clause.pattern if loops.is_free(part, scope)]
        scope, new = loops.extended(typer, clause, scope)
        for k, member in enumerate(new):  # a place that came from no column is named after its index
            column = member.home.columns[member.place] if member.home else ""
            columns.append(free[min(k, len(free) - 1)] if free and not column else column)
        scope, index = loops.filtered(typer, clause, scope), index + new
    keys = [keys for member in index if (keys := member.within(scope.loop).keys)]
    if not index:
        raise error("index", "this header names no new index", first, help="write it like `[p in Plants]`")
    parent = index[0].home if len(clauses) == 1 and len(index) == len(clauses[0].pattern) else None
    axis = IndexSet(text, tuple(columns), tuple(keys) if len(keys) == len(index) else None, parent)
    axis = typer.ledger.written_sets.setdefault(text, axis)
    return Header(scope, (axis,), (axis.length,), (0,))
