"""Waiting for a Dask cluster, with a clear error for each way in which it can fail."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from typing import Any

from dask.delayed import delayed
from distributed import KilledWorker
from distributed.client import ClosedClientError

from drodsl.base.clock import OutOfTimeError
from drodsl.base.cluster import clients
from drodsl.base.diagnostics import Diagnostic, DroError, error

_POLL_SECONDS = 0.5


class Link:
    """Waits for a client's results, for as long as they can still come."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.threads: dict[str | None, int] = {}  # of each worker, when they were last counted

    def alive(self) -> dict[str | None, int]:
        self.threads = self.client.nthreads()
        return dict(self.threads)

    def result(self, future: Any, deadline: float = math.inf) -> Any:
        # Dask's own timeout would break off the transfer of a large result.
        fetching = asyncio.run_coroutine_threadsafe(_fetched(future), self.client.loop.asyncio_loop)
        manned = time.monotonic()
        try:
            while not wait([fetching], _POLL_SECONDS).done:
                if time.monotonic() > deadline:
                    raise OutOfTimeError(
                        Diagnostic("time-limit", "the time ran out in a pass over the table")
                    )
                if self.client.run_on_scheduler(_can_work):
                    manned = time.monotonic()
                elif time.monotonic() - manned > clients.WORKER_SECONDS:
                    raise _no_workers(are_paused=bool(self.alive()))
        finally:
            fetching.cancel()
        if isinstance(result := fetching.result(), DroError):
            raise result
        return result

    @contextmanager
    def explained(self) -> Iterator[None]:
        closed = error("cluster", "the Dask client that holds the table is closed, or has lost its scheduler")
        if self.client.status != "running":
            raise closed
        try:
            yield
        except KilledWorker:
            raise workers_die() from None
        except (CancelledError, ClosedClientError):
            raise closed from None
        except (OSError, ImportError) as cause:
            help = "check that its workers have this release of drodsl, and can read the files"
            raise error("cluster", f"the Dask cluster cannot do the work: {cause}", help=help) from None


async def _fetched(future: Any) -> Any:
    return await future


def _can_work(dask_scheduler: Any) -> bool:
    return bool(dask_scheduler.running) or any(each.executing for each in dask_scheduler.workers.values())


def _no_workers(are_paused: bool) -> DroError:
    if are_paused:
        message = "every worker of the Dask cluster has paused, since its memory is nearly full"
        return error("cluster", message, help="give the workers more memory")
    message = f"the Dask cluster has had no worker for {clients.WORKER_SECONDS:g} seconds"
    return error("cluster", message, help="start workers, and read the logs of any that died")


def workers_die() -> DroError:
    message = "each worker that took a part of the table died; it may need more memory"
    return error("cluster", message, help="give the workers more memory, or the table smaller partitions")


def lengths(client: Any, values: Sequence[object]) -> list[int]:
    """The lengths of Dask's delayed values."""
    link, counts = Link(client), delayed(list)([delayed(len)(each) for each in values])
    with link.explained():
        return list(link.result(client.compute(counts, optimize_graph=False)))
