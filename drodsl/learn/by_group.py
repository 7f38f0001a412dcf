"""An evaluation for each group of the rows, and the group that fares worst."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.phrases import first_few, shown
from drodsl.data.samples import SCORED_BY, Classes, Samples
from drodsl.ir.tables import TableSpec
from drodsl.learn.evaluation import Evaluation
from drodsl.learn.scorers import Score

Tables = Mapping[str, Samples]


def with_groups(tables: Tables, groups: Mapping[str, Classes]) -> dict[str, Samples]:
    """The groups go with the rows from now on, and the tables as they were given are let go."""
    return {
        name: replace(
            samples,
            categories={**samples.categories, SCORED_BY: groups[name]}
            if name in groups
            else samples.categories,
            whole=None,
        )
        for name, samples in tables.items()
    }


def grouped(
    specs: Mapping[str, TableSpec], tables: Tables, by: object, window: object, date: object
) -> Tables:
    """New rows in groups: those of the column `by`, or consecutive windows of so many periods."""
    from drodsl.data.beside import Beside

    if by is not None and (window is not None or date is not None):
        raise error("argument", "the rows are scored either by a column or by windows of time, not both")
    beside = Beside(specs, tables)
    if by is not None:
        return with_groups(tables, beside.groups(by))
    if not (isinstance(window, Integral) and (size := int(window)) >= 1):
        raise error("argument", f"the window must be a whole number of at least 1, not {window}")
    timeline = beside.timeline(date)
    starts = range(0, total := len(timeline.names), size)
    if len(starts) > limits.SCORED_GROUPS:
        message = f"there are {len(starts):,} windows, and the limit is {limits.SCORED_GROUPS:,}"
        raise error("limit", message, help="use a longer window")
    names = tuple(timeline.span(start, min(start + size, total)) for start in starts)
    column = timeline.column or "samples"
    return with_groups(
        tables, {k: Classes(column, names, own // size) for k, own in timeline.periods.items()}
    )


def groups_of(tables: Tables) -> Classes | None:
    return next(
        (each.categories[SCORED_BY] for each in tables.values() if SCORED_BY in each.categories), None
    )


def parts_of(tables: Tables) -> Iterator[tuple[int, float, Tables]]:
    """Each group that has weight in every table, with its code, its share of the weight, and its rows."""
    if (first := groups_of(tables)) is None:
        return
    count, rows, sizes = len(first.names), {}, {}
    for name, samples in tables.items():
        if groups := samples.categories.get(SCORED_BY):
            ends = np.cumsum(np.bincount(groups.codes, minlength=count))
            rows[name] = np.split(np.argsort(groups.codes, kind="stable"), ends)
            sizes[name] = samples.category_sizes(SCORED_BY)
    shares = [own for own, _ in sizes.values()]
    for code in np.flatnonzero(np.all(shares, axis=0)).tolist():
        parts = {
            name: replace(tables[name].among(rows[name][code], SCORED_BY, code, own[code], n[code]), notes=())
            for name, (own, n) in sizes.items()
        }
        yield code, float(shares[0][code]), {**tables, **parts}


def by_group(
    whole: Evaluation, tables: Tables, evaluate: Callable[[Tables], Evaluation], score: Score
) -> Evaluation:
    if (column := groups_of(tables)) is None:
        return whole
    groups = {str(column.names[code]): evaluate(part) for code, _, part in parts_of(tables)}
    values = {name: each.figures[score.name] for name, each in groups.items()}
    worst, notes = worst_of(values, score)
    return replace(
        whole, by=column.column, groups=groups, worst_group=worst, messages=(*whole.messages, *notes)
    )


def worst_of(values: Mapping[str, float], score: Score) -> tuple[str | None, list[str]]:
    """The group with the worst score, and a note on those that have none."""
    known = {name: value for name, value in values.items() if not math.isnan(value)}
    lacking = first_few([shown(name) for name in values if name not in known])
    notes = [f"the {score.name} is undefined for {lacking}, which cannot count as the worst group"]
    return max(known, key=lambda name: score.sign * known[name], default=None), notes * bool(lacking)
