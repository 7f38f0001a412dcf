"""The largest value of each entry over the samples that have weight, or over a box around each of them.

Over a box from l to u, the largest value of a . x + b is max(a, 0) . u - max(-a, 0) . l + b.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import Span
from drodsl.compile.context import Context
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Dual, SetKind
from drodsl.data.distribution import outcomes_of
from drodsl.ir import expressions as ex
from drodsl.ir.set_options import Options
from drodsl.ir.sets import Ambiguity, SetSignature
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.verify.case import Case

_SIGNATURE = SetSignature("samples", Options, moves_values=False, measures=frozenset({ex.Measure.POINT}))


@dataclass(frozen=True, eq=False)
class Boxes:
    """How far each random value can move. Each has a row for each sample."""

    below: Floats
    above: Floats


def each_sample(span: Span, boxes: Boxes | None = None) -> Ambiguity:
    return Ambiguity("the samples", __name__, {}, {}, span, _SIGNATURE, boxes)


def is_worst_row(node: ex.Expr) -> bool:
    return isinstance(node, ex.Risk) and node.ambiguity is not None and node.ambiguity.kind == __name__


def dualise(context: Context, risk: ex.Risk) -> Dual:
    assert risk.ambiguity is not None
    (operand,), boxes = risk.args, risk.ambiguity.restriction
    worst = context.place("each_sample").variables("worst_value", math.prod(risk.dims))
    for group in context.groups(risk.table, operand):
        values = (scope := Scope(context, group)).lower(operand)
        values = _at_worst_corner(scope, values, boxes) if boxes else values
        context.place("each_sample", group).constrain(worst - values)
    return Dual(worst, lambda *_: None)


def _at_worst_corner(scope: Scope, values: Affine, boxes: Boxes) -> Affine:
    """The slopes, and the values at a centre, are variables, so that each sample's rows have few terms."""
    context, group = scope.context, scope.group
    assert group is not None
    random, fixed = group.split(values.feature)
    terms = replace(values, feature=fixed).where(random > 0)
    if not terms.row.size:
        return values
    pairs, positions = np.unique(terms.row * group.width + random[random > 0] - 1, return_inverse=True)
    slopes, (entries, columns) = replace(terms, size=pairs.size, row=positions), divmod(pairs, group.width)
    place = context.place("slope_balance", group if context.varies(slopes) else None, Role.PRICE)
    rising, falling = (place.nonnegative(name, pairs.size) for name in ("rising_slope", "falling_slope"))
    place.constrain(rising - falling - slopes, Cone.ZERO)
    centre = np.median(points := dense(group.random), axis=0)
    level = values.where(random == 0) + (slopes * centre[columns]).scatter(entries, values.size)
    if not context.varies(level):
        at_centre = context.place("centre_definition").variables("at_centre", values.size)
        context.place("centre_definition").constrain(level - at_centre, Cone.ZERO)
        level = at_centre
    high, low = (
        group.fixed((points - centre + side[group.rows]).T).take(columns)
        for side in (boxes.above, -boxes.below)
    )
    rises = (scope.product(high, rising) - scope.product(low, falling)).scatter(entries, values.size)
    return Affine.total([level, rises])


def upper_bound(case: Case, _: Any) -> Floats:
    """Moves one value at a time to each side of the boxes, since the rises of an affine entry add up."""
    assert case.risk.ambiguity is not None
    here, boxes, outcomes = case.losses(), case.risk.ambiguity.restriction, outcomes_of(case.samples)
    worst = here.copy()
    for column in range(boxes.above.shape[1]) if boxes else ():
        ends = []
        for step in (-boxes.below[:, column], boxes.above[:, column]):
            moved = np.array(dense(outcomes.random))
            moved[:, column] += step
            ends.append(case.at(replace(outcomes, random=moved))(case.loss))
        worst += np.maximum(*ends) - here
    return np.asarray(worst[..., case.samples.weights > 0].max(axis=-1))


KIND = SetKind(_SIGNATURE, dualise, upper_bound, lambda *_: 0.0)
