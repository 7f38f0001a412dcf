"""One program in a block of a Pyomo model, and how its components stood when they were written."""

from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.program.pyomo.evaluation import value_of
from drodsl.program.pyomo.expressions import is_variable
from drodsl.program.pyomo.layout import Layout
from drodsl.program.scaled import Scaled

_ATTRIBUTE = "_drodsl_part"


class Part:
    """The block carries it, so a clone or a pickle of the model has a part of its own."""

    def __init__(self, block: Any, scaled: Scaled, sense: int, layout: Layout, owner: Any) -> None:
        """`owner` is whatever compiled the program. Only the layers above look at it."""
        self.block, self.scaled, self.sense, self.layout, self.owner = block, scaled, sense, layout, owner
        self.constraints, self.variables = layout.constraints(), layout.variables()
        # Pyomo's expressions are immutable, so a constraint is unchanged if it holds the same one.
        self.relations = [constraint.expr for constraint in self.constraints]
        self.domains = [(variable.bounds, variable.domain) for variable in self.variables]
        self.objective = None if layout.objective is None else layout.objective.expr
        self.objective_value = layout.objective_value.expr
        setattr(block, _ATTRIBUTE, self)

    @staticmethod
    def of(block: Any) -> "Part | None":
        return getattr(block, _ATTRIBUTE, None)

    def __deepcopy__(self, copies: dict[Any, Any]) -> "Part":
        """A clone of the Pyomo model shares the program and its data."""
        clone = copies[id(self)] = copy(self)
        if "__block_scope__" in copies:  # which Pyomo's `clone` puts there
            for shared in (self.owner, self.scaled, self.layout.flat):
                copies[id(shared)] = shared
        vars(clone).update(deepcopy(vars(self), copies))
        return clone

    def values(self) -> tuple[Floats, ...]:
        """The model's values as those of `scaled.program`."""
        return self.layout.flat.values(np.array([v.value for v in self.layout.columns], dtype=float))

    def decisions(self) -> dict[str, Floats]:
        """The model's values of each decision, flat and in the user's units, or NaN."""
        return {
            name: np.array([value_of(entry) for entry in entries], dtype=float)
            for name, entries in self.layout.decisions()
        }

    def move_towards(self, decisions: Mapping[str, Floats]) -> None:
        """Gives each of the user's variables the value nearest to its decision that it may take."""
        for name, entries in self.layout.decisions():
            for entry, number in zip(entries, decisions[name].ravel().tolist(), strict=True):
                if is_variable(entry) and not entry.fixed:
                    entry.set_value(nearest_allowed(entry, number), skip_validation=True)


def nearest_allowed(variable: Any, number: float) -> float:
    lower, upper = variable.bounds
    number = min(max(number, -np.inf if lower is None else lower), np.inf if upper is None else upper)
    return float(round(number) if variable.is_integer() else number)
