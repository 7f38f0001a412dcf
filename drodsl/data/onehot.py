"""Columns of categories as indicators, one for each category of each column."""

from collections.abc import Mapping, Sequence

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.phrases import counted, first_few, fold, shown
from drodsl.data.classes import identify
from drodsl.data.findings import Findings
from drodsl.data.samples import Level
from drodsl.data.table import Table, advise, as_text, as_written, distinct_cells
from drodsl.ir.tables import Selection

_EMPTY = -1  # in place of a category's number
_PUNCTUATION = " .,;:!*'\""
_IDENTIFIER_ROWS = 12  # fewer rows may all differ by chance


def read_onehot(
    table: Table, positions: Sequence[int], selection: Selection, findings: Findings
) -> tuple[tuple[Level, ...], Floats]:
    """The categories of training rows, sorted within each column, and their indicators."""
    levels: list[Level] = []
    entries = []
    for position in positions:
        if (own := entries_of(table, position, levels, selection, findings)) is None:
            return (), np.zeros((table.count, 0))
        entries.append(own)
    return tuple(levels), indicators(entries, table.count, len(levels))


def entries_of(
    table: Table, position: int, levels: list[Level], selection: Selection, findings: Findings
) -> Ints | None:
    """Adds a column's categories to `levels`, and returns each row's place among those."""
    codes, cells = distinct_cells(table.column(position))
    if _is_too_many(table, position, len(cells), len(levels), selection, findings):
        return None
    keyed = _keyed(table, position, codes, cells, findings)
    # The commonest spelling names the category.
    names = dict(keyed[k] for k in np.argsort(-np.bincount(codes, table.repeats), kind="stable")[::-1])
    keys = sorted(names.keys() - {None}, key=lambda key: (isinstance(key, str), key))
    numbers = {key: len(levels) + k for k, key in enumerate(keys)}
    levels += [Level(table.names[position], names[key]) for key in keys]
    entries: Ints = np.array([numbers.get(key, _EMPTY) for key, _ in keyed])[codes]
    _note_slips(table, position, levels, entries, findings)
    return entries


def read_known(
    table: Table, positions: Mapping[str, int], levels: Sequence[Level], findings: Findings
) -> Floats:
    """The indicators of the trained categories in new rows. `positions` has the columns that are needed."""
    if (cells := table.count * len(levels)) > limits.ONEHOT_CELLS:
        message = f"{table.origin} has {cells:,} indicators in all, and the limit is {limits.ONEHOT_CELLS:,}"
        findings.fail("limit", message, help="pass the rows in several parts")
        findings.raise_errors()
    entries = []
    for column, position in positions.items():
        own = {level.category: k for k, level in enumerate(levels) if level.column == column}
        known: dict[object, int] = {fold(name): k for name, k in own.items()}
        known |= {identify(name, from_file=False)[0]: k for name, k in own.items()}
        codes, distinct = distinct_cells(table.column(position))
        keyed = _keyed(table, position, codes, distinct, findings)
        numbers = np.array([known.get(key, known.get(fold(name), _EMPTY)) for key, name in keyed])
        is_unseen = (numbers == _EMPTY) & [key is not None for key, _ in keyed]
        if is_unseen.any():
            names = first_few(list(dict.fromkeys(shown(keyed[k][1]) for k in np.flatnonzero(is_unseen))))
            findings.note(
                f"{table.place(position)}: the model was not fitted to {names}, "
                f"so the column's entries are all 0 in {_how_many(table, is_unseen[codes])}"
            )
        entries.append(numbers[codes])
    return indicators(entries, table.count, len(levels))


def _is_too_many(
    table: Table, position: int, count: int, earlier: int, selection: Selection, findings: Findings
) -> bool:
    """Refuses a column before any work is done on its `count` different cells."""
    place, total, name = table.place(position), earlier + count, as_written(table.names[position])
    help = f"leave {name} out of `{selection.name}`, or merge its rare categories"
    if selection.excepting and count == table.total_count >= _IDENTIFIER_ROWS:
        message = f"{place} differs in every row, like an identifier, and would become part of "
        help = f"add {name} after `except`; to use it, list the columns by name"
        findings.fail("not-a-feature", f"{message}`{selection.name}`", selection.span, help)
    elif total > limits.ONEHOT_ENTRIES:
        message = f"{place} has {count:,} different values, and the limit is {limits.ONEHOT_ENTRIES:,}"
        findings.fail("limit", f"{message} for all the columns of `{selection.name}`", selection.span, help)
    elif total * table.count > limits.ONEHOT_CELLS and table.repeats is None:
        message = f"{place} brings `{selection.name}` to {total:,} entries in each of {table.count:,} rows"
        findings.fail("limit", f"{message}, and the limit is {limits.ONEHOT_CELLS:,}", selection.span, help)
    else:
        return False
    return True


def _keyed(
    table: Table, position: int, codes: Ints, cells: list[object], findings: Findings
) -> list[tuple[object, str]]:
    """The key and the name of each distinct cell. An empty one has the key None."""
    keyed: list[tuple[object, str]] = []
    for cell in cells:
        key, name = identify(cell, from_file=table.lines is not None)
        # One gap turns a column of whole numbers into floats.
        keyed.append((key, as_text(int(name) if isinstance(name, float) and name.is_integer() else name)))
    if (is_empty := np.array([key is None for key, _ in keyed])[codes]).any():
        if table.options.fills_cells:
            rows = _how_many(table, is_empty)
            findings.note(f"{table.place(position)}: the column's entries are all 0 in {rows} with no value")
        else:
            help = f"give its category, or {advise('fill = drop')}; with any other `fill` it is all zeros"
            place = table.place(position, int(is_empty.argmax()))
            findings.fail("empty-cell", f"{place}: the value is missing", help=help)
    return keyed


def _how_many(table: Table, rows: Bools) -> str:
    if table.is_part:
        return "some rows"
    return counted(int(rows.sum() if table.repeats is None else table.repeats[rows].sum()), "row")


def _note_slips(
    table: Table, position: int, levels: Sequence[Level], entries: Ints, findings: Findings
) -> None:
    """Categories that differ only in their punctuation, as `basic` and `basic.` do, may be meant as one."""
    seen: dict[str, str] = {}
    for number in np.unique(entries[entries != _EMPTY]):
        name = levels[number].category
        other = seen.setdefault(fold(name).strip(_PUNCTUATION), name)
        if other != name:
            place = table.place(position, int(np.argmax(entries == number)))
            findings.note(f"{place}: the category {shown(name)} was kept apart from {shown(other)}")
            return


def indicators(entries: Sequence[Ints], count: int, width: int) -> Floats:
    values = np.zeros((count, width), order="F")
    for numbers in entries:
        rows = np.flatnonzero(numbers != _EMPTY)
        values[rows, numbers[rows]] = 1
    return values
