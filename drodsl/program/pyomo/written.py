"""A Pyomo model together with the programs that it states."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyomo.environ as pyo

from drodsl.base.arrays import Floats
from drodsl.program.pyomo import evaluation
from drodsl.program.pyomo.edits import Changes, Edits, changes_in, summarise
from drodsl.program.pyomo.part import Part


class Written:
    """Whatever the model holds besides the parts is the user's edit.

    `own` is the program that a solve reports on. For a model that the user built, that program is empty.
    """

    def __init__(self, model: Any, own: Part) -> None:
        self.model, self.own = model, own
        self._refused: list[tuple[Any, float]] = []  # what `load` would have given each fixed variable

    def attached(self) -> list[Part]:
        """The other programs in the model's active blocks."""
        found = map(Part.of, self.model.block_data_objects(active=True))
        return [part for part in found if part is not None and part is not self.own]

    def changes(self) -> Changes:
        return changes_in(self.model, [self.own, *self.attached()])

    def edits(self) -> Edits | None:
        """The user's changes, or None if the model still states exactly what was written."""
        return summarise(self.changes())

    def load(self, values: Sequence[Floats]) -> None:
        """Puts values of `own.scaled.program` into the model. A fixed variable keeps its own."""
        layout, flat = self.own.layout, self.own.layout.flat
        columns = np.concatenate([np.zeros(0), *(value.ravel() for value in values)])
        by_family = np.split(flat.matrix @ columns + flat.offset, flat.row_starts[1:])
        parts = [
            (layout.columns, columns),
            (layout.linked, layout.twins.matrix @ columns + layout.twins.offset),
        ]
        parts += [(c.entries.ravel(), by_family[c.family]) for c in layout.cones]
        self._refused = []
        self._set(parts)

    def load_decisions(self, decisions: Mapping[str, Floats]) -> None:
        """Puts values, in the user's units, into the user's own variables."""
        self._set((variables, decisions[name].ravel()) for name, variables in self.own.layout.decisions())

    def current_sense(self) -> int:
        """1 if the active objective is minimised, and -1 if it is maximised."""
        objectives = self.model.component_data_objects(pyo.Objective, active=True)
        return next((int(objective.sense) for objective in objectives), self.own.sense)

    def _set(self, parts: Iterable[tuple[Any, Floats]]) -> None:
        for variables, numbers in parts:
            for variable, number in zip(variables, numbers.tolist(), strict=True):
                if variable.fixed:
                    self._refused.append((variable, number))
                else:
                    variable.set_value(number, skip_validation=True)

    def state(self) -> list[float | None]:
        """The value of each variable in the model."""
        return [variable.value for variable in self.model.component_data_objects(pyo.Var)]

    def restore(self, state: Iterable[float | None]) -> None:
        self._refused = []
        for variable, number in zip(self.model.component_data_objects(pyo.Var), state, strict=False):
            if not variable.fixed:
                variable.set_value(number, skip_validation=True)

    def clear(self) -> None:
        """Leaves no value behind, in the user's added variables either."""
        self.restore(repeat(None))

    def objective_value(self) -> float | None:
        """The value of the model's objective, or of the one put in its place. None without values."""
        return evaluation.value_of(self.changes().objective)

    def edit_violation(self) -> tuple[float, str]:
        """The largest violation of what the user added or changed, as a share of its terms, and its place."""
        changes = self.changes()
        written = {id(variable) for part in changes.parts for variable in part.variables}
        found = [(evaluation.constraint_violation(c), c) for c in changes.constraints]
        found += [(evaluation.ordered_set_violation(ordered), ordered) for ordered in changes.ordered_sets]
        edited = (*changes.added_variables, *changes.bounded, *changes.fixed)
        for variable, number in (*((variable, variable.value) for variable in edited), *self._refused):
            if number is not None:
                found += [(share, variable) for share in evaluation.domain_violations(variable, number)]
            elif id(variable) in written:
                found.append((math.inf, variable))
        shares = np.nan_to_num([0.0, *(share for share, _ in found)], nan=math.inf, posinf=math.inf)
        worst = int(shares.argmax())
        return float(shares[worst]), found[worst - 1][1].name if worst else ""
