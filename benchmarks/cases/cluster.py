"""A table in Parquet files on one and two Dask workers that cannot hold it, against the table in memory."""

import gc
import os
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import drodsl
from benchmarks.classification import model
from benchmarks.harness import PROCESSES, Bench, certified, resident
from benchmarks.rows import Measure, Row, require
from drodsl.base.cluster.clients import silence
from drodsl.base.cluster.passes import Traffic
from drodsl.base.cluster.tasks import PREFIX

COLUMNS, FILES, WORKER_MB = 40, 12, 800
PROJECTED_ROWS, PROJECTED_WORKERS = 10**9, 100
_BALL = "wasserstein(radius = 0.02, norm = l2, label_cost = 2)"
MODELS = {
    "logistic, Wasserstein": model("logloss", _BALL),
    "SVM, Wasserstein": model("hinge", _BALL),
    "logistic, chi-squared": model("logloss", "chi2(radius = 0.05)"),
    "mean-CVaR portfolio, Wasserstein": """
data train = "train.parquet"
random r = train[except y]
var w[len(r)] >= 0
ambiguity P = wasserstein(radius = 0.05, norm = l2)
minimize worst(P) (E[-r @ w] + CVaR[-r @ w, 0.95])
subject to { sum(w) == 1 }
""",
}


def write_files(folder: Path, rows: int) -> None:
    """Correlated normal columns, whose mean drifts from file to file, and labels from a logistic model."""
    random, count = np.random.default_rng(0), rows // FILES
    slope, scales = random.standard_normal(COLUMNS) / 3, np.linspace(0.5, 2, COLUMNS)
    for k in range(FILES):
        values = 0.8 * random.standard_normal((COLUMNS, count)).T + 0.6 * random.standard_normal((count, 1))
        values += 0.02 * k
        frame = pd.DataFrame(values * scales, columns=[f"x{j}" for j in range(COLUMNS)])
        frame["y"] = np.where(values @ slope > random.logistic(size=count), 1, -1)
        frame.to_parquet(folder / f"{k}.parquet")


@dataclass(frozen=True)
class Run:
    time: Measure
    traffic: Traffic | None = None
    workers_mb: float = 0  # the highest resident peak among them
    driver_mb: float = 0  # with the scheduler


def solved(text: str, data: object, client: Any = None) -> tuple[float, Traffic | None]:
    problem = drodsl.loads(text).compile(data, cluster=client)
    objective = certified(problem.solve()).objective
    return objective, client and problem.instance.tables["train"].parts.traffic


def in_memory(bench: Bench, text: str, folder: Path) -> tuple[Measure, Measure]:
    """With the reading, and from a DataFrame."""
    readings = []

    def work() -> float:
        started = time.perf_counter()
        frame = pd.read_parquet(folder)
        readings.append(time.perf_counter() - started)
        return solved(text, frame)[0]

    seconds, objective = bench.median(work)
    return Measure(seconds, objective), Measure(seconds - statistics.median(readings[1:]), objective)


@contextmanager
def workers(count: int) -> Iterator[Any]:
    how = {"threads_per_worker": 1, "memory_limit": f"{WORKER_MB}MB", "host": "127.0.0.1"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with silence(), LocalCluster(n_workers=count, **how, **quiet) as cluster, Client(cluster) as client:
        yield client


def emptied(client: Any) -> None:
    """Waits for the workers to delete the last run's parts, which would otherwise take from the next run."""
    gc.collect()
    folders = client.run(lambda dask_worker: dask_worker.local_directory).values()
    while any(any(Path(folder).glob(f"{PREFIX}*")) for folder in folders):
        time.sleep(0.05)


def on_workers(bench: Bench, text: str, folder: Path, count: int) -> Run:
    with workers(count) as client:
        seconds, (objective, traffic) = bench.median(
            lambda: solved(text, folder, client), partial(emptied, client)
        )
        require(not traffic.lost, "no worker ran out of memory")
        peak = max(client.run(resident, "VmHWM").values())
    return Run(Measure(seconds, objective), traffic, peak, resident("VmHWM"))


def with_a_death(text: str, folder: Path, passes: int) -> Measure:
    """One of two workers is killed once that many passes are done."""
    with workers(2) as client:
        solved(text, folder, client)
        emptied(client)
        victim, started = min(client.run(os.getpid).values()), time.perf_counter()
        problem = drodsl.loads(text).compile(folder, cluster=client)
        traffic = problem.instance.tables["train"].parts.traffic

        def kill() -> None:
            while traffic.passes < passes:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        objective = certified(problem.solve()).objective
        require(traffic.lost, "the worker died in the middle of the solve")
        return Measure(time.perf_counter() - started, objective)


def afresh(work: Any, *given: object) -> Any:
    """In a process of its own, whose peak of memory is then the work's."""
    with ProcessPoolExecutor(1, PROCESSES) as process:
        return process.submit(work, *given).result()


def run(bench: Bench) -> Iterator[Row]:
    rows = bench.size(6_000_000, 120_000)
    table = Measure(rows * COLUMNS * 8 / 1e6, unit="MB")
    with tempfile.TemporaryDirectory() as name:
        afresh(write_files, folder := Path(name), rows)
        for number, (title, text) in enumerate(list(MODELS.items())[: bench.size(None, 1)]):
            with_reading, from_frame = afresh(in_memory, bench, text, folder)
            one, two = (afresh(on_workers, bench, text, folder, count) for count in (1, 2))
            traffic = two.traffic
            work = f"{title}, {rows:,} x {COLUMNS}, on two workers of {WORKER_MB} MB"
            yield Row(
                work, "in memory, from the same files", two.time, with_reading, at_most=5, tolerance=1e-6
            )
            yield Row(work, "in memory, from a DataFrame", two.time, from_frame, is_cost=True, tolerance=1e-6)
            yield Row(work, "one such worker", two.time, one.time, faster=1.6, tolerance=1e-6)
            costs = {
                f"opened by the workers in {traffic.passes} passes": traffic.opened / 1e6,
                "sent and received by the driver": (traffic.sent + traffic.received) / 1e6,
                "a worker's peak memory": two.workers_mb,
                "the driver's peak memory": two.driver_mb,
            }
            for cost, amount in costs.items():
                yield Row(f"{title}: {cost}", "the table", Measure(amount, unit="MB"), table, is_cost=True)
            if number == 0:
                killed = afresh(with_a_death, text, folder, traffic.passes // 2)
                yield Row(f"{work}, one killed halfway", "none killed", killed, two.time, is_cost=True)
                yield from projected(title, rows, two)


def projected(title: str, rows: int, two: Run) -> Iterator[Row]:
    """The same passes, at the same speed for each worker, and the same bytes for each part."""
    growth, traffic = PROJECTED_ROWS / rows, two.traffic
    work = f"projection, not measured: {title}, {PROJECTED_ROWS:,} x {COLUMNS} on {PROJECTED_WORKERS} workers"
    measured = f"{rows:,} rows on two workers"
    seconds = Measure(two.time.amount * growth * 2 / PROJECTED_WORKERS)
    yield Row(work, measured, seconds, two.time, is_cost=True, tolerance=None)
    for cost, count in (
        ("opened by the workers", traffic.opened),
        ("received by the driver", traffic.received),
    ):
        large, small = (Measure(each / 1e9, unit="GB") for each in (count * growth, count))
        yield Row(f"{work}: {cost}", measured, large, small, is_cost=True)
