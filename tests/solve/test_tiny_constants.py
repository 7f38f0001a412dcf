"""A constant or a coefficient that is all but zero must not set the scale of a model."""

import numpy as np
import pandas as pd
import pytest

import drodsl

DEMAND = np.random.default_rng(0).gamma(4, 10, 30)
RANDOM = 'data t = "t.csv"\nrandom d = t[d]\nambiguity P = wasserstein(radius = 1)\n'
# The order is the median, and the adversary adds its radius.
NEWSVENDOR = np.median(DEMAND) / 2 + np.maximum(DEMAND - np.median(DEMAND), 0).mean() + 1
MODELS = [
    ("minimize z + 0.5 * max(u, tiny)\nsubject to { z >= max(v - u, 100); v >= 200 }", 150),
    ("minimize z + 0.5 * l2([u, tiny])\nsubject to { z >= max(v - u, 100); v >= 200 }", 150),
    ("minimize z + 0.5 * v\nsubject to { z >= 200 - u; z >= 100; v >= u + tiny; v >= 0 }", 150),
    ("minimize u + v + z\nsubject to { u + tiny * v >= 1; v + z >= 2; z >= 0; v >= -5 }", 3),
    ("maximize v - u - z\nsubject to { u + tiny * v == 1; v <= 3 + z / 2; z >= 0 }", 2),
    (RANDOM + "minimize 0.5 * max(u, tiny) + worst(P) E[max(d - u, 0)]", NEWSVENDOR),
]


@pytest.mark.parametrize("solver", ["clarabel", "highs", "block"])
@pytest.mark.parametrize("tiny", [1e-9, 1e-16])
@pytest.mark.parametrize("number", range(len(MODELS)))
def test_the_optimum_is_that_without_it(number, tiny, solver):
    text, expected = MODELS[number]
    model = drodsl.loads(f"param tiny = {tiny}\nvar u\nvar v\nvar z\n{text}")
    result = model.compile(pd.DataFrame({"d": DEMAND}) if "data" in text else None).solve(solver)
    assert result.status == "optimal", result.messages
    assert result.objective == pytest.approx(expected, rel=1e-6)
