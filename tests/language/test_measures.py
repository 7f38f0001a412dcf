"""Directions, terms and thresholds of risks, and the parts of a model around them."""

import numpy as np
import pytest

from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.tables import NO_TABLE, TableFacts
from language.front import checked, model

X = np.random.default_rng(0).integers(-2, 3, (40, 3)).astype(float)  # with ties, for the strict comparisons
W = np.array([1.0, 0.0, 2.0])
DECISIONS = {"w": W, "b": np.array(1.0), "q": np.array(0.5)}


def risks(node):
    return [node] if isinstance(node, ex.Risk) else [risk for arg in node.args for risk in risks(arg)]


def tail(values, level):
    return np.sort(values, axis=0)[round(level * len(values)) :].mean(axis=0)


def on_samples(node):
    """The value when every set holds only the samples' own distribution."""

    def measure(risk):
        total = 0
        for term, arg in zip(risk.terms, risk.args, strict=True):
            values = Evaluator(DECISIONS, Outcomes(X, np.ones((40, 1)), np.zeros(40, int)))(arg).T
            if term.measure is ex.Measure.PROBABILITY:
                values = (values > 0 if term.strict else values >= 0).reshape(40, -1).any(axis=1)
            total += term.weight * tail(values, term.level)
        return np.asarray(total)

    return Evaluator(DECISIONS, risk=measure)(node)[..., 0]


def test_one_distribution_serves_a_whole_sum():
    result = model(
        "var threshold\nlet c = CVaR[w @ x, 0.8]\nminimize worst(P) (E[x @ w] + 10 * c - E[x[0]] / 2 + b)"
    )
    (risk,) = risks(result.objective.expression)
    assert [(term.measure.value, term.weight) for term in risk.terms] == [("E", 1), ("CVaR", 10), ("E", -0.5)]
    assert (risk.direction, risk.table, risk.terms[1].threshold.name) == (1, "t", "threshold_2")
    assert [each.name for each in result.variables if each.hidden] == ["threshold_2"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * highest(P) E[w @ x] + b", 2 * (X @ W).mean() + 1),
        (
            "highest(P) (w @ E[x] - 3 * (E[x[1]] - CVaR[x[0], 0.5]))",
            (X @ W - 3 * X[:, 1]).mean() + 3 * tail(X[:, 0], 0.5),
        ),
        (
            "highest(P) (E[x] + [1, 2, 3] * CVaR[w * x, 0.75] + b)",
            X.mean(0) + [1, 2, 3] * tail(W * X, 0.75) + 1,
        ),
        ("highest(P) ([1, 2] @ CVaR[x, 0.5][1:])", [1, 2] @ tail(X, 0.5)[1:]),
        ("lowest(K) (E[[x, 2 * x]].T + [1, 2])", np.c_[X.mean(0), 2 * X.mean(0)] + [1, 2]),
        ("Prob[x[0] >= b]", (X[:, 0] >= 1).mean()),
        ("Prob[x[0] < b]", (X[:, 0] < 1).mean()),
        ("Prob[x <= w]", (X <= W).all(axis=1).mean()),
        ("Prob[all(x < w)]", (X < W).all(axis=1).mean()),
        ("Prob[any(x > w)]", (X > W).any(axis=1).mean()),
        ("highest(P) Prob[-1 <= x <= w]", ((X >= -1) & (X <= W)).all(axis=1).mean()),
    ],
)
def test_values_on_the_samples(text, expected):
    assert on_samples(model(f"report r = {text}").reports["r"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        ("minimize r - r + max(r, 0)", [1, -1, 1]),
        ("maximize 250 * r - l1(w)", [-1]),
        ("maximize r / -2", [1]),
        ("subject to { -1 <= r <= 1 }", [-1, 1]),
        ("subject to { hinge(r) <= 1; -r >= 1 }", [-1, 1]),
        ("subject to { worst(P) E[x * w] >= 0 }", [-1]),
        ("report a = lowest(P) (1 - Prob[x[0] > b])", [1]),
    ],
)
def test_worst_takes_the_side_that_hurts(text, directions):
    result = model("let r = worst(P) E[w @ x]\n" + text)
    roots = (
        [result.objective.expression] if result.objective else [each.violation for each in result.constraints]
    )
    found = [risk for root in roots + list(result.reports.values()) for risk in risks(root)]
    assert [risk.direction for risk in found] == directions
    assert len({id(risk.ambiguity) for risk in found}) == 1


@pytest.mark.parametrize(("event", "holds"), [("x[0] <= b", X[:, 0] <= 1), ("x < w", (X < W).all(axis=1))])
def test_a_chance_constraint_bounds_the_failure_from_above(event, holds):
    (constraint,) = model(f"subject to {{ worst(P) Prob[{event}] >= 0.9 }}").constraints
    (risk,) = risks(constraint.violation)
    assert (risk.direction, risk.terms[0].weight) == (1, 1)
    assert on_samples(risk) == pytest.approx(1 - holds.mean())
    assert on_samples(constraint.violation) == pytest.approx(0.9 - holds.mean())


@pytest.mark.parametrize("value", ["CVaR[w * x, 0.5]", "worst(P) (E[w * x] + 2 * CVaR[w * x, 0.5] - w)"])
def test_a_vector_is_one_risk(value):
    (constraint,) = model(f"subject to {{ {value} <= 1 }}").constraints
    assert [risk.shape for risk in risks(constraint.violation)] == [(3,)]


def test_a_bare_support():
    result = checked(
        "random z[2]\nrandom s\nvar b\nsupport U { l2(z) <= s <= 1 }\nminimize worst(U) (b * s + z[1])"
    )
    risk = result.objective.expression
    assert (risk.table, risk.terms[0].measure, risk.ambiguity.kind) == (NO_TABLE, ex.Measure.POINT, "support")
    assert risk.ambiguity.options == {"support": result.supports[0]}
    assert result.unsampled == ("z[0]", "z[1]", "s")


def test_constraints_keep_their_names_and_drop_infinite_bounds():
    found = model(
        "subject to { b == 3; box: -inf <= w <= [4, inf, 8]; w <= inf }\nsubject to { q >= b }"
    ).constraints
    assert [(each.name, each.is_named, each.is_equality) for each in found] == [
        ("constraint_1", False, True),
        ("box", True, False),
        ("constraint_4", False, False),
    ]
    assert [on_samples(each.violation).tolist() for each in found] == [-2, [-3, -6], 0.5]


def test_bounds_of_decisions():
    a, h = checked("var a[2] >= [0, -inf] <= 5 integer\nvar h binary >= -3\nminimize h").variables
    assert (a.lower.tolist(), a.upper, a.integer) == ([0, -np.inf], 5, True)
    assert (h.lower, h.upper, h.integer) == (0, 1, True)


def test_columns_are_joined_in_order_of_declaration():
    text = """data t = "t.csv"
    random a = t[except s, c]
    given g = t[u, v]
    random s = t[s]
    given h = t[h]
    weight p = t[p]
    ambiguity G = groups(t["c 1"])
    report r = highest(G) E[s + h + sum(a)]"""
    known = TableFacts(
        {"a": tuple("wxyz"), "s": ("s",), "g": ("u", "v"), "h": ("h",)}, {"g": (0, 1), "h": (0, 1)}
    )
    result = checked(text, known={"t": known})
    s, h, total = result.reports["r"].args[0].args
    assert [(each.start, each.shape) for each in (s, h, total.args[0])] == [(4, ()), (2, ()), (0, (4,))]
    spec = checked(text).tables["t"]
    assert (spec.weight.columns[0].name, spec.categories[0].name, spec.random[0].excepting) == (
        "p",
        "c 1",
        True,
    )
    assert result.reports["r"].ambiguity.options["by"] == "c 1"
