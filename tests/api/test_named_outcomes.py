"""Worst cases, conflicts and recourse name the members of sets."""

import pickle

import numpy as np
import pandas as pd
import pytest

import drodsl
from named_models import BY_POSITION, NETWORK, STORES, long, tables, wide

LANES = ["ship[Derby, York]", "ship[Derby, Leeds]", "ship[Crewe, Leeds]", "ship[Crewe, St Albans]"]


@pytest.fixture(scope="module")
def result():
    return drodsl.loads(NETWORK).compile(tables()).solve()


@pytest.fixture(scope="module")
def plain():
    return drodsl.loads(BY_POSITION).compile(wide()).solve()


def test_atoms_name_their_sample_and_their_members(result, plain):
    atoms = result.worst_case
    assert list(atoms) == ["source", "weight", "week", *(f"demand[{store}]" for store in STORES)]
    assert atoms.iloc[:, 3:].to_numpy() == pytest.approx(wide().loc[atoms["week"]].to_numpy())
    actions = result.recourse(atoms).to_numpy()
    cost = atoms["weight"] @ actions @ [1.3, 2.9, 1.1, 4.7, 19, 19, 19] + result["paid"].sum()
    assert cost == pytest.approx(plain.objective)


def test_new_outcomes_come_long_or_wide(result, plain, tmp_path):
    new = wide([20, 21, 25], seed=8)
    long(new).to_csv(tmp_path / "new.csv", index=False)
    expected = plain.recourse(new).to_numpy()
    for outcomes in (long(new), new[STORES[::-1]], tmp_path / "new.csv", new.stack()):
        actions = pickle.loads(pickle.dumps(result)).recourse(outcomes)
        assert list(actions)[:4] == LANES and list(actions.index) == [20, 21, 25]
        assert actions.to_numpy() == pytest.approx(expected, abs=1e-4)


def test_one_outcome_comes_by_member(result, plain):
    by_member = {"leeds ": 27.3, "St Albans": 31.9, "York": 8.2}
    expected = plain.recourse([8.2, 27.3, 31.9])
    series = pd.Series(by_member)
    for outcome in (by_member, series, {"demand": by_member}, {"demand": series}, [8.2, 27.3, 31.9]):
        actions = result.recourse(outcome)
        assert actions["ship"].to_numpy() == pytest.approx(expected["ship"], abs=1e-4)
        assert actions["ship"]["Derby", "York"] == pytest.approx(8.2)


def test_a_missing_member_is_named(result):
    with pytest.raises(drodsl.DroError, match=r"(?s)no value for the key `York`.*`Yrok`"):
        result.recourse({"Leeds": 1, "St Albans": 2, "Yrok": 3})
    with pytest.raises(drodsl.DroError, match="`21, York`"):
        result.recourse(long(wide([20, 21])).iloc[1:])


def test_an_outcome_without_recourse_names_the_member_and_the_sample():
    result = drodsl.loads(NETWORK).compile(tables(), {"most": 2.5}).solve()
    new = wide([20, 21]) / 10
    new.loc[21, "York"] = 99
    with pytest.raises(drodsl.DroError, match=r"`serve\[York\]`.* week `21`"):
        result.recourse(long(new))


def test_a_conflict_with_recourse_names_its_members():
    sales = wide()
    sales.loc[7, "St Albans"] = 71.5
    result = drodsl.loads(NETWORK).compile(tables(sales), {"most": 2.5}).solve()
    assert result.status == "infeasible"
    message = result.messages[-1]
    assert all(name in message for name in ("`serve[St Albans]`", "`supply[Crewe]`", "`room[Crewe]`"))
    assert "York" not in message and "Derby" not in message


def test_a_conflict_among_integers_names_its_members():
    text = """set S = ["a", "b", "c"]
    param need[S] = [4, 3, 8]
    var x[S] integer
    subject to { pairs[s in S]: 2 * x[s] == need[s] }"""
    assert "`pairs[b]`" in drodsl.loads(text).compile().solve().messages[0]


@pytest.mark.parametrize(
    "rows",
    [
        "time[p in P, t in T]: worst(U) (x[p, t] * sum(z[k] * a[p, k] for k in K)) <= t",
        "time[p in P, t in T]: 2 * worst(U) (x[p, t] * (a[p] @ z)) <= 2 * t",
    ],
)
def test_worst_cases_of_rows_are_keyed_by_member(rows):
    text = """set P = ["Derby", "Crewe"]
    set T = 1..3
    set K = ["bolt", "nut"]
    param a[P, K] = [[1.3, 0.7], [0.4, 2.1]]
    random z[K]
    support U { z >= 0; sum(z) <= 1 }
    var x[P, T] >= 0
    maximize sum(x)
    """
    cases = drodsl.loads(f"{text}subject to {{ {rows} }}").compile().solve().worst_cases
    assert list(cases) == [f"time[{p}, {t}]" for p in ("Derby", "Crewe") for t in (1, 2, 3)]
    for key, column, value in (("time[Derby, 3]", "z[bolt]", 3), ("time[Crewe, 2]", "z[nut]", 2)):
        assert (cases[key].atoms[column].item(), cases[key].value) == pytest.approx((1, value), abs=1e-5)


def test_worst_cases_under_a_set_are_keyed_by_member():
    text = """data sales = "sales.csv"
    set Stores = sales[store]
    random demand[Stores] = sales[units] per week
    var stock[Stores]
    ambiguity P = wasserstein(radius = 0.7, norm = l1)
    minimize sum(stock)
    subject to { enough[s in Stores]: worst(P) E[demand[s] - stock[s]] <= 0 }
    report least[s in Stores] = lowest(P) E[demand[s]]"""
    result, means = drodsl.loads(text).compile(long(wide())).solve(), wide().mean()
    for store in STORES:
        atoms = result.worst_cases[f"enough[{store}]"].atoms
        assert atoms["weight"] @ atoms[f"demand[{store}]"] == pytest.approx(means[store] + 0.7)
        assert result.worst_cases[f"least[{store}]"].value == pytest.approx(means[store] - 0.7)
    assert result["least"].to_numpy() == pytest.approx(np.array(means) - 0.7)


def test_an_unbounded_decision_is_named_by_member():
    result = drodsl.loads('set S = ["York", "Ely"]\nvar x[S, 2]\nminimize x["Ely", 1]').compile().solve()
    assert "`x[Ely, 1]` falls" in result.messages[0]


def test_two_values_over_two_sets_stay_apart():
    text = """data t = "t.csv"
    set Items = t[item]
    set Stores = t[store]
    random units[Items, Stores] = t[sold] per day
    random spare[Items, Stores] = t[spare] per day
    given heat = t[heat] per day
    recourse buy[Items, Stores]
    ambiguity P = tv(radius = 0.1)
    minimize worst(P) E[sum(buy)]
    subject to { buy >= units - 2 * spare + heat }
    report mean_units = E[units]"""
    keys = [pd.date_range("2024-01-30", periods=3), ["nut", "bolt"], ["York", "Ely"]]
    index = pd.MultiIndex.from_product(keys, names=["day", "item", "store"])
    table = pd.DataFrame(np.random.default_rng(1).uniform(1, 9, (12, 2)), index, ["sold", "spare"])
    table["heat"] = np.repeat([0.3, 1.9, 4.1], 4)
    result, needed = drodsl.loads(text).compile(table).solve(), table @ [1, -2, 1]
    assert {"day", "units[nut, York]", "spare[nut, York]", "heat"} <= set(result.worst_case)
    assert result.tables(table[::-1])["buy"]["value"].to_numpy() == pytest.approx(needed.to_numpy())
    means = table["sold"].groupby(["item", "store"]).mean().to_dict()
    assert result.evaluate(table).reports["mean_units"].to_dict() == pytest.approx(means)
    day = table.loc["2024-01-31"]
    outcome = {"units": day["sold"].swaplevel(), "spare": day["spare"].unstack(), "heat": 1.9}
    assert result.recourse(outcome)["buy"].to_dict() == pytest.approx(needed["2024-01-31"].to_dict())
    with pytest.raises(drodsl.DroError, match="no value for `units`"):
        result.recourse(day["sold"])


def test_outcomes_of_a_value_without_samples_come_by_member():
    text = """set S = 1..2
    random d[S]
    support U { 0 <= d <= 5 }
    recourse y[S] >= 0
    minimize worst(U) (sum(y))
    subject to { y >= 1.5 * d }"""
    result = drodsl.loads(text).compile().solve()
    assert result.recourse(pd.Series([3, 7], range(2, 0, -1)))["y"].to_dict() == {1: 10.5, 2: 4.5}
    assert result.recourse(pd.DataFrame({2: [3], 1: [7]})).iloc[0].to_dict() == {"y[1]": 10.5, "y[2]": 4.5}
