"""The few linear forms of the shared variables through which a sample sees them.

Port k of sample i is p_k . z + x_i . (F_k z). The ports with an F_k, the margins, come first. This is the
only part of an iteration that reads the data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from drodsl.base.arrays import Floats, Ints, Matrix, dense, magnitudes, rows_of
from drodsl.program.affine import Affine
from drodsl.program.margins import factor_margins
from drodsl.program.matrices import ONCE, matrix, per_sample, times, weighted_sums

_CACHED_NUMBERS = 40_000  # of the data, scaled at one time for a Gram product
_MANY_PAIRS = 15  # of margins, from which their Gram products are taken together
_FEW_USED = 6  # where under one slope in this many is not zero, a product reads only their columns
_RUN = 1024  # rows
_FEW_THIN = 3


def find_ports(terms: Affine, shared_count: int) -> tuple[Affine, Affine, int]:
    """(forms, uses, number of margins), where slot k of `uses` stands for form k.

    The slots of `terms` and `forms` are positions among the shared variables.
    """
    # Shifted so that an intercept joins its margin, and variables that always go together join each other.
    shifted = replace(terms, slot=terms.slot + 1, feature=terms.feature + 1)
    forms, uses, _ = factor_margins(shifted, np.full(shared_count + 1, -1))
    forms = replace(forms, slot=forms.slot - 1, feature=forms.feature - 1)
    # A form with one or two features is cheaper as plain ports whose coefficients vary by sample.
    width = int(forms.feature.max(initial=0)) + 1
    is_thin = np.bincount(_distinct(forms.row * width + forms.feature) // width, minlength=forms.size) <= 2
    # But only margins can be evaluated, as in a regression on one feature.
    varies = np.bincount(forms.row, forms.feature, forms.size) > 0
    is_thin &= ~varies | (np.count_nonzero(is_thin & varies) > _FEW_THIN)
    thin = is_thin[forms.row]
    keys = (forms.row + thin * forms.size) * width + thin * forms.feature
    distinct, port = np.unique(keys, return_inverse=True)
    form, feature = np.divmod(distinct, width)
    parts = Affine(forms.size, form % max(forms.size, 1), np.arange(form.size), feature, np.ones(form.size))
    use, part = parts.terms_of(uses.slot)
    uses = replace(uses.where(use), slot=part, feature=feature[part])
    return (
        replace(forms, size=form.size, row=port, feature=~thin * forms.feature),
        uses,
        int((~is_thin).sum()),
    )


def _is_by_columns(data: Matrix) -> bool:
    return isinstance(data, np.ndarray) and data.strides[0] < data.strides[1]


def _distinct(keys: Ints) -> Ints:
    keys = np.sort(keys, kind="stable")  # they are nearly in order, and np.unique would hash them
    return keys[np.diff(keys, prepend=-1) > 0]


class Stored(sparse.csr_array):
    """Sparse data that keep their transpose, which SciPy takes as long to set up as to multiply by."""

    @cached_property
    def T(self) -> Any:
        return self.transpose()


class Bends(NamedTuple):
    """The samples' weighted Hessians S_i in their ports."""

    pairs: Ints  # (k, l), for each margin k and each port l >= k that it is coupled to
    curvatures: Floats  # those entries, (pairs, samples)
    summed: Floats  # the sum of the S_i

    def times(self, plain: Floats, margins: Floats) -> tuple[Floats, Floats]:
        """From what `Ports.split` gives to what `Ports.joined` takes."""
        sums, pulls, count = self.summed @ plain, np.zeros_like(margins), len(margins)
        for (k, other), bend in zip(self.pairs.tolist(), self.curvatures, strict=True):
            for one, far in {(k, other), (other, k)}:
                if far < count:
                    sums[one] += bend @ margins[far]
                if one < count:
                    pulls[one] += bend * (margins[far] + plain[far] if far < count else plain[far])
        return sums, pulls


class Ports:
    def __init__(self, forms: Affine, margins: int, shared_count: int, features: int) -> None:
        self.count, self.margins, self.features = forms.size, margins, features
        self._forms, self._shared_count = forms, shared_count
        self._read: Ints | None = None
        # The lifted vector lists p_k . z for each port, then F_k z for each margin, on the columns it reads.
        self.columns: list[Ints] = []
        self.spans: list[slice] = []
        lifted, size = forms.row.copy(), forms.size
        for k in range(margins):
            own = (forms.row == k) & (forms.feature > 0)
            columns = np.flatnonzero(np.bincount(forms.feature[own] - 1))
            columns = np.arange(features) if 4 * columns.size > 3 * features else columns
            lifted[own] = size + np.searchsorted(columns, forms.feature[own] - 1)
            self.columns.append(columns)
            self.spans.append(slice(size, size + columns.size))
            size += columns.size
        self.size, self._is_full = size, size == forms.size + margins * features
        self._lift = matrix(lifted, forms.slot, forms.value, (size, shared_count), ONCE)
        self._lower = matrix(forms.slot, lifted, forms.value, (shared_count, size), ONCE)
        uses = np.bincount(forms.slot, minlength=shared_count)
        self.is_read, self._sources = uses > 0, None
        if uses.max(initial=0) == 1:
            sources = np.bincount(forms.slot, lifted, shared_count).astype(np.intp)
            self._sources = sources, np.bincount(forms.slot, forms.value, shared_count)
        self._cells = np.concatenate([lifted[:0], *(k * features + c for k, c in enumerate(self.columns))])

    def narrowed(self, uses: Floats) -> "Ports":
        """Ports with fewer Gram products, for a Hessian that sees the margins m only as uses @ m.

        Two pieces, for instance, bend the objective only along their difference. The margins that are not
        needed are folded into the others, and left empty.
        """
        _, triangle, order = qr(uses, mode="economic", pivoting=True)
        rank = int((np.abs(np.diag(triangle)) > 1e-12).sum())
        if rank == self.margins:
            return self
        mixing = np.diag(np.arange(self.count) >= self.margins).astype(float)
        mixing[np.ix_(order[:rank], order)] = np.linalg.solve(triangle[:rank, :rank], triangle[:rank])
        return Ports(self._forms.premultiplied(mixing), self.margins, self._shared_count, self.features)

    def on(self, slots: Ints) -> "Ports":
        """As forms of these shared variables alone, which are in order. Its data are what `picked` gives."""
        if slots.size == self._shared_count:
            return self
        places = np.full(self._shared_count, -1)
        places[slots] = np.arange(slots.size)
        forms = self._forms.where(places[self._forms.slot] >= 0)
        read, feature = np.unique(np.append(0, forms.feature), return_inverse=True)
        forms = replace(forms, slot=places[forms.slot], feature=feature[1:])
        ports = Ports(forms, self.margins, slots.size, read.size - 1)
        ports._read = read[1:] - 1 if ports.features < self.features else None
        return ports

    def picked(self, data: Matrix, rows: Ints | None) -> Matrix:
        """The columns that these ports read, at those rows or all. Whichever lie together are taken first."""
        if self._read is not None and _is_by_columns(data):
            data = data.T[self._read].T
            return data if rows is None else rows_of(data, rows)
        data = data if rows is None else data[rows]
        return data if self._read is None else data[:, self._read]

    def split(self, data: Matrix, shared: Floats) -> tuple[Floats, Floats]:
        """Each port's p . z, and each margin's x . (F z) for each sample."""
        lifted = times(self._lift, shared)
        slopes = lifted[self.count :]
        if not self._is_full:
            slopes = np.zeros(self.margins * self.features)
            slopes[self._cells] = lifted[self.count :]
        slopes = slopes.reshape(self.margins, self.features)
        if not (used := np.count_nonzero(is_used := slopes.any(axis=0))):
            return lifted[: self.count], np.zeros((self.margins, data.shape[0]))
        if not isinstance(data, np.ndarray):
            return lifted[: self.count], times(data, slopes.T).T
        if _FEW_USED * used < self.features and _is_by_columns(data):
            return lifted[: self.count], slopes[:, is_used] @ data.T[is_used]
        return lifted[: self.count], slopes @ data.T

    def joined(self, data: Matrix, sums: Floats, margins: Floats, absolute: bool = False) -> Floats:
        """The transpose of `split`, or the sizes of its terms."""
        moments = weighted_sums(magnitudes(data) if absolute else data, margins).ravel()
        lifted = np.concatenate([sums, moments if self._is_full else moments[self._cells]])
        return times(magnitudes(self._lower) if absolute else self._lower, lifted)

    def values(self, data: Matrix, shared: Floats, out: Floats) -> None:
        """Writes the ports, (count, samples)."""
        plain, margins = self.split(data, shared)
        out[:] = plain[:, None]
        out[: self.margins] += margins

    def gradient(self, data: Matrix, weights: Floats, slopes: Floats) -> Floats:
        """The transpose of `values`, with the samples weighted."""
        return self.joined(data, slopes @ weights, slopes[: self.margins] * weights)

    def bent(self, data: Matrix, bends: Bends, direction: Floats) -> Floats:
        """The matrix of `hessian` times a vector."""
        return self.joined(data, *bends.times(*self.split(data, direction)))

    def projected(self, data: Matrix, bends: Bends, directions: Floats) -> Floats:
        """That matrix in the coordinates of a few directions."""
        moves = [self.split(data, direction) for direction in directions]
        pulls = [bends.times(*move) for move in moves]
        left, right = (np.array([np.append(*pair) for pair in side]) for side in (moves, pulls))
        product: Floats = left @ right.T
        return product

    def diagonal(self, data: Matrix, bends: Bends) -> Floats:
        """About the diagonal of that matrix."""
        own = bends.curvatures[bends.pairs[:, 0] == bends.pairs[:, 1]]
        lifted = np.concatenate(
            [bends.summed.diagonal(), weighted_sums(_squares(data), own).ravel()[self._cells]]
        )
        return times(_squares(self._lower), lifted)

    def gradients(self, data: Matrix, weights: Matrix, slopes: Floats) -> Floats:
        """A gradient for each column of `weights`."""
        pairs = zip(slopes, self.columns, strict=False)
        moments = (times(scaled_rows(weights, slope).T, data)[:, columns] for slope, columns in pairs)
        return times(np.column_stack([times(weights.T, slopes.T), *moments]), self._lift)

    @cached_property
    def normal(self) -> tuple[Floats, bytes]:
        """Each port's first coefficient, and what the ports are apart from those factors."""
        forms, factors = self._forms.merged(), np.ones(self.count)
        factors[forms.row[::-1]] = forms.value[::-1]
        return factors, replace(forms, value=forms.value / factors[forms.row]).key()

    def hessian(self, data: Matrix, bends: Bends, is_rough: bool = False) -> Floats:
        """sum_i J_i' S_i J_i, where J_i is the Jacobian of the ports. A rough one is in single precision."""
        pairs, curvatures, summed = bends
        shared, width = self._shared_count, (self.size - self.count) / max(self.margins, 1)
        if 2 * self.count * shared * (self.count + shared) < len(pairs) * width**2:
            return self._by_jacobians(data, pairs, curvatures, summed)
        moments = np.zeros((self.size, self.size))
        moments[: self.count, : self.count] = summed
        is_read = np.ones(self.count, dtype=bool)
        is_read[: self.margins] = [columns.size > 0 for columns in self.columns]
        needed = np.flatnonzero(is_read[pairs].all(axis=1))
        is_between = pairs[:, 1] < self.margins
        if self._is_full and isinstance(data, np.ndarray) and is_between[needed].sum() >= _MANY_PAIRS:
            self._fill_at_once(moments, data, pairs, curvatures, is_rough)
        elif needed.size:
            for (k, other), weights, first in zip(
                pairs[needed].tolist(), curvatures[needed], times(curvatures[needed], data), strict=True
            ):
                span, columns = self.spans[k], self.columns[k]
                moments[other, span] = moments[span, other] = first[columns]
                if other < self.margins:
                    far = self.spans[other]
                    moments[k, far] = moments[far, k] = first[self.columns[other]]
                    product = gram(data, weights, columns, self.columns[other], k == other, is_rough)
                    moments[span, far] = product
                    if k != other:
                        moments[far, span] = product.T
        return self._lowered(moments)

    def _fill_at_once(
        self, moments: Floats, data: Floats, pairs: Ints, curvatures: Floats, is_rough: bool
    ) -> None:
        """The moments of many margins that all read every column."""
        count, margins, width = self.count, self.margins, self.features
        (k, other), is_between = pairs.T, pairs[:, 1] < margins
        first, means = np.zeros((count, margins, width)), curvatures @ data
        first[other, k] = means
        k, other = k[is_between], other[is_between]
        first[k, other] = means[is_between]
        moments[:count, count:] = first.reshape(count, -1)
        moments[count:, :count] = moments[:count, count:].T
        second = moments[count:, count:].reshape(margins, width, margins, width)  # a view
        second[k, :, other] = second[other, :, k] = _grams(data, curvatures[is_between], is_rough)

    def _lowered(self, moments: Floats) -> Floats:
        """L M L', for the transpose L of the lift. Mostly each shared variable is one lifted entry."""
        lower = self._lower
        if self._sources is None:
            return times(lower, times(lower, moments).T)
        sources, factors = self._sources
        total: Floats = moments.take(sources, axis=0).take(sources, axis=1)
        total *= factors
        total *= factors[:, None]
        return total

    def _by_jacobians(self, data: Matrix, pairs: Ints, curvatures: Floats, summed: Floats) -> Floats:
        """The same sum, with each J_i formed. That is less work where many margins share a few variables."""
        forms, shape, plain = self._forms, (self.count, self._shared_count), slice(self.margins, None)
        entries = replace(forms, size=shape[0] * shape[1], row=forms.row * shape[1] + forms.slot)
        jacobians = np.ascontiguousarray(per_sample(entries, data).T).reshape(-1, *shape)
        bends = np.zeros((len(jacobians), self.count, self.count))
        bends[:, pairs[:, 0], pairs[:, 1]] = bends[:, pairs[:, 1], pairs[:, 0]] = curvatures.T
        fixed = dense(self._lift[plain][: self.count - self.margins])
        varying = jacobians.reshape(-1, shape[1]).T @ (bends @ jacobians).reshape(-1, shape[1])
        total: Floats = varying + fixed.T @ summed[plain, plain] @ fixed
        return total


def hessians(terms: Iterable[tuple[Ports, Floats, Bends]]) -> Iterator[Floats]:
    """Blocks whose ports differ only by factors, as the classes' scores do, share their Gram products."""
    alike: dict[object, list[tuple[Ports, Floats, Bends]]] = {}
    for ports, data, bends in terms:
        alike.setdefault((ports.normal[1], ports.features, bends.pairs.tobytes()), []).append(
            (ports, data, bends)
        )
    for group in alike.values():
        first, pairs = group[0][0], group[0][2].pairs
        scaled = [(ports.normal[0] / first.normal[0], bends) for ports, _, bends in group]
        curvatures = np.hstack([bends.curvatures * f[pairs].prod(axis=1)[:, None] for f, bends in scaled])
        summed = np.sum([bends.summed * np.outer(f, f) for f, bends in scaled], axis=0)
        yield first.hessian(np.vstack([data for _, data, _ in group]), Bends(pairs, curvatures, summed))


def gram(data: Matrix, weights: Floats, left: Ints, right: Ints, is_square: bool, is_rough: bool) -> Floats:
    """data[:, left]' diag(weights) data[:, right]. A square's weights are negative by round-off alone."""
    if not isinstance(data, np.ndarray):
        first = data if left.size == data.shape[1] else data[:, left]
        second = first if is_square else data if right.size == data.shape[1] else data[:, right]
        weighted, count = scaled_rows(second, weights), data.shape[0]
        # A product of two sparse matrices takes about 16 times as long for each term, and longer to set up.
        is_narrow = right.size * (first.size + 2 * count) <= 16 * first.size**2 / max(count, 1) + 4e6
        return times(first.T, dense(weighted) if is_narrow else weighted)

    def pick(rows: Floats, columns: Ints) -> Floats:
        return rows if columns.size == rows.shape[1] else rows[:, columns]

    kind: type[np.floating] = np.float32 if is_rough else np.float64
    factors = (np.sqrt(np.maximum(weights, 0)) if is_square else weights).astype(kind)[:, None]
    step = max(_CACHED_NUMBERS // right.size, 2 * right.size)

    def product(start: int) -> Floats:
        rows = data[start : start + step]
        scaled = pick(rows, right).astype(kind, copy=False)
        scaled = np.multiply(scaled, factors[start : start + step], out=scaled if is_rough else None)
        # NumPy calls syrk for a square.
        return np.asarray(
            (scaled if is_square else pick(rows, left).astype(kind, copy=False)).T @ scaled, float
        )

    return reduce(iadd, map(product, range(0, max(len(data), 1), step)))


def _grams(data: Floats, weights: Floats, is_rough: bool) -> Floats:
    """data' diag(w) data for each row w of the weights. They share the products of two columns.

    Each column meets those with fewer zeros, and only on the rows where it is not zero itself.
    """
    kind: type[np.floating] = np.float32 if is_rough else np.float64
    width, order = data.shape[1], np.argsort(np.count_nonzero(data[:_RUN], axis=0), kind="stable")
    total, step = np.zeros((width, width, len(weights))), max(_CACHED_NUMBERS // width, _RUN)
    for start in range(0, len(data), step):
        columns = np.ascontiguousarray(data[start : start + step].T[order], kind)
        own = np.ascontiguousarray(weights[:, start : start + step].T, kind)
        for j, column in enumerate(columns):
            if 4 * (rows := np.flatnonzero(column)).size > 3 * column.size:
                total[j, j:] += (columns[j:] * column) @ own
            else:
                total[j, j:] += (columns[j:].take(rows, axis=1) * column[rows]) @ own.take(rows, axis=0)
    rank = np.argsort(order)
    return total[np.minimum.outer(rank, rank), np.maximum.outer(rank, rank)].transpose(2, 0, 1)


def scaled_rows(data: Matrix, factors: Floats) -> Matrix:
    if isinstance(data, np.ndarray):
        return data * factors[:, None]
    return sparse.csr_array(
        (data.data * factors.repeat(np.diff(data.indptr)), data.indices, data.indptr), data.shape
    )


def _squares(data: Matrix) -> Matrix:
    if isinstance(data, np.ndarray):
        return data * data
    return sparse.csr_array((data.data * data.data, data.indices, data.indptr), data.shape)
