"""The clauses of generators and headers. Each is a join over whole arrays, never a loop over members."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints, joined_ranges
from drodsl.base.diagnostics import Span, error
from drodsl.base.faults import too_big
from drodsl.ir import shapes
from drodsl.ir.expressions import Expr
from drodsl.ir.index_sets import IndexSet, Loop
from drodsl.ir.members import Keys
from drodsl.language.check import conditions, matching
from drodsl.language.check.members import Index, Member
from drodsl.language.check.nodes import Nodes, constant_of
from drodsl.language.check.scope import Scope, Typing, twice
from drodsl.language.syntax import tree

_Rows = tuple[Ints, Ints] | tuple[None, None]  # for each new row, the outer row and the position in the set


def through(typer: Typing, clauses: Sequence[tree.Clause], scope: Scope) -> Scope:
    """The scope inside all the clauses. It stops at the first that leaves no row."""
    for clause in clauses:
        if scope.count != 0:
            scope = filtered(typer, clause, extended(typer, clause, scope)[0])
    return scope


def filtered(typer: Typing, clause: tree.Clause, scope: Scope) -> Scope:
    for condition in clause.conditions:
        if scope.count != 0:
            scope = scope.restricted(conditions.holds(typer, condition, scope), clause.span.text)
    return scope


def is_free(part: tree.Node, scope: Scope) -> bool:
    """Whether this part of a pattern names a new index. Anything else selects."""
    return isinstance(part, tree.Name) and not isinstance(scope.parameters.get(part.text), tuple)


def extended(typer: Typing, clause: tree.Clause, scope: Scope) -> tuple[Scope, Index]:
    """The scope with the clause's indices, before its conditions, and the members that are new in it."""
    n, pattern = typer.at(clause.span), clause.pattern
    if isinstance(source := tree.ungrouped(clause.source), tree.Range) and scope.is_varying(source):
        among, (rows, positions) = _ranges(typer, source, scope)
        if len(pattern) != 1 or not is_free(pattern[0], scope):
            raise n.error("index", "this range needs one new index", "write it like `for s in 1..t`")
    else:
        among = typer.index_set(clause.source, scope)
        _require_choice(clause, among, scope, n)
        rows, positions = _narrowed(typer, clause, among, scope) or _joined(typer, pattern, among, scope, n)
    inner = replace(scope, loop=Loop(clause.span.text, scope.loop, rows))
    bound: dict[str, Index] = {}
    for part, place in zip(pattern, _places(pattern, among, scope), strict=True):
        if isinstance(part, tree.Name) and is_free(part, scope):
            if part.text in bound:
                raise twice(tree.Word(part.span, "NAME", part.text), part.span)
            bound[part.text] = conditions.index_in(among, positions, inner, place)
            typer.record(part, among)
    new = sum(bound.values(), ()) if pattern else conditions.index_in(among, positions, inner)
    return replace(inner, parameters={**scope.parameters, **bound}), new


def _require_choice(clause: tree.Clause, among: IndexSet, scope: Scope, n: Nodes) -> None:
    """Refuses `for p in Plants` where `p` runs over plants already. Python would start anew, and this not."""
    bound = [scope.parameters.get(part.span.text) for part in clause.pattern]
    indices = [index for index in bound if isinstance(index, tuple)]
    if not bound or len(indices) < len(bound):
        return
    if all(m.place == k and m.home and m.home.is_part_of(among) for k, m in enumerate(sum(indices, ()))):
        names = ", ".join(part.span.text for part in clause.pattern)
        help = f"to run over all of `{among.name}`, use an index of another name"
        raise n.error("index", f"`{names}` is bound already, so this would select only itself", help)


def _places(pattern: Sequence[tree.Node], among: IndexSet, scope: Scope) -> list[slice]:
    """The places of the set's tuples that each part of the pattern takes. A lone name takes them all."""
    if len(pattern) == 1:
        return [slice(None)]
    bound = [scope.parameters.get(part.span.text) for part in pattern]
    stops = np.cumsum([0, *(len(index) if isinstance(index, tuple) else 1 for index in bound)]).tolist()
    if pattern:
        conditions.require_places(among, stops[-1], pattern[0].span)
    return list(map(slice, stops, stops[1:]))


def _joined(typer: Typing, pattern: Sequence[tree.Node], among: IndexSet, scope: Scope, n: Nodes) -> _Rows:
    """Each row of the scope with each member of the set that its bound indices select."""
    selecting: dict[int, Member] = {}
    for part, place in zip(pattern, _places(pattern, among, scope), strict=True):
        if not is_free(part, scope):
            index = conditions.members(typer, part, scope)
            others = len(among.columns) - len(among.columns[place])
            conditions.require_places(among, others + len(index), part.span)
            for number, member in enumerate(index, place.start or 0):
                conditions.note_selection(typer, member, among, number, n.span)
                selecting[number] = member.within(scope.loop)
    keys = [member.keys for member in selecting.values() if member.keys is not None]
    if scope.count is None or among.places is None or len(keys) < len(selecting):
        return None, None
    if not selecting:
        return _runs(n, np.zeros(scope.count, dtype=np.intp), np.full(scope.count, among.length))
    order, starts, counts = among.runs(list(selecting), keys)
    rows, at = _runs(n, starts, counts)
    return (None, None) if rows is None or at is None else (rows, order[at])


def _runs(n: Nodes, starts: Ints, counts: Ints) -> _Rows:
    """Row r, with each of counts[r] numbers from starts[r] on."""
    total = int(counts.sum(dtype=float))
    if n.ledger.is_preview and total > limits.PREVIEW_ROWS:
        return None, None
    if total > limits.ARRAY_ENTRIES:
        help = "run over a set of tuples or a range such as `1..t`, and not over all pairs with a condition"
        raise too_big("this loop", total, "rows", limits.ARRAY_ENTRIES, n.span, help)
    n.spend(total)
    return joined_ranges(starts, counts)


def _narrowed(typer: Typing, clause: tree.Clause, among: IndexSet, scope: Scope) -> _Rows | None:
    """`for s in S if (p, s) in T` runs over T from p, so that a sparse T never becomes a product."""
    first = tree.ungrouped(clause.conditions[0]) if clause.conditions else None
    if isinstance(first, tree.Logic) and first.operators[0].text == "and":
        first = tree.ungrouped(first.operands[0])
    if not (
        isinstance(first, tree.Membership) and isinstance(pair := tree.ungrouped(first.element), tree.Tuple)
    ):
        return None
    names = [part.span.text for part in pair.entries]
    free = [name for name in names if not isinstance(scope.parameters.get(name), tuple)]
    is_plain = isinstance(first.among, tree.Name) and len(clause.pattern) == len(among.columns) == 1
    if not is_plain or free != [clause.pattern[0].span.text]:
        return None
    inner, (member,) = extended(typer, tree.Clause(first.span, pair.entries, first.among, ()), scope)
    if member.keys is None or among.places is None or inner.loop is None or inner.loop.rows is None:
        return None, None
    positions = among.find([member.keys])
    order = np.lexsort((positions, inner.loop.rows))
    order = order[positions[order] >= 0]
    return inner.loop.rows[order], positions[order]


def range_ends(typer: Typing, written: tree.Range, scope: Scope) -> list[Ints] | None:
    """The first and the last number, for each row of the scope."""
    ends = []
    for node in (written.first, written.last):
        end = constant_of(typer.value(node, scope), "the end of a range", node.span)
        numbers = np.zeros(1) if end.value is None else end.value
        if matching.own_shape(end) or not (np.abs(numbers) < 2**53).all() or (numbers % 1).any():
            raise error("type", "the end of a range must be a whole number", node.span, help="as in `1..52`")
        if end.value is not None and scope.count is not None:
            ends.append(np.broadcast_to(end.value, scope.count).astype(np.intp))
    return ends if len(ends) == 2 else None


def _ranges(typer: Typing, written: tree.Range, scope: Scope) -> tuple[IndexSet, _Rows]:
    """A range whose ends depend on an index."""
    rows = numbers = None
    if ends := range_ends(typer, written, scope):
        rows, numbers = _runs(typer.at(written.span), ends[0], np.maximum(ends[1] - ends[0] + 1, 0))
    if rows is None or numbers is None:
        return IndexSet(written.span.text, ("",), None), (None, None)
    keys = Keys.of(numbers)
    distinct = Keys(keys.members, np.arange(len(keys.members)))
    return IndexSet(written.span.text, ("",), (distinct,)), (rows, keys.codes)


def spread(n: Nodes, value: Expr, loop: Loop) -> Expr:
    """The value for each row of a loop."""
    (outer,) = matching.loop_of(value) or (None,)
    if outer is loop:
        return value
    axes, own = (*matching.axes_of(value), loop), matching.own_shape(value)
    column = n.rearranged(value, range(len(value.shape)), value.shape if outer else (*own, 1))
    return n.labelled(n.picked(column, len(own), loop.rows_in(outer), loop.length), axes)


def summed(n: Nodes, value: Expr, inner: Loop, outer: Loop) -> Expr:
    """For each row of the outer loop, the sum over its rows in the inner one."""
    value, rows = spread(n, value, inner), inner.rows_in(outer)
    own, index = value.shape[:-1], None
    if rows is not None and (starts := n.positions((*own, 1))) is not None:
        index = starts * int(outer.length) + rows
    return n.labelled(n.scatter(value, index, (*own, outer.length)), (*value.axes[:-1], outer))


def row_by_row(n: Nodes, scope: Scope) -> Iterator[Scope]:
    """A scope for each row, for the few constructs that are a problem of their own in each."""
    if scope.loop is None:
        yield scope
        return
    if (scope.count or 0) > limits.SEPARATE_ROWS:
        help = "each is a problem of its own; join them, as in `Prob[all(... for ...)]`"
        raise too_big("this loop", scope.count or 0, "rows", limits.SEPARATE_ROWS, n.span, help)
    varying: dict[str, Expr | Index] = {}
    for name, bound in scope.parameters.items():
        if isinstance(bound, tuple):
            varying[name] = tuple(member.within(scope.loop) for member in bound)
        elif matching.loop_of(bound):
            varying[name] = spread(n, bound, scope.loop)

    def at(bound: Expr | Index, row: Ints | None) -> Expr | Index:
        if isinstance(bound, tuple):
            return tuple(
                Member(None if row is None else m.keys and m.keys.take(row), None, m.home, m.place)
                for m in bound
            )
        own = bound.shape[:-1]
        column = n.rearranged(n.picked(bound, len(own), row, 1), range(len(own) + 1), own)
        return n.labelled(column, bound.axes[:-1])

    for row in [None] if scope.count is None else np.arange(scope.count)[:, None]:
        yield Scope(
            scope.horizon, {**scope.parameters, **{k: at(bound, row) for k, bound in varying.items()}}
        )


def for_each_row(typer: Typing, scope: Scope, span: Span, build: Callable[[Scope], Expr]) -> Expr:
    n = typer.at(span)
    parts = list(map(build, row_by_row(n, scope)))
    if scope.loop is None:
        return parts[0]
    own, axes = parts[0].shape, (*matching.axes_of(parts[0]), scope.loop)
    if scope.count is None or shapes.size(own) is None:
        return n.labelled(n.take(parts[0], None, (*own, scope.loop.length)), axes)
    return n.labelled(n.rearranged(n.stack(parts), [*range(1, len(own) + 1), 0], (*own, len(parts))), axes)
