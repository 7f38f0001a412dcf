"""One seed gives one model."""

import numpy as np

from .chance import chance
from .learning import classifier, confined, predictor, regression
from .planning import plan
from .recourse import two_stages
from .reference import Unsure
from .sets import Reweighting
from .sketch import Sketch

SAMPLED = dict.fromkeys(Reweighting.KINDS, 1)
# How often each family is drawn with each set.
FAMILIES = {
    plan: {
        **SAMPLED,
        "composed": 5,
        "support": 18,
        "wasserstein": 18,
        "moments": 5,
        "marginals": 3,
        "independent": 2,
    },
    classifier: {**SAMPLED, "none": 3, "wasserstein": 9, "conditional": 1},
    regression: {**SAMPLED, "none": 2, "wasserstein": 5},
    confined: {"wasserstein": 1.5},
    predictor: {"conditional": 2},
    chance: {**dict.fromkeys(Reweighting.KINDS, 0.4), "wasserstein": 2},
    two_stages: {**dict.fromkeys(Reweighting.KINDS, 0.3), "support": 2, "wasserstein": 3, "moments": 0.5},
}
SOLVERS = {None: 70, "clarabel": 8, "block": 8, "highs": 9, "scip": 2, "glpk": 3}


def draw(seed):
    """A model whose reference is unsure is drawn again. `redrawn` counts how often."""
    attempt = 0
    while True:
        sketch = Sketch(np.random.default_rng([seed, attempt]))
        pairs = {(family, kind): share for family, kinds in FAMILIES.items() for kind, share in kinds.items()}
        family, kind = _weighted(sketch, pairs)
        sketch.family, sketch.redrawn = f"{family.__name__}, {kind}", attempt
        sketch.solver = _weighted(sketch, SOLVERS)
        is_generic = sketch.sometimes(0.05)
        try:
            family(sketch, kind)
            sketch.finish()
        except Unsure:
            attempt += 1
        else:
            # Without reductions, a smooth loss can take seconds to close in on by tangents.
            sketch.is_generic = is_generic and not any(atom in sketch.text for atom in ("huber", "logloss"))
            return sketch


def _weighted(sketch, shares):
    weights = np.array(list(shares.values()))
    return list(shares)[sketch.rng.choice(len(shares), p=weights / weights.sum())]
