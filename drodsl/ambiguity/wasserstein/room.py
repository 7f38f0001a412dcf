"""Whether a support that was left out binds, where the samples lie on a cluster.

The multiplier of a slope's norm row is a push: the sum of the masses that take that slope, times their moves.
If those samples have room for it, the same multipliers prove the same bound with the support.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.placement import UNLIMITED, Rooms
from drodsl.ambiguity.wasserstein.transport import Mover, Route
from drodsl.ambiguity.wasserstein.worst_case import least_push, least_share
from drodsl.base.arrays import Floats, dense
from drodsl.base.parts import Parts
from drodsl.compile.norms import length

if TYPE_CHECKING:
    from drodsl.program.distributed import Weighed


class Rider(NamedTuple):
    """Where the masses on a route are found."""

    block: int
    family: int
    entry: int
    push: Floats  # in the route's own direction


def has_room(
    ball: Ball, rows: Sequence[tuple[Route, int, int]], multipliers: Sequence[Floats], parts: "Parts[Weighed]"
) -> bool:
    """`rows` has each route, with the family and the entry of its masses."""
    riders: dict[Mover, list[Rider]] = {}
    for route, family, entry in rows:
        if route.mover is not None and abs(route.factor) == 1:
            if route.mover.group is not None:
                return False
            push = route.factor * route.mover.bound.displacement(multipliers)[0]
            riders.setdefault(route.mover, []).append(Rider(route.group.block, family, entry, push))
    places = [(family, entry) for _, family, entry in rows]
    found = parts.map(_on_part, Rooms.of(ball), list(riders.values()), places, least_share(ball))
    weight = sum(own for own, _ in found)
    for k, members in enumerate(riders.values()):
        masses, capacities, least = zip(*(each for _, own in found for each in own[k]), strict=True)
        # Only at order 1 may the samples go unequal ways.
        capacity = sum(capacities) if ball.order == 1 else min(least) * sum(masses)
        lost = members[0].push * np.maximum(1 - capacity, 0)
        if length(ball.norm, lost[None])[0] > least_push(ball) * weight:
            return False
    return True


def _on_part(
    part: "Weighed", rooms: Rooms, riders: list[list[Rider]], places: list[tuple[int, int]], noise: float
) -> tuple[float, list[list[tuple[float, Floats, float]]]]:
    """All the mass. Then for each rider its mass, the sum of mass times room, and the least room."""

    def measured(rider: Rider) -> tuple[float, Floats, float]:
        block, masses = part.blocks[rider.block], part.multipliers[rider.family][:, rider.entry]
        held = np.flatnonzero(masses > 0)
        room = rooms(dense(block.data[held][:, : rider.push.size]), rider.push)
        matters = masses[held] > noise * block.weights[held]
        return float(masses[held] @ matters), masses[held] @ room, float(room[matters].min(initial=UNLIMITED))

    weight = sum(float(part.multipliers[family][:, entry].sum()) for family, entry in places)
    return weight, [list(map(measured, members)) for members in riders]
