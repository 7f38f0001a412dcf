"""Finds the header among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from drodsl.base.diagnostics import error
from drodsl.data.spelling import read_number
from drodsl.data.table import advise, is_missing, joined
from drodsl.ir.tables import ReadingOptions

HEAD_ROWS = 60  # the number of rows from which a file's layout is inferred
_COMMENT_ROWS = 1000  # the most that may come before those


class Row(NamedTuple):
    """A row that is not empty. A quoted cell may hold line ends."""

    line: int
    cells: Sequence[str]
    last_line: int

    @property
    def filled(self) -> int:
        return len(self.cells) - list(map(str.strip, self.cells)).count("")

    @property
    def extent(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return next((k for k in range(len(self.cells), 0, -1) if self.cells[k - 1].strip()), 0)

    @property
    def has_number(self) -> bool:
        return any(map(read_number, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].lstrip().startswith("#")

    def shared_names(self, named: frozenset[str]) -> int:
        """How many of the model's columns it names. A number that could be a position is no evidence."""
        found = named.intersection(map(joined, self.cells)) if named else ()
        return sum(not (name.isdecimal() and float(name) < len(self.cells)) for name in found)


class Head(NamedTuple):
    titles: Sequence[Row]
    header: Row
    below: Sequence[Row]


def read_head(origin: str, rows: Iterator[Row], options: ReadingOptions, named: frozenset[str]) -> Head:
    """`rows` start below the lines that `skip` names. `named` has the model's columns, after `joined`."""
    head: list[Row] = []
    while (row := next(rows, None)) and row.is_comment and len(head) < _COMMENT_ROWS:
        head.append(row)
    comments = len(head) if row else 0
    head += [row, *islice(rows, HEAD_ROWS - 1)] if row else []
    if not head:
        where = f" below line {options.skip}" if options.skip else ""
        raise error(
            "no-rows", f"{origin} is empty{where}", help="it needs a header, then a row for each sample"
        )
    if not options.header:
        above, below = head[comments].line - 1, head[comments:][: options.rows]
        names = [str(position) for position in range(len(below[0].cells))]
        names[max(row.extent for row in below) :] = []
        return Head(head[:comments], Row(above, names, above), below)
    start = 0 if options.skip is not None else _find_header(head, comments, named)
    found = Head(head[:start], head[start], head[start + 1 :][: options.rows])
    if options.skip is None and not found.header.shared_names(named):
        _require_names(origin, found)
    return found


def _find_header(rows: Sequence[Row], comments: int, named: frozenset[str]) -> int:
    """The first row below the titles, unless a row of words has more of the model's names."""
    start = comments + _below_titles(rows[comments:])
    # `numpy.savetxt` writes the header as the last comment.
    last = rows[max(comments - 1, 0)]
    if comments and rows[start].has_number and not last.has_number and last.extent >= rows[start].extent:
        start = comments - 1
    extent = min(rows[start].extent, rows[-1].extent)
    if not named or rows[start].shared_names(named) == len(named):
        return start
    rivals = [k for k, row in enumerate(rows) if row.extent >= extent and _can_be_header(row)]
    return max([start, *rivals], key=lambda k: rows[k].shared_names(named))


def _can_be_header(row: Row) -> bool:
    """Whether its numbers, if any, are whole and rise in equal steps, as positions, weeks and years do."""
    numbers = list(islice(filter(None, map(read_number, row.cells)), HEAD_ROWS))
    steps = {after.value - before.value for before, after in pairwise(numbers)}
    return not numbers or (len(steps) == 1 and min(steps) > 0 and not any(each.mark for each in numbers))


def _below_titles(rows: Sequence[Row]) -> int:
    """The position of the first row below any titles, which have fewer cells than the table's rows."""
    width = max((times, filled) for filled, times in Counter(row.filled for row in rows).items())[1]
    if width == 1 and rows[0].filled == 1:
        # In one column a title must stand out, or it could be a header above a bad cell.
        first = next((position for position, row in enumerate(rows) if row.has_number), 0)
        title, header = rows[max(first - 2, 0)], rows[max(first - 1, 0)]
        is_apart = header.line > title.last_line + 1 or ": " in title.cells[0]
        return first - 1 if first > 1 and is_apart else 0
    # The first full row may be data, under a header that leaves columns unnamed.
    full = next(position for position, row in enumerate(rows) if row.filled >= width)
    wide = [k for k in range(full + 1) if rows[k].filled > width / 2 or rows[k].extent >= rows[full].extent]
    return next((position for position in reversed(wide) if not rows[position].has_number), wide[0])


def _require_names(origin: str, head: Head) -> None:
    """Refuses a first row of data, which would be lost as the header."""
    header, under = head.header, head.below[0].cells if head.below else ()
    as_names = advise(f"skip = {header.line - 1}")
    for above in head.titles[-1:]:
        if above.is_comment and not header.is_comment and above.extent == header.extent > 1:
            raise error(
                "no-header",
                f"{origin}: the column names could be on line {above.line}, which starts with #, "
                f"or on line {header.line}",
                help=f"for line {header.line}, {as_names}",
            )
    names_a_number = any(
        re.search(r"[^\W\d]", cell) and not read_number(cell) and not is_missing(cell) and read_number(lower)
        for cell, lower in zip(header.cells, under, strict=False)
    )
    # Any two numbers are one step apart, so they must also differ in kind from those below.
    count = sum(1 for cell in header.cells if read_number(cell))
    is_series = count > 2 or any(reading and reading.mark for reading in map(read_number, under))
    if count and not names_a_number and not (is_series and _can_be_header(header)):
        raise error(
            "no-header",
            f"{origin}, line {header.line}: the first row holds numbers where the column names should be",
            help=f"if there are no names, {advise('header = none')}; if these are the names, {as_names}",
        )
