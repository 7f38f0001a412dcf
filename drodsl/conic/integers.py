"""A mixed-integer program at the integers that a search has found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.arrays import Floats
from drodsl.conic.affine import Affine
from drodsl.conic.cones import Cone
from drodsl.conic.flat import flatten
from drodsl.conic.program import Program, Rows
from drodsl.tolerances import ROUND_OFF

_FAINT = 1e-4  # beside a solver's absolute tolerances, smaller terms no longer have six reliable digits


def resolves_integers(program: Program, values: Sequence[Floats]) -> bool:
    """Whether the objective and the rows on integers have terms that a solver can tell from zero.

    Nothing proves a search over integers, so it is believed only on a program that is scaled for it.
    """
    flat = flatten(program)
    is_integer = np.repeat([family.integer for family in program.variables], np.diff(flat.column_starts))
    sizes = np.maximum(np.abs(np.concatenate([value.ravel() for value in values])), is_integer)
    matrix = abs(flat.matrix)
    rows = (matrix @ sizes + np.abs(flat.offset))[matrix @ is_integer > 0]
    cost = np.abs(flat.cost) @ np.where(sizes > ROUND_OFF, sizes, 0)
    return bool((rows >= _FAINT).all() and (cost == 0 or cost >= _FAINT))


def with_integers_at(program: Program, values: Sequence[Floats]) -> Program:
    """A continuous program, with further rows that fix what were its integer variables."""
    blocks, rows = list(program.blocks), list(program.rows)
    for family, value in zip(program.variables, values, strict=True):
        if not family.integer:
            continue
        whole = Affine.constant(np.round(value))
        if family.block is not None:  # each sample's values become columns of its block
            block = blocks[family.block]
            whole = Affine.of_features(1 + block.data.shape[1] + np.arange(family.size))
            data = sparse.csr_array(
                sparse.hstack([sparse.csr_array(part) for part in (block.data, np.round(value))])
            )
            blocks[family.block] = replace(block, data=data, reach=np.r_[block.reach, np.zeros(family.size)])
        entries = Affine.of_slots(family.start + np.arange(family.size))
        rows.append(Rows("fixed", entries - whole, Cone.ZERO, block=family.block))
    variables = tuple(replace(family, integer=False) for family in program.variables)
    return Program(tuple(blocks), variables, tuple(rows), program.objective)
