"""The double oracle: a matrix game among a few label vectors, to which each player adds better ones in turn.

A vector holds the share of each knot's rows that is positive. An equilibrium mixes about as many vectors as
there are knots, so the matrix stays small, and a dense simplex method solves it.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dgemv, dger
from scipy.linalg.lapack import dgesv, dgetrs

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import FAINT, ROUND_OFF, SOLVER_FEASIBILITY
from drodsl.ir.metrics.knots import Knots
from drodsl.ir.metrics.strategies import Strategy
from drodsl.ir.metrics.tables import Tables

_SLACK = SOLVER_FEASIBILITY / 100  # by which the simplex method may miss a bound, to get a larger pivot
_RESPONSES, _SWAPS = 15, 60  # the most that one turn adds of each
_SHIFTS = 150  # the most that the adversary gets around new knots
_ENTRIES = 400**2  # in a larger matrix, a pivot counts as several
_IDLE = 3  # turns in a row without a pivot, after which only round-off is left
_LIFE = 2  # the turns for which an unused vector is kept; it doubles whenever the vector comes back
_REFINE = 0.3  # knots are added once the gap among them is this share of what interpolation loses


class _Player:
    """Gets slope[j, k] (own @ other) + level[j, k] + pull @ own, for its j-th count and the other's k-th.

    Each of these products is weighted by the rows that a knot stands for.
    """

    def __init__(self, counts: Ints, slope: Floats, level: Floats) -> None:
        self.counts, self.slope, self.level = counts, slope, level
        self.at = np.arange(counts.size)  # the places of the vectors' counts

    def start(self, weights: Floats, pull: Floats, known: Floats) -> None:
        """Starts from these vectors, and the one that takes the first rows for each count in play."""
        self.weights, self.pull = weights, pull
        self.vectors = np.concatenate([_firsts(self.counts[np.unique(self.at)], weights), known])
        self.at = self._places(self.vectors)
        self.lives, self.returns = np.full(self.at.size, _LIFE), Counter[bytes]()
        # The last equilibrium.
        self.used, self.chances, self.value = np.zeros(0, np.intp), np.zeros(0), 0.0

    def _places(self, vectors: Floats) -> Ints:
        return self.counts.searchsorted((vectors @ self.weights).round())

    def payoffs(self, other: "_Player") -> Floats:
        """The payoffs, with a row for each of the other's vectors and a column for each of its own."""
        slope, level = (table[self.at].T[other.at] for table in (self.slope, self.level))
        rows = other.vectors * self.weights
        own, others = self.vectors @ (self.weights * self.pull), rows @ other.pull
        return np.asarray(rows @ self.vectors.T * slope + level + own - others[:, None])

    def prospects(self, other: "_Player") -> tuple[Floats, Floats, Floats]:
        """Against the other's mixture, for each count: what a row adds, the best vector, and its payoff."""
        at, mixture = other.at[other.used], other.chances[:, None] * other.vectors[other.used]
        gains = self.slope[:, at] @ mixture + self.pull
        order = np.argsort(ROUND_OFF * np.arange(self.pull.size) - gains)  # ties go to the first knots
        best = np.empty_like(gains)
        best[np.arange(len(gains))[:, None], order] = _firsts(self.counts, self.weights[order])
        payoffs = (best * gains - mixture.sum(axis=0) * other.pull) @ self.weights
        return gains, best, payoffs + self.level[:, at] @ other.chances

    def respond(self, gains: Floats, best: Floats, excess: Floats, generator: np.random.Generator) -> None:
        """Adds best responses for the counts that gain most or are in use, and neighbours of those in use."""
        new = best[np.argsort(-excess)[: min(_RESPONSES, np.count_nonzero(excess > _SLACK))]]
        if (open_ := self.used[excess[self.at[self.used]] > _SLACK]).size:
            chosen = open_[generator.integers(open_.size, size=_SWAPS)]
            near = _swapped(self.vectors[chosen], gains[self.at[chosen]], self.weights, generator)
            new = np.concatenate([new, near, best[self.at[open_]]])
        keys = new.astype(np.float32).view(f"V{4 * self.pull.size}")  # equal but for round-off
        distinct = dict(zip(keys.ravel().tolist(), range(len(new)), strict=True))
        self.returns.update(distinct.keys())
        new = new[list(distinct.values())]

        self.lives -= 1
        self.lives[self.used] = np.maximum(self.lives[self.used], _LIFE)
        is_kept = self.lives > 0
        self.used = is_kept.cumsum()[self.used] - 1
        self.vectors = np.concatenate([self.vectors[is_kept], new])
        self.at = np.concatenate([self.at[is_kept], self._places(new)])
        lives = [_LIFE << min(self.returns[key] - 1, 30) for key in distinct]
        self.lives = np.concatenate([self.lives[is_kept], np.array(lives, int)])

    def strategy(self, knots: Knots) -> Strategy:
        shares = self.chances[:, None] * np.eye(self.counts.size)[self.at[self.used]]
        return Strategy.nearby(
            self.counts, knots.shares @ self.vectors[self.used].T @ shares, shares.sum(axis=0)
        )


def _firsts(counts: Ints, weights: Floats) -> Floats:
    """The vectors in which the first rows are positive, as many as each count."""
    return np.asarray(((counts[:, None] - weights.cumsum(axis=-1)) / weights + 1).clip(0, 1))


def _swapped(vectors: Floats, gains: Floats, weights: Floats, generator: np.random.Generator) -> Floats:
    """Each vector with rows that gain little exchanged for some that gain more, chosen at random."""
    is_in, is_out = vectors > FAINT, vectors < 1 - FAINT
    weakest = np.where(is_in, gains, np.inf).min(axis=1)
    strongest = np.where(is_out, gains, -np.inf).max(axis=1)
    merit = (gains - (weakest + strongest)[:, None] / 2) * generator.random(gains.shape)
    giver, taker = (
        np.where(is_in, merit, np.inf).argmin(axis=1),
        np.where(is_out, merit, -np.inf).argmax(axis=1),
    )
    return np.asarray(_moved(vectors, giver, taker, weights)[strongest > weakest + _SLACK])


def _shifted(vectors: Floats, new: Ints, weights: Floats, generator: np.random.Generator) -> Floats:
    """Vectors with rows moved to or from a new knot, which interpolation alone ties to its neighbours."""
    each, at = np.nonzero((vectors[:, new] > FAINT) & (vectors[:, new] < 1 - FAINT))
    each, at, beside = np.tile(each, 4), np.tile(new[at], 2), np.r_[new[at] - 1, new[at] + 1]
    chosen = generator.permutation(each.size)[:_SHIFTS]
    return _moved(vectors[each[chosen]], np.r_[at, beside][chosen], np.r_[beside, at][chosen], weights)


def _moved(vectors: Floats, giver: Ints, taker: Ints, weights: Floats) -> Floats:
    """Moves as many positive rows as it can from one knot of each vector to another, in place."""
    each = np.arange(len(vectors))
    moved = np.minimum(vectors[each, giver] * weights[giver], (1 - vectors[each, taker]) * weights[taker])
    vectors[each, giver] -= moved / weights[giver]
    vectors[each, taker] += moved / weights[taker]
    return vectors


class DoubleOracle:
    """The double oracle, for potentials that fall from row to row."""

    def __init__(self, tables: Tables, potentials: Floats) -> None:
        self.size, self.unit, self.knots = tables.size, tables.unit, Knots(potentials / tables.unit)
        slope, level = tables.slope / self.unit, (tables.level - tables.span[0]) / self.unit
        self.adversary = _Player(np.arange(self.size + 1), -slope.T, -level.T)
        self.predictor = _Player(tables.counts, slope, level)
        self.generator, self.pivots, self.gap = np.random.default_rng(0), 0, np.inf
        nothing = np.zeros((0, self.knots.at.size))
        self._start(nothing, nothing, self.adversary.counts)

    def _start(self, labels: Floats, predictions: Floats, counts: Ints) -> None:
        """Where the potentials are weak, the adversary makes one label differ from all the others."""
        weights, single = self.knots.weights, np.diag(1 / self.knots.weights)
        odd = [vectors for count, vectors in ((1, single), (self.size - 1, 1 - single)) if count in counts]
        self.adversary.start(weights, self.knots.potentials, np.concatenate([labels, *odd]))
        self.predictor.start(weights, np.zeros(weights.size), predictions)
        self.mover, self.other, self.idle, self.is_fresh = self.adversary, self.predictor, 0, True

    def _refine(self, losses: Floats) -> None:
        """Where the first vectors were enough, more knots cost little."""
        coarse, self.knots = self.knots, self.knots.refined(losses, 4 if self.is_fresh else 2)
        onto = coarse.interpolation(self.knots.potentials).T
        labels, predictions = (each.vectors[each.used] @ onto for each in (self.adversary, self.predictor))
        new = np.flatnonzero(~np.isin(self.knots.at, coarse.at))
        labels = np.concatenate([labels, _shifted(labels, new, self.knots.weights, self.generator)])
        self._start(labels, predictions, self.adversary.at[self.adversary.used])

    def turns(self, gap: float, pivots: int, accepted: float = 0) -> Iterator[tuple[Strategy, Strategy]]:
        """Plays on, up to that many pivots in all, and gives the strategies if their gap is small enough.

        It aims at `gap`. If it stops short of that, `accepted` will do.
        """
        while self.idle < _IDLE:
            mover, other, adversary = self.mover, self.other, self.adversary
            if not (made := _solve(mover, other)):
                self.idle = _IDLE
                break
            self.pivots += made * (1 + mover.at.size * other.at.size // _ENTRIES)
            self.idle = self.idle + 1 if made == 1 else 0
            own_gains, own_best, own = mover.prospects(other)
            gains, best, others = other.prospects(mover)
            losses = self.knots.losses(adversary.chances @ adversary.vectors[adversary.used])
            among_knots = max(own.max() + others.max(), 0)
            self.gap = (among_knots + losses.sum()) * self.unit
            if self.gap <= gap or self.pivots >= pivots:
                break
            if among_knots < _REFINE * losses.sum():
                self._refine(losses)
                self.gap = np.inf
                continue
            value, self.is_fresh = mover.value, False
            if others.max() + value > (own.max() - value) / 100:
                other.respond(gains, best, others + value, self.generator)
                self.mover, self.other = other, mover
            else:
                mover.respond(own_gains, own_best, own - value, self.generator)
        if self.gap <= max(gap, accepted):
            yield self.adversary.strategy(self.knots), self.predictor.strategy(self.knots)


def _solve(mover: _Player, other: _Player) -> int:
    """Solves the matrix game, from the last basis. Returns one more than the pivots, or 0 if it broke down.

    With costs G > 0 for the mover, it is: maximise sum(x) subject to G x <= 1 and x >= 0. Only the mover has
    new vectors, so the last basis is feasible. The table is built afresh, so round-off does not pile up.
    """
    payoffs = mover.payoffs(other)
    (height, width), ceiling = payoffs.shape, payoffs.max() + 1
    table = np.empty((height + 1, width + 1))
    table[:-1, :-1], table[:-1, -1], table[-1, :-1], table[-1, -1] = ceiling - payoffs, 1, -1, 0
    # The variable that each row and column stands for. Those below the height are the slacks.
    basic, rest = np.arange(height), height + np.arange(width)
    if (rows := other.used).size:
        columns = mover.used
        right, across = table[rows], table[:, columns]
        right[:, columns], table[:, columns] = np.eye(rows.size), 0
        factors, order, solved, failure = dgesv(across[rows], right)
        if failure:
            return 0
        # The basis can be nearly singular. Only prices from a solve of their own leave small residuals.
        costs = table[-1] + dgetrs(factors, order, np.ones(rows.size), trans=1)[0] @ right
        table -= across @ solved
        table[-1] = costs
        table[rows], basic[rows], rest[columns] = solved, height + columns, rows
    room, prices = table[:-1, -1], table[-1, :-1]
    lengths = np.einsum("ij,ij->j", table, table) + 1  # of the edges, squared
    made = 1
    while True:
        descents = np.minimum(prices + _SLACK, 0)
        enters = (descents * descents / lengths[:-1]).argmax()  # the steepest edge
        if not descents[enters] < 0:
            break
        column = table[:, enters].copy()
        # Harris's rule: the largest pivot among the rows that block within the slack.
        rates, left = column[:-1], np.maximum(room, 0)
        speeds = rates / (left + _SLACK)
        leaves = (rates * (rates >= left * speeds[speeds.argmax()])).argmax()
        if not (pivot := float(rates[leaves])) > _SLACK or (made := made + 1) > 4 * (height + width):
            return 0
        room[leaves] = max(left[leaves], ROUND_OFF)  # every step gains, so no basis comes back
        row = table[leaves] / pivot
        length = column.dot(column) + 1  # Goldfarb and Reid's update
        lengths += row * dgemv(-2.0, table.T, column, length, row)
        np.maximum(lengths, 1 + row * row, out=lengths)
        lengths[enters] = length / pivot**2
        dger(-1.0, row, column, a=table.T, overwrite_a=True)
        table[leaves], table[:, enters] = row, column / -pivot
        table[leaves, enters] = 1 / pivot
        basic[leaves], rest[enters] = rest[enters], basic[leaves]
    if not np.isfinite(table[-1]).all():
        return 0
    # Round-off can leave a chance below 0. It is a price in the other's turn, which then mends it.
    own, others = np.maximum(room[basic >= height], 0), np.maximum(prices[rest < height], 0)
    mover.used, mover.chances = basic[basic >= height] - height, own / own.sum()
    other.used, other.chances = rest[rest < height], others / others.sum()
    mover.value = ceiling - 1 / table[-1, -1]
    return made
