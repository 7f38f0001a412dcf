"""Pyomo's expressions, constraints and domains at the values that the model holds."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from drodsl.base.diagnostics import error
from drodsl.base.tolerances import ROUND_OFF


def value_of(expression: Any) -> float | None:
    """Pyomo would log an error for a missing value."""
    if any(variable.value is None for variable in identify_variables(expression)):
        return None
    try:
        number = pyo.value(expression, exception=False)
    except ArithmeticError:
        return None
    return None if number is None or isinstance(number, complex) else float(number)


def read_objective(expression: Any) -> Any:
    """Its linear terms and the rest, in Pyomo's standard form."""
    try:
        form = generate_standard_repn(expression, quadratic=False)
    except (ArithmeticError, ValueError) as cause:
        raise error("pyomo-edit", f"the objective cannot be read: {cause}") from None
    if not np.isfinite([*form.linear_coefs, form.constant]).all():
        raise error("solver-range", "the objective holds a number that is not finite")
    return form


def terms_of(expression: Any) -> float:
    """The size of the terms that hold variables. Those that are not even quadratic count as at least 1."""
    form = generate_standard_repn(expression, quadratic=True)
    quadratic = zip(form.quadratic_coefs, form.quadratic_vars, strict=True)
    terms = [abs(c * v.value) for c, v in zip(form.linear_coefs, form.linear_vars, strict=True)]
    terms += [abs(c * u.value * v.value) for c, (u, v) in quadratic]
    return float(max(sum(terms), form.nonlinear_expr is not None))


def constraint_violation(constraint: Any) -> float:
    """As a share of its terms, as all violations here are."""
    lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
    number = value_of(body)
    if number is None or math.isnan(number):
        return math.inf
    excess = max(0 if lower is None else lower - number, 0 if upper is None else number - upper)
    if excess <= 0:
        return 0.0
    size = max(terms_of(body), abs(number), excess)
    is_whole = all(variable.is_integer() for variable in identify_variables(body))
    if is_whole and excess > min(ROUND_OFF * size, 0.5):  # no solver's error excuses it
        return 1.0
    return float(excess / size)


def domain_violations(variable: Any, number: float) -> Iterator[float]:
    lower, upper = (variable.value,) * 2 if variable.fixed else (None, None)
    if variable.fixed and variable.value is None:
        yield math.inf
    for side, bound in zip((1, -1, 1, -1), (*variable.bounds, lower, upper), strict=True):
        if bound is not None and bound != number:
            yield side * (bound - number) / max(abs(bound), abs(number))
    if variable.is_integer():
        yield abs(number - float(np.round(number)))


def ordered_set_violation(ordered: Any) -> float:
    members = [variable for variable, _ in sorted(ordered.get_items(), key=lambda item: item[1])]
    sizes = np.array([abs(variable.value or 0) for variable in members])
    return float((sizes.sum() - np.convolve(sizes, np.ones(ordered.level)).max()) / (sizes.sum() or 1))
