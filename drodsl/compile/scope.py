"""Expressions to bi-affine form.

An atom becomes an epigraph variable. One that the adversary's moves reach cannot: it stays a
`Kink`, under a slot beyond the program's own, for the ambiguity set to take apart.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Bools, Ints
from drodsl.base.provenance import traced
from drodsl.compile.context import Context
from drodsl.compile.kinks import Kinks
from drodsl.compile.sample_groups import SampleGroup
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import SOFTPLUS
from drodsl.ir.evaluate import Outcomes
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


class Scope:
    """Lowers for the samples of one group, as if they had `label`; or, without one, for no sample."""

    def __init__(
        self,
        context: Context,
        group: SampleGroup | None = None,
        label: int | None = None,
        moves: bool = False,
    ) -> None:
        self.context, self.group, self.moves = context, group, moves
        self.label = label if label is not None or group is None else group.label
        self.kinks = Kinks()
        self._kink_slots: dict[object, Affine] = {}
        self._known: dict[ex.Expr, Affine] = {}

    @cached_property
    def outcomes(self) -> Outcomes:
        assert self.group is not None
        return self.group.outcomes(self.label)

    def lower(self, node: ex.Expr) -> Affine:
        """The entries of `node`, flattened: from above if it is convex, and from below if concave."""
        is_shared = not node.uses & ex.Uses.SAMPLE
        known = self.context.shared if is_shared and self.group is None else self._known
        if node in known:
            return known[node]
        terms = self._shared(node) if is_shared and self.group else self._lower(node)
        if self.group or not isinstance(node, ex.Take | ex.Scatter):  # quick to redo, and large to keep
            known[node] = terms
        return terms

    def product(self, left: Affine, right: Affine) -> Affine:
        """Entrywise."""
        if left.size == 1 and left.row.size == 1 and left.provenance is None and left.is_constant:
            return (right * left.value).merged()
        if left.has_one_term_each and right.has_one_term_each:
            return self._paired(left, right, left.row, left.size)
        own, other = right.terms_of(left.row)
        return self._paired(left.where(own), right.where(other), left.row[own], left.size)

    def spliced(self, terms: Affine, replaced: Bools, entries: Ints, values: Affine) -> Affine:
        """Substitutes those `entries` of `values` for the slots of the terms marked `replaced`."""
        factors = terms.where(replaced)
        factors = replace(factors, slot=np.zeros(entries.size, np.intp))
        own, other = values.terms_of(entries)
        products = self._paired(factors.where(own), values.where(other), factors.row[own], terms.size)
        return terms.where(~replaced) + products

    def epigraph(self, node: ex.Extreme | ex.Apply, argument: Affine, size: int) -> Affine:
        """Variables that lie above the convex form of the atom."""
        group = self.group if self.context.varies(argument) else None
        known, key = self.context.epigraphs, (group, _rule(node), size)
        if (own := (*key, argument.key())) in known:
            return known[own]
        if _rule(node) == (SOFTPLUS, 0.0) and (*key, (-argument).key()) in known:
            return known[*key, (-argument).key()] + argument  # softplus(u) = softplus(-u) + u
        name = node.atom.name if isinstance(node, ex.Apply) else "max"
        place = self.context.place(f"{name}_epigraph", group)
        above = known[own] = place.variables(name, size)
        if isinstance(node, ex.Extreme):
            place.constrain(above.take(np.arange(argument.size) % size) - argument)
        else:
            assert node.atom.epigraph is not None
            node.atom.epigraph(place, above, argument, node.parameter)
        return above

    def _shared(self, node: ex.Expr) -> Affine:
        terms = Scope(self.context).lower(node)
        if self.context.varies(terms):
            # Within a block a per-sample slot no longer stands for its mean, so the mean gets a name.
            place = self.context.place("mean_definition")
            self.context.shared[node] = place.variables("mean", terms.size)
            place.constrain(terms - self.context.shared[node], Cone.ZERO)
            return self.context.shared[node]
        return terms

    def _lower(self, node: ex.Expr) -> Affine:
        if isinstance(node, ex.Constant):
            return Affine.constant(np.asarray(node.value), node.provenance)
        if self._is_data(node):
            assert self.group is not None
            return self.group.of_data(node, self.label)
        size = math.prod(node.dims)
        match node:
            case ex.Decision():
                return self.context.decisions[node.name]
            case ex.Random():
                return Affine.of_features(1 + node.start + np.arange(size))
            case ex.Risk():
                return self.context.lower_risk(self.context, node)
            case ex.Add():
                return Affine.total([self._broadcast(arg, node.dims) for arg in node.args])
            case ex.Multiply(args=(ex.Constant(shape=()) as factor, other)) if factor.number:
                return (self.lower(other) * traced(float(factor.number), factor.provenance)).merged()
            case ex.Multiply():
                return self.product(*(self._broadcast(arg, node.dims) for arg in node.args))
            case ex.MatMul():
                return self._matmul(node.args[0], node.args[1], size)
            case ex.Take(args=(ex.Random() as whole,)):  # a support may take thousands of small parts
                return Affine.of_features(1 + whole.start + np.asarray(node.index))
            case ex.Take():
                return self.lower(node.args[0]).take(np.asarray(node.index))
            case ex.Scatter():
                return self.lower(node.args[0]).scatter(np.ravel(np.asarray(node.index)), size)
            case ex.AtSample():
                return self._at_sample(self.lower(node.args[0]), size)
            case ex.Stack():
                return Affine.stack([self._broadcast(arg, node.dims[1:]) for arg in node.args])
            case ex.Sum():
                addends = self.lower(node.args[0])
                return addends.sum() if size == 1 else addends.moved(addends.row % size, size).merged()
            case ex.Extreme():
                return node.sign * self._atom(node, node.sign * self.lower(node.args[0]), size)
            case ex.Apply():
                return node.atom.curvature * self._atom(node, self.lower(node.args[0]), size)
        raise AssertionError(node)

    def _at_sample(self, terms: Affine, size: int) -> Affine:
        """A variable that equals each sample's own entries. The last features say which sample it is."""
        assert self.group is not None
        entry, sample = np.divmod(terms.row, count := terms.size // size)
        features = 1 + self.group.width - count + sample
        place = self.context.place("value_definition", self.group)
        value = place.variables("value", size)
        place.constrain(replace(terms, size=size, row=entry, feature=features) - value, Cone.ZERO)
        return value

    def _is_data(self, node: ex.Expr) -> bool:
        """Whether the node becomes a column of its own. What is affine in the random values does not."""
        if node.uses & (ex.Uses.DECISION | ex.Uses.RISK):
            return False
        if ex.Uses.RANDOM not in node.uses:
            return True
        is_product = isinstance(node, ex.Multiply | ex.MatMul) and all(
            ex.Uses.RANDOM in a.uses for a in node.args
        )
        return not self.moves and (is_product or isinstance(node, ex.Apply | ex.Extreme | ex.Verdict))

    def _broadcast(self, node: ex.Expr, shape: tuple[int, ...]) -> Affine:
        terms = self.lower(node)
        if node.dims == shape:
            return terms
        if terms.size == 1:
            return terms.take(np.zeros(shape, np.intp))
        return terms.take(np.broadcast_to(np.arange(terms.size).reshape(node.dims), shape))

    def _matmul(self, left_node: ex.Expr, right_node: ex.Expr, size: int) -> Affine:
        left, right = self.lower(left_node), self.lower(right_node)
        inner = right_node.dims[0]
        if size == 1:
            return self.product(left, right).sum()
        columns = right.size // inner
        own, other = right.moved(right.row // columns, inner).terms_of(left.row % inner)
        rows = left.row[own] // inner * columns + right.row[other] % columns
        return self._paired(left.where(own), right.where(other), rows, size)

    def _paired(self, left: Affine, right: Affine, rows: Ints, size: int) -> Affine:
        """Term by term. The checker has made sure that no two variables meet."""
        if left.is_constant:
            slot, feature = right.slot, right.feature
        elif right.is_constant:
            slot, feature = left.slot, left.feature
        else:
            assert not np.logical_and(left.slot, right.slot).any()
            multiply = np.add if self.group is None else self.group.multiplied
            slot, feature = left.slot + right.slot, multiply(left.feature, right.feature)
        terms = left.times_terms(right)
        return Affine(size, rows, slot, feature, terms.value, terms.provenance).merged()

    def _atom(self, node: ex.Extreme | ex.Apply, argument: Affine, size: int) -> Affine:
        if not (self.moves and ex.Uses.RANDOM in node.uses):
            return self.epigraph(node, argument, size)
        if (key := (_rule(node), size, argument.key())) not in self._kink_slots:
            self._kink_slots[key] = self.kinks.add(node, argument, size)
        return self._kink_slots[key]


def _rule(node: ex.Extreme | ex.Apply) -> object:
    """A key that is equal for atoms whose convex forms are the same function."""
    return (node.atom, node.parameter) if isinstance(node, ex.Apply) else "max"
