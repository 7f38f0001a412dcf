"""Linear models under an ambiguity set, written as .dro text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from drodsl.api.model import Model, loads
from drodsl.api.set_text import set_text
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error, suggest
from drodsl.data.samples import Samples
from drodsl.estimators.base import BaseClassifier, BaseRegressor
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.learn.fit import Fit

_MODEL = """param radius = 0
param alpha = 0
param deviation = 1
{params}
data train = "train.csv"
random x = train[except y]
{target} y = train[y]
{decisions}
norm spread(u) = {norm}(u / deviation)
ambiguity P = {ambiguity}
minimize worst(P) E[{loss}]"""
_PENALTY = " + alpha * sum((w * deviation)^2)"
_DEFAULTS = {"label_cost": "inf", "quantile": "0.5", "epsilon": "1"}
_MARGIN_LOSSES = {"hinge": "hinge(y * ({}))", "logistic": "logloss(y * ({}))"}
_CLASS_LOSSES = {"hinge": "multiclass_hinge({}, y)", "logistic": "cross_entropy({}, y)"}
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


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


class _Linear:
    """What the two estimators share: the set, the penalty, and the text of the model."""

    ambiguity: str | None
    radius: float | str
    norm: str | float
    alpha: float | str
    fit_intercept: bool

    def _written(
        self, loss: str, rows: str, ball_options: str, own: Mapping[str, object], has_groups: bool
    ) -> tuple[Model, Mapping[str, object]]:
        """`loss` has {} for the score, and `rows` is the number of scores if there are several."""
        ambiguity, norm = self.ambiguity, _norm(self.norm)
        if ambiguity is None:
            ambiguity = f"wasserstein(radius, {'spread' if _is_auto(self.radius) else norm}, {ball_options})"
        elif not _is_auto(self.radius) or own.get("label_cost", math.inf) != math.inf:
            message = "`radius` and `label_cost` are those of the default ball, which `ambiguity` replaces"
            raise error("argument", message, help='put them in the set, as in `ambiguity="kl(radius = 0.1)"`')
        if not (_is_auto(self.alpha) or (isinstance(self.alpha, Real) and 0 <= float(self.alpha) < math.inf)):
            raise error("argument", f"`alpha` must be finite and not negative, but it is {self.alpha!r}")
        decisions, score = _linear(self.fit_intercept, rows)
        text = _MODEL.format(
            params="\n".join(f"param {name} = {_DEFAULTS[name]}" for name in own),
            target="label" if isinstance(self, BaseClassifier) else "given",
            decisions=decisions,
            norm=norm,
            ambiguity=set_text(ambiguity, "train[group]" if has_groups else None),
            loss=loss.format(score),
        )
        model = _loads(text, type(self).__name__)
        if self._needs_penalty(model) if _is_auto(self.alpha) else self.alpha:
            model = _loads(text + _PENALTY, type(self).__name__)
        return model, own

    def _needs_penalty(self, model: Model) -> bool:
        return False

    def _params_from(self, features: Any, weights: Floats, count: float) -> Mapping[str, object]:
        """With "auto", the adversary can move one row of the `count` by one standard deviation.

        That is about the pull of a unit normal prior on standardised coefficients. It keeps a separable class
        from an infinite one, depends on no column's units, and fades as the rows grow.
        """
        with np.errstate(invalid="ignore"):  # the variance of a constant column may round to below 0
            deviation = StandardScaler(with_mean=False).fit(features, sample_weight=weights).scale_
        radius = 1 / count if _is_auto(self.radius) else self.radius
        alpha = 1 / (2 * count) if _is_auto(self.alpha) else self.alpha  # that prior itself
        return {"radius": radius, "alpha": alpha, "deviation": deviation}


class DROClassifier(_Linear, BaseClassifier):
    """A logistic regression or a support vector machine that guards against moved features and labels.

    Args:
        loss: "logistic" or "hinge".
        ambiguity: Any set as a model would write it, such as "kl(0.1)", in place of the Wasserstein ball.
        radius: The mean cost per row that the adversary may spend, in the features' units. With "auto" it can
            move one row by one standard deviation.
        label_cost: Its cost for changing a label.
        norm: Its cost for moving the features: "l1", "l2", "linf", or a number p of at least 1.
        class_weight: A factor for each class's weights, or "balanced" for equal totals.
        alpha: The weight of a penalty on the squared, standardised coefficients. "auto" is 0, but for the
            logistic loss under a set that moves no feature, where it is scikit-learn's `C=1`.
        fit_intercept: Whether the scores have a constant term.
        solver, time_limit: As for :meth:`drodsl.Problem.solve`.
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        ambiguity: str | None = None,
        radius: float | str = "auto",
        label_cost: float = math.inf,
        norm: str | float = "l2",
        class_weight: Mapping[Any, float] | str | None = None,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.loss, self.radius, self.label_cost, self.norm = loss, radius, label_cost, norm
        self.ambiguity, self.class_weight, self.alpha = ambiguity, class_weight, alpha
        self.fit_intercept, self.solver, self.time_limit = fit_intercept, solver, time_limit

    def _model(self, classes: int, has_groups: bool = False) -> tuple[Model, Mapping[str, object]]:
        loss, rows = _chosen(self.loss, _MARGIN_LOSSES), ""
        if classes > 2:
            loss, rows = _CLASS_LOSSES[self.loss], "classes(y)"
        return self._written(loss, rows, "label_cost", {"label_cost": self.label_cost}, has_groups)

    def _solve(self, *arguments: Any) -> tuple[Fit, Samples]:
        """A softmax is the same if all classes' scores move alike. As in scikit-learn, they add up to 0."""
        fit, samples = super()._solve(*arguments)
        if self.loss == "logistic" and fit.decisions["w"].ndim > 1:
            fit = replace(
                fit, decisions={name: rows - rows.mean(axis=0) for name, rows in fit.decisions.items()}
            )
        return fit, samples

    def _needs_penalty(self, model: Model) -> bool:
        """If no feature moves, a logistic loss has no optimum on classes that can be separated."""
        sets = (risk.ambiguity for risk in worst_cases(optimised(model.ir)) if risk.ambiguity)
        return self.loss == "logistic" and not any(each.signature.moves_values for each in sets)

    @property
    def coef_(self) -> Floats:
        """The features' coefficients: one row for two classes, and otherwise one for each class."""
        check_is_fitted(self, "fits_")
        return np.atleast_2d(self.fits_[0]["w"])

    @property
    def intercept_(self) -> Floats:
        """The constant term of each of those rows."""
        count = len(self.coef_)
        return np.ravel(self.fits_[0].decisions.get("b", np.zeros(count)))


class DRORegressor(_Linear, BaseRegressor):
    """A linear regression that guards against moved features. The target is taken as recorded.

    The ball is of order 2 for the squared loss, and of order 1 for the others.

    Args:
        loss: "squared", "absolute", "huber", "epsilon_insensitive" or "quantile".
        quantile: The level of the quantile loss.
        epsilon: The width of the Huber and the epsilon-insensitive loss.
        ambiguity, radius, norm, alpha, fit_intercept, solver, time_limit: As for :class:`DROClassifier`.
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        ambiguity: str | None = None,
        radius: float | str = "auto",
        norm: str | float = "l2",
        quantile: float = 0.5,
        epsilon: float = 1.0,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.loss, self.radius, self.norm, self.quantile, self.epsilon = loss, radius, norm, quantile, epsilon
        self.ambiguity, self.alpha = ambiguity, alpha
        self.fit_intercept, self.solver, self.time_limit = fit_intercept, solver, time_limit

    def _model(self, classes: int, has_groups: bool = False) -> tuple[Model, Mapping[str, object]]:
        loss, order = _chosen(self.loss, _ERROR_LOSSES), 2 if self.loss == "squared" else 1
        own = {"quantile": self.quantile, "epsilon": self.epsilon}
        return self._written(loss, "", f"order = {order}", own, has_groups)

    @property
    def coef_(self) -> Floats:
        """The features' coefficients."""
        check_is_fitted(self, "fits_")
        return np.asarray(self.fits_[0]["w"])

    @property
    def intercept_(self) -> float:
        """The constant term."""
        check_is_fitted(self, "fits_")
        return float(self.fits_[0].decisions.get("b", 0.0))
