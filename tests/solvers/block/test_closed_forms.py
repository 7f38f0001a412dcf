"""Losses that are evaluated, one inside another, in place of being expanded for each sample."""

import numpy as np
import pytest

import drodsl
from drodsl.program.duality import prove
from drodsl.program.products import Point
from drodsl.program.solver import Settings
from drodsl_solvers.block.solver import BlockSolver
from solvers.block.test_answers import is_evaluated
from support import frame

HEAD = 'data t = "t.csv"; random x = t[except y, z]; label y = t[y]; given z = t[z]; var w[len(x)]; var b\n'
MARGIN, ERROR = "y * (w @ x + b)", "z - w @ x - b"
MODELS = [
    ("kl(0.07)", f"logloss({MARGIN})"),
    ("kl(0.013)", f"hinge({MARGIN})"),
    ("kl(0.03)", f"({ERROR})^2"),
    ("chi2(0.23)", f"logloss({MARGIN})"),
    ("chi2(1.7)", f"huber({ERROR}, 0.8)"),
    ("chi2(0.4)", f"abs({ERROR})"),
    ("tv(0.013)", f"logloss({MARGIN})"),
    ("tv(0.031)", f"huber({ERROR}, 1.1)"),
    ("subpopulation(0.61)", f"logloss({MARGIN})"),
    ("subpopulation(0.27)", f"({ERROR})^2"),
    ("wasserstein(radius = 0.04, norm = l2)", f"huber({ERROR}, 1.3)"),
    ("wasserstein(radius = 0.04, norm = linf, order = inf)", f"logloss({MARGIN})"),
    ("wasserstein(radius = 0.07, norm = l2, order = inf)", f"huber({ERROR}, 0.9)"),
]


@pytest.mark.parametrize(("ball", "loss"), MODELS)
def test_their_multipliers_prove_the_optimum_of_the_expanded_program(ball, loss):
    rng = np.random.default_rng(3)
    x = rng.normal(0.3, 1, (3300, 4)) * [1, 7.3, 0.21, 2]
    score = x @ [1.1, -0.2, 3.1, 0.4]
    y, z = np.where(score + 0.7 * rng.logistic(size=3300) > 0.2, 1, -1), score + rng.standard_t(9, 3300)
    text = f"{HEAD}ambiguity P = {ball}\nminimize worst(P) E[{loss}]"
    program = drodsl.loads(text).compile(data={"t": {"x": x, "y": y, "z": z}}).program
    lines = []
    solution = BlockSolver().solve(program, Settings(progress=lines.append))
    assert is_evaluated(lines)
    expanded = BlockSolver().solve(program, Settings(attempt=1))
    cost = Point(program, expanded.values).cost
    assert Point(program, solution.values).cost == pytest.approx(cost, rel=2e-7)
    assert prove(program, solution.values, solution.multipliers).value == pytest.approx(cost, rel=2e-7)


def test_losses_that_pile_up_above_the_threshold_are_folded_after_few_steps():
    rng = np.random.default_rng(4)
    x = rng.normal(0.3, 1, (9000, 4))
    y = np.where(x @ [7.1, -3.2, 5.3, 2.4] + rng.logistic(size=9000) > 3.1, 1, -1)
    text, lines = f"{HEAD}ambiguity P = tv(0.0043)\nminimize worst(P) E[logloss({MARGIN})]", []
    problem = drodsl.loads(text).compile(data={"t": {"x": x, "y": y, "z": x[:, 0]}})
    assert problem.solve("block", progress=lines.append).status == "optimal"
    (folded,) = (line for line in lines if line.startswith("folding"))
    assert int(folded.split()[1].replace(",", "")) > 8000
    assert sum(line.startswith("smoothing") for line in lines) <= 20


def test_smoothing_gives_way_at_once_where_the_zero_model_is_best():
    rng, said = np.random.default_rng(1), []
    table = frame(rng.normal(size=(6000, 4)), y=rng.choice([-1, 1], 6000))
    text = """data t = "t.csv"; random x = t[except y]; label y = t[y]; var w[4]; var b
    ambiguity P = kl(0.021)
    minimize worst(P) E[logloss(y * (w @ x + b))]"""
    result = drodsl.loads(text).compile(table).solve(progress=said.append)
    assert result.status == "optimal" and result.objective == pytest.approx(np.log(2), rel=1e-6)
    assert 0 < sum("smoothing" in line for line in said) < 40
