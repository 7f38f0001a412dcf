"""A table as read, before any column is converted to numbers or classes."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import shown

PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
_UNNAMED = re.compile(r"unnamed: \d+|\.\.\.\d+|__index_level_\d+__", re.IGNORECASE)


def tidy(text: str) -> str:
    """The text without surrounding spaces and invisible characters."""
    return text.strip() if text.isascii() else text.translate(_INVISIBLE).strip()


def fold(text: str) -> str:
    """The key by which headers and labels are compared, which ignores case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())


def header_name(cell: object, position: int) -> str:
    return tidy(str(cell)) or f"Unnamed: {position}"


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def as_written(name: str) -> str:
    """A column's name as a model must write it."""
    return name if name.isidentifier() else f'"{name}"'


def empty_file(origin: str) -> DroError:
    return error("no-rows", f"{origin} is empty", help="it needs a header, then one row for each sample")


def require_size(origin: str, size: int) -> None:
    if size > limits.DATA_FILE_BYTES:
        raise error(
            "data-too-large",
            f"{origin} holds {size:,} bytes, and the limit is {limits.DATA_FILE_BYTES:,}",
            help="pass the data from Python, as a DataFrame or an array",
        )


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    names: tuple[str, ...]
    cells: "pd.DataFrame | np.ndarray[Any, Any] | csr_array[Any, tuple[int, int]]"  # by position
    lines: Ints | None = None
    decimal: str | None = None  # the decimal mark that the file's numbers show, if they agree
    bare: bool = False  # it came as an array, so its column names are only positions
    notes: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return int(self.cells.shape[0])

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The positions of the columns, keyed by `fold` of their names."""
        found: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            found.setdefault(fold(name), []).append(position)
        return found

    def column(self, position: int) -> "pd.Series[Any]":
        if isinstance(self.cells, pd.DataFrame):
            column = self.cells.iloc[:, position]
            return pd.Series(np.asarray(column)) if isinstance(column.dtype, pd.SparseDtype) else column
        if isinstance(self.cells, np.ndarray):
            return pd.Series(self.cells[:, position])
        return pd.Series(self.cells[:, [position]].toarray().ravel())

    def place(self, position: int, row: int | None = None) -> str:
        where = "" if row is None else f", row {row}" if self.lines is None else f", line {self.lines[row]}"
        return f"{self.origin}{where}, column {shown(self.names[position])}"
