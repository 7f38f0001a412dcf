"""Reads a Program as shared rows and one template of rows for each block.

    minimise    cost . z + z' Q z / 2 + sum_i weight_i (c . x_i + x_i' K x_i / 2)
    subject to  G z + h in cones,    A_i x_i + h_i in cones,    x_i = (locals of sample i, its ports)

A weighted sum L u in a shared row becomes a shared variable l, tied by the term v (sum_i weight_i L u_i - l).
Its multiplier v is kept among the shared variables too, and Q and K hold those products.
"""

from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.program.affine import Affine
from drodsl.program.matrices import ONCE, matrix
from drodsl.program.program import Program
from drodsl_solvers.block.layout import Layout, lay_out
from drodsl_solvers.block.ports import Ports, find_ports


@dataclass(frozen=True, eq=False)
class Definition:
    """Per-sample variables that are functions of the shared ones, and are substituted."""

    family: int  # of rows: value * (expression - variable) == 0
    variables: int
    expression: Affine
    factors: Floats  # minus each variable's coefficient in its row


@dataclass(frozen=True, eq=False)
class Template:
    """One sample's problem. Its nodes are its locals, then its ports."""

    families: tuple[int, ...]
    layout: Layout
    definitions: tuple[Definition, ...]
    slots: Ints  # of the locals
    ports: Ports
    entries: Affine  # A, with nodes for slots
    constants: Affine  # h
    cost: Floats  # c, per local
    links: Affine  # K: row k holds the ports that multiply local k

    @property
    def locals(self) -> int:
        return self.slots.size

    @property
    def nodes(self) -> int:
        return self.slots.size + self.ports.count


@dataclass(frozen=True, eq=False)
class Core:
    """The shared problem. z lists the shared slots, then each l, then each v."""

    families: tuple[int, ...]
    layout: Layout
    slots: Ints
    links: int
    matrix: Matrix  # G
    offset: Floats  # h
    constant: float
    cost: Floats
    quadratic: Matrix  # Q

    @property
    def size(self) -> int:
        return self.cost.size

    def priced(self, program: Program) -> "Core":
        costs = _costs(program)
        return replace(
            self, constant=float(costs[0]), cost=np.r_[costs[self.slots], np.zeros(2 * self.links)]
        )


@dataclass(frozen=True, eq=False)
class Structure:
    core: Core
    templates: tuple[Template, ...]


def analyse(program: Program) -> Structure:
    """The costs of the shared variables are left for `Core.priced`."""
    slots = np.flatnonzero(program.slot_blocks < 0)[1:]
    position = np.full(program.slot_count, -1)
    position[slots] = np.arange(slots.size)
    families = tuple(k for k, family in enumerate(program.rows) if family.block is None)
    layout = lay_out([program.rows[k] for k in families])
    terms = layout.terms
    summed = terms.where(program.slot_blocks[terms.slot] >= 0)
    linking, link = np.unique(summed.row, return_inverse=True)
    sums = slots.size + np.arange(linking.size)
    prices, size = sums + linking.size, slots.size + 2 * linking.size

    direct, fixed = terms.where(position[terms.slot] >= 0), terms.where(terms.slot == 0)
    core = Core(
        families,
        layout,
        slots,
        linking.size,
        matrix(
            np.r_[direct.row, linking],
            np.r_[position[direct.slot], sums],
            np.r_[direct.value, np.ones(linking.size)],
            (terms.size, size),
            ONCE,
        ),
        np.bincount(fixed.row, fixed.value, terms.size).astype(float),
        0.0,
        np.zeros(size),
        matrix(np.r_[sums, prices], np.r_[prices, sums], -1.0, (size, size), ONCE),
    )
    priced = replace(summed, size=size, row=prices[link])
    blocks, cost = range(len(program.blocks)), _costs(program)
    return Structure(core, tuple(_template(program, block, position, cost, priced) for block in blocks))


def _costs(program: Program) -> Floats:
    return np.bincount(program.objective.slot, program.objective.value, program.slot_count).astype(float)


def _template(program: Program, block: int, position: Ints, cost: Floats, priced: Affine) -> Template:
    """`priced` holds the per-sample terms of the linking rows, each in the row of its multiplier."""
    priced = priced.where(program.slot_blocks[priced.slot] == block)
    definitions = _definitions(program, block, np.r_[np.flatnonzero(cost), priced.slot])
    substituted = {definition.family for definition in definitions}
    families = tuple(k for k, rows in enumerate(program.rows) if rows.block == block and k not in substituted)
    layout = lay_out([program.rows[k] for k in families])
    terms, is_local = layout.terms, program.slot_blocks == block
    for definition in definitions:
        defined = program.variables[definition.variables].slots
        is_local[defined] = False
        inside = (terms.slot >= defined.start) & (terms.slot < defined.stop)
        uses = terms.where(inside)
        expanded = definition.expression.take(uses.slot - defined.start) * uses.value
        terms = terms.where(~inside) + expanded.scatter(uses.row, terms.size)

    slots, node = np.flatnonzero(is_local), np.cumsum(is_local) - 1
    own, shared = terms.where(is_local[terms.slot]), terms.where(position[terms.slot] >= 0)
    forms, uses, margins = find_ports(replace(shared, slot=position[shared.slot]), priced.size)
    prices, price = np.unique(priced.row, return_inverse=True)
    features = program.blocks[block].data.shape[1]
    return Template(
        families,
        layout,
        definitions,
        slots,
        Ports(Affine.stack([forms, Affine.of_slots(prices)]), margins, priced.size, features),
        replace(own, slot=node[own.slot]) + replace(uses, slot=uses.slot + slots.size),
        terms.where(terms.slot == 0),
        cost[slots],
        replace(priced, size=slots.size, row=node[priced.slot], slot=slots.size + forms.size + price),
    )


def _definitions(program: Program, block: int, summed: Ints) -> tuple[Definition, ...]:
    """Any definition that is not of shared variables alone stays an equality."""
    members = [(k, rows) for k, rows in enumerate(program.rows) if rows.block == block]
    kept = np.concatenate([summed, *(rows.terms.slot[rows.terms.feature > 0] for _, rows in members)])
    found = []
    for k, rows in members:
        if rows.defines is None:
            continue
        family, is_own = program.variables[rows.defines], program.slot_blocks[rows.terms.slot] >= 0
        own = rows.terms.where(is_own)
        is_plain = own.row.size == family.size == own.size and (own.slot == family.start + own.row).all()
        if is_plain and not np.isin(own.slot, kept).any():
            factors = -np.bincount(own.row, own.value).astype(float)
            found.append(Definition(k, rows.defines, rows.terms.where(~is_own) * (1 / factors), factors))
    return tuple(found)
