"""A vector of piecewise-affine functions of the random values, as sparse matrices of numbers.

Each row is one function. Column 0 holds its value at a given point, the next columns its slope in each
random value, and the rest its weight on each kink, which is the largest of some other rows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, joined_ranges
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import nodes
from drodsl.program.addends import separate_addends


class Pieces(NamedTuple):
    """Each entry is a sum of addends, and each addend is the largest of its pieces."""

    values: Floats  # at the point
    slopes: Any  # a row for each piece
    addends: Ints  # of each piece, ascending
    entries: Ints  # of each addend
    size: int

    def total(self, values: Floats) -> Floats:
        """The entries, given a value for each piece."""
        largest = np.full(self.entries.size, -np.inf)
        np.maximum.at(largest, self.addends, values)
        return np.bincount(self.entries, largest, self.size).astype(float)


class Linearisation:
    """`fixed` evaluates whatever uses no random value. With `as_terms`, each kink is the sum of its rows."""

    def __init__(
        self, root: ex.Expr, fixed: Callable[[ex.Expr], Floats], point: Floats, as_terms: bool = False
    ) -> None:
        self._fixed, self._point, self._as_terms = fixed, point, as_terms
        atoms = [
            n for n in nodes([root]) if isinstance(n, ex.Extreme | ex.Apply) and ex.Uses.RANDOM in n.uses
        ]
        self._first_kink = 1 + point.size
        self._columns = self._first_kink + sum(math.prod(atom.dims) for atom in atoms)
        self._options: list[Any] = []  # the rows of one kink after another
        self._counts = np.zeros(0, dtype=np.intp)  # of each kink's rows
        self._known: dict[object, Any] = {}
        self._rows = self._of(root)

    @property
    def slopes(self) -> Any:
        """The slopes of the entries, without their kinks."""
        return self._rows[:, 1 : self._first_kink]

    def pieces(self, separately: bool) -> Pieces:
        """With `separately`, kinks that share no random value are not multiplied out."""
        rows, size = self._rows, self._rows.shape[0]
        entries = addends = np.arange(size)
        if self._options:
            options = sparse.vstack(self._options, format="csr")
            if separately:
                rows, entries = self._separated(options)
            rows, addends = self._expanded(rows, options)
        slopes = rows[:, 1 : self._first_kink]
        slopes.sum_duplicates()
        slopes.eliminate_zeros()
        owners, is_value = np.arange(addends.size).repeat(np.diff(rows.indptr)), rows.indices == 0
        values = np.bincount(owners[is_value], rows.data[is_value], addends.size).astype(float)
        return Pieces(values, slopes, addends, entries, size)

    def _separated(self, options: Any) -> tuple[Any, Ints]:
        terms, inner = self._rows.tocoo(), options.tocoo()
        kinks = self._first_kink + np.arange(self._counts.size).repeat(self._counts)
        addend, entries = separate_addends(
            terms.row.astype(np.intp),
            terms.col,
            (kinks[inner.row], inner.col),
            self._first_kink,
            self._columns,
        )
        return self._matrix(terms.data, addend, terms.col, entries.size), entries

    def _expanded(self, rows: Any, options: Any) -> tuple[Any, Ints]:
        """In each row the newest kink goes first, so a kink that recurs takes the same option each time."""
        owners, starts = np.arange(rows.shape[0]), np.cumsum(self._counts) - self._counts
        while rows.indices.max(initial=0) >= self._first_kink:
            terms, newest = rows.tocoo(), np.zeros(rows.shape[0], dtype=np.intp)
            np.maximum.at(newest, terms.row, terms.col)
            is_chosen = (terms.col == newest[terms.row]) & (terms.col >= self._first_kink)
            weights = np.bincount(terms.row[is_chosen], terms.data[is_chosen], newest.size).astype(float)
            kinks = np.maximum(newest - self._first_kink, 0)
            copies = np.where(weights != 0, self._counts[kinks], 1)
            parent, choice = joined_ranges(starts[kinks], copies)
            stays = ~is_chosen
            others = self._matrix(terms.data[stays], terms.row[stays], terms.col[stays], newest.size)
            rows, owners = others[parent] + _scaled(weights[parent], options[choice]), owners[parent]
        return rows, owners

    def _of(self, node: ex.Expr) -> Any:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: ex.Expr) -> Any:
        size = math.prod(node.dims)
        if ex.Uses.RANDOM not in node.uses:
            return self._constants(self._fixed(node).ravel())
        match node:
            case ex.Random():
                return self._values(node.start + np.arange(size))
            case ex.Take(args=(ex.Random() as whole,)):  # a support may take thousands of small parts
                return self._values(whole.start + np.ravel(np.asarray(node.index)))
            case ex.Add():
                parts = [self._broadcast(arg, node.dims) for arg in node.args]
                return sum(parts[1:], parts[0])
            case ex.Multiply():
                moving, fixed = node.args if ex.Uses.RANDOM in node.args[0].uses else node.args[::-1]
                factors = np.broadcast_to(self._fixed(fixed)[..., 0], node.dims).ravel()
                return _scaled(factors, self._broadcast(moving, node.dims))
            case ex.MatMul():
                return self._product(node.args[0], node.args[1])
            case ex.Take():
                return self._of(node.args[0])[np.asarray(node.index).ravel()]
            case ex.Scatter():
                return _summed(self._of(node.args[0]), np.asarray(node.index).ravel(), size)
            case ex.Stack():
                return sparse.vstack([self._broadcast(arg, node.dims[1:]) for arg in node.args], format="csr")
            case ex.Sum():
                return _summed(self._of(node.args[0]), np.tile(np.arange(size), node.args[0].dims[0]), size)
            case ex.Extreme():
                by_entry = np.arange(math.prod(node.args[0].dims)).reshape(-1, size).T.ravel()
                return self._kinks(node.sign * self._of(node.args[0])[by_entry], size, node.sign)
            case ex.Apply() if node.atom.is_piecewise and node.atom.asymptotes:
                trend = node.side
                slopes = [slope * (slope * trend >= 0) for slope in node.atom.asymptotes(node.parameter)]
                options = _scaled(np.tile(slopes, size), self._of(node.args[0])[np.arange(size).repeat(2)])
                return self._kinks(options, size, 1)
            case ex.Apply():  # no finite number of pieces lies above a smooth atom
                return self._kinks(self._constants(np.full(size, np.inf)), size, node.atom.curvature)
        raise AssertionError(node)

    def _kinks(self, options: Any, size: int, sign: int) -> Any:
        """sign * the largest of each run of options. Equal options make the same kinks."""
        count = options.shape[0] // size
        if self._as_terms:
            return _summed(abs(options), np.arange(size).repeat(count), size)
        options.sum_duplicates()
        key = (size, *(part.tobytes() for part in (options.indptr, options.indices, options.data)))
        if key not in self._known:
            self._known[key] = self._units(self._first_kink + self._counts.size + np.arange(size))
            self._options.append(options)
            self._counts = np.r_[self._counts, np.full(size, count)]
        return sign * self._known[key]

    def _product(self, left: ex.Expr, right: ex.Expr) -> Any:
        inner = right.dims[0]
        if ex.Uses.RANDOM in left.uses:
            factor, rows = sparse.coo_array(self._fixed(right).reshape(inner, -1).T), self._of(left)
            return sparse.kron(sparse.eye_array(rows.shape[0] // inner), factor, format="csr") @ rows
        factor, rows = sparse.coo_array(self._fixed(left).reshape(-1, inner)), self._of(right)
        return sparse.kron(factor, sparse.eye_array(rows.shape[0] // inner), format="csr") @ rows

    def _broadcast(self, node: ex.Expr, shape: tuple[int, ...]) -> Any:
        rows = self._of(node)
        if node.dims == shape:
            return rows
        return rows[np.broadcast_to(np.arange(rows.shape[0]).reshape(node.dims), shape).ravel()]

    def _values(self, coordinates: Ints) -> Any:
        values = np.c_[self._point[coordinates], np.ones(coordinates.size)].ravel()
        columns, starts = np.c_[0 * coordinates, 1 + coordinates].ravel(), np.arange(0, values.size + 1, 2)
        return sparse.csr_array((values, columns, starts), (coordinates.size, self._columns))

    def _constants(self, values: Floats) -> Any:
        return _one_per_row(values, np.zeros(values.size, dtype=np.intp), self._columns)

    def _units(self, columns: Ints) -> Any:
        return _one_per_row(np.ones(columns.size), columns, self._columns)

    def _matrix(self, values: Floats, rows: Ints, columns: Ints, size: int) -> Any:
        return sparse.csr_array((values, (rows, columns)), (size, self._columns))


def _one_per_row(values: Floats, columns: Ints, width: int) -> Any:
    return sparse.csr_array((values, columns, np.arange(values.size + 1)), (values.size, width), copy=True)


def _scaled(factors: Floats, rows: Any) -> Any:
    """Each row times its factor. A factor of 0 clears even an infinite value."""
    each = factors.repeat(np.diff(rows.indptr))
    values = np.multiply(each, rows.data, out=np.zeros(each.size), where=each != 0)
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape, copy=True)


def _summed(rows: Any, targets: Ints, size: int) -> Any:
    """Adds row k into row targets[k]."""
    owners = targets.repeat(np.diff(rows.indptr))
    return sparse.csr_array((rows.data, (owners, rows.indices)), (size, rows.shape[1]))
