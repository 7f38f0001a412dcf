"""Training rows in a form that does not depend on their order or their repeats."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error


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


def unmerged(weights: Floats) -> tuple[Ints, Floats]:
    """The rows that have weight, for a metric. It is not a mean over the rows, so each counts once."""
    rows = np.flatnonzero(weights)
    if np.ptp(weights[rows]):
        message = "a metric counts rows, so it cannot take their weights"
        raise error("metric", message, help="leave out sample_weight, and repeat rows in the data instead")
    return rows, np.full(rows.size, 1 / rows.size)


def merged(features: Any, targets: Any, weights: Floats) -> tuple[Ints, Floats]:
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
    rows = rows[np.lexsort((targets[rows], keys[rows]))]
    repeats = np.r_[False, (np.diff(keys[rows]) == 0) & (np.diff(targets[rows]) == 0)]
    suspects = np.flatnonzero(repeats)
    differences = (features[rows[suspects]] != features[rows[suspects - 1]]).sum(axis=1)
    repeats[suspects] = np.ravel(differences) == 0
    totals = np.add.reduceat(weights[rows], np.flatnonzero(~repeats))
    totals /= totals.max()
    return rows[~repeats], totals / totals.sum()
