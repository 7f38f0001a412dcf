"""The adversary's own problem, written by hand, and the models that the tests compare with it."""

import cvxpy as cp
import numpy as np
import pandas as pd

import drodsl

ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}
COSTS = np.array([[0, 1, 4], [2, 0, 1], [3, 5, 0], [0.6, 0.6, 0.6]])


def table(rows=40, classes=3, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    features = random.normal(size=(rows, 2)) + 1.5 * np.c_[labels, labels % 2]
    weights = random.uniform(0.2, 3, rows)
    return pd.DataFrame({"a": features[:, 0], "b": features[:, 1], "y": labels, "p": weights})


def text(loss="zero_one", norm="l2", match="x", more=""):
    return f"""
param r = 0.05
data t = "t.csv"
random x = t[a, b]
label y = t[y]
predictor guess of y
loss miss = {loss}
ambiguity Q = conditional(label = y, match = {match}, radius = r, norm = {norm})
minimize worst(Q) E[miss(guess, y)]
{more}
"""


def solved(model, frame, solver="clarabel", generic=False, **params):
    result = drodsl.loads(model).compile(frame, params, generic).solve(solver)
    assert result.status == "optimal", result.messages
    assert result.certificate.checked == ("lower", "upper")
    return result


def highest(frame, gain, radius=0.05, norm="l2", weights=None, features=None):
    """The largest mean of gain(q) over the relabellings q, which have a row for each sample."""
    chosen = pd.get_dummies(frame["y"]).to_numpy(float)
    weights = np.ones(len(frame)) if weights is None else np.asarray(weights)
    weights = weights / weights.sum()
    features = frame[["a", "b"]].to_numpy() if features is None else features
    q = cp.Variable(chosen.shape, nonneg=True)
    moments = cp.vec((q - chosen).T @ (weights[:, None] * features), order="C")
    kept = [cp.sum(q, axis=1) == 1, weights @ (q - chosen) == 0]
    kept.append(cp.norm(moments, ORDERS[norm]) <= radius if radius else moments == 0)
    return cp.Problem(cp.Maximize(weights @ gain(q)), kept).solve(cp.CLARABEL)


def value(frame, costs, **how):
    """The adversary moves first, and each prediction is the best reply."""
    return highest(frame, lambda q: cp.min(q @ np.asarray(costs, float).T, axis=1), **how)
