"""Puts the decisions, the constraints and the duals of the risks together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import error
from drodsl.base.frozen import frozen
from drodsl.compile.chances import chance_levels, holds_chance
from drodsl.compile.context import Context, Gathered, Mode, Relaxations
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Dual, sample_mean
from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.ir.expressions import Risk
from drodsl.ir.model import Variable
from drodsl.ir.rewrite import optimised, risks_in
from drodsl.program.affine import Affine
from drodsl.program.conditioning import condition
from drodsl.program.cones import Cone
from drodsl.program.margins import share_margins
from drodsl.program.program import Program, Role
from drodsl.program.scaled import Scaled


@frozen()
class Compiled:
    instance: Instance
    mode: Mode
    scaled: Scaled
    decisions: Mapping[str, int]  # the family of variables of each, thresholds included
    constraints: tuple[int, ...]  # the family of rows of each
    derived: Mapping[Risk, Dual] | None  # the duals, unless this is a plain copy
    reductions: Mapping[str, str]
    uses_tangents: bool
    gathered: Gathered
    relaxations: Relaxations

    @cached_property
    def duals(self) -> Mapping[Risk, Dual]:
        if self.derived is None:
            return assemble(self.instance, self.mode, self.gathered).duals
        return self.derived

    def plain(self) -> Compiled:
        """A copy without the duals, which hold functions. It derives them again if they are asked for."""
        return replace(self, derived=None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.plain())

    @property
    def program(self) -> Program:
        """What a solver is given."""
        return self.scaled.program

    @property
    def sense(self) -> int:
        """The program minimises this multiple of the model's objective."""
        objective = self.instance.model.objective
        return 1 if objective is None else objective.sense

    @property
    def is_only_a_bound(self) -> bool:
        return any(dual.is_only_a_bound for dual in self.duals.values())

    @property
    def caveats(self) -> list[str]:
        """Why the program may be only a bound."""
        return list(dict.fromkeys(dual.caveat for dual in self.duals.values() if dual.is_only_a_bound))

    def rescaled(self, scaled: Scaled) -> Compiled:
        return replace(self, scaled=_with_margins(scaled, self.mode))


@collector_paused()
def assemble(instance: Instance, mode: Mode, gathered: Gathered | None = None) -> Compiled:
    model, duals = instance.model, {}

    def lower_risk(context: Context, risk: Risk) -> Affine:
        if risk.ambiguity is None:
            return (risk.direction or 1) * sample_mean(context, risk)
        duals[risk] = kind_of(risk.ambiguity.kind).dualise(context, risk)
        return risk.direction * duals[risk].value

    context = Context(instance, mode, lower_risk, {} if gathered is None else gathered)
    risks = risks_in(optimised(model))
    thresholds = {each.name for risk in risks for term in risk.terms for each in term.thresholds}
    variables = [
        variable for variable in model.variables if not variable.hidden or variable.name in thresholds
    ]
    for variable in variables:
        _declare(context, variable)
    scope = Scope(context)
    objective = (
        model.objective.sense * scope.lower(model.objective.expression)
        if model.objective
        else Affine.constant(0)
    )
    context.chance_levels = chance_levels(model.constraints)
    families = [0] * len(model.constraints)
    # Chance constraints come last, since the others bound their big-M values.
    for k, constraint in sorted(enumerate(model.constraints), key=lambda item: holds_chance(item[1])):
        cone = Cone.ZERO if constraint.is_equality else Cone.NONNEGATIVE
        families[k] = context.builder.constrain(
            constraint.name, -scope.lower(constraint.violation), cone, origin=k
        )
    program = context.builder.build(objective)
    _require_finite(program, instance)

    with np.errstate(all="ignore"):  # sizes at the ends of a float's range overflow, and are refused
        scaled = _with_margins(condition(program), mode)
    _require_finite(scaled.program, instance)
    if len(scaled.program.variables) > len(program.variables):
        context.reductions["margins"] = (
            "a product of decisions and data that several rows use is defined once"
        )
    decisions, derived = {variable.name: k for k, variable in enumerate(variables)}, dict(duals)
    duals.clear()  # they hold the context, and in a cycle its copy of the data would outlive the problem
    return Compiled(
        instance,
        mode,
        scaled,
        decisions,
        tuple(families),
        derived,
        context.reductions,
        context.uses_tangents,
        context.gathered,
        context.relaxations,
    )


def _declare(context: Context, variable: Variable) -> None:
    shape = variable.dims
    role = Role.AUXILIARY if variable.hidden else Role.DECISION
    entries = context.decisions[variable.name] = context.builder.variables(
        variable.name, shape, None, role, variable.integer
    )
    sides = ((1, "lower", variable.lower), (-1, "upper", variable.upper))
    for (sign, side, bound), provenance in zip(sides, variable.provenance, strict=True):
        if bound is not None:
            if np.size(bound) == 1 and np.isfinite(bound):
                gaps = entries - Affine.constant(bound, provenance)
            else:
                ends = np.broadcast_to(bound, shape)
                chosen = np.flatnonzero(np.isfinite(ends))
                gaps = entries.take(chosen) - Affine.constant(ends.ravel()[chosen], provenance)
            if gaps.size:
                context.builder.bound(f"{variable.name}_{side}", sign * gaps)


def _require_finite(program: Program, instance: Instance) -> None:
    for terms in (program.objective, *(rows.terms for rows in program.rows)):
        if np.count_nonzero(np.isfinite(terms.value)) < terms.value.size:
            raise error(
                "overflow",
                f"the numbers in {instance.model.source.name} multiply out to more than a float can hold",
                help="state the model in smaller units",
            )


def _with_margins(scaled: Scaled, mode: Mode) -> Scaled:
    if mode.generic:
        return scaled
    if (program := share_margins(scaled.program)) is scaled.program:
        return scaled
    scales = np.concatenate([scaled.scales, np.ones(program.slot_count - scaled.scales.size)])
    return replace(scaled, program=program, scales=scales)
