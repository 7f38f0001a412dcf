"""Rows that bound a slope in the dual of the transport norm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.provenance import raised
from drodsl.compile.kinks import FIRST_KINK
from drodsl.ir.atoms import NORM, norm_epigraph
from drodsl.ir.sets import Norm
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone


def length(norm: Norm, moves: Floats) -> Floats:
    """The norm of each row."""
    if norm.factor is not None:
        moves = moves * norm.factor if norm.factor.ndim == 1 else moves @ norm.factor.T
    return NORM.value(moves.T, norm.order)


def unit_lengths(norm: Norm, width: int) -> Floats:
    """The price of moving each coordinate by 1."""
    if norm.factor is None:
        return np.ones(width)
    return norm.factor if norm.factor.ndim == 1 else NORM.value(norm.factor, norm.order)


@dataclass(eq=False)
class SlopeBound:
    """|slope|_* <= limit. It notes how the slope enters its rows, whose multipliers are then a move.

    The dual of u -> |A u| is v -> min {|h|_* : A' h = v}.
    """

    place: Place
    slope: Affine
    split: Affine | None = None  # the variables h, unless A' is inverted instead
    _traces: list[tuple[int, Affine]] = field(default_factory=list)

    def impose(self, norm: Norm, limit: Affine, coordinates: Ints) -> SlopeBound:
        """The slope must be zero outside `coordinates`. With several limits, it has a column for each."""
        marks = Affine.of_slots(FIRST_KINK + np.arange(self.slope.size))
        index = np.arange(marks.size).reshape(-1, limit.size)
        if norm.factor is None or norm.factor.ndim == 1:
            weights = Affine.constant(1 / unit_lengths(norm, len(index)), raised(norm.provenance, -1))
            weights = weights.take(np.arange(marks.size) // limit.size)
            image = replace(weights, slot=FIRST_KINK + weights.row).take(index[coordinates])
        elif norm.factor.shape[0] == norm.factor.shape[1] and limit.size == 1:
            image = marks.premultiplied(np.linalg.inv(norm.factor.T).astype(float))
        else:
            image = self.split = self.place.variables("slope_split", len(norm.factor) * limit.size)
            rows, columns = np.nonzero(norm.factor)
            terms = image.take(rows[:, None] * limit.size + index[0]) * norm.factor[rows, columns].repeat(
                limit.size
            )
            self.constrain(terms.scatter(index[columns].ravel(), marks.size) - marks, Cone.ZERO)
        norm_epigraph(self, limit, image, norm.dual_order)
        return self

    def variables(self, name: str, size: int) -> Affine:
        return self.place.variables(name, size)

    def constrain(
        self, terms: Affine, cone: Cone = Cone.NONNEGATIVE, dimension: int = 1, exponent: float = 0.0
    ) -> None:
        marked = terms.slot >= FIRST_KINK
        trace = terms.where(marked)
        own, other = self.slope.terms_of(trace.slot - FIRST_KINK)
        filled = trace.where(own).times_terms(self.slope.where(other)).merged()
        family = self.place.constrain(terms.where(~marked) + filled, cone, dimension, exponent)
        self._traces.append((family, trace))

    def displacement(self, multipliers: Sequence[Floats]) -> Floats:
        """Mass times move, the Lagrangian's gradient in the slope: one row, or one for each sample."""
        from scipy import sparse

        total = np.zeros((1, self.slope.size))
        for family, trace in self._traces:
            entries = (trace.value, (trace.slot - FIRST_KINK, trace.row))
            gradient = sparse.csr_array(entries, (self.slope.size, trace.size))
            total = total - (gradient @ np.atleast_2d(multipliers[family]).T).T
        return total
