"""Every part of the samples that holds at least `share` of their weight: q <= p / share.

sup E[loss] = min over eta of eta + mean max(0, loss_i - eta) / share
"""

from drodsl.ambiguity import reweighting
from drodsl.base.arrays import Floats
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Dual, options_of, single_member
from drodsl.ir.expressions import Risk
from drodsl.ir.sets import Option, OptionKind
from drodsl.verify.case import Case, tail_mean


def dualise(context: Context, risk: Risk) -> Dual:
    share = options_of(risk)["share"]
    if share == 1:
        return single_member(context, risk)
    weighing = reweighting.Reweighting(context, risk)
    if share <= weighing.least_weight:
        return weighing.largest_loss(overshoot)
    level = weighing.shared("level")
    return weighing.dual(level + weighing.mean_excess(level) * (1 / share), overshoot)


def upper_bound(case: Case, losses: Floats, weights: Floats) -> float:
    return tail_mean(losses, weights, case.options["share"])


def overshoot(case: Case, q: Floats, p: Floats) -> float:
    return float((q[p > 0] / p[p > 0]).max() * case.options["share"] - 1)


def _share_fault(share: float) -> tuple[str, str] | None:
    if 0 < share <= 1:
        return None
    advice = (
        f"for {share:g}%, write {share / 100:g}"
        if 1 < share <= 100
        else "0.2 guards against the worst fifth of the samples"
    )
    return f"`share` must be above 0 and at most 1, but it is {share:g}", advice


_SHARE = Option("share", OptionKind.NUMBER, required=True, fault=_share_fault)
KIND = reweighting.kind(
    "subpopulation",
    _SHARE,
    dualise,
    upper_bound,
    overshoot,
    condition="no new weight exceeds the old one divided by {share}",
)
