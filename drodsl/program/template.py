"""The magnitudes of a program's coefficients, with the samples left out."""

from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, is_rising
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.program import Program, Role


class Template:
    """One entry for each variable in each row. Rows that must share a scale form a group.

    In a rotated or power cone, (a, b, u) are a triple of groups whose sizes satisfy u = a^e b^(1 - e).
    A size or a scale of 0 is one that is not known.
    """

    def __init__(self, program: Program, feature_sizes: Sequence[Floats]) -> None:
        self.program = program
        self.row_groups, self.triples, self.exponents = _groups(program)
        self.count = int(self.row_groups.max(initial=-1)) + 1

        def of_rows(flags: list[bool]) -> Bools:
            return np.repeat(np.array(flags, dtype=bool), [rows.terms.size for rows in program.rows])

        def of_slots(flags: list[bool]) -> Bools:
            return np.repeat([False, *flags], [1, *(family.size for family in program.variables)])

        self.is_decision = of_slots([family.role is Role.DECISION for family in program.variables])
        self.is_price = of_slots([family.role is Role.PRICE for family in program.variables])
        self.is_integer = of_slots([family.integer for family in program.variables])
        self.is_unscaled = np.zeros(self.count, dtype=bool)
        self.is_unscaled[self.row_groups] = of_rows([rows.cone is Cone.SOFTPLUS for rows in program.rows])

        terms = Affine.stack([Affine.constant([]), *(rows.terms for rows in program.rows)])
        features = [
            np.ones(rows.terms.row.size)
            if rows.block is None
            else feature_sizes[rows.block][rows.terms.feature]
            for rows in program.rows
        ]
        size = np.abs(terms.value) * np.concatenate([np.zeros(0), *features])
        # The largest term stands for a variable in a row. The others may be mere traces of round-off.
        keys = terms.row * program.slot_count + terms.slot
        order = np.arange(size.size) if is_rising(keys) else np.lexsort((-size, keys))
        is_first = np.diff(keys[order], prepend=-1) != 0
        kept = order[is_first & (size[order] > 0)]
        terms = terms.where(kept)
        self.group, self.slot, self.size = self.row_groups[terms.row], terms.slot, size[kept]
        self.is_constant, self.is_priced = self.slot == 0, self.is_price[self.slot]
        is_inequality = of_rows([rows.cone is Cone.NONNEGATIVE for rows in program.rows])[terms.row]
        self.relaxes = is_inequality & (terms.value > 0) & (terms.feature == 0)
        is_linear = of_rows([rows.cone.is_linear for rows in program.rows])[terms.row]
        self.in_bound = is_linear & (self.counted(~self.is_constant) == 1)

    def counted(self, entries: Bools) -> Floats:
        """For each entry, how many of those its group has."""
        return np.bincount(self.group, entries, self.count)[self.group].astype(float)

    def largest(self, scales: Floats, among: Bools) -> Floats:
        """The size of each group, by those of its entries."""
        sizes = _reduced(np.maximum, self.group[among], (self.size * scales[self.slot])[among], self.count)
        return np.where(self.is_unscaled, 1.0, sizes)

    def balanced(self, sizes: Floats) -> Floats:
        """Fills in the sizes that the triples imply for their groups of unknown size."""
        if not self.exponents.size:
            return sizes
        (a, b, u), e = sizes[self.triples].T, self.exponents
        with np.errstate(all="ignore"):
            new_a = np.where(a > 0, a, np.where(b > 0, (u / b ** (1 - e)) ** (1 / e), u))
            new_b = np.where(b > 0, b, np.where(a > 0, (u / a**e) ** (1 / (1 - e)), u))
        result = sizes.copy()
        result[self.triples] = np.c_[new_a, new_b, np.where(u > 0, u, a**e * b ** (1 - e))]
        return result

    def implied(self, sizes: Floats, among: Bools, choose: np.ufunc) -> Floats:
        """For each slot, the scale at which those of its entries match their groups."""
        among = among & (sizes[self.group] > 0)
        matches = (sizes[self.group] / self.size)[among]
        return _reduced(choose, self.slot[among], matches, self.is_price.size)


def _groups(program: Program) -> tuple[Ints, Ints, Floats]:
    """The group of each row, the triples, and their exponents."""
    groups, triples, exponents = [np.zeros(0, np.intp)], [np.zeros((0, 3), np.intp)], [np.zeros(0)]
    count = 0
    for rows in program.rows:
        cone, position = np.divmod(np.arange(rows.terms.size), rows.dimension)
        cones, parts = rows.terms.size // rows.dimension, 3 if rows.cone in (Cone.ROTATED, Cone.POWER) else 1
        groups.append(count + parts * cone + np.minimum(position, parts - 1))
        if parts == 3:
            triples.append(count + np.arange(3 * cones).reshape(-1, 3))
            exponents.append(np.full(cones, rows.exponent or 0.5))
        count += parts * cones
    return np.concatenate(groups), np.concatenate(triples), np.concatenate(exponents)


def _reduced(choose: np.ufunc, index: Ints, values: Floats, count: int) -> Floats:
    result = np.full(count, np.inf if choose is np.minimum else 0.0)
    choose.at(result, index, values)
    return np.where(np.isfinite(result), result, 0)
