"""An event under a ball of order 1: its affine pieces, and the shortest ways into it."""

import math

import numpy as np

from drodsl.ambiguity.pairs import unfit
from drodsl.ambiguity.wasserstein.ball import labelled_losses
from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import FAINT, TINY
from drodsl.compile.context import Context
from drodsl.compile.events import Margins
from drodsl.compile.norms import length
from drodsl.compile.supports import ConicSupport
from drodsl.ir import expressions as ex
from drodsl.ir.set_options import TransportBall
from drodsl.program.affine import Affine
from drodsl.verify.walls import walls_of


def _without_faint_weights(context: Context, risk: ex.Risk) -> Floats:
    """A constraint is first relaxed by leaving out the samples that together are faint beside its level."""
    weights = context.instance.samples(risk.table).weights
    if risk not in context.chance_levels or context.mode.exact_weights:
        return weights
    order, kept = np.argsort(weights), weights.copy()
    kept[order[np.cumsum(weights[order]) < FAINT * context.chance_levels[risk].share]] = 0
    context.relaxations.has_rounded_weights |= bool((kept < weights).any())
    return kept


class Event:
    """The affine pieces of an event; for the lowest probability, those of the opposite event."""

    def __init__(self, context: Context, risk: ex.Risk) -> None:
        options, (operand,) = TransportBall.of(risk), risk.args
        self.context, self.risk, self.operand = context, risk, operand
        self.radius = options.radius
        self.norm = options.norm
        self.support = None if options.support is None else ConicSupport.lower(context, options.support)
        self.walls = walls_of(context.instance, options)
        if options.order != 1:
            raise unfit(risk, f"at order {options.order:g}")
        self.label_cost = options.label_cost
        flips = self.label_cost < math.inf and ex.Uses.LABEL in operand.uses
        if flips and ex.Uses.DECISION in risk.uses:
            raise unfit(risk, "in a constraint when labels can change")
        if self.norm.factor is not None and self.norm.factor.shape[0] != self.norm.factor.shape[-1]:
            raise unfit(risk, "for a norm whose matrix is not square")
        if risk.direction < 0 and math.prod(operand.dims) > 1:
            raise unfit(
                risk, "for the highest probability that several conditions all hold", "ask for `lowest`"
            )
        self.margins: list[Margins] = []
        self.slopes: list[list[Affine]] = []
        groups = context.groups(risk.table, operand, weights=_without_faint_weights(context, risk))
        for whole in labelled_losses(context, risk, operand, groups, flips):
            scope, group, entries = whole.scope, whole.group, risk.direction * whole.terms
            losses = [whole.with_terms(entries.take([k])) for k in range(entries.size)]
            if any(loss.smooth_atoms for loss in losses):
                raise unfit(risk, "for an event that is not piecewise affine in the random values")
            pieces = [piece for loss in losses for piece in loss.pieces()]
            self.margins.append(Margins(scope, group, Affine.stack(pieces)))
            self.slopes.append([group.slope(piece) for piece in pieces])
        self.weights = np.concatenate([margin.group.weights for margin in self.margins])

    def steepest(self, slopes: Floats) -> tuple[Floats, Floats]:
        """For each row a: |a|_*, and a move of length 1 that gains that much."""
        factor, q = self.norm.factor, self.norm.dual_order
        if factor is not None:
            slopes = (
                slopes / factor
                if factor.ndim == 1
                else np.asarray(np.linalg.solve(factor.T, slopes.T).T, float)
            )
        sizes = np.abs(slopes) / np.abs(slopes).max(axis=1, keepdims=True, initial=TINY)
        shares = (
            np.arange(sizes.shape[1]) == sizes.argmax(axis=1)[:, None] if q == math.inf else sizes ** (q - 1)
        )
        moves = np.sign(slopes) * shares
        gains = (moves * slopes).sum(axis=1)
        if factor is not None:
            moves = moves / factor if factor.ndim == 1 else np.linalg.solve(factor, moves.T).T
        lengths = np.maximum(length(self.norm, moves), TINY)
        return gains / lengths, moves / lengths[:, None]

    def has_room(self, directions: Floats) -> bool:
        """Whether the support is open in those directions, and so changes no distance along them."""
        if self.support is None:
            return True
        start = np.repeat(dense(self.margins[0].group.random[:1]), len(directions), axis=0)
        return bool(np.isinf(self.support.room(start, directions, np.zeros(self.support.slack.size))).all())
