"""Tables, and the values that are declared on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.faults import too_big
from drodsl.base.phrases import are_positions, fold
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.entries import Entries
from drodsl.ir.index_sets import Axes, entry_names, header_of, product
from drodsl.ir.model import AxisLabels
from drodsl.ir.tables import NO_TABLE, Column, Listing, Part, ReadingOptions, Selection, TableFacts, TableSpec
from drodsl.language.check.nodes import Classes, Ledger, Nodes
from drodsl.language.check.reading import reading_options
from drodsl.language.check.scope import Names, Scope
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


def _is_onehot(statement: tree.Selection) -> bool:
    if (function := statement.encoding) is None:
        return False
    if function.text != "onehot":
        help = "only `onehot` can stand here; declare the columns, and apply other functions in a `let`"
        raise error("table", f"`{function.text}` is no way to read columns", function.span, help=help)
    if statement.dimensions:
        help = f"write `{statement.keyword.text} {statement.name.text} = onehot(...)`"
        raise error("table", "the entries of `onehot` are its categories", statement.span, help=help)
    return True


def has_sets(statements: Sequence[tree.Node]) -> bool:
    """Whether any declares a set, or lists names in place of one, as in `var x[["oak", "pine"]]`."""
    return any(
        (isinstance(each, tree.Definition) and each.keyword.text == "set")
        or any(isinstance(clause.source, tree.Array) for clause in getattr(each, "dimensions", ()))
        for each in statements
    )


@dataclass
class Table:
    statement: tree.Data
    facts: TableFacts | None
    options: ReadingOptions
    selections: dict[str, list[Selection]] = field(default_factory=dict)  # by keyword
    categories: dict[str, Column] = field(default_factory=dict)
    listing: Listing | None = None
    per: tuple[Column, ...] = ()
    reads: dict[str, tuple[Part, Selection]] = field(default_factory=dict)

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
            self.per,
            tuple(self.reads.values()),
        )

    def read(self, part: Part, selection: Selection, is_needed: bool = True) -> Entries | None:
        """Asks for a part of the table. It is None while it awaits the data."""
        self.reads.setdefault(selection.name, (part, selection))
        if self.facts and is_needed and selection.name not in self.facts.entries:
            help = "give it a name of its own, with `set`"
            raise error("table", "these columns were not read with the table", selection.span, help=help)
        return self.facts.entries.get(selection.name) if self.facts else None


def selected(names: Names, node: tree.Node, scope: Scope) -> tuple[Table, Selection] | None:
    """The table and the columns of `t`, `t[a, b]` or `t[except a]`. None for any other expression."""
    base = node.base if isinstance(node, tree.Index | tree.Excepting) else node
    if not (isinstance(base, tree.Name) and isinstance(table := names.find(base, scope), Table)):
        return None
    columns = columns_in(node) if isinstance(node, tree.Index) else ()
    if isinstance(node, tree.Excepting):
        columns = tuple(Column(column.text, column.span) for column in node.columns)
    elif isinstance(node, tree.Index) and not columns:
        help = 'list them, as in `t[plant, "unit cost"]`'
        raise error("table", "the names of columns are needed here", node.span, help=help)
    return table, Selection(node.span.text, columns, not isinstance(node, tree.Index), node.span)


class Tables:
    def __init__(self, names: Names, ledger: Ledger, facts: Mapping[str, TableFacts]) -> None:
        self.declared: dict[str, Table] = {}
        self.unsampled: list[str] = []
        self.randoms: dict[str, list[ex.Expr]] = {}  # by table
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

    def select(
        self, statement: tree.Selection, keyed: Callable[[Selection], Selection], per: tuple[Column, ...]
    ) -> ex.Expr | Selection:
        """`keyed` adds the sets that it is declared over, and the columns of their keys."""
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
        is_onehot = _is_onehot(statement)
        is_listed = not (statement.excepting or is_onehot)  # so the model alone gives its length
        is_single = len(columns) == 1 and is_listed
        earlier = table.selections.setdefault(keyword, [])
        if keyword in ("label", "weight"):
            if not is_single:
                help = f"write `{keyword} {name} = {table.name}[column]`"
                raise error("table", f"a {keyword} is exactly one column", span, help=help)
            if earlier:
                message = f"table `{table.name}` already has the {keyword} `{earlier[0].name}`"
                raise error("table", message, statement.name.span, help="read another column with `given`")
        if any(table.selections.values()) and [fold(c.name) for c in per] != [
            fold(c.name) for c in table.per
        ]:
            message = f"the values of table `{table.name}` differ in what makes one sample"
            raise error("table", message, span, help="give them all the same `per`")
        table.per = per
        selection = Selection(name, tuple(columns.values()), statement.excepting, span, is_onehot=is_onehot)
        earlier.append(keyed(selection))
        sets = earlier[-1].sets
        facts = table.facts if table.facts and (table.facts.columns or table.facts.classes) else None
        if keyword == "weight":
            return earlier[0]
        if facts:
            self.labels[name] = (facts.classes if keyword == "label" else facts.columns[name],)
        if keyword == "label":
            self._ledger.classes[table.name] = Classes(
                statement.columns[0].text, facts.classes if facts else None
            )
            return ex.Label(shape=(), span=span, name=name, table=table.name)
        length = len(facts.columns[name]) if facts else len(columns) if is_listed else f"len({name})"
        if length == 0:
            raise error("table", f"no column is left for `{name}`", span, help="leave out fewer columns")
        shape = tuple(each.length for each in sets) or (() if is_single else (length,))
        if sets and facts and (members := entry_names(sets)) and members != facts.columns[name]:
            help = "compile the model again with these params"
            raise error(
                "table", f"the sets of `{name}` have changed since its table was read", span, help=help
            )
        start = self._extend(table.name, keyword, shape)
        value: ex.Expr = ex.Random(
            shape=shape, axes=sets, span=span, name=name, table=table.name, start=start
        )
        if keyword == "given":
            low, high = map(float, facts.ranges[name] if facts else (nan, nan))
            value = ex.Given(**vars(value), bounds=(low, high))
        if shape and not sets and has_sets(self._names.declarations):
            names = facts.columns[name] if facts else None
            is_bare = bool(names and are_positions(names))
            value = self.with_header(value, f"the columns of `{name}`", names, is_bare or is_listed)
        self.randoms.setdefault(table.name, []).extend([value] * (keyword == "random"))
        return value

    def with_header(
        self, value: ex.Expr, what: str, names: Sequence[str] | None, is_ordered_by_model: bool = False
    ) -> ex.Expr:
        """The vector with the names that the data gives to its entries, if the model has any set to meet."""
        if not has_sets(self._names.declarations):
            return value
        header = header_of(what, names, is_ordered_by_model)
        return Nodes(self._ledger, value.span).labelled(value, (header,))

    def without_samples(self, statement: tree.Declaration, shape: ex.Shape, axes: Axes) -> ex.Random:
        name, size = statement.name.text, shapes.size(shape)
        if (total := len(self.unsampled) + (size or 0)) > limits.UNSAMPLED_ENTRIES:
            unit, help = "random values without samples", "declare fewer"
            raise too_big("the model", total, unit, limits.UNSAMPLED_ENTRIES, statement.span, help)
        if size is not None:
            indices = product(axes, [int(length) for length in shape]).texts if any(axes) else None
            positions = (", ".join(map(str, at)) for at in np.ndindex(*map(int, shape)))
            self.unsampled += [f"{name}[{at}]" if shape else name for at in indices or positions]
        start = self._extend(NO_TABLE, "random", shape)
        axes = axes if any(axes) else ()
        value = ex.Random(shape=shape, axes=axes, span=statement.span, name=name, table=NO_TABLE, start=start)
        self.randoms.setdefault(NO_TABLE, []).append(value)
        return value
