"""Bounds on the pieces of a loss as samples move, for a few samples of one class at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.expressions import Uses
from drodsl.ir.rewrite import nodes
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


@frozen(eq=True)
class Witness:
    """A wrong one only makes the bound looser."""

    price: float = 0.0
    uses_support: bool = False
    pieces: tuple[PieceWitness, ...] = ()

    def for_any_rows(self) -> Witness:
        """The witness without the support, and without what belongs to single samples."""
        shared = (p for p in self.pieces if len(p.slope) == 1 and p.split is not None and len(p.split) == 1)
        return Witness(self.price, False, tuple(replace(piece, support=None) for piece in shared))


@frozen()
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
    def _index(self) -> slice | Ints:
        first, stop = int(self.rows[0]), int(self.rows[-1]) + 1
        return slice(first, stop) if stop - first == self.rows.size else self.rows

    @cached_property
    def weights(self) -> Floats:
        return self.case.samples.weights[self._index]

    @property
    def points(self) -> Matrix:
        return self.case.samples.random[
            self._index
        ]  # a copy is not kept, so only one group's is held at a time

    @cached_property
    def shadow(self) -> Shadow:
        return Shadow(self.faces, self.points)

    def losses(self, far: bool = False, flips: bool = True) -> Iterator[tuple[float, Branching]]:
        """Yields the transport cost and the loss at each label that the adversary can afford."""
        case, samples = self.case, self.case.samples
        if far:
            given = samples.given[self._index if slopes_vary(case.loss) else self.rows[:1]]
            outcomes = Outcomes(np.zeros((1, samples.random.shape[1])), given)
            known: dict[ex.Expr, Floats] = {}
        else:
            outcomes, known = case.rows(self._index)
        for label in (flips and labels_in_reach(case)) or [self.label]:
            evaluate = case.at(replace(outcomes, labels=np.array([label])), known)
            transport_cost = 0.0 if label == self.label else case.ball.label_cost
            yield transport_cost, Differentiator(evaluate, far, known)(case.loss)

    def bounds(self, value: Floats, slope: Floats) -> list[Bound]:
        """Bounds on one piece, each valid alone. The first makes no use of the support."""
        norm = self.case.ball.norm
        found = [Bound(value, dual_norm(norm, slope))]
        if not self.hints:
            return found
        distances = [np.abs(hint.slope.T - slope).max(initial=0) for hint in self.hints]
        near = 2 * min(distances) + CLEAR_OF_ROUND_OFF * np.abs(slope).max(initial=0)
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
    """Splits the samples by class, and into chunks where their slopes or their points take up memory."""
    samples, has_weight = case.samples, case.samples.weights > 0
    classes: Iterable[tuple[int, Bools]] = [(0, has_weight)]
    if (column := samples.label) is not None and Uses.LABEL in case.loss.uses:
        classes = ((label, column.codes == label) for label in range(len(column.names)))
    needs_points = not slopes_only and (faces or witness.pieces or not case.products)
    step = rows_at_once(samples) if needs_points or slopes_vary(case.loss) else samples.count
    groups = []
    for label, is_own in classes:
        rows = (is_own & has_weight).nonzero()[0]
        hints = [piece for piece in witness.pieces if piece.own_label == label]
        for part in (slice(start, start + step) for start in range(0, rows.size, step)):
            groups.append(Group(case, [hint.of(part) for hint in hints], faces, label, rows[part]))
    return groups


def slopes_vary(loss: ex.Expr) -> bool:
    """Whether given values multiply random ones, so that each sample has slopes of its own."""
    if Uses.GIVEN not in loss.uses:
        return False
    products = (node.args for node in nodes([loss]) if isinstance(node, ex.Multiply | ex.MatMul))
    return any(
        Uses.RANDOM in a.uses and Uses.GIVEN in b.uses for x, y in products for a, b in ((x, y), (y, x))
    )


def labels_in_reach(case: Case) -> range:
    """All the labels, or none if the adversary cannot change one or gains nothing by it."""
    label, cost = case.table.label, case.ball.label_cost
    is_affordable = cost <= case.ball.radius if case.ball.order == math.inf else cost < math.inf
    return range(len(label.names) if label and is_affordable and Uses.LABEL in case.loss.uses else 0)


def largest(arrays: list[Floats]) -> Floats:
    return reduce(np.maximum, arrays)


def least_steepness(piece: list[Bound]) -> Floats:
    return reduce(np.minimum, [bound.steepness for bound in piece])


def top(pieces: list[list[Bound]], gain: Callable[[Floats], Floats]) -> Floats:
    """The highest piece, given what the adversary makes of a steepness."""
    return largest([reduce(np.minimum, [b.level + gain(b.steepness) for b in piece]) for piece in pieces])
