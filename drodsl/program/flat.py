"""A Program as one sparse matrix, for the solvers that need that."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, joined_ranges
from drodsl.base.diagnostics import error
from drodsl.base.frozen import frozen
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.matrices import compressed
from drodsl.program.program import Block, Program, Rows, Variables

_Entries: TypeAlias = tuple[Floats, Ints, Ints]  # values, rows and columns
_RUN = 2**16  # entries, which fit in a processor's cache


@frozen()
class Flat:
    """Minimise cost . x + constant, with matrix @ x + offset in the cones.

    Columns and rows go family by family, and sample by sample within a family.
    """

    program: Program
    cost: Floats
    constant: float
    matrix: "sparse.csr_array[np.float64, tuple[int, int]]"
    offset: Floats
    column_starts: Ints
    row_starts: Ints

    def values(self, columns: Floats) -> tuple[Floats, ...]:
        """A value for each column, as a :class:`~.Solution` holds them."""
        return self._split(columns, self.column_starts, self.program.variables)

    def multipliers(self, rows: Floats) -> tuple[Floats, ...]:
        """A multiplier for each row, as a :class:`~.Solution` holds them."""
        return self._split(rows, self.row_starts, self.program.rows)

    @property
    def is_integer(self) -> Bools:
        """For each column."""
        flags = np.array([family.integer for family in self.program.variables], dtype=bool)
        return flags.repeat(np.diff(self.column_starts))

    @property
    def heights(self) -> Ints:
        """The number of rows in each family."""
        return self.row_starts[1:] - self.row_starts[:-1]

    def require_finite(self) -> None:
        if not all(np.isfinite(part).all() for part in (self.cost, self.matrix.data, self.offset)):
            raise error("solver-range", "the program holds a number that is not finite")

    def lies_in(self, *cones: Cone) -> Bools:
        """For each row, whether its cone is one of these."""
        flags = np.array([rows.cone in cones for rows in self.program.rows], dtype=bool)
        return flags.repeat(self.heights)

    def cones(self) -> Iterator[tuple[Cone, float, Ints]]:
        """The cones of each shape, whatever their family: their kind, their exponent and each one's rows."""
        shapes: dict[tuple[Cone, int, float], list[Ints]] = {}
        for k, rows in enumerate(self.program.rows):
            shape = rows.cone, 1 if rows.cone.is_linear else rows.dimension, rows.exponent
            shapes.setdefault(shape, []).append(np.arange(*self.row_starts[k : k + 2]))
        for (cone, dimension, exponent), ranges in shapes.items():
            yield cone, exponent, np.concatenate(ranges).reshape(-1, dimension)

    def _split(self, flat: Floats, starts: Ints, families: Sequence[Variables | Rows]) -> tuple[Floats, ...]:
        return tuple(
            flat[starts[k] : starts[k + 1]].reshape(self.program.array_shape(family))
            for k, family in enumerate(families)
        )


_SMALL_ONES: WeakKeyDictionary[Program, tuple[Any, ...]] = WeakKeyDictionary()


def flatten(program: Program) -> Flat:
    """The program as one sparse matrix, in a :class:`~.Flat`."""
    flat = _flattened(program)
    if flat.matrix.nnz <= _RUN:
        _SMALL_ONES[program] = tuple(getattr(flat, part.name) for part in fields(flat)[1:])
    return flat


def remembered(program: Program) -> Flat | None:
    """A small program as it was last flattened. A solver has held the arrays, so no proof rests on them."""
    return None if (parts := _SMALL_ONES.get(program)) is None else Flat(program, *parts)


def _flattened(program: Program) -> Flat:
    column_starts, row_starts = _starts(program, program.variables), _starts(program, program.rows)
    if not program.blocks:
        return _without_samples(program, column_starts, row_starts)
    # Sample i of slot k is column first[k] + i * stride[k]. The constant is one more column at the end.
    width = int(column_starts[-1])
    first, stride = np.full(program.slot_count, width), np.zeros(program.slot_count, dtype=np.intp)
    for family, start in zip(program.variables, column_starts, strict=False):
        first[family.slots] = start + np.arange(family.size)
        stride[family.slots] = 0 if family.block is None else family.size

    # The ways to weight each block's samples, and last the one weight of a shared slot.
    sums = [*map(_sums, program.blocks), (np.ones(1), np.zeros(1, np.intp), np.ones(1, np.intp))]
    weights, samples, counts = map(np.concatenate, zip(*sums, strict=True))
    ways, weight_starts = np.cumsum([0, *(each[2].size for each in sums[:-1])]), counts.cumsum() - counts

    def shared(terms: Affine, start: int) -> _Entries:
        way = ways[program.slot_blocks[terms.slot]] + terms.feature  # a per-sample slot is a weighted sum
        if (way == ways[-1]).all():
            return terms.value, start + terms.row, first[terms.slot]
        term, entry = joined_ranges(weight_starts[way], counts[way])
        slot = terms.slot[term]
        return (
            terms.value[term] * weights[entry],
            start + terms.row[term],
            first[slot] + samples[entry] * stride[slot],
        )

    def runs() -> Iterator[tuple[int, _Entries]]:
        """The entries of consecutive runs of rows, each with the row after its last."""
        for rows, start in zip(program.rows, row_starts.tolist(), strict=False):
            terms = rows.terms
            if rows.block is None:
                yield start + terms.size, shared(terms, start)
                continue
            data = program.blocks[rows.block].data
            # Sparse data has as many entries as it stores, and is slow to cut into runs.
            step = 1 + _RUN // (1 + terms.slot.size) if isinstance(data, np.ndarray) else 1 + data.shape[0]
            for low in range(0, data.shape[0], step):
                part = data[low : low + step] if step < data.shape[0] else data
                term, sample, value = _sample_entries(part, terms)
                sample, slot = sample + low, terms.slot[term]
                entries = (
                    value,
                    start + terms.row[term] + sample * terms.size,
                    first[slot] + sample * stride[slot],
                )
                yield start + (low + part.shape[0]) * terms.size, entries

    costs, _, columns = shared(program.objective, 0)
    objective = np.bincount(columns, costs, width + 1).astype(float)
    matrix, offset = _gathered(runs(), int(row_starts[-1]), width)
    return Flat(program, objective[:-1], float(objective[-1]), matrix, offset, column_starts, row_starts)


def _sums(block: Block) -> tuple[Floats, Ints, Ints]:
    """Sum f weights the samples for a per-sample slot that has feature f in a shared row.

    Returns the weights of one sum after another, their samples, and how many each sum has.
    """
    whole = block.weights, np.arange(block.count), np.array([block.count])
    if block.groups is None:
        return whole
    groups = sparse.csr_array(block.groups)
    return (
        np.append(whole[0], groups.data),
        np.append(whole[1], groups.indices),
        np.append(whole[2], np.diff(groups.indptr)),
    )


def _without_samples(program: Program, column_starts: Ints, row_starts: Ints) -> Flat:
    """Slot k is column k - 1, so merged terms are the matrix's entries in its own order."""
    height, width = int(row_starts[-1]), int(column_starts[-1])
    offset, starts = np.zeros(height), np.zeros(height + 1, dtype=np.intp)
    families = [rows.terms.merged() for rows in program.rows]
    count = sum(np.count_nonzero(terms.slot) for terms in families)
    values, columns, stop = np.empty(count), np.empty(count, np.intp), 0
    for terms, low, high in zip(families, row_starts, row_starts[1:], strict=False):
        constants = np.flatnonzero(terms.slot == 0)
        offset[low + terms.row[constants]] = terms.value[constants]
        starts[low + 1 : high + 1] = (
            1 if terms.has_one_term_each else np.bincount(terms.row, None, terms.size)
        )
        starts[low + 1 + terms.row[constants]] -= 1
        varies = terms.slot > 0 if constants.size else slice(None)
        start, stop = stop, stop + terms.row.size - constants.size
        values[start:stop], columns[start:stop] = terms.value[varies], terms.slot[varies]
    columns -= 1
    matrix: Any = sparse.csr_array((values, columns, starts.cumsum(out=starts)), (height, width))
    costs = np.bincount(program.objective.slot, program.objective.value, width + 1).astype(float, copy=False)
    return Flat(program, costs[1:], float(costs[0]), matrix, offset, column_starts, row_starts)


def _gathered(runs: Iterable[tuple[int, _Entries]], height: int, width: int) -> tuple[Any, Floats]:
    """The matrix, and its constant column. Loose entries take far more memory, so few are held at once."""
    matrices, offsets, low, held = [], [], 0, 0
    nothing: _Entries = np.zeros(0), np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp)
    loose = [nothing]
    for stop, entries in chain(runs, [(height, nothing)]):
        loose.append(entries)
        held += entries[0].size
        if held > _RUN or entries is nothing:
            value, row, column = (np.concatenate(arrays) for arrays in zip(*loose, strict=True))
            row, varies = row - low, column < width
            offsets.append(np.bincount(row[~varies], value[~varies], stop - low).astype(float))
            matrices.append(compressed(row[varies], column[varies], value[varies], (stop - low, width)))
            low, held, loose = stop, 0, [nothing]
    return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, format="csr"), np.concatenate(
        offsets
    )


def _starts(program: Program, families: Sequence[Variables | Rows]) -> Ints:
    return np.cumsum([0, *(math.prod(program.array_shape(family)) for family in families)])


def _sample_entries(data: Matrix, terms: Affine) -> tuple[Ints, Ints, Floats]:
    """(term, sample, coefficient) for each nonzero product of a term and a sample's feature."""
    if isinstance(data, np.ndarray):
        products = np.empty((data.shape[0], terms.value.size))
        products[:] = terms.value
        if (varies := terms.feature.nonzero()[0]).size:
            products[:, varies] *= data[:, terms.feature[varies] - 1]
        sample, term = products.nonzero()
        return term, sample, products[sample, term]
    columns = sparse.hstack([sparse.csc_array(np.ones((data.shape[0], 1))), data.tocsc()], format="csc")
    entries = columns[:, terms.feature].tocoo()
    sample, term = (index.astype(np.intp) for index in entries.coords)
    return term, sample, entries.data * terms.value[term]
