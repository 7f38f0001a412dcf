"""Non-negative matrix factorisation with the least worst-case error, over a set that shifts weight."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.extmath import randomized_svd, row_norms
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from drodsl.api.weights import Weigher, group_codes, weigher
from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import ROUND_OFF
from drodsl.estimators.base import as_value_errors
from drodsl.estimators.rows import require_in_memory

_PATIENCE = 20  # the rounds over which progress is judged
_PACE = 2.0  # after t rounds, the weights go _PACE / t of the way to the worst ones


class DRONMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds components H and codes W, both non-negative, for which W @ H is close to X in the worst case.

    A row's error is its squared distance from its row of W @ H. The problem is not convex, so the optimum is
    local and has no certificate. Another start may give another one.

    Args:
        n_components: By default, the number of columns.
        ambiguity: As for :func:`drodsl.worst_weights`. The default takes the group with the largest error.
        init: "svd" starts from singular vectors, and "random" from random components.
        max_iter: The most rounds.
        tol: It stops once 20 rounds have gained less than this share of the error.
        random_state: The seed of the start.

    Attributes:
        components_: H, with rows of length 1.
        weights_: The worst weights of the training rows.
        worst_error_: The mean error under them.
        n_iter_: The number of rounds.
    """

    def __init__(
        self,
        n_components: int | None = None,
        ambiguity: str = "groups",
        *,
        init: str = "svd",
        max_iter: int = 1000,
        tol: float = 2e-3,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.ambiguity, self.init = n_components, ambiguity, init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Finds the components of X. `groups` has each row's group, and y is ignored."""
        self.fit_transform(X, groups=groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Floats:
        """The same, and returns the codes."""
        X = self._rows(X, reset=True)
        rank = X.shape[1] if self.n_components is None else self.n_components
        for name, value in (("n_components", rank), ("max_iter", self.max_iter)):
            if not isinstance(value, int | np.integer) or value < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, but it is {value!r}")
        if not (isinstance(self.tol, int | float | np.number) and self.tol >= 0):
            raise ValueError(f"tol must be a number that is not negative, but it is {self.tol!r}")
        if self.init not in ("svd", "random"):
            raise ValueError(f'init must be "svd" or "random", but it is {self.init!r}')
        has_groups = groups is not None or self.ambiguity == "groups"
        with as_value_errors():
            weigh = weigher(self.ambiguity, has_groups)
            members = None if groups is None else group_codes(groups, X.shape[0], sort=True)
        if has_groups and groups is None:
            warnings.warn("without `groups` all rows are one group, so this is plain NMF", stacklevel=2)
            members = np.zeros(X.shape[0], np.intp)

        unit = float(X.max()) or 1.0  # keeps the squares in range
        scaled, even = X / unit, np.full(X.shape[0], 1 / X.shape[0])
        self.components_, self.n_iter_ = self._alternate(scaled, rank, weigh, members)
        self.n_components_ = self._n_features_out = rank
        codes = _codes(scaled, self.components_)
        errors = _errors(
            row_norms(scaled, squared=True), codes.T, self.components_, self.components_ @ scaled.T
        )
        self.weights_ = weigh(errors, even, members)
        self.worst_error_ = float(self.weights_ @ errors) * unit * unit
        return codes * unit

    def transform(self, X: Any) -> Floats:
        """Each row's best codes. They depend on no weight, so new rows need no group."""
        check_is_fitted(self)
        return _codes(self._rows(X, reset=False), self.components_)

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that the codes X stand for."""
        check_is_fitted(self)
        return np.asarray(check_array(X, accept_sparse="csr") @ self.components_)

    def _rows(self, X: Any, reset: bool) -> Any:
        require_in_memory(X)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset)
        check_non_negative(X, "DRONMF")
        return X

    def _alternate(self, X: Any, rank: int, weigh: Weigher, members: Ints | None) -> tuple[Floats, int]:
        """The best components that were met, and the number of rounds.

        A round improves the codes, then the weights, then the components. Answering only the worst weights
        would swing from group to group, so the components answer a running mean of them.
        """
        even, squares = np.full(X.shape[0], 1 / X.shape[0]), row_norms(X, squared=True)
        weights = weigh(np.zeros(even.size), even, members)
        if members is not None:  # start from groups that count alike, as far as the set allows
            weights = (weights + weigh(1 / np.bincount(members)[members], even, members)) / 2
        parts = self._start(X, rank, weights)
        codes, best, history = np.zeros((rank, even.size)), parts, [np.inf]
        for done in range(1, self.max_iter + 1):
            overlaps = np.ascontiguousarray(parts @ X.T)
            for _ in range(1 if done > 1 else _PATIENCE):
                _sweep(codes, parts @ parts.T, overlaps)
            errors = _errors(squares, codes, parts, overlaps)
            worst = weigh(errors, even, members)
            if (value := float(worst @ errors)) < history[-1]:
                best = parts.copy()
            history.append(min(value, history[-1]))
            gain = history[max(done - _PATIENCE, 0)] - history[-1]
            if gain <= self.tol * history[-1] + ROUND_OFF * squares.mean():
                break
            weights = weights + _PACE / (done + 2 * _PATIENCE) * (worst - weights)
            weighted = codes * weights
            gram, targets = weighted @ codes.T, weighted @ X
            _sweep(parts, gram, targets)
        else:
            message = f"DRONMF was still improving after {self.max_iter} rounds; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        lengths = np.linalg.norm(best, axis=1, keepdims=True)
        return best / np.where(lengths > 0, lengths, 1), done

    def _start(self, X: Any, rank: int, weights: Floats) -> Floats:
        """The larger side of each singular vector of the weighted rows, after Boutsidis and Gallopoulos."""
        generator = check_random_state(self.random_state)
        parts: Floats = generator.uniform(size=(rank, X.shape[1]))
        if self.init == "svd":
            roots = np.sqrt(weights)[:, None]
            rows = X * roots if isinstance(X, np.ndarray) else X.multiply(roots).tocsr()
            axes = randomized_svd(rows, min(rank, *X.shape), n_iter=2, random_state=generator)[2]
            axes *= np.where((axes * np.abs(axes)).sum(axis=1, keepdims=True) < 0, -1, 1)
            parts[: len(axes)] = np.maximum(axes, 0)
        return parts


def _sweep(factor: Floats, gram: Floats, targets: Floats) -> None:
    """Lowers factor' gram factor / 2 - targets' factor in place, by the best non-negative row in turn."""
    for row in np.flatnonzero(gram.diagonal() > 0):
        step = (targets[row] - gram[row] @ factor) / gram[row, row]
        np.maximum(factor[row] + step, 0, out=factor[row])


def _errors(squares: Floats, codes: Floats, parts: Floats, overlaps: Floats) -> Floats:
    """Each row's squared error, without forming W @ H. The codes are W', and the overlaps H @ X'."""
    return np.asarray(
        np.maximum(squares + np.einsum("kn,kn->n", codes, parts @ parts.T @ codes - 2 * overlaps), 0)
    )


def _codes(X: Any, parts: Floats) -> Floats:
    """Non-negative least squares for each row, in the coordinates of the components' own span."""
    basis, triangle = np.linalg.qr(parts.T)
    return np.apply_along_axis(lambda row: nnls(triangle, row, maxiter=30 * len(parts))[0], 1, X @ basis)
