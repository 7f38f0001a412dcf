"""Checks on output files, made before any work that would be lost."""

import os
from collections.abc import Iterable
from pathlib import Path

from drodsl.base.diagnostics import error
from drodsl.base.entry_points import require_extra
from drodsl.base.files import PARQUET_SUFFIXES, is_same
from drodsl.program.files import is_program, paths_of


def program_paths(output: Path | None) -> list[Path]:
    """The files that `-o` writes the program to. The list is empty if `-o` is to write JSON."""
    return paths_of(output) if output and is_program(output) else []


def require_pictures(path: Path | None = None) -> None:
    """Checks that matplotlib is installed, and that the path ends in a picture format."""
    require_extra("matplotlib", "plot", "pictures need matplotlib")
    if path is not None:
        from drodsl.pictures.files import format_of

        format_of(path)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    taken = [(path, "the model or its data") for path in inputs]
    for path in filter(None, outputs):
        reason = _obstacle(path) or next(
            (f"it is {what}" for other, what in taken if is_same(path, other) or is_among(path, other)), ""
        )
        if reason:
            raise error("cannot-write", f"cannot write {path}: {reason}", help="choose another file")
        taken.append((path, "this command's other output"))


def is_among(output: Path, table: Path) -> bool:
    """Whether it would be read with a folder or a pattern of Parquet files."""
    if output.suffix.lower() not in PARQUET_SUFFIXES or os.path.isfile(table):
        return False
    own, other = Path(os.path.abspath(output)), os.path.abspath(table)
    return any(str(path) == other or path.match(other) for path in (own, *own.parents))


def _obstacle(path: Path) -> str:
    if os.path.isdir(path):
        return "it is a folder"
    if os.path.exists(path):
        if not os.access(path, os.W_OK):
            return "it is read-only"
        if not os.path.isfile(path):
            return ""  # a pipe or a device, written in place
    if path.suffix.casefold() == ".dro":
        return "`.dro` is for models"
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        return f"there is no folder {path.parent}"
    return "" if os.access(folder, os.W_OK | os.X_OK) else "its folder is read-only"
