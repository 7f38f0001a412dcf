"""Which axes of a model are paired entry by entry, and so must list the same things in the same order."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.ir import expressions as ex

Axis: TypeAlias = tuple[Hashable, int]  # an expression or a declaration, and the number of the axis


class Listed(NamedTuple):
    """Names that the model itself gives to the entries of an axis."""

    what: str  # for messages
    names: Sequence[str]


def axis_of(node: ex.Expr, number: int) -> Axis:
    """All mentions of a decision share their axes."""
    return (node.name if isinstance(node, ex.Decision) else node), number


def outcome_of(table: str) -> Axis:
    """Of all the random values of a table, joined in order of declaration."""
    return ("outcome", table), 0


def classes_of(table: str) -> Axis:
    return ("classes", table), 0


def components_of(random: str) -> Axis:
    """Of a random value that is declared with `~`."""
    return ("components", random), 0


class Pairings:
    """The checker reports each operation here before it folds the constants, whose axes count too."""

    def __init__(self) -> None:
        self.declared: dict[str, ex.Expr] = {}
        self.listed: list[tuple[Axis, Listed]] = []
        self.lists: list[ex.Stack] = []  # of single numbers, such as `[bonds, gold]`
        self.parts: list[tuple[Axis, Axis, Ints]] = []  # an axis that holds these positions of another
        self._parents: dict[Axis, Axis] = {}

    def group(self, axis: Axis) -> Axis:
        """The one axis that stands for all those paired with this one."""
        path = []
        while axis in self._parents:
            path.append(axis)
            axis = self._parents[axis]
        self._parents.update(dict.fromkeys(path, axis))
        return axis

    def wholes(self) -> dict[Axis, list[tuple[Axis, Ints]]]:
        """For each group, the other groups that it holds some positions of."""
        found = defaultdict(list)
        for part, whole, positions in self.parts:
            if self.group(part) != self.group(whole):
                found[self.group(part)].append((self.group(whole), positions))
        return found

    def join(self, one: Axis, other: Axis) -> None:
        if (one := self.group(one)) != (other := self.group(other)):
            self._parents[other] = one

    def pair(self, one: ex.Expr, other: ex.Expr) -> None:
        """As broadcasting does, from the last axis."""
        for back in range(1, 1 + min(len(one.shape), len(other.shape))):
            if one.shape[-back] == other.shape[-back]:
                self.join(axis_of(one, len(one.shape) - back), axis_of(other, len(other.shape) - back))

    def add(self, node: ex.Expr) -> None:
        match node:
            case ex.MatMul(args=(left, right)):
                self.join(axis_of(left, len(left.shape) - 1), axis_of(right, 0))
                if len(left.shape) == 2:
                    self.join(axis_of(node, 0), axis_of(left, 0))
                if len(right.shape) == 2:
                    self.join(axis_of(node, len(node.shape) - 1), axis_of(right, 1))
            case ex.Take(args=(base,), index=np.ndarray() as index):
                for number, (origin, positions) in moving_axes(base.dims, index).items():
                    if np.array_equal(positions, np.arange(base.dims[origin])):
                        self.join(axis_of(node, number), axis_of(base, origin))
                    else:
                        self.parts.append((axis_of(node, number), axis_of(base, origin), positions))
            case ex.Stack(shape=(_,)):
                self.lists.append(node)
            case ex.Verdict(args=(potentials, label)):
                self.pair(potentials, label)
            case ex.Add() | ex.Multiply() | ex.Stack() | ex.Sum() | ex.Extreme() | ex.Apply() | ex.Risk():
                for arg in node.args:
                    self.pair(node, arg)


def moving_axes(dims: tuple[int, ...], index: Ints) -> dict[int, tuple[int, Ints]]:
    """For each axis of a Take that moves with one axis of its argument alone: that, and the positions."""
    found: dict[int, tuple[int, Ints]] = {}
    if not dims or not index.size:
        return found
    coordinates = np.unravel_index(index, dims)
    for k, length in enumerate(index.shape):
        lines = [np.moveaxis(each, k, 0).reshape(length, -1) for each in coordinates]
        moving = [
            j for j, line in enumerate(lines) if (line != line[:1]).any() or len(dims) == index.ndim == 1
        ]
        if len(moving) == 1 and ((line := lines[moving[0]]) == line[:, :1]).all():
            found[k] = moving[0], line[:, 0]
    return found
