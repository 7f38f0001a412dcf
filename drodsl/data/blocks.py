"""Columns of numeric types as one matrix, with no copy where that is safe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from drodsl.base.arrays import Floats, Matrix
from drodsl.data.table import PANDAS_VERSION, Table

REAL_KINDS = "biuf"
_FEW_CELLS = 10_000
_COPY_ON_WRITE = PANDAS_VERSION >= (3, 0)


class _Pinned:
    """Lends a frame's memory to NumPy. While the frame lives, pandas copies before any write."""

    def __init__(self, frame: pd.DataFrame, values: Floats) -> None:
        self.owners = frame, values
        self.__array_interface__ = values.__array_interface__


def real_block(table: Table, positions: Sequence[int]) -> "Matrix | None":
    """The columns as one matrix, or None unless they all have a real numeric type."""
    adjacent = len(positions) > 0 and list(positions) == list(range(positions[0], positions[-1] + 1))
    whole = adjacent and len(positions) == len(table.names)
    index: Any = slice(positions[0], positions[-1] + 1) if adjacent else list(positions)
    if isinstance(table.cells, pd.DataFrame):
        if table.count * len(table.names) <= _FEW_CELLS:
            # A view means that all the columns are of one plain type. Asking for the types takes far longer.
            view = table.cells.to_numpy()
            if view.dtype.kind in REAL_KINDS and not view.flags.writeable and view.shape[1] > 1:
                return view[:, index].astype(np.float64)
        return _frame_block(table.cells.copy(deep=False) if whole else table.cells.iloc[:, index])
    if table.cells.dtype.kind not in REAL_KINDS:
        return None
    if isinstance(table.cells, np.ndarray):
        return table.cells[:, index].astype(np.float64, copy=adjacent)
    matrix = csr_array((table.cells if whole else table.cells[:, index]).astype(np.float64, copy=True))
    matrix.sum_duplicates()
    return matrix


def _frame_block(frame: pd.DataFrame) -> "Matrix | None":
    dtypes = set(frame.dtypes.tolist())
    if any(dtype.kind not in REAL_KINDS for dtype in dtypes):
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
