"""Solves a program whose losses are smooth, and finds multipliers that prove its bound.

By the chain rule, a sample's multipliers at any point cancel the costs of its own variables. To cancel the
shared variables' too, a few samples take theirs from a nearby point. Newton's method finds that point to
round-off while the others' gradient stays as it is, so it reads only those few.
"""

import time
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, magnitudes
from drodsl.base.tolerances import EPSILON, FAINT, ROUND_OFF, SOLVER_GAP, TINY
from drodsl.program.matrices import times
from drodsl.program.solver import Status
from drodsl_solvers.block.chunk import Chunk, Expansion
from drodsl_solvers.block.iteration import Outcome
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.smoothing import Estimate, approach
from drodsl_solvers.block.steps import Curvature, Steps
from drodsl_solvers.block.table import Table
from drodsl_solvers.block.unfolding import Unfolding

_LEAST_MOVED, _MOVED_PER_SLOPE = 1500, 15  # samples
_MOST_STEPS = 8
_MOST_ROUNDS, _FIRST_GAIN = 60, 1e-2
_HOTTEST, _WARM, _COLDEST = 2.0, 0.1, 1e-3  # temperatures; below the second, only slow rounds lower it


def solve_smooth(steps: Steps, table: Table, start: Estimate | None) -> Outcome | Estimate | None:
    """The estimate is returned where it has run away, or out of time."""
    core, options = steps.core, steps.options
    share = max(_LEAST_MOVED, _MOVED_PER_SLOPE * table.read) / table.count
    share, gain = share if share < 0.5 else 1.0, options.tolerance
    # The fewer samples move, the farther they must, and the bound loses the square of that.
    for moving, wanted in ((share, gain * share / 2), (1.0, gain * share / 50), (1.0, gain * share / 5000)):
        estimate = start = approach(steps, table, 0, start, wanted)
        if estimate is None or is_stopped(estimate, options):
            return estimate
        assert estimate.here is not None
        here, multipliers, count = estimate.here, estimate.multipliers, estimate.steps
        objective = core.constant + float(core.cost @ here.point) + here.total
        blocks, places = table.gathered(Chunk.by_curvature, here, moving) if moving < 1 else ([], [])
        are_drawn = any(own.size for own in places)  # none are if the loss is affine
        few = Table(blocks, table.pieces, None) if are_drawn else table
        allowed = options.tolerance * max(abs(objective), options.objective_floor)
        if found := settled(steps, few, here, multipliers, allowed):
            how = (
                Unfolding(here.point, places=places, multipliers=few.multipliers(found[0]))
                if are_drawn
                else Unfolding(here.point, nearby=(found[0], 0.0))
            )
            point = table.iterate(how, found[1])
            return Outcome(Status.OPTIMAL, point, objective, count, is_proved=True)
    point = table.iterate(Unfolding(here.point), steps.completed(multipliers, here.gradient))
    # The steps have stalled at their round-off. What is left is a polish, on samples that are at hand.
    movable = (
        table.drawn_in([np.zeros(0, np.intp)] * len(table.pieces), int(share * table.count))
        if table.is_far
        else None
    )
    return Outcome(Status.OPTIMAL, point, objective, count, movable=movable)


def solve_anchored(steps: Steps, table: Table) -> Outcome | Estimate | None:
    """The method of multipliers, where the samples at a kink are too many to keep.

    Each round smooths the maxima around the last round's shares, so the temperature need not fall far.
    """
    core, options = steps.core, steps.options
    start: Estimate | None = Estimate(np.zeros(core.size), np.zeros(core.offset.size), _HOTTEST)
    table.map(Chunk.anchored, np.zeros(core.size), _HOTTEST)
    gain, last = _FIRST_GAIN, np.inf
    for _ in range(_MOST_ROUNDS):
        start = approach(steps, table, 0, start, gain)
        if start is None or start.here is None or is_stopped(start, options):
            return start
        objective = core.constant + float(core.cost @ start.point) + start.here.total
        scale = max(abs(objective), options.objective_floor)
        share = table.total(Chunk.roughness, start.point, start.temperature) / scale
        table.map(Chunk.anchored, start.point, start.temperature)
        # The shares now hardly depend on the temperature, and at a high one they have less round-off.
        here = table.expansion(start.point, _HOTTEST) if share <= SOLVER_GAP else None
        if here and (found := settled(steps, table, here, start.multipliers, SOLVER_GAP * scale)):
            point = table.iterate(Unfolding(start.point, nearby=(found[0], _HOTTEST)), found[1])
            return Outcome(Status.OPTIMAL, point, objective, start.steps, is_proved=True)
        factor = (
            2
            if (start.temperature > _WARM or share > max(last / 3, SOLVER_GAP))
            and start.temperature > _COLDEST
            else 1
        )
        start = replace(start, temperature=start.temperature / factor, here=None)
        gain, last = 0.1 * float(np.clip(share, FAINT, _FIRST_GAIN)) ** 1.5, share
    return None


def is_stopped(estimate: Estimate, options: Options) -> bool:
    return (
        estimate.runs_away or time.monotonic() >= options.deadline or estimate.steps >= options.max_iterations
    )


def settled(
    steps: Steps, few: Table, whole: Expansion, y: Floats, allowed: float
) -> tuple[Floats, Floats] | None:
    """The point for these samples' multipliers, and the shared rows', if they leave no more than this gap."""
    core, curvature = steps.core, Curvature(few, is_exact=True)
    first = here = few.expansion(whole.point, whole.temperature)
    rest, last = whole.gradient - first.gradient, np.inf
    terms, sizes = few.total(Chunk.terms, first) + np.abs(rest) + np.abs(core.cost), magnitudes(core.matrix)
    for _ in range(_MOST_STEPS):
        step = steps.settle(curvature, replace(here, gradient=here.gradient + rest), y, EPSILON)
        if step is None:
            return None
        here, y = few.expansion(here.point + step.change, here.temperature), step.multipliers
        completed = steps.completed(y, here.gradient + rest)
        residuals = core.cost + here.gradient + rest - times(completed, core.matrix)
        excess = float((np.abs(residuals) / (terms + times(np.abs(completed), sizes) + TINY)).max(initial=0))
        if excess <= ROUND_OFF / 4:
            bent = first.total - here.total + float(here.gradient @ (here.point - first.point))
            gap = bent + float(completed @ (times(core.matrix, whole.point) + core.offset))
            return (here.point, completed) if gap <= allowed else None
        if not excess < last / 2:
            return None
        if excess > last / 100:
            curvature.forget()
        last = excess
    return None
