"""A Pyomo model together with the program that it states."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import ROUND_OFF
from drodsl.program.pyomo.edits import Changes, Edits, Snapshot, summarise
from drodsl.program.pyomo.layout import Layout
from drodsl.program.scaled import Scaled


class Written:
    def __init__(self, model: Any, scaled: Scaled, sense: int, layout: Layout) -> None:
        self.model, self.scaled, self.sense, self.layout = model, scaled, sense, layout
        self._snapshot = Snapshot(model, layout)
        self._refused: dict[int, float] = {}  # what `load` would have given each fixed variable

    def changes(self) -> Changes:
        return self._snapshot.changes()

    def edits(self) -> Edits | None:
        """The user's changes, or None if the model still states exactly what was written."""
        return summarise(self.changes(), self.layout)

    def load(self, values: Sequence[Floats]) -> None:
        """Puts values of `scaled.program` into the model. A fixed variable keeps its own."""
        layout, flat = self.layout, self.layout.flat
        columns = np.concatenate([np.zeros(0), *(value.ravel() for value in values)])
        by_family = np.split(flat.matrix @ columns + flat.offset, flat.row_starts[1:])
        parts = [
            (layout.columns, columns),
            (layout.linked, layout.twins.matrix @ columns + layout.twins.offset),
        ]
        parts += [(c.entries.ravel(), by_family[c.family]) for c in layout.cones]
        self._refused = {}
        self._set(parts)

    def load_decisions(self, decisions: Mapping[str, Floats]) -> None:
        """Puts values, in the user's units, into the user's own variables."""
        self._set((variables, decisions[name].ravel()) for name, variables in self.layout.decisions())

    def current_sense(self) -> int:
        """1 if the active objective is minimised, and -1 if it is maximised."""
        objectives = self.model.component_data_objects(pyo.Objective, active=True)
        return next((int(objective.sense) for objective in objectives), self.sense)

    def _set(self, parts: Iterable[tuple[Any, Floats]]) -> None:
        for variables, numbers in parts:
            for variable, number in zip(variables, numbers.tolist(), strict=True):
                if variable.fixed:
                    self._refused[id(variable)] = number
                else:
                    variable.set_value(number, skip_validation=True)

    def clear(self) -> None:
        """Leaves no value behind, in the user's added variables either."""
        self._refused = {}
        for variable in self.model.component_data_objects(pyo.Var):
            if not variable.fixed:
                variable.set_value(None)

    def objective_value(self) -> float | None:
        """The value of the model's objective, or of the one put in its place. None without values."""
        changes = self.changes()
        if not changes.objectives:
            return 0.0
        return _value(changes.objectives[0] if changes.objective_changed else self.layout.objective_value)

    def edit_violation(self) -> float:
        """The largest violation of what the user added or changed, as a share of its own terms."""
        changes, written = self.changes(), set(map(id, [*self.layout.columns, *self.layout.linked]))
        violations = [0.0, *map(_constraint_violation, changes.constraints)]
        for variable in (*changes.added_variables, *changes.bounded, *changes.fixed):
            number = self._refused.get(id(variable), variable.value) if variable.fixed else variable.value
            if number is not None:
                violations += _variable_violations(variable, number)
            elif id(variable) in written:
                violations.append(math.inf)
        for ordered in changes.ordered_sets:
            members = [variable for variable, _ in sorted(ordered.get_items(), key=lambda item: item[1])]
            sizes = np.array([abs(v.value or 0) for v in members])
            violations.append(
                (sizes.sum() - np.convolve(sizes, np.ones(ordered.level)).max()) / (sizes.sum() or 1)
            )
        return float(np.nan_to_num(violations, nan=math.inf, posinf=math.inf).max())


def _value(expression: Any) -> float | None:
    """Pyomo would log an error for a missing value."""
    if any(variable.value is None for variable in identify_variables(expression)):
        return None
    try:
        number = pyo.value(expression, exception=False)
    except ArithmeticError:
        return None
    return None if number is None or isinstance(number, complex) else float(number)


def _constraint_violation(constraint: Any) -> float:
    lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
    number = _value(body)
    if number is None or math.isnan(number):
        return math.inf
    excess = max(0 if lower is None else lower - number, 0 if upper is None else number - upper)
    if excess <= 0:
        return 0.0
    form = generate_standard_repn(body, quadratic=True)
    quadratic = zip(form.quadratic_coefs, form.quadratic_vars, strict=True)
    terms = [abs(c * v.value) for c, v in zip(form.linear_coefs, form.linear_vars, strict=True)]
    terms += [abs(c * u.value * v.value) for c, (u, v) in quadratic]
    size = max(sum(terms), abs(number), excess, float(form.nonlinear_expr is not None))
    is_whole = all(variable.is_integer() for variable in identify_variables(body))
    if is_whole and excess > min(ROUND_OFF * size, 0.5):  # no solver's error excuses it
        return 1.0
    return float(excess / size)


def _variable_violations(variable: Any, number: float) -> Iterator[float]:
    lower, upper = (variable.value,) * 2 if variable.fixed else (None, None)
    if variable.fixed and variable.value is None:
        yield math.inf
    for side, bound in zip((1, -1, 1, -1), (*variable.bounds, lower, upper), strict=True):
        if bound is not None and bound != number:
            yield side * (bound - number) / max(abs(bound), abs(number))
    if variable.is_integer():
        yield abs(number - float(np.round(number)))
