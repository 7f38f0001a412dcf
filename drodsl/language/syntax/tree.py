"""The syntax tree: what was written and where, with no meaning yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, dataclass_transform

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Source, Span

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True, eq_default=False)
def _node(cls: type[_Class]) -> type[_Class]:
    """Frozen for the type checker alone, since a frozen dataclass takes several times as long to make."""
    return dataclass(eq=False)(cls)


@_node
class Node:
    span: Span

    def walk(self) -> Iterator[Node]:
        """This node and all below it, without recursion."""
        pending: list[object] = [self]
        while pending:
            part = pending.pop()
            if isinstance(part, Node):
                yield part
                if not isinstance(part, Row):
                    pending += vars(part).values()
            elif isinstance(part, tuple):
                pending += part


@_node
class Word(Node):
    """A token: a sign, a keyword, or a name that is declared rather than used."""

    type: str
    text: str


@_node
class Name(Node):
    text: str


@_node
class Number(Node):
    value: float


@_node
class Row(Node):
    values: tuple[float, ...]


@_node
class String(Node):
    text: str


@_node
class Array(Node):
    entries: tuple[Node, ...]

    @cached_property
    def matrix(self) -> Floats | None:
        """Its numbers, if it is only rows of finite ones, equally long. Each check needs them."""
        rows = [entry.values for entry in self.entries if isinstance(entry, Row)]
        if len(rows) < len(self.entries) or len(set(map(len, rows))) != 1:
            return None
        matrix = np.array(rows)
        matrix.flags.writeable = False
        return matrix if np.isfinite(matrix).all() else None


@_node
class Group(Node):
    inner: Node


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


@_node
class Negation(Node):
    operand: Node


@_node
class Chain(Node):
    """operands[0] operators[0] operands[1] ..., flat however long it is."""

    operands: tuple[Node, ...]
    operators: tuple[Word, ...]


class Sum(Chain):
    pass


class Product(Chain):
    pass


class Comparison(Chain):
    pass


@_node
class Power(Node):
    base: Node
    exponent: Node


@_node
class Membership(Node):
    element: Node
    among: Node  # a set, a cone or a polytope


class Logic(Chain):
    """Conditions joined by `and` alone, or by `or` alone."""


@_node
class Denial(Node):
    condition: Node


@_node
class Conditional(Node):
    taken: Node
    condition: Node
    otherwise: Node


@_node
class Range(Node):
    first: Node
    last: Node


@_node
class Tuple(Node):
    entries: tuple[Node, ...]


@_node
class Clause(Node):
    """`pattern in source if conditions`. In a header, a set or a length may stand alone, with no pattern."""

    pattern: tuple[Node, ...]
    source: Node
    conditions: tuple[Node, ...]


@_node
class Generator(Node):
    element: Node
    clauses: tuple[Clause, ...]


@_node
class Argument(Node):
    keyword: Word | None
    value: Node


@_node
class Call(Node):
    function: Node
    arguments: tuple[Argument, ...]


@_node
class Slice(Node):
    parts: tuple[Node | None, ...]  # start, stop and step


@_node
class Index(Node):
    base: Node
    subscripts: tuple[Node, ...]


@_node
class Excepting(Node):
    base: Node
    columns: tuple[String, ...]


@_node
class Member(Node):
    base: Node
    name: Word


@_node
class Extremum(Node):
    keyword: Word  # worst, highest or lowest
    over: Name
    operand: Node


@_node
class Item(Node):
    name: Word | None
    dimensions: tuple[Clause, ...]
    body: Node


@_node
class Lookup(Node):
    word: Word  # by, per or default
    parts: tuple[Node, ...]  # columns, or the default


@_node
class Attribute(Node):
    word: Word  # >=, <=, integer, binary, affine or sees
    bound: Node | None


@_node
class Sees(Attribute):
    values: tuple[Node, ...]


@_node
class Statement(Node):
    keyword: Word


@_node
class Declaration(Statement):
    name: Word


@_node
class Definition(Declaration):
    """`set`, `let`, `ambiguity`, `report`, `predictor`, and `random` with `~`."""

    value: Node
    dimensions: tuple[Clause, ...] = ()


@_node
class Param(Declaration):
    dimensions: tuple[Clause, ...]
    value: Node | None
    lookups: tuple[Lookup, ...]


@_node
class Data(Declaration):
    path: String
    options: tuple[Argument, ...]


@_node
class Selection(Declaration):
    table: Name
    columns: tuple[String, ...]
    excepting: bool  # a bare table excepts nothing
    dimensions: tuple[Clause, ...]
    lookups: tuple[Lookup, ...]
    encoding: Name | None = None  # as in `onehot(t[a, b])`


@_node
class Shaped(Declaration):
    """`var`, `recourse`, and `random` without samples."""

    dimensions: tuple[Clause, ...]
    attributes: tuple[Attribute, ...]


@_node
class Function(Declaration):
    """`loss`, `norm` and `metric`."""

    parameters: tuple[Word, ...]
    body: Node


@_node
class Support(Declaration):
    items: tuple[Item, ...]


@_node
class Polytope(Declaration):
    point: Word
    length: Node
    items: tuple[Item, ...]


@_node
class Objective(Statement):
    value: Node


@_node
class Constraints(Statement):
    items: tuple[Item, ...]


@dataclass(frozen=True, eq=False)
class Tree:
    source: Source  # with plain line ends and no byte-order mark
    statements: tuple[Statement, ...]
