"""A block's samples with their plan, and how they are cut into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl_solvers.block import joint
from drodsl_solvers.block.plan import Plan

_BATCH_NUMBERS = 400_000  # a batch's factor, so that its arrays stay in the cache


@dataclass(frozen=True, eq=False)
class Samples:
    """A block, or some of its samples."""

    plan: Plan
    data: Matrix
    weights: Floats
    groups: "Matrix | None" = None  # (groups, samples): each sample's share in the mean of each group

    @property
    def work(self) -> int:
        return self.data.size * self.plan.template.ports.margins + 4 * self.plan.width * self.weights.size

    def part(self, chosen: Ints | slice) -> "Samples":
        is_whole = isinstance(chosen, slice) and self.weights[chosen].size == self.weights.size
        if is_whole:
            return self
        columns: Any = np.s_[:, chosen]
        groups = None if self.groups is None else self.groups[columns]
        return Samples(self.plan, self.data[chosen], self.weights[chosen], groups)

    def spans(self, least: int = 1) -> list[slice]:
        """Equal batches."""
        count = self.weights.size
        return equal_spans(count, min(max(least, -(-count * self.plan.width // _BATCH_NUMBERS)), count))


def equal_spans(count: int, parts: int) -> list[slice]:
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


def merged(parts: list[Samples]) -> list[list[Samples]]:
    """Small neighbours share a batch and its overhead, if their plans have one form or can be joined."""
    batches: list[list[Samples]] = []
    room, last = 0, None
    for part, key in zip(parts, _keys(parts), strict=True):
        numbers = part.weights.size * part.plan.width
        if not (numbers <= room and key == last):
            batches.append([])
            room, last = _BATCH_NUMBERS, key
        batches[-1].append(part)
        room -= numbers
    return batches


def _keys(parts: list[Samples]) -> Iterator[object]:
    if all(part.plan.form == parts[0].plan.form for part in parts):
        yield from (part.plan.form for part in parts)
        return
    for outline, run in groupby(parts, lambda part: joint.outline(part.plan)):
        plans, counts = zip(*((part.plan, part.weights.size) for part in run), strict=True)
        is_joined = len(set(plans)) > 1 and joint.pays(plans, sum(counts))
        yield from (outline if is_joined else plan.form for plan in plans)


def stacked(parts: Sequence[Samples], plan: Plan) -> Samples:
    weights = np.concatenate([part.weights for part in parts])
    if all(isinstance(part.data, np.ndarray) for part in parts):
        return Samples(plan, np.vstack([dense(part.data) for part in parts]), weights)
    return Samples(
        plan, sparse.vstack([sparse.csr_array(part.data) for part in parts], format="csr"), weights
    )
