import numpy as np
import pytest

from support import compiled, frame

MODEL = """data t = "t.csv"
random x = t[except y]
label y = t[y]
var W[classes(y), len(x)]
var b[classes(y)]
ambiguity P = wasserstein(radius = 0.04, norm = {}, label_cost = {})
minimize worst(P) E[multiclass_hinge(W @ x + b, y)]"""


@pytest.mark.parametrize(("norm", "label_cost"), [("l2", 0.7), ("l1", 2.3), ("linf", 40)])
def test_the_lowest_score_stands_for_every_label(norm, label_cost):
    rng, y = np.random.default_rng(3), np.arange(20) % 5
    data = frame(2 * rng.normal(size=(5, 2))[y] + rng.normal(size=(20, 2)), y=y)
    text = MODEL.format(norm, label_cost)
    problem, listed = compiled(text, data), compiled(text.replace("E[", "E[2 * "), data)
    assert "lowest score" in problem.reductions and "lowest score" not in listed.reductions
    result = problem.solve()
    assert result.status == "optimal" and result.objective < 0.99
    assert result.objective == pytest.approx(listed.solve().objective / 2, rel=1e-6)
    assert next(iter(result.worst_cases.values())).value == pytest.approx(result.objective, rel=1e-5)
