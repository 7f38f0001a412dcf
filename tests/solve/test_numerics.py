"""A model stated in other units, or from another origin, has a value that follows from the plain one's."""

from functools import partial

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

from support import (
    CLASSIFIER,
    PORTFOLIO,
    REGRESSION,
    SOLVERS,
    compiled,
    frame,
    linear_trend,
    optimum,
    returns,
    two_classes,
)

X, Y = two_classes()
_, T = linear_trend()
R = returns()
HINGE, LOGISTIC = "hinge(y * (w @ x + b))", "logloss(y * (w @ x + b))"
ABSOLUTE, SQUARED = "abs(t - w @ x - b)", "(t - w @ x - b)^2"


def classifier(loss=HINGE, norm="l2", unit=1.0, offset=0.0, box=None, radius=0.1, cost=1.0, extra="", x=X):
    """Column k is in units `unit[k]`, and the norm undoes that."""
    units = np.broadcast_to(unit, x.shape[1])
    common = float(units.max())
    lower, upper = ((offset + side * (box or 0) * units).tolist() for side in (-1, 1))
    text = f"""{CLASSIFIER}norm cost(u) = {norm}({(common / units).tolist()} * u)
{f"support X {{ {lower} <= x <= {upper} }}" * bool(box)}
ambiguity P = wasserstein({radius * common}, cost, {cost * common}{", X" * bool(box)})
minimize worst(P) E[{loss}] {extra}
"""
    return text, frame(x * units + offset, y=Y[: len(x)])


def regression(
    loss=ABSOLUTE, order=1, unit=1.0, target=1.0, offset=0.0, level=0.0, radius=0.1, t=T, extra=""
):
    text = f"""{REGRESSION}ambiguity P = wasserstein({radius * unit}, linf, order = {order})
minimize worst(P) E[{loss}] {extra}"""
    return text, frame(X * unit + offset, t=t * target + level)


def portfolio(unit=1.0, budget=1.0, cap=np.inf, floor=-1.0, radius=0.002, extra=""):
    text = f"""{PORTFOLIO}support X {{ r >= {floor * unit} }}
ambiguity P = wasserstein({radius * unit}, l1, support = X)
minimize worst(P) (E[-r @ w] + CVaR[-r @ w, 0.8])
subject to {{ sum(w) == {budget}; w <= {cap}; {extra} }}"""
    return text, frame(R * unit)


def integers(unit=1.0):
    text = f"""data sales = "sales.csv"
random d = sales
var q[3] >= 0 integer
support X {{ 0 <= d <= {9 * unit} }}
ambiguity P = wasserstein({0.3 * unit}, l1, support = X)
maximize worst(P) E[3 * sum(min({unit} * q, d)) - {unit} * sum(q)]"""
    return text, frame((2 * np.abs(X) + 2) * unit)


def cases():
    """name, the solver, the awkward model, the plain one, and the ratio of their values."""
    mixed, pull = [1e-8, 1, 1e8], "\nsubject to {{ w[0] >= {} }}"
    for loss, kind, tiny, huge, other in (
        (HINGE, "hinge", "clarabel", "highs", "block"),
        (LOGISTIC, "logistic", "block", "clarabel", "highs"),
    ):
        plain = classifier(loss)
        for unit, solver in ((1e-10, tiny), (1e10, huge), (mixed, other)):
            yield f"{kind} in {unit}", solver, classifier(loss, unit=unit), plain, 1
        yield f"{kind} offset", tiny, classifier(loss, offset=1.7e9), plain, 1
        yield f"{kind} milliseconds", huge, classifier(loss, unit=1e3, offset=1.7e12), plain, 1
        yield f"{kind} tiny radius", other, classifier(loss, radius=1e-12), classifier(loss, radius=0), 1
        wide_ball = classifier(loss, radius=9, cost=99)
        yield f"{kind} huge radius", tiny, classifier(loss, radius=1e9, cost=1e12), wide_ball, 1
        yield f"{kind} huge label cost", huge, classifier(loss, cost=1e12), classifier(loss, cost=np.inf), 1
    cheap_labels = classifier(radius=1e-8, cost=1e-7)
    yield "tiny label cost", "highs", classifier(radius=1e-11, cost=1e-10), cheap_labels, 1
    for norm, tiny, huge, other in (
        ("l1", "block", "clarabel", "highs"),
        ("l2", "highs", "block", "clarabel"),
    ):
        boxed = {"norm": norm, "box": 2.5, "radius": 1.5, "cost": 9}
        plain = classifier(**boxed, extra=pull.format(2))
        for unit, solver in ((1e-10, tiny), (1e10, huge), (mixed, other)):
            awkward = classifier(**boxed, unit=unit, extra=pull.format(2 / np.min(unit)))
            yield f"{norm} box in {unit}", solver, awkward, plain, 1
        yield f"{norm} box offset", tiny, classifier(**boxed, offset=1.7e9, extra=pull.format(2)), plain, 1
        yield f"{norm} far box", huge, classifier(norm=norm, box=1e9), classifier(norm=norm), 1
    yield "constant column", "clarabel", classifier(x=np.c_[X, np.full(30, 1e9)]), classifier(), 1
    yield "zero column", "highs", classifier(x=np.c_[X, np.zeros(30)]), classifier(), 1
    yield "duplicate columns", "block", classifier(x=np.tile(X, 4), radius=0.2, cost=2), classifier(), 1
    wide = two_classes(8, 40)[0]
    yield "wide", "clarabel", classifier(x=wide, unit=1e-9), classifier(x=wide), 1
    for name, solver, bounds in (
        ("loose bounds", "highs", "-1e9 <= w <= 1e9; abs(b) <= 1e9"),
        ("loose norm", "block", "l2(w) <= 1e9"),
        ("tiny floor on a sum", "clarabel", "sum(w) >= 1e-12"),
    ):
        yield name, solver, classifier(extra=f"\nsubject to {{ {bounds} }}"), classifier(), 1
    for extra, tiny, huge in (
        ("+ 0.1 * {} * l1(w)", "highs", "block"),
        ("+ 0.1 * sum(({} * w)^2)", "clarabel", "highs"),
        ("\nsubject to {{ {} * l2(w) <= 0.2 }}", "block", "clarabel"),
    ):
        for unit, solver in ((1e-9, tiny), (1e9, huge)):
            awkward = classifier(unit=unit, extra=extra.format(unit))
            yield f"{extra.strip()} in {unit}", solver, awkward, classifier(extra=extra.format(1)), 1
    yield "tiny floor", "highs", classifier(extra=pull.format(1e-12)), classifier(extra=pull.format(0)), 1
    yield "tiny penalty", "block", classifier(extra="+ 1e-12 * l1(w)"), classifier(), 1
    yield "huge penalty", "clarabel", classifier(extra="+ 1e9 * l1(w)"), classifier(extra="+ 9 * l1(w)"), 1
    for loss, order, power, huge, tiny, other in (
        (ABSOLUTE, 1, 1, "highs", "block", "clarabel"),
        (ABSOLUTE, 2, 1, "clarabel", "highs", "block"),
        (ABSOLUTE, "inf", 1, "block", "clarabel", "highs"),
        (SQUARED, 2, 2, "highs", "block", "clarabel"),
    ):
        name, model = f"{loss[:3]} order {order}", partial(regression, loss, order)
        yield f"{name} huge target", huge, model(unit=1e-3, target=1e10), model(), 1e10**power
        yield f"{name} tiny target", tiny, model(unit=1e3, target=1e-10), model(), 1e-10**power
        yield f"{name} offsets", other, model(offset=1.7e9, level=1.7e9), model(), 1
        yield f"{name} milliseconds", huge, model(target=1024, level=1.7e12), model(), 1024**power
        yield f"{name} tiny radius", tiny, model(radius=1e-10), model(radius=0), 1
    close = regression(SQUARED, radius=0, t=T + 1e4 * X[:, 0])
    yield "close fit", "clarabel", close, regression(SQUARED, radius=0), 1
    for unit, budget, solver in (
        (1e-10, 1, "highs"),
        (1e10, 1, "block"),
        (1, 1e10, "clarabel"),
        (1, 1e-10, "highs"),
        (1e-8, 1e8, "block"),
    ):
        yield f"portfolio {unit} {budget}", solver, portfolio(unit, budget), portfolio(), unit * budget
    yield "portfolio loose", "clarabel", portfolio(cap=1e9, floor=-1e9), portfolio(), 1
    yield "portfolio tiny floor", "highs", portfolio(extra="w >= 1e-10"), portfolio(), 1
    yield "portfolio huge radius", "block", portfolio(radius=1e9), portfolio(radius=99), 1
    for unit in (1e-9, 1e9):
        yield f"integers in {unit}", "highs", integers(unit), integers(), unit


CASES = {name: rest for name, *rest in cases()}


@pytest.mark.parametrize("name", CASES)
def test_an_awkward_model_has_the_plain_value(name):
    """HiGHS also gets each linear program with no help from drodsl."""
    solver, awkward, plain, ratio = CASES[name]
    expected, problem = ratio * optimum(*plain).objective, compiled(*awkward)
    if problem.program.kind.endswith("linear program"):
        pyo.SolverFactory("highs").solve(problem.pyomo)
        assert pyo.value(problem.pyomo.objective_value) == pytest.approx(expected, rel=1e-5, abs=0)
    result = problem.solve(solver)
    assert result.status == "optimal", result.messages
    assert result.objective == pytest.approx(expected, rel=3e-6, abs=0)
    assert result.worst_cases["objective"].atoms.weight.sum() == pytest.approx(1)


def test_the_plain_regression_is_the_lasso_written_by_hand():
    rows, width = X.shape
    fit = np.c_[X, -X, np.ones(rows), -np.ones(rows), np.eye(rows), -np.eye(rows)]
    cost = np.r_[np.full(2 * width, 0.1), 0, 0, np.full(2 * rows, 1 / rows)]
    assert optimum(*regression()).objective == pytest.approx(linprog(cost, A_eq=fit, b_eq=T).fun)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", [ABSOLUTE, SQUARED])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_an_exact_fit_is_worth_zero(solver, loss, unit):
    result = optimum(*regression(loss, radius=0, target=unit, t=X @ [1, 2, 3]), solver)
    np.testing.assert_allclose(result["w"], unit * np.array([1, 2, 3]), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_offset_beyond_the_digits_of_the_data_costs_only_those_digits(solver):
    expected = optimum(*regression()).objective
    result = compiled(*regression(offset=1.7e12, level=1.7e12)).solve(solver)
    assert result.status == "feasible" and "cancel in the objective" in result.messages[0]
    assert result.bounds.lower <= expected <= result.bounds.upper <= 1.001 * result.bounds.lower


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_optimum_at_the_origin_is_accepted(solver, unit):
    text = f"""{PORTFOLIO}ambiguity P = wasserstein({0.1 * unit}, l2)
maximize worst(P) E[r @ w]
subject to {{ sum(w) <= 1; w[0] <= w[1]; worst(P) CVaR[-r @ w, 0.9] <= {unit} }}"""
    assert abs(optimum(text, frame(R * unit), solver).objective) < 1e-9 * unit


@pytest.mark.parametrize("solver", ["clarabel", "highs"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("maximize u + v\nsubject to { 1e-9 <= u <= 5; 0 <= v <= 1 }", 6),
        ("maximize u\nsubject to { u <= 1e-3; u <= v; v >= 1e9 }", 1e-3),
        ("minimize u\nsubject to { 1 <= u <= 1e12; v == u }", 1),
        ("maximize u\nsubject to { u + v >= 1e-9; u + v <= 5e3; v >= 0 }", 5e3),
        ("minimize 1e9 * abs(u) + abs(v - 1) + v", 1),
        ("minimize u - v\nsubject to { u >= 1e9 + 1; v <= 1e9 }", 1),
        ("maximize u\nsubject to { u <= 1e-9 * v; v <= 1; u + v >= 0.5 }", 1e-9),
        ("minimize (u - 1e6)^2 + (v - 1e-6)^2 + 1", 1),
        ("minimize exp(u) + exp(-u) + abs(v)\nsubject to { u <= 1e9; u + v >= -1e9 }", 2),
    ],
)
def test_constants_that_mislead_the_scaling(solver, text, expected):
    assert optimum(f"var u\nvar v\n{text}", solver=solver).objective == pytest.approx(
        expected, rel=2e-6, abs=0
    )


def svm(options):
    return f"{CLASSIFIER}ambiguity P = wasserstein({options})\nminimize worst(P) E[{HINGE}]"


def far_sample(distance):
    return frame(np.where(np.arange(len(X))[:, None] == 1, distance, X), y=Y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("awkward", "plain"),
    [
        ((svm("0.1"), far_sample(1e9)), (svm("0.1"), far_sample(1e3))),
        (
            (svm("1e-11, l2, 1e-10, order = 2"), frame(X, y=Y)),
            (svm("1e-7, l2, 1e-6, order = 2"), frame(X, y=Y)),
        ),
        (
            (svm("0.1, l2, 1"), frame(X * [1e-8, 1, 1e8], y=Y)),
            (svm("0.1, l2, 1"), frame(X * [0, 1, 1e6], y=Y)),
        ),
    ],
    ids=["an outlier", "cheap labels at order 2", "unlike columns under a plain norm"],
)
def test_extreme_data_has_the_value_that_milder_data_tends_to(solver, awkward, plain):
    assert optimum(*awkward, solver).objective == pytest.approx(optimum(*plain).objective, rel=2e-5)


@pytest.mark.parametrize("offset", [1e6, 1.7e9])
@pytest.mark.parametrize(
    "goal",
    [
        "maximize worst(P) E[10 * sum(min(d, q) - offset)] - 6 * sum(q - offset)",
        "minimize worst(P) E[max(3 * (d[0] - q[0]), q[0] - d[0])]\nsubject to { q[1] >= q[0] + 5 }",
        "minimize worst(P) E[abs(d[0] - q[0])]\nsubject to { q[0] + 5 <= q[1] <= offset + 30 }",
        "minimize worst(P) E[abs(d[0] - q[0])] + abs(q[1] - q[0] - 5)\nsubject to { q[1] <= offset + 30 }",
    ],
)
def test_an_offset_that_the_decisions_share_does_not_loosen_the_check(goal, offset):
    text = f"""param offset = 0
data sales = "sales.csv"
random d = sales
var q[2] >= 0
ambiguity P = wasserstein(5)
{goal}"""
    demand = np.random.default_rng(1).gamma(4, 10, (16, 2))
    expected = optimum(text, demand).objective
    assert optimum(text, demand + offset, offset=offset).objective == pytest.approx(expected, rel=2e-6)


def test_a_chance_constraint_at_an_offset_has_a_worst_case():
    text = """data sales = "sales.csv"
random d = sales
var q[2] >= 0
ambiguity P = wasserstein(1)
minimize sum(q - 1.7e9)
subject to { worst(P) Prob[d <= q] >= 0.8 }"""
    result = optimum(text, 1.7e9 + np.random.default_rng(1).gamma(4, 10, (16, 2)))
    atoms = result.worst_case
    is_met = (atoms.iloc[:, 2:].to_numpy() <= result["q"]).all(axis=1)
    assert atoms.weight @ is_met == pytest.approx(0.8, abs=1e-5)


def test_constraints_that_clash_at_an_offset_are_named():
    text = """data sales = "sales.csv"
random d = sales
var q[2]
minimize E[sum(abs(d - q))]
subject to { after: q[1] >= q[0] + 5; deadline: q[1] <= 1.7e9 + 30; release: q[0] >= 1.7e9 + 26 }"""
    result = compiled(text, 1.7e9 + np.random.default_rng(1).gamma(4, 10, (16, 2))).solve()
    assert result.status == "infeasible"
    assert all(name in result.messages[0] for name in ("after", "deadline", "release"))
