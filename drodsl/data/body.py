"""Makes a table of the rows under a file's header, and looks for rows that are no samples."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted, fold, shown
from drodsl.data.header import Head
from drodsl.data.spelling import DATE, read_number
from drodsl.data.table import Table, advise, header_name, is_blank
from drodsl.ir.tables import ReadingOptions

_EDGE_ROWS = 10  # at either end, in which further names and summaries are looked for
_SUM_PRECISION = 1e-6  # a total is often saved with fewer digits than a float has
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|std?\.? ?dev\S*):?"
)
_STATISTIC = re.compile(rf"{_SUMMARY.pattern}|min|max|count|std|standard deviation|variance|nan|none")


def make_table(origin: str, head: Head, cells: pd.DataFrame, lines: Ints, options: ReadingOptions) -> Table:
    """`lines` may go on past the cells, where `rows` ends the table early."""
    width, count = max(cells.shape[1], head.header.extent), len(cells)
    cells = cells if cells.shape[1] == width else cells.reindex(columns=range(width))
    written = [unprotect(name.strip()) for name in (*head.header.cells, *[""] * width)[:width]]
    kept = [k for k, name in enumerate(written) if name or not all(map(is_blank, cells[k].dropna()))]
    names = tuple(header_name(written[old], new) for new, old in enumerate(kept))
    table = Table(origin, names, cells[kept] if len(kept) < width else cells, lines[:count], options=options)
    if options.rows is None and count > 2:
        for position in np.flatnonzero([dtype.kind == "O" for dtype in cells.dtypes[kept]]).tolist():
            _refuse_summary(table, position)
    return replace(table, notes=tuple(_notes(table, head, lines)))


def _refuse_summary(table: Table, position: int) -> None:
    """Refuses a lone word such as Total near the end, if it is below numbers or only statistics follow it."""
    column = table.column(position)
    top, foot = str(column.iloc[0]), [fold(str(cell)) for cell in column.iloc[2:].iloc[-_EDGE_ROWS:]]
    for k, word in enumerate(foot):
        row = table.count - len(foot) + k
        is_apart = read_number(top) or DATE.match(top) or all(map(_STATISTIC.fullmatch, foot[k:]))
        if is_apart and _SUMMARY.fullmatch(word) and (column == column.iloc[row]).sum() == 1:
            raise error(
                "summary-row",
                f"{table.place(position, row)}: {shown(column.iloc[row])} marks a summary, not a sample",
                help=f"to stop above it, {advise(f'rows = {row}')}; to keep it, `rows = {table.count}`",
            )


def _notes(table: Table, head: Head, lines: Ints) -> Iterator[str]:
    """Notes on what was skipped, and on rows that may not be meant as samples."""
    origin, count = table.origin, table.count
    if titles := head.titles:
        first = shown(" ".join(" ".join(titles[0].cells).split()))
        rest = f" and {counted(len(titles) - 1, 'more line')}" * (len(titles) > 1)
        yield f"{origin}, line {titles[0].line}: skipped {first}{rest} as a title above the header"
    if len(lines) > count:
        yield f"{origin}: line {lines[count]} and those below it were left out, as `rows` says"
    if len(table.names) == 1 and (gaps := np.diff(lines[:count], prepend=head.header.last_line) > 1).any():
        yield f"{origin}: skipped empty lines, first before line {lines[gaps.argmax()]}; is a value missing?"
    if count and table.column(0).dtype.kind == "O":
        marked = np.flatnonzero(table.column(0).to_numpy().astype("U1") == "#")
        if 0 < len(marked) < count:
            yield f"{origin}, line {lines[marked[0]]}: this row starts with #, but was kept as a sample"
    numeric = np.flatnonzero([dtype.kind in "if" for dtype in table.frame.dtypes]).tolist()
    columns = (table.column(position).to_numpy() for position in numeric)
    with np.errstate(all="ignore"):
        is_sum = all(
            np.isclose(each[:-1].sum(), each[-1], _SUM_PRECISION, 0) for each in columns if count > 3
        )
    if is_sum and count > 3 and any(np.count_nonzero(table.column(position)) > 2 for position in numeric):
        yield f"{origin}, line {lines[count - 1]}: this row sums the others, but was kept as a sample"


def advice_on_separator(table: Table) -> str:
    """Advice for a text file that was read as one column."""
    if len(table.names) > 1 or table.options.separator is None:
        return ""
    sign = re.search(r"(?<=\w)[^\w.]", table.names[0])
    return "; for several columns, " + advise(f'separator = "{sign[0]}"') if sign else ""


def advice_on_words(table: Table, row: int) -> str:
    """What a row of a file may be, if it has no number at all."""

    def has_number(row: int) -> bool:
        return any(read_number(str(cell)) for cell in table.frame.iloc[row])

    if table.lines is None or has_number(row):
        return ""
    first = next(filter(has_number, range(min(table.count, _EDGE_ROWS))), 0)
    if row >= first:
        return f"; if another table or a note starts here, {advise(f'rows = {row}')}" if row else ""
    line = table.lines[first] - 1
    return (
        f"; if the column names take several lines, {advise(f'skip = {line - 1}')} to use those on line "
        f"{line}, or `skip = {line}, header = none` to use positions"
    )
