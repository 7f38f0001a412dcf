"""A Wasserstein ball with bounds on expectations, at fixed decisions.

Where the mean of a slack is in a cone, g . slack has a mean of at least 0 for each g in the dual cone. So
adding it to the loss, which tilts the loss, and then dropping the bound can only raise the supremum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import FEASIBILITY, GAP
from drodsl.data.distribution import Distribution
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import norm_epigraph
from drodsl.ir.curvature import is_affine
from drodsl.ir.rewrite import highest_mean, integrand
from drodsl.ir.set_options import AmongSamples, Wasserstein
from drodsl.ir.sets import Membership, Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.verify.case import Case
from drodsl.verify.groups import Witness, groups_of
from drodsl.verify.moments import condition_of
from drodsl.verify.moments_options import Moments, deviations
from drodsl.verify.moments_primal import conditions, highest, members
from drodsl.verify.statistics import statistic
from drodsl.verify.supports import sample_steps


@dataclass(frozen=True)
class Tilt:
    """A witness."""

    multipliers: Sequence[Floats]  # for each bound that tilts the loss
    of_the_ball: Any


def bounds_of(instance: Instance, risk: ex.Risk) -> list[Membership]:
    return [replace(each, slack=statistic(instance, each.slack)) for each in Wasserstein.of(risk).bounds]


def tilted(instance: Instance, risk: ex.Risk) -> tuple[ex.Risk, dict[str, Membership]]:
    """The risk of the tilted loss, and the bound for each decision that stands for a g.

    Where values move, a curved slack would leave the loss not convex in them. The set keeps such a bound.
    """
    assert risk.ambiguity is not None
    parts, tilting, kept = [integrand(risk)], dict[str, Membership](), []
    for bound in bounds_of(instance, risk):
        if bound.region is not Region.CONVEX and (
            is_affine(bound.slack) or AmongSamples.find(risk.ambiguity)
        ):
            tilting[name := f"the multipliers of bound {len(tilting)}"] = bound
            parts.append(
                build.dot(ex.Decision(shape=bound.slack.shape, span=bound.span, name=name), bound.slack)
            )
        else:
            kept.append(bound)
    rest = replace(risk.ambiguity, options={**risk.ambiguity.options, "bounds": tuple(kept)})
    return replace(highest_mean(risk, build.plus(parts, risk.span)), ambiguity=rest), tilting


def tilted_case(case: Case, multipliers: Sequence[Floats]) -> Case:
    risk, tilting = tilted(case.instance, case.risk)
    decisions = dict(case.decisions)
    for (name, bound), g in zip(tilting.items(), multipliers, strict=True):
        decisions[name] = condition_of(bound, case.samples.random.shape[1]).admissible(g[:, None])[:, 0]
    return Case(case.instance, risk, decisions)


def violation(case: Case, distribution: Distribution) -> float:
    """The distribution's violation of the bounds alone."""
    points, steps = dense(distribution.outcomes(case.samples).random), sample_steps(case.samples.random)
    faces = (
        condition_of(bound, steps.size, distribution.weights) for bound in bounds_of(case.instance, case.risk)
    )
    return max((GAP * float(face.excess(points, steps).max()) for face in faces), default=0.0)


def around(samples: Samples, support: Sequence[Membership], bounds: Sequence[Membership]) -> Moments:
    """Every distribution that meets these, in the samples' units."""
    centre, moves = deviations(samples)
    return Moments(centre, False, None, np.linalg.norm(moves, axis=0), tuple(support), tuple(bounds))


def with_curved_bounds(case: Case) -> float:
    """Solves the adversary's own problem. It needs one atom for each sample, label and piece of the loss."""
    options, samples = case.ball, case.samples
    moments = around(samples, options.support.members if options.support else (), options.bounds)
    standard, (sources, flips, values, slopes) = conditions(moments), _atoms(case)
    builder, masses, firsts = members(moments, standard, sources.size)
    held = np.flatnonzero(samples.weights)[1:]  # the masses add up to 1 already
    marginal = masses.scatter(sources, samples.count) - samples.weights
    builder.constrain("marginal", marginal.take(held), Cone.ZERO)

    # Each atom's mass times its move, by coordinate and then by atom.
    width, atoms = moments.centre.size, np.arange(sources.size)
    moves = firsts.take(np.arange(firsts.size).reshape(-1, width).T) * standard.factor.diagonal().repeat(
        atoms.size
    )
    moves += masses.take(np.tile(atoms, width)) * (moments.centre - dense(samples.random[sources])).T
    unit = float((np.abs(slopes) * standard.factor.diagonal()[:, None]).max() + np.ptp(values)) or 1.0
    gain = (masses * (values - values.max())).sum() + (moves * slopes).sum()

    factor = np.ones(width) if options.norm.factor is None else options.norm.factor
    matrix = np.diag(factor) if factor.ndim == 1 else factor
    stride = float(np.abs(matrix @ standard.factor).max())
    rows, columns = np.nonzero(matrix)
    image = moves.take(columns[:, None] * atoms.size + atoms) * (matrix[rows, columns] / stride).repeat(
        atoms.size
    )
    image = image.scatter((rows[:, None] * atoms.size + atoms).ravel(), len(matrix) * atoms.size)
    place = Place(builder, None, "transport")
    lengths = place.variables("length", atoms.size)
    norm_epigraph(place, lengths, image, options.norm.order)
    lengths += masses * (flips / stride)
    if options.price is not None:
        gain -= lengths.sum() * (stride * case.price * (1 + FEASIBILITY))
    elif options.order == 1:
        place.constrain(options.radius / stride - lengths.sum())
    elif options.order == math.inf:
        place.constrain(masses * (options.radius / stride) - lengths)
    else:
        squares = place.variables("square", atoms.size)
        place.constrain(
            Affine.interleave([squares, masses, lengths * (stride / options.radius)]), Cone.ROTATED, 3
        )
        place.constrain(1 - squares.sum())
    return float(values.max()) + unit * highest(builder, gain * (1 / unit))[0]


def _atoms(case: Case) -> list[Any]:
    """Each atom's sample, the cost of its label, and its piece's value and slope at the sample."""
    found, width = [], case.samples.random.shape[1]
    for group in groups_of(case, Witness(), [], slopes_only=False):
        rows = group.rows
        for cost, loss in group.losses():
            found += [
                (
                    rows,
                    np.full(rows.size, cost),
                    value + np.zeros(rows.size),
                    slope + np.zeros((width, rows.size)),
                )
                for value, slope in loss.pieces()
            ]
    return [np.concatenate(each, axis=-1) for each in zip(*found, strict=True)]
