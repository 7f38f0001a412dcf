"""Every point of a support: classical robust optimisation.

sup {a . x + b : d - C x in K} = min {b + g . d : C'g = a, g in the dual cone of K}
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drodsl.ambiguity.pairs import mismatch
from drodsl.base.arrays import Floats
from drodsl.base.tolerances import ROUND_OFF
from drodsl.compile.context import Context
from drodsl.compile.pieces import Loss
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Adversary, Dual, Form, Point, SetKind, Variant
from drodsl.compile.supports import ConicSupport
from drodsl.data.distribution import Distribution
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import BARE_SUPPORT, BareSupport
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.verify import robust
from drodsl.verify.robust import PieceWitness

_CENTRING_ROUNDS = 4


def dualise(context: Context, risk: Risk) -> Dual:
    support = ConicSupport.lower(context, BareSupport.of(risk).support)
    if risk.table not in context.point_scopes:
        context.point_scopes[risk.table] = Scope(context, context.origin(risk.table), moves=True)
    scope: Scope = context.point_scopes[risk.table]
    loss = Loss(scope, scope.lower(integrand(risk)), risk.span)
    if loss.smooth_atoms:
        raise mismatch(risk, loss.smooth_atoms[0])
    # Over a box, addends that share no random value have separate worst points.
    addends, centre = loss.parts() if support.box is not None else [loss], _centre(support)
    parts = [_Part(context, support, addend, centre) for addend in addends]

    def witness(point: Point) -> list[PieceWitness]:
        return [PieceWitness(point(slope), point(g)) for part in parts for slope, g in part.multipliers]

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        worst = centre.copy()
        for part in parts:
            if not part.place_worst(worst, multipliers):
                return None
        worst = worst if support.box is None else np.clip(worst, *support.box)
        return Adversary(Distribution(np.ones(1), None, worst[None]))

    return Dual(Affine.total([Affine.constant(0), *(part.value for part in parts)]), adversary, witness)


def _centre(support: ConicSupport) -> Floats:
    """A point near the support. Any point gives the same value, but from this one no large terms cancel."""
    if support.box is not None:
        return np.asarray(np.clip(np.zeros(support.width), *support.box))
    signed = support.rows_in(Region.NONNEGATIVE)
    tails = [rows[1:] for region, rows, _ in support.factors if region is Region.BALL]
    rows, centre = np.concatenate([support.rows_in(Region.ZERO), *tails]), np.zeros(support.width)
    # By least squares on the equations, the balls' centres and each inequality that has been found broken.
    for _ in range(_CENTRING_ROUNDS):
        slack = support.slack_at(centre)
        rows = np.union1d(rows, signed[slack[signed] < 0])
        if not slack[rows].any():
            break
        normals = support.normals(rows)
        lengths = np.abs(normals).max(axis=0) + ~normals.any(axis=0)
        inverse = np.linalg.pinv(normals / lengths) / lengths[:, None]
        centre = centre - inverse @ slack[rows]
        # An entry that is only the round-off of the others is 0.
        centre[np.abs(centre) <= ROUND_OFF * (np.abs(inverse) @ np.abs(support.offset[rows]))] = 0
    return centre


class _Part:
    def __init__(self, context: Context, support: ConicSupport, loss: Loss, centre: Floats) -> None:
        pieces = loss.pieces()
        slopes = [loss.group.slope(piece) for piece in pieces]
        self.coordinates = np.arange(support.width)
        if support.box is not None:
            self.coordinates = np.unique(np.concatenate([slope.row for slope in slopes]))
            support = ConicSupport.of_box(*support.box, self.coordinates)
        offset = support.slack_at(centre)
        place = context.place("slope_balance", role=Role.PRICE)
        self.multipliers: list[tuple[Affine, Affine]] = []
        self._balances: list[int | None] = []
        levels = []
        for piece, slope in zip(pieces, slopes, strict=True):
            g, rest, _ = support.dual(place, slope)
            self.multipliers.append((slope, g))
            balance = -rest.take(self.coordinates)
            self._balances.append(place.constrain(balance, Cone.ZERO) if balance.size else None)
            at_centre = piece.where(piece.feature == 0) + (slope * centre).sum()
            levels.append(at_centre + (g * offset).sum())
        self.value = context.builder.variables("worst_value")
        self._family = context.builder.constrain("piece", self.value - Affine.stack(levels))

    def place_worst(self, point: Floats, multipliers: Sequence[Floats]) -> bool:
        """A balance's multiplier is its piece's mass times its best move. False if no piece binds."""
        masses = multipliers[self._family]
        best = int(np.argmax(masses))
        if masses[best] > 0 and (balance := self._balances[best]) is not None:
            point[self.coordinates] += multipliers[balance] / masses[best]
        return bool(masses[best] > 0)


KIND = SetKind(
    BARE_SUPPORT,
    dualise,
    robust.upper_bound,
    robust.violation,
    variants=(Variant("a bare support", Form.PIECEWISE),),
)
