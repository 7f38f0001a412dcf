"""The program written by hand, in well-scaled units, solved by Clarabel through CVXPY."""

import itertools
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

ACCURACY = 1e-9
LEEWAY = 1e-6  # by how much drodsl's decisions may miss a constraint


class Unsure(Exception):
    """The reference could not be computed to its accuracy."""


@dataclass(frozen=True)
class Truth:
    status: str
    value: float  # of a minimisation, so inf if infeasible


class Reference:
    """A convex program for each combination of the `choices`. The best of them is the optimum."""

    def __init__(self):
        self.objective = cp.Constant(0)
        self.rows = []
        self.choices = []
        self.decisions = {}
        self.leeway = cp.Parameter(value=0.0)
        self._pins = {}

    def decision(self, name, size, low, high):
        x = self.decisions[name] = cp.Variable(size, name=name)
        # These rows are idle until `value_of` holds the decision near a point.
        is_held, least, most = self._pins[name] = [
            cp.Parameter(size, value=np.full(size, v)) for v in (0, -1, 1)
        ]
        self.rows += [least <= cp.multiply(is_held, x), cp.multiply(is_held, x) <= most]
        self.rows += [] if low is None else [x >= low]
        self.rows += [] if high is None else [x <= high]
        return x

    def choice(self, candidates):
        """A vector that is one of these."""
        chosen = cp.Parameter(len(candidates[0]))
        self.choices.append((chosen, candidates))
        return chosen

    def require(self, excess):
        self.rows.append(excess <= self.leeway)

    def solve(self):
        self._problem = cp.Problem(cp.Minimize(self.objective), self.rows)
        value = self._value = self._least(self._problem)
        if value == -np.inf:  # a ray proves nothing without a feasible point
            is_feasible = self._least(cp.Problem(cp.Minimize(0), self.rows)) == 0
            value = -np.inf if is_feasible else np.inf
        if np.isfinite(value):
            return Truth("optimal", value)
        return Truth("infeasible" if value > 0 else "unbounded", value)

    def require_steady(self, tolerance):
        """A value that moves as the accuracy rises refutes nothing."""
        self.leeway.value = 0.0
        for is_held, least, most in self._pins.values():
            is_held.value, least.value, most.value = (np.full(is_held.size, v) for v in (0, -1, 1))
        try:
            finer = self._least(self._problem, ACCURACY / 10)
        except Unsure:
            return
        if abs(finer - self._value) > tolerance / 10:
            raise Unsure

    def value_of(self, decisions, claim):
        """The best value next to these decisions, or inf if they break a constraint.

        A rough value may confirm the claim, but only an accurate one refutes it.
        """
        size = max(np.abs(point).max(initial=1) for point in decisions.values())
        self.leeway.value = LEEWAY * size
        for name, point in decisions.items():
            is_held, least, most = self._pins[name]
            width = LEEWAY * np.maximum(1, np.abs(point))
            is_held.value, least.value, most.value = np.ones(len(point)), point - width, point + width
        if (rough := self._least(self._problem, 100 * ACCURACY)) <= claim:
            return rough
        if size > 1 / np.sqrt(LEEWAY):  # far along a flat optimal face, where nothing is well scaled
            raise Unsure
        return self._least(self._problem)

    def _least(self, problem, accuracy=ACCURACY):
        values = []
        for combination in itertools.product(*(candidates for _, candidates in self.choices)):
            for (chosen, _), candidate in zip(self.choices, combination, strict=True):
                chosen.value = np.asarray(candidate, float)
            values.append(_optimum(problem, accuracy))
        return min(values)


def _optimum(problem, accuracy):
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy)
    for step in (0.99, 0.8):
        with warnings.catch_warnings(action="ignore"):
            try:
                problem.solve(
                    "CLARABEL", warm_start=False, canon_backend="CPP", max_step_fraction=step, **tolerances
                )
            except cp.SolverError:
                continue
        if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
            return float(problem.value)
    raise Unsure
