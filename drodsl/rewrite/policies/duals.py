"""The duals of constraints on rules: the gain from loosening one entry at every outcome at once."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from drodsl.base.arrays import Floats, Value
from drodsl.ir.model import Constraint
from drodsl.rewrite.policies.restate import Ruled
from drodsl.solve.answer import joined_links
from drodsl.solve.outcome import Outcome


def duals_of_rows(restated: Ruled, outcome: Outcome) -> Iterator[tuple[str, Value]]:
    """A constraint has none unless each link of its chain has rows that match its entries."""
    candidate, model = outcome.candidate, restated.source.model
    if candidate is None or candidate.multipliers is None or not outcome.status.is_solved:
        return
    assert model.second_stage is not None
    found, chains = defaultdict[str, list[Floats]](list), defaultdict[str, list[Constraint]](list)
    for row, family in zip(
        candidate.compiled.instance.model.constraints, candidate.compiled.constraints, strict=True
    ):
        found[row.name].append(candidate.multipliers[family])
    for link in (each for each in model.all_constraints if each.is_named):
        chains[link.name].append(link)
    for name, links in chains.items():
        rows = [restated.rows.get(link, ()) for link in links]
        pairs = list(zip(links, rows, strict=True))
        if all(
            own and all(row.violation.shape == link.violation.shape for row in own) for link, own in pairs
        ):
            multipliers = iter(found[name])
            yield name, joined_links([_net(link, [next(multipliers) for _ in own]) for link, own in pairs])


def _net(link: Constraint, multipliers: list[Floats]) -> Floats:
    """The second half of an equation's rows is for its other side."""
    signs = np.where(link.is_equality & (2 * np.arange(len(multipliers)) >= len(multipliers)), -1.0, 1.0)
    return np.reshape(
        signs @ np.reshape(multipliers, (-1, math.prod(link.violation.dims))), link.violation.dims
    )
