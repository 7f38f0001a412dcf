"""The block solver as a plug-in."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.base.threads import blas_threads
from drodsl.program.cones import Cone
from drodsl.program.program import Program
from drodsl.program.solver import Capabilities, Settings, Solution, Status, refusal
from drodsl_solvers.block import folding
from drodsl_solvers.block.groups import Grouped, find_grouped
from drodsl_solvers.block.layout import CONES
from drodsl_solvers.block.options import ATTEMPTS, Options, read_options
from drodsl_solvers.block.polish import polished
from drodsl_solvers.block.preparation import narrowing, prepare
from drodsl_solvers.block.recovery import recover

_HEAP_KEPT = 31 * 2**20  # bytes
_ROUGH = 1e-3  # the relative gap of a round that only chooses the next working set


class BlockSolver:
    name = "block"
    capabilities = Capabilities(
        CONES,
        integers=False,
        multipliers=True,
        summary="interior-point method that eliminates the samples in batch",
        attempts=len(ATTEMPTS),
    )

    def missing(self) -> str | None:
        return None

    def declines(self, program: Program) -> str | None:
        prepared = _grouped(program) or narrowing(program) or prepare(program)
        return prepared if isinstance(prepared, str) else None

    def is_fastest(self, program: Program) -> bool:
        """Whether it is likely to beat Clarabel. Both take about as many iterations, so one is compared."""
        size = program.size
        # Many small blocks are not worth analysing.
        if len(program.blocks) > max(10, size.nonzeros / 2000):
            return False
        if _grouped(program) or narrowing(program):
            return not refusal(self, program)
        kinds = (Cone.SOFTPLUS, Cone.EXPONENTIAL)
        curved = sum(r.terms.size * program.copies(r.block) for r in program.rows if r.cone in kinds)

        # In microseconds, from measurements. Ours: NumPy's calls, the samples' factors, and the dense factor.
        def theirs(width: int) -> float:
            """Given the most columns of the data that one sample's margins read."""
            entries = size.variables + size.constraints
            return 0.5 * entries + 4 * curved + size.nonzeros * (0.1 + 0.001 * width)

        ours = 600.0 + 400 * len(program.blocks)
        if ours >= theirs(sum(int(np.count_nonzero(rows.terms.feature)) for rows in program.rows)):
            return False  # too small, whatever its structure
        if refusal(self, program) or isinstance(prepared := prepare(program), str):
            return False
        structure, blocks = prepared
        ours, widest = ours + structure.core.size**3 / 3e4, 0
        for block in blocks:
            pattern, ports, count = block.plan.pattern, block.plan.bending_ports, block.weights.size
            ours += 150 * len(pattern.fronts) + count * (0.03 * block.plan.width + 0.003 * pattern.products)
            ours += 12 * np.count_nonzero(pattern.pairs[:, 0] < ports.margins)  # a Gram product for each
            widest = max(widest, ports.size - ports.count)
        return ours < theirs(widest)

    def uses_start(self, program: Program) -> bool:
        if narrowing(program):
            return False
        prepared = prepare(program)
        return not isinstance(prepared, str) and folding.will_fold(prepared[0].core, prepared[1])

    def solve(self, program: Program, settings: Settings) -> Solution:
        options = read_options(settings)
        if reason := refusal(self, program):
            raise error("solver-refused", f"`block` cannot solve this program: {reason}")
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
        # iteration's temporaries go back to the system, and their page faults take a quarter of the time.
        np.empty(_HEAP_KEPT, np.uint8)
        # A diverging run overflows, and is then stopped by the iteration's own tests.
        with (
            ThreadPoolExecutor(options.threads, initializer=partial(np.seterr, all="ignore")) as pool,
            np.errstate(all="ignore"),
        ):
            if grouped := _grouped(program):
                with blas_threads(1):
                    return grouped.solve(partial(_solve, options, pool, None), options, pool)
            if wide := narrowing(program):
                with blas_threads(1):
                    solution = wide.solve(partial(_solve, options, pool, None))
                if solution.status is not Status.FAILED or isinstance(prepare(program), str):
                    return solution
            return _solve(options, pool, settings.start, program, False)


def _grouped(program: Program) -> Grouped | None:
    return find_grouped(program) if program.has_groups else None


def _solve(
    options: Options, pool: Executor, start: Floats | None, program: Program, is_rough: bool
) -> Solution:
    if isinstance(prepared := prepare(program), str):
        return Solution(Status.FAILED, message=prepared)
    structure, blocks = prepared
    guess = None if start is None else start[structure.core.slots]
    if is_rough:
        options = replace(options, tolerance=max(options.tolerance, _ROUGH), folds=False)
    # Our threads take a batch each, which beats BLAS's threads unless the dense factor is the main cost.
    with blas_threads(1 if structure.core.size < 1000 else options.threads):
        outcome = folding.solve(structure.core, blocks, options, pool, guess)
        values, multipliers = recover(program, structure, outcome.point)
        if outcome.status is Status.OPTIMAL and not is_rough:
            multipliers = polished(program, prepared, multipliers, outcome.movable, options, pool)
    is_loose = outcome.status is Status.OPTIMAL and options.tolerance > Options.tolerance
    status = Status.FEASIBLE if is_loose else outcome.status
    return Solution(status, values, multipliers, None, outcome.iterations, outcome.message)
