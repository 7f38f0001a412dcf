"""A metric that is linear in TP: its special cases, its tables and its value on predictions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.arrays import Bools, Floats, Ints, finite_vector
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import ROUND_OFF
from drodsl.ir.metrics.formula import Formula


@dataclass(frozen=True, eq=False)
class Tables:
    """The metric is slope[j, l] TP + level[j, l] where PP = counts[j] and AP = l.

    Where either count is 0 or all, the counts determine TP, and the slope is 0.
    """

    counts: Ints
    slope: Floats
    level: Floats

    @property
    def size(self) -> int:
        return int(self.slope.shape[1]) - 1

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value of the metric."""
        ends = _hit_range(self.counts[:, None], np.arange(self.size + 1), self.size)
        values = self.slope * np.array(ends) + self.level
        return float(values.min()), float(values.max())

    @property
    def unit(self) -> float:
        """The metric's range, in which tolerances and steps are measured."""
        return self.span[1] - self.span[0] or 1.0


@dataclass(frozen=True)
class Metric:
    """A function of a confusion matrix. :func:`metric` makes one."""

    name: str
    formula: Formula
    count: int | None = None  # of the positive predictions, if it is fixed

    def score(self, predictions: ArrayLike, labels: ArrayLike) -> float:
        """The metric of one prediction for each label. Both hold 0 and 1, or booleans."""
        predicted, actual = binary(predictions, "predictions"), binary(labels, "labels")
        if predicted.shape != actual.shape:
            raise error("metric", f"there are {predicted.size} predictions for {actual.size} labels")
        return float(self.at((predicted & actual).sum(), predicted.sum(), actual.sum(), actual.size))

    def at(self, hits: ArrayLike, predicted: ArrayLike, actual: ArrayLike, size: int) -> Floats:
        """At these values of TP, PP and AP, which broadcast, among `size` rows."""
        predicted, actual = np.asarray(predicted), np.asarray(actual)
        slope, level = self._line(predicted, actual, size)
        written = self.formula(hits, predicted, actual, size)
        is_plain = np.isfinite(written) & ~self._is_special(predicted, actual, size)
        return np.where(is_plain, written, slope * np.asarray(hits) + level)

    def tables(self, size: int) -> Tables:
        return _tables(self, size)

    def require_room(self, size: int) -> None:
        if self.count is not None and self.count > size:
            message = f"`{self.name}` takes {self.count} positive predictions, but there are only {size} rows"
            raise error("metric", message, self.formula.span)

    def _special_cases(self, size: int) -> tuple[bool, bool]:
        """Whether the formula is replaced where PP or AP is 0, and where PN or AN is."""
        others = np.arange(size)
        fails = []
        for empty, rest in ((0, others), (size, others + 1)):  # the two corners that both share come later
            predicted, actual = np.r_[np.full(size, empty), rest], np.r_[rest, np.full(size, empty)]
            fails.append(self._fails(predicted, actual, size))
        if not any(fails) and self._fails(np.array([0, size]), np.array([size, 0]), size):
            return True, True
        return fails[0], fails[1]

    def _fails(self, predicted: Ints, actual: Ints, size: int) -> bool:
        values = self.formula(np.minimum(predicted, actual), predicted, actual, size)
        return not np.isfinite(values if self.count is None else values[predicted == self.count]).all()

    def _is_special(self, predicted: Ints, actual: Ints, size: int) -> Bools:
        positive, negative = self._special_cases(size)
        is_special: Bools = positive & (np.minimum(predicted, actual) == 0)
        is_special |= negative & (np.maximum(predicted, actual) == size)
        return is_special

    def _line(self, predicted: Ints, actual: Ints, size: int) -> tuple[Floats, Floats]:
        """The slope and level in TP. The formula is proved linear, so two values of TP give them."""
        least, most = _hit_range(predicted, actual, size)
        slope = level = np.full(least.shape, np.nan)
        # A factor that cancels, as TP does in the harmonic mean of precision and recall, gives 0 / 0 at one
        # value of TP. The second pair of values lies between the whole numbers.
        for inset in (0, 1 / np.pi):
            low, high = least + inset * (most > least), most - inset * (most > least)
            first, second = (self.formula(hits, predicted, actual, size) for hits in (low, high))
            with np.errstate(all="ignore"):
                rise = (second - first) / np.where(high > low, high - low, 1)
                is_known = np.isfinite(level)
                slope, level = np.where(is_known, slope, rise), np.where(is_known, level, first - rise * low)
        is_special = self._is_special(predicted, actual, size)
        slope, level = np.where(is_special, 0, slope), np.where(is_special, predicted == actual, level)
        if (undefined := ~np.isfinite(level)).any():
            at = [int(np.broadcast_to(count, level.shape)[undefined][0]) for count in (predicted, actual)]
            message = f"`{self.name}` is not finite where PP = {at[0]} and AP = {at[1]}, of {size} rows"
            help = "a formula may be undefined only where one of PP, AP, PN and AN is 0"
            raise error("metric", message, self.formula.span, help=help)
        return slope, level


@lru_cache(maxsize=16)
def _tables(metric: Metric, size: int) -> Tables:
    metric.require_room(size)
    counts = np.arange(size + 1) if metric.count is None else np.array([metric.count])
    slope, level = metric._line(counts[:, None], np.arange(size + 1), size)
    for table in (slope, level):  # a program would take round-off for a coefficient
        table[np.abs(table) < 4 * ROUND_OFF * max(np.abs(slope).max(), np.abs(level).max())] = 0
    for array in (counts, slope, level):
        array.flags.writeable = False
    return Tables(counts, slope, level)


def _hit_range(predicted: Ints, actual: Ints, size: int) -> tuple[Ints, Ints]:
    return np.maximum(predicted + actual - size, 0), np.minimum(predicted, actual)


def binary(values: ArrayLike, what: str) -> Bools:
    numbers = finite_vector(values, what, "metric")
    if (others := numbers[(numbers != 0) & (numbers != 1)]).size:
        help = "mark the positive class, as in `labels == 1`"
        raise error("metric", f"the {what} must be 0 or 1, but one is {others[0]:g}", help=help)
    return numbers > 0
