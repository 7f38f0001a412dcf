"""The settings of a worker's process, which are ours only while one of our tasks runs in it."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from drodsl.base.threads import blas_threads

_TRIM, _PAD, _MAP = -1, -2, -3  # glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD
_VARIABLES = {_TRIM: "MALLOC_TRIM_THRESHOLD_", _PAD: "MALLOC_TOP_PAD_", _MAP: "MALLOC_MMAP_THRESHOLD_"}
_DEFAULT_BYTES = 2**17
_KEPT_BYTES = {_TRIM: 2**27, _PAD: 2**26, _MAP: 2**25}

_lock, _settings = threading.Lock(), ExitStack()
_busy: set[int] = set()


@contextmanager
def working() -> Iterator[None]:
    with _lock:
        if not _busy:
            _settings.enter_context(blas_threads(1))
            _settings.enter_context(_reusing_memory())
        _busy.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _busy.remove(threading.get_ident())
            if not _busy:
                _settings.close()


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask's nanny has glibc give back each freed array at once, and the page faults double a pass's time."""
    if not os.environ.get(_VARIABLES[_TRIM], "").isdigit() or (library := _glibc()) is None:
        yield
        return
    for setting, size in _KEPT_BYTES.items():
        library.mallopt(setting, size)
    try:
        yield
    finally:
        for setting, variable in _VARIABLES.items():
            library.mallopt(setting, int(os.environ.get(variable, _DEFAULT_BYTES)))
        library.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
