"""What is said when there is no ordinary optimum."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from drodsl import DroError
from support import CLASSIFIER, PORTFOLIO, SOLVERS, compiled, frame, optimum, returns, two_classes

X, Y = two_classes()
OVERLAPPING, SEPARABLE = frame(X, y=Y), frame(X + 3 * Y[:, None], y=Y)
PARTLY_SEPARABLE = OVERLAPPING.assign(rare=1.0 * (np.arange(30) == 1))
LOGISTIC = f"{CLASSIFIER}minimize E[logloss(y * (w @ x + b))]"


def robust(loss="hinge(y * (w @ x + b))", options="0.5, l2, 1", rest=""):
    return f"{CLASSIFIER}ambiguity P = wasserstein({options})\nminimize worst(P) E[{loss}] {rest}"


def named(result):
    return set(re.findall(r"(?:the \w+ of )?`[^`]+`", result.messages[0]))


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize(
    ("constraints", "conflict"),
    [
        ("a: u + v >= 3; spare: u <= 9; b: u <= 1; c: v <= 1; idle: v >= -5", {"`a`", "`b`", "`c`"}),
        ("spare: u <= 9; a: p + u <= -1; b: u >= 0", {"`a`", "`b`", "the bounds of `p`"}),
        ("spare: u <= 9; a: 0.2 <= k <= 0.8", {"`a`", "the integrality of `k`"}),
        ("a: l2([u, v]) <= 1; b: u + v >= 1.5; spare: u <= 0.9", {"`a`", "`b`"}),
        ("a: u >= 2e-9; b: u <= 1e-9; spare: v <= 1e9", {"`a`", "`b`"}),
        ("a: u >= 1.00001e9; b: u <= 1e9; spare: v <= 1", {"`a`", "`b`"}),
    ],
)
def test_a_conflict_is_minimal(solver, constraints, conflict):
    text = f"var u\nvar v\nvar p >= 0\nvar k {'integer' * ('k' in constraints)}\nminimize abs(u)\n"
    result = compiled(f"{text}subject to {{ {constraints} }}").solve(solver)
    assert (result.status, result.objective, named(result)) == ("infeasible", None, conflict)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_conflict_with_a_risk_gives_lines(solver):
    text = f"""{PORTFOLIO}ambiguity P = wasserstein(0.01, l2)
maximize E[r @ w]
subject to {{
  budget: sum(w) == 1
  cap: w <= 0.9
  tail: worst(P) CVaR[-r @ w, 0.9] <= 0.001
}}"""
    result = compiled(text, frame(returns())).solve(solver)
    assert result.messages == ("`budget` (line 7) and `tail` (line 9) cannot hold together",)


@pytest.mark.parametrize("solver", ["clarabel", "highs"])
@pytest.mark.parametrize("price", [1e-9, 1e9])
def test_only_the_decisions_that_run_away_are_named(solver, price):
    text = (
        f"var u[3]\nvar v\nmaximize {price} * (u[1] - abs(u[0]) - v)\nsubject to {{ u[2] <= -u[1]; v >= 1 }}"
    )
    result = compiled(text).solve(solver)
    assert result.status == "unbounded"
    assert "as `u[1]` grows and `u[2]` falls;" in result.messages[0]


def test_integers_can_run_away():
    result = compiled("var k integer\nminimize k").solve()
    assert (result.status, named(result)) == ("unbounded", {"`k`"})


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("data", [SEPARABLE, PARTLY_SEPARABLE], ids=["wholly", "partly"])
def test_separable_samples_leave_the_logistic_loss_unattained(solver, data):
    for text in (LOGISTIC, robust("logloss(y * (w @ x + b))", "0")):
        result = compiled(text, data).solve(solver)
        assert (result.status, result.objective, result.variables) == ("unattained", None, {})
        assert data is SEPARABLE or "`w[3]` grows and no finite" in result.messages[0]


@pytest.mark.parametrize(
    ("radius", "penalty", "status"),
    [(0.13, "0", "unattained"), (0, "0.01 * sum(w^2)", "unattained"), (0.13, "0.01 * v^2", "optimal")],
)
def test_only_its_own_penalty_holds_the_weight_of_a_given_column(radius, penalty, status):
    text = f"""
        data t = "t.csv"
        random x = t[except y, rare]
        given c = t[rare]
        label y = t[y]
        var w[len(x)]; var v; var b
        ambiguity P = wasserstein(radius = {radius})
        minimize worst(P) E[logloss(y * (w @ x + v * c + b))] + {penalty}
    """
    assert compiled(text, PARTLY_SEPARABLE).solve().status == status


def test_many_samples_with_a_thin_margin_are_unattained():
    x = np.random.default_rng(0).normal(size=(5000, 3))
    assert compiled(LOGISTIC, frame(x, y=np.sign(x @ [1, 2, 3]))).solve().status == "unattained"


@pytest.mark.parametrize(
    ("rest", "penalty", "bound"),
    [("+ 1e-4 * sum(w^2)", 1e-4, None), ("\nsubject to { abs(w) <= 1.5 }", 0, 1.5)],
)
def test_a_penalty_or_a_bound_holds_the_weights(rest, penalty, bound):
    x = SEPARABLE.drop(columns="y").to_numpy()
    expected = minimize(
        lambda v: 1e4 * (np.logaddexp(0, -Y * (x @ v[:3] + v[3])).mean() + penalty * v[:3] @ v[:3]),
        np.zeros(4),
        bounds=[(bound and -bound, bound)] * 3 + [(None, None)],
        tol=1e-14,
    )
    assert 1e4 * optimum(f"{LOGISTIC} {rest}", SEPARABLE).objective == pytest.approx(expected.fun, rel=1e-4)


@pytest.mark.parametrize("radius", [1e-2, 1e-6])
def test_a_radius_holds_the_weights(radius):
    assert optimum(robust("logloss(y * (w @ x + b))", radius), SEPARABLE).objective > radius


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (robust(), 1),
        (robust("logloss(y * (w @ x + b))"), np.log(2)),
        (robust(rest="+ 0.1 * l1(w)\nsubject to { w[0] >= 0; b <= 1 }"), 1),
        (robust(options="0.71, l1, 1, order = 2"), 1),
        (robust(options="1, l1, 1, order = inf"), 1),
    ],
)
def test_erased_labels_give_exactly_the_zero_model(text, value):
    result = optimum(text, SEPARABLE)
    assert (result["w"].tolist(), result["b"], result.objective) == ([0, 0, 0], 0, pytest.approx(value))
    assert "raise label_cost above" in result.messages[0]
    assert result.worst_cases["objective"].flipped_mass == pytest.approx(0.5)
    assert optimum(text, SEPARABLE, generic=True).objective == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        robust(options="0.49, l2, 1"),
        robust(options="0.6, l2, 1, order = 2"),
        robust(rest="- 2 * b\nsubject to { b <= 1 }"),
        robust(rest="\nsubject to { w[0] >= 1 }"),
        robust("[1, 9][y] * hinge(y * (w @ x + b))"),
        robust("hinge(y * (w @ x + b + 0.5))"),
    ],
)
def test_the_zero_model_is_not_assumed_where_its_conditions_fail(text):
    result = optimum(text, SEPARABLE)
    assert not any("zero" in message for message in result.messages)
    assert result.objective == pytest.approx(optimum(text, SEPARABLE, generic=True).objective)


def supported(conditions, radius=0.1):
    return f"""data t = "t.csv"
random x = t
support X {{ {conditions} }}
ambiguity P = wasserstein({radius}, l2, support = X)
var q
minimize worst(P) E[abs(x[0] - q) + x[1]]"""


@pytest.mark.parametrize("conditions", ["1 <= x <= 0", "l2(x) <= 1; sum(x) >= 2", "x[0] == 1; x[0] == 2"])
def test_an_empty_support_says_so(conditions):
    with pytest.raises(DroError, match="the support `X` is empty"):
        compiled(supported(conditions), X[:, :2])


def test_a_sample_outside_is_named_with_its_line_and_column(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n0.5,0.5\n0.2,1.001\n")
    with pytest.raises(DroError, match=r"(?s)t.csv, line 3 lies outside.*`b` is 1.001"):
        compiled(supported("0 <= x <= 1"), tmp_path / "t.csv")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("radius", [1e-12, 0.1])
@pytest.mark.parametrize("conditions", ["0 <= x <= 1", "sum(x) == 1; x >= 0", "l2(x) <= 1"])
def test_round_off_is_inside(solver, radius, conditions):
    exact = np.array([[0, 1], [1, 0], [0.25, 0.75]])
    rounded = optimum(supported(conditions, radius), exact + 1e-9 * np.array([-1, 2]), solver)
    assert rounded.objective == pytest.approx(optimum(supported(conditions, radius), exact).objective)
    assert rounded.worst_cases["objective"].value == pytest.approx(rounded.objective, rel=1e-5)


def test_a_time_limit_gives_a_feasible_point_and_its_true_value():
    x, y = two_classes(60, 12)
    problem = compiled(robust("logloss(y * (w @ x + b))", "0.01"), frame(x, y=y))
    result = problem.solve("clarabel", options={"max_iter": 3})
    value = np.logaddexp(0, -y * (x @ result["w"] + result["b"])).mean() + 0.01 * np.linalg.norm(result["w"])
    assert result.status == "limit"
    assert result.certificate.lower < problem.solve().objective < value <= result.objective + 1e-12


@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_with_no_time_the_status_is_limit(solver):
    problem = compiled(robust("logloss(y * (w @ x + b))", "0.01"), OVERLAPPING)
    result = problem.solve(solver, time_limit=1e-4, progress=lambda _: time.sleep(0.01))
    assert result.status == "limit"


def test_no_value_can_be_read_from_a_result_without_one():
    result = compiled("var u\nminimize u\nreport twice = 2 * u").solve()
    for name in ("u", "twice"):
        with pytest.raises(DroError, match="status is `unbounded`"):
            result[name]
    assert (result.worst_case, result.certificate, result.duals) == (None, None, {})


def test_too_many_pieces_are_refused_with_the_figure():
    text = f"{PORTFOLIO}ambiguity P = wasserstein(1, order = 2)\nminimize worst(P) E[hinge(-sum(abs(r - w)))]"
    with pytest.raises(DroError, match=r"about 10\^60 affine pieces, and the limit is 4,096"):
        compiled(text, np.eye(200))


def test_too_many_pairs_of_labels_are_refused_with_the_figure():
    text = """data t = "t.csv"
random x = t[x]
label y = t[y]
var w[classes(y)]
ambiguity P = wasserstein(0.1, label_cost = 1)
minimize worst(P) CVaR[multiclass_hinge(w * x, y), 0.5]"""
    with pytest.raises(DroError, match="10,000 pairs of a class and a label"):
        compiled(text, pd.DataFrame({"x": np.arange(1000.0), "y": np.arange(1000) % 100}))
