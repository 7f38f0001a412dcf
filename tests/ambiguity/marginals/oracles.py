"""Answers from the list of all joint outcomes, with no help from drodsl."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
from scipy.optimize import linprog


class Components:
    def __init__(self, values, probabilities):
        self.values, self.probabilities = values, probabilities
        self.outcomes = np.array(list(itertools.product(*values)))
        self.weights = np.prod(list(itertools.product(*probabilities)), axis=1)

    @classmethod
    def drawn(cls, seed, count, most=3, low=-20):
        """With ragged rows of tenths."""
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, most + 1, count)
        values = [(rng.choice(np.arange(low, 60), size, replace=False) / 10).tolist() for size in sizes]
        return cls(values, [rng.dirichlet(np.full(size, 2.0)).tolist() for size in sizes])

    @property
    def text(self):
        sets = "ambiguity I = independent()\nambiguity M = marginals()\n"
        return f"random c ~ discrete({self.values}, {self.probabilities})\n{sets}"

    def table(self, arcs):
        rows = [
            (f"a{k}", tail, head, value, p)
            for k, (tail, head) in enumerate(arcs)
            for value, p in zip(self.values[k], self.probabilities[k], strict=True)
        ]
        return pd.DataFrame(rows, columns=["name", "from", "to", "value", "p"])

    def each(self, function):
        return np.array([function(outcome) for outcome in self.outcomes], dtype=float)

    def highest(self, losses):
        """The LP with a variable for each joint outcome."""
        rows = [self.outcomes[:, k] == value for k, own in enumerate(self.values) for value in own]
        found = linprog(-losses, A_eq=np.array(rows, dtype=float), b_eq=np.concatenate(self.probabilities))
        return -found.fun

    def mean_under(self, atoms, function):
        """Having checked that the atoms have these marginals."""
        points, weights = atoms.iloc[:, 2:].to_numpy(), atoms["weight"].to_numpy()
        assert weights.min() > 0
        for column, values, probabilities in zip(points.T, self.values, self.probabilities, strict=True):
            found = [weights[column == value].sum() for value in values]
            np.testing.assert_allclose(found, probabilities, rtol=0, atol=1e-10)
        return weights @ [function(point) for point in points]


def tail_mean(values, weights, level):
    return min(t + weights @ np.maximum(values - t, 0) / (1 - level) for t in np.unique(values))


def paths(arcs):
    """From any node that no arc enters to any that none leaves, as 0/1 rows."""
    graph = nx.MultiDiGraph([(*arc, k) for k, arc in enumerate(arcs)])
    ends = [node for node in graph if not graph.out_degree(node)]
    found = [
        [k for *_, k in path]
        for start in graph
        if not graph.in_degree(start)
        for path in nx.all_simple_edge_paths(graph, start, ends)
    ]
    return np.array([np.isin(np.arange(len(arcs)), path) for path in found], dtype=float)


def cuts(arcs, source, sink, is_directed):
    inner = sorted({node for arc in arcs for node in arc} - {source, sink})
    sides = [{source, *some} for k in range(len(inner) + 1) for some in itertools.combinations(inner, k)]

    def crosses(side, tail, head):
        return (tail in side) != (head in side) and (tail in side or not is_directed)

    return np.array([[crosses(side, *arc) for arc in arcs] for side in sides], dtype=float)
