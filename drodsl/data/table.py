"""A table as read, before any column is converted to numbers or classes."""

import re
from collections.abc import Callable
from dataclasses import field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from drodsl.base import limits
from drodsl.base.arrays import Bools, Ints
from drodsl.base.diagnostics import error
from drodsl.base.frozen import frozen
from drodsl.base.phrases import fold, fold_all, shown, tidy
from drodsl.data.findings import row_name
from drodsl.data.places import Places
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.tables import ReadingOptions

PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_MISSING = {"nan", "n/a", "#n/a", "null", "<na>", "?", "#value!", "#ref!", "#div/0!", "#name?", "#num!"}
UNNAMED = r"unnamed: \d+|\.\.\.\d+|__index_level_\d+__"


def joined(name: str) -> str:
    """The key by which `sepal_length` finds the column `Sepal Length`."""
    return fold(name).replace(" ", "_")


def as_text(cell: object) -> str:
    """A cell as CSV would hold it. Workbooks and pandas give every date a time."""
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def is_blank(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return not tidy(cell) if isinstance(cell, str) else pd.isna(cell) is True


def is_missing(cell: object, *, is_name: bool = False) -> bool:
    """Whether the cell stands for no value. Among names, NA is North America or Namibia."""
    return is_blank(cell) or (
        isinstance(cell, str) and (fold(cell) in _MISSING or (fold(cell) == "na" and not is_name))
    )


def distinct_cells(column: "pd.Series[Any]") -> tuple[Ints, list[object]]:
    """Each row's index among the column's distinct cells, and the list of those cells."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # a cell holds a list or the like
        return np.arange(len(column)), column.tolist()
    return codes, distinct.tolist()


def cells_where(column: "pd.Series[Any]", holds: Callable[[Any], object]) -> Bools:
    codes, cells = distinct_cells(column)
    return np.array([bool(holds(cell)) for cell in cells], dtype=bool)[codes]


def header_name(cell: object, position: int) -> str:
    return tidy(cell if type(cell) is str else as_text(cell)) or f"Unnamed: {position}"


def is_unnamed(name: str) -> bool:
    return re.fullmatch(UNNAMED, name, re.IGNORECASE) is not None


def as_written(name: str) -> str:
    """A column's name as a model must write it."""
    return name if name.isidentifier() else f'"{name}"'


def advise(option: str) -> str:
    """Advice on a reading option."""
    return f"write `table(..., {option})`"


def require_size(origin: str, size: int) -> None:
    if size > limits.DATA_FILE_BYTES:
        raise error(
            "data-too-large",
            f"{origin} holds {size:,} bytes, and the limit is {limits.DATA_FILE_BYTES:,}",
            help="pass the data from Python, or stream Parquet files with `--cluster local`",
        )


@frozen()
class Table:
    origin: str
    names: tuple[str, ...]
    cells: "pd.DataFrame | np.ndarray[Any, Any] | csr_array[Any, tuple[int, int]]"  # by position
    lines: Ints | None = None
    decimal: str | None = None  # the decimal mark that the file's numbers show, if they agree
    bare: bool = False  # it came as an array, so its column names are only positions
    notes: tuple[str, ...] = ()
    options: ReadingOptions = field(default_factory=ReadingOptions)  # with the separator that was found
    kept: Bools | None = None  # for each row as it was given, whether `fill = drop` left it in
    sample_keys: IndexSet | None = None  # once a long table is laid out with a row for each sample
    # If the spec has `beside`: the table before any cell was emptied or row dropped, and the rows that stay.
    whole: "Table | None" = None
    places: Places | None = None  # of a table that is joined from several files or partitions
    is_part: bool = False  # of a larger table, so what needs a whole column is judged elsewhere
    repeats: Ints | None = None  # of a tally: the number of rows that each row stands for

    @property
    def count(self) -> int:
        return int(self.cells.shape[0])

    @property
    def total_count(self) -> int:
        return self.count if self.repeats is None else int(self.repeats.sum())

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The positions of the columns, keyed by `fold` of their names."""
        found: dict[str, list[int]] = {}
        for position, name in enumerate(fold_all(self.names)):
            found.setdefault(name, []).append(position)
        return found

    @property
    def frame(self) -> pd.DataFrame:
        """The cells of a table that is not sparse."""
        assert isinstance(self.cells, pd.DataFrame | np.ndarray)
        return pd.DataFrame(self.cells)

    def column(self, position: int) -> "pd.Series[Any]":
        if isinstance(self.cells, pd.DataFrame):
            column = self.cells.iloc[:, position]
            return pd.Series(np.asarray(column)) if isinstance(column.dtype, pd.SparseDtype) else column
        if isinstance(self.cells, np.ndarray):
            return pd.Series(self.cells[:, position])
        return pd.Series(self.cells[:, [position]].toarray().ravel())

    def place(self, position: int, row: int | None = None) -> str:
        if row is not None and self.places is not None:
            return f"{self.places.name(row)}, column {shown(self.names[position])}"
        where = "" if row is None else f", {row_name(row, self.lines, self.kept)}"
        return f"{self.origin}{where}, column {shown(self.names[position])}"
