"""A model compiled with its data."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drodsl import batches, registry
from drodsl.ambiguity import Signatures
from drodsl.answer import result_of
from drodsl.arrays import Matrix
from drodsl.check import check
from drodsl.compiler.assemble import assemble
from drodsl.conic.program import Program, Size
from drodsl.conic.scaled import Scaled
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.diagnostics import error
from drodsl.lowering.context import Mode
from drodsl.result import Result
from drodsl.solving import outcomes
from drodsl.solving.choice import too_large
from drodsl.solving.request import Outcome, Request
from drodsl.solving.settle import Settler
from drodsl.solving.supports import admit_samples
from drodsl.syntax import Tree

if TYPE_CHECKING:
    from drodsl.emit.pyomo import Written
    from drodsl.explain import Subject
    from drodsl.recourse.restate import Restated


class Problem:
    def __init__(
        self,
        tree: Tree,
        tables: Mapping[str, Samples],
        params: Mapping[str, object],
        generic: bool = False,
        gathered: dict[tuple[str, bytes], Matrix] | None = None,
    ) -> None:
        self._tree, self._params = tree, dict(params)
        model = check(tree, Signatures(), params, {name: samples.facts for name, samples in tables.items()})
        instance = admit_samples(Instance(model, tables))
        self._origin = (tree, instance)
        self._two_stages: Restated | None = None
        if model.second_stage is not None:
            from drodsl.recourse.restate import restate

            self._two_stages = restate(instance, generic)
            instance = self._two_stages.instance
        settler = Settler(instance, Request())
        folded = settler.folded_model()
        self._batches = None if generic else batches.plan(folded)
        self.compiled = (
            self._batches.one_batch() if self._batches else assemble(folded, Mode(generic), gathered)
        )
        self._constants = settler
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
        """Those that were overridden."""
        return self._params

    @property
    def scaled(self) -> Scaled:
        return self.compiled.scaled

    @property
    def program(self) -> Program:
        return self.compiled.program

    @property
    def size(self) -> Size:
        return self.program.size

    @property
    def reductions(self) -> Mapping[str, str]:
        """Each one that was used, with its reason."""
        recourse = {"recourse": self._two_stages.form.value} if self._two_stages else {}
        by_batches = {batches.SOLVER: self._batches.reason} if self._batches else {}
        return {**recourse, **by_batches, **self.compiled.reductions}

    @property
    def exact(self) -> bool:
        """Whether the program states the model exactly. If not, a solve may still find nothing lost."""
        if self._batches or (self._two_stages and not self._two_stages.form.is_exact):
            return False
        return self._constants.is_exact and not (self.compiled.omits_support or self.compiled.uses_tangents)

    @property
    def pyomo(self) -> Any:
        """A ConcreteModel under the user's names. What is added to it takes part in the next solve."""
        if self._written is None:
            if self._batches:
                raise batches.no_program()
            if reason := too_large(self.program, pyomo=True):
                raise error(
                    "limit", reason, help="`solve` needs no Pyomo model unless a Pyomo solver is named"
                )
            from drodsl.emit.pyomo import write
            from drodsl.emit.pyomo.ranges import require_faithful

            written = write(self.scaled, self._sense)
            require_faithful(self.scaled, written.layout.flat, "the Pyomo model")
            self._written = written
            if self._last is not None:
                self._show(self._last)
        return self._written.model

    def write(self, path: str | os.PathLike[str]) -> None:
        """The program as a .lp, .mps, .nl or .cbf file, with the changes made to `pyomo`."""
        from drodsl.emit.files.export import export

        if self._batches:
            raise batches.no_program()
        if reason := too_large(self.program, pyomo=True):
            raise error("limit", reason, help="write the program for fewer samples")
        edits = None if self._written is None else self._written.edits()
        outcomes.require_sound(self.compiled, edits)
        export(Path(path), self.scaled, self._sense, self.exact, self._written if edits else None)

    def explain(self, format: str = "text") -> str:
        """The model and its program as mathematics: as "text", "markdown" or a "latex" document."""
        from drodsl.explain import explain

        return explain(self._subject(), format)

    def _subject(self) -> Subject:
        from drodsl.explain import Subject

        def changed(params: Mapping[str, object]) -> Subject:
            return Problem(self._tree, instance.tables, {**self._params, **params}, generic)._subject()

        instance, generic = self._origin[1], self.compiled.mode.generic
        is_edited = self._written is not None and self._written.edits() is not None
        notes = ("This is the program of one batch of samples.",) * bool(self._batches)
        notes += ("The changes made to the Pyomo model are not shown.",) * is_edited
        return Subject(instance.model, self.compiled, self.reductions, self.exact, notes, changed)

    def with_params(self, params: Mapping[str, object]) -> Problem:
        """The same model and samples with these parameters changed. Nothing is parsed or read again."""
        if self._written is not None and self._written.edits() is not None:
            message = "the changes made to `problem.pyomo` cannot be carried over to other parameters"
            raise error(
                "edited", message, help="change the parameters first, then the new problem's Pyomo model"
            )
        tables, generic = self.compiled.instance.tables, self.compiled.mode.generic
        return Problem(self._tree, tables, {**self._params, **params}, generic, self.compiled.gathered)

    def solve(
        self,
        solver: str | None = None,
        *,
        time_limit: float | None = None,
        options: Mapping[str, object] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Result:
        """With no `solver`, the quickest that can do the job, and others if its answer fails the check."""
        started = time.monotonic()
        self._show(None)
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise error(
                "argument", f"the time limit must be a positive number of seconds, not {time_limit!r}"
            )
        if solver is not None:
            registry.find(str(solver))
        deadline = None if time_limit is None or time_limit == float("inf") else started + time_limit
        request = Request(solver, options or {}, deadline, progress or (lambda _: None))
        if self._batches and solver is not None:  # a solver can take only the exact program
            exact = Problem(self._tree, self.compiled.instance.tables, self._params, generic=True)
            return exact.solve(solver, time_limit=time_limit, options=options, progress=progress)
        if self._batches:
            result = self._batches.solve(self.compiled, request)
            return replace(result, seconds=time.monotonic() - started, origin=self._origin)
        try:
            outcome = outcomes.solve(self.compiled, request, self._written)
            sense = self._sense if self._written is None else self._written.current_sense()
            result = result_of(self.compiled, outcome, request, sense, self._constants)
            if self._two_stages is not None:
                from drodsl.recourse.answer import two_stage_result

                is_edited = self._written is not None and self._written.edits() is not None
                result = two_stage_result(self._two_stages, result, outcome, request, is_edited)
        except BaseException:
            self._show(None)
            raise
        self._show(outcome)
        result = replace(
            result, messages=(*batches.positive_classes(self.compiled.instance), *result.messages)
        )
        return replace(result, seconds=time.monotonic() - started, origin=self._origin)

    @property
    def _sense(self) -> int:
        objective = self.compiled.instance.model.objective
        return 1 if objective is None else objective.sense

    def _show(self, outcome: Outcome | None) -> None:
        """Puts a solution into the Pyomo model, and leaves no other behind."""
        self._last = outcome
        if self._written is None:
            return
        if outcome is None or outcome.decisions is None:
            self._written.clear()
            return
        candidate = outcome.candidate
        if (
            candidate is not None
            and candidate.compiled is self.compiled
            and candidate.claim.values is not None
        ):
            self._written.load(candidate.claim.values)
        self._written.load_decisions(outcome.decisions)
