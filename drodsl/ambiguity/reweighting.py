"""What the sets have in common that only shift weight between the samples.

They take any convex loss, since the random values stay where they are.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import EPSILON, FAINT
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import (
    EVERYTHING,
    Adversary,
    Dual,
    Point,
    SetKind,
    Variant,
    counted,
    in_own_variables,
    sample_losses,
)
from drodsl.data.distribution import Distribution
from drodsl.ir.expressions import Risk
from drodsl.ir.set_options import Options
from drodsl.ir.sets import WITH_PROBABILITY, SetSignature
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.case import Case
from drodsl.verify.knots import on_knots

_BISECTIONS = 50

# By how much weights q lie outside the set, as a share of its size; not positive inside.
Overshoot = Callable[[Case, Floats, Floats], float]
# The value's derivative in the radius, from the losses and their weights.
Price = Callable[[Floats, Floats], float]


class Reweighting:
    """The losses at the samples, and the rows whose multipliers are the adversary's weights."""

    def __init__(self, context: Context, risk: Risk) -> None:
        self.context, self.risk = context, risk
        self.losses = sample_losses(context, risk)
        self._shares: list[tuple[SampleGroup, int, float | Floats]] = []

    def shared(self, name: str) -> Affine:
        return self.context.builder.variables(name)

    def weigh(self, group: SampleGroup, family: int, factor: float | Floats = 1) -> None:
        """The first multiplier of that family, times `factor`, is weight on the group's samples."""
        self._shares.append((group, family, factor))

    def cap(self, name: str, group: SampleGroup, level: Affine) -> None:
        """loss_i <= level."""
        family = self.context.place(name, group).constrain(level - self.losses[group])
        self.weigh(group, family)

    def top(self) -> Affine:
        """max_i loss_i."""
        top = self.shared("largest_loss")
        for group, loss in self.losses.items():
            # The parts can evaluate a cap only if it has a variable of the sample.
            if group.is_pilot and not self.context.builder.is_per_sample(loss.slot).any():
                self.losses[group] = in_own_variables(self.context, group, loss)
            self.cap("largest_loss_bound", group, top)
        return top

    def largest_loss(self, overshoot: Overshoot) -> Dual:
        """The dual of a set so large that it holds each single sample. The general one degenerates there."""
        self.context.reductions["largest loss"] = "the set can put all the weight on any one sample"
        return self.dual(self.top(), overshoot, Affine.constant(0))

    @property
    def least_weight(self) -> float:
        return self.context.instance.samples(self.risk.table).least_weight

    def mean_excess(self, threshold: Affine) -> Affine:
        """mean max(0, loss_i - threshold)."""
        means = []
        for group in self.losses:
            excess = self.context.place("", group).nonnegative("excess")
            self.cap("excess_bound", group, threshold + excess)
            means.append(self.context.mean(excess, group))
        return Affine.total(means)

    def near_mean(self, chi2: float, overshoot: Overshoot, price: Price) -> Dual:
        """The mean plus sqrt(chi2) deviations: the dual at a radius too small to take any weight to 0.

        The general duals lose their digits there, and no variable matters enough to be read as the price.
        """
        self.context.reductions["small radius"] = "the worst case is the mean plus sqrt(radius) deviations"
        level, half = self.shared("level"), self.context.place("").nonnegative("half_deviation")
        root = float(np.sqrt(chi2))
        value = level + root * half
        for group in self.losses:
            place = self.context.place("deviation_square_bound", group)
            deviation, square = place.variables("deviation", 1), place.variables("deviation_square", 1)
            self.cap("deviation_bound", group, level + deviation)
            place.constrain(Affine.stack([square, 4 * half, deviation]), Cone.ROTATED, 3)
            value += self.context.mean(deviation + root * square, group)
        return self.dual(value, overshoot, price)

    def dual(self, value: Affine, overshoot: Overshoot, price: Affine | Price | None = None) -> Dual:
        """The :class:`~.Dual` of this value. `price` is its derivative in the radius."""
        instance = self.context.instance
        samples = instance.samples(self.risk.table)

        def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
            q = np.zeros(samples.count)
            for group, family, factor in self._shares:
                q[group.rows] += np.maximum(factor * multipliers[family][..., 0], 0)
            if not q.sum() > 0:
                return None
            q = np.where(q > FAINT * q.sum() * samples.weights, q, 0)
            case = Case(instance, self.risk, {})
            q = _drawn_in(
                lambda weights: overshoot(case, weights, samples.weights), q / q.sum(), samples.weights
            )
            return Adversary(Distribution(q[q > 0], np.flatnonzero(q)))

        def radius_price(point: Point) -> float | None:
            if price is None or isinstance(price, Affine):
                return None if price is None else max(float(point(price)[0]), 0.0)
            if samples.distributed is not None:
                decisions = {name: point(own) for name, own in self.context.decisions.items()}
                return price(*on_knots(Case(instance, self.risk, decisions), price))
            losses = [point(loss, group.block)[:, 0] for group, loss in self.losses.items()]
            return price(np.concatenate(losses), np.concatenate([group.weights for group in self.losses]))

        return Dual(value, adversary, radius_price=radius_price)


def falls_of(losses: Floats) -> tuple[Floats, float]:
    """How far each loss lies below the largest, from 0 to 1, and the spread that 1 stands for."""
    top, bottom = float(losses.max()), float(losses.min())
    if top - bottom == np.inf:
        return falls_of(losses / 2)[0], np.inf
    return (top - losses) / (top - bottom or 1), top - bottom


def tail_weights(losses: Floats, weights: Floats, share: float) -> Floats:
    """The distribution of the largest losses, down to that share of the weight, or its limit at a share of 0.

    Equal losses keep their proportions.
    """
    order = losses.argsort()[::-1]
    edge = losses[order[min(int(weights[order].cumsum().searchsorted(share)), order.size - 1)]]
    above, tied = weights * (losses > edge), weights * (losses == edge)
    if not (taken := above.sum()):
        return np.asarray(tied / tied.sum())
    share = max(share, taken)  # the two sums round differently
    return np.asarray(above / share + tied / tied.sum() * ((share - taken) / share))


def beyond(divergence: float, radius: float) -> float:
    """An Overshoot, which forgives the round-off in the divergence itself."""
    return (divergence - radius - 4 * EPSILON) / (radius or 1)


def violation(overshoot: Overshoot, case: Case, distribution: Distribution) -> float:
    assert distribution.sources is not None and distribution.moves is None
    p, q = case.samples.weights, np.bincount(distribution.sources, distribution.weights, case.samples.count)
    return float(max(abs(q.sum() - 1), -q.min(), q[p == 0].sum(), overshoot(case, q.astype(float), p)))


def _drawn_in(overshoot: Callable[[Floats], float], q: Floats, p: Floats) -> Floats:
    """Moves q towards the samples' weights p until it is in the set, which a solver may just miss."""
    if overshoot(q) <= FAINT:
        return q
    inside, outside = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if overshoot(p + middle * (q - p)) <= 0 else (inside, middle)
    return p + inside * (q - p)


def _at_lower_level(context: Context, risk: Risk, worst: Callable[[float], float]) -> Dual:
    """An event's highest probability depends only on the weight of the samples in it, and rises with that."""
    context.reductions["lower level"] = "it becomes a chance constraint on the samples, at a lower level"
    limit = context.chance_levels[risk].limit
    # Positive floats are ordered as their bits are, so the smallest weight is found to its last digit too.
    shares = range(1, int(np.float64(min(limit, 1)).view(np.int64)) + 1)
    allowed = bisect_left(shares, True, key=lambda bits: worst(np.int64(bits).view(float)) > limit)
    return counted(context, risk, float(np.int64(allowed).view(float)))


def kind(
    name: str,
    options: type[Options],
    dualise: Callable[[Context, Risk], Dual],
    upper_bound: Callable[[Case, Floats, Floats], float],
    overshoot: Overshoot,
    condition: str = "",
    worst_weights: Callable[[Any, Floats, Floats], Floats] | None = None,
) -> SetKind:
    """Makes the :class:`~.SetKind` of a set that only shifts weight between the samples.

    Args:
        name: What models call it.
        options: The class of its options.
        dualise: Adds the variables and rows, with the help of a :class:`Reweighting`.
        upper_bound: Bounds the highest mean, from the losses and the weights of the samples that have any.
        overshoot: By what share new weights q lie outside the set around the samples' own p.
        condition: Says in words what the new weights obey.
        worst_weights: Gives those of the highest mean, from the options, the losses and the weights.
    """

    def dual(context: Context, risk: Risk) -> Dual:
        if risk not in context.chance_levels:
            return dualise(context, risk)
        case = Case(context.instance, risk, {})
        return _at_lower_level(
            context, risk, lambda m: upper_bound(case, np.array([1.0, 0]), np.array([m, 1 - m]))
        )

    def bound(case: Case, _: object) -> float:
        if case.table.distributed is None:
            is_held = case.samples.weights > 0
            losses, weights = case.losses()[is_held], case.samples.weights[is_held]
        else:
            worst = worst_weights and partial(worst_weights, options.of(case.risk))
            losses, weights = on_knots(case, partial(upper_bound, case), worst)
        return upper_bound(case, losses, weights) if np.isfinite(losses).all() else np.inf

    signature = SetSignature(
        name, options, moves_values=False, measures=WITH_PROBABILITY, weighs_anything=True
    )
    said = f"only the samples' weights change{', and ' * bool(condition)}{condition}."
    variants = (Variant(f"`{name}`", EVERYTHING),)
    return SetKind(
        signature,
        dual,
        bound,
        partial(violation, overshoot),
        variants=variants,
        conventions=lambda *_: [said],
        worst_weights=worst_weights,
        needs_all_rows=lambda _: None,
    )
