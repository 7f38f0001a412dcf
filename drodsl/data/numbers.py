"""Converts columns to finite numbers, and reports the cells that are not."""

import math
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from numbers import Real

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.phrases import shown, tidy
from drodsl.data.blocks import REAL_KINDS, real_block
from drodsl.data.body import advice_on_separator, advice_on_words
from drodsl.data.filling import fill_columns
from drodsl.data.findings import Findings
from drodsl.data.spelling import DATE, OTHER_MARK, Reading, decimal_marks, read_number
from drodsl.data.table import Table, advise, as_written, cells_where, distinct_cells, is_blank, is_missing

_TRUTH = {"true": 1.0, "false": 0.0}
_CELLS_SHOWN = 3  # of one column
_USUAL_MARKS: dict[str | None, str] = {",": ".", ";": ","}  # the decimal mark that goes with a separator
_CODES = (-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)


def to_numbers(table: Table, positions: Sequence[int], findings: Findings, leave_out: str) -> Matrix:
    """The columns as a matrix, with empty cells filled as the table's options say, from all its rows."""
    if not table.options.fills_cells:
        return read_numbers(table, positions, findings, leave_out)
    values = dense(read_numbers(table, positions, findings, leave_out, keeps_gaps=True)).copy()
    if not findings.errors:
        fill_columns(
            values, table.options.fill, table.origin, [table.names[position] for position in positions]
        )
    return values


def read_numbers(
    table: Table, positions: Sequence[int], findings: Findings, leave_out: str, keeps_gaps: bool = False
) -> Matrix:
    """The columns as a matrix that the user cannot alter. `leave_out` tells how to omit column {}.

    An empty cell is an error, or nan if `keeps_gaps`.
    """
    matrix = real_block(table, positions)
    if matrix is None:
        matrix = np.zeros((table.count, len(positions)), order="F")
        for target, position in enumerate(positions):
            if not findings.full:
                matrix[:, target] = _column(table, position, findings, leave_out, keeps_gaps)
    else:
        for target in _not_finite(matrix).tolist():
            if not findings.full:
                _column(table, positions[target], findings, leave_out, keeps_gaps)
    if table.lines is not None and table.options.missing is None:
        _refuse_codes(table, positions, dense(matrix), findings)
    return matrix


def _not_finite(matrix: Matrix) -> Ints:
    """The columns that hold a nan or an infinity."""
    if not isinstance(matrix, np.ndarray):
        return np.unique(matrix.indices[~np.isfinite(matrix.data)]).astype(np.intp)
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(np.einsum("ij->", matrix))  # twice as quick as `sum`
    return np.flatnonzero(False if is_finite else ~np.isfinite(matrix).all(axis=0))


def _column(table: Table, position: int, findings: Findings, leave_out: str, keeps_gaps: bool) -> Floats:
    column = table.column(position)
    if column.dtype.kind in REAL_KINDS:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, cells = distinct_cells(column)
        values = np.array(_read_cells(table, position, codes, cells, findings))[codes]
    faulty = np.flatnonzero(~np.isfinite(values))
    if keeps_gaps:
        faulty = faulty[~cells_where(column.iloc[faulty], is_missing)]
    if len(faulty):
        has_numbers = np.isfinite(values).any()  # without any, the gaps are part of the column's fault
        _report(table, position, faulty if has_numbers else np.arange(len(column)), findings, leave_out)
    return values


def _read_cells(
    table: Table, position: int, codes: Ints, cells: list[object], findings: Findings
) -> list[float]:
    """The value of each distinct cell, or nan."""

    def place(cell: int) -> str:
        return f"{table.place(position, int(np.argmax(codes == cell)))}: {shown(cells[cell])}"

    readings = {k: read_number(tidy(cell)) for k, cell in enumerate(cells) if isinstance(cell, str)}
    numbers = {k: reading for k, reading in readings.items() if reading}
    values = [numbers[k].value if k in numbers else _as_float(cell) for k, cell in enumerate(cells)]
    if table.is_part:  # which cannot see the units and decimal marks of the other parts
        is_open = table.options.decimal is None
        for k in [k for k, each in numbers.items() if each.unit or (is_open and each.grouped)][:1]:
            help = "store the column as numbers"
            help += "" if numbers[k].unit else ", or " + advise('decimal = "."')
            findings.fail(
                "not-numeric", f"{place(k)} is text whose meaning depends on the other rows", help=help
            )
            return values
    units = {reading.unit: k for k, reading in numbers.items() if reading.unit}
    if "%" in units:  # 0.04 beside 5% is 4%, but 4 may be meant as 4% too
        units |= {each.unit: k for k, each in numbers.items() if abs(each.value) >= 1}
    if len(units) > 1:
        one, other, *_ = units.values()
        message = f"{place(one)} and {shown(cells[other])} are in different units"
        findings.fail("not-numeric", message, help="write the whole column in one unit (5% is 0.05)")
    if twofold := {k: reading.grouped for k, reading in numbers.items() if reading.grouped is not None}:
        if (mark := _decimal_mark(table, list(numbers.values()))) is None:
            own = numbers[first := min(twofold)].mark or "."
            as_decimal, as_whole = (advise(f'decimal = "{each}"') for each in (own, OTHER_MARK[own]))
            findings.fail(
                "ambiguous-number",
                f"{place(first)} could have a thousands separator or a decimal mark",
                help="write every number of the column with the same decimal mark"
                if decimal_marks(numbers.values())
                else f"for {values[first]:g}, {as_decimal}; for {twofold[first]:g}, {as_whole}",
            )
        elif whole := [k for k in twofold if numbers[k].mark != mark]:
            for k in whole:
                values[k] = twofold[k]
            if table.options.decimal is None:
                findings.note(
                    f"{table.place(position)}: read {shown(cells[whole[0]])} as {values[whole[0]]:g}"
                )
    return values


def _decimal_mark(table: Table, numbers: list[Reading]) -> str | None:
    """The decimal mark of a column with numbers like 1.234, or None if it cannot be told."""
    if marks := decimal_marks(numbers) | set(table.options.decimal or ""):
        return marks.pop() if len(marks) == 1 else None
    marked = [each for each in numbers if each.grouped is not None]
    mark, usual = marked[0].mark or ".", _USUAL_MARKS.get(table.options.separator)
    if any(each.mark != mark for each in marked):
        return table.decimal
    # Beside 985, 1.110 is a count, or it would be 1.11. And numbers with three decimals are seldom whole.
    whole = [abs(each.value) for each in numbers if not each.mark and abs(each.value) >= 100]
    if whole and max(whole) < 1000 and any((each.grouped or 0) % 10 == 0 for each in marked):
        return None if mark == usual else OTHER_MARK[mark]
    if len(whole) > 1 and max(whole) < 1000 and len(marked) > 2:
        return OTHER_MARK[mark] if (table.decimal or usual) == OTHER_MARK[mark] else None
    is_plain = usual == "." and (mark == "." or marked[0].unit in ("$", "\u00a3"))
    return table.decimal or ("." if is_plain else None)


def _as_float(cell: object) -> float:
    if isinstance(cell, str):
        return _TRUTH.get(cell.strip().lower(), math.nan)
    if not isinstance(cell, Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
        return math.nan
    try:
        return float(cell)
    except (OverflowError, ValueError):
        return math.nan


def _refuse_codes(table: Table, positions: Sequence[int], values: Floats, findings: Findings) -> None:
    """Refuses a column's least value if it is written like -99.99, and is far below the rest or repeated."""
    lowest = np.fmin.reduce(values, axis=0, initial=np.inf)
    for target in np.flatnonzero(np.isin(lowest, _CODES)).tolist():
        code, column = lowest[target], values[:, target]
        rows = np.flatnonzero(column == code)
        is_far, is_repeated = not ((column > code) & (column < code / 2)).any(), len(rows) > 1
        if (is_far and (is_repeated or code != -99)) or (is_repeated and code % 1):
            findings.fail(
                "empty-cell",
                f"{table.place(positions[target], rows[0])}: {code:g} looks like a code for a missing value",
                help=f"if it is, {advise(f'missing = [{code:g}], fill = drop')} or `fill = median`; "
                f"if it is a value, {advise('missing = none')}",
            )


def _report(table: Table, position: int, rows: Ints, findings: Findings, leave_out: str) -> None:
    column = table.column(position)
    is_whole = len(rows) == len(column) > 1 and not (table.is_part and is_missing(column.iloc[0]))
    if is_whole and not any(map(_is_infinite, column.iloc[:1])):
        row = next((row for row, cell in enumerate(column) if not is_blank(cell)), 0)
        cell, advice = column.iloc[row], leave_out.replace("{}", as_written(table.names[position]))
        code, problem = "not-numeric", f"the column holds {_kind_of(cell)} such as {shown(cell)}, not numbers"
        if is_blank(cell):
            code, problem = "empty-cell", "the whole column is empty"
        elif _kind_of(cell) == "text":
            advice += "; `onehot` reads a column of categories"
        advice += advice_on_separator(table)
        findings.fail(code, f"{table.place(position, row)}: {problem}", help=advice)
        return
    for row in rows[:_CELLS_SHOWN]:
        cell = column.iloc[row]
        code, problem = "not-numeric", f"{shown(cell)} is not a number"
        advice = "put a finite number there, or " + advise("fill = drop") + " or `fill = median`"
        if is_blank(cell):
            code, problem = (
                "empty-cell",
                "the value is missing" if table.lines is None else "the cell is empty",
            )
        elif _is_infinite(cell):
            code, problem, advice = (
                "infinite-cell",
                f"{shown(cell)} is not finite",
                "put a finite number there",
            )
        elif not is_missing(cell):
            advice = "correct it; if it marks a missing value, " + advise(
                f'missing = ["{cell}"], fill = drop'
            )
        if len(rows) > _CELLS_SHOWN and row == rows[_CELLS_SHOWN - 1]:
            more = "at least " * table.is_part + f"{len(rows) - _CELLS_SHOWN:,} more"
            problem += f" (and {more} bad cells in this column)"
        advice += advice_on_words(table, row)
        findings.fail(code, f"{table.place(position, row)}: {problem}", help=advice)


def _kind_of(cell: object) -> str:
    if DATE.match(str(cell).strip()) or isinstance(cell, timedelta):
        return "dates or times"
    return "complex numbers" if isinstance(cell, complex | np.complexfloating) else "text"


def _is_infinite(cell: object) -> bool:
    """Whether a cell that gave no finite number holds an infinite one."""
    if isinstance(cell, str):
        return cell.strip().lower().lstrip("+-") in ("inf", "infinity") or read_number(cell) is not None
    return isinstance(cell, Real | Decimal) and not is_blank(cell)
