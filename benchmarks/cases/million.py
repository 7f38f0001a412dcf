"""Robust logistic regression on a million rows, against scikit-learn's plain logistic regression."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from pandas import DataFrame
from sklearn.linear_model import LogisticRegression

from benchmarks.classification import ACTIVE, FEATURES, TITLES, model, samples, split
from benchmarks.harness import PROCESSES, Bench, resident, solve
from benchmarks.rows import Measure, Point, Row

MODEL = model("logloss")


def plain(frame: DataFrame, solver: str) -> float:
    fitted = LogisticRegression(C=np.inf, tol=1e-8, solver=solver, max_iter=10_000).fit(*split(frame))
    return fitted.intercept_[0]


def extra_memory(rows: int) -> tuple[float, float]:
    """In megabytes: how far a solve lifts this process's resident peak, and the size of the data."""
    solve(MODEL, samples(1_000), **ACTIVE.params)
    frame = samples(rows)
    before = resident("VmRSS")
    solve(MODEL, frame, **ACTIVE.params)
    return resident("VmHWM") - before, frame.memory_usage().sum() / 1e6


def run(bench: Bench) -> Iterator[Row | Point]:
    rows = bench.size(1_000_000, 20_000)
    work = ACTIVE.work("logloss", rows)
    with ProcessPoolExecutor(1, PROCESSES) as fresh:
        extra, data = (Measure(amount, unit="MB") for amount in fresh.submit(extra_memory, rows).result())
    yield Row(f"extra peak memory: {work}", "the data", extra, data, at_most=2)

    frame = samples(rows)
    ours, result = bench.ours(MODEL, frame, **ACTIVE.params)
    ACTIVE.confirm(result, frame, "logloss")
    solver, theirs = "newton-cholesky", bench.peer(plain, frame, solver="newton-cholesky")
    # The other solver matters only if it is faster, so it gets no longer than the first one took.
    other = Bench(peer_limit=theirs.amount).peer(plain, frame, solver="lbfgs")
    if not other.is_stopped:
        solver, theirs = "lbfgs", other
    yield Row(work, f"scikit-learn, not robust, `{solver}`", ours, theirs, at_most=3, tolerance=None)
    yield Point(TITLES["logloss"], "drodsl", rows, ours)
    yield Point(TITLES["logloss"], "scikit-learn, not robust", rows, theirs)

    features = split(frame)[0]
    gram = Measure(bench.median(lambda: features.T @ features)[0])
    yield Row(work, f"one Gram product, {FEATURES} x {FEATURES}", ours, gram, is_cost=True)

    tenth = bench.ours(MODEL, samples(rows // 10), **ACTIVE.params)[0]
    yield Row(work, f"itself on {rows // 10:,} rows", ours, tenth, at_most=12, tolerance=None)
