"""The moment problem itself, at fixed decisions.

By Jensen's inequality one atom for each piece of the loss is enough. With its mass p and y = p z, the
mean, the support and the bounds are convex in (p, y), and so is sum y y' / p <= I.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.clock import seconds_for_a_check
from drodsl.base.tolerances import OFFSET_RATIO, SOLVER_FEASIBILITY
from drodsl.ir.regions import require_membership
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Builder, Place
from drodsl.program.cones import Cone
from drodsl.program.duality import prove
from drodsl.program.products import Point
from drodsl.program.registry import find
from drodsl.program.repair import feasible_multipliers
from drodsl.program.solver import Settings, Status
from drodsl.program.standard import IN_THE_MEAN, Standard, standardise
from drodsl.verify.lifting import lowered
from drodsl.verify.moments_options import Moments

_CLOSED = SOLVER_FEASIBILITY  # of the steepest piece's spread: a gap that is not worth another attempt


def conditions(moments: Moments) -> Standard:
    """The support and the bounds as cones."""
    builder, width = Builder(), moments.centre.size
    each = Place(builder, None, "each_atom")
    point = each.variables("point", width)
    for place, listed in ((each, moments.support), (Place(builder, None, IN_THE_MEAN), moments.bounds)):
        for member in listed:
            epigraphs = place if member.region is Region.CONVEX else each
            require_membership(place, member, lowered(epigraphs, member.slack, point))
    return standardise(builder.build(Affine.constant(0)), moments.centre, moments.factor, moments.spread)


def members(moments: Moments, standard: Standard, count: int) -> tuple[Builder, Affine, Affine]:
    """The members of the set that have that many atoms: the rows, each p, and each y."""
    builder, size, rank = Builder(), standard.slot_count, standard.rank
    atoms = builder.variables("atoms", (count, size))  # slot k of the conditions, times the mass
    starts = size * np.arange(count)
    masses, firsts = atoms.take(starts), atoms.take(starts[:, None] + 1 + np.arange(rank))
    builder.constrain("mass", masses)
    builder.constrain("total", masses.sum() - 1, Cone.ZERO)
    if moments.has_mean:
        builder.constrain("mean", firsts.scatter(np.arange(firsts.size) % rank, rank), Cone.ZERO)
    for rows in standard.rows:
        copies = rows.terms.take(np.tile(np.arange(rows.terms.size), count))
        copies = replace(copies, slot=copies.slot + 1 + starts[copies.row // rows.terms.size])
        if rows.name == IN_THE_MEAN:
            copies = copies.scatter(np.arange(copies.size) % rows.terms.size, rows.terms.size)
        builder.constrain(rows.name, copies, rows.cone, rows.dimension, exponent=rows.exponent)
    if moments.factor is not None:
        table, ones = np.arange(firsts.size).reshape(count, rank), Affine.constant(np.ones(rank))
        # Y' diag(p)^-1 Y <= I says the same as Y Y' <= diag(p), and the smaller matrix is taken.
        if rank <= count:
            _outer_products_below(builder, firsts, masses, ones)
        else:
            _outer_products_below(builder, firsts.take(table.T), ones, masses)
    return builder, masses, firsts


def _outer_products_below(builder: Builder, vectors: Affine, divisors: Affine, diagonal: Affine) -> None:
    count, side = divisors.size, diagonal.size
    i, j = np.tril_indices(side)
    squares = builder.variables("squares", (count, i.size))
    parts = [squares, np.sqrt(2) * vectors, divisors]
    starts = np.cumsum([0, *(part.size for part in parts)])
    order = np.hstack([np.arange(starts[k], starts[k + 1]).reshape(count, -1) for k in range(3)])
    builder.constrain("square", Affine.stack(parts).take(order), Cone.SEMIDEFINITE, order.shape[1])
    total = squares.scatter(np.arange(squares.size) % i.size, i.size)
    builder.constrain(
        "covariance", diagonal.scatter(np.flatnonzero(i == j), i.size) - total, Cone.SEMIDEFINITE, i.size
    )


def located(moments: Moments) -> Moments | None:
    """Moves the centre of a set with a free mean to the set, if that is far away. None if it is empty.

    A set with any member also holds the point mass at that member's mean.
    """
    standard = conditions(moments)
    builder, _, firsts = members(moments, standard, 1)
    program = builder.build(Affine.constant(0))
    found = find("clarabel").solve(program, Settings())
    if found.status is Status.INFEASIBLE:
        return None
    if found.values is None or moments.factor is not None:
        return moments
    move = standard.factor @ Point(program, found.values)(firsts)
    spread = conditions(replace(moments, centre=moments.centre + move)).factor.diagonal()
    return replace(moments, centre=moments.centre + move * (np.abs(move) > OFFSET_RATIO * spread))


def supremum(moments: Moments, standard: Standard, values: Floats, slopes: Floats) -> float:
    """The bound on the mean of max_j values[j] + slopes[j] . z that a solver's multipliers prove."""
    top, unit = float(values.max()), float(np.abs(slopes).max())
    if unit == 0:
        return top
    builder, masses, firsts = members(moments, standard, values.size)
    gain = (masses * ((values - top) / unit)).sum() + (firsts * (slopes / unit)).sum()
    return top + unit * highest(builder, gain)[0]


class Likeliest(NamedTuple):
    bound: float
    masses: Floats
    firsts: Floats  # each mass times its atom


def likeliest(moments: Moments, standard: Standard, values: Floats, slopes: Floats) -> Likeliest:
    """The most mass that atoms j with values[j] + slopes[j] . z >= 0 can have. The last atom is free."""
    count = values.size
    builder, masses, firsts = members(moments, standard, count + 1)
    inside = masses.take(np.arange(count))
    if count:
        rises = (firsts.take(np.arange(slopes.size)) * slopes.ravel()).scatter(
            np.arange(count).repeat(standard.rank), count
        )
        builder.constrain("event", inside * values + rises)
    bound, point = highest(builder, inside.sum())
    if point is None:
        return Likeliest(1.0, np.zeros(0), np.zeros(0))
    return Likeliest(
        min(max(bound, 0.0), 1.0) * bool(count), point(masses), point(firsts).reshape(count + 1, -1)
    )


def highest(builder: Builder, gain: Affine) -> tuple[float, Point | None]:
    """The bound on a gain of about size one that a solver's multipliers prove, and that solver's point."""
    program = builder.build(-gain)
    solver, best, point = find("clarabel"), np.inf, None
    for attempt in range(solver.capabilities.attempts):
        found = solver.solve(program, Settings(seconds_for_a_check(), attempt=attempt))
        if found.status is Status.UNBOUNDED:
            return np.inf, None
        if found.status is Status.LIMIT:
            break
        if found.values is None or found.multipliers is None:
            continue
        repairs = chain([found.multipliers], feasible_multipliers(program, found.multipliers))
        proof = next(filter(None, (prove(program, found.values, each) for each in repairs)), None)
        best = best if proof is None else min(best, -proof.value)
        point = Point(program, found.values)
        if best + point(program.objective)[0] <= _CLOSED * max(1, abs(best)):
            break
    return best, point
