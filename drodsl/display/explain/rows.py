"""A program's rows as statements. Alike rows are written once, in whichever way is shortest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.display.explain.constants import Constants, Table
from drodsl.display.explain.layout import Group, Layout
from drodsl.display.explain.terms import Reader
from drodsl.display.explain.tree import (
    Node,
    Op,
    Term,
    is_op,
    op,
    parts,
    product,
    symbols,
    total,
    transposed,
    vector,
)
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Rows

_FEW = 3  # rows, families or parts of a vector that may be written one by one
# What a reader pays, against 1 for each sign or symbol.
_PRICE_OF_AXIS, _PRICE_OF_INDEX, _PRICE_OF_KRONECKER = 7, 7, 60
_PRICE_OF_LINE = {1: 4, 2: 30}  # by its cases: two read better written out


@dataclass(frozen=True, eq=False)
class Statement:
    """The relations hold for each sample i of the group, and each case j."""

    name: str
    relations: tuple[Op, ...]
    group: Group | None
    # Those it states, counted through all the families. The axes: block, case, entry, rows behind the entry.
    rows: Ints

    @property
    def cases(self) -> int:
        return int(self.rows.shape[1])


class Writer:
    def __init__(self, program: Program, layout: Layout, constants: Constants) -> None:
        self._program, self._layout, self._constants = program, layout, constants
        self._all = Affine.stack([Affine.constant([]), *(rows.terms for rows in program.rows)])

    def objective(self, sense: int) -> Node:
        reader = Reader(self._layout, self._constants, None, 1, 1)
        terms = sorted(reader.terms(self._program.objective), key=lambda term: not term.rank)
        return total(term if sense > 0 else -term for term in terms)

    def statements(self) -> Iterator[Statement]:
        """The program's statements, with those of the samples first."""
        families, layout = self._program.rows, self._layout
        starts = np.cumsum([0, *(rows.terms.size for rows in families)])
        for group in (*layout.groups, None):
            alike: dict[object, list[tuple[int, ...]]] = defaultdict(list)
            for across in zip(*(layout.rows[k] for k in (group.members if group else [None])), strict=True):
                rows = families[across[0]]
                used = np.unique(
                    layout.variable[np.concatenate([[0], *(families[k].terms.slot for k in across)])]
                )
                key = (rows.name, rows.cone, rows.dimension, rows.exponent, rows.terms.size, used.tobytes())
                alike[key].append(across)
            for each in alike.values():
                first = families[each[0][0]]
                if first.terms.size:
                    index = starts[np.array(each).T][..., None] + np.arange(first.terms.size)
                    yield from _Family(self._all, layout, self._constants, group, first).statements(index)


@dataclass(frozen=True)
class _Family:
    everything: Affine
    layout: Layout
    constants: Constants
    group: Group | None
    first: Rows

    def statements(self, index: Ints) -> list[Statement]:
        """The axes of `index`: block, family, row."""
        blocks, families, size = index.shape
        if not self.first.cone.is_linear:
            return self._shortest(index.reshape(blocks, -1, 1, self.first.dimension))
        if self.first.cone is Cone.NONNEGATIVE and size % 2 == 0:
            pairs = index.reshape(blocks, families, 2, -1).swapaxes(2, 3)
            if self._are_opposite(pairs):
                return self._shortest(pairs)
        kinds = self._kinds(index)
        return [
            s for k in dict.fromkeys(kinds.tolist()) for s in self._shortest(index[:, :, kinds == k, None])
        ]

    def _kinds(self, index: Ints) -> Ints:
        """Equal for the positions on the last axis whose rows hold the same variables."""
        terms = self.everything.take(index)
        used, owner = np.unique(self.layout.variable[terms.slot], return_inverse=True)
        holds = np.zeros((index.shape[-1], used.size + 1), dtype=bool)
        holds[terms.row % index.shape[-1], owner] = used[owner] > 0
        return np.unique(holds, axis=0, return_inverse=True)[1].ravel()

    def _halves(self, pairs: Ints) -> tuple[Affine, Affine]:
        """(t, u) of the rows t - u and t + u."""
        less, more = (self.everything.take(pairs[..., k]) for k in (0, 1))
        return (more + less) * 0.5, (more - less) * 0.5

    def _are_opposite(self, pairs: Ints) -> bool:
        t, u = self._halves(pairs)
        are_apart = (t + u).row.size == (t - u).row.size == t.row.size + u.row.size
        shared = np.intersect1d(self.layout.variable[t.slot], self.layout.variable[u.slot])
        is_whole = np.unique(t.row).size == t.size and u.slot.any()
        return bool(are_apart and is_whole and not (shared.any() and t.size > len(pairs)))

    def _shortest(self, index: Ints) -> list[Statement]:
        blocks, cases, size, depth = index.shape
        ways = [[self._statement(index)]]
        if size > 1:
            ways.append([self._statement(index.reshape(blocks, -1, 1, depth))])
        if cases > 1 and self.first.cone.is_linear:
            ways.append([self._statement(index.reshape(blocks, 1, -1, depth))])
        if 1 < cases <= _FEW:
            ways.append([s for j in range(cases) for s in self._shortest(index[:, [j]])])
        elif 1 < size <= _FEW:
            ways.append([self._statement(index[:, :, [r]]) for r in range(size)])

        def price(way: list[Statement]) -> int:
            lines = sum(_PRICE_OF_LINE.get(statement.cases, _PRICE_OF_INDEX) for statement in way)
            return lines + _price([relation for statement in way for relation in statement.relations])

        return min(ways, key=price)

    def _statement(self, index: Ints) -> Statement:
        if not self.first.cone.is_linear:
            return Statement(self.first.name, self._cone(index[:, :, 0]), self.group, index)
        blocks, cases, size, depth = index.shape
        if depth == 1:
            relation = _relation(self._terms(self.everything.take(index), cases, size), self.first.cone)
            return Statement(self.first.name, (relation,), self.group, index)
        t, u = self._halves(index)
        inside = vector(_upright(self._terms(u, cases, size)), size)
        firsts = np.arange(t.size) // size * size
        if size > 1 and not (t - t.take(firsts)).row.size:
            bound = total(self._terms(t.take(firsts[::size]), cases, 1))
            relation, index = op("<=", op("norm", inside, np.inf), bound), index.reshape(blocks, cases, 1, -1)
        else:
            relation = op("<=", op("abs", inside), total(self._terms(t, cases, size)))
        return Statement(self.first.name, (relation,), self.group, index)

    def _terms(self, expression: Affine, cases: int, size: int) -> list[Term]:
        return Reader(self.layout, self.constants, self.group, cases, size).terms(expression)

    def _vector(self, index: Ints, any_sign: bool = False, factor: float = 1.0) -> Node:
        def whole(part: Ints) -> Node:
            terms = self._terms(self.everything.take(part) * factor, *part.shape[1:])
            return vector(_upright(terms) if any_sign else terms, part.shape[2])

        ways, size = [whole(index)], index.shape[2]
        cuts = (
            [0, *(1 + np.flatnonzero(np.diff(self._kinds(index)))), size] if size > _FEW else range(size + 1)
        )
        if 1 < len(cuts) - 1 <= 2 * _FEW:
            ways.append(op("joined", *(whole(index[..., a:b]) for a, b in pairwise(cuts))))
        return min(ways, key=lambda way: _price([way]))

    def _matrix(self, index: Ints) -> Node:
        """A matrix with its last row and column apart, as a Schur complement has them."""
        side = math.isqrt(2 * index.shape[2])
        if side == 1:
            return op("call", "smat", self._vector(index))
        inner, corner = self._vector(index[..., :-side]), self._vector(index[..., -1:])
        border = self._vector(index[..., -side:-1], factor=math.sqrt(0.5))
        if side == 2:
            return op("blocks", inner, border, border, corner)
        return op("blocks", op("call", "smat", inner), border, transposed(border), corner)

    def _cone(self, index: Ints) -> tuple[Op, ...]:
        cone, size = self.first.cone, index.shape[2]
        if cone is Cone.SEMIDEFINITE:
            return (op("semidefinite", self._matrix(index)),)
        a, b = (self._vector(index[..., k : k + 1]) if k < size else 0.0 for k in (0, 1))

        def length(start: int) -> Node:
            u = self._vector(index[..., start:], any_sign=True) if start < size else 0.0
            return op("norm", u, 2.0) if size > start + 1 else op("abs", u)

        signs = tuple(op(">=", side, 0.0) for side in (a, b) if not isinstance(side, float))
        match cone:
            case Cone.SECOND_ORDER:
                return (op("<=", length(1), a),)
            case Cone.ROTATED:
                u = length(2)
                square = op("power", u.args[0] if isinstance(u, Op) and u.name == "abs" else u, 2.0)
                sides = sorted((a, b), key=lambda side: not isinstance(side, float))
                is_implied = isinstance(sides[0], float) and sides[0] > 0
                return op("<=", square, product(*sides)), *(() if is_implied else signs)
            case Cone.POWER:
                powers = ((a, self.first.exponent), (b, 1 - self.first.exponent))
                mean = product(*(op("power", side, power) for side, power in powers if side != 1.0))
                return op("<=", length(2), mean), *signs
            case Cone.EXPONENTIAL:
                grown = product(b, op("call", "exp", a if b == 1.0 else op("over", a, b)))
                sign = () if isinstance(b, float) else (op(">=", b, 0.0),)
                return op("<=", grown, self._vector(index[..., 2:])), *sign
            case Cone.SOFTPLUS:
                grown = op("call", "exp", self._vector(index[..., 1:]))
                grown = op("call", "sum", grown) if size > 2 else grown
                return (op("<=", op("call", "log", op("sum", 1.0, grown)), a),)
        return (op("in", self._vector(index), f"the {cone.value} cone"),)


def _upright(terms: list[Term]) -> list[Term]:
    return terms if any(term.sign > 0 for term in terms) else [-term for term in terms]


def _relation(terms: list[Term], cone: Cone) -> Op:
    """total >= 0 or == 0, with the newest variable that is bounded from below on a side of its own."""
    fixed, free = [t for t in terms if not t.rank], [t for t in terms if t.rank]
    subjects = [t for t in free if t.is_plain and t.sign > 0]
    if cone is Cone.NONNEGATIVE and subjects and len(free) > 1:
        subject = max(subjects, key=lambda term: term.rank)
        return op("<=", total(-t for t in terms if t is not subject), total([subject]))
    is_turned = not any(term.sign > 0 for term in free)
    left, right = ([-t for t in free], fixed) if is_turned else (free, [-t for t in fixed])
    return op("=" if cone is Cone.ZERO else "<=" if is_turned else ">=", total(left), total(right))


def _price(formulas: list[Op] | list[Node]) -> int:
    tables = {symbol.value for symbol in symbols(formulas) if isinstance(symbol.value, Table)}
    lengths = sum(_PRICE_OF_KRONECKER if is_op(node, "kronecker") else 1 for node in parts(formulas))
    return lengths + _PRICE_OF_AXIS * sum(len(table.shape) ** 2 for table in tables)
