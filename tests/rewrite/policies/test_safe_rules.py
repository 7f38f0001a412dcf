"""`sees` without `affine`, where a set moves the values."""

import numpy as np
import pytest

from rewrite.policies.stock import by_hand, grid, paths, stock_model, table
from rewrite.policies.test_affine import CASES, CORNERS
from support import compiled, solved


def test_in_a_box_the_other_bound_is_the_true_optimum():
    result = solved(stock_model("worst(X) (cost)", affine=False), table(paths(0)))
    assert result.objective == pytest.approx(by_hand([CORNERS]))
    assert result.certificate.lower == pytest.approx(by_hand([CORNERS], affine=False))


@pytest.mark.parametrize(
    "case", ["order 1", "order inf", "any mean", "a price", "samples, and rows over a support"]
)
def test_the_rule_is_safe_and_the_bounds_are_in_order(case):
    measure, declared, expected = CASES[case]
    result = solved(stock_model(measure, declared, affine=False), table(demand := paths(1)))
    assert result.objective == pytest.approx(expected(demand))
    assert 0.4 * result.objective < result.certificate.lower <= result.objective * (1 + 1e-6)
    assert (result.status == "optimal") == result.exact == (result.certificate.gap <= 1e-6)
    assert list(result.rules) == ["order"]


def test_a_tail_is_bounded_from_both_sides():
    """A CVaR at level 0 is the mean."""
    measure, declared, _ = CASES["order inf"]
    texts = [stock_model(own, declared, affine=False) for own in (measure, "worst(P) CVaR[cost, 0]")]
    mean, tail = (solved(text, table(paths(2))).bounds for text in texts)
    assert (tail.lower, tail.upper) == pytest.approx((mean.lower, mean.upper), rel=1e-3)


def test_the_other_bound_holds_for_a_policy_that_is_known():
    """Each sample's ball is far from the others', so a policy can tell them apart after one period."""
    demand = np.array([[14.2, 25.1, 14.9], [20.3, 13.4, 22.2], [26.1, 24.8, 15.3], [17.0, 20.0, 26.0]])
    measure, declared, _ = CASES["order inf"]
    result = solved(stock_model(measure, declared, affine=False), table(demand))
    best = by_hand([grid(each - 1.3, each + 1.3) for each in demand], affine=False)
    assert result.status == "feasible" and not result.exact
    assert result.bounds.lower <= best < result.bounds.upper - 1


def either(spare):
    """y must be |a - b| at the corners of the square, but for what is spare."""
    return f"""random a
        random b
        random c
        support U {{ 0 <= a <= 1.3; 0 <= b <= 1.3; 0 <= c <= 1 }}
        recourse y sees(a, b)
        maximize worst(U) (c - y)
        subject to {{ y >= a - b; y >= b - a; y <= a + b; y <= 2.6 - a - b + {spare} }}"""


def test_bounds_that_meet_make_it_optimal():
    result = solved(either(2.6))
    assert result.status == "feasible" and (result.bounds.lower, result.bounds.upper) == pytest.approx(
        (-2.6, -1.3)
    )
    result = solved(either(2.6).replace("; y <= a + b", ""))
    assert result.status == "optimal" and result.exact and result.objective == pytest.approx(-1.3)


def test_only_the_model_as_written_is_called_infeasible():
    assert compiled(either(0.1)).solve().status == "failed"
    result = compiled(either(9).replace("y <= a + b", "2 + c <= y <= 2.9 + c")).solve()
    assert result.status == "infeasible" and "no policy" in result.messages[-1]


def test_a_decision_that_sees_everything_needs_no_rule():
    result = solved(either(0.1).replace("sees(a, b)", "sees(a, b, c)"))
    assert result.status == "optimal" and not result.rules and result.objective == pytest.approx(-1.3)


@pytest.mark.parametrize("seed", range(2))
def test_bounds_that_meet_make_it_optimal_under_a_long_sum_too(seed):
    low, width, price = np.random.default_rng(seed).uniform([3, 1, 0.8], [6, 4, 1.5], (14, 3)).round(2).T
    head = f"""set T = 1..14
        random d[T]
        support U {{ {low.tolist()} <= d <= {(low + width).tolist()} }}
        recourse order[t in T] >= 0 sees(d[s] for s in T if s < t)
        let stock = cumsum(order - d)
        let spent = {price.tolist()} @ order
        """
    result = solved(head + "minimize worst(U) (spent + sum(max(0.37 * stock, -2.9 * stock)))")
    booked = solved(
        head
        + """recourse paid[T] affine
        minimize worst(U) (spent + sum(paid))
        subject to { paid >= 0.37 * stock; paid >= -2.9 * stock }"""
    )
    assert result.status == "optimal" and result.exact
    assert result.objective == pytest.approx(booked.objective)
