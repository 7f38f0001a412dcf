"""A box that follows the master's point. Without it, cutting planes jump from one far corner to another.

It only steers the rounds: they end at a point that the box does not hold.
"""

from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl_solvers.pyomo.problem import Columns

_NEAR, _FAR = 4.0, 2.0**20  # the first reach where nothing is known, and the largest
_SHARE = 0.04  # of a guessed value, and of a typical one, which add up to the first reach
_LONGER, _SHORTER = 2.0, 0.6


class MoveLimits:
    """Limits on the moves of the first `count` columns. The others are all but free."""

    def __init__(self, free: Columns, count: int, guess: Floats | None) -> None:
        self._free, self._heading = free, np.zeros(count)
        self._middle = np.clip(0.0 if guess is None else guess, free.lower[:count], free.upper[:count])
        self._reach = np.full(count, _NEAR)
        if guess is not None and guess.any():
            self._reach = _SHARE * (np.abs(guess) + np.median(np.abs(guess[guess != 0])))

    @property
    def columns(self) -> Columns:
        free, count = self._free, self._middle.size
        lower, upper = np.full(free.cost.size, -_FAR), free.upper.copy()
        lower[:count] = np.maximum(free.lower[:count], self._middle - self._reach)
        upper[:count] = np.minimum(free.upper[:count], self._middle + self._reach)
        return replace(free, lower=lower, upper=upper)

    def follow(self, point: Floats) -> bool:
        """Moves there, and says whether the box held the point.

        A variable that turns back gets less room, and one that is held up on its way gets more.
        """
        free, boxed, count = self._free, self.columns, self._middle.size
        is_held = (point <= boxed.lower) & (point > free.lower)
        is_held |= (point >= boxed.upper) & (point < free.upper)
        step = np.sign(point[:count] - self._middle)
        factors = np.where(step * self._heading < 0, _SHORTER, np.where(is_held[:count], _LONGER, 1))
        self._middle, self._reach = point[:count], np.minimum(self._reach * factors, _FAR)
        self._heading = np.where(step != 0, step, self._heading)
        return bool(is_held.any())

    def widen(self, factor: float) -> bool:
        """Says whether there was room left to give."""
        has_room = bool((self._reach < _FAR).any())
        self._reach = np.minimum(self._reach * factor, _FAR)
        return has_room
