import json
import os
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest

from drodsl.api.problem import Problem
from drodsl.base.resources import bundled
from drodsl.ui.crosscheck import comparison

IRIS = 0.702371134
INFEASIBLE = "var q\nminimize q\nsubject to { low: q >= 2; high: q <= 1 }"


def test_help_and_version(run):
    assert {"check", "compile", "crosscheck", "examples", "solve", "solvers"} <= set(
        run("--help").out.split()
    )
    assert run("").out == run("--help").out
    assert run("--version").out == f"drodsl {version('drodsl')}\n"


def test_a_solution_for_people(run):
    done = run("compile svm.dro --solver highs")
    assert (done.code, done.err) == (0, "")
    assert done.lines[:2] == ["status optimal", "objective 0.702371"]
    assert "classes y is -1 for setosa and +1 for versicolor" in done.lines
    assert "solver highs" in done.lines
    for start in ("w[sepal_length] 1.13", "w[sepal_width] -1.44", "worst case flips", "radius price 4.76"):
        assert any(line.startswith(start) for line in done.lines)


def test_compile_alone_describes_the_program(run):
    reduced, generic = run("compile svm.dro --json").json, run("compile svm.dro --json --generic").json
    assert reduced["class"] == "conic program (second-order)"
    assert reduced["reductions"] and not generic["reductions"]
    assert reduced["size"]["constraints"] < generic["size"]["constraints"]
    assert "reductions none" in run("compile svm.dro --generic").lines


def test_json_and_both_files(run, folder):
    done = run("solve svm.dro --json -o out.json --worst-case worst.csv")
    assert done.code == 0
    assert done.json == json.loads((folder / "out.json").read_text())
    assert done.json["objective"] == pytest.approx(IRIS)
    atoms, (w, b) = pd.read_csv("worst.csv"), done.json["variables"].values()
    assert list(atoms) == ["source", "weight", "sepal_length", "sepal_width", "species"]
    margins = atoms.species.map({"setosa": -1, "versicolor": 1}) * (atoms.iloc[:, 2:4] @ w + b)
    assert atoms.weight @ (1 - margins).clip(lower=0) == pytest.approx(IRIS, rel=1e-5)
    assert done.json["worst_case"]["atoms"] == len(atoms)


def test_what_a_solver_prints_stays_out_of_the_json(run, monkeypatch):
    solve = Problem.solve

    def noisy(*arguments, **named):
        print("from Python")
        os.write(1, b"from C")
        return solve(*arguments, **named)

    monkeypatch.setattr(Problem, "solve", noisy)
    done = run("solve svm.dro --json")
    assert done.json["status"] == "optimal"
    assert "from Python" in done.err and "from C" in done.err


def test_overrides_are_relative_to_the_working_directory(run, folder, monkeypatch):
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere" / "a=b.csv").write_text("sepal_length,sepal_width,species\n-1,0,p\n1,0,q\n")
    monkeypatch.chdir(folder / "elsewhere")
    done = run("solve ../svm.dro --data train=a=b.csv --set kappa=inf --set 'eps = 1 / 4' --json")
    assert done.json["objective"] == pytest.approx(0.25)  # w = 1 has no loss, and pays eps


def test_no_solution_is_exit_1(run):
    done = run("solve m.dro --json", INFEASIBLE)
    assert (done.code, done.json["status"], done.json["objective"]) == (1, "infeasible", None)
    assert "objective" not in run("solve m.dro").out.split()


def test_a_time_limit_is_exit_1(run):
    done = run("solve svm.dro --solver highs --time-limit 1e-9 --json")
    assert (done.code, done.json["status"]) == (1, "limit")


def test_a_worst_case_that_is_not_written_is_mentioned(run, folder):
    model = (folder / "svm.dro").read_text() + "\nsubject to { b >= 1; b <= 0 }"
    done = run("solve m.dro --worst-case worst.csv", model)
    assert done.code == 1 and "worst.csv was not written" in done.out
    assert not (folder / "worst.csv").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solv svm.dro", "did you mean `solve`"),
        ("svm.dro", "drodsl solve svm.dro"),
        ("solve", "MODEL"),
        ("solve absent.dro", "cannot read absent.dro"),
        ("solve data", "cannot read data"),
        ("solve svm.dro --jsn", "--json"),
        ("solve svm.dro --set eps", "NAME=VALUE"),
        ("solve svm.dro --set eps=1 --set eps=2", "twice"),
        ("solve svm.dro --set esp=1", "eps"),
        ("check svm.dro --set eps=-1", "radius"),
        ("solve svm.dro --data trian=x.csv", "did you mean `train`"),
        ("solve svm.dro --data train=absent.csv --json", "absent.csv"),
        ("solve svm.dro --solver hihgs", "did you mean `highs`"),
        ("solve svm.dro --solver clarabel --option maxiter=5", "max_iter"),
        ("solve svm.dro --time-limit nan", "positive"),
        ("compile svm.dro --worst-case w.csv", "needs a solve"),
        ("examples svm.dro", "cannot write"),
    ],
)
def test_bad_arguments(run, line, words):
    done = run(line)
    assert (done.code, done.out) == (2, "")
    assert done.err.startswith("error[") and words in done.err


@pytest.mark.parametrize(
    "outputs",
    [
        "-o svm.dro",
        "-o other.dro",
        "-o link",
        "-o absent/out.json",
        "-o data",
        "--worst-case data/../data/iris_sepals.csv",
        "--data train=mine.csv --worst-case mine.csv",
        "--data train=mine.csv --worst-case data/iris_sepals.csv",
        "-o both --worst-case ./both",
    ],
)
def test_bad_outputs_are_refused_before_solving(run, folder, monkeypatch, outputs):
    (folder / "link").symlink_to("data/iris_sepals.csv")
    (folder / "mine.csv").write_text("u,species\n-1,p\n1,q\n")
    monkeypatch.delattr(Problem, "solve")
    done = run(f"solve svm.dro {outputs}")
    assert done.code == 2 and "cannot write" in done.err


def test_a_worst_case_needs_a_set(run):
    assert "no ambiguity set" in run("solve m.dro --worst-case w.csv", INFEASIBLE).err


@pytest.mark.parametrize(("raised", "code"), [(MemoryError, 2), (KeyboardInterrupt, 130)])
def test_a_solve_cut_short_leaves_the_old_output(run, folder, monkeypatch, raised, code):
    def cut_short(*_, **__):
        raise raised

    (folder / "out.json").write_text("old")
    monkeypatch.setattr(Problem, "solve", cut_short)
    assert run("solve svm.dro -o out.json").code == code
    assert (folder / "out.json").read_text() == "old"


def test_check_reads_no_data(run, folder):
    (folder / "data" / "iris_sepals.csv").unlink()
    assert run("check svm.dro").out == "svm.dro: ok\n"
    done = run("check m.dro", "var q\nminimize p")
    assert done.code == 2 and "m.dro:2:10" in done.err


def test_solvers(run):
    listed = {solver["name"]: solver for solver in run("solvers --json").json["solvers"]}
    assert listed["highs"]["integers"] and not listed["clarabel"]["integers"]
    assert any(line.startswith("clarabel yes no yes") for line in run("solvers").lines)


def test_examples_are_listed_and_copied_but_never_replaced(run, folder):
    assert set(run("examples --json").json["examples"]) == {p.name for p in bundled("models").glob("*.dro")}
    assert run("examples a/b").code == 0
    assert run("solve a/b/svm_iris.dro --json").json["objective"] == pytest.approx(IRIS)
    (folder / "a/b/svm_iris.dro").write_text("mine")
    (folder / "a/b/data/iris_sepals.csv").unlink()
    assert run("examples a/b --json").json == {
        "copied": ["a/b/data/iris_sepals.csv"],
        "kept": ["a/b/svm_iris.dro"],
    }
    assert (folder / "a/b/svm_iris.dro").read_text() == "mine"


def test_crosscheck_agrees(run):
    done = run("crosscheck svm.dro --json")
    assert (done.code, done.json["verdict"], done.json["closed_form"]) == (0, "agree", "SVM")
    assert [each["objective"] for each in done.json["runs"]] == pytest.approx([IRIS] * 3)


def test_crosscheck_without_a_closed_form(run):
    done = run("crosscheck m.dro", INFEASIBLE)
    assert done.code == 0 and "no closed form" in done.out
    assert run("crosscheck m.dro", "report two = 1 + 1").code == 2


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (("optimal", IRIS * 1.00001), "differ"),
        (("infeasible", None), "differ"),
        (("failed", None), "undecided"),
    ],
)
def test_crosscheck_fails_with_the_closed_form(run, monkeypatch, answer, verdict):
    monkeypatch.setattr(comparison, "optimum", lambda *_: answer)
    done = run("crosscheck svm.dro --json")
    assert (done.code, done.json["verdict"]) == (1, verdict)


def test_crosscheck_catches_a_wrong_reduction_at_any_scale(run, monkeypatch):
    solve = Problem.solve

    def wrong(problem, *arguments, **named):
        result = solve(problem, *arguments, **named)
        return (
            result if problem.compiled.mode.generic else replace(result, objective=result.objective * 1.001)
        )

    monkeypatch.setattr(Problem, "solve", wrong)
    done = run("crosscheck m.dro", "var q >= 1e-9\nminimize q")
    assert done.code == 1 and "DIFFER" in done.out


def test_compare(run, folder):
    (folder / "d.csv").write_text("demand\n3\n5\n13\n")
    model = """param most = 99
data t = "missing.csv"
random demand = t[demand]
var order
support X { 0 <= demand <= most }
minimize order
subject to { enough: worst(X) (demand - order) <= 0 }"""
    line = "compare m.dro --data t=d.csv --set most=20 --solver highs --time-limit 500"
    done = run(f"{line} -o out.json", model)
    assert done.code == 0
    assert {"as written 20 20", "on the samples 13 13 *", "order 20 13 7"} <= set(done.lines)
    assert "* in the worst case, the plan made on the samples breaks `enough` by 7" in done.lines
    found = run(f"{line} --json").json
    assert found["price_of_robustness"] == pytest.approx(7)
    assert found["plans"]["at the mean"]["standings"]["on the samples"]["holds"] is False
    assert (folder / "out.json").exists()
