"""Writes the model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.program.cones import Cone
from drodsl.program.flat import Flat, flatten
from drodsl.program.program import Program, Role, Rows, Variables
from drodsl.program.pyomo.components import Components, Family, Objects, objects
from drodsl.program.pyomo.expressions import (
    collector_paused,
    cone_relations,
    nonnegative_entries,
    relations,
    sums,
)
from drodsl.program.pyomo.layout import Bounds, Cones, Layout, Twins, integer_columns, is_variable_bound
from drodsl.program.pyomo.written import Written
from drodsl.program.scaled import Scaled

# Beyond these factors the user's costs would meet a solver's absolute tolerances, or its infinity.
_MILD_OBJECTIVE_FACTORS = (1e-8, 1024.0)
# A bound on a variable this much smaller than its twin is lost in the tolerances, so both get it.
_SMALL_FACTOR = 1e-3


def write(scaled: Scaled, sense: int = 1) -> Written:
    """Writes the Pyomo model. With `sense` -1 the program minimises the negative of a maximum."""
    program = scaled.program
    if Cone.SEMIDEFINITE in program.cones:
        message = "a Pyomo model cannot hold a semidefinite constraint"
        raise error("pyomo-cone", message, help="solve this model with `clarabel`")
    flat = flatten(program)
    if not all(np.isfinite(part).all() for part in (flat.cost, flat.matrix.data, flat.offset)):
        raise error("solver-range", "the program holds a number that is not finite")
    model = pyo.ConcreteModel(name="drodsl")
    names = [family.name for family in program.variables if family.role is Role.DECISION]
    components = Components(model, names + [rows.name for rows in program.rows if rows.origin is not None])
    twins, bounds = Twins.of(scaled, flat), Bounds.of(flat)
    with collector_paused():
        columns, linked = _write_variables(components, flat, twins, bounds)
        objective, value = _write_objective(components, scaled, flat, columns, sense)
        rows, numbers, cones = _write_rows(components, flat, columns)
        links = _write_links(components, program, twins, columns, linked)
        layout = Layout(flat, columns, bounds, rows, numbers, cones, twins, linked, links, objective, value)
        return Written(model, scaled, sense, layout)


def _family(program: Program, family: Variables | Rows, *lengths: int) -> Family:
    """Rows have no shape of their own, and take the lengths that are not 1."""
    sources = None if family.block is None else program.blocks[family.block].sources
    if isinstance(family, Variables):
        return Family(family.name, family.shape, sources, family.role is Role.DECISION)
    return Family(family.name, tuple(n for n in lengths if n != 1), sources, family.origin is not None)


def _internal(family: Family, suffix: str) -> Family:
    return replace(family, name=f"{family.name}_{suffix}", is_users=False)


def _joined(parts: list[Objects]) -> Objects:
    return np.concatenate([objects([]), *parts])


def _write_variables(
    components: Components, flat: Flat, twins: Twins, bounds: Bounds
) -> tuple[Objects, Objects]:
    program = flat.program
    families = [_family(program, family) for family in program.variables]
    linked = _joined(components.variables([families[k] for k in twins.families]))
    for k in twins.families:
        families[k] = _internal(families[k], "scaled")
    columns = _joined(components.variables(families))

    plain = twins.are_plain
    lower, upper = (
        side[twins.columns] * twins.factors + twins.offset for side in (bounds.lower, bounds.upper)
    )
    _set_bounds(linked[plain], lower[plain], upper[plain])
    own = np.ones(columns.size, dtype=bool)
    own[twins.columns[plain & (twins.factors >= _SMALL_FACTOR)]] = False
    _set_bounds(columns[own], bounds.lower[own], bounds.upper[own])
    for j in integer_columns(flat):
        columns[j].domain = pyo.Binary if (bounds.lower[j], bounds.upper[j]) == (0, 1) else pyo.Integers
    return columns, linked


def _set_bounds(variables: Objects, lower: Floats, upper: Floats) -> None:
    for side, levels in (("lower", lower), ("upper", upper)):
        finite = np.isfinite(levels)
        for variable, level in zip(variables[finite], levels[finite].tolist(), strict=True):
            setattr(variable, side, level)


def _write_objective(
    components: Components, scaled: Scaled, flat: Flat, columns: Objects, sense: int
) -> tuple[Any, Any]:
    def times(factor: float) -> Any:
        (total,) = sums(sparse.csr_array(flat.cost[None] * factor), columns.tolist())
        return total + flat.constant * factor

    least, most = _MILD_OBJECTIVE_FACTORS
    in_users_units = sense / float(scaled.objective_factor)
    expression = times(in_users_units if least <= scaled.objective_factor <= most else sense)
    objective = pyo.Objective(expr=expression, sense=pyo.minimize if sense > 0 else pyo.maximize)
    return (
        components.add("objective", objective),
        components.add("objective_value", pyo.Expression(expr=times(in_users_units))),
    )


def _write_rows(
    components: Components, flat: Flat, columns: Objects
) -> tuple[Objects, Any, tuple[Cones, ...]]:
    program, variables = flat.program, columns.tolist()
    spans = [np.arange(*flat.row_starts[k : k + 2]) for k in range(len(program.rows))]
    curved = [k for k, rows in enumerate(program.rows) if not rows.cone.is_linear and spans[k].size]
    entry_families = {}
    for k in curved:
        rows = program.rows[k]
        entry_families[k] = _family(program, rows, rows.terms.size // rows.dimension, rows.dimension)
    made = components.variables([_internal(family, "entry") for family in entry_families.values()])
    entries = dict(zip(curved, made, strict=True))

    families, expressions, numbers = [], [], [np.zeros(0, dtype=np.intp)]
    for k, (rows, span) in enumerate(zip(program.rows, spans, strict=True)):
        if is_variable_bound(rows) or not span.size:
            continue
        matrix, level = flat.matrix[span], 0.0 - flat.offset[span]
        if k in entries:
            families.append(_internal(entry_families[k], "definition"))
            matrix = sparse.hstack([matrix, -sparse.eye_array(span.size, format="csr")], format="csr")
        else:
            families.append(_family(program, rows, rows.terms.size))
        bodies = sums(matrix, variables + entries[k].tolist() if k in entries else variables)
        upper = np.full(span.size, np.inf) if rows.cone is Cone.NONNEGATIVE else level
        expressions.append(relations(bodies, level, upper))
        numbers.append(span)
    constraints = _joined(components.constraints(families, expressions))
    return constraints, np.concatenate(numbers), _write_cones(components, flat, entries)


def _write_cones(components: Components, flat: Flat, entries: dict[int, Objects]) -> tuple[Cones, ...]:
    families, expressions, tables = [], [], []
    for k, variables in entries.items():
        rows = flat.program.rows[k]
        table = variables.reshape(-1, rows.dimension)
        for variable in table[:, nonnegative_entries(rows.cone)].flat:
            variable.lower = 0.0
        stated = [r for cone in table.tolist() for r in cone_relations(rows.cone, rows.exponent, cone)]
        sides = len(stated) // len(table)
        families.append(_family(flat.program, rows, rows.terms.size // rows.dimension, sides))
        expressions.append(stated)
        tables.append(table)
    made = zip(entries, tables, components.constraints(families, expressions), strict=True)
    return tuple(Cones(k, table, constraints.reshape(len(table), -1)) for k, table, constraints in made)


def _write_links(
    components: Components, program: Program, twins: Twins, columns: Objects, linked: Objects
) -> Objects:
    matrix, level = twins.links()
    stated = relations(sums(matrix, [*columns, *linked]), level, level)
    families = [program.variables[k] for k in twins.families]
    starts = np.cumsum([0, *(math.prod(program.array_shape(family)) for family in families)])
    return _joined(
        components.constraints(
            [_internal(_family(program, family), "link") for family in families],
            [stated[starts[k] : starts[k + 1]] for k in range(len(families))],
        )
    )
