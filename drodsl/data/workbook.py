"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.data.header import Row, find_header, first_rows, name_columns, require_names
from drodsl.data.table import Table, empty_file, fold, require_size


def read_workbook(origin: str, content: bytes, named: frozenset[str]) -> Table:
    sheets, with_blanks = _read_sheets(origin, content)
    if not sheets:
        raise empty_file(origin)
    heads = {
        title: first_rows(Row(line, list(map(str, cells)), line) for line, cells in rows.items())
        for title, rows in sheets.items()
    }
    title = _choose_sheet(origin, heads, named)
    if len(sheets) > 1:
        origin += f" (sheet {title})"
    if title in with_blanks:
        _require_saved_values(origin, content, title, sheets[title])
    head = heads[title]
    start = find_header(head)
    require_names(origin, head, start, named)
    lines = list(sheets[title])[start + 1 :]
    width = max(map(len, sheets[title].values()))
    rows = [row + [""] * (width - len(row)) for row in map(sheets[title].__getitem__, lines)]
    cells = pd.DataFrame(rows, dtype=object).infer_objects()
    return name_columns(origin, head[:start], head[start], cells, np.array(lines, dtype=np.intp), None)


@contextmanager
def visible_sheets(file: Path | io.BytesIO, calculated: bool = True) -> Iterator[list[Any]]:
    """Opens the sheets for reading. A formula gives its saved value if `calculated`, and else its text."""
    import openpyxl

    with (
        warnings.catch_warnings(action="ignore"),  # they concern styles and other parts that hold no data
        closing(openpyxl.load_workbook(file, read_only=True, data_only=calculated)) as book,
    ):
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record too small a range
        yield sheets


def _read_sheets(origin: str, content: bytes) -> tuple[dict[str, dict[int, list[Any]]], set[str]]:
    """The nonempty rows of each visible sheet by their number, and the sheets that have blank cells."""
    sheets: dict[str, dict[int, list[Any]]] = {}
    with_blanks = set()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require_size(f"{origin}, unpacked,", size)
        with visible_sheets(io.BytesIO(content)) as visible:
            for sheet in visible:
                rows, has_blanks = _sheet_rows(origin, sheet)
                if rows:
                    sheets[sheet.title] = rows
                if has_blanks:
                    with_blanks.add(sheet.title)
    except DroError:
        raise
    except Exception as failure:  # a damaged file can fail in any layer of the library
        raise error(
            "cannot-read",
            f"cannot read {origin} as a workbook: {failure}",
            help="save it again as xlsx without a password, or as CSV",
        ) from None
    return sheets, with_blanks


def _sheet_rows(origin: str, sheet: Any) -> tuple[dict[int, list[Any]], bool]:
    rows, width, has_blanks = {}, 0, False
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        has_blanks |= None in values
        cells = ["" if value is None else value for value in values]
        while cells and not str(cells[-1]).strip():
            cells.pop()
        if cells:
            rows[line], width = cells, max(width, len(cells))
        if len(rows) * width > limits.WORKBOOK_CELLS:
            raise error(
                "data-too-large",
                f"{origin}: sheet `{sheet.title}` is past the limit of {limits.WORKBOOK_CELLS:,} cells",
                help="save it as CSV or Parquet",
            )
    return rows, has_blanks


def _require_saved_values(origin: str, content: bytes, title: str, rows: dict[int, list[Any]]) -> None:
    """A formula that was never calculated reads as empty, so a row or column of them would vanish."""
    used = {column for row in rows.values() for column, cell in enumerate(row, 1) if cell != ""}
    with visible_sheets(io.BytesIO(content), False) as raw, visible_sheets(io.BytesIO(content)) as values:
        written, saved = (next(sheet for sheet in book if sheet.title == title) for book in (raw, values))
        lost = {
            cell.coordinate
            for cell in chain.from_iterable(written.iter_rows())
            if cell.data_type == "f" and not (cell.row in rows and cell.column in used)
        }
        for cell in chain.from_iterable(saved.iter_rows() if lost else ()):
            # A formula that gave empty text has the type of text.
            if cell.data_type == "n" and getattr(cell, "coordinate", None) in lost:
                raise error(
                    "empty-cell",
                    f"{origin}, line {cell.row}: the formula in {cell.coordinate} has no saved value",
                    help="open the workbook in a spreadsheet program and save it, which calculates it",
                )


def _choose_sheet(origin: str, heads: dict[str, list[Row]], named: frozenset[str]) -> str:
    """The only sheet, or else the only one with numbers under the columns that the model names."""
    fitting = [
        title
        for title, head in heads.items()
        if named <= set(map(fold, head[find_header(head)].cells)) and any(row.has_number for row in head)
    ]
    if len(heads) == 1 or len(fitting) == 1:
        return (fitting or list(heads))[0]
    problem = "several sheets could be the table" if fitting else "no sheet has all the model's columns"
    raise error(
        "which-sheet",
        f"{origin}: {problem}: " + ", ".join(f"`{title}`" for title in fitting or heads),
        help="save the sheet that you mean as a file of its own",
    )
