"""From the iteration's point back to the families of the Program."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.program.affine import Affine
from drodsl.program.matrices import matrix, per_sample, times
from drodsl.program.program import Program
from drodsl.program.solver import Solution
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.structure import Structure


def solution_at(claim: Solution, program: Program, structure: Structure, point: Iterate) -> Solution:
    values, multipliers = recover(program, structure, point)
    return replace(claim, values=values, multipliers=multipliers)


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
