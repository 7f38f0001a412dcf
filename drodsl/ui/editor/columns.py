"""The names of a table's columns, from the start of its file alone."""

import io
from pathlib import Path

from drodsl.base.diagnostics import Source
from drodsl.base.files import PARQUET_SUFFIXES, unprotect
from drodsl.base.phrases import tidy
from drodsl.data.formats import WORKBOOK_SUFFIXES
from drodsl.data.header import read_head
from drodsl.data.text import open_text
from drodsl.data.workbook import candidates, open_sheets
from drodsl.ir.tables import ReadingOptions
from drodsl.language.check.reading import reading_options
from drodsl.language.syntax import parse, tree

_HEAD_BYTES = 2**20


def column_names(path: Path, statement: str) -> list[str]:
    """`statement` declares the table. The list is empty if the file cannot be read. Compiling says why."""
    try:
        data = parse(Source("", statement)).statements[0]
        options = reading_options(data) if isinstance(data, tree.Data) else ReadingOptions()
        names = _names(path, options) if path.is_file() else []  # opening a pipe would wait
    except Exception:  # a damaged file can fail in any layer of a library
        return []
    return list(dict.fromkeys(filter(None, (tidy(unprotect(name.strip())) for name in names))))


def _names(path: Path, options: ReadingOptions) -> list[str]:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        from pyarrow.parquet import read_schema

        return [name for name in read_schema(path).names if not name.startswith("__index_level_")]
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        with path.open("rb") as stream:
            start = stream.read(_HEAD_BYTES)
        if len(start) == _HEAD_BYTES:
            start = start[: max(start.rfind(b"\n"), start.rfind(b"\r"), 0)]
        return list(open_text(str(path), io.BytesIO(start), options, frozenset()).head.header.cells)
    with open_sheets(path) as sheets:
        heads = filter(None, candidates(sheets, options).values())
    return [
        name for rows in heads for name in read_head(str(path), iter(rows), options, frozenset()).header.cells
    ]
