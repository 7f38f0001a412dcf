"""Many small groups as one block of the program, in which each group is one sample.

That sample holds the values of all the group's rows side by side, and its loss is the group's mean loss.
A smaller group repeats its rows, and the copies of a row share its weight.
"""

from dataclasses import replace

import numpy as np

from drodsl.base.arrays import dense
from drodsl.data.distribution import outcomes_of
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.rewrite import integrand, nodes
from drodsl.verify.mixtures import Mixture, Part

_LONGEST = 64  # rows of a group: the block solver's work on one grows with their square
_MOST_COPIES = 3  # of a row, on average


def can_fold(mixture: Mixture) -> bool:
    longest, rows = np.bincount(mixture.codes + 1)[1:].max(), np.count_nonzero(mixture.samples.weights)
    is_tight = longest <= _LONGEST and longest * mixture.sizes.size <= _MOST_COPIES * rows
    is_plain = not any(isinstance(node, ex.AtSample | ex.Verdict) for node in nodes(mixture.risk.args))
    is_dense = isinstance(mixture.samples.random, np.ndarray)
    return bool(is_tight) and is_plain and is_dense and not is_probability(mixture.risk)


def folded(mixture: Mixture) -> Part:
    """The highest mean of the groups' means, under `shares` or with no set."""
    counts, samples = np.array([rows.size for rows in mixture.rows])[:, None], mixture.samples
    turns = np.arange(counts.max()) % counts
    rows = np.concatenate(mixture.rows)[np.cumsum(counts)[:, None] - counts + turns].ravel()
    weights = samples.weights[rows] / mixture.sizes[mixture.codes[rows]] / np.bincount(rows)[rows]

    # The label and the weight become `given` values, after those of their row.
    own, classes = outcomes_of(samples, rows), len(samples.label.names) if samples.label else 0
    given = np.c_[own.given, np.equal.outer(own.labels, np.arange(classes)), 2 * own.labels - 1, weights]
    width, step, table = samples.random.shape[1], given.shape[1], mixture.table
    loss, span = integrand(mixture.risk), mixture.risk.span

    def weighted_loss(turn: int) -> ex.Expr:
        def of_this_turn(node: ex.Expr) -> ex.Expr | None:
            if isinstance(node, ex.Label):
                start = samples.given.shape[1] + classes * (not node.shape)
                node = ex.Given(shape=node.shape, span=node.span, name=node.name, table=table, start=start)
            if isinstance(node, ex.Random | ex.Given):
                return replace(
                    node, start=node.start + turn * (width if isinstance(node, ex.Random) else step)
                )
            return None if node.uses & ex.Uses.SAMPLE else node

        weight = ex.Given(shape=(), span=span, name="weight", table=table, start=(turn + 1) * step - 1)
        return build.make(ex.Multiply, [weight, build.substitution(of_this_turn)(loss)], span)

    mean = build.plus([weighted_loss(turn) for turn in range(turns.shape[1])], span)
    return mixture.over_groups(
        mean, dense(own.random).reshape(len(counts), -1), given.reshape(len(counts), -1)
    )
