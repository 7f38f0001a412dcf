"""A fit scores and predicts rows in parts as it does in memory."""

import dataclasses
import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import drodsl
from drodsl import DroError
from drodsl.api.problem import Problem
from drodsl.base.parts import InMemory
from drodsl.learn.diagnostics import losses_of
from drodsl.learn.fit import Fit
from parts.scattered import INVESTED, LABELLED, SIZES, SOFTMAX, TARGETED, on_parts, skewed
from support import compiled, in_parts, optimum

BALL = "ambiguity P = wasserstein(0.02)\nminimize worst(P) "
MODELS = {
    "logistic": f"{LABELLED}{BALL}E[log(1 + exp(-y * (w @ (x - E[x]) + b)))]",
    "softmax": f"{SOFTMAX}{BALL}E[cross_entropy(W @ x + b, y)]",
    "regression": f"{TARGETED}{BALL}E[abs(s * (w @ x) + b - t)]\nreport worst_miss = VaR[w @ x + b - t, 0.9]",
    "portfolio": f"{INVESTED}{BALL}CVaR[-w @ x, 0.9]\nsubject to {{ risk: Std[w @ x] <= 2 }}",
}


def data_of(name, **how):
    data = skewed(3 if name == "softmax" else 2, **how)
    return data.assign(y=np.array(["no", "yes", "maybe"])[data.y]).set_axis(7 + 3 * data.index)


@pytest.fixture(scope="module")
def fits():
    return {name: optimum(text, data_of(name, rows=150, seed=5)).fit for name, text in MODELS.items()}


def frames(data, sizes=(0, *SIZES, 0)):
    return [data.iloc[a:b] for a, b in itertools.pairwise(np.cumsum([0, *sizes]))]


def lazy(parts):
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0].iloc[:0], verify_meta=False)


def figures(value, path=""):
    if not isinstance(value, dict):
        return {path: value}
    return {k: v for key, each in value.items() for k, v in figures(each, f"{path}/{key}").items()}


def assert_same(found, expected):
    assert list(found.groups) == list(expected.groups)
    near = {
        path: pytest.approx(value, rel=1e-10) if isinstance(value, float) else value
        for path, value in figures(expected.to_dict()).items()
    }
    assert figures(found.to_dict()) == near


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("by", [None, ["g", "y"]])
def test_an_evaluation_is_the_wholes(fits, name, by):
    data = data_of(name)
    assert_same(fits[name].evaluate(InMemory(frames(data)), by=by), fits[name].evaluate(data, by=by))


def test_parts_may_spell_their_groups_and_numbers_differently(fits):
    data = data_of("logistic").assign(k=lambda d: np.where(d.x0 > 0, 10, 9), x1=lambda d: d.x1.round())
    parts = frames(data)
    parts[2] = parts[2].astype({"x1": int, "k": float, "y": "category"})
    parts[5] = parts[5].assign(k=parts[5].k.where(parts[5].x2 < 1))
    how = {"by": "k", "threshold": 0.3, "positive": "no", "score": "f1"}
    assert_same(
        fits["logistic"].evaluate(InMemory(parts), **how), fits["logistic"].evaluate(pd.concat(parts), **how)
    )


def test_the_auc_of_many_rows_is_within_its_stated_error(fits):
    data = data_of("logistic", rows=150_000)
    found = fits["logistic"].evaluate(InMemory(frames(data, [30_000, 7, 70_000, 49_993])))
    score = fits["logistic"].scores(data)
    assert found.scores["auc"] == pytest.approx(
        roc_auc_score(data.y == "yes", score, sample_weight=data.p), abs=1e-4
    )
    assert found.rows == 150_000


def test_an_unknown_class_is_named_with_its_place(fits):
    data = data_of("logistic")
    data.iloc[150, data.columns.get_loc("y")] = "perhaps"
    with pytest.raises(DroError, match=r"train, partition 4, row 2, column `y`: .* `perhaps`"):
        fits["logistic"].evaluate(InMemory(frames(data)))


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"window": 5}, "needs its rows in one process"),
        ({"score": "neg_log_loss"}, "a scikit-learn scorer needs all the rows"),
        ({"by": np.arange(600) % 2}, "the names of columns"),
    ],
)
def test_what_needs_all_the_rows_is_refused(fits, how, cause):
    with pytest.raises(DroError, match=cause):
        fits["logistic"].evaluate(InMemory(frames(data_of("logistic"))), **how)


def test_a_fit_keeps_the_wholes_statistics(tmp_path):
    data = data_of("logistic")
    problem = compiled(MODELS["logistic"], data)
    Fit.of(problem.tree, on_parts(problem.instance), {"w": [1, 0, 0], "b": 0}, 1.0).save(
        tmp_path / "fit.json"
    )
    expected = data.x0 - np.average(data.x0, weights=data.p)
    assert drodsl.load_fit(tmp_path / "fit.json").scores(data) == pytest.approx(expected.to_numpy())


def test_a_fit_outlives_the_parts_and_no_loss_comes_from_the_pilot():
    model, data = drodsl.loads(MODELS["logistic"]), data_of("logistic")
    samples = in_parts(model.read(data)["train"], [2, 3])
    result = Problem(model.tree, {"train": samples}, {}).solve()
    samples.distributed.parts.values.clear()
    centre = np.average(data[["x0", "x1", "x2"]], axis=0, weights=data.p)
    assert result.fit.scores(centre[None]) == pytest.approx(result.variables["b"])
    with pytest.raises(DroError, match="needs all the rows"):
        losses_of(result.fit, {"train": samples}, "train")


@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_lazy_and_the_same(fits, name):
    data = data_of(name).drop(columns=["y", "p"])
    found, expected = (fits[name].predict(each, keep=["g", "s"]) for each in (lazy(frames(data)), data))
    assert found.npartitions == len(SIZES) + 2
    assert found.dtypes.to_dict() == found.compute(scheduler="sync").dtypes.to_dict()
    pd.testing.assert_frame_equal(found.compute(scheduler="sync"), expected, check_dtype=False)


def test_a_lacking_column_is_found_at_once_and_a_bad_cell_when_it_is_read(fits):
    data = data_of("logistic")
    with pytest.raises(DroError, match="`x1`"):
        fits["logistic"].predict(lazy(frames(data.drop(columns="x1"))))
    data.iloc[150, 1] = np.inf
    found = fits["logistic"].predict(lazy(frames(data)))
    with pytest.raises(DroError, match=r"train, partition 4, row 2, column `x1`"):
        found.compute(scheduler="sync")


def test_dropped_rows_keep_their_places_even_if_they_fill_a_partition():
    text = MODELS["logistic"].replace('"train.csv"', 'table("train.csv", fill = drop)')
    fit, data = optimum(text, skewed(rows=150)).fit, skewed()
    data.loc[[*range(141, 148), 300], "x0"] = np.nan
    found, expected = fit.predict(lazy(frames(data)), keep="g"), fit.predict(data, keep="g")
    assert found.dtypes["prediction"] == "Int64"
    pd.testing.assert_frame_equal(
        found.compute(scheduler="sync"), expected.astype({"prediction": "Int64"}), check_dtype=False
    )
    evaluation = fit.evaluate(InMemory(frames(data)), by="g")
    assert "dropped 8 rows" in evaluation.messages[0]
    assert_same(
        dataclasses.replace(evaluation, messages=()),
        dataclasses.replace(fit.evaluate(data, by="g"), messages=()),
    )
