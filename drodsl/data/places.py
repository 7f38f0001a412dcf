"""Where the rows of a table came from, when that is several files or partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Ints


@dataclass(frozen=True, eq=False)
class Places:
    """Where rows came from. Those from `starts[k]` on are the rows of `origins[k]` from `firsts[k]` on."""

    origins: Sequence[str]
    starts: Ints
    firsts: Ints

    @staticmethod
    def of(origin: str, first: int) -> "Places":
        return Places([origin], np.zeros(1, np.intp), np.array([first]))

    @staticmethod
    def joined(several: Sequence["Places"]) -> "Places":
        return Places(
            [origin for each in several for origin in each.origins],
            np.concatenate([each.starts for each in several]),
            np.concatenate([each.firsts for each in several]),
        )

    @staticmethod
    def stacked(several: Sequence["Places"], counts: Sequence[int]) -> "Places":
        """The places of tables with those numbers of rows, one below the other."""
        return Places.joined(list(map(Places.moved, several, np.cumsum([0, *counts]).tolist())))

    def moved(self, rows: int) -> "Places":
        return replace(self, starts=self.starts + rows)

    def name(self, row: int) -> str:
        k = int(np.searchsorted(self.starts, row, side="right")) - 1
        return f"{self.origins[k]}, row {self.firsts[k] + row - self.starts[k]}"

    def at(self, rows: Ints, positions: Ints | None = None) -> "Places":
        """The places of those rows, which take these ascending positions, or else are counted from 0."""
        positions = np.arange(rows.size) if positions is None else positions
        runs = np.searchsorted(self.starts, rows, side="right") - 1
        firsts = self.firsts[runs] + rows - self.starts[runs]
        is_new = np.ones(rows.size, dtype=bool)
        is_new[1:] = (np.diff(runs) != 0) | (np.diff(firsts) != np.diff(positions))
        return Places([self.origins[k] for k in runs[is_new].tolist()], positions[is_new], firsts[is_new])
