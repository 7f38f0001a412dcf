"""Reads the rows that a model is fitted to, in parts.

Each part converts its own cells. What needs a whole column is judged from a tally of all the parts, by the
code that judges a table in memory. Each part is then put together with the whole's classes and fills.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense
from drodsl.base.parts import Parts
from drodsl.data.classes import to_classes
from drodsl.data.distributed.gathering import Part, gathered, kept_parts
from drodsl.data.distributed.medians import medians
from drodsl.data.distributed.pieces import Key
from drodsl.data.filling import fill_columns
from drodsl.data.findings import Findings
from drodsl.data.keyed import KeyedTable
from drodsl.data.load import assemble, category_column, chosen_columns, is_one_column, row_weights
from drodsl.data.numbers import read_numbers
from drodsl.data.onehot import entries_of, indicators
from drodsl.data.places import Places
from drodsl.data.samples import Classes, Fills, Level, Levels, Samples
from drodsl.data.selection import Look, leave_out, looks_of, refuse_non_features
from drodsl.data.sources import open_source
from drodsl.data.table import Table, distinct_cells
from drodsl.ir.index_sets import entry_names
from drodsl.ir.members import first_rows
from drodsl.ir.tables import Column, Selection, TableSpec

Role = tuple[str, int]  # of a column of names: the declared name or "" for a category, and its position


@dataclass(frozen=True, eq=False)
class _Tally:
    """A column's distinct cells, each as the first row that has it."""

    table: Table
    is_weighted: Bools


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the whole needs to know of a part."""

    count: int
    header: Table  # with no rows
    positions: Mapping[str, list[int]]  # of each declared name's columns
    categories: Mapping[str, int]
    looks: Mapping[str, Mapping[int, Look]]
    tallies: Mapping[Role, _Tally]


@dataclass(frozen=True, eq=False)
class _Draft:
    survey: _Survey
    places: Places | None
    kept: Bools | None
    numbers: Mapping[str, Floats]  # with nan in the cells to fill
    cells: Mapping[Role, Ints]  # each row's place in the tally
    weights: Floats | None

    @property
    def count(self) -> int:
        return self.survey.count


@dataclass(frozen=True, eq=False)
class _Whole:
    """What a part needs to know of the whole."""

    codes: Mapping[Role, Mapping[Key, Ints]]  # for each cell of each part's tally
    classes: Mapping[Role, Classes]
    levels: Levels
    columns: Mapping[str, tuple[str, ...]]
    fills: Fills


def load_in_parts(spec: TableSpec, source: object) -> Samples:
    """The pilot of what `load_samples` would give for all the source's rows."""
    drafts, notes = kept_parts(spec, source, partial(_draft, spec))
    surveys, findings = dict(drafts.map(_survey)), Findings()
    whole = _judged(spec, surveys, findings)
    if spec.options.fills_cells:
        whole = replace(
            whole, fills={**whole.fills, **_fills(spec, drafts, whole, next(iter(surveys.values())))}
        )
    notes = [*next(iter(surveys.values())).header.notes, *notes, *findings.notes]
    return gathered(spec, drafts.derived(_assembled, spec, whole), notes)


def _draft(spec: TableSpec, source: Table) -> _Draft:
    sources, findings = open_source(spec, source), Findings()
    spec = _by_column(spec, sources.shared, findings)
    table = replace(sources.shared, notes=(*sources.shared.notes, *findings.notes))
    chosen = chosen_columns(spec, sources, findings)
    numbers, looks, roles, weights = {}, {}, list[Role](), None
    for each in (*spec.random, *spec.given):
        positions = chosen[each.name].positions
        if each.is_onehot:
            roles += [(each.name, position) for position in positions]
            continue
        values = read_numbers(table, positions, findings, leave_out(spec, each), spec.options.fills_cells)
        numbers[each.name] = dense(values)
        if each.excepting and not table.bare:
            looks[each.name] = looks_of(table, positions, values)
    if spec.label and is_one_column(chosen[spec.label.name], findings):
        roles.append((spec.label.name, chosen[spec.label.name].positions[0]))
    if spec.weight and is_one_column(chosen[spec.weight.name], findings):
        weights = row_weights(table, chosen[spec.weight.name].positions[0], findings)
    found = {column.name: category_column(spec, sources, column, findings)[1] for column in spec.categories}
    categories = {name: position for name, position in found.items() if position is not None}
    cells, tallies = {}, {}
    for role in (*roles, *(("", position) for position in categories.values())):
        cells[role], tallies[role] = _tally(table, role[1], weights, findings)
    findings.raise_errors()
    header = Table(
        table.origin, table.names, np.empty((0, 0)), notes=table.notes, options=table.options, is_part=True
    )
    places = {name: each.positions for name, each in chosen.items()}
    survey = _Survey(table.count, header, places, categories, looks, tallies)
    return _Draft(survey, table.places, table.kept, numbers, cells, weights)


def _by_column(spec: TableSpec, table: Table, findings: Findings) -> TableSpec:
    """Each value over a set lists its members' columns, in the set's order."""

    def listed(each: Selection) -> Selection:
        positions = KeyedTable(spec, table).member_columns(each, findings)
        columns = tuple(Column(table.names[position], each.span) for position in positions)
        return replace(each, columns=columns, excepting=False)

    random, given = (tuple(listed(s) if s.sets else s for s in own) for own in (spec.random, spec.given))
    return replace(spec, random=random, given=given)


def _tally(table: Table, position: int, weights: Floats | None, findings: Findings) -> tuple[Ints, _Tally]:
    assert table.places is not None
    column = table.column(position)
    codes, distinct = distinct_cells(column)
    rows, repeats = first_rows(codes, len(distinct)), np.bincount(codes)
    if rows.size > limits.DISTRIBUTED_CATEGORIES:
        findings.fail(
            "too-many-classes",
            f"{table.place(position)} has more than {limits.DISTRIBUTED_CATEGORIES:,} different values",
            help="that is the limit for classes and categories; declare numbers with `given` or `random`",
        )
    cells, name = column.iloc[rows].reset_index(drop=True).to_frame(0), table.names[position]
    tally = Table(
        table.origin, (name,), cells, options=table.options, places=table.places.at(rows), repeats=repeats
    )
    return codes, _Tally(tally, np.bincount(codes, weights) > 0)


def _survey(part: Part[_Draft]) -> tuple[Key, _Survey]:
    return part.key, part.rows.survey


def _judged(spec: TableSpec, surveys: Mapping[Key, _Survey], findings: Findings) -> _Whole:
    first = next(iter(surveys.values()))
    codes, classes, levels, columns, fills = {}, {}, {}, {}, {}

    def tallied(role: Role) -> Table:
        tables = [each.tallies[role].table for each in surveys.values()]
        return replace(
            tables[0],
            cells=pd.concat([each.frame for each in tables], ignore_index=True),
            places=Places.stacked(
                [each.places for each in tables if each.places], [each.count for each in tables]
            ),
            repeats=np.concatenate([each.repeats for each in tables if each.repeats is not None]),
        )

    def shared_out(role: Role, numbers: Ints) -> None:
        ends = np.cumsum([each.tallies[role].table.count for each in surveys.values()])
        codes[role] = dict(zip(surveys, np.split(numbers, ends[:-1]), strict=True))

    for each in (*spec.random, *spec.given):
        names = tuple(first.header.names[position] for position in first.positions[each.name])
        columns[each.name] = (entry_names(each.sets) or names) if each.sets else names
        if each.name in first.looks:
            looks = {
                position: Look.joined([survey.looks[each.name][position] for survey in surveys.values()])
                for position in first.looks[each.name]
                if all(position in survey.looks[each.name] for survey in surveys.values())
            }
            refuse_non_features(spec, first.header, each, looks, findings)
        if each.is_onehot:
            own, occurring = list[Level](), set[int]()
            for role in ((each.name, position) for position in first.positions[each.name]):
                if (entries := entries_of(tallied(role), 0, own, each, findings)) is None:
                    break
                shared_out(role, entries)
                is_weighted = np.concatenate(
                    [survey.tallies[role].is_weighted for survey in surveys.values()]
                )
                occurring.update(entries[is_weighted].tolist())
            levels[each.name], columns[each.name] = tuple(own), tuple(map(str, own))
            fills[each.name] = {str(level): 0.0 for k, level in enumerate(own) if k in occurring}
    for role in first.tallies:
        if role[0] not in levels and (
            found := to_classes(tallied(role), 0, findings, is_label=bool(role[0]))
        ):
            shared_out(role, found.codes)
            classes[role] = replace(found, codes=found.codes[:0])
    findings.raise_errors()
    return _Whole(codes, classes, levels, columns, fills)


def _fills(spec: TableSpec, drafts: Parts[Part[_Draft]], whole: _Whole, first: _Survey) -> Fills:
    fills, fill = {}, spec.options.fill
    for name in (each.name for each in (*spec.random, *spec.given) if not each.is_onehot):
        columns, values = whole.columns[name], drafts.viewed(_numbers, name)
        typical = np.full(len(columns), np.nan)
        if isinstance(fill, str):
            sums, counts = values.total(_sums)
            np.divide(sums, counts, out=typical, where=counts > 0)
            typical = medians(values, counts) if fill == "median" else typical
        found = fill_columns(typical[None], fill, first.header.origin, columns)
        fills[name] = dict(zip(columns, found.tolist(), strict=True))
    return fills


def _numbers(part: Part[_Draft], name: str) -> Floats:
    return part.rows.numbers[name]


def _sums(values: Floats) -> tuple[Floats, Ints]:
    return np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0)


def _assembled(part: Part[_Draft], spec: TableSpec, whole: _Whole) -> Part[Samples]:
    draft, survey = part.rows, part.rows.survey

    def codes(role: Role) -> Ints:
        return whole.codes[role][part.key][draft.cells[role]]

    def classes(role: Role) -> Classes:
        return replace(whole.classes[role], codes=codes(role))

    values: dict[str, Matrix] = dict(draft.numbers)
    for name, levels in whole.levels.items():
        entries: Sequence[Ints] = [codes((name, position)) for position in survey.positions[name]]
        values[name] = indicators(entries, draft.count, len(levels))
    label = classes((spec.label.name, survey.positions[spec.label.name][0])) if spec.label else None
    categories = {name: classes(("", position)) for name, position in survey.categories.items()}
    table = replace(survey.header, cells=np.empty((draft.count, 0)), places=draft.places, kept=draft.kept)
    known = (whole.columns, values, label, draft.weights, categories, whole.levels, whole.fills)
    return Part(part.key, assemble(spec, table, Findings(), *known))
