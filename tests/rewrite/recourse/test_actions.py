import json

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ui.cli import main
from rewrite.recourse.two_stage import DATA, L1_BOX, MUST_SERVE, PRICES, SUPPLY, cost_at, demands, network
from support import optimum


@pytest.fixture(scope="module")
def result():
    return optimum(network(L1_BOX), DATA)


def test_a_table_gets_the_cheapest_feasible_actions(result):
    fresh = (1.4 * demands(20, seed=1)).set_axis(range(100, 120))
    actions = result.recourse(fresh[["d1", "d0"]].assign(note="text"))
    assert actions.index.equals(fresh.index)
    y = actions[["ship[0, 1]", "ship[1, 0]", "rush[0]", "rush[1]"]].to_numpy()
    assert y.min() >= 0 and (y > 0).any(axis=0).all()
    assert (y @ SUPPLY.T + result["stock"] >= fresh.to_numpy() - 1e-7).all()
    assert y @ PRICES == pytest.approx([cost_at(result["stock"], row) for row in fresh.to_numpy()])


@pytest.mark.parametrize(
    "outcome",
    [
        {"d1": 0, "d0": 30},
        {"d": [30, 0]},
        pd.Series({"d1": 0, "d0": 30}),
        [30, 0],
        np.array([30.0, 0]),
        next(pd.DataFrame({"d1": [0], "d0": [30]}).itertuples()),
    ],
    ids=range(6),
)
def test_one_outcome_gets_a_dict(result, outcome):
    actions, stock = result.recourse(outcome), result["stock"]
    assert actions["ship"] == pytest.approx(np.array([[0, 0], [stock[1], 0]]))
    assert actions["rush"] == pytest.approx([30 - stock.sum(), 0])


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ({"d0": 1}, "has no column `d1`"),
        ({"d": [1, 2, 3]}, "`d` has 2 entries"),
        ({"d": [1, 2], "d0": 1}, "`d0` twice"),
        ([1], "must have 2 values"),
        ({"d0": 1, "d1": float("nan")}, "d1"),
        (None, "not a table"),
        ([{"d0": 1, "d1": 2}, 3], "is not a number"),
    ],
)
def test_a_bad_outcome_is_refused(result, outcome, message):
    with pytest.raises(drodsl.DroError, match=message):
        result.recourse(outcome)


def test_an_outcome_without_recourse_names_the_constraints():
    result = optimum(MUST_SERVE.format("kl(0.1)"), DATA)
    assert result.recourse(DATA).to_numpy() == pytest.approx(DATA.to_numpy(), rel=1e-5)
    with pytest.raises(drodsl.DroError, match=r"`constraint_1` .* and `constraint_2` .* row 1"):
        result.recourse(pd.DataFrame({"d0": [1, 10], "d1": [1, 10]}))
    with pytest.raises(drodsl.DroError, match=r"`constraint_1` .* and the bounds of `made`"):
        result.recourse([-1, 1])


def test_a_huge_outcome_is_served_and_excuses_no_other():
    text = 'data t = "t.csv"\nrandom d = t[d0]\nrecourse y >= 0\nmaximize E[y]\nsubject to { y <= d }'
    result, mixed = optimum(text, DATA), pd.DataFrame({"d0": [1e9, -100]})
    assert result.recourse(pd.DataFrame({"d0": [1e25, 1]}))["y"].tolist() == [1e25, 1]
    for refused in (result.recourse, drodsl.loads(text).compile):
        with pytest.raises(drodsl.DroError, match=r"no recourse meets .* row 1"):
            refused(mixed)


def test_a_tiny_coefficient_counts():
    text = """data t = "t.csv"
    random d = t[d0]
    recourse y[2] >= 0
    minimize E[[1e-10, 2] @ y]
    subject to { [1e-10, 1] @ y >= d }"""
    assert optimum(text, DATA).recourse([1])["y"] == pytest.approx([1e10, 0])


def test_labels_given_values_and_values_without_samples():
    text = """data t = "t.csv"
    random d = t[d0]
    given g = t[d1]
    label kind = t[k]
    recourse y
    minimize E[y]
    subject to { y >= d + g + [0, 100][kind] }"""
    result = optimum(text, DATA.assign(k=list("aabab")))
    assert result.objective == pytest.approx(DATA.sum(axis=1).mean() + 40)
    assert result.recourse({"d": 1, "g": 2, "kind": "b"}) == {"y": pytest.approx(103)}
    with pytest.raises(drodsl.DroError, match=r"`c` .* is not a class"):
        result.recourse({"d0": 1, "d1": 2, "k": "c"})
    bare = "random z[2]\nrecourse y\nsupport U { l2(z) <= 1 }\nminimize worst(U) (y)\nsubject to { y >= z }"
    result = optimum(bare)
    assert result.objective == pytest.approx(1, rel=1e-6)
    assert result.recourse({"z": [0.5, -1]}) == result.recourse({"z[0]": 0.5, "z[1]": 0}) == {"y": 0.5}


def test_the_command_line(result, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.dro").write_text(network(L1_BOX))
    DATA.to_csv("t.csv", index=False)
    (tmp_path / "new.csv").write_text("d1,d0\n0,30\n")
    expected = result.recourse("new.csv")
    assert main(["solve", "m.dro", "--recourse", "new.csv", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["recourse"] == [pytest.approx(expected.iloc[0].to_dict())]
    assert main(["solve", "m.dro", "--recourse", "new.csv"]) == 0
    assert "ship[1, 0]" in capfd.readouterr().out
    assert main(["solve", "m.dro", "--recourse", "new.csv", "--actions", "out.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
    assert main(["solve", "m.dro", "--recourse", "new.csv", "--actions", "new.csv"]) == 2
    assert main(["solve", "m.dro", "--actions", "out.csv"]) == 2
    (tmp_path / "new.csv").write_text("d1\n0\n")
    capfd.readouterr()
    assert main(["solve", "m.dro", "--recourse", "new.csv"]) == 2
    shown = capfd.readouterr()
    assert "optimal" in shown.out and "no column `d0`" in shown.err
