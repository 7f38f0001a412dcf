"""Outcomes at which a solution's rows bind. Each is checked to be one that the model covers."""

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats
from drodsl.data.instance import Instance
from drodsl.ir.set_options import BareSupport
from drodsl.ir.sets import Support
from drodsl.solve.candidate import Candidate
from drodsl.verify.robust import geometry_of


def worst_points_in(support: Support, candidate: Candidate) -> Floats:
    """The worst point of each entry of each risk over the support, those that bind the most first."""
    instance, multipliers = candidate.compiled.instance, candidate.multipliers
    geometry = geometry_of(instance, support)
    found, slacks = [np.zeros((0, geometry.width))], [np.zeros(0)]
    for risk, dual in candidate.compiled.duals.items() if multipliers is not None else ():
        if (bare := BareSupport.find(risk.ambiguity)) and bare.support.name == support.name and dual.points:
            assert multipliers is not None
            points, sizes = dual.points(multipliers), np.abs(candidate.checker.evaluate(risk).ravel())
            entries = np.flatnonzero(points.is_found)
            entries = entries[np.argsort(sizes[entries], kind="stable")[: limits.RECOURSE_CORNERS]]
            found.append(points.at(entries[:, None], np.arange(geometry.width)))
            slacks.append(sizes[entries] * bool(risk.shape))
    ordered = np.concatenate(found)[np.argsort(np.concatenate(slacks), kind="stable")]
    ordered = distinct(ordered)[: limits.RECOURSE_CORNERS]
    return ordered[[geometry.outside(point[None]) <= 1 for point in ordered]]


def telling_points(instance: Instance, support: Support, candidate: Candidate | None) -> Floats:
    """Points of the support that are hard on any policy.

    In a box these are corners. A convex cost is worst at one of them, and they share histories, which is
    what keeps a policy from knowing its future.
    """
    geometry = geometry_of(instance, support)
    points = worst_points_in(support, candidate) if candidate else np.zeros((0, geometry.width))
    if not geometry.is_box:
        return points
    lower, upper = geometry.hull
    is_closed = np.isfinite(lower) & np.isfinite(upper)
    low, high = (np.where(is_closed, end, geometry.start) for end in (lower, upper))
    free = np.flatnonzero(low < high)
    if is_closed.all() and 2**free.size <= limits.RECOURSE_CORNERS:
        is_high = np.zeros((2**free.size, geometry.width), dtype=bool)
        is_high[:, free] = np.arange(len(is_high))[:, None] >> np.arange(free.size) & 1
        return np.where(is_high, high, low)
    # A value that does not matter to a row is left near the middle. It goes to each side in turn.
    shares = (points - low) / np.where(low < high, high - low, 1)
    corners = np.stack([np.where(shares > side, high, low) for side in (0.25, 0.75)], axis=1)
    corners = np.where(is_closed, corners, points[:, None]).reshape(-1, geometry.width)
    return distinct(np.r_[[high, low], corners])[: limits.RECOURSE_CORNERS]


def distinct(points: Floats) -> Floats:
    """The distinct points, in their order."""
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
