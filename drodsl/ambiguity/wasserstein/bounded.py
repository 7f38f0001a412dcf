"""A ball cut down by bounds on expectations. Their multipliers g tilt the loss, and the ball does the rest.

sup over the members that meet the bounds = min over g of sup over the whole ball of E[loss + g . slack]
"""

from collections.abc import Callable
from dataclasses import replace

from drodsl.base.diagnostics import error
from drodsl.base.tolerances import FAINT
from drodsl.compile.context import Context, Mode
from drodsl.compile.set_kind import Dual
from drodsl.data.distribution import empirical
from drodsl.ir import build
from drodsl.ir.expressions import Risk
from drodsl.ir.regions import in_dual_cone, require_membership
from drodsl.ir.rewrite import highest_mean
from drodsl.ir.set_options import Wasserstein
from drodsl.ir.sets import Membership, Norm, Region
from drodsl.program.affine import Affine
from drodsl.program.conditioning import condition
from drodsl.program.cones import Cone
from drodsl.program.registry import find
from drodsl.program.solver import Settings
from drodsl.verify import bounds
from drodsl.verify.case import Case

Dualise = Callable[[Context, Risk], Dual]


def dualise(context: Context, risk: Risk, of_the_ball: Dualise) -> Dual:
    case = Case(context.instance, risk, {})
    if bounds.violation(case, empirical(case.samples)) > FAINT and _is_empty(context, risk, of_the_ball):
        assert risk.ambiguity is not None
        is_part = case.samples.positions is not None
        raise error(
            "set",
            f"the set `{risk.ambiguity.name}` is empty" + f" for the group `{risk.table}`" * is_part,
            risk.ambiguity.option_spans["bounds"],
            "no distribution in reach of the samples meets these",
            "raise the radius, loosen the bounds, or look for bounds that conflict with the support",
        )
    return of_the_ball(context, risk) if case.ball.radius == 0 else _tilted(context, risk, of_the_ball)


def _tilted(context: Context, risk: Risk, of_the_ball: Dualise) -> Dual:
    rest, tilting = bounds.tilted(context.instance, risk)
    multipliers = {name: _multiplier(context, bound) for name, bound in tilting.items()}
    context.decisions.update(multipliers)
    dual = of_the_ball(context, rest)
    return replace(
        dual, witness=lambda point: bounds.Tilt(list(map(point, multipliers.values())), dual.witness(point))
    )


def _multiplier(context: Context, bound: Membership) -> Affine:
    place = context.place("bound_dual_cone")
    g = place.variables("bound_multiplier", bound.slack.dims[0])
    if bound.region is Region.BALL:
        require_membership(place, replace(bound, order=Norm("", bound.order).dual_order), g)
    else:
        in_dual_cone(place, g, Cone[bound.region.name])
    return g


def _is_empty(outer: Context, risk: Risk, of_the_ball: Dualise) -> bool:
    """The dual of the loss 0 is 0 if the set has a member. Otherwise it falls without end, here to -1."""
    if Wasserstein.of(risk).radius == 0:
        return True
    context, zero = Context(outer.instance, Mode(), outer.lower_risk), build.constant(0, risk.span)
    nothing = highest_mean(replace(risk, args=(zero,) * len(risk.args)), zero)
    value = _tilted(context, nothing, of_the_ball).value
    context.builder.constrain("floor", value + 1)
    scaled = condition(context.builder.build(value))
    found = find("clarabel").solve(scaled.program, Settings())
    return found.values is not None and scaled.original_point(found.values).cost < -0.5
