"""Rows and cones as Pyomo expressions, built without Pyomo's operator overloading where that is slow."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pyomo.core import exp, log
from pyomo.core.base.var import VarData
from pyomo.core.expr import (
    EqualityExpression,
    InequalityExpression,
    LinearExpression,
    MonomialTermExpression,
    RangedExpression,
)

from drodsl.base.arrays import Floats
from drodsl.program.cones import Cone

_ROWS_AT_ONCE = 1024  # so that the lists on the way stay small, and reuse their memory


def is_variable(entry: Any) -> bool:
    """Whether it is one variable, and not a number, a parameter or an expression."""
    return isinstance(entry, VarData)


def sums(matrix: Any, variables: Sequence[Any]) -> list[Any]:
    """matrix @ variables, for a CSR matrix."""
    made = []
    for low in range(0, matrix.shape[0], _ROWS_AT_ONCE):
        starts = matrix.indptr[low : low + _ROWS_AT_ONCE + 1]
        run = slice(starts[0], starts[-1])
        columns = map(variables.__getitem__, matrix.indices[run].tolist())
        terms = list(map(MonomialTermExpression, zip(matrix.data[run].tolist(), columns, strict=True)))
        made += [LinearExpression(terms[a:b] or [0.0]) for a, b in pairwise((starts - starts[0]).tolist())]
    return made


def relations(bodies: Sequence[Any], lower: Floats, upper: Floats) -> list[Any]:
    """lower <= body <= upper, for each body."""
    return list(map(_relation, bodies, lower.tolist(), upper.tolist()))


def _relation(body: Any, lower: float, upper: float) -> Any:
    if lower == upper:
        return EqualityExpression((body, upper))
    if upper == np.inf:
        return InequalityExpression((lower, body), False)
    if lower == -np.inf:
        return InequalityExpression((body, upper), False)
    return RangedExpression((lower, body, upper), (False, False))


def cone_relations(cone: Cone, exponent: float, entries: Sequence[Any]) -> list[Any]:
    """One cone over plain variables, in the forms that solvers recognise."""
    match cone:
        case Cone.SECOND_ORDER:
            return [sum(u**2 for u in entries[1:]) <= entries[0] ** 2]
        case Cone.ROTATED:
            return [sum(u**2 for u in entries[2:]) <= entries[0] * entries[1]]
        case Cone.EXPONENTIAL:
            a, b, c = entries
            return [b * exp(a / b) <= c]
        case Cone.POWER:
            a, b, u = entries
            return [sign * u <= a**exponent * b ** (1 - exponent) for sign in (1, -1)]
        case _:
            return [log(1 + sum(map(exp, entries[1:]))) <= entries[0]]
