"""One method for each rule of the grammar, from its children to its node."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

from lark import Transformer

from drodsl.base.diagnostics import Span
from drodsl.language.syntax import tree
from drodsl.language.syntax.tree import Node, Word

_Chain = TypeVar("_Chain", bound=tree.Chain)
_ROW_ENTRY = re.compile(r"[^][,\s]+")


@dataclass(frozen=True)
class _Bracketed:
    span: Span
    entries: tuple[Any, ...]
    excepting: bool = False


def _span(children: list[Any]) -> Span:
    first: Span = children[0].span
    return Span(first.source, first.start, children[-1].span.stop) if len(children) > 1 else first


def _nodes(children: list[Any]) -> tuple[Any, ...]:
    return tuple(child for child in children if not isinstance(child, Word))


def _chain(kind: type[_Chain], children: list[Any]) -> _Chain:
    return kind(_span(children), tuple(children[::2]), tuple(children[1::2]))


def _entries(children: list[Any]) -> tuple[Any, ...]:
    return next((child.entries for child in children if isinstance(child, _Bracketed)), ())


class Rules(Transformer[Any, Any]):
    def _definition(self, c: list[Any]) -> Node:
        return tree.Definition(_span(c), c[0], c[1], c[3])

    param = let = ambiguity = report = marginals = _definition

    def predictor(self, c: list[Any]) -> Node:
        return tree.Definition(_span(c), c[0], c[1], self.name(c[3:]))

    def data(self, c: list[Any]) -> Node:
        return tree.Data(_span(c), c[0], c[1], self.string(c[5:] or c[3:]), _nodes(c))

    def selection(self, c: list[Any]) -> Node:
        excepting = len(c) == 4 or c[4].excepting
        return tree.Selection(_span(c), c[0], c[1], self.name(c[3:]), _entries(c), excepting)

    def variable(self, c: list[Any]) -> Node:
        attributes = tuple(child for child in c if isinstance(child, tree.Attribute))
        return tree.Shaped(_span(c), c[0], c[1], _entries(c), attributes)

    unsampled = variable

    def function(self, c: list[Any]) -> Node:
        return tree.Function(_span(c), c[0], c[1], _entries(c), c[-1])

    def support(self, c: list[Any]) -> Node:
        return tree.Support(_span(c), c[0], c[1], _entries(c))

    def polytope(self, c: list[Any]) -> Node:
        return tree.Polytope(_span(c), c[0], c[1], c[3], c[5], _entries(c))

    def objective(self, c: list[Any]) -> Node:
        return tree.Objective(_span(c), c[0], c[1])

    def constraints(self, c: list[Any]) -> Node:
        return tree.Constraints(_span(c), c[0], _entries(c))

    def columns(self, c: list[Any]) -> _Bracketed:
        if len(c) == 1:  # many columns named by numbers, such as years, were scanned as one word
            span = c[0].span
            names = _ROW_ENTRY.finditer(span.source.text, span.start, span.stop)
            return _Bracketed(span, tuple(tree.String(Span(span.source, *m.span()), m[0]) for m in names))
        return _Bracketed(_span(c), _nodes(c), excepting=isinstance(c[1], Word))

    def column(self, c: list[Any]) -> Node:
        return self.string(c) if c[0].type == "STRING" else tree.String(c[0].span, c[0].span.text)

    def block(self, c: list[Any]) -> _Bracketed:
        return _Bracketed(_span(c), _nodes(c))

    dimensions = block

    def parameters(self, c: list[Any]) -> _Bracketed:
        return _Bracketed(_span(c), tuple(c[1:-1:2]))

    def attribute(self, c: list[Any]) -> Node:
        return tree.Attribute(_span(c), c[0], c[1] if len(c) > 1 else None)

    def item(self, c: list[Any]) -> Node:
        return tree.Item(_span(c), c[0] if len(c) > 1 else None, c[-1])

    def argument(self, c: list[Any]) -> Node:
        return tree.Argument(_span(c), c[0] if len(c) > 1 else None, c[-1])

    def comparison(self, c: list[Any]) -> Node:
        return _chain(tree.Comparison, c)

    def sum(self, c: list[Any]) -> Node:
        return _chain(tree.Sum, c)

    def product(self, c: list[Any]) -> Node:
        return _chain(tree.Product, c)

    def membership(self, c: list[Any]) -> Node:
        return tree.Membership(_span(c), c[0], c[2])

    def sign(self, c: list[Any]) -> Node:
        return (tree.Negation if c[0].text == "-" else tree.Group)(_span(c), c[1])

    def raised(self, c: list[Any]) -> Node:
        return tree.Power(_span(c), c[0], c[2])

    def extremum(self, c: list[Any]) -> Node:
        return tree.Extremum(_span(c), c[0], self.name(c[2:]), c[4])

    def call(self, c: list[Any]) -> Node:
        return tree.Call(_span(c), c[0], tuple(c[2:-1:2]))

    def index(self, c: list[Any]) -> Node:
        return tree.Index(_span(c), c[0], tuple(c[2:-1:2]))

    def member(self, c: list[Any]) -> Node:
        return tree.Member(_span(c), c[0], c[2])

    def slice(self, c: list[Any]) -> Node:
        parts: list[Node | None] = [None, None, None]
        colons = 0
        for child in c:
            if isinstance(child, Word):
                colons += 1
            else:
                parts[colons] = child
        return tree.Slice(_span(c), tuple(parts))

    def name(self, c: list[Any]) -> tree.Name:
        return tree.Name(c[0].span, c[0].text)

    def number(self, c: list[Any]) -> Node:
        return tree.Number(c[0].span, float(c[0].text))

    def row(self, c: list[Any]) -> Node:
        return tree.Row(c[0].span, tuple(map(float, c[0].text[1:-1].replace(",", " ").split())))

    def string(self, c: list[Any]) -> tree.String:
        return tree.String(c[0].span, c[0].text[1:-1])

    def group(self, c: list[Any]) -> Node:
        return tree.Group(_span(c), c[1])

    def array(self, c: list[Any]) -> Node:
        return tree.Array(_span(c), tuple(c[1:-1:2]))
