"""A table's samples, as the numbers and classes that the compiler uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix
from drodsl.base.phrases import shown
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.tables import TableFacts

Fills: TypeAlias = Mapping[str, Mapping[str, float]]  # for each declared name, a value for each column


def row_name(row: int, lines: Ints | None, kept: Bools | None) -> str:
    """A row as the user would find it: by its line in a file, or its position before any was dropped."""
    if lines is not None:
        return f"line {lines[row]}"
    return f"row {row if kept is None else np.flatnonzero(kept)[row]}"


@dataclass(frozen=True, eq=False)
class Classes:
    """A column of categories."""

    column: str
    names: tuple[object, ...]  # sorted, in the user's own spelling and type
    codes: Ints  # per row, a position in `names`


@dataclass(frozen=True, eq=False)
class Samples:
    """One table's rows as numbers, all finite. `random` and `given` join their declarations in order."""

    origin: str  # the file's name, or the table's for data passed from Python
    random: Matrix
    random_columns: tuple[str, ...]  # for a value over sets, like `demand[York]`
    given: Floats
    given_columns: tuple[str, ...]
    label: Classes | None
    categories: Mapping[str, Classes]  # for TableSpec.categories, by the name written in the model
    weights: Floats  # nonnegative, and they add up to 1
    lines: Ints | None  # each row's line in its file, from 1
    facts: TableFacts
    notes: tuple[str, ...] = ()  # messages for the user on how the table was read
    fills: Fills = field(default_factory=dict)  # what an empty cell becomes
    gaps: Mapping[tuple[str, str], Ints] = field(default_factory=dict)  # the rows filled, by name and column
    kept: Bools | None = None  # for each row as it was given, whether `fill = drop` left it in
    keys: IndexSet | None = None  # of a long table: each sample's values in the `per` columns
    file: Path | None = None  # that it was read from

    @property
    def count(self) -> int:
        return len(self.weights)

    def place(self, row: int) -> str:
        if self.keys is not None:
            return f"{self.origin}, {', '.join(self.keys.columns)} {shown(self.keys.text(row))}"
        return f"{self.origin}, {row_name(row, self.lines, self.kept)}"
