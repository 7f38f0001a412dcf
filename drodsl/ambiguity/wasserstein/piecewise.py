"""The dual for a loss that is the largest of its affine pieces.

    minimise budget + mean s_i, with piece(x_i) + surcharge <= s_i for each sample, piece and label

Where the adversary's problem splits by coordinate, addends over separate random values each get
their own s_ik, and their pieces are never multiplied out.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from drodsl.ambiguity.wasserstein.ball import Ball
from drodsl.ambiguity.wasserstein.room import has_room
from drodsl.ambiguity.wasserstein.transport import Route, Transport
from drodsl.ambiguity.wasserstein.worst_case import Flow, adversary
from drodsl.base.arrays import Floats
from drodsl.base.frozen import frozen
from drodsl.base.parts import Parts
from drodsl.compile.pieces import Loss
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import Adversary, Dual, Point, fineness
from drodsl.program.affine import Affine

if TYPE_CHECKING:
    from drodsl.program.distributed import Weighed

_FEW_MAXIMA = 16
_SEPARATE = "each has its own variable, so their pieces are not multiplied out"


@frozen(eq=True)
class Piece:
    loss: Loss
    part: int
    terms: Affine


@frozen(eq=True)
class PieceRow:
    """Where a piece's multiplier, the mass that takes its route, is found."""

    piece: Piece
    route: Route
    family: int
    entry: int


def dual(ball: Ball) -> Dual:
    transport = Transport(ball)
    at_once = _bound_at_once(transport)
    worst, known = (at_once[0], []) if at_once else bound_pieces(transport, ball.losses)

    def recover(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        rows = at_once[1]() if at_once else known
        found = flows(rows, multipliers)
        if fineness(ball.risk) < 1:
            _level_tails(ball, rows, found)
        return adversary(ball, found, multipliers)

    def fits(multipliers: Sequence[Floats], parts: "Parts[Weighed]") -> bool:
        rows = at_once[1]() if at_once else known
        # The moves of separate maxima add up, and only a box is sure to hold their sum.
        is_apart = not any(row.piece.part for row in rows) or (ball.region and ball.region.box) is not None
        return is_apart and has_room(ball, [(r.route, r.family, r.entry) for r in rows], multipliers, parts)

    means = [ball.context.mean(worst[group], group) for group in ball.groups]
    value = Affine.total([transport.budget, *means])
    # Where the samples share the multipliers of a box, each separate maximum has only a few.
    saves_much = not (at_once or (ball.separates and any(row.piece.part for row in known)))
    return Dual(
        value,
        recover,
        transport.witness,
        transport.radius_price,
        ball.omits_support,
        ball.support is not None and ball.can_omit_support and saves_much,
        has_room=fits,
    )


def flows(rows: Sequence[PieceRow], multipliers: Sequence[Floats]) -> list[Flow]:
    return [Flow(row.route, row.piece.part, multipliers[row.family][:, row.entry]) for row in rows]


def _level_tails(ball: Ball, rows: Sequence[PieceRow], found: Sequence[Flow]) -> None:
    """The pieces that fall with a CVaR's threshold hold just its tail. A solver misses that in a far one."""
    total = sum(flow.mass.sum() for flow in found if flow.part == 0)
    for term in ball.risk.terms:
        if term.threshold is not None:
            slot = ball.context.decisions[term.threshold.name].slot[0]
            rates = (row.piece.terms.value @ (row.piece.terms.slot == slot) for row in rows)
            tail = [flow for flow, rate in zip(found, rates, strict=True) if rate < 0]
            if (mass := sum(flow.mass.sum() for flow in tail)) > 0:
                for flow in tail:
                    flow.mass = flow.mass * ((1 - term.level) * total / mass)


def bound_pieces(
    transport: Transport, losses: Sequence[Loss]
) -> tuple[dict[SampleGroup, Affine], list[PieceRow]]:
    """Adds for each group an s_i that is above its losses at every point that the adversary can afford."""
    ball = transport.ball
    pieces = [
        piece for group in ball.groups for piece in _pieces(ball, [x for x in losses if x.group is group])
    ]
    routes = transport.route([(piece.loss, piece.loss.group.slope(piece.terms)) for piece in pieces])
    by_loss: dict[Loss, list[tuple[Piece, Route]]] = {}
    for piece, route in zip(pieces, routes, strict=True):
        by_loss.setdefault(piece.loss, []).append((piece, route))

    worst: dict[SampleGroup, Affine] = {}
    rows: list[PieceRow] = []
    for loss, members in by_loss.items():
        group, parts = loss.group, 1 + max(piece.part for piece, _ in members)
        place = ball.context.place("label_bound", group)
        if group not in worst and (parts == 1 or ball.flips):
            worst[group] = place.variables("sample_loss", 1)
        if parts == 1:
            rows += _emit(ball, worst[group], members)
            continue
        ball.context.reductions["separate maxima"] = _SEPARATE
        addends = place.variables("part_loss", parts)
        transport_cost = transport.price * (ball.label_cost if members[0][1].flips else 0)
        # Each part's surcharge holds the label's cost, which is due only once.
        rows += _emit(ball, addends - transport_cost, members)
        if ball.flips:
            place.constrain(worst[group] - addends.sum() + transport_cost)
        else:
            worst[group] = addends.sum()
    return worst, rows


def _bound_at_once(
    transport: Transport,
) -> tuple[dict[SampleGroup, Affine], Callable[[], list[PieceRow]]] | None:
    """The same for a long sum of separate maxima. Pieces are listed only when their rows are asked for."""
    ball, (loss, *others) = transport.ball, transport.ball.losses
    if others or not ball.separates or np.unique(loss.terms.slot).size <= _FEW_MAXIMA:
        return None
    if (parts := loss.separated()[0]).terms.size <= _FEW_MAXIMA:
        return None
    (listed, owners), group = parts.expanded(), loss.group
    if ball.context.varies(slopes := group.slope(listed)):
        return None
    ball.context.reductions["separate maxima"] = _SEPARATE
    found = transport.price_all(slopes)
    addends = ball.context.place("label_bound", group).variables("part_loss", parts.terms.size)
    family = ball.context.builder.constrain(
        "piece", addends.take(owners) - listed - found.gains, block=group.block
    )

    def rows() -> list[PieceRow]:
        each = zip(
            owners.tolist(), listed.split(), slopes.split(group.width), transport.movers(found), strict=True
        )
        return [
            PieceRow(
                Piece(loss, part, terms), Route(group, group.label, slope, mover, 1.0, mover.gain), family, k
            )
            for k, (part, terms, slope, mover) in enumerate(each)
        ]

    return {group: addends.sum()}, rows


def _pieces(ball: Ball, losses: Sequence[Loss]) -> list[Piece]:
    pieces: list[Piece] = []
    at_own_label: set[bytes] = set()
    for loss in losses:
        splits = ball.separates and np.unique(loss.terms.slot).size > 1 and len(loss.kinks()) > 1
        parts = loss.separated()[0] if splits else loss
        listed, owners = parts.expanded()
        each = zip(owners.tolist(), listed.merged().split(), strict=True)
        found = list({(k, terms.key()): Piece(loss, k, terms) for k, terms in each}.values())
        if parts.terms.size == 1 and not ball.context.mode.generic:
            # Nobody pays to change a label for a piece that the own label has too.
            found = [piece for piece in found if piece.terms.key() not in at_own_label]
            if loss is losses[0]:
                at_own_label = {piece.terms.key() for piece in found}
        pieces += found
    return pieces


def _emit(ball: Ball, above: Affine, members: Sequence[tuple[Piece, Route]]) -> list[PieceRow]:
    block = members[0][1].group.block
    levels, surcharges = (
        Affine.stack(each) for each in zip(*((p.terms, r.surcharge) for p, r in members), strict=True)
    )
    slack = above.take([p.part for p, _ in members]) - (levels + surcharges)
    is_bound = np.bincount(slack.row[(slack.slot > 0) | (slack.feature > 0)], minlength=slack.size) == 1
    is_bound &= not ball.context.mode.generic
    rows = []
    for name, chosen in (("piece", ~is_bound), ("flat_piece", is_bound)):
        if (entries := np.flatnonzero(chosen)).size:
            name = f"flipped_{name}" if members[0][1].flips else name
            family = ball.context.builder.constrain(
                name, slack.take(entries), block=block, is_bound=chosen is is_bound
            )
            rows += [PieceRow(*members[k], family, entry) for entry, k in enumerate(entries.tolist())]
    return rows
