"""Norms and supports, against their definitions on random points."""

import numpy as np
import pytest

from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.sets import Region
from language.front import checked, model

X = np.random.default_rng(0).normal(size=(400, 3))
A = np.array([[1.0, 2.0, 0.0], [0.0, 1.0, 0.0], [1.0, 0.0, -1.0], [0.0, 0.0, 3.0]])
USE = "\nambiguity Q = wasserstein(0.1, norm = n)\nminimize worst(Q) E[w @ x]"


def size(values, order):
    return np.linalg.norm(values, order, axis=1)


@pytest.mark.parametrize(
    ("text", "dimensions", "expected"),
    [
        ("n = lp(3)", 0, size(X, 3)),
        ("n(u) = linf(-u)", 0, size(X, np.inf)),
        ("n(u) = 2 * l2(u) / 4", 1, size(X, 2) / 2),
        ("n(u) = l1([1, -2, 4] * u)", 1, abs(X) @ [1, 2, 4]),
        ("n(u) = [1, 2, 4] @ abs(u)", 1, abs(X) @ [1, 2, 4]),
        ("n(u) = l1(u[:2]) + 4 * abs(u[2])", 1, abs(X) @ [1, 1, 4]),
        ("n(u) = max(abs(u) / [1, 2, 4])", 1, size(X / [1, 2, 4], np.inf)),
        ("n(u) = sqrt(sum([1, 4, 9] * u^2))", 1, size(X * [1, 2, 3], 2)),
        ("n(u) = lp(1.5)(A @ u)", 2, size(X @ A.T, 1.5)),
        ("n(u) = l2(A @ (u * [1e-10, 1, 1e10]))", 2, size((X * [1e-10, 1, 1e10]) @ A.T, 2)),
        ("n(u) = sqrt(u @ (A.T @ A) @ u)", 2, size(X @ A.T, 2)),
    ],
)
def test_declared_norms(text, dimensions, expected):
    norm = model(f"param A = {A.tolist()}\nnorm {text}" + USE).objective.expression.ambiguity.options["norm"]
    assert np.ndim(norm.factor) == dimensions
    image = X if dimensions == 0 else X * norm.factor if dimensions == 1 else X @ norm.factor.T
    assert size(image, norm.order) == pytest.approx(expected)


def test_a_wide_weighted_norm_needs_no_matrix():
    risk = model("norm n(u) = l1(2 * u)" + USE, width=100_000).objective.expression
    assert risk.ambiguity.options["norm"].factor.shape == (100_000,)


def test_a_norm_covers_values_that_are_declared_later():
    text = (
        'data t = "t.csv"\nrandom x = t[a, b]\nvar w[2]\nnorm n(u) = l1([1, 2, 3] * u)'
        + USE
        + "\nrandom s = t[s]"
    )
    assert checked(text).objective.expression.ambiguity.options["norm"].factor.tolist() == [1, 2, 3]


def holds(member):
    slack = Evaluator(outcomes=Outcomes(X, np.empty((1, 0)), np.zeros(1, int)))(member.slack)
    assert slack.shape == (*member.slack.shape, len(X)) and len(member.slack.shape) == 1
    if member.region is Region.BALL:
        return size(slack[1:].T, member.order) <= slack[0]
    if member.region is Region.EXPONENTIAL:
        return slack[1] * np.exp(slack[0] / slack[1]) <= slack[2]
    return (slack >= 0 if member.region is Region.NONNEGATIVE else slack == 0).all(axis=0)


@pytest.mark.parametrize(
    ("text", "region", "expected"),
    [
        ("-1 <= x <= [1, inf, 2]", "nonneg", ((X >= -1) & ([1, np.inf, 2] >= X)).all(1)),
        ("abs(x - 0.5) <= [1, inf, 2]", "nonneg", (abs(X - 0.5) <= [1, np.inf, 2]).all(1)),
        ("[1, 2, 3] * abs(x) + 1 <= 4", "nonneg", (abs(X) * [1, 2, 3] <= 3).all(1)),
        ("linf(x[1:]) <= 1 + x[0]", "nonneg", size(X[:, 1:], np.inf) <= 1 + X[:, 0]),
        ("max(x) <= 1; min(x, 2 * x) >= -2; l2(x) <= inf", "nonneg", (abs(X) <= 1).all(1)),
        ("x^2 <= 2", "nonneg", (X**2 <= 2).all(1)),
        ("1 - x in nonneg", "nonneg", (X <= 1).all(1)),
        ("2 * l1(x) <= 4 - x[0]", "ball", 2 * size(X, 1) <= 4 - X[:, 0]),
        ("1 - sum(abs(x - 1)) >= -2", "ball", size(X - 1, 1) <= 3),
        ("abs(x[0]) + 2 * abs(x[1]) <= 1", "ball", abs(X) @ [1, 2, 0] <= 1),
        ("sum(x^2) <= 2", "ball", (X**2).sum(1) <= 2),
        ("x[0]^2 + 4 * x[1]^2 <= 2", "ball", X**2 @ [1, 4, 0] <= 2),
        (
            "x @ [[2, 1, 0], [1, 2, 0], [0, 0, 1]] @ x <= 3",
            "ball",
            X**2 @ [2, 2, 1] + 2 * X[:, 0] * X[:, 1] <= 3,
        ),
        ("max(l2(x), 2 * lp(3)(x - 0.5) - 1) <= 2", "ball", (size(X, 2) <= 2) & (size(X - 0.5, 3) <= 1.5)),
        ("x + [1, 0, 0] in soc", "ball", size(X[:, 1:], 2) <= X[:, 0] + 1),
        ("[x[0], 2, x[1] + 2] in exp", "exp", 2 * np.exp(X[:, 0] / 2) <= X[:, 1] + 2),
        (f"x[0] == {X[0, 0]}", "zero", np.arange(400) == 0),
    ],
)
def test_supports(text, region, expected):
    (support,) = model(f"support X {{ {text} }}\nminimize b").supports
    assert 0 < expected.sum() < len(X)
    assert {member.region.value for member in support.members} == {region}
    assert np.array_equal(np.all([holds(member) for member in support.members], axis=0), expected)
    assert support.members[0].span.text == text.partition(";")[0]
