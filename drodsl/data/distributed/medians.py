"""The exact median of each column of a table in parts, found by counting.

Each part is sorted once and kept, which is quickest for many columns. The verifier's quantiles keep no copy.
"""

import numpy as np
from numpy.typing import NDArray

from drodsl.base.arrays import Floats, Ints
from drodsl.base.parts import Parts

_BITS = 4  # of the answer that a pass finds
_SIGN = np.uint64(1 << 63)


def medians(parts: Parts[Floats], counts: Ints) -> Floats:
    """`counts` has the number of cells in each column that are not nan.

    Floats are in the order of 64-bit keys. The key of the value of a given rank is the least that has more
    values than that rank at or below it, and its digits are found from the left.
    """
    ordered, ranks = parts.derived(_sorted), np.c_[(counts - 1) // 2, counts // 2]
    keys, digits = np.zeros(ranks.shape, np.uint64), np.arange(1, 2**_BITS, dtype=np.uint64)
    for shift in range(64 - _BITS, -1, -_BITS):
        below = ordered.total(_at_most, _as_floats(keys[..., None] + (digits << shift) - 1))
        keys += (below <= ranks[..., None]).sum(axis=-1, dtype=np.uint64) << shift
    low, high = np.where(counts > 0, _as_floats(keys).T, np.nan)
    middle: Floats = np.where(low == high, low, low / 2 + high / 2)
    return middle


def _as_floats(keys: NDArray[np.uint64]) -> Floats:
    values = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    return np.where(np.isnan(values), np.where(keys >= _SIGN, np.inf, -np.inf), values)


def _sorted(values: Floats) -> Floats:
    return np.sort(np.ascontiguousarray(values.T))


def _at_most(columns: Floats, limits: Floats) -> Ints:
    return np.array([np.searchsorted(*pair, side="right") for pair in zip(columns, limits, strict=True)])
