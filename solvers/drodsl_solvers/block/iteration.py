"""Mehrotra's predictor-corrector method, from an infeasible start."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats, Ints, magnitudes
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.program.solver import Status
from drodsl_solvers.block.cones import Aim
from drodsl_solvers.block.newton import System
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.parts import Part
from drodsl_solvers.block.structure import Core
from drodsl_solvers.block.unfolding import Unfolding

Refresh = Callable[[Floats], Core]  # a model of the objective that is exact at the given point


_PROXIMAL = 1e-13  # added to each variable's pivot
_DIVERGED = 1e12  # for a variable; the errors are products of two
_JAMMED, _EARLY = 0.01, 5  # a step this short within this many iterations
_REVIEWS, _ENLARGED = range(6, 24, 6), 100  # iterations at which a start may be enlarged, and by how much
_CLOSE = 2e-5  # the relative gap from which the objective is refreshed
# The most correctors, and a step that needs no further one. Beside a large factor they cost little.
_CORRECTORS, _CHEAP_CORRECTORS, _LARGE_FACTOR = (2, 0.7), (4, 0.9), 200
_HOPELESS = 300  # iterations
_FAR = 1e4  # times the tolerances
_PATIENCE = 15  # iterations without progress


@dataclass(frozen=True, eq=False)
class Iterate:
    """The multipliers are in the layout's coordinates, and those of samples are divided by their weights."""

    shared: Floats
    shared_multipliers: Floats
    locals: list[Floats]  # for each batch, (locals, samples)
    multipliers: list[Floats]
    unfolding: Unfolding | None = None  # in place of those two, where the samples lie elsewhere


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status
    point: Iterate
    objective: float
    iterations: int
    message: str = ""
    movable: list[Ints] | None = None  # of each block, samples enough to take up a dual residual
    is_proved: bool = False  # there is no such residual
    is_far: bool = False  # infeasible, and so far from the optimum that no repair could prove anything


@dataclass(frozen=True)
class _Errors:
    objective: float
    scale: float  # of the objective
    complementarity: float
    dual: float  # what the Lagrangian's gradient could be worth
    gap: float
    violation: float


class Iteration:
    def __init__(self, system: System, options: Options) -> None:
        self.system, self.shared, self.batches, self.options = system, system.shared, system.batches, options
        self._parts, self._each = system.parts, system.each
        self._degree = sum(part.degree for part in self._parts)
        self._foreseen = 0.0  # the most that the last step can have left of the dual error, but for round-off
        core = self.shared.core
        self._primal_size = core.size - core.links
        is_curved = any(cones.is_curved for part in self._parts for cones in part.cones)
        self._one_step = is_curved or core.links > 0 or magnitudes(core.quadratic).sum() > 0

    def run(self, refresh: Refresh | None = None) -> Outcome:
        options = self.options
        best, objective, least = self._snapshot(), 0.0, np.inf
        improved, records, violations, is_outside = 0, np.full(3, np.inf), [], True
        for count in itertools.count():
            errors = self._measure()
            if refresh and errors.complementarity < max(_CLOSE, 10 * options.tolerance) * errors.scale:
                self.shared.core = refresh(self.shared.x)
                errors = self._measure()
            gap = (errors.gap + errors.dual) / errors.scale
            options.progress(
                f"iteration {count}: objective {errors.objective:.9g}, gap {gap:.1e}, "
                f"infeasibility {errors.violation:.1e}"
            )
            distance = np.maximum(gap / options.tolerance, errors.violation / SOLVER_FEASIBILITY)
            if distance < least:
                best, objective, least = self._snapshot(), errors.objective, distance
                is_outside = errors.violation > SOLVER_FEASIBILITY
            if distance <= 1:
                return Outcome(Status.OPTIMAL, best, objective, count)
            # On the way in from a start that was too small, the gap grows while the violation falls.
            unproved, outside = errors.gap + errors.dual, max(errors.violation, SOLVER_FEASIBILITY)
            current = np.array([unproved, unproved + errors.violation, outside])
            if count <= 1:  # the first step may find that the start was far too small
                improved, records = count, current
            elif (current < 0.95 * records).any():
                improved, records = count, np.minimum(records, current)
            if time.monotonic() >= options.deadline:
                return Outcome(Status.LIMIT, best, objective, count, "the time limit was reached")
            if not np.concatenate([np.sqrt(current), np.abs(self.shared.x)]).max() < _DIVERGED:
                reason = "the iterates diverge, so the program may be infeasible or unbounded"
                break
            if count - improved >= (_PATIENCE if least > 3 else 2) or count == _HOPELESS:
                reason = "the gap stopped closing"
                break
            if count == options.max_iterations:
                return Outcome(Status.LIMIT, best, objective, count, "the iteration limit was reached")
            violations.append(errors.violation)
            is_jammed = self._step(errors, options.tolerance * errors.scale) < _JAMMED and count < _EARLY
            # A square of an outlier is far larger than its rows show, and the start has to be as large.
            is_cramped = count in _REVIEWS and errors.violation > max(violations[-_REVIEWS.step] / 3, 1)
            if is_jammed or is_cramped:
                self.size_start(_ENLARGED if is_cramped else 1)
                records = np.full(3, np.inf)
        if least <= 3:  # round-off stopped it just short of a tolerance that has this much to spare
            return Outcome(Status.OPTIMAL, best, objective, count)
        # A feasible point needs no repair, and may show which decisions run away.
        return Outcome(Status.FAILED, best, objective, count, reason, is_far=is_outside and least > _FAR)

    def size_start(self, factor: float = 1.0) -> None:
        """A start much smaller than the solution allows only tiny steps. One predictor shows its size."""
        if self._degree:
            self._each(lambda part: part.measure())
            self._factor(1.0)
            self._direction(Aim(), 0, 1.0)
            mu = 2 * factor * sum(self._each(Part.complementarity_ahead)) / self._degree
            self._each(lambda part: part.restart(mu))

    def _snapshot(self) -> Iterate:
        return Iterate(
            self.shared.x,
            self.shared.multipliers * self.shared.weights,
            [batch.x[: batch.template.locals].copy() for batch in self.batches],
            [batch.multipliers.copy() for batch in self.batches],
        )

    def _measure(self) -> _Errors:
        measures, gaps, violations = zip(
            *self._each(lambda p: (p.measure(), p.gap(), p.violation())), strict=True
        )
        gradient = np.abs(sum(m.gradient for m in measures))
        worth = float(gradient @ np.maximum(np.abs(self.shared.x), 1))
        objective = sum(m.objective for m in measures)
        return _Errors(
            objective,
            max(abs(objective), self.options.objective_floor),
            sum(m.complementarity for m in measures),
            worth + sum(m.local_error for m in measures),
            sum(gaps),
            float(np.array([*violations, *gradient[self._primal_size :]]).max()),  # the sums in linking rows
        )

    def _step(self, errors: _Errors, wanted: float) -> float:
        """Returns the longer of its primal and dual lengths."""
        mu = errors.complementarity / self._degree if self._degree else 0.0
        self._factor(mu)
        # Round-off in the factors shows as a gradient that falls less than the last step should have made it.
        is_rough = mu < 1e-4 and errors.dual > max(0.1 * errors.complementarity, 0.1 * wanted, self._foreseen)
        is_fragile = mu < 1e-6 and any(batch.plan.long_terms.size for batch in self.batches)
        refinements = max(self.options.refinements, 2 * is_rough, is_fragile)
        steps = self._direction(Aim(), int(is_fragile), 1.0)
        if mu:
            reached = sum(self._each(lambda part: part.complementarity(*steps)))
            centring = min(max(reached / errors.complementarity, 0.0), 1.0) ** 3
            # Closing the gap further than is wanted would only cost digits.
            # So would closing it ahead of a gradient that a curved cone keeps from falling.
            least = 0.1 * max(wanted, errors.dual * (errors.dual > self._foreseen))
            steps = self._correct(mu, max(centring * mu, min(mu, least / self._degree)), refinements)
        self._each(lambda part: part.advance(*steps))
        self._foreseen = 0.0 if is_rough else 1.5 * (1 - min(steps)) * errors.dual
        return max(steps)

    def _correct(self, mu: float, target: float, refinements: int) -> tuple[float, float]:
        fraction = self.options.step_fraction
        primal, dual = self._direction(Aim(target, 1.0), refinements, fraction)
        if min(primal, dual) < 0.1:  # the predictor misled
            target = max(target, mu / 2)
            primal, dual = self._direction(Aim(target), refinements, fraction)
        most, long_enough = _CHEAP_CORRECTORS if self.shared.core.size >= _LARGE_FACTOR else _CORRECTORS
        for _ in range(most):
            if min(primal, dual) > long_enough:
                break
            for part in self._parts:
                part.remember()
            trial = min(1.5 * primal + 0.2, 1), min(1.5 * dual + 0.2, 1)
            longer = self._direction(Aim(target, trial=trial), refinements, fraction)
            if not longer[0] * longer[1] > 1.02 * primal * dual:
                for part in self._parts:
                    part.recall()
                break
            primal, dual = longer
        return primal, dual

    def _factor(self, mu: float) -> None:
        self.system.factor(lambda part: part.linearize(mu, _PROXIMAL), _PROXIMAL)

    def _direction(self, aim: Aim, refinements: int, fraction: float) -> tuple[float, float]:
        """Sets every part's direction, and returns the primal and dual step lengths."""
        rates = np.array(self.system.solve(aim, refinements, Part.follow)).max(axis=0)
        primal, dual = fraction / np.maximum(np.full(2, rates.max()) if self._one_step else rates, fraction)
        return float(primal), float(dual)
