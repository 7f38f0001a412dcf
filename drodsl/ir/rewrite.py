"""Walks over expressions, and the rewritings that keep their meaning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from drodsl.arrays import Floats
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import STEP
from drodsl.ir.build import constant, substitution, times
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Model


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


def optimised(model: Model) -> list[ex.Expr]:
    """The objective and the constraints."""
    objective = [model.objective.expression] if model.objective else []
    return objective + [constraint.excess for constraint in model.constraints]


def worst_cases(roots: Iterable[ex.Expr]) -> list[ex.Risk]:
    """The risks that range over a set with a choice in it."""
    risks = (node for node in nodes(roots) if isinstance(node, ex.Risk))
    return [risk for risk in risks if risk.ambiguity is not None and not risk.ambiguity.has_one_member]


def with_values(root: ex.Expr, value_of: Callable[[ex.Expr], Floats | ex.Expr | None]) -> ex.Expr:
    """With a constant for each node that `value_of` knows, and for whatever then uses nothing.

    It may also give another expression, which is treated alike.
    """
    done: dict[ex.Expr, ex.Expr] = {}

    def visit(node: ex.Expr) -> ex.Expr:
        if node not in done:
            result, value = node, value_of(node)
            if isinstance(value, ex.Expr):
                result, value = visit(value), None
            elif value is None and (args := tuple(map(visit, node.args))) != node.args:
                result = replace(node, args=args)
                value = None if result.uses else Evaluator()(result)
            if value is not None:
                result = ex.Constant(shape=node.shape, span=node.span, value=np.reshape(value, node.dims))
            done[node] = result
        return done[node]

    return visit(root)


def at_decisions(root: ex.Expr, decisions: Mapping[str, Floats]) -> ex.Expr:
    return with_values(root, lambda node: decisions.get(node.name) if isinstance(node, ex.Decision) else None)


def with_ties_in_reports(model: Model) -> Model:
    """A decision that is a solver's noise away from a sample's value counts as equal to it.

    Not beside a weak event that the solver must avoid: the decisions then keep a tiny distance on purpose.
    """

    def events(roots: Iterable[ex.Expr]) -> list[ex.Risk]:
        risks = (node for node in nodes(roots) if isinstance(node, ex.Risk) and ex.Uses.DECISION in node.uses)
        return [risk for risk in risks if risk.terms[0].measure is ex.Measure.PROBABILITY]

    if not all(risk.terms[0].strict for risk in events(optimised(model))):
        return model
    blurred: dict[ex.Expr, ex.Expr] = {
        risk: replace(risk, terms=tuple(replace(term, is_blurred=True) for term in risk.terms))
        for risk in events(model.reports.values())
    }
    if not blurred:
        return model
    visit = substitution(blurred.get)
    return replace(model, reports={name: visit(report) for name, report in model.reports.items()})


def indicator(operand: ex.Expr, term: ex.RiskTerm) -> ex.Expr:
    """Of an event. A value within round-off of 0, or a solver's tolerance where decisions enter, is 0."""
    is_blurred = term.is_blurred or (term.strict and ex.Uses.DECISION in operand.uses)
    slack = (1e-7 if is_blurred else 1e-13) * (1 if term.strict else -1)
    entries = operand if operand.shape else ex.Stack(shape=(1,), span=operand.span, args=(operand,))
    return ex.Apply(shape=(), span=operand.span, args=(entries,), atom=STEP, parameter=slack)


def integrand(risk: ex.Risk) -> ex.Expr:
    """The f with direction * risk = sup E[f], once minimised over the thresholds of its CVaR terms."""

    def total(*parts: ex.Expr) -> ex.Expr:
        return parts[0] if len(parts) == 1 else ex.Add(shape=risk.shape, span=risk.span, args=parts)

    parts = []
    for term, operand in zip(risk.terms, risk.args, strict=True):
        if term.measure is ex.Measure.CVAR:
            assert term.threshold is not None
            excess = total(operand, times(-1, term.threshold))
            both = ex.Stack(shape=(2,), span=operand.span, args=(excess, constant(0, risk.span)))
            tail = ex.Extreme(shape=(), span=operand.span, args=(both,), sign=1)
            operand = total(term.threshold, times(1 / (1 - term.level), tail))
        elif term.measure is ex.Measure.PROBABILITY:
            operand = indicator(operand, term)
        parts.append(times(term.weight * (risk.direction or 1), operand))
    return total(*parts)
