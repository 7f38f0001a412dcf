import json

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ir.tables import ReadingOptions

MEAN = "random x = t\nvar m[len(x)]\nminimize E[sum((x - m)^2)]\n"


def model(options, rest=MEAN):
    return drodsl.loads(f'data t = table("t.csv", {options})\n{rest}')


def test_every_option_is_recorded():
    written = 'sheet = 2024, skip = 0, rows = 7, header = none, separator = "\\t", decimal = ",",\n'
    found = model(written + 'missing = [-99.99, "?"], fill = -1').ir.tables["t"].options
    assert found == ReadingOptions("2024", 0, 7, False, "\t", ",", (-99.99, "?"), -1)


def test_table_is_still_a_name():
    assert "table" in drodsl.loads('data table = table("t.csv")\n' + MEAN.replace("= t", "= table")).ir.tables


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("seperator = ';'", "did you mean `separator`?"),
        ("na_values = 0", "did you mean `missing`?"),
        ("fill = medain", "did you mean `median`?"),
        ("4", "`name = value`"),
        ("skip = 1, skip = 2", "given twice"),
        ("skip = -1", "lines above the header"),
        ("rows = 0", "number of rows"),
        ("header = 2", "use `skip`"),
        ("separator = ';;'", "one character"),
        ("decimal = ';'", '"." or ","'),
        ("missing = [NA]", "in quotes"),
    ],
)
def test_a_bad_option(options, words):
    with pytest.raises(drodsl.DroError) as caught:
        model(options)
    assert [each.code for each in caught.value.diagnostics] == ["option"]
    assert words in str(caught.value)


def with_gaps(seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.lognormal(size=(24, 3)), columns=list("abc"))
    return frame.mask(random.random(frame.shape) < 0.2)


def by_hand(frame, fill, trained=None):
    trained = frame if trained is None else trained
    if fill == "drop":
        return frame.dropna()
    return frame.fillna(getattr(trained, fill)() if isinstance(fill, str) else fill)


@pytest.mark.parametrize("form", ["csv", "xlsx", "frame", "array"])
@pytest.mark.parametrize("fill", ["median", "mean", "drop", -1.5])
def test_empty_cells_are_filled(fill, form, tmp_path):
    source = coded = with_gaps().fillna({"a": -99.99}).astype({"b": object}).fillna({"b": "?!"})
    if form == "csv":
        coded.to_csv(source := tmp_path / "t.csv", index=False, sep=";", decimal=",")
    elif form == "xlsx":
        coded.to_excel(source := tmp_path / "t.xlsx", index=False)
    elif form == "array":
        source = coded.to_numpy()
    before = coded.copy()
    samples = model(f'missing = [-99.99, "?!"], fill = {fill}').read(source)["t"]
    assert samples.random == pytest.approx(by_hand(with_gaps(), fill).to_numpy())
    assert ("dropped" if fill == "drop" else "filled") in samples.notes[-1]
    assert coded.equals(before)


REGRESSION = "random x = t[a, b]\ngiven y = t[c]\nvar w[2]\nparam k = 0.1\n"
REGRESSION += "minimize E[(y - w @ x)^2] + k * l1(w)\n"


@pytest.mark.parametrize("fill", ["median", "drop"])
def test_a_saved_fit_fills_from_its_training_rows(fill, tmp_path):
    train, new = with_gaps(), with_gaps(1) * 3
    result = model(f"fill = {fill}", REGRESSION).compile(train).solve()
    result.save(tmp_path / "fit.json")
    fit, rows = drodsl.load_fit(tmp_path / "fit.json"), by_hand(new, fill, train)
    expected = (by_hand(new[["a", "b"]], fill, train) @ result["w"]).reindex(new.index)
    assert fit.predict(new)["prediction"].to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True)
    loss = ((rows["c"] - rows[["a", "b"]] @ result["w"]) ** 2).mean() + 0.1 * abs(result["w"]).sum()
    assert fit.evaluate(new).objective == pytest.approx(loss)


def test_a_fit_without_its_fills_is_damaged(tmp_path):
    model("fill = mean", REGRESSION).compile(with_gaps()).solve().save(path := tmp_path / "fit.json")
    fields = json.loads(path.read_text())
    del fields["tables"]["t"]["fills"]
    path.write_text(json.dumps(fields))
    with pytest.raises(drodsl.DroError, match="damaged"):
        drodsl.load_fit(path)


def test_each_fold_fills_from_its_own_training_rows():
    frame = with_gaps()
    tuning = model("fill = mean", REGRESSION).tune({"k": [0.3]}, frame, split="time", folds=1)
    train, test = by_hand(frame[:12], "mean"), by_hand(frame[12:], "mean", frame[:12])
    result = model("", REGRESSION).compile(train, {"k": 0.3}).solve()
    loss = ((test["c"] - test[["a", "b"]] @ result["w"]) ** 2).mean()
    assert tuning.scores["promised"].tolist() == pytest.approx([result.objective])
    assert tuning.scores["objective"].tolist() == pytest.approx([loss], rel=1e-4)


def test_only_the_columns_in_use_drop_a_row(load, refusal):
    frame = pd.DataFrame({"a": [1, None, 3, 4], "b": None, "kind": ["NA", "EU", "n/a", "EU"]})
    samples = load(frame, x="except b, kind", y="kind", fill="drop")
    assert (samples.random.tolist(), samples.place(1)) == ([[1], [4]], "t, row 3")
    assert "no training row has a value" in str(refusal(frame, x="a, b", fill="median"))
    assert "marks a missing value" in str(refusal(frame, x="a", y="kind", fill=0))
    assert "not finite" in str(refusal(frame.assign(b=np.inf), x="a, b", fill=0))


def test_a_missing_code_is_no_outcome_for_a_second_stage():
    rest = "random d = t[a]\nvar x >= 0\nrecourse y >= 0\nminimize x + 2 * E[y]\nsubject to { x + y >= d }"
    result = model("missing = [-1], fill = drop", rest).compile(pd.DataFrame({"a": [1, 2, -1, 3]})).solve()
    assert result.recourse({"d": 5})["y"] == pytest.approx(3)
    with pytest.raises(drodsl.DroError, match="missing"):
        result.recourse({"d": -1})
