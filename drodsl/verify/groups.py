"""Bounds on the pieces of a loss as samples move, for a few samples of one class at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.expressions import Uses
from drodsl.verify.branches import Branching, Differentiator
from drodsl.verify.case import Case, rows_at_once
from drodsl.verify.norms import dual_norm
from drodsl.verify.supports import Face, Shadow


@dataclass(frozen=True, eq=False)
class PieceWitness:
    """Multipliers to try for a piece with this slope: one row for the whole class, or one for each sample."""

    own_label: int
    slope: Floats
    support: Floats | None
    split: Floats | None

    def of(self, part: slice) -> PieceWitness:
        def cut(rows: Floats) -> Floats:
            return rows if len(rows) == 1 else rows[part]

        support, split = (None if rows is None else cut(rows) for rows in (self.support, self.split))
        return replace(self, slope=cut(self.slope), support=support, split=split)


@dataclass(frozen=True)
class Witness:
    """A wrong one only makes the bound looser."""

    price: float = 0.0
    uses_support: bool = False
    pieces: tuple[PieceWitness, ...] = ()


@dataclass(frozen=True, eq=False)
class Bound:
    """A piece is at most level + steepness * (the length of the move)."""

    level: Floats
    steepness: Floats


@dataclass(frozen=True, eq=False)
class Group:
    case: Case
    hints: list[PieceWitness]
    faces: list[Face]
    label: int
    rows: Ints

    @property
    def weights(self) -> Floats:
        return self.case.samples.weights[self.rows]

    @property
    def points(self) -> Matrix:
        first, stop, random = self.rows[0], self.rows[-1] + 1, self.case.samples.random
        # A copy is not kept, so that only one group's is held at a time.
        return random[first:stop] if stop - first == self.rows.size else random[self.rows]

    @cached_property
    def shadow(self) -> Shadow:
        return Shadow(self.faces, self.points)

    def losses(self, far: bool = False, flips: bool = True) -> Iterator[tuple[float, Branching]]:
        """Yields the transport cost and the loss at each label that the adversary can afford."""
        samples = self.case.samples
        points = np.zeros((1, samples.random.shape[1])) if far else self.points
        for label in (flips and labels_in_reach(self.case)) or [self.label]:
            evaluate = self.case.at(Outcomes(points, samples.given[self.rows], np.array([label])))
            transport_cost = 0.0 if label == self.label else self.case.ball.label_cost
            yield transport_cost, Differentiator(evaluate, far)(self.case.loss)

    def bounds(self, value: Floats, slope: Floats) -> list[Bound]:
        """Bounds on one piece, each valid alone. The first makes no use of the support."""
        norm = self.case.ball.norm
        found = [Bound(value, dual_norm(norm, slope))]
        distances = [np.abs(hint.slope.T - slope).max(initial=0) for hint in self.hints]
        near = 2 * min(distances, default=0) + CLEAR_OF_ROUND_OFF * np.abs(slope).max(initial=0)
        for hint, distance in zip(self.hints, distances, strict=True):
            if distance <= near:
                rest, weighted_slack = (
                    (slope, 0) if hint.support is None else self.shadow(slope, hint.support.T)
                )
                split = None if hint.split is None else hint.split.T * _ratio(slope, hint.slope.T)
                found.append(Bound(value + weighted_slack, dual_norm(norm, rest, split)))
        return found


def _ratio(slope: Floats, like: Floats) -> Floats:
    """The multiple of each column of `like` that comes nearest to the slope."""
    along, square = np.broadcast_arrays((slope * like).sum(axis=0), (like * like).sum(axis=0))
    result: Floats = np.divide(along, square, out=np.ones(along.shape), where=square > 0)
    return result


def groups_of(case: Case, witness: Witness, faces: list[Face], slopes_only: bool) -> list[Group]:
    """Splits the samples by class and into chunks. With `slopes_only`, a class of one slope stays whole."""
    samples, labels = case.samples, np.zeros(case.samples.count, dtype=np.intp)
    if samples.label is not None and Uses.LABEL in case.loss.uses:
        labels = samples.label.codes
    step = samples.count if slopes_only and Uses.GIVEN not in case.loss.uses else rows_at_once(samples)
    groups = []
    for label in np.flatnonzero(np.bincount(labels, samples.weights)).tolist():
        rows = np.flatnonzero((labels == label) & (samples.weights > 0))
        hints = [piece for piece in witness.pieces if piece.own_label == label]
        for part in (slice(start, start + step) for start in range(0, rows.size, step)):
            groups.append(Group(case, [hint.of(part) for hint in hints], faces, label, rows[part]))
    return groups


def labels_in_reach(case: Case) -> range:
    """All the labels, or none if the adversary cannot change one or gains nothing by it."""
    label, cost = case.samples.label, case.ball.label_cost
    is_affordable = cost <= case.ball.radius if case.ball.order == math.inf else cost < math.inf
    return range(len(label.names) if label and is_affordable and Uses.LABEL in case.loss.uses else 0)


def largest(arrays: list[Floats]) -> Floats:
    return reduce(np.maximum, arrays)


def least_steepness(piece: list[Bound]) -> Floats:
    return reduce(np.minimum, [bound.steepness for bound in piece])


def top(pieces: list[list[Bound]], gain: Callable[[Floats], Floats]) -> Floats:
    """The highest piece, given what the adversary makes of a steepness."""
    return largest([reduce(np.minimum, [b.level + gain(b.steepness) for b in piece]) for piece in pieces])
