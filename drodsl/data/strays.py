"""Finds classes that look like data errors: a misspelt class, a missing value, or a repeated header."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from drodsl.base.phrases import counted, shown
from drodsl.data.findings import Findings
from drodsl.data.table import Table, fold

_MISSING_IF_RARE = {"na", "none", "-", "--", "."}
_SYNONYMS = ({"yes", "y", "true", "t", 1}, {"no", "n", "false", "f", 0})
_RARE = 0.2  # a class is rare at this share of the count of the class that it is compared with
_COMPARED_CLASSES = 100

Key = int | float | str


@dataclass
class Tally:
    """One class of a column."""

    key: Key  # equal for all spellings of the class
    name: object
    count: int
    first_row: int


def check_strays(table: Table, position: int, classes: list[Tally], findings: Findings) -> None:
    """Reports an error for a class that is probably a mistake, and a note for one that only might be."""
    if len(classes) < 3:
        return
    by_count = sorted(classes, key=lambda entry: -entry.count)
    notes = []
    for index, entry in enumerate(by_count[1:], 1):
        if findings.full:
            return
        commoner = by_count[:index] if len(classes) <= _COMPARED_CLASSES else by_count[:2]
        similar = next((other for other in commoner if _resembles(entry.key, other.key, classes)), None)
        rare = index > 1 and entry.count <= _RARE * by_count[1].count
        where = f"{table.place(position, entry.first_row)}: the class {shown(entry.name)}"
        where += f" ({counted(entry.count, 'row')})"
        if similar and _is_misspelling(entry, similar, len(classes)):
            problem = f"looks like another spelling of {shown(similar.name)}"
        elif rare and entry.key in _MISSING_IF_RARE:
            problem = "looks like a missing value"
        elif rare and index == 2 and _differs_in_type(entry, commoner):
            problem = f"does not fit among {shown(commoner[0].name)} and {shown(commoner[1].name)}"
        elif rare and entry.key == fold(table.names[position]):
            problem = "repeats the header"
        else:
            if similar:
                notes.append(f"{where} resembles {shown(similar.name)}, and was kept apart from it")
            elif rare or (index > 1 and entry.count == 1):
                notes.append(f"{where} is rare, and was kept as a class of its own")
            continue
        findings.fail(
            "stray-class",
            f"{where} {problem}",
            help="correct it; if it is a class of its own, give it a name that is clearly one",
        )
    for note in notes[:5]:
        findings.note(note)


def _is_misspelling(entry: Tally, similar: Tally, classes: int) -> bool:
    """Among many classes, similar names such as Austria and Australia are to be expected."""
    rare = entry.count <= _RARE * similar.count and (classes <= 5 or entry.count <= 3)
    return rare or _same_word(entry.key, similar.key)


def _differs_in_type(entry: Tally, others: list[Tally]) -> bool:
    return all(isinstance(other.key, str) != isinstance(entry.key, str) for other in others)


def _same_word(first: Key, second: Key) -> bool:
    if any(first in words and second in words for words in _SYNONYMS):
        return True
    joints = r"(?<=[^\W\d_])[-_ .]+(?=[^\W\d_])|\.$"
    return re.sub(joints, "", str(first)) == re.sub(joints, "", str(second))


def _resembles(first: Key, second: Key, classes: list[Tally]) -> bool:
    if any(first in words and second in words for words in _SYNONYMS):
        # Among other letters, `t` and `y` are letters.
        return len(classes) <= 6 and sum(not any(c.key in w for w in _SYNONYMS) for c in classes) <= 1
    if not isinstance(first, str) or not isinstance(second, str):
        return False
    if _same_word(first, second):
        return True
    short, long = sorted((first[:60], second[:60]), key=len)
    # Series such as `class 1`, `type b`, `stage ii` and `aa+` differ in a code, not in spelling.
    series = r"\d+|(?<![^\W_])(?:[a-z]|[ivx]+|([a-z])\1+)(?![^\W_])|[+-]$"
    if re.sub(series, "", short) == re.sub(series, "", long):
        return False
    if long.endswith(short) and len(long) > len(short) + 1:  # `normal` and `abnormal`
        return False
    if len(short) < 3:
        return len(classes) == 3 and (long.startswith(short) or sorted(short) == sorted(long))
    return short in long or sorted(short) == sorted(long) or SequenceMatcher(None, short, long).ratio() >= 0.8
