"""How well predictions match. Each score weighs the rows, and is nan where it is undefined."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.parts import Parts
from drodsl.ir.expressions import Measure, RiskTerm
from drodsl.verify.measures import Weighted, measure_over

CLASSIFICATION = ("accuracy", "balanced_accuracy", "auc", "precision", "recall", "f1")
REGRESSION = ("rmse", "mae", "r2")
ERRORS = frozenset({"rmse", "mae", "cost"})  # for the others, higher is better


class Marked(NamedTuple):
    """A classifier on one part of the rows."""

    truth: Ints
    chosen: Ints
    scores: Floats
    weights: Floats
    ranks: float = math.inf  # how many different scores it may send for the AUC, for each side


class Predicted(NamedTuple):
    """A regression on one part of the rows."""

    target: Floats
    prediction: Floats
    weights: Floats


def classification(parts: Parts[Marked], classes: int, positive: int | None = None) -> dict[str, float]:
    """Of two classes, the second is positive by default. More are averaged, each against the rest."""
    positive = 1 if positive is None and classes == 2 else positive
    hits, actual, predicted = parts.total(_tallies, classes)
    counted = np.flatnonzero(actual + predicted) if positive is None else np.array([positive])
    present = np.flatnonzero(actual)

    def mean_ratio(part: NDArray[Any], whole: NDArray[Any], among: Ints) -> float:
        return float((part[among] / np.where(whole[among] > 0, whole[among], 1)).mean())

    ranked = present if positive is None else counted
    area = math.nan
    if present.size > 1 and actual[ranked].all():
        led = parts.derived(_with_leads)
        area = float(np.mean([_auc(led.map(_sides, code)) for code in ranked.tolist()]))
    values = (
        float(hits.sum() / actual.sum()),
        mean_ratio(hits, actual, present),
        area,
        mean_ratio(hits, predicted, counted),
        mean_ratio(hits, actual, counted),
        mean_ratio(2 * hits, actual + predicted, counted),
    )
    # Sums of weights round, and a perfect score should be 1.
    return {name: round(value, 12) for name, value in zip(CLASSIFICATION, values, strict=True)}


def _tallies(part: Marked, classes: int) -> tuple[NDArray[Any], ...]:
    """For each class, the weight that is rightly given it, that has it, and that is given it."""
    truth, chosen, weights = part.truth, part.chosen, part.weights
    hits, actual = (
        np.bincount(truth, weights * (truth == chosen), classes),
        np.bincount(truth, weights, classes),
    )
    return hits, actual, np.bincount(chosen, weights, classes)[:classes]


def leads(scores: Floats) -> Floats:
    """Each class's lead over its best rival, since only differences of scores mean anything."""
    if scores.ndim == 1:
        return np.array([-scores, scores])
    second, top = np.partition(scores, -2, axis=0)[-2:]
    return np.asarray(scores - np.where(scores == top, second, top))


def _with_leads(part: Marked) -> Marked:
    return part._replace(scores=leads(part.scores))


def _sides(part: Marked, code: int) -> tuple[Weighted, Weighted]:
    """That class's leads, in the rows that have it and in the others."""
    is_own = part.truth == code
    return _ranked(part, code, is_own), _ranked(part, code, ~is_own)


def _ranked(part: Marked, code: int, rows: Bools) -> Weighted:
    """Too many give way to evenly spaced quantiles. No share below a score then moves by over 1 / 2n."""
    scores, weights = part.scores[code][rows], part.weights[rows]
    if scores.size <= part.ranks:
        return Weighted(scores, weights)
    scores, rank = np.unique(scores, return_inverse=True)
    merged = np.bincount(rank, weights).astype(float)
    if scores.size <= (count := int(part.ranks)):
        return Weighted(scores, merged)
    reached = merged.cumsum()
    middles = reached.searchsorted((np.arange(count) + 0.5) * (reached[-1] / count))
    return Weighted(scores[middles], np.full(count, reached[-1] / count))


def _auc(parts: list[tuple[Weighted, Weighted]]) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    pieces = [*(own for own, _ in parts), *(others for _, others in parts)]
    distinct, rank = np.unique(np.concatenate([each.values for each in pieces]), return_inverse=True)
    weights, end = np.concatenate([each.weights for each in pieces]), sum(p.values.size for p, _ in parts)
    positive, negative = (np.bincount(rank[s], weights[s], distinct.size) for s in np.s_[:end, end:])
    return float(positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum()))


def regression(parts: Parts[Predicted]) -> dict[str, float]:
    squared, absolute = parts.total(_errors)
    variance = float(measure_over(RiskTerm(1.0, Measure.VARIANCE), parts.viewed(_targets)))
    values = (math.sqrt(squared), absolute, 1 - squared / (variance or math.nan))
    return dict(zip(REGRESSION, values, strict=True))


def _errors(part: Predicted) -> tuple[float, float]:
    errors = part.target - part.prediction
    return float(part.weights @ errors**2), float(part.weights @ np.abs(errors))


def _targets(part: Predicted) -> Weighted:
    return Weighted(np.broadcast_to(part.target, part.weights.shape), part.weights)
