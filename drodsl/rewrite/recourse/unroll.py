"""Writes an expression of recourse decisions out over the scenario tree, as one that uses no sample.

Each entry of each operation is stated once for each node of the coarsest level that knows all its arguments.
So a balance of the second stage makes as many rows as that stage has nodes, however many samples follow.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.rewrite.recourse.scenarios import Tree, require_room


@dataclass(frozen=True, eq=False)
class Unrolled:
    """Entry e at sample s is values[starts[e] + the node of s at the entry's level]."""

    values: ex.Expr
    starts: Ints
    is_known: Bools  # for each entry and level

    @cached_property
    def levels(self) -> Ints:
        return np.asarray(self.is_known.argmax(axis=1))


class Unroller:
    def __init__(self, tree: Tree, samples: Samples) -> None:
        self.tree, self._samples = tree, samples
        self._data = Evaluator(outcomes=outcomes_of(samples, tree.rows))
        self._done: dict[ex.Expr, Unrolled] = {}

    def __call__(self, node: ex.Expr) -> Unrolled:
        if node not in self._done:
            self._done[node] = self._unrolled(node)
        return self._done[node]

    def at(self, node: ex.Expr, entries: Ints, samples: Ints) -> ex.Expr:
        """Those entries at those samples. The two arrays are broadcast."""
        found = self(node)
        require_room(np.broadcast(entries, samples).size, node.span)
        index = found.starts[entries] + self.tree.nodes[found.levels[entries], samples]
        if index.shape == found.values.dims and np.array_equal(index, np.arange(index.size)):
            return found.values
        picked = build.take(found.values, index)
        if isinstance(found.values, ex.Constant) and found.values.terms is not None:
            return replace(picked, terms=found.values.terms.ravel()[index])  # type: ignore[call-arg]
        return picked

    def by_sample(self, node: ex.Expr) -> ex.Expr:
        """The node with one more axis at the end, over the samples."""
        return self.at(node, _positions(node)[..., None], np.arange(self.tree.rows.size))

    def mean(self, node: ex.Expr) -> ex.Expr:
        tree, levels = self.tree, self(node).levels
        entries, samples = tree.cells(levels, node.span)
        of_nodes = tree.totals(self._samples.weights[tree.rows])
        parts = build.scale(of_nodes[levels[entries], samples], self.at(node, entries, samples))
        return build.folded(build.make(ex.Scatter, [parts], node.span, index=entries, shape=node.shape))

    def _laid_out(self, values: ex.Expr, is_known: Bools) -> Unrolled:
        """The values follow the order of `Tree.cells`."""
        counts = self.tree.counts[is_known.argmax(axis=1)]
        return Unrolled(build.folded(values), np.cumsum(counts) - counts, is_known)

    def _cells(self, node: ex.Expr, is_known: Bools) -> tuple[Ints, Ints]:
        return self.tree.cells(is_known.argmax(axis=1), node.span)

    def _unrolled(self, node: ex.Expr) -> Unrolled:
        size = math.prod(node.dims)
        if not node.uses & ex.Uses.SAMPLE:
            return Unrolled(node, np.arange(size), np.ones((size, self.tree.counts.size), dtype=bool))
        if not node.uses & (ex.Uses.DECISION | ex.Uses.RISK):
            return self._of_data(node)
        match node:
            case ex.Recourse():
                levels = self.tree.levels[node.name]
                shape = (int(self.tree.counts[levels].sum()),)
                leaf = ex.Decision(shape=shape, span=node.span, name=node.name, bounds=node.bounds)
                return self._laid_out(leaf, self.tree.finer[levels])
            case ex.Take():
                whole, index = self(node.args[0]), np.ravel(np.asarray(node.index))
                return Unrolled(whole.values, whole.starts[index], whole.is_known[index])
            case ex.Scatter():
                sources = _positions(node.args[0]).ravel()
                return self._summed(node, np.ravel(np.asarray(node.index)), [sources])
            case ex.MatMul():
                targets, *factors = _products(node)
                return self._summed(node, targets, factors)
            case ex.Stack():
                rows, is_known = self._entrywise(node, node.dims[1:])
                parts = self._laid_out(rows, is_known)
                starts = np.add.outer(rows.dims[1] * np.arange(len(node.args)), parts.starts).ravel()
                return Unrolled(parts.values, starts, np.tile(is_known, (len(node.args), 1)))
        if isinstance(node, ex.Sum | ex.Extreme) or (isinstance(node, ex.Apply) and node.atom.reduces):
            (arg,), length = node.args, node.args[0].dims[0]
            is_known = np.asarray(self(arg).is_known.reshape(length, size, -1).all(axis=0))
            entries, samples = self._cells(node, is_known)
            columns = self.at(arg, size * np.arange(length)[:, None] + entries, samples)
            return self._laid_out(replace(node, shape=entries.shape, axes=(), args=(columns,)), is_known)
        return self._laid_out(*self._entrywise(node, node.dims))

    def _entrywise(self, node: ex.Expr, shape: tuple[int, ...]) -> tuple[ex.Expr, Bools]:
        """The operation on arguments that are broadcast to that shape."""
        sources = [np.broadcast_to(_positions(arg), shape).ravel() for arg in node.args]
        is_known = self._joined(node, sources)
        entries, samples = self._cells(node, is_known)
        args = [self.at(arg, own[entries], samples) for arg, own in zip(node.args, sources, strict=True)]
        dims = (len(args), entries.size) if isinstance(node, ex.Stack) else entries.shape
        return replace(node, shape=dims, axes=(), args=tuple(args)), is_known

    def _joined(self, node: ex.Expr, sources: list[Ints]) -> Bools:
        known = (self(arg).is_known[own] for arg, own in zip(node.args, sources, strict=True))
        return reduce(np.logical_and, known)

    def _summed(self, node: ex.Expr, targets: Ints, sources: list[Ints]) -> Unrolled:
        """Term k is the product of the arguments' entries sources[...][k], and is added to targets[k]."""
        is_known = np.ones((math.prod(node.dims), self.tree.counts.size), dtype=bool)
        np.logical_and.at(is_known, targets, self._joined(node, sources))
        levels = is_known.argmax(axis=1)
        terms, samples = self.tree.cells(levels[targets], node.span)
        factors = [self.at(arg, own[terms], samples) for arg, own in zip(node.args, sources, strict=True)]
        addends = factors[0] if len(factors) == 1 else build.make(ex.Multiply, factors, node.span)
        counts, owners = self.tree.counts[levels], targets[terms]
        index = (np.cumsum(counts) - counts)[owners] + self.tree.nodes[levels[owners], samples]
        total = build.make(ex.Scatter, [addends], node.span, index=index, shape=(int(counts.sum()),))
        return self._laid_out(total, is_known)

    def _of_data(self, node: ex.Expr) -> Unrolled:
        size, count = math.prod(node.dims), self.tree.rows.size
        require_room(size * count, node.span)

        def table(values: Floats) -> Floats:
            return np.broadcast_to(values.reshape(size, -1), (size, count))

        values = table(self._data(node))
        for sample in np.flatnonzero(~np.isfinite(values).all(axis=0))[:1]:
            message = f"this has no finite value at {self._samples.place(self.tree.rows[sample])}"
            help = "look there for a division by zero, or the root or logarithm of a negative number"
            raise error("data", message, node.span, help=help)
        is_known = self.tree.is_known(values)
        is_known[:, -1] = True  # equal outcomes may be rounded differently
        cells = self._cells(node, is_known)
        terms = table(self._data.terms(node))[cells]
        return self._laid_out(replace(build.constant(values[cells], node.span), terms=terms), is_known)


def _positions(node: ex.Expr) -> Ints:
    return np.arange(math.prod(node.dims)).reshape(node.dims)


def _products(node: ex.MatMul) -> tuple[Ints, Ints, Ints]:
    """For each product in it, the flat positions in the result and in the two factors. Zeros are left out."""
    inner = node.args[1].dims[0]
    left, right = _positions(node.args[0]).reshape(-1, inner, 1), _positions(node.args[1]).reshape(inner, -1)
    require_room(left.size * right.shape[1], node.span)
    targets, left, right = np.broadcast_arrays(_positions(node).reshape(len(left), 1, -1), left, right)
    is_kept = np.ones(targets.shape, dtype=bool)
    for factor, own in zip(node.args, (left, right), strict=True):
        if isinstance(factor, ex.Constant):
            is_kept &= np.ravel(np.asarray(factor.value))[own] != 0
    is_kept.flat[0] = True  # no array may be empty
    return targets[is_kept], left[is_kept], right[is_kept]
