"""The radius that a confidence level gives a set. docs/reference/sets.md has the assumptions."""

import math
from collections.abc import Iterator

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import error
from drodsl.data.samples import Samples
from drodsl.ir.set_options import Divergence, Wasserstein
from drodsl.ir.sets import Ambiguity, Norm
from drodsl.verify.case import rows_at_once
from drodsl.verify.norms import norm_of


def confident_radius(ambiguity: Ambiguity, samples: Samples, where: str) -> float:
    """`where` says in a message which rows these are."""
    options: Divergence | Wasserstein = ambiguity.typed
    assert options.confidence is not None
    count = 1 / samples.parts.total(_squared_weights)  # so many equal rows give as precise a mean
    if isinstance(options, Divergence):
        from statistics import NormalDist

        quantile = NormalDist().inv_cdf((1 - options.confidence) / 2) ** 2  # of chi-square with one degree
        return options.bend * quantile / (2 * count)
    if not (diameter := _diameter(options, samples)):
        message = f"`confidence` gives no radius {where}, since the random values do not vary"
        raise error("option", message, ambiguity.option_spans["confidence"], help="give a `radius`")
    return diameter * math.sqrt(-2 * math.log1p(-options.confidence) / count)


def _squared_weights(part: Samples) -> float:
    return float(part.weights @ part.weights)


def _diameter(ball: Wasserstein, samples: Samples) -> float:
    """No two samples are farther apart than twice the greatest distance from the mean, and a label's cost."""
    first = dense(samples.random[np.flatnonzero(samples.weights)[:1]])
    reach = max(samples.parts.map(_reach, ball.norm, first, samples.parts.total(_shift, first)))
    return 2 * reach + (ball.label_cost if ball.label_cost < math.inf else 0.0)


def _moves(part: Samples, first: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The weights and rows, a few at a time. One row is taken off, so that equal rows give exactly 0."""
    rows, step = np.flatnonzero(part.weights), rows_at_once(part)
    for chunk in (rows[start : start + step] for start in range(0, rows.size, step)):
        yield part.weights[chunk], dense(part.random[chunk]) - first


def _shift(part: Samples, first: Floats) -> Floats:
    return sum((weights @ moves for weights, moves in _moves(part, first)), np.zeros(first.size))


def _reach(part: Samples, norm: Norm, first: Floats, shift: Floats) -> float:
    return max((float(norm_of(norm, (moves - shift).T).max()) for _, moves in _moves(part, first)), default=0)
