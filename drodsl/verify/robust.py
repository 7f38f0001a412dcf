"""The highest value of an expression over a support, at fixed decisions.

Weak duality leaves a small rest of each slope. Where the support is known to end, the rest is priced in
full. Towards an open side it must be round-off: small beside the terms that it is the sum of.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from drodsl.base.arrays import Floats, magnitudes
from drodsl.base.tolerances import ROUND_OFF, TINY
from drodsl.data.distribution import Distribution
from drodsl.data.instance import Instance
from drodsl.ir.evaluate import Outcomes
from drodsl.ir.set_options import BareSupport
from drodsl.ir.sets import Norm, Region, Support
from drodsl.verify.branches import Branching, Differentiator
from drodsl.verify.case import Case
from drodsl.verify.separable import BoxBound
from drodsl.verify.supports import Face, Shadow, box_of, faces_of

_HINTS = 8  # that are tried for each piece
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class PieceWitness:
    slope: Floats
    multipliers: Floats


class _Geometry:
    def __init__(self, faces: list[Face], width: int) -> None:
        self.faces, self.width, self.box = faces, width, box_of(faces, width)

    @cached_property
    def hull(self) -> tuple[Floats, Floats]:
        """A box around the support, by propagating intervals through rates @ x + offsets >= 0."""
        if self.box is not None:
            return self.box
        rows = np.concatenate([_inequalities(face) for face in self.faces])
        rates, offsets = rows[:, :-1], rows[:, -1:]
        lower, upper = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        for _ in range(_ROUNDS):
            tops = rates * np.where(rates > 0, upper, np.where(rates < 0, lower, 0))
            is_open = np.isinf(tops)
            tops[is_open] = 0
            usable = (is_open.sum(axis=1, keepdims=True) == is_open) & (rates != 0)
            ends = (tops - tops.sum(axis=1, keepdims=True) - offsets) / np.where(usable, rates, 1)
            lower = np.maximum(lower, np.where(usable & (rates > 0), ends, -np.inf).max(axis=0))
            upper = np.minimum(upper, np.where(usable & (rates < 0), ends, np.inf).min(axis=0))
        return lower, upper

    @cached_property
    def start(self) -> Floats:
        return np.asarray(np.clip(np.zeros((1, self.width)), *self.hull))

    @cached_property
    def shadow(self) -> Shadow:
        return Shadow(self.faces, self.start, holds_points=False)

    @cached_property
    def rates(self) -> Floats:
        """|C|."""
        return np.asarray(np.abs(np.concatenate([face.gradient for face in self.faces])))


_GEOMETRIES: WeakKeyDictionary[Instance, dict[Support, _Geometry]] = WeakKeyDictionary()


def _geometry(case: Case) -> _Geometry:
    """Thousands of rows may share one support."""
    known, support = _GEOMETRIES.setdefault(case.instance, {}), BareSupport.of(case.risk).support
    if support not in known:
        known[support] = _Geometry(faces_of(case.instance, support), case.samples.random.shape[1])
    return known[support]


def _inequalities(face: Face) -> Floats:
    """Linear consequences, as rows of rates followed by an offset."""
    rows, region = np.c_[face.gradient, face.slack(np.zeros((1, face.width)))], face.member.region
    if region is Region.BALL:
        return np.asarray(np.r_[rows[0] - rows[1:], rows[0] + rows[1:]])
    return np.asarray({Region.ZERO: np.r_[rows, -rows], Region.EXPONENTIAL: rows[1:]}.get(region, rows))


def upper_bound(case: Case, witness: Sequence[PieceWitness] | None) -> float:
    geometry = _geometry(case)
    loss = _branches(case, geometry.start)
    if geometry.box is None:
        hints = witness or ()
        slopes = np.reshape([hint.slope for hint in hints], (len(hints), geometry.width))
        tops = []
        for value, slope in loss.pieces():
            nearest = np.argsort(np.abs(slopes - slope[:, 0]).max(axis=1))[:_HINTS]
            tried = [hints[k].multipliers for k in nearest] if slope.any() else [0 * geometry.rates[:, 0]]
            tops.append(value[0] + min((_rise(case, geometry, slope, g) for g in tried), default=np.inf))
        return float(max(tops))
    (lower, upper), (low, high) = geometry.box, (side[:, 0] for side in loss.slope_range())
    escapes = np.maximum(high * np.isinf(upper), -low * np.isinf(lower))
    if (escapes > 0).any() and (escapes > ROUND_OFF * _slope_terms(case, geometry)).any():
        return np.inf
    return float(BoxBound(lower, upper, Norm("l1", 1))(loss, geometry.start, 0.0)[0])


def _rise(case: Case, geometry: _Geometry, slope: Floats, multipliers: Floats) -> float:
    """An upper bound on slope . (x - start) over the support."""
    rests, weighted_slack = geometry.shadow(slope, multipliers[:, None])
    (lower, upper), rest = geometry.hull, rests[:, 0]
    steps = np.where(rest > 0, upper, np.where(rest < 0, lower, 0)) - geometry.start[0]
    if (is_open := np.isinf(steps)).any():
        violation = (np.abs(rest) - ROUND_OFF * np.abs(multipliers) @ geometry.rates)[is_open]
        if (violation > 0).any() and (violation > ROUND_OFF * _slope_terms(case, geometry)[is_open]).any():
            return np.inf
    return float(weighted_slack[0] + rest[~is_open] @ steps[~is_open])


def _branches(case: Case, start: Floats) -> Branching:
    return Differentiator(case.at(Outcomes(start)))(case.loss)


def _slope_terms(case: Case, geometry: _Geometry) -> Floats:
    """How steep each coordinate would be if the terms of its slope did not cancel."""
    draw = np.random.default_rng(0).uniform
    probe = {name: np.abs(value) * draw(1, 2, value.shape) for name, value in case.decisions.items()}
    ranges = [
        _branches(each, geometry.start).slope_range() for each in (case, replace(case, decisions=probe))
    ]
    return np.asarray(np.abs(ranges).max(axis=(0, 1, 3)))


def violation(case: Case, distribution: Distribution) -> float:
    """The most by which a point misses a condition of the support, as a share of that condition's terms."""
    points, faults = distribution.outcomes(case.samples).random, [abs(distribution.weights.sum() - 1)]
    assert isinstance(points, np.ndarray)
    for face in faces_of(case.instance, BareSupport.of(case.risk).support):
        offsets = np.abs(face.slack(0 * points[:1]))[:, 0]
        sizes = magnitudes(face.rates).sum(axis=1) * np.abs(points).max() + offsets
        is_linear = face.member.region.is_linear
        faults.append(
            (face.miss(points).max(axis=1) / np.maximum(sizes if is_linear else sizes.max(), TINY)).max()
        )
    return float(np.max(faults))
