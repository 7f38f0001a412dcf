"""Solves a large program on the few samples that are near a kink, with the others folded into the objective.

A folded sample keeps only its active piece, which is a relaxation. So the answer is optimal if those pieces
are still the largest at the end. If not, more samples are kept. The folded curved terms enter as a
quadratic that is brought up to date as the iteration closes in.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import ROUND_OFF
from drodsl.program.matrices import times
from drodsl.program.solver import Status
from drodsl_solvers.block.chunk import FINE, REACH, SPARSER, Chunk
from drodsl_solvers.block.distributed import DistributedTable
from drodsl_solvers.block.driver import solve_whole
from drodsl_solvers.block.iteration import Iterate, Outcome
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.quadratic import with_model
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.settling import is_stopped, solve_smooth
from drodsl_solvers.block.smoothing import Estimate, approach, from_guess
from drodsl_solvers.block.steps import Curvature, Steps
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.table import Table
from drodsl_solvers.block.unfolding import Cut, Unfolding

_LEAST_SAMPLES = 3000  # below this a whole program with kinks is solved as quickly
_PILOT_SIZE, _SMOOTH_PILOT_SIZE = 12, 8  # times the least number of samples kept
_LARGEST_SMOOTH_PILOT = 1 / 8  # of the samples
_MOST_ROUNDS, _MOST_SPLITS, _MOST_RETRIES = 4, 8, 3
_MOST_PILOTS, _MISSED = 4, 0.1


def is_large(table: Table) -> bool:
    return table.count >= max(_LEAST_SAMPLES, 3 * _least_kept(table))


def _least_kept(table: Table) -> int:
    return max(8 * table.read, 400)  # about one sample ends at a kink for each variable that they read


def solve(
    steps: Steps, blocks: Sequence[Samples], table: Table | None, pool: Executor, guess: Floats | None
) -> Outcome:
    """Evaluated if that is likely to be quicker, else whole. Each way stands in where the other fails.

    The samples' multipliers come in the order and the coordinates of their families.
    """
    core, options = steps.core, steps.options
    is_first = table is not None and (is_large(table) or (steps.are_quick and not table.has_kinks))
    if table and guess is not None and (is_first or table.count >= _LEAST_SAMPLES / 2):
        start = from_guess(steps, table, _budget(table), guess)
        if (
            outcome := start and evaluated(steps, table, pool, start)
        ) and outcome.status is not Status.FAILED:
            return outcome
    if (
        table
        and is_first
        and (outcome := evaluated(steps, table, pool))
        and (is_large(table) or outcome.is_proved)
    ):
        return outcome
    if isinstance(table, DistributedTable):
        kept, places = table.gathered(Chunk.evenly, 1.0)
        whole = solve_whole(core, kept, options, pool)
        whole = replace(whole, point=_unfolded(table, whole.point, kept, places, None))
    else:
        whole = solve_whole(core, blocks, options, pool)
        whole = replace(whole, point=_unsorted(whole.point, blocks))
    if table and not is_first and whole.status is Status.FAILED:
        return evaluated(steps, table, pool) or whole
    return whole


def _budget(table: Table) -> int:
    return min(max(_least_kept(table), min(table.count // 100, table.most_kept // 8)), table.count // 3)


def evaluated(steps: Steps, table: Table, pool: Executor, start: Estimate | None = None) -> Outcome | None:
    """The outcome, or None if the program does not fold or gains nothing by it."""
    least = _least_kept(table)
    share = (_PILOT_SIZE if table.has_kinks else _SMOOTH_PILOT_SIZE) * least / table.count
    share = min(share, _LARGEST_SMOOTH_PILOT) if share <= 0.5 and not table.has_kinks else share
    rough = _piloted(steps, table, share) if start is None and share <= 0.25 else None
    if rough and (outcome := evaluated(steps, table, pool, rough)):
        return outcome
    if not table.has_kinks:
        return concluded(solve_smooth(steps, table, start), table, steps.options)
    for _ in range(_MOST_RETRIES):
        found = approach(steps, table, _budget(table), start, 0.0)
        if found is None or is_stopped(found, steps.options):
            return concluded(found, table, steps.options)
        if not found.is_crowded and (outcome := _solve_folded(steps, table, pool, found)):
            return outcome
        if outcome := _solve_merged(steps, table, pool, found):
            return outcome
        if table.count <= table.most_kept and not found.is_crowded:
            break
        start = replace(found, temperature=found.temperature / 5, here=None, is_crowded=True, is_stuck=False)
    return None


def _piloted(steps: Steps, table: Table, share: float) -> Estimate | None:
    """The first steps need only a few of the samples.

    A pilot that misses much of the whole's cost is drawn again, with the samples that it lacked.
    """
    points, rough = list[Floats](), None
    for _ in range(_MOST_PILOTS):
        pilot = Table(table.pilot(share, points), table.pieces, None)
        if (rough := approach(steps, pilot, 2 * _least_kept(table), None, 0.0)) is None:
            return None
        if all(own.is_plain for own in table.pieces) or rough.here is None:
            break
        here, seen = Curvature(table).expansion(rough.point, rough.temperature), rough.here.total
        objective = steps.core.constant + float(steps.core.cost @ rough.point) + seen
        if here.total - seen <= _MISSED * max(abs(objective), abs(seen)):
            return replace(rough, here=here)
        points.append(rough.point)
    return rough and replace(rough, here=None)


def sketched(steps: Steps, table: Table, guess: Floats | None) -> Outcome | None:
    """The optimum of a smoothed loss, whose multipliers are enough to choose a working set."""
    if table.has_wall or not steps.are_quick:
        return None
    budget = max(table.count // 2, 1)
    start = None if guess is None else from_guess(steps, table, budget, guess)
    found = approach(steps, table, budget, start, 0.0)
    if found is None or is_stopped(found, steps.options):
        return concluded(found, table, steps.options)
    point = table.iterate(Unfolding(found.point, found.temperature), found.multipliers)
    return Outcome(Status.OPTIMAL, point, 0.0, found.steps)


def concluded(found: Outcome | Estimate | None, table: Table, options: Options) -> Outcome | None:
    """An estimate here is one that was stopped."""
    if not isinstance(found, Estimate):
        return found
    last = table.iterate(Unfolding(found.point), found.multipliers)
    if found.runs_away:
        reason = "the loss keeps falling as the decisions grow, so the classes may be separable"
        return Outcome(Status.FAILED, last, 0.0, found.steps, reason)
    reason = f"the {'iteration' if found.steps >= options.max_iterations else 'time'} limit was reached"
    return Outcome(Status.LIMIT, last, 0.0, found.steps, reason)


def _solve_folded(steps: Steps, table: Table, pool: Executor, estimate: Estimate) -> Outcome | None:
    budget, strays = max(_budget(table), estimate.doubtful), list[Floats]()
    for attempt in range(_MOST_ROUNDS):
        lead, within = table.lead(estimate.point, budget)
        if within > min(3 * budget, table.most_kept // 2):  # a crowd lies just out of the smoothing's reach
            break
        if table.has_wall and table.is_far:  # those kept from farther away must fit too
            lead = min(lead, table.lead(estimate.point, min(4 * budget, table.most_kept // 2), SPARSER)[0])
        cut = Cut(estimate.point, lead, tuple(strays))
        rest, places = table.gathered(Chunk.kept, cut)
        kept = sum(own.size for own in places)
        steps.options.progress(f"folding {table.count - kept:,} of {table.count:,} samples")
        fold = _Fold(steps, table, cut)
        outcome = fold.solve(rest, pool, estimate, attempt < _MOST_ROUNDS - 1)
        shortfall, strayed = table.total(Chunk.hidden, cut, outcome.point.shared)
        if _is_final(outcome, shortfall, steps.options):
            whole = _unfolded(table, outcome.point, rest, places, cut)
            # A curved term's multipliers are free to move, wherever its sample lies.
            return replace(
                outcome,
                point=whole,
                movable=table.drawn_in(places, _least_kept(table)) if fold.is_curved else places,
            )
        # Keeping more samples does not mend a model of the folded ones that has led the iteration astray.
        is_astray = outcome.status is Status.FAILED and fold.is_curved
        if kept == table.count or is_astray:
            break
        budget, estimate = min(2 * budget, table.count - 1), replace(estimate, steps=outcome.iterations)
        if strayed <= budget:
            strays.append(outcome.point.shared)
    return None


def _solve_merged(steps: Steps, table: Table, pool: Executor, estimate: Estimate) -> Outcome | None:
    """The samples near a kink are merged into cells. One whose members end on different pieces is split."""
    cut, last = (
        Cut(estimate.point, 2 * REACH * estimate.temperature, grain=FINE * estimate.temperature),
        np.inf,
    )
    if estimate.is_stuck or not estimate.is_crowded:
        cut = table.coarsened(cut, 2 * _least_kept(table))
    for attempt in range(_MOST_SPLITS):
        rest, places, keys = table.cells(cut)
        if (count := sum(map(len, keys))) > min(table.most_kept, table.count // 2):
            break
        steps.options.progress(f"folding {table.count:,} samples into {count:,} cells")
        outcome = _Fold(steps, table, cut).solve(rest, pool, estimate, attempt == 0)
        point, cells = outcome.point.shared, Table(rest, table.pieces, None)
        shortfall = table.total(Chunk.hidden, cut, point)[0] - cells.expansion(point, 0.0, False).total
        if _is_final(outcome, shortfall, steps.options):
            how = table.with_cells(
                Unfolding(point, cut=cut), keys, _unsorted(outcome.point, rest).multipliers
            )
            whole = table.iterate(how, outcome.point.shared_multipliers)
            return replace(outcome, point=whole, movable=table.drawn_in(places, _least_kept(table)))
        if not shortfall < last / 2:
            break
        last = shortfall
        cut, estimate = replace(cut, strays=(*cut.strays, point)), replace(estimate, steps=outcome.iterations)
    return None


def _is_final(outcome: Outcome, shortfall: float, options: Options) -> bool:
    allowed = 0.2 * options.tolerance * max(abs(outcome.objective), options.objective_floor)
    return outcome.status is Status.LIMIT or (outcome.status is Status.OPTIMAL and shortfall <= allowed)


def _unfolded(
    table: Table, solved: Iterate, kept: Sequence[Samples], places: Sequence[Ints], cut: Cut | None
) -> Iterate:
    pulls = _unsorted(solved, kept).multipliers
    how = Unfolding(solved.shared, cut=cut, places=places, multipliers=pulls, locals=solved.locals)
    return table.iterate(how, solved.shared_multipliers)


def _unsorted(point: Iterate, blocks: Sequence[Samples]) -> Iterate:
    pairs = zip(blocks, point.multipliers, strict=True)
    return replace(point, multipliers=[times(block.plan.template.layout.back, y) for block, y in pairs])


def _start(estimate: Estimate, kept: Table) -> tuple[Iterate, float]:
    """The smoothed solution is close to the central path at a mu of about a third of its temperature."""
    point = kept.iterate(Unfolding(estimate.point, estimate.temperature), estimate.multipliers)
    pairs = zip(kept.pieces, point.multipliers, strict=True)
    in_order = [times(own.template.layout.forth, y) for own, y in pairs]
    return replace(point, multipliers=in_order), estimate.temperature / 3


class _Fold:
    def __init__(self, steps: Steps, table: Table, cut: Cut) -> None:
        self._core, self._options, self._table, self._cut = steps.core, steps.options, table, cut
        self.is_curved = any(node.is_curved for own in table.pieces for node in own.nodes)
        self._total, self._gradient, self._hessian = table.total(Chunk.folded, cut, cut.point, self.is_curved)
        self._point, self.model = (
            cut.point,
            with_model(steps.core, cut.point, self._total, self._gradient, self._hessian),
        )

    def solve(self, kept: Sequence[Samples], pool: Executor, estimate: Estimate, is_warm: bool) -> Outcome:
        """Solves with these samples beside the folded ones."""
        is_warm &= not self._table.has_wall and not any(run.kind.is_curved for run in self._core.layout.runs)
        start = _start(estimate, Table(kept, self._table.pieces, None)) if is_warm else None
        inner = replace(self._options, tolerance=0.8 * self._options.tolerance)
        outcome = solve_whole(
            self.model, kept, inner, pool, self.refreshed if self.is_curved else None, start
        )
        return replace(outcome, iterations=estimate.steps + outcome.iterations)

    def refreshed(self, point: Floats) -> Core:
        """The shared problem, with the folded samples' value and gradient brought up to date."""
        move = point - self._point
        if move @ self._hessian @ move <= 0.1 * self._options.tolerance * abs(self._total):
            return self.model
        total, gradient, _ = self._table.total(Chunk.folded, self._cut, point, False)
        # The few samples of a rare category can still move far once the objective has all but settled.
        foreseen, step = self._hessian @ move, np.abs(move)
        if (
            np.abs(gradient - self._gradient - foreseen) > 0.05 * np.abs(self._hessian) @ step + ROUND_OFF
        ).any():
            self._hessian = self._table.total(Chunk.folded, self._cut, point, True)[2]
        self._point, self._gradient = point, gradient
        self.model = with_model(self._core, point, total, gradient, self._hessian)
        return self.model
