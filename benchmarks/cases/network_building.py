"""Building networks with a million variables from tables with text keys, against linopy and Pyomo.

Each side goes from DataFrames to a SciPy sparse matrix, with the costs, bounds and right-hand sides.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, milp

import drodsl
from benchmarks import networks
from benchmarks.harness import Bench, certified, peak
from benchmarks.networks import Tables
from benchmarks.rows import Measure, Row, require
from drodsl.program.flat import flatten

Build = Callable[[Tables], Any]

_STORES = 50


def by_drodsl(text: str, tables: Tables) -> object:
    """This includes parsing, checking and scaling."""
    return flatten(drodsl.loads(text).compile(tables).program)


def by_linopy(build: Build, tables: Tables) -> tuple[Any, ...]:
    arrays = build(tables).matrices
    return arrays.c, arrays.A, arrays.b, arrays.sense, arrays.lb, arrays.ub


def by_pyomo(build: Build, tables: Tables) -> Any:
    from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

    return LinearStandardFormCompiler().write(build(tables), format=StandardFormFormat.MIXED_STANDARD_FORM)


def _optimum(cost: Any, matrix: Any, level: Any, has_floor: Any, has_ceiling: Any, bounds: Any) -> float:
    rows = LinearConstraint(matrix, np.where(has_floor, level, -np.inf), np.where(has_ceiling, level, np.inf))
    return milp(cost, constraints=rows, bounds=bounds).fun


def linopy_optimum(arrays: tuple[Any, ...]) -> float:
    cost, matrix, level, sense, lower, upper = arrays
    return _optimum(cost, matrix, level, sense != "<", sense != ">", (lower, upper))


def pyomo_optimum(form: Any) -> float:
    side, lower = np.array([row.bound_type for row in form.rows]), [column.lb for column in form.columns]
    return _optimum(form.c.toarray()[0], form.A, form.rhs, side <= 0, side >= 0, (lower, np.inf))


def _seconds(bench: Bench, work: Callable[[Tables], object], tables: Tables) -> Measure:
    return Measure(bench.median(partial(work, tables))[0])


def _compared(
    bench: Bench, work: str, text: str, builds: list[Build], small: Tables, large: Tables
) -> Iterator[Row]:
    """The optima are those of the small tables."""
    optimum = certified(drodsl.loads(text).compile(small).solve()).objective
    ours = Measure(_seconds(bench, partial(by_drodsl, text), large).amount, optimum)
    linopy, pyomo = partial(by_linopy, builds[0]), partial(by_pyomo, builds[1])
    theirs = Measure(_seconds(bench, linopy, large).amount, linopy_optimum(linopy(small)))
    yield Row(work, "linopy's build", ours, theirs, faster=1)
    theirs = Measure(_seconds(Bench(repeats=1), pyomo, large).amount, pyomo_optimum(pyomo(small)))
    yield Row(work, "Pyomo's build", ours, theirs, faster=20)


def run(bench: Bench) -> Iterator[Row]:
    lanes, plants = bench.size(1_000_000, 10_000), bench.size(400, 10)
    work, builds = f"building a network of {lanes:,} lanes", [networks.linopy_lanes, networks.pyomo_lanes]
    yield from _compared(bench, work, networks.LANES, builds, *map(networks.lane_tables, (2000, lanes)))

    small, large = networks.weekly_tables(4, 7, 9), networks.weekly_tables(plants, _STORES)
    work = f"building a network of {plants} plants x {_STORES} stores x {networks.WEEKS} weeks"
    builds = [networks.linopy_weekly, networks.pyomo_weekly]
    yield from _compared(bench, work, networks.WEEKLY, builds, small, large)

    plain, robust = (
        certified(drodsl.loads(text).compile(small).solve()) for text in (networks.WEEKLY, networks.ROBUST)
    )
    require(robust.objective > plain.objective, "the robust rows bind")
    rows, sizes = plants * networks.WEEKS, (large, networks.weekly_tables(plants // 10, _STORES))
    work, against = f"building that network with {rows:,} robust rows", "itself at a tenth of the size"
    build = partial(by_drodsl, networks.ROBUST)
    yield Row(work, against, *(_seconds(bench, build, tables) for tables in sizes), at_most=15)
    yield Row(
        f"peak memory: {work}", against, *(peak(partial(build, tables)) for tables in sizes), at_most=12
    )
