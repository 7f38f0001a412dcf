"""A program's structure and plans, found once for all who ask."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from drodsl.program.program import Block, Program
from drodsl_solvers.block.columns import Columns, find_columns
from drodsl_solvers.block.ordering import TooDense
from drodsl_solvers.block.plan import Plan
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.structure import Structure, analyse
from drodsl_solvers.block.subspace import Subspace, find_subspace

_MOST_SHARED = 6000  # a dense matrix of this order takes 290 MB
_MOST_NUMBERS = 500_000_000  # in the factors and rows of all samples
_MANY_SLOPES = 400  # with fewer, one dense factor costs less than several rounds
_TOO_MANY = f"it takes at most {_MOST_SHARED:,} variables that all samples share"

Prepared: TypeAlias = tuple[Structure, list[Samples]]

_prepared: WeakKeyDictionary[Program, Prepared | str] = WeakKeyDictionary()


def prepare(program: Program) -> Prepared | str:
    """Or why the program is declined. The choice of a solver and the solve share this."""
    if program not in _prepared:
        _prepared[program] = _with_samples(program)
    return _prepared[program]


def narrowing(program: Program) -> Columns | Subspace | None:
    """A way to solve a program with many slopes through programs with few."""
    samples = sum(block.count for block in program.blocks)
    least = min(max(_MANY_SLOPES, samples / 8), _MOST_SHARED / 3)
    if not samples or program.has_groups or program.slot_count < least:
        return None
    ways = (find(program) for find in (find_subspace, find_columns))
    return next((way for way in ways if way and way.count >= least), None)


def _with_samples(program: Program) -> Prepared | str:
    if program.has_groups:
        return "it takes means over many groups only of one smooth loss"
    if (program.slot_blocks < 0).sum() - 1 > _MOST_SHARED:
        return _TOO_MANY
    if isinstance(planned := _planned(_Outline.of(program)), str):
        return planned
    structure, plans = planned
    blocks = [Samples(plan, b.data, b.weights) for plan, b in zip(plans, program.blocks, strict=True)]
    if sum(block.plan.width * block.weights.size for block in blocks) > _MOST_NUMBERS:
        return f"the samples' factors would hold more than {_MOST_NUMBERS:,} numbers"
    return replace(structure, core=structure.core.priced(program)), blocks


@dataclass(frozen=True)
class _Outline:
    """A program without its samples and its shared variables' costs: often the same at another radius."""

    program: Program = field(compare=False)
    content: tuple[object, ...]

    @staticmethod
    def of(program: Program) -> "_Outline":
        widths = [block.data.shape[1] for block in program.blocks]
        empty = (Block(np.zeros((0, n)), np.zeros(0), np.zeros(0, np.intp), np.zeros(n)) for n in widths)
        objective = program.objective.where(program.slot_blocks[program.objective.slot] >= 0)
        content = (
            tuple(widths),
            tuple((v.size, v.block) for v in program.variables),
            tuple(
                (r.terms.size, r.terms.key(), r.cone, r.dimension, r.block, r.defines) for r in program.rows
            ),
            objective.key(),
        )
        return _Outline(replace(program, blocks=tuple(empty), objective=objective), content)


@lru_cache(maxsize=1)
def _planned(outline: _Outline) -> tuple[Structure, list[Plan]] | str:
    structure = analyse(outline.program)
    if max([structure.core.size, *(t.ports.size // 2 for t in structure.templates)]) > _MOST_SHARED:
        return _TOO_MANY
    try:
        return structure, [Plan(template) for template in structure.templates]
    except TooDense:
        return "each sample has too many variables that are tied to each other"
