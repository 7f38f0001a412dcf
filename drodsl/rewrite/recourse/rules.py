"""Affine rules for each sample of a Wasserstein ball, after Chen, Sim and Xiong (2020).

An outcome that came from sample i by a move m, no longer than u, gets the recourse

    y_i + Y_i m + v_i u + w_i (u / radius)^2      (w at order 2 only; neither v nor w at order inf)

Each constraint, and each piece of the loss less s_i and the price of u, then reads
level + a . m + b u + c (u / radius)^2 <= 0 for all such m and u. With g in the support's dual cone and
|a - C'g|_* + b <= n, that holds if level + g . (d - C x_i) + gain <= 0, where

    order 1:    n = 0 and gain = 0
    order 2:    (radius n)^2 <= -4 c gain
    order inf:  gain = radius n
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP, SOLVER_FEASIBILITY
from drodsl.compile.context import Context
from drodsl.compile.kinks import FIRST_KINK
from drodsl.compile.norms import SlopeBound, length, unit_lengths
from drodsl.compile.pieces import Loss
from drodsl.compile.radius_price import RadiusPrice
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Dual, Point
from drodsl.compile.supports import ConicSupport
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import TransportBall
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.rewrite.recourse import finite_supports
from drodsl.rewrite.recourse.stage import Stage, applied
from drodsl.verify import recourse as verify

_COST = FIRST_KINK - 1  # the slot that stands for the second stage's cost while the loss is lowered
_FAINT = GAP  # of a row's largest multiplier: a smaller one tells of no point


def lifted(risk: ex.Risk, stage: Stage) -> ex.Risk:
    """The same risk, which the compiler now bounds by rules."""
    assert risk.ambiguity is not None
    options = TransportBall.of(risk)
    if options.label_cost < math.inf and any(ex.Uses.LABEL in arg.uses for arg in risk.args):
        message = "affine rules cannot depend on a changed label, and this second stage needs them"
        raise error("recourse", message, risk.span, help="leave `label_cost` out")
    is_used = (abs(stage.matrix).T @ ~stage.is_bound > 0) | (stage.cost != 0)
    is_used[0] |= not is_used.any()  # no array may be empty
    kept = np.flatnonzero(~stage.is_bound | (abs(stage.matrix) @ is_used > 0))
    rows = verify.Rows(stage.matrix[:, is_used], stage.is_equality, stage.cost[is_used], kept)
    return replace(risk, ambiguity=replace(risk.ambiguity, kind=__name__, restriction=rows))


@dataclass(frozen=True)
class RulesDual(Dual):
    # From the multipliers: for each sample, moves within the set's reach at which the rules' rows bind.
    binding_moves: Callable[[Sequence[Floats]], Floats] = field(kw_only=True)


def dualise(context: Context, risk: ex.Risk) -> Dual:
    options, loss = TransportBall.of(risk), integrand(risk)
    samples = context.instance.samples(risk.table)
    width = samples.random.shape[1]
    support = ConicSupport(width, Affine.constant([]), ())
    if options.support is not None:
        support = ConicSupport.lower(context, options.support)
    price = RadiusPrice(context, risk)
    parts = [
        _Rules(context, risk, loss, s, support, price.variable) for s in context.groups(risk.table, loss)
    ]

    def binding_moves(multipliers: Sequence[Floats]) -> Floats:
        found = [part.binding_moves(multipliers) for part in parts]
        moves = np.zeros((samples.count, max(each.shape[1] for each in found), width))
        for part, each in zip(parts, found, strict=True):
            moves[part.group.rows, : each.shape[1]] = each
        return moves

    means = [context.mean(part.worst, part.group) for part in parts]
    return RulesDual(
        Affine.total([price.cost, *means]),
        lambda *_: None,
        lambda point: verify.Witness(
            float(point(price.variable)[0]), tuple(part.witness(point) for part in parts)
        ),
        price.derivative,
        binding_moves=binding_moves,
    )


class _CostApart(Scope):
    def lower(self, node: ex.Expr) -> Affine:
        return Affine.of_slots(_COST) if verify.is_cost(node) else super().lower(node)


class _Rules:
    """The rules of one group of samples. A matrix with a column for each constraint is flattened by rows."""

    def __init__(
        self,
        context: Context,
        risk: ex.Risk,
        loss: ex.Expr,
        group: SampleGroup,
        support: ConicSupport,
        price: Affine,
    ) -> None:
        options, width = TransportBall.of(risk), group.width
        assert risk.ambiguity is not None
        stage: verify.Rows = risk.ambiguity.restriction
        self.group, self.support, self.order = group, support, options.order
        self.radius, self.norm = options.radius, options.norm
        group.reach = self.radius / unit_lengths(self.norm, width)
        if support.box is not None:
            group.reach = np.minimum(group.reach, support.box[1] - support.box[0])
        offset, pieces = _lowered(_CostApart(context, group, moves=True), loss, risk)
        # The rows are the stage's inequalities, then the pieces, each of which holds a share of the cost.
        shares = np.bincount(pieces.row, pieces.value * (pieces.slot == _COST), pieces.size)
        terms = Affine.stack([offset.take(stage.sides) * stage.signs, pieces.where(pieces.slot != _COST)])
        matrix = sparse.csr_array(
            sparse.vstack([stage.inequalities, sparse.csr_array(np.outer(shares, stage.cost))])
        )
        self.count, entries = matrix.shape
        self.is_piece = np.arange(self.count) >= stage.sides.size

        place, rates = context.place("rule", group), context.place("rule_slope_bound", group, Role.PRICE)
        absent = Affine.constant(np.zeros(entries))
        self.worst = place.variables("sample_loss", 1)
        self.rule = (
            place.variables("rule_intercept", entries),
            rates.variables("rule_slope", width * entries),
            rates.variables("rule_by_distance", entries) if self.order < math.inf else absent,
            place.variables("rule_by_square", entries) if self.order == 2 else absent,
        )
        # Each row's coefficients of 1, m, u and (u / radius)^2: from the rule, and then from the offsets.
        self.levels, self.slopes, linear, square = (applied(matrix, part) for part in self.rule)
        random, fixed = group.split(terms.feature)
        entry = (random - 1) * self.count + terms.row
        self.slopes += Affine(self.slopes.size, entry, terms.slot, fixed, terms.value).where(random > 0)
        self.levels += terms
        level = self.levels - self.worst * self.is_piece
        linear -= price * (self.is_piece & (self.order == 1))
        square -= price * (self.is_piece & (self.order == 2))

        # An equation holds term by term, unless the support has equations that can make up for it.
        is_matched = np.r_[stage.is_equality[stage.sides], np.zeros(pieces.size, dtype=bool)]
        is_matched &= not support.rows_in(Region.ZERO).size
        matched, self.open = np.flatnonzero(is_matched[: stage.kept.size]), np.flatnonzero(~is_matched)
        parts = (level, self.slopes, linear, square)
        for part in parts if matched.size else ():
            rows = self._columns(part, matched)
            if (used := np.unique(rows.row)).size:
                replace(place, name="rule_equation").constrain(rows.take(used), Cone.ZERO)
        self.multipliers, self.slope_bound, self.family = self._at_every_move(
            place, rates, *(self._columns(part, self.open) for part in parts)
        )

    def _at_every_move(
        self, place: Place, rates: Place, level: Affine, slopes: Affine, linear: Affine, square: Affine
    ) -> tuple[Affine, SlopeBound, int]:
        """Imposes the open rows by the rule at the top of this file, with a, b and c as the last three."""
        limit = -linear
        if self.order != 1:
            steepness = rates.variables("slope_norm", self.open.size)
            limit, gain = limit + steepness, self.radius * steepness
            if self.order == 2:
                spent, gain = gain, place.variables("transport_gain", self.open.size)
                curve = replace(place, name="transport_gain_bound")
                curve.constrain(Affine.interleave([-4 * square, gain, spent]), Cone.ROTATED, 3)
            level += gain
        g, rest, weighted_slack = self.support.dual(rates, slopes, limit.size)
        bound = SlopeBound(rates, rest).impose(self.norm, limit, np.arange(self.group.width))
        return g, bound, place.constrain(-level - weighted_slack)

    def _columns(self, matrix: Affine, chosen: Ints) -> Affine:
        return matrix.take(np.arange(matrix.size).reshape(-1, self.count)[:, chosen])

    def witness(self, point: Point) -> verify.Rule:
        block, count = self.group.block, self.group.rows.size

        def columns(matrix: Affine, width: int) -> Floats:
            return point(matrix, block).reshape(count, matrix.size // width, width)

        def spread(values: Floats) -> Floats:
            whole = np.zeros((count, values.shape[1] // self.open.size, self.count))
            whole[:, :, self.open] = values.reshape(*whole.shape[:2], self.open.size)
            return whole

        split = self.slope_bound.split
        pieces = np.concatenate([columns(part, self.count) for part in (self.levels, self.slopes)], axis=1)
        return verify.Rule(
            self.group.rows,
            np.concatenate([columns(part, self.rule[0].size) for part in self.rule], axis=1),
            spread(point(self.multipliers, block)),
            None if split is None else spread(point(split, block)),
            pieces[..., self.is_piece],
        )

    def binding_moves(self, multipliers: Sequence[Floats]) -> Floats:
        """A row's multiplier is a mass, and that of its slope is the mass times a move."""
        masses, width = multipliers[self.family], self.group.width
        sums = (
            self.slope_bound.displacement(multipliers).reshape(-1, width, self.open.size).transpose(0, 2, 1)
        )
        counts = masses > _FAINT * np.maximum(masses.max(axis=0), _FAINT * masses.max())
        moves = np.divide(sums, masses[..., None], out=np.zeros(sums.shape), where=counts[..., None])
        moves = moves.reshape(-1, width)
        points = np.repeat(dense(self.group.random), self.open.size, axis=0)
        if (box := self.support.box) is not None:
            moves = np.clip(points + moves, *box) - points
        else:
            rates = np.abs(self.support.change(np.diag(np.abs(points).max(axis=0)))).sum(axis=0)
            moves *= np.minimum(self.support.room(points, moves, SOLVER_FEASIBILITY * rates), 1)[:, None]
        if self.order == math.inf:
            moves *= (self.radius / np.maximum(length(self.norm, moves), self.radius))[:, None]
        return moves.reshape(sums.shape)


def _lowered(scope: Scope, loss: ex.Expr, risk: ex.Risk) -> tuple[Affine, Affine]:
    """The offsets of the second stage, and the pieces of the loss."""
    offset = scope.lower(verify.cost_in(loss).args[0])
    curved = [kink.node for kink in scope.kinks]
    whole = Loss(scope, scope.lower(loss), risk.span)
    for node in [*curved, *whole.smooth_atoms]:
        raise error(
            "recourse",
            "this second stage is too large to eliminate, and affine rules cannot handle this function",
            node.span,
            "the random values move inside it",
            "give its value a recourse decision of its own, and bound that with linear constraints",
        )
    return offset, Affine.stack(whole.pieces())


KIND = replace(finite_supports.KIND, dualise=dualise, upper_bound=verify.upper_bound)
