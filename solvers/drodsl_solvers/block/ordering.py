"""The order in which one sample's unknowns are eliminated, and where the factor's entries are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Bools, Ints, joined_ranges
from drodsl_solvers.block.contraction import Contraction

LONG = 10  # a vector with more entries is not multiplied out into a matrix for each sample
_MOST_PRODUCTS = 3_000_000  # in one sample's factorisation


class TooDense(Exception):
    """One sample's factor has too much fill to be worked on entry by entry."""


@dataclass(frozen=True, eq=False)
class Front:
    """Pivots that do not touch each other, and so are eliminated at once."""

    phase: int
    nodes: Ints
    pivots: slice  # of the stored entries
    columns: slice
    owners: Ints  # for each entry of the columns: which pivot it is under
    others: Ints  # and its other node
    outer: list[slice]  # long runs of plain ports in a column, summed over the samples by one product
    update: Contraction  # of the stored entries, by products of two entries of a column
    forward: Contraction  # of the other nodes, by the columns times their pivots' nodes
    backward: Contraction  # and the other way


class Pattern:
    """Stores each front's pivots and columns in turn, and then the entries between ports.

    The nodes from `ports_from` on are not eliminated. Those from `plain_from` on read no data.
    """

    def __init__(
        self, size: int, edges: Ints, phases: Sequence[Iterable[int]], ports_from: int, plain_from: int
    ) -> None:
        self._size, self.products = size, 0
        keys, updates, drafts = [], [self._key(*edges.T)], []
        for phase, nodes, neighbours in _minimum_degree(size, edges, phases, ports_from):
            lengths = [len(column) for column in neighbours]
            others = np.array([node for column in neighbours for node in column], dtype=np.intp)
            owners, ends = np.repeat(np.arange(nodes.size), lengths), np.cumsum(lengths)
            plain = np.bincount(owners[others >= plain_from], minlength=nodes.size)
            leads = (others < plain_from) | (plain[owners] <= LONG)
            self.products += int((ends[owners] - np.arange(owners.size)) @ leads)
            if self.products > _MOST_PRODUCTS:
                raise TooDense
            left, right = pairs_within(owners, leads)
            outer = [slice(ends[k] - plain[k], ends[k]) for k in np.flatnonzero(plain > LONG)]
            keys += [self._key(nodes, nodes), self._key(nodes[owners], others)]
            updates.append(self._key(others[left], others[right]))
            drafts.append((phase, nodes, owners, others, left, right, outer))
        between = np.unique(np.concatenate(updates))
        between = between[between >= ports_from * size]
        self.pairs = np.column_stack(np.divmod(between, size)) - ports_from
        self._keys = np.concatenate([*keys, between])
        self._sorter = np.argsort(self._keys)
        self.count = self._keys.size
        self.fronts: list[Front] = []
        for phase, nodes, owners, others, left, right, outer in drafts:
            start = self.fronts[-1].columns.stop if self.fronts else 0
            middle = start + nodes.size
            # Like pivots have like columns, so the same place in each is evenly spaced.
            places = np.arange(owners.size) - np.searchsorted(owners, owners)
            by_places, order = np.lexsort((places[right], places[left])), np.argsort(places, kind="stable")
            left, right, heads = left[by_places], right[by_places], nodes[owners[order]]
            front = Front(
                phase,
                nodes,
                slice(start, middle),
                slice(middle, middle + others.size),
                owners,
                others,
                outer,
                Contraction(self.find(others[left], others[right]), left, right),
                Contraction(others[order], order, heads),
                Contraction(heads, order, others[order]),
            )
            self.fronts.append(front)

    def _key(self, a: Ints, b: Ints) -> Ints:
        key: Ints = np.minimum(a, b) * self._size + np.maximum(a, b)
        return key

    def find(self, a: Ints, b: Ints) -> Ints:
        """Where the entries (a, b) are stored."""
        return self._sorter[np.searchsorted(self._keys, self._key(a, b), sorter=self._sorter)]


def _minimum_degree(
    size: int, edges: Ints, phases: Sequence[Iterable[int]], ports_from: int
) -> Iterable[tuple[int, Ints, list[list[int]]]]:
    """(phase, pivots, the neighbours of each) for every front, taking each phase's nodes in turn."""
    adjacent: list[set[int]] = [set() for _ in range(size)]
    for a, b in edges.tolist():
        if a != b:
            adjacent[a].add(b)
            adjacent[b].add(a)
    for phase, nodes in enumerate(phases):
        waiting = set(nodes)
        while waiting:
            candidates = sorted(waiting, key=lambda node: (len(adjacent[node]), node))
            most = 2 * len(adjacent[candidates[0]]) + 8
            pivots: list[int] = []
            touched: set[int] = set()
            for node in candidates:
                if node not in touched and len(adjacent[node]) <= most:
                    pivots.append(node)
                    touched |= adjacent[node]
            waiting.difference_update(pivots)
            yield phase, np.array(pivots), [sorted(adjacent[node]) for node in pivots]
            for node in pivots:
                for other in adjacent[node]:
                    if other < ports_from:
                        adjacent[other] |= adjacent[node]
                        adjacent[other] -= {node, other}


def pairs_within(groups: Ints, leads: Bools) -> tuple[Ints, Ints]:
    """All positions i <= j that have the same group, where i leads. The groups are sorted."""
    positions = np.arange(groups.size)
    counts = (np.searchsorted(groups, groups, side="right") - positions) * leads
    return joined_ranges(positions, counts)
