"""Newton's method on the evaluated losses, which comes close to the optimum in a few passes over the data.

An interior-point step is cut short by the worst of N samples, so the number of iterations grows with N.
The mean of N smoothed maxima only gets smoother. Each step here minimises its quadratic model subject to
the shared rows, and the temperature falls until few samples are within reach of a kink.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import EPSILON, FAINT, GAP, ROUND_OFF, SOLVER_FEASIBILITY, TINY
from drodsl_solvers.block.chunk import FINE, REACH, Chunk, Expansion
from drodsl_solvers.block.quadratic import Step, violation
from drodsl_solvers.block.steps import Curvature, Distance, Steps
from drodsl_solvers.block.table import Table
from drodsl_solvers.block.unfolding import Cut

_FIRST_TEMPERATURE = 0.5  # the pieces are of order 1
_FROZEN = 1e-4  # a temperature this low means that a guess has most samples at a kink, as the zero model has
_MOST_STEPS = 60
_MOST_COOLING_STEPS = 100

_COOLING = 5
_HASTE = 10  # a temperature that is not the last is left this many times farther from its optimum
_PATIENCE = 5  # coolings that leave as many samples near a kink
_WARMEST_WALL = 0.03  # a temperature that tells which samples are near a wall
_FAR = 1000  # times the objective, beyond which the first step has gone astray
_PILOT_GAIN = 3e-3  # a whole step on a smooth cost that gains this share leaves about its square


@dataclass(frozen=True, eq=False)
class Estimate:
    point: Floats
    multipliers: Floats  # of the shared rows
    temperature: float
    steps: int = 0
    here: Expansion | None = None  # at that point, once Newton's method has ended there
    runs_away: bool = False  # the losses vanish as the point grows, and nothing charges for that
    is_crowded: bool = False  # many samples stay at a kink, so those that lie alike there count as one
    is_stuck: bool = False  # even so, cooling leaves too many
    doubtful: int = 0  # if not 0, the samples are piled up beside a kink, and only this many may cross it


def from_guess(steps: Steps, table: Table, budget: int, guess: Floats) -> Estimate | None:
    """Takes up a similar program's run at the temperature where it ended."""
    temperature = min(0.9 * table.lead(guess, budget)[0] / REACH, _FIRST_TEMPERATURE)
    return Estimate(guess, np.zeros(steps.core.offset.size), temperature) if temperature > _FROZEN else None


def approach(steps: Steps, table: Table, budget: int, start: Estimate | None, gain: float) -> Estimate | None:
    """A point near the optimum, if one is found.

    It has at most `budget` samples near a kink. With no kinks or no budget the temperature stays, and a step
    would gain less than `gain` times the objective. With no gain either this is a pilot, which ends early.
    """
    core, options, curvature = steps.core, steps.options, Curvature(table)
    divisors = table.divisors
    if (start := start or _first(steps, table, divisors)) is None:
        return None
    cools = table.has_kinks and budget > 0
    here, multipliers = start.here or curvature.expansion(start.point, start.temperature), start.multipliers
    if cools and not here.near and not start.steps:  # a penalty has set the scale, so the pieces are large
        here = table.expansion(here.point, table.lead(here.point, table.count // 2)[0] / 2)
    is_inside = violation(core, here.point) <= SOLVER_FEASIBILITY
    cooling, last = _Cooling(table, budget, start), 0.0 if start.steps else np.inf
    for count in range(start.steps + 1, start.steps + 1 + (_MOST_COOLING_STEPS if cools else _MOST_STEPS)):
        if not np.isfinite(here.total):
            return None
        estimate = Estimate(here.point, multipliers, here.temperature, count - 1, here)
        if time.monotonic() >= options.deadline or count > options.max_iterations:
            return estimate
        objective = core.constant + float(core.cost @ here.point) + here.total
        scale = max(abs(objective), options.objective_floor)
        if divisors.size:
            if count > 1 and (divisors @ here.point).max() < _FROZEN * min(scale, 1):
                return None  # all losses are alike, as in the zero model, and a perspective has its tip there
            # A perspective is linear along its own arguments, and the model would take b to 0 at once.
            curvature.cautions = divisors * (np.sqrt(min(last, scale)) / (divisors @ here.point))[:, None]
        # A step that moves the pieces by about one temperature gains about this much.
        worth = max(0.2 * here.temperature * here.at_kinks, 1e-6 * scale) if cools else gain * scale
        step = steps.take(curvature, here, multipliers, 0.1 * (worth or _PILOT_GAIN**2 * scale))
        if step is None:
            return estimate if time.monotonic() >= options.deadline else None
        multipliers, promised = step.multipliers, -float((core.cost + here.gradient) @ step.change)
        if is_inside and not cools and promised <= worth:
            return replace(estimate, multipliers=multipliers, steps=count)
        # The gradient at this temperature is not needed if this is the last step at it.
        is_last = (
            is_inside and cools and promised / 2 <= worth * (1 if cooling.near(here) <= budget else _HASTE)
        )
        # The first step may go from outside the shared rows to inside, whatever that costs.
        allowance = 0.1 * worth + ROUND_OFF * scale if is_inside else np.inf
        bends = cools and (not is_last or (cooling.follows and cooling.near(here) > budget))
        expand = curvature.expansion if bends else partial(table.expansion, slopes=not is_last)
        there, length, change = _searched(steps, expand, here, step, promised, allowance)
        if not is_inside and not change <= _FAR * scale:  # nothing bends along that way in
            if (inside := _nearest_inside(steps, table, here.point)) is None:
                return None
            here, is_inside = curvature.expansion(inside, here.temperature), True
            curvature.forget()
            continue
        if not length > EPSILON:
            return None
        options.progress(
            f"smoothing {count}: objective {objective + change:.9g}, {there.near:,} samples near a kink"
        )
        # Close to the optimum, slow progress is the fault of an estimated Hessian.
        if 0 < 0.3 * last < promised < _PILOT_GAIN * scale and not cools:
            curvature.forget(4)
        elif length < 1:
            curvature.forget(2)
        elif not is_last:
            curvature.learn(here, there)
        foreseen = 3 * promised**2 / last if 0 < last < np.inf else np.inf  # of the next step
        was_inside, is_inside, here, last = is_inside, True, there, abs(promised)
        estimate = Estimate(here.point, multipliers, here.temperature, count, here)
        if _runs_away(steps, table, here, step):
            return replace(estimate, runs_away=True)
        if not cools:
            if (
                was_inside
                and length == 1
                and (foreseen <= worth if gain else promised <= _PILOT_GAIN * scale)
            ):
                return estimate
        elif is_last or (was_inside and -30 * change <= worth):
            if isinstance(colder := cooling.after(estimate), Estimate):
                return colder
            here = _cooled(steps, curvature, estimate, colder, cooling.follows, worth)
    return None


class _Cooling:
    """Chooses each next temperature, from how the number of samples near a kink has fallen."""

    def __init__(self, table: Table, budget: int, start: Estimate) -> None:
        self._table, self._budget, self._is_stuck = table, budget, start.is_stuck
        self.is_crowded, self._expected = start.is_crowded, np.inf
        self._last, self._stalled = np.inf, list[Estimate]()

    @property
    def follows(self) -> bool:
        """Whether the point has to follow the temperature."""
        return self.is_crowded or bool(self._stalled) or self._table.has_wall

    def near(self, here: Expansion) -> float:
        """About how many samples or cells would be kept."""
        return min(here.near, self._expected) if self.is_crowded else here.near

    def after(self, estimate: Estimate) -> Estimate | float:
        """The next temperature, or the estimate to end with."""
        assert estimate.here is not None
        near, temperature = estimate.here.near, estimate.temperature
        if near <= self._budget:
            return estimate
        if self._is_stuck:
            return replace(estimate, is_crowded=True, is_stuck=True)
        if self._table.has_wall and temperature <= _WARMEST_WALL and not self.is_crowded:
            # A threshold below nearly all losses, as under `tv`, ranks them right at any temperature.
            doubtful = 1 + int(3 * self._table.total(Chunk.undecided, estimate.point, temperature))
            if doubtful <= min(self._table.count / 5, self._table.most_kept / 8):
                return replace(estimate, doubtful=doubtful)
        if self.is_crowded or near >= 0.7 * self._last:
            cells = self._table.cell_count(Cut(estimate.point, REACH * temperature, grain=FINE * temperature))
            if cells < 0.7 * near:
                self.is_crowded, near = True, cells
        estimate = replace(estimate, is_crowded=self.is_crowded)
        if near <= self._budget:
            return estimate
        self._stalled, self._last = [*self._stalled, estimate] if near >= 0.9 * self._last else [], near
        # If nearly all samples are near a kink, the pieces may just be small.
        if len(self._stalled) > (1 if near <= 0.9 * self._table.count else _PATIENCE):
            return replace(self._stalled[0], is_crowded=True, is_stuck=True, steps=estimate.steps)
        factor = min(_COOLING, 1.5 * near / self._budget)
        self._expected = near / factor
        return temperature / factor


def _cooled(
    steps: Steps, curvature: Curvature, estimate: Estimate, colder: float, follows: bool, worth: float
) -> Expansion:
    """The expansion at a colder temperature, at a point that `follows` the path of optima along its tangent.

    A crowd stays a few temperatures from its kink. Left behind, it bends nothing, and steps overshoot.
    """
    table, here, point = curvature.table, estimate.here, estimate.point
    assert here is not None
    if follows:
        curvature.forget()
        gradient = table.total(Chunk.foreseen, point, here.temperature, colder)
        step = steps.take(curvature, replace(here, gradient=gradient), estimate.multipliers, worth / 100)
        if step is not None:
            there = curvature.expansion(point + step.change, colder)
            if there.total + steps.core.cost @ step.change <= here.total:
                curvature.forget()
                return there
    curvature.forget()
    return curvature.expansion(point, colder)


def _searched(
    steps: Steps,
    expand: Callable[[Floats, float], Expansion],
    here: Expansion,
    step: Step,
    promised: float,
    allowance: float,
) -> tuple[Expansion, float, float]:
    """Armijo's rule. Returns where it ends, the share of the step, and the change of the objective."""
    length, cost = 1.0, float(steps.core.cost @ step.change)
    while True:
        there = expand(here.point + length * step.change, here.temperature)
        change = there.total - here.total + length * cost
        if change <= allowance - 0.1 * length * promised or not length > EPSILON or np.isinf(allowance):
            return there, length, change
        share = max(0.1, min(0.5, promised * length / (2 * max(change + promised * length, TINY))))
        # Far beyond a kink the cost is straight, and the two ends' tangents show where it turned.
        rise = length * (cost + float(there.gradient @ step.change)) if there.gradient.size else np.nan
        turn = (rise - change) / (rise + promised * length) if rise > change else share
        length *= float(np.fmin(share, max(turn, FAINT)))


def _runs_away(steps: Steps, table: Table, here: Expansion, step: Step) -> bool:
    is_all_right = 0 < here.total < table.least_weight / 2 and not here.near  # no sample is on the wrong side
    return (
        is_all_right
        and all(own.is_plain for own in table.pieces)
        and abs(float(steps.core.cost @ here.point)) <= GAP * here.total
        and bool(np.abs(step.change).max() > 0.02 * np.abs(here.point).max())
    )


def _first(steps: Steps, table: Table, divisors: Floats) -> Estimate | None:
    """Zero, but perspectives need b > 0 all the way: into the shared rows, and then to about the best b."""
    core = steps.core
    start = Estimate(np.zeros(core.size), np.zeros(core.offset.size), _FIRST_TEMPERATURE)
    if not divisors.size:
        return start
    aim = np.linalg.lstsq(divisors, np.ones(len(divisors)))[0].astype(float)
    if (inside := _nearest_inside(steps, table, aim)) is None:
        return None
    base, least = inside - aim, np.inf
    for _ in range(_MOST_STEPS):
        point = base + aim
        cost = core.cost @ point + table.expansion(point, _FIRST_TEMPERATURE, False).total
        if np.isfinite(least) and (cost >= least or violation(core, point) > SOLVER_FEASIBILITY):
            break
        aim, least, start = 4 * aim, cost, replace(start, point=point)
    return start


def _nearest_inside(steps: Steps, table: Table, point: Floats) -> Floats | None:
    core = steps.core
    if violation(core, point) <= SOLVER_FEASIBILITY:
        return point
    flat = Expansion(point, _FIRST_TEMPERATURE, 0.0, -core.cost, 0, 0.0)
    step = steps.take(Distance(table), flat, np.zeros(core.offset.size), 1e-2)
    return step and point + step.change
