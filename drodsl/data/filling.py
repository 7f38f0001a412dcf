"""Fills empty cells from the training rows, and remembers them so that other rows can train instead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.diagnostics import error
from drodsl.base.phrases import shown
from drodsl.data.samples import Fills, Samples
from drodsl.ir.tables import TableSpec


def fill_columns(
    values: Floats, fill: float | str | Floats | None, origin: str, names: Sequence[str]
) -> Floats:
    """Replaces each nan by its column's value, in place, and returns those values."""
    is_gap = np.isnan(values)
    if isinstance(fill, str):
        for column in np.flatnonzero(is_gap.all(axis=0))[:1].tolist():
            message = (
                f"{origin}, column {shown(names[column])}: no training row has a value, so there is no {fill}"
            )
            raise error("empty-cell", message, help="leave the column out, or give `fill` a number")
        fill = np.nanmedian(values, axis=0) if fill == "median" else np.nanmean(values, axis=0)
    fills = np.full(len(names), fill, dtype=np.float64)
    np.copyto(values, fills, where=is_gap)
    return fills


def completed(spec: TableSpec, samples: Samples, trained: Fills | None = None) -> Samples:
    """The samples with each nan filled and the `given` ranges found. New rows take the `trained` values."""
    if spec.options.fills_cells:
        samples = replace(samples, random=dense(samples.random).copy(), given=samples.given.copy())
        fills: dict[str, dict[str, float]] = {}
        gaps: dict[tuple[str, str], Ints] = {}
        for name, columns, values in _blocks(spec, samples):
            is_gap = np.isnan(values)
            gaps |= {
                (name, columns[k]): np.flatnonzero(is_gap[:, k]) for k in np.flatnonzero(is_gap.any(axis=0))
            }
            known = (
                spec.options.fill
                if trained is None
                else np.array([trained[name][column] for column in columns])
            )
            fills[name] = dict(
                zip(columns, fill_columns(values, known, samples.origin, columns).tolist(), strict=True)
            )
        samples = replace(samples, fills=fills, gaps=gaps)
    given = _blocks(replace(spec, random=()), samples)
    ranges = {name: (float(values.min()), float(values.max())) for name, _, values in given}
    return replace(samples, facts=replace(samples.facts, ranges=ranges))


def unfilled(spec: TableSpec, samples: Samples) -> tuple[Matrix, Floats]:
    """The `random` and `given` values, with nan in the cells that were filled."""
    if samples.gaps:
        samples = replace(samples, random=dense(samples.random).copy(), given=samples.given.copy())
        for name, columns, values in _blocks(spec, samples):
            for k, column in enumerate(columns):
                values[samples.gaps.get((name, column), []), k] = np.nan
    return samples.random, samples.given


def _blocks(spec: TableSpec, samples: Samples) -> Iterator[tuple[str, tuple[str, ...], Floats]]:
    """Each declared name with its columns, and a view of its values."""
    for selections, values in ((spec.random, samples.random), (spec.given, samples.given)):
        start = 0
        for selection in selections:
            columns = samples.facts.columns[selection.name]
            yield selection.name, columns, dense(values)[:, start : start + len(columns)]
            start += len(columns)
