"""A search over integers is believed only where its tolerances can tell the choices apart."""

from itertools import product

import numpy as np
import pyomo.environ as pyo
import pytest

import drodsl
from drodsl.program import registry
from support import compiled, optimum

SEARCHERS = [name for name in ("highs", "scip", "glpk") if name in {s.name for s in registry.installed()}]


def facilities(seed, link):
    """The text, and the optimum by enumeration."""
    rng = np.random.default_rng(seed)
    rents, costs, demand = rng.uniform(50, 200, 6), rng.uniform(1, 9, (6, 4)), rng.uniform(5, 80, 4)
    text = f"""var open[6] binary
var closed[6] binary
var x[6, 4] >= 0
minimize {rents.tolist()} @ open + sum({costs.tolist()} * x)
subject to {{ sum(x, axis = 0) >= {demand.tolist()}; open + closed == 1; sum(x, axis = 1) <= {link} }}"""
    choices = (np.array(chosen) for chosen in product([False, True], repeat=6) if any(chosen))
    return text, min(rents @ chosen + costs[chosen].min(axis=0) @ demand for chosen in choices)


@pytest.mark.parametrize("link", ["1e9 * open", "1e10 * (1 - closed)"])
@pytest.mark.parametrize("seed", range(2))
def test_a_huge_big_m_is_cut_to_size(seed, link):
    text, best = facilities(seed, link)
    assert optimum(text).objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("solver", SEARCHERS)
@pytest.mark.parametrize(("big_m", "is_solved"), [(1e3, True), (1e9, False)])
def test_a_change_in_pyomo_switches_no_check_off(solver, big_m, is_solved):
    text, best = facilities(2, f"{big_m} * open")
    problem = compiled(text)
    problem.pyomo.idle = pyo.Constraint(expr=sum(problem.pyomo.open.values()) <= 6)
    result = problem.solve(solver)
    assert (result.status == "optimal") == is_solved, result.messages
    if is_solved:
        assert result.objective == pytest.approx(best, rel=1e-6)
    elif result.status == "feasible":
        assert result.bounds.lower is None and result.objective >= best * (1 - 1e-6)
        assert "smaller big-M" in result.messages[0]


@pytest.mark.parametrize("solver", SEARCHERS)
def test_a_change_among_whole_numbers_holds_exactly(solver):
    problem = compiled("var z[3] binary\nmaximize [10, 10, 1] @ z")
    z = problem.pyomo.z
    problem.pyomo.budget = pyo.Constraint(
        expr=500000001 * z[0] + 500000000 * z[1] + 250000000 * z[2] <= 10**9
    )
    assert problem.solve(solver).objective in (None, 11)


def knapsack():
    rng = np.random.default_rng(3)
    weights, profits = rng.integers(10, 99, (3, 30)), 1000 * rng.integers(30, 99, 30)
    text = f"var x[30] binary\nmaximize {profits.tolist()} @ x\n"
    return compiled(
        text + f"subject to {{ {weights.tolist()} @ x <= {(weights.sum(axis=1) // 2).tolist()} }}"
    )


def test_an_absolute_gap_is_in_the_objectives_units():
    bounds = knapsack().solve("highs", options={"mip_abs_gap": 500}).certificate
    assert bounds.upper - bounds.lower <= 500


def test_a_cutoff_is_refused():
    with pytest.raises(drodsl.DroError, match="objective_bound"):
        knapsack().solve("highs", options={"objective_bound": 1.0})


def test_a_failure_speaks_in_the_objectives_own_sense():
    message = compiled("var x >= 1\nmaximize sqrt(x)").solve("clarabel").messages[0]
    assert "has the value" in message and "value -" not in message
