"""Params: from a formula, from a table by key, or from a value that the user gives."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from drodsl.base.diagnostics import Source, error
from drodsl.base.phrases import fold
from drodsl.base.provenance import Factor
from drodsl.ir.entries import Entries, looked_up
from drodsl.ir.expressions import Constant, Expr
from drodsl.ir.index_sets import IndexSet, product
from drodsl.ir.members import Keys
from drodsl.ir.tables import Column, Part, Selection
from drodsl.language.check import marginals, matching
from drodsl.language.check.expressions import Typer
from drodsl.language.check.headers import Header, header
from drodsl.language.check.lookups import by_key, columns_after, default_of
from drodsl.language.check.nodes import Nodes, constant_of
from drodsl.language.check.tables import Table, selected
from drodsl.language.syntax import parse_expression, tree

_VALUES = "give a number, a list of numbers, or a list of rows of one length"


def is_labelled(value: object) -> bool:
    """Whether it is a Series or a DataFrame. No value is one before pandas has been imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def declare(typer: Typer, statement: tree.Param, overrides: Mapping[str, object]) -> Constant:
    """The constant under that name, which whatever is computed from it remembers."""
    name, n = statement.name.text, typer.at(statement.name.span)
    head = header(typer, statement.dimensions)
    if head.is_empty:
        return constant_of(head.blank(n), f"the param `{name}`", statement.span)
    n.require_room(head.shape)
    value = _written(typer, statement, head, name in overrides)
    if name in overrides:
        if not head.shape and matching.sets_of(value):
            head = Header(head.scope, value.axes, value.shape)
        value = _given(typer, statement, head, overrides[name])
    constant = constant_of(value, f"the param `{name}`", (statement.value or statement).span)
    if constant.value is None:
        return constant
    factor = Factor(name, None if constant.shape else float(constant.value))
    return typer.ledger.paired(replace(constant, provenance=(factor,)), constant)


def _written(typer: Typer, statement: tree.Param, head: Header, is_given: bool) -> Expr:
    name, node = statement.name.text, statement.value
    n = typer.at((node or statement.name).span)
    if node is None:
        if not (is_given or typer.ledger.is_preview):
            help = f'give it with `--set {name}=...`, or with `params={{"{name}": ...}}` from Python'
            raise n.error("param", f"the param `{name}` has no value", help)
        return head.blank(n)
    found = selected(typer.names, node, typer.names.scope)
    if found and any(head.axes):
        selection = by_key(typer, replace(found[1], name=name), head, statement.lookups, has_samples=False)
        entries = found[0].read(Part.NUMBERS, selection, is_needed=not is_given)
        return _looked_up(n, None if is_given else entries, head, selection.default, name)
    if statement.lookups:
        word, help = statement.lookups[0].word, "write it like `param c[Plants] = t[cost] by plant default 0`"
        raise error("table", f"`{word.text}` goes with a table that is read by key", word.span, help=help)
    if found:
        value = marginals.constant_column(typer, node) or _columns(n, *found, name, is_given)
    else:
        value = typer.value(node, head.scope)
    # A value that is replaced need not fit the sets, which other params may have changed.
    return head.filled(n, value, f"the value of `{name}`") if head.shape and not is_given else value


def _columns(n: Nodes, table: Table, selection: Selection, name: str, is_given: bool) -> Expr:
    """One column as a vector, or several as a matrix, in the table's order."""
    entries = table.read(Part.NUMBERS, replace(selection, name=name), is_needed=not is_given)
    is_single = len(selection.columns) == 1 and not selection.excepting
    if entries is None or entries.values is None:
        return n.unknown((f"rows of {table.name}", f"columns of {name}")[: 1 if is_single else 2])
    return n.constant(entries.values[:, 0] if is_single else entries.values)


def _looked_up(n: Nodes, entries: Entries | None, head: Header, default: float | None, name: str) -> Expr:
    if entries is None or not all(isinstance(length, int) for length in head.shape):
        return head.blank(n)
    sets = [product((axis,), (int(length),)) for axis, length in zip(head.axes, head.shape, strict=True)]
    values, notes = looked_up(entries, sets, default, name, n.span)
    n.ledger.notes += notes
    return n.labelled(n.constant(values), head.axes)


def _given(typer: Typer, statement: tree.Param, head: Header, given: object) -> Expr:
    name, n = statement.name.text, typer.at(statement.name.span)
    what = f"the value given for `{name}`"
    if isinstance(given, str):
        written = parse_expression(Source(f"--set {name}", given))
        value: Expr = constant_of(typer.value(written, head.scope), f"the param `{name}`", written.span)
    elif any(head.axes) and (is_labelled(given) or isinstance(given, Mapping)):
        entries = _entries(n, given, head, what, columns_after(statement.lookups, "by"))
        return _looked_up(n, entries, head, default_of(typer, statement.lookups), name)
    else:
        array = _numbers(n, given, what)
        if np.isnan(array).any():
            raise n.error("param", f"{what} holds nan, which is not a number", _VALUES)
        # Only drodsl.solve.alignment knows the order in which labelled entries belong.
        value = n.unknown(array.shape) if is_labelled(given) and n.ledger.pairings else n.constant(array)
    if head.shape and not value.axes and 0 < len(value.shape) < len(head.shape):
        message = f"{what} is {matching.described(value)}, but it is declared as "
        raise n.error("shape", message + matching.described(head.blank(n)), "give a number for each entry")
    return head.filled(n, value, what) if head.shape else value


def _numbers(n: Nodes, given: object, what: str) -> Any:
    try:
        array = np.asarray(given)
        if given is None or array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(float)  # a copy, so that the caller's later changes stay out of the model
    except (TypeError, ValueError, OverflowError):
        raise n.error("param", f"{what} is not made of real numbers", _VALUES) from None
    if array.size == 0:
        raise n.error("param", f"{what} has the shape {array.shape}", _VALUES)
    n.require_room(array.shape)
    return np.where(np.ma.getmask(given), np.nan, array) if np.ma.isMaskedArray(given) else array


def _entries(n: Nodes, given: Any, head: Header, what: str, by: Sequence[Column]) -> Entries:
    """A Series or a dict has a level for each place of the sets. A DataFrame's columns give the last."""
    import pandas as pd

    given = pd.Series(given, dtype=object) if isinstance(given, Mapping) else given
    values = _numbers(n, given.astype(object).where(given.notna(), np.nan), what)
    grids = np.unravel_index(np.arange(values.size), values.shape)
    levels = [
        (index.get_level_values(k), rows)
        for index, rows in zip(given.axes, grids, strict=True)
        for k in range(index.nlevels)
    ]
    places = [
        column for axis in head.axes for column in (axis.columns if isinstance(axis, IndexSet) else ["index"])
    ]
    if len(levels) != len(places):
        message = f"{what} has {len(levels)} levels of labels, but it is indexed by {', '.join(places)}"
        raise n.error("param", message, "give a Series with one level for each, as from `set_index`")
    order = _by_name([str(level.name) for level, _ in levels], places, [column.name for column in by])
    keys = (Keys.of(np.asarray(level)).take(rows) for level, rows in map(levels.__getitem__, order))
    return Entries(what, tuple(keys), values.ravel())


def _by_name(levels: Sequence[str], places: Sequence[str], by: Sequence[str]) -> list[int]:
    """The level for each place: the one that is named like its key column, or else the next that is left."""
    names, found = list(map(fold, levels)), dict[int, int]()
    for columns in (list(map(fold, by)), list(map(fold, places))):
        for place, column in enumerate(columns[: len(places)]):
            if (
                columns.count(column) == names.count(column) == 1
                and names.index(column) not in found.values()
            ):
                found.setdefault(place, names.index(column))
    left = (level for level in range(len(names)) if level not in found.values())
    return [found[place] if place in found else next(left) for place in range(len(places))]
