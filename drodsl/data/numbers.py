"""Converts columns to finite numbers, and reports the cells that are not."""

import datetime
import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from drodsl.base.arrays import Floats, Matrix
from drodsl.base.phrases import shown
from drodsl.data.findings import Findings
from drodsl.data.spelling import decimal_marks, looks_like_date, read_number
from drodsl.data.table import PANDAS_VERSION, Table, as_written, tidy

_REAL_KINDS = "biuf"
_TRUTH = {"true": 1.0, "false": 0.0}
_CELLS_SHOWN = 3  # of one column
_COPY_ON_WRITE = PANDAS_VERSION >= (3, 0)


class _Pinned:
    """Lends a frame's memory to NumPy. While the frame lives, pandas copies before any write."""

    def __init__(self, frame: pd.DataFrame, values: Floats) -> None:
        self.owners = frame, values
        self.__array_interface__ = values.__array_interface__


def to_numbers(table: Table, positions: Sequence[int], findings: Findings, leave_out: str) -> Matrix:
    """The columns as a matrix that the user cannot alter. `leave_out` tells how to omit column {}."""
    matrix = _real_block(table, positions)
    if matrix is None:
        matrix = np.empty((table.count, len(positions)), order="F")
        for target, position in enumerate(positions):
            if not findings.full:
                matrix[:, target] = _column(table, position, findings, leave_out)
        return matrix
    with np.errstate(all="ignore"):
        finite = np.isfinite((matrix if isinstance(matrix, np.ndarray) else matrix.data).sum())
    if not finite:
        if isinstance(matrix, np.ndarray):
            faulty = np.flatnonzero(~np.isfinite(matrix).all(axis=0))
        else:
            faulty = np.unique(matrix.indices[~np.isfinite(matrix.data)])
        for target in faulty.tolist():
            if not findings.full:
                _column(table, positions[target], findings, leave_out)
    return matrix


def _real_block(table: Table, positions: Sequence[int]) -> "Matrix | None":
    """The columns as one matrix, or None unless they all have a real numeric type."""
    adjacent = len(positions) > 0 and list(positions) == list(range(positions[0], positions[-1] + 1))
    index: Any = slice(positions[0], positions[-1] + 1) if adjacent else list(positions)
    if isinstance(table.cells, pd.DataFrame):
        return _frame_block(table.cells.iloc[:, index])
    if table.cells.dtype.kind not in _REAL_KINDS:
        return None
    if isinstance(table.cells, np.ndarray):
        return table.cells[:, index].astype(np.float64, copy=adjacent)
    whole = adjacent and len(positions) == len(table.names)
    matrix = csr_array((table.cells if whole else table.cells[:, index]).astype(np.float64, copy=True))
    matrix.sum_duplicates()
    return matrix


def _frame_block(frame: pd.DataFrame) -> "Matrix | None":
    dtypes = set(frame.dtypes.tolist())
    if any(dtype.kind not in _REAL_KINDS for dtype in dtypes):
        return None
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return _sparse_block(frame)
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    values = frame.to_numpy(dtype=np.float64, copy=not _COPY_ON_WRITE)
    if values.size and min(values.strides) != values.itemsize:  # BLAS needs one unit stride
        return values.copy(order="K")
    # pandas marks a view of its own memory as read-only.
    return values if values.flags.writeable else np.asarray(_Pinned(frame, values))


def _sparse_block(frame: pd.DataFrame) -> Matrix:
    rows, entries = [], []
    for _, column in frame.items():
        stored: Any = column.array
        if isinstance(column.dtype, pd.SparseDtype) and pd.notna(stored.fill_value) and not stored.fill_value:
            rows.append(stored.sp_index.to_int_index().indices)
            entries.append(stored.sp_values)
        else:
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
            rows.append(np.flatnonzero(values))
            entries.append(values[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    data = np.concatenate(entries, dtype=np.float64)
    return csc_array((data, np.concatenate(rows), starts), shape=frame.shape).tocsr()


def _column(table: Table, position: int, findings: Findings, leave_out: str) -> Floats:
    column = table.column(position)
    ambiguous = np.zeros(len(column), dtype=bool)
    if column.dtype.kind in _REAL_KINDS:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    elif column.dtype.kind in "mMc":
        values = np.full(len(column), np.nan)
    else:
        try:
            codes, distinct = pd.factorize(column)
            cells = distinct.tolist()
        except TypeError:  # a cell holds a list or the like
            codes, cells = np.arange(len(column)), column.tolist()
        read, doubtful = _read_cells(table, position, [*cells, None], findings)
        values, ambiguous = np.array(read)[codes], np.array(doubtful)[codes]
    if ambiguous.any():
        row = int(ambiguous.argmax())
        text = str(column.iloc[row]).strip()
        findings.fail(
            "ambiguous-number",
            f"{table.place(position, row)}: `{text}` could have a thousands separator or a decimal mark",
            help=f"write {text.replace(',', '').replace('.', '')} for the one, or {text}0 for the other; "
            "a comma-separated file with decimal points is never ambiguous",
        )
    faulty = np.flatnonzero(~np.isfinite(values))
    if len(faulty):
        _report(table, position, column, faulty, findings, leave_out)
    return values


def _read_cells(
    table: Table, position: int, cells: list[object], findings: Findings
) -> tuple[list[float], list[bool]]:
    """Each cell's value, or nan, and whether it is ambiguous."""
    readings = [read_number(tidy(cell)) if isinstance(cell, str) else None for cell in cells]
    marks = decimal_marks(readings) or {table.decimal} - {None}
    values, doubtful, grouped = [], [], None
    for cell, reading in zip(cells, readings, strict=True):
        doubtful.append(reading is not None and reading.ambiguous and len(marks) != 1)
        if reading is None:
            values.append(_as_float(cell))
        elif reading.ambiguous and len(marks) == 1 and reading.mark not in marks:
            values.append(float(round(reading.value * 1000)))
            grouped = grouped or f"{shown(cell)} as {values[-1]:.0f}"
        else:
            values.append(reading.value)
    if grouped:
        findings.note(f"{table.place(position)}: read {grouped}, going by the other numbers' decimal mark")
    return values, doubtful


def _as_float(cell: object) -> float:
    if isinstance(cell, str):
        return _TRUTH.get(cell.strip().lower(), math.nan)
    if not isinstance(cell, Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
        return math.nan
    try:
        return float(cell)
    except (OverflowError, ValueError):
        return math.nan


def is_blank(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return not tidy(cell) if isinstance(cell, str) else pd.isna(cell) is True


def _kind_of(cell: object) -> str:
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | pd.Period | np.datetime64) or (
        isinstance(cell, str) and looks_like_date(cell)
    ):
        return "dates or times"
    return "complex numbers" if isinstance(cell, complex | np.complexfloating) else "text"


def _report(
    table: Table, position: int, column: "pd.Series[Any]", rows: Any, findings: Findings, leave_out: str
) -> None:
    if len(rows) == len(column) and (len(rows) > 1 or column.dtype.kind in "mMc"):
        row = next((row for row, cell in enumerate(column) if not is_blank(cell)), 0)
        cell = column.iloc[row]
        advice = leave_out.replace("{}", as_written(table.names[position]))
        if is_blank(cell):
            findings.fail("empty-cell", f"{table.place(position, 0)}: the whole column is empty", help=advice)
            return
        if not _is_infinite(cell):
            problem = f"the column holds {_kind_of(cell)} such as {shown(cell)}, not numbers"
            findings.fail(
                "not-numeric", f"{table.place(position, row)}: {problem}", help=_units(cell) or advice
            )
            return
    for row in rows[:_CELLS_SHOWN]:
        cell = column.iloc[row]
        if is_blank(cell):
            code, problem = (
                "empty-cell",
                "the cell is empty" if isinstance(cell, str) else "the value is missing",
            )
        elif _is_infinite(cell):
            code, problem = "infinite-cell", f"{shown(cell)} is not finite"
        else:
            code, problem = "not-numeric", f"{shown(cell)} is not a number"
        if len(rows) > _CELLS_SHOWN and row == rows[_CELLS_SHOWN - 1]:
            problem += f" (and {len(rows) - _CELLS_SHOWN:,} more bad cells in this column)"
        advice = _units(cell) or "put a finite number there, or delete the row"
        findings.fail(code, f"{table.place(position, row)}: {problem}", help=advice)


def _is_infinite(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower().lstrip("+-") in ("inf", "infinity") or read_number(cell) is not None
    return isinstance(cell, Real | Decimal)


def _units(cell: object) -> str:
    if isinstance(cell, str) and read_number(cell.strip(" ()%$-\u00a0\u20ac\u00a3\u00a5")):
        return "save plain numbers, without currency or percent signs (5% is 0.05)"
    return ""
