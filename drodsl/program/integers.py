"""A mixed-integer program at the integers that a search has found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, ROUND_OFF, SOLVER_NOISE
from drodsl.program.affine import Affine
from drodsl.program.centring import centre
from drodsl.program.cones import Cone
from drodsl.program.flat import flatten
from drodsl.program.program import Program, Rows
from drodsl.program.ranges import highest, slot_ranges
from drodsl.program.scales import estimate, objective_scale
from drodsl.program.template import Template

_FAINT = 1e-4  # beside a solver's absolute tolerances, smaller terms no longer have six reliable digits


def resolves_integers(program: Program, values: Sequence[Floats]) -> bool:
    """Whether the objective and the rows on integers have terms that a solver can tell from zero.

    Nothing proves a search over integers, so it is believed only on a program that is scaled for it.
    """
    flat = flatten(program)
    is_integer = flat.is_integer
    sizes = np.maximum(np.abs(np.concatenate([value.ravel() for value in values])), is_integer)
    matrix = abs(flat.matrix)
    rows = (matrix @ sizes + np.abs(flat.offset))[matrix @ is_integer > 0]
    cost = np.abs(flat.cost) @ np.where(sizes > ROUND_OFF, sizes, 0)
    if (rows < _FAINT).any() or 0 < cost < _FAINT:
        return False
    has_traces = (
        min(matrix.data.min(initial=1), np.abs(flat.cost[flat.cost != 0]).min(initial=1)) < SOLVER_NOISE
    )
    return not (has_traces and _hides_a_term(program))


def _hides_a_term(program: Program) -> bool:
    """Whether a solver would drop a coefficient that matters once the program is scaled afresh."""
    centred, _, feature_sizes = centre(program)
    t = Template(centred, feature_sizes)
    scales, costs = estimate(t), centred.objective.where(centred.objective.slot > 0)
    # Solvers scale each row by its largest coefficient.
    largest = t.largest(np.ones(scales.size), ~t.is_constant)[t.group]
    sizes = np.r_[(t.size / np.maximum(largest, t.size))[~t.is_constant], np.abs(costs.value)]
    shares = np.r_[
        (t.size * scales[t.slot] / t.largest(scales, np.ones_like(t.relaxes))[t.group])[~t.is_constant],
        np.abs(costs.value) * scales[costs.slot] / objective_scale(t, scales),
    ]
    return bool(((sizes < SOLVER_NOISE) & (shares > _FAINT)).any())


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


def with_least_big_m(program: Program, cost: float) -> Program | None:
    """Cuts each binary's coefficient in a shared inequality to what the rest of the row can need.

    The points that cost no more than `cost` stay the same. None if no coefficient is cut by half.
    """
    is_per_sample = program.slot_blocks >= 0
    lower, upper = slot_ranges([*program.rows, Rows("no_dearer", cost - program.objective)], is_per_sample)
    is_binary = program.slots_of(lambda v: v.integer) & (lower > -1) & (upper < 2) & ~is_per_sample
    lower[is_binary], upper[is_binary] = 0, 1
    rows = list(program.rows)
    for k, family in enumerate(rows):
        terms = family.terms
        if family.block is not None or family.cone is not Cone.NONNEGATIVE or family.is_bound:
            continue
        # Where its binary switches it off, a row is slack by at least this much.
        sizes = np.abs(terms.value) * is_binary[terms.slot]
        spare = sizes - highest(-terms, lower, upper)[terms.row]
        is_cut = (spare > sizes / 2) & (spare < sizes) & (sizes > 0)
        is_cut &= np.bincount(terms.row, is_cut, terms.size)[terms.row] == 1
        if is_cut.any():
            cut = replace(terms, value=np.sign(terms.value) * (spare - CLEAR_OF_ROUND_OFF * sizes))
            # A negative coefficient switches the row off at 0, where the constant then gives the slack.
            slack = replace(cut, slot=0 * cut.slot).where(is_cut & (cut.value < 0))
            rows[k] = replace(family, terms=terms - cut.where(is_cut) + slack)
    is_same = all(new is old for new, old in zip(rows, program.rows, strict=True))
    return None if is_same else replace(program, rows=tuple(rows))
