"""A solver's point, checked against the model: whether it meets the constraints, and what it is worth."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, Value
from drodsl.base.tolerances import GAP, GAP_FLOOR, GAP_FLOOR_CAP, LEAST_CLEARANCE, ROUND_OFF, SOLVER_NOISE
from drodsl.compile.assemble import Compiled
from drodsl.compile.set_kind import Adversary
from drodsl.compile.set_registry import kind_of
from drodsl.ir.expressions import Risk
from drodsl.program.products import Point
from drodsl.program.program import Program, Role
from drodsl.program.repair import decisions_alone, feasible_values
from drodsl.program.solver import Solution
from drodsl.solve import ties
from drodsl.solve.choice import too_large
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker

# Where the objective is flat at zero, a solver's decisions are only good to the root of its tolerance.
_FLAT_NOISE = math.sqrt(SOLVER_NOISE / 10)


@dataclass(eq=False)
class Candidate:
    """All figures are of the objective as something to minimise, in the user's units."""

    compiled: Compiled
    claim: Solution  # of the scaled program, with values
    waived_constraints: Collection[int] = ()  # those that the user has removed in Pyomo
    waived_bounds: Collection[str] = ()
    multipliers: Sequence[Floats] | None = None  # of the unscaled program, once they have proved a bound
    moved: Mapping[str, Floats] | None = None  # decisions to check in place of the claim's

    def plain(self) -> Candidate:
        """A copy that holds no functions. What it needs of them is derived again on first use."""
        return replace(self, compiled=self.compiled.plain(), moved=self.decisions)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "checker"}

    @cached_property
    def scaled_point(self) -> Point:
        return Point(self.compiled.program, self.claim.values or ())

    @cached_property
    def point(self) -> Point:
        return self.compiled.scaled.original_point(self.claim.values or ())

    @cached_property
    def decisions(self) -> Mapping[str, Floats]:
        """The decisions: within their bounds, whole where declared, and without noise at an event's ties."""
        if self.moved is not None:
            return self.moved
        found = {}
        for variable in self.compiled.instance.model.variables:
            if (family := self.compiled.decisions.get(variable.name)) is not None:
                value = self.point.values[family].reshape(variable.dims)
                if variable.name not in self.waived_bounds:
                    value = variable.clipped(value)
                    value = np.round(value) if variable.integer else value
                found[variable.name] = np.asarray(value + 0.0)
        return ties.without_noise(self.compiled, found, lambda moved: replace(self, moved=moved))

    @cached_property
    def checker(self) -> Checker:
        compiled, point = self.compiled, self.point  # not `self`, which a cycle would keep in memory

        def upper_bound(case: Case) -> Value:
            assert case.risk.ambiguity is not None
            witness = compiled.duals[case.risk].witness(point)
            return kind_of(case.risk.ambiguity.kind).upper_bound(case, witness)

        return Checker(self.compiled.instance, self.decisions, upper_bound)

    @cached_property
    def fault(self) -> str | None:
        """Why the decisions cannot be used at all."""
        model = self.compiled.instance.model
        for variable in model.variables:
            value = None if variable.name in self.waived_bounds else self.decisions.get(variable.name)
            if variable.integer and value is not None and (value != variable.clipped(value)).any():
                return f"`{variable.name}` is not a whole number within its bounds"
        return self._violation(False) or (
            None if math.isfinite(self.upper) else "the objective is not finite at its answer"
        )

    @cached_property
    def slight_violation(self) -> str | None:
        """A constraint that is missed by more than round-off, even if that is within its tolerance."""
        return self._violation(True)

    def _violation(self, to_round_off: bool) -> str | None:
        for number, constraint in enumerate(self.compiled.instance.model.constraints):
            if number not in self.waived_constraints and not self.checker.holds(constraint, to_round_off):
                place = f"`{constraint.name}` (line {constraint.span.line})"
                return f"its answer breaks {place} by {self.checker.violation(constraint).max():.3g}"
        return None

    @cached_property
    def upper(self) -> float:
        return self.checker.cost()

    @cached_property
    def terms(self) -> float:
        """The size of the objective's terms, with nothing cancelling."""
        return self._terms(within_data=True)

    @cached_property
    def gap_floor(self) -> float:
        floor = max(GAP_FLOOR * self._terms(within_data=False), ROUND_OFF / GAP * self.terms)
        return min(floor, GAP_FLOOR_CAP) + math.sqrt(LEAST_CLEARANCE)

    def _terms(self, within_data: bool) -> float:
        objective = self.compiled.instance.model.objective
        return 0.0 if objective is None else float(self.checker.terms(objective.expression, within_data)[0])

    def distance(self, one: float, other: float) -> float:
        """The difference of two values, relative to the first or, where needed, to the gap's floor."""
        if abs(one - other) <= GAP * abs(one):
            return abs(one - other) / (abs(one) or 1)
        scale = max(abs(one), self.gap_floor)
        return abs(one - other) / scale

    @cached_property
    def claimed(self) -> float:
        """The program's own objective at the point."""
        return self.scaled_point.cost / self.compiled.scaled.objective_factor

    def variants(self) -> Iterator[Candidate]:
        """Points nearby, which may pass where this one just fails. The quickest to find come first."""
        program, values = self.compiled.program, self.claim.values or ()
        kept = [
            rows
            for rows in program.rows
            if rows.origin not in self.waived_constraints and not (rows.is_bound and self.waived_bounds)
        ]
        program = replace(program, rows=tuple(kept))
        tried = [values]
        for other in nearby(program, values):
            if not any(all(map(np.array_equal, other, earlier)) for earlier in tried):
                tried.append(other)
                yield self._at(other)

    def with_exact_zeros(self) -> Candidate | None:
        """The point with 0 for each decision that is tiny throughout. Predictions would follow its signs."""
        scaled, values = self.compiled.scaled, self.claim.values or ()
        is_quiet = [
            family.role is Role.DECISION
            and 0 < np.abs(value / scaled.scales[family.slots]).max(initial=0) <= _FLAT_NOISE
            for family, value in zip(scaled.program.variables, values, strict=True)
        ]
        zeroed = tuple(0 * value if quiet else value for value, quiet in zip(values, is_quiet, strict=True))
        return self._at(zeroed) if any(is_quiet) else None

    def _at(self, values: tuple[Floats, ...]) -> Candidate:
        return replace(self, claim=replace(self.claim, values=values))

    def adversary(self, risk: Risk) -> Adversary | None:
        if self.multipliers is None or risk not in self.compiled.duals:
            return None
        return self.compiled.duals[risk].adversary(self.point, self.multipliers)

    def radius_price(self, risk: Risk) -> float | None:
        dual = self.compiled.duals[risk]
        if dual.weighed_price is None or self.multipliers is None:
            return dual.radius_price(self.point)
        return dual.weighed_price(self.point, self.multipliers)

    def reaches_its_bounds(self) -> bool:
        """Whether each support that the program left out holds a dual-optimal distribution.

        The lower bound then stands with the support too. A worst case for these decisions alone would not do.
        """
        for risk, dual in self.compiled.duals.items():
            if dual.is_only_a_bound:
                assert risk.ambiguity is not None
                if self.compiled.instance.is_distributed:  # the distribution is as large as the table
                    return False
                found, case = self.adversary(risk), Case(self.compiled.instance, risk, self.decisions)
                if found is None or not found.is_whole:
                    return False
                reached, bound = float(case.value(found.distribution)), float(self.checker.evaluate(risk)[0])
                if not (
                    kind_of(risk.ambiguity.kind).violation(case, found.distribution) <= GAP
                    and self.distance(bound, reached) <= GAP
                ):
                    return False
        return True


def nearby(program: Program, values: Sequence[Floats]) -> Iterator[tuple[Floats, ...]]:
    if (linear := decisions_alone(program)).rows:
        yield from islice(feasible_values(linear, values), 1)
    yield tuple(np.where(np.abs(value) > SOLVER_NOISE, value, 0) for value in values)
    if not too_large(program):
        yield from feasible_values(program, values)
