"""The few linear forms of the shared variables through which a sample sees them.

Port k of sample i is p_k . z + x_i . (F_k z). The ports with an F_k, the margins, come first. This is the
only part of an iteration that reads the data.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.program.affine import Affine
from drodsl.program.margins import factor_margins
from drodsl.program.matrices import ONCE, matrix, per_sample, times

_CACHED_NUMBERS = 40_000  # of the data, scaled at one time for a Gram product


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
    is_thin = np.bincount(np.unique(forms.row * width + forms.feature) // width, minlength=forms.size) <= 2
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


class Ports:
    def __init__(self, forms: Affine, margins: int, shared_count: int, features: int) -> None:
        self.count, self.margins, self.features = forms.size, margins, features
        self._forms, self._shared_count = forms, shared_count
        # The lifted vector lists p_k . z for each port, then F_k z for each margin, on the columns it reads.
        self.columns: list[Ints] = []
        self.spans: list[slice] = []
        lifted, size = forms.row.copy(), forms.size
        for k in range(margins):
            own = (forms.row == k) & (forms.feature > 0)
            columns = np.unique(forms.feature[own]) - 1
            columns = np.arange(features) if 4 * columns.size > 3 * features else columns
            lifted[own] = size + np.searchsorted(columns, forms.feature[own] - 1)
            self.columns.append(columns)
            self.spans.append(slice(size, size + columns.size))
            size += columns.size
        self.size = size
        self._lift = matrix(lifted, forms.slot, forms.value, (size, shared_count), ONCE)
        self._lower = matrix(forms.slot, lifted, forms.value, (shared_count, size), ONCE)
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

    def values(self, data: Matrix, shared: Floats, out: Floats) -> None:
        """Writes the ports, (count, samples)."""
        lifted = times(self._lift, shared)
        out[:] = lifted[: self.count, None]
        if self.margins:
            slopes = np.zeros((self.margins, self.features))
            slopes.flat[self._cells] = lifted[self.count :]
            out[: self.margins] += (
                slopes @ data.T if isinstance(data, np.ndarray) else times(data, slopes.T).T
            )

    def gradient(self, data: Matrix, weights: Floats, slopes: Floats) -> Floats:
        """The transpose of `values`, with the samples weighted."""
        lifted = slopes @ weights
        if self.margins:
            moments = times(slopes[: self.margins] * weights, data)
            lifted = np.concatenate([lifted, moments.ravel()[self._cells]])
        return times(self._lower, lifted)

    def gradients(self, data: Matrix, sums: Matrix, slopes: Floats) -> Floats:
        """A gradient for each row of `sums`, which weights the samples."""
        moments = (times(sums * slope, data)[:, c] for slope, c in zip(slopes, self.columns, strict=False))
        return times(np.hstack([times(sums, slopes.T), *moments]), self._lift)

    def hessian(self, data: Matrix, pairs: Ints, curvatures: Floats, summed: Floats) -> Floats:
        """sum_i J_i' S_i J_i, where J_i is the Jacobian of the ports.

        `summed` is the sum of the S_i. `curvatures` holds their entries (k, l) = pairs[e], for each margin
        k and each port l >= k that it is coupled to.
        """
        shared, width = self._shared_count, (self.size - self.count) / max(self.margins, 1)
        if 2 * self.count * shared * (self.count + shared) < len(pairs) * width**2:
            return self._by_jacobians(data, pairs, curvatures, summed)
        moments = np.zeros((self.size, self.size))
        moments[: self.count, : self.count] = summed
        is_read = np.ones(self.count, dtype=bool)
        is_read[: self.margins] = [columns.size > 0 for columns in self.columns]
        needed = np.flatnonzero(is_read[pairs].all(axis=1))
        if needed.size:
            for (k, other), weights, first in zip(
                pairs[needed].tolist(), curvatures[needed], times(curvatures[needed], data), strict=True
            ):
                span, columns = self.spans[k], self.columns[k]
                moments[other, span] = moments[span, other] = first[columns]
                if other < self.margins:
                    far = self.spans[other]
                    moments[k, far] = moments[far, k] = first[self.columns[other]]
                    product = gram(data, weights, columns, self.columns[other], k == other)
                    moments[span, far], moments[far, span] = product, product.T
        return times(self._lower, times(self._lower, moments).T)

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


def gram(data: Matrix, weights: Floats, left: Ints, right: Ints, is_square: bool) -> Floats:
    """data[:, left]' diag(weights) data[:, right]. A square's weights are negative by round-off alone."""
    if not isinstance(data, np.ndarray):
        first, second = (data if c.size == data.shape[1] else data[:, c] for c in (left, right))
        weighted = second.data * np.repeat(weights, np.diff(second.indptr))
        return times(first.T, sparse.csr_array((weighted, second.indices, second.indptr), second.shape))

    def pick(rows: Floats, columns: Ints) -> Floats:
        return rows if columns.size == rows.shape[1] else rows[:, columns]

    factors = (np.sqrt(np.maximum(weights, 0)) if is_square else weights)[:, None]
    total, step = np.zeros((left.size, right.size)), max(_CACHED_NUMBERS // right.size, 256)
    for start in range(0, len(data), step):
        rows = data[start : start + step]
        scaled = pick(rows, right) * factors[start : start + step]
        total += (scaled if is_square else pick(rows, left)).T @ scaled  # NumPy calls syrk for a square
    return total
