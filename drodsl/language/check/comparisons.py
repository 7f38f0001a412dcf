"""Chains of comparisons, and their infinite bounds."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drodsl.base.diagnostics import error
from drodsl.ir import shapes
from drodsl.ir.expressions import Constant, Expr
from drodsl.ir.index_sets import Axes, product
from drodsl.language.check.matching import is_set
from drodsl.language.check.nodes import Nodes, is_finite
from drodsl.language.syntax import tree


class Relation(NamedTuple):
    small: Expr
    large: Expr
    sign: str  # as written


def relations(chain: tree.Comparison, sides: list[Expr]) -> Iterator[Relation]:
    for word, (left, right) in zip(chain.operators, pairwise(sides), strict=True):
        if word.text == "!=":
            raise error(
                "type", "`!=` can appear only in a condition", word.span, help="use `<=`, `>=` or `==`"
            )
        if word.text in "<>":
            help = f"write `{word.text}=`, with a margin if the bound must not be reached"
            raise error(
                "type", f"the strict `{word.text}` can appear only inside `Prob`", word.span, help=help
            )
        yield Relation(right, left, word.text) if word.text == ">=" else Relation(left, right, word.text)


def difference(n: Nodes, left: Expr, right: Expr, infinite: int, axes: Axes = ()) -> Expr | None:
    """left - right, without the entries that an infinite bound leaves free.

    `infinite` is the sign of the infinite differences that are harmless, or 0 if none is.
    The result has those `axes`, or one set of the entries that are kept.
    """
    if 0 in (shape := n.common_shape((left, right))):
        return None
    bounds = [
        (sign * infinite, side.value)
        for sign, side in ((1, left), (-1, right))
        if isinstance(side, Constant) and side.value is not None and not is_finite(side)
    ]
    if not bounds:
        return n.labelled(n.subtract(left, right), axes)
    n.ledger.paired(left, right)
    is_free = np.zeros((), dtype=bool)
    n.spend(n.require_room(shape))
    for sign, value in bounds:
        is_free = is_free | np.isinf(value) & (np.sign(value) == sign)
    if any((np.isinf(value) & ~is_free).any() for _, value in bounds):
        help = "only an upper bound can be `inf`, and only a lower bound `-inf`"
        raise n.error("value", "no number meets this infinite bound", help)
    if is_free.all():
        return None
    if shapes.size(shape) is None:
        return n.subtract(
            *(n.unknown(side.shape) if isinstance(side, Constant) else side for side in (left, right))
        )
    lengths = [int(length) for length in shape]
    kept = np.flatnonzero(~np.broadcast_to(is_free, lengths))
    gaps = n.subtract(n.take(n.broadcast(left, shape), kept), n.take(n.broadcast(right, shape), kept))
    whole = product(axes, lengths) if any(map(is_set, axes)) else None
    return n.labelled(gaps, (whole and whole.subset(whole.name, kept),))
