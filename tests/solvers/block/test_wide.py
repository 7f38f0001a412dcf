"""Models with many slopes, which the block solver takes through programs with few."""

import numpy as np
import pytest
from scipy import sparse

import drodsl
from drodsl_solvers.block.preparation import narrowing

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
