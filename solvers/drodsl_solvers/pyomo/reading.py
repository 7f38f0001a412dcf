"""Reads a written model, the user's changes included, into arrays in the program's own units.

A decision with a scaled twin is replaced by that twin, so what the user says about it is well scaled too.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from pyomo.core import minimize
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn
from scipy import sparse

from drodsl.base.arrays import Bools, Floats
from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.program.pyomo import Written
from drodsl.program.pyomo.edits import Changes
from drodsl.program.pyomo.evaluation import read_objective
from drodsl.program.pyomo.expressions import is_variable
from drodsl.program.pyomo.layout import Twins
from drodsl_solvers.pyomo.direct import multipliers
from drodsl_solvers.pyomo.problem import ColumnCones, Columns, Extras, Linear, Problem
from drodsl_solvers.pyomo.ranges import (
    balanced,
    checked_bounds,
    column_scales,
    cost_weight,
    require_finite,
    scaled_rows,
)


def read(name: str, written: Written) -> "Reading":
    written.clear()
    with collector_paused(ages=True):
        changes = written.changes()
        if changes.others:
            other = changes.others[0]
            message = f"{name} cannot take `{other.name}`, a {other.ctype.__name__} in the Pyomo model"
            raise error("solver-refused", message, help="transform it into constraints first")
        return Reading(changes)


class Reading:
    """Variable k of the model is entry k of `substitution @ x + shift`, where x solves `problem`.

    The model's variables are numbered as they are met: each part's columns first, in their order.
    """

    def __init__(self, changes: Changes) -> None:
        self._changes, self._layouts = changes, [part.layout for part in changes.parts]
        self._removed = {id(constraint) for constraint in changes.removed}
        self._variables = [variable for layout in self._layouts for variable in layout.columns]
        self._number = {id(variable): k for k, variable in enumerate(self._variables)}
        self._numbers(v for layout in self._layouts for cones in layout.cones for v in cones.entries.flat)
        self._nonlinear: list[Any] = []
        for variable in changes.fixed + changes.added_variables:
            if variable.fixed and variable.value is None:
                raise error("pyomo-edit", f"`{variable.name}` is fixed, but has no value")

        members = [variable for ordered in changes.ordered_sets for variable, _ in ordered.get_items()]
        additions = [*changes.constraints, *self._replace_by_twins(set(map(id, members)))]
        self._first_added = len(self._variables)
        written_rows = np.concatenate([layout.rows for layout in self._layouts])
        self._kept_rows = self._intact(written_rows)
        own, _ = self._read(written_rows[self._kept_rows])
        added, sources = self._read(additions)
        objective = self._read_objective()
        mentioned = [c.body for c in self._nonlinear] + [objective.nonlinear_expr]
        self._numbers([*changes.added_variables, *members])
        self._numbers(v for expression in mentioned for v in identify_variables(expression))

        width = len(self._variables)
        own.matrix.resize((own.lower.size, width))
        added.matrix.resize((added.lower.size, width))
        lower, upper, integer = self._domains()
        require_finite(added, sources)
        scales = self._substitute(added, integer)
        bound_rows, bounded = self._move_bounds(lower, upper)
        lower[integer] = np.ceil(lower[integer] - SOLVER_FEASIBILITY)
        upper[integer] = np.floor(upper[integer] + SOLVER_FEASIBILITY)
        own, self._row_factors = scaled_rows(self._restated(own))
        added = balanced(self._restated(Linear.stack([added, bound_rows])), sources + bounded)

        cost, constant, curved = self._cost(objective)
        columns = Columns(cost, lower / scales, upper / scales, integer)
        columns, rows, self.ignored_bound = checked_bounds(
            columns,
            Linear.stack([own, added]),
            self._variables,
            [*written_rows[self._kept_rows], *sources, *bounded],
        )
        extras = Extras(
            self._nonlinear, changes.ordered_sets, curved, self._variables, self._substitution, self._shift
        )
        self.problem = Problem(columns, constant, rows, self._cones(), extras)

    def load(self, point: Floats) -> tuple[Floats, ...]:
        """Puts a point into the model, and returns it as values of the model's own program."""
        columns = self.problem.columns
        within = np.clip(point[: len(self._variables)], columns.lower, columns.upper)
        numbers = self._substitution @ within + self._shift
        for variable, number in zip(self._variables, numbers.tolist(), strict=True):
            if not variable.fixed:
                variable.set_value(number, skip_validation=True)
        return self._layouts[0].flat.values(numbers)

    def point(self) -> Floats:
        """The model's values as columns of `problem`, with 0 where there is none."""
        scales = self._substitution.diagonal()
        numbers = np.array([variable.value or 0.0 for variable in self._variables])
        return np.asarray(np.divide(numbers, scales, np.zeros_like(numbers), where=scales != 0))

    def multipliers(self, duals: Floats) -> tuple[Floats, ...]:
        layout = self._layouts[0]
        kept = layout.row_numbers[self._kept_rows[: layout.rows.size]]
        stated = multipliers(layout.flat, layout.bounds, kept, self._row_factors, self.problem, duals)
        return layout.flat.multipliers(stated / self.weight)

    def _intact(self, constraints: Iterable[Any]) -> Bools:
        return np.array([id(constraint) not in self._removed for constraint in constraints], dtype=bool)

    def _numbers(self, variables: Iterable[Any]) -> list[int]:
        numbers = []
        for variable in variables:
            if id(variable) not in self._number:
                self._number[id(variable)] = len(self._variables)
                self._variables.append(variable)
            numbers.append(self._number[id(variable)])
        return numbers

    def _read(self, constraints: Iterable[Any]) -> tuple[Linear, list[Any]]:
        """The linear ones, and which they are. The rest are put aside."""
        coefficients, variables, starts, sides, sources = [], [], [0], [], []
        for constraint in constraints:
            try:
                lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
                form = generate_standard_repn(body, quadratic=False)
            except (ArithmeticError, ValueError) as cause:
                raise error("pyomo-edit", f"`{constraint.name}` cannot be read: {cause}") from None
            if form.nonlinear_expr is not None:
                self._nonlinear.append(constraint)
                continue
            coefficients += form.linear_coefs
            variables += form.linear_vars
            starts.append(len(variables))
            sides.append(
                (-np.inf if lower is None else lower, np.inf if upper is None else upper, form.constant)
            )
            sources.append(constraint)
        parts = np.array(coefficients, dtype=float), np.array(self._numbers(variables), dtype=np.intp), starts
        matrix = sparse.csr_array(parts, (len(sources), len(self._variables)))
        lower, upper, constant = np.array(sides, dtype=float).reshape(-1, 3).T
        constant = np.where(np.isfinite(constant), constant, np.nan)
        return Linear(matrix, lower - constant, upper - constant), sources

    def _read_objective(self) -> Any:
        """What to minimise, in the program's units."""
        objectives, scaled = self._changes.objectives, self._changes.parts[0].scaled
        if len(objectives) > 1:
            names = " and ".join(f"`{objective.name}`" for objective in objectives)
            message = f"the Pyomo model has more than one active objective: {names}"
            raise error("pyomo-edit", message, help="deactivate all but one")
        if not objectives:
            return generate_standard_repn(0.0)
        factor = float(scaled.objective_factor) * (1 if objectives[0].sense == minimize else -1)
        form = read_objective(factor * self._changes.objective)
        self._numbers(form.linear_vars)
        return form

    def _domains(self) -> tuple[Floats, Floats, Bools]:
        sides, integer = [], []
        for variable in self._variables:
            try:
                lower, upper = variable.bounds
            except ValueError as cause:
                raise error("solver-range", f"`{variable.name}` has a bad bound: {cause}") from None
            lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
            if variable.fixed:
                lower, upper = max(variable.value, lower), min(variable.value, upper)
            sides.append((lower, upper))
            integer.append(not variable.is_continuous())
            if integer[-1] and not variable.is_integer():
                message = f"the domain of `{variable.name}` is neither an interval nor a range of integers"
                raise error("pyomo-edit", message)
        lower, upper = np.array(sides, dtype=float).reshape(-1, 2).T.copy()

        # Some written bounds only repeat another's, or help to state a cone, and go when that goes.
        edited = {id(variable) for variable in self._changes.bounded + self._changes.fixed}
        repeats = []
        for layout in self._layouts:
            repeats += list(layout.columns[layout.twins.columns[layout.twins.carry_bounds]])
            for cones in layout.cones:
                repeats += list(cones.entries[~self._intact(cones.constraints[:, 0])].flat)
        still_stated = {id(v) for c in self._nonlinear for v in identify_variables(c.body)}
        still_stated -= {id(variable) for layout in self._layouts for variable in layout.columns}
        free = self._numbers(v for v in repeats if id(v) not in edited and id(v) not in still_stated)
        lower[free], upper[free] = -np.inf, np.inf
        return lower, upper, np.array(integer, dtype=bool)

    def _replace_by_twins(self, kept: set[int]) -> list[Any]:
        """Chooses the variables that give way to their twins. Returns the links that must stay rows."""
        layouts, chosen, links = self._layouts, [], []
        for layout in layouts:
            for entry, link in zip(layout.linked, layout.links, strict=True):
                is_free = is_variable(entry) and entry.is_continuous() and not entry.fixed
                # A variable that stands for several decisions gives way to the first.
                is_new = id(entry) not in self._number and id(entry) not in kept
                chosen.append(is_free and is_new and id(link) not in self._removed)
                if chosen[-1]:
                    self._numbers([entry])
                elif id(link) not in self._removed:
                    links.append(link)
        self._twins = Twins.joined([layout.twins for layout in layouts], np.array(chosen, dtype=bool))
        self._linked = np.arange(len(self._variables) - self._twins.columns.size, len(self._variables))
        return links

    def _substitute(self, added: Linear, integer: Bools) -> Floats:
        """Sets the substitution, and returns the scale that it gives each of the user's added variables."""
        twins, gone, width = self._twins, self._linked, len(self._variables)
        diagonal, self._shift = np.ones(width), np.zeros(width)
        diagonal[gone], self._shift[gone] = 0, twins.offset
        terms = twins.matrix.tocoo()
        through_twins = sparse.csr_array(
            (terms.data, (gone[terms.coords[0]], terms.coords[1])), (width, width)
        )
        sizes = np.ones(width)
        sizes[gone] = np.abs(twins.factors)
        scales = column_scales(added.matrix, sizes, np.arange(width) >= self._first_added, integer)
        self._substitution = sparse.csr_array(sparse.diags_array(diagonal * scales) + through_twins)
        return scales

    def _move_bounds(self, lower: Floats, upper: Floats) -> tuple[Linear, list[Any]]:
        """Moves each replaced variable's bounds to its twin or, if it depends on more, to a row."""
        twins, plain = self._twins, self._twins.are_plain
        for side, tighter in ((lower, np.maximum), (upper, np.minimum)):
            moved = (side[self._linked[plain]] - twins.offset[plain]) / twins.factors[plain]
            side[twins.columns[plain]] = tighter(side[twins.columns[plain]], moved)
        mixed = self._linked[~plain]
        mixed = mixed[(lower[mixed] != -np.inf) | (upper[mixed] != np.inf)]
        rows = Linear(sparse.eye_array(lower.size, format="csr")[mixed], lower[mixed], upper[mixed])
        lower[self._linked] = upper[self._linked] = 0
        return rows, [self._variables[k] for k in mixed]

    def _restated(self, rows: Linear) -> Linear:
        level = rows.matrix @ self._shift
        return replace(
            rows, matrix=rows.matrix @ self._substitution, lower=rows.lower - level, upper=rows.upper - level
        )

    def _cost(self, objective: Any) -> tuple[Floats, float, Any]:
        """Also sets `weight`."""
        slope = np.zeros(len(self._variables))
        slope[self._numbers(objective.linear_vars)] = objective.linear_coefs
        cost = self._substitution.T @ slope
        self.weight = cost_weight(cost)
        curved = None if objective.nonlinear_expr is None else self.weight * objective.nonlinear_expr
        return cost * self.weight, float(objective.constant + slope @ self._shift) * self.weight, curved

    def _cones(self) -> tuple[ColumnCones, ...]:
        found = []
        families = [(each.flat.program.rows[c.family], c) for each in self._layouts for c in each.cones]
        for rows, cones in families:
            intact = self._intact(cones.constraints.flat).reshape(cones.constraints.shape)
            whole = np.asarray(intact.all(axis=1))
            self._nonlinear += list(cones.constraints[intact & ~whole[:, None]])
            if whole.any():
                entries = np.array(self._numbers(cones.entries[whole].flat)).reshape(-1, rows.dimension)
                found.append(ColumnCones(rows.cone, entries, rows.exponent))
        return tuple(found)
