"""The rows that bound a mean under any dependence, and what their multipliers say.

For Z(c) = max c . x over a set of 0/1 vectors,
    sup E[Z(c)] = min over d of  Z(d) + sum_i E[max(c_i - d_i, 0)]

The same holds for a tree of choices with any slopes a, where a component counts once at most. Each distinct
term a c_i is replaced by a variable d, and component i pays E[max(0, a c_i - d, a' c_i - d', ...)].
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.ambiguity.marginals.choices import choices_of
from drodsl.ambiguity.marginals.coupling import Mixture
from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import Span, error
from drodsl.base.tolerances import ROUND_OFF
from drodsl.compile.context import Context
from drodsl.compile.kinks import FIRST_KINK
from drodsl.compile.pieces import loss_at_origin
from drodsl.compile.set_kind import Point
from drodsl.data.components import marginals_of
from drodsl.ir.expressions import Risk
from drodsl.ir.networks import LongestPath
from drodsl.ir.structures import NEGLIGIBLE, without_round_off
from drodsl.program.affine import Affine


class Bound:
    def __init__(self, context: Context, risk: Risk) -> None:
        self.marginals = marginals = marginals_of(context.instance, risk.table)
        loss = loss_at_origin(context, risk)
        self.choices = choices_of(loss, risk)
        linear = loss.terms.where(loss.terms.slot < FIRST_KINK)
        self._always = np.unique(linear.feature[linear.feature > 0]) - 1
        at_means = linear.value * np.r_[1, marginals.means][linear.feature]
        value = replace(linear, feature=0 * linear.feature, value=at_means).merged()
        self._starts = np.cumsum([0, *(choice.rows.size for choice in self.choices)])
        self._structure_rows: list[Sequence[int]] = []  # the families of each choice's structure
        rows = Affine.stack([Affine.constant([]), *(choice.rows for choice in self.choices)])
        # A use is one component in one row.
        terms, count = rows.where(rows.feature > 0), len(marginals.names)
        uses, use = np.unique(terms.row * count + terms.feature - 1, return_inverse=True)
        self._row, self._component = np.divmod(uses, count)
        self._slope = Affine(uses.size, use, terms.slot, 0 * use, terms.value)
        self.charges = Affine.constant(0 * marginals.values)  # for each value of each component
        if self.choices:
            value += self._of_choices(context, rows, risk.span)
        self.value = context.builder.variables("worst_value")
        self._family = context.builder.constrain("worst_bound", self.value - value)

    def _rows_of(self, choice: int) -> Ints:
        return np.arange(self._starts[choice], self._starts[choice + 1])

    def _distinct_terms(self) -> tuple[Ints, Ints]:
        """The first use of each d, and each use's d. Uses of one component and constant slope share it."""
        slope = self._slope
        varies = np.bincount(slope.row, slope.slot > 0, slope.size) > 0
        constants = np.bincount(slope.row, slope.value, slope.size)
        keys = np.c_[self._component, constants, varies * (1 + np.arange(slope.size))]
        return np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]

    def _of_choices(self, context: Context, rows: Affine, span: Span) -> Affine:
        """Z(d) plus the mean of the charges."""
        marginals, builder, (first, level_of) = self.marginals, context.builder, self._distinct_terms()
        level, entry = marginals.entries(self._component[first])
        if entry.size > limits.MARGINAL_TERMS:
            message = f"this loss's slopes meet {entry.size:,} values; the limit is {limits.MARGINAL_TERMS:,}"
            raise error("limit", message, span, help="round the values, so that fewer are distinct")
        # Values count from the likeliest, so that no large numbers cancel in the program.
        likeliest = np.lexsort((-marginals.probabilities, marginals.owners))[marginals.starts[:-1]]
        centres = marginals.values[likeliest]
        steps = marginals.values - centres[marginals.owners]
        steps[np.abs(steps) <= 4 * ROUND_OFF * np.abs(marginals.values)] = 0
        levels = builder.variables("level", max(first.size, 1))
        charged, charge = np.unique(entry, return_inverse=True)
        charges = context.place("").nonnegative("excess", max(charged.size, 1)).take(np.arange(charged.size))
        gains = self._slope.take(first[level]) * steps[entry]
        builder.constrain("excess_bound", charges.take(charge) + levels.take(level) - gains)
        self.charges = charges.scatter(charged, marginals.values.size)
        at_centres = self._slope * centres[self._component]
        stand_ins = levels.take(level_of) + at_centres
        certain = rows.where(rows.feature == 0) + stand_ins.scatter(self._row, rows.size)
        best = self._choose(context, certain, np.abs(at_centres.value[at_centres.slot == 0]).max(initial=0))
        return best + (self.charges * marginals.probabilities).sum()

    def _choose(self, context: Context, rows: Affine, size: float) -> Affine:
        """An epigraph of the sum of the outermost choices. `size` is that of the constants' terms."""
        best = context.builder.variables("best_choice", len(self.choices))
        parents = [
            rows.size if c.parent is None else self._starts[c.parent[0]] + c.parent[1] for c in self.choices
        ]
        # A maximum or a longest path likewise counts from what its constants alone give.
        offsets = np.bincount(rows.row, rows.value * (rows.slot == 0), rows.size + 1).astype(float)
        shifts = np.zeros(best.size)
        for number in reversed(range(best.size)):
            own, structure = offsets[self._rows_of(number)], self.choices[number].structure
            if structure is None or isinstance(structure, LongestPath):
                shifts[number] = own.max() if structure is None else structure.value(own[:, None])[0]
                offsets[parents[number]] += shifts[number]
        best, size = best + shifts, max(size, np.abs(shifts).max())
        rows = Affine.stack([rows, Affine.constant(0)]) + best.scatter(np.array(parents), rows.size + 1)
        owners = np.repeat(np.arange(len(self.choices)), np.diff(self._starts))
        self._plain = np.flatnonzero(np.array([c.structure is None for c in self.choices])[owners])
        if self._plain.size:
            excess = best.take(owners[self._plain]) - rows.take(self._plain)
            self._maxima = context.builder.constrain("piece", without_round_off(excess, size))
        for number, choice in enumerate(self.choices):
            families: Sequence[int] = ()
            if structure := choice.structure:
                entries = structure.sign * rows.take(self._rows_of(number))
                families = structure.epigraph(context.place(structure.name), best.take([number]), entries)
            self._structure_rows.append(families)
        return rows.take([rows.size - 1])

    def taken(self, multipliers: Sequence[Floats]) -> tuple[list[Mixture], Floats] | None:
        """What each choice takes where it counts, and the probability that each row counts."""
        scale = float(multipliers[self._family][0])
        if not scale > 0:
            return None
        mixtures, chances = [], np.zeros(self._starts[-1])
        for number, choice in enumerate(self.choices):
            start, size = self._starts[number], choice.rows.size
            mass = (
                1.0 if choice.parent is None else chances[self._starts[choice.parent[0]] + choice.parent[1]]
            )
            weights, rows = np.zeros(1), sparse.csr_array((1, size))
            if mass > NEGLIGIBLE and choice.structure:
                own = [multipliers[family] / (scale * mass) for family in self._structure_rows[number]]
                weights, rows = choice.structure.vertices(own)
            elif mass > NEGLIGIBLE:
                at = np.searchsorted(self._plain, start)
                weights, rows = (
                    multipliers[self._maxima][at : at + size],
                    sparse.eye_array(size, format="csr"),
                )
            if (kept := np.flatnonzero(weights > NEGLIGIBLE * max(weights.sum(), 0))).size:
                mixtures.append(Mixture(weights[kept] / weights[kept].sum(), rows[kept]))
            else:
                mixtures.append(Mixture(np.ones(1), sparse.csr_array((1, size))))
            chances[start : start + size] = mass * (mixtures[-1].weights @ mixtures[-1].rows)
        return mixtures, chances

    def slopes(self, point: Point) -> list[sparse.csr_array[np.float64]]:
        """The slopes of each choice's rows, at the decisions."""
        shape = (self._starts[-1], len(self.marginals.names))
        matrix = sparse.csr_array((point(self._slope), (self._row, self._component)), shape)
        return [matrix[start:stop] for start, stop in zip(self._starts, self._starts[1:], strict=False)]

    def criticality(self, multipliers: Sequence[Floats]) -> dict[str, float] | None:
        if (taken := self.taken(multipliers)) is None:
            return None
        chances = np.bincount(self._component, taken[1][self._row], len(self.marginals.names)).astype(float)
        chances[np.setdiff1d(self._always, self._component)] = 1
        shown = np.clip(chances.round(7), 0, 1).tolist()
        return {self.marginals.names[k]: shown[k] for k in np.union1d(self._always, self._component)}
