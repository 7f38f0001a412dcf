"""Rows which say that z' Q z + room_j >= slope_j . z for every z and piece j, at the cost of the trace of Q.

Their multipliers are each piece's mass p_j, and its mass times its atom.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import Diagnostic, Span
from drodsl.compile.context import Context
from drodsl.compile.pieces import TooManyPiecesError
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


class Majorant(NamedTuple):
    cost: Affine
    read: Callable[[Sequence[Floats]], tuple[Floats, Floats]]  # the masses, and the masses times the atoms


def flat(context: Context, rooms: Affine, slopes: Affine) -> Majorant:
    """The affine majorant, for a set with no covariance."""
    masses = context.place("piece").constrain(rooms)
    firsts = context.place("slope_balance").constrain(-slopes, Cone.ZERO)
    return Majorant(Affine.constant(0), lambda y: (y[masses], y[firsts].reshape(rooms.size, -1)))


def of_two(context: Context, rooms: Affine, slopes: Affine) -> Majorant:
    """Two atoms with mean 0 have p_1 z_1 = -p_2 z_2 = y, and covariance at most I if |y|^2 <= p_1 p_2."""
    first, second = (slopes.take(half) for half in np.split(np.arange(slopes.size), 2))
    rows = Affine.stack([rooms, 0.5 * (second - first)])
    family = context.place("piece").constrain(rows, Cone.ROTATED, rows.size)
    return Majorant(Affine.constant(0), lambda y: (y[family][:2], np.outer([0.5, -0.5], y[family][2:])))


def quadratic(context: Context, rooms: Affine, slopes: Affine, span: Span) -> Majorant:
    count, rank = rooms.size, slopes.size // rooms.size
    table = np.arange(slopes.size).reshape(count, rank)
    if context.mode.generic or rank <= count:
        diagonal, read = _bordered(context, rooms, slopes, table, span)
        return Majorant(diagonal.sum(), read)
    # Y' diag(p)^-1 Y <= I says the same as Y Y' <= diag(p), whose side is the number of pieces.
    context.reductions["few pieces"] = "the matrices have a row for each piece, not for each random value"
    costs = context.place("").variables("direction_cost", rank)
    diagonal, read = _bordered(context, costs, slopes, table.T, span)
    masses = context.place("piece_mass").constrain(rooms - diagonal)
    return Majorant(costs.sum(), lambda y: (y[masses], read(y)[1].T))


def _bordered(context: Context, corners: Affine, slopes: Affine, table: Ints, span: Span) -> Majorant:
    """[[Q, -v / 2], [-v' / 2, corner]] is semidefinite for each row v of slopes[table]; Q's diagonal."""
    count, side = table.shape
    i, j = np.tril_indices(side)
    length = i.size + side + 1
    if (entries := count * length**2) > limits.SEMIDEFINITE_ENTRIES:
        raise TooManyPiecesError(
            Diagnostic(
                "limit",
                f"this needs {count:,} semidefinite matrices of side {side + 1}, which the solver factors as "
                f"{entries:,} entries, and the limit is {limits.SEMIDEFINITE_ENTRIES:,}",
                span,
                help="use fewer random values, or a loss with fewer pieces"
                + ", or leave out `--generic`" * context.mode.generic,
            )
        )
    place = context.place("piece")
    matrix = place.variables("curvature", i.size)  # off the diagonal, times sqrt(2)
    if side == 1 and not context.mode.generic:
        family = place.constrain(Affine.interleave([matrix, corners, -0.5 * slopes]), Cone.ROTATED, 3)
        return Majorant(matrix, lambda y: (y[family][1::3], y[family][2::3, None] / 2))
    order = np.c_[
        np.tile(np.arange(i.size), (count, 1)), i.size + table, i.size + slopes.size + np.arange(count)
    ]
    rows = Affine.stack([matrix, -np.sqrt(0.5) * slopes, corners]).take(order)
    family = place.constrain(rows, Cone.SEMIDEFINITE, length)

    def read(multipliers: Sequence[Floats]) -> tuple[Floats, Floats]:
        blocks = multipliers[family].reshape(count, length)
        return blocks[:, -1], blocks[:, i.size : -1] * np.sqrt(0.5)

    return Majorant(matrix.take(np.flatnonzero(i == j)), read)
