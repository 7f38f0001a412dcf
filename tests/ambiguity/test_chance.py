"""Chance constraints, against the primal transport problem and against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, linprog

import drodsl


def solve(text, solver=None, **columns):
    weighted = "weight p = t[p]\n" * ("p" in columns)
    model = drodsl.loads(f'data t = "t.csv"\n{weighted}{text}')
    return model.compile(data=pd.DataFrame(columns)).solve(solver)


def carried(distances, radius, weights=None):
    """The most mass that the radius can carry over those distances."""
    weights = np.full(len(distances), 1 / len(distances)) if weights is None else weights / weights.sum()
    return -linprog(
        -np.ones(len(weights)), [np.maximum(distances, 0)], [radius], bounds=np.c_[0 * weights, weights]
    ).fun


SERVICE = """
random demand = t[demand]
var order {kind}
ambiguity P = {ball}
minimize order
subject to {{ service: {condition} }}
"""


@pytest.mark.parametrize("seed", range(8))
def test_one_condition_meets_its_level_exactly(seed):
    rng = np.random.default_rng(seed)
    unit, radius, level = 10.0 ** rng.choice([-6, 0, 6]), rng.uniform(0.05, 2), rng.uniform(0.03, 0.4)
    demand, weights = rng.gamma(4, 10, 25), rng.integers(1, 4, 25) * 1.0 if seed % 2 else np.ones(25)
    weights[0] = 1
    expected = brentq(lambda q: carried(q - demand, radius, weights) - level, demand.min(), 1e4, xtol=1e-11)
    condition = (
        f"worst(P) Prob[demand >= order] <= {level}"
        if seed < 4
        else f"worst(P) Prob[demand <= order] >= {1 - level}"
    )
    text = SERVICE.format(kind="", ball=f"wasserstein(radius = {radius * unit})", condition=condition)
    result = solve(text, demand=demand * unit, p=weights)
    assert (result.status, result.exact) == ("optimal", True)
    assert result.objective == pytest.approx(expected * unit, rel=1e-6)
    atoms = result.worst_case
    assert atoms["weight"][atoms["demand"] >= result["order"]].sum() == pytest.approx(level, abs=1e-6)


def test_uneven_weights_need_no_bounds():
    rng = np.random.default_rng(0)
    demand, weights = rng.gamma(4, 10, 20), rng.uniform(0.5, 2, 20)
    condition = "worst(P) Prob[demand > order] <= 0.2"
    text = SERVICE.format(kind="", ball="wasserstein(radius = 0.5)", condition=condition)
    expected = brentq(lambda q: carried(q - demand, 0.5, weights) - 0.2, 0, 1e3, xtol=1e-11)
    assert solve(text, demand=demand, p=weights).objective == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ball", "condition", "expected"),
    [
        ("wasserstein(radius = 0)", "worst(P) Prob[demand <= order] >= 0.8", 8),
        ("wasserstein(radius = 0)", "worst(P) Prob[demand < order] >= 0.8", 9),
        ("wasserstein(radius = 0)", "Prob[demand > order] <= 0.25", 8),
        ("tv(radius = 0.1)", "worst(P) Prob[demand > order] <= 0.25", 9),  # 0.1 + 0.1
        ("subpopulation(share = 0.5)", "worst(P) Prob[demand > order] <= 0.65", 7),  # 0.3 / 0.5
        ("chi2(radius = 0.25)", "worst(P) Prob[demand > order] <= 0.41", 8),  # 0.2 + sqrt(0.25 * 0.16)
        (
            "kl(radius = 0.1)",
            "worst(P) Prob[demand > order] <= 0.3",
            9,
        ),  # KL(0.3 | 0.1) = 0.15, KL(0.3 | 0.2) = 0.03
    ],
)
def test_samples_that_stay_put_are_counted(ball, condition, expected):
    result = solve(SERVICE.format(kind="integer", ball=ball, condition=condition), demand=np.arange(1.0, 11))
    assert result.status == "optimal"
    assert result["order"] == expected


def test_a_weak_event_is_really_avoided():
    text = SERVICE.format(kind="", ball="tv(radius = 0)", condition="Prob[demand >= order] <= 0.2")
    result = solve(text + "report risk = Prob[demand >= order]", demand=np.arange(1.0, 11))
    assert result["order"] == pytest.approx(8, rel=1e-6)
    assert result["risk"] == pytest.approx(0.2)


@pytest.mark.parametrize(("norm", "prices"), [("l2", [1, 1]), ("cost", [1, 3])])
def test_joint_conditions_match_enumeration(norm, prices):
    rng = np.random.default_rng(3)
    demand, radius, level, count = rng.uniform(0, 10, (8, 2)), 0.05, 0.3, 8
    best = np.inf
    for size in range(3):  # with the samples that are given up fixed, the problem in (order, t, s) is linear
        for lost in itertools.combinations(range(count), size):
            rows, bounds = [np.r_[0, 0, -level, np.full(count, 1 / count)]], [-radius]
            for i, k in itertools.product(range(count), range(2)):
                price = 0 if i in lost else prices[k]
                rows.append(np.r_[-price * np.eye(2)[k], 1, -np.eye(count)[i]])
                bounds.append(-price * demand[i, k])
            best = min(best, linprog(np.r_[2, 1, np.zeros(count + 1)], rows, bounds).fun)
    text = f"""
    random demand = t[a, b]
    var order[2]
    norm cost(u) = l1([1, 3] * u)
    support X {{ demand >= 0 }}
    ambiguity P = wasserstein(radius = {radius}, norm = {norm}, support = X)
    minimize [2, 1] @ order
    subject to {{ worst(P) Prob[demand <= order] >= {1 - level} }}
    """
    result = solve(text, a=demand[:, 0], b=demand[:, 1])
    assert result.exact
    assert result.objective == pytest.approx(best, rel=1e-6)
    distances = ((result["order"] - demand) * prices).min(axis=1)
    assert carried(distances, radius) == pytest.approx(level, abs=1e-6)


PORTFOLIO = """
random r = t[safe, risky]
var w[2] {bounds}
ambiguity P = wasserstein(radius = 0.002, norm = {norm})
maximize E[r @ w]
subject to {{
  shortfall: worst(P) Prob[r @ w <= -0.03] <= 0.2
  budget: sum(w) == 1
}}
"""


@pytest.mark.parametrize(("norm", "dual_order"), [("l1", np.inf), ("l2", 2), ("linf", 1)])
def test_decisions_in_the_slope(norm, dual_order):
    returns = np.random.default_rng(1).normal([0.005, 0.04], [0.01, 0.08], (20, 2))

    def risk(share):
        w = np.array([1 - share, share])
        return carried((returns @ w + 0.03) / np.linalg.norm(w, dual_order), 0.002)

    grid = np.linspace(0, 1, 41)
    last = max(share for share in grid if risk(share) <= 0.2)
    assert 0 < last < 1
    expected = brentq(lambda share: risk(share) - 0.2, last, last + grid[1], xtol=1e-12)
    result = solve(PORTFOLIO.format(bounds=">= 0", norm=norm), safe=returns[:, 0], risky=returns[:, 1])
    assert result["w"][1] == pytest.approx(expected, abs=1e-5)


def test_a_value_at_risk_needs_no_bounds():
    text = """random r = t
    var w[2] >= 0
    var risk
    minimize risk
    subject to { sum(w) == 1; Prob[-r @ w > risk] <= 0.2 }"""
    returns = np.random.default_rng(4).normal(0, [0.02, 0.03], (10, 2))
    shares = np.linspace(0, 1, 200001)
    expected = np.sort(-np.c_[shares, 1 - shares] @ returns.T)[:, -3].min()
    assert solve(text, a=returns[:, 0], b=returns[:, 1]).objective == pytest.approx(expected, abs=2e-7)


def test_the_decision_that_lacks_a_bound_is_named():
    with pytest.raises(drodsl.DroError, match="`w` needs a lower bound and `w` needs an upper bound"):
        solve(PORTFOLIO.format(bounds="", norm="l1"), safe=[0.01, -0.01], risky=[0.1, -0.1])


def test_a_slope_of_zero_is_no_way_out():
    text = """
    random x = t[x]
    var w >= 0 <= 100
    ambiguity P = wasserstein(radius = 0.1)
    minimize w
    subject to { worst(P) Prob[w * x <= 1] <= 0.25 }
    """
    # The nearest quarter of the mass is the sample at 2, which must be 0.4 from 1 / w.
    assert solve(text, x=[2.0, 3, 4, 5]).objective == pytest.approx(1 / 1.6)


def test_reports_of_the_highest_and_lowest_probability():
    text = """
    random x = t[x]
    ambiguity P = wasserstein(radius = 0.5)
    report high = highest(P) Prob[x >= 4.5]
    report low = lowest(P) Prob[x >= 4.5]
    report outside = highest(P) Prob[abs(x - 3) >= 3]
    """
    x = np.array([1.0, 2, 3, 5, 8])
    result = solve(text, x=x)
    assert result["high"] == pytest.approx(carried(4.5 - x, 0.5))
    assert result["low"] == pytest.approx(1 - carried(x - 4.5, 0.5))
    assert result["outside"] == pytest.approx(carried(3 - abs(x - 3), 0.5))


def test_a_row_without_weight_cannot_spoil_a_probability():
    text = """random x = t[x]
    given g = t[g]
    ambiguity P = wasserstein(radius = 0.1)
    report high = highest(P) Prob[x / g > 2]"""
    result = solve(text, x=[1.0, 3, 5, 0], g=[1.0, 2, 2, 0], p=[1, 1, 2, 0])
    assert result["high"] == pytest.approx(carried(np.array([1, 1, 0]), 0.1, np.array([1, 1, 2])))


@pytest.mark.parametrize(("radius", "expected"), [(1e-30, 0.4), (0.1, 0.4 + 0.1 / 1.5), (1e30, 1)])
def test_samples_that_are_in_the_event_already_stay_where_they_are(radius, expected):
    text = f"random x = t[x]\nambiguity P = wasserstein({radius})\nreport high = highest(P) Prob[x > 4.5]"
    found = solve(text, x=[1.0, 2, 3, 5, 8]).worst_cases["high"]
    assert (found.value, found.moved_mass) == pytest.approx((expected, expected - 0.4))


def test_a_support_that_may_bind_makes_the_answer_a_bound():
    ball = "wasserstein(radius = 3, support = X)"
    text = SERVICE.format(kind="", ball=ball, condition="worst(P) Prob[demand > order] <= 0.1")
    result = solve(
        text.replace("ambiguity", "support X { demand^2 <= 9 * demand + 10 }\nambiguity"),
        demand=np.arange(1.0, 11),
    )
    assert not result.exact
    assert result.bounds.upper >= 10  # ordering 10 is always enough


def test_conflict_names_the_chance_constraint():
    text = SERVICE.format(
        kind="<= 5", ball="wasserstein(radius = 0.1)", condition="worst(P) Prob[demand > order] <= 0.1"
    )
    result = solve(text, demand=np.arange(1.0, 11))
    assert result.status == "infeasible"
    assert "`service`" in result.messages[-1] and "bounds of `order`" in result.messages[-1]


@pytest.mark.parametrize(
    ("ball", "condition", "says"),
    [
        ("wasserstein(radius = 1)", "worst(P) Prob[demand <= order] >= 95", "for 95%, write 0.95"),
        ("wasserstein(radius = 1)", "worst(P) Prob[demand > order] <= 5", "for 5%, write 0.05"),
        ("wasserstein(radius = 1, order = 2)", "worst(P) Prob[demand > order] <= 0.1", "CVaR"),
        ("wasserstein(radius = 1)", "worst(P) Prob[demand > order] <= order", "compared with a number"),
    ],
)
def test_refusals(ball, condition, says):
    with pytest.raises(drodsl.DroError, match=says):
        solve(SERVICE.format(kind=">= 0", ball=ball, condition=condition), demand=[1.0, 2, 3])


def test_an_event_with_too_many_pairs_of_classes_is_refused_at_once():
    text = f"""random x = t[x]
    label y = t[y]
    ambiguity P = wasserstein(radius = 0.1, label_cost = 1)
    report high = highest(P) Prob[x > {list(range(300))}[y]]"""
    with pytest.raises(drodsl.DroError, match="90,000 pairs of a class and a label"):
        solve(text, x=np.arange(9000.0), y=np.arange(9000) % 300)


def test_a_probability_that_is_also_added_to_another_is_refused():
    text = """random demand = t[demand]
    var order[2]
    ambiguity P = wasserstein(radius = 0.1)
    let first = highest(P) Prob[demand > order[0]]
    minimize sum(order)
    subject to { first <= 0.4; first + worst(P) Prob[demand > order[1]] <= 0.5 }"""
    with pytest.raises(drodsl.DroError, match="compared with a number"):
        solve(text, demand=[1.0, 2, 3])


def test_each_of_several_levels_binds():
    text = """random demand = t[demand]
    var order[2] integer
    ambiguity P = wasserstein(radius = 0.1)
    minimize sum(order)
    subject to { [worst(P) Prob[demand > order[0]], worst(P) Prob[demand > order[1]]] <= [0.05, 0.4] }"""
    # Half of the sample at 10 must go 2. And with 8, the sample at 7 must go 1.
    assert solve(text, demand=np.arange(1.0, 11))["order"].tolist() == [12, 8]


def test_a_band_around_a_fitted_line():
    text = """random x = t[x]
    given target = t[target]
    var w >= 0 <= 4
    var band >= 0 <= 50
    ambiguity P = wasserstein(radius = 0.02)
    minimize band
    subject to { worst(P) Prob[abs(target - w * x) > band] <= 0.25 }"""
    x, target = np.arange(1.0, 7), np.array([2.2, 3.7, 6.1, 15, 9.8, 12.3])
    result = solve(text, x=x, target=target)
    # The worst sample is given up, and half of the next must go 0.02 * 12 along x.
    slopes = np.linspace(1, 3, 20001)
    bands = np.sort(np.abs(target - slopes[:, None] * x))[:, -2] + 0.24 * slopes
    assert result.objective == pytest.approx(bands.min(), rel=1e-6)


@pytest.mark.parametrize("bound", [10, 1e6])
def test_a_far_bound_does_not_widen_a_weak_event(bound):
    text = f"""random x = t[x]
    var w >= 1 <= 2
    var cap >= 0 <= {bound}
    minimize cap
    subject to {{ Prob[w * x >= cap] <= 0.25 }}"""
    assert solve(text, x=[1.0, 2, 3, 4]).objective == pytest.approx(3, rel=2e-6)


def test_bounds_behind_a_big_m_cannot_be_changed_in_pyomo():
    frame = pd.DataFrame({"safe": [0.01, -0.01], "risky": [0.1, -0.1]})
    problem = drodsl.loads('data t = "t.csv"' + PORTFOLIO.format(bounds=">= 0", norm="l1")).compile(frame)
    problem.pyomo.w[0].setlb(-1)
    with pytest.raises(drodsl.DroError, match="derived from the bounds"):
        problem.solve("highs")
