"""Collects variables and rows into a Program."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.frozen import frozen
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Block, Program, Role, Rows, Variables


class Builder:
    def __init__(self) -> None:
        self._blocks: list[Callable[[], Block]] = []
        self._variables: list[Variables] = []
        self._rows: list[Rows] = []
        self._per_sample = bytearray(1)  # one flag for each slot
        self.used: set[int | None] = set()  # the blocks that have variables or rows

    @property
    def slot_count(self) -> int:
        return len(self._per_sample)

    @property
    def rows(self) -> tuple[Rows, ...]:
        return tuple(self._rows)

    def is_per_sample(self, slots: Ints) -> Bools:
        return np.frombuffer(self._per_sample, dtype=bool)[slots]

    def block(self, finish: Callable[[], Block]) -> int:
        """Adds a block. `finish` is called last, since lowering may still derive columns."""
        self._blocks.append(finish)
        return len(self._blocks) - 1

    def variables(
        self,
        name: str,
        shape: int | tuple[int, ...] = (),
        block: int | None = None,
        role: Role = Role.AUXILIARY,
        integer: bool = False,
    ) -> Affine:
        dimensions = (shape,) if isinstance(shape, int) else shape
        family = Variables(name, dimensions, self.slot_count, block, role, integer)
        self._variables.append(family)
        self.used.add(block)
        self._per_sample += bytes([block is not None]) * family.size
        return Affine.of_slots(np.arange(family.start, self.slot_count))

    def centre_at(self, origin: Floats) -> None:
        """States, for each slot where it is not 0, a large offset near which that variable will lie."""
        for k, family in enumerate(self._variables):
            if (own := origin[family.slots]).any():
                own = own if family.origin is None else np.where(own, own, family.origin)
                self._variables[k] = replace(family, origin=np.round(own) if family.integer else own)

    def constrain(
        self,
        name: str,
        terms: Affine,
        cone: Cone = Cone.NONNEGATIVE,
        dimension: int = 1,
        block: int | None = None,
        **details: Any,
    ) -> int:
        """Adds a family of rows, and returns its position. `details` are the other fields of Rows."""
        self._rows.append(Rows(name, terms.merged(), cone, dimension, block, **details))
        self.used.add(block)
        return len(self._rows) - 1

    def bound(self, name: str, terms: Affine, block: int | None = None, origin: int | None = None) -> int:
        """terms >= 0, where each entry holds one variable and no feature."""
        return self.constrain(name, terms, block=block, is_bound=True, origin=origin)

    def build(self, objective: Affine) -> Program:
        blocks = tuple(finish() for finish in self._blocks)
        return Program(blocks, tuple(self._variables), tuple(self._rows), objective.merged())


@frozen(eq=True)
class Place:
    """Adds variables and rows to one block, or to the shared part: a Graph for the atoms."""

    builder: Builder
    block: int | None
    name: str
    role: Role = Role.AUXILIARY

    def variables(self, name: str, size: int) -> Affine:
        return self.builder.variables(name, size if size > 1 else (), self.block, self.role)

    def nonnegative(self, name: str, size: int = 1) -> Affine:
        variables = self.variables(name, size)
        self.builder.bound(f"{name}_sign", variables, self.block)
        return variables

    def constrain(
        self, terms: Affine, cone: Cone = Cone.NONNEGATIVE, dimension: int = 1, exponent: float = 0.0
    ) -> int:
        return self.builder.constrain(self.name, terms, cone, dimension, self.block, exponent=exponent)
