"""What the user calls the entries of a program's families."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.program.program import Program, Role

Key: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Family:
    """An array of that shape, once, or once for each of the sources."""

    name: str
    shape: tuple[int, ...]
    sources: Ints | None
    is_users: bool = False
    members: Sequence[Key] | None = None  # if it runs over sets, each entry's key in place of its position

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def samples(self) -> Sequence[int]:
        """The first index of each copy. Copies that share a source are counted instead."""
        assert self.sources is not None
        repeats = np.bincount(self.sources).max(initial=0) > 1
        return range(self.sources.size) if repeats else self.sources.tolist()

    def keys(self) -> list[Key]:
        """The index of each entry, sample by sample."""
        own = list(product(*map(range, self.shape)) if self.members is None else self.members)
        return own if self.sources is None else [(sample, *key) for sample in self.samples for key in own]


@dataclass(frozen=True)
class Naming:
    """Each mapping is by a family's position in the program."""

    variable_members: Mapping[int, Sequence[Key] | None] = field(default_factory=dict)
    row_members: Mapping[int, Sequence[Key] | None] = field(default_factory=dict)
    recourse: frozenset[int] = frozenset()  # variables that the user declared, though they are no decisions

    def variables(self, program: Program) -> list[Family]:
        return [
            Family(
                family.name,
                family.shape,
                _sources(program, family.block),
                family.role is Role.DECISION or k in self.recourse,
                self.variable_members.get(k),
            )
            for k, family in enumerate(program.variables)
        ]

    def rows(self, program: Program, position: int, *lengths: int) -> Family:
        """Rows have no shape of their own, and take the lengths that are not 1."""
        rows, shape = program.rows[position], tuple(length for length in lengths if length != 1)
        sources, members = _sources(program, rows.block), self.row_members.get(position)
        return Family(rows.name, shape, sources, rows.origin is not None, members)


BY_POSITION = Naming()


def _sources(program: Program, block: int | None) -> Ints | None:
    return None if block is None else program.blocks[block].sources
