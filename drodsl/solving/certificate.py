"""Checks a solver's claim: the model's value at its decisions against the bound from its multipliers."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.ambiguity import kind_of
from drodsl.ambiguity.kind import Adversary
from drodsl.arrays import Floats
from drodsl.compiler.assemble import Compiled
from drodsl.conic.duality import lower_bound
from drodsl.conic.products import Point
from drodsl.conic.solver import Solution
from drodsl.ir.expressions import Risk
from drodsl.solving.tolerances import GAP, Tolerances, search_widths
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker

_EARLY_WIDENING = 100


@dataclass(frozen=True, eq=False)
class Candidate:
    """A solver's point. All figures are of the objective as something to minimise, in the user's units."""

    compiled: Compiled
    claim: Solution  # of the scaled program, with values
    trusts_solver: bool = False  # the program is not all that was solved, so its multipliers prove nothing
    waived_constraints: Collection[int] = ()
    waived_bounds: Collection[str] = ()

    @cached_property
    def solution(self) -> Solution:
        return self.compiled.scaled.restore(self.claim)

    @cached_property
    def point(self) -> Point:
        assert self.solution.values is not None
        return Point(self.compiled.scaled.original, self.solution.values)

    @cached_property
    def decisions(self) -> Mapping[str, Floats]:
        """Exactly within their bounds, and whole where they should be."""
        found = {}
        for variable in self.compiled.instance.model.variables:
            if (family := self.compiled.decisions.get(variable.name)) is not None:
                value = self.point.values[family].reshape(variable.dims)
                if variable.name not in self.waived_bounds:
                    value = (
                        np.clip(value, variable.lower, variable.upper)
                        if variable.lower is not None or variable.upper is not None
                        else value
                    )
                    value = np.round(value) if variable.integer else value
                found[variable.name] = np.asarray(value + 0.0)
        return found

    @cached_property
    def checker(self) -> Checker:
        def highest(case: Case) -> float:
            assert case.risk.ambiguity is not None
            witness = self.compiled.duals[case.risk].witness(self.point)
            kind = kind_of(case.risk.ambiguity.kind)
            return kind.highest(replace(case, resolution=lambda: self.tolerances.resolution), witness)

        return Checker(self.compiled.instance, self.decisions, highest)

    @cached_property
    def tolerances(self) -> Tolerances:
        return Tolerances(self.compiled, self.checker, self.claim.values or ())

    @cached_property
    def malformation(self) -> str | None:
        """Why the claim is not even a point of the program."""
        program, values, multipliers = self.compiled.program, self.claim.values or (), self.claim.multipliers
        if list(map(np.shape, values)) != list(map(program.array_shape, program.variables)):
            return "it returned values of the wrong shape"
        if not all(np.isfinite(value).all() for value in values):
            return "it returned values that are not finite"
        if multipliers is not None and list(map(np.shape, multipliers)) != list(
            map(program.array_shape, program.rows)
        ):
            return "it returned duals of the wrong shape"
        return None

    @cached_property
    def fault(self) -> str | None:
        """Why the decisions cannot be used at all."""
        if self.malformation:
            return self.malformation
        model = self.compiled.instance.model
        for variable in model.variables:
            if variable.name in self.decisions and variable.name not in self.waived_bounds:
                value = self.decisions[variable.name]
                if variable.integer and not (
                    _within(value, variable.lower, 1) and _within(value, variable.upper, -1)
                ):
                    return f"`{variable.name}` is not a whole number within its bounds"
        for number, constraint in enumerate(model.constraints):
            if number in self.waived_constraints or ((excess := self.checker.excess(constraint)) <= 0).all():
                continue
            if not (excess <= self.tolerances.of_constraint(number)).all():
                place = f"`{constraint.name}` (line {constraint.span.line})"
                return f"its answer breaks {place} by {excess.max():.3g}"
        return None if math.isfinite(self.upper) else "the objective is not finite at its answer"

    @cached_property
    def upper(self) -> float:
        return self.checker.cost()

    @cached_property
    def has_proof(self) -> bool:
        """Whether the lower bound is recomputed from multipliers, rather than the solver's word."""
        return not (
            self.claim.multipliers is None or self.trusts_solver or self.compiled.program.has_integers
        )

    @cached_property
    def lower(self) -> float | None:
        return self._lower_within(1)

    @property
    def early_lower(self) -> float | None:
        """For a point that is not yet optimal, and so says less of how large the optimum's variables are."""
        return self._lower_within(_EARLY_WIDENING)

    def _lower_within(self, widening: float) -> float | None:
        if not self.compiled.program.objective.slot.any() and not self.trusts_solver:
            return float(self.point(self.compiled.scaled.original.objective)[0])
        if not self.has_proof:
            return self.solution.bound
        scaled = self.compiled.scaled
        assert self.claim.values is not None and self.claim.multipliers is not None
        with np.errstate(all="ignore"):
            widths = search_widths(scaled, self.claim.multipliers)
            sizes = self.claim.values if widening == 1 else [widening * value for value in self.claim.values]
            bound = lower_bound(scaled.program, sizes, self.claim.multipliers, widening * widths)
        return bound / scaled.objective_factor if math.isfinite(bound) else -math.inf

    def distance(self, one: float, other: float) -> float:
        """Relative to the first, or to the objective's floor where that is needed and larger."""
        if abs(one - other) <= GAP * abs(one):
            return abs(one - other) / (abs(one) or 1)
        return abs(one - other) / max(abs(one), self.tolerances.objective_floor)

    @cached_property
    def claimed(self) -> float:
        """The program's own objective at the point."""
        scaled = self.compiled.scaled
        return (
            float(Point(scaled.program, self.claim.values or ())(scaled.program.objective)[0])
            / scaled.objective_factor
        )

    @cached_property
    def gap(self) -> float:
        """With no lower bound, how far the solver's own objective is from the truth."""
        return self.distance(self.upper, self.claimed if self.lower is None else self.lower)

    @property
    def width(self) -> float:
        """The gap in the user's units."""
        return abs(self.upper - (self.claimed if self.lower is None else self.lower))

    @property
    def is_sharp(self) -> bool:
        """Whether the gap is closed beside the objective's own terms, with no help from its unit."""
        return self.width <= GAP * abs(self.upper) or self.width <= GAP * self.tolerances.sharp_floor

    def adversary(self, risk: Risk) -> Adversary | None:
        if not self.has_proof or risk not in self.compiled.duals:
            return None
        assert self.solution.multipliers is not None
        return self.compiled.duals[risk].adversary(self.point, self.solution.multipliers)

    @cached_property
    def bounds_are_reached(self) -> bool:
        """Whether each support that the program left out holds a dual-optimal distribution.

        The lower bound then stands with the support too. A worst case for these decisions alone would not do.
        """
        for risk, dual in self.compiled.duals.items():
            if dual.is_only_a_bound:
                assert risk.ambiguity is not None
                found, case = self.adversary(risk), Case(self.compiled.instance, risk, self.decisions)
                if found is None or not found.is_whole:
                    return False
                reached, bound = float(case.value(found.distribution)), float(self.checker.evaluate(risk)[0])
                if (
                    kind_of(risk.ambiguity.kind).excess(case, found.distribution) > GAP
                    or self.distance(bound, reached) > GAP
                ):
                    return False
        return True


def _within(value: Floats, bound: Floats | None, side: int) -> bool:
    return bound is None or bool((side * (value - bound) >= 0).all())
