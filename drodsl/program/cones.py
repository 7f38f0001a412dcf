"""The convex sets that rows can be required to lie in."""

from enum import Enum


class Cone(Enum):
    """A multiplier y of rows r lies in the dual cone, and enters the Lagrangian as -y . r."""

    ZERO = "zero"
    NONNEGATIVE = "nonnegative"
    SECOND_ORDER = "second-order"  #: `(t, u): |u|_2 <= t`
    ROTATED = "rotated second-order"  #: `(a, b, u): |u|_2^2 <= a b`, with a, b >= 0
    EXPONENTIAL = "exponential"  #: `(a, b, c): b exp(a / b) <= c`, with b >= 0
    POWER = "power"  #: `(a, b, u): |u| <= a^exponent b^(1 - exponent)`
    SEMIDEFINITE = "semidefinite"  #: The upper triangle by columns, off-diagonal entries times sqrt(2).
    #: `(m, -m p)` with p >= 0 and sum(p) <= 1, and adds `m * entropy(1 - sum(p), p)` to the dual objective.
    SOFTPLUS = "softplus"

    __hash__ = object.__hash__  # Enum's own is written in Python

    @property
    def is_linear(self) -> bool:
        return self in (Cone.ZERO, Cone.NONNEGATIVE)
