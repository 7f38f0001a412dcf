"""The highest probability of an event without decisions: the nearest samples are carried into it."""

import numpy as np

from drodsl.ambiguity.wasserstein.event import Event
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.tolerances import FAINT, LEAST_CLEARANCE, TIE, TINY
from drodsl.compile.norms import length
from drodsl.compile.set_kind import Adversary, Dual
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.data.samples import Samples
from drodsl.program.affine import Affine
from drodsl.verify.walls import Climb

_PAST_THE_EDGE = FAINT  # of a move, so that it ends inside an event that leaves out its boundary


def dual(event: Event) -> Dual:
    samples = event.context.instance.samples(event.risk.table)
    distances, directions, labels, ties = _ways_in(event, samples)
    rows = np.flatnonzero(np.isfinite(distances))
    rows = rows[np.argsort(distances[rows])]
    costs = samples.weights[rows] * distances[rows]
    left = np.maximum(event.radius - (np.cumsum(costs) - costs), 0)
    shares = np.zeros(samples.count)  # of each sample, how much is carried
    shares[rows] = np.divide(left, costs, out=np.ones(rows.size), where=costs > left)
    steps = np.where(shares > 0, distances, 0)
    transport_costs = np.where((shares > 0) & (labels != outcomes_of(samples).labels), event.label_cost, 0)
    found = _carried(event, samples, shares, steps - transport_costs + ties, directions, labels)
    price = 1 / steps.max() if steps.any() and (shares[rows] < 1).any() else 0.0
    value = Affine.constant(shares @ samples.weights - (event.risk.direction < 0))
    return Dual(value, lambda *_: found, radius_price=lambda _: price, is_only_a_bound=not found.is_whole)


def _ways_in(event: Event, samples: Samples) -> tuple[Floats, Floats, Ints, Floats]:
    """Each sample's distance from the event, the direction and label that lead there, and a tie's width."""
    is_strict = event.risk.terms[0].strict == (event.risk.direction > 0)
    distances, directions = np.full(samples.count, np.inf), np.zeros(samples.random.shape)
    labels, ties = outcomes_of(samples).labels.copy(), np.zeros(samples.count)
    for margin, slopes in zip(event.margins, event.slopes, strict=True):
        round_off = TIE * margin.terms(event.operand).max(axis=0)
        group, flips = margin.group, margin.scope.label != margin.group.label
        for values, slope in zip(group.values(margin.entries), slopes, strict=True):
            gains, moves = event.steepest(group.values(slope).T)
            values[np.abs(values) <= round_off] = 0
            moves[values > 0] = 0
            happens = values > 0 if is_strict else values >= 0
            away = np.divide(np.maximum(-values, 0), gains, out=np.where(happens, 0, np.inf), where=gains > 0)
            if event.walls is not None:
                climb = Climb(event.norm, event.walls, group.random, group.values(slope).T)
                lengths = climb.lengths(np.maximum(-values, 0))
                away = np.where(climb.gets_in(values, round_off, is_strict) | happens, lengths, np.inf)
                # From the boundary itself, the way in is that of the least step.
                moves = climb.moves(np.where(values > 0, 0, np.maximum(-values, round_off + LEAST_CLEARANCE)))
                moves /= np.maximum(length(event.norm, moves), TINY)[:, None]
            away += event.label_cost if flips else 0
            nearer = away < distances[group.rows]
            distances[group.rows[nearer]], directions[group.rows[nearer]] = away[nearer], moves[nearer]
            width = np.divide(is_strict * round_off, gains, out=0 * round_off, where=gains > 0)
            ties[group.rows[nearer]] = width[nearer]
            if flips and margin.scope.label is not None:  # the own label comes first
                labels[group.rows[nearer]] = margin.scope.label
    return distances, directions, labels, ties


def _carried(
    event: Event, samples: Samples, shares: Floats, steps: Floats, directions: Floats, labels: Ints
) -> Adversary:
    moved, left = np.flatnonzero(shares), np.flatnonzero((shares < 1) & (samples.weights > 0))
    lengths = steps[moved] + _PAST_THE_EDGE * (steps[moved] + min(event.radius, steps.max() or event.radius))
    # Far from the origin, a move must also outlast the rounding of the point that it ends at.
    heading = np.abs(directions[moved])
    rounding = (np.spacing(np.abs(dense(outcomes_of(samples, moved).random))) * heading).sum(axis=1)
    lengths += np.divide(rounding, (heading**2).sum(axis=1), out=0 * rounding, where=rounding > 0)
    moves, sources = np.r_[directions[moved] * lengths[:, None], 0 * directions[left]], np.r_[moved, left]
    weights = np.r_[shares[moved], 1 - shares[left]] * samples.weights[sources]
    fits = np.ones(sources.size, dtype=bool)
    points = dense(outcomes_of(samples, sources).random)
    if event.walls is not None:
        moves = np.clip(moves, np.minimum(event.walls[0] - points, 0), np.maximum(event.walls[1] - points, 0))
    elif event.support is not None:
        fits = event.support.room(points, moves, np.zeros(event.support.slack.size)) >= 1
    order = np.argsort(sources, kind="stable")
    taken = np.r_[labels[moved], outcomes_of(samples).labels[left]]
    distribution = Distribution(weights[order], sources[order], (moves * fits[:, None])[order], taken[order])
    return Adversary(distribution, bool(fits.all()))
