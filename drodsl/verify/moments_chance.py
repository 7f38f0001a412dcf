"""The highest probability of an event over a `moments` set, at fixed decisions.

The event is a union of half-spaces. By Jensen's inequality one atom in each of them and one more are enough.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import FEASIBILITY, FEASIBILITY_CAP, GAP, ROUND_OFF, SOLVER_FEASIBILITY, TIE
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.expressions import Uses
from drodsl.program.standard import Standard
from drodsl.verify.branches import Differentiator
from drodsl.verify.case import Case
from drodsl.verify.moments import variances
from drodsl.verify.moments_options import Moments
from drodsl.verify.moments_primal import Likeliest, conditions, likeliest, supremum


class HalfSpaces:
    """The half-spaces in which values + slopes @ (x - centre) > 0. `lowest` has the opposite event's."""

    def __init__(self, case: Case, moments: Moments) -> None:
        (operand,), direction = case.risk.args, case.risk.direction
        self._case, self._moments = case, moments
        self._is_strict = case.risk.terms[0].strict == (direction > 0)
        evaluate, found = case.at(Outcomes(moments.centre[None])), []
        selectors = direction * np.eye(math.prod(operand.dims))
        for selector, terms in zip(selectors, evaluate.terms(operand).ravel(), strict=True):
            pieces = Differentiator(evaluate)(operand, selector.reshape(*operand.dims, 1)).pieces()
            found += [np.r_[value, terms, slope[:, 0]] for value, slope in pieces]
        table = np.unique(found, axis=0)
        self.terms, self.slopes = table[:, 1], table[:, 2:]
        self.values = np.where(np.abs(table[:, 0]) <= TIE * self.terms, 0, table[:, 0])

    @cached_property
    def standard(self) -> Standard:
        return conditions(self._moments)

    def _happens(self, values: Floats) -> Bools:
        return values > 0 if self._is_strict else values >= 0

    def probability(self, allowance: Floats | float = 0.0) -> float:
        """An upper bound, with each half-space made smaller by its allowance."""
        values = self.values - allowance
        if not (self._moments.is_plain and values.size == 1):
            return self.likeliest(values).bound
        if not (variance := float(variances(self._case, self.slopes)[0])):
            return float(self._happens(values)[0])
        return variance / (variance + min(float(values[0]), 0) ** 2)  # Cantelli's inequality

    def likeliest(self, values: Floats) -> Likeliest:
        slopes = self.slopes @ self.standard.factor
        lengths = np.linalg.norm(slopes, axis=1)
        is_flat = lengths == 0
        is_certain = bool(self._happens(values[is_flat]).any())
        values, slopes = values[~is_flat] / lengths[~is_flat], slopes[~is_flat] / lengths[~is_flat, None]
        kept = np.flatnonzero([self._is_in_reach(*piece) for piece in zip(values, slopes, strict=True)])
        found = likeliest(self._moments, self.standard, values[kept], slopes[kept])
        return found._replace(bound=1.0) if is_certain else found

    def _is_in_reach(self, value: float, slope: Floats) -> bool:
        """The atoms may lie on the boundary, which is harmless unless that is all that the set can reach."""
        moments, standard = self._moments, self.standard
        if not standard.rows:
            return True
        if self._is_strict:
            excess = supremum(moments, standard, np.array([0, value]), np.array([0 * slope, slope]))
            return excess > 2 * SOLVER_FEASIBILITY
        anywhere = replace(moments, has_mean=False, factor=None)
        support = replace(standard, rows=tuple(standard.family(in_the_mean=False)))
        return supremum(anywhere, support, np.array([value]), slope[None]) >= -ROUND_OFF * abs(value)

    def upper_bound(self) -> float:
        """Bounds direction * probability. A solver's margin may miss as that of any curved constraint may."""
        if Uses.DECISION not in self._case.risk.uses:
            return self.probability() - (self._case.risk.direction < 0)
        terms = self.terms + np.abs(self.slopes) @ self._moments.spread
        bound = self.probability(np.minimum(FEASIBILITY * terms, FEASIBILITY_CAP))
        # That must not excuse mass on the boundary of an event which includes it.
        return bound if self._is_strict else max(bound, self.probability() - GAP)
