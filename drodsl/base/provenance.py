"""Which params a number is made of.

A number's provenance is a tuple of factors, such as `radius` or `1 / (1 - level)`. The number is a fixed
multiple of their product, so the empty tuple claims nothing. Provenance never changes a value: it only lets
`explain` write a coefficient under the user's names.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from drodsl.base.tolerances import ROUND_OFF


class Factor(NamedTuple):
    """(offset + sign * param) ** power."""

    param: str
    base: float | None  # the value of the bracket, or None if the param is an array
    offset: int = 0
    sign: int = 1
    power: int = 1


Provenance: TypeAlias = tuple[Factor, ...]

_HIGHEST_POWER = 9  # beyond it the digits read better, and repeated squaring stays cheap


def combined(factors: Iterable[Factor]) -> Provenance:
    """The provenance of a product: each factor once, with its whole power."""
    powers: defaultdict[Factor, int] = defaultdict(int)
    for factor in factors:
        powers[factor._replace(power=1)] += factor.power
    return tuple(f._replace(power=power) for f, power in powers.items() if 0 < abs(power) <= _HIGHEST_POWER)


def raised(factors: Provenance, power: float) -> Provenance:
    return () if power % 1 else combined(each._replace(power=each.power * int(power)) for each in factors)


def provenance_of(number: object) -> Provenance:
    return number.provenance if isinstance(number, Traced) else ()


def traced(value: float, factors: Provenance) -> float:
    """The value with that provenance, if it is a plain float that has a size."""
    if not factors or type(value) is not float or not 0 < abs(value) < math.inf:
        return value
    number = Traced(value)
    number.provenance = factors
    return number


class Traced(float):
    """A float that keeps its provenance through arithmetic, so that a set's dual needs no code for it."""

    provenance: Provenance = ()

    def __neg__(self) -> float:
        return traced(-float(self), self.provenance)

    def __mul__(self, other: Any) -> Any:
        return _apply(operator.mul, self, other, combined(self.provenance + provenance_of(other)))

    def __truediv__(self, other: Any) -> Any:
        return _apply(
            operator.truediv, self, other, combined(self.provenance + raised(provenance_of(other), -1))
        )

    def __rtruediv__(self, other: Any) -> Any:
        return _apply(operator.truediv, other, self, raised(self.provenance, -1))

    def __pow__(self, other: Any, modulus: None = None) -> Any:
        return _apply(operator.pow, self, other, raised(self.provenance, other) if type(other) is int else ())

    def __add__(self, other: Any) -> Any:
        return _apply(operator.add, self, other, self._of_sum(other, 1))

    def __sub__(self, other: Any) -> Any:
        return _apply(operator.sub, self, other, self._of_sum(other, -1))

    def __rsub__(self, other: Any) -> Any:
        return _apply(operator.sub, other, self, self._of_sum(other, -1))

    __rmul__, __radd__ = __mul__, __add__

    def _of_sum(self, other: object, sign: int) -> Provenance:
        """The provenance of self + sign * other. Only a whole offset, as in `1 - level`, beats digits."""
        first, *more = self.provenance
        if not isinstance(other, int | float):
            return ()
        if not other or provenance_of(other) == self.provenance:
            return self.provenance
        if provenance_of(other) or more or first.power != 1 or first.base is None:
            return ()
        step = sign * float(other) * first.base / float(self)
        if not (math.isfinite(step) and math.isclose(step, round(step), rel_tol=ROUND_OFF)):
            return ()
        offset = first.offset + round(step)
        turn = first.sign if offset == 0 else 1 if offset > 0 else -1
        return (Factor(first.param, turn * (first.base + round(step)), turn * offset, turn * first.sign),)


def _apply(operation: Callable[[Any, Any], Any], left: Any, right: Any, factors: Provenance) -> Any:
    """Anything but a Python number, such as an array or NumPy's float, does the operation in its own way."""
    if not {type(left), type(right)} <= {bool, int, float, Traced}:
        return NotImplemented
    return traced(operation(float(left), float(right)), factors)
