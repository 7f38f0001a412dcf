"""A model with recourse, solved as the one-stage model that it was rewritten to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drodsl.api.result import Result
from drodsl.base.diagnostics import DroError
from drodsl.compile.assemble import Compiled
from drodsl.rewrite.recourse.restate import Restated
from drodsl.solve.methods.method import Method
from drodsl.solve.methods.two_stage_answer import two_stage_result
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written


@dataclass(frozen=True, eq=False)
class TwoStages:
    restated: Restated
    rewritten: Method

    @property
    def compiled(self) -> Compiled:
        return self.rewritten.compiled

    @property
    def reductions(self) -> Mapping[str, str]:
        return {"recourse": self.restated.form.value, **self.rewritten.reductions}

    @property
    def is_exact(self) -> bool:
        return self.restated.form.is_exact and self.rewritten.is_exact

    @property
    def unwritable(self) -> DroError | None:
        return self.rewritten.unwritable

    def solve(self, request: Request, written: Written | None) -> tuple[Result, Outcome | None]:
        result, outcome = self.rewritten.solve(request, written)
        if outcome is None:
            return result, None
        is_edited = written is not None and written.edits() is not None
        return two_stage_result(self.restated, result, outcome, request, is_edited), outcome
