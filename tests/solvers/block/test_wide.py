"""Models with many slopes, which the block solver takes through programs with few."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize_scalar

import drodsl
from drodsl.program.duality import prove
from drodsl.program.products import Point
from drodsl.program.solver import Settings
from drodsl_solvers.block import BlockSolver
from drodsl_solvers.block.chunk import Chunk
from drodsl_solvers.block.preparation import narrowing
from support import PORTFOLIO, compiled, frame, optimum

HEAD = 'data t = "t.csv"; random x = t[except y]; label y = t[y]; var w[len(x)] {sign}; var b\n'
BALL = "ambiguity P = wasserstein({})\nminimize worst(P) E[{}(y * (w @ x + b))]"
MODELS = {
    "span": ("", BALL.format("radius = 0.31, norm = l2, label_cost = 7", "hinge")),
    "span at order 2": ("", BALL.format("radius = 0.31, norm = l2, order = 2", "hinge")),
    "search": ("", BALL.format("radius = 0.13, norm = l2", "logloss")),
    "search with flips": ("", BALL.format("radius = 0.13, norm = l2, label_cost = 3", "logloss")),
    "zero slopes": ("", BALL.format("radius = 41, norm = l2", "logloss")),
    "norm as a limit": ("", "minimize E[logloss(y * (w @ x + b))]\nsubject to { l2(w) <= 0.83 }"),
    "columns": ("", BALL.format("radius = 0.043, norm = linf", "logloss")),
    "columns of a linear program": ("", BALL.format("radius = 0.043, norm = linf", "hinge")),
    "elastic net": ("", "minimize E[logloss(y * (w @ x + b))] + 0.023 * l1(w) + 0.017 * sum(w^2)"),
    "signs": (">= 0", "minimize E[hinge(y * (w @ x + b))] + 0.037 * sum(w)"),
}


def documents(count, width, density):
    rng = np.random.default_rng(5)
    x = (
        rng.normal(0.2, 1, (count, width))
        * rng.uniform(0.3, 3, width)
        * (rng.random((count, width)) < density)
    )
    x[1] = x[0]  # the rows are not independent
    y = np.where(x[:, :40].sum(axis=1) + rng.normal(size=count) > 0.5, 1, -1)
    return {"t": {"x": x if density == 1 else sparse.csr_array(x), "y": y}}


@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("name", MODELS)
def test_it_proves_the_optimum_that_clarabel_finds(name, density):
    sign, text = MODELS[name]
    problem = drodsl.loads(HEAD.format(sign=sign) + text).compile(data=documents(37, 430, density))
    narrowed = narrowing(problem.program)
    solution = narrowed and problem.solve("block")
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(problem.solve("clarabel").objective, rel=2e-6)


@pytest.mark.parametrize("name", ["span", "search", "columns"])
def test_it_takes_more_slopes_than_a_dense_factor_could(name):
    problem = drodsl.loads(HEAD.format(sign="") + MODELS[name][1]).compile(data=documents(45, 6300, 0.03))
    result = problem.solve()
    assert (result.status, result.solver) == ("optimal", "block")
    assert np.abs(result["w"]).max() > 0.01


@pytest.mark.parametrize(
    "text",
    [
        BALL.format("radius = 0.11, norm = l2", "hinge"),
        BALL.format("radius = 1.1, norm = l2, label_cost = 13", "hinge"),
        BALL.format("radius = 0.11, norm = l2", "logloss"),
        "ambiguity P = kl(0.03)\nminimize worst(P) E[logloss(y * (w @ x + b))] + 0.07 * l2(w)",
    ],
)
def test_products_alone_prove_the_optimum_where_the_span_is_too_large(text, monkeypatch):
    problem = drodsl.loads(HEAD.format(sign="") + text).compile(data=documents(90, 1100, 0.04))
    expected = problem.solve("clarabel").objective
    monkeypatch.setattr("drodsl_solvers.block.subspace._MOST_SPANNED_SPARSE", 0)
    lines, program = [], problem.program
    solution = BlockSolver().solve(program, Settings(progress=lines.append))
    assert all(line.startswith("smoothing") for line in lines)
    assert Point(program, solution.values).cost == pytest.approx(expected, rel=1e-6)
    assert prove(program, solution.values, solution.multipliers).value == pytest.approx(expected, rel=1e-6)


def test_a_wide_ridge_regression_has_the_value_of_its_closed_form(monkeypatch):
    data = documents(90, 1100, 0.04)
    x, y = data["t"]["x"].toarray(), data["t"]["y"] * 1.7
    text = HEAD.format(sign="").replace("label", "given") + (
        "ambiguity P = wasserstein(radius = 1.2, norm = l2, order = 2)\n"
        "minimize worst(P) E[(y - w @ x - b)^2]"
    )
    left, singular, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    parts = left.T @ (y - y.mean())

    def root(logarithm):  # along the path of ridge regressions
        shrunk = parts / (singular**2 + np.exp(logarithm))
        return np.linalg.norm(shrunk * np.exp(logarithm)) / np.sqrt(90) + 1.2 * np.linalg.norm(
            shrunk * singular
        )

    monkeypatch.setattr("drodsl_solvers.block.subspace._MOST_SPANNED_SPARSE", 0)
    lines, problem = [], drodsl.loads(text).compile(data={"t": {"x": data["t"]["x"], "y": y}})
    result = problem.solve("block", progress=lines.append)
    assert not any(line.startswith("iteration") for line in lines)
    assert np.abs(result["w"]).max() > 1e-3
    assert result.objective == pytest.approx(minimize_scalar(root, bounds=(-9, 15)).fun ** 2, rel=1e-6)


@pytest.mark.parametrize("radius", [0.00007, 0.00013])
def test_frequent_words_under_a_small_radius_need_only_newtons_steps(radius):
    rng = np.random.default_rng(3)
    words = np.exp(rng.uniform(0, np.log(450), (4000, 20))).astype(int)
    x = sparse.csr_array((np.full(words.size, 0.23), (np.arange(4000).repeat(20), words.ravel())))
    y = np.where(x @ rng.normal(size=x.shape[1]) + rng.logistic(0, 0.25, 4000) > 0, 1, -1)
    text, lines = HEAD.format(sign="") + BALL.format(f"radius = {radius}, norm = linf", "logloss"), []
    result = drodsl.loads(text).compile({"t": {"x": x, "y": y}}).solve("block", progress=lines.append)
    assert result.status == "optimal"
    assert not any(line.startswith("iteration") for line in lines)
    w, b = np.asarray(result["w"]), result["b"]
    slopes = x.T @ (y / (1 + np.exp(y * (x @ w + b)))) / y.size
    assert np.abs(slopes).max() == pytest.approx(radius, rel=1e-2)


@pytest.mark.parametrize("density", [1, 0.1])
def test_a_ridge_on_many_slopes_has_its_closed_form(density):
    table = documents(61, 3100, density)["t"]
    text = HEAD.format(sign="").replace("label", "given") + "minimize E[(y - w @ x - b)^2] + 0.37 * sum(w^2)"
    result = drodsl.loads(text).compile({"t": table}).solve("block")
    x, y = sparse.csr_array(table["x"]).toarray(), table["y"] - table["y"].mean()
    x -= x.mean(axis=0)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(0.37 * y @ np.linalg.solve(x @ x.T + 0.37 * 61 * np.eye(61), y))


@pytest.mark.parametrize("radius", [0.0007, 0.41])
def test_a_working_set_of_assets_under_one_cap_has_the_optimum_of_the_whole(radius):
    """At the larger radius, nearly all are held."""
    rng = np.random.default_rng(2)
    r = rng.normal(0, 0.01, (130, 1)) * rng.uniform(0.5, 1.5, 410) + rng.normal(0.001, 0.013, (130, 410))
    text = PORTFOLIO + f"ambiguity P = wasserstein(radius = {radius}, norm = l1)\n"
    text += "minimize worst(P) CVaR[-r @ w, 0.9]\nsubject to { sum(w) == 1 }"
    problem, lines = compiled(text, frame(r)), []
    result = problem.solve("block", progress=lines.append)
    assert result.status == "optimal"
    assert any(line.startswith("smoothing") for line in lines)
    assert result.objective == pytest.approx(problem.solve("highs").objective, rel=1e-6)


def test_features_with_a_common_offset_cost_few_more_products(monkeypatch):
    counts, bent = [], Chunk.bent
    monkeypatch.setattr(Chunk, "bent", lambda *given: counts.append(offset) or bent(*given))
    table, text = documents(700, 450, 1)["t"], HEAD.format(sign="") + MODELS["search"][1]
    for offset in (0, 19.3):
        assert optimum(text, {"t": table | {"x": table["x"] + offset}}, "block").exact
    assert 0 < counts.count(19.3) <= 2 * counts.count(0)


def test_data_stored_by_columns_have_the_same_optimum():
    table, text = documents(150, 900, 1)["t"], HEAD.format(sign="") + MODELS["columns"][1]
    by_rows, by_columns = (optimum(text, {"t": table | {"x": table["x"].copy(o)}}, "block") for o in "CF")
    assert by_columns.objective == pytest.approx(by_rows.objective, rel=1e-7)
