"""From the iteration's point back to the families of the Program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.program.affine import Affine
from drodsl.program.matrices import matrix, per_sample, times
from drodsl.program.program import Program
from drodsl.program.solver import ByPart, Solution
from drodsl_solvers.block.distributed import on_part
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.pieces import Pieces, find_pieces
from drodsl_solvers.block.preparation import Prepared
from drodsl_solvers.block.structure import Structure


def solution_at(
    claim: Solution,
    program: Program,
    prepared: Prepared,
    point: Iterate,
    movable: Sequence[Ints] | None = None,
) -> Solution:
    """The claim with that point. `movable` are samples enough to take up a residual."""
    if point.unfolding is None:
        values, multipliers = recover(program, prepared[0], point)
        return replace(claim, values=values, multipliers=multipliers)
    pieces = [found for block in prepared[1] if (found := find_pieces(block.plan))]
    places = movable or point.unfolding.places or [np.zeros(0, np.intp)] * len(pieces)
    by_part = ByPart(partial(_of_part, prepared[0], pieces, point), places)
    return replace(claim, values=None, multipliers=None, by_part=by_part)


def _of_part(
    structure: Structure, pieces: Sequence[Pieces], point: Iterate, program: Program
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    return recover(program, structure, on_part(point, pieces, program.blocks))


def recover(
    program: Program, structure: Structure, point: Iterate
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """(values, multipliers)."""
    core = structure.core
    shared = np.ones(program.slot_count)
    shared[core.slots] = point.shared[: core.slots.size]
    values = [shared[family.slots] for family in program.variables]
    for b, (block, template) in enumerate(zip(program.blocks, structure.templates, strict=True)):
        for k, family in enumerate(program.variables):
            if family.block == b:
                first = int(np.searchsorted(template.slots, family.start))
                values[k] = point.locals[b][first : first + family.size].T
        for definition in template.definitions:
            expression = definition.expression
            evaluated = replace(expression, value=expression.value * shared[expression.slot])
            values[definition.variables] = per_sample(evaluated, block.data).T
    weighted = [y * block.weights for y, block in zip(point.multipliers, program.blocks, strict=True)]
    return tuple(values), by_family(program, structure, point.shared_multipliers, weighted)


def by_family(
    program: Program, structure: Structure, shared: Floats, weighted: Sequence[Floats]
) -> tuple[Floats, ...]:
    """The program's multipliers, from the shared rows' in their layout and each block's in one run."""
    core = structure.core
    multipliers = {k: y[:, 0] for k, y in zip(core.families, core.layout.multipliers(shared), strict=True)}
    for template, own in zip(structure.templates, weighted, strict=True):
        families = np.split(own, np.cumsum(template.layout.sizes, dtype=int))[:-1]
        multipliers.update({k: y.T for k, y in zip(template.families, families, strict=True)})
        for definition in template.definitions:
            # The multiplier that makes the Lagrangian flat in the defined variable.
            family = program.variables[definition.variables]
            terms = Affine.stack([Affine.constant([]), *(program.rows[k].terms for k in template.families)])
            uses = terms.where((terms.slot >= family.start) & (terms.slot < family.slots.stop))
            entry = uses.slot - family.start
            pull = matrix(entry, uses.row, uses.value / definition.factors[entry], (family.size, terms.size))
            multipliers[definition.family] = times(pull, own).T
    return tuple(multipliers[k] for k in range(len(program.rows)))
