"""Mixtures (1 - share) p + share q, where q is any distribution on the samples.

sup E[loss] = (1 - share) mean loss_i + share max_i loss_i
"""

from dataclasses import dataclass

from drodsl.api.plugins import Case, Context, Dual, Floats, OptionKind, Options, Risk, option, reweighting


def _fault(share: float) -> tuple[str, str] | None:
    return (
        None if 0 < share < 1 else ("`share` must lie between 0 and 1", "0.1 distrusts a tenth of the data")
    )


@dataclass(frozen=True)
class Contamination(Options):
    share: float = option(OptionKind.NUMBER, fault=_fault)


def dualise(context: Context, risk: Risk) -> Dual:
    share, weighing = Contamination.of(risk).share, reweighting.Reweighting(context, risk)
    value = share * weighing.top()
    for group in weighing.losses:
        level = context.place("level", group).variables("level", 1)
        weighing.cap("level_bound", group, level)
        value += (1 - share) * context.mean(level, group)
    return weighing.dual(value, overshoot)


def upper_bound(case: Case, losses: Floats, weights: Floats) -> float:
    share = Contamination.of(case.risk).share
    return float((1 - share) * weights @ losses + share * losses.max())


def overshoot(case: Case, q: Floats, p: Floats) -> float:
    return float(((1 - Contamination.of(case.risk).share) * p - q).max())


KIND = reweighting.kind("contamination", Contamination, dualise, upper_bound, overshoot)
