"""Replaces each risk that no decision enters by its value, and evaluates the reports after the solve.

A risk under a set with one member, such as `independent`, first becomes a plain measure of a table of
that member's outcomes. If the table was sampled, or a value is only a bound, the rewrite is not exact.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drodsl.base.arrays import Floats, Value
from drodsl.base.diagnostics import DroError
from drodsl.compile.set_kind import Dual
from drodsl.data.instance import Instance
from drodsl.ir.expressions import Constant, Risk
from drodsl.ir.rewrite import nodes
from drodsl.program.solver import Status
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer, as_value, declared_values
from drodsl.solve.candidate import Candidate
from drodsl.solve.estimates import CONFIDENCE
from drodsl.solve.outcome import Outcome
from drodsl.solve.risk_names import named_risks, places
from drodsl.solve.risk_values import RiskValues

_SAMPLED = (
    "a measure has too many joint outcomes to list, so it was estimated from {:,} samples; `intervals` holds "
    "{:.0%} confidence intervals for the true values at these decisions"
)


@dataclass(frozen=True, eq=False)
class Constants(Rewrite):
    caveats: tuple[str, ...]  # why some value is only a bound
    draws: int  # the fewest behind a table that was sampled, or 0
    source: Instance

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        return True

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        values = RiskValues(instance)
        return cls(
            values.folded_model(), tuple(values.caveats), min(values.draws.values(), default=0), instance
        )

    @property
    def is_exact(self) -> bool:
        return not (self.caveats or self.draws)

    def invert(self, answer: Answer, run: Run) -> Answer:
        inexact = [f"a worst case that the model uses as a constant {caveat}" for caveat in self.caveats]
        if self.draws:
            inexact.append(_SAMPLED.format(self.draws, CONFIDENCE))
        if run.outcome.decisions is None:
            answer = replace(answer, exact=answer.exact and self.is_exact)
            return answer.saying(*inexact) if answer.status is Status.INFEASIBLE else answer
        if not self.is_exact:  # the optimum may have moved either way
            answer = answer.unproved()

        values = RiskValues(self.instance, run.request)
        declared = declared_values(self.instance.model, run.outcome.decisions)
        reports, problems = reports_at(values, declared)
        inexact += [f"a worst case in a report {caveat}" for caveat in values.caveats]
        if values.draws and not self.draws:
            inexact.append(_SAMPLED.format(min(values.draws.values()), CONFIDENCE))
        return replace(
            answer.saying(*problems, *inexact),
            status=Status.FAILED if problems and answer.objective is None and not declared else answer.status,
            exact=answer.exact and values.is_exact,
            reports=reports,
            criticality=_criticality(values, run.outcome, declared),
            intervals=self._intervals(values, declared),
        )

    def _intervals(
        self, values: RiskValues, decisions: Mapping[str, Floats]
    ) -> dict[str, tuple[Value, Value]]:
        """An interval for each place that holds a sampled measure. A constraint's is of its violation."""
        found: dict[str, tuple[Value, Value]] = {}
        model = self.source.model
        for name, expression, _ in places(model) if self.draws or values.draws else ():
            risks = [node for node in nodes([expression]) if isinstance(node, Risk)]
            if any(risk.ambiguity and risk.ambiguity.signature.has_one_member for risk in risks):
                with suppress(DroError):
                    low, high, is_sampled = values.interval(expression, decisions)
                    if is_sampled or (self.draws and expression not in model.reports.values()):
                        found[name if name not in found else f"{name} 2"] = (as_value(low), as_value(high))
        return found


def reports_at(
    risk_values: RiskValues, decisions: Mapping[str, Floats]
) -> tuple[dict[str, Value], list[str]]:
    """The value of each report, and a message for each that has none."""
    values, problems = {}, []
    for name, expression in risk_values.instance.model.reports.items():
        try:
            folded = risk_values.folded(expression, decisions)
            assert isinstance(folded, Constant)
            value = np.asarray(folded.value)
            if np.isnan(value).any():
                problems.append(f"the report `{name}` is undefined at this solution")
        except DroError as failure:
            if failure.diagnostics[0].code != "unsettled":
                raise
            value = np.full(expression.dims, np.nan)
            problems.append(f"the report `{name}` has no value: {failure.diagnostics[0].message}")
        values[name] = as_value(value)
    return values, problems


def _criticality(
    risk_values: RiskValues, outcome: Outcome, decisions: Mapping[str, Floats]
) -> dict[str, Mapping[str, float]]:
    """Reads it from the solve's own multipliers if they serve, or else solves the risk alone."""
    found = {}
    for name, risk in named_risks(risk_values.instance.model).items():
        assert risk.ambiguity is not None
        if not risk.ambiguity.signature.needs_marginals or not outcome.status.is_solved:
            continue
        own = outcome.candidate
        chances = _chances(own, own.compiled.duals[risk]) if own and risk in own.compiled.duals else None
        if chances is None:
            with suppress(DroError):  # a report without a value has its own message
                alone = risk_values.outcome(risk, decisions).candidate
                chances = _chances(alone, *alone.compiled.duals.values()) if alone else None
        if chances:
            found[name] = chances
    return found


def _chances(candidate: Candidate, dual: Dual) -> Mapping[str, float] | None:
    multipliers = candidate.multipliers
    return dual.criticality(multipliers) if multipliers is not None else None
