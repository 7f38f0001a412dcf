"""Expressions that stand for sets, and the `set` statement."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.faults import too_big
from drodsl.base.phrases import shown
from drodsl.ir.index_sets import IndexSet, members_of
from drodsl.ir.members import Keys, Members
from drodsl.ir.tables import Part
from drodsl.language.check import conditions, loops
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.functions import COLUMNS
from drodsl.language.check.scope import Scope, Typing
from drodsl.language.check.tables import selected
from drodsl.language.syntax import tree

_FORMS = 'write `t[column]`, `columns(t)`, `1..T`, `["oak", "pine"]` or `[p for p in Plants if ...]`'


def declare(typer: Typing, statement: tree.Definition) -> IndexSet:
    name, found = statement.name.text, _evaluated(typer, tree.ungrouped(statement.value), typer.names.scope)
    typer.ledger.sets[name] = replace(found, name=name, columns=tuple(own or name for own in found.columns))
    return typer.ledger.sets[name]


def is_set(typer: Typing, node: tree.Node, scope: Scope) -> bool:
    """Whether it can only be a set. A list of numbers may be a value too."""
    match node := tree.ungrouped(node):
        case tree.Name():
            return isinstance(typer.names.find(node, scope), IndexSet)
        case tree.Array():
            return any(isinstance(entry, tree.String | tree.Tuple) for entry in node.entries)
        case tree.Call(function=tree.Name(text="columns") as name):
            return typer.names.find(name, scope) is COLUMNS
    return isinstance(node, tree.Range)


def index_set(typer: Typing, node: tree.Node, scope: Scope, names: Sequence[str] = ()) -> IndexSet:
    """The same text gives the same set. `names` are those of the indices, for places that have no other."""
    node = tree.ungrouped(node)
    if isinstance(node, tree.Name) and isinstance(meaning := typer.names.find(node, scope), IndexSet):
        typer.record(node, meaning)
        return meaning
    if scope.is_varying(node):
        help = "select from a set of tuples, as in `(p, s) in Lanes`, or add a condition"
        raise error("sets", "this set cannot depend on an index", node.span, help=help)
    text, known = " ".join(node.span.text.split()), typer.ledger.written_sets
    if scope.uses(node):
        known = {}
    if text not in known:
        found = _evaluated(typer, node, replace(scope, loop=None))
        spare = names if len(names) == len(found.columns) else [text] * len(found.columns)
        known[text] = replace(
            found, name=text, columns=tuple(a or b for a, b in zip(found.columns, spare, strict=True))
        )
    return known[text]


def _evaluated(typer: Typing, node: tree.Node, scope: Scope) -> IndexSet:
    """The set has no name yet, and nor has a place that came from no column."""
    match node:
        case tree.Name() if isinstance(meaning := typer.names.find(node, scope), IndexSet):
            return replace(meaning, parent=meaning)
        case tree.Range():
            return _range(typer, node, scope)
        case tree.Array() | tree.Row():
            return _listed(typer, node, scope)
        case tree.Generator():
            return _subset(typer, node, scope)
        case tree.Call(function=tree.Name() as name) if typer.names.find(name, scope) is COLUMNS:
            given = Parameters("columns", ("table",), ("table",)).nodes(node)["table"]
            if found := selected(typer.names, given, scope):
                entries = found[0].read(Part.HEADER, replace(found[1], name=node.span.text))
                return members_of("", ("",), entries.keys if entries else None, sort=False)
        case tree.Index() if found := selected(typer.names, node, scope):
            entries = found[0].read(Part.KEYS, found[1])
            return IndexSet(
                "", tuple(column.name for column in found[1].columns), entries.keys if entries else None
            )
    if isinstance(node, tree.Name):
        raise typer.names.misuse(node, scope, "a set", _FORMS)
    raise error("type", "a set is needed here", node.span, help=_FORMS)


def _range(typer: Typing, node: tree.Range, scope: Scope) -> IndexSet:
    if (ends := loops.range_ends(typer, node, scope)) is None:
        return IndexSet("", ("",), None)
    first, last = int(ends[0][0]), int(ends[1][0])
    if last - first >= limits.ARRAY_ENTRIES:
        raise too_big(
            "this range", last - first + 1, "members", limits.ARRAY_ENTRIES, node.span, "check its ends"
        )
    typer.at(node.span).spend(max(last - first, 0))
    numbers = np.arange(first, last + 1)
    return IndexSet("", ("",), (Keys(Members(numbers, numbers), np.arange(len(numbers))),))


def _listed(typer: Typing, node: tree.Array | tree.Row, scope: Scope) -> IndexSet:
    rows: list[list[object]] = [[value] for value in node.values] if isinstance(node, tree.Row) else []
    for entry in node.entries if isinstance(node, tree.Array) else ():
        parts = entry.entries if isinstance(entry, tree.Tuple) else (entry,)
        rows.append([label for part in parts for label in _labels(typer, part, scope)])
        if len(rows[-1]) != len(rows[0]):
            raise error(
                "sets", "the tuples of this list differ in length", entry.span, help="give all one length"
            )
    columns = ("",) * len(rows[0])
    if any(label is None for row in rows for label in row):
        return IndexSet("", columns, None)
    keys = [Keys.of(labels) for labels in zip(*rows, strict=True)]
    found = members_of("", columns, keys, sort=False)
    if (repeats := np.flatnonzero(found.find(keys) != np.arange(len(rows)))).size:
        text = ", ".join(map(str, rows[repeats[0]]))
        raise error("duplicate", f"{shown(text)} is listed twice", node.span, help="remove one")
    return found


def _labels(typer: Typing, node: tree.Node, scope: Scope) -> list[object]:
    if isinstance(node, tree.String):
        return [node.text.strip()]
    declared = {each.name.text for each in typer.names.declarations}
    if isinstance(node, tree.Name) and node.text not in (*declared, *scope.parameters):
        raise error(
            "name", f"unknown name `{node.text}`", node.span, help=f'put a member in quotes: "{node.text}"'
        )
    index = conditions.members(typer, node, scope)
    return [member.keys and member.keys.members.labels[member.keys.codes].tolist()[0] for member in index]


def _subset(typer: Typing, node: tree.Generator, scope: Scope) -> IndexSet:
    inner = loops.through(typer, node.clauses, scope)
    if inner.count == 0:  # its places are still needed, so they are found as if the data were unknown
        nowhere = scope.restricted(None, node.span.text)
        found = _subset(typer, node, nowhere)
        return replace(found, places=tuple(Keys.of(np.zeros(0)) for _ in found.columns))
    index = [member.within(inner.loop) for member in conditions.members(typer, node.element, inner)]
    columns = [member.home.columns[member.place] if member.home else "" for member in index]
    keys = [member.keys for member in index if member.keys is not None]
    home = index[0].home
    is_part = home and [(m.home, m.place) for m in index] == [(home, k) for k in range(len(home.columns))]
    is_column = len(index) == 1 and home is not None and not is_part  # of a set of tuples, so as `t[a]`
    found = members_of("", columns, keys if len(keys) == len(index) else None, sort=is_column)
    return replace(found, parent=home if is_part else None)
