"""Draws how the worst-case distribution moves, relabels and reweights the samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from drodsl.api.result import Result
from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.diagnostics import suggest
from drodsl.data.samples import Samples
from drodsl.pictures import canvas
from drodsl.pictures.atoms import free_atoms
from drodsl.pictures.canvas import ALERT, FAINT, INK, Legend, marker, refusal
from drodsl.pictures.frame import frame
from drodsl.pictures.plane import (
    Plane,
    columns_of,
    draw_boundary,
    model_plane,
    most_changed_plane,
    named_plane,
    values_of,
)
from drodsl.solve.worst_case import WorstCase

_ROWS, _ATOMS = 250, 2000  # limits on what is drawn: changed or unchanged samples, and atoms
_AREA, _LARGEST_AREA = 22.0, 400.0  # in square points: of a sample of average weight, and of any
_INVISIBLE = 1e-3  # a move below this share of the view, or a change below this share of a weight
_ARROW: dict[str, Any] = {"width": 0.0025, "headwidth": 5, "headlength": 7, "headaxislength": 6, "zorder": 2}


@dataclass(frozen=True)
class _Drawn:
    """The rows that are drawn, and their atoms."""

    rows: Ints
    masses: Floats  # of the rows, in the worst case
    sources: Ints  # of the atoms, as positions among `rows`
    weights: Floats
    values: Floats
    is_flipped: Bools
    notes: list[str]


def worst_case(
    result: Result, name: str | None = None, *, columns: Sequence[str] | None = None, axes: Axes | None = None
) -> Axes:
    """Draws a worst case, with arrows for moves, rings for flipped labels and areas for weights.

    Args:
        result: A solved model.
        name: A key of `result.worst_cases`. By default it is the first.
        columns: The two columns to draw. By default they are chosen to suit the model.
    """
    found = _chosen(result, name)
    samples = found.samples
    if samples is None or not columns_of(samples):
        raise refusal("the worst case has no numeric column to draw")
    if found.atoms["source"].isna().all():
        return free_atoms(found.atoms, samples, columns, axes)
    drawn = _selection(found.atoms, samples)
    seen = values_of(samples, drawn.rows)
    if columns is None:
        plane = _plane(result, samples, seen, drawn)
    else:
        plane = named_plane(samples, columns, seen.shape[1])
    points, ends = plane.place(seen), plane.place(drawn.values)
    starts = points[drawn.sources]
    if plane.is_ranked:
        ends[:, 1] = starts[:, 1]

    axes, notes = canvas.prepared(axes), [plane.note, *drawn.notes]
    is_far, beyond = frame(axes, points, ends, drawn.weights)
    before = samples.weights[drawn.rows]
    unit = min(_AREA * np.count_nonzero(samples.weights), _LARGEST_AREA / max(*before, *drawn.masses))
    key = canvas.scatter(axes, samples, drawn.rows, points, unit * drawn.masses)
    if (is_reweighted := np.abs(drawn.masses - before) > _INVISIBLE * before).any():
        (x, y), areas = points[is_reweighted].T, unit * before[is_reweighted]
        axes.scatter(x, y, areas, facecolors="none", edgecolors=FAINT, linewidths=0.6, zorder=3)
        key.append((marker("o", color=FAINT, fillstyle="none"), "weight before"))
        notes.append("A filled area is a sample's weight in the worst case.")
    shares = np.minimum(drawn.weights / np.maximum(before, drawn.masses)[drawn.sources], 1)
    key += _arrows(axes, starts, ends - starts, shares, is_far)
    if drawn.is_flipped.any():
        (x, y), widths = ends[drawn.is_flipped].T, (0.3 + 1.2 * shares[drawn.is_flipped]).tolist()
        axes.scatter(x, y, 4 * _AREA, facecolors="none", edgecolors=ALERT, linewidths=widths, zorder=5)
        key.append((marker("o", color=ALERT, fillstyle="none", markersize=9), "label flipped"))
    if plane.level is not None and (line := draw_boundary(axes, plane.level, INK, "-", 1.2)):
        key.append((line, plane.level_name))
    return canvas.finish(axes, plane.labels, key, [*notes, *beyond])


def _chosen(result: Result, name: str | None) -> WorstCase:
    if result.certificate is None:
        raise refusal(f"there is no worst case to draw, since the status is `{result.status}`")
    if not result.worst_cases:
        raise refusal("there is no worst case to draw, since the model uses no ambiguity set")
    if name is not None and name not in result.worst_cases:
        raise refusal(
            f"there is no worst case `{name}`", suggest(str(name), result.worst_cases, "worst cases")
        )
    return result.worst_cases[next(iter(result.worst_cases)) if name is None else name]


def _selection(atoms: pd.DataFrame, samples: Samples) -> _Drawn:
    """Changed and unchanged rows are subsampled separately, so that a few changes still show."""
    weights, sources = atoms["weight"].to_numpy(float), atoms["source"].to_numpy(np.intp)
    stop = atoms.shape[1] - (samples.label is not None)
    values = atoms.iloc[:, stop - len(columns_of(samples)) : stop].to_numpy(float)
    is_flipped, notes = np.zeros(weights.size, dtype=bool), []
    if samples.label is not None:
        codes = pd.Index(samples.label.names, dtype=object).get_indexer(pd.Index(atoms.iloc[:, -1]))
        is_flipped = codes != samples.label.codes[sources]
    is_moved = (values != values_of(samples, sources)).any(axis=1)
    if not is_moved.any():  # many relabellings share one mark
        _, first, marks = np.unique(2 * sources + is_flipped, return_index=True, return_inverse=True)
        weights = np.bincount(marks, weights).astype(float)
        sources, values, is_flipped, is_moved = (
            sources[first],
            values[first],
            is_flipped[first],
            is_moved[first],
        )
    masses = np.bincount(sources, weights, samples.count).astype(float)
    rows = np.flatnonzero(samples.weights + masses)
    if rows.size > 2 * _ROWS:
        is_changed = masses > (1 + _INVISIBLE) * samples.weights
        is_changed[sources[is_flipped | is_moved]] = True
        groups = {"that move, flip or gain": rows[is_changed[rows]], "that do not": rows[~is_changed[rows]]}
        parts = {kind: canvas.subsample(group, _ROWS) for kind, group in groups.items()}
        changed, others = (
            f"{parts[k].size:,} of the {group.size:,} samples {k}" for k, group in groups.items()
        )
        notes.append(f"Shown, at random: {changed}, and {others}.")
        rows = np.sort(np.concatenate(list(parts.values())))
    own = np.flatnonzero(np.isin(sources, rows) & (weights > 0))
    if own.size > _ATOMS:
        notes.append(f"Shown: the {_ATOMS:,} heaviest of {own.size:,} atoms.")
        own = own[np.argsort(-weights[own], kind="stable")[:_ATOMS]]
    places = np.searchsorted(rows, sources[own])
    return _Drawn(rows, masses[rows], places, weights[own], values[own], is_flipped[own], notes)


def _plane(result: Result, samples: Samples, seen: Floats, drawn: _Drawn) -> Plane:
    assert result.origin is not None
    instance = result.origin[1]
    rule = result.fit.rule if instance.model.second_stage is None else None
    is_own = rule is not None and instance.tables[rule.table] is samples
    if is_own and (plane := model_plane(result.fit, samples, seen)):
        return plane
    change = drawn.weights @ np.abs(drawn.values - seen[drawn.sources])
    if not change.any():  # then by how far the weights pull each column's mean, in its own spread
        shift = np.average(drawn.values, axis=0, weights=drawn.weights) - seen.mean(axis=0)
        varies = np.ptp(seen, axis=0) > 0
        change = np.where(varies, np.abs(shift) / np.where(varies, seen.std(axis=0), 1), -1)
        if change.max() < _INVISIBLE:  # only labels change
            return most_changed_plane(samples, seen.std(axis=0), seen, "varies")
    return most_changed_plane(samples, change, seen)


def _arrows(axes: Axes, starts: Floats, moves: Floats, shares: Floats, is_far: Bools) -> Legend:
    """Draws the moves. An arrow is paler if it moves only part of a sample, and stops at the view's edge."""
    (low, high), key = np.transpose([axes.get_xlim(), axes.get_ylim()]), Legend()
    with np.errstate(all="ignore"):
        room = np.where(moves != 0, (np.where(moves > 0, high, low) - starts) / moves, np.inf).min(axis=1)
    moves = moves * np.minimum(room, 1)[:, None]
    is_seen = (np.abs(moves) > _INVISIBLE * (high - low)).any(axis=1)
    kinds = (
        (is_seen & ~is_far, "#444444", "moved"),
        (is_seen & is_far, canvas.colour(6), "moved out of view"),
    )
    for is_kind, colour, label in kinds:
        if is_kind.any():
            colours = to_rgba_array(colour).repeat(is_kind.sum(), axis=0)
            colours[:, 3] = 0.35 + 0.45 * shares[is_kind]
            (x, y), (u, v) = starts[is_kind].T, moves[is_kind].T
            axes.quiver(x, y, u, v, color=colours, angles="xy", scale_units="xy", scale=1, **_ARROW)
            key.append((marker("4", color=colour, linestyle="-", linewidth=1, markersize=9), label))
    return key
