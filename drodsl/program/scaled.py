"""A well-scaled program, and the way back to the one it came from."""

from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import GAP_FLOOR
from drodsl.program.affine import Affine
from drodsl.program.products import Point
from drodsl.program.program import Program


@frozen()
class Scaled:
    """`program` starts with the families of `original`, in the same order, and may add more."""

    original: Program
    program: Program
    # Entry k is slot k of the original in the slots of the program. For a per-sample slot it is a
    # multiple of the same slot; a shared slot may also take in the constant and other shared slots.
    slots: Affine
    row_factors: tuple[Floats, ...]  # a row of the program is the original row times its factor
    objective_factor: float  # likewise
    scales: Floats  # the expected size of each of the program's slots
    objective_scale: float  # and of its objective

    @staticmethod
    def identity(program: Program) -> "Scaled":
        slots, factors = np.arange(program.slot_count), tuple(np.ones(r.terms.size) for r in program.rows)
        return Scaled(program, program, Affine.of_slots(slots), factors, 1.0, np.ones(slots.size), 1.0)

    @property
    def objective_floor(self) -> float:
        """The size of the objective below which a solver need not close a relative gap."""
        return GAP_FLOOR * self.objective_scale

    @property
    def slot_factors(self) -> Floats:
        """What each slot of the original has of the same slot of the program."""
        own = self.slots.where(self.slots.row == self.slots.slot)
        return np.bincount(own.row, own.value, own.size).astype(float)

    def guess(self, earlier: Point) -> Floats | None:
        """The program's shared slots at a point of another program, if that has the original's variables."""
        from scipy.sparse import csc_array, linalg

        ours, theirs = (
            [(v.name, v.shape, v.block) for v in p.variables] for p in (self.original, earlier.program)
        )
        if ours != theirs:
            return None
        terms, added = self.slots, np.zeros(self.program.slot_count - self.slots.size)
        change = csc_array((terms.value, (terms.row, terms.slot)), (terms.size, terms.size))
        return np.concatenate([linalg.spsolve(change, earlier.shared), added])

    def original_point(self, values: Sequence[Floats]) -> Point:
        """Values of the program as a point of the original."""
        shared, factors = Point(self.program, values)(self.slots), self.slot_factors
        restored = tuple(
            shared[family.slots] if family.block is None else value * factors[family.slots]
            for family, value in zip(self.original.variables, values, strict=False)
        )
        return Point(self.original, restored)

    def original_multipliers(self, multipliers: Sequence[Floats]) -> tuple[Floats, ...]:
        pairs = zip(multipliers, self.row_factors, strict=False)
        return tuple(multiplier * (factor / self.objective_factor) for multiplier, factor in pairs)
