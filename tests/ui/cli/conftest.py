import json
import shlex
import shutil
from dataclasses import dataclass

import pytest

from drodsl.base.resources import bundled
from drodsl.ui.cli import main


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def lines(self):
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, which holds `svm.dro` and its data."""
    (tmp_path / "data").mkdir()
    shutil.copy(bundled("models") / "svm_iris.dro", tmp_path / "svm.dro")
    shutil.copy(bundled("models") / "data" / "iris_sepals.csv", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder, capfd):
    def running(line, model=None):
        if model is not None:
            (folder / "m.dro").write_text(model, encoding="utf-8")
        return Run(main(shlex.split(line)), *capfd.readouterr())

    return running
