"""Data and models that several groups of tests share."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

import drodsl
from drodsl.base.parts import InMemory
from drodsl.data.samples import Distributed
from drodsl.solve.proofs import proofs

SOLVERS = ("clarabel", "highs", "block")

CLASSIFIER = """data train = "train.csv"
random x = train[except y]
label y = train[y]
var w[len(x)]
var b
"""
REGRESSION = """data train = "train.csv"
random x = train[except t]
given t = train[t]
var w[len(x)]
var b
"""
PORTFOLIO = """data history = "history.csv"
random r = history
var w[len(r)] >= 0
"""


def frame(x, **columns):
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(x.shape[1])]).assign(**columns)


def two_classes(rows=30, width=3, seed=0):
    """They overlap. The features lie on a grid of 1/64, so that adding an offset rounds nothing."""
    rng = np.random.default_rng(seed)
    y = np.resize([-1, 1], rows)
    x = np.clip(rng.normal(size=(rows, width)) + 0.5 * y[:, None], -2.5, 2.5)
    return np.round(64 * x) / 64, y


def linear_trend(rows=30, width=3, seed=0):
    x, _ = two_classes(rows, width, seed)
    noise = np.random.default_rng(seed + 1).normal(size=rows)
    return x, np.round(64 * (x @ np.arange(1, width + 1) + noise)) / 64


def returns(rows=40, width=4, seed=0):
    rng = np.random.default_rng(seed)
    return 0.002 * np.arange(width) + 0.02 * np.sqrt(np.arange(1, width + 1)) * rng.normal(size=(rows, width))


def compiled(text, data=None, generic=False, **params):
    return drodsl.loads(text).compile(data, params, generic)


def solved(text, data=None, solver=None, generic=False, **params):
    """For a model that drodsl may only approximate."""
    result = compiled(text, data, generic, **params).solve(solver)
    assert result.status == ("optimal" if result.exact else "feasible"), result.messages
    return result


def proved_bound(program, solution):
    return max((proof.value for proof in proofs(program, solution)), default=-np.inf)


def optimum(text, data=None, solver=None, generic=False, **params):
    result = compiled(text, data, generic, **params).solve(solver)
    assert result.status == "optimal", result.messages
    return result


LOOPBACK = {  # for a LocalCluster
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def in_parts(samples, sizes, pilot=300):
    """The samples as a distributed table whose parts have these shares of the rows, with no cluster."""
    ends = np.round(np.cumsum([0, *sizes]) / np.sum(sizes) * samples.count).astype(int)
    spans = [np.arange(a, b) for a, b in itertools.pairwise(ends) if a < b]
    parts = [dataclasses.replace(samples.part(rows), weights=samples.weights[rows]) for rows in spans]
    held = np.flatnonzero(samples.weights)
    values = np.c_[samples.random, samples.given][held]
    classes = [each.codes[held] for each in (samples.label, *samples.categories.values()) if each]
    drawn = np.random.default_rng(0).permutation(held.size)[:pilot]
    marked = [
        drawn,
        values.argmin(0),
        values.argmax(0),
        *(np.unique(c, return_index=True)[1] for c in classes),
    ]
    whole = Distributed(InMemory(parts), samples.count)
    return dataclasses.replace(samples.part(held[np.unique(np.concatenate(marked))]), distributed=whole)
