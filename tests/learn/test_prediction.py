"""Prediction and evaluation, against NumPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn import metrics

import drodsl
from drodsl.base.parts import InMemory
from drodsl.learn import scores
from support import CLASSIFIER, PORTFOLIO, REGRESSION, frame, linear_trend, optimum, returns, two_classes

X, Y = two_classes()
NEW, NEW_Y = two_classes(21, seed=5)
NAMES = np.array(["", "yes", "No"])  # by -1 and +1
BALL = "ambiguity P = wasserstein(radius = 0.05, label_cost = 2)\n"


@pytest.fixture(scope="module")
def svm():
    return optimum(CLASSIFIER + BALL + "minimize worst(P) E[hinge(y * (w @ x + b))]", frame(X, y=NAMES[Y]))


@pytest.mark.parametrize(
    ("objective", "logit"),
    [
        ("minimize E[max(0, 1 - (w @ x + b) * y)]", None),
        ("minimize E[hinge(y * w @ x + y * b)]", None),
        ("minimize E[max(1 - 2 * (y * (w @ x + b)), 1 - y * (w @ x + b), 0)]", None),
        ("maximize E[min(y * (w @ x + b), 1)]", None),
        ("minimize CVaR[[1, 3][y] * hinge(y * (w @ x + b))^2, 0.1]", None),
        ("minimize E[(1 - y * (w @ x + b))^2]", None),
        ("minimize E[(y - w @ x - b)^2]", None),
        ("minimize E[log(1 + exp(-y * (w @ x + b)))]", 1),
        ("minimize E[logloss(2 * (y * (w @ x + b)))]", 2),
        ("minimize l2(w)\nsubject to { E[hinge(y * (w @ x + b))] <= 0.8 }", None),
    ],
)
def test_the_score_is_found_however_the_margin_is_written(objective, logit):
    result = optimum(CLASSIFIER + objective, frame(X, y=NAMES[Y]))
    found, score = result.predict(frame(NEW)), NEW @ result["w"] + result["b"]
    assert np.ptp(score) > 0.1
    np.testing.assert_allclose(found["score"], score, atol=1e-12)
    assert found["prediction"].tolist() == NAMES[np.where(score > 0, 1, -1)].tolist()
    if logit:
        np.testing.assert_allclose(found["probability[yes]"], expit(logit * score))
    else:
        assert list(found) == ["prediction", "score"]


def test_any_other_loss_of_a_label_predicts_the_cheapest_class():
    loss = "(1 + y) / 2 * hinge(w @ x + b) + (1 - y) / 2 * hinge(-(w @ x + b))"
    result = optimum(CLASSIFIER + f"minimize E[{loss}]", frame(X, y=Y))
    assert result.predict(NEW)["prediction"].tolist() == np.sign(NEW @ result["w"] + result["b"]).tolist()


def test_several_classes():
    names, text = np.array(["a", "b", "c"]), CLASSIFIER.split("var")[0]
    codes = (X[:, 0] > -0.5) + (X[:, 0] > 0.5).astype(int)
    text += "var W[3, 3]\nvar b[3]\nminimize E[multiclass_hinge(W @ x + b, y)] + 0.05 * l2(W)"
    result = optimum(text, frame(X, y=names[codes]))
    found, expected = result.predict(frame(NEW)), NEW @ result["W"].T + result["b"]
    np.testing.assert_allclose(found[["score[a]", "score[b]", "score[c]"]], expected, atol=1e-12)
    assert found["prediction"].tolist() == names[expected.argmax(axis=1)].tolist()


@pytest.mark.parametrize(
    ("loss", "offset"),
    [
        ("abs(t - (w @ x + b))", 0),
        ("(w @ x + b - t)^2", 0),
        ("pinball(t - w @ x - b, 0.8)", 0),
        ("epsilon_insensitive(t - (w @ x + b), 0.5)", 0),
        ("max(t - w @ x - b - 0.5, w @ x + b - t - 0.5, 0)", 0),
        ("huber(2 * t - 2 * (w @ x + b), 1)", 0),
        ("abs(t - w @ x - b - 3)", 3),
    ],
)
def test_a_regression_predicts_its_target(loss, offset):
    x, t = linear_trend()
    result = optimum(REGRESSION + f"minimize E[{loss}]", frame(x, t=t))
    expected = NEW @ result["w"] + result["b"] + offset
    np.testing.assert_allclose(result.predict(frame(NEW))["prediction"], expected, atol=1e-12)


def test_a_target_inside_a_vector_need_not_be_given():
    x, t = linear_trend()
    text = 'data d = "d.csv"\nrandom z = d[t, x0, x1, x2]\nvar w[3]\nminimize E[abs(z[0] - w @ z[1:])]'
    result = optimum(text, frame(x, t=t))
    np.testing.assert_allclose(result.predict(frame(NEW))["prediction"], NEW @ result["w"], atol=1e-12)


def test_a_statistic_keeps_its_training_value(tmp_path):
    x, t = linear_trend()
    result = optimum(REGRESSION + "minimize E[abs(t - (w @ (x - E[x]) + b))]", frame(x, t=t))
    result.save(tmp_path / "fit.json")
    expected = (NEW + 9 - x.mean(axis=0)) @ result["w"] + result["b"]
    np.testing.assert_allclose(
        drodsl.load_fit(tmp_path / "fit.json").predict(NEW + 9)["prediction"], expected
    )


def test_a_sign_that_held_in_training_is_not_assumed_of_new_rows():
    x, t = linear_trend()
    text = 'data d = "d.csv"\ngiven g = d[x0]\ngiven t = d[t]\nvar w\nminimize E[(t - w * abs(g))^2]'
    result = optimum(text, frame(np.abs(x), t=t + 5))
    np.testing.assert_allclose(result.predict(frame(NEW))["prediction"], result["w"] * np.abs(NEW[:, 0]))


def test_columns_are_matched_by_name_and_arrays_by_order(svm):
    expected = svm.predict(frame(NEW))
    muddled = frame(NEW, y="?", note="text")[["note", "x2", "y", "x0", "x1"]].rename(columns=str.upper)
    for data in (muddled, NEW, csr_array(NEW), {"train": {"x": NEW}}, {"x": NEW, "y": NEW_Y}):
        pd.testing.assert_frame_equal(svm.predict(data), expected)
    assert svm.predict(frame(NEW).iloc[[7]]).index.tolist() == [7]


@pytest.mark.parametrize(
    ("act", "data", "message"),
    [
        ("predict", frame(NEW).drop(columns="x1"), "has no column `x1`"),
        ("predict", np.c_[NEW, NEW_Y], "4 columns without names, and 3 are needed"),
        ("predict", frame(NEW).assign(x2=np.nan), "row 0, column `x2`"),
        ("predict", frame(NEW).head(0), "no rows"),
        ("predict", {"train": frame(NEW), "test": frame(NEW)}, "no table `test`"),
        ("evaluate", frame(NEW), "has no column `y`"),
        ("evaluate", frame(NEW, y=["yes"] * 20 + ["maybe"]), "row 20, column `y`: .* not fitted to `maybe`"),
        ("evaluate", frame(NEW, y=["yes"] * 20 + [None]), "row 20, column `y`: the cell is empty"),
    ],
)
def test_bad_new_data_is_refused(svm, act, data, message):
    with pytest.raises(drodsl.DroError, match=message):
        getattr(svm, act)(data)


def test_one_class_keeps_its_fitted_sign(svm):
    found, score = svm.evaluate(frame(NEW, y="YES")), NEW @ svm["w"] + svm["b"]
    assert found.objective == pytest.approx(np.maximum(1 - score, 0).mean())
    assert found.scores["accuracy"] == pytest.approx((score > 0).mean())
    assert found.to_dict()["scores"]["auc"] is None
    assert (found.promised, found.holds) == (svm.objective, found.objective <= svm.objective)


@pytest.mark.parametrize("seed", range(6))
def test_scores_agree_with_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), 2 + seed % 2
    truth, weights = np.arange(40) % classes, rng.random(40)
    values = rng.integers(-3, 4, (classes, 40)) + 2.0 * np.eye(classes)[:, truth]  # with ties
    chosen, how = values.argmax(axis=0), {"sample_weight": weights}
    found = scores.classification(InMemory([scores.Marked(truth, chosen, values, weights)]), classes)
    averaged = {**how, "average": "binary" if classes == 2 else "macro"}
    leads = [values[k] - np.delete(values, k, axis=0).max(axis=0) for k in range(classes)]
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, chosen, **how),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, chosen, **how),
            "auc": np.mean([metrics.roc_auc_score(truth == k, leads[k], **how) for k in range(classes)]),
            "precision": metrics.precision_score(truth, chosen, **averaged),
            "recall": metrics.recall_score(truth, chosen, **averaged),
            "f1": metrics.f1_score(truth, chosen, **averaged),
        }
    )
    assert scores.regression(
        InMemory([scores.Predicted(*values[:2], weights / weights.sum())])
    ) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*values[:2], **how),
            "mae": metrics.mean_absolute_error(*values[:2], **how),
            "r2": metrics.r2_score(*values[:2], **how),
        }
    )


def test_a_portfolio_gives_its_risks_violations_and_lets():
    text = """let gain = r @ w
        ambiguity P = wasserstein(radius = 0.0001, norm = l1)
        maximize worst(P) E[gain]
        subject to { sum(w) == 1; tail: worst(P) CVaR[-gain, 0.9] <= 0.03 }
        report mean = E[r]"""
    result, new = optimum(PORTFOLIO + text, returns()), 3 * returns(seed=1)
    gains, found = new @ result["w"], result.evaluate(new)
    tail = -np.sort(gains)[:4].mean()
    assert found.risks == pytest.approx({"E[gain]": gains.mean(), "CVaR[-gain, 0.9]": tail})
    assert found.constraints["tail"].excess == pytest.approx(tail - 0.03)
    assert not found.constraints["tail"].holds and not found.holds
    assert result.evaluate(returns()).holds
    np.testing.assert_allclose(found.reports["mean"], new.mean(axis=0))
    np.testing.assert_allclose(result.predict(new)["gain"], gains)


def test_weights_count_in_evaluation_and_are_not_needed_to_predict():
    text = CLASSIFIER.replace("except y", "except y, p") + "weight p = train[p]\n"
    result = optimum(text + "minimize E[hinge(y * (w @ x + b))]", frame(X, y=Y, p=1))
    weights, score = np.arange(21.0), result.predict(frame(NEW))["score"]
    expected = np.average(np.maximum(1 - NEW_Y * score, 0), weights=weights)
    assert result.evaluate(frame(NEW, y=NEW_Y, p=weights)).objective == pytest.approx(expected)


def test_two_stages_take_the_best_recourse_on_new_rows():
    text = """data d = "d.csv"
        random demand = d[demand]
        var order >= 0
        recourse sold >= 0
        maximize E[3 * sold] - order
        subject to { sold <= demand; sold <= order }"""
    result, new = optimum(text, {"d": {"demand": [2, 4, 6, 8]}}), np.array([1.0, 20.0, 5.0])
    assert result["order"] == pytest.approx(6)
    assert result.evaluate({"demand": new}).objective == pytest.approx(3 * np.minimum(new, 6).mean() - 6)


def test_a_model_without_a_prediction_says_so():
    with pytest.raises(drodsl.DroError, match="computes nothing for a row"):
        optimum("var q >= 1\nminimize q").predict(NEW)
    with pytest.raises(drodsl.DroError, match="status is `infeasible`"):
        drodsl.loads("var q >= 1\nsubject to { q <= 0 }").compile().solve().predict(NEW)
