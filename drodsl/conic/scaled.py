"""A well-scaled program, and the way back to the one it came from."""

from dataclasses import dataclass, replace

import numpy as np

from drodsl.arrays import Floats
from drodsl.conic.affine import Affine
from drodsl.conic.products import Point
from drodsl.conic.program import Program
from drodsl.conic.solver import Solution


@dataclass(frozen=True, eq=False)
class Scaled:
    """`program` starts with the families of `original`, in the same order, and may add more."""

    original: Program
    program: Program
    # Entry k is slot k of the original in the slots of the program. For a per-sample slot it is a
    # multiple of the same slot; a shared slot may also take in the constant and other shared slots.
    slots: Affine
    row_factors: tuple[Floats, ...]  # a row of the program is the original row times its factor
    objective_factor: float  # likewise
    units: Floats  # the expected size of each of the program's slots
    objective_unit: float  # and of its objective
    former_units: Floats | None = None  # of the original's slots, if `units` replaced a first estimate

    @staticmethod
    def identity(program: Program) -> "Scaled":
        slots, factors = np.arange(program.slot_count), tuple(np.ones(r.terms.size) for r in program.rows)
        return Scaled(program, program, Affine.of_slots(slots), factors, 1.0, np.ones(slots.size), 1.0)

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

    def restore(self, solution: Solution) -> Solution:
        """A solution of the program as one of the original."""
        values, multipliers, bound = solution.values, solution.multipliers, solution.bound
        if values is not None:
            shared, factors = Point(self.program, values)(self.slots), self.slot_factors
            values = tuple(
                shared[family.slots] if family.block is None else value * factors[family.slots]
                for family, value in zip(self.original.variables, values, strict=False)
            )
        if multipliers is not None:
            pairs = zip(multipliers, self.row_factors, strict=False)
            multipliers = tuple(multiplier * (factor / self.objective_factor) for multiplier, factor in pairs)
        bound = None if bound is None else bound / self.objective_factor
        return replace(solution, values=values, multipliers=multipliers, bound=bound)
