"""Reads a file with the reader that its ending calls for."""

import io
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from drodsl.base.diagnostics import error, suggest
from drodsl.base.entry_points import require_extra
from drodsl.base.files import PARQUET_SUFFIXES
from drodsl.data import parquet
from drodsl.data.delimited import read_delimited
from drodsl.data.memory import from_frame, with_keys
from drodsl.data.selection import named_columns
from drodsl.data.table import Table, joined, require_size
from drodsl.data.workbook import read_workbook
from drodsl.ir.tables import TableSpec

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNREAD = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".pkl", ".npy", ".npz", ".gz", ".zip", ".feather"}


def read_file(spec: TableSpec, path: Path) -> Table:
    if parquet.is_several(path):
        return _read_several(spec, path)
    try:
        if path.is_char_device() or path.is_block_device():
            raise OSError("it is a device, not a file")
        require_size(str(path), path.stat().st_size)
        file = path.open("rb")
    except (OSError, ValueError) as failure:
        advice = ""
        if re.search(r"(?:^|/)(?:https?|ftp|s3|gs|file):/", path.as_posix()):
            advice = "only local files are read; download it first"
        elif isinstance(failure, FileNotFoundError) and os.access(path.parent, os.R_OK):
            nearest = suggest(path.name, os.listdir(path.parent))
            advice = nearest if nearest.endswith("?") else ""
        reason = getattr(failure, "strerror", None) or failure
        raise error("cannot-read", f"cannot read {path}: {reason}", spec.span, help=advice) from None
    with file:
        return _read(
            spec, str(path), path.suffix.lower(), file if file.seekable() else io.BytesIO(file.read())
        )


def _read(spec: TableSpec, origin: str, suffix: str, file: BinaryIO) -> Table:
    if suffix in _UNREAD:
        help = "save the table as CSV, TSV, Parquet or xlsx"
        raise error("unknown-format", f"{origin}: {suffix} files are not read", help=help)
    if suffix in PARQUET_SUFFIXES:
        return from_frame(
            origin, with_keys(spec, _read_parquet(origin, file.read()).iloc[: spec.options.rows])
        )
    named = frozenset(joined(column.name) for column in named_columns(spec))
    if suffix in WORKBOOK_SUFFIXES:
        require_extra("openpyxl", "xlsx", f"reading {origin} needs openpyxl")
        return read_workbook(origin, file.read(), spec.options, named)
    texts = frozenset(map(joined, (*(each.name for each in spec.class_columns), *(spec.beside or ()))))
    return read_delimited(origin, file, spec.options, named, texts)


def _read_parquet(origin: str, content: bytes) -> pd.DataFrame:
    require_extra("pyarrow", "parquet", f"reading {origin} needs pyarrow")
    with parquet.readable(origin):
        return pd.read_parquet(io.BytesIO(content), engine="pyarrow")


def _read_several(spec: TableSpec, path: Path) -> Table:
    files, columns = parquet.list_files(path)
    require_size(str(path), sum(os.path.getsize(file.path) for file in files))
    stretches = parquet.stretches(files, spec.options.rows)
    chunks = [chunk for each in stretches for chunk in parquet.chunks(each, each.stop - each.start)]
    frame, places = parquet.joined(chunks, columns) if chunks else (pd.DataFrame(columns=columns), None)
    return replace(from_frame(str(path), with_keys(spec, frame)), places=places)
