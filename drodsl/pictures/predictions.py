"""How a classifier ranks the rows, how far its probabilities hold, and what a fit rests on."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from drodsl.data.samples import Samples
from drodsl.ir.prediction import Classifier, Regressor
from drodsl.learn import diagnostics
from drodsl.learn.diagnostics import Classified
from drodsl.learn.fit import Fit
from drodsl.learn.scores import leads
from drodsl.learn.thresholds import Cut
from drodsl.pictures import canvas
from drodsl.pictures.canvas import FAINT, INK, marker, name, refusal
from drodsl.pictures.plane import columns_of

_CURVE_POINTS, _BARS, _WIDEST = 2000, 15, 5000


def _drawn(found: Classified) -> tuple[list[int], list[str]]:
    """The classes that get a curve, and a note if there are more."""
    if not (codes := found.positives):
        raise refusal("the rows have only one class")
    most = len(canvas.COLOURS)
    return codes[:most], [f"Shown: the first {most} of {len(codes):,} classes."] * (len(codes) > most)


def _in_percent(axes: Axes, is_x_too: bool) -> None:
    for axis in (axes.yaxis, axes.xaxis)[: 1 + is_x_too]:
        axis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(-0.03, 1.03)
    axes.grid(alpha=0.25)


def roc(found: Classified) -> Axes:
    (codes, notes), axes, key = _drawn(found), canvas.prepared(None), canvas.Legend()
    ahead, chosen = leads(found.scores), found.chosen
    for k, code in enumerate(codes):
        is_own = found.truth == code
        false, true = diagnostics.roc(is_own, ahead[code], found.weights)
        shown = np.unique(np.linspace(0, false.size - 1, _CURVE_POINTS).astype(int))
        line = axes.plot(false[shown], true[shown], color=canvas.colour(k))[0]
        key.append((line, f"{name(found.classes[code])} (area {np.trapezoid(true, false):.3f})"))
        used = [np.average(chosen[side] == code, weights=found.weights[side]) for side in (~is_own, is_own)]
        axes.plot(*used, "o", color=canvas.colour(k), markeredgecolor=INK, zorder=4)
    key.append((marker("o", fillstyle="none"), "as it predicts"))
    key.append((axes.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1)[0], "guessing"))
    _in_percent(axes, is_x_too=True)
    return canvas.finish(axes, ("other rows wrongly flagged", "rows of the class found"), key, notes)


def calibration(found: Classified) -> Axes:
    """Draws the calibration curve. Against a score with no probabilities it should rise, but may bend."""
    (codes, notes), axes, key = _drawn(found), canvas.prepared(None), canvas.Legend()
    for k, code in enumerate(codes):
        levels = Cut(code, None).level(found.rule, found.scores)
        points = diagnostics.calibration(found.truth == code, levels, found.weights)
        key.append(
            (axes.plot(*points, "o-", color=canvas.colour(k), markersize=4)[0], name(found.classes[code]))
        )
    if has_chances := found.rule.probability is not None:
        key.append((axes.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1)[0], "perfect"))
    _in_percent(axes, has_chances)
    along = "predicted probability" if has_chances else "score for the class"
    return canvas.finish(axes, (along, "share that is of the class"), key, notes)


def weights(fit: Fit, tables: Mapping[str, Samples], cut: Cut | None = None) -> Axes:
    """The columns that move the score most, for a change of one standard deviation."""
    if not isinstance(rule := fit.rule, Classifier | Regressor) or fit.model.second_stage:
        raise refusal("the model is neither a classifier nor a regression")
    samples = tables[rule.table]
    if len(columns := columns_of(samples)) > _WIDEST:
        raise refusal(f"the table has more than {_WIDEST:,} columns")
    changes = np.atleast_2d(diagnostics.standard_weights(fit, rule, samples))
    sizes = np.abs(changes).max(axis=0)
    if not (count := int(np.count_nonzero(sizes))):
        raise refusal("no column changes the score")
    shown, axes, key = (
        np.argsort(-sizes, kind="stable")[: min(count, _BARS)],
        canvas.prepared(None),
        canvas.Legend(),
    )
    classes = [name(each) for each in samples.label.names] if samples.label else []
    notes = [f"Shown: the {_BARS} largest of {count:,}."] * (count > _BARS)
    if len(changes) > 1:
        for code in [cut.positive] if cut else range(min(len(classes), len(canvas.COLOURS))):
            dots = axes.plot(
                changes[code, shown], range(shown.size), "o", color=canvas.colour(code), alpha=0.85
            )
            key.append((dots[0], classes[code]))
        notes += [f"Shown: {len(key)} of {len(classes):,} classes."] * (len(key) < len(classes))
        axes.grid(axis="y", alpha=0.25)
    else:
        sides = (
            [f"towards {each}" for each in classes]
            if isinstance(rule, Classifier)
            else ["lowers it", "raises it"]
        )
        own = changes[0, shown]
        axes.barh(range(shown.size), own, 0.7, color=[canvas.colour(int(each > 0)) for each in own])
        key += [(marker("s", color=canvas.colour(k)), side) for k, side in enumerate(sides)]
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(shown.size), [name(columns[k]) for k in shown], **canvas.VERBATIM)
    axes.set_ylim(shown.size - 0.4, -0.6)
    what = "score" if isinstance(rule, Classifier) else "prediction"
    return canvas.finish(axes, (f"change in the {what}", ""), key, notes)
