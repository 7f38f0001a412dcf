"""Typed expressions. Every surface form is built from these few nodes, and all reduce along axis 0."""

from __future__ import annotations

from functools import cached_property
from math import inf, prod
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.frozen import frozen
from drodsl.base.provenance import Provenance, traced
from drodsl.ir.atoms import Atom, Trend
from drodsl.ir.criteria import Criterion
from drodsl.ir.node import Expr as Expr
from drodsl.ir.node import Measure as Measure
from drodsl.ir.node import Shape as Shape
from drodsl.ir.node import Uses as Uses
from drodsl.ir.sets import Ambiguity

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The least and the greatest value. An end is nan while it awaits the data.
Interval: TypeAlias = tuple[float, float]


@frozen(kw_only=True)
class Constant(Expr):
    """Whatever uses nothing is folded into one. The value is None only while the data is unknown."""

    value: Floats | None
    terms: Floats | None = None  # the size of what was added up to it, if that may be larger
    provenance: Provenance = ()  # the params that it is made of

    @property
    def number(self) -> float | None:
        """The value of a single number, with its provenance."""
        return None if self.value is None else traced(float(self.value), self.provenance)


@frozen(kw_only=True)
class Decision(Expr):
    name: str
    bounds: Interval = (-inf, inf)  # over all its entries, as declared
    uses = Uses.DECISION


@frozen(kw_only=True)
class Recourse(Decision):
    """Taken once the table's outcome is seen. drodsl.rewrite.recourse rewrites these away before lowering."""

    table: str
    uses = Uses.DECISION | Uses.RANDOM


@frozen(kw_only=True)
class Random(Expr):
    """The columns start, start + 1, ... of the table's joined random values."""

    name: str
    table: str
    start: int
    uses = Uses.RANDOM


@frozen(kw_only=True)
class Given(Expr):
    """The columns start, start + 1, ... of the table's joined given values."""

    name: str
    table: str
    start: int
    bounds: Interval = (-inf, inf)  # over all its columns and rows
    uses = Uses.GIVEN


@frozen(kw_only=True)
class Label(Expr):
    """A sample's class: -1 or +1 with the shape (), or one-hot with the shape (classes,)."""

    name: str
    table: str
    uses = Uses.LABEL


@frozen(kw_only=True)
class Add(Expr):
    """Any number of arguments, broadcast."""


@frozen(kw_only=True)
class Multiply(Expr):
    """Two arguments, broadcast. Negation and division are products too."""


@frozen(kw_only=True)
class MatMul(Expr):
    """Two arguments of one or two dimensions each."""


@frozen(kw_only=True)
class Take(Expr):
    """Entries of the flattened argument: any index, slice, reshape or broadcast. `index` has the shape."""

    index: Ints | None  # None only while the data is unknown


@frozen(kw_only=True)
class Ruled(Take):
    """The whole of a recourse decision's rule, which other rows keep within these ends at every outcome."""

    name: str
    ends: Floats  # the lower and the upper, each in the shape


@frozen(kw_only=True)
class Scatter(Expr):
    """The transpose of a Take: each entry of the argument is added to the flat position that `index` gives.

    `index` has the argument's shape. It writes a sum over groups, and puts parts side by side.
    """

    index: Ints | None  # None only while the data is unknown

    @cached_property
    def counts(self) -> Ints:
        """The number of terms in each entry."""
        return np.bincount(np.ravel(np.asarray(self.index)), minlength=prod(self.dims))

    @cached_property
    def matrix(self) -> csr_array[np.float64, tuple[int, int]]:
        """The map between the flattened entries."""
        from scipy.sparse import csc_array

        rows = np.ravel(np.asarray(self.index))
        ones = (np.ones(rows.size), rows, np.arange(rows.size + 1))
        return csc_array(ones, shape=(prod(self.dims), rows.size)).tocsr()


@frozen(kw_only=True)
class AtSample(Expr):
    """Each sample's own part of a value whose last axis runs over the samples that have weight.

    The second argument is a `Given` that holds the sample's position along that axis.
    """


@frozen(kw_only=True)
class Stack(Expr):
    """The arguments, each broadcast to shape[1:], along a new axis 0."""


@frozen(kw_only=True)
class Sum(Expr):
    """The sum of one argument along axis 0."""


@frozen(kw_only=True)
class Extreme(Expr):
    """The maximum (sign 1) or minimum (sign -1) of one argument, along axis 0."""

    sign: int


@frozen(kw_only=True)
class Apply(Expr):
    """An atom of one argument: entrywise, or along axis 0 if the atom reduces.

    `trend` is how the atom moves with a curved argument over that argument's range: 1 up, -1 down.
    It is 0 for an affine argument.
    """

    atom: Atom
    parameter: float = 0.0
    trend: int = 0

    @property
    def side(self) -> int:
        """The way in which an adversary moves the argument: 1 up, -1 down, or 0 for either."""
        return self.trend or (self.atom.curvature if self.atom.trend is Trend.RISING else 0)


@frozen(kw_only=True)
class Verdict(Expr):
    """How a randomised prediction fares. The arguments are its potentials and the label, by class."""

    predictor: str  # the decision that holds the potentials' coefficients
    criterion: Criterion | None  # None only while the data is unknown
    judge: str  # the name of the loss or the metric
    options: tuple[str, ...]  # as written, such as which class is positive


@frozen()
class RiskTerm:
    weight: float
    measure: Measure
    level: float = 0.0  # of a CVaR or a VaR
    threshold: Decision | None = None  # such as the t of CVaR = min_t t + E[max(X - t, 0)] / (1 - level)
    strict: bool = False  # of a probability
    scale: Decision | None = None  # the s of sqrt(E[X^2]) = min_s (s + E[X^2] / s) / 2

    @property
    def thresholds(self) -> list[Decision]:
        return [each for each in (self.threshold, self.scale) if each is not None]


@frozen(kw_only=True)
class Risk(Expr):
    """The sum of terms[k] over args[k], under one distribution.

    With no ambiguity that is the samples' own. Otherwise it is the one of the set that makes the sum
    highest (direction 1) or lowest (-1); only the checker sees direction 0, which `worst` leaves open.
    Any risk but a probability or a covariance has the shape of its arguments, and each entry has its own
    adversary.
    """

    terms: tuple[RiskTerm, ...]
    table: str
    ambiguity: Ambiguity | None = None
    direction: int = 0
    uses = Uses.RISK

    def __post_init__(self) -> None:
        for arg in self.args:
            self.uses |= arg.uses & Uses.DECISION
