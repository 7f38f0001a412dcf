"""What every rewrite provides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from drodsl.base.diagnostics import DroError
from drodsl.data.instance import Instance
from drodsl.solve.answer import Answer
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request


@dataclass(frozen=True)
class Run:
    """One solve of the model at the end of the chain."""

    request: Request
    outcome: Outcome
    is_edited: bool  # whether the user had changed the Pyomo model


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A rewrite that has been applied. A subclass adds the fields that its `invert` needs."""

    instance: Instance  # the simpler model

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        """Whether the rewrite applies. With `generic`, only those that the compiler depends on do."""
        raise NotImplementedError

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        raise NotImplementedError

    def invert(self, answer: Answer, run: Run) -> Answer:
        """Turns an answer to the simpler model into one to the model that `apply` was given.

        If the two models may differ in their optimum or their feasibility, it must set `exact` to False.
        """
        raise NotImplementedError

    def refined(self, outcome: Outcome, request: Request) -> Outcome:
        """Chooses among optima of the compiled program that are not equally good for the given model."""
        return outcome

    def shortcut(self, request: Request) -> Outcome | None:
        """Returns an outcome that is found without solving the compiled program, if there is one."""
        return None

    @property
    def reductions(self) -> Mapping[str, str]:
        """The names and reasons that the user is shown."""
        return {}

    @property
    def is_exact(self) -> bool:
        return True

    @property
    def unwritable(self) -> DroError | None:
        """The error to raise if the simpler model may be described, but not solved or handed out."""
        return None
