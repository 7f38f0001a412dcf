"""The longest path and the maximum flow of a network, as functions of a value for each arc."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import EPSILON
from drodsl.ir.atoms import Graph
from drodsl.ir.marginals import Network
from drodsl.ir.structures import NEGLIGIBLE, Structure, without_round_off
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SOURCE, SINK = 0, 1
_ARCS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Arcs(Structure):
    """Between nodes that are numbered without gaps, from SOURCE and SINK on."""

    tails: Ints
    heads: Ints
    is_directed: bool = True

    @classmethod
    def between(cls, network: Network, sources: Ints, sinks: Ints) -> Arcs:
        numbers, inner = np.zeros(len(network.nodes), dtype=np.intp), np.ones(len(network.nodes), dtype=bool)
        inner[sources] = inner[sinks] = False
        numbers[sinks], numbers[inner] = SINK, 2 + np.arange(inner.sum())
        return cls(numbers[network.tails], numbers[network.heads], network.is_directed)

    @property
    def node_count(self) -> int:
        return int(max(self.tails.max(), self.heads.max(), SINK)) + 1


def digraph(tails: Ints, heads: Ints) -> Any:
    import networkx as nx

    return nx.DiGraph(zip(tails.tolist(), heads.tolist(), strict=True))


class LongestPath(Arcs):
    """The longest path in a network without cycles, where each arc is on a path from source to sink."""

    name = "longest_path"

    @cached_property
    def _arrivals(self) -> list[tuple[int, Ints]]:
        """Each node but the source with the arcs into it, after all the nodes that those come from."""
        import networkx as nx

        order = np.argsort(self.heads, kind="stable")
        into = np.split(order, np.searchsorted(self.heads[order], np.arange(1, self.node_count)))
        return [(node, into[node]) for node in nx.topological_sort(digraph(self.tails, self.heads))][1:]

    def _times(self, u: Floats) -> Floats:
        times = np.zeros((self.node_count, u.shape[1]))
        for node, arcs in self._arrivals:
            times[node] = (times[self.tails[arcs]] + u[arcs]).max(axis=0)
        return times

    def value(self, u: Floats) -> Floats:
        return np.array(self._times(u)[SINK])

    def epigraph(self, graph: Graph, t: Affine, u: Affine) -> Sequence[Any]:
        constants = np.bincount(u.row, u.value * ((u.slot == 0) & (u.feature == 0)), u.size)
        planned = self._times(constants[:, None].astype(float))[2:, 0]
        inner = [planned + graph.variables("event_delay", planned.size)] if planned.size else []
        times = Affine.stack([Affine.constant(0), t, *inner])
        slack = times.take(self.heads) - times.take(self.tails) - u
        return [graph.constrain(without_round_off(slack, np.abs(np.r_[planned, constants]).max()))]

    def vertices(self, multipliers: Sequence[Floats]) -> tuple[Floats, csr_array[np.float64]]:
        """Takes paths out of the flow, each along the fullest arcs back from the sink."""
        flow, into, weights, paths = multipliers[0].copy(), dict(self._arrivals), [], []
        while flow[into[SINK]].max() > NEGLIGIBLE:
            path, node = [], SINK
            while node != SOURCE:
                path.append(into[node][flow[into[node]].argmax()])
                node = self.tails[path[-1]]
            carried = flow[path]
            weights.append(carried[carried > NEGLIGIBLE].min())
            flow[path] -= weights[-1]
            paths.append(np.array(path))
        return np.array(weights), _incidence(paths, flow.size)


class MaxFlow(Arcs):
    """The least capacity of a cut. It is undefined where a capacity is negative."""

    name = "max_flow"
    sign = -1

    def value(self, u: Floats) -> Floats:
        is_defined = (u >= -NEGLIGIBLE * np.abs(u).max(axis=0)).all(axis=0) & np.isfinite(u).all(axis=0)
        capacities, step = np.where(is_defined, np.maximum(u, 0), 0), max(_ARCS_AT_ONCE // len(u), 1)
        flows = [self._flows(capacities[:, at : at + step]) for at in range(0, u.shape[1], step)]
        return np.where(is_defined, np.concatenate(flows), np.nan)

    def _flows(self, u: Floats) -> Floats:
        """One copy of the network for each column, all between the same two ends.

        SciPy takes whole capacities. So each round sends whole multiples of a unit, and leaves the rest of
        the residual network to a finer unit.
        """
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import maximum_flow

        count, copies = self.node_count, u.shape[1]
        size, first = 2 + count * copies, 2 + count * np.arange(copies)
        ends = [(self.tails, self.heads), (self.heads, self.tails)][: 1 if self.is_directed else 2]
        is_loop, most = (self.tails == self.heads)[:, None], u.sum(axis=0).max()
        entries = [(np.where(is_loop, 0, u), np.add.outer(a, first), np.add.outer(b, first)) for a, b in ends]
        feeds = np.full(copies, 2 * most)
        entries += [(feeds, 0 * first + SOURCE, first + SOURCE), (feeds, first + SINK, 0 * first + SINK)]
        capacities, tails, heads = (np.concatenate(part, axis=None) for part in zip(*entries, strict=True))
        residual, total, left = csr_array((capacities, (tails, heads)), (size, size)), np.zeros(copies), most
        while left > EPSILON / 32 * most:
            unit, whole = np.exp2(np.ceil(np.log2(left)) - 29), residual.copy()
            units = np.minimum(residual.data / unit, 2**29)
            whole.data = np.floor(units)
            flow = maximum_flow(whole.astype(np.int32), SOURCE, SINK).flow
            total += unit * flow[[SOURCE]].toarray()[0, first + SOURCE]
            residual = csr_array(residual - unit * flow)
            left = 2 * unit * len(u) * bool((units != whole.data).any())
        return total

    def epigraph(self, graph: Graph, t: Affine, u: Affine) -> Sequence[Any]:
        flow = graph.variables("flow", u.size)
        families = [graph.constrain(u - flow)]
        graph.constrain(flow if self.is_directed else u + flow)
        gains = flow.scatter(self.heads, self.node_count) - flow.scatter(self.tails, self.node_count)
        graph.constrain(t + gains.take([SINK]))
        if self.node_count > 2:
            families.append(graph.constrain(gains.take(np.arange(2, self.node_count)), Cone.ZERO))
        return families

    def vertices(self, multipliers: Sequence[Floats]) -> tuple[Floats, csr_array[np.float64]]:
        """The prices of the balances are potentials from 0 to 1, and each threshold among them is a cut."""
        potentials = np.clip(np.concatenate([[0, 1], *multipliers[1:]]), 0, 1).round(9)
        levels, tails, heads = np.unique(potentials), potentials[self.tails], potentials[self.heads]
        if not self.is_directed:
            tails, heads = np.minimum(tails, heads), np.maximum(tails, heads)
        cuts = [np.flatnonzero((tails <= level) & (heads > level)) for level in levels[:-1]]
        return np.diff(levels), _incidence(cuts, tails.size)


def _incidence(rows: list[Ints], width: int) -> csr_array[np.float64]:
    from scipy.sparse import csr_array

    columns, ends = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(columns.size), columns, ends), (len(rows), width))
