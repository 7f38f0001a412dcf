"""The conic rows for a condition of a support."""

import numpy as np

from drodsl.ir.atoms import Graph, norm_epigraph
from drodsl.ir.sets import Membership, Region
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


def require_membership(graph: Graph, member: Membership, slack: Affine) -> None:
    """Keeps `slack`, the member's slack in a program's variables, in the member's cone."""
    if member.region is Region.BALL:
        norm_epigraph(graph, slack.take([0]), slack.take(np.arange(1, slack.size)), member.order)
    elif member.region is Region.EXPONENTIAL:
        graph.constrain(slack, Cone.EXPONENTIAL, 3)
    else:
        graph.constrain(slack, Cone.ZERO if member.region is Region.ZERO else Cone.NONNEGATIVE)
