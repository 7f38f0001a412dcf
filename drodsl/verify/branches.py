"""A convex function of the random values as numbers, found by pushing weights back through it."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import LOGSUMEXP
from drodsl.ir.evaluate import Evaluator


@dataclass(frozen=True, eq=False)
class Curve:
    """weight * atom(u). `rising` is u and `falling` is -u, each only if it is convex."""

    weight: Floats
    node: ex.Apply
    rising: Branching | None
    falling: Branching | None


class Maximum(NamedTuple):
    name: Hashable  # the same for multiples of one function
    options: list[Branching]


@dataclass(eq=False)
class Branching:
    """value + slope . (x - x_i) + the largest option of each maximum + the curves, with samples last."""

    value: Floats
    slope: Floats
    maxima: list[Maximum] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)

    @property
    def is_affine(self) -> bool:
        return not (self.maxima or self.curves)

    def pieces(self) -> Iterator[tuple[Floats, Floats]]:
        """(value, slope) of each affine piece.

        A maximum that recurs, as the loss does in E + CVaR, is largest in the same option each time.
        """
        stack: list[tuple[Floats, Floats, list[Maximum], dict[Hashable, int]]]
        stack = [(self.value, self.slope, self.maxima, {})]
        while stack:
            value, slope, pending, chosen = stack.pop()
            if not pending:
                yield value, slope
                continue
            (name, options), *rest = pending
            for k in [chosen[name]] if name in chosen else reversed(range(len(options))):
                option = options[k]
                stack.append(
                    (value + option.value, slope + option.slope, option.maxima + rest, chosen | {name: k})
                )

    def slope_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest slope of any piece, by coordinate."""
        low = high = self.slope
        for _, options in self.maxima:
            lows, highs = zip(*(option.slope_range() for option in options), strict=True)
            low, high = low + reduce(np.minimum, lows), high + reduce(np.maximum, highs)
        return low, high


class Differentiator:
    """Makes Branchings. With `far`, a smooth atom counts as its asymptotes, so only the slopes are right.

    If the random values enter through `products` alone, the evaluator knows those, and has zeros for them.
    """

    def __init__(self, evaluate: Evaluator, far: bool = False, products: Container[ex.Expr] = ()) -> None:
        self.evaluate, self.far, self.width = evaluate, far, evaluate.outcomes.random.shape[1]
        self.products = products
        self._numbers: dict[Hashable, int] = {}

    def __call__(self, node: ex.Expr, weight: Floats | None = None) -> Branching:
        """The Branching of the sum of weight * node."""
        result = Branching(np.zeros(1), np.zeros((self.width, 1)))
        self._push(node, np.ones(1) if weight is None else weight, result)
        return result

    def _push(self, node: ex.Expr, weight: Floats, into: Branching) -> None:
        """`weight` has the node's shape, or one that the node broadcasts to, and a last axis."""
        if self.far and ex.Uses.RANDOM not in node.uses:
            return
        weight = _summed_to(weight, node.dims)
        if not np.count_nonzero(weight):
            return
        if ex.Uses.RANDOM not in node.uses or isinstance(node, ex.Random):
            self._leaf(node, weight, into)
            return
        match node:
            case ex.Add():
                for arg in node.args:
                    self._push(arg, weight, into)
            case ex.Stack():
                for arg, part in zip(node.args, weight, strict=True):
                    self._push(arg, part, into)
            case ex.Sum():
                self._push(node.args[0], np.broadcast_to(weight, (node.args[0].dims[0], *weight.shape)), into)
            case ex.Take():
                spread = np.zeros((math.prod(node.args[0].dims), weight.shape[-1]))
                np.add.at(spread, np.asarray(node.index).ravel(), weight.reshape(-1, weight.shape[-1]))
                self._push(node.args[0], spread.reshape(*node.args[0].dims, -1), into)
            case ex.Scatter():
                self._push(node.args[0], weight.reshape(-1, weight.shape[-1])[np.asarray(node.index)], into)
            case ex.Multiply():
                moving, fixed = node.args if ex.Uses.RANDOM in node.args[0].uses else node.args[::-1]
                self._push(moving, weight * self.evaluate(fixed), into)
            case ex.MatMul():
                if node in self.products:
                    self._add_value(node, weight, into)
                self._push_product(node.args[0], node.args[1], weight, into)
            case ex.Extreme() | ex.Apply():
                self._push_atom(node, weight, into)

    def _leaf(self, node: ex.Expr, weight: Floats, into: Branching) -> None:
        if isinstance(node, ex.Random):
            flat = weight.reshape(-1, weight.shape[-1])
            slope = np.zeros((self.width, flat.shape[1]))
            slope[node.start : node.start + len(flat)] = flat
            into.slope = into.slope + slope
            if self.far or self.products:
                return
            if flat.shape[1] == 1:
                into.value = into.value + np.asarray(self.evaluate.outcomes.random @ slope[:, 0])
                return
        self._add_value(node, weight, into)

    def _add_value(self, node: ex.Expr, weight: Floats, into: Branching) -> None:
        flat = weight.reshape(-1, weight.shape[-1])
        terms = flat * self.evaluate(node).reshape(len(flat), -1)
        into.value = into.value + (terms[0] if len(terms) == 1 else terms.sum(axis=0))

    def _push_product(self, left: ex.Expr, right: ex.Expr, weight: Floats, into: Branching) -> None:
        inner = right.dims[0]
        rows, columns = math.prod(left.dims) // inner, math.prod(right.dims) // inner
        weight = weight.reshape(rows, columns, -1)
        if ex.Uses.RANDOM in left.uses:
            pulled = np.einsum("ij...,kj...->ik...", weight, self.evaluate(right).reshape(inner, columns, -1))
            self._push(left, pulled.reshape(*left.dims, -1), into)
        else:
            pulled = np.einsum("ij...,ik...->kj...", weight, self.evaluate(left).reshape(rows, inner, -1))
            self._push(right, pulled.reshape(*right.dims, -1), into)

    def _push_atom(self, node: ex.Extreme | ex.Apply, weight: Floats, into: Branching) -> None:
        argument, flat = node.args[0], weight.reshape(-1, weight.shape[-1])

        def entry(position: int, factor: Floats) -> Branching:
            single = np.zeros((math.prod(argument.dims), factor.size))
            single[position] = factor
            return self(argument, single.reshape(*argument.dims, -1))

        for k in np.flatnonzero(flat.any(axis=1)).tolist():
            # A minimum has a negative weight, and so is a maximum too.
            if isinstance(node, ex.Extreme) or (self.far and node.atom is LOGSUMEXP):
                options = [entry(j * len(flat) + k, flat[k]) for j in range(argument.dims[0])]
                into.maxima.append(Maximum((self._number(node), k), options))
                continue
            trend = node.side
            if node.atom.is_piecewise or self.far:
                assert node.atom.asymptotes is not None
                slopes = [
                    slope if slope * trend >= 0 else 0.0 for slope in node.atom.asymptotes(node.parameter)
                ]
                options = [entry(k, slope * flat[k]) for slope in slopes]
                into.maxima.append(Maximum((self._number(node), k), options))
            else:
                sides = [entry(k, np.full(1, float(side))) if side * trend >= 0 else None for side in (1, -1)]
                into.curves.append(Curve(flat[k], node, *sides))

    def _number(self, node: ex.Expr) -> int:
        """The same for expressions that are written alike."""
        if node not in self._numbers:
            parts = [getattr(node, name) for name in _attributes(cast(Hashable, type(node)))]
            plain = [part.tobytes() if isinstance(part, np.ndarray) else part for part in parts]
            form: tuple[object, ...] = (type(node), *plain, *map(self._number, node.args))
            self._numbers[node] = self._numbers.setdefault(form, len(self._numbers))
        return self._numbers[node]


@cache
def _attributes(kind: Any) -> list[str]:
    return [part.name for part in fields(kind) if part.name not in ("span", "args")]


def _summed_to(weight: Floats, shape: tuple[int, ...]) -> Floats:
    """Undoes a broadcast."""
    if weight.shape[:-1] == shape:
        return weight
    weight = weight.sum(axis=tuple(range(weight.ndim - 1 - len(shape))))
    result: Floats = weight.sum(axis=tuple(k for k, size in enumerate(shape) if size == 1), keepdims=True)
    return result
