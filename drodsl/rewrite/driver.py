"""The way from a checked model to an answer: apply the rewrites, compile, solve, and invert the rewrites."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from drodsl.base import clock, limits
from drodsl.base.clock import OutOfTimeError
from drodsl.base.diagnostics import DroError, Span
from drodsl.compile.assemble import Compiled, assemble
from drodsl.compile.context import Gathered, Mode
from drodsl.compile.pieces import TooManyPiecesError
from drodsl.data.instance import Instance
from drodsl.program.program import Program, Size
from drodsl.program.scaled import Scaled
from drodsl.program.solver import Status
from drodsl.rewrite.batches import Batches
from drodsl.rewrite.constants import Constants
from drodsl.rewrite.distributed import Distributed
from drodsl.rewrite.entries import Entries
from drodsl.rewrite.long_sums import LongSums
from drodsl.rewrite.rules import Rules
from drodsl.rewrite.step import Rewrite, Run
from drodsl.rewrite.two_stages import TwoStages
from drodsl.rewrite.zero_model import ZeroModel
from drodsl.solve import diagnosis, distributed, edited
from drodsl.solve.answer import Answer, answer_of
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.supports import admit_samples

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written

CHAIN: tuple[type[Rewrite], ...] = (
    Distributed,
    Rules,
    Entries,
    TwoStages,
    LongSums,
    Constants,
    Batches,
    ZeroModel,
)

_SLOW_NONZEROS, _SMALLER = 30_000, 4  # a safe form is tried before a program this large, if that much smaller
_NOT_THE_MODEL = (
    "so only an approximation is infeasible, and the model itself may not be; loosen the constraints, or use "
    "a form that is solved exactly"
)


class Driver:
    """A model with its data, and the program that it compiles to."""

    def __init__(
        self,
        instance: Instance,
        generic: bool = False,
        gathered: Gathered | None = None,
        long_sums: frozenset[Span] = frozenset(),
    ) -> None:
        self._generic, self._gathered = generic, {} if gathered is None else gathered
        self._long_sums = long_sums
        # Some rewrites call a solver. If that takes long it is left to `solve`, which has the user's limit.
        with clock.limit(limits.COMPILE_SOLVER_SECONDS), suppress(OutOfTimeError):
            self.instance = admit_samples(instance)
            if self.compiled.program.is_distributed:
                distributed.solver_for(self.program)

    @cached_property
    def _steps(self) -> list[Rewrite]:
        steps, instance = [], replace(self.instance, long_sums=self._long_sums)
        for rewrite in CHAIN:
            if rewrite.accepts(instance, self._generic):
                steps.append(rewrite.apply(instance, self._generic))
                instance = steps[-1].instance
        return steps

    @cached_property
    def compiled(self) -> Compiled:
        """The compiled model. If a set refuses to multiply out a sum, the rewrites start again."""
        while True:
            try:
                return assemble(self._steps[-1].instance, Mode(self._generic), self._gathered)
            except TooManyPiecesError as refusal:
                if (
                    (span := refusal.diagnostics[0].span) is None
                    or span in self._long_sums
                    or self.instance.is_distributed
                ):
                    raise
                self._long_sums |= {span}
                vars(self).pop("_steps", None)

    @property
    def scaled(self) -> Scaled:
        return self.compiled.scaled

    @property
    def program(self) -> Program:
        return self.compiled.program

    @property
    def size(self) -> Size:
        """The program's numbers of `variables`, `constraints` and `nonzeros`."""
        return self.program.size

    @property
    def reductions(self) -> Mapping[str, str]:
        """Each reduction that was used, with its reason."""
        rewritten = {name: reason for step in self._steps for name, reason in step.reductions.items()}
        return {**rewritten, **self.compiled.reductions}

    @property
    def exact(self) -> bool:
        """Whether the program states the model exactly. If not, a solve may still find nothing lost."""
        is_approximate = self.compiled.is_only_a_bound or self.compiled.uses_tangents
        return not is_approximate and all(step.is_exact for step in self._steps)

    @property
    def _unwritable(self) -> DroError | None:
        return next(filter(None, (step.unwritable for step in self._steps)), None)

    def _answer(self, request: Request, written: Written | None) -> tuple[Answer, Outcome | None]:
        """Solves the model. The outcome is that of `compiled`, and `written` is its Pyomo model."""
        try:
            return self._solved(request, written)
        except OutOfTimeError as late:
            return Answer(Status.LIMIT, "none", Size(0, 0, 0), (late.diagnostics[0].message,), False), None

    def _solved(self, request: Request, written: Written | None) -> tuple[Answer, Outcome | None]:
        compiled = self.compiled
        if request.solver is not None and self._unwritable:  # a solver can take only the whole program
            return Driver(self.instance, generic=True)._answer(request, None)[0], None
        if written is None and (safe := self._by_safe_form(request)) is not None:
            return safe, None
        edits = None if written is None else written.edits()
        edited.require_sound(compiled, edits)
        outcome = next(filter(None, (step.shortcut(request) for step in self._steps)), None)
        if outcome is None or not edited.admits(written, edits, outcome):
            outcome = diagnosis.solve(compiled, request, written, edits is not None)
        for step in self._steps if edits is None else ():
            outcome = step.refined(outcome, request)
        sense = compiled.sense if written is None else written.current_sense()
        return self._inverted(outcome, request, sense, edits is not None), outcome

    def _by_safe_form(self, request: Request) -> Answer | None:
        """Tries the safe form of sums that are slow to solve multiplied out. It stands if its bounds meet."""
        spans = self.compiled.relaxations.long_sums
        if (
            self._generic
            or spans <= self._long_sums
            or self.instance.is_distributed
            or self.size.nonzeros < _SLOW_NONZEROS
        ):
            return None
        with suppress(DroError):
            safe = Driver(self.instance, gathered=self._gathered, long_sums=self._long_sums | spans)
            if _SMALLER * safe.size.nonzeros < self.size.nonzeros:
                answer = safe._answer(replace(request, start=None), None)[0]
                is_best = request.is_late and answer.certificate is not None  # there will be no other
                return answer if is_best or (answer.exact and answer.status is Status.OPTIMAL) else None
        return None

    def _inverted(self, outcome: Outcome, request: Request, sense: int, is_edited: bool) -> Answer:
        """An outcome of `compiled` as an answer to the model as written."""
        answer = answer_of(self.compiled, outcome, sense)
        for step in reversed(self._steps):
            answer = step.invert(answer, Run(request, outcome, is_edited))
        if answer.status is Status.INFEASIBLE and not answer.exact:  # a status speaks of the model as written
            answer = replace(answer, status=Status.FAILED, messages=(*answer.messages, _NOT_THE_MODEL))
        return answer
