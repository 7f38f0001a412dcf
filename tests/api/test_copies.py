"""What a user holds survives `pickle` and `copy.deepcopy`, and works as before."""

import copy
import gc
import pickle
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import drodsl
from drodsl.base import limits
from drodsl.base.resources import bundled
from drodsl.estimators import ModelClassifier
from support import CLASSIFIER, PORTFOLIO, compiled, frame, returns, two_classes

MODELS = bundled("models")
CVAR = f"""{PORTFOLIO}param eps = 0.0037
ambiguity P = wasserstein(radius = eps, norm = l1)
minimize worst(P) CVaR[-r @ w, 0.8]
subject to {{ budget: sum(w) == 1 }}"""
LOGISTIC = f"""{CLASSIFIER}param eps = 0.037
ambiguity P = wasserstein(radius = eps, norm = l2, label_cost = 1)
minimize worst(P) E[log(1 + exp(-y * (w @ x + b)))]"""


def pickled(original):
    return pickle.loads(pickle.dumps(original))


either_way = pytest.mark.parametrize("copied", [pickled, copy.deepcopy])


@either_way
def test_a_copied_problem_keeps_its_pyomo_model_and_the_changes_to_it(copied):
    problem = compiled(CVAR, returns())
    free = problem.solve()
    assert problem.pyomo.w[0].value > 0.2
    assert copied(problem).solve("clarabel").objective == pytest.approx(free.objective)  # it sees no change

    problem.pyomo.cap = pyo.Constraint(expr=problem.pyomo.w[0] <= 0.137)
    problem.pyomo.w[1].fix(0.211)
    capped = problem.solve()
    twin = copied(problem)
    assert twin.solve()["w"][:2] == pytest.approx([0.137, 0.211])
    twin.pyomo.del_component("cap")
    twin.pyomo.w[1].unfix()
    assert twin.solve("clarabel").objective == pytest.approx(free.objective)
    assert problem.solve().objective == pytest.approx(capped.objective)


@either_way
def test_a_copied_problem_takes_other_params(copied):
    problem = compiled(CVAR, returns())
    problem.solve(progress=lambda _: None)
    found = copied(problem).with_params({"eps": 0.011}).solve()
    assert found.objective == pytest.approx(compiled(CVAR, returns(), eps=0.011).solve().objective)


@either_way
def test_a_copied_result_gives_the_recourse(copied):
    result = drodsl.load(MODELS / "newsvendor_recourse.dro").compile().solve()
    outcomes = result.worst_case.drop(columns=["source", "weight"])
    pd.testing.assert_frame_equal(copied(result).recourse(outcomes), result.recourse(outcomes))


@either_way
def test_a_tuning_run_and_an_estimator_predict_after_a_copy(copied):
    x, y = two_classes()
    tuning = drodsl.loads(LOGISTIC).tune({"eps": [0.013, 0.037]}, frame(x, y=y), folds=2, jobs=1)
    twin = copied(tuning)
    pd.testing.assert_frame_equal(twin.summary, tuning.summary)
    pd.testing.assert_frame_equal(twin.result.predict(frame(x)), tuning.result.predict(frame(x)))
    estimator = ModelClassifier(drodsl.loads(LOGISTIC)).fit(x, y)
    assert np.array_equal(copied(estimator).predict_proba(x), estimator.predict_proba(x))


@either_way
def test_the_deepest_expression_can_be_copied(copied):
    count = (limits.EXPRESSION_DEPTH - 1) // 3
    lets = "".join(f"let e{k + 1} = max(e{k}, 0.5 * a) + 1\n" for k in range(count))
    problem = compiled(f"var a >= 1.37\nlet e0 = a\n{lets}minimize e{count}")
    assert copied(problem).solve().objective == pytest.approx(1.37 + count)


def test_a_result_opens_in_another_process():
    x, y = two_classes()
    result = compiled(LOGISTIC, frame(x, y=y)).solve()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).worst_cases['objective'].value)"
    run = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(result), capture_output=True)
    assert float(run.stdout) == pytest.approx(result.objective, rel=1e-5), run.stderr


def closures_within(root):
    """The nested functions that an object reaches through its attributes and entries."""
    found, seen, pending = [], set(), [root]
    while pending:
        if id(each := pending.pop()) in seen or isinstance(each, type | types.ModuleType):
            continue
        seen.add(id(each))
        if not isinstance(each, types.FunctionType):
            pending += gc.get_referents(each)
        elif each.__closure__:
            found.append(each.__qualname__)
    return found


@pytest.mark.parametrize("name", ["newsvendor", "newsvendor_recourse"])
def test_a_result_holds_no_closure_and_still_finds_its_worst_case(name):
    problem = drodsl.load(MODELS / f"{name}.dro").compile()
    result = problem.solve()
    assert closures_within(problem)
    assert closures_within(result) == []
    assert result.worst_case["weight"].sum() == pytest.approx(1)
    pd.testing.assert_frame_equal(pickled(problem.solve()).worst_case, result.worst_case)
