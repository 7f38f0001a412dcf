"""Products with a Program's matrix and its transpose, without forming it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense, magnitudes, stable_order
from drodsl.program.affine import Affine
from drodsl.program.matrices import matrix, per_sample, times
from drodsl.program.program import Program

_DENSE_ROUTES = 4096
_ROWS_AT_ONCE = 1024  # a longer sum is split in halves, which keeps its round-off small
_SHORT_SUM = 16  # terms, which NumPy's pairwise sum also adds in sequence
_FULL = 16  # a row with one feature in this many is multiplied with the whole table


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

    def __call__(self, terms: Affine, block: int | None = None, first: int | None = None) -> Floats:
        """The expression's value: (size,), or (samples, size) in a block, at all samples or the first few."""
        if block is None:
            factors = self.shared[terms.slot]
            for k, own, groups in _grouped(self.program, terms):
                means = times(groups, self.values[k])
                factors[own] = means[
                    terms.feature[own] - 1, terms.slot[own] - self.program.variables[k].start
                ]
            return np.bincount(terms.row, terms.value * factors, terms.size).astype(float)
        data = self.program.blocks[block].data
        data = data if first is None else data[:first]
        own = self.program.slot_blocks[terms.slot] >= 0
        common = terms.where(~own)
        result = per_sample(replace(common, value=common.value * self.shared[common.slot]), data)
        for k in self.program.block_variables[block] if own.any() else ():
            family = self.program.variables[k]
            if (part := (terms.slot >= family.start) & (terms.slot < family.slots.stop)).any():
                route = terms.slot[part] - family.start, terms.feature[part], terms.row[part], terms.size
                result += _route(data, self.values[k][:first].T, terms.value[part], *route)
        return result.T


class Lagrangian(NamedTuple):
    """objective - multipliers . rows, as its constant and its slope in each family of variables."""

    constant: float
    slopes: list[Floats]


def transposed_product(program: Program, multipliers: Sequence[Floats]) -> Lagrangian:
    return _lagrangians(program, multipliers, [False])[0]


def with_sizes(program: Program, multipliers: Sequence[Floats]) -> list[Lagrangian]:
    """The Lagrangian and the sizes of its terms, from one pass over the data."""
    return _lagrangians(program, multipliers, [False, True])


def _lagrangians(program: Program, multipliers: Sequence[Floats], sides: Sequence[bool]) -> list[Lagrangian]:
    """One for each side, which says whether to take the terms' sizes. All arrays have the samples last."""
    families: dict[int | None, list[tuple[Affine, Floats]]] = {None: [(program.objective, -np.ones(1))]}
    for rows, multiplier in zip(program.rows, multipliers, strict=True):
        families.setdefault(rows.block, []).append((rows.terms, multiplier.T))
    slots: list[Ints] = []
    addends: list[list[Floats]] = []
    slopes: list[dict[int, Floats]] = [{} for _ in sides]  # of the per-sample families
    for block, members in families.items():
        terms, y = Affine.stack([each for each, _ in members]), _stacked([each for _, each in members])
        values = [np.abs(terms.value) if absolute else -terms.value for absolute in sides]
        ys = [np.abs(y) if absolute else y for absolute in sides]
        if block is None:
            pulls = [value * y[terms.row] for value, y in zip(values, ys, strict=True)]
            for k, own, groups in _grouped(program, terms):
                family = program.variables[k]
                cells = terms.feature[own] - 1, terms.slot[own] - family.start
                for pull, slope in zip(pulls, slopes, strict=True):
                    slope[k] = times(groups.T, matrix(*cells, pull[own], (groups.shape[0], family.size))).T
                    pull[own] = 0
            slots.append(terms.slot)
            addends.append(pulls)
            continue
        data, own = program.blocks[block].data, program.slot_blocks[terms.slot] >= 0
        common = ~own
        sums = _moments(data, terms.row[common], terms.feature[common], ys, sides)
        slots.append(terms.slot[common])
        addends.append([value[common] * each for value, each in zip(values, sums, strict=True)])
        local = (program.slot_blocks == block).nonzero()[0]
        route = terms.row[own], terms.feature[own], local.searchsorted(terms.slot[own]), local.size
        for absolute, value, y, slope in zip(sides, values, ys, slopes, strict=True):
            routed = _route(data, y, value[own], *route, absolute)
            for k in program.block_variables[block]:
                family = program.variables[k]
                part = routed[(first := local.searchsorted(family.start)) : first + family.size]
                slope[k] = slope[k] + part if k in slope else part
    totals = _pairwise_sums(np.concatenate(slots), zip(*addends, strict=True), program.slot_count)
    return [_spread(program, shared, own) for shared, own in zip(totals, slopes, strict=True)]


def _stacked(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate(arrays, out=np.empty((sum(map(len, arrays)), *arrays[0].shape[1:])))


def _spread(program: Program, shared: Floats, own: dict[int, Floats]) -> Lagrangian:
    """Shares out among the samples the slope that a per-sample slot has in the shared rows."""
    slopes = []
    for k, family in enumerate(program.variables):
        slope = shared[family.slots]
        if family.block is not None:
            weights = program.blocks[family.block].weights
            each = own[k] if k in own else np.zeros((family.size, weights.size))
            if slope.any():
                each += slope[:, None] * weights
            slope = each.T
        slopes.append(slope)
    return Lagrangian(float(shared[0]), slopes)


def _grouped(program: Program, terms: Affine) -> Iterator[tuple[int, Bools, Matrix]]:
    """Each family of variables that shared rows take by group, with its terms and its block's groups."""
    for k, family in enumerate(program.variables if program.has_groups and terms.feature.any() else ()):
        if family.block is not None and (groups := program.blocks[family.block].groups) is not None:
            yield (
                k,
                (terms.feature > 0) & (terms.slot >= family.start) & (terms.slot < family.slots.stop),
                groups,
            )


def _pairwise_sums(index: Ints, addends: Iterable[Sequence[Floats]], size: int) -> Iterator[Floats]:
    """Adds each list of addends by index. np.bincount adds in sequence, and so loses digits on a long sum."""
    counts = np.bincount(index, None, size)
    is_long = counts > _SHORT_SUM
    if has_long := is_long.any():
        order = is_long[index].nonzero()[0]
        order, starts = order[stable_order(index[order])], counts[is_long].cumsum() - counts[is_long]
    for values in map(np.concatenate, addends):
        sums = np.bincount(index, values, size).astype(float, copy=False)
        if has_long:
            sums[is_long] = np.add.reduceat(values[order], starts)
        yield sums


def _moments(data: Matrix, row: Ints, feature: Ints, ys: list[Floats], sides: Sequence[bool]) -> list[Floats]:
    """For each side and each term, the sum over the samples of its feature times its row's multiplier."""
    results, varies = [y.sum(axis=1)[row] for y in ys], feature > 0
    is_full = np.bincount(row, varies) * _FULL > (data.shape[1] if isinstance(data, np.ndarray) else 0)
    if is_full.any():
        full, terms = is_full.nonzero()[0], varies & is_full[row]
        cells = feature[terms] - 1, full.searchsorted(row[terms])
        factors = [y[full].T for y in ys]

        def products(start: int, stop: int) -> list[Floats]:
            part = _transposed(data, start, stop)  # the second side finds it in the processor's cache
            pairs = zip(sides, factors, strict=True)
            return [times(magnitudes(part) if absolute else part, y[start:stop]) for absolute, y in pairs]

        for result, sums in zip(results, _by_halves(products, 0, data.shape[0]), strict=True):
            result[terms] = sums[cells]
        varies &= ~terms
    if varies.any():
        columns = dense(data[:, feature[varies] - 1]).T
        for result, absolute, y in zip(results, sides, ys, strict=True):
            result[varies] = np.multiply(
                np.abs(columns) if absolute else columns, y[row[varies]], order="C"
            ).sum(1)
    return results


def _by_halves(sums: Callable[[int, int], list[Floats]], start: int, stop: int) -> list[Floats]:
    if stop - start <= _ROWS_AT_ONCE:
        return sums(start, stop)
    middle = (start + stop) // 2
    return list(map(np.add, _by_halves(sums, start, middle), _by_halves(sums, middle, stop)))


def _transposed(data: Matrix, start: int, stop: int) -> Any:
    """Those samples as columns. SciPy's own slicing is slow."""
    if isinstance(data, np.ndarray):
        return data[start:stop].T
    ends = data.indptr[start : stop + 1]
    parts = data.data[ends[0] : ends[-1]], data.indices[ends[0] : ends[-1]], ends - ends[0]
    return sparse.csc_array(parts, (data.shape[1], stop - start))


def _route(
    data: Matrix,
    source: Floats,
    value: Floats,
    origin: Ints,
    feature: Ints,
    target: Ints,
    height: int,
    absolute: bool = False,
) -> Floats:
    """Adds value * feature * source[origin] into row `target`, for each term."""
    if (varies := feature.nonzero()[0]).size:
        features = dense(data[:, feature[varies] - 1]).T
        products = (np.abs(features) if absolute else features) * source[origin[varies]]
        origin = origin.copy()
        origin[varies] = len(source) + np.arange(varies.size)
        source = _stacked([source, products])
    return times(matrix(target, origin, value, (height, len(source)), _DENSE_ROUTES), source)
