"""Any relabelling of the samples that keeps the class frequencies, and nearly keeps the classes' moments.

The adversary gives sample i the class c with probability q_ic, subject to mean (q_i - e_yi) = 0 and
|mean (q_i - e_yi) x_i'| <= radius. With the multipliers b and W, and the potentials f_i = W x_i + b,

sup E[loss] = min over W and b of radius |W|_* + mean (max_c (loss_ic + f_ic) - f_iyi)

A predictor's loss is linear in its chances, so they join the minimum: see `game`.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from drodsl.ambiguity.conditional import game
from drodsl.ambiguity.conditional.moments import Potentials, Relabelling, hides_features
from drodsl.base import limits
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import SOLVER_NOISE
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import EVERYTHING, Adversary, Dual, Form, Point, SetKind, Variant
from drodsl.data.distribution import Distribution
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.criteria import Costs
from drodsl.ir.prediction import coefficients_shape
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import MomentMatching
from drodsl.ir.sets import SetSignature
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify import conditional as verify
from drodsl.verify.case import Case


def dualise(context: Context, risk: ex.Risk) -> Dual:
    options, samples, verdict = MomentMatching.of(risk), context.instance.samples(risk.table), risk.args[0]
    classes = len(samples.facts.classes)
    width = int(coefficients_shape(classes, options.match)[1])
    if (terms := classes**2 * (width + classes)) > limits.RELABELLING_TERMS:
        message = f"this set's rows have {terms:,} terms; the limit is {limits.RELABELLING_TERMS:,}"
        raise error("limit", message, risk.span, help="merge classes, or match fewer features")
    groups, potentials = context.groups(risk.table, options.label), Potentials(context, risk, classes)
    if isinstance(verdict, ex.Verdict) and ex.Uses.DECISION in verdict.uses:
        assert isinstance(verdict.criterion, Costs)
        factor = abs(risk.terms[0].weight)
        if not context.mode.generic and hides_features(context, groups, options):
            return _blind(context, potentials.coefficients, verdict.criterion, samples, factor)
        bound = game.formulation(context, verdict.criterion, samples.count, classes * width)
    else:
        factor, bound = 1.0, partial(_any_loss, context, integrand(risk))
    value, relabellings = potentials.penalty(), {}
    for group in groups:
        own = potentials.at(group)
        above, relabellings[group] = bound(group, own - own.take([group.label]))
        value += context.mean(above, group)

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        shares = np.zeros((samples.count, classes))
        for group, parts in relabellings.items():
            shares[group.rows] = sum(np.maximum(multipliers[family], 0) @ to for family, to in parts)
        if not (shares.sum(axis=1) > 0)[samples.weights > 0].all():
            return None
        return Adversary(_relabelled(samples.weights, shares, 0.0))

    return potentials.dual(value, factor, adversary)


def _blind(context: Context, coefficients: Affine, costs: Costs, samples: Samples, factor: float) -> Dual:
    """Against labels that are independent of the features, no prediction beats the best constant one.

    The potentials -L[a, :] of that prediction a make it an equilibrium, and lose no more to any relabelling.
    """
    assert samples.label is not None
    context.reductions["constant prediction"] = "the set can make the labels independent of the features"
    classes = costs.matrix.shape[1]
    frequencies = np.bincount(samples.label.codes, samples.weights, classes)
    best = costs.matrix[(costs.matrix @ frequencies).argmin()]
    fixed = np.zeros((classes, coefficients.size // classes))
    fixed[:, -1] = best.mean() - best
    context.builder.constrain("potentials_fixed", coefficients - fixed, Cone.ZERO)
    shares = np.tile(frequencies, (samples.count, 1)).astype(float)
    return Dual(
        Affine.constant(factor * best @ frequencies),
        lambda *_: Adversary(_relabelled(samples.weights, shares, 0.0)),
        witness=lambda _: factor * fixed,
        radius_price=lambda _: 0.0,
    )


def _any_loss(
    context: Context, loss: ex.Expr, group: SampleGroup, leads: Affine
) -> tuple[Affine, Relabelling]:
    losses = Affine.stack([Scope(context, group, label).lower(loss) for label in range(leads.size)])
    place = context.place("relabelled_loss_bound", group)
    above = place.variables("relabelled_loss", 1)
    return above, [(place.constrain(above - losses - leads), np.eye(leads.size))]


def _relabelled(weights: Floats, shares: Floats, least: float) -> Distribution:
    """Each sample's weight, divided in proportion to those of its shares that exceed `least` of them all."""
    kept = np.where((weights[:, None] > 0) & (shares > least * shares.sum(axis=1, keepdims=True)), shares, 0)
    rows, labels = np.nonzero(kept)
    return Distribution(weights[rows] * kept[rows, labels] / kept.sum(axis=1)[rows], rows, labels=labels)


def _without_slivers(case: Case, distribution: Distribution) -> Iterator[Distribution]:
    """An interior-point solver leaves a trace of every class on every sample."""
    shares = verify.masses(case, distribution)
    return (_relabelled(case.samples.weights, shares, least) for least in SOLVER_NOISE * np.logspace(3, 0, 4))


KIND = SetKind(
    SetSignature("conditional", MomentMatching, moves_values=False),
    dualise,
    verify.upper_bound,
    verify.violation,
    simpler=_without_slivers,
    variants=(Variant("`conditional`", EVERYTHING & ~Form.EVENT),),
    conventions=lambda *_: [
        "only the labels change. Each class keeps its share, and the means of its indicator times the "
        "matched features change by a matrix whose norm is at most {radius}."
    ],
)
