"""Financial planning on a tree of 10,000 scenarios, against its extensive form handed straight to HiGHS."""

from collections.abc import Iterator
from functools import partial

import highspy
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import Bench
from benchmarks.rows import Measure, Row

PERIODS, SAVINGS, GOAL = 4, 55.0, 80.0
MODEL = f"""data market = "market.csv"
set Assets = market[asset]
set Periods = market[period]
random growth[Assets, Periods] = market[growth] per path

recourse hold[a in Assets, t in Periods] >= 0 sees(growth[b, s] for b in Assets for s in Periods if s < t)
recourse surplus >= 0
recourse deficit >= 0
let wealth[t in Periods] = sum(growth[a, t] * hold[a, t] for a in Assets)

maximize E[surplus - 4 * deficit]
subject to {{
  invest[t in Periods]: sum(hold[a, t] for a in Assets) == ({SAVINGS} if t == 1 else wealth[t - 1])
  goal: wealth[last(Periods)] - surplus + deficit == {GOAL}
}}
"""


def growths(branches: int, assets: int) -> list[np.ndarray]:
    """For each period, the growth of each asset at each of the nodes that end it."""
    rng, risk = np.random.default_rng(0), np.linspace(0.02, 0.2, assets)
    shocks = [rng.normal(size=(branches**t, assets)) for t in range(1, PERIODS + 1)]
    return [np.exp(0.05 + risk * (0.3 + shock)) for shock in shocks]


def as_table(tree: list[np.ndarray]) -> pd.DataFrame:
    values = np.stack([each.repeat(len(tree[-1]) // len(each), axis=0) for each in tree], axis=1)
    path, period, asset = np.indices(values.shape).reshape(3, -1)
    return pd.DataFrame({"path": path, "period": period + 1, "asset": asset, "growth": values.ravel()})


def with_highs(tree: list[np.ndarray]) -> float:
    """A row for each node: what is invested there, or at a leaf set against the goal, is what has grown."""
    leaves, (branches, assets) = len(tree[-1]), tree[0].shape
    blocks: list[list[object]] = [[None] * (PERIODS + 1) for _ in range(PERIODS + 1)]
    for t, growth in enumerate(tree):
        blocks[t][t] = sparse.kron(sparse.eye_array(branches**t), np.ones((1, assets)))
        node, asset = np.indices(growth.shape).reshape(2, -1)
        blocks[t + 1][t] = sparse.coo_array((-growth.ravel(), (node, node // branches * assets + asset)))
    blocks[PERIODS][PERIODS] = sparse.kron(sparse.eye_array(leaves), np.array([[1.0, -1.0]]))
    matrix = sparse.block_array(blocks, format="csr")
    height, width = matrix.shape
    ends = np.r_[SAVINGS, np.zeros(height - 1 - leaves), np.full(leaves, -GOAL)]
    costs = np.r_[np.zeros(width - 2 * leaves), np.tile([-1.0, 4.0], leaves) / leaves]
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.addVars(width, np.zeros(width), np.full(width, np.inf))
    highs.changeColsCost(width, np.arange(width, dtype=np.int32), costs)
    highs.addRows(height, ends, ends, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    highs.run()
    return -highs.getObjectiveValue()


def run(bench: Bench) -> Iterator[Row]:
    for assets in (2, 4):
        tree = growths(bench.size(10, 2), assets)
        ours, _ = bench.ours(MODEL, as_table(tree))
        theirs = Measure(*bench.median(partial(with_highs, tree)))
        work = f"a tree of {len(tree[-1]):,} scenarios, {assets} assets"
        yield Row(work, "HiGHS alone", ours, theirs, at_most=1.5)
