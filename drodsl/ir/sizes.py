"""Sizes for tolerances, which must follow neither a sentinel such as 999999999 nor a row in other units."""

import numpy as np

from drodsl.base.arrays import Floats, Matrix, column_ranges, dense

_FAR = 100  # times the typical magnitude: anything larger is an outlier
_PROBE_ROWS, _PROBE_CELLS = 1024, 2**20


def typical(values: Floats, share: float = 0.5) -> Floats:
    """A quantile of the distinct positive magnitudes along the last axis, which is kept; 0 if there are none.

    A value counts once however often it comes, so neither a sentinel nor a tie takes over.
    """
    ordered = np.sort(np.where(np.isfinite(values), np.abs(values), 0), axis=-1)
    ranks = np.cumsum(np.diff(ordered, axis=-1, prepend=0) > 0, axis=-1)
    wanted = np.ceil(share * (ranks[..., -1:] - 1) + 0.5)
    return np.take_along_axis(ordered, np.argmax(ranks >= wanted, axis=-1, keepdims=True), axis=-1)


def ordinary(values: Floats) -> Floats:
    """The values with the typical magnitude in place of each outlier, and of whatever is not finite."""
    usual = typical(values)
    return np.where(np.abs(values) <= _FAR * usual, values, usual)


def _centred(values: Floats) -> tuple[Floats, Floats]:
    """The median of the distinct values along the last axis, and the ordinary deviations from it."""
    values = ordinary(values)
    ordered = np.sort(values, axis=-1)
    ranks = np.cumsum(np.diff(ordered, axis=-1, prepend=ordered[..., :1]) > 0, axis=-1)
    middle = np.argmax(ranks >= ranks[..., -1:] // 2, axis=-1, keepdims=True)
    centre = np.take_along_axis(ordered, middle, axis=-1)
    return centre, ordinary(values - centre)


def ordinary_ranges(matrix: Matrix) -> tuple[Floats, Floats]:
    """The range of each column, as far as it stays near the values in some evenly spaced rows."""
    low, high = column_ranges(matrix)
    count = min(_PROBE_ROWS, max(_PROBE_CELLS // max(low.size, 1), 16))
    columns = dense(matrix[:: max(1, matrix.shape[0] // count)]).T
    centre, deviations = _centred(columns)
    reach = np.where(deviations.any(axis=1), np.abs(deviations).max(axis=1), np.abs(centre[:, 0]))
    low, high = (
        np.where((reach > 0) & (side * (end - centre[:, 0]) > _FAR * reach), centre[:, 0] + side * reach, end)
        for side, end in ((-1, low), (1, high))
    )
    return low, high
