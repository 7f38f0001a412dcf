"""The parts of the report that are for a reader who did not write the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from drodsl.api.model import Model
from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.api.tuning.held_out import classes_of, column_of_groups
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import counted, listed, number
from drodsl.data.beside import Beside, names_in
from drodsl.data.instance import Instance
from drodsl.data.samples import Classes, Samples
from drodsl.display.tables import Table
from drodsl.ir.prediction import Classifier, Regressor, rule_of
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.learn.by_group import with_groups
from drodsl.learn.diagnostics import Classified, Losses
from drodsl.learn.evaluation import Evaluation, measures
from drodsl.learn.scorers import Score, score_of
from drodsl.pictures import predictions
from drodsl.program.solver import Status

Picture: TypeAlias = tuple[str, Callable[[], tuple[Axes, str]]]  # a title, and what draws and describes it

_GROUPS, _CLASSES, _DIGITS = 40, 20, 4  # the most that are shown
_QUANTILES = {"median": 0.5, "exceeded 1 time in 20": 0.95, "exceeded 1 time in 100": 0.99}
_MEANINGS = {
    "accuracy": "the share of rows that are predicted right",
    "balanced_accuracy": "the same, if all classes were equally common",
    "auc": "how often a row of {} outranks another row; guessing gives 0.5",
    "precision": "of the rows predicted as {}, the share that is right",
    "recall": "of the rows of {}, the share that is found",
    "f1": "a mean of precision and recall",
    "cost": "the mean cost of a prediction",
    "rmse": "the root of the mean squared error",
    "mae": "the mean size of an error",
    "r2": "the share of the variance that is explained",
}
_ENDINGS = {
    Status.OPTIMAL: "The model was solved to its optimum.",
    Status.FEASIBLE: "A solution was found that meets the constraints, though it may not be the best.",
    Status.INFEASIBLE: "No decision meets all the constraints.",
    Status.UNBOUNDED: "The objective can be improved without end, so the model lacks a limit.",
    Status.LIMIT: "The solve stopped at a limit before it was finished.",
}
_GROUP_SCORES = ("accuracy", "auc", "precision", "recall", "rmse", "mae", "objective")


def figure(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 10**_DIGITS <= abs(value) < 10**15 else number(value, _DIGITS)


@dataclass(frozen=True, eq=False)
class Findings:
    """A solved model on some rows, which may come in groups."""

    result: Result
    tables: Mapping[str, Samples]
    found: Evaluation
    score: Score
    is_training: bool

    @cached_property
    def classified(self) -> Classified | None:
        fit = self.result.fit
        return None if fit.model.second_stage else Classified.of(fit, self.tables, self.score.cut)

    @property
    def rows(self) -> str:
        files = listed([Path(samples.origin).name for samples in self.tables.values()])
        count = f"{self.found.rows:,} {'sample' if any(t.keys for t in self.tables.values()) else 'row'}"
        count += "s" * (self.found.rows != 1)
        return f"the {count} that the model was fitted to" if self.is_training else f"the {count} of {files}"

    @property
    def caveat(self) -> str:
        if not self.is_training:
            return f"These figures are on {self.rows}, which were given as test rows."
        return f"These figures are on the training rows: {self.rows}. Expect new rows to fare worse."

    def sentences(self) -> Iterator[str]:
        found = self.found
        weighted = ", by weight" * any(bool(np.ptp(each.weights)) for each in self.tables.values())
        if found.objective is not None:
            kept = "" if self.is_training else f", and the promise is {'kept' if found.holds else 'broken'}"
            yield f"On {self.rows}, the objective is {figure(found.objective)}{kept}."
        if broken := [name for name, each in found.constraints.items() if not each.holds]:
            yield f"These rows break {listed(broken)}."
        if "accuracy" in found.scores:
            yield f"It predicts {100 * found.scores['accuracy']:.3g}% of these rows right{weighted}."
        if "mae" in found.scores:
            size = figure(found.scores["mae"])
            yield f"Its predictions for these rows are off by {size} on average{weighted}."
        yield from filter(None, [self.rule_used])
        if self.worst_group:
            yield self.worst_group

    @property
    def rule_used(self) -> str:
        if (own := self.classified) is None or own.cut is None or own.cut.threshold is None:
            return ""
        level = "probability" if own.rule.probability else "score"
        return (
            f"It predicts {own.classes[own.cut.positive]} from a {level} of {number(own.cut.threshold)} on."
        )

    @property
    def worst_group(self) -> str:
        found, name = self.found, self.score.name
        if found.worst_group is None:
            return ""
        worst = found.groups[found.worst_group]
        own, overall = (figure(each.figures[name]) for each in (worst, found))
        which = f"By {found.by}, the worst group is {found.worst_group} ({counted(worst.rows, 'row')})"
        return f"{which}: its {name} is {own}, against {overall} for all together."

    def scores(self) -> list[tuple[str, str, str]]:
        """Each score with its value and its meaning."""
        own = self.classified
        is_one = own is not None and (own.cut is not None or len(own.classes) == 2)
        positive = (
            own.classes[own.cut.positive if own.cut else own.rule.positive] if own and is_one else "a class"
        )
        return [
            (name.replace("_", " "), figure(value), _MEANINGS.get(name, "").format(positive))
            for name, value in self.found.scores.items()
        ]

    def groups(self) -> Table:
        """The groups' scores, from the worst group to the best."""
        found, score = self.found, self.score
        names = list(dict.fromkeys([score.name, *(name for name in _GROUP_SCORES if name in found.figures)]))
        values = np.array([score.sign * each.figures[score.name] for each in found.groups.values()])
        groups = list(found.groups.items())
        rows: Table = [
            (
                name + " (worst)" * (name == found.worst_group),
                f"{own.rows:,}",
                *(figure(own.figures[k]) for k in names),
            )
            for name, own in (groups[k] for k in np.argsort(-values, kind="stable")[:_GROUPS])
        ]
        rows += [(f"... and {len(groups) - len(rows):,} more",)] * (len(rows) < len(groups))
        return [(str(found.by), "rows", *names), *rows] if rows else []

    def confusion(self) -> Table:
        if (own := self.classified) is None or len(own.classes) > _CLASSES:
            return []
        offered = (*own.classes, *(own.rule.costs.extra if own.rule.costs else ()))
        counts = zip(own.classes, own.confusion().tolist(), strict=True)
        rows = [(f"is {name}", *(f"{count:,}" for count in row)) for name, row in counts]
        return [("predicted as", *map(str, offered)), *rows]

    def pictures(self) -> Iterator[Picture]:
        fit, rows = self.result.fit, "the training rows" if self.is_training else "the test rows"
        if own := self.classified:
            ranking = f"On {rows}, for every threshold. The nearer to the top left corner, the better."
            yield "ROC curve", lambda: (predictions.roc(own), ranking)
            meaning = "On the diagonal, the probabilities can be taken at face value."
            if own.rule.probability is None:
                meaning = "The model gives scores, not probabilities, so the curve only needs to rise."
            yield "Calibration", lambda: (predictions.calibration(own), f"On {rows}, in bins. {meaning}")
        if isinstance(fit.rule, Classifier | Regressor) and (origin := self.result.origin):
            text = "The effect of raising one column by its standard deviation in the training rows."
            yield (
                "Weights in standard units",
                lambda: (predictions.weights(fit, origin[1].tables, self.score.cut), text),
            )


@dataclass(frozen=True)
class Asked:
    """What the scores are to be of. `groups` are those of `by` in the training rows."""

    test: object = None
    by: object = None
    groups: Mapping[str, Classes] | None = None
    score: str | None = None
    threshold: float | None = None
    positive: object = None

    def prepared(self, model: Model, problem: Problem, data: object) -> Asked:
        """Finds the groups, and what is amiss with the request, before a solve that may be long."""
        written, tables = problem.instance.model, problem.instance.tables
        rule, names = rule_of(written), _scored_tables(problem.instance)
        usual = ("cost" if rule.costs else "accuracy") if isinstance(rule, Classifier) else "objective"
        asked = replace(self, score=self.score or usual)
        score_of(written, asked.score, classes_of(tables), self.threshold, self.positive)
        if self.groups is not None or self.test is not None:
            return asked
        if self.by is None:
            own = column_of_groups(written, names)
            groups = {k: tables[k].categories[own] for k in names if own and own in tables[k].categories}
            return replace(asked, groups=groups)
        if not names:
            raise error("argument", "neither the objective nor a constraint has rows to put in groups")
        read = model.read(data, problem.params, names_in(self.by))
        return replace(
            asked, groups=Beside(written.tables, {name: read[name] for name in names}).groups(self.by)
        )

    def findings(self, result: Result) -> Findings | None:
        assert result.origin is not None
        fit, instance = result.fit, result.origin[1]
        score = score_of(fit.model, self.score, classes_of(instance.tables), self.threshold, self.positive)
        if self.test is not None:
            tables = fit.read(self.test, self.by)
        elif _scored_tables(instance):
            tables = with_groups(instance.tables, self.groups or {})
        else:
            return None
        found = fit.evaluate_rows(tables, score, are_new=self.test is not None)
        return Findings(result, tables, found, score, is_training=self.test is None)


def _scored_tables(instance: Instance) -> list[str]:
    model = instance.model
    used = dict.fromkeys(risk.table for root in optimised(model) for risk in measures(root))
    return [name for name in used if name in model.tables and not model.tables[name].listing]


def outcome(result: Result) -> Iterator[str]:
    """Sentences on how the solve ended, on what it promises, and on what the promise allows for."""
    assert result.origin is not None
    yield _ENDINGS.get(result.status, f"No solution was found: the status is {result.status}.")
    objective = result.origin[1].model.objective
    if result.objective is None or objective is None or not result.status.is_solved:
        return
    if not worst_cases([objective.expression]):
        yield f"The objective is {figure(result.objective)}."
        return
    bound = f"at {'most' if objective.sense > 0 else 'least'} {figure(result.objective)}"
    yield f"The promise: in every case that the model allows for, the objective is {bound}."
    with suppress(DroError):  # the picture of the worst case says why there is none
        if found := result.worst_cases.get("objective"):
            yield f"T{found.summary[1:]}.".replace("`", "")


def loss_table(cases: Mapping[str, Losses], sign: int) -> Table:
    """With `sign` -1 it is of gains."""
    rows: Table = [("mean", *(figure(sign * each.mean) for each in cases.values()))]
    for name, level in _QUANTILES.items():
        label = name if sign > 0 else name.replace("exceeded", "missed")
        rows.append((label, *(figure(sign * each.quantile(level)) for each in cases.values())))
    return [("loss" if sign > 0 else "gain", *cases), *rows]
