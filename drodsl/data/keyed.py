"""Tables that are read by key: the entries of sets and params, and samples that are laid out over sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import Diagnostic, error
from drodsl.base.phrases import counted, shown
from drodsl.data.findings import Findings
from drodsl.data.keys import header_keys, to_keys
from drodsl.data.numbers import read_numbers, to_numbers
from drodsl.data.selection import find, matches, named_columns, select, selections
from drodsl.data.sources import Sources
from drodsl.data.table import Table, as_text, distinct_cells, is_unnamed
from drodsl.ir.entries import Entries, looked_up
from drodsl.ir.index_sets import IndexSet, entry_names, members_of
from drodsl.ir.members import Keys, first_rows
from drodsl.ir.tables import Column, Part, Selection, TableSpec

_ADVICE = "name a column of numbers; a column of text can be a place of a set, as in `set S = t[key, {}]`"


class KeyedTable:
    def __init__(self, spec: TableSpec, table: Table, keys: dict[int, Keys] | None = None) -> None:
        self.spec, self.table, self.findings = spec, table, Findings()
        self._keys = keys or {}

    def under(self, spec: TableSpec) -> "KeyedTable":
        """The same table, once its sets are known. Its key columns are not converted again."""
        return KeyedTable(spec, self.table, self._keys)

    def entries(self) -> dict[str, Entries]:
        """What the model's sets and params take, by name."""
        found = {}
        for part, selection in self.spec.reads:
            if part is Part.HEADER:
                saved_index = [0] if selection.excepting and is_unnamed(self.table.names[0]) else []
                keys: Sequence[Keys] = [header_keys(self.table, self._selected(selection, saved_index))]
                found[selection.name] = Entries(self.table.origin, tuple(keys))
            elif part is Part.KEYS:
                keys = members_of("", [c.name for c in selection.columns], self.keys(selection.columns)).keys
                found[selection.name] = Entries(self.table.origin, tuple(keys))
            elif selection.sets:
                found[selection.name] = self._by_key(selection, ())
            else:
                found[selection.name] = self._plain(selection)
        self.findings.raise_errors()
        return found

    def _plain(self, selection: Selection) -> Entries:
        """Numbers in the table's order. The first column names the rows, unless it is read as numbers."""
        table, positions = self.table, self._selected(selection)
        values = dense(to_numbers(table, positions, self.findings, _ADVICE))
        numbers = (each for part, each in self.spec.reads if part is Part.NUMBERS and not each.sets)
        is_named = not any(0 in self._selected(each) for each in numbers)
        rows = tuple(map(as_text, table.column(0))) if is_named else ()
        return Entries(table.origin, (), values, names=(rows, tuple(table.names[k] for k in positions)))

    def keys(self, columns: Sequence[Column]) -> list[Keys]:
        positions = [find(self.spec, self.table, column, self.findings) for column in columns]
        self.findings.raise_errors()
        return [self._keys_at(position) for position in positions if position is not None]

    def _keys_at(self, position: int) -> Keys:
        if position not in self._keys:
            self._keys[position] = to_keys(self.table, position)
        return self._keys[position]

    def _selected(self, selection: Selection, taken: Sequence[int] = ()) -> list[int]:
        positions = select(self.spec, self.table, selection, self.findings)
        self.findings.raise_errors()
        return [position for position in positions if position not in taken]

    def _key_columns(self, selection: Selection) -> list[int]:
        names = self.table.names
        is_implied = len(selection.keys) == 1 and (
            selection.is_wide or selection.keys[0].span is selection.span
        )
        if is_implied and is_unnamed(names[0]):  # a saved index
            return matches(self.table, selection.keys[0].name)[:1] or [0]
        for key in selection.keys:
            if key.span is selection.span and not matches(self.table, key.name):
                message = f"{self.table.origin} has no key column {shown(key.name)} for `{selection.name}`"
                listed = ", ".join(map(shown, names[:12]))
                help = f"name the key columns with `by`, as in `by (origin, target)`; it has {listed}"
                raise error("unknown-column", message, key.span, help=help)
        positions = [find(self.spec, self.table, key, self.findings) for key in selection.keys]
        self.findings.raise_errors()
        return [position for position in positions if position is not None]

    def _by_key(self, selection: Selection, per: Sequence[Column]) -> Entries:
        """The rows' keys start with those of `per`. A wide table gives an entry for each cell."""
        table, at = self.table, self._key_columns(selection)
        keys = [*self.keys(per), *map(self._keys_at, at)]
        at += [position for column in per for position in matches(table, column.name)]
        positions = self._selected(selection, at if selection.is_wide else ())
        if not selection.is_wide:
            values = self._numbers(positions, self.findings, is_sampled=bool(per))[:, 0]
            self.findings.raise_errors()
            return Entries(table.origin, tuple(keys), values, table.lines)
        if not positions:
            message = f"{table.origin} has no column left for `{selection.name}`"
            raise error("no-columns", message, selection.span, help="a wide table has one for each member")
        header, columns = header_keys(table, positions), []
        faults: dict[int, tuple[Diagnostic, ...]] = {}
        for code, position in zip(header.codes.tolist(), positions, strict=True):
            columns.append(self._numbers([position], own := Findings(), is_sampled=bool(per))[:, 0])
            if own.errors:
                faults[code] = tuple(own.errors)
        rows, places = np.divmod(np.arange(table.count * len(positions)), len(positions))
        keys = [*(own.take(rows) for own in keys), header.take(places)]
        lines = None if table.lines is None else table.lines[rows]
        return Entries(table.origin, tuple(keys), np.column_stack(columns).ravel(), lines, faults)

    def _numbers(self, positions: Sequence[int], findings: Findings, is_sampled: bool) -> Floats:
        """An empty cell is nan, since its key may not be needed. Samples are filled once laid out."""
        if self.table.options.fills_cells and not is_sampled:
            return dense(to_numbers(self.table, positions, findings, _ADVICE))
        return dense(read_numbers(self.table, positions, findings, _ADVICE, keeps_gaps=True))

    def laid_out(self, own: Sources) -> tuple[TableSpec, Sources]:
        """The same samples with a row for each, and a column for each entry of a value over sets."""
        spec, shared, tables = self.spec, self.table, dict(own.own)
        samples = None
        if spec.per:
            keys = self.keys(spec.per)
            samples = members_of("the samples", [column.name for column in spec.per], keys)
            shared = replace(self._one_row_each(samples, samples.find(keys)), sample_keys=samples)
        for selection in (each for each in selections(spec) if each.sets):
            names = entry_names(selection.sets) or ()
            if shared.count * len(names) > limits.KEYED_CELLS:
                message = f"`{selection.name}` has {len(names):,} entries in each of {shared.count:,} samples"
                help = f"the limit is {limits.KEYED_CELLS:,} in all; declare it over a set of tuples"
                raise error("limit", message, selection.span, help=help)
            if samples is None:
                values = KeyedTable(spec, tables.get(selection.name, shared))._wide(selection, self.findings)
            else:
                may_lack = selection.default is None and spec.options.fill is not None
                default = np.nan if may_lack else selection.default
                sets, entries = [samples, *selection.sets], self._by_key(selection, spec.per)
                values, notes = looked_up(entries, sets, default, selection.name, selection.span)
                self.findings.notes += notes
            cells = values.reshape(shared.count, len(names))
            options = replace(shared.options, missing=())
            tables[selection.name] = replace(shared, names=names, cells=cells, bare=True, options=options)
        shared = replace(shared, notes=(*shared.notes, *self.findings.notes))
        random, given = (tuple(map(_whole, each)) for each in (spec.random, spec.given))
        sources = Sources(shared, tables)
        if samples is not None and spec.options.fill == "drop":
            sources = _complete(sources, samples)
        return replace(spec, random=random, given=given, per=()), sources

    def member_columns(self, selection: Selection, findings: Findings) -> Ints:
        """The column that each member heads, or -1 for none. An array has them in the set's order."""
        table, (among,) = self.table, selection.sets
        positions = np.array(self._selected(selection))
        if table.bare and len(positions) == among.length:
            found = np.arange(len(positions))
        else:
            numbers = Entries(
                table.origin,
                (header_keys(table, positions.tolist()),),
                np.arange(len(positions), dtype=float),
            )
            default = None if selection.default is None else -1.0
            places, notes = looked_up(numbers, [among], default, selection.name, selection.span, "column")
            found = places.astype(np.intp)
            named = {p for column in named_columns(self.spec) for p in matches(table, column.name)}
            if {*positions.tolist()} - named - {*positions[found].tolist()}:
                findings.notes += notes
        return np.where(found >= 0, positions[found], -1)

    def _wide(self, selection: Selection, findings: Findings) -> Floats:
        """Each row is a sample, and the header names the members."""
        table, found = self.table, self.member_columns(selection, findings)
        keeps_gaps = table.options.fills_cells or selection.default is not None
        values = dense(read_numbers(table, found[found >= 0].tolist(), findings, _ADVICE, keeps_gaps))
        findings.raise_errors()
        if selection.default is None:
            return values
        whole = np.full((table.count, len(found)), selection.default)
        whole[:, found >= 0] = np.where(np.isnan(values), selection.default, values)
        return whole

    def _one_row_each(self, samples: IndexSet, owners: Ints) -> Table:
        """The first row of each sample. A value that has no sets must be the same in all of them."""
        table, first = self.table, first_rows(owners, int(samples.length))
        plain = [p for each in selections(self.spec) if not each.sets for p in self._selected(each)]
        for position in (*plain, *(p for c in self.spec.categories for p in matches(table, c.name))):
            codes, cells = distinct_cells(table.column(position))
            if (codes != codes[first][owners]).any():
                codes = Keys.of(np.fromiter(map(str, cells), object, len(cells))).codes[codes]
            if (differing := np.flatnonzero(codes != codes[first][owners])).size:
                row, column = int(differing[0]), table.column(position)
                sample = f"{', '.join(samples.columns)} {shown(samples.text(int(owners[row])))}"
                both = f"{shown(column.iloc[first[owners[row]]])} and {shown(column.iloc[row])}"
                help = (
                    "give it one value in each sample, or declare the value over a set, as in `price[Stores]`"
                )
                raise error("bad-table", f"{table.place(position, row)}: {sample} has both {both}", help=help)
        rows = table.cells.iloc[first] if isinstance(table.cells, pd.DataFrame) else table.cells[first]
        return replace(
            table, cells=rows, lines=None if table.lines is None else table.lines[first], kept=None
        )


def _complete(sources: Sources, samples: IndexSet) -> Sources:
    """The sources without the samples of a long table that lack a value."""
    shared, kept = sources.shared, np.ones(sources.shared.count, dtype=bool)
    for table in sources.own.values():
        kept &= table.frame.notna().to_numpy().all(axis=1)
    if kept.all():
        return sources
    first = f"{', '.join(samples.columns)} {shown(samples.text(int(kept.argmin())))}"
    if not kept.any():
        raise error("no-rows", f"every sample of {shared.origin} lacks a value", help="write `fill = median`")
    note = f"{shared.origin}: dropped {counted(int((~kept).sum()), 'sample')} with a gap, first {first}"
    lines = None if shared.lines is None else shared.lines[kept]
    keys = samples.subset(samples.name, np.flatnonzero(kept))

    def rest(table: Table) -> Table:
        return replace(table, cells=table.frame[kept], lines=lines, sample_keys=keys)

    own = {name: rest(table) for name, table in sources.own.items()}
    return Sources(replace(rest(shared), notes=(*shared.notes, note)), own)


def laid_out_anew(spec: TableSpec, opened: Sources) -> tuple[TableSpec, Sources]:
    """New samples over the same sets. For a long table of one value over one set, they may be wide too."""
    table, keyed = opened.shared, [each for each in selections(spec) if each.sets]
    is_long = bool(keyed) or any(matches(table, column.name) for column in spec.per)
    if spec.per and len(keyed) == 1 and len((own := keyed[0]).keys) == 1 and not own.is_wide:
        is_long = not (own.name in opened.own or table.bare or _has_members(table, own, own.sets[0]))

    def as_found(each: Selection) -> Selection:
        if each.sets and spec.per and not is_long:
            each = replace(each, columns=spec.per, excepting=True, keys=())
        if each.sets and each.excepting:  # a column that is left out need not be there
            holder = opened.own.get(each.name, table)
            return replace(each, columns=tuple(c for c in each.columns if matches(holder, c.name)))
        return each

    random, given = (tuple(map(as_found, part)) for part in (spec.random, spec.given))
    spec = replace(spec, random=random, given=given, per=spec.per if is_long else ())
    return KeyedTable(spec, table).laid_out(opened)


def _has_members(table: Table, selection: Selection, among: IndexSet) -> bool:
    """Whether the header has members of the set, in place of a column of keys."""
    if matches(table, selection.keys[0].name) or not table.names:
        return False
    return bool((among.find([header_keys(table, range(len(table.names)))]) >= 0).any())


def _whole(selection: Selection) -> Selection:
    """A value over sets takes all of the table that was laid out for it."""
    return (
        Selection(selection.name, (), True, selection.span, selection.sets) if selection.sets else selection
    )
