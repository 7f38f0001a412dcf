"""Formulas as trees: what every format prints, and what the tests evaluate."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeAlias


class Kind(Enum):
    """What a symbol is, and what its value holds. With the subscript i, that has a first axis over blocks."""

    VARIABLE = auto()  # its slots
    COLUMN = auto()  # its features
    CONSTANT = auto()  # an array or a Table
    CLASS = auto()  # a number for each block
    WEIGHT = auto()
    SAMPLES = auto()  # the blocks
    NAME = auto()  # an index, a set or an abbreviation


@dataclass(frozen=True, eq=False)
class Symbol:
    kind: Kind
    letters: str  # the user's name for it, or the letters that it would like, separated by spaces
    about: str = ""
    value: Any = None
    is_users: bool = False
    identity: Hashable = None  # symbols that share one are the same thing, and are printed alike

    @property
    def key(self) -> Hashable:
        return self.letters if self.is_users else self.identity or self


@dataclass(frozen=True)
class Op:
    """One of the forms in `notation.FORMS`, or a sum, product or subscript."""

    name: str
    args: tuple[Node, ...]


Node: TypeAlias = Symbol | Op | float | str  # a string is upright text
Sentence: TypeAlias = Sequence[Node]  # here a string is prose

SAMPLE, CASE = Symbol(Kind.NAME, "i n"), Symbol(Kind.NAME, "j m")


@dataclass(frozen=True)
class Line:
    lead: str
    formulas: Sequence[Node]
    scope: Sequence[Node] = ()
    name: str = ""


def named(name: str, about: str = "", value: object = None) -> Symbol:
    """Something of the model, under the user's name."""
    return Symbol(Kind.NAME, name, about, value, is_users=True)


def op(name: str, *args: Node) -> Op:
    return Op(name, args)


def is_op(node: Node | None, name: str) -> bool:
    return isinstance(node, Op) and node.name == name


def at(node: Node, *subscripts: Node) -> Node:
    if isinstance(node, Op) and node.name == "at" and all(map(_is_one_position, node.args[1:])):
        return op("at", *node.args, *subscripts)
    return op("at", node, *subscripts) if subscripts else node


def _is_one_position(subscript: Node) -> bool:
    return isinstance(subscript, float) or subscript in (SAMPLE, CASE) or is_op(subscript, "at")


def span(start: int, stop: int) -> Op:
    return op("range", float(start), float(stop))


def transposed(node: Node) -> Node:
    return node.args[0] if isinstance(node, Op) and node.name == "transposed" else op("transposed", node)


def product(*factors: Node) -> Node:
    """All but one of the factors are numbers."""
    flat = [x for f in factors for x in (f.args if isinstance(f, Op) and f.name == "times" else [f])]
    kept = [factor for factor in flat if factor != 1.0]
    return op("times", *kept) if len(kept) > 1 else kept[0] if kept else 1.0


def parts(roots: Iterable[Node]) -> Iterator[Node]:
    """The nodes at and below these, in reading order, with repeats."""
    for node in roots:
        yield node
        if isinstance(node, Op):
            yield from parts(node.args)


def symbols(roots: Iterable[Node]) -> Iterator[Symbol]:
    return (node for node in parts(roots) if isinstance(node, Symbol))


@dataclass(frozen=True)
class Term:
    """sign * factors * body, where the factors are numbers."""

    sign: int = 1
    factors: tuple[Node, ...] = ()
    body: Node | None = None
    is_wide: bool = False  # the body has all the entries of its row; otherwise one number stands for each
    rank: int = 0  # positive if the term holds a variable
    is_plain: bool = False  # a multiple of one variable

    def __neg__(self) -> Term:
        return replace(self, sign=-self.sign)

    @property
    def unsigned(self) -> Node:
        return product(*self.factors, 1.0 if self.body is None else self.body)


def collected(terms: Iterable[Term]) -> list[Term]:
    """The terms with common matrices and factors taken out, as in A (W x + b) and y (w . x + b)."""

    def matrix(term: Term) -> object:
        body = term.body
        return (
            term.is_wide and isinstance(body, Op) and body.name == "matrix" and (term.factors, body.args[0])
        )

    def factors(term: Term) -> object:
        return term.body is not None and term.factors

    return _merged(_merged(terms, matrix, _applied_once), factors, _bracketed)


def _merged(
    terms: Iterable[Term], key: Callable[[Term], object], join: Callable[[list[Term]], Term]
) -> list[Term]:
    """Joins the terms that have the same key. One with a false key stays by itself."""
    groups: dict[object, list[Term]] = {}
    for position, term in enumerate(terms):
        groups.setdefault(key(term) or position, []).append(term)
    return [group[0] if len(group) == 1 else join(group) for group in groups.values()]


def _applied_once(group: list[Term]) -> Term:
    first, bodies = group[0], [(term.sign, term.body.args) for term in group if isinstance(term.body, Op)]
    inner = total(Term(first.sign * sign, (), args[1]) for sign, args in bodies)
    return replace(first, body=op("matrix", bodies[0][1][0], inner))


def _bracketed(group: list[Term]) -> Term:
    sign = group[0].sign
    inner = total(Term(sign * term.sign, (), term.body) for term in group)
    return Term(sign, group[0].factors, inner, any(term.is_wide for term in group))


def total(terms: Iterable[Term]) -> Node:
    addends = collected(terms)
    if lead := next((k for k, term in enumerate(addends) if term.sign > 0), 0):
        addends.insert(0, addends.pop(lead))
    signed = [term.unsigned if term.sign > 0 else op("minus", term.unsigned) for term in addends]
    return op("sum", *signed) if len(signed) > 1 else signed[0] if signed else 0.0


def vector(terms: list[Term], size: int) -> Node:
    """The total, where a number may not stand for a vector."""
    if size == 1 or any(term.is_wide for term in terms):
        return total(terms)
    return product(total(terms), op("ones", float(size)))
