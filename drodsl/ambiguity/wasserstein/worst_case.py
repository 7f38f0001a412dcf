"""The worst-case distribution, read from the multipliers.

A piece's multiplier is the mass that takes its route. A norm row's is that mass times its move,
summed over the samples that share the row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.placement import kept_inside, rooms
from drodsl.ambiguity.wasserstein.transport import Mover, Route
from drodsl.base.arrays import Floats, Ints
from drodsl.base.tolerances import SOLVER_NOISE, TINY
from drodsl.compile.norms import length
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import Adversary, Point, fineness
from drodsl.data.distribution import Distribution, outcomes_of

# What a solver leaves on rows that do not bind: a share of a sample's weight, and of a typical move.
_NOISE, _DRIFT = 10 * SOLVER_NOISE, SOLVER_NOISE
_ESCAPE = SOLVER_NOISE  # the mass that is sent far away, where the supremum is only approached


@dataclass(eq=False)
class Flow:
    route: Route
    part: int
    mass: Floats  # for each sample of the route's group
    moves: Floats | None = None  # one row for all those samples, or one for each


class _Atoms(NamedTuple):
    weights: Floats
    sources: Ints
    moves: Floats
    labels: Ints

    @staticmethod
    def joined(parts: Sequence[_Atoms]) -> _Atoms:
        return _Atoms(*map(np.concatenate, zip(*parts, strict=True)))


def adversary(
    ball: Ball, flows: Sequence[Flow], multipliers: Sequence[Floats], masses_are_known: bool = True
) -> Adversary | None:
    riders: dict[Mover, list[Flow]] = {}
    for flow in flows:
        if flow.route.mover is not None and abs(flow.route.factor) == 1:
            riders.setdefault(flow.route.mover, []).append(flow)
    pushes = {mover: mover.bound.displacement(multipliers) for mover in riders}
    # All multipliers carry the weight that the risk has in the Lagrangian.
    weight = sum(float(np.maximum(flow.mass, 0).sum()) for flow in flows if flow.part == 0)
    if not weight > 0:
        return None
    push_weight = weight
    if not masses_are_known:
        total = sum(float(length(ball.norm, push).sum()) for push in pushes.values())
        # With a price that bounds every slope, no move gains anything.
        push_weight = (total / ball.radius or 1.0) if ball.has_budget else math.inf
    for flow in flows:
        flow.mass = np.maximum(flow.mass, 0) / weight
    is_whole = True
    for mover, members in riders.items():
        push = pushes[mover] / push_weight
        if ball.order == math.inf:
            _move_within_reach(mover, members, push)
        elif mover.group is not None:
            _move_each(ball, mover.group, members, push)
        else:
            is_whole &= _share_out(ball, members, push[0], flows)
    atoms = [_atoms(ball, each, [f for f in flows if f.route.group is each]) for each in ball.groups]
    return _finish(ball, _Atoms.joined(atoms), is_whole)


def stretched(
    ball: Ball, routes: Sequence[Route], growth: Sequence[Floats], point: Point, multipliers: Sequence[Floats]
) -> Adversary:
    """Each sample moves along its route's steepest direction, until its error has grown by `growth`."""
    parts, is_whole = [], True
    for route, rise in zip(routes, growth, strict=True):
        group, moves = route.group, np.zeros((route.group.rows.size, route.group.width))
        if route.mover is not None:
            push = route.factor * route.mover.bound.displacement(multipliers)
            rate = (push * point(route.slope, group.block)).sum(axis=1)
            is_whole &= bool((rate > 0).all())
            moves = push * np.divide(rise, rate, out=np.zeros_like(rise), where=rate > 0)[:, None]
        parts.append(_Atoms(group.weights, group.rows, moves, np.full(group.rows.size, group.label)))
    atoms = _Atoms.joined(parts)
    spent = float(np.hypot.reduce(np.sqrt(atoms.weights) * length(ball.norm, atoms.moves)))
    is_whole &= abs(spent - ball.radius) <= ball.radius / 100
    return _finish(ball, atoms._replace(moves=atoms.moves * (ball.radius / (spent or 1))), is_whole)


def least_share(ball: Ball) -> float:
    """The least share of a sample's weight that is not taken for a solver's noise."""
    return _NOISE * fineness(ball.risk)


def least_push(ball: Ball) -> float:
    """The least push, a mass times its move, that is not taken for a solver's noise."""
    return _DRIFT * fineness(ball.risk) * ball.stride


def _move_within_reach(mover: Mover, members: Sequence[Flow], push: Floats) -> None:
    """At order inf every move is within reach, however little mass takes it."""
    total = sum(flow.mass if mover.group else flow.mass.sum() for flow in members)
    masses = np.reshape(total, (-1, 1))
    for flow in members:
        flow.moves = flow.route.factor * push / np.where(masses > 0, masses, np.inf)


def _move_each(ball: Ball, group: SampleGroup, members: Sequence[Flow], push: Floats) -> None:
    """Sets the moves where each sample has a norm row, and so a push, of its own."""
    weights = group.weights
    matters = length(ball.norm, push) > least_push(ball) * weights
    total = sum(flow.mass for flow in members) + np.zeros(weights.size)
    if ball.order == 1:
        lacking = np.where(matters, np.maximum(2 * least_share(ball) * weights - total, 0), 0)
        members[0].mass, total = members[0].mass + lacking, total + lacking
    move = push * np.divide(1, total, out=np.zeros_like(total), where=matters & (total > 0))[:, None]
    for flow in members:
        flow.moves = flow.route.factor * move


def _share_out(ball: Ball, members: Sequence[Flow], push: Floats, flows: Sequence[Flow]) -> bool:
    """Spreads one push over the samples that share its row, and says whether it fits in the support."""
    if length(ball.norm, push[None])[0] <= least_push(ball):
        return True
    for flow in members:
        flow.mass = np.where(flow.mass > least_share(ball) * flow.route.group.weights, flow.mass, 0)
    if not any(flow.mass.any() for flow in members):
        if ball.order != 1:
            return True
        _escape(ball, members, push, flows)
    # Each sample goes the same share of the way that it has room for.
    spaces = [rooms(ball, flow.route.group, flow.route.factor * push) for flow in members]
    capacity = sum(flow.mass @ space for flow, space in zip(members, spaces, strict=True)) + 0 * push
    for flow, space in zip(members, spaces, strict=True):
        flow.moves = flow.route.factor * push * space / np.where(capacity > 0, capacity, 1)
    lost = push * (capacity <= 0)
    return bool(length(ball.norm, lost[None])[0] <= least_push(ball))


def _escape(ball: Ball, members: Sequence[Flow], push: Floats, flows: Sequence[Flow]) -> None:
    """Gives the route a little mass, from the sample that already lies farthest along it."""
    flow = min(members, key=lambda member: member.route.flips)
    group = flow.route.group
    sample = int(np.argmax(np.asarray(group.random @ (flow.route.factor * push))))
    weight = group.weights[sample]
    flow.mass[sample] = np.clip(_ESCAPE * fineness(ball.risk), 4 * least_share(ball) * weight, weight / 2)
    others = [f for f in flows if f.route.group is group and f.part == flow.part and f is not flow]
    for other in others:
        other.mass[sample] *= 1 - flow.mass[sample] / weight


def _atoms(ball: Ball, group: SampleGroup, flows: Sequence[Flow]) -> _Atoms:
    """A sample with no mass on any route stays as it is."""
    count = group.rows.size
    total = sum(flow.mass for flow in flows if flow.part == 0) + np.zeros(count)
    idle = np.flatnonzero(total <= 0)
    still = np.zeros((idle.size, group.width))
    found = [_Atoms(np.ones(idle.size), idle, still, np.full(idle.size, group.label))]
    for label in sorted({flow.route.label for flow in flows}):
        parts: dict[int, list[Flow]] = {}
        for flow in flows:
            if flow.route.label == label:
                parts.setdefault(flow.part, []).append(flow)
        share = sum(flow.mass for flow in parts[0]) / np.maximum(total, TINY)
        # The parts are coupled by their quantiles: an atom is an interval on which each keeps one piece.
        ends = [np.cumsum([flow.mass for flow in members], axis=0) for members in parts.values()]
        ends = [end / np.maximum(end[-1], TINY) for end in ends]
        cuts = np.sort(np.concatenate([np.zeros((1, count)), *ends]), axis=0)
        widths = np.diff(cuts, axis=0) * share
        interval, sample = np.nonzero(widths > least_share(ball))
        middle = (cuts[interval, sample] + cuts[interval + 1, sample]) / 2
        moves = np.zeros((sample.size, group.width))
        for members, end in zip(parts.values(), ends, strict=True):
            choice = (end[:, sample] < middle).sum(axis=0)
            for k, flow in enumerate(members):
                if flow.moves is not None:
                    takers = np.flatnonzero(choice == k)
                    moves[takers] += np.broadcast_to(flow.moves, (count, group.width))[sample[takers]]
        found.append(_Atoms(widths[interval, sample], sample, moves, np.full(sample.size, label)))
    shares, samples, moves, labels = _Atoms.joined(found)
    weights = group.weights[samples] * shares / np.bincount(samples, shares, count)[samples]
    return _Atoms(weights, group.rows[samples], moves, labels)


def _finish(ball: Ball, atoms: _Atoms, is_whole: bool) -> Adversary:
    """Takes out what the solver's tolerances have left beyond the support or the radius."""
    moves = kept_inside(ball, atoms.sources, atoms.moves)
    is_whole &= bool(atoms.weights @ length(ball.norm, moves - atoms.moves) <= least_push(ball))
    is_whole &= ball.has_budget or not ball.omits_support
    weights, sources, moves, labels = _within_radius(ball, atoms._replace(moves=moves))
    order = np.argsort(sources, kind="stable")
    return Adversary(Distribution(weights[order], sources[order], moves[order], labels[order]), is_whole)


def _within_radius(ball: Ball, atoms: _Atoms) -> _Atoms:
    (weights, sources, moves, labels), own = atoms, outcomes_of(ball.samples).labels
    labels = labels if ball.flips else own[sources]
    flipped, lengths = labels != own[sources], length(ball.norm, moves)
    transport_costs = np.where(flipped, ball.label_cost, 0.0)
    if ball.order == math.inf:
        spare = ball.radius - transport_costs
        shares = np.divide(spare, lengths, out=np.ones_like(lengths), where=lengths > spare)
        return _Atoms(weights, sources, moves * shares[:, None], labels)
    with np.errstate(over="ignore"):
        spent = float(weights @ ((lengths + transport_costs) / ball.radius) ** ball.order)
    if spent <= 1 or not ball.has_budget:
        return _Atoms(weights, sources, moves, labels)
    # Moves get shorter. A flip cannot, so part of its mass goes home: to the unmoved atom, if there is one.
    moves = np.where(flipped[:, None], moves, moves / spent ** (1 / ball.order))
    stays = lengths + transport_costs == 0
    home = stays & (np.bincount(sources, stays)[sources] == 1)
    returned = np.bincount(sources, weights * flipped * (1 - 1 / spent), ball.samples.count).astype(float)
    weights = np.where(flipped, weights / spent, weights + home * returned[sources])
    returned[sources[home]] = 0
    extra = np.flatnonzero(returned)
    unmoved = _Atoms(returned[extra], extra, np.zeros((extra.size, moves.shape[1])), own[extra])
    return _Atoms.joined([_Atoms(weights, sources, moves, labels), unmoved])
