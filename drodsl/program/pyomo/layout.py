"""Where each column and row of a flat program is in its Pyomo model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.program.algebraic import Bounds
from drodsl.program.flat import Flat
from drodsl.program.program import Role
from drodsl.program.pyomo.components import Objects
from drodsl.program.pyomo.naming import Naming
from drodsl.program.scaled import Scaled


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
class Twins:
    """The decisions that scaling changed, and those for which the user has given variables of their own.

    In the user's units they are matrix @ columns + offset.
    """

    families: list[int]
    columns: Ints  # each one's scaled twin
    matrix: Any
    offset: Floats
    factors: Floats  # what each has of its own twin
    are_given: Bools

    @property
    def are_plain(self) -> Bools:
        """Which depend on their own twin alone."""
        plain: Bools = (np.diff(self.matrix.indptr) == 1) & (self.factors > 0)
        return plain

    @property
    def carry_bounds(self) -> Bools:
        """Which hold the declared bounds in place of their twin. The user's own variables are left alone."""
        return self.are_plain & ~self.are_given

    def links(self) -> tuple[Any, Floats]:
        """matrix @ (columns, user's variables) == level, with coefficients as far above 1 as below it."""
        whole = sparse.hstack([-self.matrix, sparse.eye_array(self.columns.size)], format="csr")
        if not self.families:
            return whole, self.offset
        largest = np.maximum(abs(self.matrix).max(axis=1).toarray().ravel(), 1)
        balance = np.exp2(-np.round(np.log2(largest * np.minimum(np.abs(self.factors), 1)) / 2))
        return sparse.csr_array(sparse.diags_array(balance) @ whole), balance * self.offset

    @staticmethod
    def joined(parts: Sequence["Twins"], chosen: Bools) -> "Twins":
        """The chosen twins of several programs, whose columns follow one another."""
        starts = np.cumsum([0, *(part.matrix.shape[1] for part in parts)])
        columns = np.concatenate([start + part.columns for start, part in zip(starts, parts, strict=False)])
        matrix = sparse.block_diag([part.matrix for part in parts], format="csr")[np.flatnonzero(chosen)]
        rest = zip(*((part.offset, part.factors, part.are_given) for part in parts), strict=True)
        return Twins([], columns[chosen], matrix, *(np.concatenate(arrays)[chosen] for arrays in rest))

    @staticmethod
    def of(scaled: Scaled, flat: Flat, naming: Naming, given: Collection[str] = ()) -> "Twins":
        slots, width, named = scaled.slots, flat.cost.size, naming.variables(scaled.program)
        moved = scaled.slot_factors != 1
        moved[slots.row[slots.row != slots.slot]] = True
        families = [
            k
            for k, family in enumerate(scaled.original.variables)
            if (family.role is Role.DECISION and family.name in given)
            or (named[k].is_users and moved[family.slots].any())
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
        is_given = np.array([scaled.original.variables[k].name in given for k in families], dtype=bool)
        are_given = np.repeat(is_given, [each.size for each in columns[1:]])
        return Twins(
            families, np.concatenate(columns), whole[:, :width], offset, np.concatenate(factors), are_given
        )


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
    linked: Objects  # the user's variable for each twin, or the expression that was given for it
    links: Objects  # and the constraint between the two
    objective: Any  # None in a block of the user's own model
    objective_value: Any  # the named expression in the user's units

    def constraints(self) -> list[Any]:
        return [*self.rows, *(c for cones in self.cones for c in cones.constraints.flat), *self.links]

    def variables(self) -> list[Any]:
        """The Pyomo variables that were written, and not given."""
        entries = (variable for cones in self.cones for variable in cones.entries.flat)
        return [*self.columns, *self.linked[~self.twins.are_given], *entries]

    def given(self) -> list[tuple[str, Objects]]:
        """Each decision that the user gave variables for, and its twins, which hold its bounds."""
        starts, variables = self.flat.column_starts, self.flat.program.variables
        families = np.searchsorted(starts, self.twins.columns[self.twins.are_given], side="right") - 1
        return [(variables[k].name, self.columns[starts[k] : starts[k + 1]]) for k in np.unique(families)]

    def decisions(self) -> list[tuple[str, Objects]]:
        """Each decision's name, and its variables in the user's units."""
        named, starts = self.columns.copy(), self.flat.column_starts
        named[self.twins.columns] = self.linked
        families = zip(self.flat.program.variables, np.split(named, starts[1:]), strict=False)
        return [(family.name, variables) for family, variables in families if family.role is Role.DECISION]
