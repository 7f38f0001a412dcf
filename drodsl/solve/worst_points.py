"""The worst point of each entry of a risk under a bare support, as a solve's multipliers give it."""

import math
from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP_FLOOR, GAP_FLOOR_CAP, LEAST_CLEARANCE
from drodsl.data.distribution import Points
from drodsl.ir.expressions import Risk
from drodsl.solve.candidate import Candidate
from drodsl.verify.case import Case
from drodsl.verify.robust import Rows


@dataclass(frozen=True, eq=False)
class WorstPoints:
    points: Points
    values: Floats  # of each entry at its point
    # How far each value is from its checked bound, as a share of itself or, near zero, of its floor.
    shortfalls: Floats


def worst_points(candidate: Candidate | None, risk: Risk) -> WorstPoints | None:
    dual = None if candidate is None else candidate.compiled.duals.get(risk)
    if candidate is None or candidate.multipliers is None or dual is None or dual.points is None:
        return None
    points = dual.points(candidate.multipliers)
    values, terms = Rows(Case(candidate.compiled.instance, risk, candidate.decisions)).at(points)
    bounds = risk.direction * candidate.checker.evaluate(risk).ravel()
    sizes = np.maximum(np.abs(values), np.minimum(GAP_FLOOR * terms, GAP_FLOOR_CAP))
    shortfalls = np.abs(bounds - values) / np.maximum(sizes, math.sqrt(LEAST_CLEARANCE))
    return WorstPoints(points, risk.direction * values, np.where(points.is_found, shortfalls, np.inf))
