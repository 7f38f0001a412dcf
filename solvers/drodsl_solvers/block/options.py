"""The block solver's settings, from the caller's and the user's."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from drodsl.program.solver import Settings
from drodsl_solvers.options import bad_value, converted, unknown_option

# The user's options, each with its least and greatest value.
_RANGES = {
    "max_iterations": (1, 1000),
    "refinements": (0, 10),
    "step_fraction": (0.1, 0.9999),
    "threads": (1, 1024),
    "tolerance": (1e-14, 1e-2),
}
# Later attempts keep further from the boundary and solve more exactly.
ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"step_fraction": 0.9, "refinements": 2, "tolerance": 1e-8, "regularization": 1e-13, "folds": False},
)


@dataclass(frozen=True)
class Options:
    deadline: float
    objective_floor: float
    progress: Callable[[str], None]
    threads: int
    max_iterations: int = 1000
    refinements: int = 0  # at least this many for each step
    step_fraction: float = 0.99  # of the way to the boundary
    tolerance: float = 3e-8  # on the relative gap
    regularization: float = 1e-15  # relative, on the diagonal of the Schur complement
    folds: bool = True

    @property
    def silent(self) -> "Options":
        """The options without the user's `progress`, which may not survive pickle."""
        return replace(self, progress=_unheard)


def _unheard(_: str) -> None:
    pass


def read_options(settings: Settings) -> Options:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # as a pool of processes sets it
        cores = min(cores, int(allowed) or cores)
    chosen = {"threads": cores, **ATTEMPTS[min(settings.attempt, len(ATTEMPTS) - 1)]}
    for name, value in settings.options.items():
        if name not in _RANGES:
            raise unknown_option("block", name, _RANGES)
        least, most = _RANGES[name]
        default = chosen[name] if name in chosen else getattr(Options, name)
        chosen[name] = converted("block", name, value, default)
        if not least <= chosen[name] <= most:
            raise bad_value("block", name, value, default)
    deadline = math.inf if settings.time_limit is None else time.monotonic() + settings.time_limit
    return Options(deadline, settings.objective_floor, settings.progress, **chosen)
