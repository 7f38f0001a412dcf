"""A support as {x : d - C x in K}: the multipliers that dualise it, and its geometry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import EPSILON
from drodsl.compile.context import Context
from drodsl.compile.scope import Scope
from drodsl.ir.atoms import NORM, norm_epigraph
from drodsl.ir.regions import in_dual_cone
from drodsl.ir.sets import Norm, Region, Support
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.verify.supports import ConvexFace, faces_of

_BISECTIONS = 50
_FAR = 1e12  # steps; room beyond this counts as unlimited


class SupportDual(NamedTuple):
    """Weak duality: in the support, a . (x - x_i) <= (a - C'g) . (x - x_i) + g . (d - C x_i)."""

    multipliers: Affine  # g
    rest: Affine  # a - C'g
    weighted_slack: Affine  # g . (d - C x_i) at a sample, where an equation has no slack


@dataclass(frozen=True, eq=False)
class ConicSupport:
    """A support as the x for which d - C x lies in a cone K."""

    width: int
    slack: Affine  # d - C x, where feature k + 1 is x_k
    factors: tuple[tuple[Region, Ints, float], ...]  # K, as each factor's cone, rows and order
    convex: Mapping[int, ConvexFace] = field(default_factory=dict)  # each CONVEX factor, by its first row

    @staticmethod
    def lower(context: Context, support: Support) -> ConicSupport:
        instance, scope = context.instance, Scope(context, moves=True)
        faces = faces_of(instance, support)
        slacks = [
            _lifted_slack(face)
            if isinstance(face, ConvexFace)
            else scope.lower(face.member.slack) + face.allowance
            for face in faces
        ]
        starts = np.cumsum([0, *(slack.size for slack in slacks)])
        factors = [
            (m.region, np.arange(starts[k], starts[k + 1]), m.order) for k, m in enumerate(support.members)
        ]
        width = instance.samples(support.table).random.shape[1]
        convex = {int(starts[k]): face for k, face in enumerate(faces) if isinstance(face, ConvexFace)}
        return ConicSupport(width, Affine.stack([Affine.constant([]), *slacks]), tuple(factors), convex)

    @staticmethod
    def of_box(lower: Floats, upper: Floats, coordinates: Ints) -> ConicSupport:
        """The finite sides of those coordinates."""
        below, above = (coordinates[np.isfinite(side[coordinates])] for side in (lower, upper))
        slack = Affine.stack(
            [Affine.of_features(below + 1) - lower[below], upper[above] - Affine.of_features(above + 1)]
        )
        return ConicSupport(lower.size, slack, ((Region.NONNEGATIVE, np.arange(slack.size), 0.0),))

    def rows_in(self, *regions: Region) -> Ints:
        return np.concatenate(
            [np.zeros(0, np.intp), *(rows for kind, rows, _ in self.factors if kind in regions)]
        )

    @cached_property
    def offset(self) -> Floats:
        """d."""
        constants = self.slack.where(self.slack.feature == 0)
        return np.bincount(constants.row, constants.value, constants.size).astype(float)

    @cached_property
    def rates(self) -> Affine:
        """-C x."""
        return self.slack.where(self.slack.feature > 0)

    @cached_property
    def box(self) -> tuple[Floats, Floats] | None:
        """The lower and upper ends, if each row bounds one coordinate."""
        is_linear = all(region.is_linear for region, _, _ in self.factors)
        return self.bounds if is_linear and np.bincount(self.rates.row).max(initial=0) <= 1 else None

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper ends that the linear rows of one coordinate give."""
        terms, linear = self.rates, self.rows_in(Region.NONNEGATIVE, Region.ZERO)
        terms = terms.where(np.isin(terms.row, linear) & (np.bincount(terms.row)[terms.row] == 1))
        ends, fixed = -self.offset[terms.row] / terms.value, np.isin(terms.row, self.rows_in(Region.ZERO))
        lower, upper = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        for side, keep, tighten in (
            (lower, terms.value > 0, np.maximum),
            (upper, terms.value < 0, np.minimum),
        ):
            tighten.at(side, terms.feature[keep | fixed] - 1, ends[keep | fixed])
        return lower, upper

    def dual(self, place: Place, slopes: Affine, count: int = 1) -> SupportDual:
        """Adds a g in the dual cone of K for each of `count` slopes, the columns of a flattened matrix."""
        if not self.slack.size:
            return SupportDual(Affine.constant([]), slopes, Affine.constant(0))
        g = place.variables("support_multiplier", self.slack.size * count)
        place, index = replace(place, name="support_dual_cone"), np.arange(g.size).reshape(-1, count)
        if (signed := self.rows_in(Region.NONNEGATIVE)).size:
            in_dual_cone(
                replace(place, name="support_multiplier_sign"), g.take(index[signed]), Cone.NONNEGATIVE
            )
        for region, rows, order in self.factors:
            if region is Region.BALL:
                norm_epigraph(
                    place, g.take(index[rows[0]]), g.take(index[rows[1:]]), Norm("", order).dual_order
                )
            elif region is Region.EXPONENTIAL:
                in_dual_cone(place, g.take(index[rows].T), Cone.EXPONENTIAL)
            elif region is Region.CONVEX:
                self.convex[rows[0]].lifted.require_multipliers(place, g.take(index[rows].T))
        terms = self.slack.take(np.arange(g.size) // count)  # one copy of each row for each column
        terms = replace(terms, slot=g.slot[terms.row])
        rates, column = terms.where(terms.feature > 0), terms.row % count
        rows = (rates.feature - 1) * count + rates.row % count
        rest = slopes + replace(rates, size=slopes.size, row=rows, feature=0 * rates.feature)
        has_slack = ~np.isin(terms.row // count, self.rows_in(Region.ZERO))
        return SupportDual(g, rest, replace(terms, size=count, row=column).where(has_slack).merged())

    def normals(self, rows: Ints) -> Floats:
        """Those rows of -C."""
        terms, matrix = self.rates.take(rows), np.zeros((rows.size, self.width))
        np.add.at(matrix, (terms.row, terms.feature - 1), terms.value)
        return matrix

    def change(self, moves: Floats) -> Floats:
        """-C move, for each row of `moves`."""
        from scipy import sparse

        terms = self.rates
        matrix = sparse.csr_array((terms.value, (terms.row, terms.feature - 1)), (terms.size, self.width))
        return np.asarray(matrix @ moves.T).T

    def slack_at(self, point: Floats) -> Floats:
        """d - C point, with 0 where the point meets a row to round-off."""
        terms = self.slack
        parts = terms.value * np.r_[1.0, point][terms.feature]
        slack, sizes = (np.bincount(terms.row, part, terms.size) for part in (parts, np.abs(parts)))
        return np.where(np.abs(slack) > 4 * EPSILON * sizes, slack, 0)

    def room(self, points: Floats, directions: Floats, tolerance: Floats) -> Floats:
        """The largest t that keeps point + t direction inside, give or take `tolerance` in each row."""
        slack, rate = self.offset + self.change(points), self.change(np.atleast_2d(directions))
        equations = self.rows_in(Region.ZERO)
        slack[:, equations], rate[:, equations] = 0, -np.abs(rate[:, equations])
        linear = self.rows_in(Region.NONNEGATIVE, Region.ZERO)
        spare, fall = np.broadcast_arrays(
            np.maximum(slack[:, linear], 0) + tolerance[linear], -rate[:, linear]
        )
        room: Floats = np.divide(spare, fall, out=np.full(spare.shape, np.inf), where=fall > 0).min(
            axis=1, initial=np.inf
        )
        for region, rows, order in self.factors:
            if region in (Region.BALL, Region.EXPONENTIAL):
                start = slack[:, rows].T
                start[0 if region is Region.BALL else 2] += tolerance[rows].max()
                room = np.minimum(
                    room, _curved_room(partial(_in_cone, region, order, start, rate[:, rows].T), room.size)
                )
            elif region is Region.CONVEX:
                fits = partial(_meets, self.convex[rows[0]], points, directions, tolerance[rows].max())
                room = np.minimum(room, _curved_room(fits, room.size))
        return room


def _lifted_slack(face: ConvexFace) -> Affine:
    terms, offsets = face.lifted.rates.tocoo(), face.slack(np.zeros((1, face.width)))[:, 0]
    rates = Affine.of_features(1 + terms.col) * terms.data
    return Affine.total([rates.scatter(terms.row.astype(np.intp), offsets.size), offsets])


def _meets(face: ConvexFace, points: Floats, directions: Floats, tolerance: float, steps: Floats) -> Bools:
    return np.asarray(face.miss(points + steps[:, None] * directions).max(axis=0) <= tolerance)


def _in_cone(region: Region, order: float, start: Floats, rate: Floats, steps: Floats) -> Bools:
    slack = start + steps * rate
    with np.errstate(all="ignore"):
        if region is Region.BALL:
            return np.asarray(NORM.value(slack[1:], order) <= slack[0])
        return np.asarray((slack[1] > 0) & (slack[1] * np.exp(slack[0] / slack[1]) <= slack[2]))


def _curved_room(inside: Callable[[Floats], Bools], count: int) -> Floats:
    low, high = np.full(count, -np.log(_FAR)), np.full(count, np.log(_FAR))
    unlimited = inside(np.exp(high))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        fits = inside(np.exp(middle))
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return np.where(unlimited, np.inf, np.where(inside(np.exp(low)), np.exp(low), 0))
