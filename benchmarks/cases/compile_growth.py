"""The time and memory of compiling the mean-CVaR portfolio, and of writing it for Pyomo, as the rows grow."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from pandas import DataFrame

import drodsl
from benchmarks.harness import PROCESSES, Bench, peak
from benchmarks.portfolio import MODEL, returns
from benchmarks.rows import Measure, Row

Stage = Callable[[DataFrame], object]

_WARM_UP_ROWS = 100


def compiled(frame: DataFrame) -> object:
    return drodsl.loads(MODEL).compile(frame)


def written(frame: DataFrame) -> object:
    return drodsl.loads(MODEL).compile(frame).pyomo


def seconds(stage: Stage, frame: DataFrame) -> float:
    stage(frame.head(_WARM_UP_ROWS))
    started = time.perf_counter()
    stage(frame)
    return time.perf_counter() - started


def in_new_processes(bench: Bench, stage: Stage, frame: DataFrame) -> Measure:
    """Run again in one process, a small model would reuse its memory, while a large one maps it anew."""
    with PROCESSES.Pool(1, maxtasksperchild=1) as pool:
        return Measure(statistics.median(pool.apply(seconds, (stage, frame)) for _ in range(bench.repeats)))


def run(bench: Bench) -> Iterator[Row]:
    fewer = bench.size(10_000, 300)
    frames, against = [returns(10 * fewer), returns(fewer)], f"itself on {fewer:,} rows"
    for stage, title in ((compiled, "compiling mean-CVaR"), (written, "compiling mean-CVaR to Pyomo")):
        work, jobs = f"{title}, {10 * fewer:,} x 20", [partial(stage, frame) for frame in frames]
        yield Row(work, against, *(in_new_processes(bench, stage, frame) for frame in frames), at_most=12)
        yield Row(f"peak memory: {work}", against, *map(peak, jobs), at_most=12)
