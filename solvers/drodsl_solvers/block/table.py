"""The one way to the rows: it maps work over their chunks, and adds up results that do not grow with them."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.parts import added
from drodsl.program.program import Block
from drodsl_solvers.block.cells import Rows, distinct_count, joined
from drodsl_solvers.block.chunk import LEAD_BITS, RARE, Chunk, Expansion
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.pieces import Pieces
from drodsl_solvers.block.samples import Samples, equal_spans
from drodsl_solvers.block.unfolding import Cut, Unfolding

P = ParamSpec("P")
T = TypeVar("T")

_CHUNK_ROWS, _CHUNK_NUMBERS = 20_000, 1_000_000  # these stay in the cache from X v to X' u
_THREADED_NUMBERS = 5_000_000  # with fewer, threads only wait for each other
_SPARSE_COST = 10  # of a stored number in a product, beside a dense one
_COARSE = 256  # cells across the reach of a kink, where the samples there are all different


class Table:
    most_kept = sys.maxsize  # the samples that may be gathered
    is_far = False  # whether a pass costs much more than its arithmetic

    def __init__(self, blocks: Sequence[Samples], pieces: Sequence[Pieces], pool: Executor | None) -> None:
        self.pieces, self._plans = pieces, [block.plan for block in blocks]
        self.count = sum(block.weights.size for block in blocks)
        self.numbers = sum(
            b.data.size * (1 if isinstance(b.data, np.ndarray) else _SPARSE_COST) for b in blocks
        )
        self.is_sparse = not all(isinstance(block.data, np.ndarray) for block in blocks)
        self.least_weight = min(float(block.weights.min(initial=np.inf)) for block in blocks)
        self.has_kinks = any(own.has_kinks for own in pieces)
        is_read = np.any([own.template.ports.is_read for own in pieces], axis=0)
        self.read = int(is_read.sum())  # of the shared variables
        self.has_wall = any(own.has_wall for own in pieces)
        self._pool = pool if self.numbers >= _THREADED_NUMBERS else None
        self._chunks = [
            chunk for k, block in enumerate(blocks) for chunk in chunks_of(pieces[k], block, k, 0)
        ]

    def map(self, work: Callable[Concatenate[Chunk, P], T], *given: P.args, **named: P.kwargs) -> list[T]:
        run = self._pool.map if self._pool else map
        return list(run(lambda chunk: work(chunk, *given, **named), self._chunks))

    def total(self, work: Callable[Concatenate[Chunk, P], T], *given: P.args, **named: P.kwargs) -> T:
        """Adds up the chunks' results, and tuples entry by entry."""
        return added(self.map(work, *given, **named))

    def expansion(self, point: Floats, temperature: float, slopes: bool = True) -> Expansion:
        """Without the slopes it takes half the time."""
        return Expansion(point, temperature, *self.total(Chunk.expansion, point, temperature, slopes))

    @cached_property
    def divisors(self) -> Floats:
        """They only guide the steps, so the rows at hand will do."""
        return np.array([*{b.tobytes(): b for chunk in self._chunks for b in chunk.divisors()}.values()])

    def lead(self, point: Floats, count: int, sparser: float = 1.0) -> tuple[float, int]:
        """The distance from a kink within which this many samples lie or a few more, and how many do."""
        first, wanted = 0, min(count + 1, self.count)
        for shift in LEAD_BITS:
            counts = self.total(Chunk.lead_counts, point, first, shift, sparser).cumsum()
            first += (last := int(counts.searchsorted(wanted))) << shift
            if counts[last] <= 1.25 * wanted:
                break
        return float(np.int32(first + (1 << shift) - 1).view(np.float32)), int(counts[last])

    def gathered(
        self, choose: Callable[..., Bools | Floats], *given: object
    ) -> tuple[list[Samples], list[Ints]]:
        """The few samples that a method of the chunks marks or weights, and their places in the blocks."""
        found = self._rows(choose, *given)
        return self._samples([joined([rows for k, rows in found if k == b]) for b in range(len(self._plans))])

    def cell_count(self, cut: Cut) -> int:
        return distinct_count(self.map(Chunk.sketch, cut))

    def cells(self, cut: Cut) -> tuple[list[Samples], list[Ints], list[Ints]]:
        """The cells' mean samples, the places of one member each, and their keys."""
        found = self.total(Chunk.cells, cut).blocks
        keys, rows = zip(*(found[k] for k in range(len(self._plans))), strict=True)
        samples, places = self._samples(rows)
        return samples, list(map(np.sort, places)), list(keys)

    def with_cells(self, how: Unfolding, keys: Sequence[Ints], multipliers: Sequence[Floats]) -> Unfolding:
        shares = [own.shares_of(y) for own, y in zip(self.pieces, multipliers, strict=True)]
        return replace(how, cells=list(zip(keys, shares, strict=True)))

    def coarsened(self, cut: Cut, most: int) -> Cut:
        """The cut with a grain at which it has at most about this many cells."""
        while cut.grain < cut.lead and self.cell_count(cut) > most:
            cut = replace(cut, grain=max(4 * cut.grain, cut.lead / _COARSE))
        return cut

    def drawn_in(self, places: Sequence[Ints], count: int) -> list[Ints]:
        """These places, and about `count` more at random.

        On a far table no other samples can take up a residual, so each rare column gets some of its own.
        """
        blocks, drawn = self.gathered(Chunk.evenly, share := count / self.count)
        if self.is_far:
            usual = [np.median(dense(own.data), axis=0) for own in blocks]
            are_rare = [
                np.sum(dense(own.data) != mid, axis=0) < RARE for own, mid in zip(blocks, usual, strict=True)
            ]
            if any(own.any() for own in are_rare):
                drawn = list(map(np.union1d, drawn, self.gathered(Chunk.unusual, usual, are_rare, share)[1]))
        return list(map(np.union1d, places, drawn))

    def _samples(self, rows: Sequence[Rows]) -> tuple[list[Samples], list[Ints]]:
        samples = [Samples(plan, *own[1:]) for plan, own in zip(self._plans, rows, strict=True)]
        return samples, [own.places for own in rows]

    def _rows(self, choose: Callable[..., Bools | Floats], *given: object) -> list[tuple[int, Rows]]:
        return self.map(Chunk.rows, choose, *given)

    def pilot(self, share: float, points: Sequence[Floats] = ()) -> list[Samples]:
        """A seeded random part, with the whole's weight and its most extreme samples at these points."""
        return self.gathered(Chunk.stratified, min(share, self.most_kept / self.count / 2), points)[0]

    def iterate(self, how: Unfolding, shared_multipliers: Floats) -> Iterate:
        """This alone has an entry for every row."""
        found = unfolded(self._chunks, self.map(Chunk.unfolded, how), self.pieces)
        return Iterate(how.point, shared_multipliers.reshape(-1, 1), *found)

    def multipliers(self, point: Floats, temperature: float = 0.0) -> list[Floats]:
        return self.iterate(Unfolding(point, temperature), point[:0]).multipliers


def unfolded(
    chunks: Sequence[Chunk], results: Sequence[tuple[Floats, Floats]], pieces: Sequence[Pieces]
) -> tuple[list[Floats], list[Floats]]:
    """Each block's locals and multipliers, from its chunks'."""
    blocks: list[list[tuple[Floats, Floats]]] = [[] for _ in pieces]
    for chunk, result in zip(chunks, results, strict=True):
        blocks[chunk.block].append(result)
    own, pulls = ([np.hstack([each[side] for each in parts]) for parts in blocks] for side in (0, 1))
    return own, pulls


def chunks_of(pieces: Pieces, block: Samples | Block, number: int, first: int) -> list[Chunk]:
    spans = equal_spans(block.weights.size, _chunks_in(block))
    return [Chunk(pieces, block.part(span), number, first + span.start) for span in spans]


def _chunks_in(block: Samples | Block) -> int:
    """Sparse rows would be copied, and each chunk costs a vector of all the slopes."""
    if not isinstance(block.data, np.ndarray):
        return 1 + block.data.size // (4 * _CHUNK_NUMBERS)
    return 1 + max((block.weights.size - 1) // _CHUNK_ROWS, block.data.size // _CHUNK_NUMBERS, 0)
