"""A program's structure and plans, found once for all who ask."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from drodsl.base.memo import weak_cache
from drodsl.program.program import Block, Program
from drodsl_solvers.block.columns import Columns, find_columns
from drodsl_solvers.block.distributed import DistributedTable
from drodsl_solvers.block.ordering import TooDense
from drodsl_solvers.block.pieces import Pieces, find_pieces
from drodsl_solvers.block.plan import Plan
from drodsl_solvers.block.ports import Stored
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.structure import Core, Structure, analyse
from drodsl_solvers.block.subspace import Subspace, find_subspace
from drodsl_solvers.block.table import Table

_MOST_SHARED = 6000  # a dense matrix of this order takes 290 MB
_MOST_NUMBERS = 500_000_000  # in the factors and rows of all samples
_MANY_SLOPES = 400  # with fewer, one dense factor costs less than several rounds
_MOST_OWN = 200  # variables of a sample, its margins included, among which closed forms are sought
_MOST_FACTORED = 1000  # slopes, up to which a dense factor is the quicker way through kinks
_MOST_OTHERS = 100  # each costs a pass over the data in each step
_TOO_MANY = f"it takes at most {_MOST_SHARED:,} variables that all samples share"

Prepared: TypeAlias = tuple[Structure, list[Samples]]


def prepare(program: Program) -> Prepared | str:
    """Or why the whole program is declined. The choice of a solver and the solve share this."""
    if (program.slot_blocks < 0).sum() - 1 > _MOST_SHARED:
        return _TOO_MANY
    if isinstance(prepared := analysed(program), str):
        return prepared
    widest = max([prepared[0].core.size, *(t.ports.size // 2 for t in prepared[0].templates)])
    return _TOO_MANY if widest > _MOST_SHARED else prepared


def narrowing(program: Program) -> Columns | Subspace | None:
    """A way to solve a program with many slopes through programs with few."""
    samples = sum(block.count for block in program.blocks)
    least = min(max(_MANY_SLOPES, samples / 8), _MOST_SHARED / 3)
    if not samples or program.has_groups or program.is_distributed or program.slot_count < least:
        return None
    norm = find_subspace(program)
    if norm and norm.count >= least and (norm.can_span or can_descend(norm)):
        return norm
    columns = find_columns(program)
    return columns if columns and columns.count >= least else None


def evaluable(program: Program, pool: Executor | None = None) -> tuple[Core, Table] | None:
    """The core and its table, or None unless the samples' own variables have closed forms."""
    if np.bincount(program.slot_blocks + 1)[1:].max(initial=0) > _MOST_OWN:
        return None
    if isinstance(prepared := analysed(program), str) or prepared[0].core.links:
        return None
    pieces = [found for block in prepared[1] if (found := find_pieces(block.plan))]
    is_whole = 0 < len(pieces) == len(prepared[1])
    return (prepared[0].core, table_of(program, prepared[1], pieces, pool)) if is_whole else None


def table_of(
    program: Program, blocks: Sequence[Samples], pieces: Sequence[Pieces], pool: Executor | None
) -> Table:
    return (
        DistributedTable(program, blocks, pieces) if program.is_distributed else Table(blocks, pieces, pool)
    )


def can_descend(norm: Subspace) -> bool:
    """Whether Newton-CG pays. The norm's slopes must be all but a few of the shared variables."""
    found = evaluable(norm.program)
    if found is None or found[0].size - norm.count > min(_MOST_OTHERS, _MOST_NUMBERS / 10 / norm.count):
        return False
    return not found[1].has_kinks or (
        norm.count > _MOST_FACTORED and all(own.is_plain for own in found[1].pieces)
    )


@weak_cache
def analysed(program: Program) -> Prepared | str:
    """`prepare` with any number of shared variables, for the ways that do not factor them all."""
    if program.has_groups:
        return "it takes means over many groups only of one smooth or piecewise linear loss"
    if isinstance(planned := _planned(_Outline.of(program)), str):
        return planned
    structure, plans = planned
    blocks = [
        Samples(plan, b.data if isinstance(b.data, np.ndarray) else Stored(b.data), b.weights)
        for plan, b in zip(plans, program.blocks, strict=True)
    ]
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
    try:
        return structure, [Plan(template) for template in structure.templates]
    except TooDense:
        return "each sample has too many variables that are tied to each other"
