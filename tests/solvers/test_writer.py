"""The Pyomo model as a user meets it."""

import pickle
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.affine import Affine
from drodsl.program.builder import Builder
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.program.pyomo import write
from drodsl.program.scaled import Scaled
from drodsl.program.solver import Settings
from solvers.cases import CASES, FEATURE, samples, start
from solvers.units import OPTIMUM, in_units

INSTALLED = {solver.name for solver in registry.installed()}


def model_of(program):
    return write(Scaled.identity(program)).model


@pytest.mark.parametrize(
    ("solver", "name"),
    [(s, n) for s in ("highs", "glpk") for n in ("bounds_only", "linking_row", "sparse_data", "linear")]
    + [("scip", n) for n in ("second_order", "rotated_per_sample", "softplus", "power", "exponential")],
)
def test_a_copy_solves_by_itself(solver, name):
    if solver not in INSTALLED:
        pytest.skip("not installed")
    case = CASES[name]()
    model = pickle.loads(pickle.dumps(model_of(case.program).clone()))
    assert type(model) is pyo.ConcreteModel
    pyo.SolverFactory(solver.replace("scip", "scip_direct")).solve(model)
    assert pyo.value(model.objective) == pytest.approx(case.optimum, rel=1e-4)


def test_names_and_shapes():
    builder = Builder()
    builder.variables("W")
    big = builder.variables("W", (2, 3), role=Role.DECISION)
    for name in ("name", "name_", "objective", "λ"):
        builder.variables(name, role=Role.DECISION)
    builder.constrain("cap", big)
    builder.constrain("cap", 1 - big.sum(), origin=0)
    builder.constrain("index", big.take([0, 1]), origin=1)
    builder.constrain("index", 1 - big.take([0, 1]), origin=2)
    model = model_of(builder.build(big.take([5])))
    assert list(model.W) == [(i, j) for i in range(2) for j in range(3)]
    assert str(model.objective_value.expr) == "W[1,2]"
    assert list(model.component_map(pyo.Var)) == ["W_2", "W", "name__", "name_", "objective", "λ"]
    assert (len(model.cap), len(model.cap_2), list(model.index_)) == (1, 6, [0, 1, 2, 3])


def test_blocks_of_one_table_share_components():
    builder, x = start()
    parts = []
    for sources, points in (([3, 0], [30.0, 5]), ([1], [10.0]), ([1], [99.0])):
        block = samples(builder, np.array(points)[:, None], [0.25] * len(points), sources)
        parts.append(builder.variables("s", block=block))
        builder.constrain("above", parts[-1] + x - FEATURE, block=block)
    model = model_of(builder.build(Affine.total(parts)))
    assert {i: model.above[i].lb for i in model.s} == {0: 5, 1: 10, 3: 30}
    assert "s[3]" in str(model.above[3].body)
    assert model.above_2[1].lb == 99


def test_bounds_and_domains():
    assert model_of(CASES["bounds_and_equality"]().program).x[1].bounds == (0.5, 2)
    assert model_of(CASES["knapsack"]().program).x[0].domain is pyo.Binary
    assert model_of(CASES["integers_in_a_ball"]().program).x[0].domain is pyo.Integers


def test_a_maximum_reads_as_one():
    case = CASES["linear"]()
    written = write(Scaled.identity(case.program), sense=-1)
    assert written.model.objective.sense == pyo.maximize
    solution = registry.find("highs").solve_written(written, Settings())
    assert solution.bound == pytest.approx(case.optimum)
    assert written.objective_value() == pytest.approx(-case.optimum)
    pyo.SolverFactory("highs").solve(written.model)
    assert pyo.value(written.model.objective) == pytest.approx(-case.optimum)


def test_semidefinite_is_refused():
    with pytest.raises(DroError, match="cannot hold a semidefinite"):
        model_of(CASES["semidefinite"]().program)


@pytest.mark.parametrize(("unit", "shift"), [(1e-10, 0), (1e10, 0), (1, 1.7e9), (1e-10, 1.7e9)])
def test_extreme_units_are_safe_on_plain_highs(unit, shift):
    scaled = in_units(unit, shift, factor=1 / unit)
    (t, v0, v1) = (Affine.of_slots([k]) for k in (4, 1, 2))
    pieces = Affine.stack([t - 1 + v0, t - 2 + v1])  # in place of the cone: the l-infinity distance
    rows = [
        r if r.cone.is_linear else replace(r, terms=pieces, cone=Cone.NONNEGATIVE)
        for r in scaled.program.rows
    ]
    program = replace(scaled.program, rows=tuple(rows))
    model = write(replace(scaled, program=program, original=program)).model
    pyo.SolverFactory("highs").solve(model)
    assert [model.w[k].value / unit for k in range(2)] == pytest.approx([0.5, 1.5])
    assert model.b.value == pytest.approx(5 - 0.5 * shift, rel=1e-12)
    assert pyo.value(model.objective_value) / unit == pytest.approx(0.5)
    assert pyo.value(model.objective) == pytest.approx(0.5)


def test_a_per_sample_decision_is_in_the_users_units():
    builder = Builder()
    block = samples(builder, sources=[7, 5, 6, 4])
    sold = builder.variables("sold", block=block, role=Role.DECISION)
    builder.constrain("demand", FEATURE - sold, block=block)
    scaled = Scaled.identity(builder.build(-sold))
    written = write(replace(scaled, slots=scaled.slots * [1, 1000]))
    registry.find("highs").solve_written(written, Settings())
    assert written.model.sold.extract_values() == pytest.approx({7: 500, 5: 3000, 6: 1000, 4: 2000})


def test_load_and_clear():
    written = write(in_units(unit=100, shift=10, factor=4))
    written.load([np.array([0.5, 1.5]), np.array([5.0]), np.array([OPTIMUM]), np.zeros(1)])
    model = written.model
    assert (model.w[1].value, model.b.value) == (150, 0)
    assert written.objective_value() == pyo.value(model.objective) == pytest.approx(OPTIMUM / 4)
    assert min(c.slack() for c in model.component_data_objects(pyo.Constraint)) > -1e-12
    assert written.edits() is None
    model.b.fix()
    written.clear()
    assert [v.name for v in model.component_data_objects(pyo.Var) if v.value is not None] == ["b"]
    assert written.objective_value() is None
