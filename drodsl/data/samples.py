"""A table's samples, as the numbers and classes that the compiler uses."""

from collections.abc import Mapping
from dataclasses import dataclass

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.ir.tables import TableFacts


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
    random_columns: tuple[str, ...]
    given: Floats
    given_columns: tuple[str, ...]
    label: Classes | None
    categories: Mapping[str, Classes]  # for TableSpec.categories, by the name written in the model
    weights: Floats  # nonnegative, and they add up to 1
    lines: Ints | None  # each row's line in its file, from 1
    facts: TableFacts
    notes: tuple[str, ...] = ()  # messages for the user on how the table was read

    @property
    def count(self) -> int:
        return len(self.weights)

    def place(self, row: int) -> str:
        return f"{self.origin}, " + (f"row {row}" if self.lines is None else f"line {self.lines[row]}")
