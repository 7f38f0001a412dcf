"""Which statuses give an answer that is used, and which may replace a file."""

from dataclasses import replace
from pathlib import Path

import pytest

import drodsl
from drodsl.api.problem import Problem
from drodsl.estimators import DROClassifier
from drodsl.program.solver import Status
from support import two_classes


@pytest.fixture
def end_as(monkeypatch):
    """Makes every later solve keep its point and end with a status."""
    solve = Problem.solve

    def choose(status):
        monkeypatch.setattr(Problem, "solve", lambda *a, **k: replace(solve(*a, **k), status=status))

    return choose


def test_an_unfinished_solve_replaces_no_answer(run, end_as):
    line = "solve svm.dro --save fit.json --worst-case worst.csv -o result.json"
    assert run(line)[0] == 0
    good = {name: Path(name).read_text() for name in ("fit.json", "worst.csv")}
    end_as(Status.LIMIT)
    code, shown, _ = run(line + " --set eps=0.001")
    assert code == 1 and all(f"{name} was not replaced" in shown for name in good)
    assert run("tune svm.dro --grid eps=0.001 --folds 2 --jobs 1 --save fit.json")[0] == 1
    with pytest.raises(drodsl.DroError, match="did not finish"):
        drodsl.load("svm.dro").compile().solve().save("fit.json")
    assert good == {name: Path(name).read_text() for name in good}
    assert '"limit"' in Path("result.json").read_text()


def test_an_unfinished_fit_under_a_new_name_says_what_it_is(run, end_as):
    end_as(Status.LIMIT)
    assert run("solve svm.dro --save new.json")[0] == 1
    assert "did not finish" in run("predict new.json data/iris_sepals.csv")[2]
    assert "did not finish" in run("evaluate new.json data/iris_sepals.csv")[1]


@pytest.mark.filterwarnings("error")
def test_a_feasible_answer_is_used_like_an_optimum(run, end_as):
    end_as(Status.FEASIBLE)
    for line in ("solve svm.dro", "tune svm.dro --grid eps=0.001,0.01 --folds 2 --jobs 1"):
        Path("fit.json").write_text("older")
        assert run(line + " --save fit.json")[0] == 0
        assert drodsl.load_fit("fit.json").status == "feasible"
        assert run("predict fit.json data/iris_sepals.csv")[2] == ""
    assert DROClassifier().fit(*two_classes()).score(*two_classes()) > 0.7
