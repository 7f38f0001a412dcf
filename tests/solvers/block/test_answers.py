"""The block solver's answers, against Clarabel, closed forms and their own certificates."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

import drodsl
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.solver import Settings, Status
from drodsl_solvers.block import BlockSolver
from drodsl_solvers.block.smoothing import Estimate
from drodsl_solvers.block.table import Table
from drodsl_solvers.clarabel import ClarabelSolver
from rewrite.recourse.two_stage import DATA, HEAD, network
from solvers.block import programs
from solvers.block.programs import SHAPES, Sketch, audit, random_program, times_features


def certified(program, **settings):
    """(objective, solution), once the solution's own multipliers have proved it."""
    solution = BlockSolver().solve(program, Settings(**settings))
    assert solution.status is Status.OPTIMAL, solution.message
    assert [v.shape for v in solution.values] == [program.array_shape(f) for f in program.variables]
    assert [y.shape for y in solution.multipliers] == [program.array_shape(f) for f in program.rows]
    objective, bound, violation = audit(program, solution)
    assert abs(objective - bound) <= 1e-7 * max(abs(objective), 1e-3)
    assert violation <= 1e-8
    return objective, solution


def is_evaluated(lines):
    """Whether the interior-point iteration, if it ran at all, had only the samples that were not folded."""
    return bool(lines) and all(
        before.startswith(("iteration", "folding"))
        for before, line in zip(["", *lines], lines, strict=False)
        if line.startswith("iteration")
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_agrees_with_clarabel(shape, seed):
    program = random_program(shape, seed, 100)
    reference = audit(program, ClarabelSolver().solve(program, Settings()))[0]
    assert certified(program, attempt=seed // 2)[0] == pytest.approx(reference, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("shape", "seed"),
    [("ball", 7), ("ball", 8), ("box", 62), ("box", 102), ("kl", 9), ("kl", 64), ("cvar", 14)],
)
def test_keeps_its_digits_on_long_rows_and_at_the_apex_of_a_cone(shape, seed):
    certified(random_program(shape, seed))


def test_logistic_regression_matches_a_smooth_minimiser():
    rng = np.random.default_rng(0)
    x = programs.features(rng, 80, 3)
    y = programs.labels(rng, x, 1.0)

    def loss(z):
        return np.logaddexp(0, (1 - 2 * y) * (x @ z[:3] + z[3])).mean() + 0.02 * np.linalg.norm(z[:3])

    expected = minimize(loss, np.ones(4), tol=1e-12)
    objective, solution = certified(programs.classifier(x, y, 0.02, np.inf, pieces=()))
    assert objective == pytest.approx(expected.fun, rel=1e-7)
    assert solution.values[0] == pytest.approx(expected.x[:3], abs=1e-3)


def test_multipliers_are_the_worst_case_under_kl():
    losses, p = np.random.default_rng(1).normal(size=30), Sketch()
    eta, lam = p.variables("eta"), p.variables("lam")
    (block,) = p.samples(losses[:, None])
    q = p.variables("q", (), block)
    p.cone(Cone.EXPONENTIAL, [Affine.of_features(1) - eta, lam, q], block)
    p.constrain("mean", lam - q)
    objective, solution = certified(p.build(eta + 0.2 * lam))
    expected = minimize_scalar(lambda t: 0.2 * t + t * logsumexp(losses / t, b=1 / 30), bounds=(0.1, 10))
    tilted = np.exp(losses / expected.x - logsumexp(losses / expected.x))
    assert objective == pytest.approx(expected.fun, rel=1e-7)
    assert -solution.multipliers[0][:, 0] == pytest.approx(tilted, abs=1e-4)


@pytest.mark.parametrize("radius", [1e-5, 1e-7])
def test_a_small_kl_radius_whose_price_is_large(radius):
    z = np.random.default_rng(6).standard_t(3, size=60)
    model = f"""data t = "t.csv"; random z = t[z]; var q
    ambiguity P = kl(radius = {radius})
    minimize worst(P) E[abs(z - q)]"""
    result = drodsl.loads(model).compile(data={"t": {"z": z}}).solve("block")

    def worst(q):
        tilted = minimize_scalar(
            lambda t: t * (radius + logsumexp(abs(z - q) / t, b=1 / 60)), bounds=(1, 1e4)
        )
        return tilted.fun

    assert (result.status, result.solver) == ("optimal", "block")
    assert result.objective == pytest.approx(min(map(worst, np.sort(z)[28:32])), rel=1e-6)


@pytest.mark.parametrize(("radius", "support"), [(0.1, ", support = X"), (2.5, "")])
def test_an_outlier_that_makes_the_start_far_too_large_or_small(monkeypatch, radius, support):
    for name, most in [("ROWS", 0), ("CORNERS", 3), ("SAMPLE_CORNERS", 0)]:  # so that it takes affine rules
        monkeypatch.setattr(f"drodsl.base.limits.RECOURSE_{name}", most)
    x = np.random.default_rng(10).uniform(1, 9, (10, 2))
    x[0, 0] *= 1e4
    text = network(f"wasserstein(eps, order = 2{support})", head=HEAD.replace("0 <= d <= 10", "d >= 0"))
    problem = drodsl.loads(text).compile(pd.DataFrame(x, columns=DATA.columns), {"eps": radius})
    claims, solve = [], BlockSolver.solve
    monkeypatch.setattr(BlockSolver, "solve", lambda *given: claims.append(solve(*given)) or claims[-1])
    result = problem.solve("block")
    assert claims[0].status is Status.OPTIMAL and result.status.is_solved
    assert result.objective == pytest.approx(problem.solve("clarabel").objective, rel=1e-6)


def test_without_blocks_and_with_a_repeated_equality():
    p = Sketch()
    z, t = p.variables("z", 3), p.variables("t")
    p.norm(z - [1.0, 2.0, 3.0], t, 2)
    p.constrain("plane", Affine.stack([z.sum(), 2 * z.sum()]), Cone.ZERO)
    assert certified(p.build(t + 5))[0] == pytest.approx(5 + 6 / np.sqrt(3))


def test_with_equalities_alone():
    p = Sketch()
    z = p.variables("z", 2)
    p.constrain("fixed", z - [1.0, 2.0], Cone.ZERO)
    assert certified(p.build(z.sum()))[0] == pytest.approx(3)


def test_without_shared_variables():
    x, p = np.array([[1.0, -2.0], [3.0, 4.0], [-5.0, -6.0]]), Sketch()
    (block,) = p.samples(x)
    s = p.variables("s", (), block)
    p.constrain("largest", s - Affine.of_features([1, 2]), block=block)
    assert certified(p.build(s))[1].values[0].ravel() == pytest.approx([1, 4, -5], abs=1e-6)


def test_blocks_without_locals_or_without_rows():
    x, p = np.array([[1.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 4.0]]), Sketch()
    w = p.variables("w", 3)
    (block,), _ = p.samples(x), list(p.samples(x))
    p.constrain("covered", times_features(w).sum() - 1, block=block)
    assert certified(p.build(w.sum()))[0] == pytest.approx(1.75)


def test_a_defined_variable_that_the_objective_uses_stays_an_equality():
    x, p = np.array([[1.0], [3.0]]), Sketch()
    w = p.variables("w")
    (block,) = p.samples(x)
    m = p.variables("m", (), block)
    p.constrain("definition", times_features(w) - m, Cone.ZERO, block=block, defines=1)
    p.constrain("least", m - 1, block=block)
    assert certified(p.build(m))[0] == pytest.approx(2)


def large(shape, **storage):
    rng = np.random.default_rng(2)
    x = programs.features(rng, 7000, 8, "binary" if storage.get("is_sparse") else "correlated")
    y = programs.labels(rng, x, 0.3)
    return {
        "hinge": lambda: programs.classifier(x, y, 0.02, 0.5, **storage),
        "logistic": lambda: programs.classifier(x, y, 0.02, 0.5, 1, (), **storage),
        "no flips": lambda: programs.classifier(x, y, 0.02, np.inf, 2, (), **storage),
        "zero model": lambda: programs.classifier(x, y, 0.5, 0.5, **storage),
        "portfolio": lambda: programs.portfolio(0.05 + x / 10, **storage),
        "multiclass": lambda: programs.multiclass(x, programs.labels(rng, x, 0.3, 3), 0.01, 1.0, **storage),
    }[shape]()


@pytest.mark.parametrize(
    ("shape", "storage"),
    [
        ("hinge", {}),
        ("hinge", {"weights": np.exp(np.random.default_rng(3).normal(size=7000))}),
        ("logistic", {}),
        ("logistic", {"is_sparse": True}),
        ("no flips", {}),
        ("portfolio", {}),
        ("multiclass", {}),
    ],
)
def test_folding_is_certified_on_all_samples(shape, storage):
    lines = []
    certified(large(shape, **storage), progress=lines.append)
    assert is_evaluated(lines)


def test_a_small_radius_on_separable_samples_takes_few_iterations():
    rng = np.random.default_rng(2)
    x = programs.features(rng, 4000, 3)
    assert certified(programs.multiclass(x, programs.labels(rng, x, 0, 3), 7e-4, 0.5))[1].iterations < 50


def test_a_pilot_on_some_samples_leads_to_the_optimum_of_all(monkeypatch):
    sizes, expansion = [], Table.expansion
    monkeypatch.setattr(
        Table, "expansion", lambda t, *given, **named: sizes.append(t.count) or expansion(t, *given, **named)
    )
    rng = np.random.default_rng(5)
    x = programs.features(rng, 45_000, 3)
    certified(programs.classifier(x, programs.labels(rng, x), 0.02, pieces=()))
    assert sizes[0] < 45_000 / 4 < sizes[-1]


def test_a_rare_category_that_settles_late_keeps_the_fold():
    rng = np.random.default_rng(7)
    x = programs.features(rng, 4000, 3)
    y = programs.labels(rng, x, 1.0)
    x[:, 2] = np.isin(np.arange(4000), np.flatnonzero(y)[:2])
    program = programs.classifier((x - x.mean(axis=0)) / x.std(axis=0), y, 1e-8, np.inf, pieces=())
    assert certified(program)[1].iterations < 40


def test_an_optimum_with_every_sample_at_a_kink_is_merged_into_cells():
    lines = []
    assert certified(large("zero model"), progress=lines.append)[0] == pytest.approx(1)
    assert [line for line in lines if line.startswith("folding")][-1].endswith("cells")


def test_a_wrong_fold_is_found_and_mended(monkeypatch):
    program = large("hinge")
    expected, solution = certified(program, attempt=1)
    program_rows = sum(rows.terms.size for rows in program.rows if rows.block is None)
    astray = np.concatenate(solution.values[:3]) * np.linspace(0.9, 1.1, 10)
    monkeypatch.setattr(
        "drodsl_solvers.block.folding.approach", lambda *_: Estimate(astray, np.zeros(program_rows), 0.01, 0)
    )
    lines = []
    assert certified(program, progress=lines.append)[0] == pytest.approx(expected, rel=1e-7)
    assert sum(line.startswith("folding") for line in lines) > 1


def test_threads_do_not_change_the_answer():
    rng = np.random.default_rng(4)
    x = programs.features(rng, 12_000, 10)
    program = programs.reweighted(x, programs.labels(rng, x), divergence="chi2")
    one, three = (certified(program, options={"threads": count})[0] for count in (1, 3))
    assert one == pytest.approx(three, rel=1e-7)


@pytest.mark.parametrize(("count", "is_shared"), [(4_000, False), (40_000, True)])
def test_only_a_large_table_is_handed_to_threads(monkeypatch, count, is_shared):
    monkeypatch.setattr("drodsl_solvers.block.table._THREADED_NUMBERS", 200_000)
    handed, submit = [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *given: handed.append(1) or submit(*given))
    rng, lines = np.random.default_rng(5), []
    x = programs.features(rng, count, 10)
    certified(programs.classifier(x, programs.labels(rng, x)), options={"threads": 2}, progress=lines.append)
    assert is_evaluated(lines)
    assert bool(handed) is is_shared


def test_outliers_under_tv_do_not_stop_the_way_in():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2500, 8))
    y = x @ rng.normal(size=8) + rng.standard_t(1.2, len(x))
    x[:25] *= 10 * np.abs(rng.standard_cauchy((25, 1)))
    text = """data t = "t.csv"; random x = t[except y]; given y = t[y]; var w[len(x)]; var b
    ambiguity P = tv(0.05); minimize worst(P) E[(y - w @ x - b)^2]"""
    problem, lines = drodsl.loads(text).compile({"t": {"x": x, "y": y}}), []
    result = problem.solve("block", progress=lines.append)
    assert result.status == "optimal"
    assert not any("no checked answer" in line for line in lines)
    assert result.objective == pytest.approx(problem.solve("clarabel").objective, rel=2e-6)
