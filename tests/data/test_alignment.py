"""Names decide what goes with what. The right answer is that of the same numbers put in order by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import drodsl
from drodsl.estimators import ModelClassifier
from support import CLASSIFIER, frame, optimum, two_classes

NAMES, SHUFFLED = ["bonds", "gold", "tech"], ["tech", "bonds", "gold"]
RNG = np.random.default_rng(5)
TABLE = pd.DataFrame(RNG.normal([0.3, 0.5, 0.9], [0.2, 0.5, 0.9], (12, 3)), columns=NAMES)
OTHER = pd.DataFrame(RNG.normal([3.3, -1.5, 0.4], 0.7, (9, 3)), columns=NAMES)
VECTOR = pd.Series([0.53, 0.41, 0.27], NAMES)
MATRIX = pd.DataFrame([[0.31, 0.05, -0.02], [0.05, 0.73, 0.11], [-0.02, 0.11, 1.37]], NAMES, NAMES)
HEAD = 'param p = [1, 1, 1]\ndata t = "t.csv"\nrandom r = t\nvar w[len(r)] >= 0\nsubject to { sum(w) == 1 }\n'
SQUARE = HEAD.replace("[1, 1, 1]", "[[1, 0, 0], [0, 1, 0], [0, 0, 1]]")
CAPPED = HEAD + "maximize E[r @ w]\nsubject to { w <= p }"
APART = HEAD.replace(
    "random r = t", "random a = t[bonds]\nrandom b = t[gold]\nrandom c = t[tech]\nlet r = [a, b, c]"
)
WEIGHTED = "norm cost(u) = l2(u / p)\nambiguity P = wasserstein(0.7, cost)\nmaximize worst(P) E[r @ w]"
MODELS = {
    "constraint": (CAPPED, VECTOR),
    "bound": (HEAD.replace(">= 0", ">= 0 <= p") + "maximize E[r @ w]", VECTOR),
    "folded": (HEAD + "param q = -(2 / p)^2 * 0.01\nmaximize E[r @ w] + q @ w - w @ w", VECTOR),
    "each worst": (
        HEAD + "ambiguity P = kl(0.1)\nmaximize E[r] @ w\nsubject to { worst(P) E[r] - 1 + w <= p }",
        VECTOR,
    ),
    "support": (HEAD + "support U { p - 1 <= r <= p }\nmaximize worst(U) (r @ w) - w @ w", VECTOR),
    "norm": (HEAD + WEIGHTED, VECTOR),
    "norm of single columns": (APART + WEIGHTED, VECTOR),
    "list": (APART + "maximize E[r @ w]\nsubject to { w <= p }", VECTOR),
    "mean": (HEAD + "ambiguity P = moments(mean = p)\nmaximize worst(P) E[r @ w] - w @ w", VECTOR),
    "quadratic": (SQUARE + "minimize w @ p @ w - E[r @ w]", MATRIX),
    "covariance": (
        SQUARE + "ambiguity P = moments(covariance = p)\nminimize worst(P) CVaR[-r @ w, 0.8]",
        MATRIX,
    ),
    "matrix norm": (
        SQUARE + "support U { l2(p @ r) <= 1 }\nmaximize worst(U) (r @ w) + 0 * sum(p @ w) + sum(p.T @ w)",
        MATRIX,
    ),
}


def shuffled(value):
    return value[SHUFFLED] if value.ndim == 1 else value.loc[SHUFFLED, NAMES[::-1]]


def refusal(text, data=TABLE, **params):
    with pytest.raises(drodsl.DroError) as refused:
        drodsl.loads(text).compile(data, params)
    assert refused.value.diagnostics[0].code == "labels"
    return refused.value.diagnostics[0].message


@pytest.mark.parametrize("name", MODELS)
def test_a_param_is_matched_wherever_it_stands(name):
    text, value = MODELS[name]
    right, found = optimum(text, TABLE, p=value.to_numpy()), optimum(text, TABLE, p=shuffled(value))
    assert found.objective == right.objective and np.array_equal(found["w"], right["w"])
    if value.ndim == 1:
        assert not np.allclose(optimum(text, TABLE, p=shuffled(value).to_numpy())["w"], right["w"], atol=1e-3)
    foreign = shuffled(value).rename(lambda label: label + " fund", axis=value.ndim - 1)
    if name != "list":
        assert "it lacks `bonds`, `gold`, `tech`" in refusal(text, p=foreign)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (VECTOR.rename({"gold": "glod"}), "it lacks `gold`, and it has `glod` besides"),
        (VECTOR.drop("bonds"), "it lacks `bonds`"),
        (pd.Series({**VECTOR, "oil": 0.3}), "it has `oil` besides"),
        (VECTOR.rename({"gold": "tech"}), "`tech` twice"),
        (pd.Series([0.5, 0.4, 0.3], [2, 0, 1]), "it has `2`, `0`, `1` besides"),
    ],
)
def test_labels_that_do_not_fit_are_named(value, said):
    assert said in refusal(CAPPED, p=value)


def test_labels_are_compared_as_headers_are_and_default_ones_are_positions():
    numbered = pd.Series(VECTOR.to_numpy())
    for table, value in [
        (TABLE, shuffled(VECTOR).rename(lambda label: f" {label.upper()}")),
        (TABLE, numbered),
        (TABLE.to_numpy(), numbered[[2, 0, 1]]),
        (TABLE.to_numpy(), VECTOR),
        (TABLE.set_axis([2, 0, 1], axis=1), numbered.set_axis([2, 0, 1]).sort_index()),
    ]:
        np.testing.assert_allclose(optimum(CAPPED, table, p=value)["w"], [0.32, 0.41, 0.27], atol=1e-6)


def test_a_square_frame_with_labels_on_one_axis_is_not_torn_apart():
    text = MODELS["quadratic"][0]
    assert (
        optimum(text, TABLE, p=MATRIX.reset_index(drop=True)).objective
        == optimum(text, TABLE, p=MATRIX).objective
    )
    assert "no labels" in refusal(text, p=MATRIX.loc[SHUFFLED, SHUFFLED].reset_index(drop=True))


def test_a_param_follows_a_slice_and_an_index_follows_the_table():
    sliced = HEAD.replace("[1, 1, 1]", "1") + "maximize E[r @ w]\nsubject to { w[[2, 1]] <= p }"
    np.testing.assert_allclose(
        optimum(sliced, TABLE, p=VECTOR[["gold", "tech"]])["w"], [0.32, 0.41, 0.27], atol=1e-6
    )
    indexed = HEAD + "maximize E[r @ w]\nsubject to { w[2] <= p[2]; w[1] <= p[1] }"
    np.testing.assert_allclose(
        optimum(indexed, TABLE, p=shuffled(VECTOR))["w"], [0.32, 0.41, 0.27], atol=1e-6
    )


PLAN = """param gain = [1, 1, 1]\nparam low = [0, 0, 0]\nparam high = [1, 1, 1]
param use = [[1, 1, 1], [1, 1, 1]]
param stock = [1, 1]\nvar x[3] >= low <= high\nmaximize gain @ x\nsubject to { use @ x <= stock }"""


def test_without_a_table_the_first_param_sets_the_order():
    use = pd.DataFrame([[1.3, 0.7, 2.1], [0.4, 1.9, 0.6]], ["wood", "hours"], NAMES)
    params = {"gain": VECTOR, "low": 0.9 * VECTOR, "high": 1.2 * VECTOR, "use": use}
    params["stock"] = pd.Series({"wood": 1.55, "hours": 1.3})
    right = optimum(PLAN, **{name: value.to_numpy() for name, value in params.items()})["x"]
    mixed = {**params, "high": shuffled(params["high"]), "use": use[SHUFFLED], "stock": params["stock"][::-1]}
    problem = drodsl.loads(PLAN).compile(params=mixed)
    np.testing.assert_allclose(problem.solve()["x"], right)
    np.testing.assert_allclose(problem.with_params({"gain": shuffled(VECTOR)}).solve()["x"], right)
    assert "it lacks `gold`" in refusal(PLAN, None, **{**params, "high": VECTOR.drop("gold")})
    assert "param `gain`" in refusal(PLAN, None, **{**params, "high": VECTOR.set_axis(list("abc"))})


def test_costs_follow_the_classes():
    text = """param C = [[0, 1], [1, 0]]\ndata t = "t.csv"\nrandom x = t[except y]\nlabel y = t[y]
    predictor guess of y\nloss harm = costs(C{})
    ambiguity Q = conditional(label = y, match = x, radius = 0.01)
    minimize worst(Q) E[harm(guess, y)]"""
    x, y = two_classes()
    rows, costs = frame(x, y=np.where(y > 0, "sick", "fit")), [[0, 4.3], [0.7, 0], [0.9, 0.3]]
    labelled = pd.DataFrame(costs, ["fit", "sick", "abstain"], ["fit", "sick"]).iloc[[2, 0, 1], ::-1]
    right = optimum(text.format(""), rows, C=costs).objective
    for order in ("", ', order = ["sick", "fit"]'):
        assert optimum(text.format(order), rows, C=labelled).objective == pytest.approx(right)


def test_every_way_in_matches_labels(tmp_path):
    model, right = drodsl.loads(CAPPED), [0.32, 0.41, 0.27]
    changed = model.compile(TABLE).with_params({"p": shuffled(VECTOR)})
    assert changed.params["p"].equals(VECTOR) and "w" in changed.explain()
    changed.solve().save(tmp_path / "fit.json")
    np.testing.assert_array_equal(drodsl.load_fit(tmp_path / "fit.json").params["p"], VECTOR)
    np.testing.assert_allclose(
        model.tune({"p": [shuffled(VECTOR)]}, TABLE, folds=2, jobs=1).result["w"], right, atol=1e-6
    )

    text = HEAD + "param q = [1, 1, 1]\nmaximize E[r @ w] + 9 * p @ w\nsubject to { w <= q }"
    grid, fixed = {"p": (each for each in [VECTOR, shuffled(VECTOR)])}, {"q": shuffled(VECTOR)}
    tuning = drodsl.loads(text).tune(grid, TABLE.to_numpy(), fixed, folds=2, jobs=1)
    assert len(tuning.standings) == 1
    np.testing.assert_allclose(tuning.result["w"], [0.53, 0.41, 0.06], atol=1e-6)

    (x, y), caps = two_classes(), pd.Series({"x2": 0.11, "x0": 0.07, "x1": 0.23})
    text = "param c = 1\n" + CLASSIFIER + "minimize E[logloss(y * (w @ x + b))]\nsubject to { w <= c }"
    fitted = ModelClassifier(text, {"c": caps}).fit(frame(x), y)
    np.testing.assert_allclose(fitted.fits_[0]["w"], [0.07, 0.23, 0.11], atol=1e-5)


TWO = """param eps = 0.2\ndata a = "a.csv"\ndata b = "b.csv"\nrandom d = a{}\nrandom e = b{}\nvar x[3]
ambiguity P = kl(eps)\nminimize E[sum((x - d)^2)] + worst(P) E[sum(abs(x - e))]"""
IN_ORDER, MIXED = {"a": TABLE, "b": OTHER}, {"a": TABLE, "b": OTHER[SHUFFLED]}


def test_two_tables_are_matched_by_name(tmp_path):
    right, found = (optimum(TWO.format("", ""), data) for data in (IN_ORDER, MIXED))
    assert found.objective == pytest.approx(right.objective) and "matched by name" in found.messages[0]
    pd.testing.assert_frame_equal(found.worst_case, right.worst_case, atol=1e-5)
    found.save(tmp_path / "fit.json")
    new = {"a": OTHER[NAMES[::-1]], "b": TABLE[SHUFFLED]}
    by_hand = ((found["x"] - OTHER) ** 2).sum(axis=1).mean() + abs(found["x"] - TABLE).sum(axis=1).mean()
    for fit in (found, drodsl.load_fit(tmp_path / "fit.json")):
        assert fit.evaluate(new).objective == pytest.approx(by_hand)
    model = drodsl.loads(TWO.format("", ""))
    tuned = [model.tune({"eps": [0.1]}, data, folds=2, jobs=1).best.mean for data in (IN_ORDER, MIXED)]
    assert tuned[0] == pytest.approx(tuned[1])
    sparse = {"a": TABLE, "b": pd.DataFrame.sparse.from_spmatrix(csr_array(MIXED["b"]), columns=SHUFFLED)}
    assert optimum(TWO.format("", ""), sparse).objective == pytest.approx(right.objective)


def test_a_written_order_is_kept(tmp_path):
    own, other = "[bonds, gold, tech]", "[tech, bonds, gold]"
    by_name, by_position = (
        optimum(TWO.format("", ""), {"a": TABLE, "b": b}) for b in (OTHER, OTHER[SHUFFLED].to_numpy())
    )
    written = optimum(TWO.format(own, other), MIXED)
    assert written.objective == pytest.approx(by_position.objective) != by_name.objective
    np.testing.assert_allclose(
        optimum(TWO.format("", other), IN_ORDER)["x"], by_name["x"][[2, 0, 1]], atol=1e-4
    )

    # A fit goes by the columns that it lists, even if they were paired by position.
    written.save(path := tmp_path / "fit.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "model": TWO.format("", "")}))
    assert drodsl.load_fit(path).evaluate(IN_ORDER).objective == written.evaluate(IN_ORDER).objective


def test_tables_that_are_never_paired_keep_their_orders():
    text = 'data a = "a.csv"\ndata b = "b.csv"\nrandom d = a\nrandom e = b\nreport m = E[d]\nreport n = E[e]'
    found = optimum(text, MIXED)
    np.testing.assert_allclose(found["n"], OTHER[SHUFFLED].mean())
    assert "each keeps its own" in found.messages[0]
    np.testing.assert_allclose(optimum(text + " - E[d]", MIXED)["n"], OTHER.mean() - TABLE.mean())


def test_headers_that_partly_match_are_refused():
    misspelt = {"a": TABLE, "b": MIXED["b"].rename(columns={"gold": "glod"})}
    assert "it lacks `gold`, and it has `glod` besides" in refusal(TWO.format("", ""), misspelt)


def test_an_outcome_for_the_recourse_is_read_by_its_labels():
    text = 'data t = "t.csv"\nrandom r = t\nrecourse y[3]\nminimize E[sum(y)]\nsubject to { y >= r }'
    np.testing.assert_allclose(optimum(text, TABLE).recourse({"r": shuffled(VECTOR)})["y"], VECTOR)
