"""The highest mean of a loss over all distributions with given marginals, at fixed decisions.

Charge any amount f_i(v) for component i being v. All those distributions pay the same on average, so
    E[loss] <= sum_i E[f_i] + max over outcomes c of (loss(c) - sum_i f_i(c_i)).
The maximum is found exactly: within one affine piece, each component takes its best value on its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.data.components import marginals_of
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.ir import expressions as ex
from drodsl.ir.marginals import Marginals
from drodsl.ir.rewrite import nodes
from drodsl.ir.structures import Combinatorial
from drodsl.verify.case import Case

# A row is a linear function of the constant 1, then the components, then the maxima inside the loss.
_Rows = Any


@dataclass(frozen=True, eq=False)
class _Maximum:
    rows: _Rows
    atom: Combinatorial | None  # without one, the largest row
    components: Ints


def upper_bound(case: Case, charges: Floats) -> float:
    marginals = marginals_of(case.instance, case.risk.table)
    loss = _Loss(case, marginals, charges)
    root = loss.rows(case.loss).toarray()[0]
    linear = float(root[1 : loss.first] @ marginals.means)
    root[1 : loss.first] = 0
    unmoved = float(charges @ marginals.probabilities + loss.rests.sum())
    return linear + unmoved + float(loss.tops(sparse.csr_array(root[None]))[0])


class _Loss:
    def __init__(self, case: Case, marginals: Marginals, charges: Floats) -> None:
        self._evaluate, self._marginals, self._charges = (
            case.at(outcomes_of(case.samples)),
            marginals,
            charges,
        )
        self.first = 1 + len(marginals.names)
        curved = [node for node in nodes([case.loss]) if isinstance(node, ex.Extreme | ex.Apply)]
        self._width = self.first + sum(math.prod(node.dims) for node in curved)
        # What a component adds to a piece in which it has no slope.
        self.rests = np.maximum.reduceat(-charges, marginals.starts[:-1])
        self._maxima: list[_Maximum] = []
        self._numbers: dict[object, int] = {}
        self._known: dict[ex.Expr, _Rows] = {}

    def _units(self, columns: Ints, values: Floats | float = 1.0) -> _Rows:
        entries = (np.full(columns.shape, values, dtype=float), columns, np.arange(columns.size + 1))
        return sparse.csr_array(entries, (columns.size, self._width))

    def rows(self, node: ex.Expr, shape: tuple[int, ...] | None = None) -> _Rows:
        if node not in self._known:
            self._known[node] = sparse.csr_array(self._rows(node))
            self._known[node].eliminate_zeros()
            self._known[node].sum_duplicates()
        if shape is None or shape == node.dims:
            return self._known[node]
        positions = np.arange(math.prod(node.dims)).reshape(node.dims)
        return self._known[node][np.broadcast_to(positions, shape).ravel()]

    def _rows(self, node: ex.Expr) -> _Rows:
        size = math.prod(node.dims)
        if ex.Uses.RANDOM not in node.uses:
            return self._units(np.zeros(size, dtype=np.intp), self._evaluate(node).ravel())
        match node:
            case ex.Random():
                return self._units(1 + node.start + np.arange(size))
            case ex.Add():
                return sum(self.rows(arg, node.dims) for arg in node.args)
            case ex.Stack():
                return sparse.vstack([self.rows(arg, node.dims[1:]) for arg in node.args])
            case ex.Multiply() | ex.MatMul():
                fixed, moved = node.args[:: -1 if ex.Uses.RANDOM in node.args[0].uses else 1]
                factor, inner = self._evaluate(fixed)[..., 0], (*node.args[1].dims, 1)[0]
                if isinstance(node, ex.Multiply):
                    return sparse.diags_array(np.broadcast_to(factor, node.dims).ravel()) @ self.rows(
                        moved, node.dims
                    )
                copies = sparse.eye_array(math.prod(moved.dims) // inner)
                if fixed is node.args[0]:
                    return sparse.kron(sparse.csr_array(factor.reshape(-1, inner)), copies) @ self.rows(moved)
                return sparse.kron(copies, sparse.csr_array(factor.reshape(inner, -1).T)) @ self.rows(moved)
        inside = self.rows(node.args[0])
        if isinstance(node, ex.Take):
            return inside[np.ravel(np.asarray(node.index))]
        if isinstance(node, ex.Scatter):
            return node.matrix @ inside
        if isinstance(node, ex.Sum):
            return sparse.kron(np.ones((1, inside.shape[0] // size)), sparse.eye_array(size)) @ inside
        assert isinstance(node, ex.Extreme | ex.Apply)
        atom = node.atom if isinstance(node, ex.Apply) and isinstance(node.atom, Combinatorial) else None
        sign = node.sign if isinstance(node, ex.Extreme) else node.atom.curvature
        if isinstance(node, ex.Apply) and atom is None:  # abs
            if node.trend:
                return node.trend * inside
            inside = sparse.csr_array(sparse.vstack([inside, -inside]))
        entries = np.arange(inside.shape[0]).reshape(-1, size).T
        return self._units(np.array([self._maximum(sign * inside[own], atom) for own in entries]), sign)

    def _maximum(self, rows: _Rows, atom: Combinatorial | None) -> int:
        key = (atom, rows.indptr.tobytes(), rows.indices.tobytes(), rows.data.tobytes())
        if key not in self._numbers:
            self._numbers[key] = self.first + len(self._maxima)
            self._maxima.append(_Maximum(rows, atom, np.unique(self._components(rows.indices)[1])))
        return self._numbers[key]

    def _components(self, columns: Ints) -> tuple[Ints, Ints]:
        """Pairs (k, i), one for each component i that columns[k] depends on."""
        own, inner = (
            np.flatnonzero(at) for at in ((columns > 0) & (columns < self.first), columns >= self.first)
        )
        parts = [self._maxima[columns[k] - self.first].components for k in inner]
        return np.r_[own, np.repeat(inner, list(map(len, parts)))], np.concatenate([columns[own] - 1, *parts])

    def tops(self, rows: _Rows) -> Floats:
        """For each row, its largest value less the charges, beyond what the components give with no slope."""
        terms = rows.tocoo()
        gains, is_own = terms.data * (terms.col == 0), (terms.col > 0) & (terms.col < self.first)
        position, component = self._components(terms.col)
        _, pair, uses = np.unique(
            terms.row[position].astype(np.int64) * self.first + component,
            return_inverse=True,
            return_counts=True,
        )
        is_tangled = np.zeros(gains.size, dtype=bool)
        is_tangled[position[uses[pair] > 1]] = True
        if (own := np.flatnonzero(is_own & ~is_tangled)).size:
            k, entry = self._marginals.entries(terms.col[own] - 1)
            net = terms.data[own][k] * self._marginals.values[entry] - self._charges[entry]
            gains[own] = np.maximum.reduceat(net, np.searchsorted(k, np.arange(own.size)))
            gains[own] -= self.rests[terms.col[own] - 1]
        for at in np.flatnonzero((terms.col >= self.first) & ~is_tangled):
            gains[at] = self._top(self._maxima[terms.col[at] - self.first], terms.data[at])
        if is_tangled.any():
            from scipy.sparse.csgraph import connected_components

            shape = (gains.size + uses.size,) * 2
            links = sparse.coo_array((np.ones(pair.size), (position, gains.size + pair)), shape)
            knots = connected_components(links, directed=False)[1][: gains.size]
            for knot in np.unique(knots[is_tangled]):
                members = np.flatnonzero(knots == knot)
                gains[members[0]] = self._branched(terms.col[members], terms.data[members])
        return np.bincount(terms.row, gains, rows.shape[0]).astype(float)

    def _top(self, maximum: _Maximum, weight: float) -> float:
        if weight < 0:
            return np.inf
        tops, atom = self.tops(weight * maximum.rows), maximum.atom
        if atom is None:
            return float(tops.max())
        return atom.curvature * float(atom.value(atom.curvature * tops[:, None], 0)[0])

    def _branched(self, columns: Ints, weights: Floats) -> float:
        """Bounds addends that share components, by trying each row of the outermost maximum."""
        last = int(columns.argmax())
        maximum, others = self._maxima[columns[last] - self.first], np.arange(columns.size) != last
        if maximum.atom is not None or weights[last] < 0:
            return np.inf
        copies = sparse.csr_array(np.ones((maximum.rows.shape[0], others.sum())))
        rest = copies @ self._units(columns[others], weights[others])
        return float(self.tops(sparse.csr_array(rest + weights[last] * maximum.rows)).max())


def violation(case: Case, distribution: Distribution) -> float:
    """The most probability that any component has in the wrong place."""
    marginals, weights = marginals_of(case.instance, case.risk.table), distribution.weights
    faults = [abs(weights.sum() - 1), -weights.min()]
    for component, column in enumerate(dense(distribution.outcomes(case.samples).random).T):
        values, probabilities = marginals.law(component)
        at = np.minimum(np.searchsorted(values, column), values.size - 1)
        faults.append(
            np.abs(np.bincount(at, weights * (values[at] == column), values.size) - probabilities).sum()
        )
    return float(max(faults))
