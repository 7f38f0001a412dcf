"""Turns what the user passed as data into the table that each declaration reads."""

import os
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from drodsl.base.diagnostics import DroError, error
from drodsl.base.frozen import frozen
from drodsl.base.phrases import fold, shown
from drodsl.data.formats import read_file
from drodsl.data.memory import from_frame, from_object, with_keys
from drodsl.data.missing import without_missing
from drodsl.data.selection import matches, named_columns, selections
from drodsl.data.table import Table
from drodsl.ir.tables import Part, Selection, TableSpec


@frozen(eq=True)
class Sources:
    shared: Table
    own: Mapping[str, Table] = field(default_factory=dict)  # for declarations that a dict gives by name


def open_source(spec: TableSpec, source: object) -> Sources:
    """Opens a path, a mapping or an object in memory, which must have rows unless it is read only by key."""
    if isinstance(source, Sources):
        return source
    sources = _open(spec, source)
    shared, *own = without_missing(spec, sources.shared, sources.own)
    if spec.beside is not None:
        shared = replace(shared, whole=replace(sources.shared, kept=shared.kept))
    sources = Sources(shared, dict(zip(sources.own, own, strict=True)))
    by_key = [part is not Part.NUMBERS or each.sets for part, each in spec.reads]
    if sources.shared.count == 0 and (spec.has_samples or spec.listing or not (by_key and all(by_key))):
        raise no_rows(spec, sources.shared.origin)
    return sources


def no_rows(spec: TableSpec, origin: str) -> DroError:
    advice = "give each value a row" if spec.listing else "a table needs one row for each sample"
    return error("no-rows", f"{origin} has no rows of data", help=advice)


def _open(spec: TableSpec, source: object) -> Sources:
    if isinstance(source, str | os.PathLike):
        return Sources(read_file(spec, Path(source)))
    if isinstance(source, Mapping):
        return _from_mapping(spec, {str(key): value for key, value in source.items()})
    if isinstance(source, pd.Series | pd.DataFrame):
        source = with_keys(spec, source.to_frame() if isinstance(source, pd.Series) else source)
    table = source if isinstance(source, Table) else from_object(spec.name, source)
    declared = selections(spec)
    if (
        table.bare
        and len(declared) == 1
        and not (spec.categories or spec.key_columns)
        and _fits(table, declared[0])
    ):
        table = _named_after(table, declared[0])
        order = ", ".join(table.names)
        table = replace(table, notes=(f"{spec.name} has no column names; they were taken to be {order}",))
    return Sources(table)


def _fits(table: Table, selection: Selection) -> bool:
    """Whether the table has one column for each name in the list, and none under those names."""
    return (
        not selection.excepting
        and len(selection.columns) == len(table.names)
        and not any(matches(table, column.name) for column in selection.columns)
    )


def _named_after(table: Table, selection: Selection) -> Table:
    return replace(table, names=tuple(column.name for column in selection.columns), bare=False)


def _from_mapping(spec: TableSpec, source: dict[str, Any]) -> Sources:
    tables = {key: from_object(f'{spec.name}["{key}"]', value) for key, value in source.items()}
    _require_same_rows(spec, source, tables)
    declared = {selection.name: selection for selection in selections(spec)}
    named = {fold(column.name) for column in named_columns(spec)}
    keys = set(map(fold, tables))
    spare = [key for key in tables if key not in declared and fold(key) not in named]
    own, columns = {}, {}
    for name, declaration in declared.items():
        listed = [fold(column.name) for column in declaration.columns if not declaration.excepting]
        if name in tables and fold(name) not in named and listed and keys.issuperset(listed):
            raise error(
                "bad-table",
                f"`{name}` is given twice in {spec.name}: under its own name, and under its columns'",
                help="keep one of them",
            )
    for key, table in tables.items():
        selection, single = declared.get(key), len(table.names) == 1
        if selection is not None and selection.excepting:
            is_column = single and (bool(spare) or fold(key) in named)
        else:
            is_column = selection is None or all(fold(column.name) in keys for column in selection.columns)
        name = key
        if selection is not None and not (is_column and single):
            if not single or selection.excepting or len(selection.columns) > 1:
                own[key] = _own_table(table, selection)
                continue
            name = selection.columns[0].name
        if not single:
            raise error(
                "bad-table",
                f"{table.origin} has {len(table.names)} columns, but the model declares no {shown(key)}",
                help="a key is one column's name, or one of " + ", ".join(map(shown, declared)),
            )
        columns[name] = table
    count = next((table.count for table in tables.values()), 0)
    frame = pd.DataFrame(
        {name: table.column(0).reset_index(drop=True) for name, table in columns.items()},
        index=pd.RangeIndex(count),
    )
    return Sources(replace(from_frame(spec.name, frame), bare=False), own)


def _own_table(table: Table, selection: Selection) -> Table:
    if selection.excepting or not table.bare:
        return table
    if len(table.names) != len(selection.columns):
        raise error(
            "bad-table",
            f"{table.origin} has {len(table.names)} columns, "
            f"but `{selection.name}` has {len(selection.columns)}",
            selection.span,
        )
    return _named_after(table, selection)


def _require_same_rows(spec: TableSpec, source: dict[str, Any], tables: dict[str, Table]) -> None:
    if len({table.count for table in tables.values()}) > 1:
        by_count = {table.count: key for key, table in tables.items()}
        counts = ", ".join(f"{shown(key)} has {count:,}" for count, key in by_count.items())
        raise error("bad-table", f"the entries of {spec.name} differ in their number of rows: {counts}")
    indexed = [
        (key, value.index) for key, value in source.items() if isinstance(value, pd.Series | pd.DataFrame)
    ]
    for key, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise error(
                "bad-table",
                f"{shown(indexed[0][0])} and {shown(key)} of {spec.name} have different indexes",
                help="align them, or pass arrays to pair the rows by position",
            )
