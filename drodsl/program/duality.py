"""What multipliers prove about a program, by weak duality.

With y in the dual cones and c = A'y, every feasible point costs at least the constant of the Lagrangian.
Each equation of c = A'y is judged against its own terms, so no scaling of rows or variables changes the
verdict. If each holds to round-off, y proves its bound for coefficients that equal ours to round-off.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.frozen import frozen
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, EPSILON, ROUND_OFF, TINY
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.geometry import geometry
from drodsl.program.products import with_sizes
from drodsl.program.program import Program, Rows


@frozen()
class Proof:
    """A lower bound on a program's optimum, and the multipliers that prove it."""

    value: float
    terms: float  # the size of what was added up to the value
    multipliers: Sequence[Floats]


def prove(program: Program, values: Sequence[Floats], multipliers: Sequence[Floats]) -> Proof | None:
    """The bound that the multipliers prove, if any, less what round-off is worth at `values`."""
    found = _proved(program, values, multipliers, False)
    return found and found[0]


def minorant(
    program: Program, values: Sequence[Floats], multipliers: Sequence[Floats]
) -> tuple[Floats, Floats] | None:
    """An affine function of the shared variables that lies below what the samples cost, if one is proved.

    It comes as its coefficient of each slot, and the size of that one's terms. A row that sums over the
    samples is counted in at its multiplier, and the other shared rows are left out.
    """

    def of_samples(terms: Affine) -> Affine:
        return terms.where(program.slot_blocks[terms.slot] >= 0)

    rows = tuple(r if r.block is not None else replace(r, terms=of_samples(r.terms)) for r in program.rows)
    found = _proved(
        replace(program, rows=rows, objective=of_samples(program.objective)), values, multipliers, True
    )
    if found is None:
        return None
    coefficients, sizes = np.zeros((2, program.slot_count))
    coefficients[0], sizes[0] = found[0].value, found[0].terms
    for family, slope, size in zip(program.variables, *found[1:], strict=True):
        if family.block is None:
            coefficients[family.slots], sizes[family.slots] = slope, size
    return coefficients, sizes


def with_cancelled(objective: Affine, sizes: Floats) -> Affine:
    """The same objective with a pair of terms that cancel for each slot, which add these sizes to its own.

    So round-off is still judged against terms that were added up earlier.
    """
    slots = np.flatnonzero(sizes)
    slot = np.r_[slots, slots, objective.slot]
    return Affine(1, 0 * slot, slot, 0 * slot, np.r_[sizes[slots] / 2, -sizes[slots] / 2, objective.value])


def _proved(
    program: Program, values: Sequence[Floats], multipliers: Sequence[Floats], samples_only: bool
) -> tuple[Proof, list[Floats], list[Floats]] | None:
    """Also the Lagrangian's slopes, and the sizes of their terms."""
    inside = [into_dual_cone(rows, y) for rows, y in zip(program.rows, multipliers, strict=True)]
    (bound, residuals), (total, terms) = with_sizes(program, inside)
    for family, value, slope, size in zip(program.variables, values, residuals, terms, strict=True):
        if samples_only and family.block is None:
            continue
        residual, reach = np.abs(slope.T), np.abs(value.T)
        if not (residual <= ROUND_OFF * size.T).all():
            return None
        worth = float(np.vdot(size.T, reach))
        bound -= float(np.vdot(residual, reach)) + EPSILON / 2 * worth
        total += worth
    for rows, multiplier in zip(program.rows, inside, strict=True):
        if rows.cone is Cone.SOFTPLUS and not (samples_only and rows.block is None):
            mass, *pulls = (multiplier[..., k :: rows.dimension] for k in range(rows.dimension))
            shares = [np.maximum(mass + sum(pulls), 0), *(-pull for pull in pulls)]
            bound += float((sum(map(_entropy, shares)) - _entropy(mass)).sum())
    return (Proof(bound, total, inside), residuals, terms) if math.isfinite(bound) else None


def _entropy(masses: Floats) -> Floats:
    """-m log m, several times as fast as SciPy's `entr`."""
    return -masses * np.log(np.maximum(masses, TINY))


def proves_infeasible(program: Program, multipliers: Sequence[Floats]) -> bool:
    """Whether they prove a positive lower bound on an objective of 0, which no point can meet."""
    proof = prove(program, [np.zeros(program.array_shape(v)) for v in program.variables], multipliers)
    return proof is not None and proof.value > CLEAR_OF_ROUND_OFF * proof.terms


def into_dual_cone(rows: Rows, multiplier: Floats) -> Floats:
    """A nearby point of the dual cone; the multiplier itself if it is there already."""
    points = multiplier if rows.cone.is_linear else multiplier.reshape(-1, rows.dimension)
    return geometry(rows.cone, rows.exponent, True).inside(points).reshape(multiplier.shape)
