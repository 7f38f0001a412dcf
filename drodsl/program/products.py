"""Products with a Program's matrix and its transpose, without forming it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense, magnitudes
from drodsl.program.affine import Affine
from drodsl.program.matrices import matrix, per_sample, times
from drodsl.program.program import Program

_DENSE_ROUTES = 4096
_ROWS_AT_ONCE = 1024  # a longer sum is split in halves, which keeps its round-off small


class Point:
    """Values of a program's variables, at which expressions can be read."""

    def __init__(self, program: Program, values: Sequence[Floats]) -> None:
        self.program, self.values = program, values
        # What each slot stands for in a shared row.
        self.shared = np.ones(program.slot_count)
        for family, value in zip(program.variables, values, strict=True):
            block = family.block
            self.shared[family.slots] = value if block is None else program.blocks[block].weights @ value

    @property
    def cost(self) -> float:
        return float(self(self.program.objective)[0])

    def __call__(self, terms: Affine, block: int | None = None) -> Floats:
        """The expression's value: (size,), or (samples, size) in a block."""
        if block is None:
            factors = self.shared[terms.slot]
            for k, own, groups in _grouped(self.program, terms):
                means = times(groups, self.values[k])
                factors[own] = means[
                    terms.feature[own] - 1, terms.slot[own] - self.program.variables[k].start
                ]
            return np.bincount(terms.row, terms.value * factors, terms.size).astype(float)
        data = self.program.blocks[block].data
        own = self.program.slot_blocks[terms.slot] >= 0
        common = terms.where(~own)
        result = per_sample(replace(common, value=common.value * self.shared[common.slot]), data).T
        for family, value in zip(self.program.variables, self.values, strict=True):
            if family.block == block:
                part = terms.where((terms.slot >= family.start) & (terms.slot < family.slots.stop))
                if part.row.size:
                    result += _route(data, part, value, part.slot - family.start, part.row, terms.size)
        return result


def transposed_product(
    program: Program, multipliers: Sequence[Floats], absolute: bool = False
) -> tuple[float, list[Floats]]:
    """The Lagrangian, objective - multipliers . rows, as its constant and its slope in each family.

    With `absolute`, each is instead the sum of the sizes of its terms.
    """
    costs = np.abs(program.objective.value) if absolute else program.objective.value
    slots, parts = [program.objective.slot], [costs]
    slopes = [np.zeros(program.array_shape(family)) for family in program.variables]
    family_of = np.repeat(np.arange(-1, len(slopes)), [1, *(family.size for family in program.variables)])
    for rows, given in zip(program.rows, multipliers, strict=True):
        terms = replace(rows.terms, value=np.abs(rows.terms.value) if absolute else -rows.terms.value)
        multiplier = np.abs(given) if absolute else given
        if rows.block is None:
            pulls = terms.value * multiplier[terms.row]
            for k, own, groups in _grouped(program, terms):
                family = program.variables[k]
                cells = terms.feature[own] - 1, terms.slot[own] - family.start
                slopes[k] += times(groups.T, matrix(*cells, pulls[own], (groups.shape[0], family.size)))
                pulls[own] = 0
            slots.append(terms.slot)
            parts.append(pulls)
            continue
        data = program.blocks[rows.block].data
        own = program.slot_blocks[terms.slot] >= 0
        common = terms.where(~own)
        slots.append(common.slot)
        parts.append(common.value * _moments(data, common, multiplier, absolute))
        for k in np.unique(family_of[terms.slot[own]]):
            family, part = program.variables[k], terms.where(family_of[terms.slot] == k)
            columns = part.slot - family.start
            slopes[k] += _route(data, part, multiplier, part.row, columns, family.size, absolute)
    shared = _pairwise_sums(np.concatenate(slots), np.concatenate(parts), program.slot_count)
    for family, slope in zip(program.variables, slopes, strict=True):
        weights = 1.0 if family.block is None else program.blocks[family.block].weights[:, None]
        slope += weights * shared[family.slots]
    return float(shared[0]), slopes


def _grouped(program: Program, terms: Affine) -> Iterator[tuple[int, Bools, Matrix]]:
    """Each family of variables that shared rows take by group, with its terms and its block's groups."""
    for k, family in enumerate(program.variables if program.has_groups and terms.feature.any() else ()):
        if family.block is not None and (groups := program.blocks[family.block].groups) is not None:
            yield (
                k,
                (terms.feature > 0) & (terms.slot >= family.start) & (terms.slot < family.slots.stop),
                groups,
            )


def _pairwise_sums(index: Ints, values: Floats, size: int) -> Floats:
    """Adds the values by index. np.bincount adds in sequence, and so loses digits on a long sum."""
    order, sums = np.argsort(index, kind="stable"), np.zeros(size)
    starts = np.flatnonzero(np.diff(index[order], prepend=-1))
    sums[index[order[starts]]] = np.add.reduceat(values[order], starts)
    return sums


def _moments(data: Matrix, terms: Affine, multiplier: Floats, absolute: bool) -> Floats:
    """Per term, the sum over samples of its feature times its row's multiplier."""
    result: Floats = np.ascontiguousarray(multiplier.T).sum(axis=1)[terms.row]
    varies = terms.feature > 0
    rows, position = np.unique(terms.row[varies], return_inverse=True)

    def by_halves(start: int, stop: int) -> Floats:
        if stop - start > _ROWS_AT_ONCE:
            return by_halves(start, (start + stop) // 2) + by_halves((start + stop) // 2, stop)
        part = data[start:stop]
        return np.asarray(multiplier[start:stop, rows].T @ (magnitudes(part) if absolute else part))

    if rows.size:
        result[varies] = by_halves(0, len(multiplier))[position, terms.feature[varies] - 1]
    return result


def _route(
    data: Matrix,
    terms: Affine,
    source: Floats,
    origin: Ints,
    target: Ints,
    width: int,
    absolute: bool = False,
) -> Floats:
    """Adds value * feature * source[:, origin] into column `target`, for each term."""
    plain = terms.feature == 0
    routes = matrix(origin[plain], target[plain], terms.value[plain], (source.shape[1], width), _DENSE_ROUTES)
    result = times(source, routes)
    if (varies := np.flatnonzero(~plain)).size:
        routes = matrix(np.arange(varies.size), target[varies], terms.value[varies], (varies.size, width))
        features = dense(data[:, terms.feature[varies] - 1])
        result += times((np.abs(features) if absolute else features) * source[:, origin[varies]], routes)
    return result
