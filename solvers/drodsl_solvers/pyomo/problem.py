"""A model as arrays, and what a solver must do to serve the cutting loop."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.cones import Cone
from drodsl.program.solver import Status

WHOLE_NOISE = 1e-4  # no solver leaves an integer farther than this from a whole number


@dataclass(frozen=True, eq=False)
class ColumnCones:
    """Each row of `entries` lists the columns that make up one cone."""

    cone: Cone
    entries: Ints
    exponent: float = 0.0


@dataclass(frozen=True, eq=False)
class Columns:
    """The part of a problem that changes from one solve to the next."""

    cost: Floats
    lower: Floats
    upper: Floats
    integer: Bools

    def widened(self, count: int) -> "Columns":
        """Adds nonnegative columns at the end."""
        zeros = np.zeros(count)
        return Columns(
            np.r_[self.cost, zeros],
            np.r_[self.lower, zeros],
            np.r_[self.upper, zeros + np.inf],
            np.r_[self.integer, zeros != 0],
        )

    def relaxed(self) -> "Columns":
        return replace(self, integer=np.zeros_like(self.integer))

    def with_integers_at(self, point: Floats) -> "Columns":
        lower, upper = (np.where(self.integer, np.round(point), side) for side in (self.lower, self.upper))
        return replace(self.relaxed(), lower=lower, upper=upper)


@dataclass(frozen=True, eq=False)
class Linear:
    """lower <= matrix @ x <= upper."""

    matrix: Any
    lower: Floats
    upper: Floats

    @staticmethod
    def at_least(columns: Ints, coefficients: Floats, levels: Floats | float, width: int) -> "Linear":
        """One row for each row of `columns`: the sum of coefficients * x[columns] >= its level."""
        count, length = columns.shape
        values = np.broadcast_to(coefficients, columns.shape).flatten()
        matrix = sparse.csr_array((values, columns.flatten(), np.arange(count + 1) * length), (count, width))
        matrix.eliminate_zeros()
        return Linear(matrix, np.zeros(count) + levels, np.full(count, np.inf))

    @staticmethod
    def stack(parts: "list[Linear]") -> "Linear":
        return Linear(
            sparse.vstack([part.matrix for part in parts], format="csr"),
            np.concatenate([part.lower for part in parts]),
            np.concatenate([part.upper for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class Extras:
    """The user's additions that are not linear, as Pyomo objects. Each of `variables` stands for the
    matching entry of matrix @ x + offset."""

    constraints: list[Any]
    ordered_sets: list[Any]
    objective: Any  # to be minimised along with the cost, or None
    variables: list[Any]
    matrix: Any
    offset: Floats

    @property
    def any(self) -> bool:
        return bool(self.constraints or self.ordered_sets) or self.objective is not None


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise columns.cost . x + constant."""

    columns: Columns
    constant: float
    rows: Linear
    cones: tuple[ColumnCones, ...]
    extras: Extras


@dataclass(frozen=True, eq=False)
class Answer:
    """UNBOUNDED and INFEASIBLE may each stand for the other, unless the cost is zero.

    An engine's OPTIMAL says only that it stopped normally. `bound` says how near the optimum that was.
    """

    status: Status
    point: Floats | None = None
    value: float = np.inf  # at the point, without the problem's constant
    bound: float = -np.inf
    duals: Floats | None = None  # of the rows, with reduced costs cost - matrix' duals
    iterations: int = 0
    message: str = ""


class Engine(Protocol):
    """A solver that holds a growing set of rows."""

    @property
    def tolerance(self) -> float:
        """How far it may violate a cut."""

    @property
    def is_loose(self) -> bool:
        """Whether the user has loosened a tolerance."""

    def add(self, rows: Linear) -> None: ...

    def solve(self, columns: Columns, gap: float, seconds: float) -> Answer:
        """`gap` is the absolute gap at which a search over integers may stop."""
