"""A table's samples, as the numbers and classes that the compiler uses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense
from drodsl.base.diagnostics import Span, error
from drodsl.base.frozen import frozen
from drodsl.base.parts import InMemory, Parts, added
from drodsl.base.phrases import shown
from drodsl.data.findings import row_name
from drodsl.data.places import Places
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.members import Keys, Members
from drodsl.ir.tables import TableFacts

if TYPE_CHECKING:
    from drodsl.data.table import Table  # which needs pandas, as a tuning worker does not

Fills: TypeAlias = Mapping[str, Mapping[str, float]]  # for each declared name, a value for each column
SCORED_BY = ""  # among the categories, the groups that are scored one by one. No column has this name


class Level(NamedTuple):
    """One entry of a `onehot`."""

    column: str
    category: str

    def __str__(self) -> str:
        return f"{self.column}={self.category}"


Levels: TypeAlias = Mapping[str, tuple[Level, ...]]  # for each name that is a `onehot`


@dataclass(frozen=True, eq=False)
class Classes:
    """A column of categories."""

    column: str
    names: tuple[object, ...]  # sorted, in the user's own spelling and type
    codes: Ints  # per row, a position in `names`


@dataclass(frozen=True, eq=False)
class Distributed:
    """A table that this process does not hold.

    Each part has rows, and has the whole's classes and columns. Its weights are its shares of the whole.
    """

    parts: "Parts[Samples]"
    count: int

    @cached_property
    def least_weight(self) -> float:
        return float(min(self.parts.map(attrgetter("least_weight"))))

    @cached_property
    def category_sizes(self) -> Mapping[str, tuple[Floats, Ints]]:
        found = self.parts.map(_all_category_sizes)
        return {by: added(each[by] for each in found) for by in found[0]}


@frozen()
class Samples:
    """One table's rows as numbers, all finite. `random` and `given` join their declarations in order."""

    origin: str  # the file's name, or the table's for data passed from Python
    random: Matrix
    random_columns: tuple[str, ...]  # for a value over sets, like `demand[York]`
    given: Floats
    given_columns: tuple[str, ...]  # any further columns were added by a rewrite
    label: Classes | None
    categories: Mapping[str, Classes]  # for TableSpec.categories, by the name written in the model
    weights: Floats  # nonnegative, and they add up to 1
    lines: Ints | None  # each row's line in its file, from 1
    facts: TableFacts
    notes: tuple[str, ...] = ()  # messages for the user on how the table was read
    fills: Fills = field(default_factory=dict)  # what an empty cell becomes
    gaps: Mapping[tuple[str, str], Ints] = field(default_factory=dict)  # the rows filled, by name and column
    levels: Levels = field(default_factory=dict)
    kept: Bools | None = None  # for each row as it was given, whether `fill = drop` left it in
    keys: IndexSet | None = None  # of a long table: each sample's values in the `per` columns
    file: Path | None = None  # that it was read from
    # Of a part of a table: where each row is in the whole, which `lines`, `kept` and `keys` still describe.
    positions: Ints | None = None
    places: Places | None = None  # of the whole's rows, if they came from several files or partitions
    whole: "Table | None" = None  # see Table.whole
    # If this is set, the rows above are only a pilot of that table: a seeded draw, with a row of each class
    # and category, and the rows where each column is least and largest. Anything else comes from `parts`.
    distributed: Distributed | None = None

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def parts(self) -> "Parts[Samples]":
        """All the rows. A table in memory is its own one part."""
        return InMemory([self]) if self.distributed is None else self.distributed.parts

    @property
    def pilot(self) -> "Samples":
        """The rows at hand as a table of their own, for a size or a guess."""
        return self if self.distributed is None else replace(self, distributed=None)

    @property
    def total_count(self) -> int:
        return self.count if self.distributed is None else self.distributed.count

    @property
    def least_weight(self) -> float:
        """The least weight of all the rows that have any."""
        if self.distributed is not None:
            return self.distributed.least_weight
        return float(self.weights.min() or self.weights[self.weights > 0].min(initial=np.inf))

    @property
    def index_set(self) -> IndexSet:
        """Each sample's key: its values in the `per` columns, or else its row, counted from 0."""
        rows = np.arange(self.count) if self.kept is None else np.flatnonzero(self.kept)
        return self.keys or IndexSet(
            "the samples", ("sample",), (Keys(Members(rows, rows), np.arange(rows.size)),)
        )

    def outcomes_at(self, rows: Ints) -> "Samples":
        """The values and the labels of those rows alone, with equal weights."""
        return replace(
            self,
            random=self.random[rows],
            given=self.given[rows],
            label=self.label and replace(self.label, codes=self.label.codes[rows]),
            categories={},
            weights=np.full(rows.size, 1 / rows.size),
            lines=None,
            kept=None,
            keys=None,
            places=None,
        )

    def with_given(self, columns: Floats) -> "Samples":
        """The samples with further given values, which have no names."""
        return replace(self, given=np.c_[dense(self.given), columns])

    def require_at_hand(self, what: str, span: Span | None = None, help: str = "") -> None:
        if self.distributed is not None:
            message = f"{what} needs all the rows of {self.origin} at once, and they are on a cluster"
            raise error("distributed", message, span, help=help or "pass a table that fits in memory")

    def changed(self, change: "Callable[..., Samples]", *given: object) -> "Samples":
        """The same change to the columns of the pilot and of each part."""
        whole = self.distributed
        whole = whole and replace(whole, parts=whole.parts.derived(change, *given))
        return replace(change(self, *given), distributed=whole)

    def among(self, rows: Ints, by: str, code: int, share: float, count: int) -> "Samples":
        """One category, which has those of the rows at hand, and that share and count of the whole."""
        whole = self.distributed and Distributed(self.parts.viewed(_of_category, by, code, share), int(count))
        return replace(self.pilot.part(rows), distributed=whole)

    def category_sizes(self, by: str) -> tuple[Floats, Ints]:
        """Each category's weight and its number of rows, in the whole."""
        return _category_sizes(self, by) if self.distributed is None else self.distributed.category_sizes[by]

    def place(self, row: int) -> str:
        row = row if self.positions is None else int(self.positions[row])
        if self.keys is not None:
            return f"{self.origin}, {', '.join(self.keys.columns)} {shown(self.keys.text(row))}"
        if self.places is not None:
            return self.places.name(row)
        return f"{self.origin}, {row_name(row, self.lines, self.kept)}"

    def in_whole(self, rows: Ints) -> Ints:
        return rows if self.positions is None else self.positions[rows]

    def part(self, rows: Ints) -> "Samples":
        """Those rows, with weights that add up to 1 unless they have none."""
        self.require_at_hand("splitting the table")
        return replace(
            self,
            random=self.random[rows],
            given=self.given[rows],
            label=self.label and replace(self.label, codes=self.label.codes[rows]),
            categories={
                name: replace(each, codes=each.codes[rows]) for name, each in self.categories.items()
            },
            weights=self.weights[rows] / (self.weights[rows].sum() or 1),
            positions=self.in_whole(rows),
        )


def _all_category_sizes(part: Samples) -> dict[str, tuple[Floats, Ints]]:
    return {by: _category_sizes(part, by) for by in part.categories}


def _category_sizes(part: Samples, by: str) -> tuple[Floats, Ints]:
    codes, count = part.categories[by].codes, len(part.categories[by].names)
    return np.bincount(codes, part.weights, count).astype(float), np.bincount(codes, minlength=count)


def _of_category(part: Samples, by: str, code: int, share: float) -> Samples:
    """A part without the category keeps one row, which has no weight."""
    is_own = part.categories[by].codes == code
    rows = np.flatnonzero(is_own) if is_own.any() else np.zeros(1, np.intp)
    return replace(part.part(rows), weights=part.weights[rows] * is_own[rows] / share)
