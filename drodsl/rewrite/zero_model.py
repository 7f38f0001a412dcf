"""When the adversary can erase the labels, the best classifier is exactly zero.

Let each label be flipped with probability 1/2. If the objective is unchanged by negating the
decisions and the label together, its value under that distribution is convex and even, and so least
at zero. If the loss is constant there, no other distribution does worse.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import Trend
from drodsl.ir.model import Model, Variable
from drodsl.ir.rewrite import at_decisions, nodes, optimised, worst_cases
from drodsl.program.solver import Status
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer
from drodsl.solve.conflicts import feasible_point
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker

_EVEN, _ODD = frozenset({1}), frozenset({-1})


@dataclass(frozen=True, eq=False)
class ZeroModel(Rewrite):
    """Tries zero first. The model stays as it is, since the user may still change it or write it out."""

    reason: str

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        objective = instance.model.objective
        if generic or objective is None or not (risks := worst_cases([objective.expression])):
            return False
        if not all(map(_erases_labels, risks)) or not _is_least_at_zero(objective.expression, risks):
            return False
        zeroed = _in_objective(instance.model)
        return bool(zeroed) and not any(
            np.any(v.lower is not None and v.lower > 0) or np.any(v.upper is not None and v.upper < 0)
            for v in zeroed
        )

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        return cls(instance, _erases_labels(worst_cases(optimised(instance.model))[0]) or "")

    def shortcut(self, request: Request) -> Outcome | None:
        """Zero is optimal if the other decisions can then meet the constraints."""
        model = self.instance.model
        zeros = {variable.name: np.zeros(variable.dims) for variable in _in_objective(model)}
        rest = replace(
            model,
            variables=tuple(variable for variable in model.variables if variable.name not in zeros),
            constraints=tuple(
                replace(c, violation=at_decisions(c.violation, zeros)) for c in model.constraints
            ),
        )
        others = feasible_point(replace(self.instance, model=rest), request)
        if others.status is not Status.OPTIMAL or others.decisions is None:
            return None
        decisions = {**zeros, **others.decisions}
        value = Checker(self.instance, decisions, Case.mean_loss).cost()
        message = f"the best model is exactly zero and predicts nothing: {self.reason}"
        return Outcome(
            Status.OPTIMAL,
            "none",
            (message,),
            decisions,
            value,
            value,
            0.0,
            is_proved=True,
            is_zero_model=True,
        )

    def invert(self, answer: Answer, run: Run) -> Answer:
        return replace(answer, radius_price=0.0) if run.outcome.is_zero_model else answer


def _erases_labels(risk: ex.Risk) -> str | None:
    assert risk.ambiguity is not None
    return kind_of(risk.ambiguity.kind).erases_labels(risk.ambiguity.typed)


def _in_objective(model: Model) -> list[Variable]:
    assert model.objective is not None
    names = {node.name for node in nodes([model.objective.expression]) if isinstance(node, ex.Decision)}
    return [variable for variable in model.variables if variable.name in names]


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
            case ex.Add() | ex.Stack() | ex.Sum() | ex.Take() | ex.Scatter():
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
        is_linear = isinstance(node, ex.Add | ex.Stack | ex.Sum | ex.Take | ex.Scatter)
        return isinstance(node, ex.Decision) or (is_linear and all(map(vanishes, node.args)))

    @cache
    def is_constant_at_zero(node: ex.Expr) -> bool:
        """Whether no sample matters once the decisions are zero."""
        return (
            not node.uses & ex.Uses.SAMPLE
            or vanishes(node)
            or (bool(node.args) and all(map(is_constant_at_zero, node.args)))
        )

    operands = [operand for risk in risks for operand in risk.args]
    has_label = any(ex.Uses.LABEL in operand.uses for operand in operands)
    return has_label and 1 in parities(objective) and all(map(is_constant_at_zero, operands))
