"""A set cut down to a few points for each sample, with a copy of the second stage at each point.

    minimise budget price + mean s_i, with loss(point_ik) - price transport_cost_ik <= s_i

This is the set's own worst case if the points are its corners, and a lower bound for any points in reach.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import GAP, SOLVER_NOISE
from drodsl.compile.context import Context
from drodsl.compile.norms import length
from drodsl.compile.radius_price import RadiusPrice
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Adversary, Dual, Point, SetKind
from drodsl.compile.set_registry import kind_of
from drodsl.data.distribution import Distribution
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import BARE_SUPPORT, TransportBall
from drodsl.program.affine import Affine
from drodsl.verify.case import Case
from drodsl.verify.finite_supports import FiniteSupport, upper_bound

_FAINT = SOLVER_NOISE / 10  # of a sample's mass: less is a solver's noise
_ESCAPING = GAP  # of a sample's mass, sent along the ray in place of ever less


def restricted(risk: ex.Risk, finite: FiniteSupport) -> ex.Risk:
    assert risk.ambiguity is not None
    return replace(risk, ambiguity=replace(risk.ambiguity, kind=__name__, restriction=finite))


def is_restricted(risk: ex.Risk) -> bool:
    return risk.ambiguity is not None and risk.ambiguity.kind == __name__


def in_ball(risk: ex.Risk, samples: Samples, points: Floats) -> FiniteSupport:
    """A Wasserstein ball cut down to the points. Below order inf, a sample's first point must be itself."""
    options = TransportBall.of(risk)
    if options.order == math.inf:
        return FiniteSupport(points)
    moves = (points - dense(samples.random)[:, None]).reshape(-1, points.shape[2])
    distances = length(options.norm, moves).reshape(points.shape[:2])
    if options.order == 1:
        return FiniteSupport(points, transport_costs=distances, budget=options.radius)
    return FiniteSupport(points, transport_costs=(distances / options.radius) ** 2, budget=1.0)


class _At(Scope):
    """A scope with the random values at these points, one for each sample."""

    def __init__(self, context: Context, group: SampleGroup, points: Floats) -> None:
        super().__init__(context, group)
        self._points = points

    def _lower(self, node: ex.Expr) -> Affine:
        if self.group is not None and node.uses & ex.Uses.SAMPLE and self._is_data(node):
            return self.group.fixed(self.group.evaluated(node, self.label, self._points))
        return super()._lower(node)

    def _is_data(self, node: ex.Expr) -> bool:
        return not node.uses & (ex.Uses.DECISION | ex.Uses.RISK)


def dualise(context: Context, risk: ex.Risk) -> Dual:
    assert risk.ambiguity is not None
    loss, samples = integrand(risk), context.instance.samples(risk.table)
    finite: FiniteSupport = risk.ambiguity.restriction
    price = None
    if finite.transport_costs is not None:
        price = RadiusPrice(context, risk, finite.least_price)
    parts, families = [price.cost if price else Affine.constant(0)], []
    for group in context.groups(risk.table, loss) if finite.has_samples else [context.origin(risk.table)]:
        points = finite.points[group.rows].transpose(1, 0, 2)
        values = Affine.stack([_At(context, group, each).lower(loss) for each in points])
        if price and finite.transport_costs is not None:
            transport_costs = group.fixed(finite.transport_costs[group.rows].T)
            values -= Scope(context, group).product(
                transport_costs, price.variable.take(np.zeros(transport_costs.size))
            )
        place = context.place("point_bound", group if finite.has_samples else None)
        worst = place.variables("sample_loss", 1)
        families.append((group.rows, place.constrain(worst - values)))
        parts.append(context.mean(worst, group) if finite.has_samples else worst)

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        masses = np.zeros(finite.points.shape[:2])
        for rows, family in families:
            masses[rows] = np.maximum(multipliers[family], 0)
            if not masses[rows].any(axis=1).all():
                return None
        return Adversary(_distribution(finite, samples, masses))

    return Dual(Affine.total(parts), adversary, radius_price=price.derivative if price else lambda _: None)


def _distribution(finite: FiniteSupport, samples: Samples, masses: Floats) -> Distribution:
    if not finite.has_samples:
        return Distribution(np.ones(1), None, finite.points[0, [np.argmax(masses)]])
    masses = np.where(masses > _FAINT * masses.sum(axis=1, keepdims=True), masses, 0)
    totals = masses.sum(axis=1)
    masses *= np.divide(samples.weights, totals, out=np.zeros(totals.size), where=totals > 0)[:, None]
    spent = 0.0 if finite.transport_costs is None else float((masses * finite.transport_costs).sum())
    if spent > finite.budget:  # by the solver's tolerance
        masses *= finite.budget / spent
        masses[:, 0] += samples.weights * (1 - finite.budget / spent)
    sources, chosen = np.nonzero(masses)
    weights, moves = masses[sources, chosen], finite.points[sources, chosen] - dense(samples.random)[sources]
    if finite.ray is None or spent >= (1 - _FAINT) * finite.budget:
        return Distribution(weights, sources, moves)
    giver = np.argmax(weights)
    escaping = _ESCAPING * weights[giver]
    weights[giver] -= escaping
    far = moves[giver] + finite.ray * (finite.budget - spent) / escaping
    return Distribution(
        np.append(weights, escaping),
        np.append(sources, sources[giver]),
        np.vstack([moves, far]),
        is_limit=True,
    )


def _violation(case: Case, distribution: Distribution) -> float:
    """A rewrite changes how a set's worst case is found. Its members are those of the declared set."""
    assert case.risk.ambiguity is not None
    return kind_of(case.risk.ambiguity.signature.name).violation(case, distribution)


KIND = SetKind(BARE_SUPPORT, dualise, upper_bound, _violation)
