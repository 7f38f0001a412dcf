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
from drodsl_solvers.block.columns import Columns, find_columns
from drodsl_solvers.block.cones import Nonnegative
from drodsl_solvers.block.descent import Descent
from drodsl_solvers.block.distributed import TooManySamplesError
from drodsl_solvers.block.groups import Grouped, find_grouped
from drodsl_solvers.block.iteration import Outcome
from drodsl_solvers.block.layout import CONES
from drodsl_solvers.block.options import ATTEMPTS, Options, read_options
from drodsl_solvers.block.penalties import MANY_SQUARES, Penalised, Squares, find_squares
from drodsl_solvers.block.polish import mended, polished
from drodsl_solvers.block.preparation import analysed, can_descend, evaluable, narrowing, prepare
from drodsl_solvers.block.rays import Rays, has_rays, plain_steps
from drodsl_solvers.block.recovery import solution_at
from drodsl_solvers.block.samples import merged
from drodsl_solvers.block.settling import solve_anchored
from drodsl_solvers.block.smoothing import approach
from drodsl_solvers.block.steps import Steps
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.subspace import Subspace
from drodsl_solvers.block.table import Table

_HEAP_KEPT = 31 * 2**20  # bytes
_MANY_COLUMNS = 100  # shared variables, from which steps are quicker in a working set
_ROUGH = 3e-2  # the relative gap of a round that only chooses the next working set


class BlockSolver:
    name = "block"
    capabilities = Capabilities(
        CONES,
        integers=False,
        multipliers=True,
        summary="interior-point method that eliminates the samples in batch",
        attempts=len(ATTEMPTS),
        distributed=True,
    )

    def missing(self) -> str | None:
        return None

    def declines(self, program: Program) -> str | None:
        is_mixed = any(block.whole is None for block in program.blocks)
        if program.is_distributed and (is_mixed or not (_grouped(program) or evaluable(program))):
            return "it cannot put each sample's part of this model in closed form"
        prepared = _grouped(program) or narrowing(program) or _ridge(program) or prepare(program)
        return prepared if isinstance(prepared, str) else None

    def is_fastest(self, program: Program) -> bool:
        """Whether it is likely to beat Clarabel. Both take about as many iterations, so one is compared."""
        size = program.size
        # Many small blocks are not worth analysing.
        if len(program.blocks) > max(10, size.nonzeros / 2000):
            return False
        if _grouped(program) or narrowing(program) or _ridge(program):
            return not refusal(self, program)
        own = np.bincount(program.slot_blocks + 1, minlength=1 + len(program.blocks))[1:]
        if any(count > max(block.count, 200) for count, block in zip(own, program.blocks, strict=True)):
            return False  # nor are a few samples with many variables each
        kinds = (Cone.SOFTPLUS, Cone.EXPONENTIAL)
        curved = sum(r.terms.size * program.copies(r.block) for r in program.rows if r.cone in kinds)

        # In microseconds, from measurements. Ours: NumPy's calls, the samples' factors, and the dense factor.
        def theirs(width: int) -> float:
            """Given the most columns of the data that one sample's margins read."""
            entries = size.variables + size.constraints
            return 0.5 * entries + 4 * curved + size.nonzeros * (0.1 + 0.001 * width)

        ours = 600.0 + 150 * len(program.blocks) + 250 * min(len(program.blocks), 2)
        if ours >= theirs(sum(int(np.count_nonzero(rows.terms.feature)) for rows in program.rows)):
            return False  # too small, whatever its structure
        if refusal(self, program) or isinstance(prepared := prepare(program), str):
            return False
        structure, blocks = prepared
        ours, widest, grams = ours + structure.core.size**3 / 3e4, 0, 0
        # Beyond the second, a block that shares a batch adds no calls.
        ours += sum(150 * len(b.plan.pattern.fronts) for batch in merged(blocks) for b in batch[:2])
        for block in blocks:
            pattern, ports, count = block.plan.pattern, block.plan.bending_ports, block.weights.size
            ours += count * (0.03 * block.plan.width + 0.003 * pattern.products)
            # The classes share their Gram products.
            grams = max(grams, int(np.count_nonzero(pattern.pairs[:, 0] < ports.margins)))
            widest = max(widest, ports.size - ports.count)
        return ours + 12 * grams < theirs(widest)

    def uses_start(self, program: Program) -> bool:
        if narrowing(program):
            return False
        found = evaluable(program)
        return found is not None and folding.is_large(found[1])

    def solve(self, program: Program, settings: Settings) -> Solution:
        try:
            return self._solve(program, settings)
        except TooManySamplesError as cause:
            return Solution(Status.FAILED, message=str(cause))

    def _solve(self, program: Program, settings: Settings) -> Solution:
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
                    return grouped.solve(options, partial(_solve, options, pool))
            if wide := narrowing(program):
                with blas_threads(1):
                    solution = _solve_wide(options, pool, wide)
                if solution.status is not Status.FAILED or isinstance(prepare(program), str):
                    return solution
            elif (options.folds or isinstance(prepare(program), str)) and (ridge := _ridge(program)):
                core, table, squares = ridge
                with blas_threads(1):
                    outcome = folding.evaluated(Penalised(core, options, squares, None), table, pool)
                if outcome:  # the repair of a residual at round-off costs far less than the whole program
                    return _solution(program, outcome, options)
            return _solve(options, pool, program, False, settings.start)


def _grouped(program: Program) -> Grouped | None:
    return find_grouped(program) if program.has_groups or program.is_distributed else None


def _ridge(program: Program) -> tuple[Core, Table, Squares] | None:
    """For a smooth loss whose only shared rows are those of many squares."""
    shared = [rows for rows in program.rows if rows.block is None]
    if program.slot_count < 2 * MANY_SQUARES or [rows.cone for rows in shared] != [Cone.ROTATED]:
        return None
    found = evaluable(program)
    squares = find_squares(*found) if found and not found[1].has_kinks else None
    return (*found, squares) if found and squares and squares.run.count >= MANY_SQUARES else None


def _solve_wide(options: Options, pool: Executor, wide: Columns | Subspace) -> Solution:
    program, narrow = wide.program, partial(_solve, options, pool)
    is_needed = isinstance(wide, Subspace) and not wide.can_span
    is_linear = all(rows.cone.is_linear for rows in program.rows if rows.block is not None)
    if isinstance(wide, Subspace) and wide.can_span and is_linear:
        return wide.solve(narrow)
    found = evaluable(program, pool if options.threads > 1 else None) if options.folds or is_needed else None
    if found is None:
        return wide.solve(narrow)
    (core, table), outcome = found, None
    if isinstance(wide, Subspace):
        if is_needed and table.has_kinks:
            outcome = folding.concluded(solve_anchored(Descent(core, options, wide), table), table, options)
        elif not table.has_kinks and can_descend(wide):
            outcome = folding.evaluated(Descent(core, options, wide), table, pool)
    elif has_rays(core, wide):
        rays = Rays(core, options, wide)
        if not table.has_kinks:
            outcome = folding.evaluated(rays, table, pool)
        elif guess := approach(rays, table, max(table.count // 4, 1), None, 0.0):
            point, gradient = (
                np.ones(program.slot_count),
                table.expansion(guess.point, guess.temperature).gradient,
            )
            point[core.slots], y = guess.point, rays.completed(guess.multipliers, gradient)
            return wide.solve(narrow, (point, y[core.layout.start_of(Nonnegative) :]))
    elif not table.has_kinks and (squares := find_squares(core, table)):
        steps = Penalised(core, options, squares, wide)
        outcome = folding.evaluated(steps, table, pool) if isinstance(steps.inner, Rays) else None
    if outcome and (outcome.is_proved or outcome.status is not Status.OPTIMAL):
        return _solution(program, outcome, options)
    return wide.solve(narrow)


def _solve(
    options: Options, pool: Executor, program: Program, is_rough: bool, start: Floats | None
) -> Solution:
    if isinstance(prepared := prepare(program), str):
        return Solution(Status.FAILED, message=prepared)
    core, blocks = prepared[0].core, prepared[1]
    is_evaluated = options.folds or program.is_distributed
    found = evaluable(program, pool if options.threads > 1 else None) if is_evaluated else None
    guess = None if start is None else start[core.slots]
    if is_rough:
        if found and (outcome := folding.sketched(Steps(core, options), found[1], guess)):
            return _solution(program, outcome, options)
        options = replace(options, tolerance=max(options.tolerance, _ROUGH))
        found = found if program.is_distributed else None
    columns = find_columns(program) if found and core.size >= _MANY_COLUMNS else None
    steps = plain_steps(core, options, columns)
    if found and type(steps) is Steps and (squares := find_squares(core, found[1])):
        steps = Penalised(core, options, squares, columns)
    # Our threads take a batch each, which beats BLAS's threads unless the dense factor is the main cost.
    with blas_threads(1 if core.size < 1000 else options.threads):
        outcome = folding.solve(steps, blocks, found[1] if found else None, pool, guess)
        solution = _solution(program, outcome, options)
        if outcome.status is not Status.OPTIMAL or is_rough or outcome.is_proved:
            return solution
        if solution.by_part is not None:
            return replace(
                solution, by_part=replace(solution.by_part, mended=partial(mended, options.silent))
            )
        assert solution.multipliers is not None
        multipliers = polished(program, prepared, solution.multipliers, outcome.movable, options, pool)
    return replace(solution, multipliers=multipliers)


def _solution(program: Program, outcome: Outcome, options: Options) -> Solution:
    if outcome.is_far:
        return Solution(Status.FAILED, iterations=outcome.iterations, message=outcome.message)
    prepared = analysed(program)
    assert not isinstance(prepared, str)
    is_loose = outcome.status is Status.OPTIMAL and options.tolerance > Options.tolerance
    status = Status.FEASIBLE if is_loose else outcome.status
    claim = Solution(status, iterations=outcome.iterations, message=outcome.message)
    return solution_at(claim, program, prepared, outcome.point, outcome.movable)
