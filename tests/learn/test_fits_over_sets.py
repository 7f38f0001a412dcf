"""Fits, tuning and pictures of models over sets agree with the same model written by position."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl import pictures
from drodsl.estimators import ModelRegressor
from drodsl.ui.report import page
from named_models import BY_POSITION, NETWORK, STORES, long, tables, wide

STOCK = """
data sales = "sales.csv"
set Stores = sales[store]
param margin[Stores] = [5.3, 4.1, 7.9]
param eps = 0.4
random demand[Stores] = sales[units] per week
var order[Stores] >= 0
let sold = min(order, demand)
ambiguity P = wasserstein(radius = eps, norm = l1)
maximize worst(P) E[margin @ sold] - 2 * sum(order)
report mean_sold = E[sold]
"""


def reopened(result, folder):
    result.save(folder / "fit.json")
    return drodsl.load_fit(folder / "fit.json")


def test_a_saved_fit_needs_none_of_its_tables(tmp_path):
    result = drodsl.loads(NETWORK).compile(tables()).solve()
    plain = drodsl.loads(BY_POSITION).compile(wide()).solve()
    fit, new = pickle.loads(pickle.dumps(reopened(result, tmp_path))), wide(range(30, 35), seed=5)
    assert fit["size"].equals(result["size"])
    assert str(wide().iloc[4, 1]) not in (tmp_path / "fit.json").read_text()
    for data in (long(new), new[STORES[::-1]], new.to_numpy(), {"sales": long(new)}, tables(new)):
        found = fit.evaluate(data)
        assert (found.rows, found.objective) == pytest.approx((5, plain.evaluate(new).objective), rel=1e-5)
    assert "did not read `plants` and `lanes`" in found.messages[0]
    assert found.to_dict()["reports"]["paid"][1] == {"plant": "Crewe", "value": result["paid"]["Crewe"]}
    with pytest.raises(drodsl.DroError, match="`34, York`"):
        fit.evaluate(long(new).iloc[1:])
    with pytest.raises(drodsl.DroError, match="`Leeds`"):
        fit.evaluate(new.drop(columns="Leeds"))


def test_predictions_are_by_sample_and_member(tmp_path):
    fit, new = reopened(drodsl.loads(STOCK).compile(long(wide())).solve(), tmp_path), wide([41, 44], seed=6)
    rows, expected = fit.predict(long(new)), new.clip(upper=fit["order"], axis=1)
    assert rows.index.equals(new.index)
    assert rows[[f"sold[{store}]" for store in STORES]].to_numpy() == pytest.approx(expected.to_numpy())
    assert fit.evaluate(long(new)).reports["mean_sold"].to_dict() == pytest.approx(expected.mean().to_dict())


@pytest.mark.parametrize(
    "members",
    [
        ["007", "12", "3"],
        [2.5, 1, 7],
        ["b", 3, "=A1"],
        pd.to_datetime(["2024-03-02", "2023-01-05", "2024-03-01"]),
        pd.to_datetime(["2024-03-02 10:30", "2023-01-05 00:00", "2024-03-01 08:00"]),
        ["Mar 2024", "Jan 2024", "Feb 2024"],
    ],
)
def test_members_of_every_kind_are_saved(members, tmp_path):
    def renamed(table):
        return long(table.set_axis(pd.Index(members, name="store"), axis=1))

    result = drodsl.loads(STOCK).compile(renamed(wide())).solve()
    fit, new = reopened(result, tmp_path), renamed(wide(seed=9))
    assert fit["order"].to_dict() == result["order"].to_dict()
    assert fit.evaluate(new).objective == result.evaluate(new).objective


def test_a_wide_table_with_subsets_and_plain_columns(tmp_path):
    text = """data t = "t.csv"
    data limits = "limits.csv"
    set Assets = columns(t)
    param cap[Assets] = limits[cap] by asset
    param all_caps = limits[cap]
    set Small = [a for a in Assets if cap[a] < 0.5]
    random r[Assets] = t
    var w[a in Assets] >= 0 <= cap[a]
    maximize E[r @ w] + 0 * sum(all_caps)
    subject to { sum(w[a] for a in Small) <= 0.4 }"""
    limits = pd.DataFrame({"asset": STORES[::-1], "cap": [0.3, 0.35, 0.9]})
    fit = reopened(drodsl.loads(text).compile({"t": wide(), "limits": limits}).solve(), tmp_path)
    new = wide(seed=4)[STORES[::-1]]
    assert fit.evaluate(new).objective == pytest.approx((new @ fit["w"]).mean())


@pytest.mark.parametrize(
    "damage", [{"positions": [0, 1, 9]}, {"members": [[1], 2, 3]}, {"positions": [0, 0, 1]}]
)
def test_damaged_sets_are_refused(damage, tmp_path):
    drodsl.loads(STOCK).compile(long(wide())).solve().save(path := tmp_path / "fit.json")
    fields = json.loads(path.read_text())
    fields["tables"]["sales"]["sets"]["sales[store]"][0] |= damage
    path.write_text(json.dumps(fields))
    with pytest.raises(drodsl.DroError, match="damaged"):
        drodsl.load_fit(path)


@pytest.mark.parametrize("split", ["kfold", "time"])
def test_tuning_splits_a_long_table_by_sample(split):
    how = {"grid": {"eps": [0.3]}, "split": split, "folds": 2, "jobs": 1, "solver": "highs"}
    named = drodsl.loads(NETWORK).tune(data=tables(), **how)
    plain = drodsl.loads(BY_POSITION).tune(data=wide(), **how)
    for column in ("promised", "objective"):
        assert named.scores[column].to_numpy() == pytest.approx(plain.scores[column].to_numpy())
    assert list(pickle.loads(pickle.dumps(named)).result["size"].index) == ["Derby", "Crewe"]


def test_a_member_that_a_fold_lacks_stays_in_its_set():
    sales = long(wide()).query("store != 'St Albans' or week > 10")
    model = drodsl.loads(STOCK.replace("per week", "per week default 0"))
    scores = model.tune({"eps": [0.4]}, sales, split="time", folds=2, jobs=1, refit=False).scores
    assert set(scores["status"]) == {"optimal"}


def test_a_checkpoint_knows_the_members_of_sets(tmp_path):
    def resumed(data):
        how = {"split": "holdout", "jobs": 1, "checkpoint": tmp_path, "refit": False}
        return drodsl.loads(NETWORK).tune({"eps": [0]}, data, **how).resumed

    other = tables()
    other["lanes"].loc[3, "plant"] = "Derby"
    assert [resumed(tables()), resumed(tables()), resumed(other)] == [0, 1, 0]


def test_pictures_and_the_report_use_the_names():
    model = drodsl.loads(NETWORK)
    problem = model.compile(tables())
    result = problem.solve()
    paths = pictures.decisions(problem, [0.1, 0.3])
    assert {"Derby", "Crewe"} <= {text.get_text() for text in paths.get_legend().get_texts()}
    assert "demand[" in pictures.worst_case(result).get_xlabel()
    text = page(model, problem, result, data=tables(), picture_time=0)
    assert all(
        part in text for part in ("size[Crewe]", "12 samples from", "sets and params from", "York; Leeds")
    )


def test_an_estimator_reads_the_tables_of_its_params(tmp_path):
    (tmp_path / "caps.csv").write_text("feature,cap\nb,0.7\na,9\n")
    (tmp_path / "m.dro").write_text("""data t = "t.csv"
    data caps = "caps.csv"
    set Features = columns(t[except y])
    param cap[Features] = caps[cap] by feature
    random x[Features] = t[except y]
    given target = t[y]
    var w[Features] <= cap
    minimize E[(target - w @ x)^2]""")
    features = pd.DataFrame({"a": [1.0, 2, 0, 0], "b": [0, 0, 1.0, 3]})
    fitted = ModelRegressor(tmp_path / "m.dro").fit(features, features @ [1.3, 2.1])
    assert fitted.predict(features) == pytest.approx(np.array(features @ [1.3, 0.7]), abs=1e-5)
