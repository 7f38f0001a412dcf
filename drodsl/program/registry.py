"""Finds solver plug-ins through entry points."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import EntryPoint
from typing import Protocol

from drodsl.base.diagnostics import error, suggest
from drodsl.base.entry_points import entry_points
from drodsl.program.solver import Solver

_SOLVERS, _CATALOGS = "drodsl.solvers", "drodsl.solver_catalogs"


class Catalog(Protocol):
    """Solvers known by name alone. Registered under `drodsl.solver_catalogs`, as a callable."""

    def names(self) -> Iterable[str]:
        """The solvers' names in lower case, whether they are installed or not."""

    def installed(self) -> Iterable[str]:
        """One name for each that can run here."""

    def solver(self, name: str) -> Solver: ...


def find(name: str) -> Solver:
    """The solver of that name, ready to run. No other solver is loaded."""
    solver = _look_up(name)
    if advice := solver.missing():
        raise error("solver-missing", f"the solver `{solver.name}` is not installed", help=advice)
    return solver


def registered() -> list[Solver]:
    """Every plug-in that loads, in order of name, whether or not it can run here."""
    solvers = []
    for _, point in sorted(_plug_ins().items()):
        with suppress(Exception):  # `find` says what is wrong with a broken one
            solver: Solver = point.load()()
            solver.missing()
            solvers.append(solver)
    return solvers


def installed() -> list[Solver]:
    """The plug-ins that can run here."""
    return [solver for solver in registered() if solver.missing() is None]


def listed() -> list[Solver]:
    """The plug-ins, and the catalogs' solvers that can run here, in order of name."""
    solvers = {solver.name: solver for solver in registered()}
    for catalog in _catalogs():
        with suppress(Exception):
            solvers = {name: catalog.solver(name) for name in catalog.installed()} | solvers
    return [solvers[name] for name in sorted(solvers)]


def _plug_ins() -> dict[str, EntryPoint]:
    return {name.casefold(): point for name, point in entry_points(_SOLVERS).items()}


def _catalogs() -> Iterator[Catalog]:
    for point in entry_points(_CATALOGS).values():
        with suppress(Exception):
            yield point.load()()


def _look_up(name: str) -> Solver:
    wanted, plug_ins = name.strip().casefold(), _plug_ins()
    if wanted in plug_ins:
        try:
            solver: Solver = plug_ins[wanted].load()()
        except Exception as cause:
            message = f"the solver `{wanted}` could not be loaded: {type(cause).__name__}: {cause}"
            raise error("solver-broken", message, help="reinstall the package that provides it") from cause
        return solver
    known = sorted(plug_ins)
    for catalog in _catalogs():
        names = list(catalog.names())
        if wanted in names:
            return catalog.solver(wanted)
        known += names
    raise error("unknown-solver", f"there is no solver `{name}`", help=suggest(name, known, "solvers"))
