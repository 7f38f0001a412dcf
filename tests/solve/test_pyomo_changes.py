"""What a user does to `problem.pyomo` counts as if the model said it, or is refused."""

import pyomo.environ as pyo
import pytest

from drodsl import DroError
from support import CLASSIFIER, compiled, frame, optimum, two_classes

X, Y = two_classes()
DATA = frame(X, y=Y)
SVM = f"""param eps = 0.05
{CLASSIFIER}ambiguity P = wasserstein(eps, l1, 1)
minimize worst(P) E[hinge(y * (w @ x + b))]
"""


def add(model, relation):
    model.added = pyo.Constraint(expr=relation)


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize(
    ("change", "constraint"),
    [
        (lambda m, k: add(m, k * m.w[0] + k * m.w[1] <= -1), "w[0] + w[1] <= -1"),
        (lambda m, k: m.w[2].fix(2 / k), "w[2] == 2"),
        (lambda m, k: m.b.setlb(3), "b >= 3"),
    ],
)
def test_a_change_is_worth_the_same_constraint_in_the_model(solver, unit, change, constraint):
    expected = optimum(f"{SVM}subject to {{ {constraint} }}", DATA).objective
    problem = compiled(SVM.replace("l1, 1", f"l1, {unit}"), frame(X * unit, y=Y), eps=0.05 * unit)
    assert problem.solve(solver).objective < expected - 0.01
    change(problem.pyomo, unit)
    result = problem.solve(solver)
    assert result.objective == pytest.approx(expected)
    assert pyo.value(problem.pyomo.b) == result["b"]


@pytest.mark.parametrize("solver", ["clarabel", "block"])
def test_a_solver_that_cannot_see_a_change_refuses(solver):
    problem = compiled(SVM, DATA)
    add(problem.pyomo, problem.pyomo.b >= 3)
    with pytest.raises(DroError, match=r"(?s)would not see the changes.*`highs`"):
        problem.solve(solver)


def test_a_deactivated_constraint_is_gone():
    problem = compiled(f"{SVM}subject to {{ high: b >= 3 }}", DATA)
    problem.pyomo.high.deactivate()
    assert problem.solve().objective == pytest.approx(optimum(SVM, DATA).objective)


def test_a_new_objective_is_used():
    problem = compiled(f"{SVM}subject to {{ b <= 3 }}", DATA)
    problem.pyomo.objective.deactivate()
    problem.pyomo.other = pyo.Objective(expr=2 * problem.pyomo.b, sense=pyo.maximize)
    result = problem.solve()
    assert (result.objective, result["b"]) == (pytest.approx(6), pytest.approx(3))
    assert result.certificate.checked == ("lower", "upper")


def test_the_zero_model_respects_additions():
    problem = compiled(SVM, DATA, eps=0.5)
    add(problem.pyomo, problem.pyomo.b <= 1)
    assert "exactly zero" in problem.solve().messages[0]
    problem.pyomo.w[0].setlb(1)
    expected = optimum(f"{SVM}subject to {{ b <= 1; w[0] >= 1 }}", DATA, eps=0.5).objective
    assert problem.solve().objective == pytest.approx(expected)


def test_no_value_outlives_a_solve_that_finds_none():
    problem = compiled(f"{SVM}subject to {{ b <= 3 }}", DATA)
    assert problem.solve()["b"] == pyo.value(problem.pyomo.b)
    add(problem.pyomo, problem.pyomo.b >= 4)
    result = problem.solve()
    assert result.status == "infeasible"
    assert "added the constraint `added`" in result.messages[0]
    assert all(variable.value is None for variable in problem.pyomo.component_data_objects(pyo.Var))


def test_an_interrupted_solve_leaves_no_value():
    def interrupt(_):
        raise KeyboardInterrupt

    problem = compiled(SVM.replace("hinge", "logloss"), DATA, generic=True)
    problem.pyomo.b.set_value(1)
    with pytest.raises(KeyboardInterrupt):
        problem.solve(progress=interrupt)
    assert problem.pyomo.b.value is None


def test_other_parameters_give_a_new_problem_and_lose_no_change():
    problem = compiled(SVM, DATA)
    assert problem.with_params({"eps": 0.2}).solve().objective == optimum(SVM, DATA, eps=0.2).objective
    assert problem.solve().objective == optimum(SVM, DATA).objective
    problem.pyomo.b.fix(0)
    with pytest.raises(DroError, match="cannot be carried over"):
        problem.with_params({"eps": 0.2})
