"""Rows on a point x, restated for z with x = centre + factor @ z, and with every variable of size one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import EPSILON
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Rows, Variables
from drodsl.program.template import Template

IN_THE_MEAN = "in_the_mean"  # names the rows that hold for the mean of x only
# What is left of a row's terms by round-off, as a share of their spread. Data meets an equation less well.
ROW_NOISE, EQUATION_NOISE, DIGITS = 1e-9, 1e-6, 8 * EPSILON


@dataclass(frozen=True, eq=False)
class Standard:
    """Slots 1, 2, ... are z, and then the variables that lie above curved terms."""

    factor: Floats
    rows: tuple[Rows, ...]
    slot_count: int

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])

    def family(self, in_the_mean: bool) -> list[Rows]:
        return [rows for rows in self.rows if (rows.name == IN_THE_MEAN) == in_the_mean]


def standardise(program: Program, centre: Floats, factor: Floats | None, spread: Floats) -> Standard:
    """The first slots of `program` are x. With no factor, z is x over its spread, or over a guess at that."""
    basis = np.diag(np.where(spread > 0, spread, 1)) if factor is None else factor
    rank, (cones, count) = basis.shape[1], without_softplus(program.rows, program.slot_count)
    families = [_shifted(rows, centre, basis, spread, count) for rows in cones]
    families = [rows for rows in families if rows.terms.size]
    count += rank - centre.size
    template = Template(_program(families, count), [])
    units = np.zeros(count)
    units[: 1 + rank] = np.r_[1, spread > 0] if factor is None else 1
    if not units[: 1 + rank].all():
        units[: 1 + rank] = _guessed(template, families, units, rank)[: 1 + rank]
    units = _spread_along(template, units, np.ones(template.slot.size, dtype=bool))
    units[units == 0] = 1
    sizes = template.balanced(template.largest(units, np.ones(template.slot.size, dtype=bool)))
    sizes[sizes == 0] = 1
    a, b, u = template.triples.T
    sizes[u] = sizes[a] ** template.exponents * sizes[b] ** (1 - template.exponents)
    by_row = np.split(sizes[template.row_groups], np.cumsum([rows.terms.size for rows in families]))
    scaled = [
        replace(r, terms=replace(r.terms, value=r.terms.value * units[r.terms.slot] / size[r.terms.row]))
        for r, size in zip(families, by_row, strict=False)
    ]
    return Standard(basis * units[1 : 1 + rank], tuple(scaled), count)


def without_softplus(families: Sequence[Rows], slot_count: int) -> tuple[list[Rows], int]:
    """The rows as true cones, and the number of slots with the variables that this adds."""
    cones = []
    for rows in families:
        if rows.cone is Cone.SOFTPLUS:  # exp(-t) <= 1 - sum(p) and exp(u - t) <= p
            t, *u = rows.entries()
            shares = Affine.of_slots(slot_count + np.arange(t.size * len(u)))
            p, slot_count = shares.split(t.size), slot_count + shares.size
            others = (entry for each, share in zip(u, p, strict=True) for entry in (each - t, 1.0, share))
            terms = Affine.interleave([-t, 1.0, 1 - Affine.total(p), *others])
            rows = Rows(rows.name, terms, Cone.EXPONENTIAL, 3)
        cones.append(rows)
    return cones, slot_count


def _program(families: Sequence[Rows], slot_count: int) -> Program:
    return Program((), (Variables("point", (slot_count - 1,), 1),), tuple(families), Affine.constant(0))


def _shifted(rows: Rows, centre: Floats, basis: Floats, spread: Floats, count: int) -> Rows:
    terms, width = rows.terms, centre.size
    matrix = sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, count))
    given, rates, others = matrix[:, :1].toarray().ravel(), matrix[:, 1 : 1 + width], matrix[:, 1 + width :]
    noise = (EQUATION_NOISE if rows.cone is Cone.ZERO else ROW_NOISE) * (abs(rates) @ spread)
    offset, slopes = given + rates @ centre, np.asarray(rates @ basis)
    offset[np.abs(offset) <= noise + DIGITS * (abs(rates) @ np.abs(centre))] = 0
    slopes[np.linalg.norm(slopes, axis=1) <= noise] = 0
    whole = sparse.hstack([sparse.csr_array(np.c_[offset, slopes]), others], format="coo")
    row, slot = (index.astype(np.intp) for index in whole.coords)
    result = Affine(terms.size, row, slot, np.zeros_like(row), np.asarray(whole.data, dtype=float))
    if rows.cone.is_linear:
        is_met = (offset == 0) if rows.cone is Cone.ZERO else (offset >= 0)
        result = result.take(np.flatnonzero(np.isin(np.arange(terms.size), row[slot > 0]) | ~is_met))
    return replace(rows, terms=result)


def _guessed(template: Template, families: Sequence[Rows], units: Floats, rank: int) -> Floats:
    """Guesses sizes from the bounds on curved terms, and failing those from every constant."""
    t = template
    in_the_mean = np.concatenate(
        [np.zeros(0, dtype=bool), *(np.full(r.terms.row.size, r.name == IN_THE_MEAN) for r in families)]
    )
    is_curved = np.isin(t.group, t.group[t.slot > rank])
    measures_spread = (in_the_mean & is_curved) | np.isin(t.group, t.triples)
    units = _spread_along(t, units, (t.slot > 0) | measures_spread)
    units = _spread_along(t, units, np.ones(t.slot.size, dtype=bool))
    return np.where(units > 0, units, 1)


def _spread_along(template: Template, units: Floats, sources: Bools) -> Floats:
    """Gives each slot of unknown size that of the rows it is in."""
    while True:
        sizes = template.balanced(template.largest(units, sources))
        found = template.implied(sizes, np.ones_like(sources), np.maximum) * (units == 0)
        if not found.any():
            return units
        units = units + found
