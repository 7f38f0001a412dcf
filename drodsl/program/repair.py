"""Turns a solver's nearly feasible values or multipliers into ones that are feasible to round-off.

These are only suggestions, to be checked like any other answer. So they may rely on the program's scaling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, SOLVER_NOISE
from drodsl.program.cones import Cone
from drodsl.program.equations import Cones, Equations
from drodsl.program.flat import Flat, flatten, remembered
from drodsl.program.geometry import Free, geometry
from drodsl.program.matrices import row_lengths
from drodsl.program.program import Program, Role
from drodsl.program.scales import MANY_TERMS


def plainly_need_repair(program: Program, multipliers: Sequence[Floats]) -> bool:
    """A quick sign, where the matrix is at hand, that the multipliers prove nothing as they are."""
    if (flat := remembered(program)) is None:
        return False
    products = flat.matrix.data * _joined(multipliers).repeat(row_lengths(flat.matrix))
    pulls, terms = (np.bincount(flat.matrix.indices, p, flat.cost.size) for p in (products, np.abs(products)))
    return bool((np.abs(flat.cost - pulls) > CLEAR_OF_ROUND_OFF * (np.abs(flat.cost) + terms)).any())


def feasible_multipliers(program: Program, multipliers: Sequence[Floats]) -> Iterator[tuple[Floats, ...]]:
    """Multipliers in the dual cones that cancel the cost of every variable."""
    flat, given = remembered(program) or flatten(program), _joined(multipliers)
    equations = Equations(flat.matrix.T.tocsr(), flat.cost, _cones(flat, True, 0))
    # The multipliers of a sample's rows shrink with its weight.
    weights = [np.ones(1) if r.block is None else program.blocks[r.block].weights for r in program.rows]
    shares = _joined([each.repeat(rows.terms.size) for each, rows in zip(weights, program.rows, strict=True)])
    # Among very many shared multipliers some tiny ones matter, and each round that misses them is dear.
    is_large = not program.blocks and given.size > MANY_TERMS
    found = _solutions(equations, given, SOLVER_NOISE * shares, flat.lies_in(Cone.NONNEGATIVE), is_large)
    return map(flat.multipliers, found)


def feasible_values(program: Program, values: Sequence[Floats]) -> Iterator[tuple[Floats, ...]]:
    """Values at which every row lies in its cone. Integer variables are rounded, and then stay."""
    flat, given = flatten(program), _joined(values)
    (height, width), is_integer = flat.matrix.shape, flat.is_integer
    given[is_integer] = np.round(given[is_integer])
    # The point is the values followed by the rows, which equal matrix @ values + offset.
    ends = flat.matrix.indptr[1:]
    parts = (
        np.insert(flat.matrix.data, ends, -1),
        np.insert(flat.matrix.indices, ends, width + np.arange(height)),
    )
    matrix = sparse.csr_array((*parts, flat.matrix.indptr + np.arange(height + 1)), (height, width + height))
    cones = [Cones(Free(), np.flatnonzero(~is_integer)[:, None]), *_cones(flat, False, width)]
    equations, point = (
        Equations(matrix, -flat.offset, cones),
        np.append(given, flat.matrix @ given + flat.offset),
    )
    is_signed = np.append(np.zeros(width, dtype=bool), flat.lies_in(Cone.NONNEGATIVE))
    return (flat.values(found[:width]) for found in _solutions(equations, point, SOLVER_NOISE, is_signed))


def decisions_alone(program: Program) -> Program:
    """The program with only its linear rows on decisions alone, which are quick to repair."""
    is_other = program.slots_of(lambda family: family.role is not Role.DECISION)
    rows = []
    for family in program.rows:
        if family.block is None and family.cone.is_linear:
            terms = family.terms
            kept = np.flatnonzero(np.bincount(terms.row[is_other[terms.slot]], None, terms.size) == 0)
            rows.append(replace(family, terms=terms.take(kept)))
    return replace(program, rows=tuple(rows))


def _solutions(
    equations: Equations, point: Floats, noise: Floats | float, is_signed: Bools, keeps_noise: bool = False
) -> Iterator[Floats]:
    """Solves from the point without its noise, then as it is, then moved off the cones' boundary.

    With `keeps_noise`, the first two change places.
    """
    cleaned = np.where(np.abs(point) > noise, point, 0)
    raised = np.where(is_signed, np.maximum(point, noise / 100), point)
    first, second = (point, cleaned) if keeps_noise else (cleaned, point)
    for start, revives in ((first, False), (second, False), (cleaned, True), (raised, True)):
        if (found := equations.corrected(start, revives)) is not None:
            yield found


def _joined(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)])


def _cones(flat: Flat, is_dual: bool, first: int) -> list[Cones]:
    return [Cones(geometry(cone, exponent, is_dual), first + rows) for cone, exponent, rows in flat.cones()]
