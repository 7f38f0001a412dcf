"""The multiplier of a transport ball's budget."""

import math

from drodsl.compile.context import Context
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Point
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import price_of
from drodsl.ir.set_options import Wasserstein
from drodsl.program.affine import Affine
from drodsl.program.program import Role


class RadiusPrice:
    """lambda at order 1. At order 2 it is radius^2 lambda, in the loss's units. Order inf has none.

    Where the set has a price in place of a radius, lambda costs nothing and may rise to that price.
    """

    def __init__(self, context: Context, risk: Risk, least: float = 0.0) -> None:
        ball = self._ball = Wasserstein.of(risk)
        self.variable = self.cost = Affine.constant(0)  # `cost` is its part of the objective
        if ball.order < math.inf:
            role = Role.PRICE if ball.order == 1 else Role.AUXILIARY
            self.variable = context.builder.variables("radius_price", role=role)
            context.builder.bound("radius_price_sign", self.variable - least)
        if (price := price_of(risk)) is None:
            self.cost = self.variable * (ball.radius if ball.order == 1 else 1)
        else:
            context.builder.constrain("price_bound", Scope(context).lower(price) - self.variable)

    def derivative(self, point: Point) -> float | None:
        """The derivative of the worst case in the radius."""
        order, radius = self._ball.order, self._ball.radius
        if order == math.inf or self._ball.price is not None:
            return None
        return max(float(point(self.variable)[0]), 0.0) * (1 if order == 1 else 2 / radius)
