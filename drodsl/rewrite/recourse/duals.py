"""The duals of the constraints that hold for every outcome, where each sample has rows of its own.

A sample's dual is the gain from loosening the constraint there, so it includes the sample's weight. Samples
that share a row share its dual by their weights, so their sum is the gain from loosening it everywhere.
"""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.instance import Instance
from drodsl.ir.model import Constraint
from drodsl.rewrite.recourse.extensive import Extensive
from drodsl.solve.outcome import Outcome


def _by_name(duals: Iterable[tuple[Constraint, Floats]]) -> dict[str, list[Floats]]:
    """The duals by constraint name, from a row for each sample."""
    found: dict[str, list[Floats]] = {}
    for constraint, values in (pair for pair in duals if pair[0].is_named):
        found.setdefault(constraint.name, []).append(values.reshape(-1, *constraint.violation.dims) + 0.0)
    return found


def of_nodes(form: Extensive, outcome: Outcome) -> dict[str, list[Floats]]:
    candidate, tree, weights = outcome.candidate, form.tree, form.samples.weights
    if candidate is None or candidate.multipliers is None or not outcome.status.is_solved:
        return {}
    shares = weights[tree.rows] / tree.totals(weights[tree.rows])
    families, duals = candidate.compiled.constraints[len(form.source.model.constraints) :], []
    for constraint, family in zip(form.later.constraints, families, strict=True):
        levels = form.unroller(constraint.violation).levels
        values = np.zeros((weights.size, levels.size))
        values[tree.rows] = (tree.by_sample(levels, candidate.multipliers[family]) * shares[levels]).T
        duals.append((constraint, values))
    return _by_name(duals)


def of_copies(source: Instance, outcome: Outcome) -> dict[str, list[Floats]]:
    """Each measure has copies of its own, whose rows have the constraints' names and order."""
    candidate, later = outcome.candidate, source.model.second_stage
    assert later is not None
    if candidate is None or candidate.multipliers is None or not outcome.status.is_solved:
        return {}
    program, weights = candidate.compiled.scaled.original, source.samples(later.table).weights
    duals = {c: np.zeros((weights.size, np.prod(c.violation.dims, dtype=int))) for c in later.constraints}
    links = {c.name: cycle([link for link in duals if link.name == c.name]) for c in duals}
    for rows, multipliers in zip(program.rows, candidate.multipliers, strict=False):
        if rows.name in links and rows.origin is None and not rows.is_bound:
            if (values := duals[next(links[rows.name])]).shape[1] != rows.terms.size:
                return {}  # the compiler has rows of that name too
            if rows.block is None:
                values += np.outer(weights, multipliers)
            else:
                values[program.blocks[rows.block].sources] += multipliers
    return _by_name(duals.items())
