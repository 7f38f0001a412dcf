"""Converts a column to sorted classes."""

import math
import re
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import suggest
from drodsl.base.files import unprotect
from drodsl.base.phrases import shown
from drodsl.data.findings import Findings
from drodsl.data.numbers import is_blank
from drodsl.data.samples import Classes
from drodsl.data.spelling import read_number
from drodsl.data.strays import Key, Tally, check_strays
from drodsl.data.table import Table, fold, tidy

_MISSING = {"nan", "n/a", "#n/a", "null", "<na>", "?", "#value!", "#ref!", "#div/0!", "#name?", "#num!"}


def to_classes(table: Table, position: int, findings: Findings, *, is_label: bool) -> Classes | None:
    if (spellings := _spellings(table, position, findings)) is None:
        return None
    codes, distinct = spellings
    if is_label and len(distinct) > 10 * limits.LABEL_CLASSES:
        _refuse_continuous(table, position, len(distinct), findings)
        return None
    counts = np.bincount(codes)
    first_rows = np.empty(len(distinct), dtype=np.intp)
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    keyed = [_identify(cell, from_file=table.lines is not None) for cell in distinct]
    found: dict[Key, Tally] = {}
    complete = True
    for spelling in np.argsort(-counts, kind="stable"):  # the commonest spelling names the class
        (key, name), row = keyed[spelling], int(first_rows[spelling])
        if key is None:
            problem = "the cell is empty" if is_blank(name) else f"{shown(name)} marks a missing value"
            findings.fail(
                "empty-cell",
                f"{table.place(position, row)}: {problem}",
                help="give its class, or delete the row",
            )
            complete = False
            continue
        entry = found.setdefault(key, Tally(key, name, 0, row))
        entry.count += int(counts[spelling])
        entry.first_row = min(entry.first_row, row)
    ordered = sorted(found.values(), key=lambda entry: (isinstance(entry.key, str), entry.key))
    if is_label and _looks_continuous(ordered, table.count):
        _refuse_continuous(table, position, len(ordered), findings)
        return None
    check_strays(table, position, ordered, findings)
    if not complete:
        return None
    if is_label and len(ordered) == 1:
        findings.fail(
            "one-class",
            f"{table.place(position)}: every row has the class {shown(ordered[0].name)}",
            help="a label needs at least two classes",
        )
    rank = {entry.key: index for index, entry in enumerate(ordered)}
    ranks = np.array([rank[key] for key, _ in keyed if key is not None], dtype=np.intp)
    names = tuple(entry.name for entry in ordered)
    if isinstance(dtype := table.column(position).dtype, pd.CategoricalDtype) and dtype.ordered and is_label:
        own = [name for name in dtype.categories if name in names]
        if own != list(names):
            findings.note(f"{table.place(position)}: the classes are sorted, not in the categorical's order")
    return Classes(table.names[position], names, ranks[codes])


def to_known_classes(table: Table, position: int, names: tuple[object, ...], findings: Findings) -> Ints:
    """For each row of new data, its place among the classes that a model was fitted to."""
    known: dict[Key | None, int] = {fold(str(name)): code for code, name in enumerate(names)}
    known |= {_identify(name, from_file=False)[0]: code for code, name in enumerate(names)}
    if (spellings := _spellings(table, position, findings)) is None:
        return np.zeros(table.count, dtype=np.intp)
    codes, distinct = spellings
    places = np.zeros(len(distinct), dtype=np.intp)
    for spelling, cell in enumerate(distinct):
        key, name = _identify(cell, from_file=table.lines is not None)
        if (code := known.get(key, known.get(fold(str(name))))) is not None:
            places[spelling] = code
        elif not findings.full:
            place = table.place(position, int(np.argmax(codes == spelling)))
            if key is None:
                findings.fail(
                    "empty-cell", f"{place}: the class is missing", help="give it, or delete the row"
                )
            else:
                help = suggest(str(name), map(str, names), "classes")
                findings.fail("classes", f"{place}: the model was not fitted to {shown(name)}", help=help)
    return places[codes]


def _spellings(table: Table, position: int, findings: Findings) -> tuple[Ints, list[object]] | None:
    """Each row's index among the column's distinct cells, and the list of those cells."""
    try:
        codes, distinct = pd.factorize(table.column(position), use_na_sentinel=False)
    except TypeError:
        findings.fail("bad-class", f"{table.place(position)}: a class must be one word or number")
        return None
    return codes, distinct.tolist()


def _identify(cell: object, *, from_file: bool) -> tuple[Key | None, object]:
    """The key of a cell's class (None for a missing value), and the name to show for that class."""
    if is_blank(cell):
        return None, cell
    if isinstance(cell, np.generic) and cell.dtype.kind in "biufU":
        cell = cell.item()
    if isinstance(cell, int):
        return cell, cell
    if isinstance(cell, Real | Decimal):
        return (float(cell) if math.isfinite(cell) else None), cell
    if not isinstance(cell, str):
        return fold(str(cell)), cell
    text = unprotect(tidy(cell)) if from_file else tidy(cell)
    reading = read_number(text)
    if reading is None or not math.isfinite(reading.value):
        return (None if fold(text) in _MISSING else fold(text)), text
    key: Key = int(reading.value) if reading.value.is_integer() else reading.value
    if re.fullmatch(r"[+-]?[0-9]{1,300}", text):
        key = int(text)  # long codes have more digits than a float
    styled = re.match(r"0\d|\(|.*-$", text)  # such as 007, which the user will want back
    return key, key if from_file and not styled else text


def _looks_continuous(classes: list[Tally], rows: int) -> bool:
    count = len(classes)
    numbers = [entry.key for entry in classes if not isinstance(entry.key, str)]
    if any(number % 1 for number in numbers) and (count > 12 or count > max(2, rows / 2)):
        return True
    return count > limits.LABEL_CLASSES or count > max(20, rows / (4 if numbers else 2))


def _refuse_continuous(table: Table, position: int, count: int, findings: Findings) -> None:
    findings.fail(
        "too-many-classes",
        f"{table.place(position)}: {count:,} different values in {table.count:,} rows "
        "look continuous, not like classes",
        help=f"a label has few classes ({limits.LABEL_CLASSES:,} at most); "
        "declare a measured response with `given` or `random`",
    )
