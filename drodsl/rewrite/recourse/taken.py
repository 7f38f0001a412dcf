"""The actions that each sample takes, and the reports that use them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError
from drodsl.base.tolerances import SOLVER_NOISE, TIE
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.sizes import ordinary
from drodsl.ir.stages import holders
from drodsl.rewrite.constants import reports_at
from drodsl.solve.answer import Answer, WorstCases
from drodsl.solve.request import Request
from drodsl.solve.risk_names import named_risks
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.worst_case import worst_case_at

Place = Callable[[int], str]  # names a row for the user

COVERED = "only the outcomes that the model covers are sure to have a feasible recourse"


class NoRecourse(DroError):
    """Some outcome has no feasible recourse."""


class Policy(Protocol):
    @property
    def values_read(self) -> Sequence[ex.Expr]:
        """The `random` and `given` values, and the label, that an outcome must have."""

    def __call__(self, samples: Samples, place: Place) -> dict[str, Floats]:
        """Each recourse decision's values, with the samples last. A row that has none is an error."""


@dataclass(frozen=True, eq=False)
class Taken:
    """Finds the actions at the samples on first use. One without weight may have none, and then gets nan."""

    samples: Samples
    policy: Policy
    weighted: Mapping[str, Floats]  # at the samples that have weight

    def __call__(self) -> Mapping[str, Floats]:
        return self._actions

    @cached_property
    def _actions(self) -> Mapping[str, Floats]:
        has_weight, found = self.samples.weights > 0, {}
        if has_weight.all():
            return self.weighted
        for name, values in self.weighted.items():
            found[name] = np.full((*values.shape[:-1], has_weight.size), np.nan)
            found[name][..., has_weight] = values
        others = self.samples.outcomes_at(np.flatnonzero(~has_weight))
        with suppress(DroError):
            for name, values in self.policy(others, others.place).items():
                found[name][..., ~has_weight] = values
        return found


def with_actions(instance: Instance, actions: Mapping[str, Floats]) -> Instance:
    """A model of one stage, in which each sample's actions are further given values."""
    model, later = instance.model, instance.model.second_stage
    assert later is not None
    samples, leaves = instance.samples(later.table), {}
    start, columns = samples.given.shape[1], [np.zeros((0, samples.count))]
    for variable in later.variables:
        columns.append(actions[variable.name].reshape(-1, samples.count))
        span, name = variable.span, variable.name
        leaf = ex.Given(shape=variable.shape, span=span, name=name, table=later.table, start=start)
        # An action is only as exact as a solver, so an event such as `sold >= demand` ties within its noise.
        noise = SOLVER_NOISE * np.abs(ordinary(columns[-1].ravel())).max(initial=0)
        blur = replace(build.constant(0, span), terms=np.array(noise / TIE))
        leaves[name], start = (
            replace(build.plus([leaf, blur]), axes=variable.axes),
            start + math.prod(leaf.dims),
        )
    visit = build.substitution(lambda node: leaves[node.name] if isinstance(node, ex.Recourse) else None)
    model = replace(build.mapped(model, visit), second_stage=None)
    model = replace(model, lets={name: visit(value) for name, value in model.lets.items()})
    tables = {**instance.tables, later.table: samples.with_given(np.concatenate(columns).T)}
    return replace(instance, model=model, tables=tables)


def without_reports(source: Instance) -> Instance:
    """Leaves out the reports that use recourse decisions."""
    reports, holding = source.model.reports, holders(source.model.reports.values())
    kept = {name: report for name, report in reports.items() if report not in holding}
    return replace(source, model=replace(source.model, reports=kept))


def with_reports(source: Instance, answer: Answer, request: Request) -> Answer:
    """Adds the reports that were left out."""
    model, holding = source.model, holders(source.model.reports.values())
    if not holding or answer.taken is None:
        return answer
    wanted = {name: report for name, report in model.reports.items() if report in holding}
    alone = replace(model, objective=None, constraints=(), reports=wanted, lets={})
    instance = with_actions(replace(source, model=alone), answer.taken())
    decisions = {name: np.asarray(value) for name, value in answer.variables.items()}
    found, problems = reports_at(RiskValues(instance, request), decisions)
    risks = named_risks(instance.model)
    finders = {name: partial(worst_case_at, instance, risk, decisions) for name, risk in risks.items()}
    return replace(
        answer.saying(*problems),
        reports={name: {**answer.reports, **found}[name] for name in model.reports},
        worst_cases=WorstCases({**answer.worst_cases.finders, **finders}),
    )
