import shlex
import shutil

import pytest
from threadpoolctl import threadpool_limits

from drodsl.api.problem import Problem
from drodsl.base.resources import bundled
from drodsl.ui.cli import main


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def solved(monkeypatch):
    """The problems that have been solved in this process."""
    problems, solve = [], Problem.solve

    def counting(problem, *args, **keywords):
        problems.append(problem)
        return solve(problem, *args, **keywords)

    monkeypatch.setattr(Problem, "solve", counting)
    return problems


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In a folder that holds `svm.dro` and its data."""
    (tmp_path / "data").mkdir()
    shutil.copy(bundled("models") / "svm_iris.dro", tmp_path / "svm.dro")
    shutil.copy(bundled("models") / "data" / "iris_sepals.csv", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda line: (main(shlex.split(line)), *capfd.readouterr())
