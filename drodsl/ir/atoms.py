"""The nonlinear functions. An atom is one record: its typing rule, its value and its epigraph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from typing import Any, Protocol, SupportsIndex

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.entry_points import entry_points, loaded
from drodsl.base.tolerances import TINY
from drodsl.ir import semidefinite
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone


class Graph(Protocol):
    """Where an epigraph puts its helper variables and its rows."""

    def variables(self, name: str, size: int) -> Affine:
        """Adds a vector of that size, under that name."""

    def constrain(
        self, terms: Affine, cone: Cone = Cone.NONNEGATIVE, dimension: int = 1, exponent: float = 0.0
    ) -> object:
        """Requires each run of `dimension` terms to lie in the cone. `exponent` is that of a power cone."""


class Trend(Enum):
    """Whether an atom rises with its argument, rises with that argument's size, or does neither."""

    RISING = "rising"
    WITH_SIZE = "with size"  # falls up to 0, then rises
    UNKNOWN = "unknown"  # so its argument must be affine


@dataclass(frozen=True, eq=False)
class Atom:
    """A function that models can call. There is one object for each, and it is pickled by its name."""

    name: str  #: What models call it.
    value: Callable[[Floats, float], Floats]  #: The function on arrays, given the argument and the parameter.
    trend: Trend  #: Its :class:`Trend`.
    #: 1: convex. -1: concave. 0: neither, so only for arguments that neither solver nor adversary moves.
    curvature: int = 0
    #: Adds rows for `curvature * atom(u) <= t`, given the :class:`Graph`, t, u and the parameter.
    epigraph: Callable[[Graph, Affine, Affine, float], None] | None = None
    #: The slopes towards -inf and +inf, where both are finite.
    asymptotes: Callable[[float], tuple[float, float]] | None = None
    is_piecewise: bool = False  #: Whether it equals the larger of its asymptotes, which meet at the origin.
    is_nonnegative: bool = False  #: Whether it is never below 0.
    reduces: bool = False
    #: The slope and the intercept of the tangent at u, which may be infinite.
    tangent: Callable[[Floats, float], tuple[Floats, Floats]] | None = None
    entry_point: str = ""  # its name in models, if it comes from another package

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self.entry_point:
            return plugged_in, (self.entry_point,)
        name = self.name.upper()  # the name of a global tells `pickle` and `copy` to keep the object
        return name if globals().get(name) is self else super().__reduce_ex__(protocol)


def _abs_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.stack([t - u, t + u]))


def _softplus_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.interleave([t, u]), Cone.SOFTPLUS, 2)


def _softplus_tangent(u: Floats, _: float) -> tuple[Floats, Floats]:
    slope = (1 + np.tanh(u / 2)) / 2
    shares = np.maximum([slope, 1 - slope], TINY)
    return slope, -(np.stack([slope, 1 - slope]) * np.log(shares)).sum(axis=0)


def _square_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.interleave([t, 1.0, u]), Cone.ROTATED, 3)


def _power_epigraph(graph: Graph, t: Affine, u: Affine, power: float) -> None:
    graph.constrain(Affine.interleave([t, 1.0, u]), Cone.POWER, 3, 1 / power)


def _huber(u: Floats, delta: float) -> Floats:
    inner = np.minimum(np.abs(u), delta)
    result: Floats = inner * (np.abs(u) - inner / 2)
    return result


def _huber_tangent(u: Floats, delta: float) -> tuple[Floats, Floats]:
    slope = np.clip(u, -delta, delta)
    return slope, -slope * slope / 2


def _huber_epigraph(graph: Graph, t: Affine, u: Affine, delta: float) -> None:
    # huber(u) = min over v of v^2 / 2 + delta |u - v|
    inner, half_square = graph.variables("inner", u.size), graph.variables("half_square", u.size)
    graph.constrain(Affine.interleave([half_square, 2.0, inner]), Cone.ROTATED, 3)
    _abs_epigraph(graph, t - half_square, delta * (u - inner), 0)


def _rising_huber_epigraph(graph: Graph, t: Affine, u: Affine, delta: float) -> None:
    # huber(max(u, 0)) = min over v of v^2 / 2 + delta max(u + v, 0)
    inner, half_square = graph.variables("inner", u.size), graph.variables("half_square", u.size)
    graph.constrain(Affine.interleave([half_square, 2.0, inner]), Cone.ROTATED, 3)
    graph.constrain(Affine.stack([t - half_square, t - half_square - delta * (u + inner)]))


def _sqrt_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    root = graph.variables("root", u.size)
    graph.constrain(Affine.interleave([u, 1.0, root]), Cone.ROTATED, 3)
    graph.constrain(t + root)


def _exp_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.interleave([u, 1.0, t]), Cone.EXPONENTIAL, 3)


def _log_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.interleave([-t, 1.0, u]), Cone.EXPONENTIAL, 3)


def _root_epigraph(graph: Graph, t: Affine, u: Affine, power: float) -> None:
    root = graph.variables("root", u.size)
    graph.constrain(Affine.interleave([u, 1.0, root]), Cone.POWER, 3, power)
    graph.constrain(t + root)


def _pole_epigraph(graph: Graph, t: Affine, u: Affine, power: float) -> None:
    rows = Affine.interleave([t, -u, 1.0])
    if power == -1:
        graph.constrain(rows, Cone.ROTATED, 3)
    else:
        graph.constrain(rows, Cone.POWER, 3, 1 / (1 - power))


def _quotient(u: Floats, _: float) -> Floats:
    return np.where(u[0] == 0, 0.0, u[0] * (u[0] / np.abs(np.minimum(u[1], 0))))


def _quotient_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    top, bottom = u.split(t.size)
    graph.constrain(Affine.interleave([t, -bottom, top]), Cone.ROTATED, 3)


def _geometric_mean_epigraph(graph: Graph, t: Affine, u: Affine, share: float) -> None:
    mean = graph.variables("mean", t.size)
    rows = Affine.interleave([*u.split(t.size), mean])
    if share == 0.5:
        graph.constrain(rows, Cone.ROTATED, 3)
    else:
        graph.constrain(rows, Cone.POWER, 3, share)
    graph.constrain(t + mean)


def _entropy_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    graph.constrain(Affine.interleave([-t, *u.split(t.size)]), Cone.EXPONENTIAL, 3)


def _logsumexp(u: Floats, _: float) -> Floats:
    largest = u.max(axis=0)  # taken out, so that nothing overflows
    shift = np.where(np.isfinite(largest), largest, 0)
    result: Floats = shift + np.log(np.exp(u - shift).sum(axis=0))
    return result


def _logsumexp_epigraph(graph: Graph, t: Affine, u: Affine, _: float) -> None:
    # logsumexp(u) = u_0 + log(1 + the sum over k > 0 of exp(u_k - u_0))
    first, *others = u.split(t.size)
    graph.constrain(
        Affine.interleave([part - first for part in (t, *others)]), Cone.SOFTPLUS, 1 + len(others)
    )


def _step(u: Floats, is_strict: float) -> Floats:
    holds = (u > 0 if is_strict else u >= 0).any(axis=0)
    return np.where(holds, 1.0, np.where(np.isnan(u).any(axis=0), np.nan, 0.0))


def _norm(u: Floats, order: float) -> Floats:
    largest = np.abs(u).max(axis=0)  # divided out, so that a high power cannot overflow
    result: Floats = largest * np.linalg.norm(u / np.where(largest > 0, largest, 1), order, axis=0)
    return result


def norm_epigraph(graph: Graph, t: Affine, u: Affine, order: float) -> None:
    """|u[:, k]| <= t[k] in the norm of that order, with u a flattened matrix."""
    length = u.size // t.size
    owner = np.arange(u.size) % t.size
    if order == 2:
        by_cone = np.arange(t.size + u.size).reshape(length + 1, t.size).T
        graph.constrain(Affine.stack([t, u]).take(by_cone), Cone.SECOND_ORDER, length + 1)
    elif order == np.inf or length == 1:
        _abs_epigraph(graph, t.take(owner), u, 0)
    else:
        # |u_j| <= share_j^(1/p) t^(1 - 1/p), and the shares add up to t.
        shares = graph.variables("share", u.size)
        if order == 1:
            _abs_epigraph(graph, shares, u, 0)
        else:
            graph.constrain(Affine.interleave([shares, t.take(owner), u]), Cone.POWER, 3, 1 / order)
        graph.constrain(t - shares.scatter(owner, t.size))


ABS = Atom(
    "abs",
    lambda u, _: np.abs(u),
    Trend.WITH_SIZE,
    1,
    _abs_epigraph,
    lambda _: (-1.0, 1.0),
    is_piecewise=True,
    is_nonnegative=True,
)
SOFTPLUS = Atom(
    "softplus",
    lambda u, _: np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u))),
    Trend.RISING,
    1,
    _softplus_epigraph,
    lambda _: (0.0, 1.0),
    is_nonnegative=True,
    tangent=_softplus_tangent,
)
HUBER = Atom(
    "huber",
    _huber,
    Trend.WITH_SIZE,
    1,
    _huber_epigraph,
    lambda d: (-d, d),
    is_nonnegative=True,
    tangent=_huber_tangent,
)
RISING_HUBER = Atom(
    "rising_huber", lambda u, d: _huber(np.maximum(u, 0), d), Trend.RISING, 1, _rising_huber_epigraph
)
SQUARE = Atom("square", lambda u, _: u * u, Trend.WITH_SIZE, 1, _square_epigraph, is_nonnegative=True)
# |u|^p for p > 1: an even power, or any power of an argument that cannot be negative.
POWER = Atom("power", lambda u, p: np.abs(u) ** p, Trend.WITH_SIZE, 1, _power_epigraph, is_nonnegative=True)
# u^p with no claim of curvature; p = -1 divides.
RAISE = Atom("raise", lambda u, p: u**p, Trend.RISING)
SQRT = Atom("sqrt", lambda u, _: np.sqrt(u), Trend.RISING, -1, _sqrt_epigraph, is_nonnegative=True)
EXP = Atom("exp", lambda u, _: np.exp(u), Trend.RISING, 1, _exp_epigraph, is_nonnegative=True)
LOG = Atom("log", lambda u, _: np.log(u), Trend.RISING, -1, _log_epigraph)
# u^p for 0 < p < 1.
ROOT = Atom("root", lambda u, p: u**p, Trend.RISING, -1, _root_epigraph, is_nonnegative=True)
# (-u)^p for p < 0 and u < 0. With the argument negated it rises, as most atoms do.
POLE = Atom(
    "pole", lambda u, p: np.abs(np.minimum(u, 0)) ** p, Trend.RISING, 1, _pole_epigraph, is_nonnegative=True
)
# The next three take a pair [a, b]. This is a^2 / -b for b <= 0, which rises with both where a >= 0.
QUOTIENT = Atom("quotient", _quotient, Trend.RISING, 1, _quotient_epigraph, is_nonnegative=True, reduces=True)
# a^p b^(1 - p) for 0 < p < 1.
GEOMETRIC_MEAN = Atom(
    "geometric_mean",
    lambda u, p: u[0] ** p * u[1] ** (1 - p),
    Trend.RISING,
    -1,
    _geometric_mean_epigraph,
    is_nonnegative=True,
    reduces=True,
)
# a log(a / b), which is 0 at a = 0.
RELATIVE_ENTROPY = Atom(
    "relative_entropy",
    lambda u, _: np.where(u[0] == 0, 0.0, u[0] * np.log(u[0] / u[1])),
    Trend.UNKNOWN,
    1,
    _entropy_epigraph,
    reduces=True,
)
# Of a statistic that is a matrix: its inverse, and an R with R'R equal to it.
INV = Atom("inv", lambda u, _: semidefinite.inverse(u[..., 0])[..., None], Trend.UNKNOWN)
FACTOR = Atom("factor", lambda u, _: semidefinite.factor(u[..., 0])[..., None], Trend.UNKNOWN)
# Far from the origin it is the largest entry, so it has the slopes of a maximum.
LOGSUMEXP = Atom("logsumexp", _logsumexp, Trend.RISING, 1, _logsumexp_epigraph, reduces=True)
# 1 where some entry is positive or, with the parameter 0, not negative.
STEP = Atom("step", _step, Trend.RISING, is_nonnegative=True, reduces=True)
# Of an order strictly between 1 and inf. The other two are a sum and a maximum of `abs`.
NORM = Atom("norm", _norm, Trend.WITH_SIZE, 1, norm_epigraph, is_nonnegative=True, reduces=True)

# These are defined where the argument is not negative, and their epigraphs keep it so.
ONE_SIDED = (SQRT, ROOT, LOG)
# A model can call these by name, with one argument. language.check.functions builds its own from the others.
NAMED = (ABS, SQRT, EXP, LOG)


@cache
def plugged_in(name: str) -> Atom | None:
    """The atom that another package has installed under that name."""
    point = entry_points("drodsl.atoms").get(name)
    return None if point is None else replace(loaded(point, "function"), entry_point=name)
