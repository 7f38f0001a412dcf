"""Turns an outcome into a Result: in the objective's own sense, with the reports and the duals."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.ambiguity import kind_of
from drodsl.ambiguity.kind import Dual
from drodsl.arrays import Floats, Value
from drodsl.compiler.assemble import Compiled
from drodsl.conic.solver import Status
from drodsl.data.instance import Instance
from drodsl.diagnostics import DroError
from drodsl.ir.expressions import Constant, Expr, Risk
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised, worst_cases
from drodsl.metrics.criterion import Scored
from drodsl.open_supports import notes_on_open_supports
from drodsl.result import Bounds, Certificate, Result, WorstCases
from drodsl.solving.certificate import Candidate
from drodsl.solving.estimates import CONFIDENCE
from drodsl.solving.request import Outcome, Request
from drodsl.solving.settle import Settler
from drodsl.verify.metric import criterion_of
from drodsl.worst_case import find_worst_case

_SAMPLED = (
    "a measure has too many joint outcomes to list, so it was estimated from {:,} samples; `intervals` holds "
    "{:.0%} confidence intervals for the true values at these decisions"
)


def result_of(
    compiled: Compiled, outcome: Outcome, request: Request, sense: int, constants: Settler
) -> Result:
    """`constants` is what folded the model before it was compiled."""
    instance, is_exact = compiled.instance, constants.is_exact
    is_settled = outcome.decisions is not None or outcome.status in (Status.INFEASIBLE, Status.FAILED)
    forced = notes_on_open_supports(instance, outcome.decisions) if is_settled else []
    messages = [*notes_of(instance), *forced, *outcome.messages]
    bare = Result(outcome.status, outcome.solver, compiled.program.size, 0.0, tuple(messages), is_exact)
    if outcome.decisions is None:
        return replace(bare, exact=is_exact and not compiled.is_only_a_bound)

    declared = {v.name: outcome.decisions[v.name] for v in instance.model.variables if not v.hidden}
    settler = Settler(instance, request)
    reports, problems = reports_of(settler, declared)
    certificate = _certificate(outcome, sense)
    messages += problems
    if instance.model.objective is not None and not outcome.is_proved:
        messages.append(_unproved(outcome))
    exact, bounds = is_exact and outcome.is_exact and settler.is_exact, None
    if not exact:
        causes = {
            "a worst case that the decisions enter": () if outcome.is_exact else compiled.caveats,
            "a worst case that the model uses as a constant": constants.caveats,
            "a worst case in a report": settler.caveats,
        }
        messages += [f"{what} {caveat}" for what, caveats in causes.items() for caveat in caveats]
        if draws := [*constants.draws.values(), *settler.draws.values()]:
            messages.append(_SAMPLED.format(min(draws), CONFIDENCE))
        cautious = outcome.upper if is_exact and instance.model.objective is not None else None
        bounds = _ordered(
            outcome.lower if cautious is not None and outcome.is_exact else None, cautious, sense
        )
    has_objective = instance.model.objective is not None and outcome.upper is not None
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
        criticality=_criticality(settler, outcome, declared),
        intervals=_intervals(constants, settler, declared),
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


def _ordered(lower: float | None, upper: float | None, sense: int) -> Bounds:
    ends = [None if end is None else sense * end + 0.0 for end in (lower, upper)]
    return Bounds(*ends[::sense])


def _certificate(outcome: Outcome, sense: int) -> Certificate:
    ends = _ordered(outcome.lower, outcome.upper, sense)
    proof, attained = ("lower", "upper")[::sense]
    checked = [proof] * (outcome.is_proved and outcome.lower is not None) + [attained] * outcome.is_recomputed
    return Certificate(ends.lower, ends.upper, outcome.gap, tuple(sorted(checked)))


def _unproved(outcome: Outcome) -> str:
    candidate = outcome.candidate
    if candidate is not None and candidate.trusts_solver:
        reason = "the Pyomo model was changed"
    elif candidate is not None and candidate.compiled.program.has_integers:
        reason = "integer decisions have no duals"
    else:
        reason = f"`{outcome.solver}` gave no duals"
    checked = "the constraints and the objective's value" if outcome.is_recomputed else "the constraints"
    return f"{checked} were checked; that nothing is better is the solver's word, since {reason}"


def reports_of(settler: Settler, decisions: Mapping[str, Floats]) -> tuple[dict[str, Value], list[str]]:
    values, problems = {}, []
    for name, expression in settler.instance.model.reports.items():
        try:
            folded = settler.folded(expression, decisions)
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
    if candidate is None or outcome.status is not Status.OPTIMAL or candidate.solution.multipliers is None:
        return {}
    chains: dict[str, list[Floats]] = {}
    for constraint, family in zip(
        candidate.compiled.instance.model.constraints, candidate.compiled.constraints, strict=True
    ):
        if constraint.is_named:
            chains.setdefault(constraint.name, []).append(
                candidate.solution.multipliers[family].reshape(constraint.excess.dims)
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
    settler: Settler, outcome: Outcome, decisions: Mapping[str, Floats]
) -> dict[str, Mapping[str, float]]:
    """From the solve's own multipliers where they serve, and otherwise from the risk solved alone."""
    found = {}
    for name, risk in named_risks(settler.instance.model).items():
        assert risk.ambiguity is not None
        if not kind_of(risk.ambiguity.kind).signature.needs_marginals or outcome.status is not Status.OPTIMAL:
            continue
        own = outcome.candidate
        chances = _chances(own, own.compiled.duals[risk]) if own and risk in own.compiled.duals else None
        if chances is None:
            with suppress(DroError):  # a report without a value has its own message
                alone = settler.outcome(risk, decisions).candidate
                chances = _chances(alone, *alone.compiled.duals.values()) if alone else None
        if chances:
            found[name] = chances
    return found


def _chances(candidate: Candidate, dual: Dual) -> Mapping[str, float] | None:
    multipliers = candidate.solution.multipliers
    return dual.criticality(multipliers) if candidate.has_proof and multipliers is not None else None


def _intervals(
    constants: Settler, settler: Settler, decisions: Mapping[str, Floats]
) -> dict[str, tuple[Value, Value]]:
    """Of each place that holds a sampled measure. A constraint's is of the amount by which it is broken."""
    found: dict[str, tuple[Value, Value]] = {}
    model = constants.instance.model
    for name, expression in _places(model) if constants.draws or settler.draws else ():
        risks = [node for node in nodes([expression]) if isinstance(node, Risk)]
        if any(risk.ambiguity and risk.ambiguity.has_one_member for risk in risks):
            with suppress(DroError):
                low, high, is_sampled = settler.interval(expression, decisions)
                if is_sampled or (constants.draws and expression not in model.reports.values()):
                    found[name if name not in found else f"{name} 2"] = (_value(low), _value(high))
    return found


def _places(model: Model) -> list[tuple[str, Expr]]:
    places = [("objective", model.objective.expression)] if model.objective else []
    return places + [(c.name, c.excess) for c in model.constraints] + list(model.reports.items())


def named_risks(model: Model) -> dict[str, Risk]:
    risks: dict[str, Risk] = {}
    counts: dict[str, int] = {}
    for place, expression in _places(model):
        for risk in worst_cases([expression]):
            counts[place] = counts.get(place, 0) + 1
            name = place if counts[place] == 1 else f"{place} {counts[place]}"
            risks[name] = risk
    return risks
