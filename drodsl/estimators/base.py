"""Fits a model of one table to X and y."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from drodsl.api.model import Model
from drodsl.api.problem import Problem
from drodsl.api.weights import group_codes
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import TINY
from drodsl.data.samples import Samples
from drodsl.estimators.rows import checked_weights, merged, require_in_memory, unmerged, with_class_weights
from drodsl.ir import expressions as ex
from drodsl.ir import model as ir
from drodsl.ir.atoms import LOGSUMEXP, SOFTPLUS
from drodsl.ir.metrics.criterion import Scored
from drodsl.ir.prediction import Classifier, Regressor, rule_of
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.tables import TableSpec
from drodsl.learn.fit import Fit


class EstimatorError(DroError, ValueError):
    """scikit-learn's users expect a ValueError."""


@contextmanager
def as_value_errors() -> Iterator[None]:
    try:
        yield
    except DroError as refused:
        raise EstimatorError(*refused.diagnostics) from None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    solver: str | None
    time_limit: float | None
    target_name_: str  # what the model calls y
    _uses_names = False  # whether the model sees the names of the columns and of the classes

    def _model(self, classes: int, has_groups: bool = False) -> tuple[Model, Mapping[str, object]]:
        """Returns the model and its params. `classes` is 0 for a regression."""
        raise NotImplementedError

    def _params_from(self, features: Any, weights: Floats, count: float) -> Mapping[str, object]:
        """Further params, which depend on the distinct training rows. They stand for `count` rows."""
        return {}

    def _validated(self, *data: Any, reset: bool = True, **how: Any) -> Any:
        if reset:
            with as_value_errors():
                self.reads_cells_ = self._uses_names and _reads_cells(_only_table(self._model(0)[0].ir))
        how |= {"dtype": None, "ensure_all_finite": False} if self.reads_cells_ else {"dtype": np.float64}
        require_in_memory(*data)
        return validate_data(self, *data, reset=reset, accept_sparse="csr", **how)

    def _distinct(self, features: Any, targets: Any, groups: Any, weights: Floats) -> tuple[Ints, Floats]:
        with as_value_errors():
            members = group_codes(
                np.zeros(len(weights)) if groups is None else groups, len(weights), sort=True
            )
        if self.reads_cells_:  # a median counts repeated rows
            return np.flatnonzero(weights), weights[weights > 0] / weights.sum()
        return merged(features, targets, members, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _entries(self, spec: TableSpec, features: Any) -> dict[str, Any]:
        """X serves each declaration but y's, which takes its own columns from it."""
        if self._uses_names and hasattr(self, "feature_names_in_"):
            cells = features if isinstance(features, np.ndarray) else dense(features)
            features = pd.DataFrame(cells, columns=self.feature_names_in_).infer_objects()
        if spec.reads and isinstance(features, pd.DataFrame):  # a set may take the names of the columns
            return {str(name): column for name, column in features.items()}
        names = [each.name for each in (*spec.random, *spec.given) if each.name != self.target_name_]
        if len(names) > 1 and not isinstance(features, pd.DataFrame):
            raise error("bad-table", "the model declares several lists of columns, so X must be a DataFrame")
        return dict.fromkeys(names, features)

    def _solve(
        self,
        model: Model,
        params: Mapping[str, object],
        features: Any,
        targets: Any,
        weights: Floats,
        groups: Any,
    ) -> tuple[Fit, Samples]:
        spec = _only_table(model.ir)
        entries = {**self._entries(spec, features), self.target_name_: targets}
        if spec.weight:
            entries[spec.weight.name] = weights
        if groups is not None:
            if len(spec.categories) != 1:
                help = "declare a set like `groups(by = t[region])`"
                raise error("argument", "`groups` needs a model with one column of groups", help=help)
            entries[spec.categories[0].name] = groups
        tables = model.read({spec.name: entries}, params)
        tables[spec.name] = replace(tables[spec.name], weights=weights)
        result = Problem(model.tree, tables, params).solve(self.solver, time_limit=self.time_limit)
        said = "; ".join(result.messages)
        if result.certificate is None or result.origin is None:
            raise error("no-solution", f"the status is `{result.status}`: {said}")
        trained = result.origin[1].tables
        if not result.status.is_solved:
            warnings.warn(f"the fit is not optimal: {said}", stacklevel=3)
        elif result.fit.is_zero_model(trained):
            warnings.warn("the fit predicts the same for every row; try a smaller radius", stacklevel=3)
        return result.fit, trained[spec.name]

    def _scores(self, features: Any) -> list[Floats]:
        check_is_fitted(self, "fits_")
        features = self._validated(features, reset=False)
        with as_value_errors():
            spec = _only_table(self.fits_[0].model)
            return [fit.scores({spec.name: self._entries(spec, features)}) for fit in self.fits_]


def _only_table(model: ir.Model) -> TableSpec:
    """The table that X and y stand for. Those that only give sets and params are read from their files."""
    specs = [spec for spec in model.tables.values() if spec.has_samples or not spec.reads]
    if len(specs) != 1:
        raise error("table", f"an estimator's model has one table, and this has {len(specs)}")
    if specs[0].per:
        raise error(
            "table", "each row of X is one sample, so an estimator's model has no `per`", specs[0].span
        )
    return specs[0]


def _reads_cells(spec: TableSpec) -> bool:
    """Whether the model itself makes numbers of text or of empty cells."""
    return spec.options.fills_cells or any(each.is_onehot for each in (*spec.random, *spec.given))


def _at(groups: Any, rows: Ints) -> Any:
    return None if groups is None else np.asarray(groups).ravel()[rows]


def _has_metric(model: Model) -> bool:
    roots = [*optimised(model.ir), *model.ir.reports.values()]
    return any(isinstance(node, ex.Verdict) and isinstance(node.criterion, Scored) for node in nodes(roots))


def _takes_two_classes(model: Model) -> bool:
    """Whether the label stands for -1 and +1."""
    return any(isinstance(node, ex.Label) and not node.shape for node in nodes(optimised(model.ir)))


def _class_order(codes: Ints, samples: Samples) -> Ints:
    """For each of NumPy's classes its place among drodsl's, which sorts text without regard to case."""
    assert samples.label is not None
    order = np.arange(codes.max() + 1)
    if len(samples.label.names) != order.size:
        raise error("classes", "some classes differ only in case or spacing", help="spell them alike")
    order[codes] = samples.label.codes
    return order


class BaseClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A model of two classes is fitted to more by one against the rest."""

    class_weight: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Solves the model on X and y. `fits_` then lists a :class:`~.Fit` for each solve.

        `sample_weight` has the rows' weights. With `groups`, which has each row's group, the model guards
        against a change in the groups' shares.
        """
        X, y = self._validated(X, y)
        check_classification_targets(y)
        given = checked_weights(sample_weight, len(y))
        weights = with_class_weights(self.class_weight, y, given)
        classes = np.unique(y[weights > 0])
        if len(classes) < 2:
            raise ValueError(f"a classifier needs two classes with weight, but y has one class: {classes[0]}")
        with as_value_errors():
            model, params = self._model(len(classes), groups is not None)
            if (label := _only_table(model.ir).label) is None:
                raise error("table", "a classifier's model needs a `label`", help="use ModelRegressor")
            self.target_name_ = label.name
            codes = np.searchsorted(classes, y)
            total = float(given[weights > 0].sum())
            rows, weights = (
                unmerged(weights) if _has_metric(model) else self._distinct(X, codes, groups, weights)
            )
            params = {**params, **self._params_from(X[rows], weights, max(total, len(rows)))}
            codes = codes[rows]
            targets = [classes[codes] if self._uses_names else codes]
            if is_split := len(classes) > 2 and _takes_two_classes(model):
                targets = [codes == code for code in range(len(classes))]
            solved = [
                self._solve(model, params, X[rows], each, weights, _at(groups, rows)) for each in targets
            ]
            if not all(isinstance(fit.rule, Classifier) for fit, _ in solved):
                raise error("no-prediction", "the model's loss does not depend on the label and the features")
            order = np.arange(len(classes)) if is_split else _class_order(codes, solved[0][1])
        self.classes_, self.class_order_, self.fits_ = classes, order, [fit for fit, _ in solved]
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores: for two classes one a row, positive for `classes_[1]`, and else one for each class."""
        found = self._scores(X)
        scores: Floats = np.stack(found) if len(found) > 1 else found[0]
        if scores.ndim == 1:
            return scores if self.class_order_[1] else -scores
        scores = scores[self.class_order_]
        result: Floats = scores.T if len(scores) > 2 else scores[1] - scores[0]
        return result

    def predict(self, X: Any) -> Any:
        """The class of each row of X."""
        found = self._scores(X)
        if len(found) > 1:
            return self.classes_[np.argmax(found, axis=0)]
        rule, names = self.fits_[0].rule, self.classes_[np.argsort(self.class_order_)]
        assert isinstance(rule, Classifier)
        if rule.costs and rule.costs.extra:
            names = np.array([*names.tolist(), *rule.costs.extra], dtype=object)
        chosen: Ints = rule.choose(found[0])
        return names[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A prediction that is not a class, such as abstaining, is a miss."""
        check_is_fitted(self, "fits_")
        rule = self.fits_[0].rule
        if isinstance(rule, Classifier) and rule.costs and rule.costs.extra:
            return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))
        return float(super().score(X, y, sample_weight))

    @staticmethod
    def _probability(fit: Fit) -> Any:
        assert isinstance(fit.rule, Classifier)
        return fit.rule.probability

    def _has_probabilities(self) -> bool:
        if hasattr(self, "fits_"):
            return self._probability(self.fits_[0]) is not None
        try:
            roots = optimised(self._model(2)[0].ir)
        except DroError:
            return False
        return any(isinstance(node, ex.Apply) and node.atom in (SOFTPLUS, LOGSUMEXP) for node in nodes(roots))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class for each row of X, if the loss is logistic or `cross_entropy`."""
        found = zip(self._scores(X), self.fits_, strict=True)
        chances = [self._probability(fit)(scores) for scores, fit in found]
        if len(chances) == 1:
            result: Floats = chances[0][self.class_order_].T
            return result
        against_rest = np.maximum([each[1] for each in chances], TINY)
        return np.asarray(softmax(np.log(against_rest), axis=0).T)


class BaseRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Solves the model on X and y, as :meth:`DROClassifier.fit` does."""
        X, y = self._validated(X, y, y_numeric=True)
        y = y.astype(float)
        given = checked_weights(sample_weight, len(y))
        rows, weights = self._distinct(X, y, groups, given)
        with as_value_errors():
            model, params = self._model(0, groups is not None)
            params = {**params, **self._params_from(X[rows], weights, max(float(given.sum()), len(rows)))}
            rule = None if _only_table(model.ir).label else rule_of(model.ir)
            if not isinstance(rule, Regressor) or not isinstance(rule.target, ex.Given | ex.Random):
                help = "write it like `abs(target - (w @ x + b))`, with `given target = t[column]`"
                raise error(
                    "no-prediction",
                    "the model's loss is not a function of a column minus a prediction",
                    help=help,
                )
            self.target_name_ = rule.target.name
            self.fits_ = [self._solve(model, params, X[rows], y[rows], weights, _at(groups, rows))[0]]
        return self

    def predict(self, X: Any) -> Floats:
        """The prediction for each row of X."""
        return self._scores(X)[0]
