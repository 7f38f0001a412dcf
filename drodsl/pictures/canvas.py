"""What all the pictures share. Every name from a model or a table is drawn through here, as plain text."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import printable
from drodsl.data.samples import Samples

Legend: TypeAlias = list[tuple[Artist, str]]  # the entries of a legend

# Okabe and Ito's colours, which readers with a colour deficiency can tell apart, and a violet.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5d3a9b", "#8c8c00")
INK, FAINT, ALERT = "#222222", "#999999", "#c1121f"
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_SHAPES = "os^vP"
_NAME_LENGTH, _NOTE_WIDTH, _HANDLE_WIDTH = 32, 76, 7  # in characters


def refusal(message: str, help: str = "") -> DroError:
    return error("picture", message, help=help)


def prepared(axes: Axes | None) -> Axes:
    if axes is None:
        axes = Figure(figsize=(6.4, 4.8), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def name(given: object) -> str:
    """A name on one line, shortened so that it leaves room for the picture."""
    text, half = printable(given), _NAME_LENGTH // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def marker(shape: str, **style: Any) -> Line2D:
    """A marker to show in the legend, which is not drawn on the axes."""
    return Line2D([], [], **{"marker": shape, "linestyle": "", "color": INK, **style})


def finish(axes: Axes, labels: Sequence[str], key: Legend, notes: Iterable[str] = ()) -> Axes:
    """Labels the axes, and puts the legend and the notes underneath, where they hide no data."""
    axes.set_xlabel(labels[0], **VERBATIM)
    axes.set_ylabel(labels[1], **VERBATIM)
    note = "\n".join(textwrap.fill(line, _NOTE_WIDTH) for line in notes if line)
    widths = [len(label) + _HANDLE_WIDTH for _, label in key]
    legend = axes.legend(
        [handle for handle, _ in key],
        [label for _, label in key],
        title=note or None,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=len(key) if sum(widths) <= _NOTE_WIDTH else max(1, _NOTE_WIDTH // max(widths)),
        frameon=False,
        fontsize=9,
        title_fontsize=9,
        columnspacing=1.2,
    )
    legend.get_title().set(color="#555555", multialignment="center")
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**VERBATIM)
    return axes


def scale_x(axes: Axes, values: Floats) -> None:
    """Makes the x axis logarithmic if the values span a decade, with a place for 0 at its left end."""
    positive = values[values > 0]
    if positive.size < 2 or values.min() < 0 or positive.max() < 10 * positive.min():
        return
    if positive.size == values.size:
        axes.set_xscale("log")
    else:
        first = 10 ** np.floor(np.log10(positive.min()))
        axes.set_xscale("symlog", linthresh=first, linscale=0.5, subs=range(2, 10))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def mark_on_x_axis(axes: Axes, places: Floats, shape: str, colour: str) -> None:
    """Marks x values that have no y value, such as radii whose solve failed."""
    edge = axes.get_xaxis_transform()
    axes.plot(places, np.zeros(places.size), shape, color=colour, transform=edge, clip_on=False, zorder=5)


def subsample(rows: Ints, most: int) -> Ints:
    """At most this many of the rows, chosen at random with a fixed seed."""
    return rows if rows.size <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def scatter(axes: Axes, samples: Samples, rows: Ints, points: Floats, areas: Floats | float) -> Legend:
    """Draws the samples, with a colour and a shape for each class."""
    label, sizes, key = samples.label, np.broadcast_to(areas, rows.shape), Legend()
    codes = np.zeros(rows.size, dtype=np.intp) if label is None else label.codes[rows]
    for code in np.unique(codes):
        shape, is_own = _SHAPES[code % len(_SHAPES)], codes == code
        x, y = points[is_own].T
        axes.scatter(
            x, y, sizes[is_own], color=colour(code), marker=shape, alpha=0.75, linewidths=0, zorder=3
        )
        key.append(
            (marker(shape, color=colour(code)), "sample" if label is None else name(label.names[code]))
        )
    if len(key) > len(COLOURS):
        key[len(COLOURS) :] = [(marker(""), f"and {len(key) - len(COLOURS):,} more classes")]
    return key
