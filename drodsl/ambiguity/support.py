"""Every point of a support: classical robust optimisation, for all the entries of a vector at once.

sup {a . x + b : d - C x in K} = min {b + g . d : C'g = a, g in the dual cone of K}
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.ambiguity.pairs import mismatch
from drodsl.base.arrays import Floats, Ints
from drodsl.compile.context import Context
from drodsl.compile.pieces import Loss
from drodsl.compile.projection import FEW_TERMS, Projection
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Adversary, Dual, Form, Point, SetKind, Variant
from drodsl.compile.supports import ConicSupport
from drodsl.data.distribution import Distribution, Points
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import BARE_SUPPORT, BareSupport
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.verify import robust
from drodsl.verify.case import Case
from drodsl.verify.vertices import Vertices, vertices_of


def dualise(context: Context, risk: Risk) -> Dual:
    support = BareSupport.of(risk).support
    if support not in context.bare_supports:
        scope = Scope(context, context.origin(risk.table), moves=True)
        context.bare_supports[support] = scope, Projection(ConicSupport.lower(context, support))
    scope, projection = context.bare_supports[support]
    loss = Loss(scope, scope.lower(integrand(risk)), risk.span)
    if loss.smooth_atoms:
        if (vertices := vertices_of(context.instance, risk)) is None:
            raise mismatch(risk, loss.smooth_atoms[0])
        return _at_vertices(context, risk, vertices)
    rows = _Rows(context, risk, loss, projection)
    return Dual(rows.value, rows.adversary, rows.witness, points=rows.points)


def _at_vertices(context: Context, risk: Risk, vertices: Vertices) -> Dual:
    """The vertices are lowered together, as the samples of a table are."""
    context.reductions["vertices"] = "a convex loss is highest at a vertex of the support"
    rows = np.arange(len(vertices.points))
    samples = replace(context.instance.samples(risk.table).outcomes_at(0 * rows), random=vertices.points)
    group = context.group(samples, rows, 0, vertices.points)
    above = context.place("").variables("worst_value", vertices.entries.size)
    family = context.place("vertex_bound", group).constrain(
        above - Scope(context, group).lower(vertices.addends)
    )

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        """The first entry's worst point. Each addend takes its values from a vertex that has mass."""
        masses, own = multipliers[family], np.flatnonzero(vertices.entries == 0)
        point, (addend, value) = vertices.points[0].copy(), vertices.uses[own].nonzero()
        point[value] = vertices.points[masses.argmax(axis=0)[own[addend]], value]
        return Adversary(Distribution(np.ones(1), None, point[None])) if masses.max() > 0 else None

    return Dual(above.scatter(vertices.entries, math.prod(risk.dims)), adversary, lambda _: vertices)


def _upper_bound(case: Case, witness: robust.Witness | Vertices | None) -> Floats:
    return witness.upper_bound(case) if isinstance(witness, Vertices) else robust.upper_bound(case, witness)


def _is_curved(options: BareSupport) -> bool:
    return any(not m.region.is_linear and m.order != 1 for m in options.support.members)


class _Rows:
    def __init__(self, context: Context, risk: Risk, loss: Loss, projection: Projection) -> None:
        self._instance, self._risk, self._projection = context.instance, risk, projection
        self._size = loss.terms.size
        # Over a box, addends that share no random value have separate worst points.
        loss, self._entries = loss.separated() if projection.is_box else (loss, np.arange(self._size))
        pieces, self._addends = loss.expanded()
        place = context.place("slope_balance", role=Role.PRICE)
        self._dual = dual = projection.dual(place, pieces, risk.span, context.mode.generic)
        if not dual.is_equated.all():
            context.reductions["budgets"] = "a value that meets only bounds and budgets needs one multiplier"
        balances, self._earlier = _as_differences(dual.imbalance, dual.kept.item[dual.is_equated])
        self._balance = place.constrain(-balances, Cone.ZERO) if balances.size else None
        factors = np.r_[1.0, projection.centre][pieces.feature]
        at_centre = replace(pieces, feature=np.zeros_like(pieces.row), value=pieces.value * factors)
        self.value = Affine.constant(np.zeros(self._size))
        if pieces.size:
            above = context.place("piece").variables("worst_value", self._entries.size)
            self._family = context.builder.constrain(
                "piece", above.take(self._addends) - at_centre - dual.rise
            )
            self.value = above.scatter(self._entries, self._size)

    def witness(self, point: Point) -> robust.Witness:
        dual, count = self._dual, self._addends.size
        return robust.Witness(
            self._entries[self._addends],
            sparse.csr_array((point(dual.slopes), dual.kept), (count, self._projection.width)),
            sparse.csr_array((dual.multipliers_at(point), dual.rows), (count, self._projection.height)),
        )

    def points(self, multipliers: Sequence[Floats]) -> Points:
        """A balance's multiplier is its piece's mass times its best move. Some piece must bind."""
        projection, (piece, coordinate) = self._projection, self._dual.kept
        masses = multipliers[self._family] if self._addends.size else np.zeros(0)
        order = np.lexsort((-masses, self._addends))
        best = order[np.diff(self._addends[order], prepend=-1) > 0]
        is_found = np.bincount(self._entries, ~(masses[best] > 0), self._size) == 0
        chosen = np.flatnonzero(np.isin(piece, best) & (masses[piece] > 0))
        piece, coordinate = piece[chosen], coordinate[chosen]
        pulls, is_equated = np.zeros(self._dual.is_equated.size), self._dual.is_equated
        own = np.zeros(0) if self._balance is None else multipliers[self._balance]
        pulls[is_equated] = own - np.bincount(self._earlier + 1, own, own.size + 1)[1:]
        pulls[~is_equated] = self._dual.budgeted.pulls(multipliers)
        moves = pulls[chosen] / masses[piece]
        values = np.clip(
            projection.centre[coordinate] + moves, projection.lower[coordinate], projection.upper[coordinate]
        )
        keys = self._entries[self._addends[piece]] * projection.width + coordinate
        order = np.argsort(keys)
        return Points(self._base(), keys[order], values[order], is_found)

    def _base(self) -> Floats:
        """A point of the support, with every value at rest that can be."""
        base, geometry = (
            self._projection.rest,
            robust.geometry_of(self._instance, BareSupport.of(self._risk).support),
        )
        if self._projection.is_tied.any() and geometry.outside(base[None]) > 1:
            return np.where(self._projection.is_tied, geometry.inner_point, base)
        return base

    def adversary(self, _: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        """The first entry's worst point."""
        points = self.points(multipliers)
        return Adversary(points.distribution(0)) if points.is_found[0] else None


def _as_differences(equations: Affine, coordinates: Ints) -> tuple[Affine, Ints]:
    """Subtracts from each equation the last one of its coordinate, where that leaves far fewer terms.

    The rows of a running sum repeat each other's terms, which fills in a solver's factors. Also returns the
    equation that was subtracted from each, or -1.
    """
    earlier, counts = np.full(equations.size, -1), np.bincount(equations.row, minlength=equations.size)
    order = np.argsort(coordinates, kind="stable")
    follows = np.flatnonzero((np.diff(coordinates[order]) == 0) & (counts[order[1:]] > FEW_TERMS))
    if not follows.size:
        return equations, earlier
    own, last = order[follows + 1], order[follows]
    differences = equations.take(own) - equations.take(last)
    is_shorter = np.bincount(differences.row, minlength=own.size) < 0.75 * counts[own]
    earlier[own[is_shorter]] = last[is_shorter]
    return equations * (earlier < 0) + (differences * is_shorter).scatter(own, equations.size), earlier


KIND = SetKind(
    BARE_SUPPORT,
    dualise,
    _upper_bound,
    robust.violation,
    variants=(Variant("a bare polytope", ~Form.EVENT), Variant("any other bare support", Form.PIECEWISE)),
    variant_of=_is_curved,
)
