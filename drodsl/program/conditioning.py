"""Centres and scales a program, so that a solver's tolerances mean the same in any units."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from drodsl.base.arrays import Floats, filled
from drodsl.base.tolerances import OFFSET_RATIO
from drodsl.program.affine import Affine
from drodsl.program.centring import centre
from drodsl.program.cones import Cone
from drodsl.program.duality import with_cancelled
from drodsl.program.miniature import miniature
from drodsl.program.program import Program, Rows
from drodsl.program.scaled import Scaled
from drodsl.program.scales import estimate, group_sizes, noticeable, objective_scale
from drodsl.program.template import Template

_HARMLESS_BITS = 5  # sizes this close to 1 are left alone, so that ordinary models stay as written
_FAR = 1e5  # times the other terms of its row
_LARGEST_WHOLE = 2.0**16  # an integer is not scaled, so beside larger scales a solver cannot see its steps
_NOISE = 1e-12  # of a scale: a smaller value says nothing of a variable's size


def condition(program: Program) -> Scaled:
    centred, slots, feature_sizes = centre(program)
    if (small := miniature(centred)) is not None:
        return _by_family(program, centred, slots, Template(small, []))
    template = Template(centred, feature_sizes)
    return _scaled(program, slots, template, estimate(template))


def recondition(scaled: Scaled, values: Sequence[Floats] | None) -> Scaled:
    """Scales again by the sizes of a solver's values, or without any, as the model is written."""
    centred, slots, feature_sizes = centre(scaled.original)
    template, factors, count = Template(centred, feature_sizes), scaled.slot_factors, centred.slot_count
    former = scaled.scales[:count] * factors
    if values is None:
        scales = np.ones(count)
    else:
        sizes = np.concatenate([[1.0], *(np.abs(np.atleast_2d(value)).mean(axis=0) for value in values)])
        scales = noticeable(template, np.maximum(sizes[:count] * factors, _NOISE * former))
    return _scaled(scaled.original, slots, template, scales)


def without_far_bounds(scaled: Scaled) -> Scaled | None:
    """A relaxation, in which each shared inequality whose constant dwarfs its other terms is just 1 >= 0.

    A simplex method may start from such a bound, and lose its digits on the way back.
    """
    rows = list(scaled.program.rows)
    for k, family in enumerate(rows):
        if family.block is None and family.cone is Cone.NONNEGATIVE:
            terms, sizes = family.terms, np.abs(family.terms.value) * scaled.scales[family.terms.slot]
            balance = np.where(terms.slot == 0, terms.value, -_FAR * sizes)
            if (is_far := np.bincount(terms.row, balance, terms.size) > 0).any():
                rows[k] = replace(family, terms=terms * ~is_far + 1.0 * is_far, is_bound=False)
    is_same = all(new is old for new, old in zip(rows, scaled.program.rows, strict=True))
    return None if is_same else replace(scaled, program=replace(scaled.program, rows=tuple(rows)))


def _scaled(original: Program, slots: Affine, template: Template, scales: Floats) -> Scaled:
    return _applied(original, template.program, slots, *_factors(template, scales))


def _by_family(original: Program, centred: Program, slots: Affine, small: Template) -> Scaled:
    """Gives each family the scale that it has in the miniature."""
    scales, columns, factors, scale = _factors(small, estimate(small))
    sizes = [1, *(family.size for family in centred.variables)]
    middles = (np.sort(own)[own.size // 2] if own.size else 1.0 for own in factors)
    factors = tuple(
        filled(np.array([own]), rows.terms.size) for rows, own in zip(centred.rows, middles, strict=True)
    )
    return _applied(original, centred, slots, scales.repeat(sizes), columns.repeat(sizes), factors, scale)


def _factors(template: Template, scales: Floats) -> tuple[Floats, Floats, tuple[Floats, ...], float]:
    """The slots' sizes once scaled, their factors, those of the rows, and the size of the objective."""
    if any(v.integer and scales[v.slots].max() > _LARGEST_WHOLE for v in template.program.variables):
        scales = np.minimum(scales, _LARGEST_WHOLE)
    columns = _rounded(scales)
    columns[template.is_integer] = 1
    groups = _rounded(group_sizes(template, scales))
    if template.exponents.size:
        a, b, u = template.triples.T
        groups[u] = groups[a] ** template.exponents * groups[b] ** (1 - template.exponents)
    by_row, cuts = 1 / groups[template.row_groups], accumulate(r.terms.size for r in template.program.rows)
    factors = tuple(by_row[start:stop] for start, stop in pairwise([0, *cuts]))
    return scales / columns, columns, factors, objective_scale(template, scales)


def _applied(
    original: Program,
    centred: Program,
    slots: Affine,
    sizes: Floats,
    columns: Floats,
    factors: tuple[Floats, ...],
    scale: float,
) -> Scaled:
    has_columns = (columns != 1).any()

    def scaled(terms: Affine) -> Affine:
        return replace(terms, value=terms.value * columns[terms.slot]) if has_columns else terms

    def scaled_rows(rows: Rows, by_row: Floats) -> Rows:
        terms = scaled(rows.terms) * by_row if (by_row != 1).any() else scaled(rows.terms)
        return rows if terms is rows.terms else replace(rows, terms=terms)

    weight = 1 / float(_rounded(np.array([scale]))[0])
    objective = scaled(centred.objective) * weight if weight != 1 else scaled(centred.objective)
    if (
        centred.objective is not original.objective
        and (sizes_lost := _cancelled(original, centred, slots)).any()
    ):
        objective = with_cancelled(objective, sizes_lost * columns * weight)
    program = replace(centred, rows=tuple(map(scaled_rows, centred.rows, factors)), objective=objective)
    return Scaled(original, program, scaled(slots), factors, weight, sizes, scale * weight)


def _cancelled(original: Program, centred: Program, slots: Affine) -> Floats:
    """The size of each cost's terms, where centring has cancelled them. Their round-off is still in it."""
    before, change = (replace(each, value=np.abs(each.value)) for each in (original.objective, slots))
    gross, net = (
        np.bincount(each.slot, np.abs(each.value), centred.slot_count)
        for each in (before.substituted(change), centred.objective)
    )
    gross[0] = 0
    return np.where(gross > OFFSET_RATIO * net, gross, 0.0)


def _rounded(sizes: Floats) -> Floats:
    """Rounds sizes to powers of two, which scale without round-off."""
    bits = np.rint(np.log2(sizes))
    return np.exp2(np.where(np.abs(bits) <= _HARMLESS_BITS, 0, bits))
