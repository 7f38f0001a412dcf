import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import drodsl
from drodsl import DroError
from drodsl.base import limits
from drodsl.ir.metrics.training import Penalty, Schedule, train
from drodsl.metrics import metric
from drodsl.ui.cli import main
from metric_games import payoffs, worst_metric

HEAD = """
param radius = 0.03
data train = "rows.csv"
random x = train[a, b]
label y = train[kind]
predictor guess of y
ambiguity Q = conditional(label = y, match = x, radius = radius, norm = {norm})
"""
F1 = "maximize worst(Q) E[f1(guess, y)]\n"


def rows(n, seed=0):
    generator = np.random.default_rng(seed)
    labels = np.arange(n) % 3 == 0
    x = generator.normal(size=(n, 2)) + np.outer(labels, [2, 1])
    return pd.DataFrame({"a": 10 + x[:, 0], "b": 3 * x[:, 1], "kind": np.where(labels, "yes", "no")})


def model(body, norm="linf"):
    return drodsl.loads(HEAD.format(norm=norm) + body)


def enumerated(name, frame, norm="linf", radius=0.03):
    return worst_metric(
        name, frame[["a", "b"]].to_numpy(), (frame.kind == "yes").to_numpy() * 1, radius, norm
    )


@pytest.mark.parametrize(
    ("name", "norm", "radius", "solver"),
    [
        ("f1", "linf", 0.03, "highs"),
        ("f2", "l1", 0.1, "clarabel"),
        ("kappa", "linf", 0.0, "highs"),
        ("mcc", "l1", 0.1, "block"),
        ("specificity", "linf", 50.0, None),
        ("precision_at(2)", "linf", 0.1, None),
        ("30 * TP - 100 * FN - 5 * FP", "l1", 0.1, None),
    ],
)
def test_the_program_gives_the_game_over_all_label_vectors(name, norm, radius, solver):
    frame = rows(7, 3)
    text = f"metric m = {name}\nmaximize worst(Q) E[m(guess, y)]"
    result = model(text, norm).compile(frame, {"radius": radius}).solve(solver)
    expected = enumerated(name, frame, norm, radius)
    assert (result.status, result.exact, result.certificate.checked) == ("optimal", True, ("lower", "upper"))
    assert result.objective == pytest.approx(expected, rel=2e-6)

    # The worst case is a mixture of relabellings, against which no predictions do better.
    atoms, (_, _, table) = result.worst_case, payoffs(name, 7)
    drawn = atoms.pivot(index="draw", columns="source", values="kind").to_numpy() == "yes"
    chances = atoms.groupby("draw").weight.sum().to_numpy()
    assert (table[:, drawn @ 2 ** np.arange(7)[::-1]] @ chances).max() == pytest.approx(expected, rel=2e-5)
    change = (chances @ drawn - (frame.kind == "yes")).to_numpy() / 7
    assert change.sum() == pytest.approx(0, abs=1e-6)
    assert np.abs(change @ frame[["a", "b"]].to_numpy()).max() <= radius + 1e-5


def test_parameters_factors_and_constraints():
    frame = rows(6, 3)
    best = enumerated("f2", frame)
    text = "param beta = 1\nmetric f(b) = fbeta(b)\nminimize 1 - worst(Q) (2 * E[f(beta)(guess, y)])"
    assert model(text).compile(frame, {"beta": 2}).solve().objective == pytest.approx(1 - 2 * best, abs=1e-6)
    text = "var q <= {}\nmaximize q\nsubject to {{ floor: worst(Q) E[f2(guess, y)] >= q }}"
    assert model(text.format(1)).compile(frame).solve().objective == pytest.approx(best, abs=1e-6)
    slack = model(text.format(0.1)).compile(frame).solve()
    assert slack.worst_cases["floor"].value == pytest.approx(best, abs=1e-5)


def test_the_positive_class_can_be_the_first():
    frame = rows(7, 3)
    renamed = frame.assign(kind=frame.kind.map({"yes": "fraud", "no": "ok"}))
    result = model('maximize worst(Q) E[f1(guess, y, positive = "fraud")]').compile(renamed).solve()
    assert result.objective == pytest.approx(enumerated("f1", frame), abs=1e-6)
    assert "the positive class of `f1` is `fraud`" in result.messages
    assert abs(result.objective - model(F1).compile(renamed).solve().objective) > 0.01
    new = rows(200, 1).replace({"yes": "fraud", "no": "ok"})
    scored = metric("f1").score(result.fit.predict(new).prediction == "fraud", new.kind == "fraud")
    found = result.fit.evaluate(new)
    assert [found.objective, found.scores["f1"]] == pytest.approx([scored, scored])
    assert scored > 0.6


def test_a_fixed_count_predicts_the_highest_scores():
    frame = rows(12)
    text = "maximize worst(Q) E[precision_at(3)(guess, y)]\nreport found = E[precision_at(3)(guess, y)]"
    result = model(text).compile(frame).solve()
    predicted = result.fit.predict(frame)
    top = predicted.score.nlargest(3).index
    assert set(top) == set(predicted.index[predicted.prediction == "yes"])
    assert result["found"] == pytest.approx((frame.kind[top] == "yes").mean())


def test_many_rows_train_by_seeded_batches_and_claim_nothing():
    frame, options = rows(300), {"steps": 100, "batch": 12}
    problem = model(F1 + "report score = E[f1(guess, y)]").compile(frame)
    result = problem.solve(options=options)
    assert not (problem.exact or result.exact) and "mini-batches" in problem.reductions
    fields = result.to_dict()
    assert fields["certificate"] == {"lower": None, "upper": None, "gap": None, "checked": []}
    assert fields["bounds"] == {"lower": None, "upper": None}
    assert any("100 mini-batches of 12 rows with seed 0" in message for message in result.messages)
    predicted = result.fit.predict(frame).prediction == "yes"
    assert result["score"] == pytest.approx(metric("f1").score(predicted, frame.kind == "yes"))
    assert result["score"] > 0.75  # the best rule scores about 0.81, and a constant one 0.5
    first, again, other = (problem.solve(options={"steps": 3, "seed": seed})["guess"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert problem.solve(time_limit=1e-6).status == "limit"
    for refused in (lambda: problem.pyomo, lambda: result.worst_case, lambda: problem.write("one.lp")):
        with pytest.raises(DroError, match="mini-batch"):
            refused()
    with pytest.raises(DroError, match=f"the limit is {limits.METRIC_PROGRAM_ROWS}"):
        problem.solve("highs")
    for bad in ({"batch": 1}, {"step": 5}, {"seed": "x"}):
        with pytest.raises(DroError, match="solver-option"):
            problem.solve(options=bad)


@pytest.mark.parametrize("norm", ["l1", "linf"])
def test_batches_of_all_the_rows_approach_the_exact_value(norm, monkeypatch):
    frame = rows(7, 3)
    monkeypatch.setattr(limits, "METRIC_EXACT_ROWS", 6)
    problem = model(F1, norm).compile(frame, {"radius": 0.2})
    expected = enumerated("f1", frame, norm, 0.2)
    assert problem.solve(options={"steps": 120, "batch": 7}).objective == pytest.approx(expected, abs=0.01)
    assert problem.solve("highs").objective == pytest.approx(expected, abs=1e-6)


def test_sparse_features_train_as_dense_ones_do():
    frame = rows(60).assign(constant=0.1)
    x, labels = frame[["a", "b", "constant"]].to_numpy(), (frame.kind == "yes").to_numpy()
    one, other = (
        train(metric("gpr"), form, labels, Penalty(0.01, 2), Schedule(6, 5)) for form in (x, csr_array(x))
    )
    assert one.weights == pytest.approx(other.weights, abs=1e-5)
    assert one.weights[2] == 0 != one.weights[0]


def test_the_commands_solve_and_tune(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rows(90).to_csv("rows.csv", index=False)
    (tmp_path / "m.dro").write_text(HEAD.format(norm="l2") + "maximize worst(Q) E[mcc(guess, y)]")
    quick = ["--option", "steps=12", "--option", "batch=8"]
    assert main(["solve", "m.dro", *quick]) == 0
    assert "mini-batches" in capfd.readouterr().out
    assert main(["tune", "m.dro", *quick, "--grid", "radius=100,0.01", "--folds", "2", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["best"]["setting"] == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("metric jaccard = TP / (TP + FP + FN)\n" + F1, "`jaccard` is not linear in TP"),
        ("metric m = TP / x\n" + F1, "`x` is a random value"),
        ("metric m = TP / Ap\n" + F1, "did you mean `AP`"),
        ("minimize worst(Q) E[f1(guess, y)]", "use `maximize`"),
        ("maximize E[f1(guess, y)]", "only against a `conditional` set"),
        ("maximize worst(Q) E[fbeta(guess, y)]", "needs its parameters first"),
        ('maximize worst(Q) E[f1(guess, y, positive = "Yes")]', "did you mean `yes`"),
        ("weight p = train[w]\n" + F1, "cannot take their weights"),
        (F1 + "report r = lowest(Q) E[f1(guess, y)]", "only a plain `E`"),
        (F1 + "report r = E[x[0] * f1(guess, y)]", "only a plain `E`"),
        (F1 + "report r = E[zero_one(guess, y)]", "trained for a metric"),
        (
            "maximize worst(Q) E[precision_at(2)(guess, y)]\nreport r = E[f1(guess, y)]",
            "not how `guess` predicts",
        ),
        ("var q <= 1\nmaximize q + worst(Q) E[f1(guess, y)]", "no other decision"),
        ("maximize worst(Q) E[precision_at(99)(guess, y)]", "only 60 rows"),
    ],
)
def test_a_model_is_refused_with_the_reason(body, reason):
    with pytest.raises(DroError, match=reason):
        model(body).compile(rows(60).assign(w=1))


def test_three_classes_are_refused():
    with pytest.raises(DroError, match="needs two classes"):
        model(F1).compile(rows(9).assign(kind=list("abc") * 3))
