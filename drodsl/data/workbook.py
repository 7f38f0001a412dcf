"""Excel workbooks."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error, suggest
from drodsl.base.phrases import fold, shown
from drodsl.data.body import make_table
from drodsl.data.header import HEAD_ROWS, Row, read_head
from drodsl.data.table import Table, advise, as_text, is_blank, joined, require_size
from drodsl.ir.tables import ReadingOptions


def read_workbook(origin: str, content: bytes, options: ReadingOptions, named: frozenset[str]) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            require_size(f"{origin}, unpacked,", sum(member.file_size for member in archive.infolist()))
        with open_sheets(io.BytesIO(content)) as sheets:
            sheet = _choose_sheet(origin, sheets, options, named)
            origin += f" (sheet {sheet.title})" * (len(sheets) > 1)
            rows, unsaved = _read_rows(origin, sheet, options.skip or 0)
    except DroError:
        raise
    except Exception as failure:  # a damaged file can fail in any layer of the library
        help = "save it again as xlsx without a password, or as CSV"
        raise error("cannot-read", f"cannot read {origin} as a workbook: {failure}", help=help) from None
    head = read_head(origin, _as_text(rows.items()), options, named)
    lines = [line for line in rows if line > head.header.line]
    kept = lines[: options.rows]
    widest = max((len(rows[line]) for line in kept), default=0)
    cells = pd.DataFrame([(rows[k] + [None] * widest)[:widest] for k in kept], dtype=object).infer_objects()
    # An empty cell among values is an error of its own, if the model selects it and nothing fills it.
    width = head.header.extent if options.fill is None else 0
    last = kept[-1] if len(kept) == options.rows else math.inf
    if lost := {(r, c) for r, c in unsaved if head.header.line <= r <= last and (r not in rows or c > width)}:
        _require_saved_values(origin, content, sheet.title, lost)
    return make_table(origin, head, cells, np.array(lines, dtype=np.intp), options)


@contextmanager
def open_sheets(file: Path | io.BytesIO, calculated: bool = True) -> Iterator[list[Any]]:
    """A formula gives its saved value if `calculated`, and else its text."""
    import openpyxl

    with (
        warnings.catch_warnings(action="ignore"),  # they concern styles and other parts that hold no data
        closing(openpyxl.load_workbook(file, read_only=True, data_only=calculated)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
        yield book.worksheets


def candidates(sheets: list[Any], options: ReadingOptions) -> dict[Any, list[Row]]:
    """The sheet that the options name, or else the visible ones, each with its first rows."""
    name, first = options.sheet, (options.skip or 0) + 1
    return {
        sheet: list(islice(_as_text(enumerate(sheet.iter_rows(first, values_only=True), first)), HEAD_ROWS))
        for sheet in sheets
        if (sheet.sheet_state == "visible" if name is None else fold(sheet.title) == fold(name))
    }


def _as_text(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
    texts = (Row(line, ["" if cell is None else as_text(cell) for cell in row], line) for line, row in rows)
    return (row for row in texts if row.extent)


def _choose_sheet(origin: str, sheets: list[Any], options: ReadingOptions, named: frozenset[str]) -> Any:
    """The only sheet with content, or else with the columns that the model names, or with numbers too."""
    heads = candidates(sheets, options)
    filled = [sheet for sheet, head in heads.items() if head] or list(heads)[:1]
    fitting = [each for each in filled if any(named <= set(map(joined, row.cells)) for row in heads[each])]
    numeric = [each for each in fitting if any(row.has_number for row in heads[each])]
    for found in (filled, fitting, numeric):
        if len(found) == 1:
            return found[0]
    titles = [sheet.title for sheet in numeric or fitting or filled or sheets]
    if options.sheet is not None:
        help = suggest(options.sheet, titles, "sheets")
        raise error("which-sheet", f"{origin} has no sheet {shown(options.sheet)}", help=help)
    problem = "several sheets could be the table" if fitting else "no sheet has all the model's columns"
    help = "to choose one, " + advise(f'sheet = "{titles[0]}"')
    raise error("which-sheet", f"{origin}: {problem}: " + ", ".join(map(shown, titles)), help=help)


def _read_rows(origin: str, sheet: Any, skip: int) -> tuple[dict[int, list[Any]], set[tuple[int, int]]]:
    """The rows that are not empty, by their number, and the cells that are stored without a value."""
    rows, width, unsaved = {}, 0, set()
    for line, cells in enumerate(sheet.iter_rows(skip + 1), skip + 1):
        # A formula that gave empty text has the type of text, and a cell that is not stored has no row.
        unsaved |= {
            (line, c.column) for c in cells if c.value is None and c.data_type == "n" and hasattr(c, "row")
        }
        row = [cell.value for cell in cells]
        while row and is_blank(row[-1]):
            row.pop()
        if row:
            rows[line], width = row, max(width, len(row))
        if len(rows) * width > limits.WORKBOOK_CELLS:
            message = f"{origin} is past the limit of {limits.WORKBOOK_CELLS:,} cells"
            raise error("data-too-large", message, help="save it as CSV or Parquet")
    return rows, unsaved


def _require_saved_values(origin: str, content: bytes, title: str, suspects: set[tuple[int, int]]) -> None:
    """A formula that was never calculated reads as empty, so it would be filled or vanish with its row."""
    with open_sheets(io.BytesIO(content), calculated=False) as sheets:
        for cell in chain.from_iterable(next(each for each in sheets if each.title == title).iter_rows()):
            if cell.data_type == "f" and (cell.row, cell.column) in suspects:
                raise error(
                    "empty-cell",
                    f"{origin}, line {cell.row}: the formula in {cell.coordinate} has no saved value",
                    help="open the workbook in a spreadsheet program and save it, which calculates it",
                )
