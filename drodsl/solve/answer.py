"""The answer to a model as plain data, and how it is read off the outcome of its program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from drodsl.base.arrays import Floats, Value
from drodsl.compile.assemble import Compiled
from drodsl.data.instance import Instance
from drodsl.ir.expressions import Risk, Verdict
from drodsl.ir.metrics.criterion import Scored
from drodsl.ir.model import Model
from drodsl.ir.named import named_rule
from drodsl.ir.policies import AffineRules, ruled
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.ir.tree_policy import TreePolicy
from drodsl.language.syntax import Tree
from drodsl.program.program import Size
from drodsl.program.solver import Status
from drodsl.solve.open_supports import notes_on_open_supports
from drodsl.solve.outcome import Outcome
from drodsl.solve.radii import radii_of
from drodsl.solve.risk_names import named_entries, place_of
from drodsl.solve.worst_case import EntryCases, WorstCase, find_worst_case
from drodsl.verify.case import criterion_of

if TYPE_CHECKING:
    from pandas import Series

_INTEGERS = (
    "the constraints and the objective's value were checked; that no other integers do better rests on the "
    "solver's search"
)


@dataclass(frozen=True)
class Certificate:
    """Proof that the optimum lies between two bounds."""

    lower: float | None  #: The lower bound, if there is one.
    upper: float | None  #: The upper bound, if there is one.
    gap: float | None  #: Their relative difference.
    checked: tuple[str, ...]  #: The sides that drodsl recomputed.


NO_BOUNDS = Certificate(None, None, None, ())


@dataclass(frozen=True)
class Bounds:
    """The true optimum lies between `lower` and `upper`. A side that is not known is None."""

    lower: float | None
    upper: float | None


class WorstCases(Mapping[str, WorstCase]):
    """The worst cases under "objective", or a constraint's or a report's name. Each is found on first use."""

    def __init__(self, finders: Mapping[str, Callable[[], WorstCase]]) -> None:
        self.finders = finders
        self._found: dict[str, WorstCase] = {}

    def __getitem__(self, name: str) -> WorstCase:
        if name not in self._found:
            self._found[name] = self.finders[name]()
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self.finders

    def __iter__(self) -> Iterator[str]:
        return iter(self.finders)

    def __len__(self) -> int:
        return len(self.finders)


@dataclass(frozen=True, eq=False)
class Answer:
    """The data of a solve, in the user's terms. Only an answer with a certificate holds values."""

    status: Status  #: How the solve ended: see docs/reference/results.md.
    solver: str  #: The name of the solver that found the answer.
    size: Size  #: The size of the program.
    messages: tuple[str, ...]  #: Notes on the data and on the answer.
    exact: bool  #: Whether the answer is to the model itself, and not to an approximation.
    seconds: float = 0.0  #: The time that the solve took.
    objective: float | None = None  #: It is None without a solution, or without an objective.
    variables: Mapping[str, Value] = field(default_factory=dict)  #: The decisions, by name.
    reports: Mapping[str, Value] = field(default_factory=dict)  #: The reports, by name.
    certificate: Certificate | None = None  #: The :class:`~.Certificate`, if there is a solution.
    #: For each named constraint, how much the objective improves per unit that it is loosened.
    duals: Mapping[str, Value] = field(default_factory=dict)
    # The same for each link of a constraint that holds for every outcome, with a row for each sample.
    sample_duals: Mapping[str, Sequence[Floats]] = field(default_factory=dict, repr=False)
    radius_price: float | None = None  #: How much the objective worsens per unit of its set's radius.
    #: Each :class:`~.WorstCase`, under "objective" or the name of its constraint or report.
    worst_cases: WorstCases = field(default_factory=lambda: WorstCases({}), repr=False)
    #: Under `marginals`, for each worst case, the probability that each component counts.
    criticality: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    #: The confidence interval of each value that was estimated by sampling.
    intervals: Mapping[str, tuple[Value, Value]] = field(default_factory=dict)
    actions: Callable[[object, bool], Any] | None = field(default=None, repr=False)  # behind `recourse`
    # Each recourse decision's values at the samples, which are along a last axis.
    taken: Callable[[], Mapping[str, Floats]] | None = field(default=None, repr=False)
    tree_policy: TreePolicy | None = field(default=None, repr=False)  # what a fit must keep of those
    affine_rules: AffineRules = field(default_factory=dict, repr=False)  # behind `rules`
    origin: tuple[Tree, Instance] | None = field(default=None, repr=False)  # behind `fit`

    @property
    def bounds(self) -> Bounds | None:
        """What is known of the optimum, if there are values and they are not both optimal and exact."""
        if self.certificate is None or (self.exact and self.status is Status.OPTIMAL):
            return None
        ends = (None, None) if self.objective is None else (self.certificate.lower, self.certificate.upper)
        return Bounds(*ends)

    @cached_property
    def rules(self) -> Mapping[str, Series[float]]:
        """For each decision that follows an affine rule, its intercepts and coefficients by name."""
        if not self.affine_rules or self.origin is None:
            return {}
        instance = self.origin[1]
        assert instance.model.second_stage is not None
        samples = instance.samples(instance.model.second_stage.table)
        columns = samples.random_columns + samples.given_columns
        return {v.name: named_rule(v, self.affine_rules[v.name], columns) for v in ruled(instance.model)}

    @cached_property
    def radii(self) -> Mapping[str, float]:
        """The radius of each set that has a `confidence`, by its name. Inside `within` each group has one."""
        return {} if self.origin is None else radii_of(self.origin[1])

    def unproved(self, certificate: Certificate = NO_BOUNDS) -> Answer:
        """The same values as the answer to an approximation, of which only that certificate holds."""
        status = Status.FEASIBLE if self.status is Status.OPTIMAL else self.status
        return replace(self, status=status, exact=False, certificate=certificate)

    def without_additions(self, written: Model, rewritten: Model) -> Answer:
        """The answer without the decisions that a rewrite added, nor its constraints' worst cases."""
        declared = {variable.name for variable in written.variables}
        added = {c.name for c in rewritten.constraints} - {c.name for c in written.constraints}
        finders = {name: f for name, f in self.worst_cases.finders.items() if place_of(name) not in added}
        variables = {name: value for name, value in self.variables.items() if name in declared}
        return replace(self, variables=variables, worst_cases=WorstCases(finders))

    def saying(self, *messages: str) -> Answer:
        return replace(self, messages=(*self.messages, *messages)) if messages else self


def answer_of(compiled: Compiled, outcome: Outcome, sense: int) -> Answer:
    """The answer to the model that was compiled, without its reports. `sense` is -1 for a maximum."""
    instance, status = compiled.instance, outcome.status
    has_verdict = outcome.decisions is not None or status in (Status.INFEASIBLE, Status.FAILED)
    forced = notes_on_open_supports(instance, outcome.decisions) if has_verdict else []
    messages = [*_notes(instance), *forced, *outcome.messages]
    has_objective = instance.model.objective is not None and outcome.upper is not None
    if has_objective and not outcome.is_proved and status is Status.OPTIMAL:
        messages.append(_INTEGERS)
    if not outcome.is_exact and (outcome.decisions is not None or status is Status.INFEASIBLE):
        messages += [f"a worst case that depends on the decisions {caveat}" for caveat in compiled.caveats]
    answer = Answer(status, outcome.solver, compiled.program.size, tuple(messages), outcome.is_exact)
    if outcome.decisions is None:
        return answer

    declared = declared_values(instance.model, outcome.decisions)
    kept = replace(outcome, candidate=outcome.candidate and outcome.candidate.plain())
    answer = replace(
        answer,
        objective=sense * outcome.upper + 0.0 if has_objective and outcome.upper is not None else None,
        variables={name: as_value(value) for name, value in declared.items()},
        certificate=certificate_of(outcome, sense),
        duals=_duals(outcome),
        radius_price=_radius_price(outcome),
        worst_cases=WorstCases(dict(_finders(instance, kept, declared))),
    )
    if has_objective and not outcome.is_exact:  # a safe approximation keeps only the upper bound true
        return answer.unproved(certificate_of(replace(outcome, lower=None, gap=None), sense))
    return answer


def _finders(
    instance: Instance, outcome: Outcome, decisions: Mapping[str, Floats]
) -> Iterator[tuple[str, Callable[[], WorstCase]]]:
    for names, risk in named_entries(instance.model):
        if risk.shape:
            cases = EntryCases(instance, risk, outcome, decisions)
            yield from ((name, partial(cases.find, entry)) for entry, name in enumerate(names))
        else:
            yield names[0], partial(find_worst_case, instance, risk, outcome, decisions)


def declared_values(model: Model, decisions: Mapping[str, Floats]) -> dict[str, Floats]:
    """The decisions that the user declared, without the thresholds that the compiler added."""
    return {variable.name: decisions[variable.name] for variable in model.variables if not variable.hidden}


def games(instance: Instance) -> list[Risk]:
    """The worst cases of metrics."""
    risks = worst_cases(optimised(instance.model))
    return [
        risk
        for risk in risks
        if isinstance(risk.args[0], Verdict) and isinstance(risk.args[0].criterion, Scored)
    ]


def _notes(instance: Instance) -> list[str]:
    """Remarks on how the data was read."""
    notes = []
    for risk in games(instance):
        scored, classes = criterion_of(risk), instance.samples(risk.table).facts.classes
        notes.append(f"the positive class of `{scored.metric.name}` is `{classes[scored.positive]}`")
    return notes + instance.notes


def as_value(array: Floats) -> Value:
    return float(array) if array.ndim == 0 else array.copy()


def certificate_of(outcome: Outcome, sense: int) -> Certificate:
    ends = [None if end is None else sense * end + 0.0 for end in (outcome.lower, outcome.upper)]
    lower, upper = ends[::sense]
    proof, attained = ("lower", "upper")[::sense]
    checked = [proof] * (outcome.is_proved and outcome.lower is not None) + [attained]
    return Certificate(lower, upper, outcome.gap, tuple(sorted(checked)))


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
    return {name: joined_links(links) for name, links in chains.items()}


def joined_links(links: Sequence[Floats]) -> Value:
    """The dual of a chain of comparisons, from that of each."""
    is_regular = len({link.shape for link in links}) == 1
    joined = links[0] if len(links) == 1 else np.stack(links) if is_regular else np.concatenate(links, None)
    return as_value(np.asarray(joined + 0.0))


def _radius_price(outcome: Outcome) -> float | None:
    candidate = outcome.candidate
    if candidate is None or (objective := candidate.compiled.instance.model.objective) is None:
        return None
    risks = worst_cases([objective.expression])
    return candidate.radius_price(risks[0]) if risks else None
