"""The values in a Pyomo model, checked against each problem in it and against the user's own part."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP, SOLVER_GAP
from drodsl.compile.assemble import Compiled
from drodsl.program.solver import Solution
from drodsl.solve.candidate import Candidate

if TYPE_CHECKING:
    from drodsl.program.pyomo import Edits, Part, Written


@dataclass(eq=False)
class Joint(Candidate):
    """A candidate for the model's own problem, with the value of the objective that the model now has."""

    attached: Mapping[str, Candidate] = field(default_factory=dict)  # by the name of the block
    state: Sequence[float | None] = ()  # the values of the Pyomo model's variables
    objective_terms: Mapping[bool, float] = field(default_factory=dict)  # if the objective is the user's

    def _terms(self, within_data: bool) -> float:
        return self.objective_terms[within_data] if self.objective_terms else super()._terms(within_data)


def examine(written: Written, problems: Sequence[tuple[Part, Compiled, Edits]], claim: Solution) -> Joint:
    """Judges the values that the model holds. The model's own problem comes first."""
    parts, found = [part for part, _, _ in problems], []
    for part, compiled, edits in problems:
        own = replace(claim, values=part.values())
        found.append(Joint(compiled, own, edits.removed_origins, edits.relaxed_decisions))
        part.move_towards(found[-1].decisions)
    # Problems may share a variable, so each is checked only when all have moved theirs.
    found = list(map(_at_users_values, parts, found))
    joint = found[0]
    joint.attached = {part.block.name: other for part, other in zip(parts[1:], found[1:], strict=True)}
    joint.state = written.state()
    faults = [joint.fault, *(f"in `{name}`, {c.fault}" for name, c in joint.attached.items() if c.fault)]
    joint.fault = next(filter(None, faults), None)
    if joint.fault:
        return joint
    # A problem's objective, as a Pyomo expression, counts for no better than the verifier found it.
    excesses = np.array([max(each.upper - each.claimed, 0.0) for each in found])
    is_clear = [each.distance(each.upper, each.claimed) > SOLVER_GAP for each in found]
    with _worsened(parts, excesses * is_clear):
        violation, place = written.edit_violation()
    if violation > GAP:
        joint.fault = f"its answer breaks `{place}` in the Pyomo model by {violation:.3g} of its terms"
    elif problems[0][2].objective_changed:
        return _with_users_objective(written, parts, found, excesses)
    return joint


def _with_users_objective(
    written: Written, parts: Sequence[Part], found: Sequence[Joint], excesses: Floats
) -> Joint:
    from drodsl.program.pyomo.evaluation import terms_of, value_of

    joint, objective = replace(found[0]), written.changes().objective

    def value_at(amounts: Floats) -> float | None:
        with _worsened(parts, amounts):
            return value_of(objective)

    joint.fault = None
    if (value := value_at(excesses)) is None:
        joint.fault = joint.claim.message or "the new objective has no value at its answer"
        return joint
    # The terms of a problem's own objective count too, as far as they move this one.
    terms = {}
    for within_data in (False, True):
        moved = value_at(excesses + [each._terms(within_data) for each in found])
        terms[within_data] = terms_of(objective) + (0.0 if moved is None else abs(moved - value))
    joint.upper = joint.claimed = written.current_sense() * value
    joint.objective_terms = terms
    return joint


def _at_users_values(part: Part, candidate: Joint) -> Joint:
    """Checks what the user will read, since a fixed variable or an expression cannot be moved."""
    from drodsl.program.pyomo.evaluation import terms_of

    held, entries, moved = part.decisions(), dict(part.layout.decisions()), dict(candidate.decisions)
    for variable in candidate.compiled.instance.model.variables:
        if (name := variable.name) not in held:
            continue
        value = held[name].reshape(variable.dims)
        if name not in candidate.waived_bounds:
            value = np.maximum(value, -np.inf if variable.lower is None else variable.lower)
            value = np.minimum(value, np.inf if variable.upper is None else variable.upper)
            value = np.round(value) if variable.integer else value
        moved[name], errors = np.asarray(value + 0.0), np.abs(value.ravel() - held[name])
        for k in np.flatnonzero(errors):
            if not errors[k] <= GAP * max(abs(held[name][k]), terms_of(entries[name][k])):
                candidate.fault = f"its answer misses the bounds or the integrality of `{name}`"
                return candidate
    return replace(candidate, moved=moved)


@contextmanager
def _worsened(parts: Sequence[Part], amounts: Floats) -> Iterator[None]:
    """Meanwhile the expression of each problem's objective is worse by that much."""
    values = [part.layout.objective_value for part in parts]
    stated = [value.expr for value in values]
    try:
        for part, value, amount in zip(parts, values, amounts.tolist(), strict=True):
            value.expr = value.expr + part.sense * amount
        yield
    finally:
        for value, expression in zip(values, stated, strict=True):
            value.expr = expression
