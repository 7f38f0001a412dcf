"""Whether a distribution lies in a Wasserstein ball, by the transport plan that comes with it."""

import math

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP
from drodsl.data.distribution import Distribution
from drodsl.verify.case import Case
from drodsl.verify.norms import norm_of
from drodsl.verify.supports import faces_of, outside, sample_steps


def lengths(case: Case, distribution: Distribution) -> Floats:
    """The length of each atom's move."""
    if distribution.moves is None:
        return np.zeros(distribution.weights.size)
    return norm_of(case.ball.norm, distribution.moves.T)


def violation(case: Case, distribution: Distribution) -> float:
    options, samples, weights = case.ball, case.samples, distribution.weights
    assert distribution.sources is not None
    arrived = np.bincount(distribution.sources, weights, samples.count)
    faults = [np.abs(arrived - samples.weights).sum(), -weights.min()]
    distances = lengths(case, distribution)
    if distribution.labels is not None and samples.label is not None:
        is_flipped = distribution.labels != samples.label.codes[distribution.sources]
        distances = distances + np.where(is_flipped, options.label_cost, 0)
    if distances.any():
        order, spent = options.order, distances.max()
        if order < math.inf and spent < math.inf:  # the longest is divided out, so that no square overflows
            spent *= (weights @ (distances / spent) ** order) ** (1 / order)
        faults.append(spent / options.radius - 1 if options.radius else math.inf)
    if options.support is not None:
        faces = faces_of(case.instance, options.support)
        points = distribution.outcomes(samples).random
        faults.append(GAP * outside(faces, points, sample_steps(samples.random)).max())
    return float(np.max(faults))
