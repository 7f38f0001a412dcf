"""Splits the entries of a vector into addends that share no random value."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base.arrays import Ints


def separate_addends(
    entry: Ints, column: Ints, links: tuple[Ints, Ints], first_kink: int, columns: int
) -> tuple[Ints, Ints]:
    """The addend of each term, and the entry of each addend, which ascends.

    A term's column is 0 for the constant, then a random value, and from `first_kink` on a kink. `links` pairs
    each kink with the columns of its argument. All that no kink of an entry touches is its first addend.
    """
    is_kink, component = column >= first_kink, np.full(entry.size, -1)
    if is_kink.any():
        kinks, used = (side[links[1] > 0] for side in links)
        reach = sparse.csr_array((np.ones(kinks.size, dtype=bool), (kinks, used)), (columns, columns))
        while (farther := reach + reach @ reach).nnz > reach.nnz:
            reach = farther
        # A node of the graph is a column within one entry.
        keys, touched = entry * columns + column, reach[column[is_kink]].tocoo()
        nodes, node = np.unique(
            np.r_[keys, entry[is_kink][touched.row] * columns + touched.col], return_inverse=True
        )
        own, edges = node[: keys.size], (node[: keys.size][is_kink][touched.row], node[keys.size :])
        graph = sparse.coo_array((np.ones(touched.nnz), edges), (nodes.size, nodes.size))
        component = connected_components(graph, directed=False)[1][own].astype(np.intp)
        component[~np.isin(component, component[is_kink])] = -1
    count = component.max(initial=0) + 2
    addends, addend = np.unique(entry * count + component + 1, return_inverse=True)
    return addend, addends // count
