"""What comes of a solve, before it is put in the user's terms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from drodsl.base.arrays import Floats
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import GAP
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate

SUPPORT_LEFT_OUT = "the support does not bind: the worst case fits inside it, so it was left out"


@frozen()
class Outcome:
    """The status and the bounds are those of the compiled program, with its objective minimised."""

    status: Status
    solver: str
    messages: tuple[str, ...] = ()
    decisions: Mapping[str, Floats] | None = None
    upper: float | None = None
    lower: float | None = None
    gap: float | None = None
    is_proved: bool = False  # whether multipliers prove `lower`, or that the program is infeasible
    is_exact: bool = True  # whether the status and `lower` hold for the model too
    candidate: Candidate | None = None
    is_zero_model: bool = False
    is_unresolved: bool = False  # a search over integers found the candidate, but at too coarse a scale

    @staticmethod
    def at(
        candidate: Candidate,
        status: Status,
        solver: str,
        messages: Iterable[str],
        lower: float,
        is_proved: bool = False,
        upper: float | None = None,  # in place of the candidate's value
    ) -> Outcome:
        """A bound that exceeds the value within the tolerance is reported as far below, so the gap shows."""
        upper, known, gap = candidate.upper if upper is None else upper, None, None
        if lower > -math.inf:
            known = min(lower, 2 * upper - lower)
            width = upper - known
            gap = width / abs(upper) if upper else math.inf if width else 0.0
            if gap > GAP and candidate.distance(upper, known) <= GAP:
                gap = width  # near zero, where only the floor closes it
        found = Outcome(status, solver, tuple(messages), candidate.decisions, upper, known, gap, is_proved)
        return replace(found, is_exact=not candidate.compiled.is_only_a_bound, candidate=candidate)

    @property
    def width(self) -> float:
        """The gap in the user's units."""
        return math.inf if self.upper is None or self.lower is None else abs(self.upper - self.lower)

    def after(self, *messages: str) -> Outcome:
        return replace(self, messages=(*messages, *self.messages)) if messages else self
