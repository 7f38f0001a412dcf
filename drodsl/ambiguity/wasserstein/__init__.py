"""Distributions within a transport distance of the samples."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from drodsl.ambiguity.pairs import mismatch
from drodsl.ambiguity.wasserstein import (
    among_samples,
    chance,
    curved,
    multiclass,
    piecewise,
    probability,
    spread,
)
from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.event import Event
from drodsl.ambiguity.wasserstein.simplify import simpler
from drodsl.base.diagnostics import error
from drodsl.compile.context import Context
from drodsl.compile.set_kind import EVERYTHING, Dual, Form, SetKind, Variant, single_member
from drodsl.data.distribution import Distribution
from drodsl.data.samples import Samples
from drodsl.ir.curvature import is_affine, is_probability
from drodsl.ir.expressions import Risk, Uses
from drodsl.ir.node import SPREADS
from drodsl.ir.rewrite import has_spread
from drodsl.ir.set_options import AmongSamples, TransportBall, Wasserstein
from drodsl.ir.sets import SAMPLES, WITH_PROBABILITY, Ambiguity, Region, SetSignature
from drodsl.verify import among_samples as verify_among_samples
from drodsl.verify import spreads, transport
from drodsl.verify.case import Case
from drodsl.verify.chance import probability_bound
from drodsl.verify.wasserstein import upper_bound

_PIECES_WORTH_LISTING = 16  # beyond this, the Lipschitz form is much the smaller


def dualise(context: Context, risk: Risk) -> Dual:
    assert risk.ambiguity is not None
    options = Wasserstein.of(risk)
    if options.label_cost < math.inf and context.instance.samples(risk.table).label is None:
        raise error(
            "option",
            f"`label_cost` prices changes of a label, but `{risk.table}` has none",
            risk.ambiguity.option_spans["label_cost"],
            help="declare the class column with `label`, or leave `label_cost` out",
        )
    if not options.bounds:
        return _of_the_ball(context, risk)
    # The modules for bounds are imported where used, so that checking a model needs no SciPy.
    from drodsl.ambiguity.wasserstein import bounded

    return bounded.dualise(context, risk, _of_the_ball)


def _of_the_ball(context: Context, risk: Risk) -> Dual:
    """The ball's own dual. Of the bounds, it takes only those that are curved."""
    if AmongSamples.find(risk.ambiguity):
        return among_samples.dualise(context, risk)
    if _is_idle(risk):
        return single_member(context, risk)
    if has_spread(risk):
        return spread.dual(context, risk)
    if is_probability(risk):
        event = Event(context, risk)
        return chance.dual(event) if Uses.DECISION in risk.uses else probability.dual(event)
    samples = context.instance.samples(risk.table)
    if (hinge := multiclass.find(context, risk)) is not None:
        return multiclass.dual(Ball(context, risk, samples, lists_labels=False), hinge)
    ball = Ball(context, *_with_wider_tail(risk, samples))
    if not ball.smooth_atoms:
        is_large = max(loss.piece_count for loss in ball.losses) > _PIECES_WORTH_LISTING
        is_unconfined = ball.order == 1 and ball.support is None and ball.bounds is None
        if is_large and is_unconfined and not (context.mode.generic or ball.separates):
            return curved.lipschitz(ball)
        return piecewise.dual(ball)
    if ball.bounds is not None or (ball.order != 1 and not TransportBall.find(risk.ambiguity)):
        raise mismatch(risk, ball.smooth_atoms[0])
    if ball.order != 1:
        return curved.single_atom(ball)
    curved.require_linear_growth(ball)
    ball.support = None
    has_pieces = all(node.atom.asymptotes for node in ball.smooth_atoms)
    return piecewise.dual(ball) if context.mode.generic and has_pieces else curved.lipschitz(ball)


def _is_idle(risk: Risk) -> bool:
    options, uses = Wasserstein.of(risk), risk.args[0].uses
    can_move = Uses.RANDOM in uses or (Uses.LABEL in uses and options.label_cost < math.inf)
    return options.radius == 0 or (is_probability(risk) and not can_move)


def _with_wider_tail(risk: Risk, samples: Samples) -> tuple[Risk, Samples]:
    """At order inf, the CVaR of any tail that is lighter than each sample is the largest loss in reach.

    A level of 1 asks for that loss outright. It does not depend on the weights, so they are made equal.
    """
    term, *others = risk.terms
    if others or not term.level or Wasserstein.of(risk).order < math.inf:
        return risk, samples
    if term.level == 1:
        samples = replace(samples, weights=(samples.weights > 0) / (samples.weights > 0).sum())
    level = min(term.level, 1 - samples.least_weight / 2)
    return replace(risk, terms=(replace(term, level=level),)), samples


def _upper_bound(case: Case, witness: Any) -> float:
    if case.ball.bounds and case.ball.radius != 0:
        from drodsl.verify import bounds

        case, witness = bounds.tilted_case(case, witness.multipliers), witness.of_the_ball
        if case.ball.bounds:
            return bounds.with_curved_bounds(case)
    if AmongSamples.find(case.risk.ambiguity):
        return verify_among_samples.upper_bound(case, witness)
    if has_spread(case.risk) and case.ball.radius:
        return spreads.in_ball(case, witness)
    if not is_probability(case.risk):
        has_whole_tail = case.risk.terms[0].level == 1  # which changes the weights of all the rows
        risk, samples = _with_wider_tail(case.risk, case.samples if has_whole_tail else case.table)
        instance = replace(case.instance, tables={**case.instance.tables, risk.table: samples})
        return upper_bound(Case(instance, risk, case.decisions), witness)
    return case.mean_loss() if _is_idle(case.risk) else probability_bound(case)


def _violation(case: Case, distribution: Distribution) -> float:
    of_the_ball = verify_among_samples if AmongSamples.find(case.risk.ambiguity) else transport
    found: float = of_the_ball.violation(case, distribution)
    if not case.ball.bounds:
        return found
    from drodsl.verify import bounds

    return max(found, bounds.violation(case, distribution))


def _refined(ambiguity: Ambiguity) -> SetSignature:
    options, spans = ambiguity.typed, ambiguity.option_spans
    if options.price is not None and "order" in spans and options.order not in (1, None):
        help = "leave `order` out: the adversary pays for the mean length of its moves"
        raise error("option", "`price` goes only with order 1", spans["order"], help=help)
    is_whole = not options.bounds and options.price is None
    signature = _WHOLE if is_whole else _SIGNATURE
    if options.support == SAMPLES:
        for bound in (bound for bound in options.bounds if bound.region is Region.CONVEX):
            message = "with `support = samples`, a bound must be linear in the means, or a norm of them"
            raise error("option", message, bound.span, help="write it like `l2(A @ (E[x] - m)) <= r`")
        return replace(signature, option_type=AmongSamples, moves_values=False)
    return signature if is_whole else replace(signature, takes_recourse=options.reaches_its_support)


def _erases_labels(options: Wasserstein) -> str | None:
    if not isinstance(options, TransportBall):
        return None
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
_SLOPED = Form.LIPSCHITZ | Form.SOFTMAX
_VARIANTS = (
    Variant("`wasserstein` of order 1", Form.PIECEWISE | _SLOPED | Form.EVENT),
    Variant("`wasserstein` of order 1 with a support", Form.PIECEWISE, _SLOPED | Form.EVENT),
    Variant("`wasserstein` of order 2", Form.PIECEWISE | Form.SQUARE),
    Variant("`wasserstein` of order 2 with a support", Form.PIECEWISE, Form.SQUARE),
    Variant("`wasserstein` of order inf", Form.PIECEWISE | _ONE_SCORE),
    Variant("`wasserstein` of order inf with a support", Form.PIECEWISE | _ONE_SCORE),
    Variant("`wasserstein` with `support = samples`", EVERYTHING),
    Variant("`wasserstein` of order 1 with `price` or affine `bounds`", Form.PIECEWISE | _SLOPED),
    Variant(
        "`wasserstein` of order 1 with `price` or affine `bounds`, and a support",
        Form.PIECEWISE,
        _SLOPED,
    ),
    Variant("`wasserstein` with curved `bounds`, or with any at another order", Form.PIECEWISE),
)


def _variant(options: Wasserstein) -> int:
    if isinstance(options, AmongSamples):
        return 6
    if not isinstance(options, TransportBall):
        is_tilt = options.order == 1 and all(is_affine(bound.slack) for bound in options.bounds)
        return 7 + (options.support is not None) if is_tilt else 9
    return 2 * (1, 2, math.inf).index(options.order) + (options.support is not None)


def _conventions(options: Wasserstein, has_label: bool) -> Iterator[str]:
    if has_label:
        is_fixed = options.label_cost == math.inf
        yield (
            "labels do not change."
            if is_fixed
            else "changing a label adds {label_cost} to the length of the move."
        )
    if isinstance(options, AmongSamples):
        yield "mass moves only from one sample to another."
    if options.price is not None:
        yield "the adversary pays {price} for each unit of distance, the mean length of the samples' moves."
        return
    mean = {1.0: "mean", 2.0: "root mean square"}.get(options.order, "greatest")
    yield f"the {mean} length of the samples' moves is at most {{radius}}."


def _needs_all_rows(ambiguity: Ambiguity) -> str | None:
    options = ambiguity.typed
    if options.bounds or options.support == SAMPLES:
        return "`wasserstein` with `bounds` or `support = samples` needs them all at once"
    return "with a `price`, a support cannot be left out" if options.price and options.support else None


_SIGNATURE = SetSignature("wasserstein", Wasserstein, moves_values=True)
_WHOLE = replace(_SIGNATURE, option_type=TransportBall, measures=WITH_PROBABILITY | SPREADS)
KIND = SetKind(
    replace(_SIGNATURE, refined=_refined),
    dualise,
    _upper_bound,
    _violation,
    _erases_labels,
    simpler=simpler,
    variants=_VARIANTS,
    variant_of=_variant,
    conventions=_conventions,
    needs_all_rows=_needs_all_rows,
)
