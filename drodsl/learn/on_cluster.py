"""New rows that lie in parts: reading them for an evaluation, and predicting one partition at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import fold
from drodsl.data.beside import Beside, merged_groups
from drodsl.data.distributed.gathering import Part, gathered, kept_parts
from drodsl.data.distributed.pieces import Key, require_plain
from drodsl.data.memory import from_frame
from drodsl.data.places import Places
from drodsl.data.samples import SCORED_BY, Classes, Samples
from drodsl.data.table import Table
from drodsl.ir.tables import TableSpec
from drodsl.learn.new_data import read_new
from drodsl.learn.schema import Schema


def read_in_parts(
    spec: TableSpec, schema: Schema, source: object, used: Mapping[str, set[int]], by: object
) -> Samples:
    """As `read_new`, and in the groups of the columns `by` if there are any."""
    names = [by] if isinstance(by, str) else by
    if by is not None and not (isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)):
        raise error("argument", "the groups of a table on a cluster must be given by the names of columns")
    parts, notes = kept_parts(replace(spec, reads=()), source, partial(_read, spec, schema, used, names))
    if by is not None:
        own = dict(parts.map(_groups))
        whole = merged_groups(list(own.values()))
        codes = np.split(whole.codes, np.cumsum([len(each) for each in own.values()])[:-1])
        parts = parts.viewed(_regrouped, whole, dict(zip(own, codes, strict=True)))
    return gathered(spec, parts, notes)


def _read(spec: TableSpec, schema: Schema, used: Mapping[str, set[int]], by: Any, table: Table) -> Samples:
    """One part's samples. For now its groups are its own, and `whole` has just a row for each of them."""
    samples = read_new(spec, schema, table, used)
    if by is None:
        return samples
    cells, codes = Beside({spec.name: spec}, {spec.name: samples}).combinations(by)
    groups = Table(table.origin, tuple(cells.columns), cells)
    return replace(samples, categories={SCORED_BY: Classes("", (), codes)}, whole=groups)


def _groups(part: Part[Samples]) -> tuple[Key, pd.DataFrame]:
    assert part.rows.whole is not None
    return part.key, part.rows.whole.frame


def _regrouped(part: Part[Samples], whole: Classes, codes: Mapping[Key, Ints]) -> Part[Samples]:
    own = replace(whole, codes=codes[part.key][part.rows.categories[SCORED_BY].codes])
    return Part(part.key, replace(part.rows, categories={SCORED_BY: own}, whole=None))


def predicted_lazily(
    spec: TableSpec, schema: Schema, frame: Any, predict: Callable[[Table], pd.DataFrame]
) -> pd.DataFrame:
    """A Dask dataframe. One made-up row tells its columns, and finds any that the data lack."""
    from dask.dataframe.dispatch import make_meta, meta_nonempty

    require_plain(replace(spec, reads=()))
    frame = frame.to_frame() if frame.ndim == 1 else frame
    row = _usable(meta_nonempty(make_meta(frame)).iloc[:1], schema)
    meta = predict(from_frame(spec.name, row))
    if spec.options.fill == "drop" and schema.classes and "prediction" in meta:  # any row may have none
        meta = meta.assign(prediction=meta["prediction"].convert_dtypes())
    meta = meta.iloc[:0]
    meta.attrs = {}
    return cast("pd.DataFrame", frame.map_partitions(_Predictor(spec.name, predict, row, meta), meta=meta))


def _usable(row: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The row with a number in each column that needs one. A `given` value is in the fitted range."""
    row, positions = row.copy(), from_frame("", row).positions
    for name in schema.columns.keys() - schema.levels.keys():
        low = schema.ranges.get(name, (1.0,))[0]
        for k in (k for column in schema.columns[name] for k in positions.get(fold(column), ())):
            own = row.dtypes.iloc[k]
            value = math.ceil(low) if own.kind in "biu" else low
            row.isetitem(k, pd.array([value]).astype(own if own.kind in "biuf" else float))
    return row


@dataclass(frozen=True, eq=False)
class _Predictor:
    origin: str
    predict: Callable[[Table], pd.DataFrame]
    row: pd.DataFrame
    meta: pd.DataFrame

    def __call__(self, frame: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
        if not len(frame):
            return self.meta.set_axis(frame.index)
        places = Places.of(f"{self.origin}, partition {partition_info['number']}", 0)
        try:
            found = self.predict(replace(from_frame(self.origin, frame), places=places))
        except DroError as fault:
            if fault.diagnostics[0].code != "no-rows":
                raise
            # Every row was dropped, as need not be so in the other partitions.
            found = self.predict(from_frame(self.origin, pd.concat([frame, self.row]))).iloc[:-1]
        found.attrs = {}
        types = {name: own for name, own in self.meta.dtypes.items() if name == "prediction"}
        return found.astype(types).set_axis(frame.index)
