"""Tables, and the values that are declared on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.model import AxisLabels
from drodsl.ir.tables import NO_TABLE, Column, Listing, ReadingOptions, Selection, TableFacts, TableSpec
from drodsl.language.check.faults import too_big
from drodsl.language.check.nodes import Classes, Ledger
from drodsl.language.check.reading import reading_options
from drodsl.language.check.scope import Names
from drodsl.language.syntax import tree


def _plus(a: int | str, b: int | str) -> int | str:
    return a + b if isinstance(a, int) and isinstance(b, int) else f"{a} + {b}" if a else b


def _start(width: int | str) -> int:
    return width if isinstance(width, int) else 0


def columns_in(written: tree.Index) -> tuple[Column, ...]:
    """The columns of `t[a, "b c", 2020]`. There are none if a subscript is no column's name."""
    if not all(isinstance(c, tree.Name | tree.String | tree.Number) for c in written.subscripts):
        return ()
    return tuple(
        Column(c.text if isinstance(c, tree.String) else c.span.text, c.span) for c in written.subscripts
    )


@dataclass
class Table:
    statement: tree.Data
    facts: TableFacts | None
    options: ReadingOptions
    selections: dict[str, list[Selection]] = field(default_factory=dict)  # by keyword
    categories: dict[str, Column] = field(default_factory=dict)
    listing: Listing | None = None

    @property
    def name(self) -> str:
        return self.statement.name.text

    def spec(self) -> TableSpec:
        random, given, label, weight = (
            self.selections.get(k, []) for k in ("random", "given", "label", "weight")
        )
        return TableSpec(
            self.name,
            self.statement.path.text,
            self.statement.span,
            tuple(random),
            tuple(given),
            label[0] if label else None,
            weight[0] if weight else None,
            tuple(self.categories.values()),
            self.listing,
            self.options,
        )


class Tables:
    def __init__(self, names: Names, ledger: Ledger, facts: Mapping[str, TableFacts]) -> None:
        self.declared: dict[str, Table] = {}
        self.unsampled: list[str] = []
        self.labels: dict[str, tuple[AxisLabels, ...]] = {}
        self._names, self._ledger, self._facts = names, ledger, facts
        self._widths: dict[tuple[str, str], int | str] = {}

    def width(self, table: str, keyword: str = "random") -> int | str:
        return self._widths.get((table, keyword), 0)

    def _extend(self, table: str, keyword: str, shape: ex.Shape) -> int:
        """Where the new columns start."""
        before = self.width(table, keyword)
        self._widths[table, keyword] = _plus(before, shapes.size(shape) or " * ".join(map(str, shape)))
        return _start(before)

    def declare(self, statement: tree.Data) -> Table:
        name = statement.name.text
        self.declared[name] = Table(statement, self._facts.get(name), reading_options(statement))
        return self.declared[name]

    def find(self, name: tree.Name) -> Table:
        table = self._names.find(name, self._names.scope)
        if not isinstance(table, Table):
            help = 'declare one with `data t = "file.csv"`; to name an expression, use `let`'
            raise self._names.misuse(name, self._names.scope, "a table", help)
        return table

    def select(self, statement: tree.Selection) -> ex.Expr | Selection:
        keyword, name, span = statement.keyword.text, statement.name.text, statement.span
        table = self.find(statement.table)
        if table.listing:
            message = f"the rows of table `{table.name}` are values of `{table.listing.name}`, not samples"
            help = f"for a number that belongs to each component, write `param {name} = {table.name}[column]`"
            raise error("table", message, span, help=help)
        columns: dict[str, Column] = {}
        for column in statement.columns:
            if column.text in columns:
                raise error(
                    "duplicate", f"column `{column.text}` is listed twice", column.span, help="remove one"
                )
            columns[column.text] = Column(column.text, column.span)
        is_single = len(columns) == 1 and not statement.excepting
        earlier = table.selections.setdefault(keyword, [])
        if keyword in ("label", "weight"):
            if not is_single:
                help = f"write `{keyword} {name} = {table.name}[column]`"
                raise error("table", f"a {keyword} is exactly one column", span, help=help)
            if earlier:
                message = f"table `{table.name}` already has the {keyword} `{earlier[0].name}`"
                raise error("table", message, statement.name.span, help="read another column with `given`")
        earlier.append(Selection(name, tuple(columns.values()), statement.excepting, span))
        facts = table.facts
        if keyword == "weight":
            return earlier[0]
        if facts:
            self.labels[name] = (facts.classes if keyword == "label" else facts.columns[name],)
        if keyword == "label":
            self._ledger.classes[table.name] = Classes(
                statement.columns[0].text, facts.classes if facts else None
            )
            return ex.Label(shape=(), span=span, name=name, table=table.name)
        length = (
            len(facts.columns[name]) if facts else f"len({name})" if statement.excepting else len(columns)
        )
        if length == 0:
            raise error("table", f"no column is left for `{name}`", span, help="leave out fewer columns")
        shape = () if is_single else (length,)
        start = self._extend(table.name, keyword, shape)
        if keyword == "random":
            return ex.Random(shape=shape, span=span, name=name, table=table.name, start=start)
        low, high = facts.ranges[name] if facts else (nan, nan)
        bounds = (float(low), float(high))
        return ex.Given(shape=shape, span=span, name=name, table=table.name, start=start, bounds=bounds)

    def without_samples(self, statement: tree.Declaration, shape: ex.Shape) -> ex.Random:
        name, size = statement.name.text, shapes.size(shape)
        if (total := len(self.unsampled) + (size or 0)) > limits.UNSAMPLED_ENTRIES:
            unit, help = "random values without samples", "declare fewer"
            raise too_big("the model", total, unit, limits.UNSAMPLED_ENTRIES, statement.span, help)
        if size is not None:
            positions = np.ndindex(*map(int, shape))
            self.unsampled += [f"{name}[{', '.join(map(str, at))}]" if at else name for at in positions]
        start = self._extend(NO_TABLE, "random", shape)
        return ex.Random(shape=shape, span=statement.span, name=name, table=NO_TABLE, start=start)
