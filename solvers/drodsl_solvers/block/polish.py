"""Moves an answer's multipliers until the Lagrangian is flat to round-off, so that they prove a lower bound.

With g the Lagrangian's gradient, the step is dy = -H A dx, where A' H A dx = -g. That is Newton's step with
the multipliers themselves for H. Each one then changes by a small share of itself, so it stays in its cone,
the gap hardly moves, and the round-off in each variable's equation is small beside that equation's own terms.
"""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from drodsl.arrays import Floats, Ints
from drodsl.conic.duality import into_dual_cone
from drodsl.conic.products import transposed_product
from drodsl.conic.program import Program
from drodsl_solvers.block.driver import Batches
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.parts import Part
from drodsl_solvers.block.preparation import Prepared
from drodsl_solvers.block.recovery import by_family

_MOST_STEPS = 4
_MAGNIFIED = 1e8  # H's scale is free, and this lifts it clear of the floors under the pivots
_CANCELLED = 1e-10  # a multiplier of which a step leaves this share has to be 0
_ROUND_OFF = 1e-15
_FAR = 1e3  # a dx beyond this leans on those floors


def polished(
    program: Program,
    prepared: Prepared,
    multipliers: Sequence[Floats],
    movable: Sequence[Ints] | None,
    options: Options,
    pool: Executor,
) -> tuple[Floats, ...]:
    """The first step moves only the `movable` samples of each block. Nothing changes if no step is whole."""
    current = [into_dual_cone(rows, y) for rows, y in zip(program.rows, multipliers, strict=True)]
    for count in range(_MOST_STEPS):
        chosen = movable if movable and not count else [slice(None)] * len(program.blocks)
        changes, is_whole = _step(program, prepared, current, chosen, options, pool)
        if not is_whole and movable and not count:
            continue
        for rows, y, change in zip(program.rows, current, changes, strict=True):
            own = slice(None) if rows.block is None else chosen[rows.block]
            old = y[own]
            moved = old + change
            new = into_dual_cone(rows, np.where(np.abs(moved) < _CANCELLED * np.abs(old), 0, moved))
            is_whole &= bool((np.abs(new - moved) <= _ROUND_OFF * np.abs(old)).all())
            y[own] = new
        if is_whole:
            return tuple(current)
    return tuple(multipliers)


def _step(
    program: Program,
    prepared: Prepared,
    multipliers: Sequence[Floats],
    chosen: Sequence[Ints | slice],
    options: Options,
    pool: Executor,
) -> tuple[tuple[Floats, ...], bool]:
    """The changes of the multipliers, for the chosen samples, and whether they cancel the gradient."""
    structure, core = prepared[0], prepared[0].core
    blocks = [block.part(own) for block, own in zip(prepared[1], chosen, strict=True)]
    slopes = list(zip(program.variables, transposed_product(program, multipliers)[1], strict=True))
    held, gradients = [], []
    for template, block, own in zip(structure.templates, blocks, chosen, strict=True):
        count = block.weights.size
        y = template.layout.sorted([multipliers[k][own].T for k in template.families], count)
        in_locals = [slope[own].T for family, slope in slopes if family.start in template.slots]
        held.append(y / block.weights)
        gradients.append(np.vstack([*in_locals, np.zeros((template.ports.count, count))]) / block.weights)
    batches = Batches(core, blocks, options, pool)
    system, shared = batches.system, batches.system.shared
    given: dict[Part, tuple[Floats, Floats]] = dict(
        zip(system.batches, zip(batches.split(held), batches.split(gradients), strict=True), strict=True)
    )
    given[shared] = (
        core.layout.sorted([multipliers[k][:, None] for k in core.families], 1) / shared.weights,
        np.hstack([*(slope for family, slope in slopes if family.block is None), np.zeros(2 * core.links)]),
    )
    system.factor(lambda part: part.hold(*given[part], _MAGNIFIED))
    first = system.solve(None, 0, Part.take_up)
    is_near = _MAGNIFIED * np.abs(shared.dx[: core.slots.size]).max(initial=0) < _FAR
    *by_batch, in_shared = map(np.add, first, system.solve(None, 0, Part.take_up))
    by_block = batches.joined(by_batch, [len(y) for y in held])
    return by_family(program, structure, in_shared, by_block), bool(is_near)
