"""Every mixture of the groups' own distributions, so the worst is the group with the largest mean loss."""

from dataclasses import dataclass

import numpy as np

from drodsl.ambiguity import reweighting
from drodsl.base.arrays import Floats, Ints
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import Dual, counted
from drodsl.ir.expressions import Risk
from drodsl.ir.set_options import Options, option
from drodsl.ir.sets import OptionKind
from drodsl.program.affine import Affine
from drodsl.verify.case import Case


@dataclass(frozen=True)
class Groups(Options):
    by: str = option(OptionKind.COLUMN)


def dualise(context: Context, risk: Risk) -> Dual:
    samples = context.instance.samples(risk.table)
    codes = samples.categories[Groups.of(risk).by].codes
    if risk in context.chance_levels:
        return counted(context, risk, context.chance_levels[risk].limit, codes)
    weighing, sizes = reweighting.Reweighting(context, risk, codes), np.bincount(codes, samples.weights)
    top = weighing.shared("worst_group_loss")
    by_group: dict[int, list[SampleGroup]] = {}
    for group in weighing.losses:
        by_group.setdefault(int(codes[group.rows[0]]), []).append(group)
    for code, members in by_group.items():
        total = Affine.total([context.mean(weighing.losses[group], group) for group in members])
        family = context.builder.constrain("group_bound", top - total * (1 / sizes[code]))
        for group in members:
            weighing.weigh(group, family, group.weights / sizes[code])
    return weighing.dual(top, overshoot)


def _codes(case: Case) -> Ints:
    return case.samples.categories[Groups.of(case.risk).by].codes[case.samples.weights > 0]


def upper_bound(case: Case, losses: Floats, weights: Floats) -> float:
    sizes, totals = np.bincount(_codes(case), weights), np.bincount(_codes(case), weights * losses)
    return float((totals[sizes > 0] / sizes[sizes > 0]).max())


def overshoot(case: Case, q: Floats, p: Floats) -> float:
    """Within a group, q must be a multiple of p."""
    codes, q, p = _codes(case), q[p > 0], p[p > 0]
    return float(np.abs(q - p * np.bincount(codes, q)[codes] / np.bincount(codes, p)[codes]).sum())


KIND = reweighting.kind(
    "groups",
    Groups,
    dualise,
    upper_bound,
    overshoot,
    treats_samples_alike=False,
    condition="within each group they keep their proportions",
)
