"""Keeps the worst case's atoms in the support."""

from dataclasses import dataclass

import numpy as np

from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.tolerances import FAINT, GAP, TINY
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.supports import ConicSupport
from drodsl.ir.sets import Region
from drodsl.verify.supports import sample_steps

UNLIMITED = 1e15  # room, in moves
_SLIP = FAINT / GAP  # of what the verifier forgives: how far round-off may put an atom beyond a face
_PROJECTIONS = 30


def rooms(ball: Ball, group: SampleGroup, direction: Floats) -> Floats:
    """How often each sample could take the move: by coordinate where those are priced apart, else as a whole.

    Only at order 1 does it cost nothing extra to spread a move unevenly.
    """
    region = ball.region
    if region is None or ball.order != 1:
        return np.ones((group.rows.size, 1))
    return Rooms.of(ball)(dense(group.random), direction)


@dataclass(frozen=True, eq=False)
class Rooms:
    region: ConicSupport
    tolerance: Floats | None  # None where the room is by coordinate

    @staticmethod
    def of(ball: Ball) -> "Rooms":
        assert ball.region is not None
        by_coordinate = ball.order == 1 and ball.region.box is not None and ball.norm.is_separable
        return Rooms(ball.region, None if by_coordinate else _tolerance(ball, ball.region))

    def __call__(self, points: Floats, direction: Floats) -> Floats:
        if self.tolerance is not None:
            return np.clip(self.region.room(points, direction, self.tolerance)[:, None], 0, UNLIMITED)
        assert self.region.box is not None
        gaps = np.where(direction > 0, self.region.box[1], self.region.box[0]) - points
        return np.clip(np.divide(gaps, direction, out=np.ones_like(gaps), where=direction != 0), 0, UNLIMITED)


def kept_inside(ball: Ball, sources: Ints, moves: Floats) -> Floats:
    region = ball.region
    if region is None:
        return moves
    moved = np.flatnonzero(moves.any(axis=1))
    points, result = dense(ball.samples.random[sources[moved]]), moves.copy()
    if region.box is not None:
        lower, upper = region.box
        result[moved] = np.clip(moves[moved], np.minimum(lower - points, 0), np.maximum(upper - points, 0))
    elif moved.size:
        steps = _onto_faces(region, points, moves[moved])
        result[moved] = steps * np.minimum(region.room(points, steps, _tolerance(ball, region)), 1)[:, None]
    return result


def _tolerance(ball: Ball, region: ConicSupport) -> Floats:
    terms, steps = region.rates, _SLIP * sample_steps(ball.samples.random)
    return np.bincount(terms.row, np.abs(terms.value) * steps[terms.feature - 1], terms.size).astype(float)


def _onto_faces(region: ConicSupport, points: Floats, moves: Floats) -> Floats:
    """A move along a face that points slightly outwards would otherwise have no room at all."""
    linear = region.rows_in(Region.NONNEGATIVE, Region.ZERO)
    if not linear.size:
        return moves
    is_equation = np.isin(linear, region.rows_in(Region.ZERO))
    normals = region.normals(linear)
    squares = np.maximum((normals**2).sum(axis=1), TINY)
    spare = np.where(is_equation, 0, np.maximum(region.offset[linear] + points @ normals.T, 0))
    everyone = np.arange(len(moves))
    for _ in range(_PROJECTIONS):
        slack = spare + moves @ normals.T
        miss = np.where(is_equation, slack, np.minimum(slack, 0)) / squares
        worst = np.argmax(miss**2 * squares, axis=1)
        moves = moves - miss[everyone, worst, None] * normals[worst]
    return moves
