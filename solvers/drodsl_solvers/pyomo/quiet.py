"""Pyomo's solver interfaces change the state of the process, so they run one at a time, and quietly."""

import logging
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from pyomo.common import tee
from pyomo.common.enums import CaptureOutputMode

_TURN = threading.RLock()


class _OtherThreadsOnly:
    """A stream that drops what the thread that made it writes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        is_muted = threading.get_ident() == self._muted or self._stream is None
        return len(text) if is_muted else int(self._stream.write(text))

    def flush(self) -> None:
        if self._stream is not None:
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quietly(seconds: float = math.inf) -> Iterator[None]:
    """Discards Pyomo's log and what this thread prints. Raises TimeoutError if its turn comes too late.

    Pyomo's own capture is switched off. It would take every thread's output, into a pipe that a Python
    thread empties. SCIP keeps that thread from running, and so would hang for good once the pipe was full.
    """
    if not _TURN.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
        raise TimeoutError
    with ExitStack() as stack:
        stack.callback(_TURN.release)
        logger = logging.getLogger("pyomo")
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, tee, "OVERRIDE_CAPTURE_OUTPUT", tee.OVERRIDE_CAPTURE_OUTPUT)
        logger.setLevel(logging.CRITICAL + 1)
        tee.OVERRIDE_CAPTURE_OUTPUT = CaptureOutputMode.DISABLE
        streams: list[Any] = [_OtherThreadsOnly(sys.stdout), _OtherThreadsOnly(sys.stderr)]
        stack.enter_context(redirect_stdout(streams[0]))
        stack.enter_context(redirect_stderr(streams[1]))
        # Libraries print a few lines past Python, to descriptors that all threads share.
        if threading.active_count() == 1:
            for descriptor, stream in enumerate(streams, 1):
                stream.flush()
                stack.enter_context(tee.redirect_fd(descriptor, synchronize=False))
        yield
