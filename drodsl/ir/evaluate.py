"""What expressions mean, on numbers.

A value has its expression's shape and one more axis at the end, over the samples. That axis has
length 1 for whatever does not vary.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cached_property, reduce

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense, magnitudes
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import TIE
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import STEP


@frozen()
class Outcomes:
    """Rows of one table. Any field may hold a single row that stands for all."""

    random: Matrix
    given: Floats = field(default_factory=lambda: np.empty((1, 0)))
    labels: Ints = field(default_factory=lambda: np.zeros(1, dtype=np.intp))


_NO_OUTCOMES = Outcomes(np.empty((1, 0)))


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
        self.outcomes = outcomes or _NO_OUTCOMES
        self._known = dict(known or {})

    def __call__(self, node: ex.Expr) -> Floats:
        if node not in self._known:
            with np.errstate(all="ignore"):  # callers check that results are finite
                return self._inner(node)
        return self._known[node]

    def _inner(self, node: ex.Expr) -> Floats:
        """The same during a call, when NumPy is quiet already."""
        if node not in self._known:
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
        values = list(map(self._inner, node.args))
        result: Floats
        match node:
            case ex.Add():
                result = reduce(np.add, values)
            case ex.Multiply():
                result = values[0] * values[1]
            case ex.Take():
                result = values[0].reshape(-1, values[0].shape[-1])[np.asarray(node.index)]
            case ex.Scatter():
                result = np.asarray(node.matrix @ values[0].reshape(-1, values[0].shape[-1])).reshape(shape)
            case ex.AtSample():
                result = values[0][..., values[1].astype(np.intp), 0]
            case ex.Stack():
                result = np.empty((*node.dims, max(value.shape[-1] for value in values)))
                for k, value in enumerate(values):
                    result[k] = value
            case ex.Sum():
                result = values[0].sum(axis=0)
            case ex.Extreme():
                result = values[0].max(axis=0) if node.sign > 0 else values[0].min(axis=0)
            case ex.Apply() if node.atom is STEP:
                result = STEP.value(self.margins(node.args[0]), node.parameter)
            case ex.Apply():
                result = node.atom.value(values[0], node.parameter)
            case ex.Verdict() if node.criterion is not None:
                result = node.criterion.expected(*values)
            case _:
                raise AssertionError(node)
        return result

    @cached_property
    def terms(self) -> Evaluator:
        """The size of what is added up to each value, at each sample."""
        return _Terms(self)

    def margins(self, node: ex.Expr) -> Floats:
        """The value, with exactly 0 for a tie."""
        values = self(node)
        return np.where(np.abs(values) <= TIE * np.nan_to_num(self.terms(node), posinf=0), 0.0, values)

    def _matmul(self, left: ex.Expr, right: ex.Expr) -> Floats:
        inner = right.dims[0]
        # Shared coefficients times the samples as they are stored, which keeps sparse data sparse.
        if (found := stored_factor(left, right)) and not any(part in self._known for part in found):
            side, random = found
            shared = self._inner(left if side is right else right)
            by_column = shared.reshape(-1, inner).T if side is right else shared.reshape(inner, -1)
            for scalar in (arg for arg in side.args if arg is not random):
                by_column = by_column * self._inner(scalar)
            return np.asarray(_columns(self.outcomes.random, random) @ by_column).T
        a, b = self._inner(left), self._inner(right)
        a, b = a.reshape(-1, inner, a.shape[-1]), b.reshape(inner, -1, b.shape[-1])
        if a.shape[-1] == 1:
            return np.tensordot(a[..., 0], b, 1)
        result: Floats = np.einsum("ik...,kj...->ij...", a, b)
        return result


class _Terms(Evaluator):
    """Evaluates with nothing cancelling."""

    def __init__(self, plain: Evaluator) -> None:
        super().__init__(outcomes=Outcomes(magnitudes(plain.outcomes.random)))
        self._plain = plain

    def _compute(self, node: ex.Expr) -> Floats:
        plain = self._plain
        match node:
            case ex.Constant() if node.terms is not None:
                return node.terms[..., None]
            case ex.Add() | ex.Multiply() | ex.Take() | ex.AtSample() | ex.Stack():
                return super()._compute(node)
            case ex.Sum() | ex.MatMul():  # a long sum is rounded many times
                return super()._compute(node) * max(node.args[-1].dims[0] / 8, 1)
            case ex.Scatter():
                return super()._compute(node) * np.maximum(node.counts / 8, 1).reshape(*node.dims, 1)
            case ex.Extreme():  # an entry that does not decide it may be a far bound
                return np.asarray(np.where(plain(node.args[0]) == plain(node), self(node.args[0]), 0).max(0))
            case ex.Apply():
                nudged = node.atom.value(plain(node.args[0]) + TIE * self(node.args[0]), node.parameter)
                return np.asarray(np.maximum(np.abs(plain(node)), np.abs(nudged - plain(node)) / TIE))
        return np.abs(plain(node))


def stored_factor(left: ex.Expr, right: ex.Expr) -> tuple[ex.Expr, ex.Random] | None:
    """Where shared coefficients multiply a random vector or a constant multiple of it: that side, and it."""
    for side, other in ((right, left), (left, right)):
        factors = side.args if isinstance(side, ex.Multiply) else (side,)
        rest = [factor for factor in factors if not (isinstance(factor, ex.Constant) and not factor.dims)]
        if (
            len(rest) == len(side.dims) == 1
            and isinstance(rest[0], ex.Random)
            and not other.uses & ex.Uses.SAMPLE
        ):
            return side, rest[0]
    return None


def _columns(matrix: Matrix, node: ex.Random | ex.Given) -> Matrix:
    width = math.prod(node.dims)
    return matrix if width == matrix.shape[1] else matrix[:, node.start : node.start + width]
