"""Moves an answer's multipliers until the Lagrangian is flat to round-off, so that they prove a lower bound.

With g the Lagrangian's gradient, the step is dy = -H A dx, where A' H A dx = -g. That is Newton's step with
the multipliers themselves for H. Each one then changes by a small share of itself, so it stays in its cone,
the gap hardly moves, and the round-off in each variable's equation is small beside that equation's own terms.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.threads import blas_threads
from drodsl.base.tolerances import ROUND_OFF
from drodsl.program.duality import into_dual_cone
from drodsl.program.matrices import times
from drodsl.program.products import transposed_product, with_sizes
from drodsl.program.program import Program
from drodsl_solvers.block.driver import Batches
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.parts import Part
from drodsl_solvers.block.preparation import Prepared, prepare
from drodsl_solvers.block.recovery import by_family

_MOST_STEPS = 8
_PROXIMAL = 1e-30  # below any multiplier
_DAMPING = 1e-13  # keeps dx short along a direction that no row sees, such as a shift of all classes' scores
_CANCELLED = 1e-3  # a multiplier of which only this share is left has to be 0
# A step's own round-off grows with dx. A short one needs no check, and a long one has missed a direction.
_SHORT, _LONG = 2e-5, 1e3


def polished(
    program: Program,
    prepared: Prepared,
    multipliers: Sequence[Floats],
    movable: Sequence[Ints] | None,
    options: Options,
    pool: Executor | None,
) -> tuple[Floats, ...]:
    """Corrects the multipliers, on the `movable` samples if those suffice. A failure changes nothing."""
    current, everyone = [y.copy(order="K") for y in multipliers], [slice(None)] * len(program.blocks)
    chosen: Sequence[Ints | slice] = movable or everyone
    slopes, damping = transposed_product(program, current)[1], np.zeros(prepared[0].core.size)
    for count in range(_MOST_STEPS):
        damped = options if damping.any() else replace(options, regularization=_DAMPING)
        changes, length = _step(program, prepared, current, slopes, damping, chosen, damped, pool)
        if length < _LONG:
            is_whole = _move(program, current, changes, multipliers, chosen)
            if is_whole and length < _SHORT and not count:
                return tuple(current)
            slopes, sizes = _beyond_round_off(program, current)
            # A multiplier that was cut back has left its margin's equation open.
            if opened := [
                d for t in prepared[0].templates for d in t.definitions if slopes[d.variables].any()
            ]:
                for definition in opened:
                    current[definition.family] -= slopes[definition.variables] / definition.factors
                slopes, sizes = _beyond_round_off(program, current)
            if not any(slope.any() for slope in slopes):
                return tuple(current)
            # What no step can cancel is now left to the equations whose terms are large.
            damping = _DAMPING * _in_core(program, prepared, sizes)
        elif chosen is everyone:
            break
        else:
            chosen = everyone
        if time.monotonic() >= options.deadline:
            break
    return tuple(multipliers)


def mended(options: Options, program: Program, multipliers: Sequence[Floats]) -> tuple[Floats, ...]:
    """Polishes those of a small program, on all its samples."""
    if isinstance(prepared := prepare(program), str):
        return tuple(multipliers)
    with blas_threads(1), np.errstate(all="ignore"):
        return polished(program, prepared, multipliers, None, options, None)


def _move(
    program: Program,
    multipliers: Sequence[Floats],
    changes: Sequence[Floats],
    originals: Sequence[Floats],
    chosen: Sequence[Ints | slice],
) -> bool:
    """Adds the changes in place, and says whether the multipliers could take them whole."""
    is_whole = True
    for rows, y, change, original in zip(program.rows, multipliers, changes, originals, strict=True):
        own = slice(None) if rows.block is None else chosen[rows.block]
        moved, size = y[own] + change, np.abs(original[own])
        y[own] = new = into_dual_cone(rows, moved * (np.abs(moved) > _CANCELLED * size))
        is_whole &= bool((np.abs(new - moved) <= ROUND_OFF / 8 * size).all())
    return is_whole


def _beyond_round_off(program: Program, multipliers: Sequence[Floats]) -> tuple[list[Floats], list[Floats]]:
    """The slopes that are still too large, and the sizes of all slopes' terms.

    To chase the other slopes would spill their round-off onto the equations with small terms.
    """
    (_, slopes), (_, sizes) = with_sizes(program, multipliers)
    return [s * (np.abs(s) > ROUND_OFF / 8 * size) for s, size in zip(slopes, sizes, strict=True)], sizes


def _in_core(program: Program, prepared: Prepared, arrays: Sequence[Floats]) -> Floats:
    shared = (array for family, array in zip(program.variables, arrays, strict=True) if family.block is None)
    return np.hstack([*shared, np.zeros(2 * prepared[0].core.links)])


def _step(
    program: Program,
    prepared: Prepared,
    multipliers: Sequence[Floats],
    gradient: Sequence[Floats],
    damping: Floats,
    chosen: Sequence[Ints | slice],
    options: Options,
    pool: Executor | None,
) -> tuple[tuple[Floats, ...], float]:
    """The changes of the multipliers, for the chosen samples, and the largest entry of dx."""
    structure, core = prepared[0], prepared[0].core
    blocks = [block.part(own) for block, own in zip(prepared[1], chosen, strict=True)]
    slopes = list(zip(program.variables, gradient, strict=True))
    held, gradients = [], []
    for template, block, own in zip(structure.templates, blocks, chosen, strict=True):
        count = block.weights.size
        y = template.layout.sorted([multipliers[k][own].T for k in template.families], count)
        in_locals = [
            slope[own].T for family, slope in slopes if family.size and family.start in template.slots
        ]
        held.append(y / block.weights)
        gradients.append(np.vstack([*in_locals, np.zeros((template.ports.count, count))]) / block.weights)
    batches = Batches(core, blocks, options, pool)
    system, shared = batches.system, batches.system.shared
    given: dict[Part, tuple[Floats, Floats]] = dict(
        zip(system.batches, zip(batches.split(held), batches.split(gradients), strict=True), strict=True)
    )
    given[shared] = (
        core.layout.sorted([multipliers[k][:, None] for k in core.families], 1) / shared.weights,
        _in_core(program, prepared, gradient),
    )
    system.factor(lambda part: part.hold(*given[part], _PROXIMAL), damping + _PROXIMAL)
    first = system.solve(None, 0, Part.take_up)
    moves = shared.dx[: core.slots.size], *(batch.dx[: batch.template.locals] for batch in system.batches)
    length = max(float(np.abs(dx).max(initial=0)) for dx in moves)
    *by_batch, in_shared = map(np.add, first, system.solve(None, 0, Part.take_up))
    by_block = batches.joined(by_batch, [len(y) for y in held])
    unsorted = [times(t.layout.back, y) for t, y in zip(structure.templates, by_block, strict=True)]
    return by_family(program, structure, in_shared, unsorted), length
