"""Turns an outcome into a Result: in the objective's own sense, with the reports and the duals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.api.result import Bounds, Certificate, Result, WorstCases
from drodsl.base.arrays import Floats, Value
from drodsl.base.diagnostics import DroError
from drodsl.compile.assemble import Compiled
from drodsl.compile.set_kind import Dual
from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.ir.expressions import Constant, Expr, Risk
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised, worst_cases
from drodsl.metrics.criterion import Scored
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate
from drodsl.solve.estimates import CONFIDENCE
from drodsl.solve.open_supports import notes_on_open_supports
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.worst_case import find_worst_case
from drodsl.verify.case import criterion_of

_INTEGERS = (
    "the constraints and the objective's value were checked; that no other integers do better rests on the "
    "solver's search"
)
_NOT_THE_MODEL = (
    "so only an approximation is infeasible, and the model itself may not be; loosen the constraints, or use "
    "a form that is solved exactly"
)
_SAMPLED = (
    "a measure has too many joint outcomes to list, so it was estimated from {:,} samples; `intervals` holds "
    "{:.0%} confidence intervals for the true values at these decisions"
)


def result_of(
    compiled: Compiled, outcome: Outcome, request: Request, sense: int, constants: RiskValues
) -> Result:
    """`constants` is what folded the model before it was compiled."""
    instance, is_exact = compiled.instance, constants.is_exact
    is_settled = outcome.decisions is not None or outcome.status in (Status.INFEASIBLE, Status.FAILED)
    forced = notes_on_open_supports(instance, outcome.decisions) if is_settled else []
    messages = [*notes_of(instance), *forced, *outcome.messages]
    bare = Result(outcome.status, outcome.solver, compiled.program.size, 0.0, tuple(messages), is_exact)
    if outcome.decisions is None:
        bare = replace(bare, exact=is_exact and outcome.is_exact)
        return only_approximately(bare, _approximations(compiled, outcome, constants))

    declared = {v.name: outcome.decisions[v.name] for v in instance.model.variables if not v.hidden}
    risk_values = RiskValues(instance, request)
    reports, problems = reports_of(risk_values, declared)
    has_objective = instance.model.objective is not None and outcome.upper is not None
    messages += problems
    if has_objective and not outcome.is_proved and outcome.status is Status.OPTIMAL:
        messages.append(_INTEGERS)
    messages += _approximations(compiled, outcome, constants)
    messages += [f"a worst case in a report {caveat}" for caveat in risk_values.caveats]
    if risk_values.draws and not constants.draws:
        messages.append(_SAMPLED.format(min(risk_values.draws.values()), CONFIDENCE))
    # A safe approximation keeps the upper bound true. An inexact constant may move the optimum either way.
    if not is_exact or (has_objective and not outcome.is_exact):
        status = Status.FEASIBLE if outcome.status is Status.OPTIMAL else outcome.status
        outcome = replace(outcome, status=status, lower=None, gap=None)
    certificate = certificate_of(outcome, sense) if is_exact else Certificate(None, None, None, ())
    exact, bounds = is_exact and outcome.is_exact and risk_values.is_exact, None
    if not exact or outcome.status is not Status.OPTIMAL:
        bounds = Bounds(certificate.lower, certificate.upper) if has_objective else Bounds(None, None)
    return replace(
        bare,
        status=Status.FAILED if problems and not has_objective and not declared else outcome.status,
        messages=tuple(messages),
        exact=exact,
        objective=sense * outcome.upper + 0.0 if has_objective and outcome.upper is not None else None,
        variables={name: _value(value) for name, value in declared.items()},
        reports=reports,
        certificate=certificate,
        bounds=bounds,
        duals=_duals(outcome),
        radius_price=_radius_price(outcome),
        worst_cases=WorstCases(
            {
                name: partial(find_worst_case, instance, risk, outcome, declared)
                for name, risk in named_risks(instance.model).items()
            }
        ),
        criticality=_criticality(risk_values, outcome, declared),
        intervals=_intervals(constants, risk_values, declared),
    )


def games(instance: Instance) -> list[Risk]:
    """The worst cases of metrics."""
    risks = worst_cases(optimised(instance.model))
    return [risk for risk in risks if risk.ambiguity and risk.ambiguity.kind == Scored.set_kind]


def notes_of(instance: Instance) -> list[str]:
    """On how the data was taken."""
    notes = []
    for risk in games(instance):
        scored, classes = criterion_of(risk), instance.samples(risk.table).facts.classes
        notes.append(f"the positive class of `{scored.metric.name}` is `{classes[scored.positive]}`")
    return notes + [note for samples in instance.tables.values() for note in samples.notes]


def _value(array: Floats) -> Value:
    return float(array) if array.ndim == 0 else array.copy()


def certificate_of(outcome: Outcome, sense: int) -> Certificate:
    lower, upper = [None if end is None else sense * end + 0.0 for end in (outcome.lower, outcome.upper)][
        ::sense
    ]
    proof, attained = ("lower", "upper")[::sense]
    checked = [proof] * (outcome.is_proved and outcome.lower is not None) + [attained] * outcome.is_recomputed
    return Certificate(lower, upper, outcome.gap, tuple(sorted(checked)))


def _approximations(compiled: Compiled, outcome: Outcome, constants: RiskValues) -> list[str]:
    """How the program that was solved differs from the model."""
    caveats = () if outcome.is_exact else compiled.caveats
    return [
        *(f"a worst case that depends on the decisions {caveat}" for caveat in caveats),
        *(f"a worst case that the model uses as a constant {caveat}" for caveat in constants.caveats),
        *([_SAMPLED.format(min(constants.draws.values()), CONFIDENCE)] if constants.draws else []),
    ]


def only_approximately(result: Result, approximations: Sequence[str]) -> Result:
    """`infeasible` is said of the model as written alone, and not of what stands in for it."""
    if result.status is not Status.INFEASIBLE or not approximations:
        return result
    return replace(result, status=Status.FAILED, messages=(*result.messages, *approximations, _NOT_THE_MODEL))


def reports_of(
    risk_values: RiskValues, decisions: Mapping[str, Floats]
) -> tuple[dict[str, Value], list[str]]:
    values, problems = {}, []
    for name, expression in risk_values.instance.model.reports.items():
        try:
            folded = risk_values.folded(expression, decisions)
            assert isinstance(folded, Constant)
            value = np.asarray(folded.value)
            if np.isnan(value).any():
                problems.append(f"the report `{name}` is undefined at this solution")
        except DroError as unsettled:
            if unsettled.diagnostics[0].code != "unsettled":
                raise
            value = np.full(expression.dims, np.nan)
            problems.append(f"the report `{name}` has no value: {unsettled.diagnostics[0].message}")
        values[name] = _value(value)
    return values, problems


def _duals(outcome: Outcome) -> dict[str, Value]:
    candidate = outcome.candidate
    if candidate is None or not outcome.status.is_solved or candidate.multipliers is None:
        return {}
    chains: dict[str, list[Floats]] = {}
    for constraint, family in zip(
        candidate.compiled.instance.model.constraints, candidate.compiled.constraints, strict=True
    ):
        if constraint.is_named:
            chains.setdefault(constraint.name, []).append(
                candidate.multipliers[family].reshape(constraint.violation.dims)
            )
    joined = {}
    for name, links in chains.items():
        is_regular = len({link.shape for link in links}) == 1
        joined[name] = (
            links[0] if len(links) == 1 else np.stack(links) if is_regular else np.concatenate(links, None)
        )
    return {name: _value(np.asarray(multiplier + 0.0)) for name, multiplier in joined.items()}


def _radius_price(outcome: Outcome) -> float | None:
    if outcome.is_zero_model:
        return 0.0
    candidate = outcome.candidate
    if candidate is None or (objective := candidate.compiled.instance.model.objective) is None:
        return None
    risks = worst_cases([objective.expression])
    return candidate.compiled.duals[risks[0]].radius_price(candidate.point) if risks else None


def _criticality(
    risk_values: RiskValues, outcome: Outcome, decisions: Mapping[str, Floats]
) -> dict[str, Mapping[str, float]]:
    """From the solve's own multipliers where they serve, and otherwise from the risk solved alone."""
    found = {}
    for name, risk in named_risks(risk_values.instance.model).items():
        assert risk.ambiguity is not None
        if not kind_of(risk.ambiguity.kind).signature.needs_marginals or not outcome.status.is_solved:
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


def _intervals(
    constants: RiskValues, risk_values: RiskValues, decisions: Mapping[str, Floats]
) -> dict[str, tuple[Value, Value]]:
    """Of each place that holds a sampled measure. A constraint's is of the amount by which it is broken."""
    found: dict[str, tuple[Value, Value]] = {}
    model = constants.instance.model
    for name, expression in _places(model) if constants.draws or risk_values.draws else ():
        risks = [node for node in nodes([expression]) if isinstance(node, Risk)]
        if any(risk.ambiguity and risk.ambiguity.has_one_member for risk in risks):
            with suppress(DroError):
                low, high, is_sampled = risk_values.interval(expression, decisions)
                if is_sampled or (constants.draws and expression not in model.reports.values()):
                    found[name if name not in found else f"{name} 2"] = (_value(low), _value(high))
    return found


def _places(model: Model) -> list[tuple[str, Expr]]:
    places = [("objective", model.objective.expression)] if model.objective else []
    return places + [(c.name, c.violation) for c in model.constraints] + list(model.reports.items())


def named_risks(model: Model) -> dict[str, Risk]:
    risks: dict[str, Risk] = {}
    counts: dict[str, int] = {}
    for place, expression in _places(model):
        for risk in worst_cases([expression]):
            counts[place] = counts.get(place, 0) + 1
            name = place if counts[place] == 1 else f"{place} {counts[place]}"
            risks[name] = risk
    return risks
