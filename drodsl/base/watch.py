"""The clock and Ctrl-C, for solvers that run outside Python."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

NO_LIMIT = 1e6  # seconds; some solvers and timers overflow on much more
SHORTEST_LIMIT = 1e-3  # seconds; some solvers refuse a limit of 0, or take it for none


class Watch:
    """Started when a solve begins."""

    def __init__(self, time_limit: float | None, progress: Callable[[str], None] = lambda _: None) -> None:
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        self._progress = progress
        self._last_report = time.monotonic()
        self._pending: BaseException | None = None

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def within(self, seconds: float) -> "Watch":
        """A watch for a step that may take no more than that."""
        return Watch(min(seconds, self.remaining), self._progress)

    def is_due(self) -> bool:
        """Whether it is time for another line of progress."""
        due = time.monotonic() > self._last_report + 0.2
        if due:
            self._last_report = time.monotonic()
        return due

    def should_stop(self, progress: str | None = None) -> bool:
        """Whether a solver's callback should stop it. An exception waits for the end of `running`."""
        if progress is not None and self._pending is None:
            try:
                self._progress(progress)
            except BaseException as raised:
                self._pending = raised
        return self._pending is not None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within it Ctrl-C makes `should_stop` true, and is raised on leaving."""
        previous = signal.getsignal(signal.SIGINT)
        defers = callable(previous) and threading.current_thread() is threading.main_thread()
        if defers and callable(previous):
            signal.signal(signal.SIGINT, self._deferring(previous))
        try:
            yield
        finally:
            if defers:
                signal.signal(signal.SIGINT, previous)
            if self._pending is not None:
                raise self._pending

    def _deferring(self, handler: Callable[..., object]) -> Callable[..., None]:
        def deferred(*arguments: object) -> None:
            try:
                handler(*arguments)
            except BaseException as raised:
                self._pending = raised

        return deferred
