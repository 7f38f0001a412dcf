"""Finding the header among the first rows of a file, and naming the columns after it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.base.files import unprotect
from drodsl.base.phrases import counted, shown
from drodsl.data.spelling import read_number
from drodsl.data.table import Table, fold, header_name

HEAD_ROWS = 60  # the number of rows from which a file's layout is inferred
_COMMENT_ROWS = 1000  # the most that may come before those
_SUM_PRECISION = 1e-6  # a total is often saved with fewer digits than a float has
_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|gesamt|mean|average):?")


class Row(NamedTuple):
    line: int
    cells: Sequence[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def extent(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1].strip():
            extent -= 1
        return extent

    @property
    def has_number(self) -> bool:
        return any(map(read_number, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].lstrip().startswith("#")


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """The comments at the top, and enough rows after them to infer the layout."""
    comments: list[Row] = []
    while (row := next(rows, None)) and row.is_comment and len(comments) < _COMMENT_ROWS:
        comments.append(row)
    return [*comments, row, *islice(rows, HEAD_ROWS - 1)] if row else comments


def most_common(counts: Sequence[int]) -> int:
    """The most frequent count; of several, the largest."""
    return max((times, count) for count, times in Counter(counts).items())[1]


def find_header(rows: Sequence[Row]) -> int:
    """The header's position among nonempty rows.

    Rows that start with `#` are comments if names follow them. Otherwise the last may be the header, as
    `numpy.savetxt` writes it.
    """
    comments = next((position for position, row in enumerate(rows) if not row.is_comment), 0)
    for skipped in (comments, comments - 1) if comments else ():
        start = skipped + _below_titles(rows[skipped:])
        if start + 1 < len(rows) and not rows[start].has_number and rows[start + 1].has_number:
            return start
    return _below_titles(rows)


def _below_titles(rows: Sequence[Row]) -> int:
    """The position of the first row below any titles, which have fewer cells than the table's rows."""
    width = most_common([row.filled for row in rows])
    full = next(position for position, row in enumerate(rows) if row.filled >= width)
    if width == 1:
        if rows[0].filled > 1 and not any(row.filled == 1 and not row.has_number for row in rows[1:2]):
            return 0
        # In one column a title must stand out, or it could be a header above a bad cell.
        first = next((position for position, row in enumerate(rows) if row.has_number), 0)
        if first < 2:
            return 0
        title, header = rows[first - 2 : first]
        apart = header.line > title.last_line + 1 or re.match(r"#|.*: ", title.cells[0])
        return first - 1 if apart else 0
    if not rows[full].has_number:
        return full
    # The first full row may be data, under a header that leaves columns unnamed.
    wide = [
        position
        for position, row in enumerate(rows[:full])
        if row.filled > width / 2 or row.extent >= rows[full].extent
    ]
    return next((position for position in reversed(wide) if not rows[position].has_number), [*wide, full][0])


def require_names(origin: str, rows: Sequence[Row], start: int, named: frozenset[str]) -> None:
    """Refuse a first row of data, which would be lost as the header at `start`."""
    header, below = rows[start], rows[start + 1 :]
    if any(fold(cell) in named or fold(cell).replace(" ", "_") in named for cell in header.cells):
        return
    above = rows[start - 1]
    if start and above.is_comment and not header.is_comment and above.extent == header.extent > 1:
        raise error(
            "no-header",
            f"{origin}: the column names could be on line {above.line}, which starts with #, "
            f"or on line {header.line}",
            help="delete the comment, or the # before the names",
        )
    numbers = [read_number(cell) for cell in header.cells]
    if not any(numbers):
        return
    under = [[read_number(cell) for cell in row.cells[: len(numbers)]] for row in below]
    if under and any(
        cell.strip() and not number and reading
        for cell, number, reading in zip(header.cells, numbers, under[0], strict=False)
    ):
        return
    # Positions or years count up by one, unlike the fractions beneath them.
    values = [number.value for number in numbers if number]
    counts_up = len(values) > 1 and all(after - before == 1 for before, after in pairwise(values))
    whole = not any(number and number.mark for number in numbers)
    if counts_up and whole and any(reading and reading.mark for row in under for reading in row):
        return
    raise error(
        "no-header",
        f"{origin}, line {header.line}: the first row holds numbers where the column names should be",
        help="add a header row that names each column with a word",
    )


def name_columns(
    origin: str, titles: Sequence[Row], header: Row, cells: pd.DataFrame, lines: Ints, decimal: str | None
) -> Table:
    """The table under a header, without the columns that have neither a name nor a cell."""
    written = [*header.cells, *[""] * cells.shape[1]][: cells.shape[1]]
    kept = [
        position
        for position, name in enumerate(written)
        if name.strip() or cells.iloc[:, position].astype(str).str.strip().ne("").any()
    ]
    names = tuple(header_name(unprotect(written[old].strip()), new) for new, old in enumerate(kept))
    cells = cells.iloc[:, kept]
    table = Table(
        origin, names, cells, lines, decimal, notes=tuple(_notes(origin, titles, header, cells, lines))
    )
    _refuse_summary(table, cells.iloc[-1:])
    return table


def _notes(
    origin: str, titles: Sequence[Row], header: Row, cells: pd.DataFrame, lines: Ints
) -> Iterator[str]:
    """Notes on what was skipped, and on rows that may not be meant as samples."""
    if titles:
        first = shown(" ".join(" ".join(titles[0].cells).split()))
        rest = f" and {counted(len(titles) - 1, 'more line')}" * (len(titles) > 1)
        yield f"{origin}, line {titles[0].line}: skipped {first}{rest} as a title above the header"
    gaps = np.flatnonzero(np.diff(lines, prepend=header.last_line) > 1)
    if cells.shape[1] == 1 and len(gaps):
        yield f"{origin}: skipped empty lines, first before line {lines[gaps[0]]}; a value may be missing"
    if cells.size and cells.dtypes.iloc[0].kind == "O":
        is_marked = cells.iloc[:, 0].astype(str).str.startswith("#").to_numpy()
        if is_marked.any() and not is_marked.all():
            line = lines[is_marked.argmax()]
            yield f"{origin}, line {line}: this row starts with #, but was kept as a sample"
    if _ends_with_sums(cells):
        yield f"{origin}, line {lines[-1]}: this row is the sum of the others, but was kept as a sample"


def _ends_with_sums(cells: pd.DataFrame) -> bool:
    if len(cells) < 4:
        return False
    columns = (column.to_numpy(dtype=np.float64) for _, column in cells.items() if column.dtype.kind in "iuf")
    found = False
    with np.errstate(all="ignore"):
        for values in columns:
            if not np.isclose(values[:-1].sum(), values[-1], rtol=_SUM_PRECISION, atol=0):
                return False
            found |= bool(np.count_nonzero(values) > 2)
    return found


def _refuse_summary(table: Table, last: pd.DataFrame) -> None:
    for position, cell in enumerate(last.to_numpy(dtype=object).ravel()):
        is_keyword = isinstance(cell, str) and _SUMMARY.fullmatch(fold(cell))
        if is_keyword and table.count > 2 and (table.column(position) == cell).sum() == 1:
            raise error(
                "summary-row",
                f"{table.place(position, table.count - 1)}: {shown(cell)} marks a summary, not a sample",
                help="delete that row, or reword the cell if the row is a sample",
            )
