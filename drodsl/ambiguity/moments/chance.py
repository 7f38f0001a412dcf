"""The probability of an event under `moments`.

A member stays in the set when its worst tail of mass alpha is gathered at that tail's mean. So an affine
margin is positive with a probability of at most alpha under all members exactly when its worst CVaR at the
level 1 - alpha is not positive.
"""

import math

import numpy as np

from drodsl.ambiguity.moments import piecewise
from drodsl.ambiguity.pairs import unfit
from drodsl.base.tolerances import FAINT, GAP, ROUND_OFF
from drodsl.compile.context import Context
from drodsl.compile.events import terms_of
from drodsl.compile.pieces import Loss
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Adversary, Dual, at_its_level
from drodsl.data.distribution import Distribution
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.expressions import Risk, Uses
from drodsl.program.affine import Affine
from drodsl.verify.case import Case
from drodsl.verify.moments_chance import HalfSpaces
from drodsl.verify.moments_options import Moments


def dualise(context: Context, risk: Risk, moments: Moments) -> Dual:
    (operand,), scope = risk.args, Scope(context, context.origin(risk.table), moves=True)
    loss = Loss(scope, risk.direction * scope.lower(operand), risk.span)
    if loss.smooth_atoms:
        raise unfit(risk, "for an event that is not piecewise affine in the random values")
    if risk.direction < 0 and loss.terms.size > 1:
        raise unfit(risk, "for the highest probability that several conditions all hold", "ask for `lowest`")
    margins = loss.pieces()
    if Uses.DECISION not in risk.uses:
        event = HalfSpaces(Case(context.instance, risk, {}), moments)
        value = Affine.constant(event.upper_bound())
        return Dual(value, lambda *_: _adversary(event, moments), lambda _: moments)
    if risk not in context.chance_levels:
        raise unfit(
            risk, "unless it is compared with a number", "write it like `worst(P) Prob[a >= b] <= 0.05`"
        )
    if (level := context.chance_levels[risk].share) < 1:
        if len(margins) > 1:
            fix = "give each condition its own chance constraint, with levels that add up to the joint one"
            raise unfit(risk, "in a constraint on several conditions at once", fix)
        if level == 0:
            raise unfit(
                risk, "at a level of 0", "ask for every point of a support, as in `worst(U) (a - b) <= 0`"
            )
        threshold = context.place("").variables("event_threshold", 1)
        excess = margins[0] + _clearance(context, risk, moments) - threshold
        tail = Affine.stack([threshold, threshold + excess * (1 / level)])
        context.builder.constrain("chance_tail", -piecewise.dualise(context, risk, moments, tail).value)
    return at_its_level(context, level)


def _clearance(context: Context, risk: Risk, moments: Moments) -> float:
    """How far below 0 the tail stays, where the first answer left too much mass on the boundary."""
    context.relaxations.needs_clearance = True
    if not context.mode.clearance:
        return 0.0
    point = Outcomes((np.abs(moments.centre) + moments.spread)[None])
    ones = {name: np.ones(own.size) for name, own in context.decisions.items()}
    sizes = [terms_of(context, risk.args[0], point, decisions).max() for decisions in (None, ones)]
    return float(context.mode.clearance * (sizes[0] or sizes[1]))


def _adversary(event: HalfSpaces, moments: Moments) -> Adversary | None:
    found, factor = event.likeliest(event.values), event.standard.factor
    if not found.masses.sum() > 0:
        return None
    atoms = piecewise.distribution(moments, factor, found.masses, found.firsts, FAINT)
    assert atoms.moves is not None
    # The solver leaves each atom about on its boundary, so it is moved just inside.
    points = atoms.moves
    for value, terms, slope in zip(event.values, event.terms, event.slopes, strict=True):
        if length := float(np.linalg.norm(slope @ factor)):
            margins = value + (points - moments.centre) @ slope
            depths = (ROUND_OFF * (terms + np.abs(points) @ np.abs(slope)) - margins) / length
            steps = np.where(depths < math.sqrt(GAP), depths.clip(0), 0)
            points = points + np.outer(steps, factor @ (slope @ factor) / length)
    return Adversary(Distribution(atoms.weights, None, points))
