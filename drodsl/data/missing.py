"""Empties the cells that `missing` names, and leaves out the rows that `fill = drop` does."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import issparse

from drodsl.base.arrays import Bools
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import counted, fold
from drodsl.data.blocks import REAL_KINDS
from drodsl.data.findings import Findings, row_name
from drodsl.data.selection import matches, select, selections
from drodsl.data.spelling import read_number
from drodsl.data.table import Table, cells_where, is_missing
from drodsl.ir.tables import Part, TableSpec


def without_missing(spec: TableSpec, shared: Table, own: Mapping[str, Table]) -> list[Table]:
    """The shared table and then the others, which have the same rows."""
    tables = [_emptied(spec, table) for table in (shared, *own.values())]
    if spec.options.fill != "drop":
        return tables
    kept = ~_has_gap(spec, tables[0], whole=False)
    for table in tables[1:]:
        kept &= ~_has_gap(spec, table, whole=True)
    if kept.all():
        return tables
    if not kept.any():
        raise all_dropped(shared.origin)
    first = int(kept.argmin())
    where = shared.places.name(first) if shared.places else row_name(first, shared.lines, None)
    notes = () if shared.is_part else (dropped_note(shared.origin, int((~kept).sum()), where),)
    lines = None if shared.lines is None else shared.lines[kept]
    places = shared.places and shared.places.at(np.flatnonzero(kept))
    return [
        replace(each, cells=each.frame[kept], lines=lines, places=places, kept=kept, notes=each.notes + notes)
        for each in tables
    ]


def all_dropped(origin: str) -> DroError:
    help = "leave out the columns that are mostly empty, or write `fill = median`"
    return error("no-rows", f"every row of {origin} has an empty cell", help=help)


def dropped_note(origin: str, count: int, first: str) -> str:
    return f"{origin}: dropped {counted(count, 'row')} with an empty cell, first {first}"


def _emptied(spec: TableSpec, table: Table) -> Table:
    options = spec.options
    table = replace(table, options=replace(options, separator=table.options.separator))
    if issparse(table.cells) and (options.missing or options.fill is not None):
        message = f"{table.origin} is a sparse matrix, to which `missing` and `fill` do not apply"
        raise error("bad-table", message, help="pass an array or a DataFrame")
    if not options.missing:
        return table
    words = {fold(code) for code in options.missing if isinstance(code, str)}
    numbers = {code for code in options.missing if not isinstance(code, str)}
    numbers |= {reading.value for reading in map(read_number, words) if reading}

    def is_code(cell: object) -> bool:
        if not isinstance(cell, str):
            return isinstance(cell, int | float) and cell in numbers
        reading = read_number(cell)
        return fold(cell) in words or bool(reading and {reading.value, reading.grouped} & numbers)

    cells = table.frame.copy(deep=False)
    for position in range(len(table.names)):
        column = table.column(position)
        if column.dtype.kind == "f":  # the code was rounded as the column's other numbers were
            values = column.to_numpy(na_value=np.nan)
            found = np.isin(values, np.array(list(numbers), dtype=values.dtype))
        else:
            found = cells_where(column, is_code)
        if found.any():
            emptied = (column if column.dtype.kind == "f" else column.astype(object)).mask(found)
            cells.isetitem(position, emptied.array)
    return replace(table, cells=cells)


def _has_gap(spec: TableSpec, table: Table, whole: bool) -> Bools:
    """Which rows have an empty cell in a column that the model uses. With no names to go by, all count."""
    read = (each for part, each in spec.reads if part is Part.NUMBERS)
    used = {k for each in (*selections(spec), *read) for k in select(spec, table, each, Findings())}
    names = {k for column in spec.class_columns for k in matches(table, column.name)}
    names.update(*(select(spec, table, each, Findings()) for each in selections(spec) if each.is_onehot))
    used.update(*(matches(table, column.name) for column in (spec.listing.numbers if spec.listing else ())))
    found = np.zeros(table.count, dtype=bool)
    for position in range(len(table.names)) if whole or not used | names else used | names:
        column = table.column(position)
        if column.dtype.kind in REAL_KINDS:
            found |= column.isna().to_numpy()
        else:
            found |= cells_where(column, partial(is_missing, is_name=position in names))
    return found
