"""When the adversary can erase the labels, the best classifier is exactly zero.

Let each label be flipped with probability 1/2. If the objective is unchanged by negating the
decisions and the label together, its value under that distribution is convex and even, and so least
at zero. If the loss is constant there, no other distribution does worse.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from drodsl.compile.set_registry import kind_of
from drodsl.data.distribution import Distribution
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import Trend
from drodsl.ir.rewrite import at_decisions, nodes, worst_cases
from drodsl.program.solver import Status
from drodsl.solve.conflicts import feasible_point
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.verify.decisions import Checker

_EVEN, _ODD = frozenset({1}), frozenset({-1})


def zero_model(instance: Instance, request: Request) -> Outcome | None:
    model = instance.model
    if model.objective is None or not (risks := worst_cases([model.objective.expression])):
        return None
    reasons = [kind_of(r.ambiguity.kind).erases_labels(r.ambiguity.options) for r in risks if r.ambiguity]
    if not all(reasons) or not _is_least_at_zero(model.objective.expression, risks):
        return None
    names = {node.name for node in nodes([model.objective.expression]) if isinstance(node, ex.Decision)}
    silenced = [variable for variable in model.variables if variable.name in names]
    if not silenced or any(
        np.any(v.lower is not None and v.lower > 0) or np.any(v.upper is not None and v.upper < 0)
        for v in silenced
    ):
        return None
    zeros = {variable.name: np.zeros(variable.dims) for variable in silenced}
    rest = replace(
        model,
        variables=tuple(variable for variable in model.variables if variable.name not in names),
        constraints=tuple(replace(c, violation=at_decisions(c.violation, zeros)) for c in model.constraints),
    )
    others = feasible_point(replace(instance, model=rest), request)
    if others.status is not Status.OPTIMAL or others.decisions is None:
        return None
    decisions = {**zeros, **others.decisions}
    value = Checker(instance, decisions, lambda case: float(case.samples.weights @ case.losses())).cost()
    message = f"the best model is exactly zero and predicts nothing: {reasons[0]}"
    return Outcome(
        Status.OPTIMAL, "none", (message,), decisions, value, value, 0.0, is_proved=True, is_zero_model=True
    )


def coin_flips(samples: Samples) -> Distribution:
    rows = np.repeat(np.flatnonzero(samples.weights), 2)
    return Distribution(samples.weights[rows] / 2, rows, labels=np.arange(rows.size) % 2)


def _is_least_at_zero(objective: ex.Expr, risks: list[ex.Risk]) -> bool:
    @cache
    def parities(node: ex.Expr) -> frozenset[int]:
        """The signs s with node(-decisions, -label) = s node(decisions, label)."""
        inner = [parities(arg) for arg in node.args]
        match node:
            case ex.Constant():
                return _EVEN if np.any(node.value) else _EVEN | _ODD
            case ex.Decision() | ex.Label(shape=()):
                return _ODD
            case ex.Label():
                return frozenset()
            case ex.Multiply() | ex.MatMul():
                return frozenset(a * b for a in inner[0] for b in inner[1])
            case ex.Add() | ex.Stack() | ex.Sum() | ex.Take():
                return frozenset.intersection(*inner)
            case ex.Apply() if node.atom.trend is Trend.WITH_SIZE:
                return _EVEN if inner[0] else frozenset()
            case ex.Risk() if node.ambiguity is None or any(
                t.measure is not ex.Measure.MEAN for t in node.terms
            ):
                return frozenset()
        return _EVEN.intersection(*inner)

    @cache
    def vanishes(node: ex.Expr) -> bool:
        if isinstance(node, ex.Multiply | ex.MatMul):
            return any(map(vanishes, node.args))
        is_linear = isinstance(node, ex.Add | ex.Stack | ex.Sum | ex.Take)
        return isinstance(node, ex.Decision) or (is_linear and all(map(vanishes, node.args)))

    @cache
    def settles(node: ex.Expr) -> bool:
        """Whether no sample matters once the decisions are zero."""
        return (
            not node.uses & ex.Uses.SAMPLE
            or vanishes(node)
            or (bool(node.args) and all(map(settles, node.args)))
        )

    operands = [operand for risk in risks for operand in risk.args]
    has_label = any(ex.Uses.LABEL in operand.uses for operand in operands)
    return has_label and 1 in parities(objective) and all(map(settles, operands))
