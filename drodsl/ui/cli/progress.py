"""Shows progress on the terminal while the compiler and the solvers work."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from drodsl.base.phrases import counted, printable

PATIENCE = 1.0  # seconds before progress is first shown
_REFRESH, _BAR_WIDTH = 0.2, 30


@contextmanager
def working(first: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that sets the status line. Whatever solvers print goes to standard error."""
    latest = [first]

    def tell(line: str) -> None:
        latest[0] = line

    with _output_diverted(), _status_line(lambda: latest[0]):
        yield tell


@contextmanager
def _output_diverted() -> Iterator[None]:
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # or C's buffer would reach the real output at exit
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _status_line(latest: Callable[[], str]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    # A stream of its own, since solver interfaces redirect standard error while they run.
    with open(os.dup(sys.stderr.fileno()), "w", errors="replace") as terminal:
        painter = threading.Thread(target=_paint, args=(terminal, latest, done), daemon=True)
        painter.start()
        try:
            yield
        finally:
            done.set()
            painter.join()


def _paint(terminal: TextIO, latest: Callable[[], str], done: threading.Event) -> None:
    started = time.monotonic()
    if done.wait(PATIENCE):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    live = Live(
        console=Console(file=terminal),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with suppress(OSError), live:
        while not done.is_set():
            line = f"{time.monotonic() - started:.0f} s  {printable(latest()).strip()}"
            live.update(Text(line, no_wrap=True, overflow="ellipsis"), refresh=True)
            done.wait(_REFRESH)


def bar(done: int, total: int) -> str:
    filled = _BAR_WIDTH * done // total
    return f"[{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] {done:,} of {counted(total, 'solve')}"
