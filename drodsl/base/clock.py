"""The time limit of the solve in progress, for the checks that need a solver of their own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_GRACE = 1.0  # seconds past the limit, so that the point that a solver has at the limit can still be checked
_DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def until(deadline: float | None) -> Iterator[None]:
    """By time.monotonic."""
    token = _DEADLINE.set(deadline)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def seconds_for_a_check() -> float | None:
    deadline = _DEADLINE.get()
    return None if deadline is None else max(deadline - time.monotonic(), 0) + _GRACE
