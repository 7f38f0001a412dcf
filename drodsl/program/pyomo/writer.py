"""Writes the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import ProductExpression
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.collector import collector_paused
from drodsl.program.algebraic import USUAL_SIZES, Bounds, is_variable_bound, nonnegative_entries, writable
from drodsl.program.cones import Cone
from drodsl.program.flat import Flat
from drodsl.program.pyomo.components import Components, Objects, objects
from drodsl.program.pyomo.expressions import (
    cone_relations,
    relations,
    sums,
)
from drodsl.program.pyomo.layout import Cones, Layout, Twins, integer_columns
from drodsl.program.pyomo.naming import BY_POSITION, Family, Naming
from drodsl.program.pyomo.part import Part
from drodsl.program.pyomo.ranges import require_faithful
from drodsl.program.pyomo.written import Written
from drodsl.program.scaled import Scaled

_Given: TypeAlias = Mapping[str, Sequence[Any]]  # what the user has passed for the entries of some decisions

# Beyond these factors the user's costs would meet a solver's absolute tolerances, or its infinity.
_MILD_OBJECTIVE_FACTORS = (1e-8, 1024.0)
# A bound on a variable this much smaller than its twin is lost in the tolerances, so both get it.
_SMALL_FACTOR = USUAL_SIZES[0]


def write(scaled: Scaled, sense: int = 1, naming: Naming = BY_POSITION, owner: Any = None) -> Written:
    """Writes a model of its own. With `sense` -1 the program minimises the negative of a maximum."""
    model = pyo.ConcreteModel(name="drodsl")
    return Written(model, _write(model, scaled, writable(scaled.program), sense, naming, owner, None))


def attach(block: Any, scaled: Scaled, sense: int, naming: Naming, owner: Any, given: _Given) -> None:
    """Writes into the user's block, or leaves it as it was."""
    flat, before = writable(scaled.program), set(block.component_map())
    require_faithful(scaled, flat, naming, "the Pyomo model")
    try:
        _write(block, scaled, flat, sense, naming, owner, given)
    except BaseException:
        for name in set(block.component_map()) - before:
            block.del_component(name)
        raise


def _write(
    block: Any, scaled: Scaled, flat: Flat, sense: int, naming: Naming, owner: Any, given: _Given | None
) -> Part:
    """`given` is None for a model of its own, which gets an objective too."""
    program, is_attached, given = scaled.program, given is not None, given or {}
    families = naming.variables(program)
    names = [family.name for family in families if family.is_users and family.name not in given]
    names += [rows.name for rows in program.rows if rows.origin is not None]
    components = Components(block, names, ["value"] * is_attached)
    twins, bounds = Twins.of(scaled, flat, naming, given), Bounds.of(flat)
    with collector_paused(ages=True):
        columns, linked = _write_variables(components, flat, families, twins, bounds, given)
        factor = sense / float(scaled.objective_factor)
        (total,) = sums(sparse.csr_array(flat.cost[None] * factor), columns.tolist())
        value, objective = pyo.Expression(expr=total + flat.constant * factor), None
        if is_attached:
            block.value = value
        else:
            components.add("objective_value", value)
            objective = components.add("objective", _objective(value, scaled.objective_factor, sense))
        rows, numbers, cones = _write_rows(components, flat, naming, columns)
        links = _write_links(components, families, twins, columns, linked)
        layout = Layout(flat, columns, bounds, rows, numbers, cones, twins, linked, links, objective, value)
        return Part(block, scaled, sense, layout, owner)


def _internal(family: Family, suffix: str) -> Family:
    return replace(family, name=f"{family.name}_{suffix}", is_users=False)


def _joined(parts: list[Objects]) -> Objects:
    return np.concatenate([objects([]), *parts])


def _write_variables(
    components: Components, flat: Flat, named: Sequence[Family], twins: Twins, bounds: Bounds, given: _Given
) -> tuple[Objects, Objects]:
    families = list(named)
    twinned = [families[k] for k in twins.families]
    made = iter(components.variables([family for family in twinned if family.name not in given]))
    linked = _joined([objects(given[f.name]) if f.name in given else next(made) for f in twinned])
    for k in twins.families:
        families[k] = _internal(families[k], "scaled")
    columns = _joined(components.variables(families))

    plain = twins.carry_bounds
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


def _objective(value: Any, factor: float, sense: int) -> Any:
    least, most = _MILD_OBJECTIVE_FACTORS
    expression = ProductExpression((1.0 if least <= factor <= most else float(factor), value))
    return pyo.Objective(expr=expression, sense=pyo.minimize if sense > 0 else pyo.maximize)


def _write_rows(
    components: Components, flat: Flat, naming: Naming, columns: Objects
) -> tuple[Objects, Any, tuple[Cones, ...]]:
    program, variables = flat.program, columns.tolist()
    spans = [np.arange(*flat.row_starts[k : k + 2]) for k in range(len(program.rows))]
    curved = [k for k, rows in enumerate(program.rows) if not rows.cone.is_linear and spans[k].size]
    entry_families = {}
    for k in curved:
        rows = program.rows[k]
        entry_families[k] = naming.rows(program, k, rows.terms.size // rows.dimension, rows.dimension)
    made = components.variables([_internal(family, "entry") for family in entry_families.values()])
    entries = dict(zip(curved, made, strict=True))

    families, expressions, numbers = [], [], [np.zeros(0, dtype=np.intp)]
    for k, (rows, span) in enumerate(zip(program.rows, spans, strict=True)):
        if is_variable_bound(rows) or not span.size:
            continue
        matrix, level = flat.matrix[span[0] : span[-1] + 1], 0.0 - flat.offset[span]
        if k in entries:
            families.append(_internal(entry_families[k], "definition"))
            matrix = sparse.hstack([matrix, -sparse.eye_array(span.size, format="csr")], format="csr")
        else:
            families.append(naming.rows(program, k, rows.terms.size))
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
        families.append(BY_POSITION.rows(flat.program, k, rows.terms.size // rows.dimension, sides))
        expressions.append(stated)
        tables.append(table)
    made = zip(entries, tables, components.constraints(families, expressions), strict=True)
    return tuple(Cones(k, table, constraints.reshape(len(table), -1)) for k, table, constraints in made)


def _write_links(
    components: Components, named: Sequence[Family], twins: Twins, columns: Objects, linked: Objects
) -> Objects:
    matrix, level = twins.links()
    weights = matrix[:, columns.size :].diagonal().tolist()
    sides = zip(sums(matrix[:, : columns.size], columns.tolist()), weights, linked, strict=True)
    stated = relations([twin + weight * entry for twin, weight, entry in sides], level, level)
    families = [_internal(named[k], "link") for k in twins.families]
    sizes = (family.size * (1 if family.sources is None else family.sources.size) for family in families)
    return _joined(
        components.constraints(families, [stated[a:b] for a, b in pairwise([0, *accumulate(sizes)])])
    )
