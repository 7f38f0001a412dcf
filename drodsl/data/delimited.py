"""CSV and other text files. The first rows settle the layout, and pandas parses the rest."""

import csv
import io
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted
from drodsl.data.body import make_table
from drodsl.data.header import Row
from drodsl.data.spelling import decimal_marks, read_number
from drodsl.data.table import PANDAS_VERSION, Table, advise, joined
from drodsl.data.text import Text, open_text, text_rows
from drodsl.ir.tables import ReadingOptions

_CODE = re.compile(r"^(?:0\d|\d+[eE]\d+$)", re.MULTILINE)  # such as 007, which a number would not keep
_CONVERTED = ("true", "false", "inf", "infinity", "nan", "na")
_SAMPLED_COLUMNS = 100
_PEEK_BYTES = 2**18
_WHOLE_SHARE = 0.01  # of numbers with three decimals, only one in a thousand is whole
_AS_WRITTEN: dict[str, Any] = {"keep_default_na": False, "skip_blank_lines": False, "compression": None}
_AS_WRITTEN |= {} if PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


def read_delimited(
    origin: str, file: BinaryIO, options: ReadingOptions, named: frozenset[str], classes: frozenset[str]
) -> Table:
    """`named` holds the model's column names after `joined`. Those in `classes` are read as text."""
    try:
        return _read(origin, open_text(origin, file, options, named, _PEEK_BYTES), options, classes)
    except UnicodeDecodeError:  # the start of the file did not show its encoding
        return _read(origin, open_text(origin, file, options, named), options, classes)


def _read(origin: str, text: Text, options: ReadingOptions, classes: frozenset[str]) -> Table:
    stream, separator, (_, header, below) = text
    # Cells past the last name are a column only if every row has room for them.
    width = len(header.cells) if all(len(row.cells) >= len(header.cells) for row in below) else header.extent
    sample = list(zip_longest(*(row.cells[:width] for row in below), fillvalue="")) or [("",)] * width
    marks = decimal_marks(map(read_number, set().union(*sample[:_SAMPLED_COLUMNS])))
    marks = set(options.decimal or "") or marks
    decimal = marks.pop() if len(marks) == 1 else None
    mark = "," if decimal == "," != separator else "."
    texts: dict[int, Any] = {
        k: _text_type(column)
        for k, column in enumerate(sample)
        if joined(unprotect(header.cells[k])) in classes or _is_text(column)
    }

    stream.seek(0)
    above, start = b"".join(islice(stream, max(header.line - 1, 0))), stream.read(_PEEK_BYTES)
    # Skipping spaces is slow, and matters only before a quote or in a file that is padded with them.
    is_padded = separator == " " or any(sign.encode() in start for sign in ('"', "\n ", f"{separator} "))

    def parse(stream: BinaryIO, skip: int) -> pd.DataFrame:
        # Told any type, pandas leaves the numbers in separate arrays, and joining them costs a copy.
        if texts and all(kind == "category" for kind in texts.values()):
            cells = parse_as(stream, skip, None)
            if all(pd.api.types.infer_dtype(cells[k]) == "string" for k in texts):
                return cells
        return parse_as(stream, skip, texts or None)

    def parse_as(stream: BinaryIO, skip: int, types: dict[int, Any] | None) -> pd.DataFrame:
        stream.seek(0)
        gaps = ["", "NA", "NaN", "nan"] if options.fill is not None else [""]  # so that numbers stay numbers
        empty: dict[Any, list[str]] = {k: [""] if k in texts else gaps for k in range(width)}
        # A column of mixed types is read cell by cell later, and only if the model selects it.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells: pd.DataFrame = pd.read_csv(
                stream if isinstance(stream, io.BytesIO) else os.path.abspath(origin),  # on several cores
                sep=separator,
                decimal=mark,
                skiprows=skip,
                names=range(width),
                dtype=types,
                na_values=empty,
                skipinitialspace=is_padded,
                **_AS_WRITTEN,
            )
        return cells

    # In most files each line under the header is one whole row. pandas would follow a quote that it skips.
    skip, cells = header.last_line, None
    is_plain = below and len(below[0].cells) == width and b'"' not in above and header.line == skip
    if options.rows is None and is_plain and (width <= _SAMPLED_COLUMNS or _has_room(text, width)):
        with suppress(pd.errors.ParserError):
            cells = parse(stream, skip)
    if cells is not None and (cells := _whole_rows(cells, text)) is not None:
        lines = skip + 1 + np.arange(len(cells))
    else:
        (stream, lines), skip = _rewritten(origin, text, width, options.rows), 0
        cells = parse(stream, skip)
    inexact = [k for k, dtype in enumerate(cells.dtypes) if dtype.kind in "fO" and k not in texts]
    is_certain = mark == (decimal or ("." if separator == "," else None))
    if doubtful := [k for k in inexact if _is_doubtful(cells[k], sample[k], mark, is_certain)]:
        texts |= dict.fromkeys(doubtful, object)
        cells = parse(stream, skip).iloc[: len(cells)]
    table = make_table(origin, text.head, cells, lines, replace(options, separator=separator))
    return replace(table, decimal=decimal)


def _is_text(sample: Sequence[str]) -> bool:
    return any(sample) and (not any(map(read_number, sample)) or bool(_CODE.search("\n".join(sample))))


def _text_type(sample: Sequence[str]) -> Any:
    """Categories are quick for few distinct cells, but pandas converts them unless one is a plain word."""
    has_word = any(cell[:1].isalpha() and cell.strip().lower() not in _CONVERTED for cell in sample)
    return "category" if has_word and 2 * len(set(sample)) < len(sample) else object


def _is_doubtful(column: "pd.Series[Any]", sample: Sequence[str], mark: str, is_certain: bool) -> bool:
    """Whether pandas may have taken 1.110 for a decimal, where the column's text says otherwise."""
    if any(mark in decimal_marks([read_number(cell)]) for cell in sample):
        return False
    if not is_certain or column.dtype.kind == "O":
        return True
    values = np.abs(column.to_numpy())
    has_fraction = values > np.floor(values)
    return bool(has_fraction.any() and np.mean(~has_fraction & (values >= 100)) > _WHOLE_SHARE)


def _whole_rows(cells: pd.DataFrame, text: Text) -> pd.DataFrame | None:
    """The rows without empty ones at the end, or None unless each came from one line and is whole."""
    for position in np.flatnonzero([dtype.kind == "O" for dtype in cells.dtypes]).tolist():
        if "\n" in "".join(map(str, cells[position].unique().tolist())):
            return None
    if not cells.iloc[:, -1].hasnans:
        return cells
    # pandas pads a short row with empty cells, so only the count of separators tells.
    is_filled = cells.notna().any(axis=1).to_numpy()
    count, body = int(is_filled.sum()), _body(text)
    is_whole = b'"' not in body and body.count(text.separator.encode()) == count * (cells.shape[1] - 1)
    return cells.iloc[:count] if is_whole and is_filled[:count].all() else None


def _has_room(text: Text, width: int) -> bool:
    """Whether padding its lines to that width takes memory in proportion to the file."""
    return (body := _body(text)).count(b"\n") * width <= 2 * len(body)


def _body(text: Text) -> bytes:
    text.stream.seek(0)
    return text.stream.read().split(b"\n", text.head.header.last_line)[-1]


def _rewritten(origin: str, text: Text, width: int, most: int | None) -> tuple[BinaryIO, Ints]:
    """The rows that are not empty, each checked against the header. One more line marks what is left out."""
    header, written, lines = text.head.header, io.StringIO(), list[int]()
    rows, least = text_rows(origin, text.stream, text.separator, header.last_line), header.extent
    writer = csv.writer(written, delimiter=text.separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in islice(rows, most):
        if len(row.cells) < least or (len(row.cells) > width and row.extent > width):
            raise _ragged(origin, row, least, len(lines))
        writer.writerow([*row.cells, *[""] * (width - len(row.cells))][:width])
        lines.append(row.line)
    lines += [row.line for row in islice(rows, 1)]
    return io.BytesIO(written.getvalue().encode()), np.array(lines, dtype=np.intp)


def _ragged(origin: str, row: Row, width: int, above: int) -> DroError:
    count, advice = len(row.cells), "complete the row"
    if count > width:
        count, advice = row.extent, "quote any cell that holds the separator"
        advice += "; if the rows start with their names, as R writes them, name that column" * (not above)
    if above:
        advice += f"; if another table or a note starts here, {advise(f'rows = {above}')}"
    else:
        advice += f"; if this is the header, {advise(f'skip = {row.line - 1}')}"
    message = f"{origin}, line {row.line}: the row has {counted(count, 'cell')}, but the header has {width}"
    return error("ragged-row", message, help=advice)
