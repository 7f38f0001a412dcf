"""A support on numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

import numpy as np

from drodsl.base.arrays import Floats, Matrix, column_ranges, dense, magnitudes
from drodsl.base.tolerances import EPSILON, GAP
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ONE_SIDED
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.sets import Membership, Norm, Region, Support
from drodsl.ir.sizes import ordinary_ranges
from drodsl.program.cones import Cone

if TYPE_CHECKING:
    from drodsl.verify.lifting import Lifted

_DENSE_CELLS, _CACHED_CELLS, _LEAST_ROWS = 2**10, 2**15, 256
_MANY_STEPS = 16  # of `holds`, from which it pays to look at a box's columns alone


@dataclass(frozen=True, eq=False)
class Face:
    """One condition of a support."""

    member: Membership
    allowance: Floats
    width: int

    @cached_property
    def rates(self) -> Matrix:
        """-C. A large one, such as that of a wide table's box, is sparse."""
        from drodsl.verify.pieces import Linearisation  # it loads SciPy, which checking a model does without

        rates = Linearisation(self.member.slack, Evaluator(), np.zeros(self.width)).slopes
        rates.eliminate_zeros()
        return cast(
            "Matrix", rates if math.prod(rates.shape) > _DENSE_CELLS + 4 * rates.nnz else rates.toarray()
        )

    def slack(self, points: Matrix) -> Floats:
        """One column for each point."""
        values = Evaluator(outcomes=Outcomes(points))(self.member.slack) + self.allowance[:, None]
        return np.broadcast_to(values, (len(values), points.shape[0]))

    def holds(self, points: Matrix) -> bool:
        """Whether no point misses at all. It takes a few rows at a time, so its arrays stay in the cache."""
        step = max(_CACHED_CELLS // self.width, _LEAST_ROWS)
        if points.shape[0] > _MANY_STEPS * step and box_of([self], self.width) is not None:
            return not self.miss(np.array(column_ranges(points))).any()
        return not any(self.miss(points[k : k + step]).any() for k in range(0, points.shape[0], step))

    def miss(self, points: Matrix) -> Floats:
        """What each entry of each point's slack lacks to be in the cone."""
        slack = self.slack(points)
        if self.member.region.is_linear:
            return np.abs(slack) if self.member.region is Region.ZERO else np.maximum(-slack, 0)
        miss = np.zeros(slack.shape)
        if self.member.region is Region.BALL:
            miss[0] = np.linalg.norm(slack[1:], self.member.order, axis=0) - slack[0]
        else:
            a, b, c = slack
            with np.errstate(all="ignore"):
                miss[2] = np.where(b > 0, b * np.exp(np.minimum(a / b, 600)), 0) - c
            miss[0], miss[1] = np.where(b > 0, 0, a), -b
        return np.maximum(miss, 0)

    def leeway(self, points: Matrix, steps: Floats, share: float) -> Floats:
        """How far each entry of each point's slack moves with those steps, plus that share of its terms."""
        rates, offsets = magnitudes(self.rates), np.abs(self.slack(np.zeros((1, self.width))))
        terms = dense(cast("Matrix", magnitudes(points) @ rates.T)).T + offsets
        return np.asarray(np.asarray(rates @ steps)[:, None] + share * terms)

    def excess(self, points: Matrix, steps: Floats, share: float = 4 * EPSILON) -> Floats:
        """Each miss as a multiple of its leeway. Up to 1, the point counts as inside."""
        if not (miss := self.miss(points)).any():
            return miss
        leeway = self.leeway(points, steps, share)
        if self.member.region is Region.BALL:
            leeway = leeway[0] + np.linalg.norm(leeway[1:], self.member.order, axis=0)
        elif self.member.region is Region.EXPONENTIAL:
            leeway = leeway.sum(axis=0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.where(miss == 0, 0, miss / leeway), nan=np.inf, posinf=np.inf)

    def admissible(self, g: Floats) -> Floats:
        """A nearby point of the dual cone, for each column."""
        from drodsl.program.geometry import geometry  # it loads SciPy, which checking a model does without

        if (region := self.member.region) is Region.BALL:
            least = np.linalg.norm(g[1:], Norm("", self.member.order).dual_order, axis=0)
            return np.vstack([np.maximum(g[0], least), g[1:]])
        return geometry(Cone[region.name], 0.0, True).inside(g.T).T


@dataclass(frozen=True, eq=False)
class ConvexFace(Face):
    """A convex inequality. Points are judged by its formula, and multipliers belong to its lifted rows."""

    @property
    def lifted(self) -> Lifted:
        from drodsl.verify.lifting import Lifted  # it loads SciPy, which checking a model does without

        if self.member not in _LIFTED:
            _LIFTED[self.member] = Lifted(self.member.slack, self.width)
        return _LIFTED[self.member]

    @cached_property
    def rates(self) -> Matrix:
        return cast("Matrix", self.lifted.rates)

    def slack(self, points: Matrix) -> Floats:
        offsets = self.lifted.offsets.copy()
        offsets[-self.allowance.size :] += self.allowance
        return np.asarray(offsets[:, None] + dense(self.lifted.rates @ points.T))

    def miss(self, points: Matrix) -> Floats:
        slack = _InDomain(outcomes=Outcomes(points))(self.member.slack) + self.allowance[:, None]
        return np.where(np.isnan(slack), np.inf, np.maximum(-slack, 0))

    def leeway(self, points: Matrix, steps: Floats, share: float) -> Floats:
        return share * np.nan_to_num(_Swings(dense(points), steps, share)(self.member.slack), posinf=0)

    def admissible(self, g: Floats) -> Floats:
        return self.lifted.admissible(g)


_LIFTED: WeakKeyDictionary[Membership, Lifted] = WeakKeyDictionary()


class _InDomain(Evaluator):
    """Takes a negative argument of a root or a logarithm for 0. Another condition says that it is not."""

    def _compute(self, node: ex.Expr) -> Floats:
        if isinstance(node, ex.Apply) and node.atom in ONE_SIDED:
            return node.atom.value(np.maximum(self(node.args[0]), 0), node.parameter)
        return super()._compute(node)


class _Swings(Evaluator):
    """How far a value moves with the steps and with that share of its terms, divided by the share."""

    def __init__(self, points: Floats, steps: Floats, share: float) -> None:
        super().__init__(outcomes=Outcomes(np.abs(points) + steps / share))
        self._plain, self._share = _InDomain(outcomes=Outcomes(points)), share

    def _compute(self, node: ex.Expr) -> Floats:
        if isinstance(node, ex.Extreme):  # an entry that does not decide it may be a far bound
            decides = self._plain(node.args[0]) == self._plain(node)
            return np.asarray(np.where(decides, self(node.args[0]), 0).max(axis=0))
        if isinstance(node, ex.Apply) and not node.atom.reduces:
            argument, swing = self._plain(node.args[0]), self._share * self(node.args[0])
            ends = [node.atom.value(argument + side * swing, node.parameter) for side in (-1, 1)]
            change = np.fmax(*(np.abs(end - self._plain(node)) for end in ends))
            return np.asarray(np.abs(self._plain(node)) + change / self._share)
        return np.abs(super()._compute(node))


def face_of(member: Membership, allowance: Floats, width: int) -> Face:
    return (ConvexFace if member.region is Region.CONVEX else Face)(member, allowance, width)


def faces_of(instance: Instance, support: Support) -> list[Face]:
    width = instance.samples(support.table).random.shape[1]
    return [face_of(m, instance.allowances.get(m, np.zeros(m.slack.dims[0])), width) for m in support.members]


def box_of(faces: list[Face], width: int) -> tuple[Floats, Floats] | None:
    lower, upper = np.full(width, -np.inf), np.full(width, np.inf)
    for face in faces:
        if not face.member.region.is_linear:
            return None
        entry, coordinate = face.rates.nonzero()
        if np.unique(entry).size < entry.size:
            return None
        rate, is_fixed = np.asarray(face.rates @ np.ones(width))[entry], face.member.region is Region.ZERO
        end = -face.slack(np.zeros((1, width)))[entry, 0] / rate
        np.maximum.at(lower, coordinate, np.where((rate > 0) | is_fixed, end, -np.inf))
        np.minimum.at(upper, coordinate, np.where((rate < 0) | is_fixed, end, np.inf))
    return lower, upper


class Shadow:
    """Weak duality: a . (x - x_i) <= (a - C'g) . (x - x_i) + g . (d - C x_i) in the support."""

    def __init__(self, faces: list[Face], points: Matrix) -> None:
        self.faces = faces
        self.slacks = [face.slack(points) * (face.member.region is not Region.ZERO) for face in faces]

    def __call__(self, slope: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
        """(a - C'g, g . (d - C x_i)), with one column of `multipliers` for all the points or for each."""
        weighted_slack, start = np.zeros(1), 0
        for face, slack in zip(self.faces, self.slacks, strict=True):
            g = face.admissible(multipliers[start : start + len(slack)])
            slope, weighted_slack = slope + face.rates.T @ g, weighted_slack + (g * slack).sum(axis=0)
            start += len(slack)
        return slope, weighted_slack


def outside(faces: Sequence[Face], points: Matrix, steps: Floats, share: float = 4 * EPSILON) -> Floats:
    """The largest excess of each point. This is the one test of membership, for every set."""
    excesses = (face.excess(points, steps, share).max(axis=0) for face in faces)
    return reduce(np.maximum, excesses, np.zeros(points.shape[0]))


def sample_steps(samples: Matrix) -> Floats:
    """The steps beside samples: a millionth of each column's range, which no sentinel may stretch."""
    low, high = ordinary_ranges(samples)
    return GAP * np.where(high > low, high - low, np.abs(low))
