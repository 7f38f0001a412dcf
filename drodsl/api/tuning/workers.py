"""Runs trials here, in other processes, or on a Dask cluster. Each yields them as they finish."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain
from typing import Any

from drodsl.api.tuning.trials import Job, Run, Trial
from drodsl.base.cluster.clients import WORKER_SECONDS, ignoring_ctrl_c
from drodsl.base.diagnostics import error
from drodsl.base.threads import blas_threads

_WORTH_PROCESSES = 3.0  # seconds of work left; starting them takes about one
_SENDINGS = 3
_ONE_SOLVE = threading.Lock()  # solvers change the state of their process


def locally(job: Job, runs: Sequence[Run], jobs: int | None) -> Generator[Trial]:
    """Runs the trials on this machine. With `jobs` None, processes start only once the work proves long."""
    from joblib import effective_n_jobs

    count, seconds = effective_n_jobs(jobs or -1), list[float]()
    if jobs is not None and min(count, len(runs)) > 1:
        yield from _in_processes(job, runs, count, meanwhile=())
        return
    for position, run in enumerate(runs):
        later, trials = runs[position + 1 :], _timed(job.run(run), seconds)
        for trial in trials:
            yield trial
            if min(count, len(later)) > 1 and _is_long(seconds, sum(map(len, later))):
                yield from _in_processes(job, later, count, meanwhile=trials)
                return


def _timed(trials: Iterator[Trial], seconds: list[float]) -> Iterator[Trial]:
    while True:
        started = time.monotonic()
        with blas_threads(1):  # BLAS's threads mostly wait for each other on such matrices
            if (trial := next(trials, None)) is None:
                return
        seconds.append(time.monotonic() - started)
        yield trial


def _is_long(seconds: list[float], remaining: int) -> bool:
    # The first trial also pays for imports.
    usual = sum(seconds[1:]) / len(seconds[1:]) if seconds[1:] else sum(seconds) - 2
    return usual * remaining > _WORTH_PROCESSES


def _in_processes(job: Job, runs: Sequence[Run], count: int, meanwhile: Iterable[Trial]) -> Iterator[Trial]:
    """`meanwhile` is worked through here while the processes start."""
    from joblib import Parallel, delayed, effective_n_jobs, parallel_config

    count = min(count, len(runs))
    threads = max(effective_n_jobs(-1) // count, 1)
    # joblib maps large arrays into the workers' memory once, however many tasks refer to them.
    with parallel_config("loky", inner_max_num_threads=threads):
        parallel = Parallel(count, return_as="generator_unordered", mmap_mode="c")
        with ignoring_ctrl_c():
            finished = parallel(delayed(_run_alone)(job, run, threads, os.getpid()) for run in runs)
        try:
            yield from chain(meanwhile, chain.from_iterable(finished))
        except BrokenExecutor:
            message = "a worker process died; it may have run out of memory"
            raise error("worker", message, help="use fewer at once, as with --jobs 1") from None
        finally:
            with warnings.catch_warnings(action="ignore"):  # after Ctrl-C joblib remarks on the unused tasks
                finished.close()


def _run_alone(job: Job, run: Run, threads: int, caller: int) -> list[Trial]:
    """Runs in a worker. The block solver and Clarabel read their numbers of threads from the environment."""
    with _ONE_SOLVE, blas_threads(1):
        if os.getpid() != caller:  # a cluster of threads lives in the user's own process
            os.environ.update(OMP_NUM_THREADS=str(threads), RAYON_NUM_THREADS=str(threads))
        return list(job.run(run))


def on_cluster(job: Job, runs: Sequence[Run], client: Any) -> Generator[Trial]:
    """Dask reruns a lost worker's tasks. The job is sent again only if every copy of it was lost."""
    from distributed import KilledWorker, as_completed

    pending = dict.fromkeys(runs)
    for _ in range(_SENDINGS):
        futures: dict[Any, Run] = {}
        try:
            # An adaptive cluster starts a worker only once it has a task.
            first = client.submit(int, pure=False)
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            (sent,) = client.scatter([job], broadcast=True, hash=False)
            first.release()
            for order, run in enumerate(pending):
                futures[client.submit(_run_alone, sent, run, 1, os.getpid(), pure=False, priority=-order)] = (
                    run
                )
            for future in as_completed(futures, loop=client.loop):
                if future.cancelled() or future.status == "lost":
                    continue
                run = futures[future]
                try:
                    trials = future.result()
                except KilledWorker:
                    message = "each worker that took it died; it may need more memory"
                    trials = [
                        {"setting": setting, "split": split, "status": "failed", "message": message}
                        for split, setting in run
                    ]
                del pending[run]
                yield from trials
        except (OSError, ImportError) as cause:
            help = "check that it has workers, with this release of drodsl installed"
            raise error("cluster", f"the Dask cluster cannot do the work: {cause}", help=help) from None
        finally:
            if client.status == "running":
                client.cancel(list(futures))
        if not pending:
            return
    raise error(
        "cluster", f"the Dask cluster lost the data {_SENDINGS} times", help="look at its workers' logs"
    )
