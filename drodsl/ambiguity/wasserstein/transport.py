"""What the adversary gains by moving a sample along one affine piece a . x + b.

With g in the support's dual cone, n >= |a - C'g|_* and f = label_cost if the label changes, the
piece rises from its value at the sample by at most g . (d - C x_i) plus

    order 1:    -f lambda,               with n = lambda
    order 2:    n^2 / (4 lambda) - f n   (the program holds mu = radius^2 lambda, in the loss's units)
    order inf:  (radius - f) n
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.by_coordinate import Priced, SharedBound, priced, sides_ahead
from drodsl.base.frozen import frozen
from drodsl.compile.norms import SlopeBound
from drodsl.compile.pieces import Loss
from drodsl.compile.radius_price import RadiusPrice
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import Point
from drodsl.compile.supports import ConicSupport
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.verify.groups import PieceWitness, Witness

_FEW_SLOPES = 32  # up to here, each has rows of its own
_REASONS = {
    "box with l1": "the best support multipliers do not depend on the sample, so all samples share them",
    "no support": "one norm row for each distinct slope serves all samples",
}


@frozen()
class Mover:
    """The variables and rows that price one slope."""

    group: SampleGroup | None  # if they are per sample
    bound: SlopeBound | SharedBound
    limit: Affine  # n
    gain: Affine
    multipliers: Affine | None  # g, where it follows the rows of the user's support


@frozen()
class Route:
    """One way for mass to go: from a group to a label and along a slope."""

    group: SampleGroup
    label: int
    slope: Affine
    mover: Mover | None
    factor: float  # slope / the mover's slope
    surcharge: Affine  # the most that the piece rises along the route, net of the transport cost

    @staticmethod
    def still(group: SampleGroup, label: int | None) -> "Route":
        assert label is not None
        return Route(group, label, Affine.constant([]), None, 0.0, Affine.constant(0))

    @property
    def flips(self) -> bool:
        return self.label != self.group.label


class Transport:
    def __init__(self, ball: Ball, slopes_only: bool = False) -> None:
        """With `slopes_only` the caller turns each n into a gain."""
        self.ball, self.context, self.slopes_only = ball, ball.context, slopes_only
        self.routes: list[Route] = []
        self._movers: dict[object, Mover] = {}
        self._steepest: dict[object, float] = {}  # the scale of each mover's own slope
        price = RadiusPrice(ball.context, ball.risk)
        self.price, self.budget, self.radius_price = price.variable, price.cost, price.derivative

    def route(self, slopes: Sequence[tuple[Loss, Affine]]) -> list[Route]:
        """Prices all the slopes, and a slope that recurs only once."""
        keyed = [self._keyed(loss, slope) for loss, slope in slopes]
        for key, scale in keyed:
            self._steepest[key] = max(self._steepest.get(key, 0.0), scale, key=abs)
        if self.ball.separates and len(slopes) > _FEW_SLOPES:
            pairs = zip(slopes, keyed, strict=True)
            self._price_together({key: s * (self._steepest[key] / scale) for (_, s), (key, scale) in pairs})
        routes = [
            self._route(loss, slope, key, scale / self._steepest[key])
            for (loss, slope), (key, scale) in zip(slopes, keyed, strict=True)
        ]
        self.routes += routes
        return routes

    def _price_together(self, slopes: Mapping[object, Affine]) -> None:
        """Makes the movers of the shared slopes."""
        keys = [
            key
            for key, slope in slopes.items()
            if slope.value.size and key not in self._movers and not self._is_per_sample(slope)
        ]
        if len(keys) > _FEW_SLOPES:
            found = self.price_all(Affine.stack([slopes[key] for key in keys]))
            self._movers |= zip(keys, self.movers(found), strict=True)

    def price_all(self, slopes: Affine) -> Priced:
        """Prices shared slopes, given one after the other, where the problem splits by coordinate."""
        name = "no support" if self.ball.support is None else "box with l1"
        self.context.reductions[name] = _REASONS[name]
        return priced(self.ball, self.price, slopes)

    def movers(self, found: Priced) -> list[Mover]:
        pairs = zip(found.bounds(), found.gains.split(), strict=True)
        return [Mover(None, bound, self.price, gain, None) for bound, gain in pairs]

    def _keyed(self, loss: Loss, slope: Affine) -> tuple[object, float]:
        """A key that is equal for the slopes that one mover can serve, and this slope's scale among them."""
        if self.context.mode.generic:
            return object(), 1.0
        # With no support only the dual norm counts: not the sign, and at order 1 only the longest.
        ball, scale = self.ball, 1.0
        if slope.value.size and ball.support is None and ball.bounds is None:
            scale = slope.value[0] if ball.order == 1 else np.sign(slope.value[0])
        owner = loss.group if self._is_per_sample(slope) else None
        flips = ball.order != 1 and loss.scope.label != loss.group.label
        return (owner, flips, (slope * (1 / scale)).key()), scale

    def _is_per_sample(self, slope: Affine) -> bool:
        by_support = self.ball.support is not None and not self.ball.separates
        return (
            self.context.mode.generic
            or by_support
            or self.ball.bounds is not None
            or self.context.varies(slope)
        )

    def _route(self, loss: Loss, slope: Affine, key: object, factor: float) -> Route:
        ball, group, label = self.ball, loss.group, loss.scope.label
        assert label is not None
        transport_cost = ball.label_cost if label != group.label else 0.0
        is_still = not slope.value.size and not self.context.mode.generic
        is_spent = ball.order == math.inf and transport_cost == ball.radius
        if (is_still or not slope.size or is_spent) and ball.bounds is None:  # a move may help to meet those
            self.context.reductions["flat pieces"] = (
                "a piece with no slope needs no multipliers and no norm row"
            )
            cost = transport_cost if ball.order == 1 else (transport_cost / ball.radius) ** 2
            return Route(group, label, slope, None, 0.0, -cost * self.price)
        if key not in self._movers:
            self._movers[key] = self._mover(group, slope * (1 / factor))
        mover = self._movers[key]
        surcharge = mover.gain - transport_cost * mover.limit if transport_cost else mover.gain
        return Route(group, label, slope, mover, factor, surcharge)

    def _mover(self, group: SampleGroup, slope: Affine) -> Mover:
        ball, notes = self.ball, self.context.reductions
        owner = group if self._is_per_sample(slope) else None
        place = self.context.place("slope_bound", owner, Role.PRICE)
        gain, multipliers = Affine.constant(0), None
        if ball.bounds is not None:
            gain, tilt = ball.bounds.majorant(place)
            slope += tilt
        support, coordinates = ball.support, np.flatnonzero(np.bincount(slope.row))
        if support is not None and support.box is not None and ball.separates:
            notes["box with l1"] = _REASONS["box with l1"]
            support = ConicSupport.of_box(*sides_ahead(*support.box, slope), coordinates)
        elif support is not None or self.context.mode.generic:
            coordinates = np.arange(slope.size)
        elif owner is None:
            notes["no support"] = _REASONS["no support"]
        if support is not None and support.slack.size:
            multipliers, slope, weighted_slack = support.dual(place, slope)
            gain += weighted_slack
        limit = self.price if ball.order == 1 else place.variables("slope_norm", 1)
        bound = SlopeBound(place, slope).impose(ball.norm, limit, coordinates)
        if ball.order == 2 and not self.slopes_only:
            curve = self.context.place("transport_gain_bound", owner)
            quotient = curve.variables("transport_gain", 1)
            curve.constrain(Affine.stack([4 * self.price, quotient, ball.radius * limit]), Cone.ROTATED, 3)
            gain += quotient
        elif ball.order == math.inf:
            gain += ball.radius * limit
        return Mover(owner, bound, limit, gain, multipliers if support is ball.support else None)

    def witness(self, point: Point) -> Witness:
        pieces = []
        for route in self.routes:
            mover, block = route.mover, route.group.block
            if mover is None or (mover.multipliers is None and mover.bound.split is None):
                continue
            own = block if mover.group else None
            slope = point(route.slope, block if self.context.varies(route.slope) else None)
            g = None if mover.multipliers is None else np.atleast_2d(point(mover.multipliers, own))
            split = mover.bound.split
            h = None if split is None else np.atleast_2d(point(split * route.factor, own))
            pieces.append(PieceWitness(route.group.label, np.atleast_2d(slope), g, h))
        return Witness(float(point(self.price)[0]), self.ball.support is not None, tuple(pieces))
