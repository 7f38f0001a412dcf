"""Names for the entries of decisions, from their sets, or else the columns and classes that they meet.

Each axis of an expression gets one token for each position: a positive one stands for a position of a
decision, a negative one for a name, and 0 for neither. Axes that an operation lines up are paired, and
names then spread along the pairs.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.ir import expressions as ex
from drodsl.ir.axes import links
from drodsl.ir.model import AxisLabels, Labels, Model
from drodsl.ir.named import is_named
from drodsl.ir.rewrite import in_both_stages

_Axes: TypeAlias = list[Ints]


def decision_labels(model: Model) -> Labels:
    """For each axis of each decision and report, a name for every position, or None if none is known.

    Pass the model as written: once compiled, a mean such as E[r] is a constant that names nothing.
    """
    tokens = _Tokens(model)
    for expression in in_both_stages(model):
        tokens.of(expression)
    axes = {**tokens.decisions, **{name: tokens.of(value) for name, value in model.reports.items()}}
    names = tokens.spread()
    labels = {name: tuple(tokens.spelt(axis, names) for axis in each) for name, each in axes.items()}
    declared = {v.name: v.axes for v in model.all_variables}
    for name, sets in (declared | {name: value.axes for name, value in model.reports.items()}).items():
        if any(map(is_named, sets)):
            labels[name] = tuple(axis.texts if is_named(axis) else None for axis in sets)
    return labels


def entry_index(axes: Sequence[AxisLabels], place: Sequence[np.intp]) -> str:
    """What stands between the brackets of one entry."""
    return ", ".join(axis[k] if axis else str(k) for axis, k in zip(axes, place, strict=True))


def _blank(dims: Iterable[int]) -> _Axes:
    return [np.zeros(length, dtype=np.intp) for length in dims]


class _Tokens:
    def __init__(self, model: Model) -> None:
        self._labels, self._count = model.labels, 1
        self._names: list[str] = []
        self._pairs: list[tuple[Ints, Ints]] = []
        self._known: dict[ex.Expr, _Axes] = {}
        self.decisions = {
            variable.name: [self._fresh(int(length)) for length in variable.shape]
            for variable in model.all_variables
        }

    def _fresh(self, length: int) -> Ints:
        self._count += length
        return np.arange(self._count - length, self._count)

    def _named(self, names: Iterable[object]) -> Ints:
        first = len(self._names)
        self._names += map(str, names)
        return -1 - np.arange(first, len(self._names))

    def of(self, node: ex.Expr) -> _Axes:
        if node not in self._known:
            self._known[node] = self._linked(node) if node.args else self._declared(node, node.dims)
        return self._known[node]

    def _declared(self, leaf: ex.Expr, dims: tuple[int, ...]) -> _Axes:
        if isinstance(leaf, ex.Decision):
            return self.decisions.get(leaf.name, _blank(dims))
        axes = self._labels.get(leaf.name, ()) if isinstance(leaf, ex.Random | ex.Given | ex.Label) else ()
        if tuple(len(axis or ()) for axis in axes) != dims:
            return _blank(dims)
        return [self._named(axis or ()) for axis in axes]

    def _linked(self, node: ex.Expr) -> _Axes:
        if (
            isinstance(node, ex.Take)
            and node.shape == (1,)
            and isinstance(node.args[0], ex.Random | ex.Given)
            and not node.args[0].shape
        ):
            return self._declared(node.args[0], (1,))  # a single column, as a vector
        result = _blank(node.dims)
        for arg in node.args:
            self.of(arg)
        for one, number, other, other_number, positions in links(node):
            ours, theirs = (result if one is node else self.of(one))[number], self.of(other)[other_number]
            theirs = theirs if positions is None else theirs[positions]
            self._pairs.append((ours, theirs))
            if one is node:
                result[number] = np.where((ours == 0) | ((ours > 0) & (theirs < 0)), theirs, ours)
        if isinstance(node, ex.Verdict):
            self._pairs.append((self.decisions[node.predictor][1][-1:], self._named(["intercept"])))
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
