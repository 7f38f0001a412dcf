"""Solves a large program on the few samples that are near a kink, with the others folded into the objective.

A folded sample keeps only its active piece, which is a relaxation. So the answer is optimal if those pieces
are still the largest at the end. If not, more samples are kept. The folded softplus terms enter as a
quadratic that is brought up to date as the iteration closes in.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.matrices import times
from drodsl.program.solver import Status
from drodsl_solvers.block.driver import solve_whole
from drodsl_solvers.block.iteration import Iterate, Outcome
from drodsl_solvers.block.losses import Losses, State
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.pieces import Pieces, find_pieces
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.smoothing import Estimate, Spread, approach, from_guess, with_model
from drodsl_solvers.block.structure import Core

_LEAST_SAMPLES = 3000  # below this the whole program is solved as quickly
_PILOT_SIZE, _SMOOTH_PILOT_SIZE = 20, 6  # times the least number of samples kept
_MOST_ROUNDS = 4


def will_fold(core: Core, blocks: Sequence[Samples]) -> bool:
    return _is_large(core, blocks) and _pieces_of(core, blocks) is not None


def _least_kept(core: Core) -> int:
    return max(12 * core.size, 500)  # about core.size samples end at a kink


def _is_large(core: Core, blocks: Sequence[Samples]) -> bool:
    return sum(block.weights.size for block in blocks) >= max(_LEAST_SAMPLES, 3 * _least_kept(core))


def _pieces_of(core: Core, blocks: Sequence[Samples]) -> list[Pieces] | None:
    pieces = [found for block in blocks if (found := find_pieces(block.plan))]
    return None if len(pieces) < len(blocks) or core.links else pieces


def solve(
    core: Core, blocks: Sequence[Samples], options: Options, pool: Executor, guess: Floats | None
) -> Outcome:
    """Folded if that is likely to be quicker, else whole. Each way stands in where the other fails.

    The samples' multipliers come in the order and the coordinates of their families.
    """
    count = sum(block.weights.size for block in blocks)
    least, is_large = _least_kept(core), _is_large(core, blocks)
    if options.folds and is_large:
        warm = None if guess is None else _solve_folded(core, blocks, least, options, pool, guess)
        if folded := warm or _solve_folded(core, blocks, least, options, pool):
            return folded
    whole = solve_whole(core, blocks, options, pool)
    whole = replace(whole, point=_unsorted(whole.point, blocks))
    if options.folds and not is_large and count and whole.status is Status.FAILED:
        return _solve_folded(core, blocks, min(least, count // 3), options, pool) or whole
    return whole


def _solve_folded(
    core: Core,
    blocks: Sequence[Samples],
    least: int,
    options: Options,
    pool: Executor,
    guess: Floats | None = None,
) -> Outcome | None:
    """Keeps at least `least` samples. None if the program does not fold, or gains nothing by it."""
    count = sum(block.weights.size for block in blocks)
    budget = max(least, count // 100)
    if (pieces := _pieces_of(core, blocks)) is None:
        return None
    samples, estimate = Spread(blocks, pieces, options.threads, pool), None
    if guess is not None:
        if (estimate := from_guess(core, samples, budget, options, guess)) is None:
            return None
    elif 0 < (share := (_PILOT_SIZE if samples.has_kinks else _SMOOTH_PILOT_SIZE) * least / count) <= 0.25:
        # The first steps need only a few of the samples.
        pilot = Spread([_thinned(block, share) for block in blocks], pieces, options.threads, pool)
        if rough := approach(core, pilot, 2 * least, options):
            estimate = approach(core, samples, budget, options, rough)
    if (estimate := estimate or approach(core, samples, budget, options)) is None:
        return None
    if estimate.runs_away:
        reason = "the loss keeps falling as the decisions grow, so the classes may be separable"
        last = _unsorted(_start(estimate, blocks, pieces)[0], blocks)
        return Outcome(Status.FAILED, last, 0.0, estimate.steps, reason)
    point, iterations, kept = estimate.point, estimate.steps, np.zeros(count, dtype=bool)
    values, ends = samples.values(point), np.cumsum([block.weights.size for block in blocks])[:-1]
    settled = samples.soften(values, 0.0)[1]
    leads = samples.leads(settled)
    for attempt in range(_MOST_ROUNDS):
        kept |= (leads <= np.partition(leads, budget)[budget]) & np.isfinite(leads)
        options.progress(f"folding {count - kept.sum():,} of {count:,} samples")
        fold = _Fold(core, samples, point, settled, kept)
        chosen = [np.flatnonzero(own) for own in np.split(kept, ends)]
        rest = [block.part(own) for block, own in zip(blocks, chosen, strict=True)]
        inner = replace(options, tolerance=0.8 * options.tolerance)
        is_warm = attempt < _MOST_ROUNDS - 1 and not any(run.kind.is_curved for run in core.layout.runs)
        start = _start(estimate, rest, pieces) if is_warm else None
        outcome = solve_whole(
            fold.model, rest, inner, pool, fold.refreshed if fold.is_curved else None, start
        )
        iterations += outcome.iterations
        shortfall, regrets, parts = fold.unfold(outcome.point.shared)
        scale = max(abs(outcome.objective), options.objective_floor)
        is_exact = outcome.status is Status.OPTIMAL and shortfall <= 0.2 * options.tolerance * scale
        if is_exact or outcome.status is Status.LIMIT:
            if fold.is_curved:  # a softplus term's multipliers are free to move, wherever its sample lies
                kept[np.random.default_rng(0).choice(count, least, replace=False)] = True
            return replace(
                outcome,
                point=_merged(_unsorted(outcome.point, blocks), parts, samples.blocks, chosen),
                iterations=iterations,
                movable=[np.flatnonzero(own) for own in np.split(kept, ends)],
            )
        # Keeping more samples does not mend a model of the folded ones that has led the iteration astray.
        if (
            kept.all()
            or not (kept.any() or is_warm)
            or (outcome.status is Status.FAILED and not samples.is_plain)
        ):
            break
        budget = min(2 * budget, count - 1)
        if (regrets > 0).sum() <= budget:
            kept |= regrets > 0
    return None


def _unsorted(point: Iterate, blocks: Sequence[Samples]) -> Iterate:
    pairs = zip(blocks, point.multipliers, strict=True)
    return replace(point, multipliers=[times(block.plan.template.layout.back, y) for block, y in pairs])


def _thinned(block: Samples, share: float) -> Samples:
    """A seeded random part of the block, with the whole's weight."""
    count = block.weights.size
    drawn = np.sort(
        np.random.default_rng(0).choice(count, min(count, int(share * count) + 100), replace=False)
    )
    weights = block.weights[drawn]
    return Samples(block.plan, block.data[drawn], weights * (block.weights.sum() / weights.sum()))


def _start(estimate: Estimate, blocks: Sequence[Samples], pieces: Sequence[Pieces]) -> tuple[Iterate, float]:
    """The smoothed solution is close to the central path at a mu of about a third of its temperature."""
    own, multipliers = [], []
    for block, kind in zip(blocks, pieces, strict=True):
        losses = Losses(kind, block.data, block.weights)
        state = losses.soften(losses.values(estimate.point), estimate.temperature)
        solution = losses.solution(state, state)
        own.append(solution[0])
        multipliers.append(times(kind.template.layout.forth, solution[1]))
    mu = estimate.temperature / 3 if any(block.weights.size for block in blocks) else 1e-5
    return Iterate(estimate.point, estimate.multipliers, own, multipliers), mu


class _Fold:
    def __init__(self, core: Core, samples: Spread, point: Floats, settled: list[State], kept: Bools) -> None:
        self._core, self._samples = core, samples
        ends = np.cumsum([batch.weights.size for batch in samples.batches])[:-1]
        self._weights = [
            b.weights * ~own for b, own in zip(samples.batches, np.split(kept, ends), strict=True)
        ]
        self._settled = settled
        self.is_curved = any(node.is_curved for batch in samples.batches for node in batch.pieces.nodes)
        self._hessian = np.zeros((core.size, core.size))
        self._bent_at: list[State] = []  # where that was taken
        self.model = self._expanded(point, settled)

    def refreshed(self, point: Floats) -> Core:
        """The shared problem, with the folded samples' value and gradient exact at this point."""
        states = self._samples.map(lambda b, settled: b.soften(b.values(point), 0.0, settled), self._settled)
        return self._expanded(point, states)

    def _expanded(self, point: Floats, states: list[State]) -> Core:
        samples = self._samples
        total = sum(float(state.costs @ w) for state, w in zip(states, self._weights, strict=True))
        gradient = np.sum(samples.map(Losses.gradient, states, self._weights), axis=0)
        # The few samples of a rare category can still move far once the objective has all but settled.
        if self.is_curved and not (
            self._bent_at and all(samples.map(Losses.bends_alike, states, self._bent_at))
        ):
            self._hessian = np.sum(samples.map(Losses.hessian, states, self._weights), axis=0)
            self._bent_at = states
        return with_model(self._core, point, total, gradient, self._hessian)

    def unfold(self, point: Floats) -> tuple[float, Floats, list[tuple[Floats, Floats]]]:
        """What folding hid of the objective, the same for each sample, and each batch's solution."""

        def work(batch: Losses, settled: State) -> tuple[Floats, tuple[Floats, Floats]]:
            state = relaxed = batch.soften(values := batch.values(point), 0.0)
            if any(node.is_kink for node in batch.pieces.nodes):
                relaxed = batch.soften(values, 0.0, settled)
            return state.costs - relaxed.costs, batch.solution(state, relaxed)

        regrets, parts = zip(*self._samples.map(work, self._settled), strict=True)
        hidden = np.concatenate(regrets) * np.concatenate(self._weights)
        return float(hidden.sum()), hidden, list(parts)


def _merged(
    point: Iterate, parts: list[tuple[Floats, Floats]], owners: list[int], chosen: list[Ints]
) -> Iterate:
    """The folded samples' solution, with that of the kept ones put in."""
    merged: tuple[list[Floats], list[Floats]] = [], []
    for number, kept in enumerate(chosen):
        for side, solved in enumerate((point.locals, point.multipliers)):
            whole = np.hstack(
                [part[side] for part, owner in zip(parts, owners, strict=True) if owner == number]
            )
            whole[:, kept] = solved[number]
            merged[side].append(whole)
    return replace(point, locals=merged[0], multipliers=merged[1])
