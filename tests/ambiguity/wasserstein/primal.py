"""The problem as it is defined, with the adversary's atoms restricted to many points of the plane.

Nothing here is dualised but the one row that limits the transport cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import ot
import pandas as pd
from scipy.optimize import linprog

BOUND = 4.0  # on each decision
SQUARE, TALL = np.array([[1.0, 0.5], [-0.3, 2.0]]), np.array([[1.0, 0.0], [0.0, 0.5], [1.0, -1.0]])


def most(*values):
    return reduce(np.maximum, values)


def size(u):
    return most(u, -u)  # `abs` would lose a complex step


def huber(u, delta):
    return np.where(np.real(size(u)) < delta, u * u / 2, delta * (size(u) - delta / 2))


def softplus(u):
    return most(u, 0) + np.log(1 + np.exp(-size(u)))


@dataclass(frozen=True)
class Loss:
    """`function(v, x, y, g)` takes the decisions, then any threshold, and the class as 0, 1, ..."""

    objective: str
    function: Callable
    decisions: int = 3
    thresholds: int = 0
    classes: int = 2
    sense: int = 1


def score(v, x):
    return v[0] * x[:, 0] + v[1] * x[:, 1] + v[2]


def margin(v, x, y):
    return (2 * y - 1) * score(v, x)


def three_class_hinge(v, x, y, _):
    scores = np.array([v[0] * x[:, 0] + v[1], v[2] * x[:, 1] + v[3], 0 * x[:, 0]])
    return most(*(scores[c] + (y != c) for c in range(3))) - scores[y, np.arange(len(x))]


LOSSES = {
    "hinge": Loss("minimize worst(P) E[hinge(y * s)]", lambda v, x, y, g: most(1 - margin(v, x, y), 0)),
    "minus min": Loss(
        "minimize worst(P) E[-3 * min(y * s, 1, 0.2 * y * s + 0.5)]",
        lambda v, x, y, g: 3 * most(-margin(v, x, y), -1, -0.2 * margin(v, x, y) - 0.5),
    ),
    "absolute": Loss("minimize worst(P) E[abs(g - s)]", lambda v, x, y, g: size(g - score(v, x))),
    "nested": Loss(
        "minimize worst(P) E[max(abs(g - s) - 0.3, 0, 2 * max(x[0] - v[2], 0) - 1)]",
        lambda v, x, y, g: most(size(g - score(v, x)) - 0.3, 0, 2 * most(x[:, 0] - v[2], 0) - 1),
    ),
    "sum": Loss(
        "minimize worst(P) E[hinge(y * s) + 0.5 * pinball(g - s, 0.8) + 0.1 * x[1]]",
        lambda v, x, y, g: (
            most(1 - margin(v, x, y), 0)
            + most(0.4 * (g - score(v, x)), -0.1 * (g - score(v, x)))
            + 0.1 * x[:, 1]
        ),
    ),
    "given slope": Loss(
        "minimize worst(P) E[g * hinge(y * (g * v[0] * x[0] + v[1] * x[1] + v[2]))]",
        lambda v, x, y, g: g * most(1 - (2 * y - 1) * (g * v[0] * x[:, 0] + v[1] * x[:, 1] + v[2]), 0),
    ),
    "class weights": Loss(
        "minimize worst(P) E[[1, 1.5][y] * hinge(y * s)]",
        lambda v, x, y, g: (1 + y / 2) * most(1 - margin(v, x, y), 0),
    ),
    "three classes": Loss(
        "minimize worst(P) E[multiclass_hinge([v[0] * x[0] + v[1], v[2] * x[1] + v[3], 0], y)]",
        three_class_hinge,
        decisions=4,
        classes=3,
    ),
    "by coordinate": Loss(
        "minimize worst(P) E[sum(max(2 * (x - v[:2]), v[:2] - x)) + abs(v[2] - y)]",
        lambda v, x, y, g: most(2 * (x - v[:2]), v[:2] - x).sum(axis=1) + size(v[2] - (2 * y - 1)),
    ),
    "many pieces": Loss(
        "minimize worst(P) E[sum(abs(s - g * [0.2, 0.6, 1, 1.4, 1.8] - y))]",
        lambda v, x, y, g: sum(size(score(v, x) - g * k - (2 * y - 1)) for k in (0.2, 0.6, 1, 1.4, 1.8)),
    ),
    "mean and CVaR": Loss(
        "minimize worst(P) (E[1 - y * s] + 2 * CVaR[abs(y - s), 0.6])",
        lambda v, x, y, g: 1 - margin(v, x, y) + 2 * v[3] + 5 * most(size(2 * y - 1 - score(v, x)) - v[3], 0),
        thresholds=1,
    ),
    "maximised": Loss(
        "maximize worst(P) E[[3, 2] @ min(v[:2], x) - sum(v[:2]) - abs(v[2])]",
        lambda v, x, y, g: most(-v[:2], -x) @ [3, 2] + v[0] + v[1] + size(v[2]),
        sense=-1,
    ),
}
SMOOTH = {
    "logistic": Loss("minimize worst(P) E[logloss(y * s)]", lambda v, x, y, g: softplus(-margin(v, x, y))),
    "huber": Loss(
        "minimize worst(P) E[huber(y - s, 0.3)]", lambda v, x, y, g: huber(2 * y - 1 - score(v, x), 0.3)
    ),
    "squared": Loss("minimize worst(P) E[2 * (g - s)^2]", lambda v, x, y, g: 2 * (g - score(v, x)) ** 2),
    "logistic and hinge": Loss(
        "minimize worst(P) E[logloss(y * s) + hinge(y * s)]",
        lambda v, x, y, g: softplus(-margin(v, x, y)) + most(1 - margin(v, x, y), 0),
    ),
}


def p_norm(order, matrix=None):
    return lambda u: np.linalg.norm(u if matrix is None else u @ matrix.T, order, axis=-1)


NORMS = {
    "l1(u)": p_norm(1),
    "l2(u)": p_norm(2),
    "linf(u)": p_norm(np.inf),
    "lp(3)(u)": p_norm(3),
    "l1([1, 2] * u)": p_norm(1, np.diag([1.0, 2.0])),
    f"l2({SQUARE.tolist()} @ u)": p_norm(2, SQUARE),
    f"l1({TALL.tolist()} @ u)": p_norm(1, TALL),
    f"l2({TALL.tolist()} @ u)": p_norm(2, TALL),
}

# Each with how far a point lies outside.
SUPPORTS = {
    "": lambda x: 0 * x[:, 0],
    "-1 <= x <= 1": lambda x: np.abs(x).max(axis=1) - 1,
    "x >= -1": lambda x: (-1 - x).max(axis=1),
    "[[1, 1], [-1, 0.2], [0.2, -1]] @ x <= [1.5, 1, 1]": lambda x: (
        x @ [[1, -1, 0.2], [1, 0.2, -1]] - [1.5, 1, 1]
    ).max(axis=1),
    "x[0] - x[1] == 0; x[0] <= 1": lambda x: most(np.abs(x[:, 0] - x[:, 1]), x[:, 0] - 1),
    "l2(x) <= 1.1": lambda x: np.hypot(*x.T) - 1.1,
    "l1(x) <= 1.5": lambda x: np.abs(x).sum(axis=1) - 1.5,
    "[x[0] + 1.6, x[1], 0.2] in soc": lambda x: np.hypot(x[:, 1], 0.2) - x[:, 0] - 1.6,
    "[x[0], 1, x[1] + 2.9] in exp; x[1] <= 0.9; l2(x) <= 1.4": lambda x: most(
        np.exp(np.minimum(x[:, 0], 50)) - x[:, 1] - 2.9, x[:, 1] - 0.9, np.hypot(*x.T) - 1.4
    ),
}


@dataclass(frozen=True)
class Setting:
    loss: Loss
    norm: str = "l2(u)"
    support: str = ""
    order: float = 1
    radius: float = 0.1
    label_cost: float = np.inf
    seed: int = 0

    @property
    def text(self):
        return f"""data t = "t.csv"
random x = t[a, b]
label y = t[y]
given g = t[g]
weight p = t[p]
var v[{self.loss.decisions}] >= {-BOUND} <= {BOUND}
let s = v[:2] @ x + v[2]
norm cost(u) = {self.norm}
{f"support X {{ {self.support} }}" * bool(self.support)}
ambiguity P = wasserstein(radius = {self.radius}, norm = cost, order = {self.order},
    label_cost = {self.label_cost}{", support = X" * bool(self.support)})
{self.loss.objective}
"""

    @property
    def table(self):
        """Seven samples that lie in every support; the last has no weight."""
        rng = np.random.default_rng(self.seed)
        y = np.arange(7) % self.loss.classes
        x = np.clip(
            0.3 * rng.normal(size=(7, 2)) + np.array([[-0.4, -0.3], [0.4, 0.3], [0, 0.6]])[y], -0.7, 0.7
        )
        x = x[:, [0, 0]] if "==" in self.support else x
        g = 1 + x[:, 0] - x[:, 1] / 4 + 0.1 * rng.random(7)
        weights = np.r_[1 + rng.random(6), 0]
        return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "g": g, "p": weights / weights.sum()})

    def distances(self, sample, x, y):
        moved = NORMS[self.norm](x - sample[["a", "b"]].to_numpy(float))
        return moved + np.where(y != sample.y, self.label_cost, 0)


def points(setting, near):
    """A grid, far rings, the lines through the samples, and clouds round the points `near`."""
    table, rng = setting.table, np.random.default_rng(0)
    ticks = np.r_[np.linspace(-2, 2, 9), table.a, table.b, -1e7, 1e7]
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    clouds = [(near[:, None] + r * rng.normal(size=(1, 12, 2))).reshape(-1, 2) for r in (0.1, 0.01)]
    found = np.vstack([np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2), 5 * ring, 1e7 * ring, *clouds])
    found = found[:, [0, 0]] if "==" in setting.support else found
    return np.vstack([found[SUPPORTS[setting.support](found) <= 0], near])


def least_worst_case(setting, near):
    """min over decisions of max over distributions on `points`, by Kelley's cutting planes."""
    loss, table = setting.loss, setting.table.query("p > 0")
    x = np.tile(points(setting, near), (loss.classes, 1))
    y = np.repeat(np.arange(loss.classes), len(x) // loss.classes)
    options = []
    for _, sample in table.iterrows():
        distance = setting.distances(sample, x, y) / setting.radius
        kept = distance <= 1 + 2e-6 if setting.order == np.inf else np.isfinite(distance)
        cost = 0 * distance[kept] if setting.order == np.inf else distance[kept] ** setting.order
        options.append((x[kept], y[kept], sample.g, cost))

    width, rng = loss.decisions + loss.thresholds, np.random.default_rng(0)
    v, price, levels = np.zeros(width), 1.0, np.full(len(table), -np.inf)
    objective, rows, limits = np.r_[np.zeros(width), 1, table.p], [], []
    bounds = [(-BOUND, BOUND)] * loss.decisions + [(-99, 99)] * loss.thresholds + [(0, None)]
    for _ in range(400):
        v, count = v + 1e-11 * rng.normal(size=width), len(rows)  # off every kink
        for i, (x, y, g, cost) in enumerate(options):
            gains = loss.function(v, x, y, g) - price * cost - levels[i]
            weights = np.maximum(cost, 1)
            k = [np.argmax(gains / weights) if np.isfinite(levels[i]) else np.argmin(cost)]
            if gains[k] > 2e-8 * weights[k]:
                steps = [loss.function(v + 1e-30j * e, x[k], y[k], g)[0] for e in np.eye(width)]
                slope = np.imag(steps) * 1e30
                rows.append(np.r_[slope, -cost[k], -np.eye(len(table))[i]] / np.sqrt(weights[k]))
                limits.append((slope @ v - steps[0].real) / np.sqrt(weights[k][0]))
        if len(rows) == count:
            return loss.sense * (price + table.p @ levels)
        tight = {"primal_feasibility_tolerance": 1e-9, "presolve": False}
        solution = linprog(
            objective, rows, limits, bounds=bounds + [(None, None)] * len(table), options=tight
        )
        v, price, levels = solution.x[:width], solution.x[width], solution.x[width + 1 :]
    raise AssertionError("the cutting planes did not converge")


def check_worst_case(setting, result):
    """The atoms are in the ball and in the support, and are as bad as the objective says."""
    atoms, table, loss = result.worst_case, setting.table, setting.loss
    x, y, weights = atoms[["a", "b"]].to_numpy(), atoms.y.to_numpy(), atoms.weight.to_numpy()
    assert (weights > 0).all()
    np.testing.assert_allclose(np.bincount(atoms.source, weights, len(table)), table.p, atol=1e-9)
    np.testing.assert_array_equal(atoms.g, table.g[atoms.source])
    assert SUPPORTS[setting.support](x).max() <= 3e-6

    distances = np.array([setting.distances(sample, x, y) for _, sample in table.iterrows()]) / setting.radius
    if setting.order == np.inf:
        assert ot.emd2(table.p.to_numpy().copy(), weights.copy(), 1.0 * (distances > 1 + 2e-6)) <= 1e-9
    else:
        costs = distances**setting.order
        costs[np.isinf(costs)] = 1e3 * costs[np.isfinite(costs)].max()
        assert ot.emd2(table.p.to_numpy().copy(), weights.copy(), costs) <= 1 + 1e-5

    v, g = result["v"], atoms.g.to_numpy()
    thresholds = size(2 * y - 1 - score(v, x))[:, None] if loss.thresholds else np.zeros((1, 0))
    value = min(weights @ loss.function(np.r_[v, t], x, y, g) for t in thresholds)
    np.testing.assert_allclose(loss.sense * value, result.objective, rtol=2e-5, atol=1e-7)
