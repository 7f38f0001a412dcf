"""Two stages. The reference lists the vertices of the second stage's dual: the pieces of its cost."""

import itertools

import cvxpy as cp
import numpy as np

from .planning import declare_set, risk_of
from .sketch import text


def two_stages(sketch, kind):
    """Stock is bought ahead. What is short is made up by rush orders, each of which covers several items."""
    width = sketch.count(1, 2)
    points = sketch.uniform(1, 3, width) + 0.6 * sketch.normal(sketch.count(4, 6), width)
    ambiguity = declare_set(sketch, kind, points)
    x, price = sketch.decision("x", width, 0), sketch.uniform(0.5, 1.5, width)
    covers = np.c_[np.eye(width), sketch.uniform(0.2, 1, (width, sketch.count(0, 1)))]
    rush = sketch.uniform(1.5, 4, covers.shape[1])
    unit = sketch.unit("units of decisions", len(rush))
    sketch.say(f"recourse extra[{len(rush)}] >= 0")
    sketch.constraints.append(f"x + {text(covers * unit)} @ extra >= z")
    slopes = _vertices(np.r_[covers.T, -np.eye(width)], np.r_[rush, np.zeros(width)])
    sketch.cost(f"{text(price)} @ x", price @ x)
    sketch.cost(*risk_of(sketch, ambiguity, f"{text(rush * unit)} @ extra", cp.Constant(slopes), -slopes @ x))


def _vertices(faces, limits):
    subsets = np.array(list(itertools.combinations(range(len(faces)), faces.shape[1])))
    subsets = subsets[np.linalg.matrix_rank(faces[subsets]) == faces.shape[1]]
    corners = np.linalg.solve(faces[subsets], limits[subsets, None])[..., 0]
    return corners[(corners @ faces.T <= limits + 1e-12).all(axis=1)]
