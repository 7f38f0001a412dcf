"""Converts a column to sorted classes."""

import math
import re
from collections.abc import Hashable
from decimal import Decimal
from difflib import get_close_matches
from numbers import Real

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import suggest
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted, fold, shown, tidy
from drodsl.data.findings import Findings
from drodsl.data.samples import Classes
from drodsl.data.spelling import read_number
from drodsl.data.table import Table, advise, as_text, distinct_cells, is_blank, is_missing

Key = int | float | str  # equal for all spellings of a class

_RARE = 0.2  # a class is rare at this share of the count of the second commonest
_NOTED = 5
_COMPARED = 100


def to_classes(table: Table, position: int, findings: Findings, *, is_label: bool) -> Classes | None:
    codes, distinct = distinct_cells(column := table.column(position))
    if is_label and len(distinct) > 10 * limits.LABEL_CLASSES:
        _refuse_continuous(table, position, len(distinct), findings)
        return None
    if (keyed := _keyed(table, position, codes, distinct, findings)) is None:
        return None
    # The commonest spelling names the class.
    found = dict(
        keyed[spelling]
        for spelling in np.argsort(-np.bincount(codes, table.repeats), kind="stable")[::-1].tolist()
    )
    keys = sorted(found, key=lambda key: (isinstance(key, str), key))
    if is_label and _looks_continuous(keys, table.total_count):
        _refuse_continuous(table, position, len(keys), findings)
        return None
    rank, names = {key: index for index, key in enumerate(keys)}, tuple(found[key] for key in keys)
    classes = Classes(table.names[position], names, np.array([rank[key] for key, _ in keyed], np.intp)[codes])
    if is_label and len(names) == 1:
        message = f"{table.place(position)}: every row has the class {shown(names[0])}"
        findings.fail("one-class", message, help="a label needs at least two classes")
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered and is_label:
        own = [name for name in column.dtype.categories if name in names]
        if own != list(names):
            findings.note(f"{table.place(position)}: the classes are sorted, not in the categorical's order")
    _note_rare(table, position, classes, findings)
    return classes


def to_known_classes(table: Table, position: int, names: tuple[object, ...], findings: Findings) -> Ints:
    """For each row of new data, its place among the classes that a model was fitted to."""
    known: dict[Key | None, int] = {fold(str(name)): code for code, name in enumerate(names)}
    known |= {identify(name, from_file=False)[0]: code for code, name in enumerate(names)}
    codes, distinct = distinct_cells(table.column(position))
    places = np.zeros(len(distinct), dtype=np.intp)
    for spelling, (key, name) in enumerate(_keyed(table, position, codes, distinct, findings) or ()):
        if (code := known.get(key, known.get(fold(str(name))))) is not None:
            places[spelling] = code
        elif not findings.full:
            place = table.place(position, int(np.argmax(codes == spelling)))
            help = suggest(str(name), map(str, names), "classes")
            findings.fail("classes", f"{place}: the model was not fitted to {shown(name)}", help=help)
    return places[codes]


def _keyed(
    table: Table, position: int, codes: Ints, distinct: list[object], findings: Findings
) -> list[tuple[Key, object]] | None:
    """The key and the name of each distinct cell, or None if one of them is no class."""
    if not all(issubclass(kind, Hashable) for kind in set(map(type, distinct))):
        findings.fail("bad-class", f"{table.place(position)}: a class must be one word or number")
        return None
    keyed = []
    for spelling, cell in enumerate(distinct):
        key, name = identify(cell, from_file=table.lines is not None)
        if key is not None:
            keyed.append((key, name))
        elif not findings.full:
            place = table.place(position, int(np.argmax(codes == spelling)))
            problem = "the cell is empty" if is_blank(name) else f"{shown(name)} marks a missing value"
            findings.fail(
                "empty-cell", f"{place}: {problem}", help=f"give its class, or {advise('fill = drop')}"
            )
    return keyed if len(keyed) == len(distinct) else None


def _note_rare(table: Table, position: int, classes: Classes, findings: Findings) -> None:
    """A rare class may be a slip of the pen, but only the user can know."""
    if len(classes.names) < 3:
        return
    counts = np.bincount(classes.codes, table.repeats)
    order = np.argsort(-counts, kind="stable")
    if counts[order[1]] == 1 or counts[order[-1]] > max(1, _RARE * counts[order[1]]):
        return
    is_rare = counts[order] <= max(1, _RARE * counts[order[1]])
    common = [str(classes.names[code]) for code in order[~is_rare][:_COMPARED]]
    for code in order[is_rare][::-1][:_NOTED]:
        name, place = classes.names[code], table.place(position, int(np.argmax(classes.codes == code)))
        note = f"{place}: the class {shown(name)} ({counted(int(counts[code]), 'row')}) is rare, and was kept"
        near = get_close_matches(str(name)[:100], common, n=1)
        findings.note(f"{note} apart from {shown(near[0])}" if near else f"{note} as a class of its own")


def identify(cell: object, *, from_file: bool) -> tuple[Key | None, object]:
    """The key of a cell's class (None for a missing value), and the name to show for that class."""
    if type(cell) is int:
        return cell, cell
    if is_blank(cell):
        return None, cell
    if isinstance(cell, np.generic) and cell.dtype.kind in "biufU":
        cell = cell.item()
    if isinstance(cell, int):
        return cell, cell
    if isinstance(cell, Real | Decimal):
        return (float(cell) if math.isfinite(cell) else None), cell
    if not isinstance(cell, str):
        return fold(as_text(cell)), cell
    text = unprotect(tidy(cell)) if from_file else tidy(cell)
    reading = read_number(text)
    if reading is None or reading.unit or not math.isfinite(reading.value):
        return (None if is_missing(text, is_name=True) else fold(text)), text
    key: Key = int(reading.value) if reading.value.is_integer() else reading.value
    if re.fullmatch(r"[+-]?[0-9]{1,300}", text):
        key = int(text)  # long codes have more digits than a float
    styled = re.match(r"0\d|\(|.*-$|\d+[eE]\d+$", text)  # such as 007 or 2E5, which the user will want back
    return key, key if from_file and not styled else text


def _looks_continuous(keys: list[Key], rows: int) -> bool:
    count, numbers = len(keys), [key for key in keys if not isinstance(key, str)]
    if any(number % 1 for number in numbers) and (count > 12 or count > max(2, rows / 2)):
        return True
    return count > limits.LABEL_CLASSES or count > max(20, rows / (4 if numbers else 2))


def _refuse_continuous(table: Table, position: int, count: int, findings: Findings) -> None:
    findings.fail(
        "too-many-classes",
        f"{table.place(position)}: {count:,} different values in {table.total_count:,} rows "
        "look continuous, not like classes",
        help=f"a label has few classes ({limits.LABEL_CLASSES:,} at most); "
        "declare a measured response with `given` or `random`",
    )
