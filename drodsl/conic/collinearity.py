"""What a dual residual can be worth where columns of the data nearly coincide.

Along a direction that the rows see only with strength sigma, the variables can go 1 / sigma before any
row has changed by 1. A residual that is harmless at their usual size may then hide a far better point.
"""

import numpy as np

from drodsl.arrays import Floats, Ints, dense
from drodsl.conic.affine import Affine
from drodsl.conic.matrices import ONCE, matrix, times
from drodsl.conic.program import Program, Role

_WEAK, _ABSENT = 1e-4, 1e-12  # strengths; below the second, columns are equal but for round-off
_PROBE_ROWS, _MOST_CELLS = 200, 20_000_000


def hidden_gain(program: Program, residual: Floats, units: Floats) -> float:
    """`residual` and `units` go by slot."""
    products = [
        (rows.block, _products(program, rows.terms)) for rows in program.rows if rows.block is not None
    ]
    products = [(block, terms) for block, terms in products if terms.row.size]
    slots = np.unique(np.concatenate([np.zeros(0, np.intp), *(terms.slot for _, terms in products)]))
    probe = max(_PROBE_ROWS, 2 * slots.size)
    if slots.size < 2 or probe * slots.size * sum(np.unique(t.row).size for _, t in products) > _MOST_CELLS:
        return 0.0
    parts = [_shared_rows(program, slots)]
    for block, terms in products:
        samples = program.blocks[block]
        data = dense(samples.data[:: max(1, samples.count // probe)])
        for row in np.unique(terms.row):
            entry = terms.where(terms.row == row)
            cells = entry.feature - 1, np.searchsorted(slots, entry.slot)
            slopes = matrix(*cells, entry.value, (data.shape[1], slots.size), ONCE)
            parts.append(times(data, slopes) / np.sqrt(len(data)))
    seen = np.concatenate(parts)
    # Columns are compared at equal length: one that is merely small already has its own unit.
    lengths = np.linalg.norm(seen, axis=0)
    lengths = np.where(lengths > 0, lengths, 1 / units[slots])
    gram = seen.T @ seen / np.outer(lengths, lengths)
    present = np.flatnonzero(gram.diagonal())
    if np.linalg.eigvalsh(gram[np.ix_(present, present)]).min(initial=1) > _WEAK**2:
        return 0.0  # the Gram matrix is quick, but too coarse to measure a weak direction
    _, strengths, directions = np.linalg.svd(np.linalg.qr(seen / lengths, mode="r"), full_matrices=False)
    weak = (strengths < _WEAK) & (strengths > _ABSENT)
    return float((np.abs(directions[weak] @ (residual[slots] / lengths)) / strengths[weak]).sum())


def _products(program: Program, terms: Affine) -> Affine:
    return terms.where((terms.feature > 0) & (terms.slot > 0) & (program.slot_blocks[terms.slot] < 0))


def _shared_rows(program: Program, slots: Ints) -> Floats:
    """These hold the variables back too; a bound by a multiplier only as firmly as that is paid for."""
    is_price = np.zeros(program.slot_count, dtype=bool)
    for family in program.variables:
        is_price[family.slots] = family.role is Role.PRICE
    costs = np.abs(program.objective.value[is_price[program.objective.slot]])
    firmness = min(1.0, float(costs.max())) if costs.size else 1.0
    shared = [rows.terms for rows in program.rows if rows.block is None]
    terms = Affine.stack(
        [Affine.constant([]), *(t * firmness if is_price[t.slot].any() else t for t in shared)]
    )
    terms = terms.where(np.isin(terms.slot, slots))
    rows, position = np.unique(terms.row, return_inverse=True)
    # Many rows are summed into few with random signs, which keeps their rank.
    rng = np.random.default_rng(0)
    summed = np.zeros((min(rows.size, 8 * slots.size), slots.size))
    if rows.size:
        signs = rng.choice([-1.0, 1.0], rows.size)[position]
        where = rng.permutation(rows.size)[position] % len(summed), np.searchsorted(slots, terms.slot)
        np.add.at(summed, where, signs * terms.value)
    return summed
