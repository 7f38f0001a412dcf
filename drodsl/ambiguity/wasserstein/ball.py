"""A Wasserstein ball, and the loss lowered for each class of samples and each label they can take."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, column_ranges
from drodsl.base.diagnostics import error
from drodsl.compile.context import Context
from drodsl.compile.norms import unit_lengths
from drodsl.compile.pieces import Loss
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.supports import ConicSupport
from drodsl.data.samples import Samples
from drodsl.ir.expressions import Apply, Expr, Risk, Uses
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import Wasserstein


def labelled_losses(
    context: Context, risk: Risk, node: Expr, groups: Sequence[SampleGroup], flips: bool
) -> list[Loss]:
    """The loss of each group at its own label and then, with `flips`, at each other one."""
    label, losses = context.instance.samples(risk.table).label, []
    classes = len(label.names) if flips and label else 0
    for group in groups:
        for each in dict.fromkeys([group.label, *range(classes)]):
            scope = Scope(context, group, each, moves=True)
            losses.append(Loss(scope, scope.lower(node), risk.span))
            if len(losses) == 1:
                _require_few_families(losses[0], len(groups) * max(classes, 1))
    return losses


def _require_few_families(loss: Loss, pairs: int) -> None:
    pieces = loss.argument_count or 1
    if pairs * pieces > limits.PIECE_FAMILIES:
        raise error(
            "limit",
            f"{pairs:,} pairs of a class and a label, with {pieces:,} pieces each, make "
            f"{pairs * pieces:,} rows for the samples, and the limit is {limits.PIECE_FAMILIES:,}",
            loss.span,
            help="merge rare classes, or leave `label_cost` out",
        )


class Ball:
    def __init__(self, context: Context, risk: Risk, samples: Samples, lists_labels: bool = True) -> None:
        """Without `lists_labels`, `losses` has only those at the samples' own labels."""
        options = Wasserstein.of(risk)
        self.context, self.risk, self.samples = context, risk, samples
        self.has_budget = options.price is None
        self.norm = options.norm
        self.label_cost = options.label_cost
        self.order = options.order
        # `region` is where atoms must lie, and `support` is what the program knows of it: a dual that
        # cannot take a support sets it to None.
        self.region = None if options.support is None else ConicSupport.lower(context, options.support)
        self.bounds = None
        if options.bounds:
            from drodsl.ambiguity.wasserstein.curved_bounds import CurvedBounds  # it needs SciPy

            self.bounds = CurvedBounds(context, samples, options.bounds)
        # Only the plain ball's multipliers can show that a support which was left out does not bind.
        self.can_omit_support = self.region is not None and self.has_budget and self.bounds is None
        is_left_out = context.mode.without_supports or samples.distributed is not None
        self.support = None if is_left_out and self.can_omit_support else self.region
        # With a price, `radius` only gives the size of a move.
        self.radius = options.radius if self.has_budget else self._span or 1.0

        loss = integrand(risk)
        affordable = self.label_cost <= self.radius if self.order == math.inf else self.label_cost < math.inf
        self.flips = affordable and Uses.LABEL in loss.uses
        self.groups = context.groups(risk.table, loss, weights=samples.weights)
        for group in self.groups:
            group.reach = self._reach
        self.losses = labelled_losses(context, risk, loss, self.groups, self.flips and lists_labels)

    def losses_of(self, group: SampleGroup) -> list[Loss]:
        """The one at the samples' own label comes first."""
        return [loss for loss in self.losses if loss.group is group]

    @property
    def omits_support(self) -> bool:
        return self.support is not self.region

    @cached_property
    def smooth_atoms(self) -> list[Apply]:
        return [atom for loss in self.losses for atom in loss.smooth_atoms]

    @property
    def separates(self) -> bool:
        """Whether the adversary's problem splits by coordinate."""
        is_box = (self.support is None or self.support.box is not None) and self.bounds is None
        return self.order == 1 and is_box and self.norm.is_separable and not self.context.mode.generic

    @cached_property
    def _ranges(self) -> tuple[Floats, Floats]:
        return column_ranges(self.samples.random)

    @property
    def extent(self) -> Floats:
        """The range of each column."""
        extent: Floats = np.subtract(*self._ranges[::-1])
        return extent

    @cached_property
    def stride(self) -> float:
        """The length of a typical move. In a support, most of a large radius may go unused."""
        if self.region is None:
            return self.radius
        return min(self.radius, self._span or self.radius)

    @cached_property
    def _span(self) -> float:
        """The longest move across the samples along one column."""
        return float((self.extent * unit_lengths(self.norm, self.extent.size)).max(initial=0))

    @cached_property
    def _reach(self) -> Floats:
        """How far each column can move on average."""
        prices = unit_lengths(self.norm, self.samples.random.shape[1])
        if self.support is None:
            return self.radius / prices
        if self.support.box is not None:
            # Only a move towards a closed side shows in the samples' rows.
            (lower, upper), (low, high) = self.support.box, self._ranges
            rooms = np.array([high - lower, upper - low])
            room = np.where(np.isfinite(rooms), rooms, 0).max(axis=0)
            return np.minimum(self.radius / prices, np.where(np.isfinite(rooms).any(axis=0), room, np.inf))
        return self.stride / prices
