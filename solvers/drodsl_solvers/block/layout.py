"""Sorts families of rows into runs of like cones, in the coordinates that the iteration uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats, Matrix
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.matrices import matrix, times
from drodsl.program.program import Rows
from drodsl_solvers.block.cones import Cones, Nonnegative, SecondOrder, Zero
from drodsl_solvers.block.entropic import Exponential, Softplus

# For each cone: its kind, the map of its leading entries, and the factor on its other entries.
_COORDINATES: dict[Cone, tuple[type[Cones], list[list[int]], int]] = {
    Cone.ZERO: (Zero, [[1]], 1),
    Cone.NONNEGATIVE: (Nonnegative, [[1]], 1),
    Cone.SECOND_ORDER: (SecondOrder, [[1]], 1),
    Cone.ROTATED: (SecondOrder, [[1, 1], [1, -1]], 2),  # |(a - b, 2 u)| <= a + b
    Cone.SOFTPLUS: (Softplus, [], 1),  # its map depends on its dimension
    Cone.EXPONENTIAL: (Exponential, [[-1, 0, 0], [0, 0, 1], [0, 1, 0]], 1),
}
CONES = frozenset(_COORDINATES)


@dataclass(frozen=True, eq=False)
class Run:
    """`count` cones: entry 0 of each, then entry 1 of each, and so on."""

    kind: type[Cones]
    dimension: int
    count: int
    start: int
    emphasis: Floats  # of each cone, in the centring

    @cached_property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.dimension * self.count)

    @cached_property
    def degree(self) -> float:
        return float(self.kind.centre(self.dimension).sum() * self.emphasis.sum())

    def of(self, rows: Floats) -> Floats:
        return rows[self.rows].reshape(self.dimension, self.count, -1)


@dataclass(frozen=True, eq=False)
class Layout:
    runs: tuple[Run, ...]
    terms: Affine
    sizes: tuple[int, ...]  # of the families
    back: Matrix  # the transpose of the change of coordinates
    forth: Matrix  # its inverse

    def start_of(self, kind: type[Cones]) -> int:
        return next(run.start for run in self.runs if run.kind is kind)

    def multipliers(self, sorted_multipliers: Floats) -> list[Floats]:
        """The multipliers of each family, as (size, samples)."""
        return np.split(times(self.back, sorted_multipliers), np.cumsum(self.sizes, dtype=int))[:-1]

    def sorted(self, multipliers: Sequence[Floats], samples: int) -> Floats:
        """The inverse of `multipliers`."""
        return times(self.forth, np.concatenate([np.zeros((0, samples)), *multipliers]))


def lay_out(families: Sequence[Rows]) -> Layout:
    sizes = tuple(family.terms.size for family in families)
    starts = np.cumsum([0, *sizes])
    groups: dict[tuple[type[Cones], int], list[int]] = {}
    for k, family in enumerate(families):
        if sizes[k]:
            dimension = 1 if family.cone.is_linear else family.dimension
            groups.setdefault((_COORDINATES[family.cone][0], dimension), []).append(k)
    runs: list[Run] = []
    new, old, factors = [starts[:0]], [starts[:0]], [np.zeros((2, 0))]
    for (kind, dimension), members in groups.items():
        counts = [sizes[k] // dimension for k in members]
        # A family counts as one cone. Otherwise its many bounds would push the few rows that matter aside.
        emphasis = np.repeat(1 / np.array(counts), counts)
        run = Run(kind, dimension, sum(counts), runs[-1].rows.stop if runs else 0, emphasis)
        runs.append(run)
        placed = 0
        for k in members:
            _, leading, factor = _COORDINATES[families[k].cone]
            if kind is Softplus:  # t less each entry of u, and then t
                leading = np.c_[np.ones(dimension), -np.eye(dimension, dimension - 1)].tolist()
            rest, cones = np.arange(len(leading), dimension), np.arange(sizes[k] // dimension)[:, None]
            maps = np.stack([leading, np.linalg.inv(leading).T])
            i, j = np.nonzero(maps.any(axis=0))
            new.append((run.start + np.r_[i, rest] * run.count + placed + cones).ravel())
            old.append((starts[k] + cones * dimension + np.r_[j, rest]).ravel())
            others = np.outer([factor, 1 / factor], np.ones(rest.size))
            factors.append(np.tile(np.hstack([maps[:, i, j], others]), cones.size))
            placed += cones.size
    target, source, (value, inverse), size = np.hstack(new), np.hstack(old), np.hstack(factors), sum(sizes)
    stacked = Affine.stack([Affine.constant([]), *(family.terms for family in families)])
    used = value != 0
    terms = (stacked.take(source[used]) * value[used]).scatter(target[used], size)
    back, forth = matrix(source, target, value, (size, size)), matrix(target, source, inverse, (size, size))
    return Layout(tuple(runs), terms, sizes, back, forth)
