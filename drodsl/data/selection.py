"""Matching the columns that a model names to those of a table."""

import re
from collections.abc import Mapping, Sequence
from itertools import filterfalse, pairwise
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Bools, Floats, Matrix, dense
from drodsl.base.diagnostics import suggest
from drodsl.base.phrases import fold, shown
from drodsl.data.body import advice_on_separator
from drodsl.data.findings import Findings
from drodsl.data.table import UNNAMED, Table, as_written, is_unnamed, joined
from drodsl.ir.tables import Column, Selection, TableSpec

_SUSPECT_NAME = re.compile(
    r"(?P<identifier>(?:.*[ _.-])?id|index|idx|row|row[ _.]?(?:no|num|number|names?)|no\.?|nr\.?|#|level_0)"
    r"|(?P<date>(?:.*[ _.-])?(?:date|datum)(?:[ _.-].*)?)"
)
_ODD_LINE = re.compile(f"^(?:{_SUSPECT_NAME.pattern}|{UNNAMED})$", re.MULTILINE)
_COUNTER_ROWS = 12  # fewer rows may count up by chance
_FIRST_YEAR = 1800


def selections(spec: TableSpec) -> list[Selection]:
    return [*spec.random, *spec.given, *filter(None, (spec.label, spec.weight))]


def named_columns(spec: TableSpec) -> list[Column]:
    read = (column for _, selection in spec.reads for column in selection.columns)
    others = (*spec.categories, *(spec.listing.numbers if spec.listing else ()), *spec.key_columns, *read)
    return [*(column for selection in selections(spec) for column in selection.columns), *others]


def matches(table: Table, name: str) -> list[int]:
    if table.bare:
        number = re.fullmatch(r"x?(0|[1-9][0-9]{0,9})", fold(name))
        return [int(number[1])] if number and int(number[1]) < len(table.names) else []
    found = table.positions.get(fold(name), [])
    for ignored in ("", "#"):  # `sepal length` for sepal_length, and failing that NumPy's `# a` for a
        found = found or [
            p for p, own in enumerate(table.names) if joined(own.lstrip(ignored)) == joined(name)
        ]
    return [position for position in found if table.names[position] == name] or found


def find(spec: TableSpec, table: Table, column: Column, findings: Findings) -> int | None:
    found = matches(table, column.name)
    if len(found) == 1:
        return found[0]
    if found:
        _refuse_duplicates(table, found, findings)
        return None
    if table.bare:
        entries = ", ".join(f'"{selection.name}": ...' for selection in selections(spec))
        advice = f"its columns are x0 to x{len(table.names) - 1}; pass a DataFrame, or a dict {{{entries}}}"
    elif not findings.full:
        advice = suggest(column.name, table.names, "columns") + advice_on_separator(table)
    else:
        return None
    findings.fail("unknown-column", f"{table.origin} has no column {shown(column.name)}", column.span, advice)
    return None


def _refuse_duplicates(table: Table, found: Sequence[int], findings: Findings) -> None:
    findings.fail(
        "duplicate-column",
        f"{table.origin}: columns {found[0] + 1} and {found[1] + 1} are both named "
        f"{shown(table.names[found[0]])}",
        help="rename one of them, or delete it",
    )


def select(spec: TableSpec, table: Table, selection: Selection, findings: Findings) -> list[int]:
    """The positions of the selected columns, or none if a name after `except` is unknown."""
    if not selection.excepting:
        found = [find(spec, table, column, findings) for column in selection.columns]
        return [position for position in found if position is not None]
    left_out = {position for column in selection.columns for position in matches(table, column.name)}
    unknown = [column for column in selection.columns if not matches(table, column.name)]
    for column in unknown:
        find(spec, table, column, findings)
    if unknown:
        return []
    positions = list(filterfalse(left_out.__contains__, range(len(table.names))))
    if not positions:
        findings.fail(
            "no-columns", f"no column of {table.origin} is left for `{selection.name}`", selection.span
        )
    if not table.bare and len(table.positions) < len(table.names):
        for alike in table.positions.values():
            if len(taken := [position for position in alike if position not in left_out]) > 1:
                _refuse_duplicates(table, taken, findings)
    return positions


def leave_out(spec: TableSpec, selection: Selection) -> str:
    """Advice on omitting a column, with {} for its name."""
    if not selection.excepting:
        return f"convert it to numbers, or leave {{}} out of `{selection.name}`"
    names = ", ".join([*(as_written(column.name) for column in selection.columns), "{}"])
    return f"to leave it out, write {spec.name}[except {names}]"


class Look(NamedTuple):
    """What tells a column of numbers from row numbers, identifiers and dates."""

    first: float
    last: float
    least: float
    largest: float
    rows: int
    is_whole: bool
    are_dates: bool
    rises_by_one: bool
    is_distinct: bool

    @staticmethod
    def joined(parts: "Sequence[Look]") -> "Look":
        """Whole numbers that differ within each part are taken to differ in all, if their range has room."""
        least, largest = min(each.least for each in parts), max(each.largest for each in parts)
        rows = sum(each.rows for each in parts)
        return Look(
            parts[0].first,
            parts[-1].last,
            least,
            largest,
            rows,
            all(each.is_whole for each in parts),
            all(each.are_dates for each in parts),
            all(each.rises_by_one for each in parts)
            and all(b.first - a.last == 1 for a, b in pairwise(parts)),
            all(each.is_distinct for each in parts) and largest - least >= rows - 1,
        )


def looks_of(table: Table, positions: Sequence[int], values: Matrix) -> dict[int, Look]:
    """How each column that may be no feature looks, by its position."""
    first, last = dense(values[[0, -1]])
    with np.errstate(all="ignore"):
        counts = last - first == table.count - 1
    if not table.is_part:
        counts &= ((first == 0) | (first == 1)) & (table.count >= _COUNTER_ROWS)
    is_odd = counts | _are_dates(first)
    # One search of all the names, since there may be many thousands.
    has_odd_name = _ODD_LINE.search(_in_words("\n".join(map(table.names.__getitem__, positions))))
    looks = {}
    for target in range(len(positions)) if has_odd_name else np.flatnonzero(is_odd).tolist():
        name = table.names[position := positions[target]]
        suspect = _SUSPECT_NAME.fullmatch(_in_words(name))
        if not (is_odd[target] or suspect or is_unnamed(name)):
            continue
        column = dense(values[:, [target]])[:, 0]
        if not np.isfinite(column).all():
            continue  # it has its own error
        whole = bool((column % 1 == 0).all())
        looks[position] = Look(
            column[0],
            column[-1],
            column.min(),
            column.max(),
            len(column),
            whole,
            bool(_are_dates(column).all()),
            bool((np.diff(column) == 1).all()),
            bool(suspect) and whole and len(np.unique(column)) == len(column),
        )
    return looks


def refuse_non_features(
    spec: TableSpec, table: Table, selection: Selection, looks: Mapping[int, Look], findings: Findings
) -> None:
    """Refuses row numbers, identifiers and numeric dates that a selection picks up without naming them."""
    for position, look in looks.items():
        suspect = _SUSPECT_NAME.fullmatch(_in_words(name := table.names[position]))
        if is_unnamed(name):
            problem = "has no name, like an index that was saved with the table"
        elif (suspect and suspect["date"]) or (look.rows > 2 and look.are_dates):
            problem = "looks like dates"
        elif (
            look.rises_by_one and look.first in (0, 1) and look.rows >= _COUNTER_ROWS and len(table.names) > 1
        ):
            problem = "only counts the rows"
        elif suspect and look.is_whole and (name.casefold().endswith("id") or look.is_distinct):
            problem = "looks like an identifier"
        else:
            continue
        findings.fail(
            "not-a-feature",
            f"{table.place(position)} {problem}, and would become part of `{selection.name}`",
            selection.span,
            leave_out(spec, selection).replace("{}", as_written(name))
            + "; to use it, list the columns by name",
        )


def _in_words(names: str) -> str:
    """`customerId` as `customer id`, in each line."""
    return re.sub(r"(?m)(I[Dd]|Date)$(?:(?<=[a-z]I[Dd])|(?<=[a-z]Date))", r" \1", names).casefold()


def _are_dates(values: Floats) -> Bools:
    """Which are days like 20240131, or months like 202401."""
    if not (is_large := values >= _FIRST_YEAR * 100).any():
        return is_large
    with np.errstate(all="ignore"):
        days = np.where(values < 10**6, values * 100 + 1, values)
        year, month, day = days // 10000, days // 100 % 100, days % 100
        is_valid = (
            (year >= _FIRST_YEAR) & (year <= 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
        )
        return np.asarray(is_valid & (values % 1 == 0))
