"""The highest mean of a loss over a `moments` set at fixed decisions, and whether a distribution is in it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats, Matrix, dense
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, FAINT, GAP, TINY
from drodsl.data.distribution import Distribution
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.expressions import Measure
from drodsl.ir.rewrite import means_and_spreads
from drodsl.ir.sets import Membership, Region
from drodsl.program.standard import DIGITS, EQUATION_NOISE, ROW_NOISE, Standard
from drodsl.verify.branches import Branching, Differentiator
from drodsl.verify.case import Case
from drodsl.verify.moments_options import MomentOptions, Moments, deviations, moments_of
from drodsl.verify.moments_primal import conditions, located, supremum
from drodsl.verify.statistics import statistic
from drodsl.verify.supports import ConvexFace, Face, face_of

_FLAT = FAINT  # of the loss's size: a smaller slope towards an open side is a solver's round-off


@dataclass(frozen=True, eq=False)
class _MeanFace(Face):
    """A condition on the mean of its slack."""

    weights: Floats

    def slack(self, points: Matrix) -> Floats:
        return (super().slack(points) @ self.weights)[:, None]

    def leeway(self, points: Matrix, steps: Floats, share: float) -> Floats:
        """The leeway, by differences around the mean, since this slack may be curved."""
        middle, slack = self.weights @ dense(points), super().slack
        with np.errstate(all="ignore"):
            changes = np.nan_to_num(np.abs(slack(middle + np.diag(steps)) - slack(middle[None])), posinf=0)
        return np.asarray(changes.sum(axis=1) + GAP * np.abs(slack(points)) @ self.weights)[:, None]


@dataclass(frozen=True, eq=False)
class _ConvexAtMean(ConvexFace):
    """A convex condition on the mean of the points."""

    weights: Floats

    def excess(self, points: Matrix, steps: Floats, share: float = GAP) -> Floats:
        return super().excess((self.weights @ dense(points))[None], steps, share)


def upper_bound(case: Case, witness: Moments | None) -> float:
    moments = witness or moments_of(case.instance, case.risk)
    loss = Differentiator(case.at(Outcomes(moments.centre[None])))(case.loss)
    if loss.curves:
        return _of_squares(case, loss)
    values, slopes = _pieces(loss)
    if moments.is_plain and values.size <= 2:  # Scarf's bound
        variance = variances(case, slopes[:1] - slopes[-1:])[0]
        gap = np.ptp(values)  # the root less the gap is written as a quotient, in which nothing cancels
        return float(values.max() + variance / (2 * (np.sqrt(variance + gap**2) + gap) or 1))
    if moments.factor is not None:
        miss = np.abs(((slopes @ moments.factor) ** 2).sum(axis=1) - variances(case, slopes))
        noise = np.abs(slopes) @ (np.sqrt(ROW_NOISE) * moments.spread + DIGITS * np.abs(moments.centre))
        if (miss > noise**2).any():  # the factor is not that of the covariance
            return np.inf
    if moments.is_plain:  # only the directions in which the pieces differ count
        assert moments.factor is not None
        directions, sizes, _ = np.linalg.svd((slopes - slopes[0]) @ moments.factor, full_matrices=False)
        rank = max(int((sizes > CLEAR_OF_ROUND_OFF * sizes[0]).sum()), 1)
        return supremum(moments, Standard(np.eye(rank), (), 1 + rank), values, (directions * sizes)[:, :rank])
    standard = conditions(moments)
    slopes = slopes @ standard.factor
    if np.isfinite(bound := supremum(moments, standard, values, slopes)):
        return bound
    decisions = max((float(np.abs(value).max(initial=0)) for value in case.decisions.values()), default=0.0)
    is_flat = np.abs(slopes) <= _FLAT * np.maximum(
        np.abs(slopes).max(), decisions * standard.factor.max(axis=0)
    )
    return supremum(moments, standard, values, slopes * ~is_flat) if slopes[is_flat].any() else np.inf


def _pieces(loss: Branching) -> tuple[Floats, Floats]:
    rows = {(*value.tolist(), *slope[:, 0].tolist()) for value, slope in loss.pieces()}
    table = np.array(sorted(rows))  # `np.unique` is slow on long rows
    return table[:, 0], table[:, 1:]


def variances(case: Case, slopes: Floats) -> Floats:
    """The variance of each linear form, from the samples or from the matrix as given."""
    if (covariance := MomentOptions.of(case.risk).covariance) is None:
        return np.asarray((deviations(case.samples, slopes)[1] ** 2).sum(axis=0))
    assert not isinstance(covariance, str)
    matrix = np.atleast_2d(Evaluator()(statistic(case.instance, covariance))[..., 0])
    return np.asarray(np.maximum(((slopes @ matrix) * slopes).sum(axis=1), 0))


def with_spreads(case: Case, moments: Moments) -> float:
    """No member has another mean, or a larger variance in any direction."""
    rest, spreads = means_and_spreads(case.risk)
    at_mean = Differentiator(case.at(Outcomes(moments.centre[None])))
    mean, *errors = parts = [at_mean(node) for node in (rest, *(operand for _, operand in spreads))]
    total = float(mean.value[0])
    for (term, _), error in zip(spreads, errors, strict=True):
        square = float(variances(case, error.slope.T)[0])
        square += float(error.value[0]) ** 2 if term.measure is Measure.ROOT_MEAN_SQUARE else 0.0
        total += term.weight * (square if term.measure is Measure.VARIANCE else math.sqrt(square))
    return total if all(part.is_affine for part in parts) and moments.has_mean else math.inf


def _of_squares(case: Case, loss: Branching) -> float:
    """The mean of a square is the square of the mean plus the variance."""
    errors = [curve.rising or curve.falling for curve in loss.curves]
    values = np.array([error.value[0] for error in errors if error])
    slopes = np.array([error.slope[:, 0] for error in errors if error])
    weights = np.array([curve.weight[0] for curve in loss.curves])
    return float(_pieces(replace(loss, curves=[]))[0].max() + weights @ (values**2 + variances(case, slopes)))


def condition_of(member: Membership, width: int, weights: Floats | None = None) -> Face:
    """A bound as a face. With weights, the condition is on the mean over the points."""
    allowance = np.zeros(member.slack.dims[0])
    if weights is None:
        return face_of(member, allowance, width)
    return (_ConvexAtMean if member.region is Region.CONVEX else _MeanFace)(member, allowance, width, weights)


def support_faces(moments: Moments) -> list[Face]:
    return [condition_of(member, moments.centre.size) for member in moments.support]


def broken_at_mean(moments: Moments) -> Membership | None:
    """A condition that the point mass at the fixed mean breaks. The set is empty exactly if there is one."""
    for member in (*moments.support, *moments.bounds):
        noise = EQUATION_NOISE if member.region is Region.ZERO else ROW_NOISE
        step = noise * moments.spread + DIGITS * np.abs(moments.centre)
        if condition_of(member, step.size, np.ones(1)).excess(moments.centre[None], step).max() > 1:
            return member
    return None


def violation(case: Case, distribution: Distribution) -> float:
    moments, weights = moments_of(case.instance, case.risk), distribution.weights
    moments = moments if moments.has_mean else located(moments) or moments
    points = dense(distribution.outcomes(case.samples).random)
    spread = moments.spread if moments.factor is not None else conditions(moments).factor.diagonal()
    digits = DIGITS * np.abs(points).max(axis=0) / GAP
    unit = np.maximum(spread + digits, TINY)
    moves = (points - moments.centre) / unit
    faults = [abs(weights.sum() - 1), -weights.min()]
    if moments.has_mean:
        faults.append(np.abs(weights @ moves).max())
    if moments.factor is not None:
        # Both matrices lie in the span of these columns, which may be far fewer than the values.
        columns = np.c_[(moves * np.sqrt(np.abs(weights))[:, None]).T, moments.factor / unit[:, None]]
        own, allowed = np.split(np.linalg.qr(columns, mode="r"), [weights.size], axis=1)
        faults.append(np.linalg.eigvalsh(own @ own.T - allowed @ allowed.T)[-1])
    step = GAP * (spread + DIGITS * np.abs(moments.centre) / GAP)
    for face in support_faces(moments):
        noise = EQUATION_NOISE / GAP if face.member.region is Region.ZERO else 0
        faults.append(GAP * (face.excess(points, step) / (1 + noise * np.abs(moves).max(axis=1))).max())
    faults += [
        GAP * condition_of(bound, step.size, weights).excess(points, step).max() for bound in moments.bounds
    ]
    return float(np.max(faults))
