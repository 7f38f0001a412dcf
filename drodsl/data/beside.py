"""The columns that tell which group or time a sample is of. The model need not use them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted, fold, listed, shown
from drodsl.data.classes import to_classes
from drodsl.data.dates import direction_of, is_out_of_order, looks_like_date, ranks, read_times
from drodsl.data.findings import Findings
from drodsl.data.keys import to_keys
from drodsl.data.samples import Classes, Samples
from drodsl.data.selection import find, matches
from drodsl.data.table import Table, as_text, cells_where, distinct_cells, is_missing
from drodsl.ir.members import Cells, first_rows, joint_codes
from drodsl.ir.tables import Column, TableSpec

_CALENDAR = re.compile(r"(year|quarter|month|week|day)\((.+)\)")
_DATE_NAME = re.compile(r"(.*[ _.-])?(?:date|datum|timestamp)")
_SMALL_NUMBER = re.compile(r"-?\d{1,3}(?:\.\d*)?")
_NO_GROUP = "(missing)"


def names_in(*asked: object) -> tuple[str, ...]:
    """The columns that these arguments may name, which a file must keep as text."""
    items = [item for each in asked for item in (each if isinstance(each, list | tuple) else [each])]
    names = {item for item in items if isinstance(item, str)}
    return (*names, *(found[2] for found in map(_CALENDAR.fullmatch, names) if found))


@dataclass(frozen=True, eq=False)
class Timeline:
    """A period is one distinct date, or one row where there are no dates."""

    periods: Mapping[str, Ints]  # by table, for each sample. The oldest is 0
    names: Sequence[object]  # of the periods
    column: str | None = None
    notes: tuple[str, ...] = ()

    def span(self, start: int, stop: int) -> str:
        ends = [as_text(self.names[k]) for k in (start, stop - 1)]
        return ends[0] if stop - start == 1 else " to ".join(ends)


class _Rows:
    """One table as it was given, and the way from its rows to its samples."""

    def __init__(self, spec: TableSpec, samples: Samples) -> None:
        assert samples.whole is not None
        self.spec, self.samples, self.whole = spec, samples, _with_index(samples.whole)
        self.kept = (
            np.arange(self.whole.count) if self.whole.kept is None else np.flatnonzero(self.whole.kept)
        )

    def has(self, name: str) -> bool:
        part = _CALENDAR.fullmatch(name)
        return bool(matches(self.whole, name) or (part and matches(self.whole, part[2])))

    def cells(self, name: str) -> "pd.Series[Any]":
        """A cell for each row as it was given, under the table's own name for the column."""
        findings = Findings()
        position = find(self.spec, self.whole, Column(name, self.spec.span), findings)
        findings.raise_errors()
        assert position is not None
        return self.whole.column(position).rename(self.whole.names[position])

    def column(self, asked: Any) -> Table:
        """A table of one column, with a row for each sample. `asked` is a name, or a value for each row."""
        if not isinstance(asked, str):
            return self._of_samples(self._values(asked))
        if matches(self.whole, asked) or not (part := _CALENDAR.fullmatch(asked)):
            return self._of_samples(self.cells(asked))
        dates = self.column(part[2])
        periods = read_times(dates, partial(_calendar, part[1], dates), is_local=True)
        return replace(dates, names=(asked,), cells=pd.DataFrame(periods))

    def _values(self, values: Any) -> "pd.Series[Any]":
        whole = self.whole
        if np.ndim(values) != 1 or len(values) != whole.count:
            message = (
                f"give a column's name, or a value for each of the {whole.count:,} rows of {whole.origin}"
            )
            raise error("argument", message)
        index = getattr(whole.cells, "index", None) if whole.lines is None else None
        has_labels = index is not None and not isinstance(index, pd.RangeIndex)
        if has_labels and isinstance(values, pd.Series) and not values.index.equals(index):
            message = f"the Series and {whole.origin} have different indexes"
            raise error("argument", message, help="align them, or pass an array to go by position")
        return pd.Series(values, name=getattr(values, "name", None) or "values")

    def _of_samples(self, cells: "pd.Series[Any]") -> Table:
        column, keys = self._kept(cells), self.samples.keys
        if keys is None:
            return column
        owners = keys.find([to_keys(self._kept(self.cells(name)), 0) for name in keys.columns])
        rows = np.flatnonzero(owners >= 0)
        first, codes = rows[first_rows(owners[rows], self.samples.count)], distinct_cells(column.column(0))[0]
        for row in rows[codes[rows] != codes[first[owners[rows]]]][:1].tolist():
            sample = f"{', '.join(keys.columns)} {shown(keys.text(int(owners[row])))}"
            both = " and ".join(shown(column.column(0).iloc[k]) for k in (first[owners[row]], row))
            help = "the rows of one sample stay together, so name a column that has one value in each"
            raise error("bad-table", f"{column.place(0, row)}: {sample} has both {both}", help=help)
        lines = None if column.lines is None else column.lines[first]
        return replace(column, cells=column.frame.iloc[first], lines=lines, kept=None)

    def _kept(self, cells: "pd.Series[Any]") -> Table:
        lines = None if self.whole.lines is None else self.whole.lines[self.kept]
        frame = cells.iloc[self.kept].reset_index(drop=True).to_frame()
        return replace(self.whole, names=(str(cells.name),), cells=frame, lines=lines, bare=False)

    def dates(self) -> list[list[str]]:
        """The columns that seem to tell time. A year may come with its parts, from coarse to fine."""
        whole = self.whole
        if whole.bare or not isinstance(whole.cells, pd.DataFrame):
            return []
        first = whole.cells.iloc[self.kept[:1]].astype(object).to_numpy()[0]
        found = [[name] for name, cell in zip(whole.names, first, strict=True) if _tells_time(name, cell)]
        parts = [name for name in ("year", "quarter", "month", "day") if matches(whole, name)]
        if parts == ["year"] and matches(whole, "week"):
            parts.append("week")
        return found or [parts] * ("year" in parts)


def _tells_time(name: str, cell: object) -> bool:
    """A name that merely ends in `date`, as `days_to_due_date` does, may be that of a count or a flag."""
    named = _DATE_NAME.fullmatch(fold(name))
    return looks_like_date(cell) or bool(named and not (named[1] and _SMALL_NUMBER.fullmatch(as_text(cell))))


def _with_index(table: Table) -> Table:
    """A DataFrame's index serves as columns too, if it has names or holds dates."""
    if not isinstance(frame := table.cells, pd.DataFrame):
        return table
    is_dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    levels = {
        str(name or "index"): frame.index.get_level_values(k)
        for k, name in enumerate(frame.index.names)
        if (name or is_dated) and not matches(table, str(name or "index"))
    }
    if not levels:
        return table
    cells = pd.concat([frame.reset_index(drop=True), pd.DataFrame(levels)], axis=1).set_axis(frame.index)
    return replace(table, names=(*table.names, *levels), cells=cells, bare=False)


def _calendar(unit: str, column: Table, times: Cells) -> Cells:
    if times.dtype.kind != "M":
        raise error("bad-date", f"{column.place(0)} holds numbers, not dates, so it has no {unit}")
    periods = pd.DatetimeIndex(times).to_period(unit[0].upper())
    return np.asarray((periods.start_time.to_period("D") if unit == "week" else periods).astype(str), object)


class Beside:
    """The columns of some tables. A table that lacks one takes that of a table of the same length."""

    def __init__(self, specs: Mapping[str, TableSpec], tables: Mapping[str, Samples]) -> None:
        self._rows = {name: _Rows(specs[name], samples) for name, samples in tables.items()}

    def _parts(self, asked: object) -> list[Any]:
        """A list of texts is of names, unless it repeats one or is as long as a table."""
        if not (isinstance(asked, list | tuple) and asked and all(isinstance(each, str) for each in asked)):
            return [asked]
        counts = [rows.whole.count for rows in self._rows.values()]
        return [asked] if len(set(asked)) < len(asked) or len(asked) in counts else list(asked)

    def _columns(self, asked: Any) -> list[Table]:
        tables = list(self._rows.values())
        having = [rows for rows in tables if not isinstance(asked, str) or rows.has(asked)]
        holders = [
            next((each for each in having if each.samples.count == rows.samples.count), rows)
            for rows in tables
        ]
        return [
            (own if own in having else other).column(asked)
            for own, other in zip(tables, holders, strict=True)
        ]

    def _by_table(self, codes: Ints) -> dict[str, Ints]:
        ends = np.cumsum([rows.samples.count for rows in self._rows.values()])
        return dict(zip(self._rows, np.split(codes, ends[:-1]), strict=True))

    def groups(self, asked: object) -> dict[str, Classes]:
        """Each table's samples by group. Several columns give a group for each combination that occurs."""
        whole = _crossed([_classes(self._columns(each)) for each in self._parts(asked)])
        return {name: replace(whole, codes=own) for name, own in self._by_table(whole.codes).items()}

    def combinations(self, names: Sequence[str]) -> tuple[pd.DataFrame, Ints]:
        """For `merged_groups`: the combinations of those columns that occur, and each sample's."""
        parts = [_classes(self._columns(name)) for name in names]
        first, codes = _combined([each.codes for each in parts])
        _require_few_groups(parts, first.size, "at least ")
        cells = [
            pd.Series(each.names, dtype=object, name=each.column).iloc[each.codes[first]] for each in parts
        ]
        return pd.concat([each.reset_index(drop=True) for each in cells], axis=1), codes

    def timeline(self, asked: object) -> Timeline:
        """The rows in time. None looks for the column, and False takes them in the order they stand in."""
        if asked is not None and asked is not False:
            return self._along(self._parts(asked))
        found, faults, notes = [], [], []
        for names in (names for rows in self._rows.values() if asked is None for names in rows.dates()):
            try:
                found.append(self._along(names))
            except DroError as fault:
                first = fault.diagnostics[0]
                if first.code in ("bad-table", "unknown-column"):  # it has no one value for each sample
                    continue
                if any(is_out_of_order(column) for column in self._columns(names[0])):
                    faults.append(first)
                notes.append(f"{first.message}, so the rows are taken as they stand, oldest first")
        found = [each for each in found if len(each.names) > 1]  # one date for all tells no order
        ordered = [each for each in found if all(map(direction_of, each.periods.values()))]
        if ordered:
            return max(
                ordered, key=lambda each: (min(map(direction_of, each.periods.values())), len(each.names))
            )
        help = "name the column to sort by with --date, or give --date none if the rows are oldest first"
        if found:
            raise error("split", f"the rows are not in the order of {shown(found[0].column)}", help=help)
        if faults:
            raise DroError(replace(faults[0], help=f"{faults[0].help}; or {help}"))
        return replace(self._by_position(), notes=tuple(notes[:1]))

    def _by_position(self) -> Timeline:
        first, *others = (rows.samples for rows in self._rows.values())
        if any(each.count != first.count for each in others):
            message = "the tables differ in length, so nothing tells which of their rows are of the same time"
            help = "name a column of dates with --date, or the one table to split with --table"
            raise error("split", message, help=help)
        names = first.index_set.index.to_flat_index().tolist()
        return Timeline(dict.fromkeys(self._rows, np.arange(first.count)), names)

    def _along(self, asked: list[Any]) -> Timeline:
        parts = [self._columns(each) for each in asked]
        first, periods = _combined(list(map(_order, parts)))
        cells = [_joined(columns).iloc[first].tolist() for columns in parts]
        names = ["-".join(map(as_text, each)) for each in zip(*cells, strict=True)] if cells[1:] else cells[0]
        column = ", ".join(columns[0].names[0] for columns in parts)
        by_table = self._by_table(periods)
        moved = [self._rows[k].whole.origin for k, own in by_table.items() if direction_of(own) < 1]
        notes = [
            f"the rows of {listed(moved)} were put in the order of {shown(column)}, oldest first"
        ] * bool(moved)
        if len(names) < max(map(len, by_table.values())):
            notes.append(
                f"{shown(column)} has {counted(len(names), 'period')}, and each one's rows stay together"
            )
        return Timeline(by_table, names, column, tuple(notes))


def merged_groups(combinations: Sequence[pd.DataFrame]) -> Classes:
    """The group of each combination of each part of a table, one part after another."""
    parts = []
    for name, cells in pd.concat(combinations, ignore_index=True).items():
        if float in map(type, cells):  # in one column the whole numbers would be floats too
            cells = cells.map(lambda cell: float(cell) if type(cell) is int else cell)
        parts.append(_classes([Table("", (str(name),), cells.to_frame())]))
    return _crossed(parts)


def _crossed(parts: Sequence[Classes]) -> Classes:
    first, codes = _combined([each.codes for each in parts])
    _require_few_groups(parts, first.size)
    names = tuple(", ".join(as_text(each.names[each.codes[row]]) for each in parts) for row in first)
    return Classes(", ".join(each.column for each in parts), names, codes)


def _require_few_groups(parts: Sequence[Classes], count: int, bound: str = "") -> None:
    if count > limits.SCORED_GROUPS:
        column = shown(", ".join(each.column for each in parts))
        message = f"{column} has {bound}{count:,} values, and the limit is {limits.SCORED_GROUPS:,}"
        raise error("limit", message, help="name a column with fewer; for dates, write `year(COLUMN)`")


def _combined(codes: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The first row of each combination of codes, in their order, and each row's combination."""
    joint = joint_codes(codes, [int(each.max()) + 1 for each in codes])
    return np.unique(joint, return_index=True, return_inverse=True)[1:]


def _joined(columns: Sequence[Table]) -> "pd.Series[Any]":
    return pd.concat([each.column(0) for each in columns], ignore_index=True)


def _order(columns: Sequence[Table]) -> Ints:
    """The dates of several tables are compared with each other, so more than their order must be clear."""
    if len(columns) == 1:
        return read_times(columns[0])
    times = [read_times(each, np.asarray) for each in columns]
    if len({each.dtype.kind for each in times}) > 1:
        raise error(
            "bad-date", f"{shown(columns[0].names[0])} has dates in one table, and numbers in another"
        )
    return ranks(np.concatenate(times))


def _classes(columns: Sequence[Table]) -> Classes:
    """The rows with no value are a group of their own."""
    cells, findings = _joined(columns), Findings()
    if (is_gap := cells_where(cells, partial(is_missing, is_name=True))).any():
        cells = cells.astype(object).mask(is_gap, _NO_GROUP)
    lines = None if columns[0].lines is None else np.resize(columns[0].lines, len(cells))
    table = replace(columns[0], cells=cells.to_frame(), lines=lines, kept=None)
    classes = to_classes(table, 0, findings, is_label=False)
    findings.raise_errors()
    assert classes is not None
    return classes


def with_kept(
    frame: pd.DataFrame, spec: TableSpec | None, samples: Samples, names: Sequence[str]
) -> pd.DataFrame:
    """Those columns in front of the frame, which has each row as it was given, or a long table's samples."""
    if spec is None:
        raise error("argument", "the model's random values have no table, so no column can be kept")
    rows, kept = _Rows(spec, samples), {}
    for name in map(str, names):
        cells = rows.cells(name) if samples.keys is None else rows.column(name).column(0)
        if rows.whole.lines is not None and cells.dtype.kind == "f":  # a workbook's gap made floats of them
            cells = cells.convert_dtypes()
        elif rows.whole.lines is not None:
            cells = cells.astype(object).map(lambda cell: unprotect(cell) if isinstance(cell, str) else cell)
        if cells.name not in frame.index.names:
            kept[f"{cells.name} (data)" if cells.name in frame else cells.name] = cells.array
    own = pd.concat([pd.DataFrame(kept), frame.reset_index(drop=True)], axis=1)
    return own.set_axis(frame.index)
