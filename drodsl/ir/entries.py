"""Numbers by key, as a table or a Series gives them, and their lookup for the members of sets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import Diagnostic, DroError, Span, error, suggest
from drodsl.base.phrases import counted, first_few, printable, shown
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.members import Keys


@dataclass(frozen=True, eq=False)
class Entries:
    """Rows of keys, each with a number. A set's entries have only keys, and a plain column only numbers."""

    origin: str
    keys: tuple[Keys, ...]
    values: Floats | None = None  # nan for an empty cell
    lines: Ints | None = None  # of each row in its file
    # For a wide table: what is wrong with a column, by the code of its header. It counts only if it is used.
    faults: Mapping[int, tuple[Diagnostic, ...]] = field(default_factory=dict)
    # For a plain column or matrix: the names that the table has for its rows, if any, and for its columns.
    names: tuple[tuple[str, ...], ...] = ()

    def text(self, row: int) -> str:
        return ", ".join(keys.text(row) for keys in self.keys)

    def place(self, row: int) -> str:
        return self.origin + ("" if self.lines is None else f", line {self.lines[row]}")


def looked_up(
    entries: Entries,
    sets: Sequence[IndexSet],
    default: float | None,
    name: str,
    span: Span,
    noun: str = "value",
) -> tuple[Floats, list[str]]:
    """The array over those sets, and a message if rows were left out. `noun` is what messages call a row."""
    assert entries.values is not None
    is_own_table = len(sets) == 1 and all(map(Keys.is_same, sets[0].keys, entries.keys))
    if is_own_table and not entries.faults and not np.isnan(entries.values).any():
        return entries.values.copy(), []
    shape, positions, start = [int(each.length) for each in sets], [], 0
    for each in sets:
        positions.append(each.find(entries.keys[start : start + len(each.columns)]))
        start += len(each.columns)
    is_known = np.logical_and.reduce([found >= 0 for found in positions])
    rows = np.flatnonzero(is_known)
    flat = np.ravel_multi_index([found[rows] for found in positions], shape)
    if used := entries.faults and entries.faults.keys() & set(entries.keys[-1].codes[rows].tolist()):
        raise DroError(*entries.faults[min(used)])
    source = np.full(math.prod(shape), -1)
    source[flat[::-1]] = rows[::-1]
    if (repeats := np.flatnonzero(source[flat] != rows)).size:
        raise _repeated(entries, int(source[flat[repeats[0]]]), int(rows[repeats[0]]), name, span)
    values = np.append(entries.values, np.nan)[source]
    strays = np.flatnonzero(~is_known & ~np.isnan(entries.values))
    if (gaps := np.flatnonzero(np.isnan(values))).size:
        if default is None:
            raise _missing(entries, sets, gaps, int(source[gaps[0]]), strays, name, span, noun)
        values[gaps] = default
    return values.reshape(shape), _left_out(entries, sets, positions, strays, name, noun)


def _repeated(entries: Entries, first: int, second: int, name: str, span: Span) -> DroError:
    earlier = "" if entries.lines is None else f", here and on line {entries.lines[first]}"
    message = f"{entries.place(second)}: the key {shown(entries.text(second))} occurs twice{earlier}"
    help = "keep one row for each key, or index it by one more set"
    return error("duplicate-key", message, span, f"`{name}` takes one value for each key", help)


def _missing(
    entries: Entries,
    sets: Sequence[IndexSet],
    gaps: Ints,
    row: int,
    strays: Ints,
    name: str,
    span: Span,
    noun: str,
) -> DroError:
    at = np.unravel_index(gaps[0], [int(each.length) for each in sets])
    key = ", ".join(each.text(int(k)) for each, k in zip(sets, at, strict=True))
    columns = ", ".join(column for each in sets for column in each.columns)
    message = f"{entries.place(row)}: the cell is empty" if row >= 0 else f"{entries.origin} has no {noun}"
    message += f" for the key {shown(key)} ({columns})"
    message += f", nor for {counted(len(gaps) - 1, 'other')}" * (len(gaps) > 1)
    help = "add it, or say what such keys get, as in `default 0`"
    wanted = [place.take(np.array([k])) for each, k in zip(sets, at, strict=True) for place in each.keys]
    for own, known in zip(wanted, entries.keys, strict=True):  # the set itself may have the misspelling
        is_new = known.members.keys.dtype == object and known.members.find(own)[0] < 0
        guess = suggest(own.text(0), known.members.texts[:20_000]) if is_new and own.members.origin else ""
        if guess.startswith("did you mean"):
            help = f"{shown(own.text(0))} comes from {own.members.place(int(own.codes[0]))}; {guess}"
    others = {entries.text(stray): stray for stray in strays[:2000].tolist()}
    if (guess := suggest(key, others)).startswith("did you mean"):
        stray = others[guess.removeprefix("did you mean `")[:-2]]
        help = f"{entries.place(stray)} has {shown(entries.text(stray))}: is one of them misspelt?"
    return error("missing-key", message, span, f"`{name}` needs a value for each key", help)


def _left_out(
    entries: Entries, sets: Sequence[IndexSet], positions: Sequence[Ints], strays: Ints, name: str, noun: str
) -> list[str]:
    notes, start = [], 0
    for each, found in zip(sets, positions, strict=True):
        keys, start = entries.keys[start : start + len(each.columns)], start + len(each.columns)
        outside = strays[found[strays] < 0]
        if each.parent is not None and outside.size:  # a subset leaves members out on purpose
            outside = outside[each.root.find([place.take(outside) for place in keys]) < 0]
        if outside.size:
            texts = {", ".join(place.text(row) for place in keys): None for row in outside[:1000].tolist()}
            listed = first_few(list(map(shown, texts)), 5)
            note = f"{entries.origin}: `{name}` leaves out {counted(outside.size, noun)}"
            note += f" with keys that are not in `{each.name}`: {listed}"
            notes.append(printable(note + _guess(entries, each, keys, int(outside[0]))))
    return notes


def _guess(entries: Entries, among: IndexSet, keys: Sequence[Keys], row: int) -> str:
    """The nearest spelling for a row that is left out, since a `default` may have taken its place."""
    for own, wanted in zip(among.keys, keys, strict=True):
        if own.members.keys.dtype == object and own.members.find(wanted)[row] < 0:
            guess = suggest(wanted.text(row), own.members.texts[:20_000])
            line = "" if entries.lines is None else f" on line {entries.lines[row]}"
            return f"; for {shown(wanted.text(row))}{line}, {guess}" * guess.startswith("did you mean")
    return ""
