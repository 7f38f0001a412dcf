"""The support and the bounds as cones, with a variable above each curved term, and their multipliers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.ambiguity.moments.forms import each_times
from drodsl.compile.context import Context, Place
from drodsl.compile.scope import Scope
from drodsl.compile.supports import in_dual_exponential
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import norm_epigraph
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Rows
from drodsl.program.standard import IN_THE_MEAN, Standard, standardise
from drodsl.verify.moments_options import Moments


def lift(outer: Context, moments: Moments) -> Standard:
    context = Context(outer.instance, outer.mode, outer.lower_risk)
    point = context.builder.variables("point", moments.centre.size)
    done: dict[ex.Expr, ex.Expr] = {}

    def chosen(node: ex.Expr) -> ex.Expr:
        """To the adversary, the random values are decisions."""
        if isinstance(node, ex.Random):
            context.decisions[node.name] = point.take(node.start + np.arange(math.prod(node.dims)))
            return ex.Decision(shape=node.shape, span=node.span, name=node.name)
        if node not in done:
            done[node] = replace(node, args=tuple(map(chosen, node.args)))
        return done[node]

    for name, members in (("support", moments.support), (IN_THE_MEAN, moments.bounds)):
        place = context.place(name)
        for member in members:
            slack = Scope(context).lower(chosen(member.slack))
            if member.region is Region.BALL:
                norm_epigraph(place, slack.take([0]), slack.take(np.arange(1, slack.size)), member.order)
            elif member.region is Region.EXPONENTIAL:
                place.constrain(slack, Cone.EXPONENTIAL, 3)
            else:
                place.constrain(slack, Cone.ZERO if member.region is Region.ZERO else Cone.NONNEGATIVE)
    program = context.builder.build(Affine.constant(0))
    return standardise(program, moments.centre, moments.factor, moments.spread)


def priced(place: Place, families: Sequence[Rows], slot_count: int, copies: int) -> Affine:
    """The coefficients of g . rows, for each of several new g in the rows' dual cones."""
    total = Affine.constant(np.zeros(copies * slot_count))
    for rows in families:
        terms = rows.terms
        g = place.variables(f"{place.name}_multiplier", copies * terms.size)
        _in_dual_cone(replace(place, name=f"{place.name}_dual_cone"), g, rows)
        matrix = np.zeros((terms.size, slot_count))
        matrix[terms.row, terms.slot] = terms.value
        total += each_times(g, matrix)
    return total


def _in_dual_cone(place: Place, g: Affine, rows: Rows) -> None:
    cone, dimension, e = rows.cone, rows.dimension, rows.exponent or 0.5
    if cone is Cone.NONNEGATIVE:
        place.builder.bound(place.name, g)
    elif cone is Cone.SECOND_ORDER:
        place.constrain(g, cone, dimension)
    elif cone is Cone.EXPONENTIAL:
        in_dual_exponential(place, g)
    elif cone is not Cone.ZERO:  # a rotated cone is the power cone of exponent 1/2
        factors = np.r_[1 / e, 1 / (1 - e), np.ones(dimension - 2)]
        place.constrain(g * np.tile(factors, g.size // dimension), cone, dimension, rows.exponent)
