"""Tables on a real Dask cluster on this machine."""

import gc
import os
import pickle
import shlex
import shutil
import signal
import socket
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import drodsl
from drodsl.base import clock
from drodsl.base.clock import OutOfTimeError
from drodsl.base.cluster import clients, link
from drodsl.base.cluster.shelf import Shelf
from drodsl.base.diagnostics import error
from drodsl.estimators import DRONMF, DROClassifier
from drodsl.ui.cli import main
from support import LOOPBACK

ROWS = 3000
TEXT = """
data t = table("rows", fill = drop)
random x = t[a, b, c]
label y = t[y]
var w[len(x)]
var k
ambiguity P = wasserstein(radius = 0.013, label_cost = 1.7)
minimize worst(P) E[logloss(y * (w @ x + k))]
"""
MODEL = drodsl.loads(TEXT)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(7)
    values = random.normal(size=(ROWS, 3)) * [1, 2.3, 0.4] + np.linspace(0, 1, ROWS)[:, None]
    labels = np.where(values @ [1.1, -0.6, 0.9] > random.logistic(size=ROWS), "up", "down")
    return pd.DataFrame(values, columns=list("abc")).assign(y=labels, id=np.arange(ROWS))


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def files(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("rows")
    for k, (start, stop) in enumerate([(0, 2000), (2000, 2000), (2000, 2007), (2007, ROWS)]):
        frame[start:stop].to_parquet(f"rows/{k}.parquet", row_group_size=900)
    return tmp_path / "rows"


def column_sums(samples):
    return samples.parts.total(lambda part: part.weights @ part.random)


def pieces_on_disk(client):
    listings = client.run(lambda dask_worker: os.listdir(dask_worker.local_directory))
    return {name for names in listings.values() for name in names if name.startswith("drodsl")}


def test_a_shelf_keeps_shared_arrays_once(tmp_path):
    values = np.asfortranarray(np.random.default_rng(0).random((5000, 3)))
    Shelf(tmp_path).put("first", {"values": values, "none": np.empty((4, 0))})
    shelf = Shelf(tmp_path)
    first = shelf.get("first")["values"]
    shelf.put("second", (first[:, 1:], first[:7] * 2))
    shared, own = Shelf(tmp_path).get("second")
    assert (shared == values[:, 1:]).all() and (own == values[:7] * 2).all() and not shared.flags.writeable
    assert (tmp_path / "second").stat().st_size < 1000


def test_each_kind_of_source_gives_the_same_rows(client, frame, files):
    sources = [dd.from_pandas(frame, npartitions=count) for count in (3, 70)]
    read = [MODEL.read(each)["t"] for each in (*sources, dd.read_parquet(files))]
    read.append(MODEL.read(cluster=client.scheduler.address)["t"])
    for samples in read:
        np.testing.assert_allclose(column_sums(samples), frame[list("abc")].mean(), rtol=1e-12)
    assert read[0].place(2500) == "t, partition 2, row 500" and len(read[1].parts.map(id)) <= 3
    assert read[2].place(2500) == f"{files / '3.parquet'}, row 493"
    assert read[3].place(2500) == "rows/3.parquet, row 493"
    filtered = MODEL.read(dd.read_parquet(files, filters=[("id", "<", 2100)]))["t"]
    assert filtered.total_count == 2100


def test_files_last_as_long_as_their_parts(client, files):
    before = pieces_on_disk(client)
    samples = MODEL.read(cluster=client)["t"]
    assert pieces_on_disk(client) - before
    with pytest.raises(drodsl.DroError, match="stayed on the cluster"):
        column_sums(pickle.loads(pickle.dumps(samples)))
    del samples
    gc.collect()
    for _ in range(300):
        if pieces_on_disk(client) <= before:
            return
        time.sleep(0.1)
    pytest.fail("the files are still there")


def test_errors_and_the_time_limit_reach_the_caller(client, frame, files):
    parts = MODEL.read(cluster=client)["t"].parts

    def refuse(part):
        raise error("mine", f"from row {part.positions[0]}")

    with pytest.raises(drodsl.DroError, match=r"^error\[mine\]: from row 0$"):
        parts.derived(refuse).map(id)
    frame[2007:].replace(frame.b[2050], np.inf).to_parquet(files / "3.parquet")
    with pytest.raises(drodsl.DroError, match=r"rows/3.parquet, row 43, column `b`: `inf` is not finite"):
        MODEL.compile(cluster=client)

    def wait(_):
        while not (files / "go").exists():
            time.sleep(0.01)

    with clock.limit(0), pytest.raises(OutOfTimeError):
        parts.map(wait)
    (files / "go").touch()
    assert parts.total(lambda part: part.count) == ROWS


def test_a_solved_problem_pickles_without_its_rows(client, frame, files):
    problem = MODEL.compile(cluster=client)
    result = problem.solve(progress=lambda _: None)
    copied, copy = pickle.loads(pickle.dumps((problem, result)))
    assert copy.fit.predict(frame).equals(result.fit.predict(frame))
    with pytest.raises(drodsl.DroError, match="stayed on the cluster"):
        copied.solve()


def test_a_pass_that_runs_out_of_time_gives_a_status(client, files, monkeypatch):
    problem = MODEL.compile(cluster=client)
    monkeypatch.setattr(link, "_POLL_SECONDS", 0)
    monkeypatch.setattr(clock, "_GRACE", -1.0)
    problem.instance.tables["t"].parts.traffic.longest = 0
    assert problem.solve(time_limit=0.001).status == "limit"


def test_the_command_line(client, frame, files, capfd):
    def run(line):
        code = main([*shlex.split(line), "--cluster", client.scheduler.address])
        return code, *capfd.readouterr()

    (files.parent / "m.dro").write_text(TEXT)
    expected = MODEL.compile(frame).solve()
    assert run("solve m.dro --save fit.json")[::2] == (0, "")
    fit = drodsl.load_fit("fit.json")
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    assert f'"rows": {ROWS}' in run("evaluate fit.json 'rows/*.parquet' --json")[1]

    frame[:2000].assign(a=np.nan).to_parquet(files / "0.parquet")
    wanted = fit.predict(files, keep="id")
    code, text, notes = run("predict fit.json rows --keep id")
    assert text == wanted.to_csv(index=False) and "dropped 2,000 rows" in notes
    for output in ("out.csv", "out", "out"):
        assert run(f"predict fit.json rows --keep id -o {output}")[0] == 0
    assert (files.parent / "out.csv").read_text() == text == pd.read_parquet("out").to_csv(index=False)
    for output in ("rows", "rows/more", "."):
        code, _, message = run(f"predict fit.json rows -o {output}")
        assert code == 2 and "cannot write" in message


def test_a_killed_worker_changes_no_bit(client, files):
    """It dies in the middle of a pass, over values that were derived on it."""
    parts = MODEL.read(cluster=client)["t"].parts.derived(lambda part: np.exp(part.random))
    expected = parts.total(np.sum)

    def die_once(values):
        try:
            (files / "died").touch(exist_ok=False)
        except FileExistsError:
            return values.sum()
        return os.kill(os.getpid(), signal.SIGKILL)

    assert parts.total(die_once) == expected and parts.traffic.lost
    assert parts.total(np.sum) == expected


def test_rows_that_come_back_in_another_order_are_noticed(client, frame, files):
    parts = MODEL.read(cluster=client)["t"].parts
    frame[2007:][::-1].to_parquet(files / "3.parquet", row_group_size=900)
    client.run(lambda dask_worker: [*map(shutil.rmtree, Path(dask_worker.local_directory).glob("drodsl*"))])
    with pytest.raises(drodsl.DroError, match="its rows had changed"):
        parts.map(id)


def test_workers_that_retire_and_then_none(files, monkeypatch):
    how = {"n_workers": 2, "threads_per_worker": 2, "processes": False, "protocol": "tcp://"}
    with LocalCluster(**how, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as own:
        samples = MODEL.read(cluster=own)["t"]
        expected = column_sums(samples)
        own.retire_workers([cluster.workers[0].address])
        assert (column_sums(samples) == expected).all()
        own.sync(cluster.workers[1].close)
        monkeypatch.setattr(clients, "WORKER_SECONDS", 0)
        with pytest.raises(drodsl.DroError, match="has had no worker"):
            column_sums(samples)
    with pytest.raises(drodsl.DroError, match="is closed"):
        column_sums(samples)


def test_what_is_refused_before_any_work(frame, files, monkeypatch, capfd):
    lazy = dd.from_pandas(frame, npartitions=2)
    with pytest.raises(drodsl.DroError, match="needs its rows in one process"):
        MODEL.tune(data=lazy)
    for estimator in (DROClassifier(), DRONMF()):
        with pytest.raises(drodsl.DroError, match="needs its rows in one process"):
            estimator.fit(lazy[["a", "b"]], lazy.y)
    with pytest.raises(drodsl.DroError, match="not a dataframe"):
        MODEL.compile(lazy[["a", "b"]].values)
    with pytest.raises(drodsl.DroError, match="no table is either"):
        MODEL.compile(frame, cluster="local")
    with pytest.raises(drodsl.DroError, match=r"cannot read .*misspelt"):
        MODEL.compile(files.parent / "misspelt", cluster="local")
    (files.parent / "m.dro").write_text(TEXT)
    monkeypatch.setattr(clients, "_CONNECT_SECONDS", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no port"):
            assert main(["solve", "m.dro", "--cluster", address]) == 2
            assert capfd.readouterr().err.startswith("error[cluster]: cannot reach a Dask scheduler")
