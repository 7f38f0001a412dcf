"""cosh(u) <= t, as exp(u) <= a, exp(-u) <= b and a + b <= 2 t."""

import numpy as np

from drodsl.api.plugins import Affine, Atom, Cone, Graph, Trend


def epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    rising, falling = graph.variables("rising", u.size), graph.variables("falling", u.size)
    graph.constrain(Affine.interleave([u, 1.0, rising]), Cone.EXPONENTIAL, 3)
    graph.constrain(Affine.interleave([-u, 1.0, falling]), Cone.EXPONENTIAL, 3)
    graph.constrain(2 * t - rising - falling)


COSH = Atom(
    "cosh", lambda u, _: np.cosh(u), Trend.WITH_SIZE, curvature=1, epigraph=epigraph, is_nonnegative=True
)
