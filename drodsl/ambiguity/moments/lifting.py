"""The support and the bounds as cones, with a variable above each curved term, and their multipliers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.ambiguity.moments.forms import each_times
from drodsl.compile.context import Context
from drodsl.compile.scope import Scope
from drodsl.ir import expressions as ex
from drodsl.ir.regions import in_dual_cone, require_membership
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.program import Rows
from drodsl.program.standard import IN_THE_MEAN, Standard, standardise
from drodsl.verify.lifting import lowered
from drodsl.verify.moments_options import Moments


def lift(outer: Context, moments: Moments) -> Standard:
    context = Context(outer.instance, outer.mode, outer.lower_risk)
    point = context.builder.variables("point", moments.centre.size)
    done: dict[ex.Expr, ex.Expr] = {}

    def chosen(node: ex.Expr) -> ex.Expr:
        """The node with decisions for its random values, as the adversary sees it."""
        if isinstance(node, ex.Random):
            context.decisions[node.name] = point.take(node.start + np.arange(math.prod(node.dims)))
            return ex.Decision(shape=node.shape, span=node.span, name=node.name)
        if node not in done:
            done[node] = replace(node, args=tuple(map(chosen, node.args)))
        return done[node]

    for name, members in (("support", moments.support), (IN_THE_MEAN, moments.bounds)):
        for member in members:
            place = context.place(name)
            if name == IN_THE_MEAN and member.region is Region.CONVEX:  # so are its epigraphs
                require_membership(place, member, lowered(place, member.slack, point))
            else:
                require_membership(place, member, Scope(context).lower(chosen(member.slack)))
    program = context.builder.build(Affine.constant(0))
    return standardise(program, moments.centre, moments.factor, moments.spread)


def priced(place: Place, families: Sequence[Rows], slot_count: int, copies: int) -> Affine:
    """The coefficients of g . rows, for each of several new g in the rows' dual cones."""
    total = Affine.constant(np.zeros(copies * slot_count))
    for rows in families:
        terms = rows.terms
        g = place.variables(f"{place.name}_multiplier", copies * terms.size)
        in_dual_cone(
            replace(place, name=f"{place.name}_dual_cone"), g, rows.cone, rows.dimension, rows.exponent
        )
        matrix = np.zeros((terms.size, slot_count))
        matrix[terms.row, terms.slot] = terms.value
        total += each_times(g, matrix)
    return total
