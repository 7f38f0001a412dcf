"""CSV and TSV files."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import Diagnostic, DroError, error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted
from drodsl.data.header import Row, find_header, first_rows, most_common, name_columns, require_names
from drodsl.data.spelling import decimal_marks, read_number
from drodsl.data.table import PANDAS_VERSION, Table, empty_file, fold

_SEPARATORS = "\t;,|"
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([,;|:~^\t ])"?[,;\t ]*(?=\n|$)', re.IGNORECASE)
_SAVE_AS_UTF8 = 'save it as UTF-8 (in Excel, "CSV UTF-8")'
_SAMPLED_COLUMNS = 100
_RAGGED_ROWS_SHOWN = 5
_EXACT_FLOATS: dict[str, Any] = {} if PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


class _Body(NamedTuple):
    """The rows under the header, from byte `start` on."""

    content: bytes
    start: int
    lines: Ints
    width: int | None = None  # if set, the first row is padding that fixes this number of columns


def head_rows(origin: str, content: bytes) -> tuple[bytes, str, list[Row]]:
    """The content as UTF-8 without any `sep=` line, its separator, and its first rows."""
    content = _as_utf8_lines(origin, content)
    if declared := _DECLARED_SEPARATOR.match(content):
        separator, content = declared[1].decode(), content[declared.end() :]
    else:
        separator = _choose_separator(origin, content)
    return content, separator, first_rows(_rows(origin, _lines(content), separator))


def read_delimited(origin: str, content: bytes, named: frozenset[str], classes: frozenset[str]) -> Table:
    """`named` holds the model's column names after `fold`. The columns in `classes` are read as text."""
    content, separator, head = head_rows(origin, content)
    if not head:
        raise empty_file(origin)
    start = find_header(head)
    header, below = head[start], head[start + 1 :]
    require_names(origin, head, start, named)
    if not below:
        _require_closed_quotes(origin, header, list(_lines(content))[header.line - 1 :], separator)
        return name_columns(origin, head[:start], header, pd.DataFrame(), np.empty(0, np.intp), None)
    if len(header.cells) == 1 and fold(header.cells[0]) not in named:
        _require_one_column(origin, header, _lines(content))

    marks = decimal_marks([read_number(cell) for row in below for cell in row.cells[:_SAMPLED_COLUMNS]])
    decimal = next(iter(marks)) if len(marks) == 1 else None
    as_text = [position for position, name in enumerate(header.cells) if fold(unprotect(name)) in classes]
    parser_mark = "," if decimal == "," != separator else "."
    body, cells = _assume_regular(content, header), None
    if len(body.lines) * len(below[0].cells) <= len(content):  # or else some rows are short
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            cells = _parse(body, separator, parser_mark, as_text)
    if cells is None or not _is_regular(cells, header, len(body.lines)):
        body = _make_regular(origin, content, separator, header)
        cells = _parse(body, separator, parser_mark, as_text)
    if parser_mark != decimal and (separator != "," or marks):
        # The decimal mark is uncertain, so each column with fractions is read as text and judged alone.
        doubtful = [position for position, dtype in enumerate(cells.dtypes) if dtype.kind in "fO"]
        if set(doubtful) - set(as_text):
            cells = _parse(body, separator, parser_mark, as_text + doubtful)
    return name_columns(origin, head[:start], header, cells, body.lines, decimal)


def _require_one_column(origin: str, header: Row, lines: Iterable[str]) -> None:
    """Refuses rows like `1 200` under a header of two words: each could be one number or two."""
    rows = filter(str.strip, islice(lines, header.last_line - 1, None))
    title = next(rows).strip()
    width = len(title.split(" "))
    if (
        width > 1
        and '"' not in title
        and all(row.strip().count(" ") == width - 1 and read_number(row) for row in rows)
    ):
        raise error(
            "ambiguous-number",
            f"{origin}: each row may be one number with spaces in it, or {width} columns",
            help="for columns, separate them with commas; for one number, put the header in quotes",
        )


def _as_utf8_lines(origin: str, content: bytes) -> bytes:
    """Checked UTF-8 with plain line ends. It stays in bytes, which the parser reads without a copy."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        content = content if content.isascii() else content.decode("utf-8-sig").encode()
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        raise error(
            "not-utf8", f"{origin}, line {line}: this is not UTF-8 text", help=_SAVE_AS_UTF8
        ) from None
    if b"\0" in content:
        raise error("not-utf8", f"{origin} is not UTF-8 text: it holds zero bytes", help=_SAVE_AS_UTF8)
    return content


def _lines(content: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(content))


def _rows(origin: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells, reader.line_num)
            line = reader.line_num + 1
    except csv.Error:
        raise error(
            "bad-quote",
            f"{origin}, line {line}: a cell runs past {csv.field_size_limit():,} characters",
            help='look for a " that is never closed',
        ) from None


def _choose_separator(origin: str, content: bytes) -> str:
    """The separator that gives a header of words above the largest share of numeric cells."""
    scores = {}
    for separator in _SEPARATORS:
        with suppress(DroError):
            rows = first_rows(_rows(origin, _lines(content), separator))
            if not rows:
                continue
            start = find_header(rows)
            header = rows[start]
            cells = [cell for row in rows[start + 1 :][:8] for cell in row.cells[:_SAMPLED_COLUMNS]]
            numeric = sum(1 for cell in cells if read_number(cell)) / max(1, len(cells))
            splits = len(header.cells) > 1 and most_common([len(row.cells) for row in rows[start:]]) > 1
            if splits:
                scores[separator] = (start == 0 or not header.has_number, True, numeric, header.filled)
            elif not any(other in header.cells[0] for other in _SEPARATORS):
                # One column, in which a comma can only be part of a number.
                scores[separator] = (numeric > 0.5, False, numeric, 1)
    return max(scores, key=scores.__getitem__, default=",")


def _parse(body: _Body, separator: str, decimal: str, as_text: Sequence[int]) -> pd.DataFrame:
    stream = io.BytesIO(body.content)
    stream.seek(body.start)
    padded = body.width is not None
    # A column of mixed types is read again cell by cell, and only if the model selects it.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells: pd.DataFrame = pd.read_csv(
            stream,
            sep=separator,
            decimal=decimal,
            header=None,
            nrows=len(body.lines) + padded,
            usecols=None if body.width is None else list(range(body.width)),
            dtype=dict.fromkeys(as_text, object),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=b" " in body.content,
            **_EXACT_FLOATS,
        )
    return cells.iloc[int(padded) :]


def _assume_regular(content: bytes, header: Row) -> _Body:
    """The body, on the assumption that each line under the header is one row."""
    start = 0
    for _ in range(header.last_line):
        start = content.index(b"\n", start) + 1
    tail = content[-1000:]
    stop = len(content) - len(tail) + len(tail.rstrip(b"\n"))
    count = content.count(b"\n", start, stop) + 1
    return _Body(content, start, header.last_line + 1 + np.arange(count))


def _is_regular(cells: pd.DataFrame, header: Row, lines: int) -> bool:
    """Whether each line gave one whole row. The parser pads a short or empty row with empty cells."""
    if len(cells) != lines or not header.extent <= cells.shape[1] <= len(header.cells):
        return False
    if cells.iloc[:, header.extent :].ne("").any(axis=None):
        return False
    last = cells.iloc[:, header.extent - 1]
    return last.dtype.kind in "biuf" or all(str(cell).strip() for cell in last.unique())


def _make_regular(origin: str, content: bytes, separator: str, header: Row) -> _Body:
    """The nonempty rows under the header, each checked to have as many cells as the header."""
    physical = list(_lines(content))
    kept, lines, ragged = [], [], []
    least = width = header.extent
    widest, shortest = header, len(header.cells)
    for row in _rows(origin, physical, separator):
        if row.line <= header.line:
            continue
        source = physical[row.line - 1 : row.last_line]
        if len(source) > 1 or row.last_line == len(physical):
            _require_closed_quotes(origin, row, source, separator)
        if row.extent > width:
            widest, width = row, row.extent
        shortest = min(shortest, len(row.cells))
        if len(row.cells) < least or row.extent > len(header.cells):
            ragged.append(row)
            if len(ragged) == _RAGGED_ROWS_SHOWN:
                break
        kept += source
        lines.append(row.line)
    # Cells past the last name are a column only if every row has room for them.
    if ragged or shortest < width:
        raise DroError(*(_ragged(origin, row, header, separator) for row in ragged or [widest]))
    # A first row of full width fixes the parser's number of columns. Zeros suit any numeric column.
    padding = separator.join("0" * width) + "\n"
    return _Body("".join([padding, *kept]).encode(), 0, np.array(lines, dtype=np.intp), width)


def _require_closed_quotes(origin: str, row: Row, source: list[str], separator: str) -> None:
    try:
        next(csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise error(
            "bad-quote",
            f"{origin}, line {row.line}: a quote does not close at the end of its cell",
            help='close it, and write "" for a quote inside a quoted cell',
        ) from None


def _ragged(origin: str, row: Row, header: Row, separator: str) -> Diagnostic:
    count = len(row.cells) if len(row.cells) < header.extent else row.extent
    if count < header.extent:
        advice = f"column `{header.cells[count].strip()}` has no cell; complete the row or delete it"
    else:
        advice = (
            f"quote any cell that holds {separator!r}; if the rows start with their names, as R writes "
            "them, add a name for that column at the start of the header"
        )
    return Diagnostic(
        "ragged-row",
        f"{origin}, line {row.line}: the row has {counted(count, 'cell')}, "
        f"but the header on line {header.line} has {header.extent}",
        help=advice,
    )
