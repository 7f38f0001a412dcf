"""The highest probability of an event over a Wasserstein ball of order 1, at fixed decisions.

It is the least, over lambda >= 0, of lambda radius + mean max(0, 1 - lambda distance_i).
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import FEASIBILITY, TIE
from drodsl.data.distribution import outcomes_of
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.expressions import Uses
from drodsl.verify.branches import Differentiator
from drodsl.verify.case import Case
from drodsl.verify.norms import dual_norm
from drodsl.verify.walls import Climb, walls_of


def probability_bound(case: Case) -> float:
    """Bounds direction * probability. The lowest probability is 1 less the highest of the opposite event."""
    (operand,), direction, rows = case.risk.args, case.risk.direction, np.flatnonzero(case.samples.weights)
    own, weights = outcomes_of(case.samples, rows), case.samples.weights[rows]
    is_strict = case.risk.terms[0].strict == (direction > 0)
    is_solved = Uses.DECISION in operand.uses
    distances, walls = np.full(weights.size, np.inf), walls_of(case.instance, case.ball)
    selectors = direction * np.eye(math.prod(operand.dims))
    for (outcomes, transport_cost), selector in product(_labellings(case, own), selectors):
        evaluate = case.at(outcomes)
        round_off = TIE * np.abs(selector) @ evaluate.terms(operand).reshape(selector.size, -1)
        for margin, slope in Differentiator(evaluate)(operand, selector.reshape(*operand.dims, 1)).pieces():
            steepness = dual_norm(case.ball.norm, slope)
            depth = np.where(margin < -round_off, is_solved * round_off - margin, 0)
            fixed = np.where(margin > round_off if is_strict else margin >= -round_off, 0, np.inf)
            with np.errstate(all="ignore"):
                away = np.where(steepness > 0, depth / steepness, fixed)
            if walls is not None:
                climb = Climb(case.ball.norm, walls, own.random, slope.T)
                lengths = climb.lengths(np.broadcast_to(depth, weights.shape))
                away = np.where(climb.gets_in(margin, round_off, is_strict) | (fixed == 0), lengths, np.inf)
            away = np.where(np.isnan(margin), np.nan, away)
            distances = np.minimum(distances, transport_cost + away)
    if np.isnan(distances).any():
        return np.inf
    order = np.argsort(distances)[: np.isfinite(distances).sum()]
    distances, weights = distances[order], weights[order]
    # At lambda = 1 / distance_k only the nearer samples count; lambda = 0 gives all that can be reached.
    mass, cost, apart = np.cumsum(weights), np.cumsum(weights * distances), distances > 0
    # A solver's answer may guard against a radius that is short by its tolerance.
    radius = case.ball.radius * (1 - is_solved * FEASIBILITY)
    with np.errstate(over="ignore"):
        bounds = mass[apart] + (radius - cost[apart]) / distances[apart]
    return float(bounds.min(initial=weights.sum())) - (direction < 0)


def _labellings(case: Case, own: Outcomes) -> list[tuple[Outcomes, Floats]]:
    """The samples with each label that they can take, and what that costs each."""
    label, cost = case.samples.label, case.ball.label_cost
    if label is None or cost == math.inf:
        return [(own, np.zeros(1))]
    return [(replace(own, labels=np.array([k])), cost * (own.labels != k)) for k in range(len(label.names))]
