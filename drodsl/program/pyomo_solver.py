"""Solvers that can take a Pyomo model which a user has changed. Importing this does not import Pyomo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from drodsl.base.arrays import Floats
from drodsl.program.products import Point
from drodsl.program.solver import Settings, Solution, Solver

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written


@dataclass(frozen=True, eq=False)
class Stated:
    """A Pyomo model as one program, with the user's changes and every attached problem."""

    point: Point  # the model's values
    is_whole: bool  # or else the program leaves out changes that are not linear
    load: Callable[[Sequence[Floats]], None]  # puts other values of the program into the model


@runtime_checkable
class PyomoSolver(Solver, Protocol):
    def solve_written(self, written: "Written", settings: Settings) -> Solution:
        """Solves `written.model` as it stands, and changes nothing in it but the values.

        The solution is one of `written.own.scaled.program`. If the objective was changed, `bound` is a
        lower bound on the new one (negated, if it is maximised) times `scaled.objective_factor`.
        Raises DroError for an addition that the solver cannot take.
        """

    def stated_by(self, written: "Written") -> Stated:
        """The model as it stands, with its values. Its objective is scaled as `bound` is."""
