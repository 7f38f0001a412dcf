"""Keeps numbers within what solvers read faithfully.

HiGHS takes NaN without a word, drops tiny coefficients, and reads 1e20 as infinity.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats
from drodsl.base.diagnostics import DroError, error
from drodsl.program.algebraic import INFINITY, USUAL_SIZES
from drodsl_solvers.pyomo.problem import Columns, Linear

_WIDEST_ROW = 1e16  # of largest to smallest coefficient: a wider sum loses its small terms in round-off


def out_of_range(source: Any, what: str) -> DroError:
    message = f"`{source.name}` in the Pyomo model {what}"
    return error("solver-range", message, help="no solver would read it accurately: correct or rescale it")


def require_finite(rows: Linear, sources: Sequence[Any]) -> None:
    bad = np.isnan(rows.lower) | np.isnan(rows.upper)
    bad[rows.matrix.tocoo().coords[0][~np.isfinite(rows.matrix.data)]] = True
    if bad.any():
        raise out_of_range(sources[int(bad.argmax())], "holds a number that is not finite")


def scaled_rows(rows: Linear) -> tuple[Linear, Floats]:
    """The program's rows and the factor given to each: 1, unless its coefficients are of unusual size."""
    _, largest = _extremes(rows.matrix)
    usual = (largest >= USUAL_SIZES[0]) & (largest <= USUAL_SIZES[1])
    factors = np.where(usual, 1.0, _power_of_two(1 / largest))
    return _times(rows, factors), factors


def cost_weight(cost: Floats) -> float:
    """The factor that brings the typical cost near 1: tolerances on duals are absolute."""
    sizes = np.abs(cost[cost != 0])
    typical = max(np.median(sizes), 1e-6 * sizes.max()) if sizes.size else 1.0
    return float(np.exp2(-np.round(np.log2(typical))))


def balanced(rows: Linear, sources: Sequence[Any]) -> Linear:
    """The user's rows, each with coefficients as far above 1 as below it."""
    smallest, largest = _extremes(rows.matrix)
    if (wide := largest > _WIDEST_ROW * smallest).any():
        k = int(wide.argmax())
        what = f"has terms that differ in size by a factor of {largest[k] / smallest[k]:.0e}"
        raise out_of_range(sources[k], what)
    return _times(rows, _power_of_two(1 / (np.sqrt(smallest) * np.sqrt(largest))))


def column_scales(matrix: Any, sizes: Floats, added: Bools, integer: Bools) -> Floats:
    """Sizes for the user's added variables, from those of the variables that share a row with them."""
    terms = matrix.tocoo()
    (row, column), magnitude = terms.coords, np.abs(terms.data)
    known = ~added[column] & ~integer[column]
    reference = np.zeros(matrix.shape[0])
    np.maximum.at(reference, row[known], magnitude[known] * sizes[column[known]])
    asks = added[column] & ~integer[column] & (reference[row] > 0) & (magnitude > 0)
    logarithms = np.bincount(column[asks], np.log2(reference[row[asks]] / magnitude[asks]), sizes.size)
    scales: Floats = np.exp2(
        np.round(logarithms / np.maximum(np.bincount(column[asks], None, sizes.size), 1))
    )
    return scales


def checked_bounds(
    columns: Columns, rows: Linear, variables: Sequence[Any], constraints: Sequence[Any]
) -> tuple[Columns, Linear, Any]:
    """Opens the bounds that are too loose to state, and returns one of their owners, or None."""
    ignored, sides = None, []
    for part, sources in ((columns, variables), (rows, constraints)):
        for sign, side in ((1, part.lower), (-1, part.upper)):
            if (bad := ~(sign * side < INFINITY)).any():
                raise out_of_range(
                    sources[int(bad.argmax())], "has a bound that is too large or not a number"
                )
            loose = (sign * side <= -INFINITY) & np.isfinite(side)
            ignored = sources[int(loose.argmax())] if loose.any() else ignored
            sides.append(np.where(loose, -sign * np.inf, side))
    return replace(columns, lower=sides[0], upper=sides[1]), Linear(rows.matrix, sides[2], sides[3]), ignored


def _extremes(matrix: Any) -> tuple[Floats, Floats]:
    """The least and the greatest nonzero coefficient of each row, and 1 for an empty row."""
    matrix.eliminate_zeros()
    filled, sizes = np.diff(matrix.indptr) > 0, np.abs(matrix.data)
    smallest, largest = np.ones((2, matrix.shape[0]))
    smallest[filled] = np.minimum.reduceat(sizes, matrix.indptr[:-1][filled])
    largest[filled] = np.maximum.reduceat(sizes, matrix.indptr[:-1][filled])
    return smallest, largest


def _power_of_two(numbers: Floats) -> Floats:
    return np.exp2(np.round(np.log2(numbers)))


def _times(rows: Linear, factors: Floats) -> Linear:
    matrix = sparse.csr_array(sparse.diags_array(factors) @ rows.matrix)
    return Linear(matrix, rows.lower * factors, rows.upper * factors)
