"""Array types shared by every layer."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drodsl.base.diagnostics import error
from drodsl.base.records import as_table, is_series, records

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = "Floats | csr_array[np.float64, tuple[int, int]]"
Value: TypeAlias = float | Floats  # as a user is given it

SHORT = 1024  # entries, for which the number of NumPy calls decides the time


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def finite_vector(values: ArrayLike, what: str, code: str = "argument") -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError
        numbers: Floats = np.ma.filled(np.asanyarray(values, dtype=float), np.nan)
    except (TypeError, ValueError, OverflowError):
        raise error(code, f"the {what} must be real numbers that a float can hold") from None
    if numbers.ndim != 1 or not numbers.size:
        message = f"the {what} must be a vector with an entry for each row, not of shape {numbers.shape}"
        raise error(code, message)
    if not (is_finite := np.isfinite(numbers)).all():
        row = is_finite.argmin()
        raise error(code, f"the {what} must be finite, but row {row} has {numbers[row]}")
    return numbers


def column_ranges(matrix: Matrix) -> tuple[Floats, Floats]:
    """The least and the greatest entry of each column."""
    if isinstance(matrix, np.ndarray):
        return matrix.min(axis=0), matrix.max(axis=0)
    return matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()


def rows_of(matrix: Matrix, rows: Ints) -> Matrix:
    """A copy of those rows, stored in the same order as the whole. Indexing is several times slower."""
    if not isinstance(matrix, np.ndarray) or not matrix.flags.forc:
        return matrix[rows]
    return matrix.T.take(rows, axis=1).T if np.isfortran(matrix) else matrix.take(rows, axis=0)


def magnitudes(matrix: Matrix) -> Matrix:
    return np.abs(matrix) if isinstance(matrix, np.ndarray) else abs(matrix)


def filled(single: NDArray[Any], count: int) -> NDArray[Any]:
    """An array of `count` entries like the one given. A long one takes no memory, and is read-only."""
    if count < SHORT:
        return single.repeat(count)
    view: NDArray[Any] = np.ndarray(count, single.dtype, single, 0, (0,))
    view.flags.writeable = False
    return view


def is_filled(entries: NDArray[Any]) -> bool:
    return entries.strides == (0,) and entries.size > 0


def is_rising(numbers: Ints) -> bool:
    return numbers.size < 2 or not np.count_nonzero(numbers[1:] <= numbers[:-1])


def distinct(numbers: Ints) -> Ints:
    """The distinct numbers, ascending. They often are already, and `np.unique` is slow to find that out."""
    return numbers if is_rising(numbers) else np.unique(numbers)


def joined_ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """All pairs (k, starts[k] + j) with 0 <= j < counts[k], in order, as two arrays."""
    owners = np.arange(counts.size).repeat(counts)
    return owners, np.arange(owners.size) + (starts - (counts.cumsum() - counts))[owners]


def stable_order(keys: Ints) -> Ints:
    """The stable argsort of keys >= 0. Sorting them with their positions in the low bits is much quicker."""
    bits = keys.size.bit_length()
    if (
        keys.size < SHORT
        or keys.dtype != np.intp
        or int(keys.max()).bit_length() + bits > 63
        or _has_few_runs(keys)
    ):
        return keys.argsort(kind="stable")
    packed = keys << bits
    packed |= np.arange(keys.size)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _has_few_runs(keys: Ints) -> bool:
    """NumPy's stable sort only merges the runs that are sorted already."""
    return int(np.count_nonzero(keys[1:] < keys[:-1])) < 8


def sums_without(values: Floats, groups: Ints, wanted: Ints, omitted: Ints, owners: Ints) -> Floats:
    """For each k, the sum of the values of group wanted[k], less each omitted value whose owner is k.

    The work is that of the values omitted, yet a large one costs no digits: each value is split into a high
    part, whose sums are exact, and a small rest (Rump, Ogita and Oishi). Infinite values must have one sign.
    """
    count, is_open = int(max(groups.max(initial=0), wanted.max(initial=0))) + 1, np.isinf(values)

    def rests(parts: Floats | Bools) -> Floats:
        totals = np.bincount(groups, parts, count)[wanted]
        return np.asarray(totals - np.bincount(owners, parts[omitted], wanted.size), dtype=float)

    finite = np.where(is_open, 0, values)
    ceiling = np.ldexp(2.0, np.frexp(np.bincount(groups, np.abs(finite), count))[1])[groups]
    high = (ceiling + finite) - ceiling
    return np.where(rests(is_open) > 0, values[is_open].sum(), rests(high) + rests(finite - high))


def plain(value: Any) -> Any:
    """Fit for strict JSON: lists for arrays, records for a Series, and None for what is not finite."""
    if is_series(value):
        return records(as_table(value))
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
