"""What affine recourse rules are worth over a Wasserstein ball, at fixed decisions; inf if they break a row.

At a move m from its sample, no longer than u, a rule, a row or a piece is its coefficients times
(1, m, u, (u / radius)^2). Arrays here go by sample, then by coefficient, then by decision or row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.tolerances import FEASIBILITY, SOLVER_FEASIBILITY, TINY
from drodsl.data.distribution import outcomes_of
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import nodes, with_values
from drodsl.ir.sizes import ordinary_ranges
from drodsl.verify.branches import Differentiator
from drodsl.verify.case import Case
from drodsl.verify.norms import dual_norm, norm_of
from drodsl.verify.supports import Shadow, faces_of

COST = "recourse_cost"  # the name of the atom that stands for the second stage
_RESOLUTION = 0.1  # of the largest action: below this, a row's tolerance no longer shrinks
_LEVERAGE = 100  # beside outliers, the largest action counts as at most this many times what a row asks for


@dataclass(frozen=True, eq=False)
class Rows:
    """matrix @ y + h <= 0, or == 0, where h is the atom's argument."""

    matrix: csr_array[np.float64, tuple[int, int]]
    is_equality: Bools
    cost: Floats
    kept: Ints  # the other rows only bound decisions that nothing uses, and that have no column

    @cached_property
    def sides(self) -> Ints:
        """Each row, and then each equation again for its other side."""
        return np.concatenate([self.kept, np.flatnonzero(self.is_equality)])

    @cached_property
    def signs(self) -> Floats:
        return np.where(np.arange(self.sides.size) < self.kept.size, 1.0, -1.0)

    @cached_property
    def inequalities(self) -> csr_array[np.float64, tuple[int, int]]:
        return csr_array(diags_array(self.signs) @ self.matrix[self.sides])


@dataclass(frozen=True, eq=False)
class Rule:
    """The rules of some samples. All but `coefficients` are hints, for the rows and then the pieces."""

    samples: Ints
    coefficients: Floats
    multipliers: Floats
    splits: Floats | None
    pieces: Floats  # the level and slope of each, by which its hints are found


@dataclass(frozen=True, eq=False)
class Witness:
    price: float
    rules: tuple[Rule, ...]


def is_cost(node: ex.Expr) -> bool:
    return isinstance(node, ex.Apply) and node.atom.name == COST


def cost_in(loss: ex.Expr) -> ex.Expr:
    return next(filter(is_cost, nodes([loss])))


def upper_bound(case: Case, witness: Witness | None) -> float:
    if witness is None:
        return math.inf
    audits = [_Audit(case, rule) for rule in witness.rules]
    if not all(audit.is_feasible() for audit in audits):
        return math.inf
    order, radius, pieces = case.ball.order, case.ball.radius, [a.pieces() for a in audits]
    price = 0.0 if order == math.inf else max(witness.price, 0.0)
    if order == 1:
        price = max(price, *(float(rate.max()) for _, rate, _ in pieces))
    elif order == 2:  # the price must exceed each curvature, and round-off must not be divided by round-off
        size = max(float(np.abs(level).max()) for level, _, _ in pieces)
        price = max(price, *(float(curve.max()) for _, _, curve in pieces)) + SOLVER_FEASIBILITY * size + TINY
    total = price * (radius if order == 1 else 1)
    for audit, (level, rate, curve) in zip(audits, pieces, strict=True):
        spent = radius * np.maximum(rate, 0)
        gain = 0 if order == 1 else spent if order == math.inf else spent**2 / (4 * (price - curve))
        total += case.samples.weights[audit.rule.samples] @ (level + gain).max(axis=1)
    return float(total)


class _Audit:
    def __init__(self, case: Case, rule: Rule) -> None:
        assert case.risk.ambiguity is not None
        self.case, self.rule, self.rows = case, rule, case.risk.ambiguity.restriction
        outcomes = outcomes_of(case.samples, rule.samples)
        self.points = dense(outcomes.random)
        self.outcomes, self.width = replace(outcomes, random=self.points), self.points.shape[1]
        self.cost = cost_in(case.loss)

    def is_feasible(self) -> bool:
        """Checks the rows on the scale of all samples and, if there are outliers, of the ordinary ones."""
        values = np.c_[self.points, self.outcomes.given]
        low, high = ordinary_ranges(values)
        is_ordinary = ((low <= values) & (values <= high)).all(axis=1)
        return self._holds(np.ptp(self.points, axis=0), np.ones_like(is_ordinary)) and bool(
            is_ordinary.all() or self._holds((high - low)[: self.width], is_ordinary)
        )

    def _holds(self, extent: Floats, peers: Bools) -> bool:
        """A sample's tolerance follows its own terms and those of the `peers`."""
        order, radius, norm = self.case.ball.order, self.case.ball.radius, self.case.ball.norm
        offsets, matrix = self._offsets(), self.rows.inequalities
        actions = self.rule.coefficients
        terms = (actions.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(offsets.shape) + offsets
        level, rate, curve = self._by_distance(terms, np.arange(matrix.shape[0]))

        # How far a move must be for an error in a slope to count in full.
        far = radius + (0 if order == math.inf else float(norm_of(norm, extent[:, None])[0]))
        reach = np.r_[1, far / norm_of(norm, np.eye(self.width)), far, (far / radius) ** 2][:, None]
        sizes, own = (np.abs(actions) * reach).max(axis=1), (np.abs(offsets) * reach).max(axis=1)
        usual, largest = own[peers].max(axis=0, initial=0), sizes[peers].max(initial=0)
        if not peers.all():  # an action that costs nothing can take an outlier's size at every sample
            gains = abs(matrix).sum(axis=1)
            largest = min(largest, _LEVERAGE * (usual[gains > 0] / gains[gains > 0]).max(initial=0))
        slack = (
            FEASIBILITY * ((sizes + _RESOLUTION * largest) @ abs(matrix).T + np.maximum(own, usual)) + TINY
        )
        rate = np.maximum(rate, 0)
        if order != 2:
            is_level = order == math.inf or (rate * far <= slack).all()
            return bool(is_level and (level + (order == math.inf) * radius * rate <= slack).all())
        room = slack / reach[-1] - curve
        return bool((room > 0).all() and (level + (radius * rate) ** 2 / (4 * room) <= slack).all())

    def pieces(self) -> tuple[Floats, Floats, Floats]:
        """The loss's pieces, with the cost as one more random value that the rule ties to the others."""
        cost, count = self.rule.coefficients @ self.rows.cost, len(self.points)
        leaf = ex.Random(shape=(), span=self.cost.span, name=COST, table="", start=self.width)
        evaluate = self.case.at(replace(self.outcomes, random=np.c_[self.points, cost[:, 0]]))
        loss, found = with_values(self.case.loss, {self.cost: leaf}.get), []
        for value, slope in Differentiator(evaluate)(loss).pieces():
            slope = np.broadcast_to(slope, (self.width + 1, count))
            terms = cost * slope[-1][:, None]
            terms[:, 0] = value
            terms[:, 1:-2] += slope[:-1].T
            found.append(terms)
        nearest = [np.abs(self.rule.pieces - each[:, :-2, None]).sum(axis=(0, 1)).argmin() for each in found]
        return self._by_distance(np.stack(found, axis=2), self.rows.sides.size + np.array(nearest))

    def _offsets(self) -> Floats:
        """The offsets and their slopes. They are affine in the random values, so a difference is a slope."""

        def at(points: Floats) -> Floats:
            values = self.case.at(replace(self.outcomes, random=points))(self.cost.args[0])
            return np.broadcast_to(
                values[self.rows.sides].T * self.rows.signs, (len(points), self.rows.sides.size)
            )

        steps, here = np.abs(self.points).max(axis=0) + self.case.ball.radius, at(self.points)
        slopes = [(at(self.points + move) - here) / move.sum() for move in np.diag(steps)]
        return np.stack([here, *slopes, 0 * here, 0 * here], axis=1)

    def _by_distance(self, terms: Floats, hints: Ints) -> tuple[Floats, Floats, Floats]:
        """In the support, each column is at most level + rate u + curve (u / radius)^2."""

        def by_column(array: Floats) -> Floats:
            return array.transpose(1, 0, 2).reshape(array.shape[1], -1)

        level, slopes, options = terms[:, 0], by_column(terms[:, 1:-2]), self.case.ball
        if options.support is not None and self.rule.multipliers.size:
            shadow = Shadow(faces_of(self.case.instance, options.support), self.points.repeat(hints.size, 0))
            slopes, weighted_slack = shadow(slopes, by_column(self.rule.multipliers[..., hints]))
            level = level + weighted_slack.reshape(level.shape)
        split = None if self.rule.splits is None else by_column(self.rule.splits[..., hints])
        return (
            level,
            dual_norm(options.norm, slopes, split).reshape(level.shape) + terms[:, -2],
            terms[:, -1],
        )
