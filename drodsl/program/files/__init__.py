"""A program as a file for other solvers. Importing this does not import Pyomo."""

from pathlib import Path

from drodsl.base.diagnostics import error
from drodsl.program.cones import Cone

_QUADRATIC = frozenset({Cone.ZERO, Cone.NONNEGATIVE, Cone.SECOND_ORDER, Cone.ROTATED})
CONES = {  # that each format holds
    ".lp": _QUADRATIC,
    ".mps": _QUADRATIC,
    ".cbf": frozenset(Cone),
    ".nl": frozenset(Cone) - {Cone.SEMIDEFINITE},
}


def is_program(path: Path) -> bool:
    """Whether the name asks for a program, as `model.lp` does, and `model.lp.gz` too."""
    compressed = path.suffix.casefold() in (".gz", ".bz2", ".xz", ".zip", ".zst")
    return (Path(path.stem) if compressed else path).suffix.casefold() in CONES


def format_of(path: Path) -> str:
    if (suffix := path.suffix.casefold()) not in CONES:
        help = f"end the name with one of {', '.join(CONES)}"
        raise error("format", f"cannot write a program as {path.name or path}: unknown format", help=help)
    return suffix


def paths_of(path: Path) -> list[Path]:
    """The file, and those that go with it."""
    return [path, *map(path.with_suffix, (".row", ".col") if format_of(path) == ".nl" else ())]
