"""A robust linear classifier as plain arrays, and the same problem in units that suit a solver."""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Loss: TypeAlias = Literal["hinge", "logistic"]


@dataclass(frozen=True, eq=False)
class Fence:
    """d - C x lies in a cone. A `ball` is (t, u) with |u| <= t in the norm of that order."""

    matrix: Array  # C
    slack: Array  # d - C x_i, one row for each sample
    cone: Literal["nonneg", "zero", "ball", "exp"]
    order: float = 2.0


@dataclass(frozen=True, eq=False)
class Classifier:
    """Minimise the worst mean of loss(y (w . x + b)) over the decisions v.

    `score`, `nonnegative` and `zero` act on (1, v). The first gives (b, w); the others are constraints.
    """

    loss: Loss
    features: Array
    labels: Array  # -1 or +1
    weights: Array
    score: Array
    nonnegative: Array
    zero: Array
    radius: float = 0.0
    label_cost: float = inf
    order: float = 2.0  # moving by u costs |metric * u|, or |metric @ u|, in the norm of this order
    metric: Array | None = None
    support: tuple[Fence, ...] = ()

    @property
    def name(self) -> str:
        if self.loss == "logistic":
            return "logistic regression"
        if self.support:
            return "SVM with support"
        if self.radius == 0:
            return "plain SVM"
        return "regularised SVM" if self.label_cost == inf else "SVM"


def standardised(given: Classifier) -> Classifier:
    """The classifier in z for x = centre + spread * z, with transport in its smallest natural length."""
    centre = np.median(given.features, axis=0)  # exact for a constant column, as the mean is not
    centred = given.features - centre
    metric = np.ones(centre.size) if given.metric is None else given.metric
    prices = metric if metric.ndim == 1 else np.linalg.norm(metric, axis=0)
    spread, reach = np.sqrt(given.weights @ centred**2), given.radius / prices
    # A support keeps the samples close, however far the radius would carry them.
    spread = np.where(spread > 0, spread, reach) if given.support else np.maximum(spread, reach)
    spread = np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1))
    length = min(float((spread * prices).min(initial=inf)), given.label_cost)

    slopes = given.score[1:]
    score = np.vstack([given.score[0] + centre @ slopes, spread[:, None] * slopes])
    basis = _basis(score)
    return replace(
        given,
        features=centred / spread,
        score=_in_basis(score, basis),
        nonnegative=_unit_rows(_in_basis(given.nonnegative, basis)),
        zero=_unit_rows(_in_basis(given.zero, basis)),
        radius=given.radius / length,
        label_cost=given.label_cost / length,
        metric=metric * spread / length,
        support=tuple(_unit_fence(fence, spread) for fence in given.support),
    )


_Basis: TypeAlias = tuple[Array, int | None, Array]  # units, a pivot, and the intercept's row in those units


def _basis(score: Array) -> _Basis:
    """Decisions that move the slopes by about 1, with the centred intercept in place of one of them."""
    sizes = np.abs(score[1:]).max(axis=0, initial=0)
    is_intercept = (sizes == 0) & (score[0] != 0)
    sizes = np.where(is_intercept, np.abs(score[0]), np.where(sizes > 0, sizes, 1))
    sizes[0], is_intercept[0] = 1, False
    row = score[0] / sizes
    if is_intercept.any():
        return sizes, int(is_intercept.argmax()), row
    largest = 1 + int(np.abs(row[1:]).argmax())
    return sizes, largest if abs(row[largest]) > 1 else None, row


def _in_basis(rows: Array, basis: _Basis) -> Array:
    sizes, pivot, intercept = basis
    result: Array = rows / sizes
    if pivot is not None:
        share = result[:, pivot] / intercept[pivot]
        result = np.where((result == intercept).all(axis=1)[:, None], 0, result - np.outer(share, intercept))
        result[:, pivot] = share
    return result


def _unit_rows(rows: Array) -> Array:
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    result: Array = rows / np.where(sizes > 0, sizes, 1)
    return result


def _unit_fence(fence: Fence, spread: Array) -> Fence:
    matrix = fence.matrix * spread
    sizes = np.maximum(np.abs(matrix).max(axis=1), np.abs(fence.slack).mean(axis=0))
    if fence.cone in ("ball", "exp"):
        sizes = np.full(sizes.size, sizes.max())
    sizes = np.where(sizes > 0, sizes, 1)
    return replace(fence, matrix=matrix / sizes[:, None], slack=fence.slack / sizes)
