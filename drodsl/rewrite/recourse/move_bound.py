"""The most that a move m within the support adds to a . m - n |m|, for many slopes a and prices n at once.

The slopes are the columns of a flat matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.compile.context import Place
from drodsl.compile.norms import SlopeBound, unit_lengths
from drodsl.compile.scope import FIRST_KINK
from drodsl.compile.supports import ConicSupport, in_dual_exponential
from drodsl.ir.atoms import norm_epigraph
from drodsl.ir.sets import Norm, Region
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.rewrite.recourse.stage import Sparse, applied

if TYPE_CHECKING:
    from drodsl.program.products import Point


class MoveBound:
    """g . (d - C x_i), with g in the support's dual cone and |a - C'g|_* <= n."""

    def __init__(
        self, place: Place, support: ConicSupport, norm: Norm, slopes: Affine, prices: Affine
    ) -> None:
        self._block, count = place.block, prices.size
        self._g, self.value = Affine.constant([]), Affine.constant(0)
        if support.slack.size:
            self._g = _in_dual_cone(support, place, count)
            terms = support.rates
            pull = sparse.csr_array(
                (-terms.value, (terms.feature - 1, terms.row)), (support.width, terms.size)
            )
            slopes -= _premultiplied(pull, self._g)
            first = support.weighted_slack(Affine.of_slots(self._g.slot[::count])).take(np.zeros(count))
            self.value = replace(first, slot=first.slot + first.row)
        self._bound, marks = SlopeBound(place, slopes), Affine.of_slots(FIRST_KINK + np.arange(slopes.size))
        if norm.factor is None or norm.factor.ndim == 1:
            image = marks * np.repeat(1 / unit_lengths(norm, support.width), count)
        else:
            image = self._bound.split = place.variables("slope_split", len(norm.factor) * count)
            self._bound.constrain(_premultiplied(sparse.csr_array(norm.factor.T), image) - marks, Cone.ZERO)
        norm_epigraph(self._bound, prices, image, norm.dual_order)

    def hints(self, point: Point) -> tuple[Floats, Floats | None]:
        """For each sample, g and the split of the dual norm."""
        split = self._bound.split
        return point(self._g, self._block), None if split is None else point(split, self._block)

    def displacement(self, multipliers: Sequence[Floats]) -> Floats:
        """For each sample, mass times move, in the layout of the slopes."""
        return self._bound.displacement(multipliers)


def _premultiplied(matrix: Sparse, columns: Affine) -> Affine:
    count = columns.size // matrix.shape[1]
    return applied(sparse.csr_array(sparse.kron(matrix, sparse.eye_array(count))), columns)


def _in_dual_cone(support: ConicSupport, place: Place, count: int) -> Affine:
    """That many columns of new variables."""
    g = place.variables("support_multiplier", support.slack.size * count)
    place, index = replace(place, name="support_dual_cone"), np.arange(g.size).reshape(-1, count)
    if (signed := support.rows_in(Region.NONNEGATIVE)).size:
        place.builder.bound("support_multiplier_sign", g.take(index[signed]), place.block)
    for region, rows, order in support.factors:
        if region is Region.BALL:
            norm_epigraph(place, g.take(index[rows[0]]), g.take(index[rows[1:]]), Norm("", order).dual_order)
        elif region is Region.EXPONENTIAL:
            in_dual_exponential(place, g.take(index[rows].T))
    return g
