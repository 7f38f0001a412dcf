"""Projections of a table's rows onto two coordinates, chosen to show what the adversary changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import suggest
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.expressions import Expr
from drodsl.ir.prediction import Classifier, Regressor, Rule
from drodsl.learn.fit import Fit
from drodsl.pictures.canvas import name, refusal

Dashes: TypeAlias = Literal["-", "--", ":"]

_GRID = 60  # points along each side, between which a boundary is interpolated


@dataclass(frozen=True)
class Plane:
    labels: tuple[str, str]
    place: Callable[[Floats], Floats]  # from rows of values to rows of two coordinates
    # A function of the plane's points that is zero on the model's decision boundary or fitted line.
    level: Callable[[Floats], Floats] | None = None
    level_name: str = "boundary"
    note: str = ""
    is_ranked: bool = False  # the height only spreads out the samples of a single column


def columns_of(samples: Samples) -> tuple[str, ...]:
    return (*samples.random_columns, *samples.given_columns)


def values_of(samples: Samples, rows: Ints) -> Floats:
    return np.hstack([dense(samples.random[rows]), samples.given[rows]])


def evaluated(fit: Fit, node: Expr, samples: Samples) -> Callable[[Floats], Floats]:
    """The node as a function of rows of values."""
    width = len(samples.random_columns)

    def at(values: Floats) -> Floats:
        outcomes = Outcomes(values[:, :width], values[:, width:], np.zeros(1, dtype=np.intp))
        return np.broadcast_to(Evaluator(fit.decisions, outcomes)(node), (*node.dims, len(values)))

    return at


def predicts_by_sign(rule: Rule | None) -> bool:
    """Whether the rule picks one of two classes by a score's sign. An adversarial predictor need not."""
    return isinstance(rule, Classifier) and rule.score.dims in ((), (2,)) and rule.criterion is None


def score_of(fit: Fit, samples: Samples) -> Callable[[Floats], Floats] | None:
    """The score of a two-class classifier, positive for the second class. None for any other model."""
    if not isinstance(fit.rule, Classifier) or not predicts_by_sign(fit.rule):
        return None
    scores = evaluated(fit, fit.rule.score, samples)
    return (lambda values: np.diff(scores(values), axis=0)[0]) if fit.rule.score.dims else scores


def draw_boundary(
    axes: Axes, level: Callable[[Floats], Floats], colour: str, style: Dashes, width: float
) -> Artist | None:
    """Draws where the level is zero, and gives a handle for the legend. None if that is not in view."""
    x, y = np.meshgrid(np.linspace(*axes.get_xlim(), _GRID), np.linspace(*axes.get_ylim(), _GRID))
    heights = level(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    if not np.nanmin(heights) < 0 < np.nanmax(heights):
        return None
    axes.contour(x, y, heights, [0], colors=colour, linestyles=[style], linewidths=width, zorder=2)
    return Line2D([], [], color=colour, linestyle=style, linewidth=width)


def named_plane(samples: Samples, wanted: Sequence[str], known: int) -> Plane:
    """The plane of two columns that the user names, from among the first `known`."""
    columns = columns_of(samples)[:known]
    if isinstance(wanted, str) or len(wanted) != 2:
        raise refusal("`columns` must name two columns")
    for each in wanted:
        if each not in columns:
            raise refusal(f"the worst case has no column `{each}`", suggest(str(each), columns, "columns"))
    pair = [columns.index(each) for each in wanted]
    return Plane((name(wanted[0]), name(wanted[1])), lambda values: values[:, pair])


def model_plane(fit: Fit, samples: Samples, seen: Floats) -> Plane | None:
    """A plane along the score of a regression or a two-class classifier, which is all that its loss sees."""
    columns = columns_of(samples)
    if isinstance(fit.rule, Regressor):
        predicted, target = (evaluated(fit, node, samples) for node in (fit.rule.score, fit.rule.target))
        return Plane(
            ("prediction", name(fit.rule.target.span.text)),
            lambda values: np.column_stack([predicted(values), target(values)]),
            lambda points: points[:, 0] - points[:, 1],
            "no error",
        )
    if (score := score_of(fit, samples)) is None or len(columns) < 2:
        return None
    if len(columns) == 2:
        return Plane((name(columns[0]), name(columns[1])), lambda values: values, score)
    centre, scores = seen.mean(axis=0), score(seen) - score(seen).mean()
    if not scores.any():
        return None
    # The leading principal component of what a regression on the score leaves.
    rest = seen - centre - np.outer(scores, scores @ (seen - centre)) / (scores @ scores)
    across = np.linalg.eigh(rest @ rest.T)[1][:, -1] @ rest
    across /= np.linalg.norm(across) or 1
    return Plane(
        ("score", "first principal component of the rest"),
        lambda values: np.column_stack([score(values), (values - centre) @ across]),
        lambda points: points[:, 0],
    )


def most_changed_plane(samples: Samples, change: Floats, seen: Floats, verb: str = "changes") -> Plane:
    """The two columns whose `change` is greatest. A single column is drawn against its empirical CDF."""
    columns = columns_of(samples)[: change.size]
    if len(columns) == 1:
        ordered = np.sort(seen[:, 0])
        return Plane(
            (name(columns[0]), "share of the samples up to here"),
            lambda values: np.column_stack(
                [values[:, 0], np.searchsorted(ordered, values[:, 0], side="right") / ordered.size]
            ),
            is_ranked=True,
        )
    pair = np.sort(np.argsort(-change, kind="stable")[:2])
    note = f"Of {len(columns):,} columns, none {verb} more than these two." if len(columns) > 2 else ""
    return Plane((name(columns[pair[0]]), name(columns[pair[1]])), lambda values: values[:, pair], note=note)
