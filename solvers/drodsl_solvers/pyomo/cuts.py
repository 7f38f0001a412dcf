"""Cones as seen from outside: linear cuts that every point of the cone satisfies."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import entr, softmax

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import LEAST_DIVISOR, TINY
from drodsl.program.cones import Cone
from drodsl_solvers.pyomo.problem import ColumnCones, Linear

_STEEPEST = 20.0  # the logarithm of the largest ratio between a cut's coefficients


class Cuts(ABC):
    """The cuts of one family of cones. It may own `new_columns` nonnegative columns, from `first` on."""

    new_columns = 0

    def __init__(self, cones: ColumnCones, first: int) -> None:
        self.cones, self.entries, self.first = cones, cones.entries, first

    @abstractmethod
    def seeds(self, width: int) -> list[Linear]:
        """The cuts to start with."""

    @abstractmethod
    def violations(self, point: Floats) -> Floats:
        """Per cone, about the distance from the point to it; zero or less inside."""

    @abstractmethod
    def separate(self, point: Floats, chosen: Bools, depth: float) -> Linear:
        """Cuts for the chosen cones that the point violates by more than `depth`."""


class SplitCuts(Cuts):
    """|u|^2 <= a b as u_k^2 <= s_k b and sum(s) <= a, with a = b = t for the second-order cone.

    Each term says that [[s_k, u_k], [u_k, b]] is positive semidefinite, so for every angle
    s_k cos^2 - 2 u_k cos sin + b sin^2 >= 0. These few cuts per term do the work of exponentially
    many tangents to the whole cone.
    """

    def __init__(self, cones: ColumnCones, first: int) -> None:
        super().__init__(cones, first)
        second = int(cones.cone is Cone.ROTATED)
        self._a, self._b, self._u = self.entries[:, 0], self.entries[:, second], self.entries[:, second + 1 :]
        self.new_columns = self._u.size
        self._shares = first + np.arange(self._u.size).reshape(self._u.shape)
        self._terms = np.stack(np.broadcast_arrays(self._shares, self._u, self._b[:, None]), axis=-1)

    def seeds(self, width: int) -> list[Linear]:
        length = self._u.shape[1]
        total = Linear.at_least(np.c_[self._a, self._shares], np.r_[1.0, -np.ones(length)], 0.0, width)
        slopes = sorted({sign / np.sqrt(n) for sign in (1, -1) for n in (1, max(length, 1))})
        terms = self._terms.reshape(-1, 3)
        return [total, *(Linear.at_least(terms, _at_angle(np.arctan([r])), 0.0, width) for r in slopes)]

    def violations(self, point: Floats) -> Floats:
        a, b = point[self._a], point[self._b]
        excess: Floats = np.hypot((a - b) / 2, np.linalg.norm(point[self._u], axis=1)) - (a + b) / 2
        return excess

    def separate(self, point: Floats, chosen: Bools, depth: float) -> Linear:
        terms = self._terms[chosen].reshape(-1, 3)
        share, u, b = point[terms].T
        return _violated(terms, _at_angle(np.arctan2(2 * u, b - share) / 2), 0.0, point, depth)


def _at_angle(angle: Floats) -> Floats:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.column_stack([cos**2, -2 * cos * sin, sin**2])


class SoftplusCuts(Cuts):
    """log(1 + sum(exp(u))) is the largest of p . (0, u) + entropy(p) over the distributions p."""

    def seeds(self, width: int) -> list[Linear]:
        count = self.entries.shape[1]
        shares = np.vstack([np.eye(count), np.full(count, 1 / count)])
        return [Linear.at_least(self.entries, *self._tangents(p[None]), width) for p in shares]

    def violations(self, point: Floats) -> Floats:
        values = point[self.entries]
        excess: Floats = np.logaddexp.reduce(values[:, 1:], axis=1, initial=0) - values[:, 0]
        return excess

    def separate(self, point: Floats, chosen: Bools, depth: float) -> Linear:
        entries = self.entries[chosen]
        shares = softmax(np.c_[np.zeros(len(entries)), point[entries[:, 1:]]], axis=1)
        return _violated(entries, *self._tangents(shares), point, depth)

    @staticmethod
    def _tangents(p: Floats) -> tuple[Floats, Floats]:
        return np.c_[np.ones(len(p)), -p[:, 1:]], entr(p).sum(axis=1)


class _TangentPlanes(Cuts):
    """A cone of three entries, whose tangent planes have one parameter r.

    Any two entries of a point name a plane. Each choice fails near some face, so the deepest is taken.
    """

    @abstractmethod
    def _normals(self, r: Floats, entries: Floats) -> Floats: ...

    @abstractmethod
    def _candidates(self, entries: Floats) -> list[Floats]: ...

    def seeds(self, width: int) -> list[Linear]:
        signs = (1.0, -1.0) if self.cones.cone is Cone.POWER else (1.0,)
        normals = [self._normals(np.array([r]), np.full((1, 3), s)) for r in (-2.0, 0.0, 2.0) for s in signs]
        return [Linear.at_least(self.entries, normal, 0.0, width) for normal in normals]

    def violations(self, point: Floats) -> Floats:
        values = point[self.entries]
        excess: Floats = -(self._deepest(values) * values).sum(axis=1)
        return excess

    def separate(self, point: Floats, chosen: Bools, depth: float) -> Linear:
        entries = self.entries[chosen]
        return _violated(entries, self._deepest(point[entries]), 0.0, point, depth)

    def _deepest(self, entries: Floats) -> Floats:
        parameters = np.clip(self._candidates(entries), -_STEEPEST, _STEEPEST)
        normals = np.stack([self._normals(r, entries) for r in parameters])
        deepest: Floats = normals[(normals * entries).sum(axis=2).argmin(axis=0), np.arange(len(entries))]
        return deepest


class ExponentialCuts(_TangentPlanes):
    """c >= exp(r) (a + (1 - r) b), which touches where a / b = r."""

    def _normals(self, r: Floats, entries: Floats) -> Floats:
        slope = np.exp(r)
        normals: Floats = np.c_[-slope, slope * (r - 1), np.ones_like(r)] / np.maximum(slope, 1)[:, None]
        return normals

    def _candidates(self, entries: Floats) -> list[Floats]:
        log_a, log_b, log_c = np.log(np.maximum(entries, TINY)).T
        return [entries[:, 0] / np.maximum(entries[:, 1], LEAST_DIVISOR), log_c - log_b, log_c - log_a + 1]


class PowerCuts(_TangentPlanes):
    """|u| <= e exp((1 - e) r) a + (1 - e) exp(-e r) b, which touches where b / a = exp(r)."""

    def _normals(self, r: Floats, entries: Floats) -> Floats:
        e = self.cones.exponent
        normals = np.c_[e * np.exp((1 - e) * r), (1 - e) * np.exp(-e * r), np.where(entries[:, 2] < 0, 1, -1)]
        scaled: Floats = normals / np.abs(normals).max(axis=1, keepdims=True)
        return scaled

    def _candidates(self, entries: Floats) -> list[Floats]:
        e, (log_a, log_b, log_u) = self.cones.exponent, np.log(np.maximum(np.abs(entries), TINY)).T
        return [log_b - log_a, (log_u - log_a) / (1 - e), (log_b - log_u) / e]


def _violated(columns: Ints, normals: Floats, levels: Floats | float, point: Floats, depth: float) -> Linear:
    levels = np.zeros(len(columns)) + levels
    keep = levels - (normals * point[columns]).sum(axis=1) > depth
    return Linear.at_least(columns[keep], normals[keep], levels[keep], point.size)


CUTS: dict[Cone, type[Cuts]] = {
    Cone.SECOND_ORDER: SplitCuts,
    Cone.ROTATED: SplitCuts,
    Cone.SOFTPLUS: SoftplusCuts,
    Cone.EXPONENTIAL: ExponentialCuts,
    Cone.POWER: PowerCuts,
}
