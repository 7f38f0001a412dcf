"""Tuning, against loops written by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import drodsl
from drodsl.api.tuning.splits import Scheme, make_splits
from drodsl.data.beside import Beside
from support import CLASSIFIER, PORTFOLIO, frame, optimum, returns, two_classes

X, Y = two_classes()
TABLE = frame(X, y=Y)
SVM = (
    "param eps = 0.1\nparam kappa = 1\n"
    + CLASSIFIER
    + "ambiguity P = wasserstein(radius = eps, label_cost = kappa)\n"
    + "minimize worst(P) E[hinge(y * (w @ x + b))]\n"
)
MEAN = """param eps = 0
data d = "d.csv"
random z = d[z]
ambiguity P = wasserstein(radius = eps)
minimize worst(P) E[z]
"""


def splits_of(text, data, **scheme):
    tables = (model := drodsl.loads(text)).read(data, beside=())
    return make_splits(tables, Scheme(**scheme), Beside(model.ir.tables, tables)).splits


def test_the_scores_are_those_of_a_loop(solved, monkeypatch):
    model = drodsl.loads(SVM)
    with monkeypatch.context() as patch:
        patch.setattr("drodsl.api.model.parse", None)
        tuning = model.tune({"eps": [0.02, 0.08]}, TABLE, folds=2, seed=3)
    assert len(solved) == 3 * 2 + 1
    splits = splits_of(SVM, TABLE, folds=2, seed=3)
    for row in tuning.scores.query("eps > 0").itertuples():
        train, test = splits[row.split].train["train"], splits[row.split].test["train"]
        result = optimum(SVM, TABLE.iloc[train], eps=row.eps)
        margins = Y[test] * (X[test] @ result["w"] + result["b"])
        loss = np.maximum(1 - margins, 0).mean()
        assert (row.score, row.promised, row.accuracy) == pytest.approx(
            (loss, result.objective, np.mean(margins > 0))
        )
        assert row.holds == (loss <= result.objective)
    by_radius = tuning.scores.groupby("eps")["score"]
    assert tuning.params == {"eps": by_radius.mean()[[0.02, 0.08]].idxmin()}
    assert (tuning.baseline.mean, tuning.baseline.std) == pytest.approx(
        (by_radius.mean()[0], by_radius.std()[0])
    )
    assert tuning.result.objective == pytest.approx(optimum(SVM, TABLE, **tuning.params).objective)


@pytest.mark.parametrize("seed", range(8))
def test_splits_are_disjoint_stratified_and_seeded(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1], rng.integers(6, 40, 2)))
    table, folds = frame(rng.normal(size=(len(y), 2)), y=y), int(rng.integers(2, 6))
    for kind, share in (("kfold", 1 / folds), ("holdout", 0.3)):
        splits = splits_of(SVM, table, split=kind, folds=folds, seed=seed)
        for split in splits:
            assert sorted([*split.train["train"], *split.test["train"]]) == list(range(len(y)))
            assert np.abs(np.bincount(y[split.test["train"]]) - share * np.bincount(y)).max() <= 1
        tested = np.concatenate([split.test["train"] for split in splits])
        assert kind != "kfold" or sorted(tested) == list(range(len(y)))
        for other, is_same in ((seed, True), (seed + 1, False)):
            again = splits_of(SVM, table, split=kind, folds=folds, seed=other)[0]
            assert np.array_equal(again.test["train"], splits[0].test["train"]) == is_same


def test_splits_in_time_never_look_ahead():
    splits = splits_of(SVM, TABLE, split="time", folds=3)
    for split, (train, test) in zip(splits, TimeSeriesSplit(3).split(X), strict=True):
        assert (split.train["train"].tolist(), split.test["train"].tolist()) == (
            train.tolist(),
            test.tolist(),
        )


def test_tables_of_one_length_are_split_alike_and_weights_follow_their_rows():
    z, p = np.arange(12.0) ** 2, np.arange(12.0) % 4
    text = MEAN.replace("E[z]", "E[z] + E[u]").replace(
        "amb", 'weight p = d[p]\ndata e = "e.csv"\ngiven u = e[z]\namb'
    )
    data = dict.fromkeys("de", pd.DataFrame({"z": z, "p": p}))
    tuning = drodsl.loads(text).tune({"eps": [0]}, data, folds=2)
    for row, split in zip(tuning.scores.itertuples(), splits_of(text, data, folds=2), strict=True):
        expected = [np.average(z[r], weights=p[r]) + z[r].mean() for r in (split.train["d"], split.test["d"])]
        assert [row.promised, row.score] == pytest.approx(expected)


def test_moments_come_from_the_training_rows():
    text = "param level = 0.8\n" + PORTFOLIO + "ambiguity P = moments()\n"
    text += "minimize worst(P) CVaR[-r @ w, level]\nsubject to { w == 0.25 }"
    tuning = drodsl.loads(text).tune({"level": [0.5]}, returns(), split="time", folds=1)
    past, future = np.split(-returns().mean(axis=1), 2)
    assert tuning.best.promised == pytest.approx(past.mean() + past.std(), rel=1e-5)
    assert tuning.best.mean == pytest.approx(np.sort(future)[-4:].mean())  # at the model's own level
    assert tuning.baseline is None


def test_a_tuned_penalty_is_not_part_of_the_score():
    text = "param c = 1\n" + CLASSIFIER + "minimize E[hinge(y * (w @ x + b))] + c * l2(w)"
    tuning = drodsl.loads(text).tune({"c": [0.1]}, TABLE, split="time", folds=1, refit=False)
    result = optimum(text, TABLE[:15], c=0.1)
    assert tuning.best.mean == pytest.approx(result.evaluate(TABLE[15:]).loss)
    assert "leaves out `c * l2(w)`" in tuning.messages[0]


@pytest.mark.parametrize(("share", "expected"), [(0.25, 0), (0.5, 1), (0.75, 3), (1, None)])
def test_the_smallest_reliable_radius(share, expected):
    """The promise is the past mean plus the radius, and the next value exceeds it by 0, 1, 2.5 and 9."""
    z = [0.0]
    for rise in (0, 1, 2.5, 9):
        z.append(np.mean(z) + rise)
    grid, data = {"eps": [3, 0, 1, 4]}, pd.DataFrame({"z": z})
    tuning = drodsl.loads(MEAN).tune(grid, data, split="time", folds=4, reliability=share, refit=False)
    assert (tuning.best and tuning.params["eps"]) == expected
    assert tuning.summary["holds"].tolist() == [0.75, 0.25, 0.5, 0.75]


def test_the_zero_model_never_wins():
    noise = frame(np.random.default_rng(4).normal(size=(24, 6)), y=Y[:24])
    tuning = drodsl.loads(SVM).tune({"eps": [0.001, 9], "kappa": "1, inf"}, noise, folds=2, refit=False)
    zeros = [each for each in tuning.standings if each.params["eps"] == 9]
    assert [each.mark for each in zeros] == ["zero", "zero"]
    assert tuning.params["eps"] == 0.001 and tuning.best.mean > max(each.mean for each in zeros)


def test_equal_scores_for_all_classes_are_the_zero_model():
    text = SVM.replace("var w[len(x)]\nvar b", "var w[3, 3] >= 1\nvar b[3]")
    text = text.replace("hinge(y * (w @ x + b))", "multiclass_hinge(w @ x + b, y)")
    tuning = drodsl.loads(text).tune({"eps": [9]}, frame(X, y=np.arange(30) % 3), split="holdout")
    assert (tuning.standings[0].mark, tuning.best) == ("zero", None)


def test_a_setting_that_fails_on_one_split_never_wins():
    text = MEAN.replace(
        "minimize worst(P) E[z]", "var q <= 6\nmaximize E[q * z]\nsubject to { q >= worst(P) E[z] }"
    )
    data = pd.DataFrame({"z": [1.0, 9, 1]})
    tuning = drodsl.loads(text).tune(
        {"eps": [2, 0.5]}, data, split="time", folds=2, reliability=0.5, refit=False
    )
    assert tuning.scores.query("eps == 2")["status"].tolist() == ["optimal", "infeasible"]
    assert (tuning.standings[0].mark, tuning.params) == ("failed", {"eps": 0.5})


def test_a_setting_does_not_win_by_breaking_a_constraint():
    text = MEAN.replace(
        "minimize worst(P) E[z]", "var q\nminimize E[q * z]\nsubject to { q >= worst(P) E[z] }"
    )
    data = pd.DataFrame({"z": [1.0, 2, 3]})  # the next value exceeds the past mean by 1, then by 1.5
    tuning = drodsl.loads(text).tune({"eps": [0, 1, 2, 3]}, data, split="time", folds=2, refit=False)
    assert tuning.params == {"eps": 2} and tuning.baseline.mean < tuning.best.mean


def default_grid(text, data, monkeypatch, grid=None):
    monkeypatch.setattr("drodsl.api.tuning.trials.Job._score", lambda *_: {"status": "failed", "message": ""})
    return drodsl.loads(text).tune(grid, data, split="time", folds=1).summary.query("in_grid")


def test_the_default_range_follows_the_scale_in_the_sets_norm(monkeypatch):
    corners = 300 + np.resize([[1.0] * 4, [-1.0] * 4], (8, 4))  # each is 4 from the mean in l1, and 1 in linf
    text = (
        "param unused = 2\nparam r0 = 1\n"
        + PORTFOLIO
        + "ambiguity P = wasserstein({})\nminimize worst(P) E[-r @ w]"
    )
    for options, unit, top in (
        ("r0, l1", 1, 2),
        ("r0, linf", 1, 1),
        ("r0, l1", 1e4, 2e4),
        ("r0 / 20, l1", 1, 50),
    ):
        radii = default_grid(text.format(options), corners * unit, monkeypatch)["r0"]
        assert (radii[0], radii.max(), len(radii)) == (0, top, 13)
    assert default_grid(SVM, frame(100 * X, y=Y), monkeypatch)["eps"].max() == 0.2  # below kappa / 2


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("0.01:1:3", [0.01, 0.1, 1]),
        ("[0.1, 1 / 4]", [0.1, 0.25]),
        ("2,2,", [2]),
        (0.5, [0.5]),
        (np.arange(2), [0, 1]),
    ],
)
def test_ways_to_write_a_grid(monkeypatch, spec, expected):
    assert default_grid(SVM, TABLE, monkeypatch, {"eps": spec})["eps"].tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"epz": [1]}}, "did you mean `eps`"),
        ({"grid": {"eps": [0.1, -1]}}, "must be finite and not negative"),
        ({"grid": {"eps": []}}, "no values"),
        ({"grid": {"eps": "0:1:5"}}, "0 < LOW"),
        ({"grid": {"eps": "1:2:999", "kappa": "1:2:999"}}, "the limit is 100,000"),
        ({"grid": {"eps": [1]}, "params": {"eps": 1}}, "both set and in the grid"),
        ({"grid": {"kappa": [1]}, "reliability": 0.9}, "needs a set's radius"),
        (
            {"data": TABLE.sort_values("y"), "split": "time"},
            "training rows of split 1 have only the class `-1`",
        ),
        ({"data": frame(X, y=np.arange(30) < 3)}, "test rows of split . have only the class `False`"),
        ({"data": TABLE.drop(columns="y")}, "no column `y`"),
        ({"folds": 31}, "too few"),
        ({"folds": 1}, "at least 2"),
        ({"score": "rmse"}, "scores a regression"),
        ({"score": "acuracy"}, "did you mean `accuracy`"),
        ({"solver": "higs"}, "did you mean `highs`"),
        ({"jobs": 0}, "jobs"),
        ({"tables": ["test"]}, "no table `test`"),
    ],
)
def test_mistakes_are_refused_before_any_solve(solved, arguments, message):
    with pytest.raises(drodsl.DroError, match=message):
        drodsl.loads(SVM).tune(**{"data": TABLE, **arguments})
    assert not solved


def test_an_interrupted_run_resumes_and_no_other_does(tmp_path, solved):
    def tune(text=MEAN, z=(1.0, 2, 4, 8), eps=(0, 1), **how):
        data = pd.DataFrame({"z": z})
        return drodsl.loads(text).tune({"eps": eps}, data, folds=2, checkpoint=tmp_path, refit=False, **how)

    def interrupt(done, _):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(progress=interrupt)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-20])  # as a kill in the third write would leave it
    solved.clear()
    resumed = tune()
    assert (resumed.resumed, len(solved), tune().resumed) == (2, 2, 4)
    file.unlink()
    pd.testing.assert_frame_equal(*(each.scores.drop(columns="seconds") for each in (resumed, tune())))
    for change in (
        {"text": MEAN.replace("E[z]", "E[2 * z]")},
        {"z": (1.0, 2, 4, 9)},
        {"eps": (0, 2)},
        {"seed": 2},
    ):
        assert tune(**change).resumed == 0


def test_the_automatic_grid_reaches_a_narrow_column_beside_a_wide_one():
    rng = np.random.default_rng(3)
    z = rng.normal(size=(120, 2))
    y = np.where(1.7 * z[:, 1] + rng.logistic(size=120) > 0, 1, -1)
    rows = frame(z * [4.3e4, 0.013], y=y, mark=(y > 0) & (np.arange(120) % 7 == 0))
    text = CLASSIFIER + "param eps = 1\nambiguity P = wasserstein(eps)\n"
    text += "minimize worst(P) E[logloss(y * (w @ x + b))]"
    tuning = drodsl.loads(text).tune(data=rows, folds=2, jobs=1)
    assert tuning.baseline.mark == "failed"  # the mark separates some rows
    assert tuning.result["w"][1] * 0.013 > 1
    radii = [each.params["eps"] for each in tuning.standings]
    assert radii == sorted(radii) and radii[1] < tuning.params["eps"] < radii[-1]


def test_the_automatic_grid_grows_past_its_edge_and_resumes(tmp_path, solved):
    # The test rows lie 31.7 above the training rows, which hardly vary. The best order is the mean plus eps.
    demand = np.r_[np.linspace(9.7, 10.3, 12), np.full(12, 41.7)]
    text = 'param eps = 1\ndata t = "t.csv"\nrandom d = t[d]\nvar x\nambiguity P = wasserstein(eps)\n'
    text += "minimize x\nsubject to { worst(P) E[d] <= x }"
    how = {"split": "time", "folds": 1, "jobs": 1, "refit": False, "checkpoint": tmp_path}
    tuning = drodsl.loads(text).tune(data={"t": {"d": demand}}, **how)
    assert tuning.params == {"eps": 50} and len(solved) == len(tuning.standings) > 13
    again = drodsl.loads(text).tune(data={"t": {"d": demand}}, **how)
    assert again.params == tuning.params and again.resumed == len(solved)
    assert len(drodsl.loads(text).tune({"eps": "0.01:1:3"}, {"t": {"d": demand}}, **how).standings) == 4


def test_the_automatic_grid_follows_a_winner_at_its_edge():
    # The larger the radius, the nearer the weights are to equal, which is best on these test rows.
    train = np.array([[0.0113, 0.0], [0.0127, 0.0006]] * 4)
    rows = frame(np.r_[train, train[:, ::-1]])
    text = PORTFOLIO + "param eps = 1\nambiguity P = wasserstein(eps)\nsubject to { sum(w) == 1 }\n"
    text += "maximize worst(P) E[r @ w] - 0.01 * w @ w"
    tuning = drodsl.loads(text).tune(data=rows, split="time", folds=1, jobs=1)
    assert tuning.params["eps"] > 0.1  # the first grid ends below 0.001


@pytest.mark.parametrize("radii", [[0, 0.013, 0.37, 2.1], [2.1, 0.37, 0.013, 0], [0.37, 2.1]])
def test_radii_with_the_same_decisions_tie_and_the_first_wins(radii):
    """Without a support the ball only adds a constant to a newsvendor's cost, so all the scores are equal."""
    model = drodsl.loads("""
        param eps = 1
        data days = "days.csv"
        random demand = days[demand]
        var order
        ambiguity P = wasserstein(radius = eps, norm = l1)
        minimize worst(P) E[max(2.3 * (demand - order), order - demand)]
    """)
    days = pd.DataFrame({"demand": np.random.default_rng(3).lognormal(4, 0.3, 40)})
    tuning = model.tune({"eps": radii}, days, folds=2, solver="clarabel")
    assert tuning.params == {"eps": radii[0]}
    assert not any("baseline scores better" in message for message in tuning.messages)
