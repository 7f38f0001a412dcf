"""Linear scores that minimise the mean of the game over random batches, plus a norm of the weights.

Each step follows one batch's subgradient, with momentum and a running scale. The later half is averaged.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, column_ranges, dense
from drodsl.ir.metrics.game import Equilibrium, play
from drodsl.ir.metrics.tables import Metric

_ROUGH = 1e-3  # of a game's gap: far below the noise between batches
_RATE = 0.25  # of the metric's range: the first step's length
_WHITENED = 500  # features, up to which the steps also allow for their correlations
_TRIAL_SHARE = 8  # steps for each batch that estimates the final value


@dataclass(frozen=True)
class Schedule:
    batch: int = 25
    steps: int = 400
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Penalty:
    """price * |weights|, in the norm of that order."""

    price: float
    order: float

    def __call__(self, weights: Floats) -> float:
        return self.price * float(np.linalg.norm(weights, self.order))

    def subgradient(self, weights: Floats) -> Floats:
        if not weights.any():
            return weights
        shares = np.abs(weights) / np.abs(weights).max()
        slope = np.sign(weights) * shares ** (self.order - 1)
        return np.asarray(slope * self(weights) / (slope @ weights))


@dataclass(frozen=True, eq=False)
class Trained:
    weights: Floats
    intercept: float
    value: float  # the metric that these guarantee on a batch, estimated from new batches
    standard_error: float
    steps: int


def for_batch(metric: Metric, batch: int, rows: int) -> Metric:
    """A fixed number of positive predictions becomes the same share of a batch."""
    if metric.count is None:
        return metric
    return replace(metric, count=max(round(metric.count * batch / rows), 1))


def batches(rows: int, size: int, generator: np.random.Generator) -> Iterator[Ints]:
    while True:
        yield from generator.permutation(rows)[: rows - rows % size].reshape(-1, size)


def train(
    metric: Metric,
    features: Matrix,
    labels: Bools,
    penalty: Penalty,
    schedule: Schedule,
    goes_on: Callable[[int], bool] = lambda _: True,
) -> Trained:
    """`goes_on` is asked after each step."""
    size, metric = schedule.batch, for_batch(metric, schedule.batch, labels.size)
    stream = batches(labels.size, size, np.random.default_rng(schedule.seed))
    centre, to_weights, to_steps = _standardised(features)
    unit = metric.tables(size).unit

    def game(rows: Ints, weights: Floats, offset: float) -> tuple[Floats, Equilibrium]:
        values = dense(features[rows]) - centre
        return values, play(metric, (values @ weights + offset) / size, labels[rows], _ROUGH)

    point, mean, momentum = np.zeros((3, centre.size + 1))
    squares, done = 0.0, 0
    for done, rows in enumerate(islice(stream, schedule.steps), 1):
        weights = to_weights(point[:-1])
        values, found = game(rows, weights, point[-1])
        slope = to_steps(found.gradient @ values / size + penalty.subgradient(weights))
        slope = np.r_[slope, found.gradient.mean()]
        # Adam, with one scale for all coordinates, since they are already whitened.
        momentum = 0.8 * momentum + 0.2 * slope
        squares = 0.98 * squares + 0.02 * float(slope @ slope)
        rate = _RATE * unit * (1 - (done - 1) / schedule.steps)
        point = point - rate * momentum / (np.sqrt(squares / (1 - 0.98**done)) + 1e-12)
        mean = mean + (point - mean) / max(done - schedule.steps // 2, 1)
        if not goes_on(done):
            break

    weights, offset = to_weights(mean[:-1]), float(mean[-1])
    trials = list(islice(stream, max(done // _TRIAL_SHARE, 2)))
    values = np.array([1 - game(rows, weights, offset)[1].value for rows in trials]) - penalty(weights)
    standard_error = float(values.std(ddof=1) / np.sqrt(values.size))
    return Trained(weights, offset - float(centre @ weights), float(values.mean()), standard_error, done)


def _standardised(features: Matrix) -> tuple[Floats, Callable[[Floats], Floats], Callable[[Floats], Floats]]:
    """The features' means, the linear map from what is trained to the weights, and its transpose."""
    centre = np.asarray(features.mean(axis=0))
    if isinstance(features, np.ndarray):
        variances = features.var(axis=0)
    else:  # each stored entry's deviation, and then those of the zeros
        rows, columns = features.shape[0], features.indices
        stored = np.bincount(columns, (features.data - centre[columns]) ** 2, centre.size)
        variances = (stored + (rows - np.bincount(columns, minlength=centre.size)) * centre**2) / rows
    least, greatest = column_ranges(features)
    scale = np.divide(1, np.sqrt(variances), out=np.zeros(centre.size), where=least < greatest)
    if centre.size > _WHITENED:
        return centre, scale.__mul__, scale.__mul__
    sample = (dense(features[:: max(features.shape[0] // 20_000, 1)]) - centre) * scale
    sizes, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    root = scale[:, None] * axes / np.sqrt(np.maximum(sizes, 0) + 0.05)
    return centre, root.__matmul__, root.T.__matmul__
