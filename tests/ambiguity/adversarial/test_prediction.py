"""Predicting, evaluating and tuning with a predictor."""

import numpy as np
import pandas as pd
import pytest

import drodsl
from ambiguity.adversarial.relabelling import COSTS, solved, table, text
from drodsl.ui.cli import main

FRAME = table(60)
REFER = f'costs({COSTS.tolist()}, extra = "refer")'


def test_the_best_prediction_need_not_have_the_largest_potential():
    """Under squared loss the middle class is best where the outer two are equally likely."""
    frame = pd.DataFrame({"a": [0, 0, 0, 0, 1, 1], "b": 0, "y": [0, 2, 0, 2, 1, 1]})
    result = solved(text("costs([[0, 1, 4], [1, 0, 1], [4, 1, 0]])"), frame, r=0)
    found = result.predict(frame)
    assert result.objective == pytest.approx(4 / 6)
    assert found["score[1]"][0] < min(found["score[0]"][0], found["score[2]"][0]) - 0.1
    assert list(found["prediction"]) == [1] * 6


@pytest.mark.parametrize(
    ("loss", "costs"),
    [(REFER, COSTS), ("zero_one", 1 - np.eye(3)), ("ordinal", np.abs(np.arange(3)[:, None] - np.arange(3)))],
)
def test_free_potentials_give_the_bayes_prediction(loss, costs):
    """Each cell has an indicator of its own, so the potentials are unrestricted."""
    chances = np.random.default_rng(1).dirichlet([0.6] * 3, 12)
    cells, labels = np.divmod(np.arange(chances.size), 3)
    frame = pd.DataFrame(np.eye(12)[cells]).add_prefix("c").assign(y=labels, p=chances.ravel())
    model = text(loss, more="weight p = t[p]").replace("t[a, b]", "t[except y, p]")
    result, risks = solved(model, frame, r=0), chances @ costs.T
    assert result.objective == pytest.approx(risks.min(axis=1).mean(), rel=1e-6)
    expected = [[0, 1, 2, "refer"][best] for best in risks.argmin(axis=1)]
    assert list(result.predict(frame)["prediction"][::3]) == expected and len(set(expected)) == len(costs)


def test_a_saved_result_predicts_and_evaluates_alike(tmp_path):
    result, new = solved(text(REFER), FRAME), table(90, seed=5)
    result.save(tmp_path / "fit.json")
    fit = drodsl.load_fit(tmp_path / "fit.json")
    found, evaluation = fit.predict(new[["b", "a"]]), fit.evaluate(new)
    pd.testing.assert_frame_equal(found, result.predict(new))
    rows = [3 if name == "refer" else name for name in found["prediction"]]
    assert 3 in rows and evaluation.scores["cost"] == pytest.approx(COSTS[rows, new["y"]].mean())
    assert evaluation.scores["accuracy"] == pytest.approx(np.mean(rows == new["y"]))
    losses = found.filter(like="chance").to_numpy() @ COSTS
    assert evaluation.objective == pytest.approx(losses[new.index, new["y"]].mean())


@pytest.mark.parametrize("score", ["objective", "cost"])
def test_tuning_avoids_a_radius_that_hides_the_features(score):
    tuning = drodsl.loads(text(REFER)).tune({"r": [50, 0.05]}, FRAME, folds=2, score=score, jobs=1)
    assert tuning.best.params == {"r": 0.05}


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "B", "c"]])
def test_an_estimator_predicts_as_the_model_does(names):
    from drodsl.estimators import ModelClassifier

    frame = FRAME.assign(y=np.array(names)[FRAME["y"]])
    features, expected = frame[["a", "b"]], solved(text(REFER), frame).predict(frame)["prediction"]
    estimator = ModelClassifier(text(REFER)).fit(features, frame["y"])
    assert list(estimator.predict(features)) == list(expected) and "refer" in set(expected)
    assert estimator.score(features, frame["y"]) == pytest.approx((expected == frame["y"]).mean())


def test_the_summary_names_the_classes_and_columns(tmp_path, capfd):
    FRAME.assign(y=np.array(["low", "mid", "top"])[FRAME["y"]]).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "m.dro").write_text(text())
    assert main(["solve", str(tmp_path / "m.dro")]) == 0
    printed = capfd.readouterr().out
    assert "guess[low, a]" in printed and "guess[top, intercept]" in printed
