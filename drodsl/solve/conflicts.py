"""Finds a small set of the user's constraints that cannot hold together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from drodsl.base.diagnostics import DroError
from drodsl.base.phrases import listed
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.data.instance import Instance
from drodsl.ir.model import Model
from drodsl.program.solver import Status
from drodsl.solve import dispatch
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request


@dataclass(frozen=True)
class Condition:
    kind: str  # "constraint", "bounds" or "integrality"
    name: str
    line: int

    def __str__(self) -> str:
        subject = f"`{self.name}`" if self.kind == "constraint" else f"the {self.kind} of `{self.name}`"
        return f"{subject} (line {self.line})"


def cannot_hold(conditions: Sequence[Condition]) -> str:
    return f"{listed(list(map(str, conditions)))} cannot hold{' together' * (len(conditions) > 1)}"


def feasible_point(instance: Instance, request: Request) -> Outcome:
    """Solves the model without its objective."""
    return dispatch.solve(assemble(_without_objective(instance), Mode()), request.on_the_side())


def with_only(instance: Instance, conditions: Sequence[Condition]) -> Instance:
    """The model with only those conditions, and no objective."""
    return _without_objective(replace(instance, model=_keeping(instance.model, conditions)))


def _without_objective(instance: Instance) -> Instance:
    return replace(instance, model=replace(instance.model, objective=None))


def conflict(
    instance: Instance,
    request: Request,
    claimant: str,
    probe: Callable[[Instance, Request], Outcome] = feasible_point,
) -> list[Condition] | None:
    """The conditions that conflict in a model that `claimant` calls infeasible: minimal, unless time ran out.

    Among integers no certificate shows a conflict, so there is none if another solver finds a point.
    """

    def clash(kept: Sequence[Condition]) -> bool:
        if request.is_late:
            return False
        narrowed = replace(instance, model=_keeping(instance.model, kept))
        try:
            return probe(narrowed, request).status is Status.INFEASIBLE
        except DroError:  # a chance constraint has lost the bounds that it needs
            return False

    needed = _needed([], _conditions(instance.model), clash)
    narrowed = replace(instance, model=_keeping(instance.model, needed))
    has_integers = any(variable.integer for variable in narrowed.model.variables)
    if has_integers and probe(narrowed, replace(request, doubted=claimant)).status is Status.OPTIMAL:
        return None
    return sorted(needed, key=lambda condition: condition.line)


def _needed(
    fixed: list[Condition], open_: list[Condition], clash: Callable[[list[Condition]], bool]
) -> list[Condition]:
    """Junker's QuickXplain: the part of `open_` that `fixed` needs to clash, by halving."""
    if len(open_) <= 1:
        return open_
    first, second = open_[: len(open_) // 2], open_[len(open_) // 2 :]
    of_second = [] if clash(fixed + first) else _needed(fixed + first, second, clash)
    of_first = [] if of_second and clash(fixed + of_second) else _needed(fixed + of_second, first, clash)
    return of_first + of_second


def _conditions(model: Model) -> list[Condition]:
    found = {c.name: Condition("constraint", c.name, c.span.line) for c in model.constraints[::-1]}
    conditions = list(found.values())[::-1]
    for variable in model.variables:
        if variable.lower is not None or variable.upper is not None:
            conditions.append(Condition("bounds", variable.name, variable.span.line))
        if variable.integer:
            conditions.append(Condition("integrality", variable.name, variable.span.line))
    return conditions


def _keeping(model: Model, conditions: Sequence[Condition]) -> Model:
    kept = {(condition.kind, condition.name) for condition in conditions}
    variables = [replace(v, integer=("integrality", v.name) in kept) for v in model.variables]
    variables = [v if ("bounds", v.name) in kept else replace(v, lower=None, upper=None) for v in variables]
    constraints = tuple(c for c in model.constraints if ("constraint", c.name) in kept)
    return replace(model, variables=tuple(variables), constraints=constraints)
