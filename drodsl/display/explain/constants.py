"""Numbers and arrays to symbols: a param's name where one follows that param, and otherwise a letter.

Each value here is complex: the real part is the number, and the imaginary part is what it becomes when
the params are nudged. So the 1 of a hinge is not mistaken for a label cost that happens to be 1.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drodsl.base.arrays import Floats, Ints
from drodsl.display.explain.tree import Kind, Node, Symbol, Term, at, op

Pairs: TypeAlias = NDArray[Any]

_LISTED = 24  # entries; a larger array is only described
_LETTERS = ("a c d e f h", "A B C D F G H M")


def paired(values: ArrayLike, nudged: ArrayLike) -> Pairs:
    pairs = np.array(values, dtype=complex)
    pairs.imag = nudged
    return pairs


def same(left: ArrayLike, right: ArrayLike) -> bool:
    """But for round-off."""
    return bool(np.allclose(left, right, rtol=1e-12, atol=0))


def size_in_words(shape: tuple[int, ...]) -> str:
    noun = " entry" if shape == (1,) else " entries"
    return " by ".join(f"{length:,}" for length in shape) + noun if shape else "a number"


@dataclass(frozen=True, eq=False)
class Table:
    """A sparse array of any number of axes."""

    shape: tuple[int, ...]
    places: Ints  # in the flattened array, ascending
    values: Pairs

    @staticmethod
    def of(shape: tuple[int, ...], places: Ints, values: Pairs) -> Table:
        order = np.argsort(places, kind="stable")
        return Table(shape, places[order], values[order])

    @staticmethod
    def whole(array: Pairs) -> Table:
        places = np.flatnonzero(array)
        return Table(array.shape, places, array.ravel()[places])

    def dense(self) -> Pairs:
        array = np.zeros(math.prod(self.shape), dtype=complex)
        array[self.places] = self.values
        return array.reshape(self.shape)

    def transposed(self) -> Table:
        row, column = np.divmod(self.places, self.shape[1])
        return Table.of(self.shape[::-1], column * self.shape[0] + row, self.values)

    def without(self, axis: int, signs: ArrayLike = 1) -> Table | None:
        """The one slice of which all those along the axis are copies, times their signs."""
        length, stride = self.shape[axis], math.prod(self.shape[axis + 1 :])
        along = self.places // stride % length
        if np.ptp(np.bincount(along, minlength=length)):
            return None
        order = np.argsort(along, kind="stable").reshape(length, -1)
        places = (self.places // (stride * length) * stride + self.places % stride)[order]
        values = np.where(np.reshape(signs, (-1, 1)) < 0, -self.values[order], self.values[order])
        if (places != places[0]).any() or not same(values, values[0]):
            return None
        return Table(self.shape[:axis] + self.shape[axis + 1 :], places[0], values[0])


class Constants:
    def __init__(self, params: Mapping[str, Pairs]) -> None:
        self._known: dict[object, Symbol] = {}
        self._forms: list[tuple[Node, Table]] = []
        for name, value in params.items():
            p = Symbol(
                Kind.CONSTANT, name, f"the param {name}: {listed(Table.whole(value))}", value.real, True
            )
            forms: list[tuple[Node, Any]] = [(p, lambda v: v), (op("over", 1.0, p), lambda v: 1 / v)]
            if not value.ndim:
                rest = op("sum", 1.0, op("minus", p))
                forms += [(rest, lambda v: 1 - v), (op("over", 1.0, rest), lambda v: 1 / (1 - v))]
                forms += [(op("sum", 1.0, p), lambda v: 1 + v), (op("power", p, 2.0), lambda v: v * v)]
            with np.errstate(all="ignore"):
                tables = [(node, Table.whole(paired(f(value.real), f(value.imag)))) for node, f in forms]
            self._forms += [(node, t) for node, t in tables if t.places.size and t.values.real.all()]

    def term(self, table: Table, *subscripts: Node) -> Term:
        """The subscripts take the first axes. What is left is the body, unless that is a number."""
        if not table.shape and not table.places.size:
            return Term(1, (0.0,))
        scale, node = self._named(table, len(table.shape) == 2 and not subscripts)
        factors = () if same(abs(scale), 1) else (float(f"{abs(scale):.13g}"),)
        term = Term(-1 if scale < 0 else 1, factors)
        if node is None:
            return term
        if len(subscripts) == len(table.shape):
            return replace(term, factors=(*factors, at(node, *subscripts)))
        return replace(term, body=at(node, *subscripts), is_wide=True)

    def positions(self, values: Ints, *subscripts: Node) -> Node:
        table = Table.whole(paired(values, values))
        return at(self._letter(table, "k l m n p q", "positions"), *subscripts)

    def _named(self, table: Table, is_matrix: bool) -> tuple[float, Node | None]:
        values = table.values
        for node, form in self._forms if not same(values.real, values.imag) else ():
            if form.shape == table.shape and np.array_equal(form.places, table.places):
                with np.errstate(all="ignore"):
                    scale = float(values[0].real / form.values[0].real)
                    if np.isfinite(form.values).all() and same(values, scale * form.values):
                        return scale, node
        if not table.shape:
            return float(values[0].real), None
        sign, unsigned = _unsigned(table)
        if is_matrix and _key(unsigned, "constants") not in self._known:
            turned_sign, turned = _unsigned(table.transposed())
            if known := self._known.get(_key(turned, "constants")):
                return turned_sign, op("transposed", known)
        return sign, self._letter(unsigned, _LETTERS[len(table.shape) > 1], "constants")

    def _letter(self, table: Table, letters: str, noun: str) -> Symbol:
        if (key := _key(table, noun)) not in self._known:
            self._known[key] = Symbol(Kind.CONSTANT, letters, f"{noun}: {listed(table)}", table)
        return self._known[key]


def _key(table: Table, noun: str) -> object:
    return noun, table.shape, table.places.tobytes(), table.values.real.tobytes()


def _unsigned(table: Table) -> tuple[int, Table]:
    is_negative = table.values.size and table.values[0].real < 0
    return (-1, replace(table, values=-table.values)) if is_negative else (1, table)


def values_in_words(values: Floats) -> str:
    if (distinct := np.unique(values)).size <= 3:
        return " or ".join(map(_written, distinct))
    return f"from {_written(distinct[0])} to {_written(distinct[-1])}"


def _written(array: Any) -> str:
    return f"[{', '.join(map(_written, array))}]" if array.ndim else f"{array + 0.0:.6g}"


def listed(table: Table) -> str:
    size, count = size_in_words(table.shape), table.places.size
    if math.prod(table.shape) <= _LISTED:
        return _written(table.dense().real)
    if not count:
        return f"{size}, all 0"
    each = values_in_words(table.values.real)
    return (
        f"{size}; {count:,} are {each}, and the rest 0"
        if count < math.prod(table.shape)
        else f"{size}, each {each}"
    )
