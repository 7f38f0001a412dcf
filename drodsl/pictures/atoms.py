"""A worst case whose atoms come from no sample, as under known moments or a bare support."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from drodsl.base.arrays import Floats
from drodsl.data.samples import Samples
from drodsl.pictures import canvas
from drodsl.pictures.canvas import ALERT, marker, name
from drodsl.pictures.frame import frame
from drodsl.pictures.plane import most_changed_plane, named_plane, values_of

_ROWS, _ATOMS, _BARS = 500, 2000, 20
_LEAST_AREA, _LARGEST_AREA = 8, 200  # in square points


def free_atoms(table: DataFrame, samples: Samples, columns: Sequence[str] | None, axes: Axes | None) -> Axes:
    width, weights, notes = len(samples.random_columns), table["weight"].to_numpy(float), []
    kept = np.argsort(-weights, kind="stable")[:_ATOMS]
    if kept.size < weights.size:
        notes.append(f"Shown: the {kept.size:,} heaviest of {weights.size:,} atoms.")
    values, weights = table.iloc[kept, -width:].to_numpy(float), weights[kept]
    has_rows = bool(samples.facts.columns)
    if columns is None and width == 1:
        return _stems(canvas.prepared(axes), samples.random_columns[0], values[:, 0], weights, notes)
    if columns is None and weights.size == 1 and not has_rows:
        return _bars(canvas.prepared(axes), samples.random_columns, values[0])

    rows = canvas.subsample(np.flatnonzero(samples.weights * has_rows), _ROWS)
    seen = values_of(samples, rows)[:, :width]
    if has_rows and samples.count > _ROWS:
        notes.append(f"Shown: {rows.size:,} of the {samples.count:,} samples, at random.")
    if columns is None:
        centre = seen.mean(axis=0) if has_rows else np.average(values, axis=0, weights=weights)
        plane = most_changed_plane(samples, weights @ np.abs(values - centre), seen)
    else:
        plane = named_plane(samples, columns, width)
    axes, points, ends = canvas.prepared(axes), plane.place(seen), plane.place(values)
    ends, places = np.unique(ends, axis=0, return_inverse=True)  # atoms that differ only in other columns
    weights = np.bincount(places.ravel(), weights).astype(float)
    is_far, beyond = frame(axes, points, ends, weights)
    key = canvas.scatter(axes, samples, rows, points, 14)
    areas = np.maximum(_LARGEST_AREA * weights / weights.max(), _LEAST_AREA)[~is_far]
    axes.scatter(ends[~is_far, 0], ends[~is_far, 1], areas, color=ALERT, marker="D", alpha=0.8, zorder=4)
    key.append((marker("D", color=ALERT), "atom, sized by its weight"))
    return canvas.finish(axes, plane.labels, key, [plane.note, *notes, *beyond])


def _stems(axes: Axes, column: str, values: Floats, weights: Floats, notes: list[str]) -> Axes:
    tops = np.column_stack([values, weights])
    _, beyond = frame(axes, tops[:1] * [[1, 0], [1, 1]], tops, weights)
    axes.vlines(values, 0, weights, color=ALERT)
    (dots,) = axes.plot(values, weights, "D", color=ALERT)
    axes.set_ylim(bottom=0)
    return canvas.finish(axes, (name(column), "probability"), [(dots, "atom")], [*notes, *beyond])


def _bars(axes: Axes, columns: Sequence[str], point: Floats) -> Axes:
    shown = np.sort(np.argsort(-np.abs(point), kind="stable")[:_BARS])
    bars = axes.barh(range(shown.size), point[shown], color=ALERT, alpha=0.8)
    axes.set_yticks(range(shown.size), [name(columns[k]) for k in shown], **canvas.VERBATIM)
    axes.invert_yaxis()
    notes = [f"Shown: the {_BARS} largest of {point.size:,} entries."] * (point.size > _BARS)
    return canvas.finish(axes, ("value", ""), [(bars[0], "the worst outcome")], notes)
