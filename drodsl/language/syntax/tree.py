"""The syntax tree: what was written and where, with no meaning yet."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Source, Span
from drodsl.base.frozen import frozen


@frozen()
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


@frozen()
class Word(Node):
    """A token: a sign, a keyword, or a name that is declared rather than used."""

    type: str
    text: str


@frozen()
class Name(Node):
    text: str


@frozen()
class Number(Node):
    value: float


@frozen()
class Row(Node):
    values: tuple[float, ...]


@frozen()
class String(Node):
    text: str


@frozen()
class Array(Node):
    entries: tuple[Node, ...]

    @cached_property
    def matrix(self) -> Floats | None:
        """The array's numbers, if it is only rows of finite ones, equally long. Each check needs them."""
        rows = [entry.values for entry in self.entries if isinstance(entry, Row)]
        if len(rows) < len(self.entries) or len(set(map(len, rows))) != 1:
            return None
        matrix = np.array(rows)
        matrix.flags.writeable = False
        return matrix if np.isfinite(matrix).all() else None


@frozen()
class Group(Node):
    inner: Node


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


@frozen()
class Negation(Node):
    operand: Node


@frozen()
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


@frozen()
class Power(Node):
    base: Node
    exponent: Node


@frozen()
class Membership(Node):
    element: Node
    among: Node  # a set, a cone or a polytope


class Logic(Chain):
    """Conditions joined by `and` alone, or by `or` alone."""


@frozen()
class Denial(Node):
    condition: Node


@frozen()
class Conditional(Node):
    taken: Node
    condition: Node
    otherwise: Node


@frozen()
class Range(Node):
    first: Node
    last: Node


@frozen()
class Tuple(Node):
    entries: tuple[Node, ...]


@frozen()
class Clause(Node):
    """`pattern in source if conditions`. In a header, a set or a length may stand alone, with no pattern."""

    pattern: tuple[Node, ...]
    source: Node
    conditions: tuple[Node, ...]


@frozen()
class Generator(Node):
    element: Node
    clauses: tuple[Clause, ...]


@frozen()
class Argument(Node):
    keyword: Word | None
    value: Node


@frozen()
class Call(Node):
    function: Node
    arguments: tuple[Argument, ...]


@frozen()
class Slice(Node):
    parts: tuple[Node | None, ...]  # start, stop and step


@frozen()
class Index(Node):
    base: Node
    subscripts: tuple[Node, ...]


@frozen()
class Excepting(Node):
    base: Node
    columns: tuple[String, ...]


@frozen()
class Member(Node):
    base: Node
    name: Word


@frozen()
class Extremum(Node):
    keyword: Word  # worst, highest or lowest
    over: Name
    operand: Node


@frozen()
class Item(Node):
    name: Word | None
    dimensions: tuple[Clause, ...]
    body: Node


@frozen()
class Lookup(Node):
    word: Word  # by, per or default
    parts: tuple[Node, ...]  # columns, or the default


@frozen()
class Attribute(Node):
    word: Word  # >=, <=, integer, binary, affine or sees
    bound: Node | None


@frozen()
class Sees(Attribute):
    values: tuple[Node, ...]


@frozen()
class Statement(Node):
    keyword: Word


@frozen()
class Declaration(Statement):
    name: Word


@frozen()
class Definition(Declaration):
    """`set`, `let`, `ambiguity`, `report`, `predictor`, and `random` with `~`."""

    value: Node
    dimensions: tuple[Clause, ...] = ()


@frozen()
class Param(Declaration):
    dimensions: tuple[Clause, ...]
    value: Node | None
    lookups: tuple[Lookup, ...]


@frozen()
class Data(Declaration):
    path: String
    options: tuple[Argument, ...]


@frozen()
class Selection(Declaration):
    table: Name
    columns: tuple[String, ...]
    excepting: bool  # a bare table excepts nothing
    dimensions: tuple[Clause, ...]
    lookups: tuple[Lookup, ...]
    encoding: Name | None = None  # as in `onehot(t[a, b])`


@frozen()
class Shaped(Declaration):
    """`var`, `recourse`, and `random` without samples."""

    dimensions: tuple[Clause, ...]
    attributes: tuple[Attribute, ...]


@frozen()
class Function(Declaration):
    """`loss`, `norm` and `metric`."""

    parameters: tuple[Word, ...]
    body: Node


@frozen()
class Support(Declaration):
    items: tuple[Item, ...]


@frozen()
class Polytope(Declaration):
    point: Word
    length: Node
    items: tuple[Item, ...]


@frozen()
class Objective(Statement):
    value: Node


@frozen()
class Constraints(Statement):
    items: tuple[Item, ...]


@frozen()
class Tree:
    source: Source  # with plain line ends and no byte-order mark
    statements: tuple[Statement, ...]
