"""Components that each have a known discrete distribution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats, Ints, joined_ranges
from drodsl.base.tolerances import FAINT

_SUM_TOLERANCE = FAINT  # no solver could tell it from 0, and thirds from a spreadsheet still add up


@dataclass(frozen=True, eq=False)
class Marginals:
    """Entry k says that component owners[k] is values[k] with that positive probability. They are sorted."""

    names: tuple[str, ...]
    owners: Ints
    values: Floats
    probabilities: Floats

    @staticmethod
    def of(names: Sequence[str], owners: Ints, values: Floats, probabilities: Floats) -> Marginals:
        """Marginals from entries in any order, which may repeat a value or have probability 0."""
        order = np.lexsort((values, owners))
        order = order[probabilities[order] > 0]
        owners, values = owners[order], values[order] + 0.0
        first = np.flatnonzero(np.r_[True, (owners[1:] != owners[:-1]) | (values[1:] != values[:-1])])
        owners, masses = owners[first], np.add.reduceat(probabilities[order], first)
        return Marginals(tuple(names), owners, values[first], masses / np.bincount(owners, masses)[owners])

    @cached_property
    def starts(self) -> Ints:
        return np.searchsorted(self.owners, np.arange(len(self.names) + 1))

    @cached_property
    def means(self) -> Floats:
        return np.bincount(self.owners, self.values * self.probabilities).astype(float)

    def law(self, component: int) -> tuple[Floats, Floats]:
        """A component's values and their probabilities."""
        own = slice(self.starts[component], self.starts[component + 1])
        return self.values[own], self.probabilities[own]

    def entries(self, components: Ints) -> tuple[Ints, Ints]:
        """Pairs (k, e), one for each entry e of components[k]."""
        return joined_ranges(self.starts[components], np.diff(self.starts)[components])


@dataclass(frozen=True, eq=False)
class Declared:
    """`random c ~ ...`: the random values without samples from `start` on."""

    start: int
    marginals: Marginals
    is_named: bool  # by a table, and not just by position


@dataclass(frozen=True, eq=False)
class Network:
    """Arcs that are components, as a table lists them."""

    nodes: tuple[str, ...]
    tails: Ints
    heads: Ints
    is_directed: bool


def improper(owners: Ints, probabilities: Floats) -> Iterator[tuple[int, str]]:
    """For each component whose probabilities are no distribution: an entry to point at, and the fault."""
    outside = np.flatnonzero((probabilities < 0) | (probabilities > 1 + _SUM_TOLERANCE))
    faulty, first = np.unique(owners[outside], return_index=True)
    for entry in outside[first].tolist():
        size = "negative" if probabilities[entry] < 0 else "above 1"
        yield entry, f"has the probability {probabilities[entry]:.10g}, which is {size}"
    totals, first = np.bincount(owners, probabilities), np.unique(owners, return_index=True)[1]
    for component in np.setdiff1d(np.flatnonzero(np.abs(totals - 1) > _SUM_TOLERANCE), faulty).tolist():
        yield int(first[component]), f"has probabilities that sum to {totals[component]:.10g}, not 1"


def coin_flips(chances: Floats) -> tuple[Ints, Floats, Floats]:
    """The owners, values and probabilities of Bernoulli components."""
    count = chances.size
    return np.tile(np.arange(count), 2), np.repeat([1.0, 0.0], count), np.r_[chances, 1 - chances]
