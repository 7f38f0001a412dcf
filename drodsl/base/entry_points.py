"""What other packages add: solvers, sets, atoms, and the extras."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from drodsl.base.diagnostics import error

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache  # a scan of the installed packages takes longer than a small solve
def entry_points(group: str) -> dict[str, EntryPoint]:
    from importlib import metadata

    return {point.name: point for point in metadata.entry_points(group=group)}


def loaded(point: EntryPoint, kind: str) -> Any:
    try:
        return point.load()
    except Exception as cause:
        message = f"the {kind} `{point.name}` could not be loaded: {type(cause).__name__}: {cause}"
        raise error("plugin-broken", message, help="reinstall the package that provides it") from cause


def how_to_install(package: str, extra: str) -> str:
    return f'install it with pip install ".[{extra}]" in the drodsl folder, or pip install {package}'


def require_extra(package: str, extra: str, message: str) -> None:
    if find_spec(package) is None:
        raise error("missing-extra", message, help=how_to_install(package, extra))
