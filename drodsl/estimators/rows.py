"""Training rows in a form that does not depend on their order or their repeats."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.data.memory import is_distributed, needs_memory


def require_in_memory(*data: object) -> None:
    """scikit-learn would collect a Dask dataframe without a word."""
    if any(map(is_distributed, data)):
        raise needs_memory("the table")


def checked_weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and there are {count} rows")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, and not every weight may be zero")
    return weights


def with_class_weights(class_weight: Any, y: Any, weights: Floats) -> Floats:
    """The weights, each times that of its class. "balanced" gives all classes the same total."""
    if class_weight is None:
        return weights
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=y)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not (weights * factors[codes]).any():
        raise ValueError("class_weight must be finite and not negative, and not every weight may be zero")
    return np.asarray(weights * factors[codes])


def unmerged(weights: Floats) -> tuple[Ints, Floats]:
    """The rows that have weight, for a metric. It is not a mean over the rows, so each counts once."""
    rows = np.flatnonzero(weights)
    if np.ptp(weights[rows]):
        message = "a metric counts rows, so it cannot take their weights"
        raise error("metric", message, help="leave out sample_weight, and repeat rows in the data instead")
    return rows, np.full(rows.size, 1 / rows.size)


def merged(features: Any, targets: Any, groups: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """One of each distinct row that has weight, with its share of the weight.

    An optimum is rarely unique. This gives a weight of 2 and a repeated row the very same one.
    """
    mix = np.random.default_rng(0).normal(size=features.shape[1])
    # Unlike BLAS, both of these round a row alike wherever it stands.
    if isinstance(features, np.ndarray):
        keys = np.einsum("ij,j->i", np.ascontiguousarray(features), mix)
    else:
        keys = features.sorted_indices() @ mix
    rows = np.flatnonzero(weights)
    rows = rows[np.lexsort((groups[rows], targets[rows], keys[rows]))]
    repeats = np.r_[False, ~np.diff([keys[rows], targets[rows], groups[rows]]).any(axis=0)]
    suspects = np.flatnonzero(repeats)
    differences = (features[rows[suspects]] != features[rows[suspects - 1]]).sum(axis=1)
    repeats[suspects] = np.ravel(differences) == 0
    totals = np.add.reduceat(weights[rows], np.flatnonzero(~repeats))
    totals /= totals.max()
    return rows[~repeats], totals / totals.sum()
