"""What a model asks of its tables, and what the checker needs to know of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span
from drodsl.ir.marginals import Marginals, Network

NO_TABLE = ""  # holds the random values that have no samples, as in `random z[3]`


@dataclass(frozen=True)
class Column:
    name: str
    span: Span


@dataclass(frozen=True)
class Selection:
    """`name = t[columns]`, or `t[except columns]`. A bare `t` excepts nothing."""

    name: str
    columns: tuple[Column, ...]
    excepting: bool
    span: Span


@dataclass(frozen=True)
class Listing:
    """The columns of a long table, whose rows give the distributions of the components of `name`."""

    name: str
    value: Column | None  # without one, each row is a Bernoulli component
    probability: Column
    by: Column | None
    ends: tuple[Column, ...]  # of an arc, if the components are arcs
    is_directed: bool
    constants: tuple[Column, ...] = ()  # that have one value for each component

    @property
    def numbers(self) -> tuple[Column, ...]:
        return (*filter(None, [self.value]), self.probability, *self.constants)


@dataclass(frozen=True, eq=False)
class Components:
    """What a long table holds."""

    marginals: Marginals
    network: Network | None
    constants: Mapping[str, Floats]


@dataclass(frozen=True)
class ReadingOptions:
    """What `table("file", ...)` settles. None leaves the matter to the file."""

    sheet: str | None = None
    skip: int | None = None  # lines above the header
    rows: int | None = None
    header: bool = True
    separator: str | None = None
    decimal: str | None = None
    missing: tuple[float | str, ...] | None = None
    fill: float | str | None = None  # a number, "median", "mean" or "drop"

    @property
    def fills_cells(self) -> bool:
        return self.fill not in (None, "drop")


@dataclass(frozen=True)
class TableSpec:
    name: str
    path: str  # as written, so relative to the model
    span: Span
    random: tuple[Selection, ...] = ()
    given: tuple[Selection, ...] = ()
    label: Selection | None = None
    weight: Selection | None = None
    categories: tuple[Column, ...] = ()  # columns that options name, as in `groups(by = t[c])`
    listing: Listing | None = None
    options: ReadingOptions = ReadingOptions()


@dataclass(frozen=True)
class TableFacts:
    columns: Mapping[str, tuple[str, ...]]  # of each `random` and `given` name, as the table spells them
    ranges: Mapping[str, tuple[float, float]]  # the least and greatest value of each `given` name
    classes: tuple[str, ...] = ()
    components: Components | None = None
