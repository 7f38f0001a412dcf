"""A `conditional` set against a metric of the confusion matrix: the marginal linear program.

The metric is A[k, l] TP + C[k, l] with k predicted and l actual positives among n rows. The predictor's
marginals are P[i, k] and w[k]; g_i is the lead of the positive class's potential. The adversary's best
labels with l positives are the l largest of g_i / n - (P A)[i, l], so

-worst E[metric] = min of  v - mean g_i y_i + radius |W|_*  subject to
    0 <= P[i, k] <= w[k],   mean P[i, k] = w[k] k / n,   sum(w) = 1
    u[i, l] >= max(0, g_i - n (P A)[i, l] - t[l]),   v >= t[l] l / n + mean u[i, l] - (w C)[l]

The multipliers of the last two are the adversary's marginals. A count of 0 or n fixes every label, and
needs no column of P or u.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drodsl.ambiguity import conditional
from drodsl.ambiguity.conditional.moments import Potentials
from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import FAINT
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Adversary, Dual, Point, SetKind
from drodsl.data.distribution import Distribution
from drodsl.ir import expressions as ex
from drodsl.ir.metrics.strategies import Strategy
from drodsl.ir.set_options import MomentMatching
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.verify import conditional as moments
from drodsl.verify import metric as verify
from drodsl.verify.case import Case, criterion_of


def dualise(context: Context, risk: ex.Risk) -> Dual:
    scored, groups = criterion_of(risk), context.groups(risk.table, MomentMatching.of(risk).label)
    if (n := sum(group.rows.size for group in groups)) > limits.METRIC_PROGRAM_ROWS:
        message = (
            f"the exact program of a metric has {n:,} samples; the limit is {limits.METRIC_PROGRAM_ROWS}"
        )
        help = "name no solver and leave out `generic`, to train by mini-batches"
        raise error("limit", message, risk.span, help=help)
    potentials = Potentials(context, risk, 2)  # with no decisions, the worst case is that of the whole game
    tables, shared = scored.metric.tables(n), context.place("count_bound")
    inner = np.flatnonzero((tables.counts > 0) & (tables.counts < n))
    mass = _chances(shared, "count_chance", tables.counts.size)
    levels, value = shared.variables("count_level", n - 1), shared.variables("game", 1)
    context.place("count_total").constrain(mass.sum() - 1, Cone.ZERO)
    counted = -mass.take(inner) * (tables.counts[inner] / n)
    gains, lead_of_all = levels * (np.arange(1, n) / n), Affine.constant(0)
    lead_of_labels = Affine.constant(0)
    families = {}
    for group in groups:
        own = potentials.at(group)
        lead = own.take([scored.positive]) - own.take([1 - scored.positive])
        place = context.place("relabelling_bound", group)
        gain = place.nonnegative("relabelling_gain", n - 1)
        slack = gain + levels - lead
        if inner.size:
            chances = _chances(place, "chance", inner.size)
            context.place("chance_bound", group).constrain(mass.take(inner) - chances)
            counted += context.mean(chances, group)
            slack += chances.premultiplied(n * tables.slope[inner, 1:n].T)
        families[group] = place.constrain(slack)
        gains += context.mean(gain, group)
        lead_of_all += context.mean(lead, group)
        lead_of_labels += context.mean(lead, group) * (group.label == scored.positive)
    if inner.size:
        context.place("count_definition").constrain(counted, Cone.ZERO)
    by_count = Affine.stack([Affine.constant(0), gains, lead_of_all]) - mass.premultiplied(tables.level.T)
    of_counts = shared.constrain(value - by_count)
    value += potentials.penalty() - lead_of_labels

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        if not multipliers[of_counts].sum() > 0:
            return None
        joint = np.zeros((n, n + 1))
        for group, family in families.items():
            joint[group.rows, 1:n] = n * multipliers[family]
        strategy = Strategy.nearby(np.arange(n + 1), joint, multipliers[of_counts])
        vectors, chances = strategy.vectors()
        return Adversary(_drawn(np.where(vectors, scored.positive, 1 - scored.positive), chances))

    return potentials.dual(value, abs(risk.terms[0].weight), adversary)


def _chances(place: Place, name: str, size: int) -> Affine:
    return place.nonnegative(name, size)


def _drawn(labels: Ints, chances: Floats) -> Distribution:
    """The mixture of relabellings in which each row of `labels` relabels all the samples at once."""
    draws, sources = np.indices(labels.shape).reshape(2, -1)
    weights = chances[draws] / chances.sum() / labels.shape[1]
    return Distribution(weights, sources, labels=labels.ravel(), draws=draws)


def _without_slivers(_: Case, distribution: Distribution) -> Iterator[Distribution]:
    """An interior-point solver leaves a trace of every count."""
    labels, chances = distribution.relabellings()
    thresholds = FAINT * np.logspace(3, 0, 4)
    return (_drawn(labels[chances > least], chances[chances > least]) for least in thresholds)


KIND = SetKind(
    replace(conditional.KIND.signature, measures=frozenset({ex.Measure.MEAN})),
    dualise,
    verify.upper_bound,
    moments.violation,
    simpler=_without_slivers,
    conventions=conditional.KIND.conventions,
)
