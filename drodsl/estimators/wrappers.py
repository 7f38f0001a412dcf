"""A user's own model as an estimator."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

from drodsl.api.model import Model, load, loads
from drodsl.base.diagnostics import error
from drodsl.estimators.base import BaseClassifier, BaseRegressor


class _Wrapper(BaseEstimator):  # type: ignore[misc]
    _uses_names = True

    def __init__(
        self,
        model: str | os.PathLike[str] | Model,
        params: Mapping[str, object] | None = None,
        *,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.model, self.params, self.solver, self.time_limit = model, params, solver, time_limit

    def set_params(self, **changes: Any) -> Self:
        """`params__NAME` sets one of the model's own params, as a grid search does."""
        prefix = "params__"
        own = {key.removeprefix(prefix): changes.pop(key) for key in list(changes) if key.startswith(prefix)}
        super().set_params(**changes)
        if own:
            self.params = {**self._params(), **own}
        return self

    def _params(self) -> Mapping[str, object]:
        if not isinstance(self.params, Mapping | None):
            message = f"`params` must map names to values, but it is a {type(self.params).__name__}"
            raise error("argument", message, help='write it like `{"radius": 0.1}`')
        return self.params or {}

    def _model(self, classes: int, has_groups: bool = False) -> tuple[Model, Mapping[str, object]]:
        model = self.model
        if not isinstance(model, str | os.PathLike | Model):
            message = f"`model` must be a path, a `drodsl.Model` or text, not {type(model).__name__}"
            raise error("argument", message)
        if not isinstance(model, Model):
            model = loads(model) if isinstance(model, str) and "\n" in model else load(model)
        return model, self._params()


class ModelClassifier(_Wrapper, BaseClassifier):
    """Your own model as a classifier. y is its label.

    Args:
        model: A path, a :class:`drodsl.Model`, or text of several lines. It has one table of samples.
        params: Values for its params. A search sets one as `params__NAME`.
        class_weight, solver, time_limit: As for :class:`DROClassifier`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model,
        params: Mapping[str, object] | None = None,
        *,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str | None = None,
        time_limit: float | None = None,
    ) -> None:
        super().__init__(model, params, solver=solver, time_limit=time_limit)
        self.class_weight = class_weight


class ModelRegressor(_Wrapper, BaseRegressor):
    """Your own model as a regressor, with the arguments of :class:`ModelClassifier`.

    y is the column that it predicts.
    """
