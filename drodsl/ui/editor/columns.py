"""The names of a table's columns, from the start of its file alone."""

from itertools import islice
from pathlib import Path

from drodsl.base.files import unprotect
from drodsl.data.delimited import head_rows
from drodsl.data.formats import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from drodsl.data.header import HEAD_ROWS, Row, find_header
from drodsl.data.table import tidy
from drodsl.data.workbook import visible_sheets

_HEAD_BYTES = 2**20


def column_names(path: Path) -> list[str]:
    """The list is empty if the file cannot be read. Compiling the model reports the reason."""
    try:
        names = _names(path) if path.is_file() else []  # opening a pipe would wait
    except Exception:  # a damaged file can fail in any layer of a library
        return []
    return list(dict.fromkeys(filter(None, (tidy(unprotect(name.strip())) for name in names))))


def _names(path: Path) -> list[str]:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        from pyarrow.parquet import read_schema

        return [name for name in read_schema(path).names if not name.startswith("__index_level_")]
    heads = _sheet_heads(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else [_text_head(path)]
    return [name for head in heads if head for name in head[find_header(head)].cells]


def _text_head(path: Path) -> list[Row]:
    with path.open("rb") as stream:
        start = stream.read(_HEAD_BYTES)
    if len(start) == _HEAD_BYTES:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r"), 0)]
    return head_rows(str(path), start)[2]


def _sheet_heads(path: Path) -> list[list[Row]]:
    heads = []
    with visible_sheets(path) as sheets:
        for sheet in sheets:
            rows = (
                ["" if cell is None else str(cell) for cell in row]
                for row in sheet.iter_rows(values_only=True)
            )
            heads.append([Row(k, cells, k) for k, cells in enumerate(islice(rows, HEAD_ROWS)) if any(cells)])
    return heads
