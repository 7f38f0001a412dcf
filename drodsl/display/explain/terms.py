"""Reads vector and matrix structure back out of bi-affine terms.

Whatever has no plainer form is a named matrix times a vector, so every expression can be written.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.display.explain.constants import Constants, Table
from drodsl.display.explain.layout import Group, Layout, Operand
from drodsl.display.explain.tree import (
    CASE,
    SAMPLE,
    Node,
    Term,
    at,
    collected,
    op,
    product,
    span,
    symbols,
    total,
    vector,
)
from drodsl.program.affine import Affine


@dataclass(frozen=True)
class Reader:
    """Reads expressions whose rows are (block of the group, case j, one of `size` entries)."""

    layout: Layout
    constants: Constants
    group: Group | None
    cases: int
    size: int

    @property
    def _copies(self) -> tuple[int, int]:
        return len(self.group.members) if self.group else 1, self.cases

    def terms(self, expression: Affine) -> list[Term]:
        layout, owner = self.layout, self.layout.variable[expression.slot]
        found = self._data(expression.where(owner == 0))
        summed: dict[tuple[Group, bool], list[Term]] = {}
        for rank in np.unique(owner[owner > 0]).tolist():
            variable, own = layout.variables[rank], expression.where(owner == rank)
            reader, terms = self, found
            if variable.group and not self.group:  # in a shared row, it stands for its weighted sum
                reader = replace(self, group=variable.group)
                terms = summed.setdefault((variable.group, bool(own.feature.any())), [])
                row = own.row + layout.member[own.slot] * self.cases * self.size
                own = replace(own, row=row, feature=0 * own.feature)  # with a feature, row g is of group g
            for part in _weights_and_intercepts(replace(own, slot=layout.entry[own.slot])):
                special = reader._gathered(variable, part) or (
                    rank in layout.in_matrices and _trace(variable, part)
                )
                for operand, piece in [special] if special else reader._narrowed(variable, part):
                    is_plain = not piece.feature.any()
                    terms += [
                        replace(t, rank=rank, is_plain=is_plain) for t in reader._variable(operand, piece)
                    ]
        return found + [_mean(*kind, terms) for kind, terms in summed.items()]

    def _variable(self, variable: Operand, part: Affine) -> list[Term]:
        if not part.feature.any():
            return [self._linear(variable, part)]
        if not variable.shape:
            inner = _single(self._data(part))
            return [replace(inner, body=product(variable.node, inner.body or 1.0))]
        if self.size == 1:  # v . (what it meets of the data)
            by_entry = replace(part, row=part.row * variable.size + part.slot)
            inner = _single(replace(self, size=variable.size)._data(by_entry))
            body = op("dot", variable.node, vector([replace(inner, sign=1, factors=())], variable.size))
            return [replace(inner, body=body, is_wide=False)]
        found = [self._linear(variable, part.where(part.feature == 0))] if not part.feature.all() else []
        for column, own in self._columns(part):
            if column.shape:
                found.append(self._bilinear(variable, column, own))
            else:
                term = self._linear(variable, replace(own, slot=own.feature))
                found.append(replace(term, factors=(*term.factors, column.node)))
        return found

    def _bilinear(self, variable: Operand, column: Operand, part: Affine) -> Term:
        r, entry, length = part.row % self.size, part.feature, column.size
        if variable.size == length == self.size and (entry == r).all() and (part.slot == r).all():
            return self._linear(Operand(op("entrywise", variable.node, column.node), (length,)), part)
        if (matrix := variable.matrix) and matrix.shape[1] == length and (entry % length == part.slot).all():
            scores, k = Operand(op("matrix", matrix.node, column.node), matrix.shape[:1]), entry // length
            if _is_even(part, part.row * scores.size + k, part.slot, length):
                return self._linear(scores, replace(part, slot=k).where(part.slot == 0))
        both = Operand(op("kronecker", variable.node, column.node), (variable.size * length,))
        return self._linear(both, replace(part, slot=entry * length + part.slot))

    def _data(self, part: Affine) -> list[Term]:
        fixed = part.where(part.feature == 0)
        found = [self._constant(fixed.row, fixed, (self.size,), True)] if fixed.row.size else []
        return found + [self._linear(column, own) for column, own in self._columns(part)]

    def _columns(self, part: Affine) -> Iterator[tuple[Operand, Affine]]:
        """The terms of each column, with its entries as their slots and their slots as their features."""
        if self.group is not None:
            owner = self.group.column[part.feature]
            swapped = replace(part, slot=self.group.entry[part.feature], feature=part.slot)
            for k in np.unique(owner[owner > 0]).tolist():
                yield from self._narrowed(self.group.columns[k], swapped.where(owner == k))

    def _gathered(self, variable: Operand, part: Affine) -> tuple[Operand, Affine] | None:
        """Where each case has scattered entries of its own, which meet the data: g_{k_j} for a list k_j."""
        if len(variable.shape) != 1 or not part.feature.any():
            return None
        case = part.row // self.size % self.cases
        slots, first, place = np.unique(part.slot, return_index=True, return_inverse=True)
        if (case[first][place] != case).any() or np.ptp(np.bincount(case[first], minlength=self.cases)):
            return None
        lists = slots[np.argsort(case[first], kind="stable")].reshape(self.cases, -1)
        if lists.shape[1] < 2 or (self.cases == 1 and np.ptp(slots) < 2 * slots.size):
            return None
        position = np.zeros(variable.size, dtype=np.intp)
        position[lists] = np.arange(lists.shape[1])
        positions = self.constants.positions
        subscript = positions(lists, CASE) if self.cases > 1 else positions(lists[0])
        return Operand(at(variable.node, subscript), lists.shape[1:]), replace(part, slot=position[part.slot])

    def _narrowed(self, operand: Operand, part: Affine) -> Iterator[tuple[Operand, Affine]]:
        """The numbers or vectors within the operand that are used: an entry, a row, a slice, or all."""
        if not operand.shape:
            yield operand, part
            return
        width = math.prod(operand.shape[1:])
        whole = np.ones(part.row.size, dtype=bool)
        for sides in ([whole], [part.value > 0, part.value <= 0]):  # as in W_k - W_l
            pieces = [part.where(side) for side in sides]
            choices = [self._choice(piece.row // self.size, piece.slot // width) for piece in pieces]
            if all(choice is not None for choice in choices):
                for piece, choice in zip(pieces, choices, strict=True):
                    inner = Operand(at(operand.node, choice or 0.0), operand.shape[1:])
                    yield from self._narrowed(inner, replace(piece, slot=piece.slot % width))
                return
        if len(operand.shape) > 2:
            operand = Operand(op("call", "vec", operand.node), (operand.size,))
        row, place = np.divmod(part.slot, operand.shape[-1])
        start, length = int(place.min()), int(np.ptp(place)) + 1
        node, rows = operand.node, operand.shape[:-1]
        if length < operand.shape[-1]:
            last = span(start, start + length) if length > 1 else float(start)
            node = at(node, *(span(0, count) for count in rows), last)
        kept = Operand(node, rows + (length,) * (length > 1 or length == operand.shape[-1]))
        if len(kept.shape) == 2:
            kept = Operand(op("call", "vec", node), (kept.size,), matrix=kept)
        yield kept, replace(part, slot=row * length + place - start)

    def _choice(self, copy: Ints, position: Ints) -> Node | None:
        """A subscript for the one position that each copy of the expression uses."""
        if not copy.size:
            return None
        chosen = np.full(math.prod(self._copies), position[0])
        chosen[copy] = position
        if (chosen[copy] != position).any():
            return None
        table, subscripts = chosen.reshape(self._copies), [self.group.which if self.group else 0.0, CASE]
        for axis in (1, 0):
            if not np.ptp(table, axis=axis).any():
                table = table.take(0, axis=axis)
                del subscripts[axis]
        if not subscripts:
            return float(table)
        if np.array_equal(table, np.arange(len(table))):
            return subscripts[0]
        return self.constants.positions(table, *subscripts)

    def _linear(self, operand: Operand, part: Affine) -> Term:
        node, length = operand.node, operand.size
        if not operand.shape:
            term = self._constant(part.row, part, (self.size,), True)
            return replace(term, body=product(node, term.body or 1.0))
        places = part.row * length + part.slot
        if self.size == 1:
            term = self._constant(places, part, (length,), True)
            body = op("dot", term.body, node) if term.body else op("call", "sum", node)
            return replace(term, body=body, is_wide=False)
        if length == self.size and (part.row % length == part.slot).all():
            term = self._constant(part.row, part, (length,), True)
            return replace(term, body=op("entrywise", term.body, node) if term.body else node, is_wide=True)
        term = self._constant(places, part, (self.size, length), False)
        return replace(term, body=op("matrix", term.body or 1.0, node))

    def _constant(self, places: Ints, part: Affine, shape: tuple[int, ...], spreads: bool) -> Term:
        """A constant, with a subscript only where it varies. If it `spreads`, equal entries become one."""
        table = Table.of((*self._copies, *shape), places, part.value)
        table = (table.without(2) if spreads else None) or table
        by_case = table.without(1)
        table, subscripts = (by_case, []) if by_case else (table, [CASE])
        factor: tuple[Node, ...] = ()
        if (shared := table.without(0)) is None and (group := self.group):
            stride = math.prod(table.shape[2:])
            block, case = np.divmod(table.places // stride, self.cases)
            if group.signs is not None and (shared := table.without(0, group.signs)):
                factor = (group.label,)
            elif subscripts and (block == case).all():
                own = Table(table.shape[1:], table.places % (stride * self.cases), table.values)
                shared, factor = own, (op("holds", op("=", group.which, CASE)),)
            else:
                subscripts = [group.which, *subscripts]  # type: ignore[list-item]
        term = self.constants.term(shared or table, *subscripts, provenance=part.common_provenance)
        return replace(term, factors=(*term.factors, *factor))


def _is_even(part: Affine, sums: Ints, addends: Ints, count: int) -> bool:
    """Whether each of the sums holds all its `count` addends, with one coefficient."""
    return Table.of((int(sums.max()) + 1, count), sums * count + addends, part.value).without(1) is not None


def _trace(variable: Operand, part: Affine) -> tuple[Operand, Affine] | None:
    """Where the terms add up the diagonal of the symmetric matrix that the variable fills."""
    side = math.isqrt(2 * variable.size)
    diagonal = np.cumsum(np.arange(1, side + 1)) - 1
    if side < 2 or variable.shape != (diagonal[-1] + 1,) or not np.isin(part.slot, diagonal).all():
        return None
    if part.feature.any() or not _is_even(part, part.row, np.searchsorted(diagonal, part.slot), side):
        return None
    return Operand(op("call", "trace", op("call", "smat", variable.node)), ()), part.where(part.slot == 0)


def _weights_and_intercepts(part: Affine) -> list[Affine]:
    """Apart, where one array holds both."""
    weights, others = part.where(part.feature > 0), part.where(part.feature == 0)
    are_apart = weights.row.size and others.row.size and not np.isin(others.slot, weights.slot).any()
    return [weights, others] if are_apart else [part]


def _single(terms: list[Term]) -> Term:
    if len(parts := collected(terms)) == 1:
        return parts[0]
    sign = max(term.sign for term in terms)
    return Term(sign, (), total(t if sign > 0 else -t for t in terms), any(term.is_wide for term in terms))


def _mean(group: Group, is_grouped: bool, terms: list[Term]) -> Term:
    inner = _single(terms)
    own = [factor for factor in inner.factors if SAMPLE in symbols([factor])]
    summand, weight = product(*own, inner.body or 1.0), group.shares if is_grouped else group.weight
    if SAMPLE in symbols([weight]):
        summand, weight = product(weight, summand), 1.0
    body = product(weight, op("over samples", op("in", SAMPLE, group.samples), summand))
    return Term(
        inner.sign, tuple(f for f in inner.factors if f not in own), body, inner.is_wide or is_grouped, rank=1
    )
