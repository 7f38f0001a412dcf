"""Reads new rows against the columns and classes that a model was fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from drodsl.base.arrays import Matrix, dense
from drodsl.base.diagnostics import error
from drodsl.base.phrases import first_few
from drodsl.data.classes import to_known_classes
from drodsl.data.findings import Findings
from drodsl.data.load import join, row_weights
from drodsl.data.numbers import to_numbers
from drodsl.data.samples import Classes, Samples
from drodsl.data.selection import find
from drodsl.data.sources import Sources, open_source
from drodsl.data.table import Table
from drodsl.ir.tables import Column, Selection, TableFacts, TableSpec
from drodsl.learn.schema import Schema


def read_new(spec: TableSpec, schema: Schema, source: object, used: Mapping[str, set[int]]) -> Samples:
    """Reads new rows. Only the columns in use must be there, and the others are filled with zeros."""
    fitted = {
        selection.name: _listed(selection, schema.columns.get(selection.name))
        for selection in (*spec.random, *spec.given, *filter(None, (spec.label, spec.weight)))
    }
    wanted = {
        name: replace(selection, columns=tuple(selection.columns[k] for k in sorted(used[name])))
        for name, selection in fitted.items()
        if name in used
    }
    # A dict may also hold entries that are not in use, under their declared names.
    offered = fitted if isinstance(source, Mapping) else wanted
    sources = open_source(TableSpec(spec.name, spec.path, spec.span, tuple(offered.values())), source)
    table, findings = sources.shared, Findings()
    places = _places(spec, sources, fitted, wanted, findings)
    findings.raise_errors()

    def numbers(name: str) -> Matrix:
        width = len(fitted[name].columns)
        if name not in places:
            return csr_array((table.count, width))
        values = to_numbers(*places[name], findings, "the model was fitted to numbers in {}")
        if values.shape[1] == width:
            return values
        spread = csr_array(values) @ csr_array(
            (np.ones(len(used[name])), (np.arange(len(used[name])), sorted(used[name]))),
            shape=(len(used[name]), width),
        )
        return csr_array(spread)

    random = [numbers(selection.name) for selection in spec.random]
    given = {selection.name: dense(numbers(selection.name)) for selection in spec.given}
    label, weights = None, None
    if spec.label and (place := places.get(spec.label.name)):
        codes = to_known_classes(place[0], place[1][0], schema.classes, findings)
        label = Classes(spec.label.columns[0].name, schema.classes, codes)
    if spec.weight and (place := places.get(spec.weight.name)):
        weights = row_weights(dense(numbers(spec.weight.name))[:, 0], place[0], place[1][0], findings)
    findings.raise_errors()
    read = {name: values[:, sorted(used[name])] for name, values in given.items() if name in used}
    return Samples(
        origin=table.origin,
        random=join(random, table.count),
        random_columns=tuple(name for each in spec.random for name in schema.columns[each.name]),
        given=dense(join(list(given.values()), table.count)),
        given_columns=tuple(name for each in spec.given for name in schema.columns[each.name]),
        label=label,
        categories={},
        weights=np.full(table.count, 1 / table.count) if weights is None else weights,
        lines=table.lines,
        facts=TableFacts(schema.columns, {k: (float(v.min()), float(v.max())) for k, v in read.items()}),
        notes=tuple(dict.fromkeys([*table.notes, *findings.notes])),
    )


def _listed(selection: Selection, names: tuple[str, ...] | None) -> Selection:
    if names is None:
        return selection
    return replace(selection, columns=tuple(Column(name, selection.span) for name in names), excepting=False)


def _places(
    spec: TableSpec,
    sources: Sources,
    fitted: Mapping[str, Selection],
    wanted: Mapping[str, Selection],
    findings: Findings,
) -> dict[str, tuple[Table, list[int]]]:
    if sources.shared.bare and (by_order := _by_order(spec, sources.shared, fitted, wanted)) is not None:
        return by_order
    places = {}
    for name, selection in wanted.items():
        table = sources.own.get(name, sources.shared)
        found = [find(spec, table, column, findings) for column in selection.columns if not findings.full]
        places[name] = (table, [position for position in found if position is not None])
    return places


def _by_order(
    spec: TableSpec, table: Table, fitted: Mapping[str, Selection], wanted: Mapping[str, Selection]
) -> dict[str, tuple[Table, list[int]]] | None:
    """An array holds the columns in use, in order. None if it is laid out like the array that was fitted."""
    names = [column.name.removeprefix("x") for each in fitted.values() for column in each.columns]
    left_out = [
        c.name.removeprefix("x") for s in (*spec.random, *spec.given) if s.excepting for c in s.columns
    ]
    if len(set(names)) == len(names) and {*names, *left_out} == set(table.names):
        return None
    needed = [column.name for each in wanted.values() for column in each.columns]
    if len(needed) != len(table.names):
        raise error(
            "bad-table",
            f"{table.origin} has {len(table.names):,} columns without names, and {len(needed):,} are needed",
            help=f"pass a DataFrame, or these in order: {first_few(needed, 12)}",
        )
    ends = np.cumsum([len(each.columns) for each in wanted.values()]).tolist()
    return {
        name: (table, list(range(end - len(each.columns), end)))
        for (name, each), end in zip(wanted.items(), ends, strict=True)
    }
