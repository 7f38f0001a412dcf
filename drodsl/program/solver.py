"""What a solver plug-in takes and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, runtime_checkable

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP_FLOOR
from drodsl.program.cones import Cone
from drodsl.program.program import Program


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"  # of a solver: it stopped normally, at a gap that the user asked for
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    UNATTAINED = "unattained"
    LIMIT = "limit"
    FAILED = "failed"

    @property
    def is_solved(self) -> bool:
        """Whether the solve ended normally, with decisions that can be used."""
        return self in (Status.OPTIMAL, Status.FEASIBLE)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's claim. Nothing in it is believed until it has been checked.

    `values` follows Program.variables and `multipliers` follows Program.rows, each array of the shape
    Program.array_shape. The Lagrangian is objective - sum(multipliers * rows), with no weights.
    """

    status: Status
    values: tuple[Floats, ...] | None = None
    multipliers: tuple[Floats, ...] | None = None
    bound: float | None = None  # the solver's own lower bound on the optimum
    iterations: int = 0
    message: str = ""


@dataclass(frozen=True)
class Settings:
    time_limit: float | None = None  # seconds, for this call
    options: Mapping[str, object] = field(default_factory=dict)  # the user's, under the solver's own names
    attempt: int = 0  # 1, 2, ... after an answer failed its check: try other settings
    objective_floor: float = GAP_FLOOR  # close the gap to 1e-7 of max(|objective|, this)
    progress: Callable[[str], None] = lambda _: None
    start: Floats | None = None  # by slot, a guess at the shared variables: the answer to a similar program
    objective_factor: float = 1.0  # the objective over the user's, for options that are in the user's units


@dataclass(frozen=True)
class Capabilities:
    cones: frozenset[Cone]
    integers: bool
    multipliers: bool
    summary: str
    attempts: int = 1  # how many different settings Settings.attempt selects


class Solver(Protocol):
    """Registered under the entry point group `drodsl.solvers`, as a callable without arguments."""

    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def missing(self) -> str | None:
        """What to install, if the solver cannot run here."""

    def declines(self, program: Program) -> str | None:
        """Why the solver cannot take a program whose cones and integers it declares."""

    def solve(self, program: Program, settings: Settings) -> Solution:
        """Raises DroError for a bad option, and KeyboardInterrupt promptly on Ctrl-C."""


@runtime_checkable
class _Resuming(Protocol):
    def uses_start(self, program: Program) -> bool: ...


def uses_start(solver: Solver, program: Program) -> bool:
    """Whether Settings.start can shorten the solve. A solver says so through a method of this name."""
    return isinstance(solver, _Resuming) and solver.uses_start(program)


def is_wide(rows: int, columns: int) -> bool:
    """Whether a linear program suits the simplex method, whose steps grow with the rows alone."""
    return columns >= 2 * rows


def refusal(solver: Solver, program: Program) -> str | None:
    """Why the solver cannot take the program. A cone or an integrality condition is never dropped."""
    if lacking := program.cones - solver.capabilities.cones:
        return f"it does not take {' or '.join(sorted(cone.value for cone in lacking))} constraints"
    if program.has_integers and not solver.capabilities.integers:
        return "it does not take integer decisions"
    return solver.declines(program)
