"""Solvers that can take a Pyomo model which a user has changed. Importing this does not import Pyomo."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from drodsl.program.products import Point
from drodsl.program.solver import Settings, Solution, Solver

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written


@runtime_checkable
class PyomoSolver(Solver, Protocol):
    def solve_written(self, written: "Written", settings: Settings) -> Solution:
        """Solves `written.model` as it stands, and changes nothing in it but the values.

        The solution is one of `written.scaled.program`. If the objective was changed, `bound` is a
        lower bound on the new one (negated, if it is maximised) times `scaled.objective_factor`.
        Raises DroError for an addition that the solver cannot take.
        """

    def point_of(self, written: "Written") -> Point | None:
        """The model's values as a point of the program that it now states. None if a change is not linear.

        That program's objective is scaled as `bound` is.
        """
