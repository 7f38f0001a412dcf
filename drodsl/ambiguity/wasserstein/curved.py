"""The duals for losses that are not taken apart into pieces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drodsl.ambiguity.pairs import advice, mismatch
from drodsl.ambiguity.wasserstein import piecewise
from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.transport import Route, Transport
from drodsl.ambiguity.wasserstein.worst_case import Flow, adversary, stretched
from drodsl.base.arrays import Bools, Floats
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.compile.kinks import FIRST_KINK, Kink
from drodsl.compile.pieces import Loss
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import Adversary, Dual, Form, Point
from drodsl.compile.squares import at_samples, factored
from drodsl.ir.atoms import HUBER, LOGSUMEXP, RISING_HUBER, SQUARE
from drodsl.ir.expressions import Apply
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


def require_linear_growth(ball: Ball) -> None:
    for node in ball.smooth_atoms:
        if node.atom.asymptotes is None and node.atom is not LOGSUMEXP:
            raise mismatch(ball.risk, node)


def lipschitz(ball: Ball) -> Dual:
    """At order 1 with no support, nothing gains by a finite move once lambda bounds every slope.

    minimise radius lambda + mean max over labels of (loss(x_i, label) - label_cost lambda [label != y_i])
    """
    context = ball.context
    context.reductions["Lipschitz form"] = (
        "the worst case is the sample mean plus the radius times a bound on the loss's slopes"
    )
    transport = Transport(ball)
    slopes = [(loss, slope) for loss in ball.losses for slope in loss.slopes()]
    routes: dict[Loss, list[Route]] = {}
    for (loss, _), route in zip(slopes, transport.route(slopes), strict=True):
        routes.setdefault(loss, []).append(route)
    value, families = transport.budget, {}
    for group in ball.groups:
        own, *others = (loss.at_samples() for loss in ball.losses_of(group))
        if others:
            place = context.place("flipped_loss", group)
            flipped = Affine.stack(others) - ball.label_cost * transport.price
            # Where the epigraph variables cancel, as in softplus(u) - softplus(-u), the rows need none.
            base = Affine.constant(0) if context.builder.is_per_sample((flipped - own).slot).any() else own
            extra = place.variables("flip_gain" if base is own else "sample_loss", 1)
            stays = context.builder.constrain(
                "own_loss", base + extra - own, block=group.block, is_bound=base is own
            )
            families[group] = stays, place.constrain(base + extra - flipped)
            own = base + extra
        value += context.mean(own, group)

    def recover(point: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        found = []
        for group in ball.groups:
            masses = group.weights[:, None]
            if group in families:
                masses = np.column_stack([multipliers[family] for family in families[group]])
            for loss, mass in zip(ball.losses_of(group), masses.T, strict=True):
                rides = _on_asymptotes(loss, point, len(routes[loss]))
                found += [Flow(route, 0, mass * on) for route, on in zip(routes[loss], rides, strict=True)]
                found.append(Flow(Route.still(loss.group, loss.scope.label), 0, mass * ~rides.any(axis=0)))
        return adversary(ball, found, multipliers, masses_are_known=bool(families))

    return Dual(value, recover, transport.witness, transport.radius_price, ball.omits_support)


def _on_asymptotes(loss: Loss, point: Point, count: int) -> Bools:
    """For each far slope, the samples that have it already, as beyond the bend of a Huber loss."""
    kinks = loss.kinks()
    if count == 2 and len(kinks) == 1 and isinstance(node := kinks[0].node, Apply):
        tangent, asymptotes = node.atom.tangent, node.atom.asymptotes
        if tangent is not None and asymptotes is not None:
            slopes, _ = tangent(point(kinks[0].argument, loss.group.block)[:, 0], node.parameter)
            return np.asarray(np.equal.outer(asymptotes(node.parameter), slopes))
    return np.zeros((count, loss.group.rows.size), dtype=bool)


def single_atom(ball: Ball) -> Dual:
    """The dual of a loss rest + c phi(e), where the random values move e alone."""
    shapes = [_around_atom(ball, loss) for loss in ball.losses]
    return _within_reach(ball, shapes) if ball.order == math.inf else _squared(ball, shapes)


@dataclass(frozen=True)
class _Shape:
    loss: Loss
    kink: Kink
    node: Apply
    coefficient: Affine
    rest: Affine


def _around_atom(ball: Ball, loss: Loss) -> _Shape:
    terms, culprit = loss.terms, ball.smooth_atoms[0]
    kinked = terms.slot >= FIRST_KINK
    slots, rest = np.unique(terms.slot[kinked]), terms.where(~kinked)
    if slots.size != 1 or len(loss.smooth_atoms) != 1 or loss.group.slope(rest).value.size:
        raise mismatch(ball.risk, culprit)
    kink = loss.scope.kinks[slots[0] - FIRST_KINK]
    if not (kink.is_smooth and isinstance(kink.node, Apply)) or kink.argument.size != 1:
        raise mismatch(ball.risk, culprit)
    coefficient = terms.where(kinked)
    return _Shape(loss, kink, kink.node, replace(coefficient, slot=np.zeros_like(coefficient.slot)), rest)


def _within_reach(ball: Ball, shapes: Sequence[_Shape]) -> Dual:
    """At order inf phi is largest at an end of the range of e, which is the piecewise problem."""
    ball.support = ball.region  # these multipliers are not masses, so they could not vouch for leaving it out
    context, transport = ball.context, Transport(ball)
    context.reductions["one score"] = "the loss is largest where its score is most extreme"
    worst: dict[SampleGroup, Affine] = {}
    rows: list[piecewise.PieceRow] = []
    for shape in shapes:
        group, node, score = shape.loss.group, shape.node, shape.kink.argument
        # The loss rises with `outward`, and its argument is sign * outward.
        sign = node.side
        sides = [shape.loss.with_terms(score * side) for side in ([sign] if sign else [1, -1])]
        outward, found = piecewise.bound_pieces(transport, sides)
        rows += found
        if node.atom is HUBER and not sign:  # `outward` is not negative, and this form has closed solutions
            node = replace(node, atom=RISING_HUBER)
        atom = shape.loss.scope.epigraph(node, outward[group] * (sign or 1), 1)
        level = shape.rest + shape.loss.scope.product(shape.coefficient, atom)
        if ball.flips:
            place = context.place("label_bound", group)
            if group not in worst:
                worst[group] = place.variables("sample_loss", 1)
            place.constrain(worst[group] - level)
        else:
            worst[group] = level

    def recover(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        return adversary(ball, piecewise.flows(rows, multipliers), multipliers)

    value = Affine.total([context.mean(level, group) for group, level in worst.items()])
    return Dual(value, recover, transport.witness, transport.radius_price, ball.omits_support)


def _squared(ball: Ball, shapes: Sequence[_Shape]) -> Dual:
    """sup over r of c (|e| + n r)^2 - lambda r^2 is c e^2 / theta, where c n^2 = lambda (1 - theta)."""
    context = ball.context
    for shape in shapes:
        if shape.node.atom is not SQUARE or shape.node.trend or shape.coefficient.feature.any():
            raise mismatch(ball.risk, shape.node)
    if ball.flips:
        assert ball.risk.ambiguity is not None
        raise error(
            "pairing",
            "the squared error has no finite form when labels can change",
            ball.risk.ambiguity.option_spans["label_cost"],
            help=advice(ball.risk, Form.SQUARE, "leave `label_cost` out"),
        )
    ball.support = None
    context.reductions["squared error"] = "each sample moves in proportion to its error"
    transport = Transport(ball, slopes_only=True)
    errors = [shape.kink.argument * math.sqrt(shape.coefficient.value[0]) for shape in shapes]
    routes = transport.route([(s.loss, s.loss.group.slope(e)) for s, e in zip(shapes, errors, strict=True)])
    value, shares = transport.budget, {}
    for shape, deviation, route in zip(shapes, errors, routes, strict=True):
        if route.mover not in shares:
            shares[route.mover] = Affine.constant(1)
            if route.mover is not None:
                place = context.place("error_growth", route.mover.group)
                share = shares[route.mover] = place.variables("error_share", 1)
                rows = [transport.price, 1 - share, ball.radius * route.mover.limit]
                place.constrain(Affine.stack(rows), Cone.ROTATED, 3)
        is_shared = route.mover is None or route.mover.group is None
        whole = factored(context, route.group, deviation) if is_shared else None
        route.group.is_summed_up = whole is not None
        place = context.place("squared_error", None if whole else route.group)
        grown = place.variables("total_loss" if whole else "sample_loss", 1)
        cone = Affine.stack([grown, shares[route.mover], whole or deviation])
        place.constrain(cone, Cone.ROTATED, cone.size)
        value += (grown if whole else context.mean(grown, route.group)) + context.mean(
            shape.rest, route.group
        )

    def recover(point: Point, multipliers: Sequence[Floats]) -> Adversary:
        growth = []
        for deviation, route in zip(errors, routes, strict=True):
            theta = np.clip(point(shares[route.mover], route.group.block)[:, 0], CLEAR_OF_ROUND_OFF, 1)
            if route.group.is_summed_up:
                values = at_samples(route.group, deviation, point)
            else:
                values = point(deviation, route.group.block)[:, 0]
            growth.append(values * (1 - theta) / theta)
        return stretched(ball, routes, growth, point, multipliers)

    return Dual(value, recover, transport.witness, transport.radius_price, ball.omits_support)
