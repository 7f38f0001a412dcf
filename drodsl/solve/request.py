"""What the caller asks of a solve."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from drodsl.program.products import Point
from drodsl.program.solver import Settings


@dataclass(frozen=True)
class Request:
    solver: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    deadline: float | None = None  # by time.monotonic
    progress: Callable[[str], None] = lambda _: None
    doubted: str | None = None  # a solver that the automatic choice asks last
    start: Point | None = None  # the answer under other parameters

    @property
    def is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def on_the_side(self) -> Request:
        """For the compiler's own small problems."""
        return replace(self, solver=None, options={}, start=None)

    def settings(self, attempt: int = 0, objective_floor: float = Settings.objective_floor) -> Settings:
        remaining = None if self.deadline is None else max(self.deadline - time.monotonic(), 1e-3)
        return Settings(remaining, self.options, attempt, objective_floor, self.progress)
