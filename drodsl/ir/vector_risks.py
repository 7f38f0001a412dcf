"""Writes a vector of tails or spreads, or of worst cases over distributions, as one risk for each entry.

Each entry has a threshold and an adversary of its own, so each has its own dual. It holds only the part of
the vector's expression that it needs, which keeps the work for all of them in proportion to their number.
"""

import math
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.node import BY_THRESHOLDS
from drodsl.ir.rewrite import with_thresholds


def is_split(node: ex.Expr) -> bool:
    """Whether it is such a vector. Other plain measures, and one over a bare support, are taken whole."""
    if not isinstance(node, ex.Risk) or not node.shape or node.terms[0].measure is ex.Measure.POINT:
        return False
    is_curved = node.terms[0].measure in BY_THRESHOLDS and ex.Uses.DECISION in node.uses
    return node.ambiguity is not None or node.terms[0].measure is ex.Measure.CVAR or is_curved


def entry_by_entry(model: Model) -> Model:
    thresholds: list[Variable] = []
    names = build.free_names(model, "threshold")

    def threshold(risk: ex.Risk) -> ex.Decision:
        thresholds.append(Variable(next(names), (), risk.span, hidden=True))
        return build.decision(thresholds[-1])

    def split(risk: ex.Expr) -> ex.Expr | None:
        if not (isinstance(risk, ex.Risk) and is_split(risk)):
            return None
        whole, entries = [visit(arg) for arg in risk.args], []
        for k in range(math.prod(risk.dims)):
            terms = tuple(
                with_thresholds(term, risk.ambiguity, lambda: threshold(risk)) for term in risk.terms
            )
            args = tuple(picked(arg, np.array(k)) for arg in whole)
            entries.append(replace(risk, shape=(), axes=(), args=args, terms=terms))
        shaped = build.take(build.stack([*entries]), np.arange(len(entries)).reshape(risk.dims))
        return replace(shaped, axes=risk.axes)

    visit = build.substitution(split)
    model = build.mapped_in_both_stages(model, visit)
    return replace(model, variables=(*model.variables, *thresholds))


def picked(node: ex.Expr, positions: Ints) -> ex.Expr:
    """The entries at those flat positions, computed from only those parts of the samples that they need."""
    size = math.prod(node.dims)
    if positions.shape == node.dims and np.array_equal(positions.ravel(), np.arange(size)):
        return node
    if not node.uses & ex.Uses.SAMPLE or positions.size >= size:
        return build.take(node, positions)

    def of(*args: ex.Expr) -> ex.Expr:
        return replace(node, shape=positions.shape, axes=(), args=args)

    match node:
        case ex.Scatter() if node.counts[positions].all():
            own, owners = node.matrix[positions.ravel()].nonzero()[::-1]
            addends = picked(node.args[0], own.astype(np.intp))
            return build.make(
                ex.Scatter, [addends], node.span, index=owners.astype(np.intp), shape=positions.shape
            )
        case ex.Take():
            return picked(node.args[0], np.asarray(np.asarray(node.index).flat[positions]))
        case ex.Add() | ex.Multiply():
            place = np.unravel_index(positions, node.dims)
            args = [picked(arg, _before_broadcast(place, arg.dims)) if arg.dims else arg for arg in node.args]
            return of(*args)
        case ex.Apply() if not node.atom.reduces:
            return of(picked(node.args[0], positions))
        case ex.Sum() | ex.Extreme() | ex.Apply():
            columns = np.add.outer(size * np.arange(node.args[0].dims[0]), positions)
            return of(picked(node.args[0], columns))
        case ex.MatMul(args=(left, right)) if not positions.shape:
            inner, width = np.arange(right.dims[0]), math.prod(right.dims[1:])
            row, column = divmod(int(positions), width)
            return of(picked(left, row * inner.size + inner), picked(right, inner * width + column))
    return build.take(node, positions)


def _before_broadcast(place: tuple[Ints, ...], shape: tuple[int, ...]) -> Ints:
    return np.asarray(np.ravel_multi_index(place[-len(shape) :], shape, mode="wrap"))
