"""Rows for one sample's game, given the leads g = f - f_y of the potentials over the label's own.

S = min over the predictor's chances p of max_c (L'p + g)_c
  = max over the adversary's chances q of min_a (L q)_a + g'q

The first is a linear program for each sample. The second is a maximum over the corners of a polyhedron
that depends on L alone, and the block solver folds such maxima.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np

from drodsl.ambiguity.conditional.moments import Relabelling
from drodsl.base.arrays import Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.ir.criteria import Costs
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone

_MOST_BASES = 20_000  # systems of equations solved to find the corners
# Only folding repays a longer list of rows, and it needs many samples, in all and for each coefficient.
_MOST_CORNERS, _MANY_SAMPLES, _SAMPLES_EACH = 130, 3000, 40

Formulation: TypeAlias = Callable[[SampleGroup, Affine], tuple[Affine, Relabelling]]


def formulation(context: Context, costs: Costs, samples: int, coefficients: int) -> Formulation:
    matrix = costs.matrix
    if not context.mode.generic:
        if costs.ranks is not None:
            context.reductions["ordinal game"] = "each sample's game is the mean of two maxima"
            return partial(_on_a_line, context, costs.ranks)
        found = corners(matrix)
        folds = samples >= max(_MANY_SAMPLES, _SAMPLES_EACH * coefficients)
        if found is not None and len(found) <= (_MOST_CORNERS if folds else sum(matrix.shape) + 1):
            context.reductions["game corners"] = f"each sample's game is the largest of {len(found)} pieces"
            return partial(_at_corners, context, found, (found @ matrix.T).min(axis=1))
    return partial(_general, context, matrix)


def corners(matrix: Floats) -> Floats | None:
    """The q at the vertices of {(q, t): q in the simplex, t <= L q}, or None if they are hard to list."""
    predictions, classes = matrix.shape
    sizes = np.abs(matrix - matrix.min(axis=0))
    # With costs of very different sizes, round-off could hide a vertex.
    if math.comb(predictions + classes, classes) > _MOST_BASES or (
        sizes.any() and sizes[sizes > 0].min() < 1e-4 * np.ptp(matrix)
    ):
        return None
    scaled = (matrix - matrix.min()) / (np.ptp(matrix) or 1)
    faces = np.block([[scaled, -np.ones((predictions, 1))], [np.eye(classes), np.zeros((classes, 1))]])
    tight = faces[np.array(list(combinations(range(len(faces)), classes)))]
    total = np.broadcast_to(np.r_[np.ones(classes), 0], (len(tight), 1, classes + 1))
    systems = np.concatenate([tight, total], axis=1)
    points = np.linalg.inv(systems[np.linalg.cond(systems, 1) < 1 / CLEAR_OF_ROUND_OFF])[:, :, -1]
    chances = points[(points @ faces.T >= -1e3 * CLEAR_OF_ROUND_OFF).all(axis=1), :-1]
    chances = np.where(chances > CLEAR_OF_ROUND_OFF, chances, 0)
    distinct: Floats = chances[np.unique(chances.round(10), axis=0, return_index=True)[1]]
    distinct /= distinct.sum(axis=1, keepdims=True)
    return distinct


def _general(
    context: Context, matrix: Floats, group: SampleGroup, leads: Affine
) -> tuple[Affine, Relabelling]:
    place = context.place("game_bound", group)
    value, chances = place.variables("game", 1), place.nonnegative("chance", len(matrix))
    context.place("chance_total", group).constrain(chances.sum() - 1, Cone.ZERO)
    # The chances add up to 1, so a class's usual cost is a constant, and the rest is often sparse.
    usual = np.sort(matrix, axis=0)[len(matrix) // 2]
    family = place.constrain(value - usual - chances.premultiplied((matrix - usual).T) - leads)
    return value, [(family, np.eye(leads.size))]


def _at_corners(
    context: Context, chances: Floats, least_costs: Floats, group: SampleGroup, leads: Affine
) -> tuple[Affine, Relabelling]:
    place = context.place("game_bound", group)
    value = place.variables("game", 1)
    return value, [(place.constrain(value - least_costs - leads.premultiplied(chances)), chances)]


def _on_a_line(
    context: Context, ranks: Floats, group: SampleGroup, leads: Affine
) -> tuple[Affine, Relabelling]:
    """S = (max_c (g_c + rank_c) + max_c (g_c - rank_c)) / 2."""
    place, steps = context.place("game_bound", group), ranks - ranks[group.label]
    ends = place.variables("game", 2)
    families = [
        place.constrain(ends.take([side]) - leads - sign * steps) for side, sign in enumerate((1, -1))
    ]
    return 0.5 * ends.sum(), [(family, np.eye(leads.size)) for family in families]
