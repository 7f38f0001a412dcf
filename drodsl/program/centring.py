"""Takes a large offset out of a column of the data, and out of the intercept that cancels it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense
from drodsl.base.tolerances import OFFSET_RATIO, ROUND_OFF
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Block, Program, Role

_OUTLIER_RATIO = 16
_PROBE_ROWS, _PROBE_CELLS, _LEAST_PROBE_ROWS, _PEERS = 256, 2**16, 64, 8


def centre(program: Program) -> tuple[Program, Affine, list[Floats]]:
    """The program in new variables, the old slots in terms of the new, and each block's feature sizes."""
    statistics = [_centres_and_sizes(_with_peers(block, program.blocks)) for block in program.blocks]
    sizes = [np.concatenate([[1.0], size]) for _, size in statistics]
    identity = Affine.of_slots(np.arange(program.slot_count))
    has_sample_rows = any(rows.block is not None for rows in program.rows)
    has_offsets = has_sample_rows and any(centres.any() for centres, _ in statistics)
    if not has_offsets and all(family.origin is None for family in program.variables):
        return program, identity, sizes
    blocks = tuple(centred(b, centres) for b, (centres, _) in zip(program.blocks, statistics, strict=True))
    shifts = {}
    for k, rows in enumerate(program.rows):
        if rows.block is not None:
            terms, centres = rows.terms, np.r_[0.0, statistics[rows.block][0]]
            shifts[k] = replace(
                terms, feature=0 * terms.feature, value=terms.value * centres[terms.feature]
            ).merged()
    slots = identity - _absorbed(program, shifts) if shifts else identity
    slots = _followed(program, _at_origins(program, slots))
    families = []
    for k, rows in enumerate(program.rows):
        terms = (rows.terms + shifts[k] if k in shifts else rows.terms).substituted(slots)
        is_bound = rows.is_bound and np.count_nonzero(terms.slot) == terms.size
        families.append(replace(rows, terms=terms, is_bound=bool(is_bound)))
    return (
        Program(blocks, program.variables, tuple(families), program.objective.substituted(slots)),
        slots,
        sizes,
    )


def _with_peers(block: Block, blocks: Sequence[Block]) -> Block:
    """One sample has no spread, so it borrows a sample from some of the blocks with as many columns."""
    if block.count > 1:
        return block
    peers = [block, *(other for other in blocks[:_PEERS] if other is not block)]
    rows = np.vstack([dense(peer.data[:1]) for peer in peers if peer.data.shape[1] == block.data.shape[1]])
    return replace(block, data=rows, weights=np.ones(len(rows)))


def _centres_and_sizes(block: Block) -> tuple[Floats, Floats]:
    """Estimates both from some rows. A centre is a round number, so that blocks differ exactly."""
    data, width = block.data, block.data.shape[1]
    if isinstance(data, np.ndarray):
        rows = max(min(_PROBE_ROWS, _PROBE_CELLS // max(width, 1)), _LEAST_PROBE_ROWS)
        probe = data[:: max(1, block.count // rows)].copy(order="K")
        mean, spread = _means_and_spreads(probe)
        if len(probe) < block.count and (flat := (probe == probe[0]).all(axis=0).nonzero()[0]).size:
            mean[flat], spread[flat] = _means_and_spreads(data[:, flat])
    else:
        # Only a column with no zeros can have an offset; the others are sized by their stored entries.
        column = data.indices.astype(np.intp)
        stored = np.bincount(column, None, width)
        mean, spread = (
            np.zeros(width),
            np.sqrt(np.bincount(column, data.data**2, width) / np.maximum(stored, 1)),
        )
        if (full := (stored == block.count).nonzero()[0]).size:
            mean[full], spread[full] = _means_and_spreads(dense(data[:, full]))
    spread = np.maximum(np.where(spread > ROUND_OFF * np.abs(mean), spread, 0), block.reach)
    sizes = np.hypot(mean, spread)
    if isinstance(data, np.ndarray):
        sizes = np.maximum(_without_dense_outliers(np.abs(probe, out=probe), sizes), block.reach)
    else:  # a column that stores nothing puts no term into the rows
        sizes = np.maximum(_without_outliers(column, np.abs(data.data), sizes, stored), block.reach) * (
            stored > 0
        )
    if not (is_offset := (np.abs(mean) > OFFSET_RATIO * spread) & (block.count > 1)).any():
        return np.zeros(width), sizes
    grid = np.exp2(np.floor(np.log2(np.where(spread > 0, spread, 1))))
    centres = np.where(spread > 0, np.round(mean / grid) * grid, dense(data[:1]).ravel())
    return np.where(is_offset, centres, 0), np.where(is_offset, spread, sizes)


def _means_and_spreads(rows: Floats) -> tuple[Floats, Floats]:
    mean = rows.sum(axis=0) / len(rows)
    deviations = rows - mean
    return mean, np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(rows))


def _without_dense_outliers(entries: Floats, sizes: Floats) -> Floats:
    is_suspect = (entries >= sizes / _OUTLIER_RATIO).sum(axis=0) <= len(entries) / 10 + 1
    if not (suspects := is_suspect.nonzero()[0]).size:
        return sizes
    row, position = entries[:, suspects].nonzero()
    column = suspects[position]
    return _without_outliers(column, entries[row, column], sizes, np.bincount(column, None, sizes.size))


def _without_outliers(column: Ints, entries: Floats, sizes: Floats, stored: Ints) -> Floats:
    """Sized by an outlier, the other samples would vanish. So the nonzeros' upper decile caps each size."""
    if entries.min(initial=np.inf) >= sizes.max(initial=0) / _OUTLIER_RATIO:
        return sizes
    # Only a column with few large entries can be capped, and needs sorting.
    small = np.bincount(column[entries < (sizes / _OUTLIER_RATIO)[column]], None, sizes.size)
    if not (is_suspect := (stored - small <= stored / 10 + 1) & (small > 0)).any():
        return sizes
    kept = is_suspect[column] & (entries > 0)
    column, entries = column[kept], entries[kept]
    counts, ordered = np.bincount(column, None, sizes.size), entries[np.lexsort((entries, column))]
    deciles = np.append(0.0, ordered)[np.cumsum(counts) - np.ceil(counts / 10).astype(np.intp)]
    return np.where((counts > 1) & (deciles > 0), np.minimum(sizes, _OUTLIER_RATIO * deciles), sizes)


def centred(block: Block, centres: Floats) -> Block:
    whole = block.whole and replace(block.whole, centres=block.whole.centres + centres)
    return replace(block, data=_less(block.data, centres), whole=whole)


def _less(data: Matrix, centres: Floats) -> Matrix:
    if not centres.any():
        return data
    if isinstance(data, np.ndarray):
        return data - centres
    centred = data.copy()
    centred.data -= centres[centred.indices]
    return centred


def _absorbed(program: Program, shifts: dict[int, Affine]) -> Affine:
    """For each intercept, the part of the shifts that it can cancel in all rows at once."""
    terms, shift = Affine.stack([program.rows[k].terms for k in shifts]), Affine.stack(list(shifts.values()))
    shift = shift.where(program.slot_blocks[shift.slot] < 0)
    is_free = program.slots_of(lambda v: v.block is None and not v.integer and v.role is not Role.PRICE)
    is_free[terms.slot[terms.feature > 0]] = False
    intercepts = np.unique(terms.slot[is_free[terms.slot] & np.isin(terms.row, shift.row)])
    targets = np.unique(shift.slot)
    if not intercepts.size:
        return Affine.constant(np.zeros(program.slot_count))
    # The model may take an offset out itself, as x - E[x] does, or out of some pieces, as min(x, q) - c does.
    columns, shifted = _columns(terms, intercepts), _columns(shift, targets)
    own = terms.where(terms.feature == 0)
    remains = shifted + _columns(own, targets)
    lengths = np.linalg.norm(columns, axis=0)
    wanted = remains * (np.abs(remains).max(axis=0) > np.abs(shifted).max(axis=0) / OFFSET_RATIO)
    amounts = _cancelling(columns / lengths, wanted) / lengths[:, None]
    intercept, target = np.nonzero(np.abs(amounts) * lengths[:, None] > 1e-3 * np.abs(wanted).max(axis=0))
    return Affine(
        program.slot_count, intercepts[intercept], targets[target], 0 * target, amounts[intercept, target]
    )


def _at_origins(program: Program, slots: Affine) -> Affine:
    """Also shifts each variable whose offset is stated, unless it cancels one of the data's already."""
    origin = np.zeros(program.slot_count)
    for family in program.variables:
        origin[family.slots] = 0 if family.origin is None else family.origin
    origin[slots.row[slots.slot != slots.row]] = 0
    return slots + Affine.constant(origin)


def _followed(program: Program, slots: Affine) -> Affine:
    """Also shifts each decision that a row ties to shifted ones, as `end >= start + 5` does `end`."""
    shifted = slots.where((slots.slot == 0) & (slots.row > 0))
    linear = [r for r in program.rows if r.block is None and r.cone.is_linear]
    if not (shifted.row.size and linear):
        return slots
    terms = Affine.stack([rows.terms for rows in linear]).merged()
    is_equation = np.concatenate([np.full(rows.terms.size, rows.cone is Cone.ZERO) for rows in linear])
    origin = np.zeros(program.slot_count)
    origin[shifted.row] = shifted.value
    is_free = program.slots_of(lambda v: v.role is Role.DECISION and v.block is None and not v.integer)
    constants = np.bincount(terms.row, terms.value * (terms.slot == 0), terms.size)
    while True:
        parts = terms.value * origin[terms.slot]
        pull, gross = (np.bincount(terms.row, part, terms.size) for part in (parts, np.abs(parts)))
        value, is_open = constants + pull, is_free[terms.slot] & (origin[terms.slot] == 0)
        is_broken = (gross > 0) & (np.where(is_equation, np.abs(value), -value) > gross / 2)
        follows = is_open & (is_broken & (np.bincount(terms.row, is_open, terms.size) == 1))[terms.row]
        if not follows.any():
            break
        origin[terms.slot[follows]] = -value[terms.row[follows]] / terms.value[follows]
    origin[shifted.row] = 0
    return slots + Affine.constant(origin)


def _cancelling(columns: Floats, wanted: Floats) -> Floats:
    """The weights under which the columns add up to each of `wanted`, or zeros if they cannot."""
    weights: Floats = np.linalg.lstsq(columns, wanted)[0].astype(float)
    weights += np.linalg.lstsq(columns, wanted - columns @ weights)[0]
    # What the blocks' centres differ by remains; anything larger is not an offset that an intercept cancels.
    weights *= np.linalg.norm(wanted - columns @ weights, axis=0) <= 0.1 * np.linalg.norm(wanted, axis=0)
    return weights


def _columns(terms: Affine, slots: Ints) -> Floats:
    chosen = terms.where(np.isin(terms.slot, slots))
    matrix = np.zeros((terms.size, slots.size))
    matrix[chosen.row, np.searchsorted(slots, chosen.slot)] = chosen.value
    return matrix
