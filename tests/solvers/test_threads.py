"""A solve in one thread leaves the output of the others alone."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.solver import Settings, Status
from drodsl_solvers.pyomo.quiet import quietly
from solvers.cases import CASES


@pytest.mark.parametrize("name", [solver.name for solver in registry.listed() if not solver.missing()])
def test_solves_in_a_pool_are_right_and_the_process_still_prints(name, capfd):
    solver, case, streams = registry.find(name), CASES["weighted_median"](), (sys.stdout, sys.stderr)
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(lambda _: solver.solve(case.program, Settings()), range(8)))
    assert [float(each.values[0].sum()) for each in solutions] == [pytest.approx(2, abs=1e-4)] * 8
    assert (sys.stdout, sys.stderr) == streams
    capfd.readouterr()
    os.write(1, b"out")
    os.write(2, b"err")
    assert capfd.readouterr() == ("out", "err")


def test_scips_errors_are_hidden_in_a_thread_too(capfd):
    pytest.importorskip("pyscipopt")
    settings = Settings(options={"limits/nodes": -7})
    with ThreadPoolExecutor(1) as pool, pytest.raises(DroError, match="limits/nodes"):
        pool.submit(registry.find("scip").solve, CASES["linear"]().program, settings).result()
    assert capfd.readouterr() == ("", "")


def test_while_one_thread_solves_another_prints_and_keeps_its_own_time_limit(capfd):
    has_started, may_end = threading.Event(), threading.Event()

    def solving():
        with quietly():
            print("a solver's log")
            has_started.set()
            may_end.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(solving)
        try:
            has_started.wait()
            print("mine", flush=True)
            os.write(2, b"mine too")
            waiting = next(registry._catalogs()).solver("cbc")
            assert waiting.solve(CASES["linear"]().program, Settings(time_limit=0.05)).status is Status.LIMIT
        finally:
            may_end.set()
    assert capfd.readouterr() == ("mine\n", "mine too")
