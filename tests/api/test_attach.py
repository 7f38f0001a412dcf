"""Problems inside the user's own Pyomo model, against programs written by hand."""

import copy
import itertools
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import drodsl
from drodsl import DroError
from drodsl.program import registry
from support import compiled

RNG = np.random.default_rng(15)
HOURS = RNG.uniform(0.7, 3.1, (12, 3))
PROFIT, SETUP = np.array([4.3, 5.9, 3.7]), np.array([21.0, 47.0, 33.0])
RADIUS, LIMIT, MOST = 0.37, 71.3, 23.5
HEAD = """data t = "t.csv"
random hours = t
param unit = 1
var make[3] >= 0 <= 23.5 * unit
"""
# The worst mean of a linear loss is its mean, and the radius times the dual norm of its slope.
SHOP = HEAD + "ambiguity P = wasserstein(0.37, {norm})\n"
LIMITED = SHOP + "subject to {{ time: worst(P) E[hours @ make] <= 71.3 * unit }}"
TIMED = SHOP + "minimize worst(P) E[hours @ make]"
DATA = pd.DataFrame(HOURS, columns=["oak", "pine", "ash"])
DUAL = {"l1": "inf", "l2": 2}


def problem_of(text=LIMITED, norm="l2", **params):
    return compiled(text.format(norm=norm), DATA, **params)


def hours(make, norm="l2"):
    return HOURS.mean(axis=0) @ make + RADIUS * cp.norm(make, DUAL[norm])


def by_hand(objective, constraints=lambda _: ()):
    make = cp.Variable(3)
    program = cp.Problem(cp.Maximize(objective(make)), [make >= 0, make <= MOST, *constraints(make)])
    return program.solve(cp.CLARABEL)


def best_profit(norm="l2", more=lambda _: ()):
    return by_hand(lambda x: PROFIT @ x, lambda x: [hours(x, norm) <= LIMIT, *more(x)])


def shop(unit=1):
    m = pyo.ConcreteModel()
    m.make = pyo.Var(range(3))
    m.profit = pyo.Objective(expr=sum(PROFIT[k] / unit * m.make[k] for k in range(3)), sense=pyo.maximize)
    m.robust = pyo.Block()
    return m


def attached(text=LIMITED, norm="l2"):
    m = shop()
    problem_of(text, norm).attach(m.robust, {"make": m.make})
    return m


def optimum(m, solver=None):
    result = drodsl.solve_pyomo(m, solver)
    assert result.status == "optimal", result.messages
    assert result.solver == (solver or "highs")
    return result


def require(solver):
    try:
        registry.find(solver)
    except DroError:
        pytest.skip("not installed")


def values(variable):
    return np.array([entry.value for entry in variable.values()])


@pytest.mark.parametrize("unit", [1, 3e-6, 7e6])
@pytest.mark.parametrize("norm", DUAL)
def test_the_constraints_hold_over_the_users_variables(norm, unit):
    m = shop(unit)
    problem_of(norm=norm, unit=unit).attach(m.robust, variables={"make": m.make})
    result = optimum(m)
    assert result.objective == pytest.approx(best_profit(norm), rel=1e-6) == pyo.value(m.profit)
    assert result.certificate.checked == ("lower", "upper")
    assert hours(values(m.make) / unit, norm).value == pytest.approx(LIMIT)
    assert values(m.make).max() <= MOST * unit
    assert np.array_equal(result.attached["robust"]["make"], values(m.make))
    assert all(v.bounds == (None, None) and v.domain is pyo.Reals for v in m.make.values())
    assert pyo.value(m.robust.value) == 0


@pytest.mark.parametrize(
    ("solver", "norm"), [("highs", "l1"), ("glpk", "l1"), ("cbc", "l1"), ("scip", "l2"), ("ipopt", "l2")]
)
def test_pyomos_own_solvers_take_the_block(solver, norm):
    require(solver)
    m = attached(norm=norm)
    pyo.SolverFactory({"scip": "scip_direct"}.get(solver, solver)).solve(m)
    assert pyo.value(m.profit) == pytest.approx(best_profit(norm), rel=1e-5)


@pytest.mark.parametrize("solver", ["highs", "glpk", "cbc", "scip"])
def test_the_users_integers_meet_attached_cones(solver):
    require(solver)
    m = attached()
    m.runs = pyo.Var(range(3), domain=pyo.Binary)
    m.switch = pyo.Constraint(range(3), rule=lambda m, k: m.make[k] <= 100 * m.runs[k])
    m.profit.expr -= sum(SETUP[k] * m.runs[k] for k in range(3))
    expected = max(
        best_profit(more=lambda x, runs=runs: [x <= 100 * np.array(runs)]) - SETUP @ runs
        for runs in itertools.product((0, 1), repeat=3)
    )
    assert optimum(m, solver).objective == pytest.approx(expected, rel=1e-6)
    assert 0 < values(m.runs).sum() < 3


@pytest.mark.parametrize("is_declared", [True, False])
def test_either_side_may_ask_for_whole_numbers(is_declared):
    m = shop()
    m.make.domain = pyo.Reals if is_declared else pyo.Integers
    m.make[1].setub(6.7)
    text = LIMITED.replace("var make[3]", "var make[3] integer") if is_declared else LIMITED
    problem_of(text).attach(m.robust, {"make": m.make})
    grid = np.array(list(itertools.product(range(24), range(7), range(24))))
    fits = grid @ HOURS.mean(axis=0) + RADIUS * np.linalg.norm(grid, axis=1) <= LIMIT
    assert optimum(m).objective == pytest.approx((grid @ PROFIT)[fits].max())
    assert np.array_equal(values(m.make), np.round(values(m.make)))
    assert m.make[0].is_integer() != is_declared


@pytest.mark.parametrize("sign", [1, -1])
def test_the_value_is_the_worst_case_where_it_is_pushed(sign):
    text = TIMED if sign > 0 else SHOP + "maximize worst(P) E[-hours @ make]"
    m = attached(text)
    m.profit.expr -= 2.3 * sign * m.robust.value
    m.orders = pyo.Constraint(expr=sum(m.make.values()) >= 31.7)
    result = optimum(m)
    expected = by_hand(lambda x: PROFIT @ x - 2.3 * hours(x), lambda x: [cp.sum(x) >= 31.7])
    assert result.objective == pytest.approx(expected, rel=1e-6)
    worst = sign * hours(values(m.make)).value
    assert pyo.value(m.robust.value) == pytest.approx(worst) == result.attached["robust"].objective
    moved = result.attached["robust"].worst_cases["objective"].atoms
    assert len(moved) >= len(HOURS) and not result.messages


def test_a_bound_on_the_value_is_a_robust_constraint():
    m = attached(TIMED)
    m.time = pyo.Constraint(expr=m.robust.value <= LIMIT)
    assert optimum(m).objective == pytest.approx(best_profit(), rel=1e-6)


def test_a_value_that_nothing_pushes_is_pointed_out():
    m = attached(TIMED)
    m.time = pyo.Constraint(expr=m.robust.value == 500)
    result = optimum(m)
    assert result.attached["robust"].objective == pytest.approx(hours(np.full(3, MOST)).value)
    assert "`robust`: nothing pushes `value`" in result.messages[0]
    m.time.deactivate()
    m.profit.expr += m.robust.value
    result = drodsl.solve_pyomo(m)
    assert result.status == "unbounded" and "must not reward" in result.messages[-1]


def test_fixed_variables_params_numbers_and_expressions_stand_for_decisions():
    m = pyo.ConcreteModel()
    m.day, m.night = pyo.Var(bounds=(0, 4.1)), pyo.Var(bounds=(0, None))
    m.held, m.promised = pyo.Var(), pyo.Param(initialize=3.3, mutable=True)
    m.held.fix(5.2)
    m.profit = pyo.Objective(expr=4.3 * m.day + 1.9 * m.night, sense=pyo.maximize)
    m.robust = pyo.Block()
    problem_of().attach(m.robust, {"make": [m.day + 0.8 * m.night + 1, m.held, m.promised]})
    for held, promised in ((5.2, 3.3), (14.9, 7.1)):
        m.held.fix(held)
        m.promised = promised
        most = by_hand(
            lambda x: x[0], lambda x, rest=(held, promised): [hours(x) <= LIMIT, x[1:] == np.array(rest)]
        )
        assert optimum(m).objective == pytest.approx(4.3 * 4.1 + 1.9 * (most - 5.1) / 0.8, rel=1e-6)
    m.promised = MOST + 1  # beyond the bound that the model declares
    assert drodsl.solve_pyomo(m).status == "infeasible"
    assert (m.day.value, m.held.value) == (None, 14.9)


def test_decisions_that_are_not_passed_are_made_in_the_model_itself():
    m = pyo.ConcreteModel()
    m.make_scaled = m_own = pyo.Param(initialize=2)  # an internal name gives way
    problem_of(unit=1e4).attach(m)
    m.profit = pyo.Objective(expr=sum(PROFIT[k] * m.make[k] for k in range(3)), sense=pyo.maximize)
    assert optimum(m).objective == pytest.approx(1e4 * best_profit(), rel=1e-6)
    assert m.make[2].bounds == (0, 1e4 * MOST) and m.make_scaled is m_own
    m.time.deactivate()
    assert optimum(m).objective == pytest.approx(1e4 * MOST * PROFIT.sum())


def test_several_problems_share_variables():
    m = shop()
    m.kinds = pyo.Block(list(DUAL), rule=lambda b, norm: problem_of(TIMED, norm).attach(b, {"make": m.make}))
    problem_of().attach(m.robust, {"make": [m.make[2], m.make[1], m.make[0]]})
    m.profit.expr -= 0.9 * m.kinds["l1"].value + 0.6 * m.kinds["l2"].value

    def net(x):
        return PROFIT @ x - 0.9 * hours(x, "l1") - 0.6 * hours(x)

    result = optimum(m)
    assert result.objective == pytest.approx(by_hand(net, lambda x: [hours(x[::-1]) <= LIMIT]), rel=1e-6)
    assert set(result.attached) == {"robust", "kinds[l1]", "kinds[l2]"}
    m.robust.deactivate()
    assert optimum(m).objective == pytest.approx(by_hand(net), rel=1e-6) != result.objective


def test_a_problem_attached_to_another_problems_model():
    first = problem_of(HEAD + "maximize [4.3, 5.9, 3.7] @ make")
    first.pyomo.robust = pyo.Block()
    problem_of().attach(first.pyomo.robust, {"make": first.pyomo.make})
    assert first.solve().objective == pytest.approx(best_profit(), rel=1e-6)
    assert optimum(first.pyomo.clone())["make"] @ PROFIT == pytest.approx(best_profit(), rel=1e-6)


@pytest.mark.parametrize(
    "again", [lambda m: m.clone(), copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_of_the_model_is_solved_apart(again):
    m = attached()
    other = again(m)
    other.make[1].fix(0)
    result = pickle.loads(pickle.dumps(optimum(other)))
    assert result.objective == pytest.approx(best_profit(more=lambda x: [x[1] == 0]), rel=1e-6)
    assert m.make[0].value is None
    assert optimum(m).objective == pytest.approx(best_profit(), rel=1e-6)


def test_a_block_that_joins_the_model_later_and_a_model_without_an_objective():
    m, block = shop(), pyo.Block()
    problem_of().attach(block, {"make": m.make})
    m.later = block
    m.profit.deactivate()
    m.enough = pyo.Constraint(expr=m.profit.expr >= 0.999 * best_profit())
    assert optimum(m).objective is None
    assert hours(values(m.make)).value <= LIMIT * (1 + 1e-7)


def test_keys_are_matched_whatever_their_order():
    m = shop()
    m.wood = pyo.Var(["ash", "oak", "pine"], [1, 2])
    m.same = pyo.Constraint(range(3), rule=lambda m, k: m.wood[DATA.columns[k], 2] == m.make[k])
    problem_of().attach(m.robust, {"make": m.wood[:, 2]})
    assert optimum(m).objective == pytest.approx(best_profit(), rel=1e-6)


def test_recourse_and_a_divergence():
    demand = RNG.uniform(20, 60, 9)
    text = """data t = "t.csv"
    random demand = t[demand]
    var stock >= 0
    recourse short >= 0
    ambiguity P = kl(0.13)
    minimize worst(P) E[7.3 * short]
    subject to { short >= demand - stock }"""
    problem, m = compiled(text, pd.DataFrame({"demand": demand})), pyo.ConcreteModel()
    m.crates, m.risk = pyo.Var(domain=pyo.NonNegativeIntegers), pyo.Block()
    with pytest.raises(DroError, match="`short` is a recourse decision"):
        problem.attach(m.risk, {"short": m.crates})
    problem.attach(m.risk, {"stock": 6 * m.crates})
    m.cost = pyo.Objective(expr=19.1 * m.crates + m.risk.value)

    def cost(crates):
        q = cp.Variable(9)
        ball = [cp.sum(q) == 1, cp.sum(cp.rel_entr(q, 1 / 9)) <= 0.13]
        loss = 7.3 * np.maximum(demand - 6 * crates, 0)
        return 19.1 * crates + cp.Problem(cp.Maximize(q @ loss), ball).solve(cp.CLARABEL)

    result = optimum(m)
    assert result.objective == pytest.approx(min(map(cost, range(4, 11))), rel=1e-6)
    assert result.attached["risk"].recourse({"demand": 99})["short"] == pytest.approx(99 - 6 * m.crates.value)


def test_a_safe_approximation_stays_one():
    text = (
        HEAD
        + """support S { 0 <= hours <= 4 }
    ambiguity P = wasserstein(0.37, l1, support = S)
    minimize worst(P) E[logloss(60 - hours @ make)]"""
    )
    problem, m = compiled(text, DATA), shop()
    assert not problem.exact
    problem.attach(m.robust, {"make": m.make})
    m.time = pyo.Constraint(expr=m.robust.value <= 11.3)
    result = drodsl.solve_pyomo(m)
    assert (result.status, result.exact, result.bounds.upper) == ("feasible", False, None)
    assert result.bounds.lower == result.objective
    assert result.attached["robust"].objective == pytest.approx(11.3)
    m.more = pyo.Constraint(expr=m.profit.expr >= 1.01 * result.objective)
    assert drodsl.solve_pyomo(m).status == "failed"  # the model as written may have a solution


def test_a_value_that_the_verifier_does_not_confirm_is_no_answer():
    m = attached(TIMED)
    m.time = pyo.Constraint(expr=m.robust.value <= LIMIT)
    for constraint in m.robust.component_objects(pyo.Constraint):
        if constraint is not m.robust.make_link and "definition" in constraint.name:
            constraint.deactivate()
    result = drodsl.solve_pyomo(m, "highs")
    assert result.status == "failed" and "breaks `time`" in result.messages[0]
    assert m.make[0].value is None


def test_a_block_without_its_links_is_refused():
    m = attached()
    m.robust.make_link.deactivate()
    with pytest.raises(DroError, match="deactivate its whole block"):
        drodsl.solve_pyomo(m)
    with pytest.raises(DroError, match="takes a whole model"):
        drodsl.solve_pyomo(m.robust)


def test_a_refusal_leaves_the_values_alone():
    m = attached()
    m.make[0].value, m.curved = 2.5, pyo.Constraint(expr=m.make[0] * m.make[1] <= 50)
    with pytest.raises(DroError, match="nonlinear constraint `curved`"):
        drodsl.solve_pyomo(m, "highs")
    assert m.make[0].value == 2.5


def indexed(m, *keys):
    m.other = pyo.Var(keys)
    return {"make": m.other}


@pytest.mark.parametrize(
    ("passed", "words"),
    [
        (lambda m: {"mkae": m.make}, "(?s)no decision `mkae`.*did you mean `make`"),
        (lambda m: {"unit": m.make}, "no decision `unit`"),
        (lambda m: [m.make], "maps the names"),
        (lambda m: indexed(m, 1, 2, 3), "(?s)has no index `3`.*from `0` to `2`"),
        (lambda m: indexed(m, 0, 2), "nothing was passed for the index `1`"),
        (lambda m: indexed(m, "oak", "pien", "ash"), "(?s)no index `pien`.*did you mean `pine`"),
        (lambda m: indexed(m, (0, 0), (1, 0), (2, 0)), "no index `0, 0`"),
        (lambda m: {"make": m.make[0]}, r"has the shape \[3\]"),
        (lambda m: {"make": [m.make[0], 1]}, r"has the shape \[3\]"),
        (lambda m: {"make": [m.make[0] ** 2, 1, 1]}, "not linear"),
        (lambda m: {"make": [m.make[0], "two", 1]}, "was given str"),
        (lambda m: {"make": [m.make[0], np.nan, 1]}, "not finite"),
        (lambda m: {"make": [m.make[0] <= 1, 1, 1]}, "was given InequalityExpression"),
        (lambda m: {"make": [m.profit, m.robust, 1]}, "was given ScalarBlock"),
        (lambda m: {"make": shop().make}, "another model|no model"),
        (lambda m: {"make": pyo.Var(range(3))}, "no model"),
    ],
)
def test_a_mistake_leaves_the_block_untouched(passed, words):
    m = shop()
    with pytest.raises(DroError, match=words):
        problem_of().attach(m.robust, passed(m))
    assert not m.robust.component_map()
    problem_of().attach(m.robust, {"make": m.make})


def test_what_cannot_take_a_problem():
    m, problem = attached(), problem_of()
    m.many = pyo.Block([1, 2])
    before = list(m.component_objects())
    for block, words in [
        (m, "(?s)already has something named `make`.*pass it"),
        (m.robust, "(?s)named `value`.*new `Block"),
        (m.many, "indexed block"),
        (pyo.AbstractModel(), "abstract"),
        (m.make, "not IndexedVar"),
    ]:
        with pytest.raises(DroError, match=words):
            problem.attach(block)
    assert list(m.component_objects()) == before
    for model in (pyo.AbstractModel(), problem):
        with pytest.raises(DroError, match="takes a concrete Pyomo model"):
            drodsl.solve_pyomo(model)
    problem.pyomo.make[0].fix(1)
    with pytest.raises(DroError, match="cannot be carried over"):
        problem.attach(m.many[1])
