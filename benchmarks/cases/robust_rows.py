"""The time and memory from text to a checked answer, as the robust rows grow tenfold."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pandas import DataFrame

from benchmarks.harness import Bench, peak, solve
from benchmarks.rows import Measure, Row

MODEL = """
data routes = "routes.csv"
set Machines = routes[machine]
set Products = routes[product]
set Routes = routes[machine, product]
param hours[Routes] = routes[hours]
param profit[Routes] = routes[profit]
random slow[Products]
support U {{ {support} }}
var make[Routes] >= 0 <= 1

maximize sum(profit * make)
subject to {{
  time[m in Machines]: worst(U) (
    sum(hours[m, k] * (1 + 0.2 * slow[k]) * make[m, k] for (m, k) in Routes)
  ) <= 4.1
}}
"""
SUPPORTS = {"a budget": "0 <= slow <= 1; sum(slow) <= 1.5", "a ball": "l2(slow) <= 1.5"}

_EACH = 5  # products on a machine


def routes(machines: int) -> DataFrame:
    """There are four machines for each product."""
    rng, products = np.random.default_rng(0), machines // 4
    steps = rng.integers(1, products // _EACH, (machines, _EACH)).cumsum(axis=1)
    return DataFrame(
        {
            "machine": np.arange(machines).repeat(_EACH),
            "product": ((steps + np.arange(machines)[:, None]) % products).ravel(),
            "hours": rng.uniform(1, 2, steps.size),
            "profit": rng.uniform(1, 2, steps.size),
        }
    )


def run(bench: Bench) -> Iterator[Row]:
    fewer = bench.size(2_000, 60)
    frames, against = [routes(10 * fewer), routes(fewer)], f"itself on {fewer:,} rows"
    for title, support in SUPPORTS.items():
        work = f"{10 * fewer:,} robust rows over {title}"
        jobs = [partial(solve, MODEL.format(support=support), frame) for frame in frames]
        yield Row(work, against, *(Measure(bench.median(job)[0]) for job in jobs), at_most=15)
        yield Row(f"peak memory: {work}", against, *map(peak, jobs), at_most=12)
