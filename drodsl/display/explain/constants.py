"""Numbers and arrays to symbols: the names of the params that one is made of, and otherwise a letter."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.arrays import Floats, Ints
from drodsl.base.provenance import Factor, Provenance, combined
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.display.explain.tree import Kind, Node, Symbol, Term, at, op

_LISTED = 24  # entries; a larger array is only described
_LETTERS = ("a c d e f h", "A B C D F G H M")


def same(left: ArrayLike, right: ArrayLike) -> bool:
    """Whether the two are equal but for round-off."""
    return bool(np.allclose(left, right, rtol=CLEAR_OF_ROUND_OFF, atol=0))


def size_in_words(shape: tuple[int, ...]) -> str:
    noun = " entry" if shape == (1,) else " entries"
    return " by ".join(f"{length:,}" for length in shape) + noun if shape else "a number"


@dataclass(frozen=True, eq=False)
class Table:
    """A sparse array of any number of axes."""

    shape: tuple[int, ...]
    places: Ints  # in the flattened array, ascending
    values: Floats

    @staticmethod
    def of(shape: tuple[int, ...], places: Ints, values: Floats) -> Table:
        order = np.argsort(places, kind="stable")
        return Table(shape, places[order], values[order])

    @staticmethod
    def whole(array: Floats) -> Table:
        places = np.flatnonzero(array)
        return Table(array.shape, places, array.ravel()[places])

    def dense(self) -> Floats:
        array = np.zeros(math.prod(self.shape), dtype=float)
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
    def __init__(self, params: Mapping[str, Floats | None]) -> None:
        self._known: dict[object, Symbol] = {}
        self._params = {
            name: Symbol(Kind.CONSTANT, name, f"the param {name}: {listed(Table.whole(value))}", value, True)
            for name, value in params.items()
            if value is not None
        }

    def term(self, table: Table, *subscripts: Node, provenance: Provenance = ()) -> Term:
        """The subscripts take the first axes. What is left is the body, unless that is a number."""
        if not table.shape and not table.places.size:
            return Term(1, (0.0,))
        provenance = combined(provenance)
        names, table = self._without_numbers(table, provenance)
        scale, node = self._as_param(table, provenance) or self._named(
            table, len(table.shape) == 2 and not subscripts
        )
        factors: tuple[Node, ...] = () if same(abs(scale), 1) else (float(f"{abs(scale):.13g}"),)
        factors += names
        term = Term(-1 if scale < 0 else 1, factors)
        if node is None:
            return term
        if len(subscripts) == len(table.shape):
            return replace(term, factors=(*factors, at(node, *subscripts)))
        return replace(term, body=at(node, *subscripts), is_wide=True)

    def positions(self, values: Ints, *subscripts: Node) -> Node:
        table = Table.whole(values.astype(float))
        return at(self._letter(table, "k l m n p q", "positions"), *subscripts)

    def _without_numbers(self, table: Table, provenance: Provenance) -> tuple[tuple[Node, ...], Table]:
        """The factors that are single numbers, and the table divided by them."""
        numbers = [factor for factor in provenance if factor.base is not None]
        with np.errstate(all="ignore"):
            rest = table.values / np.prod([np.float64(f.base) ** f.power for f in numbers])
        if not (np.isfinite(rest).all() and rest.all()):
            return (), table
        return tuple(map(self._formula, numbers)), replace(table, values=rest)

    def _as_param(self, table: Table, provenance: Provenance) -> tuple[float, Node] | None:
        """The table as a multiple of an array param, if it holds all of that and in its order."""
        for factor in provenance:
            whole = Table.whole(self._params[factor.param].value)
            if table.shape and whole.shape == table.shape and np.array_equal(whole.places, table.places):
                with np.errstate(all="ignore"):
                    scales = table.values / whole.values**factor.power
                is_defined = factor.power > 0 or whole.places.size == math.prod(whole.shape)
                if is_defined and scales.size and np.isfinite(scales).all() and same(scales, scales[0]):
                    return float(scales[0]), self._formula(factor)
        return None

    def _formula(self, factor: Factor) -> Node:
        power = factor.power
        node: Node = self._params[factor.param]
        if factor.offset:
            node = op("sum", float(factor.offset), node if factor.sign > 0 else op("minus", node))
        if abs(power) != 1:
            node = op("power", node, float(abs(power)))
        return node if power > 0 else op("over", 1.0, node)

    def _named(self, table: Table, is_matrix: bool) -> tuple[float, Node | None]:
        if not table.shape:
            return float(table.values[0]), None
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
    """Equal for tables that differ only by round-off."""
    mantissas, exponents = np.frexp(table.values)
    return noun, table.shape, table.places.tobytes(), np.ldexp(mantissas.round(13), exponents).tobytes()


def _unsigned(table: Table) -> tuple[int, Table]:
    is_negative = table.values.size and table.values[0] < 0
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
        return _written(table.dense())
    if not count:
        return f"{size}, all 0"
    each = values_in_words(table.values)
    return (
        f"{size}; {count:,} are {each}, and the rest 0"
        if count < math.prod(table.shape)
        else f"{size}, each {each}"
    )
