"""CSV and other text files. The first rows settle the layout, and pandas parses the rest."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted
from drodsl.data.body import make_table
from drodsl.data.header import Row
from drodsl.data.spelling import decimal_marks, read_number
from drodsl.data.table import PANDAS_VERSION, Table, joined, settle
from drodsl.data.text import count_bytes, open_text, text_rows
from drodsl.ir.tables import ReadingOptions

_CODE = re.compile(r"^(?:0\d|\d+[eE]\d+$)", re.MULTILINE)  # such as 007, which a number would not keep
_SAMPLED_COLUMNS = 100
_PEEK_BYTES = 1000
_WHOLE_SHARE = 0.01  # of numbers with three decimals, only one in a thousand is whole
_AS_WRITTEN: dict[str, Any] = {"keep_default_na": False, "skip_blank_lines": False}
_AS_WRITTEN |= {} if PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


def read_delimited(
    origin: str, content: bytes, options: ReadingOptions, named: frozenset[str], classes: frozenset[str]
) -> Table:
    """`named` holds the model's column names after `joined`. Those in `classes` are read as text."""
    content, separator, head = open_text(origin, content, options, named)
    header, names = head.header, [joined(unprotect(name)) for name in head.header.cells]
    # Cells past the last name are a column only if every row has room for them.
    width = len(names) if all(len(row.cells) >= len(names) for row in head.below) else header.extent
    sample = list(zip_longest(*(row.cells[:width] for row in head.below), fillvalue="")) or [("",)] * width
    marks = decimal_marks(map(read_number, set().union(*sample[:_SAMPLED_COLUMNS])))
    marks = set(options.decimal or "") or marks or set("." * (separator == ","))
    decimal = marks.pop() if len(marks) == 1 else None
    mark = "," if decimal == "," != separator else "."
    texts: dict[int, Any] = {
        k: "category" if 2 * len(set(column)) < len(column) else object  # few distinct cells, kept once each
        for k, column in enumerate(sample)
        if names[k] in classes or _is_text(column)
    }

    def parse(content: bytes, start: int, count: int) -> pd.DataFrame:
        stream = io.BytesIO(content)
        stream.seek(start)
        # Skipping spaces is slow, and matters only to a file that is padded with them or before a quote.
        is_padded = (
            separator == " " or width == 1 or f"{separator} ".encode() in content[start : start + _PEEK_BYTES]
        )
        layout: dict[str, Any] = {
            "sep": separator,
            "decimal": mark,
            "skipinitialspace": is_padded or b'"' in content,
        }
        gaps = ["", "NA", "NaN", "nan"] if options.fill is not None else [""]  # so that numbers stay numbers
        layout["na_values"] = {k: [""] if k in texts else gaps for k in range(width)}
        # A column of mixed types is read cell by cell later, and only if the model selects it.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells: pd.DataFrame = pd.read_csv(
                stream, names=range(width), nrows=count, dtype=texts or None, **layout, **_AS_WRITTEN
            )
        return cells

    def is_doubtful(position: int, column: "pd.Series[Any]") -> bool:
        """Whether pandas may have taken 1.110 for a decimal, where the column's text says otherwise."""
        if any(mark in decimal_marks([read_number(cell)]) for cell in sample[position]):
            return False
        if mark != decimal or column.dtype.kind == "O":
            return True
        return ((column == column.round()) & (column.abs() >= 100)).mean() > _WHOLE_SHARE

    # In most files each line under the header is one whole row.
    start, tail = sum(map(len, islice(io.BytesIO(content), header.last_line))), content[-_PEEK_BYTES:]
    count, cells = (
        count_bytes(content, b"\n", start) - tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") + 1,
        None,
    )
    lines = header.last_line + 1 + np.arange(count)
    if options.rows is None and head.below and count * width <= len(content):  # or else some rows are short
        with suppress(pd.errors.ParserError):
            cells = parse(content, start, count)
    if cells is None or len(cells) != count or not _is_whole(cells, content, start, separator):
        rows = text_rows(origin, content, separator, header.last_line)
        content, numbers = _rewritten(origin, islice(rows, options.rows), header, width, separator)
        lines = np.array(numbers + [row.line for row in islice(rows, 1)], dtype=np.intp)
        cells = parse(content, start := 0, len(numbers))
    inexact = [k for k, dtype in enumerate(cells.dtypes) if dtype.kind in "fO" and k not in texts]
    if doubtful := {k: object for k in inexact if is_doubtful(k, cells[k])}:
        texts |= doubtful
        cells = parse(content, start, len(cells))
    table = make_table(origin, head, cells, lines, replace(options, separator=separator))
    return replace(table, decimal=decimal)


def _is_text(column: Sequence[str]) -> bool:
    return any(column) and (not any(map(read_number, column)) or bool(_CODE.search("\n".join(column))))


def _is_whole(cells: pd.DataFrame, content: bytes, start: int, separator: str) -> bool:
    """Whether no row is short, long or empty. pandas pads a short row, and makes an index of a long one."""
    if not cells.iloc[:, -1].hasnans:
        return isinstance(cells.index, pd.RangeIndex)
    is_filled = count_bytes(content, separator.encode(), start) == len(cells) * (cells.shape[1] - 1)
    return is_filled and b'"' not in content and not cells.isna().all(axis=1).any()


def _rewritten(
    origin: str, rows: Iterator[Row], header: Row, width: int, separator: str
) -> tuple[bytes, list[int]]:
    """The rows, each checked to have as many cells as the header, and their lines."""
    text, lines, least = io.StringIO(), list[int](), header.extent
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        if len(row.cells) < least or (len(row.cells) > width and row.extent > width):
            raise _ragged(origin, row, least, len(lines))
        writer.writerow([*row.cells, *[""] * (width - len(row.cells))][:width])
        lines.append(row.line)
    return text.getvalue().encode(), lines


def _ragged(origin: str, row: Row, width: int, above: int) -> DroError:
    count, advice = len(row.cells), "complete the row"
    if count > width:
        count, advice = row.extent, "quote any cell that holds the separator"
        advice += "; if the rows start with their names, as R writes them, name that column" * (not above)
    if above:
        advice += f"; if another table or a note starts here, {settle(f'rows = {above}')}"
    else:
        advice += f"; if this is the header, {settle(f'skip = {row.line - 1}')}"
    message = f"{origin}, line {row.line}: the row has {counted(count, 'cell')}, but the header has {width}"
    return error("ragged-row", message, help=advice)
