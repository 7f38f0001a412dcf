"""Other processes and a Dask cluster give the serial run's scores."""

import os
import signal
import socket

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_info

import drodsl
from drodsl.api.tuning import workers
from drodsl.program.solver import Settings
from drodsl_solvers.block.options import read_options
from support import LOOPBACK

MODEL = """param eps = 0
data d = "d.csv"
random z = d[z]
var q
ambiguity P = wasserstein(radius = eps)
minimize worst(P) E[abs(z - q)]
"""


def scores(**how):
    data = pd.DataFrame({"z": np.arange(15.0) ** 2})
    tuning = drodsl.loads(MODEL).tune({"eps": [0, 1, 2, 3]}, data, folds=3, refit=False, **how)
    return tuning.scores.drop(columns="seconds")


@pytest.fixture(scope="module")
def serial():
    return scores(jobs=1)


def test_processes_share_the_cores(serial, solved):
    class Probe:
        def run(self, _):
            yield max(pool["num_threads"] for pool in threadpool_info()), read_options(Settings()).threads

    try:
        pd.testing.assert_frame_equal(scores(jobs=2), serial)
        assert not solved
        for blas, block in workers.locally(Probe(), [((0, 0),), ((0, 1),)], 2):
            assert blas == 1 and block <= max(os.cpu_count() // 2, 1)
    finally:
        get_reusable_executor(reuse=True).shutdown()


@pytest.mark.skipif(os.name != "posix", reason="a process inherits the signals that are ignored")
def test_ctrl_c_reaches_this_process_and_not_its_workers():
    class Probe:
        def run(self, _):
            yield signal.getsignal(signal.SIGINT)

    get_reusable_executor(reuse=True).shutdown()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for theirs in workers.locally(Probe(), [((0, 0),), ((0, 1),)], 2):
            assert (theirs, signal.getsignal(signal.SIGINT)) == (signal.SIG_IGN, signal.default_int_handler)
    finally:
        signal.signal(signal.SIGINT, handler)
        get_reusable_executor(reuse=True).shutdown()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cluster_survives_a_killed_worker(serial, solved, monkeypatch):
    sendings, scatter = [], Client.scatter
    monkeypatch.setattr(Client, "scatter", lambda *a, **k: sendings.append(1) or scatter(*a, **k))
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        victim = cluster.workers[0].pid

        def kill(done, _):
            if done == 1:
                os.kill(victim, signal.SIGKILL)

        found = scores(cluster=cluster.scheduler_address, progress=kill)
        assert cluster.workers[0].pid != victim
    pd.testing.assert_frame_equal(found, serial)
    assert sendings == [1] and not solved


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adaptive_cluster_of_threads_starts_from_nothing_and_leaves_no_trace(serial, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with LocalCluster(n_workers=0, processes=False, protocol="tcp://", **LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        with Client(cluster, set_as_default=False) as client:
            pd.testing.assert_frame_equal(scores(cluster=client), serial)
    assert os.environ["OMP_NUM_THREADS"] == "2"


def test_an_address_without_a_scheduler(monkeypatch):
    class Impatient(Client):
        def __init__(self, address, **how):
            super().__init__(address, **how | {"timeout": 0.2})

    monkeypatch.setattr("distributed.Client", Impatient)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(drodsl.DroError, match="cannot reach a Dask scheduler"):
            scores(cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
