"""The named sets that a model's values are indexed by."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from drodsl.base.arrays import Ints, is_rising, stable_order
from drodsl.ir.members import Keys, first_rows, joint_codes

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class IndexSet:
    """An ordered set of members, or of tuples of them. Two sets are the same only if they are one object."""

    name: str
    columns: tuple[str, ...]  # a name for each place of a tuple: the column that it came from, if any
    places: tuple[Keys, ...] | None  # None while it awaits the data
    parent: IndexSet | None = None  # of a subset
    # Names that the data gives to an axis, such as a table's columns. They follow any set that they meet.
    is_header: bool = False
    is_ordered_by_model: bool = False  # of a header whose columns the model lists

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sorted"}

    @property
    def length(self) -> int | str:
        return f"len({self.name})" if self.places is None else len(self.places[0].codes)

    @property
    def keys(self) -> tuple[Keys, ...]:
        """The places, in a model checked with its data."""
        assert self.places is not None
        return self.places

    @property
    def root(self) -> IndexSet:
        return self if self.parent is None else self.parent.root

    def is_part_of(self, other: IndexSet) -> bool:
        """Whether it is that set, or was made as a subset of it."""
        return self is other or (self.parent is not None and self.parent.is_part_of(other))

    def subset(self, name: str, positions: Ints | None) -> IndexSet:
        places = None if positions is None else tuple(place.take(positions) for place in self.keys)
        return IndexSet(name, self.columns, places, self)

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        codes = self._joint(range(len(self.columns)), self.keys)
        order = stable_order(codes)
        return codes[order], order

    def _joint(self, places: Sequence[int], keys: Sequence[Keys]) -> Ints:
        members = [self.keys[place].members for place in places]
        codes = [own.find(wanted) for own, wanted in zip(members, keys, strict=True)]
        return joint_codes(np.broadcast_arrays(*codes), list(map(len, members)))

    def find(self, keys: Sequence[Keys]) -> Ints:
        """The position of each row's tuple in the set, or -1."""
        if (rows := self._source_rows(keys)) is not None:
            return rows
        wanted = self._joint(range(len(self.columns)), keys)
        if len(self.columns) == 1:
            positions = np.full(len(self.keys[0].members) + 1, -1)
            positions[self.keys[0].codes] = np.arange(int(self.length))
            return positions[wanted]
        codes, order = self._sorted
        if not codes.size:
            return np.full(len(wanted), -1)
        by_key = stable_order(wanted + 1)  # a search for sorted keys stays in the processor's cache
        wanted, positions = wanted[by_key], np.empty_like(by_key)
        if not np.array_equal(wanted, codes):
            at = np.minimum(np.searchsorted(codes, wanted), len(codes) - 1)
            order = np.where(codes[at] == wanted, order[at], -1)
        positions[by_key] = order
        return positions

    def _source_rows(self, keys: Sequence[Keys]) -> Ints | None:
        """The positions from which one place of the keys was taken, if the other places agree."""
        pairs = list(zip(self.keys, keys, strict=True))
        if all(own.is_same(wanted) for own, wanted in pairs):
            return np.arange(int(self.length))
        rows = next(
            (wanted.source[1] for own, wanted in pairs if wanted.source and wanted.source[0] is own), None
        )
        if rows is None or rows.min(initial=0) < 0:
            return None
        others = ((own, wanted) for own, wanted in pairs if not wanted.is_from(own, rows))
        agree = all(np.array_equal(own.members.find(wanted), own.codes[rows]) for own, wanted in others)
        return rows if agree else None

    def runs(self, places: Sequence[int], keys: Sequence[Keys]) -> tuple[Ints, Ints, Ints]:
        """(order, starts, counts): row r has its keys at those places in the members order[starts[r]:...]."""
        own = self._joint(places, [self.keys[place] for place in places])
        wanted, order = self._joint(places, keys), stable_order(own)
        if len(places) == 1:  # the codes are few, so they can be counted
            counts = np.bincount(own, minlength=len(self.keys[places[0]].members) + 1)
            return order, (np.cumsum(counts) - counts)[wanted], counts[wanted]
        own = own[order]
        starts, stops = (np.searchsorted(own, wanted, side) for side in ("left", "right"))
        return order, starts, stops - starts

    def text(self, position: int) -> str:
        return ", ".join(place.text(position) for place in self.keys)

    @property
    def texts(self) -> tuple[str, ...]:
        """What stands between the brackets of each member's entry."""
        columns = (place.members.texts[place.codes] for place in self.keys)
        return tuple(map(", ".join, zip(*columns, strict=True)))

    @property
    def index(self) -> pd.Index[Any]:
        """The members for pandas. A name that occurs twice gets a number, as in `town_2`."""
        import pandas as pd

        counts = [self.columns[: k + 1].count(name) for k, name in enumerate(self.columns)]
        names = [name if k == 1 else f"{name}_{k}" for name, k in zip(self.columns, counts, strict=True)]
        if len(names) == 1:
            return pd.Index(self.keys[0].members.labels[self.keys[0].codes], name=names[0])
        levels: Any = [place.members.labels for place in self.keys]
        codes: Any = [place.codes for place in self.keys]
        return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


@dataclass(frozen=True, eq=False)
class Loop:
    """The rows that a generator or a header runs over. What depends on its indices has it as a last axis."""

    text: str
    outer: Loop | None
    rows: Ints | None  # for each row, that of the outer loop, or 0; None while it awaits the data

    @property
    def length(self) -> int | str:
        return f"len({self.text})" if self.rows is None else len(self.rows)

    def rows_in(self, outer: Loop | None) -> Ints | None:
        """For each row, that of a loop around this one."""
        if self.rows is None or self.outer is outer:
            return self.rows
        assert self.outer is not None
        rows = self.outer.rows_in(outer)
        return None if rows is None else rows[self.rows]


# What each axis of a value runs over, with None for an axis that has only a length. () if all are such.
Axes: TypeAlias = tuple[IndexSet | Loop | None, ...]


def members_of(name: str, columns: Sequence[str], rows: Sequence[Keys] | None, sort: bool = True) -> IndexSet:
    """The distinct tuples of those rows, in their order. With `sort`, numbers and dates are sorted."""
    if rows is None:
        return IndexSet(name, tuple(columns), None)
    import pandas as pd

    joint = joint_codes([keys.codes for keys in rows], [len(keys.members) for keys in rows])
    is_sorted = len(rows) == 1 or any(keys.members.keys.dtype != object for keys in rows)
    if len(rows) > 1 and not (sort and is_sorted) and is_rising(np.sort(joint)):  # as in a table of lanes
        return IndexSet(name, tuple(columns), tuple(rows))
    codes, distinct = pd.factorize(joint, sort=sort and is_sorted)
    first = first_rows(codes, len(distinct))
    return IndexSet(name, tuple(columns), tuple(keys.take(first) for keys in rows))


def header_of(what: str, names: Sequence[str] | None, is_ordered_by_model: bool = False) -> IndexSet:
    """The names that the data gives to an axis. They are None while they await it."""
    places = None if names is None else (Keys.of(names, sort=False),)
    return IndexSet(what, ("",), places, is_header=True, is_ordered_by_model=is_ordered_by_model)


def product(axes: Axes, shape: Sequence[int]) -> IndexSet:
    """The entries of a value with those axes, flattened, as one set. An axis without a set counts from 0."""
    sets = [
        axis
        if isinstance(axis, IndexSet)
        else IndexSet(str(length), ("index",), (Keys.of(np.arange(length)),))
        for axis, length in zip(axes or [None] * len(shape), shape, strict=True)
    ]
    if len(sets) == 1:
        return sets[0]
    lengths = [int(each.length) for each in sets]
    grids = np.unravel_index(np.arange(math.prod(lengths)), lengths)
    places = tuple(place.take(grid) for each, grid in zip(sets, grids, strict=True) for place in each.keys)
    return IndexSet(", ".join(each.name for each in sets), sum((each.columns for each in sets), ()), places)


def entry_names(sets: Sequence[IndexSet]) -> tuple[str, ...] | None:
    """What stands between the brackets of each entry of a value over those sets, if they are all known."""
    if any(each.places is None for each in sets):
        return None
    return product(tuple(sets), [int(each.length) for each in sets]).texts
