"""What a user has changed in a model since it was written."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from drodsl.program.pyomo.layout import Layout

# These state no condition by themselves.
_PASSIVE = (
    *(pyo.Block, pyo.BuildAction, pyo.BuildCheck, pyo.Expression, pyo.ExternalFunction),
    *(pyo.Param, pyo.RangeSet, pyo.Set, pyo.SetOf, pyo.Suffix),
)
_UNDERSTOOD = (*_PASSIVE, pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.Var)


@dataclass(frozen=True)
class Edits:
    descriptions: tuple[str, ...]  # such as "added the constraint `cap`", one for each component
    objective_changed: bool
    removed_origins: frozenset[int]  # Rows.origin of the user's constraints that no longer stand as written
    relaxed_decisions: frozenset[str]  # those whose bounds or domain changed
    internals_changed: bool  # a row or bound of the reformulation itself no longer stands as written
    has_integers: bool  # some variable is whole, or in an ordered set


@dataclass(frozen=True, eq=False)
class Changes:
    """The Pyomo objects behind the edits."""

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


class Snapshot:
    """Pyomo's expressions are immutable, so a constraint is unchanged if it holds the same one."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self._model, self._layout = model, layout
        self._constraints = {id(c): (c, c.expr) for c in _active(model, pyo.Constraint)}
        self._variables = {id(v): (v, v.bounds, v.domain) for v in _active(model, pyo.Var)}
        self._objective = layout.objective.expr, layout.objective.sense

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a copy the components have other ids."""
        vars(self).update(state)
        self._constraints = {id(entry[0]): entry for entry in self._constraints.values()}
        self._variables = {id(entry[0]): entry for entry in self._variables.values()}

    def changes(self) -> Changes:
        model, objective = self._model, self._layout.objective
        intact, constraints = set(), []
        for constraint in _active(model, pyo.Constraint):
            written = self._constraints.get(id(constraint))
            if written is not None and written[1] is constraint.expr:
                intact.add(id(constraint))
            else:
                constraints.append(constraint)
        present = {id(variable): variable for variable in _active(model, pyo.Var)}
        variables, objectives = self._variables.values(), _active(model, pyo.Objective)
        same_objective = (
            len(objectives) == 1
            and objectives[0] is objective
            and objective.expr is self._objective[0]
            and objective.sense == self._objective[1]
        )
        return Changes(
            constraints=constraints,
            removed=[c for key, (c, _) in self._constraints.items() if key not in intact],
            added_variables=[v for key, v in present.items() if key not in self._variables],
            bounded=[v for v, bounds, domain in variables if v.domain is not domain or _bounds(v) != bounds],
            fixed=[v for v, _, _ in variables if v.fixed],
            deleted=[v for v, _, _ in variables if id(v) not in present],
            objectives=objectives,
            objective_changed=not same_objective,
            ordered_sets=_active(model, pyo.SOSConstraint),
            others=[
                component
                for component in model.component_objects(active=True)
                if component.ctype not in _UNDERSTOOD and component.ctype.__name__ != "Port"
            ],
        )


def summarise(changes: Changes, layout: Layout) -> Edits | None:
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
        *["changed the objective"] * changes.objective_changed,
    ]
    if not descriptions:
        return None
    flat = layout.flat
    origin_of = {id(c): flat.program.rows[f.family].origin for f in layout.cones for c in f.constraints.flat}
    families = np.searchsorted(flat.row_starts, layout.row_numbers, side="right") - 1
    origin_of |= {id(c): flat.program.rows[k].origin for c, k in zip(layout.rows, families, strict=True)}
    origins = {origin_of.get(id(constraint)) for constraint in changes.removed}

    decision_of = {id(variable): name for name, variables in layout.decisions() for variable in variables}
    decisions = {decision_of.get(id(variable)) for variable in changes.bounded}
    return Edits(
        tuple(descriptions),
        changes.objective_changed,
        frozenset(origin for origin in origins if origin is not None),
        frozenset(name for name in decisions if name is not None),
        None in origins or None in decisions,
        bool(changes.ordered_sets)
        or any(v.is_integer() for v in (*layout.columns, *changes.added_variables, *changes.bounded)),
    )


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
