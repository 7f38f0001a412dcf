"""Trains a predictor for a metric by mini-batches, where the table is too long for the exact program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error, suggest
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.metrics.training import Penalty, Schedule, for_batch, train
from drodsl.ir.model import Objective
from drodsl.ir.rewrite import with_values
from drodsl.ir.set_options import MomentMatching
from drodsl.program.solver import Status
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer, WorstCases, games
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.worst_case import WorstCase
from drodsl.verify.case import Case, criterion_of
from drodsl.verify.conditional import features

_SOLVER = "mini-batches"


@dataclass(frozen=True, eq=False)
class Batches(Rewrite):
    """The simpler model is that of one batch. It is compiled to be described, and is never solved."""

    source: Instance
    risk: ex.Risk

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        return not generic and bool(_too_long(instance))

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        model, whole = instance.model, _too_long(instance)[0]
        samples, scored, (verdict,) = instance.samples(whole.table), criterion_of(whole), whole.args
        scored.metric.require_room(samples.count)
        rest = model.objective and _at_value(model.objective, whole, 0.0)
        if model.constraints or len(model.variables) > 1 or not isinstance(rest, ex.Constant):
            message = (
                f"past {limits.METRIC_EXACT_ROWS} samples a metric is trained by mini-batches, "
                "which take no constraint and no other decision"
            )
            help = f"maximise the metric alone; `generic` compiles up to {limits.METRIC_PROGRAM_ROWS} samples"
            raise error("metric", message, whole.span, help=help)
        assert isinstance(verdict, ex.Verdict)
        shrunk = replace(scored, metric=for_batch(scored.metric, Schedule.batch, samples.count))
        risk = replace(whole, args=(replace(verdict, criterion=shrunk),))
        first = replace(samples, weights=(np.arange(samples.count) < Schedule.batch) / Schedule.batch)
        alone = replace(model, objective=Objective(risk, risk.direction))
        batch = replace(instance, model=alone, tables={**instance.tables, risk.table: first})
        return cls(batch, instance, whole)

    def shortcut(self, request: Request) -> Outcome:
        model, case, scored = self.source.model, Case(self.source, self.risk, {}), criterion_of(self.risk)
        schedule = _schedule(request.options, case.samples.count)
        # The classes' weights are -w / 2 and w / 2, which is the least norm that has the difference w.
        order = MomentMatching.of(case.risk).norm.dual_order
        penalty = Penalty(MomentMatching.of(case.risk).radius * 2 ** (1 / order - 1), order)

        def goes_on(step: int) -> bool:
            request.progress(f"batch {step} of {schedule.steps}")
            return not request.is_late

        labels = outcomes_of(case.samples).labels == scored.positive
        found = train(scored.metric, features(case), labels, penalty, schedule, goes_on)
        signs = np.where(np.arange(2) == scored.positive, 0.5, -0.5)
        decisions = {model.variables[0].name: np.outer(signs, np.r_[found.weights, found.intercept]) + 0.0}
        is_cut_short = found.steps < schedule.steps
        messages = (
            f"trained by {found.steps:,} mini-batches of {schedule.batch} rows with seed {schedule.seed}, so "
            f"nothing certifies that it is the best; the worst-case `{scored.metric.name}` is that of such a "
            f"batch, estimated with a standard error of {found.standard_error:.2g}",
            *["the time limit was reached"] * is_cut_short,
        )
        cost = self.risk.direction * self.risk.terms[0].weight * found.value
        return Outcome(Status.LIMIT if is_cut_short else Status.FEASIBLE, _SOLVER, messages, decisions, cost)

    def invert(self, answer: Answer, run: Run) -> Answer:
        assert self.source.model.objective is not None and answer.objective is not None
        objective = _at_value(self.source.model.objective, self.risk, answer.objective)
        assert isinstance(objective, ex.Constant)
        worst_cases = WorstCases({"objective": _no_worst_case})
        return replace(
            answer.unproved(), objective=float(np.asarray(objective.value)), worst_cases=worst_cases
        )

    @property
    def reductions(self) -> Mapping[str, str]:
        reason = (
            f"past {limits.METRIC_EXACT_ROWS} samples the metric is that of random batches; "
            "the class and size are those of one batch"
        )
        return {_SOLVER: reason}

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def unwritable(self) -> DroError:
        message = "this model is trained by mini-batches, so it has no one program to write"
        help = f"`generic` compiles up to {limits.METRIC_PROGRAM_ROWS} samples exactly"
        return error("metric", message, help=help)


def _too_long(instance: Instance) -> list[ex.Risk]:
    """The metrics that have too many rows to be compiled exactly."""
    return [risk for risk in games(instance) if instance.samples(risk.table).count > limits.METRIC_EXACT_ROWS]


def _at_value(objective: Objective, risk: ex.Risk, value: float) -> ex.Expr:
    return with_values(objective.expression, lambda node: np.array(value) if node is risk else None)


def _no_worst_case() -> WorstCase:
    raise error("unsettled", "each mini-batch has a worst case of its own, and the table has none")


def _schedule(options: Mapping[str, object], rows: int) -> Schedule:
    ranges = {"batch": (2, min(rows, limits.METRIC_BATCH)), "steps": (1, 10**9), "seed": (0, 2**53)}
    chosen = {}
    for name, value in options.items():
        if name not in ranges:
            message = f"training by mini-batches has no option `{name}`"
            raise error("solver-option", message, help=suggest(str(name), ranges, "options"))
        least, most = ranges[name]
        text = str(value)
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            message = f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}"
            raise error("solver-option", message)
        chosen[name] = int(text)
    return Schedule(**chosen)
