"""What every solver must do, as far as it declares that it can."""

import os
import signal

import numpy as np
import pytest

from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.products import Point
from drodsl.program.solver import Settings, Status, refusal
from solvers.cases import CASES, classifier, start, without_optimum
from support import proved_bound

SOLVERS = {solver.name: solver for solver in registry.installed()}
for extra in os.environ.get("DRODSL_TEST_SOLVERS", "").split():
    SOLVERS[extra] = registry.find(extra)
PROGRAMS = {name: make().program for name, make in CASES.items()}
HOPELESS = without_optimum()


def taken(programs):
    return [(s, name) for s in SOLVERS for name in programs if refusal(SOLVERS[s], programs[name]) is None]


def outside(rows, values):
    """How far rows are from their cone, by its definition."""
    r = values.reshape(-1, rows.dimension)
    match rows.cone:
        case Cone.ZERO:
            return np.abs(r)
        case Cone.NONNEGATIVE:
            return -r
        case Cone.SECOND_ORDER:
            return np.linalg.norm(r[:, 1:], axis=1) - r[:, 0]
        case Cone.ROTATED:
            return (r[:, 2:] ** 2).sum(axis=1) / r[:, 1] - r[:, 0]
        case Cone.EXPONENTIAL:
            return r[:, 1] * np.exp(r[:, 0] / r[:, 1]) - r[:, 2]
        case Cone.POWER:
            return np.abs(r[:, 2]) - r[:, 0] ** rows.exponent * r[:, 1] ** (1 - rows.exponent)
        case Cone.SOFTPLUS:
            return np.logaddexp(0, r[:, 1]) - r[:, 0]
    i, j = np.tril_indices(3)
    matrix = np.zeros((3, 3))
    matrix[i, j] = r[0] / np.where(i == j, 1, np.sqrt(2))
    return -np.linalg.eigvalsh(matrix)


def check(solver, case, solution):
    program, tolerance = case.program, 1e-6 * abs(case.optimum)
    assert solution.status is Status.OPTIMAL, solution.message
    assert [v.shape for v in solution.values] == [program.array_shape(f) for f in program.variables]
    point = Point(program, solution.values)
    assert point(program.objective)[0] == pytest.approx(case.optimum, abs=tolerance)
    assert solution.values[0] == pytest.approx(np.array(case.decision), abs=1e-2)
    for rows in program.rows:
        values = point(rows.terms, rows.block)
        assert outside(rows, values).max() <= 1e-6 * max(1, np.abs(values).max())
    if program.has_integers or not solver.capabilities.multipliers:
        assert solution.bound == pytest.approx(case.optimum, abs=tolerance)
    else:
        bound = proved_bound(program, solution)
        assert case.optimum - tolerance <= bound <= case.optimum + 1e-12 * max(1, abs(case.optimum))


def test_the_solvers_that_must_be_there_are():
    required = {"highs", "clarabel", "block"} | ({"glpk", "scip"} if os.environ.get("CI") else set())
    assert required <= set(SOLVERS)


@pytest.mark.parametrize(("solver", "name"), taken(PROGRAMS))
def test_optimum(solver, name, capfd):
    case = CASES[name]()
    check(SOLVERS[solver], case, SOLVERS[solver].solve(case.program, Settings()))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("solver", "name"), taken({name: PROGRAMS[name] for name in ("second_order", "softplus_per_sample")})
)
def test_every_attempt_solves(solver, name):
    case = CASES[name]()
    for attempt in range(1, SOLVERS[solver].capabilities.attempts):
        check(SOLVERS[solver], case, SOLVERS[solver].solve(case.program, Settings(attempt=attempt)))


@pytest.mark.parametrize(("solver", "name"), taken(HOPELESS))
def test_no_optimum(solver, name, capfd):
    solution = SOLVERS[solver].solve(HOPELESS[name], Settings(time_limit=20))
    # The block solver seeks no proof of either outcome, and leaves such a program to another solver.
    expected = Status.FAILED if solver == "block" else name.partition("_")[0]
    assert solution.status in (expected, name.partition("_")[0]), solution.message
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", SOLVERS)
def test_time_limit(solver):
    assert SOLVERS[solver].solve(classifier(200, 5), Settings(time_limit=1e-6)).status is Status.LIMIT


@pytest.mark.parametrize("solver", SOLVERS)
def test_ctrl_c_stops_the_solve_and_leaves_the_handler(solver, capfd):
    handler, lines = signal.signal(signal.SIGINT, signal.default_int_handler), []

    def press(line):
        lines.append(line)
        signal.raise_signal(signal.SIGINT)

    try:
        with pytest.raises(KeyboardInterrupt):
            SOLVERS[solver].solve(classifier(50, 3), Settings(progress=press))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(lines) == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", SOLVERS)
def test_unknown_option(solver, capfd):
    with pytest.raises(DroError, match="no_such_thing"):
        SOLVERS[solver].solve(PROGRAMS["weighted_median"], Settings(options={"no_such_thing": 1}))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("solver", "misspelt", "option", "value"),
    [
        ("highs", "mip_relgap", "mip_rel_gap", "1e-8"),
        ("clarabel", "maxiter", "max_iter", "50"),
        ("glpk", "mipgapp", "mipgap", 1e-8),
        ("scip", "limits/node", "limits/nodes", "100"),
    ],
)
def test_options_are_suggested_checked_and_taken(solver, misspelt, option, value, capfd):
    if solver not in SOLVERS:
        pytest.skip("not installed")
    case, solve = CASES["linear"](), SOLVERS[solver].solve
    with pytest.raises(DroError, match=f"did you mean `{option}`"):
        solve(case.program, Settings(options={misspelt: value}))
    for bad in ("plenty", -7):
        with pytest.raises(DroError, match=option):
            solve(case.program, Settings(options={option: bad}))
    check(SOLVERS[solver], case, solve(case.program, Settings(options={option: value})))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("solver", "name"),
    [(s, n) for s in SOLVERS if s != "block" for n in PROGRAMS if refusal(SOLVERS[s], PROGRAMS[n])],
)
def test_a_refused_program_is_never_solved_without_its_condition(solver, name):
    with pytest.raises(DroError, match=r"integer|semidefinite"):
        SOLVERS[solver].solve(PROGRAMS[name], Settings())


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "block"])
@pytest.mark.parametrize("size", [1e-13, 1e16])
def test_a_row_of_unusual_size_is_kept(solver, size):
    builder, x = start(2)
    builder.constrain("limit", (3 - (x * [1, 2]).sum()) * size)
    builder.bound("signs", x)
    program = builder.build(-x.sum())
    solution = SOLVERS[solver].solve(program, Settings())
    assert solution.values[0] == pytest.approx([3, 0], abs=1e-6)


@pytest.mark.skipif("scip" not in SOLVERS, reason="not installed")
def test_a_log_longer_than_a_pipe_does_not_hang_scip():
    options = {"display/verblevel": 5, "display/lpinfo": True, "display/freq": 1, "limits/nodes": 1}
    builder, x = start(30, integer=True)
    sizes = np.random.default_rng(0).integers(0, 99, (4, 30)).astype(float)
    builder.bound("binary", Affine.stack([x, 1 - x]))
    builder.constrain("halves", x.premultiplied(sizes) - sizes.sum(axis=1) // 2, Cone.ZERO)
    assert SOLVERS["scip"].solve(builder.build(x.sum()), Settings(options=options)).status is Status.LIMIT


def test_clarabel_keeps_the_point_of_a_run_that_fell_short():
    case = CASES["entropy"]()
    options = dict.fromkeys(("tol_feas", "tol_gap_abs", "tol_gap_rel"), 1e-30)
    solution = SOLVERS["clarabel"].solve(case.program, Settings(options=options))
    assert solution.status is Status.FAILED
    bound = proved_bound(case.program, solution)
    assert bound == pytest.approx(case.optimum, rel=1e-6)


@pytest.mark.parametrize("kind", [Cone.NONNEGATIVE, Cone.SOFTPLUS])
@pytest.mark.parametrize("seed", range(3))
def test_cuts_close_the_gap_to_the_true_loss(kind, seed):
    program = classifier(60, 6, kind, seed)
    solution = SOLVERS["highs"].solve(program, Settings())
    margins = program.blocks[0].data @ solution.values[0]
    losses = np.logaddexp(0, -margins) if kind is Cone.SOFTPLUS else np.maximum(1 - margins, 0)
    upper = losses.mean() + 0.1 * np.linalg.norm(solution.values[0])
    lower = proved_bound(program, solution)
    assert -1e-12 <= upper - lower <= 3e-7 * upper
