"""`random c ~ discrete(...)` and `~ bernoulli(...)`, from numbers or from a long table."""

from dataclasses import replace
from itertools import islice

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Diagnostic, DroError, error, suggest
from drodsl.base.faults import each
from drodsl.ir.axes import axis_of, components_of
from drodsl.ir.expressions import Constant, Expr, Shape
from drodsl.ir.marginals import Declared, Marginals, coin_flips, improper
from drodsl.ir.tables import Column, Listing
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.expressions import Typer
from drodsl.language.check.nodes import constant_of, require_finite
from drodsl.language.check.tables import Table, Tables, columns_in
from drodsl.language.syntax import tree

_KEYS = ("by", "arcs", "edges")
_FAMILIES = {"discrete": ("values", "probs"), "bernoulli": ("probs",)}
_Rows = list[Floats] | None  # None while they await the data


def declare(typer: Typer, tables: Tables, statement: tree.Definition) -> Expr:
    call, name = tree.ungrouped(statement.value), statement.name.text
    if not (isinstance(call, tree.Call) and isinstance(call.function, tree.Name)):
        help = "write `discrete(values, probs)` or `bernoulli(probs)`"
        raise error("marginal", "a distribution is needed after `~`", call.span, help=help)
    if (family := call.function.text) not in _FAMILIES:
        help = suggest(family, _FAMILIES, "distributions")
        raise error("marginal", f"unknown distribution `{family}`", call.function.span, help=help)
    given = Parameters(family, _FAMILIES[family], _FAMILIES[family], _KEYS).nodes(call)
    table = next(filter(None, (_table_of(typer, node) for node in given.values())), None)
    shape, marginals = _listed(table, name, given) if table else _written(typer, name, given)
    random = tables.without_samples(statement, shape, ())
    typer.ledger.join(components_of(name), axis_of(random, 0))
    is_named = table is not None and bool(given.keys() & _KEYS)
    if marginals and is_named:
        tables.labels[name] = (marginals.names,)
        tables.unsampled[-len(marginals.names) :] = [f"{name}[{own}]" for own in marginals.names]
    typer.ledger.marginals[name] = Declared(random.start, marginals, is_named) if marginals else None
    return (
        tables.with_header(random, f"the components of `{name}`", marginals.names if marginals else None)
        if is_named
        else random
    )


def constant_column(typer: Typer, node: tree.Node) -> Constant | None:
    """`t[cost]` of a long table: one number for each component. None for any other expression."""
    table = _table_of(typer, node)
    if table is None or table.listing is None:
        return None
    (column,), n = _columns(table, node, "a param", 1), typer.at(node.span)
    table.listing = replace(table.listing, constants=(*table.listing.constants, column))
    if table.facts is None or table.facts.components is None:
        return n.unknown((f"len({table.listing.name})",))
    constant = n.constant(table.facts.components.constants[column.name])
    n.ledger.join(components_of(table.listing.name), axis_of(constant, 0))
    return constant


def _table_of(typer: Typer, node: tree.Node) -> Table | None:
    if isinstance(node, tree.Index) and isinstance(node.base, tree.Name):
        meaning = typer.names.find(node.base, typer.names.scope)
        return meaning if isinstance(meaning, Table) else None
    return None


def _columns(table: Table, node: tree.Node, what: str, count: int) -> tuple[Column, ...]:
    columns = columns_in(node) if isinstance(node, tree.Index) and node.base.span.text == table.name else ()
    if len(columns) != count:
        wanted, example = ("one column", "column") if count == 1 else ("two columns", "from, to")
        message = f"{what} must be {wanted} of table `{table.name}`"
        raise error("marginal", message, node.span, help=f"write `{table.name}[{example}]`")
    return columns


def _listed(table: Table, name: str, given: dict[str, tree.Node]) -> tuple[Shape, Marginals | None]:
    if table.listing or table.selections:
        help = "to read the file again, give it a second `data` statement"
        raise error("table", f"table `{table.name}` is already in use", given["probs"].span, help=help)
    if "arcs" in given and "edges" in given:
        help = "`arcs` go one way, and `edges` both"
        raise error("marginal", "a network has either `arcs` or `edges`", given["edges"].span, help=help)
    columns = {
        key: _columns(table, node, f"`{key}`", 2 if key in ("arcs", "edges") else 1)
        for key, node in given.items()
    }
    value, by = (columns[key][0] if key in columns else None for key in ("values", "by"))
    ends = columns.get("arcs") or columns.get("edges") or ()
    table.listing = Listing(name, value, columns["probs"][0], by, ends, "edges" not in given)
    table.categories.update({column.name: column for column in (*ends, *filter(None, [by]))})
    marginals = table.facts.components.marginals if table.facts and table.facts.components else None
    if value and not (by or ends):
        return (), marginals
    return (len(marginals.names) if marginals else f"len({name})",), marginals


def _written(typer: Typer, name: str, given: dict[str, tree.Node]) -> tuple[Shape, Marginals | None]:
    for key in given.keys() & _KEYS:
        help = f"write `discrete(t[value], t[probability], {key} = t[...])`"
        raise error("marginal", f"`{key}` goes with the columns of a table", given[key].span, help=help)
    span = given["probs"].span
    if "values" in given:
        (shape, values), (other, chances) = each(
            lambda key: _rows(typer, given[key], key), ("values", "probs")
        )
        if values is None or chances is None:
            return shape or other, None
        if shape and other and shape != other:
            message = f"there are {shape[0]} rows of values, but {other[0]} of probabilities"
            raise error("shape", message, span, help="give each component one row of both")
        shape = shape or other
        names = [f"{name}[{k}]" for k in range(int(shape[0]))] if shape else [name]
        values, chances = (rows * (len(names) // len(rows)) for rows in (values, chances))
        for own, a, b in zip(names, values, chances, strict=True):
            if a.size != b.size:
                message = f"`{own}` has {a.size} values, but {b.size} probabilities"
                raise error("marginal", message, span, help="give one probability for each value")
        typer.at(span).require_room((sum(map(len, values)),))
        owners = np.repeat(np.arange(len(names)), list(map(len, values)))
        entries = (owners, np.concatenate(values), np.concatenate(chances))
    else:
        constant = _constant(typer, given["probs"], "probs")
        if (shape := constant.shape) and len(shape) > 1:
            raise error("shape", "`bernoulli` takes a number or a vector", span, help="write one flat list")
        typer.ledger.join(components_of(name), axis_of(constant, 0))
        if constant.value is None:
            return shape, None
        names = [f"{name}[{k}]" for k in range(constant.value.size)] if shape else [name]
        entries = coin_flips(constant.value.ravel())
    help = "probabilities lie between 0 and 1, and those of one component sum to 1"
    faults = [
        Diagnostic("marginal", f"`{names[entries[0][entry]]}` {fault}", span, help=help)
        for entry, fault in islice(improper(entries[0], entries[2]), limits.REPORTED_ERRORS)
    ]
    if faults:
        raise DroError(*faults)
    return shape, Marginals.of(names, *entries)


def _constant(typer: Typer, node: tree.Node, key: str) -> Constant:
    constant = constant_of(typer.value(node, typer.names.scope), f"`{key}`", node.span)
    require_finite(constant, node.span)
    return constant


def _rows(typer: Typer, node: tree.Node, key: str) -> tuple[Shape, _Rows]:
    """Rows and their shape, () for one that stands alone. Those written out may differ in length."""
    listed = isinstance(node, tree.Array)
    parts = each(
        lambda part: _constant(typer, part, key), node.entries if isinstance(node, tree.Array) else [node]
    )
    if listed and any(len(part.shape) > 1 for part in parts):
        raise error(
            "shape", f"`{key}` has more than two dimensions", node.span, help="give one row a component"
        )
    is_ragged = listed and any(part.shape for part in parts)
    shape = (len(parts),) if is_ragged else parts[0].shape[:-1]
    known = [part.value for part in parts if part.value is not None]
    if len(known) < len(parts):
        return shape, None
    return shape, list(
        map(np.atleast_1d, known) if is_ragged else np.atleast_2d(known if listed else known[0])
    )
