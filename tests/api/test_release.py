"""A problem's copies of the data are freed with it, and do not wait for the collector of cycles."""

import gc
import tracemalloc

import pytest

from support import frame, optimum, two_classes

MODEL = """data t = "t.csv"; random x = t[except y]; label y = t[y]; var w[len(x)]; var b
ambiguity P = {}
minimize worst(P) E[logloss(y * (w @ x + b))]"""


@pytest.mark.parametrize("ball", ["kl(0.03)", "wasserstein(radius = 0.03, norm = linf, order = inf)"])
def test_little_is_left_of_a_solve(ball):
    x, y = two_classes(20_000, 20)
    table = frame(x, y=y)
    optimum(MODEL.format(ball), table)  # whatever it imports stays
    gc.disable()
    tracemalloc.start()
    try:
        optimum(MODEL.format(ball), table)
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < x.nbytes / 4
