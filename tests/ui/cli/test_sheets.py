"""`--tables`, and the other files of a model over sets."""

import openpyxl
import pandas as pd
import pytest

import drodsl
from named_models import NETWORK, long, tables, wide

ODD = """
set S = ["=1+1", "#N/A", "a, b"]
var x[S] >= [1.5, 2.5, 3.5]
var X[2, 2] >= 1
var con >= 2
var a_name_that_is_too_long_for_a_sheet_1 >= 3
var a_name_that_is_too_long_for_a_sheet_2 >= 4
minimize sum(x) + sum(X) + con + a_name_that_is_too_long_for_a_sheet_1 + a_name_that_is_too_long_for_a_sheet_2
subject to { total: sum(x) >= 1 }
report total = sum(x)
"""


@pytest.fixture
def network(folder):
    for name, table in {**tables(), "new": long(wide([20, 21], seed=8))}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "m.dro").write_text(NETWORK)
    return drodsl.load(folder / "m.dro").compile().solve()


def test_a_folder_gets_a_file_for_each_value(run, folder, network):
    done = run("solve m.dro --tables out --recourse new.csv --json")
    names = {path.name for path in (folder / "out").iterdir()}
    assert names == {"size.csv", "paid.csv", "ship.csv", "short.csv"} | {
        f"{c}.dual.csv" for c in ("room", "serve", "supply")
    }
    assert pd.read_csv("out/size.csv", index_col=0)["value"].to_dict() == pytest.approx(
        network["size"].to_dict()
    )
    ship = pd.read_csv("out/ship.csv", index_col=["week", "plant", "store"])["value"]
    expected = network.recourse(wide([20, 21], seed=8).loc[21])["ship"]
    assert ship[21].to_dict() == pytest.approx(expected.to_dict())
    assert done.json["recourse"][1]["week"] == 21
    assert done.json["recourse"][1]["ship[Crewe, Leeds]"] == pytest.approx(expected["Crewe", "Leeds"])
    network.write_tables("again", "new.csv")
    assert all((folder / "again" / name).read_text() == (folder / "out" / name).read_text() for name in names)


def test_the_terminal_names_outcomes_and_members(run, network):
    lines = run("solve m.dro --recourse new.csv --save fit.json").lines
    assert "week recourse value" in lines and any(line.startswith("21 ship[Derby, York]") for line in lines)
    assert any(line.startswith("paid[Crewe]") for line in run("evaluate fit.json new.csv").lines)
    assert [line.split(",")[0] for line in run("predict fit.json new.csv").lines] == ["week", "20", "21"]
    assert run("crosscheck m.dro").code == 0


def test_a_workbook_keeps_text_as_text_under_safe_names(run):
    assert run("solve m.dro --tables out.xlsx --solver highs", ODD).code == 0
    book = openpyxl.load_workbook("out.xlsx")
    long_names = ["a_name_that_is_too_long_for_a_s", "a_name_that_is_too_long_for_a_2"]
    assert book.sheetnames == ["x", "X_2", "con_", *long_names, "total", "total.dual"]
    assert list(book["x"].values) == [("S", "value"), ("=1+1", 1.5), ("#N/A", 2.5), ("a, b", 3.5)]
    assert {cell.data_type for cell in book["x"]["A"]} == {"s"}
    assert list(book["X_2"].values)[::2] == [("index", "index_2", "value"), (0, 1, 1), (1, 1, 1)]
    assert list(book["total"].values) == [("value",), (7.5,)]


def test_a_csv_file_keeps_text_as_text(run, folder):
    run("solve m.dro --tables out --solver highs", ODD)
    assert (folder / "out" / "x.csv").read_text() == 'S,value\n\'=1+1,1.5\n#N/A,2.5\n"a, b",3.5\n'


def test_no_input_is_replaced(run, folder):
    (folder / "x.csv").write_text(text := "item,least\na,1\n")
    model = """data t = "x.csv"
    set S = t[item]
    param c[S] = t[least]
    var y >= 0
    var x[S] >= c
    minimize sum(x) + y"""
    assert "it is the model or its data" in run("solve m.dro --tables .", model).err
    with pytest.raises(drodsl.DroError, match="it is the model or its data"):
        drodsl.load("m.dro").compile().solve().write_tables(folder)
    assert (folder / "x.csv").read_text() == text and not (folder / "y.csv").exists()


@pytest.mark.parametrize(("path", "reason"), [("out.csv", "not a folder"), ("no/out", "there is no folder")])
def test_a_bad_place_is_refused(run, path, reason):
    assert reason in run(f"solve svm.dro --tables {path}").err


def test_nothing_is_written_without_a_solution(run, folder):
    done = run("solve m.dro --tables out", "var x >= 1\nminimize x\nsubject to { x <= 0 }")
    assert "out was not written" in done.out and not (folder / "out").exists()
