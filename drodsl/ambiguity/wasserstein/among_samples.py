"""Transport among the samples alone. No value moves, so the loss may be any convex function.

minimise budget lambda + mean s_i, with loss_j - lambda cost_ij <= s_i for each pair that mass can go between
"""

from collections.abc import Sequence

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import FAINT
from drodsl.compile.context import Context
from drodsl.compile.radius_price import RadiusPrice
from drodsl.compile.set_kind import Adversary, Dual, Point, shared_losses, single_member
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.ir.expressions import Risk
from drodsl.verify.among_samples import transport_costs
from drodsl.verify.case import Case


def dualise(context: Context, risk: Risk) -> Dual:
    case = Case(context.instance, risk, {})
    if case.ball.radius == 0:
        return single_member(context, risk)
    samples, rows = case.samples, np.flatnonzero(case.samples.weights)
    _require_few(risk, rows.size)
    table, budget = transport_costs(case, rows)
    starts, ends = np.nonzero(np.isfinite(table))
    costs, weights = table[starts, ends], samples.weights[rows]
    price, losses = RadiusPrice(context, risk), shared_losses(context, risk)
    worst = context.builder.variables("sample_loss", rows.size)
    slack = worst.take(starts) - losses.take(rows[ends]) + price.variable * costs
    family = context.builder.constrain("transport_bound", slack)

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        masses, stays = np.maximum(multipliers[family], 0), starts == ends
        if not masses.sum() > 0:
            return None
        masses = np.where(masses > FAINT * masses.sum() * weights[starts], masses, 0)
        masses[stays] += np.bincount(starts, masses) == 0
        masses *= (weights / np.bincount(starts, masses))[starts]
        if case.ball.price is None and (spent := masses @ costs) > budget:  # by the solver's tolerance
            masses *= budget / spent
            masses[stays] += weights * (1 - budget / spent)
        sources, targets = rows[starts[masses > 0]], rows[ends[masses > 0]]
        start, end = outcomes_of(samples, sources), outcomes_of(samples, targets)
        moves = dense(end.random) - dense(start.random)
        return Adversary(Distribution(masses[masses > 0], sources, moves, end.labels, targets=targets))

    value = price.cost + (worst * weights).sum()
    return Dual(value, adversary, lambda point: float(point(price.variable)[0]), price.derivative)


def _require_few(risk: Risk, count: int) -> None:
    assert risk.ambiguity is not None
    if count > limits.TRANSPORT_SAMPLES:
        raise error(
            "limit",
            f"`{risk.ambiguity.name}` covers {count:,} samples, and the limit for `support = samples` is "
            f"{limits.TRANSPORT_SAMPLES:,}",
            risk.ambiguity.option_spans["support"],
            "each pair of them is a row of the program",
            "use fewer samples, a declared support, or a set that shifts weight, such as `chi2`",
        )
