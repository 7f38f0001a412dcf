"""Defines once each product of data and shared variables that several rows use.

The products z[slot] * f[feature] that enter a block's rows in the same proportions, as all of
w_k x_k do in 1 - w.x and 1 + w.x, form one margin.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Rows, Variables

_PATTERN_BITS = 46  # proportions that agree to this many bits differ by round-off alone


def factor_margins(
    terms: Affine, slot_blocks: Ints, least_rows: int = 1, least_terms: int = 1
) -> tuple[Affine, Affine, Affine]:
    """(margins, uses, rest) with terms = rest + uses, where slot k of `uses` stands for margin k.

    A margin has at least `least_terms` terms and is used by at least `least_rows` rows.
    """
    candidate = (terms.feature > 0) & (terms.slot > 0) & (slot_blocks[terms.slot] < 0)
    index = np.flatnonzero(candidate)
    index = index[np.lexsort((terms.row[index], terms.feature[index], terms.slot[index]))]
    part = terms.where(index)
    if not index.size:
        return replace(part, size=0), part, terms
    opens = np.r_[True, (np.diff(part.slot) != 0) | (np.diff(part.feature) != 0)]
    first, product = np.flatnonzero(opens), np.cumsum(opens) - 1
    proportion = part.value / part.value[first][product]
    mantissa, exponent = np.frexp(proportion)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, _PATTERN_BITS)), exponent)
    entries = np.column_stack([part.row.astype(float), rounded])
    patterns: dict[bytes, int] = {}
    spans = pairwise([*first.tolist(), index.size])
    pattern = np.array([patterns.setdefault(entries[a:b].tobytes(), len(patterns)) for a, b in spans])

    _, example, term_counts = np.unique(pattern, return_index=True, return_counts=True)
    kept = (term_counts >= least_terms) & (np.bincount(product)[example] >= least_rows)
    margin = (np.cumsum(kept) - 1)[pattern]
    margins = replace(part.where(first), size=int(kept.sum()), row=margin).where(kept[pattern])
    uses = Affine(terms.size, part.row, margin[product], np.zeros_like(product), proportion)
    replaced = np.zeros(terms.row.size, dtype=bool)
    replaced[index[kept[pattern][product]]] = True
    return margins, uses.where(np.isin(product, example[kept])), terms.where(~replaced)


def share_margins(program: Program) -> Program:
    """The same program, with new families of variables and of rows after the existing ones."""
    variables, rows = list(program.variables), list(program.rows)
    for block in range(len(program.blocks)):
        members = [k for k, family in enumerate(program.rows) if family.block == block]
        if not members:
            continue
        parts = [rows[k].terms for k in members]
        margins, uses, rest = factor_margins(Affine.stack(parts), program.slot_blocks, 2, 2)
        if not margins.size:
            continue
        start = variables[-1].slots.stop
        variables.append(Variables("margin", (margins.size,) if margins.size > 1 else (), start, block))
        for k, terms in zip(
            members, _unstack(rest + replace(uses, slot=uses.slot + start), parts), strict=True
        ):
            rows[k] = replace(rows[k], terms=terms)
        definition = margins - Affine.of_slots(start + np.arange(margins.size))
        rows.append(Rows("margin_definition", definition, Cone.ZERO, block=block, defines=len(variables) - 1))
    is_same = len(rows) == len(program.rows)
    return program if is_same else replace(program, variables=tuple(variables), rows=tuple(rows))


def _unstack(whole: Affine, like: Sequence[Affine]) -> list[Affine]:
    """Splits merged terms, which are sorted by row, into parts of the given sizes."""
    starts = np.cumsum([0, *(part.size for part in like)])
    cuts = np.searchsorted(whole.row, starts)
    pieces = [whole.where(np.arange(cuts[k], cuts[k + 1])) for k in range(len(like))]
    return [replace(p, size=like[k].size, row=p.row - starts[k]) for k, p in enumerate(pieces)]
