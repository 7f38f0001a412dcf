"""What a reader looks at to judge a fit: its losses, its curves, its mistakes and its weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.prediction import Classifier, Regressor
from drodsl.learn.fit import Fit
from drodsl.learn.row_losses import row_losses
from drodsl.learn.thresholds import Cut
from drodsl.verify.case import rows_at_once

_BINS, _ROWS_IN_A_BIN = 10, 10  # of a calibration curve


@dataclass(frozen=True, eq=False)
class Losses:
    values: Floats
    weights: Floats

    @property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    def quantile(self, level: float) -> float:
        return float(np.quantile(self.values, level, weights=self.weights, method="inverted_cdf"))


def losses_of(
    fit: Fit, tables: Mapping[str, Samples], table: str, distribution: Distribution | None = None
) -> Losses | None:
    """The losses on that table's rows, or at the atoms of a distribution around them."""
    samples = tables[table]
    if distribution is not None:
        atoms, rows = distribution.outcomes(samples), np.zeros(distribution.weights.size, np.intp)
        samples = replace(
            samples.outcomes_at(rows),
            random=atoms.random,
            given=atoms.given + np.zeros((rows.size, 1)),
            label=samples.label and replace(samples.label, codes=atoms.labels + rows),
            weights=distribution.weights,
            positions=None,
        )
    values = row_losses(fit.on({**tables, table: samples}), fit.decisions, table, is_alone=True)
    counts = samples.weights > 0
    return None if values is None else Losses((values + 0 * samples.weights)[counts], samples.weights[counts])


@dataclass(frozen=True, eq=False)
class Classified:
    """A classifier on some rows."""

    rule: Classifier
    classes: tuple[object, ...]
    truth: Ints
    scores: Floats
    weights: Floats
    cut: Cut | None

    @classmethod
    def of(cls, fit: Fit, tables: Mapping[str, Samples], cut: Cut | None = None) -> Classified | None:
        if not isinstance(rule := fit.rule, Classifier) or (label := tables[rule.table].label) is None:
            return None
        samples = tables[rule.table]
        scores, counts = Evaluator(fit.decisions, outcomes_of(samples))(rule.score), samples.weights > 0
        return cls(rule, label.names, label.codes[counts], scores[..., counts], samples.weights[counts], cut)

    @property
    def chosen(self) -> Ints:
        return self.cut.choose(self.rule, self.scores) if self.cut else self.rule.choose(self.scores)

    @property
    def positives(self) -> list[int]:
        """The classes to draw, each against the rest. It must be in some of the rows, and not in all."""
        codes = [self.rule.positive] if len(self.classes) == 2 else range(len(self.classes))
        codes = [self.cut.positive] if self.cut else codes
        return [code for code in codes if 0 < np.count_nonzero(self.truth == code) < self.truth.size]

    def confusion(self) -> Ints:
        """The count of rows, by actual class and by prediction. A predictor may have extra predictions."""
        width = len(self.classes) + len(self.rule.costs.extra if self.rule.costs else ())
        counts = np.bincount(self.truth * width + self.chosen, minlength=len(self.classes) * width)
        return counts.reshape(-1, width)


def roc(is_positive: Bools, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The shares of the negative and of the positive rows at or above each score, from the highest down."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    false, true = (
        np.r_[0, np.cumsum(np.bincount(ranks, weights * side))] for side in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def calibration(is_positive: Bools, levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean level and the share of positive rows, in bins of equal weight. Equal levels share a bin."""
    count = int(np.clip(levels.size // _ROWS_IN_A_BIN, 2, _BINS))
    edges = np.quantile(levels, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, levels), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * levels) / totals, np.bincount(bins, weights * is_positive) / totals


def standard_weights(fit: Fit, rule: Classifier | Regressor, samples: Samples) -> Floats:
    """For each column, the change in the score if it rises by one standard deviation from the mean row.

    For a linear score that is the column's weight times its standard deviation. Columns are the last axis.
    """
    samples.require_at_hand("this")
    width, step = samples.random.shape[1], rows_at_once(samples)
    mean = np.r_[samples.weights @ samples.random, samples.weights @ samples.given]
    variance = np.zeros(mean.size)
    for rows in (slice(start, start + step) for start in range(0, samples.count, step)):
        variance += (
            samples.weights[rows] @ (np.c_[dense(samples.random[rows]), samples.given[rows]] - mean) ** 2
        )

    def score(values: Floats) -> Floats:
        at = Evaluator(fit.decisions, Outcomes(values[:, :width], values[:, width:]))
        return np.broadcast_to(at(rule.score), (*rule.score.dims, len(values)))

    starts = range(0, mean.size, step)
    moved = [score(mean + np.sqrt(variance) * np.eye(min(step, mean.size - k), mean.size, k)) for k in starts]
    changes = np.concatenate(moved, axis=-1) - score(mean[None])
    if changes.shape[:-1] == (2,):
        return np.asarray(changes[1] - changes[0])
    return changes - changes.mean(axis=0) if changes.ndim > 1 else changes  # only differences of scores count
