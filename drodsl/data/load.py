"""The samples that a model takes from a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack

from drodsl.base.arrays import Floats, Matrix, dense
from drodsl.base.phrases import shown
from drodsl.data.classes import to_classes
from drodsl.data.findings import Findings
from drodsl.data.listing import load_components
from drodsl.data.numbers import to_numbers
from drodsl.data.samples import Classes, Samples
from drodsl.data.selection import find, leave_out, matches, refuse_non_features, select, selections
from drodsl.data.sources import Sources, open_source
from drodsl.data.table import Table, as_written
from drodsl.ir.tables import Selection, TableFacts, TableSpec


@dataclass(frozen=True)
class _Selected:
    selection: Selection
    table: Table
    positions: list[int]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.names[position] for position in self.positions)


def load_samples(spec: TableSpec, source: object) -> Samples:
    """Read a path, DataFrame, array, sparse matrix or mapping. A DroError lists all that is wrong."""
    if spec.listing:
        return load_components(spec, spec.listing, source)
    sources = open_source(spec, source)
    table, findings = sources.shared, Findings()
    for note in table.notes:
        findings.note(note)
    chosen = {selection.name: _selected(spec, sources, selection, findings) for selection in selections(spec)}
    _separate_roles(spec, chosen, findings)

    random = [_numbers(spec, chosen[selection.name], findings) for selection in spec.random]
    given = [dense(_numbers(spec, chosen[selection.name], findings)) for selection in spec.given]
    label = _label(chosen[spec.label.name], findings) if spec.label else None
    weights = _weights(spec, chosen[spec.weight.name], findings) if spec.weight else None
    categories = {}
    for column in spec.categories:
        holder = next((own for own in (table, *sources.own.values()) if matches(own, column.name)), table)
        position = find(spec, holder, column, findings)
        if position is not None and (classes := to_classes(holder, position, findings, is_label=False)):
            categories[column.name] = classes
    findings.raise_errors()

    columns = {selection.name: chosen[selection.name].names for selection in (*spec.random, *spec.given)}
    ranges = {
        selection.name: (float(values.min()), float(values.max()))
        for selection, values in zip(spec.given, given, strict=True)
    }
    return Samples(
        origin=table.origin,
        random=join(random, table.count),
        random_columns=tuple(name for selection in spec.random for name in columns[selection.name]),
        given=dense(join(given, table.count)),
        given_columns=tuple(name for selection in spec.given for name in columns[selection.name]),
        label=label,
        categories=categories,
        weights=np.full(table.count, 1 / table.count) if weights is None else weights,
        lines=table.lines,
        facts=TableFacts(columns, ranges, tuple(map(str, label.names)) if label else ()),
        notes=tuple(dict.fromkeys(findings.notes)),
    )


def _selected(spec: TableSpec, sources: Sources, selection: Selection, findings: Findings) -> _Selected:
    table = sources.own.get(selection.name, sources.shared)
    if selection.excepting and selection.name in sources.own:
        # An entry of its own need not hold the columns that it leaves out.
        present = [column for column in selection.columns if not table.bare and matches(table, column.name)]
        selection = replace(selection, columns=tuple(present))
    return _Selected(selection, table, select(spec, table, selection, findings))


def _separate_roles(spec: TableSpec, chosen: dict[str, _Selected], findings: Findings) -> None:
    """Refuses a column with two roles. The adversary would move two copies of a column separately."""
    if len(chosen) == 1 and all(part.selection.excepting for part in chosen.values()):
        return  # nothing can clash, and there may be millions of columns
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
    values = to_numbers(part.table, part.positions, findings, leave_out(spec, part.selection))
    if part.selection.excepting and not part.table.bare and not findings.full:
        refuse_non_features(spec, part.table, part.selection, part.positions, values, findings)
    return values


def _is_one_column(part: _Selected, findings: Findings) -> bool:
    if len(part.positions) > 1:
        findings.fail(
            "one-column",
            f"`{part.selection.name}` takes one column of {part.table.origin}, not {len(part.positions)}",
            part.selection.span,
        )
    return len(part.positions) == 1


def _label(part: _Selected, findings: Findings) -> Classes | None:
    if not _is_one_column(part, findings):
        return None
    return to_classes(part.table, part.positions[0], findings, is_label=True)


def _weights(spec: TableSpec, part: _Selected, findings: Findings) -> Floats | None:
    if not _is_one_column(part, findings):
        return None
    return row_weights(dense(_numbers(spec, part, findings))[:, 0], part.table, part.positions[0], findings)


def row_weights(values: Floats, table: Table, position: int, findings: Findings) -> Floats | None:
    for row in np.flatnonzero(values < 0)[:3].tolist():
        place = table.place(position, row)
        findings.fail(
            "bad-weight", f"{place}: the weight {values[row]:g} is negative", help="weights are >= 0"
        )
    if not values.any():
        findings.fail("bad-weight", f"{table.place(position)}: every weight is zero")
    if findings.errors:
        return None
    scaled: Floats = values / values.max()  # so that the sum cannot overflow
    return scaled / float(scaled.sum())


def join(blocks: Sequence[Matrix], count: int) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack([np.empty((count, 0)), *map(dense, blocks)])
    return csr_array(hstack([csr_array(block) for block in blocks], format="csr"))
