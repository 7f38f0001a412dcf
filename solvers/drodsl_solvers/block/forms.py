"""The closed forms of a sample's own variables: each is a convex function of a few arguments.

Arrays have the shape (arguments, samples). The function's gradient is called its shares. For a maximum they
are softmax(piece / T), at a temperature T that smooths it. A softplus is two pieces at a fixed temperature.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import FAINT

Bend = tuple[Floats, Floats]  # (v, k) for the term k v v' of a Hessian

_DIFFERENCE = np.array([[1.0], [-1.0]])
_COLDEST = -60  # an exponent below which a share is as good as zero, and slow to compute


class Form(ABC):
    @abstractmethod
    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        """Returns the value, and writes the shares."""

    @abstractmethod
    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]: ...

    def bending(self, arguments: Floats, temperature: float, shares: Floats) -> Floats | float:
        """About the trace of the Hessian."""
        return sum((k * (v * v).sum(axis=0) for v, k in self.bends(arguments, temperature, shares)), 0.0)


@dataclass(frozen=True)
class Maximum(Form):
    fixed: float = 0.0  # the temperature of a softplus

    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        """At a temperature of 0 ties share equally."""
        if len(arguments) == 1:
            shares[:] = 1
            return np.asarray(arguments[0])
        heat, value = self.fixed or temperature, arguments.max(axis=0)
        if heat:
            np.subtract(arguments, value, out=shares)
            shares *= 1 / heat
            np.exp(shares.clip(_COLDEST, 0, out=shares), out=shares)
        else:
            shares[:] = arguments == value
        total = shares.sum(axis=0)
        shares /= total
        if heat:
            value += np.multiply(np.log(total, out=total), heat, out=total)
        return np.asarray(value)

    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]:
        """The covariance of the pieces under the shares, over the temperature."""
        heat, count = self.fixed or temperature, len(shares)
        if heat and count == 2:
            yield _DIFFERENCE, shares[0] * shares[1] / heat
        elif heat and count > 2:
            yield from (
                (unit[:, None] - shares, s / heat) for unit, s in zip(np.eye(count), shares, strict=True)
            )

    def bending(self, arguments: Floats, temperature: float, shares: Floats) -> Floats | float:
        heat = self.fixed or temperature
        if heat and len(shares) > 2:
            spread: Floats = (1 - shares.max(axis=0)) * (2 / heat)
            return spread
        return shares[0] * shares[1] * (2 / heat) if heat and len(shares) == 2 else 0.0


@dataclass(frozen=True, eq=False)
class Anchored(Form):
    """A maximum in the method of multipliers: the most of s . p - T |s - anchor|^2 / 2 over shares s."""

    anchor: Floats

    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        aim = self.anchor + (arguments - arguments.max(axis=0)) / temperature
        ordered = np.sort(aim, axis=0)[::-1] if len(aim) > 2 else np.stack([aim.max(axis=0), aim.min(axis=0)])
        levels = (np.array(list(accumulate(ordered))) - 1) / np.arange(1, 1 + len(aim))[:, None]
        np.maximum(aim - levels.max(axis=0), 0, out=shares)  # the projection onto the simplex
        value: Floats = (shares * arguments - temperature / 2 * (shares - self.anchor) ** 2).sum(axis=0)
        return value

    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]:
        mean = (is_used := shares > 0) / is_used.sum(axis=0)
        for unit, used in zip(np.eye(len(shares)), is_used, strict=True):
            yield unit[:, None] - mean, used / temperature


@dataclass(frozen=True)
class Wall(Form):
    """Rows that cap a sample's locals: 0 where no argument is positive, and else infinite.

    It is softened to stiffness T softplus(argument / T)^2.
    """

    stiffness: Floats | float = 1.0

    def _steps(self, arguments: Floats, temperature: float) -> tuple[Floats, Floats]:
        tail = np.exp(-np.abs(x := arguments / temperature).clip(0, -_COLDEST / 2))
        return np.maximum(x, 0) + np.log1p(tail), np.where(x > 0, 1, tail) / (1 + tail)

    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        if not temperature:
            shares[:] = (arguments > 0) / FAINT
            value: Floats = (shares * arguments).sum(axis=0)
            return value
        height, slope = self._steps(arguments, temperature)
        shares[:] = 2 * self.stiffness * height * slope
        softened: Floats = self.stiffness * temperature * (height * height).sum(axis=0)
        return softened

    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]:
        if temperature:
            height, slope = self._steps(arguments, temperature)
            bends = shares * (slope / height + 1 - slope) / temperature
            yield from zip(np.eye(len(shares))[:, :, None], bends, strict=True)


@dataclass(frozen=True)
class Envelope(Form):
    """The least of max(p_0 + a_0 v, p_1 + a_1 v) + q v^2 over v, as Huber's loss is."""

    tilts: tuple[float, float]  # a
    stiffness: float  # q

    def inner(self, shares: Floats) -> Floats:
        """The best v."""
        best: Floats = np.dot(self.tilts, shares) / (-2 * self.stiffness)
        return best

    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        spread, lead = self.tilts[0] - self.tilts[1], arguments[0] - arguments[1]
        np.clip(lead * (2 * self.stiffness / spread**2) - self.tilts[1] / spread, 0, 1, out=shares[0])
        np.subtract(1, shares[0], out=shares[1])
        value: Floats = arguments[1] + shares[0] * lead - self.stiffness * self.inner(shares) ** 2
        return value

    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]:
        is_inside = shares[0] * shares[1] > 0
        yield _DIFFERENCE, is_inside * (2 * self.stiffness / (self.tilts[0] - self.tilts[1]) ** 2)


class Perspective(Form):
    """p + b f(u / b), for the arguments (p, u, b). It is infinite unless b > 0."""

    @abstractmethod
    def curve(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """f and its two derivatives."""

    def evaluate(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        p, u, b = arguments
        height, slope, _ = self.curve(x := u / b)
        shares[0], shares[1], shares[2] = 1, slope, height - x * slope
        value: Floats = p + b * height
        return value if b.min(initial=1) > 0 else np.full_like(value, np.inf)

    def bends(self, arguments: Floats, temperature: float, shares: Floats) -> Iterator[Bend]:
        _, u, b = arguments
        x = u / b
        yield np.stack([np.zeros_like(x), np.ones_like(x), -x]), self.curve(x)[2] / b

    def bending(self, arguments: Floats, temperature: float, shares: Floats) -> Floats:
        _, u, b = arguments
        trace: Floats = self.curve(x := u / b)[2] / b * (1 + x * x)
        return trace


@dataclass(frozen=True)
class Square(Perspective):
    is_one_sided: bool = False  # of max(x, 0), where x is itself a variable with only lower bounds

    def curve(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        x = np.maximum(x, 0) if self.is_one_sided else x
        return x * x, 2 * x, np.multiply(x > 0 if self.is_one_sided else [True], 2.0, dtype=float)


class Growth(Perspective):
    def curve(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        height = np.exp(x)
        return height, height, height
