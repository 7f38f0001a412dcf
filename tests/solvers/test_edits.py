"""What a user does to the Pyomo model is noticed, and takes part in the solve or is refused."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.pyomo import write
from drodsl.program.pyomo_solver import PyomoSolver
from drodsl.program.solver import Settings, Status
from solvers.units import OPTIMUM, in_units

SOLVERS = {solver.name: solver for solver in registry.installed() if isinstance(solver, PyomoSolver)}
needs_scip = pytest.mark.skipif("scip" not in SOLVERS, reason="not installed")


def add(model, expression, name="extra"):
    model.add_component(name, pyo.Constraint(expr=expression))


def in_a_list(m, unit):
    m.more = pyo.ConstraintList()
    m.more.add(m.w[1] <= unit)


def in_a_block(m, unit):
    m.part = pyo.Block()
    m.part.limit = pyo.Param(initialize=unit, mutable=True)
    add(m.part, m.w[1] <= m.part.limit)


def new_variable(m, unit):
    m.z = pyo.Var(bounds=(0, unit))
    add(m, m.z >= m.w[1])


def new_binary(m, unit):
    m.z = pyo.Var(domain=pyo.Binary)
    add(m, m.w[1] == (1 + 1.5 * m.z) * unit)


def new_objective(m, unit):
    m.objective.deactivate()
    m.other = pyo.Objective(expr=m.w[0] / unit - 0.1 * m.objective_value, sense=pyo.maximize)


def lower_bound_lifted(m, unit):
    m.w[0].setlb(None)
    m.w[1].fix(3 * unit)


# Each gives the edit, part of its description, and the new v and optimum.
EDITS = {
    "constraint": (lambda m, unit: add(m, m.w[1] <= unit), "added the constraint `extra`", [1, 1], 1),
    "list": (in_a_list, "`more`", [1, 1], 1),
    "block": (in_a_block, "`part.extra`", [1, 1], 1),
    "variable": (new_variable, "added the variable `z`", [1, 1], 1),
    "binary": (new_binary, "`z`", [1, 1], 1),
    "bound": (lambda m, unit: m.w[1].setub(unit), "bounds or domain of `w`", [1, 1], 1),
    "fix": (lambda m, unit: m.w[1].fix(unit), "fixed `w`", [1, 1], 1),
    "lifted": (lower_bound_lifted, "`w`", [-1, 3], np.sqrt(5)),
    "deactivate": (lambda m, unit: m.cap.deactivate(), "removed the constraint `cap`", [1, 2], 0),
    "delete": (lambda m, unit: m.del_component("cap"), "removed the constraint", [1, 2], 0),
    "set_value": (
        lambda m, unit: m.cap.set_value(m.w[0] + m.w[1] <= unit),
        "changed the constraint `cap`",
        [0, 1],
        np.sqrt(2),
    ),
    "objective": (new_objective, "changed the objective", [2, 0], 2 - 0.1 * np.sqrt(5)),
}


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize(("solver", "unit"), [(s, 1e-10) for s in SOLVERS] + [("highs", 1), ("highs", 1e10)])
def test_an_edit_takes_part(solver, unit, name, capfd):
    edit, description, expected, optimum = EDITS[name]
    written = write(in_units(unit, shift=1.7e9 * (unit != 1)))
    edit(written.model, unit)
    before = written.edits()
    assert description in " ".join(before.descriptions)
    solution = SOLVERS[solver].solve_written(written, Settings())
    assert solution.status is Status.OPTIMAL
    assert [w.value / unit for w in written.model.w.values()] == pytest.approx(expected, abs=2e-3)
    assert solution.values[0] == pytest.approx(expected, abs=2e-3)
    assert written.objective_value() == pytest.approx(optimum, abs=1e-6)
    assert solution.bound == pytest.approx(-optimum if name == "objective" else optimum, abs=1e-6)
    assert written.edit_violation()[0] <= 1e-8
    assert written.edits() == before
    assert before.objective_changed == (name == "objective")
    assert before.removed_origins == ({0} if name in ("deactivate", "delete", "set_value") else set())
    assert before.relaxed_decisions == ({"w"} if name in ("bound", "lifted") else set())
    assert not before.internals_changed
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["constraint", "list", "block", "bound", "fix", "set_value", "variable"])
@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_a_point_that_ignores_an_edit_violates_it(name, unit):
    written = write(in_units(unit))
    EDITS[name][0](written.model, unit)
    written.load([np.array([0.5, 1.5]), np.array([5.0]), np.array([OPTIMUM]), np.zeros(1)])
    assert written.edit_violation()[0] >= 0.3


def test_what_states_no_condition_is_no_edit():
    written = write(in_units())
    m = written.model
    m.dual, m.p = pyo.Suffix(direction=pyo.Suffix.IMPORT), pyo.Param([1, 2], initialize=3)
    m.e, m.later = pyo.Expression(expr=m.b**2), pyo.ConstraintList()
    m.cap.deactivate()
    m.cap.activate()
    m.w[0].value = 3
    assert written.edits() is None


def test_a_bound_on_a_shifted_intercept():
    written = write(in_units(shift=10))
    written.model.b.setlb(3)  # c - 10 v0 >= 3
    SOLVERS["highs"].solve_written(written, Settings())
    assert written.objective_value() == pytest.approx(np.hypot(0.8, 0.2), rel=1e-6)


def test_a_scaled_decision_made_integer():
    written = write(in_units(unit=0.8))
    written.model.w[1].domain = pyo.Integers
    SOLVERS["highs"].solve_written(written, Settings())
    assert written.objective_value() == pytest.approx(np.hypot(0.25, 0.75), rel=1e-6)
    written.load([np.array([0.5, 1.5]), np.array([5.0]), np.array([OPTIMUM]), np.zeros(1)])
    assert written.edit_violation()[0] == pytest.approx(0.2)


def test_a_cone_can_be_deactivated_and_a_failed_solve_leaves_no_values():
    written = write(in_units())
    assert SOLVERS["highs"].solve_written(written, Settings()).status is Status.OPTIMAL
    written.model.distance.deactivate()
    assert written.edits().internals_changed
    assert SOLVERS["highs"].solve_written(written, Settings()).status is Status.UNBOUNDED
    assert written.model.w[0].value is None


def ordered_set(m):
    m.one = pyo.SOSConstraint(var=m.w, sos=1)


def two_objectives(m):
    m.other = pyo.Objective(expr=m.b)


def disjunction(m):
    m.either = Disjunction(expr=[[m.b <= 0], [m.b >= 9]])


def logical(m):
    m.yes = pyo.BooleanVar()
    m.holds = pyo.LogicalConstraint(expr=m.yes.implies(~m.yes))


def huge_bound(m):
    m.objective.set_value(-m.b)
    m.b.setub(1e25)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda m: add(m, m.w[1] ** 2 <= 1), "nonlinear constraint `extra`"),
        (lambda m: m.objective.set_value(m.objective.expr + m.b**2), "nonlinear objective"),
        (lambda m: add(m, float("nan") * m.w[1] + m.b <= 1), "`extra`.*not finite"),
        (lambda m: add(m, m.w[1] <= float("nan")), "`extra`"),
        (lambda m: add(m, m.w[1] >= 1e21), "`extra`.*too large"),
        (lambda m: add(m, 1e25 * m.w[1] + m.b <= 1), "`extra`.*differ in size"),
        (lambda m: m.b.setub(float("nan")), "`b`"),
        (lambda m: m.b.fix(), "`b` is fixed"),
        (huge_bound, "`b`.*infinite"),
        (ordered_set, "ordered set `one`"),
        (two_objectives, "more than one"),
        (disjunction, "`either"),
        (logical, "`yes`|`holds`"),
    ],
)
def test_highs_refuses_what_it_would_mangle(edit, words, capfd):
    written = write(in_units())
    edit(written.model)
    with pytest.raises(DroError, match=words):
        SOLVERS["highs"].solve_written(written, Settings())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [1e-13, 1e15, 1e22])
def test_an_added_row_of_any_size_holds(size):
    written = write(in_units())
    add(written.model, size * written.model.w[1] <= size)
    SOLVERS["highs"].solve_written(written, Settings())
    assert written.objective_value() == pytest.approx(1, rel=1e-6)


@needs_scip
@pytest.mark.parametrize("attempt", [0, 1])
@pytest.mark.parametrize(
    ("edit", "optimum"),
    [
        (lambda m: add(m, m.w[1] ** 2 <= 100**2), 1),
        (lambda m: m.objective.set_value(m.objective.expr + (m.b - 3) ** 2), OPTIMUM + 1.75),
        (ordered_set, 1),
    ],
)
def test_scip_takes_nonlinear_additions(edit, optimum, attempt):
    written = write(in_units(unit=100))
    edit(written.model)
    solution = SOLVERS["scip"].solve_written(written, Settings(attempt=attempt))
    assert solution.status is Status.OPTIMAL
    assert written.objective_value() == pytest.approx(optimum, rel=1e-6)
    assert solution.bound == pytest.approx(optimum, rel=1e-6)
    assert written.edit_violation()[0] <= 1e-7
