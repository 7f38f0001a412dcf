"""Newton's method on smoothed maxima, which comes close to the optimum in a few passes over the data.

An interior-point step is cut short by the worst of N samples, so the number of iterations grows with N.
The mean of N smoothed maxima only gets smoother. Each step here minimises its quadratic model subject to
the shared rows, and the temperature falls until few samples are within reach of a kink.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP
from drodsl.program.solver import Status
from drodsl_solvers.block.driver import solve_whole
from drodsl_solvers.block.iteration import Iterate, Outcome
from drodsl_solvers.block.losses import Losses, State
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.pieces import Pieces
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.structure import Core

T = TypeVar("T")

_FIRST_TEMPERATURE = 0.5  # the pieces are of order 1
_REACH = 6  # temperatures from a kink, beyond which a sample's active piece is taken as settled
_LEAST_BATCH = 3000  # samples that are worth a thread
_FROZEN = 1e-4  # a temperature this low means that a guess has most samples at a kink, as the zero model has
_MOST_ROUNDS = 40
_TRUSTED_MOVE = 2  # temperatures by which the pieces can move before the quadratic model misleads
_CONVERGING = 1e-3  # a whole step on a smooth cost that gains this share leaves about its square
_WARM_ITERATIONS = 15
_PATIENCE = 7  # steps that leave as many samples near a kink, as when the optimum has all slopes zero


class Spread:
    """All the samples, in batches that are worked on by a pool of threads."""

    def __init__(
        self, blocks: Sequence[Samples], pieces: Sequence[Pieces], threads: int, pool: Executor
    ) -> None:
        count = sum(block.weights.size for block in blocks)
        useful = min(threads, count / _LEAST_BATCH)
        self.pool, self._is_threaded = pool, round(useful) > 1
        self.batches: list[Losses] = []
        self.blocks: list[int] = []  # of each batch
        for number, (block, own) in enumerate(zip(blocks, pieces, strict=True)):
            spans = block.spans(round(useful * block.weights.size / count))
            self.batches += [Losses(own, part.data, part.weights) for part in map(block.part, spans)]
            self.blocks += [number] * len(spans)
        self.weights = np.concatenate([block.weights for block in blocks])
        self.has_kinks = any(node.is_kink for own in pieces for node in own.nodes)
        self.is_plain = all(own.is_plain for own in pieces)

    def map(self, work: Callable[..., T], *arguments: Sequence[object]) -> list[T]:
        run = self.pool.map if self._is_threaded else map
        return list(run(work, self.batches, *arguments))

    def values(self, shared: Floats) -> list[Floats]:
        return self.map(lambda batch: batch.values(shared))

    def soften(self, values: list[Floats], temperature: float) -> tuple[float, list[State]]:
        """The samples' total cost, and each batch's state."""
        states = self.map(lambda batch, own: batch.soften(own, temperature), values)
        return sum(float(s.costs @ b.weights) for s, b in zip(states, self.batches, strict=True)), states

    def derivatives(self, states: list[State]) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of that cost."""

        def work(batch: Losses, state: State) -> tuple[Floats, Floats]:
            return batch.gradient(state, batch.weights), batch.hessian(state, batch.weights)

        gradients, hessians = zip(*self.map(work, states), strict=True)
        return np.sum(gradients, axis=0), np.sum(hessians, axis=0)

    def leads(self, states: list[State]) -> Floats:
        return np.concatenate(self.map(Losses.leads, states))


def damped(hessian: Floats, point: Floats) -> Floats:
    """Where no sample bends a model, this keeps it bounded."""
    return hessian + np.diag(1e-6 * np.diag(hessian) + 1e-7 / max(float(point @ point), 1))


def with_model(core: Core, at: Floats, value: float, gradient: Floats, hessian: Floats) -> Core:
    """The shared problem with a quadratic, given by its expansion at a point, added to the objective."""
    curved = hessian @ at
    constant = core.constant + value - float((gradient - curved / 2) @ at)
    return replace(core, constant=constant, cost=core.cost + gradient - curved, quadratic=hessian)


@dataclass(frozen=True, eq=False)
class Estimate:
    point: Floats  # within the shared rows
    multipliers: Floats  # of those rows
    temperature: float
    steps: int
    runs_away: bool = False  # the losses vanish as the point grows, and nothing charges for that


def from_guess(core: Core, samples: Spread, budget: int, options: Options, guess: Floats) -> Estimate | None:
    """Takes up a similar program's run at the temperature where it ended."""
    leads = samples.leads(samples.soften(samples.values(guess), 0.0)[1])
    temperature = min(0.9 * float(np.partition(leads, budget)[budget]) / _REACH, _FIRST_TEMPERATURE)
    if not temperature > _FROZEN:
        return None
    start = Estimate(guess, np.zeros((core.offset.size, 1)), temperature, 0)
    return approach(core, samples, budget, options, start, is_guess=True)


def approach(
    core: Core,
    samples: Spread,
    budget: int,
    options: Options,
    start: Estimate | None = None,
    is_guess: bool = False,
) -> Estimate | None:
    """A point near the optimum with at most `budget` samples near a kink, if one is found."""
    point, multipliers = (start.point, start.multipliers) if start else (np.zeros(core.size), None)
    divisors = np.unique([b for batch in samples.batches for b in batch.divisors()], axis=0)
    if divisors.size and start is None:
        outcome = _in_domain(core, samples, divisors, options)
        if outcome.status is not Status.OPTIMAL:
            return None
        point, multipliers = outcome.point.shared, outcome.point.shared_multipliers
    temperature = start.temperature if start else _FIRST_TEMPERATURE
    values, weights = samples.values(point), samples.weights
    stuck, crowd, gain = 0, weights.size, 0.0 if start else 1.0
    total, states = samples.soften(values, temperature)
    for count in range(1, 1 + _MOST_ROUNDS):
        if not np.isfinite(total):
            return None
        gradient, hessian = samples.derivatives(states)
        hessian = damped(hessian, point)
        objective = core.constant + float(core.cost @ point) + total
        scale = max(abs(objective), options.objective_floor)
        # A perspective is linear along its own arguments, and the model would take b to 0 at once.
        hessian += sum(min(gain, scale) * np.outer(b, b) / (b @ point) ** 2 for b in divisors)
        # A step that moves the pieces by about one temperature gains about this much.
        worth = temperature * float(weights @ (samples.leads(states) < temperature)) * 0.2
        worth = max(worth, 1e-5 * scale)
        # The first step goes from outside the shared rows to inside, whatever that costs.
        is_inside = multipliers is not None
        outcome = minimised(
            with_model(core, point, total, gradient, hessian),
            replace(options, tolerance=min(0.1 * worth / scale, 1e-2), objective_floor=scale),
            samples.pool,
            None if multipliers is None else (Iterate(point, multipliers, [], []), worth),
        )
        if outcome.status is not Status.OPTIMAL:
            is_late = time.monotonic() >= options.deadline
            return Estimate(point, outcome.point.shared_multipliers, temperature, count) if is_late else None
        step, multipliers = outcome.point.shared - point, outcome.point.shared_multipliers
        slope, length = float((core.cost + gradient) @ step), 1.0
        trial = ahead = samples.values(point + step)
        was_near = False
        if is_guess and count == 1:  # the farther off it is, the warmer the run must be
            move = max(float(np.std(new - old, axis=1).max()) for old, new in zip(values, ahead, strict=True))
            if not (was_near := move <= _TRUSTED_MOVE * temperature):
                temperature = min(move / _TRUSTED_MOVE, _FIRST_TEMPERATURE)
                total, states = samples.soften(values, temperature)
        while True:
            reached, states = samples.soften(trial, temperature)
            change = reached - total + length * float(core.cost @ step)
            if not is_inside or change <= 0.1 * length * slope + 0.1 * worth:
                break
            length *= max(0.1, min(0.5, -slope * length / (2 * (change - slope * length))))
            if not length > 1e-8:
                return None
            trial = [old + length * (new - old) for old, new in zip(values, ahead, strict=True)]
        point, values, total, gain = point + length * step, trial, reached, abs(slope)
        near = int((samples.leads(states) < _REACH * temperature).sum())
        options.progress(
            f"smoothing {count}: objective {objective + change:.9g}, {near:,} samples near a kink"
        )
        estimate = Estimate(point, multipliers, temperature, count)
        if time.monotonic() >= options.deadline or (was_near and length == 1):
            return estimate
        is_all_right = 0 < total < weights.min() / 2  # no sample is on the wrong side
        is_free = is_all_right and samples.is_plain and abs(core.cost @ point) <= GAP * total
        if is_free and not near and np.abs(step).max() > 0.02 * np.abs(point).max():
            return replace(estimate, runs_away=True)
        stuck, crowd = (0, near) if near < 0.7 * crowd or near <= budget else (stuck + 1, crowd)
        if stuck > _PATIENCE:
            return None
        if is_inside and not samples.has_kinks and length == 1 and gain <= _CONVERGING * scale:
            return estimate
        if is_inside and min(-slope / 2, -30 * change) <= worth * (1 if near <= budget else 3):
            if near <= budget:
                return estimate
            temperature /= min(4, 1.5 * near / budget)
            total, states = samples.soften(values, temperature)
    return None


def _in_domain(core: Core, samples: Spread, divisors: Floats, options: Options) -> Outcome:
    """A start for perspectives, which need b > 0 all the way: about the best b, then into the shared rows."""
    aim, least = np.linalg.lstsq(divisors, np.ones(len(divisors)))[0].astype(float), np.inf
    for _ in range(_MOST_ROUNDS):
        cost = core.cost @ aim + samples.soften(samples.values(aim), _FIRST_TEMPERATURE)[0]
        if cost >= least and np.isfinite(least):
            break
        aim, least = 4 * aim, cost
    nearest = with_model(replace(core, cost=0 * aim, constant=1.0), aim / 4, 0.0, 0 * aim, np.eye(core.size))
    return minimised(nearest, replace(options, tolerance=1e-2), samples.pool, None)


def minimised(model: Core, options: Options, pool: Executor, start: tuple[Iterate, float] | None) -> Outcome:
    """Solves from the last step's answer, which takes half the iterations, and failing that afresh."""
    quiet = replace(options, progress=lambda _: None)
    if start is not None:
        outcome = solve_whole(model, [], replace(quiet, max_iterations=_WARM_ITERATIONS), pool, start=start)
        if outcome.status is Status.OPTIMAL:
            return outcome
    return solve_whole(model, [], quiet, pool)
