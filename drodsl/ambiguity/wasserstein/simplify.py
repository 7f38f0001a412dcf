"""Plainer forms of a worst case. None is used before it has passed the same check as the original."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import GAP
from drodsl.compile.norms import unit_lengths
from drodsl.data.distribution import Distribution, empirical
from drodsl.ir.curvature import is_probability
from drodsl.ir.rewrite import has_spread
from drodsl.verify.case import Case
from drodsl.verify.norms import norm_of
from drodsl.verify.supports import faces_of, outside, sample_steps

_SLIVER = 1e-3  # of a sample's weight
_FAR = 10  # radii
_DIRECTIONS = 8
_THINNINGS = (1, 10**2, 10**4, 10**6)


def simpler(case: Case, found: Distribution) -> Iterator[Distribution]:
    """The plainest first."""
    if case.ball.price is not None:
        yield empirical(case.samples)
        return
    if found.moves is None or found.targets is not None or is_probability(case.risk) or has_spread(case.risk):
        return
    assert found.sources is not None
    radius, distances = case.ball.radius, _lengths(case, found)
    is_sliver = found.weights < _SLIVER * case.samples.weights[found.sources]
    escapes = is_sliver & (distances > _FAR * radius)
    prices = unit_lengths(case.ball.norm, found.moves.shape[1])
    quiet = replace(found, moves=np.where(np.abs(found.moves) * prices > GAP * radius, found.moves, 0))
    for dropped in (is_sliver, escapes):
        if escapes.any():
            yield from map(_merged, _carried(case, quiet, dropped, escapes))
        else:
            yield _merged(_without(case, quiet, dropped))
    if escapes.any():
        for thinning in _THINNINGS:
            yield _merged(_without(case, _thinned(case, quiet, escapes, thinning), is_sliver & ~escapes))
            yield _thinned(case, found, escapes, thinning)


def _lengths(case: Case, found: Distribution) -> Floats:
    return norm_of(case.ball.norm, np.asarray(found.moves).T)


def _thinned(case: Case, found: Distribution, escapes: Bools, thinning: float) -> Distribution:
    """The worst case with less mass sent farther: at order 1 it costs the same, and gains no less."""
    assert found.moves is not None
    weights = np.where(escapes, found.weights / thinning, found.weights)
    thin = _without(case, replace(found, weights=weights), np.zeros_like(escapes))
    return replace(thin, moves=found.moves * (found.weights / thin.weights)[:, None], is_limit=True)


def _carried(case: Case, found: Distribution, dropped: Bools, escapes: Bools) -> Iterator[Distribution]:
    """A sliver sent far gains its steepest slope. So does any atom on which that slope already acts."""
    assert found.moves is not None
    distances, rest = _lengths(case, found), _without(case, found, dropped)
    assert rest.moves is not None
    spent = found.weights * distances * escapes
    budget, before, gains = spent.sum(), _losses(case, rest), _losses(case, found)
    gain = float(found.weights @ gains - rest.weights @ before)
    support = case.ball.support
    faces = [] if support is None else faces_of(case.instance, support)
    for atom in np.argsort(-spent)[: min(_DIRECTIONS, int(escapes.sum()))]:
        for sign in (1, -1):
            step = sign * budget * (found.moves[atom] / distances[atom])
            step = np.where(np.abs(step) > _SLIVER**2 * np.abs(step).max(), step, 0)
            rise = _losses(case, replace(rest, moves=rest.moves + step)) - before
            carries = rise >= gain - 10 * GAP * abs(gain)
            if (mass := rest.weights @ carries) > 0:
                moved = replace(rest, moves=rest.moves + np.outer(carries / mass, step))
                if (
                    outside(
                        faces, moved.outcomes(case.samples).random, sample_steps(case.samples.random)
                    ).max()
                    <= 1
                ):
                    yield moved


def _losses(case: Case, distribution: Distribution) -> Floats:
    losses = case.at(distribution.outcomes(case.samples))(case.loss)
    return np.broadcast_to(losses, distribution.weights.shape)


def _without(case: Case, found: Distribution, dropped: Bools) -> Distribution:
    """The other atoms of each sample share the weight."""
    assert found.sources is not None and found.moves is not None and found.labels is not None
    weights, sources, samples = found.weights[~dropped], found.sources[~dropped], case.samples
    weights = weights * samples.weights[sources] / np.bincount(sources, weights, samples.count)[sources]
    return Distribution(weights, sources, found.moves[~dropped], found.labels[~dropped], found.is_limit)


def _merged(found: Distribution) -> Distribution:
    """Atoms of one sample that coincide become one."""
    assert found.sources is not None and found.moves is not None and found.labels is not None
    fingerprint = found.moves @ np.sqrt(np.arange(2.0, 2 + found.moves.shape[1]))
    order = np.lexsort((fingerprint, found.labels, found.sources))
    sources, moves, labels = found.sources[order], found.moves[order], found.labels[order]
    differs = (np.diff(sources) != 0) | (np.diff(labels) != 0) | (moves[1:] != moves[:-1]).any(axis=1)
    first = np.flatnonzero(np.r_[True, differs])
    weights = np.add.reduceat(found.weights[order], first)
    return Distribution(weights, sources[first], moves[first], labels[first], found.is_limit)
