"""A joint distribution with the given marginals, from how often each row of each choice is taken."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from drodsl.ambiguity.marginals.choices import Choice
from drodsl.base.arrays import Floats
from drodsl.data.distribution import Distribution, require_room
from drodsl.ir.marginals import Marginals

_DIGITS = 12  # probabilities that agree this far cut the unit interval at one place


class Mixture(NamedTuple):
    weights: Floats  # they add up to 1
    rows: sparse.csr_array[np.float64]


def pieces(
    choices: Sequence[Choice],
    taken: Sequence[Mixture],
    slopes: Sequence[sparse.csr_array[np.float64]],
    width: int,
) -> Mixture:
    """The slopes of the loss's pieces, with the probability of each. `taken` mixes each choice's own rows."""
    inner: dict[tuple[int, int] | None, list[Mixture]] = {None: []}
    for number in reversed(range(len(choices))):
        weights, rows = taken[number]
        mixture = Mixture(weights, sparse.csr_array(rows @ slopes[number]))
        if any((number, row) in inner for row in np.unique(rows.indices).tolist()):
            parts = []
            for k, chosen in enumerate(np.split(rows.indices, rows.indptr[1:-1])):
                nested = [each for row in chosen.tolist() for each in inner.get((number, row), ())]
                parts.append(_together([Mixture(np.ones(1), mixture.rows[[k]]), *nested]))
            mixture = Mixture(
                np.concatenate([weight * part.weights for weight, part in zip(weights, parts, strict=True)]),
                sparse.csr_array(sparse.vstack([part.rows for part in parts])),
            )
        inner.setdefault(choices[number].parent, []).append(mixture)
    return _together([Mixture(np.ones(1), sparse.csr_array((1, width))), *inner[None]])


def _cuts(ends: Floats) -> Floats:
    return np.unique(np.clip(np.r_[0, ends, 1].round(_DIGITS), 0, 1))


def _together(parts: Sequence[Mixture]) -> Mixture:
    """The sum of the mixtures, where one uniform number picks a row from each."""
    ends = [np.cumsum(part.weights[:-1]) for part in parts]
    cuts = _cuts(np.concatenate(ends))
    require_room(cuts.size * len(parts))
    middles = (cuts[:-1] + cuts[1:]) / 2
    picked = [part.rows[np.searchsorted(end, middles)] for part, end in zip(parts, ends, strict=True)]
    while len(picked) > 1:
        picked = [*picked[2:], picked[0] + picked[1]]
    return Mixture(np.diff(cuts), picked[0])


def joint(slopes: Mixture, marginals: Marginals) -> Distribution:
    """Gives each component its highest values where its slope is highest, which keeps its marginal exactly.

    The pieces divide the unit interval. Each component lays them out in the order of its own slopes, and
    reads its value off its quantile function.
    """
    weights, count = slopes.weights, len(marginals.names)
    require_room(weights.size * count)
    starts, orders = np.cumsum(weights) - weights, np.argsort(slopes.rows.toarray().T, kind="stable")
    shifts, steps, cuts = np.empty(orders.shape), [], [starts]
    for component, order in enumerate(orders):
        own_starts = np.cumsum(weights[order]) - weights[order]
        shifts[component, order] = own_starts - starts[order]
        steps.append(np.cumsum(marginals.law(component)[1][:-1]))
        cuts.append(steps[-1] - shifts[component, order[np.searchsorted(own_starts, steps[-1], "right") - 1]])
    ends = _cuts(np.concatenate(cuts))
    require_room(ends.size * count)
    middles = (ends[:-1] + ends[1:]) / 2
    piece, points = np.searchsorted(starts, middles, "right") - 1, np.empty((count, middles.size))
    for component, own in enumerate(steps):
        points[component] = marginals.law(component)[0][
            np.searchsorted(own, middles + shifts[component, piece])
        ]
    return Distribution(np.diff(ends), None, points.T)
