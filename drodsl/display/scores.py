"""Scores and frames of scores as text, for evaluations, tuning runs and backtests."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.phrases import first_few, number
from drodsl.base.records import is_series
from drodsl.display.lines import columns
from drodsl.display.tables import Table, entry_rows
from drodsl.ir.named import Named

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS, _MOST_ENTRIES = 60, 8


def score_text(value: float | None, digits: int = 6) -> str:
    return "-" if value is None or math.isnan(value) else number(value, digits)


def entries_text(value: Named) -> str:
    return first_few(
        [score_text(entry) for entry in np.ravel(value)[: _MOST_ENTRIES + 1]], _MOST_ENTRIES, " "
    )


def named_rows(name: str, value: Named) -> Table:
    return entry_rows(name, None, value) if is_series(value) else [(name, entries_text(value))]


def frame_lines(frame: pd.DataFrame, worst: str | None = None) -> list[str]:
    """The first column names the rows. The `worst` is marked, and is shown however many there are."""
    rows = [
        [str(name), *(score_text(cell) if isinstance(cell, float) else str(cell) for cell in cells)]
        + ["worst"] * (name == worst)
        for k, (name, *cells) in enumerate(frame.itertuples(index=False))
        if k < MOST_ROWS or name == worst
    ]
    rest = [f"... and {len(frame) - len(rows):,} more; --json or to_dict() gives them all"] * (
        len(rows) < len(frame)
    )
    return columns([list(frame.columns), *rows], right=range(1, frame.shape[1])) + rest if rows else []
