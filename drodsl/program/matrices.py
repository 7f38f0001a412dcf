"""Small constant matrices that act on one row of numbers per sample."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.program.affine import Affine

Factor: TypeAlias = "Matrix | sparse.csc_array"  # or a transpose

_FEW = 5000
_THIN = 8  # terms that read under one column in this many are quicker without a pass over the whole table
ONCE = 25_000  # `small` for a matrix that is used once, or on one vector

_RUN = 1024  # rows


def matrix(rows: Ints, columns: Ints, values: ArrayLike, shape: tuple[int, int], small: int = 128) -> Matrix:
    """Dense where that multiplies faster, as it does up to `small` entries. Repeated positions add up."""
    entries = np.asarray(values, dtype=float)
    entries = entries if entries.shape == rows.shape else np.broadcast_to(entries, rows.shape)
    size = shape[0] * shape[1]
    if size <= max(small, 6 * rows.size):
        return np.bincount(rows * shape[1] + columns, entries, size).astype(float, copy=False).reshape(shape)
    result: Matrix = compressed(rows, columns, entries, shape)
    return result


def compressed(rows: Ints, columns: Ints, values: Floats, shape: tuple[int, int]) -> Any:
    """Sparse by rows, in order and without zeros. On few entries, SciPy's own way is mostly overhead."""
    if rows.size > _FEW:
        result: Any = sparse.csr_array((values, (rows, columns)), shape)
    else:
        order, starts = rows.argsort(kind="stable"), np.bincount(rows + 1, None, shape[0] + 1).cumsum()
        result = sparse.csr_array((values[order], columns[order], starts), shape)
        result.sum_duplicates()
    if not result.data.all():
        result.eliminate_zeros()
    return result


def row_lengths(like: Any) -> Ints:
    """The number of entries in each row of a sparse matrix."""
    lengths: Ints = like.indptr[1:] - like.indptr[:-1]
    return lengths


def row_sums(like: Any, entries: Floats) -> Floats:
    """The sums of entries laid out as that sparse matrix's. `reduceat` adds pairwise, and so precisely."""
    starts, sums = like.indptr[:-1], np.zeros(like.shape[0])
    has_entries = like.indptr[1:] > starts
    sums[has_entries] = np.add.reduceat(entries, starts[has_entries])
    return sums


def summation(targets: Ints, size: int) -> Matrix:
    """Adds row k into row targets[k]."""
    return matrix(targets, np.arange(targets.size), 1.0, (size, targets.size))


def times(left: Factor, right: Factor) -> Floats:
    """The product, as a dense array."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        # matmul is slow on outer products.
        return np.dot(left, right) if left.shape[-1] == 1 else left @ right
    product: Any = left @ right
    return np.asarray(product if isinstance(product, np.ndarray) else product.toarray())


def per_sample(terms: Affine, data: Matrix) -> Floats:
    """The values, (size, samples), of terms whose slots are all taken as 1."""
    plain = terms.feature == 0
    constants = np.bincount(terms.row[plain], terms.value[plain], terms.size).astype(float)
    values = np.repeat(constants[:, None], data.shape[0], axis=1)
    if not plain.all():
        part = terms.where(~plain)
        rows = np.bincount(part.row).nonzero()[0]
        position = rows.searchsorted(part.row)
        columns = part.feature - 1
        if isinstance(data, np.ndarray) and _THIN * columns.size < data.shape[1]:
            data, columns = data[:, columns], np.arange(columns.size)
        weights = matrix(columns, position, part.value, (data.shape[1], rows.size), ONCE)
        values[rows] += times(data, weights).T
    return values


def weighted_sums(data: Matrix, weights: Floats) -> Floats:
    """weights @ data. A long dense sum is taken in runs, which keeps its round-off small."""
    if not isinstance(data, np.ndarray):
        return times(data.T, weights.T).T
    runs, (count, width) = len(data) // _RUN, (len(weights), data.shape[1])
    end = runs * _RUN * (runs > 2)
    moments: Floats = weights[:, end:] @ data[end:]
    if end:
        heads = weights[:, :end].reshape(count, runs, _RUN).transpose(1, 0, 2)
        moments += (heads @ data[:end].reshape(runs, _RUN, width)).sum(axis=0)
    return moments
