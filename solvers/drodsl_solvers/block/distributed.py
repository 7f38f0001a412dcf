"""A table whose chunks lie on a cluster. They are made anew for each pass, so no worker keeps any state."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Concatenate

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats
from drodsl.base.parts import added
from drodsl.program.distributed import blocks_by_part, first_place
from drodsl.program.program import Block, Program
from drodsl_solvers.block.cells import Rows
from drodsl_solvers.block.chunk import Chunk
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.pieces import Pieces
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.table import P, T, Table, chunks_of, unfolded
from drodsl_solvers.block.unfolding import Unfolding


class TooManySamplesError(Exception):
    """More samples would have to be gathered than the driver may hold."""


class DistributedTable(Table):
    is_far = True

    def __init__(self, program: Program, pilots: Sequence[Samples], pieces: Sequence[Pieces]) -> None:
        super().__init__(pilots, pieces, None)
        wholes, self._program = [block.whole for block in program.blocks if block.whole], program
        self.count = sum(whole.count for whole in wholes)
        self.numbers = sum(whole.count * whole.centres.size for whole in wholes)
        self.least_weight = min(whole.least_weight for whole in wholes)
        self.most_kept = limits.GATHERED_NUMBERS // max(b.data.shape[1] + b.plan.width for b in pilots)

    def map(self, work: Callable[Concatenate[Chunk, P], T], *given: P.args, **named: P.kwargs) -> list[T]:
        found = blocks_by_part(self._program).map(_each, self.pieces, work, given, named)
        return [result for part in found for result in part]

    def total(self, work: Callable[Concatenate[Chunk, P], T], *given: P.args, **named: P.kwargs) -> T:
        found = blocks_by_part(self._program).map(_summed, self.pieces, work, given, named)
        results: list[T] = [result for part in found for result in part]
        return added(results)

    def _rows(self, choose: Callable[..., Bools | Floats], *given: object) -> list[tuple[int, Rows]]:
        """A chunk with more than its share only counts them, until it is known that they all fit."""
        found = self.map(_few_rows, self.most_kept / self.count, choose, given)
        if len(rows := [each for each in found if isinstance(each, tuple)]) == len(found):
            return rows
        count = sum(each[1].places.size if isinstance(each, tuple) else each for each in found)
        if count > self.most_kept:
            raise TooManySamplesError(
                f"{count:,} samples would have to be solved together, and the limit is {self.most_kept:,}"
            )
        return super()._rows(choose, *given)

    def iterate(self, how: Unfolding, shared_multipliers: Floats) -> Iterate:
        return Iterate(how.point, shared_multipliers.reshape(-1, 1), [], [], how)


def on_part(point: Iterate, pieces: Sequence[Pieces], blocks: Sequence[Block]) -> Iterate:
    """The iterate with the locals and the multipliers of these samples."""
    assert point.unfolding is not None
    chunks = [chunk for k, b in enumerate(blocks) for chunk in chunks_of(pieces[k], b, k, first_place(b))]
    with np.errstate(all="ignore"):
        own, pulls = unfolded(chunks, [chunk.unfolded(point.unfolding) for chunk in chunks], pieces)
    return replace(point, locals=own, multipliers=pulls)


def _each(
    blocks: Sequence[Block], pieces: Sequence[Pieces], work: Callable[..., T], given: Any, named: Any
) -> list[T]:
    results = []
    with np.errstate(all="ignore"):  # as on the driver
        for k, block in enumerate(blocks):
            chunks = chunks_of(pieces[k], block, k, first_place(block)) if block.count else []
            while chunks:  # each is dropped with what it remembers
                results.append(work(chunks.pop(0), *given, **named))
    return results


def _summed(blocks: Sequence[Block], *job: Any) -> list[Any]:
    return [added(results)] if (results := _each(blocks, *job)) else []


def _few_rows(chunk: Chunk, share: float, choose: Any, given: Any) -> tuple[int, Rows] | int:
    block, rows = chunk.rows(choose, *given)
    return (block, rows) if rows.places.size <= share * chunk.weights.size else rows.places.size
