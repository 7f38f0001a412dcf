"""A model that is one convex program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drodsl.api.result import Result
from drodsl.compile.assemble import Compiled
from drodsl.solve import outcomes
from drodsl.solve.answer import result_of
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written


@dataclass(frozen=True, eq=False)
class Direct:
    compiled: Compiled
    constants: RiskValues  # what folded the model before it was compiled

    unwritable = None

    @property
    def reductions(self) -> Mapping[str, str]:
        return self.compiled.reductions

    @property
    def is_exact(self) -> bool:
        return self.constants.is_exact and not (self.compiled.is_only_a_bound or self.compiled.uses_tangents)

    def solve(self, request: Request, written: Written | None) -> tuple[Result, Outcome]:
        outcome = outcomes.solve(self.compiled, request, written)
        sense = self.compiled.sense if written is None else written.current_sense()
        return result_of(self.compiled, outcome, request, sense, self.constants), outcome
