"""Python's garbage collector traces the whole heap again and again while many lasting objects are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused(ages: bool = False) -> Iterator[None]:
    """With `ages` the new objects count as old. That spares tracing millions twice, but garbage waits too."""
    if not gc.isenabled():  # another thread may be about to enable it, and that must not be undone
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        if ages and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.enable()
