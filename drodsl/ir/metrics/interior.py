"""Follows the central path of the game itself, with both players' marginals as one unknown.

Z = [Q | P] has a row for each sample and a column for each count other than 0 and all; `mass` holds the
probabilities of every count. Each player minimises, and their gradients are skew in each other:

    Z M + c - a + b - t = 0          a, b, g: the prices of Z >= 0, Z <= mass and mass >= 0
    N mass + e - sum_i b + l t - v - g = 0       t, v: those of sum_i Z = l mass and of a player's total

Samples meet only through `mass` and t. M holds the table of slopes, whose rank r is 1 for most metrics and
about 8 for F-beta, so Woodbury's identity eliminates each sample in O(n r^2). A step costs O(n^3 r).
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dgetrf, dgetrs

from drodsl.base.arrays import Floats
from drodsl.ir.metrics.strategies import Strategy
from drodsl.ir.metrics.tables import Tables

_STEPS = 80
# These alter Newton's matrix and never the residuals, so they do not move the solution.
_RANK_CUT, _CUT_PER_GAP = 1e-4, 3.0  # far from the solution, a rougher M does as well
_DAMPING = 3e-6  # added to the diagonal, which bounds the cancellation in Woodbury's identity
_STALLED = 1e-6  # of the gap that is sought: what remains then is round-off in the residuals
_TO_BOUNDARY = 0.995

_Step = tuple[Floats, Floats, Floats, Floats]  # of Z, mass, t and v


class _Direction(NamedTuple):
    step: _Step
    moves: Floats  # of the slacks
    changes: Floats  # of their prices
    reach: Floats  # how far the adversary and the predictor can go along it


class _LowRank(NamedTuple):
    """M = B J B' for the basis B and a quarter turn J."""

    basis: Floats
    products: Floats  # of each row of B with itself
    turn: Floats  # the inverse of J


class _Layout:
    """What depends on the tables alone. Masses are ordered with the counts that have a column first."""

    def __init__(self, tables: Tables) -> None:
        n, least, self.unit = tables.size, tables.span[0], tables.unit
        counts = np.r_[np.arange(n + 1), tables.counts]
        is_inner = (counts > 0) & (counts < n)
        self.order = np.argsort(~is_inner, kind="stable")
        self.counts, self.width = counts[self.order], int(is_inner.sum())
        self.players = np.stack([self.order <= n, self.order > n]).astype(float)

        level = (tables.level - least) / self.unit
        skew = np.block([[np.zeros((n + 1, n + 1)), level.T], [-level, np.zeros((len(level),) * 2)]])
        self.mass_skew = skew[np.ix_(self.order, self.order)]
        slope = tables.slope[is_inner[n + 1 :], 1:n] / self.unit
        self.skew = np.block([[np.zeros((n - 1, n - 1)), -slope.T], [slope, np.zeros((len(slope),) * 2)]])
        self._left, self._sizes, self._right = np.linalg.svd(slope, full_matrices=False)
        self._of_rank = cache(self._truncated)

    def low_rank(self, cut: float) -> _LowRank:
        """M without the singular values below that share of the largest."""
        return self._of_rank(int((self._sizes > cut * self._sizes.max(initial=0)).sum()))

    def _truncated(self, rank: int) -> _LowRank:
        roots, basis = np.sqrt(self._sizes[:rank]), np.zeros((self.width, 2 * rank))
        if rank:
            basis = block_diag(self._right[:rank].T * roots, self._left[:, :rank] * roots)
        products = (basis[:, :, None] * basis[:, None, :]).reshape(self.width, 4 * rank**2)
        return _LowRank(basis, products, np.eye(2 * rank, k=-rank) - np.eye(2 * rank, k=rank))


_layout = lru_cache(maxsize=16)(_Layout)


def path(tables: Tables, potentials: Floats, gap: float) -> Iterator[tuple[Strategy, Strategy]]:
    """Ever better strategies of the adversary and the predictor, from when their gap may be near `gap`."""
    point = _Point(_layout(tables), potentials)
    for step in range(_STEPS):
        if not point.advance():
            return
        estimate = point.slacks @ point.prices * point.layout.unit
        if estimate < 5 * gap or step == _STEPS - 1:
            yield _strategies(tables, point.layout, point.z, point.mass)
        if estimate < _STALLED * gap:
            return


class _Point:
    """Mehrotra's predictor and corrector, then one of Gondzio's.

    A player's marginals and the other's prices make one linear program, so each pair has its own step length.
    """

    def __init__(self, layout: _Layout, potentials: Floats) -> None:
        self.layout, self.n, self.m = layout, potentials.size, layout.width
        n, m, self.is_adversary = self.n, self.m, layout.players[0] > 0
        self.pull = -np.outer(potentials, self.is_adversary[:m]) / layout.unit
        self.mass_pull = (self.is_adversary & (layout.counts == n)) * -potentials.sum() / layout.unit
        self.owners = np.r_[np.tile(self.is_adversary[:m], 2 * n), self.is_adversary]  # of the slacks
        self.mass = (1 / layout.players.sum(axis=1)) @ layout.players
        self.z = np.tile(self.mass[:m] * layout.counts[:m] / n, (n, 1))
        self.t, self.v = np.zeros(m), np.zeros(2)
        self.slacks = self._slacks(self.z, self.mass)
        self.prices = (1 + np.abs(potentials).sum() / layout.unit) / self.slacks.size / self.slacks

    def _slacks(self, z: Floats, mass: Floats) -> Floats:
        return np.concatenate([z.ravel(), (mass[: self.m] - z).ravel(), mass])

    def _split(self, joined: Floats) -> tuple[Floats, Floats, Floats]:
        below, above = joined[: 2 * self.n * self.m].reshape(2, self.n, self.m)
        return below, above, joined[2 * self.n * self.m :]

    def _newton(self) -> Callable[[Floats | float], _Direction]:
        """Gives the direction that leads, to first order, to these products of slacks and prices."""
        layout, m, stiffness = self.layout, self.m, self.prices / self.slacks
        cut = np.clip(_CUT_PER_GAP * (self.slacks @ self.prices), _RANK_CUT, 0.5)
        solve = _factor(layout, layout.low_rank(cut), *self._split(stiffness))
        of_z = self.t - self.z @ layout.skew - self.pull
        of_mass = self.v @ layout.players - layout.mass_skew @ self.mass - self.mass_pull
        of_mass[:m] -= layout.counts[:m] * self.t
        of_sums = layout.counts[:m] * self.mass[:m] - self.z.sum(axis=0)

        def direction(products: Floats | float) -> _Direction:
            wanted = products / self.slacks
            a, b, g = self._split(wanted)
            of_masses = of_mass + g
            of_masses[:m] += b.sum(axis=0)
            step = solve(of_z + a - b, of_masses, of_sums, 1 - layout.players @ self.mass)
            moves = self._slacks(step[0], step[1])
            changes = wanted - self.prices - stiffness * moves
            rates = moves / self.slacks, changes / self.prices
            fastest = [np.where(self.owners, *rates).min(), np.where(self.owners, *rates[::-1]).min()]
            return _Direction(step, moves, changes, np.minimum(-1 / np.minimum(fastest, -1e-3), 2))

        return direction

    def _ahead(self, along: _Direction, lengths: Floats) -> tuple[Floats, Floats]:
        own = np.where(self.owners, *np.minimum(lengths, 1))
        other = np.minimum(lengths, 1).sum() - own
        return self.slacks + own * along.moves, self.prices + other * along.changes

    def advance(self) -> bool:
        direction, total = self._newton(), self.slacks @ self.prices
        trial = direction(0.0)
        centre = (np.dot(*self._ahead(trial, trial.reach)) / total) ** 3 * total / self.slacks.size
        target = centre - trial.moves * trial.changes
        best = direction(target)
        if best.reach.min() < 0.7:
            products = np.multiply(*self._ahead(best, 1.3 * best.reach + 0.2))
            trial = direction(
                target + np.maximum(products.clip(centre / 10, 10 * centre) - products, -10 * centre)
            )
            best = trial if np.minimum(trial.reach, 1).sum() > np.minimum(best.reach, 1).sum() else best
        if not np.isfinite(best.changes).all():
            return False
        lengths = np.minimum(_TO_BOUNDARY * best.reach, 1)
        own, (z, mass, t, v) = np.where(self.is_adversary, *lengths), best.step
        self.z, self.mass = self.z + own[: self.m] * z, self.mass + own * mass
        self.t, self.v = self.t + (lengths.sum() - own[: self.m]) * t, self.v + lengths[::-1] * v
        self.slacks, self.prices = self._ahead(best, lengths)
        return True


def _factor(
    layout: _Layout, low: _LowRank, below: Floats, above: Floats, of_mass: Floats
) -> Callable[..., _Step]:
    """Solves Newton's equations, given each bound's price over its slack."""
    (n, m), masses, basis = below.shape, of_mass.size, low.basis
    rank, inner = basis.shape[1], np.arange(m)
    below = below + _DAMPING
    give = 1 / (below + above)
    follow = above * give  # how far an entry of Z moves with its mass
    cores = np.linalg.inv((give @ low.products).reshape(n, rank, rank) + low.turn)
    links = np.concatenate([give[:, None, :] * basis.T, follow[:, None, :] * basis.T], axis=2)
    solved = (cores @ links).reshape(n * rank, 2 * m)
    links = links.reshape(n * rank, 2 * m)

    # The unknowns are t, mass and v, and the equations of t are negated.
    matrix = np.zeros((m + masses + 2,) * 2)
    matrix[: 2 * m, : 2 * m] = links.T @ solved
    matrix[m:-2, m:-2] += layout.mass_skew + np.diag(of_mass)
    matrix[m:-2, -2:], matrix[-2:, m:-2] = -layout.players.T, -layout.players
    coupling = layout.counts[:m] - follow.sum(axis=0)
    matrix[inner, inner] -= give.sum(axis=0)
    matrix[inner, m + inner] += coupling
    matrix[m + inner, inner] += coupling
    matrix[m + inner, m + inner] += (below * follow).sum(axis=0)
    scale = 1 / np.sqrt(np.abs(matrix).max(axis=1))
    factors, pivots, _ = dgetrf(matrix * scale * scale[:, None])

    def solve(of_z: Floats, of_mass: Floats, of_sums: Floats, of_totals: Floats) -> _Step:
        free = give * of_z
        shift = (cores @ (free @ basis)[:, :, None]).ravel()
        right = np.concatenate([free.sum(axis=0) - of_sums, of_mass, -of_totals])
        right[m : 2 * m] += (follow * of_z).sum(axis=0)
        right[: 2 * m] -= shift @ links
        found = scale * dgetrs(factors, pivots, scale * right)[0]
        shift = (shift + solved @ found[: 2 * m]).reshape(n, rank)
        z = free + give * (found[:m] - shift @ basis.T) + follow * found[m : 2 * m]
        return z, found[m:-2], found[:m], found[-2:]

    return solve


def _strategies(tables: Tables, layout: _Layout, z: Floats, mass: Floats) -> tuple[Strategy, Strategy]:
    n, back = tables.size, np.argsort(layout.order)
    edges = np.tile((mass * (layout.counts == n))[layout.width :], (n, 1))
    joint, mass = np.hstack([z, edges])[:, back], mass[back]
    return (
        Strategy.nearby(np.arange(n + 1), joint[:, : n + 1], mass[: n + 1]),
        Strategy.nearby(tables.counts, joint[:, n + 1 :], mass[n + 1 :]),
    )
