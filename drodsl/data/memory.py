"""Tables passed from Python."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import PARQUET_SUFFIXES
from drodsl.base.parts import Parts
from drodsl.base.phrases import are_positions, positions_as_names
from drodsl.data import parquet
from drodsl.data.table import Table, header_name, joined
from drodsl.ir.tables import Part, TableSpec

_KINDS = "pass a path, a DataFrame, a 2-D array, a sparse matrix, or a dict of arrays"


@dataclass(frozen=True, eq=False)
class OnWorkers:
    """A Dask dataframe or the Path of Parquet files, for the workers of this cluster to read."""

    source: Any
    cluster: object  # as `connect` takes it


def is_distributed(source: object) -> bool:
    """Whether it is to be read in parts."""
    is_frame = hasattr(type(source), "__dask_graph__") and hasattr(type(source), "map_partitions")
    return isinstance(source, OnWorkers | Parts) or (is_frame and hasattr(type(source), "expr"))


def on_workers(sources: Mapping[str, object], sampled: Sequence[str], cluster: object) -> dict[str, object]:
    """The sources, with those of the `sampled` tables that workers can read marked for that cluster."""
    marked = {}
    for name in sampled:
        if isinstance(source := sources[name], str | os.PathLike):
            path = Path(source)
            is_missing_folder = not (path.suffix or path.exists())  # which reading it will report
            if parquet.is_several(path) or path.suffix.lower() in PARQUET_SUFFIXES or is_missing_folder:
                marked[name] = OnWorkers(path, cluster)
        elif is_distributed(source):
            marked[name] = OnWorkers(source, cluster)
    if not marked:
        message = "a cluster reads samples from Parquet files or a Dask dataframe, and no table is either"
        raise error("distributed", message, help="save the samples as Parquet, or leave the cluster out")
    return {**sources, **marked}


def needs_memory(origin: str) -> DroError:
    """The refusal of a table on a cluster by what does not run on parts."""
    return error(
        "distributed",
        f"{origin} is on a Dask cluster, and this needs its rows in one process",
        help="`compile` and `solve` work on a cluster, and a fit's `evaluate` and `predict`; "
        "for the rest pass a pandas DataFrame, such as `table.sample(frac=0.01).compute()`",
    )


def from_frame(origin: str, frame: pd.DataFrame) -> Table:
    if isinstance(frame.columns, pd.MultiIndex):
        raise error("bad-table", f"{origin} has several levels of column names", help="keep one level")
    names = tuple(map(header_name, frame.columns.tolist(), count()))
    return Table(origin, names, frame, bare=are_positions(names))


def with_keys(spec: TableSpec, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the levels of its index that hold keys as columns, as `to_csv` would write them."""
    keyed = [each for each in (*spec.random, *spec.given) if each.sets]
    keyed += [each for part, each in spec.reads if each.sets or part is Part.HEADER]
    left_out = (column for each in keyed if each.excepting for column in each.columns)
    lacking = {joined(column.name) for column in (*spec.key_columns, *left_out)}
    if lacking:
        lacking -= {joined(str(name)) for name in frame.columns}
    if levels := [name for name in frame.index.names if name is not None and joined(str(name)) in lacking]:
        return frame.reset_index(levels)
    is_unnamed = frame.index.names == [None] and not isinstance(frame.index, pd.RangeIndex)
    if is_unnamed and any(len(each.keys) == 1 and joined(each.keys[0].name) in lacking for each in keyed):
        return frame.reset_index(names="")
    return frame


def from_object(origin: str, source: Any) -> Table:
    """A vector is one column."""
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        return from_frame(origin, source)
    if is_distributed(source):
        raise needs_memory(origin)
    if hasattr(type(source), "__dask_graph__") and source.__dask_graph__() is not None:
        message = f"{origin} is a Dask collection, but not a dataframe"
        raise error("distributed", message, help="pass all the columns as one Dask dataframe")
    cells: Any = source if issparse(source) else _as_array(origin, source)
    if cells.ndim not in (1, 2):
        found = f"has {cells.ndim} dimensions" if cells.ndim else f"is of type {type(source).__name__}"
        raise error("bad-table", f"{origin} {found}, which is not a table", help=_KINDS)
    if cells.dtype.names and cells.ndim == 1:
        return from_frame(origin, pd.DataFrame(cells))
    if cells.ndim == 1 and not issparse(cells) and _holds_records(cells):
        return from_frame(origin, pd.DataFrame(list(cells)))
    if cells.ndim == 1:
        cells = cells.reshape((cells.shape[0], 1))
    if cells.shape[1] > limits.DATA_COLUMNS:
        raise error(
            "data-too-large",
            f"{origin} has {cells.shape[1]:,} columns, and the limit is {limits.DATA_COLUMNS:,}",
        )
    names = positions_as_names(cells.shape[1])
    return Table(origin, names, cells if isinstance(cells, np.ndarray) else csr_array(cells), bare=True)


def _holds_records(cells: "np.ndarray[Any, Any]") -> bool:
    return cells.dtype == object and len(cells) > 0 and all(isinstance(cell, dict) for cell in cells)


def _as_array(origin: str, source: Any) -> "np.ndarray[Any, Any]":
    if np.ma.is_masked(source):
        return np.where(source.mask, np.array(None), source.data.astype(object))
    if hasattr(source, "columns") or hasattr(source, "column_names"):
        raise error(
            "bad-table",
            f"{origin} is a table of another library, whose column names would be lost",
            help="convert it to a pandas DataFrame",
        )
    try:
        cells = np.asarray(source)
        # NumPy turns a list of numbers and words into words alone.
        return np.array(source, dtype=object) if cells.dtype.kind == "U" else cells
    except (ValueError, TypeError):
        raise error("ragged-row", f"the rows of {origin} differ in length", help=_KINDS) from None
