"""The best recourse at outcomes that the user names."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base.arrays import Floats, Ints, Value, dense
from drodsl.base.diagnostics import error, suggest
from drodsl.base.phrases import fold, shown
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.load import load_samples
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.rewrite import nodes
from drodsl.ir.tables import Column, Selection, TableSpec
from drodsl.rewrite.recourse.choices import Chooser

_ORIGIN = "the outcome"


@dataclass(frozen=True, eq=False)
class Actions:
    source: Instance
    chooser: Chooser
    decisions: Mapping[str, Floats]

    def __call__(self, outcome: object) -> dict[str, Value] | pd.DataFrame:
        table, is_single = self._as_table(outcome)
        stage, (read, outcomes) = self.chooser.stage, self._read(table)
        offsets = Evaluator(self.decisions, outcomes)(stage.offset)
        at_samples = Evaluator(self.decisions, outcomes_of(self._samples))(stage.offset)
        found = self.chooser.widened(at_samples)(np.broadcast_to(offsets, (len(offsets), read.count)))
        for row in (failed := np.flatnonzero(np.isinf(found.costs)))[:1].tolist():
            place = "this outcome" if is_single else read.place(row)
            place += f", nor at {failed.size - 1:,} more after it" * (failed.size > 1)
            if not found.blamed[:, row].any():
                raise error("recourse", f"the constraints have no finite value at {place}", stage.span)
            message = f"no recourse meets {stage.named(np.flatnonzero(found.blamed[:, row]))} at {place}"
            span = stage.conditions[stage.owners[np.argmax(found.blamed[:, row])]].span
            raise error(
                "recourse",
                message,
                span,
                help="only the outcomes that the model covers are sure to have a feasible recourse",
            )
        if is_single:
            actions = stage.split(found.actions[:, 0])
            return {name: value if value.ndim else float(value) for name, value in actions.items()}
        columns = [
            f"{v.name}[{', '.join(map(str, at))}]" if at else v.name
            for v in stage.variables
            for at in np.ndindex(*map(int, v.shape))
        ]
        index = outcome.index if isinstance(outcome, pd.DataFrame) else None
        return pd.DataFrame(found.actions.T, index, columns)

    @cached_property
    def _samples(self) -> Samples:
        return self.source.samples(self.chooser.stage.table)

    @cached_property
    def _declared(self) -> dict[str, tuple[str, ...]]:
        """The columns of each `random` and `given` name that the second stage uses."""
        samples, found = self._samples, {}
        for node in nodes([self.chooser.stage.offset]):
            if isinstance(node, ex.Random | ex.Given):
                columns = samples.random_columns if isinstance(node, ex.Random) else samples.given_columns
                found[node.name] = columns[node.start : node.start + math.prod(node.dims)]
        return found

    @cached_property
    def _label(self) -> ex.Label | None:
        return next((node for node in nodes([self.chooser.stage.offset]) if isinstance(node, ex.Label)), None)

    def _as_table(self, outcome: Any) -> tuple[object, bool]:
        """Returns a table, and whether it is one outcome. Unnamed values go in the declared order."""
        if isinstance(outcome, pd.Series):
            outcome = outcome.to_numpy() if isinstance(outcome.index, pd.RangeIndex) else outcome.to_dict()
        elif hasattr(outcome, "_asdict"):
            outcome = outcome._asdict()
        if isinstance(outcome, Mapping):
            cells = self._by_column(outcome)
            is_single = not any(isinstance(cell, list | tuple) or np.ndim(cell) for cell in cells.values())
            return pd.DataFrame([cells]) if is_single else cells, is_single
        if not isinstance(outcome, list | tuple | np.ndarray | int | float | np.number):
            return outcome, False
        array = np.array(outcome, dtype=object, ndmin=1)
        columns = self._samples.random_columns + self._samples.given_columns
        if array.size and all(isinstance(row, Mapping) for row in array.flat):
            return pd.DataFrame([self._by_column(row) for row in array.flat]), False
        if array.ndim > 2 or array.shape[-1] != len(columns):
            message = (
                f"an outcome without names must have {len(columns):,} values, but the shape is {array.shape}"
            )
            raise error("bad-table", message, help=suggest("", columns, "columns"))
        return pd.DataFrame(np.atleast_2d(array), columns=list(columns)).infer_objects(), array.ndim == 1

    def _by_column(self, outcome: Mapping[Any, Any]) -> dict[str, Any]:
        """A declared name stands for its columns."""
        names = dict(self._declared)
        if self._label is not None and self._samples.label is not None:
            names[self._label.name] = (self._samples.label.column,)
        own = {column for columns in names.values() for column in columns}
        cells: dict[str, Any] = {}
        for key, value in outcome.items():
            entries = {str(key): value}
            if len(names.get(key, ())) > 1 and isinstance(value, pd.Series) and key not in own:
                # Labels other than the default ones are the names of its columns.
                is_plain = value.index.equals(pd.RangeIndex(len(value)))
                entries = entries if is_plain else {str(label): cell for label, cell in value.items()}
            if key in names and key not in own and key in entries:
                columns, array = names[key], np.array(value, dtype=object)
                if len(columns) > 1 and array.size != len(columns):
                    message = f"`{key}` has {len(columns):,} entries, but the outcome gives {array.size:,}"
                    raise error("bad-table", message, help="pass several outcomes as a DataFrame")
                entries = dict(
                    zip(columns, array.flat if array.size == len(columns) else [value], strict=True)
                )
            for column in entries.keys() & cells.keys():
                raise error("bad-table", f"the outcome gives {shown(column)} twice", help="keep one of them")
            cells |= entries
        return cells

    def _read(self, table: object) -> tuple[Samples, Outcomes]:
        """Reads the outcomes. Only the columns that the second stage uses must be there."""
        samples, span = self._samples, self.chooser.stage.span
        used = list(dict.fromkeys(column for columns in self._declared.values() for column in columns))
        label = samples.label if self._label is not None else None
        spec = TableSpec(
            _ORIGIN,
            "",
            span,
            given=(Selection(_ORIGIN, tuple(Column(name, span) for name in used), False, span),) * bool(used),
            categories=(Column(label.column, span),) if label else (),
        )
        read = load_samples(spec, table)
        values = np.c_[dense(read.given), np.zeros(read.count)]  # the zeros stand in for unused columns
        position = {name: k for k, name in enumerate(used)}
        random, given = (
            values[:, [position.get(name, -1) for name in columns]]
            for columns in (samples.random_columns, samples.given_columns)
        )
        return read, Outcomes(random, given, self._labels(read)) if label else Outcomes(random, given)

    def _labels(self, read: Samples) -> Ints:
        label = self._samples.label
        assert label is not None
        known = {fold(str(name)): k for k, name in enumerate(label.names)}
        found, codes = read.categories[label.column], []
        for name in found.names:
            code = label.names.index(name) if name in label.names else known.get(fold(str(name)))
            if code is None:
                message = f"{shown(name)} in {read.origin} is not a class of {shown(label.column)}"
                raise error("classes", message, help=suggest(str(name), map(str, label.names), "classes"))
            codes.append(code)
        return np.array(codes)[found.codes]
