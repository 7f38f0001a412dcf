"""A Program as one sparse matrix, for the solvers that need that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Rows, Variables


@dataclass(frozen=True, eq=False)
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
        return self._split(columns, self.column_starts, self.program.variables)

    def multipliers(self, rows: Floats) -> tuple[Floats, ...]:
        return self._split(rows, self.row_starts, self.program.rows)

    @property
    def is_integer(self) -> Bools:
        """For each column."""
        flags = np.array([family.integer for family in self.program.variables], dtype=bool)
        return flags.repeat(np.diff(self.column_starts))

    def lies_in(self, *cones: Cone) -> Bools:
        """For each row, whether its cone is one of these."""
        flags = np.array([rows.cone in cones for rows in self.program.rows], dtype=bool)
        return flags.repeat(np.diff(self.row_starts))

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


def flatten(program: Program) -> Flat:
    column_starts, row_starts = _starts(program, program.variables), _starts(program, program.rows)
    # Sample i of slot k is column first[k] + i * stride[k]. The constant is one more column at the end.
    width = int(column_starts[-1])
    first, stride = np.full(program.slot_count, width), np.zeros(program.slot_count, dtype=np.intp)
    for family, start in zip(program.variables, column_starts, strict=False):
        first[family.slots] = start + np.arange(family.size)
        stride[family.slots] = 0 if family.block is None else family.size

    # Entry b lists block b's samples with their weights, and the last entry stands for a shared slot.
    weights = [*(block.weights for block in program.blocks), np.ones(1)]
    counts = np.array([len(each) for each in weights])
    weight_starts, all_weights = np.cumsum(counts) - counts, np.concatenate(weights)

    def expand(terms: Affine, block: int | None, start: int) -> tuple[Floats, Ints, Ints]:
        if block is None:  # a per-sample slot is a weighted sum
            owner = program.slot_blocks[terms.slot]
            term = np.repeat(np.arange(owner.size), counts[owner])
            sample = np.arange(term.size) - (np.cumsum(counts[owner]) - counts[owner])[term]
            value, row = terms.value[term] * all_weights[weight_starts[owner[term]] + sample], terms.row[term]
        else:
            term, sample, value = _sample_entries(program, terms, block)
            row = terms.row[term] + sample * terms.size
        return value, start + row, first[terms.slot[term]] + sample * stride[terms.slot[term]]

    costs, _, columns = expand(program.objective, None, 0)
    objective, height = np.bincount(columns, costs, width + 1).astype(float), int(row_starts[-1])
    parts = [expand(Affine.constant([]), None, 0)]
    parts += [expand(r.terms, r.block, start) for r, start in zip(program.rows, row_starts, strict=False)]
    value, row, column = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    varies = column < width
    offset = np.bincount(row[~varies], value[~varies], height).astype(float)
    matrix = sparse.csr_array((value[varies], (row[varies], column[varies])), (height, width))
    matrix.eliminate_zeros()
    return Flat(program, objective[:-1], float(objective[-1]), matrix, offset, column_starts, row_starts)


def _starts(program: Program, families: Sequence[Variables | Rows]) -> Ints:
    return np.cumsum([0, *(math.prod(program.array_shape(family)) for family in families)])


def _sample_entries(program: Program, terms: Affine, block: int) -> tuple[Ints, Ints, Floats]:
    """(term, sample, coefficient) for each nonzero product of a term and a sample's feature."""
    samples = program.blocks[block]
    if isinstance(samples.data, np.ndarray):
        products = np.tile(terms.value, (samples.count, 1))
        products[:, terms.feature > 0] *= samples.data[:, terms.feature[terms.feature > 0] - 1]
        sample, term = np.nonzero(products)
        return term, sample, products[sample, term]
    columns = sparse.hstack(
        [sparse.csc_array(np.ones((samples.count, 1))), samples.data.tocsc()], format="csc"
    )
    entries = columns[:, terms.feature].tocoo()
    sample, term = (index.astype(np.intp) for index in entries.coords)
    return term, sample, entries.data * terms.value[term]
