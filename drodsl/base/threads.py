"""BLAS's threads, which cost more than they save on small matrices."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be found
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _pools().limit(limits=count, user_api="blas")
    return limit
