"""The directions in which moving a random value can raise a loss, read from the signs of its terms.

A maximum rises with its arguments, and the cost of recourse rises with the offset of an inequality. So if a
value enters all of those with one sign, the adversary never gains by moving it the other way.
"""

import numpy as np

from drodsl.base.arrays import Bools
from drodsl.compile.context import Context, Mode
from drodsl.compile.kinks import FIRST_KINK, Kink
from drodsl.compile.scope import Scope
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import integrand, nodes
from drodsl.ir.set_options import BareSupport
from drodsl.program.affine import Affine
from drodsl.rewrite.recourse.stage import Stage
from drodsl.verify.recourse import is_cost


def harmful_moves(instance: Instance, risk: ex.Risk, stage: Stage) -> Bools:
    """Whether each value may raise the loss by falling, in the first row, and by rising, in the second."""
    loss, width = integrand(risk), instance.samples(risk.table).random.shape[1]
    # Only the signs are wanted, so the variables of this context are thrown away.
    context = Context(instance, Mode(), lambda own, node: own.builder.variables("risk", node.dims))
    for node in nodes([loss]):
        if isinstance(node, ex.Decision):
            context.decisions.setdefault(node.name, context.builder.variables(node.name, node.dims))
    harms = np.zeros((2, width), dtype=bool)
    is_bare = BareSupport.find(risk.ambiguity)
    for group in [context.origin(risk.table)] if is_bare else context.groups(risk.table, loss):
        harms |= _of_scope(Scope(context, group, moves=True), loss, stage)
    return harms


def _of_scope(scope: Scope, loss: ex.Expr, stage: Stage) -> Bools:
    assert scope.group is not None
    group, whole = scope.group, scope.lower(loss)
    harms, is_mixed = np.zeros((2, group.width), dtype=bool), np.zeros(scope.kinks.count, dtype=bool)

    def note(terms: Affine, rises: Bools) -> None:
        """`rises` marks the entries with which the loss is known not to fall."""
        random, fixed = group.split(terms.feature)
        is_signed = rises[terms.row] & (fixed == 0)
        for side, sign in enumerate((-1, 1)):
            is_harmless = is_signed & (terms.slot == 0) & (sign * terms.value < 0)
            harms[side, random[(random > 0) & ~is_harmless] - 1] = True
        is_doubtful = (terms.slot >= FIRST_KINK) & ~(is_signed & (terms.value > 0))
        is_mixed[terms.slot[is_doubtful] - FIRST_KINK] = True

    note(whole, np.ones(whole.size, dtype=bool))
    # Every kink counts, since a factor of 0 does not excuse a missing recourse. Outer ones come first.
    for number, kink in reversed(list(enumerate(scope.kinks))):
        note(kink.argument, _rises_with(kink, stage) & ~is_mixed[number])
    return harms


def _rises_with(kink: Kink, stage: Stage) -> Bools:
    if isinstance(kink.node, ex.Apply) and is_cost(kink.node):
        return ~stage.is_equality
    return np.full(kink.argument.size, isinstance(kink.node, ex.Extreme))
