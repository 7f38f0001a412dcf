"""The multiplier of a transport ball's budget."""

import math

from drodsl.compile.context import Context
from drodsl.compile.set_kind import Point
from drodsl.ir.set_options import TransportBall
from drodsl.program.affine import Affine
from drodsl.program.program import Role


class RadiusPrice:
    """lambda at order 1. At order 2 it is radius^2 lambda, in the loss's units. Order inf has none."""

    def __init__(self, context: Context, ball: TransportBall, least: float = 0.0) -> None:
        self._ball, self.variable = ball, Affine.constant(0)
        if ball.order < math.inf:
            role = Role.PRICE if ball.order == 1 else Role.AUXILIARY
            self.variable = context.builder.variables("radius_price", role=role)
            context.builder.bound("radius_price_sign", self.variable - least)
        self.cost = self.variable * (ball.radius if ball.order == 1 else 1)  # its part of the objective

    def derivative(self, point: Point) -> float | None:
        """The derivative of the worst case in the radius."""
        order, radius = self._ball.order, self._ball.radius
        if order == math.inf:
            return None
        return max(float(point(self.variable)[0]), 0.0) * (1 if order == 1 else 2 / radius)
