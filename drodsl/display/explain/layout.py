"""Symbols for a program's samples, columns and variables. Alike blocks and alike families share one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.display.explain.constants import size_in_words, values_in_words
from drodsl.display.explain.tree import SAMPLE, Kind, Node, Symbol, at, op
from drodsl.ir.tables import Selection, TableSpec
from drodsl.program.cones import Cone
from drodsl.program.grouping import disjoint_groups
from drodsl.program.program import Block, Program, Role, Variables

_FOLDED = 3  # this many alike families of variables become one with an index
_LETTERS = {
    "radius_price": "λ",
    "sample_loss": "s",
    "support_multiplier": "g h",
    "level": "η",
    "threshold": "τ",
}
_ROLES = {Role.AUXILIARY: "t u v z r q", Role.PRICE: "μ ξ ζ β"}


@dataclass(frozen=True)
class Operand:
    """What a coefficient can multiply."""

    node: Node
    shape: tuple[int, ...]
    group: Group | None = None
    matrix: Operand | None = None  # of which this lists all the entries

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Group:
    """Blocks with alike families, such as the classes of one table. The index i runs over them all."""

    def __init__(self, program: Program, instance: Instance, table: str | None, members: list[int]) -> None:
        self.members, self._blocks = members, [program.blocks[k] for k in members]
        self.table = table
        self._rows = np.concatenate([block.sources for block in self._blocks])
        count = self._rows.size
        about = f"{count:,} points that the compiler chose"
        self.samples = Symbol(Kind.SAMPLES, "I", about, members, identity=("samples", *members))
        weight = Symbol(Kind.WEIGHT, "p", "the sample's weight", identity=("p", table or tuple(members)))
        self.weight: Node = at(weight, SAMPLE)
        self.which = _which(f"which of {len(members):,} groups of samples holds the sample, from 0", members)
        self.signs: Ints | None = None  # of each block's label, if there are two classes
        self.label: Node = 1.0
        self.columns: list[Operand] = [Operand(1.0, ())]
        # For each feature: its operand, and its entry in that.
        self.column, self.entry = np.zeros((2, 1 + self._blocks[0].data.shape[1]), dtype=np.intp)
        if table is not None:
            samples, spec = instance.tables[table], instance.model.tables[table]
            self._name_samples(table, samples)
            self._name_classes(spec, samples)
            self._name_columns(spec, samples)
        self._name_other_columns(program)

    @cached_property
    def shares(self) -> Node:
        about = "the sample's share in the mean of each group: a vector that is 0 but for its own group"
        return at(Symbol(Kind.WEIGHT, "a", about), SAMPLE)

    def _name_samples(self, table: str, samples: Samples) -> None:
        count = self._rows.size
        about = "the" if count == samples.count else f"{count:,} of the"
        about += f" {samples.count:,} rows of {table}"
        identity = ("samples", table, np.sort(self._rows).tobytes())
        self.samples = Symbol(Kind.SAMPLES, "I", about, self.members, identity=identity)
        if not np.ptp(samples.weights):
            about = f"the number of rows of {table}: {samples.count:,}"
            self.weight = op(
                "over", 1.0, Symbol(Kind.CONSTANT, "N", about, samples.count, identity=("N", table))
            )

    def _name_classes(self, spec: TableSpec, samples: Samples) -> None:
        if not (label := samples.label):
            return
        classes = np.concatenate([np.unique(label.codes[block.sources]) for block in self._blocks])
        if classes.size > len(self.members):  # a block holds several
            return
        if spec.label and len(label.names) == 2:
            self.signs = 2 * classes - 1
            self.label = at(Symbol(Kind.CLASS, spec.label.name, "", self.signs, True), SAMPLE)
        if np.array_equal(classes, np.arange(classes.size)):
            self.which = _which("the sample's class, from 0 in sorted order", self.members)

    def _name_columns(self, spec: TableSpec, samples: Samples) -> None:
        """The random columns come first in a block, and a given one is found by its values."""
        width = samples.random.shape[1]
        derived = self._data(np.arange(width, self.column.size - 1))
        known = {column.tobytes(): width + 1 + k for k, column in enumerate(derived.T)}
        given = np.array([known.pop(c.tobytes(), 0) for c in samples.given[self._rows].T], dtype=np.intp)
        for selections, features in ((spec.random, 1 + np.arange(width)), (spec.given, given)):
            for name, own in _split(samples, selections, features):
                if own.size and own.all():
                    self._add(Symbol(Kind.COLUMN, name, "", own, True))

    def _name_other_columns(self, program: Program) -> None:
        """One that multiplies nothing but the sample's own binaries is a big-M."""
        is_switch, is_big_m = np.zeros(program.slot_count, dtype=bool), np.ones(self.column.size, dtype=bool)
        for family in program.variables:
            is_switch[family.slots] = family.integer and family.role is not Role.DECISION
        used = np.zeros_like(is_big_m)
        for terms in (rows.terms for rows in program.rows if rows.block in self.members):
            used[terms.feature], is_big_m[terms.feature[~is_switch[terms.slot]]] = True, False
        for chosen, letters, what in (
            (~is_big_m, "φ ψ", "data worked out before the solve"),
            (is_big_m & used, "M", "big-M, which switches the row off"),
        ):
            if (features := 1 + np.flatnonzero((chosen & (self.column == 0))[1:])).size:
                shape = features.shape if features.size > 1 else ()
                values = values_in_words(self._data(features - 1))
                about = f"{what}: {size_in_words(shape)} for each sample, {values}"
                self._add(Symbol(Kind.COLUMN, letters, about, features.reshape(shape)))

    def _data(self, columns: Ints) -> Floats:
        return np.vstack([dense(block.data[:, columns]) for block in self._blocks])

    def _add(self, symbol: Symbol) -> None:
        features = symbol.value.ravel()
        self.column[features], self.entry[features] = len(self.columns), np.arange(features.size)
        self.columns.append(Operand(at(symbol, SAMPLE), symbol.value.shape))


def _which(about: str, members: list[int]) -> Node:
    return at(Symbol(Kind.CLASS, "c", about, np.arange(len(members))), SAMPLE)


def _split(samples: Samples, selections: tuple[Selection, ...], joined: Ints) -> Iterator[tuple[str, Ints]]:
    sizes = [len(samples.facts.columns.get(selection.name, ())) for selection in selections]
    if sum(sizes) == joined.size:
        for selection, own in zip(selections, np.split(joined, np.cumsum(sizes)[:-1]), strict=False):
            is_number = own.size == len(selection.columns) == 1 and not selection.excepting
            yield selection.name, own.reshape(()) if is_number else own


class Layout:
    def __init__(
        self, program: Program, instance: Instance, predictors: Collection[str], recourse: Mapping[str, int]
    ) -> None:
        """`recourse` has the sizes of the decisions whose copy for each sample is to keep their name."""
        self._predictors = predictors
        self.users: set[str] = set()  # the families that are written under their own names
        self.variables: list[Operand] = [Operand(1.0, ())]
        self.integers: list[Operand] = []
        # For each slot: its operand, its entry in that, and its block's position in its group.
        self.variable, self.entry, self.member = np.zeros((3, program.slot_count), dtype=np.intp)
        self.rows: dict[int | None, list[int]] = defaultdict(list)  # the families of each block
        families: dict[int | None, list[Variables]] = defaultdict(list)
        for k, rows in enumerate(program.rows):
            self.rows[rows.block].append(k)
        for family in program.variables:
            families[family.block].append(family)

        tables = [_table_of(block, instance) for block in program.blocks]

        def outline(k: int) -> tuple[Hashable, set[int]]:
            block, own = program.blocks[k], [program.rows[r] for r in self.rows[k]]
            shapes = tuple((r.name, r.cone, r.dimension, r.exponent, r.terms.size) for r in own)
            key = (tables[k], block.data.shape[1], shapes, tuple(map(_likeness, families[k])))
            return key, set(block.sources.tolist() if tables[k] else ())

        alike = disjoint_groups(map(outline, range(len(tables))))
        self.groups = [Group(program, instance, tables[members[0]], members) for members in alike]

        counts = Counter(v.name for k in (None, *(g.members[0] for g in self.groups)) for v in families[k])
        self._recourse = {name: size for name, size in recourse.items() if counts[name] == 1}

        for group in (None, *self.groups):
            copies: dict[object, list[tuple[Variables, ...]]] = defaultdict(list)
            for across in zip(*(families[k] for k in (group.members if group else [None])), strict=True):
                copies[_likeness(across[0])].append(across)
            for each in copies.values():
                for together in [each] if len(each) >= _FOLDED else [[one] for one in each]:
                    self._add(together, group)
        semidefinite = (rows.terms.slot for rows in program.rows if rows.cone is Cone.SEMIDEFINITE)
        self.in_matrices = {k for slots in semidefinite for k in self.variable[slots].tolist()}

    def _add(self, together: list[tuple[Variables, ...]], group: Group | None) -> None:
        """`together` lists the families that get one symbol, each with its copy in every block."""
        first = together[0][0]
        starts = np.array([[family.start for family in across] for across in together]).T
        shape = (len(together),) * (len(together) > 1) + first.shape
        slots = (starts[..., None] + np.arange(first.size)).reshape(len(starts), *shape)
        is_users = first.role is Role.DECISION or bool(group and self._recourse.get(first.name) == first.size)
        if is_users and first.name in self._predictors:
            potentials = f"of the potentials that {first.name} is made from, by class"
            self._name(slots[..., :-1], "W V", f"the weights {potentials}", group)
            self._name(slots[..., -1], "b β", f"the intercepts {potentials}", group)
        elif is_users:
            self.users.add(first.name)
            self._name(slots, first.name, f"the decision {first.name}", group, is_users)
        else:
            letters = f"{_LETTERS.get(first.name, '')} {_ROLES[first.role]}"
            self._name(slots, letters, f"the program's variable {first.name}", group)
        if first.integer:
            self.integers.append(self.variables[-1])

    def _name(
        self, slots: Ints, letters: str, what: str, group: Group | None, is_users: bool = False
    ) -> None:
        """The first axis of `slots` runs over the group's blocks."""
        shape, flat = slots.shape[1:], slots.reshape(len(slots), -1)
        self.variable[flat], self.entry[flat] = len(self.variables), np.arange(flat.shape[1])
        self.member[flat] = np.arange(len(flat))[:, None]
        about = f"{what}: {size_in_words(shape)}" + " for each sample" * bool(group)
        symbol = Symbol(Kind.VARIABLE, letters, about, slots if group else slots[0], is_users)
        self.variables.append(Operand(at(symbol, SAMPLE) if group else symbol, shape, group))


def _likeness(family: Variables) -> object:
    return family.name, family.shape, family.role, family.integer


def _table_of(block: Block, instance: Instance) -> str | None:
    """The table whose rows, with their weights, these samples are."""
    for name, samples in sorted(instance.tables.items(), key=lambda item: -item[1].random.shape[1]):
        width, rows = samples.random.shape[1], block.sources
        fits = block.data.shape[1] >= width and 0 <= rows.min() <= rows.max() < samples.count
        if name not in instance.model.tables:  # the compiler made it
            continue
        if not fits or np.unique(rows).size < rows.size or (samples.weights[rows] != block.weights).any():
            continue
        difference: Any = samples.random[rows] - block.data[:, :width]
        if not abs(difference).sum():
            return name
    return None
