"""Names for the entries of decisions, from the data columns and classes that they meet in the model.

Each axis of an expression gets one token for each position: a positive one stands for a position of a
decision, a negative one for a name, and 0 for neither. Axes that an operation lines up are paired, and
names then spread along the pairs.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.axes import moving_axes
from drodsl.ir.rewrite import optimised

AxisLabels: TypeAlias = tuple[str, ...] | None
Labels: TypeAlias = Mapping[str, tuple[AxisLabels, ...]]
_Axes: TypeAlias = list[Ints]


def decision_labels(instance: Instance) -> Labels:
    """For each axis of each decision and report, a name for every position, or None if none is known.

    The instance is the model as written: once compiled, a mean such as E[r] is a constant that names nothing.
    """
    model, tokens = instance.model, _Tokens(instance)
    later = (
        [constraint.violation for constraint in model.second_stage.constraints] if model.second_stage else []
    )
    for expression in [*optimised(model), *later]:
        tokens.of(expression)
    axes = {**tokens.decisions, **{name: tokens.of(value) for name, value in model.reports.items()}}
    names = tokens.spread()
    return {name: tuple(tokens.spelt(axis, names) for axis in each) for name, each in axes.items()}


def entry_index(axes: Sequence[AxisLabels], place: Sequence[np.intp]) -> str:
    """What stands between the brackets of one entry."""
    return ", ".join(axis[k] if axis else str(k) for axis, k in zip(axes, place, strict=True))


def _blank(dims: Iterable[int]) -> _Axes:
    return [np.zeros(length, dtype=np.intp) for length in dims]


class _Tokens:
    def __init__(self, instance: Instance) -> None:
        self._instance, self._count = instance, 1
        self._names: list[str] = []
        self._pairs: list[tuple[Ints, Ints]] = []
        self._known: dict[ex.Expr, _Axes] = {}
        later = instance.model.second_stage
        self.decisions = {
            variable.name: [self._fresh(int(length)) for length in variable.shape]
            for variable in (*instance.model.variables, *(later.variables if later else ()))
        }

    def _fresh(self, length: int) -> Ints:
        self._count += length
        return np.arange(self._count - length, self._count)

    def _named(self, names: Iterable[object]) -> Ints:
        first = len(self._names)
        self._names += map(str, names)
        return -1 - np.arange(first, len(self._names))

    def _columns(self, node: ex.Random | ex.Given, count: int) -> Ints:
        samples = self._instance.tables[node.table]
        names = samples.random_columns if isinstance(node, ex.Random) else samples.given_columns
        return self._named(names[node.start : node.start + count])

    def of(self, node: ex.Expr) -> _Axes:
        if node not in self._known:
            self._known[node] = self._compute(node, [self.of(arg) for arg in node.args])
        return self._known[node]

    def _compute(self, node: ex.Expr, args: list[_Axes]) -> _Axes:
        match node:
            case ex.Decision():
                return self.decisions.get(node.name, _blank(node.dims))
            case ex.Random() | ex.Given() if len(node.dims) == 1 and node.table in self._instance.tables:
                return [self._columns(node, node.dims[0])]
            case ex.Random() if (known := self._instance.model.marginals.get(node.name)) and known.is_named:
                return [self._named(known.marginals.names)]
            case ex.Label() if node.dims and (label := self._instance.tables[node.table].label):
                return [self._named(label.names)]
            case ex.Take(args=(ex.Random(shape=()) | ex.Given(shape=()) as one,), shape=(1,)) if one.table:
                return [self._columns(one, 1)]
            case ex.Verdict():
                intercept = self.decisions[node.predictor][1][-1:]
                self._pairs += [(args[0][0], args[1][0]), (intercept, self._named(["intercept"]))]
            case ex.Add() | ex.Multiply():
                return self._broadcast(node.dims, args)
            case ex.Stack():
                return [*_blank(node.dims[:1]), *self._broadcast(node.dims[1:], args)]
            case ex.MatMul():
                self._pairs.append((args[0][-1], args[1][0]))
                return [*args[0][:-1], *args[1][1:]]
            case ex.Take():
                return _taken(args[0], node.args[0].dims, np.asarray(node.index))
            case ex.Sum() | ex.Extreme() | ex.Apply() | ex.Risk() if node.dims:
                return args[0][-len(node.dims) :]
        return _blank(node.dims)

    def _broadcast(self, dims: tuple[int, ...], args: list[_Axes]) -> _Axes:
        result = _blank(dims)
        for axes in args:
            for position in range(-len(axes), 0):
                ours, theirs = result[position], axes[position]
                if ours.size == theirs.size:
                    self._pairs.append((ours, theirs))
                    result[position] = np.where((ours == 0) | ((ours > 0) & (theirs < 0)), theirs, ours)
        return result

    def spread(self) -> Ints:
        """The name that each position of a decision ends up with: the nearest, and of those the first."""
        names = np.zeros(self._count, dtype=np.intp)
        # Each round reaches one decision further, so a decision paired with itself cannot go on for long.
        for _ in self.decisions:
            before = names.copy()
            for pair in self._pairs:
                for target, source in (pair, pair[::-1]):
                    is_open = (target > 0) & (names[np.maximum(target, 0)] == 0)
                    names[target[is_open]] = _resolved(source, before)[is_open]
            if np.array_equal(names, before):
                break
        return names

    def spelt(self, axis: Ints, names: Ints) -> AxisLabels:
        resolved = _resolved(axis, names)
        known = resolved[resolved < 0]
        if not known.size or np.unique(known).size < known.size:  # one name for two positions tells nothing
            return None
        return tuple(
            self._names[-1 - token] if token else str(k) for k, token in enumerate(resolved.tolist())
        )


def _resolved(tokens: Ints, names: Ints) -> Ints:
    return np.where(tokens > 0, names[np.maximum(tokens, 0)], tokens)


def _taken(axes: _Axes, dims: tuple[int, ...], index: Ints) -> _Axes:
    """An axis of the result inherits the one axis of the argument that moves with it alone."""
    result = _blank(index.shape)
    for k, (origin, positions) in moving_axes(dims, index).items():
        result[k] = axes[origin][positions]
    return result
