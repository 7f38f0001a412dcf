"""Walks over expressions, and the rewritings that keep their meaning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.arrays import Floats
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import EXP, QUOTIENT, SQUARE, STEP
from drodsl.ir.build import constant, folded_provenance, make, plus, take, times
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Model
from drodsl.ir.node import SPREADS
from drodsl.ir.sets import Ambiguity


def nodes(roots: Iterable[ex.Expr], within_measures: bool = True) -> Iterator[ex.Expr]:
    """Each node once, in reading order."""
    seen: set[ex.Expr] = set()
    pending = list(roots)[::-1]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            if within_measures or not isinstance(node, ex.Risk):
                pending += node.args[::-1]


def risks_in(roots: Iterable[ex.Expr]) -> list[ex.Risk]:
    """The risks among `nodes`, inner ones included. It enters only what holds one."""
    seen: dict[ex.Expr, None] = {}
    pending = list(roots)[::-1]
    while pending:
        if ex.Uses.RISK in (node := pending.pop()).uses and node not in seen:
            seen[node] = None
            pending += node.args[::-1]
    return [node for node in seen if isinstance(node, ex.Risk)]


def optimised(model: Model) -> list[ex.Expr]:
    """The objective and the constraints."""
    objective = [model.objective.expression] if model.objective else []
    return objective + [constraint.violation for constraint in model.constraints]


def in_both_stages(model: Model) -> list[ex.Expr]:
    """The objective and the constraints, with those of the recourse decisions."""
    objective = [model.objective.expression] if model.objective else []
    return objective + [constraint.violation for constraint in model.all_constraints]


def worst_cases(roots: Iterable[ex.Expr]) -> list[ex.Risk]:
    """The risks that range over a set with a choice in it."""
    return [
        risk for risk in risks_in(roots) if risk.ambiguity and not risk.ambiguity.signature.has_one_member
    ]


def with_values(root: ex.Expr, value_of: Callable[[ex.Expr], Floats | ex.Expr | None]) -> ex.Expr:
    """With a constant for each node that `value_of` knows, and for whatever then uses nothing.

    It may also give another expression, which is treated alike.
    """
    done: dict[ex.Expr, ex.Expr] = {}

    def visit(node: ex.Expr) -> ex.Expr:
        if node not in done:
            result, value, terms = node, value_of(node), None
            if isinstance(value, ex.Expr):
                result, value = visit(value), None
            elif value is None and (args := tuple(map(visit, node.args))) != node.args:
                result = replace(node, args=args)
                if not result.uses:
                    evaluate = Evaluator()
                    value, terms = evaluate(result), evaluate.terms(result).reshape(node.dims)
            if value is not None:
                value = np.reshape(value, node.dims)
                result = replace(constant(value, node.span, folded_provenance(result)), terms=terms)
            done[node] = result
        return done[node]

    return visit(root)


def at_decisions(root: ex.Expr, decisions: Mapping[str, Floats]) -> ex.Expr:
    return with_values(root, lambda node: decisions.get(node.name) if isinstance(node, ex.Decision) else None)


def entries_of(risk: ex.Risk, positions: ArrayLike) -> ex.Risk:
    """The risk of the entries at those flat positions."""
    args = tuple(take(arg, positions) for arg in risk.args)
    return replace(risk, shape=np.shape(positions), args=args)


def indicator(operand: ex.Expr, term: ex.RiskTerm) -> ex.Expr:
    """1 where the event of a probability holds, and 0 elsewhere."""
    entries = operand if operand.shape else make(ex.Stack, [operand])
    return make(ex.Apply, [entries], atom=STEP, parameter=float(term.strict))


def measured(risk: ex.Risk) -> list[tuple[ex.RiskTerm, ex.Expr]]:
    """The terms and their operands, without the price of the distance."""
    pairs = zip(risk.terms, risk.args, strict=True)
    return [(term, operand) for term, operand in pairs if term.measure is not ex.Measure.DISTANCE]


def price_of(risk: ex.Risk) -> ex.Expr | None:
    """What the adversary pays for each unit of distance, if its set has a price."""
    return risk.args[-1] if risk.terms[-1].measure is ex.Measure.DISTANCE else None


def highest_mean(risk: ex.Risk, loss: ex.Expr) -> ex.Risk:
    """The supremum of E[loss] over the risk's set. It keeps the level, which says how little mass matters."""
    terms, args = [ex.RiskTerm(1.0, ex.Measure.MEAN, max(term.level for term in risk.terms))], [loss]
    if (price := price_of(risk)) is not None:
        terms, args = [*terms, ex.RiskTerm(-1.0, ex.Measure.DISTANCE)], [*args, price]
    return replace(risk, terms=tuple(terms), args=tuple(args), direction=1)


def integrand(risk: ex.Risk) -> ex.Expr:
    """The f with direction * risk = sup E[f], once minimised over the thresholds of its terms.

    If the set has a price, the supremum is of E[f] less the price of the distance.
    """
    parts = []
    for term, operand in measured(risk):
        if term.measure is ex.Measure.CVAR:
            assert term.threshold is not None
            excess = plus([operand, times(-1, term.threshold)], risk.span)
            both = make(ex.Stack, [excess, constant(0, risk.span)], operand.span)
            tail = make(ex.Extreme, [both], sign=1)
            operand = plus([term.threshold, times(1 / (1 - term.level), tail)], risk.span)
        elif term.measure is ex.Measure.PROBABILITY:
            operand = indicator(operand, term)
        elif term.measure is ex.Measure.ENTROPIC:
            assert term.threshold is not None
            tilt = make(ex.Apply, [plus([operand, times(-1, term.threshold)], risk.span)], atom=EXP)
            operand = plus([term.threshold, tilt, constant(-1, risk.span)], risk.span)
        elif term.measure in SPREADS:
            operand = _spread(risk, term, operand)
        parts.append(times(term.weight * (risk.direction or 1), operand))
    return plus(parts, risk.span)


def _spread(risk: ex.Risk, term: ex.RiskTerm, operand: ex.Expr) -> ex.Expr:
    """Var is the least mean of (X - t)^2, and Std that of (s + (X - t)^2 / s) / 2.

    A term without thresholds gets those that are best for the samples.
    """

    def plain(measure: ex.Measure) -> ex.Expr:
        return replace(risk, terms=(ex.RiskTerm(1.0, measure),), args=(operand,), ambiguity=None, direction=0)

    error = operand
    if term.measure is not ex.Measure.ROOT_MEAN_SQUARE:
        error = plus([operand, times(-1, term.threshold or plain(ex.Measure.MEAN))], risk.span)
    if term.measure is ex.Measure.VARIANCE:
        return make(ex.Apply, [error], atom=SQUARE)
    scale = term.scale or plain(term.measure)
    quotient = make(ex.Apply, [make(ex.Stack, [error, times(-1, scale)])], atom=QUOTIENT)
    return times(0.5, plus([scale, quotient], risk.span))


def with_thresholds(
    term: ex.RiskTerm, ambiguity: Ambiguity | None, new: Callable[[], ex.Decision]
) -> ex.RiskTerm:
    """A spread needs them only where the weights shift. Elsewhere it has a closed form."""
    if term.measure in (ex.Measure.CVAR, ex.Measure.ENTROPIC):
        return replace(term, threshold=new())
    if term.measure not in SPREADS or ambiguity is None or not ambiguity.signature.shifts_weight:
        return term
    threshold = None if term.measure is ex.Measure.ROOT_MEAN_SQUARE else new()
    return replace(term, threshold=threshold, scale=None if term.measure is ex.Measure.VARIANCE else new())


def has_spread(risk: ex.Risk) -> bool:
    return any(term.measure in SPREADS for term in risk.terms)


def means_and_spreads(risk: ex.Risk) -> tuple[ex.Expr, list[tuple[ex.RiskTerm, ex.Expr]]]:
    """Splits direction * risk into the integrand of its other terms, and its spreads with their operands."""
    rest: list[ex.Expr] = [constant(0, risk.span)]
    spreads = []
    for term, operand in measured(risk):
        if term.measure in SPREADS:
            spreads.append((replace(term, weight=term.weight * (risk.direction or 1)), operand))
        else:
            rest.append(integrand(replace(risk, terms=(term,), args=(operand,))))
    return plus(rest, risk.span), spreads


def same(a: ex.Expr, b: ex.Expr) -> bool:
    """Whether both are the same operations on the same values, wherever they were written."""
    seen: set[tuple[ex.Expr, ex.Expr]] = set()
    pending = [(a, b)]
    while pending:
        a, b = pending.pop()
        if a is not b and (a, b) not in seen:
            if not _same_operation(a, b):
                return False
            seen.add((a, b))
            pending += zip(a.args, b.args, strict=True)
    return True


def _same_operation(a: ex.Expr, b: ex.Expr) -> bool:
    if type(a) is not type(b) or a.shape != b.shape or len(a.args) != len(b.args):
        return False
    if isinstance(a, ex.Risk) and isinstance(b, ex.Risk):  # each worst case has an adversary of its own
        ours, theirs = ([(t.measure, t.weight, t.level, t.strict) for t in risk.terms] for risk in (a, b))
        return a.ambiguity is None and b.ambiguity is None and ours == theirs
    own = (
        field.name
        for field in fields(a)
        if field.name not in ("shape", "span", "args", "axes", "bounds", "provenance")
    )
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in own)
