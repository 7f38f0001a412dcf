"""An equation with `worst` holds over the whole set."""

import numpy as np
import pytest

from drodsl import DroError
from support import compiled, frame, optimum


@pytest.mark.parametrize("solver", [None, "highs"])
@pytest.mark.parametrize(
    "shape", ["abs(z - 0.4) <= 1.3", "l2(z) <= 2.1", "l1(z) <= 2", "sum(z^2) <= z[0] + 2"]
)
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_rule_must_match_along_each_direction_of_the_support(shape, is_flat, solver):
    """Within the plane sum(z) = 0.9, here given by two inequalities, a row may be off by a multiple of 1."""
    target = np.random.default_rng(len(shape)).uniform(1, 2, (2, 3))
    text = f"""param A = {target.tolist()}; random z[3]; var Y[2, 3] >= 0; var base[2]
    support U {{ {shape}{"; sum(z) <= 0.9; sum(z) >= 0.9" * is_flat} }}
    minimize sum(Y @ [1, 1, 1])
    subject to {{ balance: worst(U) (base + Y @ z - A @ z) == [3.1, 0] }}"""
    result, shift = optimum(text, solver=solver), is_flat * target.min(axis=1)
    assert result["Y"] == pytest.approx(target - shift[:, None], abs=1e-5)
    assert result["base"] == pytest.approx([3.1, 0] + 0.9 * shift, abs=1e-5)


def test_indexed_rows_have_their_worst_cases():
    text = """set I = ["a", "b"]; param c[I] = [1.7, -0.6]; random z[I]; var y[I]
    support U { 1 <= z <= 2 }
    minimize sum(y)
    subject to { match[i in I]: worst(U) ((y[i] - c[i]) * z[i] + 1) == 1 }"""
    result = optimum(text)
    assert result["y"].to_dict() == pytest.approx({"a": 1.7, "b": -0.6})
    assert result.worst_cases["match[b]"].value == pytest.approx(1)


@pytest.mark.parametrize(
    "over, expected", [("wasserstein(radius = 0.1)", 2.3), ("tv(radius = 0.1)", 2.3), ("moments()", 0)]
)
def test_a_mean_is_fixed_under_every_distribution(over, expected):
    text = f"""data t = "t.csv"; random z = t[x0]; var a; var y >= 0; ambiguity P = {over}
    minimize y
    subject to {{ worst(P) E[a + y * z - 2.3 * z] == 1 }}"""
    result = optimum(text, {"t": frame(np.array([[0.3], [1.1], [2.9]]))})
    assert result["y"] == pytest.approx(expected, abs=1e-6)


def test_an_equation_that_no_decision_can_keep_is_infeasible():
    text = "random z; var x; support U { 0 <= z <= 1 }\nminimize x\nsubject to { worst(U) (x + z) == 1 }"
    assert compiled(text).solve().status == "infeasible"


def test_a_curved_equation_is_refused():
    with pytest.raises(DroError, match="must be affine"):
        compiled("random z; var x; support U { 0 <= z <= 1 }\nsubject to { worst(U) (abs(x) + z) == 1 }")


def test_a_ball_far_from_the_origin_leaves_round_off_that_the_check_allows():
    target = 100 * np.random.default_rng(4).normal(size=(4, 6))
    text = f"""param A = {target.tolist()}; random z[6]; var Y[4, 6]; var b[4]
    support U {{ l2(z - 10000) <= 100 }}
    minimize sum(b) + sum(abs(Y))
    subject to {{ worst(U) (b + Y @ z - A @ z) == 7 }}"""
    assert optimum(text, solver="highs").objective == pytest.approx(28 + np.abs(target).sum())


@pytest.mark.parametrize("solver", [None, "highs"])
def test_an_equation_whose_terms_all_vanish_at_the_centre_of_a_flat_support(solver):
    text = """random z[2]
    support U { -1 <= z <= 1; z[0] == 2 * z[1] }
    recourse y sees(z[0]) affine
    minimize worst(U) (y)
    subject to { y == z[0] + 0.3 * z[1] }"""
    assert optimum(text, solver=solver).objective == pytest.approx(1 + 0.3 / 2)
