"""An expression taken apart into operations on single numbers. Operations that are alike are one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from drodsl.ambiguity.independent.laws import MOST_PLACES, decimal_places
from drodsl.ambiguity.independent.series_parallel import reduced
from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ABS, SQUARE, Atom
from drodsl.ir.marginals import Marginals
from drodsl.ir.networks import Arcs
from drodsl.ir.structures import Combinatorial


class Op(Enum):
    """The operation of a term. The comments say what its `detail` holds."""

    NUMBER = auto()  # the number
    CHOSEN = auto()  # an expression of the decisions alone, and a position in it
    COMPONENT = auto()  # its position among the random values
    ADD = auto()
    MULTIPLY = auto()
    MAX = auto()
    MIN = auto()
    APPLY = auto()  # the atom and its parameter


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    op: Op
    args: tuple[Term, ...]
    detail: Any
    serial: int  # larger than those of its arguments
    places: int  # no value of it has more decimal places, unless this is above MOST_PLACES
    is_random: bool
    is_chosen: bool  # whether decisions enter


def below(root: Term) -> list[Term]:
    """The term and all that it is made of, each after its arguments."""
    seen, pending = {root}, [root]
    while pending:
        new = set(pending.pop().args) - seen
        seen |= new
        pending += new
    return sorted(seen, key=lambda term: term.serial)


class Terms:
    def __init__(self, marginals: Marginals) -> None:
        self._places = np.maximum.reduceat(decimal_places(marginals.values), marginals.starts[:-1]).tolist()
        self._made: dict[object, Term] = {}
        self._entries: dict[ex.Expr, list[Term]] = {}

    def _make(self, op: Op, args: tuple[Term, ...], detail: Any, places: int) -> Term:
        if (key := (op, args, detail)) not in self._made:
            is_random = op is Op.COMPONENT or any(arg.is_random for arg in args)
            is_chosen = op is Op.CHOSEN or any(arg.is_chosen for arg in args)
            self._made[key] = Term(op, args, detail, len(self._made), places, is_random, is_chosen)
        return self._made[key]

    def join(self, op: Op, parts: Iterable[Term]) -> Term:
        """Sums with decisions are opened up, so that their random addends meet."""
        args = list(parts)
        if op is Op.ADD:
            args = [a for arg in args for a in (arg.args if arg.op is op and arg.is_chosen else [arg])]
        elif op is Op.MULTIPLY:
            for factor, other in (args, args[::-1]):
                if factor.op is Op.NUMBER and factor.detail in (0, 1):
                    return other if factor.detail else factor
                if factor.op is Op.NUMBER and other.op is Op.ADD and other.is_chosen:
                    return self.join(Op.ADD, [self.join(op, [factor, arg]) for arg in other.args])
        if len(args) < 2:
            return args[0] if args else self._make(Op.NUMBER, (), 0.0, 0)
        places = [arg.places for arg in args]
        args.sort(key=lambda arg: arg.serial)
        return self._make(op, tuple(args), None, sum(places) if op is Op.MULTIPLY else max(places))

    def _apply(self, atom: Atom, parameter: float, args: Sequence[Term]) -> Term:
        if isinstance(atom, Combinatorial) and isinstance(atom.structure, Arcs):
            series, parallel = (Op.ADD, Op.MAX) if atom.curvature > 0 else (Op.MIN, Op.ADD)
            core, args = reduced(
                atom.structure,
                args,
                lambda *two: self.join(series, two),
                lambda *two: self.join(parallel, two),
            )
            if core is None:
                return self.join(Op.ADD, args)
            atom = core.atom
        places = max(arg.places for arg in args) * (1 + (atom is SQUARE))
        keeps_grid = atom in (ABS, SQUARE) or (isinstance(atom, Combinatorial) and atom.structure.is_integral)
        return self._make(Op.APPLY, tuple(args), (atom, parameter), places if keeps_grid else MOST_PLACES + 1)

    def of(self, node: ex.Expr) -> list[Term]:
        """The terms of the expression's entries, flattened."""
        if node not in self._entries:
            self._require_room(math.prod(node.dims), node)
            self._entries[node] = self._compute(node)
        return self._entries[node]

    def _require_room(self, count: int, node: ex.Expr) -> None:
        if len(self._made) + count > limits.INDEPENDENT_TERMS:
            message = f"under `independent`, this takes more than {limits.INDEPENDENT_TERMS:,} operations"
            raise error("limit", message, node.span, help="for paths, use `longest_path` on a table of arcs")

    def _spread(self, node: ex.Expr, shape: tuple[int, ...]) -> list[Term]:
        entries = self.of(node)
        return [entries[k] for k in np.broadcast_to(np.arange(len(entries)).reshape(node.dims), shape).flat]

    def _compute(self, node: ex.Expr) -> list[Term]:
        size = math.prod(node.dims)
        match node:
            case ex.Constant():
                values, which = np.unique(np.ravel(np.asarray(node.value)), return_inverse=True)
                pairs = zip(values.tolist(), decimal_places(values).tolist(), strict=True)
                numbers = [self._make(Op.NUMBER, (), value, places) for value, places in pairs]
                return [numbers[k] for k in which]
            case _ if ex.Uses.RANDOM not in node.uses:
                return [self._make(Op.CHOSEN, (), (node, k), MOST_PLACES + 1) for k in range(size)]
            case ex.Random(start=start):
                return [self._make(Op.COMPONENT, (), k, self._places[k]) for k in range(start, start + size)]
            case ex.Add() | ex.Multiply():
                op = Op.ADD if isinstance(node, ex.Add) else Op.MULTIPLY
                spread = [self._spread(arg, node.dims) for arg in node.args]
                return [self.join(op, parts) for parts in zip(*spread, strict=True)]
            case ex.Stack():
                return [entry for arg in node.args for entry in self._spread(arg, node.dims[1:])]
            case ex.MatMul():
                left, right, inner = self.of(node.args[0]), self.of(node.args[1]), node.args[1].dims[0]
                self._require_room(size * inner // 10, node)
                width = len(right) // inner
                return [
                    self._dot(left[i : i + inner], right[j::width])
                    for i in range(0, len(left), inner)
                    for j in range(width)
                ]
        entries = self.of(node.args[0])
        match node:
            case ex.Take():
                return [entries[k] for k in np.ravel(np.asarray(node.index))]
            case ex.Scatter():
                zero, matrix = self._make(Op.NUMBER, (), 0.0, 0), node.matrix
                groups = np.split(matrix.indices, matrix.indptr[1:-1])
                return [self.join(Op.ADD, [entries[k] for k in group] or [zero]) for group in groups]
            case ex.Apply():
                return [self._apply(node.atom, node.parameter, entries[k::size]) for k in range(size)]
        op = Op.ADD if not isinstance(node, ex.Extreme) else Op.MAX if node.sign > 0 else Op.MIN
        return [self.join(op, entries[k::size]) for k in range(size)]

    def _dot(self, left: list[Term], right: list[Term]) -> Term:
        pairs = [pair for pair in zip(left, right, strict=True) if not any(map(_is_zero, pair))]
        return self.join(Op.ADD, [self.join(Op.MULTIPLY, pair) for pair in pairs])


def _is_zero(term: Term) -> bool:
    return term.op is Op.NUMBER and not term.detail
