"""Merges the samples that lie alike at their kinks, where those are too many to keep one by one.

A sample's cost is convex in its data. So the mean sample of a cell, with the whole cell's weight, costs no
more than its members do, and as much if they end on the same pieces. Its multipliers serve each of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, Matrix

SKETCH = 256  # the least keys, from which the number of all is estimated to about 6%
_MIXER = np.int64(-0x61C8864680B583EB)  # odd, and 2^64 over the golden ratio


class Rows(NamedTuple):
    """Some samples of one block."""

    places: Ints
    data: Matrix
    weights: Floats
    groups: "Matrix | None"


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    places, data, weights, groups = zip(*parts, strict=True)
    stack = np.concatenate if isinstance(data[0], np.ndarray) else sparse.vstack
    shares = None if groups[0] is None else sparse.hstack(groups, format="csr")
    return Rows(np.concatenate(places), stack(data), np.concatenate(weights), shares)


@dataclass(frozen=True, eq=False)
class Cells:
    """For each block, its keys in order and their mean samples. Each has the place of one member."""

    blocks: dict[int, tuple[Ints, Rows]]

    def __add__(self, other: "Cells") -> "Cells":
        blocks = self.blocks | other.blocks
        for k in self.blocks.keys() & other.blocks.keys():
            (keys, rows), (more_keys, more_rows) = self.blocks[k], other.blocks[k]
            blocks[k] = merged(np.concatenate([keys, more_keys]), joined([rows, more_rows]))
        return Cells(blocks)


def merged(keys: Ints, rows: Rows) -> tuple[Ints, Rows]:
    distinct, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    shape = distinct.size, keys.size
    members: Any = sparse.csr_array((np.ones(keys.size), (cell, np.arange(keys.size))), shape)
    weights = members @ rows.weights
    means = (members * (rows.weights / weights[cell])).tocsr() @ rows.data
    groups = None if rows.groups is None else rows.groups @ members.T
    return distinct, Rows(rows.places[first], means, weights, groups)


def hashed(features: Floats) -> Ints:
    """A key for each column of whole numbers. The keys of different columns are spread evenly."""
    keys = np.ones(features.shape[1], np.int64)
    for row in features.astype(np.int64):
        keys = (keys + row) * _MIXER
        keys = (keys ^ (keys >> 29)) * _MIXER
    return keys & np.iinfo(np.int64).max


def distinct_count(sketches: Sequence[Ints]) -> int:
    """An estimate of the number of distinct keys, from the least keys of each chunk."""
    least = np.unique(np.concatenate(sketches))
    return least.size if least.size < SKETCH else int(SKETCH * 2.0**63 / least[SKETCH - 1])
