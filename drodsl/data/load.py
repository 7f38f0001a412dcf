"""The samples that a model takes from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy.sparse import csr_array, hstack

from drodsl.base.arrays import Floats, Matrix, dense
from drodsl.base.frozen import frozen
from drodsl.base.phrases import counted, first_few, printable, shown
from drodsl.data.classes import to_classes
from drodsl.data.filling import completed
from drodsl.data.findings import Findings
from drodsl.data.listing import load_components
from drodsl.data.numbers import read_numbers
from drodsl.data.onehot import read_onehot
from drodsl.data.samples import Classes, Fills, Levels, Samples
from drodsl.data.selection import find, leave_out, looks_of, matches, refuse_non_features, select, selections
from drodsl.data.sources import Sources, open_source
from drodsl.data.table import Table, as_written
from drodsl.ir.tables import Column, Selection, TableFacts, TableSpec

_ROUNDED_SHARES = 0.001  # probabilities that miss 1 by more may have lost a row


@frozen(eq=True)
class _Selected:
    selection: Selection
    table: Table
    positions: list[int]

    @property
    def names(self) -> tuple[str, ...]:
        names, positions = self.table.names, self.positions
        return itemgetter(*positions)(names) if len(positions) > 1 else tuple(names[k] for k in positions)


def load_samples(spec: TableSpec, source: object) -> Samples:
    """Read a path, DataFrame, array, sparse matrix or mapping. A DroError lists all that is wrong."""
    if spec.listing:
        return load_components(spec, spec.listing, source)
    sources = open_source(spec, source)
    table, findings = sources.shared, Findings()
    chosen = chosen_columns(spec, sources, findings)

    values: dict[str, Matrix] = {}
    levels = {}
    for each in (*spec.random, *spec.given):
        part = chosen[each.name]
        if each.is_onehot:
            levels[each.name], values[each.name] = read_onehot(part.table, part.positions, each, findings)
        else:
            values[each.name] = _numbers(spec, part, findings)
    label = _label(chosen[spec.label.name], findings) if spec.label else None
    weights = _weights(chosen[spec.weight.name], findings) if spec.weight else None
    categories = {}
    for column in spec.categories:
        holder, position = category_column(spec, sources, column, findings)
        if position is not None and (classes := to_classes(holder, position, findings, is_label=False)):
            categories[column.name] = classes
    findings.raise_errors()

    columns = {
        name: tuple(map(str, levels[name])) if name in levels else chosen[name].names for name in values
    }
    return assemble(spec, table, findings, columns, values, label, weights, categories, levels)


def assemble(
    spec: TableSpec,
    table: Table,
    findings: Findings,
    columns: Mapping[str, tuple[str, ...]],
    values: Mapping[str, Matrix],
    label: Classes | None,
    weights: Floats | None,
    categories: Mapping[str, Classes],
    levels: Levels,
    trained: Fills | None = None,
) -> Samples:
    """`columns` and `values` are those of each `random` and `given` name. New rows use `trained` fills."""
    samples = Samples(
        origin=table.origin,
        random=join([values[each.name] for each in spec.random], table.count),
        random_columns=_joined_names(spec.random, columns),
        given=dense(join([values[each.name] for each in spec.given], table.count)),
        given_columns=_joined_names(spec.given, columns),
        label=label,
        categories=categories,
        weights=np.full(table.count, 1.0 if table.is_part else 1 / table.count)
        if weights is None
        else weights,
        lines=table.lines,
        facts=TableFacts(columns, {}, tuple(map(str, label.names)) if label else ()),
        levels=levels,
        kept=table.kept,
        keys=table.sample_keys,
        places=table.places,
        whole=table.whole,
    )
    samples = completed(spec, samples, trained)
    notes = [*map(printable, table.notes), *findings.notes, *samples.notes]
    if not table.is_part:
        notes += filled_note(table.origin, {column: len(rows) for column, rows in samples.gaps.items()})
    return replace(samples, notes=tuple(dict.fromkeys(notes)))


def filled_note(origin: str, counts: Mapping[tuple[str, str], int]) -> list[str]:
    if not counts:
        return []
    names = first_few([shown(column) for _, column in counts])
    return [printable(f"{origin}: filled {counted(sum(counts.values()), 'empty cell')}, in {names}")]


def _joined_names(declared: Sequence[Selection], columns: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Two values may be over one set, so a member alone would not tell their columns apart."""
    names: list[str] = []
    for each in declared:
        names += [f"{each.name}[{c}]" for c in columns[each.name]] if each.sets else columns[each.name]
    return tuple(names)


def chosen_columns(spec: TableSpec, sources: Sources, findings: Findings) -> dict[str, _Selected]:
    chosen = {selection.name: _selected(spec, sources, selection, findings) for selection in selections(spec)}
    _separate_roles(spec, chosen, findings)
    return chosen


def category_column(
    spec: TableSpec, sources: Sources, column: Column, findings: Findings
) -> tuple[Table, int | None]:
    tables = (sources.shared, *sources.own.values())
    holder = next((table for table in tables if matches(table, column.name)), sources.shared)
    return holder, find(spec, holder, column, findings)


def _selected(spec: TableSpec, sources: Sources, selection: Selection, findings: Findings) -> _Selected:
    table = sources.own.get(selection.name, sources.shared)
    if selection.excepting and selection.name in sources.own:
        # An entry of its own need not hold the columns that it leaves out.
        present = [column for column in selection.columns if not table.bare and matches(table, column.name)]
        selection = replace(selection, columns=tuple(present))
    return _Selected(selection, table, select(spec, table, selection, findings))


def _separate_roles(spec: TableSpec, chosen: dict[str, _Selected], findings: Findings) -> None:
    """Refuses a column with two roles. The adversary would move two copies of a column separately."""
    used: dict[Table, list[int]] = {}
    for part in chosen.values():
        used.setdefault(part.table, []).extend(part.positions)
    if all(len(set(positions)) == len(positions) for positions in used.values()):
        return  # there may be millions of columns
    owners: dict[tuple[Table, int], Selection] = {}
    for selection in (*filter(None, (spec.label, spec.weight)), *spec.random, *spec.given):
        part = chosen[selection.name]
        clashes = set()
        for position in part.positions:
            other = owners.get((part.table, position))
            if other is None:
                owners[part.table, position] = selection
            elif not (other in spec.given and selection in spec.given):
                name = part.table.names[position]
                role = "the label " if other is spec.label else "the weight " if other is spec.weight else ""
                use = f"both {role}`{other.name}` and part of" if other is not selection else "twice in"
                advice = leave_out(spec, selection).replace("{}", as_written(name))
                findings.fail(
                    "column-used-twice",
                    f"column {shown(name)} of {part.table.origin} is {use} `{selection.name}`",
                    selection.span,
                    advice if selection.excepting else "use each column once",
                )
                clashes.add(position)
        if clashes:
            chosen[selection.name] = replace(part, positions=[p for p in part.positions if p not in clashes])


def _numbers(spec: TableSpec, part: _Selected, findings: Findings) -> Matrix:
    advice = leave_out(spec, part.selection)
    values = read_numbers(part.table, part.positions, findings, advice, spec.options.fills_cells)
    if part.selection.excepting and not part.table.bare and not findings.full:
        looks = looks_of(part.table, part.positions, values)
        refuse_non_features(spec, part.table, part.selection, looks, findings)
    return values


def is_one_column(part: _Selected, findings: Findings) -> bool:
    if len(part.positions) > 1:
        findings.fail(
            "one-column",
            f"`{part.selection.name}` takes one column of {part.table.origin}, not {len(part.positions)}",
            part.selection.span,
        )
    return len(part.positions) == 1


def _label(part: _Selected, findings: Findings) -> Classes | None:
    if not is_one_column(part, findings):
        return None
    return to_classes(part.table, part.positions[0], findings, is_label=True)


def _weights(part: _Selected, findings: Findings) -> Floats | None:
    return row_weights(part.table, part.positions[0], findings) if is_one_column(part, findings) else None


def row_weights(table: Table, position: int, findings: Findings) -> Floats | None:
    """A column of weights, divided by their sum unless the table is only a part."""
    values = dense(read_numbers(table, [position], findings, "a weight is a number"))[:, 0]
    for row in np.flatnonzero(values < 0)[:3].tolist():
        place = table.place(position, row)
        findings.fail(
            "bad-weight", f"{place}: the weight {values[row]:g} is negative", help="weights are >= 0"
        )
    if findings.errors:
        return None
    if table.is_part:
        return values
    largest = float(values.max())
    scaled: Floats = values / (largest or 1)  # so that the sum cannot overflow
    judge_weights(table.place(position), largest, largest * float(scaled.sum()), findings)
    return scaled / float(scaled.sum()) if largest else None


def judge_weights(place: str, largest: float, total: float, findings: Findings) -> None:
    if not largest:
        findings.fail("bad-weight", f"{place}: every weight is zero")
    elif largest < 1 and abs(total - 1) > _ROUNDED_SHARES:
        findings.note(f"{place}: the weights add up to {total:g}, and were scaled to 1")


def join(blocks: Sequence[Matrix], count: int) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack([np.empty((count, 0)), *map(dense, blocks)])
    return csr_array(hstack([csr_array(block) for block in blocks], format="csr"))
