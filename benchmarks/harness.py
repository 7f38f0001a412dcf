"""Times drodsl and its peers."""

import gc
import multiprocessing
import re
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from pandas import DataFrame

import drodsl
from benchmarks.rows import Measure, require
from drodsl.api.result import Result

T = TypeVar("T")
# A peer returns its optimum or, where finding it is no part of the timed work, a function that does.
Peer = Callable[..., float | Callable[[], float]]

PROCESSES = multiprocessing.get_context("spawn")  # a fork would inherit thread pools and warm caches
_WARM_UP_ROWS = 10


def certified(result: Result) -> Result:
    is_proved = result.certificate is not None and result.certificate.checked == ("lower", "upper")
    require(
        result.status == "optimal" and is_proved,
        f"drodsl's answer is certified: it is {result.status}, {result.messages}",
    )
    return result


def solve(text: str, frame: object, solver: str | None = None, **params: object) -> Result:
    """All that a user waits for, from the model's text and a table to a checked answer."""
    return certified(drodsl.loads(text).compile(frame, params).solve(solver))


def peak(work: Callable[[], object]) -> Measure:
    tracemalloc.start()
    try:
        work()
        return Measure(tracemalloc.get_traced_memory()[1] / 1e6, unit="MB")
    finally:
        tracemalloc.stop()


def resident(field: str) -> float:
    """This process's memory in megabytes: "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Bench:
    is_quick: bool = False
    repeats: int = 3
    peer_limit: float = 300.0

    def size(self, full: T, quick: T) -> T:
        return quick if self.is_quick else full

    def median(self, work: Callable[[], T], before: Callable[[], object] = lambda: None) -> tuple[float, T]:
        """The median wall time after one warm-up, and what the last run returned."""
        seconds = []
        for _ in range(1 + self.repeats):
            value = None  # the last run's memory is given back before the clock starts
            before()
            gc.collect()
            started = time.perf_counter()
            value = work()
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds[1:]), value

    def ours(
        self, text: str, frame: object, solver: str | None = None, **params: object
    ) -> tuple[Measure, Result]:
        seconds, result = self.median(lambda: solve(text, frame, solver, **params))
        return Measure(seconds, result.objective), result

    def peer(self, work: Peer, frame: DataFrame, **settings: object) -> Measure:
        """Runs `work(frame, **settings)` once, in a process of its own. `work` must be importable."""
        reader, writer = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=_run_peer, args=(writer, work, frame, settings))
        process.start()
        writer.close()
        try:
            reader.recv()
            if not reader.poll(self.peer_limit):
                return Measure(self.peer_limit, is_stopped=True)
            seconds, failure = reader.recv()
            return Measure(seconds, reader.recv(), failure=failure)
        finally:
            process.kill()
            process.join()


def _run_peer(writer: Connection, work: Peer, frame: DataFrame, settings: dict[str, Any]) -> None:
    # A few rows load whatever the peer imports late. They need not make a problem that it can solve.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        work(frame.head(_WARM_UP_ROWS), **settings)
    writer.send("started")
    started = time.perf_counter()
    try:
        optimum, failure = work(frame, **settings), ""
    except Exception as cause:
        if not _is_solver_failure(cause):
            raise
        optimum, failure = None, str(cause)
    writer.send((time.perf_counter() - started, failure))
    writer.send(None if optimum is None else float(optimum() if callable(optimum) else optimum))


def _is_solver_failure(cause: BaseException) -> bool:
    """That is a finding about the peer. Any other exception is a fault in the benchmark."""
    from cvxpy import SolverError

    return isinstance(cause, SolverError) or isinstance(cause.__cause__, SolverError)
