"""A model compiled with its data."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drodsl.api.attached import with_attached
from drodsl.api.result import Result
from drodsl.base import clock
from drodsl.base.diagnostics import DroError, error
from drodsl.compile.context import Gathered
from drodsl.compile.set_registry import Signatures
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.model import Model
from drodsl.ir.refill import refilled
from drodsl.language.check import check
from drodsl.language.syntax.tree import Node, Tree
from drodsl.program import registry
from drodsl.program.products import Point
from drodsl.rewrite.driver import Driver
from drodsl.solve.alignment import aligned, in_order_of
from drodsl.solve.choice import too_large
from drodsl.solve.edited import require_sound
from drodsl.solve.joint import Joint
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.verify.statistics import with_numbers_in_sets

if TYPE_CHECKING:
    from drodsl.api.comparison.record import Comparison
    from drodsl.display.explain import Subject
    from drodsl.program.pyomo import Edits, Written
    from drodsl.program.pyomo.naming import Naming


class Problem(Driver):
    """A model with its data and its program. :meth:`Model.compile` makes one."""

    def __init__(
        self,
        tree: Tree,
        tables: Mapping[str, Samples],
        params: Mapping[str, object],
        generic: bool = False,
        gathered: Gathered | None = None,
        start: Point | None = None,
        checked: Model | None = None,
    ) -> None:
        """`checked` is the model with these tables and params, if that is known already."""
        self.tree, self._start = tree, start
        ordered, self._params = (tables, dict(params)) if checked else aligned(tree, tables, params)
        instance = Instance(checked, tables) if checked else _instance(tree, ordered, self._params)
        super().__init__(instance, generic, gathered if ordered is tables else None)
        self._written: Written | None = None
        self._last: Outcome | None = None

    def __repr__(self) -> str:
        size = self.size
        return (
            f"<drodsl.Problem: {self.program.kind}, {size.variables:,} variables, {size.constraints:,} rows>"
        )

    def _repr_html_(self) -> str:
        from drodsl.display import html

        return html.problem(self)

    @property
    def params(self) -> Mapping[str, object]:
        """The params that were overridden."""
        return self._params

    @property
    def pyomo(self) -> Any:
        """A ConcreteModel under the user's names. What is added to it takes part in the next solve."""
        if self._written is None:
            self._require_writable("`solve` needs no Pyomo model unless a Pyomo solver is named")
            from drodsl.program.pyomo import write
            from drodsl.program.pyomo.ranges import require_faithful

            written = write(self.scaled, self.compiled.sense, naming := self._naming(), self)
            require_faithful(self.scaled, written.own.layout.flat, naming, "the Pyomo model")
            self._written = written
            if self._last is not None:
                self._show(self._last)
        return self._written.model

    def attach(self, block: Any, variables: Mapping[str, Any] | None = None) -> None:
        """Writes the constraints into a block of a Pyomo model, and the objective as `block.value`.

        `variables` maps some of the decisions' names to that model's own variables. The rest are made in the
        block.
        """
        from drodsl.api.given import given_entries, require_block
        from drodsl.program.pyomo import attach

        self._require_writable("attach the problem for fewer samples")
        if self._edits() is not None:
            message = "the changes made to `problem.pyomo` cannot be carried over to another model"
            raise error("edited", message, help="attach a new problem, and make the changes in your model")
        if self.compiled.uses_tangents:
            message = "the generic program of a smooth loss grows during a solve, so it cannot be attached"
            raise error("attach", message, help="compile without `generic=True`")
        require_block(block)
        given = given_entries(self.instance.model, block, {} if variables is None else variables)
        attach(block, self.scaled, self.compiled.sense, self._naming(), self, given)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the program to a path that ends in .lp, .mps, .nl or .cbf, with any changes to `pyomo`."""
        from drodsl.program.files.export import export

        self._require_writable("write the program for fewer samples")
        edits = self._edits()
        require_sound(self.compiled, edits)
        edited = self._written if edits else None
        export(Path(path), self.scaled, self.compiled.sense, self.exact, edited, self._naming())

    def explain(self, format: str = "text") -> str:
        """The model and its program as mathematics, in the format "text", "markdown" or "latex"."""
        from drodsl.display.explain import explain

        return explain(self._subject(), format)

    def with_params(self, params: Mapping[str, object]) -> Problem:
        """The same model and samples with these parameters changed. Nothing is parsed or read again.

        A param that serves only as an option of sets, such as a radius, needs no new check either.
        If this problem has been solved, a solver that can will start from its answer.
        """
        if self._edits() is not None:
            message = "the changes made to `problem.pyomo` cannot be carried over to other parameters"
            raise error(
                "edited", message, help="change the parameters first, then the new problem's Pyomo model"
            )
        return self._changed(params)

    def solve(
        self,
        solver: str | None = None,
        *,
        time_limit: float | None = None,
        options: Mapping[str, object] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Result:
        """Solves the program and checks the answer. Returns a :class:`Result`, also if there is no optimum.

        Args:
            solver: A solver's name. By default it tries the quickest that fits, and others if the answer
                fails the check.
            time_limit: In seconds.
            options: The solver's own options, by name.
            progress: Is called with a line of text now and then.
        """
        started = time.monotonic()
        self._show(None)
        request = replace(_request(solver, time_limit, options, progress), start=self._start)
        outcome = None
        try:
            with clock.limit(time_limit):
                answer, outcome = self._answer(request, self._written)
                result = Result.of(answer, self.tree, self.instance)
                if self._written is not None:
                    result = with_attached(result, outcome, self._written, request)
        finally:
            self._show(outcome)
        result = replace(result, seconds=time.monotonic() - started)
        if self.instance.is_distributed:
            with suppress(DroError):
                _ = result.fit  # which may need statistics of the rows, and should outlive the cluster
        return result

    def compare(
        self,
        solver: str | None = None,
        *,
        time_limit: float | None = None,
        options: Mapping[str, object] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Comparison:
        """Compares the plans made as written, on the samples and at the mean outcome.

        It takes the arguments of :meth:`solve`, and returns a :class:`~.Comparison`.
        """
        from drodsl.api.comparison.plans import compare

        self.instance.require_at_hand("`compare`")
        if self._edits() is not None:
            message = "the changes made to `problem.pyomo` cannot be carried over to other models"
            raise error("edited", message, help="state them in the model, or compare a new problem")
        request = _request(solver, time_limit, options, progress)
        with clock.limit(time_limit):
            return compare(self.instance, request)

    def _changed(self, params: Mapping[str, object]) -> Problem:
        last = self._last
        start = last.candidate.point if last and last.candidate and last.decisions else None
        changes = {
            k: v for k, v in params.items() if not (isinstance(v, Real | str) and v is self._params.get(k))
        }
        checked = refilled(self.instance.model, changes)
        params = self._params | {k: in_order_of(value, self._params.get(k)) for k, value in changes.items()}
        return Problem(self.tree, self.instance.tables, params, self._generic, self._gathered, start, checked)

    def _subject(self) -> Subject:
        from drodsl.display.explain import Subject

        self.instance.require_at_hand("`explain`")

        def meanings() -> dict[Node, object]:
            found: dict[Node, object] = {}
            facts = {name: samples.facts for name, samples in self.instance.tables.items()}
            check(self.tree, Signatures(), self._params, facts, found, is_fitted=True)
            return found

        notes = ("This is the program of one batch of samples.",) * (self._unwritable is not None)
        notes += ("The changes made to the Pyomo model are not shown.",) * (self._edits() is not None)
        return Subject(
            self.instance.model,
            self.compiled,
            self.reductions,
            self.exact,
            notes,
            self.tree,
            meanings,
        )

    def _naming(self) -> Naming:
        from drodsl.api.naming import naming_of

        return naming_of(self.instance.model, self.compiled)

    def _edits(self) -> Edits | None:
        return None if self._written is None else self._written.edits()

    def _require_writable(self, if_too_large: str) -> None:
        self.instance.require_at_hand("the whole program")
        if (refusal := self._unwritable) is not None:
            raise refusal
        if reason := too_large(self.program, pyomo=True):
            raise error("limit", reason, help=if_too_large)

    def _show(self, outcome: Outcome | None) -> None:
        """Puts a solution into the Pyomo model, and leaves no other behind."""
        self._last = outcome
        if self._written is None:
            return
        if outcome is None or outcome.decisions is None:
            self._written.clear()
            return
        candidate = outcome.candidate
        if isinstance(candidate, Joint):
            self._written.restore(candidate.state)
            return
        if candidate and candidate.compiled is self.compiled and candidate.claim.values is not None:
            self._written.load(candidate.claim.values)
        self._written.load_decisions(outcome.decisions)


def instance_of(tree: Tree, tables: Mapping[str, Samples], params: Mapping[str, object]) -> Instance:
    return _instance(tree, *aligned(tree, tables, params))


def _instance(tree: Tree, tables: Mapping[str, Samples], params: Mapping[str, object]) -> Instance:
    facts = {name: samples.facts for name, samples in tables.items()}
    return with_numbers_in_sets(Instance(check(tree, Signatures(), params, facts), tables))


def _request(
    solver: str | None,
    time_limit: float | None,
    options: Mapping[str, object] | None,
    progress: Callable[[str], None] | None,
) -> Request:
    require_time_limit(time_limit)
    if solver is not None:
        registry.find(str(solver))
    return Request(solver, options or {}, progress or (lambda _: None))


def require_time_limit(seconds: object) -> None:
    if seconds is not None and not (isinstance(seconds, Real) and float(seconds) > 0):
        raise error("argument", f"the time limit must be a positive number of seconds, not {seconds!r}")
