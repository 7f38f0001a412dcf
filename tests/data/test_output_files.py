import csv
import os

import pandas as pd
import pytest

from drodsl.base.diagnostics import DroError
from drodsl.base.files import write_atomically, write_csv


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.txt"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(DroError, match=r"out\.txt: No space left"):
        write_atomically(path, b"new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/out.txt", "."])
def test_a_bad_path(tmp_path, name):
    with pytest.raises(DroError, match="cannot write"):
        write_atomically(tmp_path / name, "text")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_links_and_permissions_survive(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_atomically(link, "new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    "label", ["=1+1", "+x", "-", "@home", "'=quoted", "'tis", "a;=b", 'a,"b"', "-1+1", -1]
)
def test_text_stays_text_and_reads_back(load, tmp_path, label):
    path = tmp_path / "out.csv"
    write_csv(pd.DataFrame({"=u": [-0.1, 1 / 3], "kind": [label, "zz"]}), path)
    header, first, _ = csv.reader(path.read_text().splitlines())
    assert (header[0], first[0]) == ("'=u", "-0.1")
    assert first[1] == "-1" if label == -1 else first[1][0] not in "=+-@"
    samples = load(path, x="=u", y="kind")
    assert samples.label.names == (label, "zz")
    assert samples.random.tolist() == [[-0.1], [1 / 3]]
