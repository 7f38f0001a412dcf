"""A table read in parts is the table that its parts make when they are put together in memory."""

import itertools

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.base.parts import InMemory
from drodsl.data.distributed import gathering, pieces
from drodsl.data.distributed.medians import medians

ROWS = 240


def model(columns="random x = t[except y]\nlabel y = t[y]", options="", ambiguity="chi2(radius = 0.1)"):
    return drodsl.loads(
        f'data t = table("t.parquet"{options})\n{columns}\nvar w[len(x)]\nambiguity P = {ambiguity}\n'
        "minimize worst(P) E[abs(w @ x - 1)]"
    )


def table(**more):
    random = np.random.default_rng(4)
    frame = pd.DataFrame(random.normal(size=(ROWS, 3)) * [1, 37.3, 0.02], columns=list("abc"))
    return frame.assign(**{"y": np.where(np.arange(ROWS) < 100, "no", "yes")} | more)


def cut(frame, ends=(0, 1, 1, 70, 100, 215, ROWS)):
    return [frame.iloc[start:stop].copy() for start, stop in itertools.pairwise(ends)]


def read(model, source):
    return model.read(source)["t"]


def agree(model, frames):
    whole = read(model, pd.concat([each for each in frames if len(each)], ignore_index=True))
    pilot = read(model, InMemory(frames))
    parts = pilot.parts.map(lambda part: part)
    assert pilot.total_count == whole.count and all(part.count for part in parts)
    for name in ("random", "given", "weights"):
        joined = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_allclose(joined, getattr(whole, name), rtol=1e-13)
    for each in (pilot, *parts):
        rows = each.positions
        np.testing.assert_allclose(each.random, whole.random[rows], rtol=1e-13)
        assert (each.facts, each.levels) == (whole.facts, whole.levels)
        assert each.random_columns == whole.random_columns
        assert each.fills == {name: pytest.approx(own, rel=1e-13) for name, own in whole.fills.items()}
        ours, theirs = ([one.label, *one.categories.values()] for one in (each, whole))
        for own, other in filter(all, zip(ours, theirs, strict=True)):
            assert repr(own.names) == repr(other.names) and (own.codes == other.codes[rows]).all()
    return pilot, whole


def refusal(model, source):
    with pytest.raises(drodsl.DroError) as raised:
        read(model, source)
    return [(each.code, each.message) for each in raised.value.diagnostics]


@pytest.mark.parametrize("members", ['["c", "a"]', "columns(t[except y])"])
def test_the_header_may_name_the_members_of_a_set(members):
    named = model(f"set S = {members}\nrandom x[S] = t[except y]", ", fill = mean")
    frame = table()
    frame.loc[[3, 180], "a"] = np.nan
    frames = cut(frame)
    frames[3] = frames[3][["y", "c", "a", "b"]]
    whole, pilot = read(named, frame), read(named, InMemory(frames))
    np.testing.assert_allclose(np.vstack(pilot.parts.map(lambda part: part.random)), whole.random, rtol=1e-13)
    assert (pilot.random_columns, pilot.notes) == (whole.random_columns, whole.notes)
    found, expected = named.compile(InMemory(frames)).solve(), named.compile(frame).solve()
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    assert found.evaluate(InMemory(frames)).objective == pytest.approx(found.evaluate(frame).objective)


def test_a_member_without_a_column_is_named():
    lacking = model('set S = ["c", "d"]\nrandom x[S] = t[except y]')
    assert refusal(lacking, InMemory(cut(table()))) == refusal(lacking, table())


def test_parts_may_differ_in_size_order_of_columns_type_and_classes():
    frames = cut(table())
    frames[2] = frames[2][["y", "c", "a", "b"]].astype({"b": int, "y": "category"})
    frames[4] = frames[4].astype({"a": np.float32, "y": "category"})
    pilot, _ = agree(model(), frames)
    assert pilot.label.names == ("no", "yes")


@pytest.mark.parametrize(
    "labels", [[0, 1.0, 1, 0, 1.0, 1], ["Yes", "no", "yes", "NO", "yes ", "no"], [True, True, False] * 2]
)
def test_the_whole_names_the_classes(labels):
    agree(model(), [frame.assign(y=label) for frame, label in zip(cut(table()), labels, strict=True)])


def test_weights_groups_and_given_values():
    random = np.random.default_rng(1)
    weights = np.where((np.arange(ROWS) < 70) | (random.random(ROWS) < 0.2), 0, random.random(ROWS) / 7)
    frame = table(m=weights, g=np.arange(ROWS) // 50)
    columns = "random x = t[a, b]\ngiven z = t[c]\nlabel y = t[y]\nweight m = t[m]"
    pilot, whole = agree(model(columns, ambiguity="groups(by = t[g])"), cut(frame))
    assert pilot.notes == whole.notes and "were scaled to 1" in whole.notes[0]


def test_the_pilot_has_the_extremes_and_every_class(monkeypatch):
    monkeypatch.setattr(gathering, "PILOT_ROWS", 9)
    weights = np.random.default_rng(2).random(ROWS) * (np.arange(ROWS) % 3 > 0)
    frame = table(m=weights, y=np.where(np.arange(ROWS) == 200, "rare", "usual"))
    frame.loc[3, "a"] = 50  # it has no weight
    own = model("random x = t[a, b, c]\nlabel y = t[y]\nweight m = t[m]")
    pilot, _ = agree(own, cut(frame))
    held = frame[weights > 0]
    assert {200, held.m.idxmin(), *held[list("abc")].idxmin(), *held[list("abc")].idxmax()} <= {
        *pilot.positions
    }
    assert pilot.count < 20 and pilot.weights.min() > 0 and pilot.weights.sum() == pytest.approx(1)
    np.testing.assert_array_equal(read(own, InMemory(cut(frame))).positions, pilot.positions)


@pytest.mark.parametrize("fill", ["mean", "median", "0.5", "drop"])
def test_fills_come_from_the_whole(fill):
    frame = table()
    frame.loc[[5, 150, 151], "a"], frame.loc[70:99, "b"], frame.loc[220, "c"] = np.nan, np.nan, -9
    frames = cut(frame)
    frames[3] = frames[3].drop(columns="b")
    pilot, whole = agree(model(options=f", missing = [-9], fill = {fill}"), frames)
    (note,) = whole.notes
    assert pilot.notes == (note.replace("first row 5", "first t, partition 2, row 4"),)
    assert pilot.place(pilot.count - 1) == "t, partition 5, row 24"


def test_medians_are_exact():
    random = np.random.default_rng(3)
    values = random.normal(size=(101, 6)) * [1, 1e300, 1e-310, 1, 1, 0]
    values[:, 3], values[::2, 4] = np.round(values[:, 3]), np.nan
    found = medians(InMemory(np.split(values, [7, 7, 60])), (~np.isnan(values)).sum(axis=0))
    np.testing.assert_array_equal(found, np.nanmedian(values, axis=0))


def test_onehot_has_the_categories_of_the_whole():
    towns = np.repeat(["York", "leeds", "Leeds", "Hull", None, "Ely"], ROWS // 6)
    frame = table(town=towns, size=np.arange(ROWS) // 90, m=1.0 * (towns != "Hull"))
    own = model("random x = onehot(t[town, size])\ngiven z = t[a]\nweight m = t[m]", ", fill = mean")
    pilot, whole = agree(own, cut(frame))
    assert pilot.notes == whole.notes and "in 40 rows" in whole.notes[0] and whole.random.shape[1] == 6


@pytest.mark.parametrize(
    "columns",
    [
        {"y": "same"},
        {"y": np.arange(ROWS) // 2},
        {"k": np.arange(ROWS)},
        {"index": np.random.default_rng(0).permutation(ROWS) + 5},
        {"customer_id": np.arange(ROWS) // 3},
        {"when": 20240101 + np.arange(ROWS) % 20},
    ],
)
def test_whole_columns_are_refused_as_in_memory(columns):
    frame = table(**columns)
    assert refusal(model(), InMemory(cut(frame))) == refusal(model(), frame)


def test_a_column_that_is_odd_only_in_each_part_is_kept():
    frames = [each.assign(k=np.arange(len(each)), row=np.arange(len(each)) * 1.0) for each in cut(table())]
    frames[2]["a"], frames[4]["b"] = 20240101.0, np.arange(len(frames[4]))
    agree(model(), frames)


def test_no_weight_or_no_rows_at_all():
    own = model("random x = t[a, b]\nweight m = t[m]")
    assert refusal(own, InMemory(cut(table(m=0)))) == refusal(own, table(m=0))
    assert refusal(own, InMemory([table(m=1)[:0]])) == refusal(own, table(m=1)[:0])
    for fill in ("drop", "median"):
        own, frame = model(options=f", fill = {fill}"), table(a=np.nan)
        assert refusal(own, InMemory(cut(frame))) == refusal(own, frame)


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [("a", np.nan, "missing"), ("b", np.inf, "not finite"), ("y", None, "empty"), ("m", -2.0, "negative")],
)
def test_a_bad_cell_is_named_with_its_partition_and_row(column, cell, words, monkeypatch):
    monkeypatch.setattr(pieces, "PART_CELLS", 100)
    frame = table(m=1.0)
    frame.loc[163, column] = cell
    own = model("random x = t[a, b]\nlabel y = t[y]\nweight m = t[m]")
    ((_, message),) = refusal(own, InMemory(cut(frame)))
    assert message.startswith(f"t, partition 4, row 63, column `{column}`") and words in message


def test_numbers_as_text_are_read_only_where_they_mean_one_thing():
    frames = cut(table(a="0.5"))
    agree(model(), frames)
    frames[4]["a"] = "1,250"
    assert "depends on the other rows" in refusal(model(), InMemory(frames))[0][1]
    agree(model(options=', decimal = "."'), frames)


def test_what_needs_one_process_refuses_parts():
    parts = InMemory(cut(table()))
    for attempt in (model().tune, model().evaluate, model().backtest):
        with pytest.raises(drodsl.DroError, match="needs its rows in one process"):
            attempt(data=parts)
    long = drodsl.loads(
        'data t = "t.csv"\nset S = t[y]\nrandom d[S] = t[a] per b\nvar q\nminimize E[abs(q - sum(d))]'
    )
    assert "needs it in one process" in refusal(long, parts)[0][1]


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "rows [new]").mkdir()
    for k, frame in enumerate(cut(table())):
        frame.to_parquet(folder / f"part-{3 * k}.parquet", row_group_size=40)
    for name in ("_SUCCESS", ".part-0.parquet", "notes.txt"):
        (folder / name).write_text("x")
    return folder


def test_a_folder_or_a_pattern_is_one_table(files):
    for source in (files, files / "*", files / "part-*.parquet", files.parent / "**" / "*.parquet"):
        samples = read(model(), source)
        np.testing.assert_array_equal(samples.random, table()[list("abc")])
        assert samples.place(163) == f"{files / 'part-12.parquet'}, row 63"
    assert read(model(options=", rows = 103"), files).count == 103
    assert "matches no Parquet files" in refusal(model(), files / "other*")[0][1]
    (files / "part-7.parquet").write_text("x")
    assert "part-7.parquet as Parquet" in refusal(model(), files)[0][1]


def test_folders_give_columns(tmp_path):
    frame = table(year=2020 + np.arange(ROWS) // 120, y=np.where(np.arange(ROWS) < 100, "a/b", "c d"))
    frame.to_parquet(tmp_path, partition_cols=["year", "y"])
    samples = read(model(), tmp_path)
    np.testing.assert_array_equal(samples.random, frame[["a", "b", "c", "year"]])
    assert samples.label.names == ("a/b", "c d") and samples.label.codes.sum() == 140
