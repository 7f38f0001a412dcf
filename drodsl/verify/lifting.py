"""A convex inequality in the random values as cones, with a variable for each curved term.

The points that meet it are {x : d - C x - D u in K for some u}. So its multipliers are those g in the dual
cone of K that have D'g = 0, and for each of them g . (d - C x) >= 0 at all such points.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import Graph
from drodsl.ir.build import substitution
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.regions import in_dual_cone
from drodsl.ir.rewrite import nodes
from drodsl.program.affine import Affine
from drodsl.program.builder import Builder, Place
from drodsl.program.cones import Cone
from drodsl.program.geometry import geometry
from drodsl.program.program import Rows
from drodsl.program.registry import find
from drodsl.program.solver import Settings
from drodsl.program.standard import without_softplus
from drodsl.verify.pieces import Linearisation

# The first entries of a point in each dual cone, whose others are 0. The cone holds a ball around it.
_CENTRES = {
    Cone.ZERO: [0],
    Cone.NONNEGATIVE: [1],
    Cone.SECOND_ORDER: [1],
    Cone.ROTATED: [1, 1],
    Cone.POWER: [1, 1],
    Cone.EXPONENTIAL: [-1, 0, 1],
}
_BALL_RADIUS = 0.25


def lowered(graph: Graph, root: ex.Expr, point: Affine) -> Affine:
    """The entries of `root` at the variables `point`. Each curved term that counts gets its epigraph."""
    parents_last = TopologicalSorter({node: node.args for node in nodes([root])}).static_order()
    curved = [node for node in parents_last if isinstance(node, ex.Apply | ex.Extreme)][::-1]
    starts = np.cumsum([point.size, *(math.prod(node.dims) for node in curved)]).tolist()
    stand_ins: dict[ex.Expr, ex.Expr] = {
        node: ex.Random(shape=node.shape, span=node.span, name="", table="", start=start)
        for node, start in zip(curved, starts, strict=False)
    }
    flattened, is_used = substitution(stand_ins.get), np.zeros(starts[-1], dtype=bool)

    def form(node: ex.Expr, entries: Ints) -> Affine:
        """Slot k + 1 stands for value k: a random one, or an entry of a curved term."""
        pieces = Linearisation(flattened(node), Evaluator(), np.zeros(is_used.size)).pieces(False)
        terms = pieces.slopes[entries].tocoo()
        is_used[terms.col] = True
        rates: Affine = Affine.of_slots(1 + terms.col) * terms.data
        return Affine.total([rates.scatter(terms.row.astype(np.intp), entries.size), pieces.values[entries]])

    whole, slots, atoms = form(root, np.arange(math.prod(root.dims))), np.zeros(1 + is_used.size, np.intp), []
    slots[1 : 1 + point.size] = point.slot
    for node, start, end in zip(curved, starts, starts[1:], strict=False):
        if (entries := np.flatnonzero(is_used[start:end])).size:
            value = graph.variables("curved", entries.size)
            slots[1 + start + entries] = value.slot
            rows = np.arange(0, math.prod(node.args[0].dims), end - start)
            atoms.append((node, value, form(node.args[0], np.add.outer(rows, entries).ravel())))
    for node, value, terms in atoms:
        argument = replace(terms, slot=slots[terms.slot])
        if isinstance(node, ex.Extreme):
            graph.constrain(node.sign * (value.take(np.arange(argument.size) % value.size) - argument))
        else:
            assert node.atom.epigraph is not None
            node.atom.epigraph(graph, node.atom.curvature * value, argument, node.parameter)
    return replace(whole, slot=slots[whole.slot])


class Lifted:
    """The rows d - C x - D u for `slack` >= 0, of which the last are the entries of the slack."""

    def __init__(self, slack: ex.Expr, width: int) -> None:
        place, self._span = Place(Builder(), None, "support"), slack.span
        place.constrain(lowered(place, slack, place.variables("point", width)))
        self.families, count = without_softplus(place.builder.rows, place.builder.slot_count)
        terms = Affine.stack([rows.terms for rows in self.families])
        matrix = sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, count))
        self.offsets: Floats = matrix[:, :1].toarray().ravel()  # d
        self.rates: Any = matrix[:, 1 : 1 + width]  # -C
        self.inner_rates: Any = matrix[:, 1 + width :]  # -D

    def _parts(self) -> Iterator[tuple[Rows, Ints]]:
        start = 0
        for rows in self.families:
            yield rows, start + np.arange(rows.terms.size)
            start += rows.terms.size

    def require(self, graph: Graph, slack: Affine) -> None:
        """Keeps x in the set, given its d - C x in a program's variables."""
        if (terms := self.inner_rates.tocoo()).nnz:
            inner = graph.variables("curved", terms.shape[1]).take(terms.col) * terms.data
            slack = slack + inner.scatter(terms.row.astype(np.intp), slack.size)
        for rows, own in self._parts():
            graph.constrain(slack.take(own), rows.cone, rows.dimension, rows.exponent)

    def require_multipliers(self, place: Place, g: Affine, clearance: float = 0.0) -> None:
        """`g` has one set of multipliers after another. A clearance keeps them inside their cones."""
        table, terms = np.arange(g.size).reshape(-1, self.offsets.size), self.inner_rates.tocoo()
        for rows, own in self._parts():
            centres = np.zeros((len(table) * own.size // rows.dimension, rows.dimension))
            centres[:, : len(_CENTRES[rows.cone])] = _CENTRES[rows.cone]
            part = g.take(table[:, own]) - clearance * centres.ravel()
            in_dual_cone(place, part.merged(), rows.cone, rows.dimension, rows.exponent)
        if terms.nnz:
            pulls = g.take(table[:, terms.row]) * np.tile(terms.data, len(table))
            targets = np.add.outer(terms.shape[1] * np.arange(len(table)), terms.col).ravel()
            balance = replace(place, name="support_balance")
            balance.constrain(pulls.scatter(targets, len(table) * terms.shape[1]), Cone.ZERO)

    def admissible(self, g: Floats) -> Floats:
        """Nearby multipliers for each column: least squares gives D'g = 0, and a step inwards the cones."""
        g = self._balanced(g)
        return np.asarray(g + self._inward * self._distances(g) / _BALL_RADIUS)

    def _distances(self, g: Floats) -> Floats:
        """For each column, at least the distance of any part from its cone."""
        found = np.zeros(g.shape[1])
        for rows, own in self._parts():
            points = g[own].T.reshape(-1, rows.dimension)
            moves = np.linalg.norm(geometry(rows.cone, rows.exponent, True).inside(points) - points, axis=1)
            found = np.maximum(found, moves.reshape(g.shape[1], -1).max(axis=1))
        return found

    @cached_property
    def _normal_equations(self) -> Any:
        return splu(sparse.csc_array(self.inner_rates.T @ self.inner_rates))

    def _balanced(self, g: Floats) -> Floats:
        for _ in range(2 * bool(self.inner_rates.nnz)):  # the second round takes out the first's round-off
            g = g - self.inner_rates @ self._normal_equations.solve(self.inner_rates.T @ g)
        return g

    @cached_property
    def _inward(self) -> Floats:
        """Multipliers that stay such when the centres of the cones are taken from them."""
        place = Place(Builder(), None, "multiplier")
        self.require_multipliers(place, place.variables("multiplier", self.offsets.size), clearance=2)
        found = find("clarabel").solve(place.builder.build(Affine.constant(0)), Settings())
        if found.values is None:
            help = "state it in units that bring its factors closer together"
            raise error("support", "no multipliers were found for this condition", self._span, help=help)
        return self._balanced(found.values[0].reshape(-1, 1))
