"""A metric as what a model's predictor is judged by."""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.ir.metrics.strategies import Strategy, best_metric
from drodsl.ir.metrics.tables import Metric


@dataclass(frozen=True, eq=False)
class Scored:
    metric: Metric
    positive: int = 1  # which of the two classes
    sense = -1
    set_kind = "drodsl.ambiguity.metric"

    def leads(self, potentials: Floats) -> Floats:
        """By how much the positive class's potential exceeds the other's."""
        return np.asarray(potentials[self.positive] - potentials[1 - self.positive])

    def choose(self, potentials: Floats) -> Ints:
        """Each sample's class: positive if its lead is, or if it is among a fixed number of the highest."""
        leads = self.leads(potentials)
        is_positive = leads > 0
        if self.metric.count is not None:
            is_positive = np.argsort(np.argsort(-leads, kind="stable")) < self.metric.count
        return np.where(is_positive, self.positive, 1 - self.positive)

    def expected(self, potentials: Floats, chosen: Floats) -> Floats:
        """One number stands for every sample: the metric of all their predictions."""
        potentials, chosen = np.broadcast_arrays(potentials, chosen)
        return np.array([self.metric.score(self.choose(potentials) == self.positive, chosen[self.positive])])

    def best_against(self, labels: Ints, chances: Floats) -> float:
        """The highest mean that any predictions have, when each row of labels is drawn with its chance."""
        actual: Bools = labels == self.positive
        counts = np.arange(actual.shape[1] + 1)
        by_count = chances[:, None] * (actual.sum(axis=1)[:, None] == counts)
        adversary = Strategy(counts, actual.T @ by_count, by_count.sum(axis=0))
        return best_metric(self.metric.tables(actual.shape[1]), adversary)
