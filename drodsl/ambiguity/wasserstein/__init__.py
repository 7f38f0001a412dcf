"""Distributions within a transport distance of the samples."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from drodsl.ambiguity.wasserstein import chance, curved, piecewise, probability
from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.event import Event
from drodsl.ambiguity.wasserstein.simplify import simpler
from drodsl.base.diagnostics import error
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Dual, Form, SetKind, Variant, single_member
from drodsl.data.samples import Samples
from drodsl.ir.curvature import is_probability
from drodsl.ir.expressions import Measure, Risk, Uses
from drodsl.ir.set_options import TransportBall
from drodsl.ir.sets import SetSignature
from drodsl.verify.case import Case
from drodsl.verify.chance import probability_bound
from drodsl.verify.transport import violation
from drodsl.verify.wasserstein import upper_bound

_PIECES_WORTH_LISTING = 16  # beyond this, the Lipschitz form is much the smaller


def dualise(context: Context, risk: Risk) -> Dual:
    assert risk.ambiguity is not None
    options = TransportBall.of(risk)
    if options.label_cost < math.inf and context.instance.samples(risk.table).label is None:
        raise error(
            "option",
            f"`label_cost` prices changes of a label, but `{risk.table}` has none",
            risk.ambiguity.option_spans["label_cost"],
            help="declare the class column with `label`, or leave `label_cost` out",
        )
    if _is_idle(risk):
        return single_member(context, risk)
    if is_probability(risk):
        event = Event(context, risk)
        return chance.dual(event) if Uses.DECISION in risk.uses else probability.dual(event)
    ball = Ball(context, *_with_wider_tail(risk, context.instance.samples(risk.table)))
    if not ball.smooth_atoms:
        is_large = max(loss.piece_count() for loss in ball.losses) > _PIECES_WORTH_LISTING
        is_unconfined = ball.order == 1 and ball.support is None
        if is_large and is_unconfined and not (context.mode.generic or ball.separates):
            return curved.lipschitz(ball)
        return piecewise.dual(ball)
    if ball.order != 1:
        return curved.single_atom(ball)
    curved.require_linear_growth(ball)
    ball.support = None
    return piecewise.dual(ball) if context.mode.generic else curved.lipschitz(ball)


def _is_idle(risk: Risk) -> bool:
    options, uses = TransportBall.of(risk), risk.args[0].uses
    can_move = Uses.RANDOM in uses or (Uses.LABEL in uses and options.label_cost < math.inf)
    return options.radius == 0 or (is_probability(risk) and not can_move)


def _with_wider_tail(risk: Risk, samples: Samples) -> tuple[Risk, Samples]:
    """At order inf, the CVaR of any tail that is lighter than each sample is the largest loss in reach.

    A level of 1 asks for that loss outright. It does not depend on the weights, so they are made equal.
    """
    term, *others = risk.terms
    if others or TransportBall.of(risk).order < math.inf:
        return risk, samples
    if term.level == 1:
        samples = replace(samples, weights=(samples.weights > 0) / (samples.weights > 0).sum())
    level = min(term.level, 1 - samples.weights[samples.weights > 0].min() / 2)
    return replace(risk, terms=(replace(term, level=level),)), samples


def _upper_bound(case: Case, witness: Any) -> float:
    if not is_probability(case.risk):
        risk, samples = _with_wider_tail(case.risk, case.samples)
        instance = replace(case.instance, tables={**case.instance.tables, risk.table: samples})
        return upper_bound(Case(instance, risk, case.decisions), witness)
    return float(case.samples.weights @ case.losses()) if _is_idle(case.risk) else probability_bound(case)


def _erases_labels(options: TransportBall) -> str | None:
    radius, cost, order = options.radius, options.label_cost, options.order
    needed = cost / 2 ** (1 / order)  # half of the mass moves by label_cost
    if radius < needed:
        return None
    rule = {1.0: "label_cost / 2", 2.0: "label_cost / sqrt(2)"}.get(order, "label_cost")
    return (
        f"the radius {radius:g} is at least {rule} = {needed:g}, so the adversary can flip every label "
        f"with probability 1/2. Lower the radius below {needed:g}, or raise label_cost above "
        f"{radius * cost / needed:g}"
    )


_ONE_SCORE = Form.LIPSCHITZ | Form.SQUARE | Form.ONE_SCORE
_VARIANTS = (
    Variant("`wasserstein` of order 1", Form.PIECEWISE | Form.LIPSCHITZ | Form.EVENT),
    Variant("`wasserstein` of order 1 with a support", Form.PIECEWISE, Form.LIPSCHITZ | Form.EVENT),
    Variant("`wasserstein` of order 2", Form.PIECEWISE | Form.SQUARE),
    Variant("`wasserstein` of order 2 with a support", Form.PIECEWISE, Form.SQUARE),
    Variant("`wasserstein` of order inf", Form.PIECEWISE | _ONE_SCORE),
    Variant("`wasserstein` of order inf with a support", Form.PIECEWISE | _ONE_SCORE),
)


def _variant(options: TransportBall) -> int:
    return 2 * (1, 2, math.inf).index(options.order) + (options.support is not None)


def _conventions(options: TransportBall, has_label: bool) -> Iterator[str]:
    if has_label:
        is_fixed = options.label_cost == math.inf
        yield (
            "labels do not change."
            if is_fixed
            else "changing a label adds {label_cost} to the length of the move."
        )
    mean = {1.0: "mean", 2.0: "root mean square"}.get(options.order, "greatest")
    yield f"the {mean} length of the samples' moves is at most {{radius}}."


KIND = SetKind(
    SetSignature(
        "wasserstein",
        TransportBall,
        moves_values=True,
        measures=frozenset({Measure.MEAN, Measure.CVAR, Measure.PROBABILITY}),
    ),
    dualise,
    _upper_bound,
    violation,
    _erases_labels,
    simpler=simpler,
    variants=_VARIANTS,
    variant_of=_variant,
    conventions=_conventions,
)
