"""An expression that is written out over a tree has the same value at every sample."""

import numpy as np
import pandas as pd
import pytest

from drodsl.data.distribution import outcomes_of
from drodsl.ir.evaluate import Evaluator
from drodsl.rewrite.recourse.extensive import Extensive
from support import compiled

HEAD = """data t = "t.csv"
random d = t[a, b, c]
given g = t[g]
weight w = t[w]
var x[3]
recourse p[3] sees(d[0])
recourse q[3] sees(d[1], g)
recourse r[3, 3] sees()
recourse y[3]
param M = [[1.5, 0, 0], [0, -2.5, 0.5], [0, 0, 0]]
minimize E[0 * y[0]]
"""
LEAVES = ["p", "q", "y", "x", "d", "r[1]", "r[:, 2]", "[g, p[0], 1.5]", "d[0] * M[1]", "[q[2], y[0], d[1]]"]
OPERATIONS = [
    "({} + {})",
    "({} * {})",
    "max({}, {})",
    "(M @ {} - {} @ r)",
    "(cumsum({}) + sum({}))",
    "({}[[2, 0, 0]] * l2({}))",
    "(abs({}) - min({}))",
    "({} @ {} + x)",
]


def expression(rng, depth):
    if not depth:
        return f"({rng.choice(LEAVES)})"
    return rng.choice(OPERATIONS).format(expression(rng, depth - 1), expression(rng, rng.integers(depth)))


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.choice([0.7, -1.9, 2.3], (25, 4)), columns=list("abcg"))
    lets = "".join(f"let e{k} = {expression(rng, 1 + k % 3)}\n" for k in range(15))
    source = compiled(HEAD + lets, data.assign(w=rng.integers(4, size=25))).instance
    form = Extensive(source)
    cells = {v.name: rng.normal(size=v.dims) for v in (*source.model.variables, *form.variables)}
    at_samples = Evaluator(cells | form.actions(cells), outcomes_of(form.samples, form.tree.rows))
    weights = form.samples.weights[form.tree.rows]
    for value in source.model.lets.values():
        expected = at_samples(value) + 0 * weights
        assert Evaluator(cells)(form.unroller.by_sample(value))[..., 0] == pytest.approx(expected)
        assert Evaluator(cells)(form.unroller.mean(value))[..., 0] == pytest.approx(expected @ weights)
