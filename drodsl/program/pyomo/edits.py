"""What a user has changed in a model since it was written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from drodsl.base.diagnostics import error
from drodsl.program.pyomo.part import Part

# These state no condition by themselves.
_PASSIVE = (
    *(pyo.Block, pyo.BuildAction, pyo.BuildCheck, pyo.Expression, pyo.ExternalFunction),
    *(pyo.Param, pyo.RangeSet, pyo.Set, pyo.SetOf, pyo.Suffix),
)
_UNDERSTOOD = (*_PASSIVE, pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.Var)


@dataclass(frozen=True)
class Edits:
    descriptions: tuple[str, ...]  # such as "added the constraint `cap`"; none for the user's own model
    objective_changed: bool
    removed_origins: frozenset[int]  # Rows.origin of the user's constraints that no longer stand as written
    relaxed_decisions: frozenset[str]  # those whose bounds or domain changed
    internals_changed: bool  # a row or bound of the reformulation itself no longer stands as written
    has_ordered_sets: bool


@dataclass(frozen=True, eq=False)
class Changes:
    """The Pyomo objects behind the edits."""

    model: Any
    parts: Sequence[Part]  # what was written, with the model's own first
    constraints: list[Any]  # active, and new or changed
    removed: list[Any]  # written, and now inactive, deleted or changed
    added_variables: list[Any]
    bounded: list[Any]  # written variables with other bounds or another domain
    fixed: list[Any]
    deleted: list[Any]
    objectives: list[Any]  # all that are active
    objective_changed: bool
    ordered_sets: list[Any]
    others: list[Any]  # components that no solver takes as they are, such as disjunctions

    @property
    def objective(self) -> Any:
        """The expression that is optimised, in the user's units."""
        if not self.objective_changed:
            return self.parts[0].layout.objective_value
        return self.objectives[0].expr if self.objectives else 0.0


def changes_in(model: Any, parts: Sequence[Part]) -> Changes:
    relations = {id(c): r for part in parts for c, r in zip(part.constraints, part.relations, strict=True)}
    active = _active(model, pyo.Constraint)
    intact = {id(constraint) for constraint in active if relations.get(id(constraint)) is constraint.expr}
    variables = [variable for part in parts for variable in part.variables]
    domains = [domain for part in parts for domain in part.domains]
    present, written = {id(v): v for v in _active(model, pyo.Var)}, set(map(id, variables))
    objectives, own = _active(model, pyo.Objective), parts[0]
    same_objective = (
        len(objectives) == 1
        and objectives[0] is own.layout.objective
        and objectives[0].expr is own.objective
        and own.layout.objective_value.expr is own.objective_value
        and objectives[0].sense == own.sense
    )
    return Changes(
        model=model,
        parts=parts,
        constraints=[constraint for constraint in active if id(constraint) not in intact],
        removed=[c for part in parts for c in part.constraints if id(c) not in intact],
        added_variables=[variable for key, variable in present.items() if key not in written],
        bounded=[
            variable
            for variable, (bounds, domain) in zip(variables, domains, strict=True)
            if variable.domain is not domain or _bounds(variable) != bounds
        ],
        fixed=[variable for variable in variables if variable.fixed],
        deleted=[variable for variable in variables if id(variable) not in present],
        objectives=objectives,
        objective_changed=not same_objective,
        ordered_sets=_active(model, pyo.SOSConstraint),
        others=[
            component
            for component in model.component_objects(active=True)
            if component.ctype not in _UNDERSTOOD and component.ctype.__name__ != "Port"
        ],
    )


def summarise(changes: Changes) -> Edits | None:
    """The changes to the whole model, and what they undo of its own part."""
    both = {id(c) for c in changes.constraints} & {id(c) for c in changes.removed}
    descriptions = [
        *_describe("added the variable", changes.added_variables),
        *_describe("added the constraint", (c for c in changes.constraints if id(c) not in both)),
        *_describe("added the constraint", changes.ordered_sets),
        *_describe("changed the constraint", (c for c in changes.constraints if id(c) in both)),
        *_describe("removed the constraint", (c for c in changes.removed if id(c) not in both)),
        *_describe("changed the bounds or domain of", changes.bounded),
        *_describe("fixed", changes.fixed),
        *_describe("deleted the variable", changes.deleted),
        *_describe("added", changes.others),
        *(f"attached a problem to `{other.block.name}`" for other in changes.parts[1:]),
        *["changed the objective"] * changes.objective_changed,
    ]
    is_written = changes.parts[0].block is changes.model  # or else the whole model is the user's
    if is_written and not descriptions:
        return None
    origins, decisions = _undone(changes, changes.parts[0])
    return Edits(
        tuple(descriptions) if is_written else (),
        changes.objective_changed,
        frozenset(origin for origin in origins if origin is not None),
        frozenset(name for name in decisions if name is not None),
        None in origins or None in decisions,
        bool(changes.ordered_sets),
    )


def of_attached(changes: Changes, part: Part, edits: Edits) -> Edits:
    """The model's edits, with what they undo of an attached problem."""
    removed = set(map(id, changes.removed))
    for link in part.layout.links[part.layout.twins.are_given] if removed else ():
        if id(link) in removed:
            message = f"`{part.block.name}` is no longer tied to your variables, since a link was removed"
            raise error("edited", message, help="to leave the problem out, deactivate its whole block")
    origins, decisions = _undone(changes, part)
    return replace(
        edits, removed_origins=frozenset(origins - {None}), relaxed_decisions=frozenset(decisions - {None})
    )


def _undone(changes: Changes, part: Part) -> tuple[set[Any], set[Any]]:
    """The origins of the part's removed rows, and its decisions with new bounds. None is any other."""
    if not (changes.removed or changes.bounded):
        return set(), set()
    layout, flat = part.layout, part.layout.flat
    families = np.searchsorted(flat.row_starts, layout.row_numbers, side="right") - 1
    origin_of = {id(c): flat.program.rows[k].origin for c, k in zip(layout.rows, families, strict=True)}
    holders = dict(layout.decisions()) | dict(layout.given())  # of each decision's bounds
    decision_of = {id(variable): name for name, variables in holders.items() for variable in variables}
    return {origin_of.get(id(c)) for c in changes.removed}, {decision_of.get(id(v)) for v in changes.bounded}


def _bounds(variable: Any) -> Any:
    try:
        return variable.bounds
    except ValueError:  # NaN, which the solve refuses
        return None


def _active(model: Any, kind: Any) -> list[Any]:
    return list(model.component_data_objects(kind, active=True))


def _describe(action: str, members: Iterable[Any]) -> list[str]:
    owners = {id(owner): owner for owner in (member.parent_component() for member in members)}
    return [action if owner is None else f"{action} `{owner.name}`" for owner in owners.values()]
