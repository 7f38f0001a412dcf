"""`marginals()` against the LP over all joint outcomes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import drodsl
from ambiguity.marginals.oracles import Components
from support import optimum, solved

PATHS = np.array([[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [1, 0, 1, 0, 1]])
LOSSES = {
    f"max({PATHS.tolist()} @ c + [0, 1, -2])": lambda c: (PATHS @ c + [0, 1, -2]).max(),
    "max(sum(c) - 10, 0)": lambda c: max(c.sum() - 10, 0),
    "abs(c[0] - 2 * c[1]) + 3 * max(c[2:]) - sum(c)": lambda c: (
        abs(c[0] - 2 * c[1]) + 3 * c[2:].max() - c.sum()
    ),
    "max(2 * max(c[0], c[1]) + max(c[2], 1 - c[3]), c[4] + 3 * c[0])": lambda c: max(
        2 * max(c[0], c[1]) + max(c[2], 1 - c[3]), c[4] + 3 * c[0]
    ),
    # In these a component counts twice.
    "sum(max(c[1:4], c[:3])) + hinge(c[4])": lambda c: np.maximum(c[1:4], c[:3]).sum() + max(1 - c[4], 0),
    "max(abs(c[0] - c[1]) - c[0], c[2]) + abs(c[2] - 1)": lambda c: (
        max(abs(c[0] - c[1]) - c[0], c[2]) + abs(c[2] - 1)
    ),
    "-min(c) - min(c)": lambda c: -2 * c.min(),
    "c[0] - 2 * c[1]": lambda c: c[0] - 2 * c[1],
}


@pytest.mark.parametrize(("seed", "solver"), [(0, "highs"), (1, "clarabel")])
@pytest.mark.parametrize("text", LOSSES)
def test_the_bound_is_tight_and_attained(text, seed, solver):
    known = Components.drawn(seed, 5)
    expected = known.highest(known.each(LOSSES[text]))
    result = optimum(
        f"{known.text}minimize worst(M) E[{text}]\nreport apart = worst(I) E[{text}]", solver=solver
    )
    assert result.exact
    assert result.objective == pytest.approx(expected, rel=1e-6)
    assert result.objective >= result["apart"] - 1e-6
    assert known.mean_under(result.worst_case, LOSSES[text]) == pytest.approx(expected, rel=1e-6)


def test_criticality_is_the_chance_of_being_on_the_longest_path():
    """With two parallel activities the worst case opposes them, so the second wins where it is high."""
    result = optimum(
        """random c ~ discrete([[0, 4], [1, 9], [2, 3]], [[0.1, 0.9], [0.7, 0.3], [0.5, 0.5]])
        ambiguity M = marginals()\nreport length = highest(M) E[max(c[0], c[1]) + c[2]]"""
    )
    assert result["length"] == pytest.approx(0.7 * 4 + 0.3 * 9 + 2.5)
    assert result.to_dict()["criticality"] == {"length": pytest.approx({"c[0]": 0.7, "c[1]": 0.3, "c[2]": 1})}


def test_large_values_that_cancel_lose_no_digits():
    text = "random c ~ discrete([1e9 + 1, 1e9 + 2], [[0.5, 0.5], [0.3, 0.7]])\nambiguity M = marginals()\n"
    assert optimum(f"{text}minimize worst(M) E[max(c) - 1e9]").objective == pytest.approx(2, rel=1e-6)


@pytest.mark.parametrize("third", ["3 * p", "0.5"])
@pytest.mark.parametrize("p", [1e-7, 1e-9, 1e-12])
def test_a_value_that_rare_outcomes_make_keeps_its_digits(p, third):
    """The first two come up only together with the third, and never with each other."""
    text = f"param p = 0\nrandom c ~ bernoulli([p, 2 * p, {third}])\nambiguity M = marginals()\n"
    result = optimum(f"{text}report r = highest(M) E[max(sum(c) - 1, 0)]", p=p)
    assert result["r"] == pytest.approx(3 * p, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "goal", ["minimize cap\nsubject to {{ {0} <= 1e-9 }}", "minimize cap + 2e9 / 3 * {0}"]
)
def test_rare_outcomes_bind_a_decision(goal):
    """The outcomes exclude each other, so that the mean is 1e-9 (4 - cap) + 1e-9 max(3 - cap, 0)."""
    text = (
        "random c ~ discrete([[0, 4], [0, 3]], [1 - 1e-9, 1e-9])\nvar cap >= 1\nambiguity M = marginals()\n"
    )
    result = optimum(text + goal.format("worst(M) E[max(max(c) - cap, 0)]"))
    assert result["cap"] == pytest.approx(3, rel=1e-5)


def test_the_cvar_of_a_sum_is_the_sum_of_the_cvars():
    known = Components.drawn(3, 6)
    result = optimum(
        f"{known.text}report joint = highest(M) CVaR[sum(c), 0.7]\nreport each = worst(I) CVaR[c, 0.7]"
    )
    assert result["joint"] == pytest.approx(result["each"].sum(), rel=1e-6)


@pytest.mark.parametrize("integer", ["", "integer"])
def test_a_decision_may_multiply_the_components(integer):
    known = Components.drawn(5, 3)
    result = optimum(
        f"{known.text}var w >= 0 <= 9 {integer}\nminimize worst(M) E[abs(w * c[0] + (4 - w) * c[1] - c[2])]"
    )

    def loss(w):
        return lambda c: abs(w * c[0] + (4 - w) * c[1] - c[2])

    def worst(w):
        return known.highest(known.each(loss(w)))

    search = minimize_scalar(worst, bounds=(0, 9), options={"xatol": 1e-8})
    assert result.objective == pytest.approx(min(map(worst, range(10))) if integer else search.fun, rel=1e-6)
    assert known.mean_under(result.worst_case, loss(result["w"])) == pytest.approx(result.objective, rel=1e-5)
    assert list(result.criticality) == ["objective"]


def test_the_columns_of_a_table_serve_as_marginals():
    frame = pd.DataFrame({"a": [0, 1, 1], "b": [0, 2, 2], "times": [2, 1, 1]})
    result = optimum(
        """data t = ""\nrandom c = t[a, b]\nweight p = t[times]
        ambiguity I = independent()\nambiguity M = marginals()
        report seen = E[max(c)]\nreport apart = worst(I) E[max(c)]\nreport most = highest(M) E[max(c)]""",
        frame,
    )
    assert dict(result.reports) == pytest.approx({"seen": 1, "apart": 1.25, "most": 1.5})
    assert result.worst_case.columns.tolist() == ["source", "weight", "a", "b"]


ASSIGNMENT = np.r_[np.kron(np.eye(2), np.ones(3)), np.kron(np.ones(2), np.eye(3))]
POLYTOPES = {
    "sum(x) == 2": lambda x: x.sum() == 2,
    "1 <= 2 * sum(x[:4]) / 2 <= 2; sum(x[2:]) <= 3": lambda x: 1 <= x[:4].sum() <= 2 and x[2:].sum() <= 3,
    f"{ASSIGNMENT.tolist()} @ x <= 1": lambda x: (ASSIGNMENT @ x <= 1).all(),
    "x[1:] <= x[:-1]; x[0] == 1": lambda x: (np.diff(x) <= 0).all() and x[0] == 1,
}


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
@pytest.mark.parametrize("items", POLYTOPES)
def test_a_polytope_stands_for_its_vertices(items, solver):
    known = Components.drawn(len(items), 6, most=2)
    points = np.array([x for x in map(np.array, itertools.product((0, 1), repeat=6)) if POLYTOPES[items](x)])
    result = optimum(
        f"""{known.text}polytope X of x[len(c)] {{ 0 <= x <= 1; {items} }}
        loss best(u) = max(u @ y - sum(y) + 1, y in X)
        minimize worst(M) E[best(c)]
        report apart = worst(I) E[best(c)]
        report least = lowest(M) E[min(sum(2 * c * x), x in X)]""",
        solver=solver,
    )

    def loss(c):
        return (points @ (c - 1)).max() + 1

    assert result.exact
    assert result.objective == pytest.approx(known.highest(known.each(loss)), rel=1e-6)
    assert known.mean_under(result.worst_case, loss) == pytest.approx(result.objective, rel=1e-6)
    assert result["apart"] == pytest.approx(known.weights @ known.each(loss), rel=1e-12)
    assert result["least"] == pytest.approx(
        -known.highest(known.each(lambda c: (points @ -c).max() * 2)), rel=1e-6
    )


@pytest.mark.parametrize(
    ("items", "vertices"),
    [
        ("[[1, 1, 0], [0, 1, 1], [1, 0, 1]] @ x <= 1", [*np.eye(3), [0.5, 0.5, 0.5]]),
        ("sum(x) <= 1.5", list(itertools.permutations([1, 0.5, 0]))),
    ],
)
def test_fractional_vertices_give_only_a_bound(items, vertices):
    known = Components.drawn(1, 3, low=1)
    result = solved(
        f"{known.text}polytope X of x[3] {{ 0 <= x <= 1; {items} }}\nminimize worst(M) E[max(c @ x, x in X)]"
    )
    assert (result.exact, result.bounds.lower, result.bounds.upper) == (False, None, result.objective)
    assert result.objective >= known.highest(known.each(lambda c: (vertices @ c).max())) - 1e-7
    assert "not known to be" in result.messages[0]
    assert known.mean_under(result.worst_case, lambda c: (vertices @ c).max()) <= result.objective + 1e-7


def test_a_wrong_program_is_caught_by_the_check(monkeypatch):
    """The verifier finds the loss's pieces on its own, so it notices a program that drops one."""
    from drodsl.ambiguity.marginals import choices

    monkeypatch.setattr(choices, "_rows", lambda kink: kink.argument.take([0, 1]))
    result = (
        drodsl.loads(f"{Components.drawn(0, 5).text}minimize worst(M) E[max(c)]").compile().solve("clarabel")
    )
    assert result.status == "failed"
