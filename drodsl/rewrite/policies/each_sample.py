"""The largest value of each entry over the samples that have weight, which takes a row for each."""

import math
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Dual, SetKind, sample_losses
from drodsl.ir import expressions as ex
from drodsl.ir.set_options import Options
from drodsl.ir.sets import Ambiguity, SetSignature
from drodsl.verify.case import Case

_SIGNATURE = SetSignature("samples", Options, moves_values=False, measures=frozenset({ex.Measure.POINT}))


def each_sample(span: Span) -> Ambiguity:
    return Ambiguity("the samples", __name__, {}, {}, span, _SIGNATURE)


def is_worst_row(node: ex.Expr) -> bool:
    return isinstance(node, ex.Risk) and node.ambiguity is not None and node.ambiguity.kind == __name__


def dualise(context: Context, risk: ex.Risk) -> Dual:
    above = context.place("each_sample").variables("worst_value", math.prod(risk.dims))
    for group, losses in sample_losses(context, risk).items():
        context.place("each_sample", group).constrain(above - losses)
    return Dual(above, lambda *_: None)


def upper_bound(case: Case, _: Any) -> Floats:
    return np.asarray(case.losses()[..., case.samples.weights > 0].max(axis=-1))


KIND = SetKind(_SIGNATURE, dualise, upper_bound, lambda *_: 0.0)
