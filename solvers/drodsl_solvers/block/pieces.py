"""Finds the blocks whose locals have closed forms, so that a sample is just a convex function of its ports.

A local that only bounds a convex function from above, and that only raises the cost, equals that function.
Its arguments may hold other such locals, as when a set reweights a loss.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.memo import weak_cache
from drodsl.base.tolerances import TINY
from drodsl.program.matrices import times
from drodsl_solvers.block.cones import Cones, Nonnegative, SecondOrder
from drodsl_solvers.block.entropic import Exponential, Softplus
from drodsl_solvers.block.forms import Envelope, Form, Growth, Maximum, Perspective, Square, Wall
from drodsl_solvers.block.plan import Plan
from drodsl_solvers.block.ports import Ports
from drodsl_solvers.block.structure import Template

_MOST_LOCALS = 8  # with more, nearly every sample is close to some kink
# A curved cone's arguments from its rows. The first is the one that the local bounds.
_ARGUMENTS: dict[type[Cones], list[Floats]] = {
    Exponential: [np.array([[0.0, -1, 0], [-1, 0, 0], [0, 0, 1]])],
    SecondOrder: [np.array([[-1, -side, 0], [0, 0, 1], [1, -side, 0]]) / 2 for side in (1, -1)],
}


@dataclass(frozen=True)
class Node:
    """A local's value, in units of its cost if it has one, is a form of one run of the arguments."""

    local: int
    form: Form
    run: slice
    inputs: tuple[int, ...] = ()  # the locals in its arguments
    hidden: "tuple[int, Node] | None" = None  # an envelope's free local, and the node of its square
    heat: float = 1.0  # its temperature over the table's

    @cached_property
    def is_kink(self) -> bool:
        return self.form == Wall() or (self.form == Maximum() and self.run.stop - self.run.start > 1)

    @property
    def is_curved(self) -> bool:
        return self.form != Maximum()


@dataclass(frozen=True, eq=False)
class Pieces:
    """The arguments are slopes @ ports + mixing @ h + couplings @ (the nodes' values)."""

    template: Template
    bending_ports: Ports
    mixing: Floats  # (arguments, rows)
    slopes: Floats
    couplings: Floats
    units: Floats  # a node's value over its local's
    prices: Floats  # of the nodes' values
    nodes: list[Node]  # each after its inputs

    @cached_property
    def has_kinks(self) -> bool:
        return any(node.is_kink for node in self.nodes)

    @property
    def has_wall(self) -> bool:
        return any(node.form == Wall() for node in self.nodes)

    @property
    def is_plain(self) -> bool:
        return all(isinstance(node.form, Maximum) and not node.inputs for node in self.nodes)

    def shares_of(self, multipliers: Floats) -> Floats:
        """The shares from which the chain rule gives these multipliers, mended to cancel locals' costs."""
        chain = times(self.template.layout.back, -self.mixing.T)
        shares = np.linalg.solve(chain, multipliers).astype(float)
        for node in (node for node in self.nodes if node.form != Wall()):
            own = shares[node.run]
            own += TINY * (not isinstance(node.form, Perspective))  # a sample may have no price at all
            own /= own[0].copy() if isinstance(node.form, Perspective) else own.sum(axis=0)
        return shares


@weak_cache
def find_pieces(plan: Plan) -> Pieces | None:
    template = plan.template
    if plan.varying.size or template.links.row.size or not 0 < template.locals <= _MOST_LOCALS:
        return None
    own, ports = np.hsplit(dense(plan.fixed), [template.locals])
    # Rows that only cap the locals belong to one more local, which is always 0.
    has_wall = bool(_caps(own[_linear(template)]).any())
    own, costs = np.pad(own, ((0, 0), (0, int(has_wall)))), np.append(template.cost, [1] * has_wall)
    units = np.where(costs > 0, costs, 1)
    if (template.cost < 0).any() or (found := _nodes(template, own / units)) is None:
        return None
    nodes, mixing = found
    couplings, slopes = mixing @ (own / units), mixing @ ports
    for node in nodes.values():
        couplings[node.run, node.local] = 0
    is_read = np.bincount(template.constants.row, minlength=len(own)) > 0
    is_bare = ~slopes.any(axis=1) & ~(mixing != 0)[:, is_read].any(axis=1)  # arguments of locals alone
    for node in list(nodes.values()):
        if isinstance(node.form, Square) and couplings[tail := node.run.start + 1].any():
            inner = int(np.abs(couplings[tail]).argmax())
            if not is_bare[tail] or np.count_nonzero(couplings[tail]) > 1 or template.cost[inner]:
                return None
            if inner in nodes and np.count_nonzero(couplings[:, inner]) == 1:
                nodes[node.local] = replace(node, form=Square(is_one_sided=True))
            elif inner in nodes or not _enveloped(nodes, node, inner, template, mixing, slopes, couplings):
                return None
    ordered = _ordered(nodes, couplings)
    if ordered is None or sum(3 if node.hidden else 1 for node in ordered) < units.size:
        return None
    return Pieces(
        template,
        plan.bending_ports,
        mixing,
        slopes,
        couplings,
        units,
        costs / units,
        _heated(ordered, slopes[:, : template.ports.margins]),
    )


def _heated(nodes: list[Node], slopes: Floats) -> list[Node]:
    """A shallow kink is kept colder than a steep one, so that about as many samples lie near each."""
    bends = [np.ptp(slopes[n.run], axis=0).max(initial=0) * (n.form == Maximum()) for n in nodes]
    return [replace(n, heat=float(b / max(bends))) if b else n for n, b in zip(nodes, bends, strict=True)]


def _linear(template: Template) -> Ints:
    runs = (run.rows for run in template.layout.runs if run.kind is Nonnegative)
    return np.arange(template.entries.size)[next(runs, slice(0))]


def _caps(own: Floats) -> Bools:
    caps: Bools = (own.min(axis=1) < 0) & (own.max(axis=1) <= 0)
    return caps


def _nodes(template: Template, own: Floats) -> tuple[dict[int, Node], Floats] | None:
    """Gives each row to the local that it bounds from below. Returns the nodes and the mixing."""
    found: list[tuple[int, Form, Ints, Floats]] = []
    linear, is_squared = _linear(template), np.zeros(own.shape[1], dtype=bool)
    for run in template.layout.runs:
        if run.kind is Nonnegative:
            continue
        for rows in np.arange(run.start, run.rows.stop).reshape(run.dimension, -1).T:
            if (curved := _curved(run.kind, own[rows])) is None:
                return None
            found.append((curved[0], curved[1], rows, curved[2]))
            is_squared |= (own[rows[-1]] != 0) & (run.kind is SecondOrder)
    # A local that is squared, and held from both sides, is an envelope's free one.
    raised = (own[linear] > 0) & ~(is_squared & (own[linear] < 0).any(axis=0))
    caps = _caps(own[linear])
    if (raised.sum(axis=1) + caps != 1).any():
        return None
    if (rows := linear[caps]).size:
        found.append((template.locals, Wall(), rows, np.diag(1 / own[rows].min(axis=1))))
    for local in np.flatnonzero(raised.any(axis=0)).tolist():
        rows = linear[raised[:, local]]
        found.append((local, Maximum(), rows, np.diag(-1 / own[rows, local])))
    nodes, mixing, start = {}, np.zeros((len(own), len(own))), 0
    for local, form, rows, arguments in found:
        nodes[local] = Node(local, form, slice(start, start := start + rows.size))
        mixing[nodes[local].run, rows] = arguments
    return (nodes, mixing) if len(nodes) == len(found) else None


def _curved(kind: type[Cones], own: Floats) -> tuple[int, Form, Floats] | None:
    """The local that a cone bounds, its form, and its arguments from the cone's rows."""
    for arguments in [-np.eye(len(own))] if kind is Softplus else _ARGUMENTS.get(kind, []):
        if len(arguments) != len(own):
            break
        held = arguments @ own
        others = held[1:] - held[:1] * (kind is Softplus)
        if (bounded := np.flatnonzero((held[0] < 0) & ~others.any(axis=0))).size == 1:
            factor = -1 / held[0, bounded[0]]
            form = Maximum(factor) if kind is Softplus else Square() if kind is SecondOrder else Growth()
            return int(bounded[0]), form, factor * arguments
    return None


def _enveloped(
    nodes: dict[int, Node],
    square: Node,
    inner: int,
    template: Template,
    mixing: Floats,
    slopes: Floats,
    couplings: Floats,
) -> bool:
    """Joins a free local and its square to the two pieces that hold both, if there are such."""
    pair = [inner, square.local]
    users = [n for n in nodes.values() if n is not square and couplings[n.run, pair].any()]
    constants = template.constants.premultiplied(mixing[square.run]).merged()
    is_simple = not (slopes[square.run].any() or constants.feature.any() or template.cost[square.local])
    if len(users) != 1 or not is_simple or np.count_nonzero(couplings[square.run]) > 1:
        return False
    user, (offset, _, divisor) = users[0], np.bincount(constants.row, constants.value, 3)
    tilts, weights = couplings[user.run, pair].T
    if not user.is_kink or tilts.size != 2 or offset or weights[0] != weights[1] or tilts[0] == tilts[1]:
        return False
    if min(weights[0], divisor) <= 0:
        return False
    stiffness = weights[0] * couplings[square.run.start + 1, inner] ** 2 / divisor
    nodes[user.local] = replace(user, form=Envelope((tilts[0], tilts[1]), stiffness), hidden=(inner, square))
    del nodes[square.local]
    return True


def _ordered(nodes: dict[int, Node], couplings: Floats) -> list[Node] | None:
    """With their inputs. None unless each node rises with its inputs, and none of those depends on it."""
    linked = {}
    for local, node in nodes.items():
        held = couplings[node.run].copy()
        if node.hidden:
            held[:, [node.hidden[0], node.hidden[1].local]] = 0
        inputs = tuple(np.flatnonzero(held.any(axis=0)).tolist())
        if (
            (held < 0).any()
            or (isinstance(node.form, Perspective) and held[2].any())
            or set(inputs) - set(nodes)
        ):
            return None
        linked[local] = replace(node, inputs=inputs)
    try:
        return [linked[k] for k in TopologicalSorter({k: n.inputs for k, n in linked.items()}).static_order()]
    except CycleError:
        return None
