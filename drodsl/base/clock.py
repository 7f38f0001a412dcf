"""The one deadline of the work in progress. Every solver call reads it, including those made on the side."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from drodsl.base.diagnostics import DroError

_GRACE = 1.0  # seconds past the limit, so that the point that a solver has at the limit can still be checked
_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTimeError(DroError):
    """A worst case, or a pass over a table, has no result because the time limit was reached."""


@contextmanager
def limit(seconds: float | None) -> Iterator[None]:
    """Sets the deadline that many seconds from now, unless an earlier one is in force."""
    token = _DEADLINE.set(min(_DEADLINE.get(), math.inf if seconds is None else time.monotonic() + seconds))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def seconds_left() -> float | None:
    """Returns None if there is no deadline."""
    deadline = _DEADLINE.get()
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0)


def seconds_for_a_check() -> float | None:
    left = seconds_left()
    return None if left is None else left + _GRACE
