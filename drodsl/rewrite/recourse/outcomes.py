"""Reads the outcomes that a user names: one or many, by column, by member or in order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import Span, error, suggest
from drodsl.base.phrases import fold, shown
from drodsl.data.instance import Instance
from drodsl.data.keyed import laid_out_anew
from drodsl.data.load import load_samples
from drodsl.data.samples import Samples
from drodsl.data.sources import open_source
from drodsl.ir import expressions as ex
from drodsl.ir.entries import Entries, looked_up
from drodsl.ir.index_sets import IndexSet, product
from drodsl.ir.members import Keys
from drodsl.ir.named import entry_set
from drodsl.ir.tables import Column, Selection, TableSpec

_ORIGIN = "the outcome"


@dataclass(frozen=True, eq=False)
class Reader:
    source: Instance
    table: str
    values: Sequence[ex.Expr]  # the `random` and `given` values, and the label, that an outcome must have
    span: Span

    @cached_property
    def samples(self) -> Samples:
        return self.source.samples(self.table)

    @cached_property
    def _declared(self) -> dict[str, tuple[str, ...]]:
        """The columns of each `random` and `given` name that the second stage uses."""
        samples, found = self.samples, {}
        for node in self.values:
            if isinstance(node, ex.Random | ex.Given):
                columns = samples.random_columns if isinstance(node, ex.Random) else samples.given_columns
                found[node.name] = columns[node.start : node.start + math.prod(node.dims)]
        return found

    @cached_property
    def _spec(self) -> TableSpec | None:
        return self.source.model.tables.get(self.table)

    @cached_property
    def _sets(self) -> dict[str, IndexSet]:
        """The entries of those of them that are over sets."""
        if self._spec is None:
            used = (node for node in self.values if isinstance(node, ex.Random))
            return {node.name: found for node in used if (found := entry_set(node.axes, node.dims))}
        return {each.name: product(each.sets, [int(s.length) for s in each.sets]) for each in self._keyed}

    @cached_property
    def _keyed(self) -> list[Selection]:
        """How a table gives those values. One without samples may come with a column for each member."""
        if self._spec is None:
            is_wide = [len(among.columns) for among in self._sets.values()] == [1]
            return [Selection(k, (), True, self.span, (v,)) for k, v in self._sets.items() if is_wide]
        declared = (*self._spec.random, *self._spec.given)
        return [each for each in declared if each.sets and each.name in self._declared]

    @property
    def _per(self) -> tuple[Column, ...]:
        return self._spec.per if self._spec else ()

    @cached_property
    def _label(self) -> ex.Label | None:
        return next((node for node in self.values if isinstance(node, ex.Label)), None)

    def as_table(self, outcome: Any) -> tuple[object, bool]:
        """Returns a table, and whether it is one outcome. Unnamed values go in the declared order."""
        if isinstance(outcome, pd.Series) and _is_unlabelled(outcome, bool(self._sets)):
            outcome = outcome.to_numpy()
        elif isinstance(outcome, pd.Series) and self._per and _has_levels(outcome, self._per):
            wanted = [column.name for each in self._keyed for column in each.columns]
            return outcome.rename(wanted[0]) if len(wanted) == 1 else outcome, False
        elif hasattr(outcome, "_asdict"):
            outcome = outcome._asdict()
        if isinstance(outcome, Mapping | pd.Series):
            cells = self._by_column(outcome)
            is_single = not any(isinstance(cell, list | tuple) or np.ndim(cell) for cell in cells.values())
            for name in self._sets if is_single else ():
                if cells.keys().isdisjoint(self._declared[name]):
                    help = f'give each value by member under its name, as in {{"{name}": series}}'
                    raise error("bad-table", f"the outcome has no value for `{name}`", help=help)
            return pd.DataFrame([cells]) if is_single else cells, is_single
        if not isinstance(outcome, list | tuple | np.ndarray | int | float | np.number):
            return outcome, False
        array = np.array(outcome, dtype=object, ndmin=1)
        columns = self.samples.random_columns + self.samples.given_columns
        if array.size and all(isinstance(row, Mapping) for row in array.flat):
            return pd.DataFrame([self._by_column(row) for row in array.flat]), False
        if array.ndim > 2 or array.shape[-1] != len(columns):
            message = (
                f"an outcome without names must have {len(columns):,} values, but the shape is {array.shape}"
            )
            raise error("bad-table", message, help=suggest("", columns, "columns"))
        return pd.DataFrame(np.atleast_2d(array), columns=list(columns)).infer_objects(), array.ndim == 1

    def _gathered(self, outcome: Mapping[Any, Any] | pd.Series[Any]) -> dict[Any, Any]:
        """If only one value is over sets, its members may stand for its entries without its name."""
        samples, cells = self.samples, dict(outcome.items())
        if len(self._sets) != 1 or any(np.ndim(cell) for cell in cells.values()):
            return cells
        (name,) = self._sets
        if not cells.keys().isdisjoint([name, *self._declared[name]]):
            return cells
        others = {*samples.facts.columns, *self._declared, *samples.random_columns, *samples.given_columns}
        others |= {self._label.name, samples.label.column} if self._label and samples.label else set()
        rest = {key: cells.pop(key) for key in cells.keys() & others}
        return {**rest, name: cells if rest else outcome} if cells else rest

    def _by_member(self, name: str, given: Any) -> Floats:
        """The entries of a value over sets, from a Series or a dict. A DataFrame has the last set across."""
        given = given.stack(future_stack=True) if isinstance(given, pd.DataFrame) else given
        given = given if isinstance(given, pd.Series) else pd.Series(dict(given), dtype=object)
        among, index, span = self._sets[name], given.index, self.span
        if index.nlevels != len(among.columns):
            message = f"the outcome has {index.nlevels} levels of keys for `{name}`"
            raise error("bad-table", f"{message}, which is indexed by {', '.join(among.columns)}")
        levels, places = [fold(str(level)) for level in index.names], list(map(fold, among.columns))
        order = map(levels.index, places) if sorted(levels) == sorted(set(places)) else range(len(places))
        keys = tuple(Keys.of(np.asarray(index.get_level_values(k))) for k in order)
        try:
            entries = Entries(_ORIGIN, keys, given.to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError):
            raise error("bad-table", f"the outcome's entries of `{name}` are not all numbers") from None
        default = next((each.default for each in self._keyed if each.name == name), None)
        values, strays = looked_up(entries, [among], default, name, span)
        if strays and default is not None:  # a misspelt member would get the default
            raise error("bad-table", strays[0], help="correct them, or remove them")
        return values

    def _by_column(self, given: Mapping[Any, Any] | pd.Series[Any]) -> dict[str, Any]:
        """A declared name stands for its columns."""
        names, outcome = dict(self._declared), self._gathered(given)
        if self._label is not None and self.samples.label is not None:
            names[self._label.name] = (self.samples.label.column,)
        own = {column for columns in names.values() for column in columns}
        cells: dict[str, Any] = {}
        for key, value in outcome.items():
            is_labelled = isinstance(value, pd.Series) and not _is_unlabelled(value, True)
            if key in self._sets and (is_labelled or isinstance(value, Mapping | pd.DataFrame)):
                value = self._by_member(key, value)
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

    def read(self, table: object) -> Samples:
        """Reads the outcomes. Only the columns that the second stage uses must be there."""
        samples, span = self.samples, self.span
        used = list(dict.fromkeys(column for columns in self._declared.values() for column in columns))
        label = samples.label if self._label is not None else None
        spec = TableSpec(_ORIGIN, "", span, categories=(Column(label.column, span),) if label else ())
        options = replace((self._spec or spec).options, fill=None)  # an outcome is never made up
        spec = replace(spec, given=_listed(used, span), options=options)
        if self._keyed or self._per:
            keyed = dict.fromkeys(column for each in self._keyed for column in self._declared[each.name])
            rest = [column for column in used if column not in keyed]
            own = replace(spec, given=(*_listed(rest, span), *self._keyed), per=self._per)
            table = opened = open_source(own, table)
            if opened.shared.positions.keys().isdisjoint(map(fold, keyed)):  # no column like `demand[York]`
                (spec, table), used = laid_out_anew(own, opened), [*rest, *keyed]
        read = load_samples(spec, table)
        values = np.c_[dense(read.given), np.zeros(read.count)]  # the zeros stand in for unused columns
        position = {name: k for k, name in enumerate(used)}
        random, given = (
            values[:, [position.get(name, -1) for name in columns]]
            for columns in (samples.random_columns, samples.given_columns)
        )
        return replace(
            read,
            random=random,
            random_columns=samples.random_columns,
            given=given,
            given_columns=samples.given_columns,
            label=label and replace(label, codes=self._labels(read)),
        )

    def _labels(self, read: Samples) -> Ints:
        label = self.samples.label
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


def _listed(columns: Sequence[str], span: Span) -> tuple[Selection, ...]:
    return (Selection(_ORIGIN, tuple(Column(name, span) for name in columns), False, span),) * bool(columns)


def _is_unlabelled(values: pd.Series[Any], is_over_sets: bool) -> bool:
    """A range that does not start at 0 may list the members of a set."""
    index = values.index
    return isinstance(index, pd.RangeIndex) and (not is_over_sets or index.equals(pd.RangeIndex(len(index))))


def _has_levels(values: pd.Series[Any], per: Sequence[Column]) -> bool:
    """Whether it is a long table, with the samples in its index."""
    return {fold(column.name) for column in per} <= {fold(str(name)) for name in values.index.names}
