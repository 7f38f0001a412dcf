"""A metric's worst case, bounded by weak duality and best responses in the game at given potentials."""

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.distribution import outcomes_of
from drodsl.ir.metrics.game import TOLERANCE, play
from drodsl.ir.set_options import MomentMatching
from drodsl.verify.case import Case, criterion_of
from drodsl.verify.conditional import dual_size, features


def upper_bound(case: Case, coefficients: Floats) -> float:
    """Any coefficients give a bound. They come multiplied by the risk's weight."""
    scored, rows = criterion_of(case.risk), case.samples.count
    factor = abs(case.risk.terms[0].weight)
    lead = scored.leads(coefficients / (factor or 1))
    scores = np.asarray(features(case) @ lead[:-1]) + lead[-1]
    is_positive, options = outcomes_of(case.samples).labels == scored.positive, MomentMatching.of(case.risk)
    found = play(scored.metric, scores / rows, is_positive, TOLERANCE / 10)  # its gap loosens the bound
    price = options.radius * dual_size(options.norm, coefficients)
    return float(factor * (found.value + found.gap - 1) + price)
