"""A copy of a Pyomo model that a user has changed, with linear changes restated so that readers keep them.

In `q / 1e9 <= 5` a reader drops the coefficient, and `q <= 5e-9` is met within its tolerance by any small q.
So a decision in such units gives way to its scaled twin, and then the row is scaled.
"""

import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import replace_expressions
from pyomo.repn import generate_standard_repn

from drodsl.program.algebraic import INFINITY, USUAL_SIZES
from drodsl.program.pyomo import Written
from drodsl.program.pyomo.edits import changes_in
from drodsl.program.pyomo.expressions import sums
from drodsl.program.pyomo.ranges import misread, require_readable_costs

_WIDEST_ROW = 1e14  # of largest to smallest coefficient


def changed_model(written: Written) -> Any:
    changes, layout = changes_in(written.model, [written.own]), written.own.layout
    copies: dict[int, Any] = {id(part): None for part in (written.own, *written.attached())}
    model, twins = written.model.clone(copies), layout.twins
    removed = set(map(id, changes.removed))
    rebounded = set(map(id, changes.bounded + changes.fixed))
    rows = [(constraint.name, copies[id(constraint)]) for constraint in changes.constraints]
    bounds = add_free(model, "restated_bound", pyo.ConstraintList())

    through_twins = {}
    bodies = sums(twins.matrix, [copies[id(column)] for column in layout.columns])
    for k, variable in enumerate(layout.linked):
        if _is_usual(twins.factors[k]) or id(layout.links[k]) in removed:
            continue
        own, twin = copies[id(variable)], layout.columns[twins.columns[k]]
        body = through_twins[id(own)] = bodies[k] + float(twins.offset[k])
        if id(variable) in rebounded:
            if twins.are_plain[k] and id(twin) not in rebounded:
                copies[id(twin)].bounds = (None, None)  # they only repeated the old ones
            for lower, upper in ((own.lb, None), (None, own.ub), *[(own.value, own.value)] * own.fixed):
                if (lower, upper) != (None, None):
                    rows.append((variable.name, bounds.add((lower, body, upper))))
    for name, row in rows:
        _restate(name, row, through_twins)

    if not changes.objective_changed:
        copies[id(layout.objective)].expr = copies[id(layout.objective_value)].expr
    elif not changes.objectives:
        add_free(model, "no_objective", pyo.Objective(expr=0))
    else:
        objective = copies[id(changes.objectives[0])]
        form = generate_standard_repn(replace_expressions(objective.expr, through_twins))
        if form.is_linear() and form.linear_coefs:
            require_readable_costs(float(np.abs(form.linear_coefs).sum()))
            objective.expr = form.to_expression()
    return model


def add_free(model: Any, name: str, component: Any) -> Any:
    """Adds the component under that name, or under the next that is free."""
    while hasattr(model, name):
        name += "_"
    model.add_component(name, component)
    return component


def _is_usual(number: float) -> bool:
    return bool(USUAL_SIZES[0] <= abs(number) <= USUAL_SIZES[1])


def _restate(name: str, row: Any, through_twins: dict[int, Any]) -> None:
    lower, body, upper = row.to_bounded_expression(evaluate_bounds=True)
    form = generate_standard_repn(replace_expressions(body, through_twins))
    sizes = np.abs([coefficient for coefficient in form.linear_coefs if coefficient])
    if not form.is_linear() or not sizes.size:
        return
    smallest, largest = float(sizes.min()), float(sizes.max())
    if not (math.isfinite(largest) and largest <= _WIDEST_ROW * smallest):
        raise misread("the file", f"the terms of `{name}` differ too much in size", "correct or rescale it")
    is_usual = _is_usual(smallest) and _is_usual(largest)
    factor = 1.0 if is_usual else 2.0 ** -round((math.log2(smallest) + math.log2(largest)) / 2)
    lower, upper = (None if side is None else factor * side for side in (lower, upper))
    if (lower or 0) >= INFINITY or (upper or 0) <= -INFINITY:
        raise misread("the file", f"the bound of `{name}` is too large", "correct or rescale it")
    row.set_value((lower, factor * form.to_expression(), upper))
