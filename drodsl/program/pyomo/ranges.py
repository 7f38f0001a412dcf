"""Whether a solver that is handed the program by someone else will read it faithfully.

Our own solves replace each decision by its scaled twin and check the answer. Nobody does either for a model
or a file that the user takes away, and solvers drop small coefficients and large bounds without a word.
"""

import math

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import SOLVER_NOISE
from drodsl.program.algebraic import Bounds
from drodsl.program.flat import Flat
from drodsl.program.program import Role
from drodsl.program.pyomo.layout import Twins, column_scales
from drodsl.program.pyomo.naming import Naming
from drodsl.program.scaled import Scaled

_ZERO = 1e-9  # a coefficient of this size is dropped, and two bounds this close are one
_HUGE = 1e15  # a larger coefficient is rejected, and a larger value is on its way to counting as infinite
_OBJECTIVE_SIZES = (5e-4, 1e13)  # smaller costs are lost in a solver's absolute tolerances
_CANCELLING = 1e10  # how far a link's other terms may outweigh the twin's own, as an offset makes them


def require_faithful(scaled: Scaled, flat: Flat, naming: Naming, what: str) -> None:
    """`what` is the thing that would be misread, such as "the Pyomo model"."""
    program, twins, bounds = flat.program, Twins.of(scaled, flat, naming), Bounds.of(flat)
    scales = column_scales(scaled)
    factors = np.ones(scales.size)
    factors[twins.columns] = np.abs(twins.factors)
    sizes, widths = scales * factors, (bounds.upper - bounds.lower) * factors

    lost = (sizes >= _HUGE) | (sizes <= 1 / _HUGE) | _misread(flat.matrix, scales)
    lost[twins.columns] |= (widths[twins.columns] > 0) & (widths[twins.columns] <= 2 * _ZERO)
    links = twins.links()[0].tocoo()
    lost[twins.columns[links.coords[0][np.abs(links.data) <= _ZERO]]] = True
    terms = twins.matrix.tocoo()
    twin = twins.columns[terms.coords[0]]
    lost[twin[np.abs(terms.data) * scales[terms.coords[1]] > _CANCELLING * sizes[twin]]] = True
    if lost.any():
        column = int(lost.argmax())
        family = program.variables[int(np.searchsorted(flat.column_starts, column, side="right")) - 1]
        name = f"`{family.name}`" if family.role is Role.DECISION else "a variable of the program"
        reason = f"{name} is of size {sizes[column]:.0e}"
        if _ZERO * 1e3 < sizes[column] < 1 / (_ZERO * 1e3):
            reason = f"the coefficients or bounds of {name} are of too extreme a size"
        raise misread(
            what, reason, "state the model in units nearer to 1, and centre data with a large offset"
        )


def require_readable_costs(size: float) -> None:
    """Refuses costs that a solver would misread in a file, which keeps the user's units."""
    if not math.isfinite(size):
        raise error("solver-range", "the objective holds a number that is not finite")
    if not _OBJECTIVE_SIZES[0] <= size <= _OBJECTIVE_SIZES[1]:
        remedy = f"multiply the objective by 1e{-round(math.log10(size))}"
        raise misread("the file", f"the objective's terms are of size {size:.0e}", remedy)


def misread(what: str, reason: str, remedy: str) -> DroError:
    message = f"other solvers would misread {what}: {reason}"
    return error("solver-range", message, help=f"{remedy}; `solve` takes the model as it is")


def _misread(matrix: "sparse.csr_array[np.float64, tuple[int, int]]", scales: Floats) -> Bools:
    """The columns with a coefficient that is too large, or that matters and is too small."""
    data = matrix.data  # compared as it is, since a copy of a large matrix is slow
    extreme = np.flatnonzero((data >= _HUGE) | (data <= -_HUGE) | ((data <= _ZERO) & (data >= -_ZERO)))
    entries = matrix[np.unique(np.searchsorted(matrix.indptr, extreme, side="right") - 1)].tocoo()
    (row, column), size = entries.coords, np.abs(entries.data)
    terms, largest = size * scales[column], np.zeros(entries.shape[0])
    np.maximum.at(largest, row, terms)
    bad = (size >= _HUGE) | ((size <= _ZERO) & (terms > SOLVER_NOISE * largest[row]))
    return np.bincount(column[bad], minlength=scales.size) > 0
