"""`affine` decisions, against programs written by hand."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import drodsl
from rewrite.policies.stock import (
    FLOORED,
    HEAD,
    HIGH,
    HOLD,
    LATE,
    LOW,
    by_hand,
    costs,
    grid,
    paths,
    stock_model,
    table,
)
from support import compiled, optimum, solved

CORNERS = grid(LOW, HIGH)
WORST = "worst(P) E[cost]"


def ball(options):
    return f"ambiguity P = wasserstein({options})"


def moved_in_a_box(demand, radius, **how):
    groups = [grid(LOW, each, HIGH) for each in demand]
    distances = [np.abs(group - each).sum(axis=1) for group, each in zip(groups, demand, strict=True)]
    return by_hand(groups, distances, radius, **how)


CASES = {
    "samples": ("E[cost]", "", lambda d: by_hand(d[:, None])),
    "radius 0": (WORST, ball("0, support = X"), lambda d: by_hand(d[:, None])),
    "any weights": (WORST, "ambiguity P = tv(1)", lambda d: by_hand([d])),
    "support": ("worst(X) (cost)", "", lambda d: by_hand([CORNERS])),
    "order 1": (WORST, ball("1.7, norm = l1, support = X"), lambda d: moved_in_a_box(d, 1.7)),
    "order inf": (
        WORST,
        ball("1.3, norm = linf, order = inf"),
        lambda d: by_hand([grid(each - 1.3, each + 1.3) for each in d]),
    ),
    "order inf in a box": (
        WORST,
        ball("3.1, norm = linf, order = inf, support = X"),
        lambda d: by_hand([grid(*np.clip([each - 3.1, each + 3.1], LOW, HIGH)) for each in d]),
    ),
    "samples, and rows over a support": (
        "E[cost]",
        "subject to { worst(X) (sum(order)) <= 90 }",
        lambda d: by_hand(d[:, None], also=[CORNERS]),
    ),
    "any mean": (
        WORST,
        "ambiguity P = moments(mean = any, covariance = any, support = X)",
        lambda d: by_hand([CORNERS]),
    ),
    "groups of order inf": (
        WORST,
        "ambiguity P = groups(past[kind], wasserstein(1.3, norm = linf, order = inf), shares = tv(0))",
        lambda d: by_hand([grid(each - 1.3, each + 1.3) for each in d]),
    ),
    "a price": (
        WORST,
        ball("price = 0, norm = l1, support = X"),
        lambda d: by_hand([CORNERS]),
    ),
    "independent": (
        WORST,
        "ambiguity P = independent()",
        lambda d: by_hand(np.array(list(product(*d.T)))[:, None]),
    ),
}


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_it_matches_a_program_by_hand(seed, case):
    measure, declared, expected = CASES[case]
    demand = paths(seed, 5 if case == "independent" else 7)
    result = solved(stock_model(measure, declared), table(demand).eval("kind = path % 2"))
    assert result.exact and result.status == "optimal"
    assert result.objective == pytest.approx(expected(demand), rel=1e-6)
    assert np.abs(result.rules["order"].drop("intercept", level="term")).max() > 0.05
    assert not result.variables and set(result.worst_cases) <= {"objective", "constraint_1"}


@pytest.mark.parametrize("case", ["samples", "support", "order 1", "order inf"])
@pytest.mark.parametrize("kind", ["", "affine", "sees(demand[s] for s in T if s <= t) affine"])
def test_a_balance_holds_for_every_outcome(case, kind):
    measure, declared, expected = CASES[case]
    text = stock_model(measure, declared).replace("let stock[t in T] =", f"recourse stock[t in T] {kind} #")
    text += (
        "subject to { balance[t in T]: stock[t] == (stock[t - 1] if t > 1 else 0) + order[t] - demand[t] }"
    )
    if not kind:  # a cost that is linear in what follows no rule
        text = text.replace("let cost =", "recourse paid[T]\nlet cost = price @ order + sum(paid) #")
        text += f"\nsubject to {{ paid >= {HOLD} * stock; paid >= -{LATE} * stock }}"
    result = solved(text, table(demand := paths(20)))
    assert result.exact and result.objective == pytest.approx(expected(demand), rel=1e-6)
    assert result["stock"].unstack().to_numpy() == pytest.approx(
        (result["order"].unstack().to_numpy() - demand).cumsum(1), abs=1e-5
    )


@pytest.mark.parametrize("case", ["samples", "support", "order 1", "order inf"])
def test_an_offset_costs_no_accuracy(case):
    measure, declared, expected = CASES[case]
    text = stock_model(measure, declared).replace("- demand[s]", "- (demand[s] - 1e7)")
    text = text.replace("<= demand <=", "<= demand - 1e7 <=")
    assert optimum(text, table((demand := paths(21)) + 1e7)).objective == pytest.approx(
        expected(demand), rel=1e-6
    )


def test_the_rule_has_a_coefficient_for_what_is_seen_and_no_other():
    result = solved(stock_model(), table(demand := paths(22)))
    rule = result.rules["order"]
    assert rule.index.names == ["T", "term"]
    assert [list(rule[t].index) for t in (1, 2, 3)] == [
        ["intercept", "demand[1]", "demand[2]"][:t] for t in (1, 2, 3)
    ]
    orders = np.column_stack([np.c_[np.ones(7), demand[:, : t - 1]] @ rule[t] for t in (1, 2, 3)])
    assert result["order"].unstack().to_numpy() == pytest.approx(orders)
    assert costs(orders, demand).mean() == pytest.approx(result.objective)
    assert result.to_dict()["rules"]["order"][2] == {"T": 2, "term": "demand[1]", "value": rule.iloc[2]}
    assert result.tables()["order.rule"]["value"].tolist() == rule.tolist()


@pytest.mark.parametrize("case", ["samples", "support", "order inf"])
@pytest.mark.parametrize("relation", ["<=", "=="])
def test_a_dual_is_the_gain_from_loosening_a_row_everywhere(case, relation):
    text = stock_model(*CASES[case][:2]) + "param cap = 30\n"
    row = f"order[t] + 0.3 * (stock[t] + demand[t]) {relation} cap"
    text += f"subject to {{ early[t in T if t < 2]: {row} }}"
    cap = 32.3 if case == "support" else 24.3
    result, looser = (solved(text, table(paths(30)), cap=cap + step) for step in (0, 0.001))
    assert result.duals["early"][1] == pytest.approx((result.objective - looser.objective) / 0.001, abs=1e-3)
    assert abs(result.duals["early"][1]) > 0.01 and list(result.duals["floor"].index) == [1, 2, 3]


def test_open_coefficients_are_the_least():
    a, b = np.random.default_rng(23).uniform(1, 9, (2, 12))
    rows = pd.DataFrame({"a": a, "twice": 2 * a + 1, "b": b, "flat": 3.3, "y": 4.2 * a - 1.7 * b + 0.6})
    text = """data t = "t.csv"
        random x = t[a, twice, b, flat]
        random y = t[y]
        recourse guess sees(x) affine
        ambiguity P = wasserstein(1, norm = l1)
        minimize E[(guess - y)^2]
        report steepest = highest(P) E[guess] - E[guess]"""
    result = solved(text, rows)
    expected = {"intercept": 0.6 - 1.05, "a": 2.1, "twice": 1.05, "b": -1.7, "flat": 0}
    assert result.rules["guess"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert result["steepest"] == pytest.approx(2.1, rel=1e-5)


def test_a_rule_that_fits_any_actions_is_remarked_on():
    assert "learnt their futures" in solved(stock_model(), table(paths(24, 3))).messages[-1]
    assert not solved(stock_model(), table(paths(24, 4))).messages


def test_a_given_value_is_seen_while_the_others_move():
    generator = np.random.default_rng(25)
    rows = pd.DataFrame({"hint": generator.uniform(1, 3, 9), "d": generator.uniform(0.2, 0.9, 9)})
    text = """data t = "t.csv"
        given hint = t[hint]
        random d = t[d]
        recourse y sees(hint) affine
        support X { 0 <= d <= 1.3 }
        ambiguity P = wasserstein(0.1, support = X)
        minimize worst(P) E[y]
        subject to { y >= 2.7 * hint + hint * d }"""
    result = solved(text, rows)
    assert result.exact and result.objective == pytest.approx(4 * rows["hint"].mean())
    assert result.rules["y"].to_dict() == pytest.approx({"intercept": 0, "hint": 4}, abs=1e-5)


@pytest.mark.parametrize("norm", ["linf", "wide"])
def test_rows_over_boxes_agree_with_the_same_rows_made_curved(norm):
    """A curved row goes through the ball's own dual. The given factor makes each sample's slope its own."""
    declared = f"""given g = past[g] per path
        norm wide(u) = linf([1, 0.4, 2.2] * u)
        {ball(f"2.3, norm = {norm}, order = inf, support = X")}"""
    rows, text = table(paths(29)).eval("g = 1 + path / 9"), stock_model(WORST, declared)
    values = [
        optimum(f"{text}subject to {{ {row} <= 5 }}", rows).objective
        for row in ("0 * order", "-g * stock", "max(-g * stock, 0)")
    ]
    assert values[0] + 0.1 < values[1] == pytest.approx(values[2], rel=1e-6)


def test_a_chance_constraint_takes_a_rule():
    generator = np.random.default_rng(26)
    x = generator.uniform(1, 5, 10)
    y = 1.9 * x + np.r_[np.zeros(8), 7.3, 5.1]
    text = """data t = "t.csv"
        random x = t[x]
        random y = t[y]
        recourse cover >= 0 <= 40 sees(x) affine
        minimize E[cover]
        subject to { Prob[cover >= y] >= 0.8 }
        report missed = Prob[cover < y - 1]"""
    result = solved(text, pd.DataFrame({"x": x, "y": y}))
    assert result.objective == pytest.approx(1.9 * x.mean()) and result["missed"] == pytest.approx(0.2)


def test_a_rule_stands_beside_a_tree():
    rows = pd.DataFrame({"a": [1.0, 1, 2, 2, 4, 4], "b": [1.0, 3, 2, 9, 5, 6]})
    text = """data t = "t.csv"
        random a = t[a]
        random b = t[b]
        recourse line sees(a) affine
        recourse top integer sees(a)
        minimize E[top + line]
        subject to { top >= b + 0.5; line >= a^2 }"""
    result = solved(text, rows)
    assert result.objective == pytest.approx(7 + (5 * 7 / 3 - 4))
    assert result.recourse({"a": 2, "b": 0}) == pytest.approx({"line": 6, "top": 10})


def test_a_conflict_names_the_constraints():
    result = compiled(stock_model("worst(X) (cost)").replace("-12.4", "-1.4"), table(paths(27))).solve()
    assert result.status == "infeasible" and "`floor[" in result.messages[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stock_model().replace(" affine", " integer affine"), "both integer and `affine`"),
        (stock_model("worst(X) (demand @ order)"), "both factors are random"),
        (stock_model("worst(X) (cost)") + "subject to { demand * order <= 900 }", "both factors are random"),
        (stock_model(WORST, ball("1, order = inf, bounds = [E[demand] <= 25]")), "no one support says"),
        (stock_model("worst(X) (cost) + E[extra]", "recourse extra >= 0"), "follows no rule"),
        (HEAD + "minimize E[sum(demand)]\n" + FLOORED, "which outcomes count"),
        (
            stock_model("worst(X) (cost)")
            .replace("recourse order", "given g[T] = past[g] by period per path\nrecourse order")
            .replace("sees(", "sees(g, "),
            "has no samples",
        ),
    ],
)
def test_refusals(text, message):
    with pytest.raises(drodsl.DroError, match=message):
        compiled(text, table(paths(28)).assign(g=1.0))


@pytest.mark.parametrize(
    ("rule", "message"),
    [("affine", "1,440,000 coefficients"), ("sees(d[s] for s in T if s < t) affine", "720,600 coefficients")],
)
def test_a_policy_that_is_too_large_is_refused_with_its_size(rule, message):
    text = f"""set T = 1..1200
        random d[T]
        support U {{ 0 <= d <= 1 }}
        recourse y[t in T] {rule}
        minimize worst(U) (sum(y))
        subject to {{ cumsum(y - d) >= -1 }}"""
    with pytest.raises(drodsl.DroError, match=message):
        compiled(text)
