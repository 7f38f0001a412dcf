"""The game on one batch: the adversary draws labels z, and the predictor answers with predictions h.

    value = max over mixtures of z, min over mixtures of h, of E[1 - metric(h, z) + potentials @ (z - labels)]

It is convex in the potentials, and E[z] - labels is a subgradient. Best responses to the two strategies
bound the value from both sides, so no solver is taken at its word.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base import limits
from drodsl.base.arrays import Floats, finite_vector
from drodsl.base.diagnostics import error
from drodsl.base.threads import blas_threads
from drodsl.base.tolerances import SOLVER_GAP
from drodsl.ir.metrics.interior import path
from drodsl.ir.metrics.knots import FEW
from drodsl.ir.metrics.oracle import DoubleOracle
from drodsl.ir.metrics.strategies import Strategy, best_metric, evened, worst_payoffs
from drodsl.ir.metrics.tables import Metric, Tables, binary

_ACCEPTED = SOLVER_GAP  # where round-off stops short of the tolerance
_BRIEF, _LONG, _LAST = 2, 400, 4000  # the oracle's pivots for each row

TOLERANCE = 1e-9  # the gap that a game aims at, as a share of the metric's range


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The solution of a metric's game."""

    value: float  #: What the adversary's strategy attains.
    gradient: Floats  #: That of the value in the potentials, or at a kink one of the subgradients.
    gap: float  #: The game's value lies between `value` and `value + gap`.
    adversary: Strategy  #: Its `vectors()` gives label vectors, one a row, and their probabilities.
    predictor: Strategy  #: The same for the predictions.


def play(
    metric: Metric, potentials: ArrayLike, labels: ArrayLike, tolerance: float = TOLERANCE
) -> Equilibrium:
    """`labels` holds 0 and 1. `tolerance` is the gap to reach, as a share of the metric's range."""
    given, actual = finite_vector(potentials, "potentials", "metric"), binary(labels, "labels")
    if given.size != actual.size:
        raise error("metric", f"there are {given.size} potentials for {actual.size} labels")
    if given.size > limits.METRIC_BATCH:
        message = f"a metric's game has {given.size:,} rows; the limit is {limits.METRIC_BATCH}"
        raise error("limit", message, help="split the batch, and average the losses")
    if not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise error("argument", f"the tolerance must lie between 0 and 1, not {tolerance!r}")
    tables = metric.tables(given.size)
    unit = tables.unit
    # A potential beyond the metric's range decides its label, whatever the predictor does.
    held = given.clip(-2 * unit, 2 * unit)
    is_decided, order = held != given, np.argsort(-held)
    falling, back = held[order], order.argsort()

    best: tuple[float, float, Strategy, Strategy] | None = None
    with blas_threads(1):
        for pair in _candidates(tables, falling, tolerance * unit):
            adversary, predictor = (replace(each, joint=evened(each.joint, falling)[back]) for each in pair)
            reached = best_metric(tables, adversary) - held @ adversary.chances
            gap = reached - worst_payoffs(tables, predictor, held).min()
            if gap < (best[0] if best else np.inf):
                best = gap, reached, adversary, predictor
            if gap <= tolerance * unit:
                break
    if best is None or best[0] > max(tolerance, _ACCEPTED) * unit:
        raise error("unsettled", "the game of the metric was not solved: its two bounds stayed apart")
    gap, reached, adversary, predictor = best
    gradient = np.where(is_decided, given > 0, adversary.chances) - actual
    value = 1 - reached - held @ actual + (given - held) @ gradient
    return Equilibrium(float(value), gradient, max(float(gap), 0.0), adversary, predictor)


def _candidates(tables: Tables, potentials: Floats, gap: float) -> Iterator[tuple[Strategy, Strategy]]:
    """For falling potentials, by each method in turn, from the quickest to the surest.

    On few rows the central path is quicker than the oracle, unless its first vectors are enough. On many, the
    counts next to the best ones are almost as good, and the path needs more steps as well as dearer ones.
    """
    oracle = DoubleOracle(tables, potentials)
    yield from oracle.turns(gap, (_LONG if tables.size > FEW else _BRIEF) * tables.size)
    is_open, accepted = np.ones(tables.size + 1, dtype=bool), _ACCEPTED / 2 * tables.unit
    if oracle.gap > accepted:
        for pair in path(tables, potentials, gap):
            yield pair
            is_open = pair[0].mass > 1e-4 / tables.size
    for pair in oracle.turns(gap, _LAST * tables.size, accepted):
        yield pair
        return

    from drodsl.ir.metrics.vertex import restricted  # scipy.optimize is slow to load

    while vertex := restricted(tables, potentials, np.flatnonzero(is_open)):
        yield vertex
        payoffs = worst_payoffs(tables, vertex[1], potentials)
        if not (is_better := payoffs < payoffs[is_open].min()).any():
            return
        is_open |= is_better
