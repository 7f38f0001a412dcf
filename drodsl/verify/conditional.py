"""The worst relabelling of the samples, bounded by weak duality, and whether one keeps the moments."""

import numpy as np

from drodsl.base.arrays import Floats, Matrix
from drodsl.base.tolerances import EPSILON, GAP
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.ir import expressions as ex
from drodsl.ir.criteria import Costs
from drodsl.ir.set_options import MomentMatching
from drodsl.ir.sets import Norm
from drodsl.verify.case import Case
from drodsl.verify.norms import dual_norm, norm_of

_ALLOWANCE = GAP / 2  # of a feature's deviation: how far a solver's tolerance may leave a moment


def features(case: Case) -> Matrix:
    """A row for each sample. Columns of the table stay as they are stored."""
    match, samples = MomentMatching.of(case.risk).match, case.samples
    if isinstance(match, ex.Random):
        is_all = match.dims[0] == samples.random.shape[1]
        return samples.random if is_all else samples.random[:, match.start : match.start + match.dims[0]]
    return np.where(samples.weights > 0, case.at(outcomes_of(samples))(match), 0.0).T


def dual_size(norm: Norm, coefficients: Floats) -> float:
    """The dual norm of the weights, which leaves out the intercepts in the last column."""
    return float(dual_norm(norm, coefficients[:, :-1].reshape(-1, 1))[0])


def upper_bound(case: Case, coefficients: Floats) -> float:
    """Any coefficients give a bound. A prediction's loss is that of the chances which the rule gives."""
    samples, verdict = case.samples, case.risk.args[0]
    own = outcomes_of(samples)
    if case.loss is verdict and isinstance(verdict, ex.Verdict) and isinstance(verdict.criterion, Costs):
        # The chances do not depend on the label, so the games are solved once.
        scores = np.where(samples.weights > 0, case.at(own)(verdict.args[0]), 0.0)
        losses = verdict.criterion.strategies(scores).T @ verdict.criterion.matrix
    else:
        losses = np.column_stack([case.losses(label) for label in range(len(coefficients))])
    potentials = np.asarray(features(case) @ coefficients[:, :-1].T) + coefficients[:, -1]
    leads = potentials - np.take_along_axis(potentials, own.labels[:, None], axis=1)
    mean = samples.weights @ np.where(samples.weights > 0, (losses + leads).max(axis=1), 0)
    return float(
        mean
        + MomentMatching.of(case.risk).radius * dual_size(MomentMatching.of(case.risk).norm, coefficients)
    )


def masses(case: Case, distribution: Distribution) -> Floats:
    """The mass on each sample (a row) and class (a column)."""
    assert distribution.sources is not None and distribution.labels is not None and distribution.moves is None
    found = np.zeros((case.samples.count, len(case.samples.facts.classes)))
    np.add.at(found, (distribution.sources, distribution.labels), distribution.weights)
    return found


def violation(case: Case, distribution: Distribution) -> float:
    weights, radius, values = case.samples.weights, MomentMatching.of(case.risk).radius, features(case)
    change = masses(case, distribution)
    change[np.arange(weights.size), outcomes_of(case.samples).labels] -= weights
    # With the frequencies kept, moments about the mean change as those about 0 do, and lose no digits.
    means = np.asarray(weights @ values)
    if isinstance(values, np.ndarray):
        values, means = values - means, 0 * means
    moments = np.asarray(values.T @ change).T - np.outer(change.sum(axis=0), means)
    deviations = np.sqrt(np.maximum(weights @ (values * values) - means**2, 0))
    beyond = np.maximum(np.abs(moments) - _ALLOWANCE * deviations - 32 * EPSILON * np.abs(means), 0)
    size = float(norm_of(MomentMatching.of(case.risk).norm, beyond.reshape(-1, 1))[0])
    outside = 0.0 if size <= radius else size / radius - 1 if radius else np.inf
    kept = max(np.abs(change.sum(axis=0)).max(), np.abs(change.sum(axis=1)).sum())
    return float(max(outside, kept, -distribution.weights.min()))
