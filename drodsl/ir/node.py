"""What every expression has. Sets hold expressions and risks hold sets, so this lies below both."""

from __future__ import annotations

from copy import deepcopy
from enum import Enum, Flag, auto
from functools import cache
from typing import Any, Self, TypeAlias

from drodsl.base.diagnostics import Span
from drodsl.base.frozen import frozen
from drodsl.ir.index_sets import Axes

# A model checked without its data has dimensions such as "len(x)".
Shape: TypeAlias = tuple[int | str, ...]


class Uses(Flag):
    NOTHING = 0
    DECISION = auto()
    RANDOM = auto()
    GIVEN = auto()
    LABEL = auto()
    RISK = auto()
    SAMPLE = RANDOM | GIVEN | LABEL

    # Every stage asks these at every node, and Flag works them out slowly.
    __hash__ = object.__hash__
    __or__, __and__, __contains__ = cache(Flag.__or__), cache(Flag.__and__), cache(Flag.__contains__)
    __bool__ = cache(Flag.__bool__)


@frozen(kw_only=True)
class Expr:
    shape: Shape
    span: Span
    args: tuple[Expr, ...] = ()
    axes: Axes = ()  # as written; the arguments are already lined up by position
    uses = Uses.NOTHING  # a leaf's class says what it uses

    def __post_init__(self) -> None:
        for arg in self.args:
            self.uses |= arg.uses

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies the arguments first, since the default recursion overflows on a deep expression."""
        for arg in self.args:
            deepcopy(arg, memo)
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, in a model checked with its data."""
        return self.shape  # type: ignore[return-value]


class Measure(Enum):
    """What a risk takes of a distribution, such as its mean or its CVaR."""

    MEAN = "E"
    CVAR = "CVaR"
    POINT = "point"  # the expression itself, under a bare support
    PROBABILITY = "Prob"  # that the operand is positive, or not negative; of a vector, in some entry
    MINIMUM = "Min"  # over the samples that have weight; the operand uses no decision
    MAXIMUM = "Max"
    VARIANCE = "Var"  # about the distribution's own mean, like the next two
    DEVIATION = "Std"
    COVARIANCE = "Cov"  # of a vector. It is the one measure that has more entries than its operand
    QUANTILE = "VaR"
    ROOT_MEAN_SQUARE = "rms"  # written sqrt(E[X^2])
    ENTROPIC = "entropic"  # written log(E[exp(X)])
    DISTANCE = "distance"  # from the samples, in the set's norm, times the operand, which is its price

    __hash__ = object.__hash__  # Enum's own is written in Python


NAMED_MEASURES = tuple(each for each in Measure if each.value[0].isupper())  # those that a model can spell
SPREADS = frozenset({Measure.VARIANCE, Measure.DEVIATION, Measure.ROOT_MEAN_SQUARE})
# Each is the least mean of some convex function, over one or two thresholds. So it is convex in its operand,
# and concave in the distribution.
BY_THRESHOLDS = SPREADS | {Measure.CVAR, Measure.ENTROPIC}
