"""The second stage of all samples at given shared variables: its least costs, and the rows' prices."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import TINY
from drodsl.program.algebraic import Bounds, is_variable_bound
from drodsl.program.cones import Cone
from drodsl.program.flat import flatten
from drodsl.program.simplex import Copies
from drodsl.program.stages import SecondStage

_GUESSES = 8


class Response(NamedTuple):
    """Each has a column for each sample. Where there is no solution, a ray and its miss stand in."""

    costs: Floats  # of each part
    prices: Floats | Bools  # of each row
    is_feasible: Bools


class Maxima:
    """Each variable is the largest of its pieces. A row's price says whether it is the one that binds."""

    def __init__(self, stage: SecondStage) -> None:
        slopes = np.concatenate([rows.terms.value for rows in stage.own.rows])
        self._factors, self.parts, self.sizes = 1 / slopes, stage.parts, stage.costs
        self.offsets = stage.offsets * self._factors
        order, counts = np.argsort(stage.parts, kind="stable"), np.bincount(stage.parts)
        starts = np.cumsum(counts) - counts
        # For each k, the parts with more than k pieces, and their rows of that rank.
        self._ranks = [
            (slice(None) if k < counts.min() else np.flatnonzero(counts > k), order[starts[counts > k] + k])
            for k in range(counts.max())
        ]
        self._are_pairs = bool((counts == 2).all())

    def guesses(self, offsets: Floats) -> Iterator[Response]:
        """Any choice of pieces gives a cut. In these, all samples take the same."""
        chosen = self._ranks[0][1].copy()
        for parts, rows in self._ranks[:_GUESSES]:
            chosen[parts], binds = rows, np.zeros(offsets.shape, dtype=bool)
            binds[chosen], values = True, -offsets[chosen]
            yield Response(values, binds, np.ones(offsets.shape[1], dtype=bool))

    def __call__(self, offsets: Floats) -> Response:
        least = offsets[self._ranks[0][1]]
        for parts, rows in self._ranks[1:]:
            least[parts] = np.minimum(least[parts], offsets[rows])
        binds, is_open = offsets == least[self.parts], np.ones(least.shape, dtype=bool)
        for parts, rows in self._ranks:  # the first of those that tie
            binds[rows] &= is_open[parts]
            is_open[parts] &= ~binds[rows]
        self._values = np.negative(least, out=least)
        return Response(self._values, binds, np.ones(offsets.shape[1], dtype=bool))

    def splits(self, offsets: Floats, masses: Floats) -> Iterator[Response]:
        """For two pieces each: the best choices that give the rows just under and just over these masses.

        A newsvendor's masses are its critical fractiles, so its cuts are known long before its point is.
        """
        if not self._are_pairs:
            return
        (_, first), (_, second) = self._ranks
        count, base = offsets.shape[1], -offsets[first]
        excess = offsets[second] + base
        shares = masses[second] / np.maximum(masses[first] + masses[second], TINY)
        ranks = np.minimum(shares * count, count - 1).astype(np.intp)
        level = np.take_along_axis(np.sort(excess, axis=1), ranks[:, None], axis=1)
        for takes in (excess < level, excess <= level):
            binds = np.empty(offsets.shape, dtype=bool)
            binds[first], binds[second] = ~takes, takes
            yield Response(base - excess * takes, binds, np.ones(count, dtype=bool))

    def values(self) -> Floats:
        """The values of the last call."""
        return self._values

    def multipliers(self, prices: Floats, masses: Floats) -> Floats:
        return prices * self._factors[:, None]


class Recourse:
    """One linear program for each sample. Its bounds have no prices until the end."""

    def __init__(self, stage: SecondStage) -> None:
        self._flat = flat = flatten(stage.own)
        is_bound = np.repeat([is_variable_bound(rows) for rows in stage.own.rows], np.diff(flat.row_starts))
        self._bounds, self._rows = Bounds.of(flat), np.flatnonzero(~is_bound)
        self.sizes, self.parts = np.abs(stage.costs).max(keepdims=True), stage.parts[self._rows]
        self.offsets, self._cost = stage.offsets.take(self._rows), stage.costs / self.sizes
        self._matrix, is_equality = flat.matrix[self._rows].toarray(), flat.lies_in(Cone.ZERO)[self._rows]
        self._copies = Copies(self._matrix, is_equality, self._cost, self._bounds.lower, self._bounds.upper)

    def guesses(self, offsets: Floats) -> Iterator[Response]:
        return iter(())

    def __call__(self, offsets: Floats) -> Response:
        found = self._copies.solve(np.ascontiguousarray(offsets.T))
        return Response(found.costs[None], found.prices.T, found.is_feasible)

    def values(self) -> Floats:
        return self._copies.values().T

    def multipliers(self, prices: Floats, masses: Floats) -> Floats:
        """All rows' multipliers. `masses` are the weights of the samples' costs in the Lagrangian."""
        result = np.zeros((self._flat.offset.size, prices.shape[1]))
        result[self._rows] = prices
        reduced = self._cost[:, None] * masses - self._matrix.T @ prices
        for stated_by in (self._bounds.lower_row, self._bounds.upper_row):
            rows = stated_by[stated_by >= 0]
            result[rows] = np.maximum(reduced[stated_by >= 0] / self._flat.matrix[rows].data[:, None], 0)
        return result
