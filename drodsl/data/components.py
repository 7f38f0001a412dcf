"""The marginal distribution of each random value of a table."""

import numpy as np

from drodsl.base.arrays import dense
from drodsl.data.instance import Instance
from drodsl.ir.marginals import Marginals
from drodsl.ir.tables import NO_TABLE


def marginals_of(instance: Instance, table: str) -> Marginals:
    """A column has the distribution of its samples. A value with neither samples nor `~` stays at 0."""
    samples = instance.samples(table)
    count = len(samples.random_columns)
    if table != NO_TABLE:
        owners, values = np.repeat(np.arange(count), samples.count), dense(samples.random).T.ravel()
        return Marginals.of(samples.random_columns, owners, values, np.tile(samples.weights, count))
    parts = [
        (each.start + each.marginals.owners, each.marginals.values, each.marginals.probabilities)
        for each in instance.model.marginals.values()
    ]
    bare = np.setdiff1d(np.arange(count), np.concatenate([part[0] for part in parts]))
    parts.append((bare, np.zeros(bare.size), np.ones(bare.size)))
    return Marginals.of(samples.random_columns, *map(np.concatenate, zip(*parts, strict=True)))
