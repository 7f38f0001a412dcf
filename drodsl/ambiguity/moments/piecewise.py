"""The largest of affine pieces a_j . z + b_j, where z is centred and has covariance at most I.

sup E[loss] is the least mean of a function that lies above every piece on the support: a constant, plus
a quadratic, plus multiples of the bounded functions.
"""

from collections.abc import Callable, Sequence

import numpy as np

from drodsl.ambiguity.moments import majorant
from drodsl.ambiguity.moments.forms import at_centre, each_times, gradients
from drodsl.ambiguity.moments.lifting import lift, priced
from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats
from drodsl.base.diagnostics import Diagnostic
from drodsl.base.tolerances import FAINT, ROUND_OFF, TINY
from drodsl.compile.context import Context
from drodsl.compile.pieces import TooManyPiecesError
from drodsl.compile.set_kind import Adversary, Dual, Point, fineness
from drodsl.data.distribution import Distribution
from drodsl.ir.expressions import Risk
from drodsl.ir.sets import Region
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.standard import DIGITS, EQUATION_NOISE, Standard
from drodsl.verify.moments import support_faces
from drodsl.verify.moments_options import Moments

_PARALLEL = 4 * ROUND_OFF  # slopes of length 1 that differ by less have one direction
_HALVINGS = 40


def dualise(context: Context, risk: Risk, moments: Moments, pieces: Affine) -> Dual:
    count, width = pieces.size, moments.centre.size
    slopes, has_quadratic = gradients(pieces, width), moments.factor is not None
    if count == 1 and moments.has_mean and not context.mode.generic:
        context.reductions["affine loss"] = "its mean depends on the mean alone"
        at_mean = Adversary(Distribution(np.ones(1), None, moments.centre[None]))
        return Dual(
            at_centre(context, moments.centre, moments.spread, pieces), lambda *_: at_mean, lambda _: moments
        )
    is_pair = count == 2 and moments.has_mean and has_quadratic and not context.mode.generic
    standard = None if moments.is_plain and not (is_pair or context.mode.generic) else lift(context, moments)
    spread = moments.spread if standard is None else np.linalg.norm(standard.factor, axis=1)
    levels = at_centre(context, moments.centre, spread, pieces)
    if standard is None:
        slopes, factor_at = _projected(context, moments, slopes, count)
        standard = Standard(np.eye(slopes.size // count), (), 1 + slopes.size // count)
    else:
        slopes, factor_at = each_times(slopes, standard.factor), lambda _: standard.factor
    _require_size(risk, standard, count)

    # The coefficients, piece by piece, of the piece plus the priced conditions: of 1, of z, and of the rest.
    size, rank = standard.slot_count, standard.rank
    table = np.arange(count * size).reshape(count, size)
    shared = priced(context.place("bound"), standard.family(in_the_mean=True), size, 1)
    if moments.has_mean and not is_pair:
        shared += context.place("").variables("mean_price", rank).scatter(1 + np.arange(rank), size)
    total = priced(context.place("support"), standard.family(in_the_mean=False), size, count)
    total += shared.take(table % size)
    if size > 1 + rank:
        context.place("bound_balance").constrain(total.take(table[:, 1 + rank :]), Cone.ZERO)
    level = context.place("").variables("level", 1)
    rooms, slopes = level - levels - total.take(table[:, 0]), slopes + total.take(table[:, 1 : 1 + rank])
    if is_pair:
        context.reductions["two pieces"] = "two atoms need only one second-order cone"
        above = majorant.of_two(context, rooms, slopes)
    elif has_quadratic:
        above = majorant.quadratic(context, rooms, slopes, risk.span)
    else:
        above = majorant.flat(context, rooms, slopes)

    def adversary(point: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        masses, firsts = above.read(multipliers)
        if not masses.sum() > 0:
            return None
        return Adversary(distribution(moments, factor_at(point), masses, firsts, FAINT * fineness(risk)))

    return Dual(level + above.cost, adversary, lambda _: moments)


def distribution(
    moments: Moments, factor: Floats, masses: Floats, firsts: Floats, least: float
) -> Distribution:
    """The atoms, from their masses and each mass times its atom. Less than `least` is a solver's noise."""
    weights, middle, moves = _atoms(moments, factor, masses / masses.sum(), firsts / masses.sum(), least)
    shares = _shares_in_support(moments, np.linalg.norm(factor, axis=1), middle, moves)
    return Distribution(weights, None, middle + shares[:, None] * moves)


def _require_size(risk: Risk, standard: Standard, count: int) -> None:
    terms = count * (standard.slot_count + sum(rows.terms.row.size for rows in standard.rows))
    if terms > limits.MOMENT_TERMS:
        message = (
            f"the support and the bounds, once for each of {count:,} pieces of the loss, have {terms:,} "
            f"terms, and the limit is {limits.MOMENT_TERMS:,}"
        )
        help = "use fewer random values, or a loss with fewer pieces"
        raise TooManyPiecesError(Diagnostic("limit", message, risk.span, help=help))


def _projected(
    context: Context, moments: Moments, slopes: Affine, count: int
) -> tuple[Affine, Callable[[Point], Floats]]:
    """The slopes in as few coordinates as the pieces differ in, and the move of x along each.

    A slope that all pieces share has mean 0, and the projections of the set are sets of the same kind.
    """
    assert moments.factor is not None
    factor, width = moments.factor, moments.centre.size
    slopes = slopes - slopes.take(np.arange(slopes.size) % width)
    piece, entry = np.divmod(slopes.row, width)
    keys, column = np.unique(slopes.slot + entry * (slopes.slot.max(initial=0) + 1), return_inverse=True)
    matrix = np.zeros((count, max(len(keys), 1)))
    matrix[piece, column] = slopes.value
    matrix /= np.maximum(np.abs(matrix).max(axis=0), TINY)
    steepest = int(np.abs(matrix[:, 0]).argmax())
    multiples = matrix[:, 0] * matrix[steepest, 0]
    if slopes.slot.any() and np.abs(matrix - np.outer(multiples, matrix[steepest])).max() <= _PARALLEL:
        context.reductions["one linear form"] = "the loss depends on one linear form, so no matrix is needed"
        form = each_times(slopes.take(steepest * width + np.arange(width)), factor)
        place = context.place("deviation_epigraph")
        deviation = place.variables("deviation", 1)
        place.constrain(Affine.stack([deviation, form]), Cone.SECOND_ORDER, 1 + form.size)
        return deviation * multiples, lambda point: factor @ _unit(point(form))[:, None]
    slopes = each_times(slopes, factor)
    piece, entry = np.divmod(slopes.row, factor.shape[1])
    keys, row = np.unique(np.c_[piece, slopes.slot], axis=0, return_inverse=True)
    vectors = np.zeros((max(len(keys), 1), factor.shape[1]))
    vectors[row.ravel(), entry] = slopes.value
    _, sizes, directions = np.linalg.svd(_unit(vectors), full_matrices=False)
    basis = directions[: max(int((sizes > _PARALLEL * sizes[0]).sum()), 1)].T
    if basis.shape[1] == factor.shape[1]:
        return slopes, lambda _: factor
    context.reductions["projection"] = "only the linear forms that the loss depends on are kept"
    return each_times(slopes, basis), lambda _: factor @ basis


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    units: Floats = vectors / np.where(lengths > 0, lengths, 1)
    return units


def _atoms(
    moments: Moments, factor: Floats, masses: Floats, firsts: Floats, least: float
) -> tuple[Floats, Floats, Floats]:
    """The weights of the worst case's atoms, their mean, and each one's move from the mean.

    Where the supremum is only approached, a mass of 0 has a moment: it becomes a small mass far away.
    """
    mean = np.zeros(firsts.shape[1]) if moments.has_mean else firsts.sum(axis=0)
    kept = (masses > least) | (np.abs(firsts).max(axis=1) > least)
    masses, firsts = np.maximum(masses[kept], 0), firsts[kept]
    added = np.where(masses < 100 * least, 10 * least / masses.size, 0)
    moves = (firsts - np.outer(masses, mean)) / (masses + added)[:, None]
    weights = (masses + added) / (masses + added).sum()
    moves -= weights @ moves
    if moments.has_mean and moments.factor is not None:
        moves /= max(1, np.linalg.norm(moves * np.sqrt(weights)[:, None], 2))
    return weights, moments.centre + factor @ mean, moves @ factor.T


def _shares_in_support(moments: Moments, spread: Floats, middle: Floats, moves: Floats) -> Floats:
    """How much of each move to make. Dividing by a small mass has magnified the solver's error in it."""
    digits = DIGITS * np.abs(middle)
    steps = {
        face: (EQUATION_NOISE if face.member.region is Region.ZERO else FAINT) * spread + digits
        for face in support_faces(moments)
    }

    def fits(shares: Floats) -> Bools:
        points = middle + shares[:, None] * moves
        return np.asarray(
            np.vstack([face.excess(points, step) for face, step in steps.items()]).max(axis=0) <= 1
        )

    shares = np.ones(len(moves))
    if moments.support and not (inside := fits(shares)).all():
        shares = np.where(inside | ~fits(0 * shares), 1.0, 0.0)
        for change in 0.5 ** np.arange(1, _HALVINGS):
            shares += change * (fits(shares + change) & (shares < 1))
    return shares
