"""A small network of depots as a model, and the same problem as linear programs written out by hand."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from support import compiled

TOP = 10.0
HEAD = """param eps = 0.8
param haul = [[0, 1], [1.5, 0]]
data t = "t.csv"
random d = t
var stock[len(d)] >= 0 <= 8
recourse ship[len(d), len(d)] >= 0
recourse rush[len(d)] >= 0
support X { 0 <= d <= 10 }
let cost = sum(haul * ship) + 5 * sum(rush)
subject to { served: stock + sum(ship, axis = 0) - sum(ship, axis = 1) + rush >= d }
"""
# The recourse is (ship 0 to 1, ship 1 to 0, rush 0, rush 1), and SUPPLY @ y + stock >= d.
SUPPLY = np.array([[-1.0, 1, 1, 0], [1, -1, 0, 1]])
PRICES = np.array([1, 1.5, 5, 5])


def demands(rows=5, width=2, seed=0):
    values = np.round(np.random.default_rng(seed).uniform(1, 9, (rows, width)), 2)
    return pd.DataFrame(values, columns=[f"d{k}" for k in range(width)])


MUST_SERVE = """data t = "t.csv"
random d = t
var capacity >= 0
recourse made[2] >= 0
support X {{ 0 <= d <= 10; sum(d) <= 17 }}
ambiguity P = {}
minimize capacity + worst(P) E[0 * sum(made)]
subject to {{ made == d; sum(made) <= capacity }}
"""


DATA = demands()
SAMPLES = DATA.to_numpy()
L1_BOX = "wasserstein(eps, l1, support = X)"


def l1(move):
    return np.abs(move).sum()


def network(ambiguity=None, measure="E[cost]", head=HEAD):
    if ambiguity is None:
        return f"{head}minimize 2 * sum(stock) + {measure}"
    if ambiguity == "X":
        return f"{head}minimize 2 * sum(stock) + worst(X) (cost)"
    return f"{head}ambiguity P = {ambiguity}\nminimize 2 * sum(stock) + worst(P) {measure}"


def form(text, data):
    return compiled(text, data).reductions["recourse"]


class Lp:
    """An expression is a vector of coefficients, with the constant first."""

    SIZE = 700

    def __init__(self):
        self.bounds, self.whole, self.rows, self.one = [], [], [], np.eye(1, self.SIZE)[0]

    def new(self, count, low=None, high=None, whole=False):
        self.bounds += [(low, high)] * count
        self.whole += [whole] * count
        return np.eye(count, self.SIZE, len(self.bounds) + 1 - count)

    def at_most(self, small, large):
        self.rows += list(np.atleast_2d(small - large))

    def minimum(self, objective):
        rows, used = np.array(self.rows), slice(1, len(self.bounds) + 1)
        found = linprog(
            objective[used], rows[:, used], -rows[:, 0], bounds=self.bounds, integrality=self.whole
        )
        assert found.status == 0
        return found.fun + objective[0]

    def second_stage(self, stock, demand, whole=False):
        """The cost of a new copy."""
        y = self.new(4, 0, whole=whole)
        self.at_most(np.outer(demand, self.one), SUPPLY @ y + stock)
        return PRICES @ y


def cost_at(stock, demand):
    return linprog(PRICES, -SUPPLY, np.asarray(stock) - demand).fun


def box_points(sample):
    return np.array(list(product(*[(value, 0, TOP) for value in sample])))


def over_points(samples, points_of, toll, budget, whole=False):
    """The optimum when each sample's mass can go to the listed points, within a budget of tolls."""
    lp = Lp()
    stock, (price,), worst = lp.new(2, 0, 8, whole), lp.new(1, 0), lp.new(len(samples))
    for sample, above in zip(samples, worst, strict=True):
        for point in points_of(sample):
            lp.at_most(lp.second_stage(stock, point) - toll(point - sample) * price, above)
    return lp.minimum(2 * stock.sum(axis=0) + budget * price + worst.mean(axis=0))


def lifted_rules(samples, radius, tail=None):
    """With l1 transport in the box. Each row is imposed at the lifted set's vertices and along its ray."""
    lp = Lp()
    stock, (price,), (threshold,) = lp.new(2, 0, 8), lp.new(1, 0), lp.new(1)
    worst = lp.new(len(samples))
    for sample, above in zip(samples, worst, strict=True):
        rule = lp.new(16).reshape(4, 4, -1)
        for point in box_points(sample):
            distance = np.abs(point - sample).sum()
            y = np.tensordot(np.r_[1, point, distance], rule, 1)
            lp.at_most(0, y)
            lp.at_most(np.outer(point, lp.one), SUPPLY @ y + stock)
            pieces = (
                [PRICES @ y] if tail is None else [threshold, threshold + (PRICES @ y - threshold) / tail]
            )
            lp.at_most(np.array(pieces) - distance * price, above)
        lp.at_most(0, rule[3])
        lp.at_most(0, SUPPLY @ rule[3])
        lp.at_most(PRICES @ rule[3] / (tail or 1), price)
    return lp.minimum(2 * stock.sum(axis=0) + radius * price + worst.mean(axis=0))
