"""The radius that a confidence level gives a set. docs/reference/statistics.md has the assumptions."""

import math

import numpy as np

from drodsl.base.arrays import dense
from drodsl.base.diagnostics import error
from drodsl.data.samples import Samples
from drodsl.ir.set_options import Divergence, Wasserstein
from drodsl.ir.sets import Ambiguity
from drodsl.verify.case import rows_at_once
from drodsl.verify.norms import norm_of


def confident_radius(ambiguity: Ambiguity, samples: Samples, where: str) -> float:
    """`where` says in a message which rows these are."""
    options: Divergence | Wasserstein = ambiguity.typed
    assert options.confidence is not None
    count = 1 / float(samples.weights @ samples.weights)  # so many equal rows give as precise a mean
    if isinstance(options, Divergence):
        from statistics import NormalDist

        quantile = NormalDist().inv_cdf((1 - options.confidence) / 2) ** 2  # of chi-square with one degree
        return options.bend * quantile / (2 * count)
    if not (diameter := _diameter(options, samples)):
        message = f"`confidence` gives no radius {where}, since the random values do not vary"
        raise error("option", message, ambiguity.option_spans["confidence"], help="give a `radius`")
    return diameter * math.sqrt(-2 * math.log1p(-options.confidence) / count)


def _diameter(ball: Wasserstein, samples: Samples) -> float:
    """No two samples are farther apart than twice the greatest distance from the mean, and a label's cost."""
    rows, step = np.flatnonzero(samples.weights), rows_at_once(samples)
    first = dense(samples.random[rows[:1]])  # taken off, so that equal rows give exactly 0
    chunks = [rows[start : start + step] for start in range(0, rows.size, step)]
    shift = sum(samples.weights[chunk] @ (dense(samples.random[chunk]) - first) for chunk in chunks)
    reach = max(float(norm_of(ball.norm, (dense(samples.random[c]) - first - shift).T).max()) for c in chunks)
    return 2 * reach + (ball.label_cost if ball.label_cost < math.inf else 0.0)
