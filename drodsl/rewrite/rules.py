"""Puts an affine rule in place of each recourse decision that follows one.

The work is done in the package `policies`, which is loaded on first use.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from drodsl.data.instance import Instance
from drodsl.ir.policies import ruled
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer

if TYPE_CHECKING:
    from drodsl.rewrite.policies.restate import Ruled


@dataclass(frozen=True, eq=False)
class Rules(Rewrite):
    restated: Ruled

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        return bool(ruled(instance.model))

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        from drodsl.rewrite.policies.restate import restate

        restated = restate(instance, ruled(instance.model))
        return cls(restated.instance, restated)

    def invert(self, answer: Answer, run: Run) -> Answer:
        from drodsl.rewrite.policies.answer import answer_with_rules

        return answer_with_rules(self.restated, answer, run)

    @property
    def reductions(self) -> Mapping[str, str]:
        found = {}
        for each in self.restated.unknowns:
            reason = "it is" if each.decision.is_affine else "to be safe, it is restricted to"
            rule = f"one affine function of what it sees, for all outcomes: {each.level.name}"
            if each.slope:
                rule += f" at a central outcome, plus {each.slope.name} times each value less its centre"
            found[f"the rule of {each.decision.name}"] = f"{reason} {rule}"
        return found

    @property
    def is_exact(self) -> bool:
        return not self.restated.restricted
