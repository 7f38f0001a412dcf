"""Solvers that stop early, at a gap or a limit, and solves that must not go on for ever."""

import itertools
import signal
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.opt import SolverResults, TerminationCondition

import drodsl
from drodsl.base import clock
from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.flat import flatten
from drodsl.program.products import Point
from drodsl.program.solver import Settings, Status
from drodsl_solvers import clarabel
from drodsl_solvers.pyomo import ModelSolver
from drodsl_solvers.pyomo.highs import HighsEngine
from drodsl_solvers.pyomo.problem import Answer
from solvers.cases import CASES, classifier, start

ITEMS = 16
RNG = np.random.default_rng(3)
SIZES = RNG.uniform(1, 99, (5, ITEMS))
WORTHS, ROOM = SIZES.mean(axis=0) + RNG.uniform(0, 20, ITEMS), SIZES.sum(axis=1) / 2.1


def installed(name):
    try:
        return registry.find(name)
    except DroError:
        pytest.skip(f"{name} is not installed")


@cache
def knapsack(radius=None):
    """With its optimum, by enumeration."""
    builder, x = start(ITEMS, integer=True)
    builder.bound("binary", Affine.stack([x, 1 - x]))
    builder.constrain("room", ROOM - x.premultiplied(SIZES))
    choices = np.array(list(itertools.product((0, 1), repeat=ITEMS)))
    fits = (choices @ SIZES.T <= ROOM).all(axis=1)
    if radius:
        builder.constrain("ball", Affine.stack([Affine.constant([radius]), x]), Cone.SECOND_ORDER, ITEMS + 1)
        fits &= choices.sum(axis=1) <= radius**2
    return builder.build(7.5 - (x * WORTHS).sum()), 7.5 - (choices[fits] @ WORTHS).max()


def market_split():
    """Any point is feasible, and no solver proves the best one in hours."""
    sizes = np.random.default_rng(0).integers(0, 99, (7, 60)).astype(float)
    builder, x = start(60, integer=True)
    miss, excess = builder.variables("miss", 7), x.premultiplied(sizes) - sizes.sum(axis=1) // 2
    builder.bound("binary", Affine.stack([x, 1 - x]))
    builder.constrain("miss", Affine.stack([miss - excess, miss + excess]))
    return builder.build(miss.sum())


def value(program, solution):
    return Point(program, solution.values)(program.objective)[0]


@pytest.mark.parametrize("radius", [None, 2.7])
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("highs", "mip_rel_gap"),
        ("scip", "limits/gap"),
        ("glpk", "mipgap"),
        ("cbc", "ratioGap"),
        ("gurobi", "mipgap"),
        ("cplex", "mipgap"),
        ("xpress", "miprelstop"),
    ],
)
def test_the_users_gap_keeps_the_point_and_a_true_bound(name, option, radius):
    program, optimum = knapsack(radius)
    solution = installed(name).solve(program, Settings(options={option: "0.2"}))
    assert solution.status is Status.FEASIBLE, solution.message
    found = value(program, solution)
    assert found - 0.26 * abs(found) <= solution.bound < optimum - 0.01
    assert optimum <= found + 1e-9


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("highs", "mip_max_improving_sols"),
        ("scip", "limits/solutions"),
        ("scip", "limits/nodes"),
        ("cbc", "maxSolutions"),
        ("gurobi", "SolutionLimit"),
        ("cplex", "mip_limits_solutions"),
        ("xpress", "maxmipsol"),
    ],
)
def test_the_users_limit_keeps_the_point(name, option):
    program = market_split()
    solution = installed(name).solve(program, Settings(options={option: "1"}))
    assert solution.status is Status.LIMIT, solution.message
    assert value(program, solution) >= 1
    assert solution.bound is None or solution.bound <= 1e-6


@pytest.mark.parametrize(
    ("name", "options", "status"),
    [
        ("highs", {"simplex_iteration_limit": 3}, Status.LIMIT),
        ("highs", {"primal_feasibility_tolerance": 1e-3}, Status.FEASIBLE),
        ("clarabel", {"max_iter": 3}, Status.LIMIT),
        ("clarabel", {"tol_gap_rel": "1e-2"}, Status.FEASIBLE),
        ("clarabel", {"tol_feas": 1e-2}, Status.FEASIBLE),
        ("ipopt", {"max_iter": 3}, Status.LIMIT),
        ("ipopt", {"tol": 1e-2}, Status.FEASIBLE),
        ("cplex", {"simplex_limits_iterations": 3}, Status.LIMIT),
    ],
)
def test_a_continuous_solve_that_stops_early_has_a_true_bound_or_none(name, options, status):
    program = classifier(30, 3)
    optimum = value(program, registry.find("clarabel").solve(program, Settings()))
    solution = installed(name).solve(program, Settings(options=options))
    assert solution.status is status, solution.message
    assert solution.values is not None or status is Status.LIMIT
    assert solution.bound is None or solution.bound <= optimum + 1e-7


def test_a_relaxation_gives_its_own_bound():
    program, optimum = knapsack()
    solution = registry.find("highs").solve(program, Settings(options={"solve_relaxation": True}))
    assert solution.status is not Status.OPTIMAL
    assert 1.2 * optimum < solution.bound < optimum - 0.01


def test_a_bound_above_a_feasible_point_is_a_failure(monkeypatch):
    solve = HighsEngine.solve
    monkeypatch.setattr(HighsEngine, "solve", lambda *given: replace(solve(*given), bound=0.0))
    solution = registry.find("highs").solve(knapsack()[0], Settings())
    assert solution.status is Status.FAILED and "contradicts" in solution.message


@pytest.mark.parametrize("name", ["highs", "scip", "cbc", "gurobi", "cplex", "cplex_direct", "xpress"])
def test_a_search_ends_at_the_time_limit(name):
    solver = installed(name)
    assert solver.solve(knapsack()[0], Settings()).bound == pytest.approx(knapsack()[1], rel=1e-6)
    assert solver.solve(market_split(), Settings(time_limit=0.2)).status is Status.LIMIT


def test_highs_takes_another_number_of_threads():
    program = CASES["linear"]().program
    for threads in (2, 1):
        assert (
            registry.find("highs").solve(program, Settings(options={"threads": threads})).status == "optimal"
        )


def test_highs_multipliers_balance_the_costs_to_round_off():
    program = classifier(60, 6)
    flat, solution = flatten(program), registry.find("highs").solve(program, Settings())
    multipliers = np.concatenate([each.ravel() for each in solution.multipliers])
    sizes = np.abs(flat.cost) + np.abs(multipliers) @ abs(flat.matrix)
    assert (np.abs(flat.cost - multipliers @ flat.matrix) <= 2e-15 * sizes).all()


class Mock:
    """Stands in for one of Pyomo's interfaces. It ends without a point."""

    def __init__(self, monkeypatch, name, condition, message="", status_string=""):
        self.options, self.results = {}, SolverResults()
        self.results.solver.termination_condition = condition
        self.results.solver.termination_message = message
        self._solver_model = SimpleNamespace(
            solution=SimpleNamespace(get_status_string=lambda: status_string)
        )
        self.solver = next(registry._catalogs()).solver(name)
        monkeypatch.setattr(ModelSolver, "_interface", lambda *_: name)
        monkeypatch.setattr(pyo, "SolverFactory", lambda _: self)

    def solve(self, model, **_):
        return self.results


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("cplex", "timelimit"),
        ("cplex_direct", "timelimit"),
        ("xpress", "timelimit"),
        ("xpress_direct", "timelimit"),
        ("mosek_direct", "dparam.optimizer_max_time"),
    ],
)
def test_the_time_limit_is_given_as_the_solvers_own_option(monkeypatch, name, option):
    mock = Mock(monkeypatch, name, TerminationCondition.maxTimeLimit)
    assert mock.solver.solve(knapsack()[0], Settings(time_limit=500)).status is Status.LIMIT
    assert 0 < mock.options[option] <= 500


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("gurobi", {"message": "Optimization was terminated by the user."}),
        ("cplex", {"status_string": "aborted"}),
    ],
)
def test_ctrl_c_that_the_solver_caught_is_raised_again(monkeypatch, name, said):
    with pytest.raises(KeyboardInterrupt):
        Mock(monkeypatch, name, TerminationCondition.error, **said).solver.solve(knapsack()[0], Settings())


def test_an_error_is_a_limit_only_if_the_user_set_one(monkeypatch):
    mock = Mock(monkeypatch, "cplex", TerminationCondition.error)
    assert mock.solver.solve(knapsack()[0], Settings(options={"threads": 1})).status is Status.FAILED
    assert mock.solver.solve(knapsack()[0], Settings(options={"mip_limits_nodes": 1})).status is Status.LIMIT


def test_a_convex_solve_without_a_limit_is_given_one(monkeypatch):
    given = []

    def circling(self, columns, gap, seconds):
        given.append(seconds)
        return Answer(Status.LIMIT)

    monkeypatch.setattr(HighsEngine, "solve", circling)
    assert registry.find("highs").solve(classifier(10, 2), Settings()).status is Status.FAILED
    assert given == [pytest.approx(20, rel=0.2)]  # the seconds that the manual promises


def test_cuts_that_make_no_headway_end(monkeypatch):
    solve, answers = HighsEngine.solve, []

    def ignoring_cuts(*given):
        answers.append(answers[0] if answers else solve(*given))
        return replace(answers[0], point=answers[0].point * (1 + 1e-9 * len(answers)))

    monkeypatch.setattr(HighsEngine, "solve", ignoring_cuts)
    assert "stalled" in registry.find("highs").solve(classifier(10, 2), Settings()).message
    assert 30 < len(answers) <= 32  # the manual promises an end after 30 idle rounds


def test_a_large_program_with_a_time_limit_runs_in_a_process_that_can_be_stopped(monkeypatch):
    children, popen = [], subprocess.Popen

    def launch(command, **how):
        """The second child never answers, like one whose iteration takes minutes."""
        stuck = [sys.executable, "-c", "import time; time.sleep(600)"]
        children.append(popen(stuck if children else command, **how))
        return children[-1]

    builder, x = start(100_000)  # the manual's threshold, in nonzeros
    builder.constrain("floor", x - 1)
    small, large = CASES["semidefinite"](), builder.build(x.sum())
    solve = registry.find("clarabel").solve
    monkeypatch.setattr(subprocess, "Popen", launch)
    assert solve(small.program, Settings(time_limit=500)).bound == pytest.approx(small.optimum)
    assert solve(large, Settings()).status is Status.OPTIMAL and not children
    assert solve(large, Settings(time_limit=500)).bound == pytest.approx(100_000)
    assert solve(large, Settings(time_limit=0)).status is Status.LIMIT
    assert [child.returncode for child in children] == [0, -signal.SIGKILL]


def test_the_check_of_a_moments_set_has_the_time_limit_too(monkeypatch):
    limits, solve = [], clarabel.ClarabelSolver.solve

    def spy(self, program, settings):
        limits.append(settings.time_limit)
        return solve(self, program, settings)

    monkeypatch.setattr(clarabel.ClarabelSolver, "solve", spy)
    text = """data t = "t.csv"; random x = t; var s; ambiguity P = moments()
    minimize worst(P) E[max(max(x - s), 0)] + s / 2"""
    problem = drodsl.loads(text).compile(np.random.default_rng(0).normal(size=(30, 3)))
    assert problem.solve("clarabel", time_limit=500).status == "optimal"
    assert len(limits) > 1 and max(limits) <= 501
    assert clock.seconds_for_a_check() is None
