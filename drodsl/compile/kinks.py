"""The atoms that the adversary's moves reach. Each entry has a slot beyond the program's own."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Ints, distinct
from drodsl.base.frozen import frozen
from drodsl.ir import expressions as ex
from drodsl.program.affine import Affine

FIRST_KINK = 1 << 40


@frozen()
class Kink:
    """One entry of a convex atom: the largest entry of `argument`, or a function of it."""

    node: ex.Extreme | ex.Apply
    entry: int
    argument: Affine

    @property
    def is_smooth(self) -> bool:
        return is_smooth(self.node)


def is_smooth(node: ex.Extreme | ex.Apply) -> bool:
    return isinstance(node, ex.Apply) and not node.atom.is_piecewise


@frozen()
class KinkFamily:
    """All the entries of one atom, which are the kinks start, start + 1, ..."""

    node: ex.Extreme | ex.Apply
    start: int
    size: int
    argument: Affine  # a flattened matrix, with a column for each entry

    def arguments(self, entries: Ints) -> Affine:
        """The arguments of those entries, one after the other."""
        if self.size == entries.size == 1:
            return self.argument
        return self.argument.take(entries[:, None] + np.arange(0, self.argument.size, self.size))

    @cached_property
    def members(self) -> list[Kink]:
        arguments = self.arguments(np.arange(self.size)).split(self.argument.size // self.size)
        return [Kink(self.node, k, argument) for k, argument in enumerate(arguments)]


class Kinks:
    """The kinks of a scope, by number. An argument holds only kinks of earlier families."""

    def __init__(self) -> None:
        self._families: list[KinkFamily] = []
        self.count = 0

    def add(self, node: ex.Extreme | ex.Apply, argument: Affine, size: int) -> Affine:
        self._families.append(KinkFamily(node, self.count, size, argument))
        self.count += size
        return Affine.of_slots(FIRST_KINK + np.arange(self.count - size, self.count))

    def __getitem__(self, number: int) -> Kink:
        family = self._family(number)
        return family.members[number - family.start]

    def __iter__(self) -> Iterator[Kink]:
        return (kink for family in self._families for kink in family.members)

    def reached(self, terms: Affine) -> list[tuple[KinkFamily, Ints]]:
        """The entries of each family that `terms` depends on, nested ones included, from the oldest."""
        found, pending = [], kink_numbers(terms)
        while pending.size:
            family = self._family(pending[-1])
            entries = pending[pending >= family.start] - family.start
            found.append((family, entries))
            pending = distinct(
                np.concatenate([pending[: -entries.size], kink_numbers(family.arguments(entries))])
            )
        return found[::-1]

    def _family(self, number: int) -> KinkFamily:
        return self._families[bisect_right(self._families, number, key=lambda family: family.start) - 1]


def kink_numbers(terms: Affine) -> Ints:
    """The kinks among the terms themselves, ascending."""
    return distinct(terms.slot[terms.slot >= FIRST_KINK]) - FIRST_KINK
