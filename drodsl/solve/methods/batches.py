"""Trains a predictor for a metric by mini-batches, where the table is too long for the exact program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from drodsl.api.result import Bounds, Certificate, Result, WorstCases
from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error, suggest
from drodsl.compile.assemble import Compiled, assemble
from drodsl.compile.context import Mode
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.model import Objective
from drodsl.ir.rewrite import with_values
from drodsl.metrics.training import Penalty, Schedule, for_batch, train
from drodsl.program.solver import Status
from drodsl.solve.answer import games, notes_of, reports_of
from drodsl.solve.methods.direct import Direct
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.worst_case import WorstCase
from drodsl.verify.case import Case, criterion_of
from drodsl.verify.conditional import features

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written

_SOLVER = "mini-batches"


def too_long(instance: Instance) -> ex.Risk | None:
    """The metric that has too many rows to be compiled exactly, if there is one."""
    long = [risk for risk in games(instance) if instance.samples(risk.table).count > limits.METRIC_EXACT_ROWS]
    if not long:
        return None
    model, risk = instance.model, long[0]
    criterion_of(risk).metric.require_room(instance.samples(risk.table).count)
    rest = model.objective and _at_value(model.objective, risk, 0.0)
    if model.constraints or len(model.variables) > 1 or not isinstance(rest, ex.Constant):
        message = (
            f"past {limits.METRIC_EXACT_ROWS} samples a metric is trained by mini-batches, "
            "which take no constraint and no other decision"
        )
        help = f"maximise the metric alone; `generic` compiles up to {limits.METRIC_PROGRAM_ROWS} samples"
        raise error("metric", message, risk.span, help=help)
    return risk


def one_batch(instance: Instance, whole: ex.Risk) -> Compiled:
    """To describe, and never to solve."""
    model, samples = instance.model, instance.samples(whole.table)
    (verdict,), scored = whole.args, criterion_of(whole)
    assert isinstance(verdict, ex.Verdict) and model.objective is not None
    shrunk = replace(scored, metric=for_batch(scored.metric, Schedule.batch, samples.count))
    risk = replace(whole, args=(replace(verdict, criterion=shrunk),))
    first = replace(samples, weights=(np.arange(samples.count) < Schedule.batch) / Schedule.batch)
    alone = replace(model, objective=Objective(risk, risk.direction))
    tables = {**instance.tables, risk.table: first}
    compiled = assemble(replace(instance, model=alone, tables=tables), Mode())
    return replace(compiled, instance=instance)


def _at_value(objective: Objective, risk: ex.Risk, value: float) -> ex.Expr:
    return with_values(objective.expression, lambda node: np.array(value) if node is risk else None)


@dataclass(frozen=True, eq=False)
class Batches:
    instance: Instance
    risk: ex.Risk
    constants: RiskValues  # what folded the model
    compiled: Compiled  # of one batch

    is_exact = False

    @property
    def unwritable(self) -> DroError:
        message = "this model is trained by mini-batches, so it has no one program to write"
        help = f"`generic` compiles up to {limits.METRIC_PROGRAM_ROWS} samples exactly"
        return error("metric", message, help=help)

    @property
    def reductions(self) -> Mapping[str, str]:
        reason = (
            f"past {limits.METRIC_EXACT_ROWS} samples the metric is that of random batches; "
            "the class and size are those of one batch"
        )
        return {_SOLVER: reason, **self.compiled.reductions}

    def solve(self, request: Request, written: Written | None) -> tuple[Result, None]:
        if request.solver is None:
            return self._train(request), None
        # A solver can take only the exact program.
        exact = Direct(assemble(self.instance, Mode(generic=True)), self.constants)
        return exact.solve(request, None)[0], None

    def _train(self, request: Request) -> Result:
        model, case, scored = self.instance.model, Case(self.instance, self.risk, {}), criterion_of(self.risk)
        schedule = _schedule(request.options, case.samples.count)
        # The classes' weights are -w / 2 and w / 2, which is the least norm that has the difference w.
        order = case.options["norm"].dual_order
        penalty = Penalty(case.options["radius"] * 2 ** (1 / order - 1), order)

        def goes_on(step: int) -> bool:
            request.progress(f"batch {step} of {schedule.steps}")
            return not request.is_late

        labels = outcomes_of(case.samples).labels == scored.positive
        found = train(scored.metric, features(case), labels, penalty, schedule, goes_on)
        signs = np.where(np.arange(2) == scored.positive, 0.5, -0.5)
        decisions = {model.variables[0].name: np.outer(signs, np.r_[found.weights, found.intercept]) + 0.0}
        reports, problems = reports_of(RiskValues(self.instance, request), decisions)
        assert model.objective is not None
        objective = _at_value(model.objective, self.risk, self.risk.terms[0].weight * found.value)
        assert isinstance(objective, ex.Constant)
        is_cut_short = found.steps < schedule.steps
        messages = [
            *notes_of(self.instance),
            f"trained by {found.steps:,} mini-batches of {schedule.batch} rows with seed {schedule.seed}, so "
            f"nothing certifies that it is the best; the worst-case `{scored.metric.name}` is that of such a "
            f"batch, estimated with a standard error of {found.standard_error:.2g}",
            *["the time limit was reached"] * is_cut_short,
            *problems,
        ]
        return Result(
            Status.LIMIT if is_cut_short else Status.FEASIBLE,
            _SOLVER,
            self.compiled.program.size,
            0.0,
            tuple(messages),
            exact=False,
            objective=float(np.asarray(objective.value)),
            variables=decisions,
            reports=reports,
            certificate=Certificate(None, None, None, ()),
            bounds=Bounds(None, None),
            worst_cases=WorstCases({"objective": _no_worst_case}),
        )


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
