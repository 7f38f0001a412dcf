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
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted
from drodsl.data.body import make_table
from drodsl.data.header import Row
from drodsl.data.spelling import decimal_marks, read_number
from drodsl.data.table import PANDAS_VERSION, Table, joined, settle
from drodsl.data.text import Text, count_bytes, open_text, text_rows
from drodsl.ir.tables import ReadingOptions

_CODE = re.compile(r"^(?:0\d|\d+[eE]\d+$)", re.MULTILINE)  # such as 007, which a number would not keep
_SAMPLED_COLUMNS = 100
_WHOLE_SHARE = 0.01  # of numbers with three decimals, only one in a thousand is whole
_AS_WRITTEN: dict[str, Any] = {"keep_default_na": False, "skip_blank_lines": False, "compression": None}
_AS_WRITTEN |= {} if PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


class _Body(NamedTuple):
    """The rows below the first `skip` lines."""

    stream: BinaryIO
    skip: int
    lines: Ints


def read_delimited(
    origin: str, file: BinaryIO, options: ReadingOptions, named: frozenset[str], classes: frozenset[str]
) -> Table:
    """`named` holds the model's column names after `joined`. Those in `classes` are read as text."""
    text = open_text(origin, file, options, named)
    (_, header, below), separator = text.head, text.separator
    # Cells past the last name are a column only if every row has room for them.
    width = len(header.cells) if all(len(row.cells) >= len(header.cells) for row in below) else header.extent
    sample = list(zip_longest(*(row.cells[:width] for row in below), fillvalue="")) or [("",)] * width
    marks = decimal_marks(map(read_number, set().union(*sample[:_SAMPLED_COLUMNS])))
    marks = set(options.decimal or "") or marks
    decimal = marks.pop() if len(marks) == 1 else None
    mark = "," if decimal == "," != separator else "."
    texts: dict[int, Any] = {
        k: "category" if 2 * len(set(column)) < len(column) else object  # few distinct cells, kept once each
        for k, column in enumerate(sample)
        if joined(unprotect(header.cells[k])) in classes or _is_text(column)
    }

    def parse(body: _Body) -> pd.DataFrame:
        body.stream.seek(0)
        # pandas reads on several cores if it is given a path, and may read to the end.
        path = (
            os.path.abspath(origin) if body.stream is file and isinstance(file, io.BufferedReader) else None
        )
        gaps = ["", "NA", "NaN", "nan"] if options.fill is not None else [""]  # so that numbers stay numbers
        # A column of mixed types is read cell by cell later, and only if the model selects it.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells: pd.DataFrame = pd.read_csv(
                path or body.stream,
                skiprows=body.skip,
                sep=separator,
                decimal=mark,
                names=range(width),
                nrows=None if path and not text.has_empty_end else len(body.lines[: options.rows]),
                dtype=texts or None,
                na_values={k: [""] if k in texts else gaps for k in range(width)},
                skipinitialspace=text.is_padded,
                **_AS_WRITTEN,
            )
        return cells

    # In most files each line under the header is one whole row.
    body, cells = _Body(text.stream, header.last_line, np.arange(header.last_line, text.lines) + 1), None
    if (
        options.rows is None
        and below
        and len(below[0].cells) == width
        and len(body.lines) * width <= text.size
    ):
        with suppress(pd.errors.ParserError):
            cells = parse(body)
    if cells is None or not _is_whole(cells, body, separator):
        cells = parse(body := _rewritten(origin, text, width, options.rows))
    inexact = [k for k, dtype in enumerate(cells.dtypes) if dtype.kind in "fO" and k not in texts]
    is_certain = mark == (decimal or ("." if separator == "," else None))
    if doubtful := [k for k in inexact if _is_doubtful(cells[k], sample[k], mark, is_certain)]:
        texts |= dict.fromkeys(doubtful, object)
        cells = parse(body)
    table = make_table(origin, text.head, cells, body.lines, replace(options, separator=separator))
    return replace(table, decimal=decimal)


def _is_text(sample: Sequence[str]) -> bool:
    return any(sample) and (not any(map(read_number, sample)) or bool(_CODE.search("\n".join(sample))))


def _is_doubtful(column: "pd.Series[Any]", sample: Sequence[str], mark: str, is_certain: bool) -> bool:
    """Whether pandas may have taken 1.110 for a decimal, where the column's text says otherwise."""
    if any(mark in decimal_marks([read_number(cell)]) for cell in sample):
        return False
    if not is_certain or column.dtype.kind == "O":
        return True
    values = np.abs(column.to_numpy())
    return bool(np.mean((values == values.round()) & (values >= 100)) > _WHOLE_SHARE)


def _is_whole(cells: pd.DataFrame, body: _Body, separator: str) -> bool:
    """Whether each line gave one whole row. pandas pads a short or empty row with empty cells."""
    if len(cells) != len(body.lines) or not cells.iloc[:, -1].hasnans:
        return len(cells) == len(body.lines)
    body.stream.seek(0)
    counts = count_bytes(body.stream, f'{separator}"'.encode(), sum(map(len, islice(body.stream, body.skip))))
    is_full = counts[ord(separator)] == len(cells) * (cells.shape[1] - 1) and not counts[ord('"')]
    return is_full and not cells.isna().all(axis=1).any()


def _rewritten(origin: str, text: Text, width: int, most: int | None) -> _Body:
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
    return _Body(io.BytesIO(written.getvalue().encode()), 0, np.array(lines, dtype=np.intp))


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
