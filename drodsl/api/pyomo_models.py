"""Solves the user's own Pyomo model, with the problems that are attached to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables

from drodsl.api.model import loads
from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.base.diagnostics import error
from drodsl.program.program import Size
from drodsl.program.pyomo import Part, Written, write
from drodsl.program.pyomo.evaluation import read_objective


def solve_pyomo(
    model: Any,
    solver: str | None = None,
    *,
    time_limit: float | None = None,
    options: Mapping[str, object] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Result:
    """Solves a Pyomo model with the problems attached to it, checks the answer, and loads it.

    The other arguments are those of :meth:`Problem.solve`.
    """
    if not isinstance(model, pyo.Block) or model.is_indexed() or not model.is_constructed():
        found = "an abstract model" if isinstance(model, pyo.AbstractModel) else type(model).__name__
        raise error("argument", f"`solve_pyomo` takes a concrete Pyomo model, not {found}")
    if model.parent_block() is not None:
        raise error("argument", f"`solve_pyomo` takes a whole model, and `{model.name}` is a block of one")
    own = Part.of(model)
    is_users = own is None or own.layout.objective is None  # and not `problem.pyomo`, or a clone of it
    problem: Problem = copy(own.owner) if own and not is_users else _empty_problem(model)
    if own is None or is_users:
        own = write(problem.scaled, problem.compiled.sense, owner=problem).own
    problem._written = written = Written(model, own)
    before = written.state()
    try:
        result = problem.solve(solver, time_limit=time_limit, options=options, progress=progress)
    except BaseException:
        written.restore(before)
        raise
    if not is_users:
        return result
    objective = None if _objective(model) is None else result.objective
    return replace(result, objective=objective, size=_size(model), origin=None)


def _objective(model: Any) -> Any:
    return next(model.component_data_objects(pyo.Objective, active=True), None)


def _empty_problem(model: Any) -> Problem:
    """The user's model is solved as an edit of a problem that has only its objective's direction and size."""
    objective = _objective(model)
    is_minimum = objective is None or objective.is_minimizing()
    problem = loads("minimize 0" if is_minimum else "maximize 0").compile()
    factor = 1.0 if objective is None else 1 / _typical_cost(model, objective)
    scaled = replace(problem.scaled, objective_factor=factor, objective_scale=1.0)
    problem.compiled = replace(problem.compiled, scaled=scaled)
    return problem


def _typical_cost(model: Any, objective: Any) -> float:
    """The median of the objective's terms, where an attached problem knows a variable's size or it is 1."""
    layouts = [part.layout for part in map(Part.of, model.block_data_objects(active=True)) if part]
    sizes = {id(v): f for each in layouts for v, f in zip(each.linked, each.twins.factors, strict=True)}
    form = read_objective(objective.expr)
    terms = np.abs(np.multiply(form.linear_coefs, [sizes.get(id(v), 1) for v in form.linear_vars]))
    return float(np.exp2(np.round(np.log2(np.median(terms[terms > 0]))))) if terms.any() else 1.0


def _size(model: Any) -> Size:
    rows = list(model.component_data_objects(pyo.Constraint, active=True))
    nonzeros = sum(1 for row in rows for _ in identify_variables(row.expr))
    return Size(sum(1 for _ in model.component_data_objects(pyo.Var)), len(rows), nonzeros)
