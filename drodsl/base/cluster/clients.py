"""Finds or starts the Dask cluster that the user means."""

import logging
import shutil
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drodsl.base.diagnostics import error
from drodsl.base.entry_points import require_extra
from drodsl.base.phrases import shown

WORKER_SECONDS = 30.0  # that a cluster may be without any worker, while it starts or restarts one
_CONNECT_SECONDS = 5
_SILENT = 100  # above every level of logging


def connect(cluster: object, stack: ExitStack) -> Any:
    """A client for an address or for "local", which the stack closes. None stands for the current client."""
    require_extra("distributed", "dask", "a cluster needs Dask")
    from distributed import Client, get_client
    from distributed.comm import get_address_host

    if callable(cluster):  # so that no cluster starts for a model that is refused
        cluster = cluster()
    if isinstance(cluster, Client):
        return cluster
    if cluster is None:
        try:
            return get_client()
        except ValueError:
            help = "start one first, as with `client = distributed.Client()`"
            raise error(
                "cluster", "a Dask dataframe needs a Dask client, and there is none", help=help
            ) from None
    if cluster == "local":
        cluster = _local(stack)
    try:
        if isinstance(cluster, str):
            get_address_host(cluster)  # a client that fails on the form of an address cannot be closed
        return stack.enter_context(Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError, RuntimeError) as cause:
        help = "give a running scheduler's address, as in tcp://HOST:8786, or `local`"
        raise error(
            "cluster", f"cannot reach a Dask scheduler at {shown(cluster)}: {cause}", help=help
        ) from None


def _local(stack: ExitStack) -> Any:
    """A process for each core, which only this machine can reach."""
    from distributed import LocalCluster

    with ignoring_ctrl_c():
        cluster = LocalCluster(
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=_SILENT,
        )
    # A worker that takes long to delete its files is killed before it is done.
    for worker in cluster.scheduler.workers.values():
        stack.callback(shutil.rmtree, worker.local_directory, ignore_errors=True)
    return stack.enter_context(cluster)


@contextmanager
def silence() -> Iterator[None]:
    """Dask logs each lost worker and connection. What matters of that reaches the user as an error."""
    earlier = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(distributed|dask)\b")
            yield
    finally:
        logging.disable(earlier)


@contextmanager
def ignoring_ctrl_c() -> Iterator[None]:
    """Processes that start within it do so for good. This one stops them, so they print no traceback."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT):
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield
