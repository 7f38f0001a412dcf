"""The held-out score against the radius."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from drodsl.api.tuning.grid import Entry
from drodsl.api.tuning.record import Standing, Tuning
from drodsl.base.diagnostics import suggest
from drodsl.base.phrases import number
from drodsl.pictures import canvas
from drodsl.pictures.canvas import FAINT, INK, marker, name, refusal

_CURVES, _BANDS, _TICKS = 6, 3, 12  # with more curves than _BANDS, only the best has a band


def scores(tuning: Tuning, param: str | None = None, *, axes: Axes | None = None) -> Axes:
    """Plots a tuning run's mean score and its standard deviation against `param`, by default the radius.

    Each setting of the other params has a curve.
    """
    tried = [each for each in tuning.standings if each.in_grid]
    varied = [key for key in tuning.columns if len({each.params[key] for each in tried}) > 1]
    if param is None:
        param = tuning.radius if tuning.radius in varied else next(iter([*varied, *tuning.columns]))
    if param not in tuning.columns:
        raise refusal(f"`{param}` was not tuned", suggest(str(param), tuning.columns, "tuned params"))
    axes = canvas.prepared(axes)
    places = _places(axes, sorted({each.params[param] for each in tried}))
    curves = _curves(tuning, tried, [key for key in varied if key != param])
    drawn = list(curves)[:_CURVES]

    key, has_band = canvas.Legend(), False
    for k, label in enumerate(sorted(drawn, key=lambda label: curves[label][0].setting)):
        standings, colour = sorted(curves[label], key=lambda each: each.params[param]), canvas.colour(k)
        x, mean, std = np.array([[places[each.params[param]], each.score, each.std] for each in standings]).T
        std = np.nan * std if tuning.by_worst_group else std  # it is the spread of the mean's scores
        marks = np.array([each.mark for each in standings])
        fitted = np.where(marks == "", mean, np.nan)
        key.append(
            (
                axes.plot(x, fitted, "o-", color=colour, markersize=4, zorder=3)[0],
                label or ("worst group" if tuning.by_worst_group else "mean"),
            )
        )
        if (len(drawn) <= _BANDS or label == drawn[0]) and np.isfinite(fitted + std).any():
            axes.fill_between(x, fitted - std, fitted + std, color=colour, alpha=0.15, linewidth=0)
            axes.vlines(x, fitted - std, fitted + std, color=colour, alpha=0.3, linewidth=0.8)
            has_band = True
        axes.plot(
            x[marks == "zero"], mean[marks == "zero"], "s", color=colour, fillstyle="none", markersize=7
        )
        if "failed" in marks:
            canvas.mark_on_x_axis(axes, x[marks == "failed"], "x", colour)

    if has_band:
        key.append((Patch(color=FAINT, alpha=0.3, linewidth=0), "± 1 standard deviation"))
    if (baseline := tuning.baseline) is not None:
        if np.isfinite(baseline.score):
            key.append(
                (axes.axhline(baseline.score, color=INK, linestyle="--", linewidth=1), "plain baseline")
            )
        else:
            key.append((marker(""), "plain baseline: no score"))
    if (best := tuning.best) is not None:
        place = places[best.params[param]]
        key.append((axes.plot(place, best.score, "*", color=INK, markersize=12, zorder=4)[0], "chosen"))
    seen = {each.mark for label in drawn for each in curves[label]}
    key += [(marker("s", fillstyle="none"), "zero model")] * ("zero" in seen)
    key += [(marker("x"), "failed")] * ("failed" in seen)
    notes = [f"Shown: the best {_CURVES} of {len(curves):,} curves."] * (len(curves) > _CURVES)
    axes.grid(alpha=0.25)
    better = "higher" if tuning.higher_is_better else "lower"
    return canvas.finish(axes, (name(param), f"held-out {tuning.score} ({better} is better)"), key, notes)


def _places(axes: Axes, values: list[Entry]) -> dict[Entry, float]:
    """The x position of each value. If some are vectors or infinite, the values are spaced evenly."""
    numbers = [value for value in values if not isinstance(value, tuple) and np.isfinite(value)]
    if len(numbers) == len(values):
        canvas.scale_x(axes, np.array(numbers))
        return dict(zip(values, numbers, strict=True))
    ticks = range(len(values) - 1, -1, -1 - len(values) // _TICKS)
    axes.set_xticks(ticks, [name(number(values[k])) for k in ticks])
    return {value: k for k, value in enumerate(values)}


def _curves(tuning: Tuning, tried: list[Standing], others: list[str]) -> dict[str, list[Standing]]:
    """Groups the settings by the other params. The winner's curve is first, then the rest by score."""
    curves: dict[str, list[Standing]] = {}
    sign = -1 if tuning.higher_is_better else 1

    def rank(each: Standing) -> tuple[bool, bool, float]:
        return each is not tuning.best, bool(each.mark), sign * float(np.nan_to_num(each.score))

    for each in sorted(tried, key=rank):
        label = ", ".join(f"{name(key)} = {number(each.params[key])}" for key in others)
        curves.setdefault(label, []).append(each)
    return {label: sorted(curve, key=lambda each: each.setting) for label, curve in curves.items()}
