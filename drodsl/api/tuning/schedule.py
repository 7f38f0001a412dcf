"""Cuts the solves into runs, and sends those that no checkpoint holds to the workers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from drodsl.api.problem import require_time_limit
from drodsl.api.tuning import workers
from drodsl.api.tuning.checkpoint import Checkpoint
from drodsl.api.tuning.grid import Setting
from drodsl.api.tuning.splits import Scheme
from drodsl.api.tuning.trials import Job, Solving, Task, Trial
from drodsl.base.cluster.clients import connect
from drodsl.base.diagnostics import error
from drodsl.program import registry
from drodsl.program.program import Program
from drodsl.program.solver import uses_start
from drodsl.solve import choice

_LONGEST_RUN, _RUN_NONZEROS = 10, 10_000_000  # the second keeps what an interruption loses to seconds


@dataclass(frozen=True, eq=False)
class Means:
    """How and where the solves are to run. `Model.evaluate` describes the fields."""

    solver: str | None = None
    time_limit: float | None = None
    options: Mapping[str, object] | None = None
    jobs: int | None = None
    cluster: object = None
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        if self.solver is not None:
            registry.find(str(self.solver))
        require_time_limit(self.time_limit)
        if (jobs := self.jobs) is not None and (not isinstance(jobs, Integral) or jobs == 0):
            message = f"the jobs must be a positive whole number, or -1 for all cores, not {jobs}"
            raise error("argument", message)
        if jobs is not None and self.cluster is not None:
            message = "the jobs are local processes, and a cluster has its own"
            raise error("argument", message, help="keep one of them")

    @property
    def solving(self) -> Solving:
        return Solving(self.solver, self.time_limit, self.options or {})


def means_and_scheme(how: Mapping[str, Any]) -> tuple[Means, Scheme]:
    """Each takes the keywords that are named like its fields."""
    names = how.keys() & {each.name for each in fields(Means)}
    return Means(**{k: how[k] for k in names}), Scheme(**{k: how[k] for k in how.keys() - names})


def run_length(program: Program, solver: str | None) -> int:
    """How many settings one worker solves in a row. That pays where each can start from the last.

    It goes by sizes and never by the clock, so that the scores do not depend on the number of workers.
    """
    first = next(choice.automatic(program)) if solver is None else choice.named(solver, program)
    if not uses_start(first, program):
        return 1
    return int(np.clip(_RUN_NONZEROS // max(program.size.nonzeros, 1), 1, _LONGEST_RUN))


@dataclass(eq=False)
class Record:
    """The trials so far. Each setting is run once, however often the grid grows."""

    job: Job
    length: int
    means: Means
    store: Checkpoint | None = None
    resumed: int = 0  # the trials that the checkpoint held
    _done: dict[str, list[Trial]] = field(default_factory=dict)

    def trials(self, settings: Sequence[Setting]) -> list[Trial]:
        """The trials of these settings, numbered by their setting's place in the list."""
        job = replace(self.job, settings=[each for each in settings if repr(each) not in self._done])
        for trial in self._run(job):
            self._done.setdefault(repr(job.settings[trial["setting"]]), []).append(trial)
        return [
            {**trial, "setting": k} for k, each in enumerate(settings) for trial in self._done[repr(each)]
        ]

    def _run(self, job: Job) -> list[Trial]:
        splits, settings = range(len(job.splits)), range(len(job.settings))
        runs = [
            tuple((split, k) for k in settings[first : first + self.length])
            for split in splits
            for first in settings[:: self.length]
        ]
        tasks = [task for run in runs for task in run]
        stored = self.store.read(job.settings) if self.store else {}
        done: dict[Task, Trial] = {task: stored[task] for task in tasks if task in stored}
        # A run that was cut short starts again, so that its solves start where they would have.
        resumed, pending = len(done), [run for run in runs if not done.keys() >= set(run)]
        pending.sort(key=len, reverse=True)  # short runs at the end keep all workers busy
        before = len(self._done) * len(splits)
        progress = self.means.progress or (lambda *_: None)
        progress(before + resumed, before + len(tasks))
        with ExitStack() as stack:
            if self.means.cluster is None or not pending:
                finished = workers.locally(job, pending, self.means.jobs)
            else:
                finished = workers.on_cluster(job, pending, connect(self.means.cluster, stack))
            for trial in stack.enter_context(closing(finished)):
                if done.setdefault((trial["split"], trial["setting"]), trial) is not trial:
                    continue
                if self.store and trial["status"] != "failed":  # that may have been the machine's fault
                    self.store.add(job.settings[trial["setting"]], trial)
                progress(before + len(done), before + len(tasks))
        self.resumed += resumed
        return [done[task] for task in tasks]
