"""The highest expected loss over a Wasserstein ball, at fixed decisions.

For any lambda >= 0 it is at most lambda radius^order + mean sup_z (loss(z) - lambda cost(z, z_i)^order).
With a price in place of the radius, lambda is that price, and the first term is 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.parts import InMemory, Parts
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, FEASIBILITY, SOLVER_GAP
from drodsl.verify.branches import Branching
from drodsl.verify.case import Case
from drodsl.verify.groups import (
    Bound,
    Group,
    Witness,
    groups_of,
    labels_in_reach,
    largest,
    least_steepness,
    slopes_vary,
    top,
)
from drodsl.verify.norms import dual_norm
from drodsl.verify.separable import BoxBound, has_many_kinks
from drodsl.verify.supports import Face, box_of, faces_of

_NEIGHBOUR = math.sqrt(SOLVER_GAP)  # as a share of a price


def upper_bound(case: Case, witness: Witness | None) -> float:
    witness, options, samples = witness or Witness(), case.ball, case.table
    if options.radius == 0:
        return case.mean_loss()
    if samples.distributed is not None:
        witness = witness.for_any_rows()
    faces = faces_of(case.instance, options.support) if options.support and witness.uses_support else []
    price = max(witness.price if options.price is None else case.price, 0.0)
    if options.order == math.inf:
        return case.parts.total(_order_infinity, witness, faces)
    if options.order == 2:
        return _order_two(case.parts.derived(_quadratics, witness, faces), price)
    is_boxed = options.norm.is_separable and samples.distributed is None
    box = box_of(faces, samples.random.shape[1]) if is_boxed else None
    if box is not None and options.price is None and has_many_kinks(case.loss):
        price, mean = BoxBound(*box, options.norm).mean(case, price)
        return options.radius * price + mean
    if not faces:
        return _unconfined(case, witness, price)
    groups = groups_of(case, witness, faces, slopes_only=False)
    return _confined(case, groups, price) if box is None else _boxed(case, groups, price, box)


def _budget(case: Case, rate: float, steepest: float) -> float:
    """The first term. A rate above a set's price bounds nothing, unless it is a solver's error in a slope."""
    if case.ball.price is None:
        return case.ball.radius * rate
    return 0.0 if rate <= case.price + FEASIBILITY * max(case.price, steepest) else math.inf


def _steepest(case: Case, groups: list[Group]) -> float:
    """The size of the slopes, for `_budget`."""
    if case.ball.price is None:
        return 0.0
    ends = (end for group in groups for _, loss in group.losses(far=True) for end in loss.slope_range())
    return max((float(dual_norm(case.ball.norm, end).max()) for end in ends), default=0.0)


def _unconfined(case: Case, witness: Witness, price: float) -> float:
    """The inner supremum is infinite below the steepest slope, and is at the sample from there on.

    All parts pay the highest price that any needs. A higher price makes fewer flips worth their cost.
    """
    prices, sizes, means = zip(*case.parts.map(_at_samples, witness, price), strict=True)
    if min(prices) < max(prices) and labels_in_reach(case):
        means = tuple(case.parts.map(_mean_with_flips, max(prices)))
    return float(_budget(case, max(prices), max(sizes)) + sum(means))


def _at_samples(case: Case, witness: Witness, price: float) -> tuple[float, float, float]:
    """The price, raised to what these samples need, the size of their slopes, and their mean at it."""
    norm, groups = case.ball.norm, groups_of(case, witness, [], slopes_only=True)
    # Slopes that depend on the label alone need only be seen at the samples that have it.
    flips = slopes_vary(case.loss) or {group.label for group in groups} != set(labels_in_reach(case))
    for group in groups:
        for _, loss in group.losses(far=True, flips=flips):
            slopes = loss.slope_range() if norm.is_separable else [slope for _, slope in loss.pieces()]
            for slope in slopes:
                price = max(price, float(least_steepness(group.bounds(np.zeros(1), slope)).max()))
    return price, _steepest(case, groups), _mean_with_flips(case, price)


def _mean_with_flips(case: Case, price: float) -> float:
    label, labels = case.samples.label, labels_in_reach(case)
    if label is None or not labels:
        worst = case.losses()
    else:
        worst = largest([case.losses(k) - case.ball.label_cost * price * (label.codes != k) for k in labels])
    return float(case.samples.weights @ worst)


def _boxed(case: Case, groups: list[Group], price: float, box: tuple[Floats, Floats]) -> float:
    bound = BoxBound(*box, case.ball.norm)
    price = max(price, *(bound.least_price(loss) for group in groups for _, loss in group.losses(far=True)))
    worst = []
    for group in groups:
        points = dense(group.points)
        worst.append(
            largest(
                [
                    bound(loss, points, price) - transport_cost * price
                    for transport_cost, loss in group.losses()
                ]
            )
        )
    return float(_budget(case, price, _steepest(case, groups)) + _mean(groups, worst))


def _confined(case: Case, groups: list[Group], price: float) -> float:
    pieces = [
        [(transport_cost, [g.bounds(*p) for p in loss.pieces()]) for transport_cost, loss in g.losses()]
        for g in groups
    ]
    # The witness's own multipliers exceed its price by round-off, which the price must then cover.
    everything = [piece for labelled in pieces for _, of_label in labelled for piece in of_label]
    needed = max(float(least_steepness(piece).max()) for piece in everything)
    hinted = [float(bound.steepness.max()) for piece in everything for bound in piece[1:]]

    def bound_at(rate: float) -> float:
        def gain(steepness: Floats) -> Floats:
            return np.where(steepness <= rate, 0.0, np.inf)

        worst = [
            largest([top(each, gain) - transport_cost * rate for transport_cost, each in labelled])
            for labelled in pieces
        ]
        return float(_budget(case, rate, _steepest(case, groups)) + _mean(groups, worst))

    least = max(price, needed)
    covering = max([least, *(steepness for steepness in hinted if steepness <= 1.001 * least)])
    return min(map(bound_at, {least, covering, max([least, *hinted])}))


def _order_infinity(case: Case, witness: Witness, faces: list[Face]) -> float:
    def farthest(group: Group, loss: Branching, reach: float) -> Floats:
        total = top([group.bounds(*piece) for piece in loss.pieces()], lambda steepness: reach * steepness)
        for curve in loss.curves:  # a convex function is largest at an end of its argument's range
            sides = [
                (sign, side) for sign, side in ((1, curve.rising), (-1, curve.falling)) if side is not None
            ]
            ends = [
                curve.node.atom.value(sign * farthest(group, side, reach), curve.node.parameter)
                for sign, side in sides
            ]
            total = total + largest([curve.weight * end for end in ends])
        return total

    radius, groups = case.ball.radius, groups_of(case, witness, faces, slopes_only=False)
    return _mean(
        groups,
        [
            largest([farthest(g, loss, radius - transport_cost) for transport_cost, loss in g.losses()])
            for g in groups
        ],
    )


def _order_two(parts: Parts[_Quadratics], hint: float) -> float:
    """Lengths count in radii, which leaves the price in the loss's units and the radius unsquared."""
    from scipy.optimize import minimize_scalar

    floors, typicals, flips, means = zip(*parts.map(_outline), strict=True)
    floor, scale = max(floors), max(typicals) or 1.0
    if None not in means:  # the search then needs no pass
        parts = InMemory(means)
    if not (any(typicals) or any(flips)):
        return float(parts.total(_means_at, [scale])[0])  # nothing can be gained

    def bounds_at(*logarithms: float) -> list[float]:
        prices = [floor + scale * math.exp(each) for each in logarithms]
        return [price + mean for price, mean in zip(prices, parts.total(_means_at, prices), strict=True)]

    with np.errstate(all="ignore"):  # a price whose bound overflows is merely not the best
        # The bound is convex in the price. So between two neighbours it falls by no more than they rise.
        if 0 < (excess := (hint - floor) / scale) < math.inf:
            hinted, *beside = bounds_at(*(math.log(excess) + step for step in (0, -_NEIGHBOUR, _NEIGHBOUR)))
            if all(0 <= other - hinted <= SOLVER_GAP * abs(hinted) for other in beside):
                return hinted
        best = minimize_scalar(
            lambda at: bounds_at(at)[0],
            bounds=(-30, 30),
            method="bounded",
            options={"xatol": CLEAR_OF_ROUND_OFF},
        )
    return float(best.fun)


class _Quadratic(NamedTuple):
    least_price: float  # below this, the inner supremum is infinite
    typical_price: float
    at: Callable[[float], Floats]  # the inner supremum at a price
    is_mean: bool = False  # whether that is already its mean over the samples


_Quadratics: TypeAlias = list[tuple[Floats, list[_Quadratic]]]  # each group's weights, and each label's bound


def _quadratics(case: Case, witness: Witness, faces: list[Face]) -> _Quadratics:
    radius, found = case.ball.radius, []
    for group in groups_of(case, witness, faces, slopes_only=False):
        bounds = [_quadratic_bound(group, loss, radius, cost / radius) for cost, loss in group.losses()]
        found.append((group.weights.sum(keepdims=True) if bounds[0].is_mean else group.weights, bounds))
    return found


def _outline(groups: _Quadratics) -> tuple[float, float, bool, _Quadratics | None]:
    """The least price, a typical one, whether a label can change, and the groups if they are only means."""
    bounds = [bound for _, labelled in groups for bound in labelled]
    return (
        max((bound.least_price for bound in bounds), default=0.0),
        max((bound.typical_price for bound in bounds), default=0.0),
        len(bounds) > len(groups),
        groups if all(bound.is_mean for bound in bounds) else None,
    )


def _means_at(groups: _Quadratics, prices: list[float]) -> tuple[float, ...]:
    with np.errstate(all="ignore"):
        return tuple(
            sum(
                _weighed(weights, largest([bound.at(price) for bound in bounds]))
                for weights, bounds in groups
            )
            for price in prices
        )


def _quadratic_bound(group: Group, loss: Branching, radius: float, transport_cost: float) -> _Quadratic:
    if loss.curves:  # weight * e^2, and the rest does not move
        (curve,) = loss.curves
        assert curve.rising is not None
        steepness = radius * least_steepness(group.bounds(curve.rising.value, curve.rising.slope))
        stiffness, square = curve.weight * steepness**2, curve.weight * curve.rising.value**2
        typical = float((curve.weight * steepness * np.abs(curve.rising.value)).max() + stiffness.max())
        level = loss.value
        if is_mean := stiffness.size == 1 and not labels_in_reach(group.case):  # only their means matter
            level, square = (
                np.array([_mean([group], [each]) / group.weights.sum()]) for each in (level, square)
            )
        return _Quadratic(
            float(stiffness.max()), typical, partial(_square_at, level, square, stiffness), is_mean
        )
    pieces = [group.bounds(*piece) for piece in loss.pieces()]
    typical = radius * max(float(piece[0].steepness.max()) for piece in pieces)
    return _Quadratic(0.0, typical, partial(_pieces_at, pieces, radius, transport_cost))


def _square_at(level: Floats, square: Floats, stiffness: Floats, price: float) -> Floats:
    return level + square * (price / (price - stiffness))


def _pieces_at(pieces: list[list[Bound]], radius: float, transport_cost: float, price: float) -> Floats:
    def gain(steepness: Floats) -> Floats:
        length = np.maximum(radius * steepness / (2 * price) - transport_cost, 0)
        return radius * steepness * length - price * (length + transport_cost) ** 2

    return top(pieces, gain)


def _mean(groups: list[Group], values: list[Floats]) -> float:
    return sum(_weighed(group.weights, value) for group, value in zip(groups, values, strict=True))


def _weighed(weights: Floats, values: Floats) -> float:
    return float(weights @ values if values.size > 1 else weights.sum() * values.item())
