"""Reads off the level of each chance constraint."""

from collections.abc import Iterable

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.base.provenance import traced
from drodsl.base.tolerances import TIE
from drodsl.compile.levels import Level
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Constraint
from drodsl.ir.rewrite import risks_in, with_values

_LINEAR = ex.Constant | ex.Add | ex.Multiply | ex.Take | ex.Scatter | ex.Stack


def holds_chance(constraint: Constraint) -> bool:
    return any(map(is_probability, risks_in([constraint.violation])))


def chance_levels(constraints: Iterable[Constraint]) -> dict[ex.Risk, Level]:
    """The alpha of each probability that only stands alone in `probability <= alpha`, however arranged."""
    levels: dict[ex.Risk, Level] = {}
    entangled: set[ex.Expr] = set()
    for constraint in constraints:
        if not (risks := _probabilities(constraint.violation)):
            entangled.update(filter(is_probability, risks_in([constraint.violation])))
            continue
        (at_zero, terms) = _violation(constraint, risks, None)
        rates = np.array([_violation(constraint, risks, risk)[0] - at_zero for risk in risks])
        bound = with_values(constraint.violation, lambda node: np.zeros(()) if is_probability(node) else None)
        assert isinstance(bound, ex.Constant)
        for risk, rate in zip(risks, rates, strict=True):
            if (np.count_nonzero(rates, axis=0)[rate > 0] > 1).any():
                entangled.add(risk)
                continue
            for share, size in (np.c_[-at_zero, terms][rate > 0] / rate[rate > 0, None]).tolist():
                level = Level(traced(min(max(share, 0.0), 1.0), bound.provenance), size)
                _require_probability(share, size, constraint)
                levels[risk] = min(levels.get(risk, level), level)
    return {risk: level for risk, level in levels.items() if risk not in entangled}


def _probabilities(node: ex.Expr) -> list[ex.Risk] | None:
    """The probabilities in a node that is linear in them and holds nothing else; otherwise None."""
    if isinstance(node, ex.Risk) and is_probability(node):
        return [node]
    found = [_probabilities(arg) for arg in node.args] if isinstance(node, _LINEAR) else [None]
    return None if None in found else list(dict.fromkeys(risk for part in found for risk in part or ()))


def _violation(
    constraint: Constraint, risks: list[ex.Risk], certain: ex.Risk | None
) -> tuple[Floats, Floats]:
    """The violation, and the size of its terms, when `certain` is 1 and the other probabilities are 0."""
    known: dict[ex.Expr, Floats] = {risk: np.full(1, float(risk is certain)) for risk in risks}
    evaluate = Evaluator(known=known)
    return evaluate(constraint.violation).ravel(), evaluate.terms(constraint.violation).ravel()


def _require_probability(level: float, terms: float, constraint: Constraint) -> None:
    if -TIE * terms <= level <= 1 + TIE * terms:
        return
    written = level if level > 1 else 1 - level
    advice = f"for {written:g}%, write {written / 100:g}" if written <= 100 else "5% is written 0.05"
    raise error(
        "value", "a probability lies between 0 and 1, and this bound does not", constraint.span, help=advice
    )
