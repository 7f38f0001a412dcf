"""One method for each rule of the grammar, from its children to its node."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from lark import Transformer

from drodsl.base.diagnostics import Span
from drodsl.base.frozen import frozen
from drodsl.language.syntax import tree
from drodsl.language.syntax.tree import Node, Word

_Chain = TypeVar("_Chain", bound=tree.Chain)
_ROW_ENTRY = re.compile(r"[^][,\s]+")


@frozen()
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


def _lookups(children: list[Any]) -> tuple[tree.Lookup, ...]:
    return tuple(child for child in children if isinstance(child, tree.Lookup))


def _pattern(parts: tuple[Node, ...]) -> tuple[Node, ...]:
    first = tree.ungrouped(parts[0])
    return first.entries if len(parts) == 1 and isinstance(first, tree.Tuple) else parts


class Rules(Transformer[Any, Any]):
    def _definition(self, c: list[Any]) -> Node:
        return tree.Definition(_span(c), c[0], c[1], c[-1], _entries(c))

    index_set = let = ambiguity = report = marginals = _definition

    def param(self, c: list[Any]) -> Node:
        value = next((child for child in _nodes(c) if isinstance(child, Node)), None)
        return tree.Param(_span(c), c[0], c[1], _entries(c), value, _lookups(c))

    def lookup(self, c: list[Any]) -> Node:
        return tree.Lookup(_span(c), c[0], _nodes(c))

    def predictor(self, c: list[Any]) -> Node:
        return tree.Definition(_span(c), c[0], c[1], self.name(c[3:]))

    def data(self, c: list[Any]) -> Node:
        return tree.Data(_span(c), c[0], c[1], self.string(c[5:] or c[3:]), _nodes(c))

    def selection(self, c: list[Any]) -> Node:
        at = 4 if isinstance(c[2], _Bracketed) else 3  # of the table's name
        excepting = all(child.excepting for child in c[at:] if isinstance(child, _Bracketed))
        table, columns = self.name(c[at:]), _entries(c[at:])
        return tree.Selection(_span(c), c[0], c[1], table, columns, excepting, _entries(c[:at]), _lookups(c))

    def encoded(self, c: list[Any]) -> Node:
        at = 4 if isinstance(c[2], _Bracketed) else 3  # of the function's name
        inner = self.selection([*c[:at], *c[at + 2 :]])
        assert isinstance(inner, tree.Selection)
        return replace(inner, encoding=self.name(c[at:]))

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

    dimensions = header = block

    def dimension(self, c: list[Any]) -> Node:
        if isinstance(c[0], tree.Membership):
            return tree.Clause(_span(c), _pattern((c[0].element,)), c[0].among, tuple(c[2:]))
        return tree.Clause(_span(c), (), c[0], tuple(c[2:]))

    def clause(self, c: list[Any]) -> Node:
        at = next(k for k, child in enumerate(c) if isinstance(child, Word) and child.text == "in")
        return tree.Clause(_span(c), _pattern(_nodes(c[:at])), c[at + 1], _nodes(c[at + 2 :]))

    def generator(self, c: list[Any]) -> Node:
        return tree.Generator(_span(c), c[0], tuple(c[1:]))

    def parameters(self, c: list[Any]) -> _Bracketed:
        return _Bracketed(_span(c), tuple(c[1:-1:2]))

    def attribute(self, c: list[Any]) -> Node:
        return tree.Attribute(_span(c), c[0], c[1] if len(c) > 1 else None)

    def sees(self, c: list[Any]) -> Node:
        return tree.Sees(_span(c), c[0], None, _nodes(c))

    def item(self, c: list[Any]) -> Node:
        return tree.Item(_span(c), c[0] if isinstance(c[0], Word) else None, _entries(c), c[-1])

    def argument(self, c: list[Any]) -> tree.Argument:
        return tree.Argument(_span(c), c[0] if len(c) > 1 else None, c[-1])

    def comparison(self, c: list[Any]) -> Node:
        return _chain(tree.Comparison, c)

    def sum(self, c: list[Any]) -> Node:
        return _chain(tree.Sum, c)

    def product(self, c: list[Any]) -> Node:
        return _chain(tree.Product, c)

    def membership(self, c: list[Any]) -> Node:
        member = tree.Membership(_span(c), c[0], c[-1])
        return member if len(c) == 3 else tree.Denial(member.span, member)

    def conjunction(self, c: list[Any]) -> Node:
        return _chain(tree.Logic, c)

    disjunction = conjunction

    def denied(self, c: list[Any]) -> Node:
        return tree.Denial(_span(c), c[1])

    def conditional(self, c: list[Any]) -> Node:
        return tree.Conditional(_span(c), *c[::2])

    def range(self, c: list[Any]) -> Node:
        return tree.Range(_span(c), c[0], c[2])

    def tupled(self, c: list[Any]) -> Node:
        return tree.Tuple(_span(c), _nodes(c))

    def excepting(self, c: list[Any]) -> Node:
        return tree.Excepting(_span(c), c[0], _nodes(c[1:]))

    def sign(self, c: list[Any]) -> Node:
        return (tree.Negation if c[0].text == "-" else tree.Group)(_span(c), c[1])

    def raised(self, c: list[Any]) -> Node:
        return tree.Power(_span(c), c[0], c[2])

    def extremum(self, c: list[Any]) -> Node:
        return tree.Extremum(_span(c), c[0], self.name(c[2:]), c[4])

    def call(self, c: list[Any]) -> Node:
        arguments = [self.argument([a]) if isinstance(a, tree.Generator) else a for a in c[2:-1:2]]
        return tree.Call(_span(c), c[0], tuple(arguments))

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
