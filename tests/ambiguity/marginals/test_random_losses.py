"""Random nestings of sums and maxima, in which components and whole parts repeat."""

import numpy as np
import pytest

from ambiguity.marginals.oracles import Components
from support import optimum


def drawn_loss(rng, parts):
    """Convex, in a form that reads alike in a model and in Python."""
    for _ in range(6):
        a, b = rng.choice(parts[-6:], 2)
        forms = [f"({a} + {b})", f"max({a}, {b})", f"(0.5 * max({a}, 1.5) + {b})", f"max({a} - 2, {b})"]
        parts.append(min(rng.choice(forms, 2), key=len))
    return parts[-1]


@pytest.mark.parametrize("seed", range(12))
def test_both_sets_match_their_exponential_forms(seed):
    rng, known = np.random.default_rng(seed), Components.drawn(seed, 4)
    leaves = ["c[0]", "c[1]", "(-c[2])", "(2 * c[3])", "abs(c[1] - c[2])", "(3 - c[0])"]
    text = drawn_loss(rng, list(rng.permutation(leaves)))
    losses = known.each(lambda c: eval(text, {"c": c}))
    result = optimum(
        f"""{known.text}report most = highest(M) E[{text}]
        report apart = worst(I) E[{text}]
        report late = worst(I) Prob[{text} > 4]"""
    )
    assert result["most"] == pytest.approx(known.highest(losses), rel=1e-6)
    assert result["apart"] == pytest.approx(known.weights @ losses, rel=1e-12)
    assert result["late"] == pytest.approx(known.weights @ (losses.round(9) > 4), rel=1e-12)
    reached = known.mean_under(result.worst_case, lambda c: eval(text, {"c": c}))
    assert reached == pytest.approx(result["most"], rel=1e-6)
