"""Converts a column, or a header, to the keys by which rows are found."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.base.files import unprotect
from drodsl.base.phrases import shown, tidy
from drodsl.data.body import advice_on_words
from drodsl.data.table import Table, distinct_cells
from drodsl.ir.members import Cells, Keys, first_rows


def to_keys(table: Table, position: int) -> Keys:
    column = table.column(position)
    if column.dtype.kind in "iu" and isinstance(column.dtype, np.dtype):
        return Keys.of(column.to_numpy(), origin=table.origin, lines=table.lines)
    codes, cells = distinct_cells(column)
    labels = _labels(cells)
    if (is_blank := pd.isna(labels)).any() or (is_blank := labels == "").any():
        help = "give every row its key; in a workbook, unmerge the cells and fill them down"
        row = int(is_blank[codes].argmax())
        place, help = table.place(position, row), help + advice_on_words(table, row)
        raise error("empty-cell", f"{place}: the key is missing", help=help)
    lines = None if table.lines is None else table.lines[first_rows(codes, len(cells))]
    keys = _keys(table, labels, lines, table.place(position), sort=True)
    is_in_order = np.array_equal(keys.codes, np.arange(len(labels)))
    return Keys(keys.members, codes) if is_in_order else keys.take(codes)


def header_keys(table: Table, positions: Sequence[int]) -> Keys:
    names = [table.names[position] for position in positions]
    return _keys(table, _labels(names), None, f"the header of {table.origin}", sort=False)


def _keys(table: Table, labels: Cells, lines: Ints | None, place: str, sort: bool) -> Keys:
    """Dates that can be read in two ways stay text, until they meet dates whose format is known."""
    order, date_format = np.arange(len(labels)), ""
    if readings := _dates(labels):
        days, format = readings[0]
        order = np.argsort(days, kind="stable") if sort else order
        if len(readings) == 1 and "%d" in format:
            labels, date_format = days, format
        elif sort and (np.argsort(readings[-1][0], kind="stable") != order).any():
            message = f"{place}: {shown(labels[-1])} could have the day or the month first"
            raise error("ambiguous-date", message, help="write the dates like 2024-01-31")
    keys = Keys.of(labels[order], sort, table.origin, None if lines is None else lines[order])
    members = replace(keys.members, date_format=date_format, is_in_doubt=len(readings) > 1)
    return Keys(members, keys.codes[np.argsort(order)])


def _labels(cells: Sequence[Any]) -> Cells:
    """Plain text needs only its spaces taken off."""
    is_plain = {*map(type, cells)} == {str} and (text := "".join(cells)).isascii() and "'" not in text
    return np.fromiter(map(str.strip if is_plain else _label, cells), object, len(cells))


def _label(cell: object) -> object:
    if isinstance(cell, str):
        return unprotect(tidy(cell))
    return str(cell) if isinstance(cell, bool | pd.Period) else cell


def _dates(labels: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """Each way to read all the labels as dates, with its format. Plain digits are numbers."""
    if not (isinstance(first := next(iter(labels), None), str) and not first.replace(".", "", 1).isalnum()):
        return []
    with warnings.catch_warnings(action="ignore"):  # pandas warns when only the other order fits
        orders = (False,) if first[:4].isdigit() else (False, True)
        formats = {guess_datetime_format(first, dayfirst=is_first) or "" for is_first in orders}
    readings: list[tuple[np.ndarray, str]] = []
    for format in sorted(formats):
        if "%Y" in format and "%z" not in format and any(month in format for month in ("%m", "%b", "%B")):
            days = pd.to_datetime(labels, format=format, errors="coerce").to_numpy()
            if not np.isnat(days).any() and not any((days == other).all() for other, _ in readings):
                readings.append((days, format))
    return readings
