"""The options of a `moments` set as numbers, with the samples' values for those left out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import EPSILON, FAINT
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.set_options import Options, option
from drodsl.ir.sets import ANY, Ambiguity, Membership, OptionKind, Support
from drodsl.ir.tables import NO_TABLE
from drodsl.program.gram import accurate_root
from drodsl.verify.statistics import statistic

_ROUNDING = 1e-10  # forgiven in an entry or an eigenvalue of the correlations that a user gives
_NAMES_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Moments:
    centre: Floats  # the mean where that is fixed; else the `centre` option, or just some nearby point
    has_mean: bool
    factor: Floats | None  # L of full column rank, or one zero column, with L L' the covariance
    spread: Floats  # of each value; 0 where it has none or none is known
    support: tuple[Membership, ...]
    bounds: tuple[Membership, ...]  # the mean of each slack is in its cone

    @property
    def is_plain(self) -> bool:
        """Whether a mean and a covariance are all there is."""
        return self.has_mean and self.factor is not None and not (self.support or self.bounds)


def covariance_fault(matrix: Floats) -> tuple[str, str] | None:
    if matrix.size == 1:
        fault = f"a variance cannot be negative, but this is {matrix.item():g}", "it is a square"
        return fault if matrix.item() < 0 else None
    if matrix.ndim == 1 or matrix.shape[0] == 1 or matrix.shape[1] == 1:
        return (
            f"the covariance must be a square matrix, but this is a list of {matrix.size} numbers",
            "put the variances (the squares of standard deviations) on a diagonal, as in `[[4, 0], [0, 9]]`; "
            "to allow any correlation, write `covariance = any, bounds = [E[(x - m)^2] <= variances]`",
        )
    if matrix.shape[0] != matrix.shape[1]:
        rows, columns = matrix.shape
        return f"the covariance must be square, but it is {rows} by {columns}", "give one row for each value"
    if len(matrix) > limits.FACTORED_SIDE:
        return f"the covariance has more than {limits.FACTORED_SIDE:,} rows", "use fewer random values"
    if (variances := matrix.diagonal()).min() < 0:
        k = int(variances.argmin())
        return f"entry [{k}, {k}] of the covariance is {variances[k]:g}", "a variance cannot be negative"
    products = np.outer(np.sqrt(variances), np.sqrt(variances))
    if (lopsided := np.abs(matrix - matrix.T) > _ROUNDING * products).any():
        i, j = np.argwhere(lopsided)[0]
        return (
            f"the covariance is not symmetric: entry [{i}, {j}] is {matrix[i, j]:.12g} "
            f"and entry [{j}, {i}] is {matrix[j, i]:.12g}",
            "fill in both triangles; for a Cholesky factor `L`, write `L @ L.T`",
        )
    if (large := np.abs(matrix) > (1 + _ROUNDING) * products).any():
        i, j = np.argwhere(large)[0]
        return (
            f"the covariance is not positive semidefinite: entry [{i}, {j}] is {matrix[i, j]:.12g}, beyond "
            f"{products[i, j]:.12g}, the product of the two standard deviations",
            "the diagonal holds variances, and entry [i, j] is a correlation times both standard deviations",
        )
    if (least := np.linalg.eigvalsh(matrix / np.where(products > 0, products, 1))[0]) < -_ROUNDING:
        return (
            f"the covariance is not positive semidefinite: its correlations have the eigenvalue {least:.3g}",
            "no distribution has them all at once; if the entries were rounded, give more digits",
        )
    return None


@dataclass(frozen=True)
class MomentOptions(Options):
    """A statistic is an expression, ANY, or None for that of the samples."""

    mean: ex.Expr | str | None = option(OptionKind.STATISTIC, None)
    covariance: ex.Expr | str | None = option(OptionKind.STATISTIC, None, covariance_fault)
    support: Support | None = option(OptionKind.SUPPORT, None)
    bounds: tuple[Membership, ...] = option(OptionKind.BOUNDS, ())
    centre: ex.Expr | str | None = option(OptionKind.STATISTIC, None)


def deviations(samples: Samples, forms: Floats | None = None) -> tuple[Floats, Floats]:
    """The weighted mean, and D with D'D the covariance: of the values, or of these rows' linear forms.

    A constant column gives exact zeros.
    """
    rows = np.flatnonzero(samples.weights)
    points = dense(samples.random if rows.size == samples.count else samples.random[rows])
    moves, weights = points - points[0], samples.weights[rows]
    first, moves = (points[0], moves) if forms is None else (forms @ points[0], moves @ forms.T)
    shift = weights @ moves
    moves -= shift
    moves *= np.sqrt(weights)[:, None]
    return first + shift, moves


def moments_of(instance: Instance, risk: ex.Risk) -> Moments:
    ambiguity, samples = risk.ambiguity, instance.samples(risk.table)
    assert ambiguity is not None
    options, width, is_sampled = MomentOptions.of(risk), samples.random.shape[1], risk.table != NO_TABLE
    if not is_sampled:
        options = replace(options, mean=options.mean or ANY, covariance=options.covariance or ANY)
    has_mean, has_covariance = options.mean != ANY, options.covariance != ANY
    _require_centre(ambiguity, has_mean, has_covariance, options.centre not in (None, ANY))
    support, bounds = options.support.members if options.support else (), options.bounds
    _require_size(ambiguity, samples, has_mean and options.covariance is None and not (support or bounds))

    def numbers(name: str, given: object) -> Floats | None:
        if not isinstance(given, ex.Expr):
            return None
        value = Evaluator()(statistic(instance, given))[..., 0]
        if not np.isfinite(value).all():
            raise _fault(ambiguity, name, f"`{name}` is not finite on these samples", "give numbers")
        return value

    centre, moves = deviations(samples)
    spread = np.sqrt(np.einsum("ij,ij->j", moves, moves))
    factor = _of_samples(moves, spread, centre) if options.covariance is None else None
    for name, given in (("mean", options.mean), ("centre", options.centre)):
        if (value := numbers(name, given)) is not None:
            if value.shape not in ((), (width,)):
                found = f"{value.size} entries" if value.ndim == 1 else "two dimensions"
                help = "give one number for each, in that order, or a single number for all"
                raise _fault(ambiguity, name, f"`{name}` has {found}, but {_covered(samples)}", help)
            centre = np.broadcast_to(value, width).copy()
    if (covariance := numbers("covariance", options.covariance)) is not None:
        factor = _of_matrix(ambiguity, samples, covariance)
    if factor is not None:
        spread = np.linalg.norm(factor, axis=1)
    bounds = tuple(replace(bound, slack=statistic(instance, bound.slack)) for bound in bounds)
    return Moments(centre, has_mean, factor, spread, support, bounds)


def _fault(ambiguity: Ambiguity, option: str, message: str, help: str) -> DroError:
    return error("option", message, ambiguity.option_spans.get(option, ambiguity.span), help=help)


def _covered(samples: Samples) -> str:
    names = samples.random_columns
    shown = ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
    return f"the set covers {len(names)} random value{'s' * (len(names) != 1)}: {shown}"


def _require_centre(ambiguity: Ambiguity, has_mean: bool, has_covariance: bool, has_centre: bool) -> None:
    if has_centre and (has_mean or not has_covariance):
        message = "`centre` is the point that the covariance is taken about when the mean is free"
        raise _fault(ambiguity, "centre", message, "use it with `mean = any` and a covariance, or remove it")
    if has_covariance and not (has_mean or has_centre):
        raise _fault(
            ambiguity,
            "mean",
            "a covariance about a mean that is left free does not give a convex set",
            "give the `mean`; or write `covariance = any`; or add `centre = m` to bound the second moments "
            "about a fixed point `m`",
        )


def _require_size(ambiguity: Ambiguity, samples: Samples, may_be_wide: bool) -> None:
    count, width = samples.random.shape
    for size, what, limit in (
        (min(count, width) if may_be_wide else width, "random values", limits.FACTORED_SIDE),
        (count * width, "cells of data", limits.MOMENT_CELLS),
    ):
        if size > limit:
            message = f"`{ambiguity.name}` covers {size:,} {what}, and the limit for `moments` is {limit:,}"
            raise error("limit", message, ambiguity.span, help="declare only the columns that the loss uses")


def _of_samples(moves: Floats, spread: Floats, mean: Floats) -> Floats:
    """Directions in which the samples vary by no more than their last digits are dropped."""
    last_digit = EPSILON * np.abs(mean)
    varies = spread > last_digit
    scales = np.where(varies, spread, np.inf)
    noise = last_digit / scales
    is_clear = (
        varies.all() and len(moves) > mean.size and noise.sum() <= FAINT
    )  # the test below drops nothing
    if is_clear and (root := accurate_root(moves.T @ moves)) is not None:
        return np.where(np.abs(root) > 4 * EPSILON * spread, root, 0).T
    units = moves / scales
    _, sizes, directions = np.linalg.svd(np.linalg.qr(units, mode="r"), full_matrices=False)
    kept = sizes > 100 * EPSILON * np.sqrt(mean.size) + np.abs(directions) @ noise
    return _triangular(sizes[kept, None] * directions[kept], spread * varies)


def _of_matrix(ambiguity: Ambiguity, samples: Samples, covariance: Floats) -> Floats:
    width = samples.random.shape[1]
    if fault := covariance_fault(covariance):
        raise _fault(ambiguity, "covariance", *fault)
    matrix = np.atleast_2d(covariance)
    if len(matrix) != width:
        found = "a single number" if matrix.size == 1 else f"{len(matrix)} by {len(matrix)}"
        help = f"give a {width} by {width} matrix, in that order"
        if matrix.size > 1 and (matrix.diagonal() == 1).all():
            help += "; if these are correlations, multiply entry [i, j] by both standard deviations"
        raise _fault(ambiguity, "covariance", f"the covariance is {found}, but {_covered(samples)}", help)
    spread = np.sqrt(matrix.diagonal())
    scales = np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh((matrix / 2 + matrix.T / 2) / scales / scales[:, None])
    kept = values > 8 * EPSILON * width
    return _triangular((vectors[:, kept] * np.sqrt(values[kept])).T, spread)


def _triangular(root: Floats, spread: Floats) -> Floats:
    """A triangular factor has half the nonzeros."""
    if not len(root):
        return np.zeros((spread.size, 1))
    upper = np.linalg.qr(root, mode="r")
    factor: Floats = (np.where(np.abs(upper) > 4 * EPSILON, upper, 0) * spread).T
    return factor
