"""A program whose samples lie on a cluster, and the small one that a claim about it comes down to.

The small program keeps a few samples. In place of the others its objective has an affine function that their
multipliers prove to lie below their cost. So it is a relaxation, and what bounds it bounds the whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats, Ints
from drodsl.base.parts import Parts
from drodsl.program.affine import Affine
from drodsl.program.centring import centred
from drodsl.program.duality import minorant, with_cancelled
from drodsl.program.program import Block, Program, Whole
from drodsl.program.scaled import Scaled
from drodsl.program.solver import ByPart, Solution

_stored: WeakKeyDictionary[Whole, Parts[tuple[Block, ...]]] = WeakKeyDictionary()


def blocks_by_part(program: Program) -> Parts[tuple[Block, ...]]:
    """Each part's share of every block, which may have no samples. They are made once."""
    wholes = [block.whole for block in program.blocks if block.whole is not None]
    assert len(wholes) == len(program.blocks)
    if wholes[0] not in _stored:
        _stored[wholes[0]] = wholes[0].parts.derived(_blocks, [(w.block_of, w.centres) for w in wholes])
    return _stored[wholes[0]]


def _blocks(part: Any, makers: Sequence[tuple[Callable[[Any], Block], Floats]]) -> tuple[Block, ...]:
    return tuple(centred(block_of(part), centres) for block_of, centres in makers)


def programs_by_part(program: Program) -> Parts[Program]:
    """The program with each part's samples. Their weights are their shares of the whole."""
    return blocks_by_part(program).viewed(_with_blocks, replace(program, blocks=()))


def _with_blocks(blocks: tuple[Block, ...], bare: Program) -> Program:
    return replace(bare, blocks=blocks)


def first_place(block: Block) -> int:
    return int(block.sources[0]) if block.count else 0


def summing_rows(program: Program) -> list[int]:
    """The shared families that sum over samples. A relaxation holds only at their first multipliers."""
    rows = enumerate(program.rows)
    return [k for k, r in rows if r.block is None and (program.slot_blocks[r.terms.slot] >= 0).any()]


class Weighed(NamedTuple):
    """One part's samples, and the multipliers of the program that has those."""

    blocks: Sequence[Block]
    multipliers: Sequence[Floats]


@dataclass(frozen=True, eq=False)
class _Share:
    """What one part adds to the relaxation."""

    blocks: list[Block]
    values: list[Floats]
    multipliers: list[Floats]
    rest: tuple[Floats, Floats] | None


def relaxed(scaled: Scaled, claim: Solution) -> tuple[Scaled, Solution]:
    """The small program, and the claim as one about it. It has no multipliers unless the parts' hold."""
    small, claim = _relaxation(scaled.program, claim)
    original = replace(scaled.original, blocks=_uncentred(small.blocks, _centres(scaled.program)))
    return replace(scaled, original=original, program=small), claim


def multipliers_by_part(scaled: Scaled, claim: ByPart) -> Parts[Weighed]:
    """Each part's multipliers, in the units of the original program."""
    factors = [factor / scaled.objective_factor for factor in scaled.row_factors]
    return programs_by_part(scaled.program).viewed(_weighed, claim.of, factors, _centres(scaled.program))


def _weighed(
    program: Program, of: Callable[..., Any], factors: list[Floats], centres: list[Floats]
) -> Weighed:
    return Weighed(_uncentred(program.blocks, centres), list(map(np.multiply, of(program)[1], factors)))


def _centres(program: Program) -> list[Floats]:
    return [block.whole.centres for block in program.blocks if block.whole is not None]


def _uncentred(blocks: Sequence[Block], centres: Sequence[Floats]) -> tuple[Block, ...]:
    return tuple(centred(block, -own) for block, own in zip(blocks, centres, strict=True))


def _relaxation(program: Program, claim: Solution) -> tuple[Program, Solution]:
    assert claim.by_part is not None
    shares = programs_by_part(program).map(_share, replace(claim.by_part, mended=None))
    blocks = tuple(_joined([share.blocks[k] for share in shares]) for k in range(len(program.blocks)))

    def joined(families: Sequence[Any], arrays: list[list[Floats]]) -> tuple[Floats, ...]:
        pairs = zip(families, zip(*arrays, strict=True), strict=True)
        return tuple(own[0] if family.block is None else np.concatenate(own) for family, own in pairs)

    claim = replace(claim, values=joined(program.variables, [share.values for share in shares]))
    if len(rests := [share.rest for share in shares if share.rest is not None]) < len(shares):
        return replace(program, blocks=blocks), claim
    coefficients, sizes = np.stack(rests, axis=-1).sum(axis=-1)  # which is pairwise along the last axis
    rest = (Affine.of_slots(np.arange(program.slot_count)) * coefficients).sum()
    own = np.bincount(program.objective.slot, np.abs(program.objective.value), program.slot_count)
    objective = program.objective + rest
    sizes += own - np.bincount(objective.slot, np.abs(objective.value), program.slot_count)
    small = replace(program, blocks=blocks, objective=with_cancelled(objective, np.maximum(sizes, 0)))
    return small, replace(claim, multipliers=joined(program.rows, [share.multipliers for share in shares]))


def _share(program: Program, claim: ByPart) -> _Share:
    values, multipliers = claim.of(program)
    kept = [_own_places(block, places) for block, places in zip(program.blocks, claim.places, strict=True)]
    others, marks = [], []
    for block, own in zip(program.blocks, kept, strict=True):
        marks.append(is_other := np.ones(block.count))
        is_other[own] = 0
        groups = None if block.groups is None else sparse.csr_array(block.groups * is_other)
        others.append(replace(block, weights=block.weights * is_other, groups=groups))
    pairs = list(zip(program.rows, multipliers, strict=True))
    theirs = [y if rows.block is None else y * marks[rows.block][:, None] for rows, y in pairs]
    with np.errstate(all="ignore"):  # a claim that is not finite proves nothing
        rest = minorant(replace(program, blocks=tuple(others)), values, theirs)
    return _Share(
        [block.part(own) for block, own in zip(program.blocks, kept, strict=True)],
        [x if v.block is None else x[kept[v.block]] for v, x in zip(program.variables, values, strict=True)],
        [y if rows.block is None else y[kept[rows.block]] for rows, y in pairs],
        rest,
    )


def _own_places(block: Block, places: Ints) -> Ints:
    first = first_place(block)
    return places[slice(*places.searchsorted([first, first + block.count]))] - first


def _joined(blocks: Sequence[Block]) -> Block:
    data, weights, sources = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("data", "weights", "sources")
    )
    shares = [sparse.csr_array(block.groups) for block in blocks if block.groups is not None]
    groups = sparse.hstack(shares, format="csr") if shares else None
    return Block(data, weights, sources, blocks[0].reach, groups)
