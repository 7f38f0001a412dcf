"""What is affine in the random values x, restated for z with x = centre + factor @ z."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.provenance import traced
from drodsl.base.tolerances import OFFSET_RATIO
from drodsl.compile.context import Context
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.program.program import Block


def at_centre(context: Context, centre: Floats, spread: Floats, terms: Affine) -> Affine:
    is_offset = np.r_[False, (np.abs(centre) > OFFSET_RATIO * spread) & (spread > 0)]
    values = terms.value * np.r_[1, centre][terms.feature]
    # The model may take an offset out again, as in x - 1e9. Only one that is left in a coefficient counts.
    entry = np.unique(np.c_[terms.row, terms.slot], axis=0, return_inverse=True)[1].ravel()
    swings = np.bincount(entry, np.abs(terms.value) * np.r_[0, spread][terms.feature])
    is_left = np.abs(np.bincount(entry, values)) > OFFSET_RATIO * swings
    if not (is_offset[terms.feature] & is_left[entry]).any():
        return replace(terms, feature=np.zeros_like(terms.feature), value=values).merged()
    # As the mean over two points, an offset is data, which conditioning moves into the intercepts.
    points = centre + np.outer([-1, 1], spread)
    block = context.builder.block(lambda: Block(points, np.full(2, 0.5), np.arange(2), spread))
    each, shared = Place(context.builder, block, "side_definition"), context.place("centre_definition")
    sides, middle = each.variables("side", terms.size), shared.variables("at_centre", terms.size)
    each.constrain(terms - sides, Cone.ZERO)
    shared.constrain(sides - middle, Cone.ZERO)
    return middle


def gradients(terms: Affine, width: int) -> Affine:
    """The gradient in x of each entry, one after another."""
    moving = terms.where(terms.feature > 0)
    rows = moving.row * width + moving.feature - 1
    return Affine(
        terms.size * width, rows, moving.slot, np.zeros_like(rows), moving.value, moving.provenance
    ).merged()


def each_times(vectors: Affine, matrix: Floats) -> Affine:
    """vector @ matrix, for vectors that follow one another."""
    from scipy import sparse

    length, width = matrix.shape
    owner, entry = np.divmod(vectors.row, length)
    keys, position = np.unique(np.c_[owner, vectors.slot], axis=0, return_inverse=True)
    table = sparse.csr_array((vectors.value, (position.ravel(), entry)), (len(keys), length))
    product = sparse.coo_array(table @ sparse.csr_array(matrix))
    key, column = (index.astype(np.intp) for index in product.coords)
    rows, values = keys[key, 0] * width + column, np.asarray(product.data, dtype=float)
    result = Affine(vectors.size // length * width, rows, keys[key, 1], np.zeros_like(rows), values)
    return result * traced(1.0, vectors.common_provenance)
