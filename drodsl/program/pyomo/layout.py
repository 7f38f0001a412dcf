"""Where each column and row of a flat program is in its Pyomo model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.flat import Flat
from drodsl.program.program import Role, Rows
from drodsl.program.pyomo.components import Objects
from drodsl.program.scaled import Scaled


def is_variable_bound(rows: Rows) -> bool:
    """A bound that the user stated as a constraint stays one, so that it can be found by its name."""
    return rows.is_bound and rows.origin is None


def integer_columns(flat: Flat) -> Ints:
    is_integer = [family.integer for family in flat.program.variables]
    return np.flatnonzero(np.repeat(is_integer, np.diff(flat.column_starts)))


def column_scales(scaled: Scaled) -> Floats:
    """The expected size of each flat column."""
    program = scaled.program
    parts = (
        np.tile(scaled.scales[family.slots], program.copies(family.block)) for family in program.variables
    )
    return np.concatenate([np.zeros(0), *parts])


@dataclass(frozen=True, eq=False)
class Bounds:
    """Per column, the tightest bounds and the flat rows that state them (-1 if none does)."""

    lower: Floats
    upper: Floats
    lower_row: Ints
    upper_row: Ints

    @staticmethod
    def of(flat: Flat) -> "Bounds":
        chosen = np.array([is_variable_bound(rows) for rows in flat.program.rows], dtype=bool)
        rows = np.flatnonzero(np.repeat(chosen, np.diff(flat.row_starts)))
        terms = flat.matrix[rows].tocoo()
        row, column = rows[terms.coords[0]], terms.coords[1]
        sides = []
        for sign in (1, -1):  # sign * x >= level
            side = np.flatnonzero(terms.data * sign > 0)
            level = -flat.offset[row[side]] / np.abs(terms.data[side])
            tightest, stated_by = np.full(flat.cost.size, -np.inf), np.full(flat.cost.size, -1)
            np.maximum.at(tightest, column[side], level)
            winners = side[level == tightest[column[side]]]
            stated_by[column[winners]] = row[winners]
            sides.append((sign * tightest + 0.0, stated_by))
        return Bounds(sides[0][0], sides[1][0], sides[0][1], sides[1][1])


@dataclass(frozen=True, eq=False)
class Twins:
    """The decisions that scaling changed: in the user's units they are matrix @ columns + offset."""

    families: list[int]
    columns: Ints  # each one's scaled twin
    matrix: Any
    offset: Floats
    factors: Floats  # what each has of its own twin

    @property
    def are_plain(self) -> Bools:
        """Which depend on their own twin alone. These carry its bounds."""
        plain: Bools = (np.diff(self.matrix.indptr) == 1) & (self.factors > 0)
        return plain

    def links(self) -> tuple[Any, Floats]:
        """matrix @ (columns, user's variables) == level, with coefficients as far above 1 as below it."""
        whole = sparse.hstack([-self.matrix, sparse.eye_array(self.columns.size)], format="csr")
        if not self.families:
            return whole, self.offset
        largest = np.maximum(abs(self.matrix).max(axis=1).toarray().ravel(), 1)
        balance = np.exp2(-np.round(np.log2(largest * np.minimum(np.abs(self.factors), 1)) / 2))
        return sparse.csr_array(sparse.diags_array(balance) @ whole), balance * self.offset

    @staticmethod
    def of(scaled: Scaled, flat: Flat) -> "Twins":
        slots, width = scaled.slots, flat.cost.size
        moved = scaled.slot_factors != 1
        moved[slots.row[slots.row != slots.slot]] = True
        families = [
            k
            for k, family in enumerate(scaled.original.variables)
            if family.role is Role.DECISION and moved[family.slots].any()
        ]
        first = np.full(scaled.program.slot_count, width)  # the constant is one more column
        for family, start in zip(scaled.program.variables, flat.column_starts, strict=False):
            first[family.slots] = start + np.arange(family.size)
        shared = sparse.csr_array((slots.value, (slots.row, first[slots.slot])), (slots.size, width + 1))
        parts, columns, factors = [shared[:0]], [np.zeros(0, dtype=np.intp)], [np.zeros(0)]
        for k in families:
            family = scaled.original.variables[k]
            columns.append(np.arange(flat.column_starts[k], flat.column_starts[k + 1]))
            factors.append(np.tile(scaled.slot_factors[family.slots], scaled.program.copies(family.block)))
            size = columns[-1].size
            own = sparse.csr_array((factors[-1], (np.arange(size), columns[-1])), (size, width + 1))
            parts.append(shared[family.slots] if family.block is None else own)
        whole = sparse.vstack(parts, format="csr")
        offset = whole[:, [width]].toarray().ravel()
        return Twins(families, np.concatenate(columns), whole[:, :width], offset, np.concatenate(factors))


@dataclass(frozen=True, eq=False)
class Cones:
    """One family of cones. Each of its flat rows defines a variable, and the cones hold those."""

    family: int
    entries: Objects  # variables, one row for each cone
    constraints: Objects  # likewise


@dataclass(frozen=True, eq=False)
class Layout:
    flat: Flat
    columns: Objects  # the variable of each flat column
    bounds: Bounds
    rows: Objects  # the constraints that are flat rows, or define a cone's entries
    row_numbers: Ints  # and which flat rows they are
    cones: tuple[Cones, ...]
    twins: Twins
    linked: Objects  # the user's variable for each twin
    links: Objects  # and the constraint between the two
    objective: Any
    objective_value: Any  # the named expression in the user's units

    def decisions(self) -> list[tuple[str, Objects]]:
        """Each decision's name, and its variables in the user's units."""
        named, starts = self.columns.copy(), self.flat.column_starts
        named[self.twins.columns] = self.linked
        families = zip(self.flat.program.variables, np.split(named, starts[1:]), strict=False)
        return [(family.name, variables) for family, variables in families if family.role is Role.DECISION]
