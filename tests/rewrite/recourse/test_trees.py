import json
import pickle

import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.base import limits
from drodsl.rewrite.recourse import scenarios
from rewrite.recourse.stock_tree import HEAD, by_hand, costs, paths, table
from support import compiled, optimum


def model(measure="E[cost]", kind=""):
    return HEAD.format(kind=kind) + f"ambiguity P = tv(0.15)\nminimize 0.2 * room + {measure}\n"


# The worst mean within a total variation r is r times the largest cost, and 1 - r times the CVaR at r.
MEASURES = {
    "E[cost]": {},
    "0.6 * E[cost] + 0.4 * CVaR[cost, 0.7]": {"mean": 0.6, "tail": 0.4, "level": 0.7},
    "CVaR[cost, 0.8]": {"mean": 0, "tail": 1, "level": 0.8},
    "worst(P) E[cost]": {"mean": 0, "tail": 0.85, "level": 0.15, "top": 0.15},
}


@pytest.mark.parametrize(("seed", "measure"), list(enumerate(MEASURES)))
@pytest.mark.parametrize(("kind", "solver"), [("", None), ("", "highs"), ("integer", None)])
def test_a_tree_has_the_value_of_copies_tied_by_equations(seed, measure, kind, solver):
    demand, price, weights = data = paths(seed + 4 * bool(solver))
    result = optimum(model(measure, kind), table(*data), solver)
    assert result.objective == pytest.approx(by_hand(*data, **MEASURES[measure], integer=bool(kind)))
    orders = result["order"].unstack()
    assert orders.index.tolist() == list(range(100, 100 + len(demand))) and list(orders) == [1, 2, 3]
    if measure == "E[cost]":
        paid = costs(orders.to_numpy(), demand, price)
        assert 0.2 * result["room"] + weights[1:] @ paid[1:] == pytest.approx(result.objective)


def test_the_program_has_one_variable_and_one_row_for_each_node():
    moves = np.indices((2, 3, 4)).reshape(3, -1).T + 1.5
    text = """data t = "t.csv"
    random d = t
    recourse y[k in 0..2] sees(d[s] for s in 0..2 if s < k)
    minimize E[sum(y)]
    subject to { y[0] >= 1; y[1] >= d[0]; y[2] >= y[1] + d[1] }"""
    text = text.replace("recourse", "set K = 0..2\nrecourse").replace("in 0..2", "in K")
    problem = compiled(text, pd.DataFrame(moves, columns=list("abc")))
    assert (problem.size.variables, problem.size.constraints) == (1 + 2 + 6, 1 + 2 + 6)
    assert problem.solve().objective == pytest.approx(1 + 2 + 4.5)


def test_a_branch_below_the_threshold_gets_its_best_plan():
    text = """data t = "t.csv"
    random first = t[first]
    random second = t[second]
    recourse early >= 0 <= 100 sees(first)
    recourse late >= 0 <= 100
    minimize CVaR[early + 2.5 * late, 0.9]
    subject to { early + late >= first + second }"""
    data = {"first": [1.5] * 3 + [40.25] * 2, "second": [1.25, 2.5, 6.75, 3.5, 9.5]}
    result = optimum(text, pd.DataFrame(data))
    assert result["early"].tolist() == pytest.approx([4, 4, 4, 49.75, 49.75], abs=1e-5)
    assert result["late"].tolist() == pytest.approx([0, 0, 4.25, 0, 0], abs=1e-5)


SERIES = """data t = "t.csv"
random a = t[a]
random b = t[b]
random c = t[c]
given g = t[g]
{}
recourse late >= 0
minimize E[x + y + 3 * late + 0 * g]
subject to {{ x + y + late >= a + b + c }}"""
MEASURED = {"a": [1.5, 2.5, 3.5, 4.5], "b": [7.0, 1, 4, 2], "c": [2.0, 3, 9, 5], "g": [0, 0, 1, 1]}


def with_sights(x, y, **columns):
    declared = f"recourse x >= 0 sees({x})\nrecourse y >= 0 sees({y})"
    return compiled(SERIES.format(declared), pd.DataFrame(MEASURED | columns))


@pytest.mark.parametrize(("x", "y"), [("", "a"), ("a", "a, b"), ("g", "g, a"), ("a, b, c, g", "b")])
def test_measured_series_would_know_their_future(x, y):
    with pytest.raises(drodsl.DroError, match=r"(?s)would know its future.*`affine`"):
        with_sights(x, y)


def test_a_sample_that_comes_twice_shares_no_history():
    with pytest.raises(drodsl.DroError, match="would know its future"):
        with_sights("", "a", **{name: values * 2 for name, values in MEASURED.items()})


@pytest.mark.parametrize(
    ("x", "y", "columns", "expected"),
    [
        ("", "", {}, 11.5 + 3 * 5 / 4),
        ("", "a, b, c, g", {}, 11.25),
        ("g", "g", {}, 13.5),
        ("a", "a, b", {"a": [1.5, 1.5, 3.5, 3.5]}, 10.75),  # the last stage holds no surprise
        ("a", "a", {"b": [2.0] * 4, "c": [1.0] * 4, "g": [0] * 4}, 6.0),  # what is unseen never varies
        ("a", "a", {name: values[:1] for name, values in MEASURED.items()}, 10.5),
    ],
)
def test_what_is_no_foresight_is_solved(x, y, columns, expected):
    assert with_sights(x, y, **columns).solve().objective == pytest.approx(expected)


def test_a_chance_meeting_of_series_is_remarked_on():
    result = with_sights(
        "a", "a, b", **{k: [*v, v[0] + (k != "a"), 9.25] for k, v in MEASURED.items()}
    ).solve()
    assert "in 4 of the 6 outcomes, what `x` sees also tells it `b`" in result.messages[-1]


def test_the_verifier_notices_a_decision_that_looks_ahead(monkeypatch):
    data, true = table(*paths(1)), scenarios.Tree.of

    def all_seeing(views, samples):
        tree = true(views, samples)
        return scenarios.Tree(tree.rows, tree.nodes, {"order": np.full(3, len(tree.nodes) - 1)})

    monkeypatch.setattr(scenarios.Tree, "of", all_seeing)
    result = compiled(model(), data).solve()
    assert result.status == "failed" and "cannot tell apart" in result.messages[-1]


@pytest.fixture(scope="module")
def planned():
    demand, price, weights = paths(2)
    data = demand, price, np.full(len(weights), 1 / len(weights))
    return data, optimum(model() + "report ordered = E[sum(order)]", table(*data))


def test_new_paths_follow_the_tree_whatever_comes_after(planned, tmp_path):
    (demand, price, weights), result = planned
    new = demand[::-1] + np.array([0, 0, 1.37]), price[::-1], weights
    orders = result["order"].unstack().to_numpy()[::-1]
    assert np.array_equal(result.recourse(table(*new)), orders)
    result.save(tmp_path / "fit.json")
    for each in (result, pickle.loads(pickle.dumps(result)), drodsl.load_fit(tmp_path / "fit.json")):
        found = each.evaluate(table(*new))
        assert found.objective == pytest.approx(0.2 * result["room"] + costs(orders, *new[:2]).mean())
        assert found.reports["ordered"] == pytest.approx(orders.sum(axis=1).mean())


def test_a_path_that_leaves_the_tree_is_named(planned):
    (demand, price, weights), result = planned
    demand = demand.copy()
    demand[2, 1] = 20.5
    for follow in (result.recourse, result.evaluate):
        with pytest.raises(
            drodsl.DroError, match=r"(?s)path `102` leaves.*`order\[3\]`.*`demand\[2\]` = 20.5"
        ):
            follow(table(demand, price, weights))


def test_a_path_that_breaks_a_constraint_costs_infinity(planned):
    (demand, price, weights), result = planned
    demand = demand.copy()
    demand[3, 2] = -90
    with pytest.raises(drodsl.DroError, match=r"no recourse meets `fits`.* path `103`"):
        result.recourse(table(demand, price, weights))
    assert result.evaluate(table(demand, price, weights)).objective == np.inf


@pytest.mark.parametrize("damage", [lambda fields: fields.pop("tree"), lambda f: f["tree"]["outcomes"].pop()])
def test_a_fit_without_its_whole_tree_is_refused(planned, tmp_path, damage):
    planned[1].save(path := tmp_path / "fit.json")
    damage(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))
    with pytest.raises(drodsl.DroError, match="damaged"):
        drodsl.load_fit(path)


def test_the_actions_are_in_the_tables_and_the_json(planned):
    result = planned[1]
    rows = [{"path": p, "Weeks": k, "value": v} for (p, k), v in result["order"].items()]
    assert result.to_dict()["actions"]["order"] == rows == result.tables()["order"].to_dict("records")


def test_a_conflict_names_the_samples_that_share_a_decision():
    text = """data t = "t.csv"
    random a = t[a]
    random b = t[b]
    recourse x sees(a)
    minimize E[x]
    subject to { low: x >= b; high: x <= b + 2 }"""
    result = compiled(text, pd.DataFrame({"a": [1, 1, 2, 2], "b": [3.5, 4.5, 1.25, 7.5]})).solve()
    assert result.status == "infeasible" and "indexed first by a sample" in result.messages[-1]
    assert result.messages[-2] == "`low[3]` (line 6) and `high[2]` (line 6) cannot hold together"


def test_tuning_names_a_path_that_the_other_paths_do_not_cover():
    text = "param r = 0\n" + model("worst(P) E[cost]").replace("tv(0.15)", "tv(r)")
    tuned = drodsl.loads(text).tune({"r": [0.1]}, table(*paths(1)), folds=5)
    assert tuned.best is None and any("leaves the scenario tree" in message for message in tuned.messages)


@pytest.mark.parametrize(("name", "limit"), [("TREE_CELLS", 20), ("TREE_VIEWS", 2)])
def test_a_tree_past_a_limit_is_refused(monkeypatch, name, limit):
    monkeypatch.setattr(limits, name, limit)
    with pytest.raises(drodsl.DroError, match=f"the limit is {limit}"):
        compiled(model(), table(*paths(0)))


def test_the_samples_of_a_node_share_its_dual():
    text = """data t = "t.csv"
    random a = t[a]
    random b = t[b]
    weight w = t[w]
    recourse x sees(a)
    minimize E[b * x]
    subject to { floor: x >= a }"""
    data = pd.DataFrame({"a": [1.5, 1.5, 2.5, 2.5], "b": [3.0, 7, 1, 2], "w": [1, 3, 4, 0]})
    assert optimum(text, data).duals["floor"].tolist() == pytest.approx([0.75, 2.25, 0.5, 0])


def test_pyomo_and_predictions_know_the_nodes(planned):
    (demand, price, _), result = planned
    data = table(*planned[0])
    assert list(compiled(model(), data).pyomo.order)[:2] == [(100, 1), (100, 2)]
    paid = costs(result["order"].unstack().to_numpy(), demand, price)
    assert result.predict(data)["loss"].tolist() == pytest.approx(paid.tolist())
