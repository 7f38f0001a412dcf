"""The one outcome that stands for random values without samples."""

import math
from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.data.components import marginals_of
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import every_point_of
from drodsl.ir.sets import Support
from drodsl.ir.tables import NO_TABLE
from drodsl.rewrite.policies.outcomes import at_worst
from drodsl.solve.risk_values import InfiniteWorstCaseError, RiskValues
from drodsl.verify.moments_options import MomentOptions, moments_of
from drodsl.verify.robust import geometry_of

AT_MEAN, AT_CENTRE, AT_ZERO = "at the mean", "at the centre", "at zero"


def nominal_outcome(instance: Instance, risks: Sequence[ex.Risk]) -> tuple[str, Floats]:
    """Its name and its values. The sets of those measures must agree on it."""
    by_set = {risk.ambiguity.name: risk for risk in risks if risk.ambiguity}
    names, points = zip(*(_of_set(instance, risk) for risk in by_set.values()), strict=True)
    low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    if (high - low > GAP * np.maximum(np.abs(low), np.abs(high))).any():
        raise error("compare", "the sets do not agree on a nominal outcome")
    return names[0] if len(set(names)) == 1 else "at the nominal outcome", np.nan_to_num(low)


def _of_set(instance: Instance, risk: ex.Risk) -> tuple[str, Floats]:
    """The name and values of a set's nominal outcome, with nan for each of which the set says nothing."""
    assert risk.ambiguity is not None
    if risk.ambiguity.signature.needs_marginals:
        point = np.full(len(instance.model.unsampled), np.nan)
        means = marginals_of(instance, NO_TABLE).means
        for each in instance.model.marginals.values():
            own = each.start + np.arange(len(each.marginals.names))
            point[own] = means[own]
        return AT_MEAN, point
    if MomentOptions.find(risk.ambiguity) and (moments := moments_of(instance, risk)).has_mean:
        return AT_MEAN, moments.centre
    if (support := risk.ambiguity.support) is None:
        raise error("compare", f"`{risk.ambiguity.name}` has no samples, no fixed mean and no support")
    return _of_support(instance, support)


def _of_support(instance: Instance, support: Support) -> tuple[str, Floats]:
    """The midpoint of each value's range, or else zero, provided that the support holds it."""
    leaves = (node for node in nodes(each.slack for each in support.members) if isinstance(node, ex.Random))
    zero = np.full(len(instance.model.unsampled), np.nan)
    centre, values = zero.copy(), RiskValues(instance)
    for leaf in {leaf.name: leaf for leaf in leaves}.values():
        own, both = leaf.start + np.arange(math.prod(leaf.dims)), build.stack([leaf, build.times(-1, leaf)])
        zero[own] = 0
        try:
            ends = values.folded(at_worst(both, NO_TABLE, every_point_of(support)))
        except InfiniteWorstCaseError:
            centre[own] = np.inf
            continue
        assert isinstance(ends, ex.Constant)
        high, negated_low = np.reshape(np.asarray(ends.value), (2, -1))
        middle = (high - negated_low) / 2
        centre[own] = np.where(np.abs(middle) <= GAP * (high + negated_low), 0, middle)
    geometry = geometry_of(instance, support)
    for name, point in ((AT_CENTRE, centre), (AT_ZERO, zero)):
        if not np.isinf(point).any() and geometry.outside(np.nan_to_num(point)[None]) <= 1:
            return name, point
    raise error(
        "compare", f"`{support.name}` has no samples, and holds neither a centre of its ranges nor zero"
    )
