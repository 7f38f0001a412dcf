"""What expressions mean, on numbers.

A value has its expression's shape and one more axis at the end, over the samples. That axis has
length 1 for whatever does not vary.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import TypeGuard

import numpy as np

from drodsl.arrays import Floats, Ints, Matrix, dense
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import STEP, step


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Rows of one table. Any field may hold a single row that stands for all."""

    random: Matrix
    given: Floats = field(default_factory=lambda: np.empty((1, 0)))
    labels: Ints = field(default_factory=lambda: np.zeros(1, dtype=np.intp))


def _no_risk(risk: ex.Risk) -> Floats:
    raise AssertionError("this evaluator takes no risk measures")


class Evaluator:
    def __init__(
        self,
        decisions: Mapping[str, Floats] | None = None,
        outcomes: Outcomes | None = None,
        risk: Callable[[ex.Risk], Floats] = _no_risk,
        known: Mapping[ex.Expr, Floats] | None = None,
    ) -> None:
        self.decisions, self.risk = decisions or {}, risk
        self.outcomes = outcomes or Outcomes(np.empty((1, 0)))
        self._known = dict(known or {})

    def __call__(self, node: ex.Expr) -> Floats:
        if node not in self._known:
            with np.errstate(all="ignore"):  # callers check that results are finite
                self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: ex.Expr) -> Floats:
        shape = (*node.dims, -1)
        match node:
            case ex.Constant():
                return np.asarray(node.value)[..., None]
            case ex.Decision():
                return self.decisions[node.name].reshape(shape)
            case ex.Random():
                return dense(_columns(self.outcomes.random, node)).T.reshape(shape)
            case ex.Given():
                return dense(_columns(self.outcomes.given, node)).T.reshape(shape)
            case ex.Label(shape=()):
                return 2.0 * self.outcomes.labels - 1
            case ex.Label():
                return np.equal.outer(np.arange(shape[0]), self.outcomes.labels).astype(float)
            case ex.Risk():
                return self.risk(node).reshape(shape)
            case ex.MatMul():
                return self._matmul(*node.args).reshape(shape)
        values = [self(arg) for arg in node.args]
        result: Floats
        match node:
            case ex.Add():
                result = reduce(np.add, values)
            case ex.Multiply():
                result = values[0] * values[1]
            case ex.Take():
                result = values[0].reshape(-1, values[0].shape[-1])[np.asarray(node.index)]
            case ex.Stack():
                full = (*node.dims[1:], max(value.shape[-1] for value in values))
                result = np.stack([np.broadcast_to(value, full) for value in values])
            case ex.Sum():
                result = values[0].sum(axis=0)
            case ex.Extreme():
                result = values[0].max(axis=0) if node.sign > 0 else values[0].min(axis=0)
            case ex.Apply() if node.atom is STEP:
                result = step(values[0], node.parameter, self._terms(node.args[0]))
            case ex.Apply():
                result = node.atom.value(values[0], node.parameter)
            case ex.Verdict() if node.criterion is not None:
                result = node.criterion.expected(*values)
            case _:
                raise AssertionError(node)
        return result

    def _terms(self, node: ex.Expr) -> Floats:
        """The value, with nothing cancelling in its outermost sums."""

        @cache
        def gross(part: ex.Expr) -> Floats:
            if not isinstance(part, ex.Add | ex.Stack | ex.Take | ex.Multiply):
                return np.abs(self(part))
            return Evaluator(known={arg: gross(arg) for arg in part.args})(part)

        return gross(node)

    def _is_stored(self, node: ex.Expr) -> TypeGuard[ex.Random]:
        return isinstance(node, ex.Random) and len(node.dims) == 1 and node not in self._known

    def _matmul(self, left: ex.Expr, right: ex.Expr) -> Floats:
        inner = right.dims[0]
        # Shared coefficients times the samples as they are stored, which keeps sparse data sparse.
        if self._is_stored(right) and not left.uses & ex.Uses.SAMPLE:
            return np.asarray(_columns(self.outcomes.random, right) @ self(left).reshape(-1, inner).T).T
        if self._is_stored(left) and not right.uses & ex.Uses.SAMPLE:
            return np.asarray(_columns(self.outcomes.random, left) @ self(right).reshape(inner, -1)).T
        a, b = self(left), self(right)
        a, b = a.reshape(-1, inner, a.shape[-1]), b.reshape(inner, -1, b.shape[-1])
        if a.shape[-1] == 1:
            return np.tensordot(a[..., 0], b, 1)
        result: Floats = np.einsum("ik...,kj...->ij...", a, b)
        return result


def _columns(matrix: Matrix, node: ex.Random | ex.Given) -> Matrix:
    width = math.prod(node.dims)
    return matrix if width == matrix.shape[1] else matrix[:, node.start : node.start + width]
