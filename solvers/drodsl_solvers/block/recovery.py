"""From the iteration's point back to the families of the Program."""

from dataclasses import replace

import numpy as np

from drodsl.arrays import Floats
from drodsl.conic.matrices import matrix, per_sample, times
from drodsl.conic.program import Program
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.structure import Structure


def recover(
    program: Program, structure: Structure, point: Iterate
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """(values, multipliers)."""
    core = structure.core
    shared = np.ones(program.slot_count)
    shared[core.slots] = point.shared[: core.slots.size]
    values = [shared[family.slots] for family in program.variables]
    own = core.layout.multipliers(point.shared_multipliers)
    multipliers = {k: y[:, 0] for k, y in zip(core.families, own, strict=True)}
    for b, (block, template) in enumerate(zip(program.blocks, structure.templates, strict=True)):
        own = template.layout.multipliers(point.multipliers[b] * block.weights)
        multipliers.update({k: y.T for k, y in zip(template.families, own, strict=True)})
        for k, family in enumerate(program.variables):
            if family.block == b:
                first = int(np.searchsorted(template.slots, family.start))
                values[k] = point.locals[b][first : first + family.size].T
        terms = template.layout.terms
        for definition in template.definitions:
            family, expression = program.variables[definition.variables], definition.expression
            evaluated = replace(expression, value=expression.value * shared[expression.slot])
            values[definition.variables] = per_sample(evaluated, block.data).T
            # The multiplier that makes the Lagrangian flat in the defined variable.
            uses = terms.where((terms.slot >= family.start) & (terms.slot < family.slots.stop))
            entry = uses.slot - family.start
            pull = matrix(entry, uses.row, uses.value / definition.factors[entry], (family.size, terms.size))
            multipliers[definition.family] = (times(pull, point.multipliers[b]) * block.weights).T
    return tuple(values), tuple(multipliers[k] for k in range(len(program.rows)))
