"""Whole models, against the adversary's problem."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import drodsl
from ambiguity.adversarial.relabelling import COSTS, ORDERS, highest, solved, table, text, value

FRAME = table()
ABSTAIN = f"costs({COSTS.tolist()})"
LOSSES = {
    "zero_one": 1 - np.eye(3),
    "ordinal": [[0, 1, 2], [1, 0, 1], [2, 1, 0]],
    "ordinal([1, 7, 2, 0])": [[0, 3, 1], [3, 0, 2], [1, 2, 0]],
    "taxonomy([0, [2, 9]], 1)": [[0, 3, 3], [3, 0, 4], [3, 4, 0]],
    ABSTAIN: COSTS,
    "costs([[0, 1, 4], [2, 0, 1], [3, 5, 0]], order = [2, 0, 1])": [[0, 1, 2], [5, 0, 3], [1, 4, 0]],
    'costs([[0, 2, 5], [1, 1, 0]], extra = ["wait", "treat"])': [[0, 2, 5], [1, 1, 0]],
}


def close(expected):
    return pytest.approx(expected, rel=3e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_has_the_adversarys_value(loss):
    expected = value(FRAME, LOSSES[loss])
    assert [solved(text(loss), FRAME, generic=g).objective for g in (False, True)] == [close(expected)] * 2


@pytest.mark.parametrize("solver", ["highs", "clarabel", "block"])
@pytest.mark.parametrize(
    ("norm", "radius"), [("l2", 0), ("l1", 0.1), ("l2", 0.05), ("linf", 0.03), ("l2", 1e6)]
)
def test_the_worst_relabelling_is_in_the_set_and_as_bad_as_promised(solver, norm, radius):
    frame = FRAME.assign(p=FRAME["p"].where(FRAME.index != 4, 0))
    result = solved(text(ABSTAIN, norm, more="weight p = t[p]"), frame, solver, r=radius)
    assert result.objective == close(
        value(frame, COSTS, radius=min(radius, 9), norm=norm, weights=frame["p"])
    )
    atoms, mass = result.worst_case, np.zeros((len(frame), 3))
    mass[atoms["source"], atoms["y"].astype(int)] = atoms["weight"]
    change = mass - np.eye(3)[frame["y"]] * frame[["p"]].to_numpy() / frame["p"].sum()
    assert np.abs(np.r_[change.sum(axis=0), change.sum(axis=1)]).max() < 1e-6
    assert np.linalg.norm((change.T @ frame[["a", "b"]].to_numpy()).ravel(), ORDERS[norm]) <= radius + 3e-6
    assert (mass @ COSTS.T).min(axis=1).sum() == pytest.approx(result.objective, rel=1e-5)
    assert result.worst_cases["objective"].flipped_mass > 0.01


def test_a_radius_that_hides_the_features_leaves_the_best_constant():
    frame = FRAME.assign(y=np.minimum(FRAME["y"], 1))
    chosen = np.eye(2)[frame["y"]]
    enough = np.linalg.norm((chosen - chosen.mean(axis=0)).T @ frame[["a", "b"]].to_numpy()) / len(frame)
    below, above = (drodsl.loads(text()).compile(frame, {"r": s * enough}) for s in (0.999, 1.001))
    assert ["constant prediction" in each.reductions for each in (below, above)] == [False, True]
    result = above.solve()
    assert result.objective == close(14 / 40) and set(result.predict(frame)["prediction"]) == {1}


@pytest.mark.parametrize(("scale", "offset", "cost"), [(1e6, 0, 1e-6), (1e-6, 0, 1e6), (1, 1e7, 1)])
def test_units_and_offsets_change_nothing(scale, offset, cost):
    plain = solved(text(ABSTAIN), FRAME)
    frame = FRAME.assign(a=scale * FRAME["a"] + offset, b=scale * FRAME["b"] - offset)
    result = solved(text(f"costs({cost} * {COSTS.tolist()})"), frame, None, r=0.05 * scale)
    assert result.objective == close(cost * plain.objective)
    assert result["guess"][:, :2] * scale / cost == pytest.approx(plain["guess"][:, :2], abs=1e-3)
    assert result.worst_cases["objective"].value == pytest.approx(result.objective, rel=1e-5)


def test_sparse_features_give_the_dense_answer():
    features = np.maximum(FRAME[["a", "b"]].to_numpy() - 1, 0)
    model = text(ABSTAIN).replace("t[a, b]", "t[except y]")
    problem = drodsl.loads(model).compile({"t": {"x": sparse.csr_array(features), "y": FRAME["y"]}})
    assert all(sparse.issparse(block.data) for block in problem.program.blocks)
    result = problem.solve("block")
    assert result.objective == close(value(FRAME, COSTS, features=features))
    assert result.worst_cases["objective"].value == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.parametrize(
    ("match", "features"), [("x[1]", FRAME[["b"]]), ("[x[0], g^2]", np.c_[FRAME["a"], FRAME["p"] ** 2])]
)
def test_any_function_of_the_data_can_be_matched(match, features):
    model = text(match=match).replace("predictor", "given g = t[p]\npredictor")
    assert solved(model, FRAME).objective == close(value(FRAME, 1 - np.eye(3), features=np.asarray(features)))


def test_many_samples_take_the_corners_and_agree_with_the_general_program():
    frame = table(3000, 4)
    problem = drodsl.loads(text()).compile(frame)
    assert "15 pieces" in problem.reductions["game corners"]
    result = problem.solve("block")
    assert result.objective == close(solved(text(), frame, "block", generic=True).objective)
    assert result.worst_cases["objective"].value == pytest.approx(result.objective, rel=1e-5)


def test_the_game_may_be_scaled_maximised_or_bounded():
    plain = solved(text(), FRAME)
    goal = "minimize worst(Q) E[miss(guess, y)]"
    gain = solved(text().replace(goal, "maximize worst(Q) (1 - 3 * E[miss(guess, y)])"), FRAME)
    assert (gain.objective, gain.radius_price) == pytest.approx(
        (1 - 3 * plain.objective, 3 * plain.radius_price), rel=1e-4
    )
    bounded = text().replace(goal, "var u\nminimize u\nsubject to { worst(Q) E[miss(guess, y)] <= u }")
    assert solved(bounded, FRAME).objective == close(plain.objective)
    slope = (solved(text(), FRAME, r=0.0501).objective - solved(text(), FRAME, r=0.0499).objective) / 2e-4
    assert plain.radius_price == pytest.approx(slope, rel=1e-2)


def test_reports_judge_the_trained_predictor():
    reports = """ambiguity R = conditional(y, x, 0.2, l1)
report seen = E[miss(guess, y)]
report same = highest(Q) E[miss(guess, y)]
report wider = highest(R) E[miss(guess, y)]"""
    result = solved(text(ABSTAIN, more=reports), FRAME)
    losses = result.predict(FRAME).filter(like="chance").to_numpy() @ COSTS
    assert result["seen"] == close(losses[FRAME.index, FRAME["y"]].mean())
    assert result["same"] == close(result.objective)
    assert result["wider"] == close(highest(FRAME, lambda q: cp.sum(cp.multiply(q, losses), 1), 0.2, "l1"))


def test_the_set_takes_an_ordinary_loss():
    model = """data t = "t.csv"\nrandom x = t[a, b]\nlabel y = t[y]\nvar W[3, 2]\nvar c[3]
ambiguity Q = conditional(y, x, 0.05)\nminimize worst(Q) E[multiclass_hinge(W @ x + c, y)]"""
    result = solved(model, FRAME)
    scores = FRAME[["a", "b"]].to_numpy() @ result["W"].T + result["c"]
    losses = (scores[:, None, :] + 1 - np.eye(3)).max(axis=2) - scores
    assert result.objective == close(highest(FRAME, lambda q: cp.sum(cp.multiply(q, losses), 1)))
    assert result.objective > losses[FRAME.index, FRAME["y"]].mean() + 0.05


def test_the_potentials_are_in_the_users_units_under_the_predictors_name():
    frame = FRAME.assign(a=1000 * FRAME["a"] + 1e6, y=pd.Series(list("uvw"))[FRAME["y"]].to_numpy())
    problem = drodsl.loads(text("ordinal", "linf")).compile(frame)
    model, result = problem.pyomo, problem.solve("highs")
    weights, intercepts = result["guess"][:, :2], result["guess"][:, 2]
    f, ranks = frame[["a", "b"]].to_numpy() @ weights.T + intercepts, np.arange(3)
    games = ((f + ranks).max(axis=1) + (f - ranks).max(axis=1)) / 2 - f[FRAME.index, FRAME["y"]]
    assert games.mean() + 0.05 * np.abs(weights).sum() == close(result.objective)
    assert [entry.value for entry in model.guess.values()] == pytest.approx(result["guess"].ravel())
