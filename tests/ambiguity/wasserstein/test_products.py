"""The verifier takes `w @ x` once for the whole table. Its values are checked against closed forms."""

import numpy as np
import pytest

from support import frame, solved

COUNT, RADIUS = 60, 0.37
W = np.array([0.8, -1.3, 0.45])
FIXED = f"var w[3] >= {W.tolist()} <= {W.tolist()}"


@pytest.fixture(autouse=True, params=[False, True])
def in_chunks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("drodsl.verify.case._CELLS_AT_ONCE", 64)


def worst(loss, options, x, **columns):
    given = "".join(f"given {name} = t[{name}]; " for name in columns)
    text = f"""data t = "t.csv"; random x = t[except {", ".join(columns)}]; {given}{FIXED}
    ambiguity P = wasserstein(radius = {RADIUS}, norm = l2, {options})
    minimize worst(P) E[{loss}]"""
    return solved(text, frame(x, **columns)).objective


@pytest.mark.parametrize("product", ["w @ x", "-(-x @ w)", "0.4 * ((2.5 * x) @ w)", "sum(w * x)"])
def test_residuals_in_each_order(product):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(COUNT, 3)), rng.normal(size=COUNT)
    errors, reach = np.abs(y - x @ W), RADIUS * np.linalg.norm(W)
    for order in (1, "inf"):
        found = worst(f"abs(y - {product})", f"order = {order}", x, y=y)
        assert found == pytest.approx(errors.mean() + reach, rel=1e-6)
    found = worst(f"(y - {product})^2", "order = 2", x, y=y)
    assert found == pytest.approx((np.sqrt(np.mean(errors**2)) + reach) ** 2, rel=1e-6)


@pytest.mark.parametrize(
    ("order", "of_factors"), [(1, np.max), (2, lambda g: np.sqrt(np.mean(g**2))), ("inf", np.mean)]
)
def test_a_given_factor_gives_each_sample_its_own_slope(order, of_factors):
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=(COUNT, 3)), np.sort(rng.uniform(0.2, 3, COUNT))
    expected = np.abs(g * (x @ W)).mean() + RADIUS * np.linalg.norm(W) * of_factors(g)
    assert worst("abs(g * (w @ x))", f"order = {order}", x, g=g) == pytest.approx(expected, rel=1e-6)
