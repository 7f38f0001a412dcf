"""A weighted sum of squares over many samples, as the length of a short vector.

With the data F = Q R, the errors F c have the length of R c, whatever the coefficients c are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.parts import added
from drodsl.base.tolerances import EPSILON, OFFSET_RATIO
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.ir.expressions import Apply, Uses
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.gram import accurate_root

_FEW_SAMPLES = 100  # up to here, each keeps a row of its own
_ROWS_AT_ONCE, _PANEL = 1024, 16  # for LAPACK, which is quick only while they stay in cache


def mean_square(context: Context, group: SampleGroup, square: Apply) -> Affine:
    """The weighted sum over a group of the square of an affine error."""
    scope = Scope(context, group)
    whole = factored(context, group, scope.lower(square.args[0])) if Uses.DECISION in square.uses else None
    if whole is None:
        return context.mean(scope.lower(square), group)
    group.is_summed_up = True
    place = context.place("squared_error")
    total = place.variables("total_loss", 1)
    place.constrain(Affine.stack([total, Affine.constant(1), whole]), Cone.ROTATED, 2 + whole.size)
    return total


def factored(context: Context, group: SampleGroup, error: Affine) -> Affine | None:
    """A shared vector whose squared length is the weighted sum of the squared error, if that is smaller."""
    if context.mode.generic or context.builder.is_per_sample(error.slot).any():
        return None
    features, count = np.union1d(0, error.feature), group.rows.size
    if count <= _FEW_SAMPLES or not is_tall(group, features):
        return None
    factor = triangle(group, features)
    # The first row holds the means, and the rest the spreads. Only a block's columns can be centred.
    if not (np.abs(factor[0]) <= OFFSET_RATIO**2 * np.hypot.reduce(factor[1:], initial=0))[1:].all():
        return None
    return times_factor(context, factor[factor.any(axis=1)], features, error)


def at_samples(group: SampleGroup, error: Affine, coefficients: Callable[[Affine], Floats]) -> Floats:
    """Each sample's value of an error that was `factored`, at the point that gives its coefficients."""
    terms, zeros = np.arange(error.row.size), np.zeros_like(error.row)
    values = coefficients(Affine(terms.size, terms, error.slot, zeros, error.value))
    found: Floats = group.values(Affine(1, zeros, zeros, error.feature, values))[0]
    return found


def is_tall(group: SampleGroup, features: Ints) -> bool:
    """Whether a factor of those features is smaller than the samples."""
    stored = group.rows.size * features.size if isinstance(group.random, np.ndarray) else group.random.nnz
    return bool(2 * features.size**2 <= stored)


def times_factor(context: Context, rows: Floats, features: Ints, error: Affine) -> Affine:
    """Those rows of the factor, times the error's coefficients."""
    context.reductions["sum of squares"] = "a triangular factor of the data stands for all the samples"
    row = np.searchsorted(features, error.feature)
    coefficients = replace(error, size=features.size, row=row, feature=np.zeros_like(row))
    return coefficients.premultiplied(rows)


def triangle(group: SampleGroup, features: Ints) -> Floats:
    """R, without the entries that are round-off."""
    with np.errstate(all="ignore"):
        factor = accurate_root(added(group.by_part(SampleGroup.gram, features)))
    if factor is None:  # the factor of the parts' factors is that of the whole
        factor = reduce(_with_rows, group.by_part(_householder, features))
    factor[np.abs(factor) <= features.size * EPSILON * np.hypot.reduce(factor)] = 0
    return factor


def _householder(group: SampleGroup, features: Ints) -> Floats:
    """Through F'F, a close fit loses half its digits."""
    factor, step = np.zeros((features.size, features.size), order="F"), max(_ROWS_AT_ONCE, features.size)
    for start in range(0, group.rows.size, step):
        rows = slice(start, start + step)
        factor = _with_rows(factor, group.table(rows, features) * np.sqrt(group.weights[rows, None]))
    return factor


def _with_rows(factor: Floats, rows: Floats) -> Floats:
    from scipy.linalg.lapack import dtpqrt

    grown: Floats = dtpqrt(0, min(_PANEL, len(factor)), factor, rows, overwrite_a=True, overwrite_b=True)[0]
    return grown
