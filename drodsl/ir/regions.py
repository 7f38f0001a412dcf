"""The conic rows for a condition of a support, and for its multipliers."""

import numpy as np

from drodsl.ir.atoms import Graph, norm_epigraph
from drodsl.ir.sets import Membership, Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone


def require_membership(graph: Graph, member: Membership, slack: Affine) -> None:
    """Keeps `slack`, the member's slack in a program's variables, in the member's cone."""
    if member.region is Region.BALL:
        norm_epigraph(graph, slack.take([0]), slack.take(np.arange(1, slack.size)), member.order)
    elif member.region is Region.EXPONENTIAL:
        graph.constrain(slack, Cone.EXPONENTIAL, 3)
    else:
        graph.constrain(slack, Cone.ZERO if member.region is Region.ZERO else Cone.NONNEGATIVE)


def in_dual_cone(place: Place, g: Affine, cone: Cone, dimension: int = 1, exponent: float = 0.0) -> None:
    """Keeps g in the dual of a product of cones of that dimension."""
    if cone is Cone.NONNEGATIVE:
        place.builder.bound(place.name, g, place.block)
    elif cone is Cone.SECOND_ORDER:
        place.constrain(g, cone, dimension)
    elif cone is Cone.EXPONENTIAL:  # (u, v, w) is in the dual when (u - v, -u, w) is in the cone
        u, v, w = (g.take(np.arange(k, g.size, 3)) for k in range(3))
        place.constrain(Affine.interleave([u - v, -u, w]), cone, 3)
    elif cone is not Cone.ZERO:
        e = exponent or 0.5  # a rotated cone is the power cone of exponent 1/2
        factors = np.r_[1 / e, 1 / (1 - e), np.ones(dimension - 2)]
        place.constrain(g * np.tile(factors, g.size // dimension), cone, dimension, exponent)
