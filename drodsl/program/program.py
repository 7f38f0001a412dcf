"""A conic program as named families of variables and rows, shared or repeated for each sample."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, is_rising
from drodsl.base.frozen import frozen
from drodsl.base.parts import Parts
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


@dataclass(frozen=True, eq=False)
class Whole:
    """All the samples of a block, where its table is distributed."""

    parts: Parts[Any]  # of the table
    block_of: Callable[[Any], Block]  # a part's samples, with their rows in the whole table for `sources`
    count: int
    least_weight: float
    centres: Floats  # to be taken from the columns


@frozen()
class Block:
    """Samples that share one template of rows. Feature f > 0 of sample i is data[i, f - 1]."""

    data: Matrix
    weights: Floats  # positive; the blocks that split one table have weights that add up to 1
    sources: Ints  # each sample's row in its table
    reach: Floats  # per column, how far from its samples the rows must still be well scaled
    groups: Matrix | None = None  # (groups, samples): each sample's share in the mean of each group
    whole: Whole | None = None  # if set, the samples above are only a pilot, which serves for scaling

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def total_count(self) -> int:
        return self.count if self.whole is None else self.whole.count

    def part(self, kept: Ints | slice) -> Block:
        groups = None if self.groups is None else self.groups[:, np.arange(self.count)[kept]]
        return Block(self.data[kept], self.weights[kept], self.sources[kept], self.reach, groups)


class Role(Enum):
    DECISION = "decision"  # declared by the user
    AUXILIARY = "auxiliary"  # an epigraph variable or a threshold, in the units of what it bounds
    PRICE = "price"  # a multiplier of a dualised problem, in the units of a slope


@frozen()
class Variables:
    """The slots start, start + 1, ..., once, or once for each sample of a block."""

    name: str  # families in different blocks of one table may share a name
    shape: tuple[int, ...]
    start: int
    block: int | None = None
    role: Role = Role.AUXILIARY
    integer: bool = False
    origin: Floats | None = None  # if known, a large offset near which they will lie

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def slots(self) -> slice:
        return slice(self.start, self.start + self.size)


@frozen()
class Rows:
    """Each run of `dimension` entries of `terms` lies in the cone, once or for each sample of a block.

    Rows of a block hold its features, its own slots and shared slots. In a shared row a per-sample slot
    stands for its weighted sum over the block, which makes a linking row. Only such a slot has a feature
    there: with feature g + 1 it is weighted by its shares in group g instead.
    """

    name: str
    terms: Affine
    cone: Cone = Cone.NONNEGATIVE
    dimension: int = 1
    block: int | None = None
    exponent: float = 0.0  # of a power cone
    is_bound: bool = False  # nonnegative rows with one variable each and no features
    defines: int | None = None  # the family of variables v, where these rows are (an expression) - v == 0
    origin: int | None = None  # the model's constraint that these rows state

    def entries(self) -> list[Affine]:
        """Entry 0 of each cone, then entry 1 of each, and so on."""
        return [self.terms.take(np.arange(k, self.terms.size, self.dimension)) for k in range(self.dimension)]

    def with_asymptotes(self) -> Rows:
        """Relaxes softplus(u) <= t to its asymptotes, 0 <= t and u <= t. Other rows stay."""
        if self.cone is not Cone.SOFTPLUS:
            return self
        t, *u = self.entries()
        return replace(
            self, terms=Affine.stack([t, *(t - each for each in u)]), cone=Cone.NONNEGATIVE, dimension=1
        )


@dataclass(frozen=True)
class Size:
    variables: int
    constraints: int
    nonzeros: int


@frozen()
class Program:
    """Minimise `objective`, one shared row, subject to `rows`. The variables tile the slots 1, 2, ..."""

    blocks: tuple[Block, ...]
    variables: tuple[Variables, ...]
    rows: tuple[Rows, ...]
    objective: Affine

    @cached_property
    def slot_count(self) -> int:
        """Slot 0, the constant, included."""
        return 1 + sum(family.size for family in self.variables)

    @cached_property
    def slot_blocks(self) -> Ints:
        """The block of each slot, or -1 for a shared one."""
        blocks = [-1 if family.block is None else family.block for family in self.variables]
        return np.repeat([-1, *blocks], [1, *(family.size for family in self.variables)])

    @cached_property
    def block_variables(self) -> list[list[int]]:
        """The positions of each block's families of variables."""
        positions: list[list[int]] = [[] for _ in self.blocks]
        for k, family in enumerate(self.variables):
            if family.block is not None:
                positions[family.block].append(k)
        return positions

    def slots_of(self, is_chosen: Callable[[Variables], bool]) -> Bools:
        """Marks the slots of the chosen families."""
        return np.repeat([False, *map(is_chosen, self.variables)], [1, *(v.size for v in self.variables)])

    @property
    def cones(self) -> frozenset[Cone]:
        return frozenset(family.cone for family in self.rows)

    @property
    def has_groups(self) -> bool:
        return any(block.groups is not None for block in self.blocks)

    @property
    def is_distributed(self) -> bool:
        return any(block.whole is not None for block in self.blocks)

    @property
    def has_integers(self) -> bool:
        return any(family.integer for family in self.variables)

    @property
    def kind(self) -> str:
        """The program's class in words."""
        curved = [cone.value for cone in Cone if cone in self.cones and not cone.is_linear]
        convex = f"conic program ({', '.join(curved)})" if curved else "linear program"
        return "mixed-integer " * self.has_integers + convex

    def without_objective(self) -> Program:
        return replace(self, objective=Affine.constant(0))

    def copies(self, block: int | None) -> int:
        return 1 if block is None else self.blocks[block].count

    def array_shape(self, family: Variables | Rows) -> tuple[int, ...]:
        """The shape of a family's values or multipliers: (size,) if shared, else (samples, size)."""
        size = family.size if isinstance(family, Variables) else family.terms.size
        return (size,) if family.block is None else (self.copies(family.block), size)

    @cached_property
    def size(self) -> Size:
        """The size as one flat program. Bounds are not counted, and zeros in the data are."""
        constraints = [family for family in self.rows if not family.is_bound]
        counts: dict[int | None, int] = {k: block.total_count for k, block in enumerate(self.blocks)}
        counts[None] = 1
        return Size(
            sum(family.size * counts[family.block] for family in self.variables),
            sum(family.terms.size * counts[family.block] for family in constraints),
            sum(map(self._nonzeros, constraints)),
        )

    def _nonzeros(self, family: Rows) -> int:
        if not self.blocks:
            return int(np.count_nonzero(family.terms.merged().slot))
        terms, keys = family.terms, family.terms.row * self.slot_count + family.terms.slot
        first = np.arange(keys.size) if is_rising(keys) else np.unique(keys, return_index=True)[1]
        first = first[terms.slot[first] > 0]
        if family.block is None and (self.slot_blocks[terms.slot] < 0).all():
            return first.size
        if family.block is None:
            counts = np.array([*(block.total_count for block in self.blocks), 1])
            groups = np.array([*(1 if b.groups is None else b.groups.shape[0] for b in self.blocks), 1])
            owner, is_grouped = self.slot_blocks[terms.slot[first]], terms.feature[first] > 0
            return round(float((counts[owner] / np.where(is_grouped, groups[owner], 1)).sum()))
        data = self.blocks[family.block].data
        if isinstance(data, np.ndarray):
            return first.size * self.blocks[family.block].total_count
        uses = np.bincount(terms.feature[first], None, 1 + data.shape[1])
        return int(uses[0] * data.shape[0] + (uses[1:].take(data.indices).sum() if uses[1:].any() else 0))
