"""The extreme rays of a cone {y : rows @ y >= 0}, by the double description method."""

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, FAINT

_PAIRS_AT_ONCE = 1024


class TooManyRaysError(Exception):
    """The cone, or a larger one on the way to it, has more rays than were asked for."""


def extreme_rays(rows: Floats, most: int) -> Floats | None:
    """Returns None if the cone holds a line. The coordinates must have like sizes."""
    rows = rows[rows.any(axis=1)]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    if (done := _independent(rows)).size < rows.shape[1]:
        return None
    # Those rows alone give a cone with one ray for each. The others cut it down, the deepest cut first.
    rays, is_on = np.linalg.inv(rows[done]).T, ~np.eye(done.size, dtype=bool)
    pending, noise = np.setdiff1d(np.arange(len(rows)), done), CLEAR_OF_ROUND_OFF * done.size
    while True:
        rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        slacks = rays @ rows[pending].T
        if not (cuts := (slacks < -noise).sum(axis=0)).any():
            return np.where(np.abs(rays) > noise, rays, 0)
        slack, pending = slacks[:, cuts.argmax()], np.delete(pending, cuts.argmax())
        stays = slack >= -noise
        inside, outside = _edges(
            is_on, np.flatnonzero(slack > noise), np.flatnonzero(~stays), done.size, most
        )
        crossings = slack[inside, None] * rays[outside] - slack[outside, None] * rays[inside]
        rays = np.r_[rays[stays], crossings]
        is_on_cut = np.r_[slack[stays] <= noise, np.ones(inside.size, dtype=bool)]
        is_on = np.c_[np.r_[is_on[stays], is_on[inside] & is_on[outside]], is_on_cut]
        if len(rays) > most:
            raise TooManyRaysError


def _independent(rows: Floats) -> Ints:
    """The first rows that span all the others."""
    chosen, rests = [], rows
    while (lengths := np.linalg.norm(rests, axis=1)).max() > FAINT:
        chosen.append(k := int(np.argmax(lengths > lengths.max() / 10)))
        rests = rests - np.outer(rests @ rests[k], rests[k]) / lengths[k] ** 2
    return np.array(chosen, dtype=np.intp)


def _edges(is_on: Bools, inside: Ints, outside: Ints, dimension: int, most: int) -> tuple[Ints, Ints]:
    """The pairs of rays such that no third lies on all the rows that both lie on."""
    on = is_on.astype(np.float32)
    first, second = np.nonzero(on[inside] @ on[outside].T >= dimension - 2)
    first, second, is_edge = inside[first], outside[second], np.zeros(first.size, dtype=bool)
    for part in (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, first.size, _PAIRS_AT_ONCE)):
        is_edge[part] = ((on[first[part]] * on[second[part]]) @ (1 - on).T == 0).sum(axis=1) == 2
        if is_edge.sum() > most:
            raise TooManyRaysError
    return first[is_edge], second[is_edge]
