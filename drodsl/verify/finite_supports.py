"""The highest expected loss where each sample's mass can go only to a few listed points."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.watch import Watch
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Outcomes
from drodsl.verify.case import Case

_BISECTIONS = 100
_POINTS_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False)
class FiniteSupport:
    """Arrays go by sample, then by point. A set that starts from no sample has a single row."""

    points: Floats
    has_samples: bool = True
    transport_costs: Floats | None = None  # their mean is at most the budget; a sample's first is 0
    budget: float = 0.0
    least_price: float = 0.0  # what the loss gains for each unit of cost far along `ray`
    ray: Floats | None = None  # a move whose cost is 1, and which can be repeated without end

    @property
    def is_settled(self) -> bool:
        """Whether each sample has just one place to go, at no cost."""
        return self.points.shape[1] == 1 and self.transport_costs is None

    def weights(self, samples: Samples) -> Floats:
        """Of its rows."""
        return samples.weights if self.has_samples else np.ones(1)


def losses(case: Case, finite: FiniteSupport, seconds: float | None = None) -> Floats:
    """Raises TimeoutError if they take longer than that."""
    watch = Watch(seconds)
    count, options, width = finite.points.shape
    values, step = np.empty((count, options)), 1 + _POINTS_AT_ONCE // options
    for rows in np.split(np.arange(count), range(step, count, step)):
        if not watch.remaining:
            raise TimeoutError
        outcomes = Outcomes(finite.points[rows].reshape(-1, width))
        if finite.has_samples:
            outcomes = replace(outcomes_of(case.samples, rows.repeat(options)), random=outcomes.random)
        values[rows] = np.broadcast_to(case.at(outcomes)(case.loss), rows.size * options).reshape(-1, options)
    return np.where(case.samples.weights[:, None] > 0, values, 0) if finite.has_samples else values


def best_price(finite: FiniteSupport, values: Floats, weights: Floats) -> float:
    """The least at which the points that pay best are within the budget."""
    transport_costs = finite.transport_costs
    if transport_costs is None:
        return 0.0
    gains = np.divide(
        values - values[:, :1],
        transport_costs,
        out=np.zeros(transport_costs.shape),
        where=transport_costs > 0,
    )
    low, high = finite.least_price, max(finite.least_price, float(gains.max()))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        chosen = np.argmax(values - middle * transport_costs, axis=1)
        is_within = weights @ transport_costs[np.arange(chosen.size), chosen] <= finite.budget
        low, high = (low, middle) if is_within else (middle, high)
    return high


def upper_bound(case: Case, _: object) -> float:
    assert case.risk.ambiguity is not None
    finite: FiniteSupport = case.risk.ambiguity.restriction
    return highest_mean(finite, losses(case, finite), finite.weights(case.samples))


def highest_mean(finite: FiniteSupport, values: Floats, weights: Floats) -> float:
    if not np.isfinite(values).all():
        return np.inf
    price = best_price(finite, values, weights)
    net = values if finite.transport_costs is None else values - price * finite.transport_costs
    return float(price * finite.budget + weights @ net.max(axis=1))
