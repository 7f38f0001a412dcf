"""A discrete distribution, described by where each sample's mass goes."""

from dataclasses import dataclass

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.diagnostics import error
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Outcomes


@dataclass(frozen=True, eq=False)
class Distribution:
    """Atom k is row sources[k] of the table, moved by moves[k] and labelled labels[k].

    Where atoms come from no sample, `sources` is None and the moves are from the origin.
    """

    weights: Floats
    sources: Ints | None
    moves: Floats | None = None
    labels: Ints | None = None
    is_limit: bool = False  # the supremum is only approached, by moving ever less mass ever farther
    draws: Ints | None = None  # where all samples are relabelled together: which relabelling holds each atom
    targets: Ints | None = None  # where mass moves among the samples: the one that each atom has become
    groups: Ints | None = None  # of a mixture whose atoms come from no sample: a row of each atom's group

    def relabellings(self) -> tuple[Ints, Floats]:
        """The labels of each draw, as a row, and its probability."""
        assert self.draws is not None and self.sources is not None and self.labels is not None
        labels = np.zeros((self.draws.max() + 1, self.sources.max() + 1), dtype=np.intp)
        labels[self.draws, self.sources] = self.labels
        return labels, np.bincount(self.draws, self.weights).astype(float)

    def outcomes(self, samples: Samples) -> Outcomes:
        if self.targets is not None:
            return outcomes_of(samples, self.targets)
        if self.sources is None:
            assert self.moves is not None
            return Outcomes(self.moves, np.zeros((1, samples.given.shape[1])), np.zeros(1, dtype=np.intp))
        start = outcomes_of(samples, self.sources)
        random = start.random if self.moves is None else dense(start.random) + self.moves
        return Outcomes(random, start.given, start.labels if self.labels is None else self.labels)


@dataclass(frozen=True, eq=False)
class Points:
    """A point for each entry of a vector. Each is `base` but for a few of its values."""

    base: Floats
    keys: Ints  # entry * len(base) + coordinate, ascending
    values: Floats
    is_found: Bools  # for each entry, whether its point means anything

    def at(self, entries: Ints, coordinates: Ints) -> Floats:
        wanted = entries * self.base.size + coordinates
        position = np.searchsorted(self.keys, wanted)
        is_listed = np.r_[self.keys, -1][position] == wanted
        return np.where(is_listed, np.r_[self.values, 0.0][position], self.base[coordinates])

    def distribution(self, entry: int) -> Distribution:
        """All the mass on that entry's point."""
        point, width = self.base.copy(), self.base.size
        own = slice(*np.searchsorted(self.keys, [entry * width, (entry + 1) * width]))
        point[self.keys[own] % width] = self.values[own]
        return Distribution(np.ones(1), None, point[None])


def outcomes_of(samples: Samples, rows: Ints | None = None) -> Outcomes:
    samples.require_at_hand("this")
    labels = np.zeros(samples.count, dtype=np.intp) if samples.label is None else samples.label.codes
    if rows is None:
        return Outcomes(samples.random, samples.given, labels)
    return Outcomes(samples.random[rows], samples.given[rows], labels[rows])


def empirical(samples: Samples) -> Distribution:
    rows = np.flatnonzero(samples.weights)
    return Distribution(samples.weights[rows], rows)


def require_room(cells: int) -> None:
    if cells > limits.WORST_CASE_CELLS:
        message = (
            f"the worst case would have {cells:,} cells or more, and the limit is {limits.WORST_CASE_CELLS:,}"
        )
        raise error("limit", message)
