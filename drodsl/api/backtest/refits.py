"""One refit: a plan made on the past, and what it meets in the periods that follow."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from drodsl.api.backtest.realised import block_of
from drodsl.api.comparison import simpler
from drodsl.api.comparison.standing import answer_to
from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.api.tuning.grid import Setting
from drodsl.api.tuning.trials import Fold, Job, Run, Trial, refusal
from drodsl.base import clock
from drodsl.base.diagnostics import DroError
from drodsl.compile.set_registry import Signatures
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.labels import decision_labels, entry_index
from drodsl.ir.model import Model
from drodsl.language.check import check
from drodsl.learn.fit import Fit
from drodsl.solve.request import Request
from drodsl.verify.statistics import with_numbers_in_sets

# The two plans, as a job's settings.
ROBUST: Setting = {"plan": 0.0}
PLAIN: Setting = {"plan": 1.0}


@dataclass(eq=False)
class Refits(Job):
    loss: str | None = None  # the `let` that is a row's loss
    # Most refits have tables with the same facts, and checking a small model costs as much as solving it.
    _checked: tuple[object, Model] | None = None
    _fit: Fit | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_checked": None, "_fit": None}

    def run(self, tasks: Run) -> Iterator[Trial]:
        trained = None
        for split, setting in tasks:
            fold = self.rows(split)
            try:
                trained = trained or self._instance(fold.train)
                found = self._tested(fold, self._result(trained, self.settings[setting] == PLAIN))
            except DroError as refused:
                found = refusal(refused)
            yield {"setting": setting, "split": split, **found}

    def _instance(self, tables: Mapping[str, Samples]) -> Instance:
        facts = {name: samples.facts for name, samples in tables.items()}
        if (known := self._checked) is None or known[0] != facts:
            known = self._checked = facts, check(self.tree, Signatures(), self.params, facts)
        return with_numbers_in_sets(Instance(known[1], tables))

    def _result(self, trained: Instance, is_plain: bool) -> Result:
        if not is_plain:
            return self.solve(Problem(self.tree, trained.tables, self.params, checked=trained.model))
        with clock.limit(self.solving.time_limit):
            answer = answer_to(
                simpler.on_samples(trained), Request(self.solving.solver, self.solving.options)
            )
        return Result.of(answer, self.tree, trained)

    def _tested(self, fold: Fold, result: Result) -> Trial:
        if not result.status.is_solved:
            return {"status": str(result.status), "message": "; ".join(result.messages)}
        fit = self._fit = result.fit.after(self._fit)
        tested, rows = fit.on(fold.test), self.splits[fold.split].test
        found = fit.evaluate_on(tested)
        weights = {name: self.tables[name].weights[own] for name, own in rows.items()}
        block = block_of(tested, fit.decisions, weights, self.loss)
        return {
            "status": str(result.status),
            "promised": math.nan if result.objective is None else result.objective,
            "realised": found.figures["objective"],
            "held": found.holds,
            "block": block,
            "decisions": _entries(fit),
            "message": "",
        }


def _entries(fit: Fit) -> Mapping[tuple[str, str], float]:
    """Values by decision and entry name, since a `onehot` may have other entries at the next refit."""
    labels, found = decision_labels(fit.model), {}
    for variable in fit.model.variables:
        for place in () if variable.hidden else np.ndindex(variable.dims):
            index = f"[{entry_index(labels[variable.name], place)}]" if place else ""
            found[variable.name, variable.name + index] = float(fit.decisions[variable.name][place])
    return found
