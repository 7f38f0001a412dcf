"""The columns of a table of predictions: the choice, its scores, and its chances or probabilities."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.expressions import Expr
from drodsl.ir.named import entry_texts
from drodsl.ir.prediction import Classifier, Regressor, Rule
from drodsl.learn.thresholds import Cut


def scores_of(rule: Classifier | Regressor, decisions: Mapping[str, Floats], samples: Samples) -> Floats:
    """The rows are along the last axis."""
    return _per_row(Evaluator(decisions, outcomes_of(samples)), samples.count, rule.score)


def _per_row(at: Evaluator, count: int, node: Expr) -> Floats:
    return np.broadcast_to(at(node), (*node.dims, count)) + 0.0


def prediction_columns(
    rule: Rule, decisions: Mapping[str, Floats], samples: Samples, classes: Sequence[object], cut: Cut | None
) -> dict[str, Any]:
    import pandas as pd

    per_row = partial(_per_row, Evaluator(decisions, outcomes_of(samples)), samples.count)
    if isinstance(rule, Regressor):
        return {"prediction": per_row(rule.score)}
    if not isinstance(rule, Classifier):
        return {
            f"{name}[{entry}]" if node.dims else name: values
            for name, node in rule.named.items()
            for entry, values in zip(
                entry_texts(node.axes, node.dims), per_row(node).reshape(-1, samples.count), strict=True
            )
        }
    scores = per_row(rule.score)
    offered = (*classes, *(rule.costs.extra if rule.costs else ()))
    is_uniform = len(set(map(type, offered))) == 1
    names = pd.Series(offered, dtype=None if is_uniform else object)
    chosen = cut.choose(rule, scores) if cut else rule.choose(scores)
    columns: dict[str, Any] = {"prediction": names.array.take(chosen)}
    if scores.ndim == 1:
        columns["score"] = 0 - scores if cut and not cut.positive else scores
    else:
        columns |= {f"score[{name}]": row for name, row in zip(classes, scores, strict=True)}
    if rule.costs is not None:
        mixture = zip(rule.costs.codes, rule.costs.strategies(scores), strict=True)
        columns |= {f"chance[{offered[code]}]": row for code, row in mixture}
    if rule.probability is not None:
        chances = zip(classes, rule.probability(scores), strict=True)
        columns |= {f"probability[{name}]": row for name, row in chances}
    return columns
