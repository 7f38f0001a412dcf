"""What a model asks of its tables, and what the checker needs to know of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span
from drodsl.base.frozen import frozen
from drodsl.ir.entries import Entries
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.marginals import Marginals, Network

NO_TABLE = ""  # holds the random values that have no samples, as in `random z[3]`


@dataclass(frozen=True)
class Column:
    name: str
    span: Span


@frozen(eq=True)
class Selection:
    """`name = t[columns]`, or `t[except columns]`. A bare `t` excepts nothing."""

    name: str
    columns: tuple[Column, ...]
    excepting: bool
    span: Span
    sets: tuple[IndexSet, ...] = ()  # that it is declared over
    keys: tuple[Column, ...] = ()  # one for each of their places, but the last if it is read from the header
    default: float | None = None
    is_onehot: bool = False  # its entries are the columns' categories

    @property
    def is_wide(self) -> bool:
        return len(self.keys) < sum(len(each.columns) for each in self.sets)


class Part(Enum):
    """What a set or a param takes from a table."""

    KEYS = auto()  # the distinct tuples of the selected columns
    HEADER = auto()  # the names of the selected columns
    NUMBERS = auto()  # the selected columns, by the selection's keys or else in the table's order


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


@frozen(eq=True)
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


@frozen(eq=True)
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
    per: tuple[Column, ...] = ()  # of a long table: the columns that tell its samples apart
    reads: tuple[tuple[Part, Selection], ...] = ()  # for sets and params
    # Unless None, the table is kept beside the samples, with these columns as the text that they were.
    beside: tuple[str, ...] | None = None

    @property
    def has_samples(self) -> bool:
        return bool(self.random or self.given or self.label)

    @property
    def key_columns(self) -> tuple[Column, ...]:
        keyed = (*self.random, *self.given, *(selection for _, selection in self.reads))
        of_sets = (column for part, each in self.reads if part is Part.KEYS for column in each.columns)
        return (*self.per, *of_sets, *(column for each in keyed for column in each.keys))

    @property
    def class_columns(self) -> tuple[Column, ...]:
        """The named columns whose cells are names, even where they look like numbers."""
        coded = (each for each in (*self.random, *self.given) if each.is_onehot and not each.excepting)
        own = (column for each in (*coded, *filter(None, [self.label])) for column in each.columns)
        return (*self.categories, *self.key_columns, *own)

    @property
    def is_keyed(self) -> bool:
        """Whether its samples can be laid out only once the sets are known."""
        return bool(self.per) or any(each.sets for each in (*self.random, *self.given))


@frozen(eq=True)
class TableFacts:
    columns: Mapping[str, tuple[str, ...]]  # of each `random` and `given` name, as the table spells them
    ranges: Mapping[str, tuple[float, float]]  # the least and greatest value of each `given` name
    classes: tuple[str, ...] = ()
    components: Components | None = None
    entries: Mapping[str, Entries] = field(default_factory=dict)  # for each of the spec's `reads`, by name
