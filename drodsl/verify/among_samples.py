"""Transport among the samples alone, at fixed decisions.

For any lambda >= 0 the mean loss is at most lambda budget + mean_i max_j (loss_j - lambda cost_ij).
"""

import math

import numpy as np

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.tolerances import ROUND_OFF
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.verify import transport
from drodsl.verify.case import Case


def transport_costs(case: Case, rows: Ints) -> tuple[Floats, float]:
    """The cost from each of those rows to each, which is inf where mass cannot go, and the budget."""
    from scipy.spatial.distance import cdist

    options, own = case.ball, outcomes_of(case.samples, rows)
    points, factor = dense(own.random), options.norm.factor
    if factor is not None:
        points = points * factor if factor.ndim == 1 else points @ factor.T
    distances = cdist(points, points, "minkowski", p=options.norm.order)
    if case.samples.label is not None:
        distances[own.labels[:, None] != own.labels] += options.label_cost
    if options.order == 1:
        return distances, options.radius if options.price is None else 0.0
    if options.order == 2:  # lengths count in radii
        return (distances / options.radius) ** 2, 1.0
    return np.where(distances <= options.radius * (1 + ROUND_OFF), 0, np.inf), 0.0


def upper_bound(case: Case, rate: float | None) -> float:
    """The witness is lambda."""
    rows = np.flatnonzero(case.samples.weights)
    losses, weights = case.losses()[rows], case.samples.weights[rows]
    if not np.isfinite(losses).all():
        return math.inf
    if case.ball.radius == 0:
        return float(weights @ losses)
    rate = max(rate or 0.0, 0.0) if case.ball.price is None else case.price
    costs, budget = transport_costs(case, rows)
    net = losses - np.multiply(rate, costs, out=costs, where=np.isfinite(costs))
    return float(rate * budget + weights @ net.max(axis=1))


def violation(case: Case, distribution: Distribution) -> float:
    """Each atom must be a sample, and have come there by the move that it states."""
    if (targets := distribution.targets) is None:
        is_right = distribution.moves is None and distribution.labels is None
    else:
        start, end = outcomes_of(case.samples, distribution.sources), outcomes_of(case.samples, targets)
        is_right = (
            bool(case.samples.weights[targets].all())
            and np.array_equal(np.asarray(distribution.moves), dense(end.random) - dense(start.random))
            and np.array_equal(np.asarray(distribution.labels), end.labels)
        )
    return transport.violation(case, distribution) if is_right else math.inf
