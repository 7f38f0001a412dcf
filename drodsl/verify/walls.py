"""The shortest ways up a slope for samples that a box confines."""

from __future__ import annotations

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense
from drodsl.base.tolerances import TIE, TINY
from drodsl.data.instance import Instance
from drodsl.ir.set_options import Wasserstein
from drodsl.ir.sets import Norm
from drodsl.verify.supports import box_of, faces_of


def walls_of(instance: Instance, ball: Wasserstein) -> tuple[Floats, Floats] | None:
    """The ends of the ball's support, if that is a box and the norm weighs each value on its own."""
    if ball.support is None or (ball.norm.factor is not None and ball.norm.factor.ndim > 1):
        return None
    return box_of(faces_of(instance, ball.support), instance.samples(ball.support.table).random.shape[1])


class Climb:
    """`slopes` has one row for all the points, or one for each. Lengths are in the norm's own units."""

    def __init__(self, norm: Norm, walls: tuple[Floats, Floats], points: Matrix, slopes: Floats) -> None:
        self._norm, self._shape = norm, points.shape
        self._used = used = np.flatnonzero(slopes.any(axis=0)) if slopes.any() else np.zeros(1, dtype=np.intp)
        at, weights = dense(points[:, used]), 1.0 if norm.factor is None else norm.factor[used]
        slopes = np.broadcast_to(slopes[:, used], at.shape)
        rooms = np.where(slopes > 0, walls[1][used] - at, np.where(slopes < 0, at - walls[0][used], 0))
        self._rates, self._rooms = np.abs(slopes) / weights, rooms.clip(0) * weights
        self._steps = np.sign(slopes) / weights
        self._gains = self._rates * self._rooms
        self.reach: Floats = self._gains.sum(axis=1)  # the most that each point can gain

    def gets_in(self, margins: Floats, round_off: Floats, is_strict: bool) -> Bools:
        """Whether each point can make its margin positive, or else 0. A tie at a wall is judged like any."""
        tops, tie = margins + self.reach, 4 * (round_off + TIE * np.nan_to_num(self.reach, posinf=0))
        return np.asarray(tops > tie if is_strict else tops >= -tie)

    def lengths(self, needs: Floats) -> Floats:
        """The lengths of the shortest moves that gain that much, or as much as they can."""
        return np.asarray(np.linalg.norm(self._sizes(needs), self._norm.order, axis=1))

    def moves(self, needs: Floats) -> Floats:
        moves = np.zeros(self._shape)
        moves[:, self._used] = self._sizes(needs) * self._steps
        return moves

    def _sizes(self, needs: Floats) -> Floats:
        """Under l1 the steepest value goes first. Otherwise all go together, and each stops at its wall."""
        rates, needs = self._rates, needs[:, None]
        if self._norm.order == 1:
            order = np.argsort(-rates, axis=1)
            before = np.take_along_axis(self._before(order), np.argsort(order, axis=1), axis=1)
            return np.asarray(np.clip(needs - before, 0, self._gains) / np.where(rates > 0, rates, 1))
        shares = rates / rates.max(axis=1, keepdims=True, initial=TINY)
        speeds = shares ** (self._norm.dual_order - 1) * (rates > 0)
        with np.errstate(all="ignore"):
            order = np.argsort(np.where(speeds > 0, self._rooms / speeds, 0), axis=1)
            # The gain is concave in the time, so the time is the latest at which any of its lines arrives.
            after = np.cumsum(np.take_along_axis(rates * speeds, order[:, ::-1], axis=1), axis=1)[:, ::-1]
            times = np.where(after > 0, (needs - self._before(order)) / after, 0)
        return np.asarray(np.minimum(self._rooms, speeds * times.max(axis=1, keepdims=True, initial=0)))

    def _before(self, order: Ints) -> Floats:
        """What the earlier values in that order gain at their walls."""
        gains = np.take_along_axis(self._gains, order, axis=1)
        return np.column_stack([np.zeros(len(gains)), np.cumsum(gains[:, :-1], axis=1)])
