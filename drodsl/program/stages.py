"""Reads a linear program as a first stage in the shared variables, and a second stage for each block.

Once the shared variables are fixed, each sample has a small program of its own. Its least cost is convex in
them, so cutting planes can stand for the mean of those costs.
"""

from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.memo import weak_cache
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Rows, Variables
from drodsl.program.simplex import MOST_ROWS
from drodsl.program.solver import is_wide

# From measurements. Cuts converge slowly in many variables, and a small program is quicker to solve whole.
_MOST_SEEN, _MOST_SEEN_BY_A_MAXIMUM = 64, 8  # the shared variables on which one part depends
_LEAST_SAMPLES, _LEAST_MAXIMA, _LEAST_OWN = 40, 4, 5000
_TALL = 32  # rows, from which on an interior-point method is slow even on a narrow stage


@dataclass(frozen=True, eq=False)
class SecondStage:
    """A block's rows are those of `own` plus `offsets`. Its variables form parts that share no row.

    Either each variable is a part, the maximum of its rows, or all of them are one part.
    """

    block: int
    families: list[int]  # of the rows
    slots: Ints
    own: Program  # of one sample, with no objective. Only its bounds have constants
    offsets: Affine
    is_maxima: bool
    parts: Ints  # of each row
    costs: Floats  # of each variable, in its part's place
    places: Ints  # of each part's mean cost: 0 for the objective, and then the shared rows one by one


@weak_cache
def second_stages(program: Program) -> list[SecondStage] | None:
    """The second stages, or None unless the program has this form and is quicker to solve by it."""
    own = [v for v in program.variables if v.block is not None]
    if program.has_integers or program.has_groups or not all(cone.is_linear for cone in program.cones):
        return None
    if sum(v.size * program.copies(v.block) for v in own) < _LEAST_OWN:
        return None
    shared = [rows for rows in program.rows if rows.block is None]
    if any((program.slot_blocks[r.terms.slot] >= 0).any() for r in shared if r.cone is Cone.ZERO):
        return None
    costs, stages = Affine.stack([program.objective, *(-rows.terms for rows in shared)]), []
    used = {k for k in (*(v.block for v in own), *(r.block for r in program.rows)) if k is not None}
    for block in sorted(used):
        if (stage := _stage(program, block, costs.where(program.slot_blocks[costs.slot] == block))) is None:
            return None
        stages.append(stage)
    return stages


def _stage(program: Program, block: int, costs: Affine) -> SecondStage | None:
    families = [k for k, rows in enumerate(program.rows) if rows.block == block]
    slots = np.flatnonzero(program.slot_blocks == block)
    if not (families and costs.row.size) or program.blocks[block].count < _LEAST_SAMPLES:
        return None
    numbers = np.zeros(program.slot_count, dtype=np.intp)
    numbers[slots] = 1 + np.arange(slots.size)
    terms = Affine.stack([program.rows[k].terms for k in families])
    is_own = numbers[terms.slot] > 0
    if terms.feature[is_own].any():
        return None
    rows, own = [program.rows[k] for k in families], terms.where(is_own)
    is_maxima = (
        own.has_one_term_each
        and (own.value > 0).all()
        and all(family.cone is Cone.NONNEGATIVE for family in rows)
        and np.array_equal(np.sort(costs.slot), slots)
        and np.array_equal(np.unique(own.slot), slots)
        and (costs.value > 0).all()
    )
    parts = numbers[own.slot] - 1 if is_maxima else np.zeros(terms.size, dtype=np.intp)
    seen = terms.where(~is_own & (terms.slot > 0))
    pairs = np.unique(parts[seen.row] * program.slot_count + seen.slot)
    most_seen = np.bincount(pairs // program.slot_count).max(initial=0)
    is_bound = [not is_maxima and _are_bounds(family, numbers) for family in rows]
    in_bound = np.repeat(is_bound, [family.terms.size for family in rows])
    if is_maxima:
        is_fit = slots.size >= _LEAST_MAXIMA and most_seen <= _MOST_SEEN_BY_A_MAXIMUM
    else:
        height = int(np.count_nonzero(~in_bound))
        suits_cuts = is_wide(height, slots.size) or _TALL <= height <= slots.size
        is_fit = suits_cuts and 0 < height <= MOST_ROWS and most_seen <= _MOST_SEEN and np.ptp(costs.row) == 0
    if not is_fit:
        return None
    for k, (family, bounds) in enumerate(zip(rows, is_bound, strict=True)):
        kept = family.terms if bounds else family.terms.where(numbers[family.terms.slot] > 0)
        rows[k] = Rows(family.name, replace(kept, slot=numbers[kept.slot]), family.cone, is_bound=bounds)
    return SecondStage(
        block,
        families,
        slots,
        Program((), (Variables("own", slots.shape, 1),), tuple(rows), Affine.constant(0)),
        terms.where(~is_own & ~in_bound[terms.row]),
        bool(is_maxima),
        parts,
        np.bincount(numbers[costs.slot] - 1, costs.value, slots.size).astype(float),
        costs.row[np.argsort(costs.slot)] if is_maxima else costs.row[:1],
    )


def _are_bounds(rows: Rows, numbers: Ints) -> bool:
    slots = rows.terms.slot
    return rows.is_bound and not rows.terms.feature.any() and bool(numbers[slots[slots > 0]].all())
