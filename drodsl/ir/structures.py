"""Atoms that are optimisation problems themselves: the best of very many choices among a vector's entries."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import ROUND_OFF, SOLVER_FEASIBILITY
from drodsl.ir.atoms import Atom, Graph, Trend
from drodsl.program.affine import Affine

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEGLIGIBLE = SOLVER_FEASIBILITY  # a smaller probability is a solver's noise


class Structure(ABC):
    """The largest u . x (sign 1) or the least (sign -1), over a set of x in the unit cube."""

    name: ClassVar[str]
    sign: ClassVar[int] = 1

    @abstractmethod
    def value(self, u: Floats) -> Floats:
        """The best value for each column of u."""

    @abstractmethod
    def epigraph(self, graph: Graph, t: Affine, u: Affine) -> Sequence[Any]:
        """Adds rows for sign * value(u) <= t, and returns the families that `vertices` needs."""

    @abstractmethod
    def vertices(self, multipliers: Sequence[Floats]) -> tuple[Floats, csr_array[np.float64]]:
        """Weights and vertices that mix to the x of those families' multipliers, where t has the price 1."""

    @property
    def is_integral(self) -> bool:
        """Whether all the vertices are known to be 0/1."""
        return True

    @cached_property
    def atom(self) -> Atom:
        return Combinatorial(
            self.name, self._value, Trend.RISING, self.sign, self._epigraph, reduces=True, structure=self
        )

    def _value(self, u: Floats, _: float) -> Floats:
        return self.value(u.reshape(len(u), -1)).reshape(u.shape[1:])

    def _epigraph(self, graph: Graph, t: Affine, u: Affine, _: float) -> None:
        self.epigraph(graph, t, u)


@dataclass(frozen=True, eq=False, kw_only=True)
class Combinatorial(Atom):
    structure: Structure


def without_round_off(rows: Affine, size: float) -> Affine:
    """Drops what is left where constants of that size cancel. It would pass for the scale of its row."""
    return rows.where((rows.slot > 0) | (rows.feature > 0) | (np.abs(rows.value) > 4 * ROUND_OFF * size))


def awaiting_data(kind: type[Structure]) -> Atom:
    """Enough of the atom to check a model's curvature."""
    return Atom(kind.name, _unknown, Trend.RISING, kind.sign, reduces=True)


def _unknown(u: Floats, _: float) -> Floats:
    return np.full(u.shape[1:], np.nan)
