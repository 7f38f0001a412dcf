"""What a solver plug-in takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, runtime_checkable

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import GAP_FLOOR
from drodsl.program.cones import Cone
from drodsl.program.program import Program


class Status(StrEnum):
    """How a solve ended. Each member equals its name in lower case."""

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
class ByPart:
    """A claim about a distributed program, whose values and multipliers are worked out where the rows are."""

    # They are those of the program with one part's samples for its blocks. The function must survive pickle.
    of: Callable[[Program], tuple[tuple[Floats, ...], tuple[Floats, ...]]]
    # For each block, a few samples whose multipliers can take up a residual. In a part, the first sample's
    # place is its row in the table, and the others count on from there.
    places: Sequence[Ints]
    # Takes up that residual, in a program that has only those samples. A row that sums over the samples
    # keeps its multiplier, since the others' part of the objective was priced at that.
    mended: Callable[[Program, Sequence[Floats]], tuple[Floats, ...]] | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's claim. Nothing in it is believed until it has been checked.

    `values` follows Program.variables and `multipliers` follows Program.rows, each array of the shape
    Program.array_shape. The Lagrangian is objective - sum(multipliers * rows), with no weights.
    """

    status: Status
    values: tuple[Floats, ...] | None = None
    multipliers: tuple[Floats, ...] | None = None
    bound: float | None = None  #: The solver's own lower bound on the optimum.
    iterations: int = 0
    message: str = ""
    by_part: ByPart | None = None  #: In place of `values` and `multipliers`, for rows on a cluster.


@dataclass(frozen=True)
class Settings:
    """What a solver is asked for in one call."""

    time_limit: float | None = None  #: In seconds.
    options: Mapping[str, object] = field(default_factory=dict)  #: The user's, under the solver's own names.
    attempt: int = 0  #: It is 1, 2, ... after an answer failed its check, and then asks for other settings.
    #: Close the gap to 1e-7 of this or of the objective's size, whichever is larger.
    objective_floor: float = GAP_FLOOR
    progress: Callable[[str], None] = lambda _: None  #: Takes a line of text for the user.
    start: Floats | None = None  #: By slot, a guess at the shared variables: the answer to a similar program.
    objective_factor: float = 1.0  #: The objective over the user's, for options that are in the user's units.


@dataclass(frozen=True)
class Capabilities:
    """What a solver takes."""

    cones: frozenset[Cone]  #: The cones that a program's rows may lie in.
    integers: bool  #: Whether variables may be whole numbers.
    multipliers: bool  #: Whether it returns multipliers.
    summary: str  #: A few words for the list of solvers.
    attempts: int = 1  #: How many different settings `Settings.attempt` selects.
    distributed: bool = False  #: Whether it can solve a program whose samples lie on a cluster.


class Solver(Protocol):
    """Registered under the entry point group `drodsl.solvers`, as a callable without arguments."""

    @property
    def name(self) -> str:
        """What `--solver` calls it."""

    @property
    def capabilities(self) -> Capabilities:
        """What it takes."""

    def missing(self) -> str | None:
        """What to install, if the solver cannot run here."""

    def declines(self, program: Program) -> str | None:
        """Why the solver cannot take a program whose cones and integers it declares."""

    def solve(self, program: Program, settings: Settings) -> Solution:
        """Solves a program under these settings, and returns a :class:`Solution`.

        It raises DroError for a bad option, and KeyboardInterrupt promptly on Ctrl-C.
        """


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
    if program.is_distributed and not solver.capabilities.distributed:
        return "it needs all the rows at once, and they are on a cluster"
    return solver.declines(program)
