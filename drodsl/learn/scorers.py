"""The score that a user chooses: one of ours by its name, or any scikit-learn scorer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import error, suggest
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Model
from drodsl.ir.prediction import Classifier, Regressor, Rule, rule_of
from drodsl.learn import scores
from drodsl.learn.thresholds import Cut, cut_of


@dataclass(frozen=True)
class Score:
    name: str
    sign: int  # 1 if a low score is good
    scorer: Callable[..., Any] | None = None
    cut: Cut | None = None  # how a classifier is to choose

    def of(self, rule: Rule, decisions: Mapping[str, Floats], samples: Samples) -> float:
        """Calls the scorer as scikit-learn does, with the weights only if they differ."""
        import pandas as pd

        assert self.scorer is not None
        help = "use one of drodsl's own scores, such as `auc` or `rmse`"
        samples.require_at_hand("a scikit-learn scorer", help=help)
        values = np.c_[dense(samples.random), samples.given]
        names = [*samples.random_columns, *samples.given_columns]
        rows = pd.DataFrame(values, columns=[*names, *map(str, range(len(names), values.shape[1]))])
        fitted, truth = Estimator(rule, decisions, samples, self.cut), None
        if isinstance(rule, Regressor):
            truth = Evaluator(decisions, outcomes_of(samples))(rule.target)
        elif isinstance(rule, Classifier) and samples.label:
            truth = fitted.classes_[samples.label.codes]
        weights = {"sample_weight": samples.weights} if np.ptp(samples.weights) else {}
        try:
            return float(self.scorer(fitted, rows, truth, **weights))
        except (ValueError, TypeError, AttributeError) as cause:
            raise error("scorer", f"the scorer `{self.name}` failed: {cause}") from cause


class Estimator:
    """Fixed decisions, in the guise of a fitted estimator."""

    def __init__(
        self, rule: Rule, decisions: Mapping[str, Floats], samples: Samples, cut: Cut | None
    ) -> None:
        self._cut = cut
        self.decisions, self._rule, self._width = decisions, rule, samples.random.shape[1]
        if isinstance(rule, Classifier) and samples.label:
            self.classes_ = np.array(samples.label.names, dtype=_type_of(samples.label.names))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "classifier" if isinstance(self._rule, Classifier) else "regressor"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=False))

    def _values(self, rows: Any) -> Floats:
        rule, values = self._rule, np.asarray(rows, float)
        node = rule.score if isinstance(rule, Classifier | Regressor) else rule.named["loss"]
        at = Evaluator(self.decisions, Outcomes(values[:, : self._width], values[:, self._width :]))
        return np.broadcast_to(at(node), (*node.dims, len(values))) + 0.0

    def decision_function(self, rows: Any) -> Floats:
        values = self._values(rows)
        return values[1] - values[0] if values.shape[:-1] == (2,) else values.T

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """A scorer that finds no such attribute may make do with the decision function."""
        if not (isinstance(self._rule, Classifier) and (probability := self._rule.probability)):
            raise AttributeError("the model's loss gives no probabilities")

        def predict_proba(rows: Any) -> Floats:
            return probability(self._values(rows)).T

        return predict_proba

    def predict(self, rows: Any) -> Any:
        """A class, a target, or for any other model the loss."""
        if not isinstance(rule := self._rule, Classifier):
            return self._values(rows).T
        offered = (*self.classes_.tolist(), *(rule.costs.extra if rule.costs else ()))
        values = self._values(rows)
        chosen = self._cut.choose(rule, values) if self._cut else rule.choose(values)
        return np.array(offered, dtype=_type_of(offered))[chosen]


def _type_of(names: tuple[object, ...]) -> type | None:
    return None if len(set(map(type, names))) == 1 else object


def offered_by(model: Model) -> tuple[str, ...]:
    rule = rule_of(model)
    if isinstance(rule, Classifier):
        return ("objective", *scores.CLASSIFICATION, *["cost"] * bool(rule.costs))
    return ("objective", *(scores.REGRESSION if isinstance(rule, Regressor) else ()))


def score_of(
    model: Model, chosen: object, classes: Mapping[str, Sequence[object]], threshold: object, positive: object
) -> Score:
    return replace(_named(model, chosen), cut=cut_of(rule_of(model), classes, threshold, positive))


def _named(model: Model, chosen: Any) -> Score:
    offered = offered_by(model)
    if chosen == "objective":
        return Score(chosen, model.objective.sense if model.objective else 1)
    if chosen in offered:
        return Score(chosen, 1 if chosen in scores.ERRORS else -1)
    if chosen in (*scores.CLASSIFICATION, *scores.REGRESSION):
        kind = "a classifier" if chosen in scores.CLASSIFICATION else "a regression"
        message = f"`{chosen}` scores {kind}, which this model is not"
        raise error("argument", message, help=suggest("", offered, "scores"))
    if callable(chosen) and rule_of(model):
        return Score("scorer", -1, chosen)
    if isinstance(chosen, str) and len(offered) > 1 and find_spec("sklearn"):
        from sklearn.metrics import get_scorer, get_scorer_names

        if chosen in get_scorer_names():
            return Score(chosen, -1, get_scorer(chosen))
    raise error("argument", f"there is no score `{chosen}`", help=suggest(str(chosen), offered, "scores"))
