import io
import json
from pathlib import Path

import pandas as pd
import pytest

import drodsl
from drodsl.base.phrases import number

DATA = "data/iris_sepals.csv"


def test_solve_evaluate_and_predict(run):
    flowers = pd.read_csv(DATA).replace({"setosa": "=1+1"})
    flowers.to_csv("own.csv", index=False)
    flowers[["sepal_width", "sepal_length"]].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";")
    solution = json.loads(run("solve svm.dro --data train=own.csv --save fit.json --json")[1])
    score = flowers[["sepal_length", "sepal_width"]] @ solution["variables"]["w"] + solution["variables"]["b"]

    code, out, _ = run("predict fit.json new.csv")
    rows = pd.read_csv(io.StringIO(out))
    assert code == 0 and rows["score"].tolist() == pytest.approx(score.tolist())
    assert rows["prediction"].tolist() == ["versicolor" if value > 0 else "'=1+1" for value in score]
    assert run("predict fit.json --data train=new.csv -o out.csv")[1] == ""
    assert Path("out.csv").read_text() == out
    assert json.loads(run("predict fit.json new.csv --json")[1])["columns"]["prediction"][0] == "=1+1"

    found = json.loads(run("evaluate fit.json own.csv --json")[1])
    assert found["scores"]["accuracy"] == pytest.approx(
        ((score > 0) == (flowers["species"] != "=1+1")).mean()
    )
    assert (found["promised"], found["holds"]) == (solution["objective"], True)
    assert "promise    kept" in run("evaluate fit.json own.csv")[1]

    for line, message in {
        "evaluate fit.json new.csv": "no column `species`",
        "predict fit.json": "either as DATA or",
        "predict fit.json new.csv -o new.csv": "cannot write",
        "predict fit.json --data test=new.csv": "no table `test`",
        "predict svm.dro new.csv": "not a saved fit",
        "tune svm.dro --grid epz=1": "did you mean `eps`",
        "tune svm.dro --save svm.dro": "cannot write",
        "tune svm.dro --option nonsense=1": "has no option",
    }.items():
        code, out, err = run(line)
        assert (code, out) == (2, "") and message in err, line


def test_tune_resumes_by_itself_and_writes_the_winner(run, monkeypatch):
    line = "tune svm.dro --grid eps=0.05,0.3 --grid kappa=0.5,inf --split holdout --score f1"
    with monkeypatch.context() as patch:

        def interrupting(done, _):
            if done == 2:
                raise KeyboardInterrupt

        patch.setattr("drodsl.ui.cli.commands.tune.bar", interrupting)
        assert run(line)[0] == 130
    code, out, _ = run(line + " --save fit.json --scores scores.csv -o tuning.json")
    fields = json.loads(Path("tuning.json").read_text())
    assert code == 0 and "2 solves came from the checkpoint" in out and "zero model" in out
    assert fields["best"]["params"] == {"eps": 0.05, "kappa": "inf"}
    assert drodsl.load_fit("fit.json").objective == fields["result"]["objective"]
    assert pd.read_csv("scores.csv")["status"].tolist() == ["optimal"] * 2 + ["zero"] + ["optimal"] * 2
    assert not list(Path("cache/drodsl").iterdir())


def test_python_prints_what_the_commands_do(run):
    model = drodsl.load("svm.dro")
    result = model.compile().solve()
    assert f"{number(result.objective)}\n" in str(result) and "w[sepal_length]" in str(result)
    result.save("fit.json")
    for line, found in {
        f"evaluate fit.json {DATA}": result.evaluate(DATA),
        "evaluate svm.dro --split holdout": model.evaluate(split="holdout"),
        "tune svm.dro --grid eps=0.05,0.1 --split holdout": model.tune({"eps": [0.05, 0.1]}, split="holdout"),
    }.items():
        assert run(line)[1] == f"{found}\n"


def test_without_a_winner_nothing_is_saved(run):
    code, out, _ = run("tune svm.dro --grid eps=0.3 --split holdout --save fit.json --json")
    assert (code, json.loads(out)["best"]) == (1, None) and not Path("fit.json").exists()


@pytest.mark.parametrize(("spread", "text"), [(512.3, "510"), (99.7, "100"), (0.0123, "0.012"), (-0.0, "0")])
def test_a_spread_of_two_digits_is_written_without_an_exponent(spread, text):
    assert number(spread, 2) == text
