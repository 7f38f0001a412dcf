"""The state of one compilation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, rows_of
from drodsl.base.diagnostics import Span
from drodsl.base.tolerances import OFFSET_RATIO
from drodsl.compile.levels import Level
from drodsl.compile.sample_groups import SampleGroup, with_indicators
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.expressions import AtSample, Expr, Risk, Uses
from drodsl.ir.rewrite import nodes
from drodsl.ir.sets import Support
from drodsl.program.affine import Affine
from drodsl.program.builder import Builder, Place
from drodsl.program.cones import Cone
from drodsl.program.program import Role

# Rows gathered from the tables, kept across compilations so that the data is copied once at most.
Gathered: TypeAlias = dict[tuple[str, bytes], Matrix]


@dataclass(frozen=True)
class Mode:
    generic: bool = False  # no reductions
    without_supports: bool = False  # leave out each support that only narrows a set of distributions
    # In a generic program a smooth loss is its tangents, taken at these decisions and shifted this far.
    tangents: tuple[tuple[Mapping[str, Floats], float], ...] = ()
    # A chance constraint is first relaxed. These tighten it, where that answer could not be made to meet it.
    reach: float = 1e3  # in ordinary distances between samples: one that lies farther is drawn in to there
    exact_weights: bool = False  # weights are added digit by digit, so that a solver sees the smallest
    clearance: float = 0.0  # how far a margin that must be negative stays from 0, as a share of its terms


@dataclass
class Relaxations:
    """What the chance constraints of a program leave out, and which of its sums have a smaller safe form."""

    drawn_in: list[Affine] = field(default_factory=list)  # each is negative where far samples may matter
    has_rounded_weights: bool = False
    needs_clearance: bool = False
    has_big_m: bool = False  # some rows hold only within the bounds and constraints as they were compiled
    long_sums: set[Span] = field(default_factory=set)  # the risks whose losses have many pieces


@dataclass(eq=False)
class Context:
    """The program that is being built, to which a set adds its variables and rows."""

    instance: Instance
    mode: Mode
    lower_risk: Callable[[Context, Risk], Affine]
    gathered: Gathered = field(default_factory=dict)
    builder: Builder = field(default_factory=Builder)
    shared: dict[Expr, Affine] = field(default_factory=dict)  # what has been lowered and uses no sample
    decisions: dict[str, Affine] = field(default_factory=dict)
    epigraphs: dict[object, Affine] = field(default_factory=dict)
    reductions: dict[str, str] = field(default_factory=dict)  # each one used, with its reason
    # What the risks under one bare support have in common, so that it is lowered once.
    bare_supports: dict[Support, Any] = field(default_factory=dict)
    uses_tangents: bool = False
    chance_levels: Mapping[Risk, Level] = field(default_factory=dict)  # each probability's upper bound
    relaxations: Relaxations = field(default_factory=Relaxations)

    def groups(
        self,
        table: str,
        loss: Expr,
        partition: Ints | None = None,
        weights: Floats | None = None,
        has_blocks: bool = True,
    ) -> list[SampleGroup]:
        """New blocks for the samples that have weight: one for each class if the loss sees the label."""
        samples = self.instance.samples(table)
        samples = samples if weights is None else replace(samples, weights=weights)
        assert samples.distributed is None or partition is None
        has_label = samples.label is not None and Uses.LABEL in loss.uses
        labels = (
            samples.label.codes if samples.label and has_label else np.zeros(samples.count, dtype=np.intp)
        )
        keys = labels if partition is None else partition * (labels.max() + 1) + labels
        keys = (keys + 1) * (samples.weights > 0)
        groups, unrolled = [], next((node for node in nodes([loss]) if isinstance(node, AtSample)), None)
        for key in np.bincount(keys)[1:].nonzero()[0]:
            (rows,) = (keys == key + 1).nonzero()
            if (name := (table, rows.tobytes())) not in self.gathered:
                is_whole = rows.size == samples.count
                self.gathered[name] = samples.random if is_whole else rows_of(samples.random, rows)
            features = self.gathered[name]
            if unrolled is not None:  # it has the random values built in, but a term beside it may use them
                used = features if Uses.RANDOM in loss.uses else features[:, :0]
                features = with_indicators(used, unrolled, samples, rows)
            own = samples, rows, int(labels[rows[0]]), features
            groups.append(self.group(*own) if has_blocks or unrolled else SampleGroup(*own, -1))
            groups[-1].by_label = has_label
        return groups

    @contextmanager
    def on(self, instance: Instance) -> Iterator[None]:
        """Compiles with more tables for a while, such as the parts of one."""
        own, self.instance = self.instance, instance
        try:
            yield
        finally:
            self.instance = own

    def origin(self, table: str) -> SampleGroup:
        """One point at the origin, in no block: the group of a set that starts from no sample."""
        samples = self.instance.samples(table)
        return SampleGroup(samples, np.zeros(1, dtype=np.intp), 0, np.zeros((1, samples.random.shape[1])), -1)

    def group(self, samples: Samples, rows: Ints, label: int, random: Matrix) -> SampleGroup:
        used = self.builder.used  # not the builder, which a cycle would keep in memory with the data
        block: int = self.builder.block(lambda: group.finish(has_rows=block in used))
        group: SampleGroup = SampleGroup(samples, rows, label, random, block)
        return group

    def place(self, name: str, group: SampleGroup | None = None, role: Role = Role.AUXILIARY) -> Place:
        """Where to add `variables` and to `constrain` rows under a name: once, or per sample of a group."""
        return Place(self.builder, None if group is None else group.block, name, role)

    def varies(self, terms: Affine) -> bool:
        """Whether an expression lowered for a group differs from sample to sample."""
        return bool(
            np.count_nonzero(terms.feature) or np.count_nonzero(self.builder.is_per_sample(terms.slot))
        )

    def _has_softmax(self, group: SampleGroup) -> bool:
        return any(
            r.cone is Cone.SOFTPLUS and r.dimension > 2 for r in self.builder.rows if r.block == group.block
        )

    def _loses_digits(self, terms: Affine, group: SampleGroup) -> bool:
        """Whether a sum of far columns would lose the digits that must cancel against the centred rows.

        A softmax can spare none, since a shift of all its scores must cost exactly nothing.
        """
        if not group.is_far(features := terms.feature[terms.slot > 0], OFFSET_RATIO):
            return False
        return group.is_far(features, OFFSET_RATIO**2) or self._has_softmax(group)

    def mean(self, terms: Affine, group: SampleGroup) -> Affine:
        """The weighted sum over a group, as a shared expression."""
        own = self.builder.is_per_sample(terms.slot)
        if own.any() and ((own & (terms.feature > 0)).any() or self._loses_digits(terms, group)):
            place = self.place("summand_definition", group)
            summand = place.variables("summand", terms.size)
            place.constrain(terms - summand, Cone.ZERO)
            return summand
        if own.all():
            return terms.merged()
        if group.is_pilot and own.any() and terms.feature.any() and self._has_softmax(group):
            # A shift of all scores changes nothing. Between two long sums it would cancel only to their
            # round-off, which no multiplier can take up. So it is left to cancel in each sample.
            place = self.place("sample_loss_bound", group)
            place.constrain((above := place.variables("sample_loss", terms.size)) - terms)
            return above
        weighted = terms.value * np.where(own, 1, group.means(terms.feature))
        return Affine(
            terms.size, terms.row, terms.slot, np.zeros_like(terms.row), weighted, terms.provenance
        ).merged()
