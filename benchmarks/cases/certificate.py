"""What checking an answer adds to a solve: all the time in `Problem.solve` that is not the solver's."""

import statistics
import time
from collections.abc import Iterator
from unittest.mock import patch

import drodsl
from benchmarks.classification import ACTIVE, TITLES, model, samples
from benchmarks.harness import Bench, certified
from benchmarks.rows import Measure, Row
from drodsl.api.problem import Problem
from drodsl.program.program import Program
from drodsl.program.solver import Settings, Solution
from drodsl_solvers.block import BlockSolver


def divided(problem: Problem) -> tuple[float, float]:
    """Seconds outside the solver, and inside it."""
    untimed, inside = BlockSolver.solve, []

    def timed(solver: BlockSolver, program: Program, settings: Settings) -> Solution:
        started = time.perf_counter()
        solution = untimed(solver, program, settings)
        inside.append(time.perf_counter() - started)
        return solution

    with patch.object(BlockSolver, "solve", timed):
        result = certified(problem.solve("block"))
    return result.seconds - sum(inside), sum(inside)


def run(bench: Bench) -> Iterator[Row]:
    frame = samples(bench.size(20_000, 2_000))
    for loss in TITLES:
        runs = [
            divided(drodsl.loads(model(loss)).compile(frame, ACTIVE.params)) for _ in range(1 + bench.repeats)
        ]
        outside, inside = (Measure(statistics.median(side)) for side in zip(*runs[1:], strict=True))
        work = f"checking the answer: {ACTIVE.work(loss, len(frame))}"
        yield Row(work, "the solver's time", outside, inside, at_most=0.25)
