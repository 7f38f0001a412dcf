"""Confidence intervals for measures that were sampled."""

import numpy as np

from drodsl.data.distribution import outcomes_of
from drodsl.ir.expressions import Measure
from drodsl.verify.case import Case

CONFIDENCE = 0.95


def interval(case: Case, draws: int) -> tuple[float, float]:
    """The interval of a plain measure without decisions, on a table that sums up that many draws.

    Where the operand has two values, as an event has, it is Clopper and Pearson's. Otherwise it is normal.
    """
    from scipy import stats

    (term,), weights, side = case.risk.terms, case.samples.weights, (1 - CONFIDENCE) / 2
    centre, values = float(case.value()), case.at(outcomes_of(case.samples))(case.risk.args[0])
    ends = (0.0, 1.0) if np.isin(values, (0, 1)).all() else (values.min(), values.max())
    if term.measure is Measure.PROBABILITY or (term.measure is Measure.MEAN and np.isin(values, ends).all()):
        low, high = (0.0, 1.0) if term.measure is Measure.PROBABILITY else ends
        hits = round(draws * (centre / term.weight - low) / (high - low)) if high > low else 0
        least = stats.beta.ppf(side, hits, draws - hits + 1) if hits else 0.0
        most = stats.beta.ppf(1 - side, hits + 1, draws - hits) if hits < draws else 1.0
        return term.weight * (low + (high - low) * least), term.weight * (low + (high - low) * most)
    if term.measure is Measure.CVAR:
        quantile = np.quantile(values, term.level, weights=weights, method="inverted_cdf")
        values = np.maximum(values - quantile, 0) / (1 - term.level)
    deviation = np.sqrt(weights @ (values - weights @ values) ** 2 / (draws - 1))
    margin = float(term.weight * stats.t.ppf(1 - side, draws - 1) * deviation)
    return centre - margin, centre + margin
