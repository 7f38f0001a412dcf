"""The provenance of each of many values, as small codes. None stands for values that have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drodsl.base.arrays import filled, is_filled
from drodsl.base.frozen import frozen
from drodsl.base.provenance import Provenance


@frozen()
class Provenances:
    kinds: tuple[Provenance, ...]  # distinct, and the first is the empty one
    codes: NDArray[Any]

    @staticmethod
    def of(provenance: Provenance, count: int) -> Provenances | None:
        return Provenances(((), provenance), filled(np.ones(1, np.uint8), count)) if provenance else None

    @property
    def common(self) -> Provenance:
        """The provenance of all the values, if they have the same."""
        return self.kinds[self.codes[0]] if self.codes.size and (self.codes == self.codes[0]).all() else ()


def joined(
    parts: Sequence[Provenances | None],
    counts: Sequence[int],
    join: Callable[[Sequence[NDArray[Any]]], NDArray[Any]],
) -> Provenances | None:
    """The provenances of values that `join` makes of parts with those lengths."""
    if not any(parts):
        return None
    numbers: dict[Provenance, int] = {(): 0}
    codes = [
        filled(np.zeros(1, np.uint8), count) if part is None else _renumbered(part.kinds, part.codes, numbers)
        for part, count in zip(parts, counts, strict=True)
    ]
    return Provenances(tuple(numbers), join(codes))


def product(left: Provenances | None, right: Provenances | None) -> Provenances | None:
    """The provenances of products, term by term."""
    if left is None or right is None:
        return left or right
    if is_filled(left.codes) or left.common:
        kinds, codes = [left.kinds[left.codes[0]] + kind for kind in right.kinds], right.codes
    else:
        joint = left.codes.astype(np.intp) * len(right.kinds) + right.codes
        pairs, codes = np.unique(joint, return_inverse=True)
        kinds = [
            left.kinds[pair // len(right.kinds)] + right.kinds[pair % len(right.kinds)] for pair in pairs
        ]
    numbers: dict[Provenance, int] = {(): 0}
    codes = _renumbered(kinds, codes, numbers)
    return Provenances(tuple(numbers), codes)


def _renumbered(
    kinds: Sequence[Provenance], codes: NDArray[Any], numbers: dict[Provenance, int]
) -> NDArray[Any]:
    """The codes by those numbers, to which any new kind is added."""
    table = np.array(
        [numbers.setdefault(kind, len(numbers)) for kind in kinds], np.min_scalar_type(len(numbers))
    )
    return filled(table[codes[:1]], codes.size) if is_filled(codes) else table[codes]
