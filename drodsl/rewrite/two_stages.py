"""Rewrites a model with `recourse` decisions as a model of one stage.

The work is done in the package `recourse`, which is slow to import and so is loaded on first use.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from drodsl.data.instance import Instance
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer

if TYPE_CHECKING:
    from drodsl.rewrite.recourse.restate import Restated


@dataclass(frozen=True, eq=False)
class TwoStages(Rewrite):
    restated: Restated

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        return instance.model.second_stage is not None

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        from drodsl.rewrite.recourse.restate import restate

        restated = restate(instance, generic)
        return cls(restated.instance, restated)

    def invert(self, answer: Answer, run: Run) -> Answer:
        from drodsl.rewrite.recourse.answer import two_stage_answer

        return two_stage_answer(self.restated, answer, run)

    @property
    def reductions(self) -> Mapping[str, str]:
        return {"recourse": self.restated.form.value}

    @property
    def is_exact(self) -> bool:
        return self.restated.form.is_exact
