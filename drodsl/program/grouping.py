"""Finds the families or blocks that can share one index over a table's rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable


def disjoint_groups(items: Iterable[tuple[Hashable, set[int]]]) -> list[list[int]]:
    """The positions of the items, each a key and its samples. A group has one key, and no sample twice."""
    groups: list[list[int]] = []
    by_key: dict[Hashable, list[tuple[list[int], set[int]]]] = defaultdict(list)
    for position, (key, samples) in enumerate(items):
        for members, taken in by_key[key]:
            if taken.isdisjoint(samples):
                members.append(position)
                taken.update(samples)
                break
        else:
            groups.append([position])
            by_key[key].append((groups[-1], set(samples)))
    return groups
