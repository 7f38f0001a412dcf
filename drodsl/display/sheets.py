"""The decisions, reports and duals of a solve as tables, in a folder of CSV files or in one workbook."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drodsl.base import files
from drodsl.base.diagnostics import error
from drodsl.base.entry_points import require_extra
from drodsl.base.phrases import printable
from drodsl.base.records import as_table, is_series, with_keys
from drodsl.display.tables import labels_by_size
from drodsl.ir.model import AxisLabels, Model
from drodsl.ir.named import Named, entry_set
from drodsl.solve.answer import Answer

if TYPE_CHECKING:
    from pandas import DataFrame

_SHEET_ROWS, _SHEET_NAME, _FILE_NAME = 1_048_576, 31, 60  # Excel's limits, and 240 bytes of a name at most
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d|history", re.IGNORECASE)  # by Windows and by Excel


def table_names(model: Model) -> list[str]:
    """The name of every table that a solve of the model can have."""
    later = model.second_stage.variables if model.second_stage else ()
    names = [*(v.name for v in model.all_variables if not v.hidden), *model.reports]
    names += [_of_rule(variable.name) for variable in later if variable.is_affine or variable.sight]
    return names + list(dict.fromkeys(_of_dual(c.name) for c in model.all_constraints if c.is_named))


def _of_dual(name: str) -> str:
    return f"{name}.dual"  # no declared name has a dot


def _of_rule(name: str) -> str:
    return f"{name}.rule"


def answer_tables(result: Answer) -> dict[str, DataFrame]:
    labels = labels_by_size(result)
    values: dict[str, Named] = {**result.variables, **result.reports}
    values |= {_of_dual(name): dual for name, dual in result.duals.items()}
    values |= {_of_rule(name): rule for name, rule in result.rules.items()}
    return {name: _table(value, labels.get(name)) for name, value in values.items()}


def action_tables(model: Model, actions: DataFrame) -> dict[str, DataFrame]:
    """A table for each recourse decision, whose first keys name the outcome."""
    import pandas as pd

    assert model.second_stage is not None
    outcomes = actions.index if all(actions.index.names) else pd.RangeIndex(len(actions), name="outcome")
    found, start = {}, 0
    for variable in model.second_stage.variables:
        size, entries = math.prod(variable.dims), entry_set(variable.axes, variable.dims)
        rows, places = np.divmod(np.arange(len(actions) * size), size)
        keys = [outcomes[rows]]
        keys += (
            [(entries.index if entries else _positions(variable.dims, None))[places]] if variable.dims else []
        )
        levels = [index.get_level_values(k) for index in keys for k in range(index.nlevels)]
        values = actions.to_numpy()[:, start : start + size].ravel()
        found[variable.name], start = (
            with_keys(pd.MultiIndex.from_arrays(levels), {"value": values}),
            start + size,
        )
    return found


def _table(value: Named, labels: tuple[AxisLabels, ...] | None) -> DataFrame:
    import pandas as pd

    if is_series(value):
        return as_table(value)
    column = {"value": np.ravel(value)}
    return with_keys(_positions(np.shape(value), labels), column) if np.ndim(value) else pd.DataFrame(column)


def _positions(shape: tuple[int, ...], labels: tuple[AxisLabels, ...] | None) -> Any:
    import pandas as pd

    levels: Any = [
        own or range(length) for own, length in zip(labels or [None] * len(shape), shape, strict=True)
    ]
    return pd.MultiIndex.from_product(
        levels, names=["index", *(f"index_{k + 1}" for k in range(1, len(shape)))]
    )


def is_workbook(path: Path) -> bool:
    return path.suffix.casefold() == ".xlsx"


def table_files(model: Model, path: Path) -> list[Path]:
    """The files that may be written. It refuses a path that cannot take them."""
    if is_workbook(path):
        require_extra("openpyxl", "xlsx", f"writing {path} needs openpyxl")
        return [path]
    if not path.is_dir() and (path.exists() or path.suffix.casefold() in (".csv", ".xls", ".xlsm", ".ods")):
        help = "name a folder for a CSV file each, or a workbook that ends in .xlsx"
        raise error("cannot-write", f"cannot write tables to {path}: it is not a folder", help=help)
    return [path / f"{name}.csv" for name in _safe_names(table_names(model), _FILE_NAME).values()]


def write_tables(model: Model, tables: Mapping[str, DataFrame], path: Path, inputs: Iterable[Path]) -> None:
    """Replaces no file until all are written, and never one of the inputs."""
    names, paths = table_names(model), table_files(model, path)
    contents: dict[Path, str | bytes]
    if is_workbook(path):
        sheets = _safe_names(names, _SHEET_NAME)
        contents = {path: _workbook({sheets[name]: table for name, table in tables.items()})}
    else:
        own = dict(zip(names, paths, strict=True))
        contents = {own[name]: files.as_csv(table) for name, table in tables.items()}
    for source in inputs:
        for target in (each for each in contents if files.is_same(each, source)):
            message = f"cannot write {target}: it is the model or its data"
            raise error("cannot-write", message, help="choose another place")
    if not is_workbook(path):
        files.make_folder(path)
    files.write_together(contents)


def _safe_names(names: Iterable[str], longest: int) -> dict[str, str]:
    """Names that differ even where case is ignored, as it is in Excel and on many disks."""
    found, taken = {}, set()
    for name in names:
        stem, dot, kind = name.partition(".")
        stem += "_" * bool(_RESERVED.fullmatch(stem))
        ends = (f"{number}{dot}{kind}" for number in chain([""], map("_{}".format, count(2))))
        options = (stem[: longest - len(end)] + end for end in ends)
        found[name] = next(option for option in options if option.casefold() not in taken)
        taken.add(found[name].casefold())
    return found


def _workbook(sheets: Mapping[str, DataFrame]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if isinstance(value, float) and not math.isfinite(value) else value
        text = WriteOnlyCell(sheet, value if value.isprintable() else printable(value))
        text.data_type = "s"  # or else `=A1` would be a formula, and `#N/A` an error
        return text

    for name, table in sheets.items():
        if len(table) >= _SHEET_ROWS:
            message = f"`{name}` has {len(table):,} entries, and a sheet holds {_SHEET_ROWS - 1:,}"
            raise error("limit", message, help="name a folder, to get CSV files")
    book, stream = Workbook(write_only=True), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for row in chain([tuple(table.columns)], table.itertuples(index=False, name=None)):
            sheet.append(list(map(cell, row)))
    book.save(stream)
    return stream.getvalue()
