"""A Pyomo model together with the program that it states."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from drodsl.base.arrays import Floats
from drodsl.program.pyomo.edits import Changes, Edits, Snapshot, summarise
from drodsl.program.pyomo.layout import Layout, column_scales
from drodsl.program.scaled import Scaled


class Written:
    def __init__(self, model: Any, scaled: Scaled, sense: int, layout: Layout) -> None:
        self.model, self.scaled, self.sense, self.layout = model, scaled, sense, layout
        self._snapshot = Snapshot(model, layout)
        self._refused: dict[int, float] = {}  # what `load` would have given each fixed variable

    def changes(self) -> Changes:
        return self._snapshot.changes()

    def edits(self) -> Edits | None:
        """None if the model still states exactly what was written."""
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
        """At the model's values: the user's objective, or the one put in its place. None without values."""
        changes = self.changes()
        if not changes.objectives:
            return 0.0
        return _value(changes.objectives[0] if changes.objective_changed else self.layout.objective_value)

    def edit_violation(self) -> float:
        """The largest relative violation of what the user added or changed, at the model's values."""
        changes, unit = self.changes(), self._units()
        violations = [0.0]
        violations += [_constraint_violation(constraint, unit) for constraint in changes.constraints]
        for variable in (*changes.added_variables, *changes.bounded, *changes.fixed):
            number = self._refused.get(id(variable), variable.value) if variable.fixed else variable.value
            if number is not None:
                violations += _variable_violations(variable, number, unit.get(id(variable), 1.0))
            elif id(variable) in unit:
                violations.append(math.inf)
        for ordered in changes.ordered_sets:
            members = [variable for variable, _ in sorted(ordered.get_items(), key=lambda item: item[1])]
            sizes = np.array([abs(v.value or 0) / unit.get(id(v), 1.0) for v in members])
            violations.append(sizes.sum() - np.convolve(sizes, np.ones(ordered.level)).max())
        return float(np.nan_to_num(violations, nan=math.inf, posinf=math.inf).max())

    def _units(self) -> dict[int, float]:
        """The expected size of each written variable, by its id."""
        layout, scales = self.layout, column_scales(self.scaled)
        scales = np.r_[scales, scales[layout.twins.columns] * np.abs(layout.twins.factors)]
        return dict(zip(map(id, [*layout.columns, *layout.linked]), scales.tolist(), strict=True))


def _value(expression: Any) -> float | None:
    """Pyomo would log an error for a missing value."""
    if any(variable.value is None for variable in identify_variables(expression)):
        return None
    try:
        number = pyo.value(expression, exception=False)
    except ArithmeticError:
        return None
    return None if number is None or isinstance(number, complex) else float(number)


def _constraint_violation(constraint: Any, unit: dict[int, float]) -> float:
    lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
    number = _value(body)
    if number is None or math.isnan(number):
        return math.inf
    excess = max(0 if lower is None else lower - number, 0 if upper is None else number - upper)
    if excess <= 0:
        return 0.0
    form = generate_standard_repn(body, quadratic=True)

    def size(variable: Any) -> float:
        return float(max(abs(variable.value), unit.get(id(variable), 1.0)))

    quadratic = zip(form.quadratic_coefs, form.quadratic_vars, strict=True)
    terms = [abs(c) * size(v) for c, v in zip(form.linear_coefs, form.linear_vars, strict=True)]
    terms += [abs(c) * size(u) * size(v) for c, (u, v) in quadratic]
    return float(excess / max(*terms, abs(number), excess, float(form.nonlinear_expr is not None)))


def _variable_violations(variable: Any, number: float, unit: float) -> Iterator[float]:
    size = max(abs(number), unit)
    lower, upper = variable.bounds
    if lower is not None:
        yield (lower - number) / size
    if upper is not None:
        yield (number - upper) / size
    if variable.fixed:
        yield math.inf if variable.value is None else abs(number - variable.value) / size
    if variable.is_integer():
        yield abs(number - float(np.round(number)))
