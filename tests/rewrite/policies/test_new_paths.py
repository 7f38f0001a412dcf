"""A policy on paths that it has not seen, saved, and tuned."""

import json
import pickle

import numpy as np
import pytest

import drodsl
from drodsl.rewrite.policies import unknowns
from rewrite.policies.stock import CAP, FLOOR, HIGH, HOLD, LATE, LOW, costs, paths, stock_model, table
from support import compiled, solved

NEW = 20.6 + np.random.default_rng(5).normal(0, 6.1, (40, 3))
BOOKKEEPING = stock_model().replace("let cost =", "recourse paid[T]\nlet cost = price @ order + sum(paid) #")
BOOKKEEPING += f"subject to {{ paid >= {HOLD} * stock; paid >= -{LATE} * stock }}"


@pytest.fixture(scope="module", params=[stock_model(), BOOKKEEPING], ids=["alone", "with bookkeeping"])
def result(request):
    return solved(request.param + "\nreport bought = E[sum(order)]", table(paths(3, 12)))


def orders_at(result, demand):
    return result.recourse(table(demand))[["order[1]", "order[2]", "order[3]"]].to_numpy()


def test_the_future_changes_no_action(result):
    orders = orders_at(result, NEW)
    for period in range(3):
        later = orders_at(result, NEW + 3.3 * (np.arange(3) >= period))
        assert (later[:, : period + 1] == orders[:, : period + 1]).all()
        assert period == 2 or (later != orders).any()


def test_evaluate_follows_the_rule_and_counts_what_it_breaks(result):
    found, orders = result.evaluate(table(NEW)), orders_at(result, NEW)
    assert found.objective == pytest.approx(costs(orders, NEW).mean())
    assert found.reports["bought"] == pytest.approx(orders.sum(axis=1).mean())
    broken = {
        "order": ((orders < 0) | (orders > CAP)).any(axis=1).mean(),
        "floor": ((orders - NEW).cumsum(axis=1) < FLOOR).any(axis=1).mean(),
    }
    assert {name: each.share for name, each in found.constraints.items()} == pytest.approx(broken)
    assert min(broken.values()) > 0 and not found.holds
    assert result.evaluate(table(paths(3, 12))).holds


def test_a_saved_or_pickled_policy_acts_alike(result, tmp_path):
    result.save(tmp_path / "fit.json")
    expected = result.evaluate(table(NEW)).to_dict()
    assert drodsl.load_fit(tmp_path / "fit.json").evaluate(table(NEW)).to_dict() == expected
    assert (orders_at(pickle.loads(pickle.dumps(result)), NEW) == orders_at(result, NEW)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pairs": [[1, 2, 2], [1, 0, 1]]}, "uses what it cannot see"),
        ({"pairs": [[1, 2, 7], [0, 0, 1]]}, "numbers that it needs"),
        ({"coefficients": [1.0]}, "numbers that it needs"),
    ],
)
def test_a_damaged_rule_is_refused(result, tmp_path, change, message):
    result.save(path := tmp_path / "fit.json")
    fields = json.loads(path.read_text())
    fields["rules"]["order"] |= change
    path.write_text(json.dumps(fields))
    with pytest.raises(drodsl.DroError, match=message):
        drodsl.load_fit(path)


@pytest.mark.parametrize("fault", ["pairs", "expression"])
def test_the_check_catches_a_rewrite_that_looks_ahead(monkeypatch, fault):
    ahead, pairs, expression = np.array([[0], [1]]), unknowns._pairs, unknowns.rule_expression
    if fault == "pairs":
        monkeypatch.setattr(unknowns, "_pairs", lambda *given: pairs(*given) + ahead)
    else:
        monkeypatch.setattr(
            unknowns, "rule_expression", lambda m, i, p, *rest: expression(m, i, p + ahead, *rest)
        )
    found = compiled(stock_model(), table(paths(3))).solve()
    assert found.status == "failed" and "uses only what it sees" in found.messages[-1]


def test_tuning_scores_the_policy_on_held_out_paths():
    declared = "param r = 1\nambiguity P = wasserstein(r, norm = linf, order = inf)"
    text, demand = stock_model("worst(P) E[cost]", declared), paths(4, 16)
    tuning = drodsl.loads(text).tune({"r": [0.4, 1.9]}, table(demand), split="time", folds=1, jobs=1)
    for radius, score in tuning.scores[["r", "objective"]].to_numpy():
        trained = solved(text, table(demand[:8]), r=radius)
        assert score == pytest.approx(costs(orders_at(trained, demand[8:]), demand[8:]).mean(), rel=1e-4)
    assert tuning.result.rules


def test_a_saved_policy_predicts_its_actions(result, tmp_path):
    result.save(tmp_path / "fit.json")
    found = drodsl.load_fit(tmp_path / "fit.json").predict(table(NEW))
    assert found[["order[1]", "order[2]", "order[3]"]].to_numpy() == pytest.approx(orders_at(result, NEW))


def test_a_policy_over_a_support_runs_on_paths(tmp_path):
    text = stock_model("worst(X) (cost)").replace(" = past[units] by period per path", "")
    found = solved(text.replace('data past = "past.csv"', ""))
    found.save(tmp_path / "fit.json")
    fit, orders = drodsl.load_fit(tmp_path / "fit.json"), found.recourse(NEW).to_numpy()
    assert fit.predict(NEW).to_numpy() == pytest.approx(orders)
    assert fit.evaluate(NEW).objective == pytest.approx(costs(orders, NEW).max())
    share = ((orders < -1e-6) | (orders > CAP + 1e-6)).any(axis=1).mean()
    assert 0 < fit.evaluate(NEW).constraints["order"].share == pytest.approx(share)
    assert fit.evaluate(np.clip(NEW, LOW, HIGH)).holds


def test_new_paths_take_the_place_of_independent_values():
    found = solved(stock_model("worst(P) E[cost]", "ambiguity P = independent()"), table(paths(3, 4)))
    assert found.evaluate(table(NEW)).objective == pytest.approx(costs(orders_at(found, NEW), NEW).mean())


def test_explain_states_the_rule():
    text = " ".join(compiled(stock_model(), table(paths(3))).explain().split())
    assert "an affine function of only what it sees: demand[s] for s in T if s < t." in text
    assert "integer" not in text
