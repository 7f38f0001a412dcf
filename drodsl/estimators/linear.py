"""Linear models in a Wasserstein ball, written as .dro text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from drodsl.api.model import Model, loads
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error, suggest
from drodsl.estimators.base import BaseClassifier, BaseRegressor

_CLASSIFIER = """param radius = 0
param spread = 1
param label_cost = inf
data train = "train.csv"
random x = train[except y]
label y = train[y]
{decisions}
norm cost(u) = {norm}(u / spread)
ambiguity P = wasserstein(radius = radius, norm = cost, label_cost = label_cost)
minimize worst(P) E[{loss}]
"""
_REGRESSOR = """param radius = 0
param spread = 1
param quantile = 0.5
param epsilon = 1
data train = "train.csv"
random x = train[except y]
given y = train[y]
{decisions}
norm cost(u) = {norm}(u / spread)
ambiguity P = wasserstein(radius = radius, norm = cost, order = {order})
minimize worst(P) E[{loss}]
"""
_MARGIN_LOSSES = {"hinge": "hinge(y * ({}))", "logistic": "logloss(y * ({}))"}
_ERROR_LOSSES = {
    "squared": "(y - ({}))^2",
    "absolute": "abs(y - ({}))",
    "huber": "huber(y - ({}), epsilon)",
    "quantile": "pinball(y - ({}), quantile)",
    "epsilon_insensitive": "epsilon_insensitive(y - ({}), epsilon)",
}

_loads = lru_cache(maxsize=32)(loads)  # a grid search fits one text many times


def _chosen(loss: object, losses: Mapping[str, str]) -> str:
    if not isinstance(loss, str) or loss not in losses:
        raise error("argument", f"there is no loss {loss!r}", help=suggest(str(loss), losses, "losses"))
    return losses[loss]


def _norm(norm: object) -> str:
    if isinstance(norm, str) and norm in ("l1", "l2", "linf"):
        return norm
    if isinstance(norm, Real) and float(norm) >= 1:
        return f"lp({float(norm)!r})"
    raise error("argument", f"there is no norm {norm!r}", help='use "l1", "l2", "linf", or a number p >= 1')


def _linear(has_intercept: bool, rows: str = "") -> tuple[str, str]:
    """The declarations, and the score."""
    weights = f"var w[{rows}, len(x)]" if rows else "var w[len(x)]"
    intercept = f"var b[{rows}]" if rows else "var b"
    return (f"{weights}\n{intercept}", "w @ x + b") if has_intercept else (weights, "w @ x")


def _ball(radius: object, features: Any, weights: Floats, count: float) -> dict[str, object]:
    """With "auto", the adversary can move one row of the `count` by one standard deviation.

    That is about the pull of a unit normal prior on standardised coefficients. It keeps a separable class
    from an infinite one, depends on no column's units, and fades as the rows grow.
    """
    if not (isinstance(radius, str) and radius == "auto"):
        return {"radius": radius}
    spread = StandardScaler(with_mean=False).fit(features, sample_weight=weights).scale_
    return {"radius": 1 / count, "spread": spread}


class DROClassifier(BaseClassifier):
    """A logistic regression or a support vector machine that guards against moved features and labels.

    `radius` is the mean cost per row that the adversary may spend. `norm` prices its moves of the
    features, and `label_cost` a change of label. docs/scikit-learn.md has the rest.
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        radius: float | str = "auto",
        label_cost: float = math.inf,
        norm: str | float = "l2",
        fit_intercept: bool = True,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.loss, self.radius, self.label_cost, self.norm = loss, radius, label_cost, norm
        self.fit_intercept, self.solver, self.time_limit = fit_intercept, solver, time_limit

    def _model(self, classes: int) -> tuple[Model, Mapping[str, object]]:
        loss, rows = _chosen(self.loss, _MARGIN_LOSSES), ""
        if self.loss == "hinge" and classes > 2:
            loss, rows = "multiclass_hinge({}, y)", "classes(y)"
        decisions, score = _linear(self.fit_intercept, rows)
        text = _CLASSIFIER.format(decisions=decisions, norm=_norm(self.norm), loss=loss.format(score))
        return _loads(text, "DROClassifier"), {"label_cost": self.label_cost}

    def _params_from(self, features: Any, weights: Floats, count: float) -> Mapping[str, object]:
        return _ball(self.radius, features, weights, count)

    @property
    def coef_(self) -> Floats:
        check_is_fitted(self, "fits_")
        return np.vstack([fit["w"] for fit in self.fits_])

    @property
    def intercept_(self) -> Floats:
        count = len(self.coef_)
        return np.hstack([fit.decisions.get("b", np.zeros(count // len(self.fits_))) for fit in self.fits_])


class DRORegressor(BaseRegressor):
    """A linear regression that guards against moved features. The target is taken as recorded.

    The ball is of order 2 for the squared loss, and of order 1 for the others.
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        radius: float | str = "auto",
        norm: str | float = "l2",
        quantile: float = 0.5,
        epsilon: float = 1.0,
        fit_intercept: bool = True,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.loss, self.radius, self.norm, self.quantile, self.epsilon = loss, radius, norm, quantile, epsilon
        self.fit_intercept, self.solver, self.time_limit = fit_intercept, solver, time_limit

    def _model(self, classes: int) -> tuple[Model, Mapping[str, object]]:
        decisions, score = _linear(self.fit_intercept)
        loss, order = _chosen(self.loss, _ERROR_LOSSES).format(score), 2 if self.loss == "squared" else 1
        text = _REGRESSOR.format(decisions=decisions, norm=_norm(self.norm), order=order, loss=loss)
        return _loads(text, "DRORegressor"), {"quantile": self.quantile, "epsilon": self.epsilon}

    def _params_from(self, features: Any, weights: Floats, count: float) -> Mapping[str, object]:
        return _ball(self.radius, features, weights, count)

    @property
    def coef_(self) -> Floats:
        check_is_fitted(self, "fits_")
        return np.asarray(self.fits_[0]["w"])

    @property
    def intercept_(self) -> float:
        check_is_fitted(self, "fits_")
        return float(self.fits_[0].decisions.get("b", 0.0))
