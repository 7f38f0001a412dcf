"""What the caller asks of a solve."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field, replace

from drodsl.base import clock
from drodsl.base.frozen import frozen
from drodsl.base.watch import SHORTEST_LIMIT
from drodsl.program.products import Point
from drodsl.program.solver import Settings


@frozen(eq=True)
class Request:
    """The time limit is not here but in `base.clock`, so that no side problem can escape it."""

    solver: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    progress: Callable[[str], None] = lambda _: None
    doubted: str | None = None  # a solver that the automatic choice asks last
    start: Point | None = None  # the answer under other parameters

    @property
    def is_late(self) -> bool:
        return clock.seconds_left() == 0

    def on_the_side(self) -> Request:
        """The request for a side problem, to which the user's solver and options do not apply."""
        return replace(self, solver=None, options={}, start=None)

    def settings(self, attempt: int = 0, objective_floor: float = Settings.objective_floor) -> Settings:
        left = clock.seconds_left()
        remaining = None if left is None else max(left, SHORTEST_LIMIT)
        return Settings(remaining, self.options, attempt, objective_floor, self.progress)
