"""Values over sets come back with their names, and equal those of the same model written by position."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.display.tables import value_tables

NAMED = """
set Plants = ["Derby", "Crewe", "Luton"]
set Weeks = 1..2
param cost[Plants] = [3.1, 1.7, 2.3]
param cap[Plants] = [inf, 4.3, 2.9]
var make[Plants, Weeks] >= 0
var spare[Plants, 2] >= 0.5
var y[2] >= 1
minimize sum(cost * make) + sum(spare) + sum(y)
subject to {
  need[t in Weeks]: sum(make[p, t] for p in Plants) >= 5.2 * t
  room: make <= cap
  band[p in Plants]: 0.3 <= make[p, 1] <= 9
  sized: y <= 3
}
report spent[p in Plants] = cost[p] * sum(make[p, t] for t in Weeks)
"""
BY_POSITION = """
var make[3, 2] >= 0
minimize sum([3.1, 1.7, 2.3] @ make) + 5
subject to {
  need: sum(make, axis = 0) >= [5.2, 10.4]
  room: make <= [[inf], [4.3], [2.9]]
  band: 0.3 <= make[:, 0] <= 9
}
"""
PLANTS = ["Derby", "Crewe", "Luton"]


def solved(text, data=None, **params):
    return drodsl.loads(text).compile(data, params).solve("highs")


@pytest.fixture(scope="module")
def result():
    return solved(NAMED)


def test_values_equal_those_by_position(result):
    plain = solved(BY_POSITION)
    assert result["make"].index.names == ["Plants", "Weeks"]
    assert result["make"].unstack().loc[PLANTS].to_numpy() == pytest.approx(plain["make"])
    assert result["make"]["Derby", 2] == pytest.approx(3.2)
    assert result["spent"][PLANTS].to_numpy() == pytest.approx([3.1, 1.7, 2.3] * plain["make"].sum(axis=1))
    assert result["spare"]["Luton", 1] == 0.5
    assert isinstance(result["y"], np.ndarray) and isinstance(result.duals["sized"], np.ndarray)
    for name in ("need", "room", "band"):
        assert result.duals[name].to_numpy() == pytest.approx(plain.duals[name].ravel())
    assert result.fit["make"].equals(result["make"])


def test_duals_of_chains_and_infinite_bounds_keep_their_keys(result):
    expected = {("Crewe", 1): 0.6, ("Crewe", 2): 1.4, ("Luton", 1): 0, ("Luton", 2): 0.8}
    assert result.duals["room"].to_dict() == pytest.approx(expected)
    assert result.duals["band"].index.names == ["link", "Plants"]
    assert result.duals["band"][0, "Derby"] == pytest.approx(0.8)


def test_links_of_a_chain_may_differ_in_their_sets():
    result = solved('set A = ["a", "b"]\nvar x[A]\nvar t\nminimize sum(x)\nsubject to { c: 1.5 <= t <= x }')
    assert result.to_dict()["duals"]["c"] == [
        {"link": 0, "A": None, "value": 2},
        {"link": 1, "A": "a", "value": 1},
        {"link": 1, "A": "b", "value": 1},
    ]
    assert ("c[0]", "2") in value_tables(result)[-1]


def test_json_has_records_with_iso_dates_and_a_key_called_value():
    table = pd.DataFrame(
        {"day": pd.to_datetime(["2024-03-02", "2024-03-01"]), "value": [7, 8], "c": [1.5, 2.5]}
    )
    text = 'data t = "t.csv"\nset S = t[day, value]\nparam c[S] = t[c]\nvar x[S] >= c\nminimize sum(x)'
    result = solved(text, table)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["variables"]["x"] == [
        {"day": "2024-03-01", "value_key": 8, "value": 2.5},
        {"day": "2024-03-02", "value_key": 7, "value": 1.5},
    ]
    assert "x[2024-03-01, 8]" in result._repr_html_()


def test_a_large_sparse_answer_shows_its_nonzero_entries():
    result = solved("set S = 1..90\nvar x[s in S] >= (s if s > 70 else 0)\nminimize sum(x)")
    rows = value_tables(result)[0]
    assert rows[1:] == [*((f"x[{s}]", str(s)) for s in range(71, 91)), ("... and 70 zero entries",)]


def test_pickle_and_deepcopy_keep_the_names(result):
    for again in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert again.to_dict() == result.to_dict()
        assert again.fit["make"].equals(result["make"])
