"""What a randomised prediction is judged by."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.ir import equilibria


class Criterion(Protocol):
    """A loss or a gain of a prediction and a label."""

    @property
    def sense(self) -> int:
        """1 if the predictor wants it low, and -1 if high."""

    @property
    def set_kind(self) -> str:
        """The kind of set that trains a predictor for it, in place of the `conditional` that was written."""

    @property
    def positive(self) -> int:
        """The class, of two, that precision and recall speak of."""

    def choose(self, potentials: Floats) -> Ints:
        """The prediction for each sample."""

    def expected(self, potentials: Floats, chosen: Floats) -> Floats:
        """The value at each sample. Both have a row for each class; `chosen` is 1 at the label."""


@dataclass(frozen=True, eq=False)
class Costs:
    """A loss that adds up over the samples: matrix[a, c] for prediction a when the class is c."""

    matrix: Floats
    extra: tuple[str, ...] = ()  # the names of the last rows; any before them are the classes
    ranks: Floats | None = None  # where the matrix is the distance between these
    sense = 1
    positive = 1
    set_kind = "conditional"

    @property
    def is_zero_one(self) -> bool:
        return np.array_equal(self.matrix, 1 - np.eye(self.matrix.shape[1]))

    def strategies(self, potentials: Floats) -> Floats:
        """The chance of each prediction (a row) for each sample (a column)."""
        if self.ranks is not None:
            return equilibria.on_a_line(self.ranks, potentials)
        if self.is_zero_one:
            return equilibria.of_zero_one(potentials)
        return equilibria.by_simplex(self.matrix, potentials)

    @property
    def codes(self) -> Ints:
        """The place of each row's prediction among the classes followed by `extra`."""
        predictions, classes = self.matrix.shape
        codes = np.arange(predictions)
        codes[predictions - len(self.extra) :] = classes + np.arange(len(self.extra))
        return codes

    def choose(self, potentials: Floats) -> Ints:
        """The likeliest prediction, which unlike the largest potential is consistent for any loss."""
        codes: Ints = self.codes[self.strategies(potentials).argmax(axis=0)]
        return codes

    def expected(self, potentials: Floats, chosen: Floats) -> Floats:
        result: Floats = (self.matrix.T @ self.strategies(potentials) * chosen).sum(axis=0)
        return result
