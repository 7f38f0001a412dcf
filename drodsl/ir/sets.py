"""Norms, supports and ambiguity sets, as the checker hands them on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from enum import Enum
from functools import cache, cached_property
from typing import Any, TypeAlias

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span
from drodsl.base.frozen import frozen
from drodsl.base.provenance import Provenance
from drodsl.ir.node import BY_THRESHOLDS, Expr, Measure, Uses


@frozen()
class Norm:
    """|factor * u| for a vector of positive weights, or |factor @ u| for a matrix of full column rank."""

    name: str
    order: float  # from 1 to inf
    factor: Floats | None = None
    provenance: Provenance = ()  # of the factor
    image: Expr | None = None  # factor @ u, while it holds statistics that have yet to give the factor

    @property
    def dual_order(self) -> float:
        inverse = 1 - 1 / self.order
        return 1 / inverse if inverse else float("inf")

    @property
    def is_separable(self) -> bool:
        """Whether the norm is a sum over the coordinates."""
        return self.order == 1 and (self.factor is None or self.factor.ndim == 1)


class Region(Enum):
    NONNEGATIVE = "nonneg"
    ZERO = "zero"
    BALL = "ball"  # (t, u): |u| <= t. `soc` is the ball of order 2; one of order inf becomes NONNEGATIVE.
    EXPONENTIAL = "exp"  # (a, b, c): b exp(a / b) <= c
    CONVEX = "convex"  # no entry of a concave slack is negative; as a bound on expectations, at the mean

    @property
    def is_linear(self) -> bool:
        return self in (Region.NONNEGATIVE, Region.ZERO)


@dataclass(frozen=True, eq=False)
class Membership:
    """`slack`, a vector that uses only random values, is in a cone. It is d - C x, unless that is CONVEX."""

    slack: Expr
    region: Region
    span: Span
    order: float = 2.0


@dataclass(frozen=True, eq=False)
class Support:
    name: str
    table: str
    members: tuple[Membership, ...]
    span: Span

    @property
    def has_statistics(self) -> bool:
        """Whether it holds measures such as `Max[x]`. A set's support loses them once its rows are known."""
        return any(Uses.RISK in member.slack.uses for member in self.members)


class OptionKind(Enum):
    """What a model may give for an option of a set. Beside each is the type of the checked value."""

    NUMBER = "a number"  #: float, or an Expr while it holds statistics
    PRICE = "a number or a decision"  #: Expr, a single number that uses no sample
    SET = "an ambiguity set"  #: Ambiguity
    NORM = "a norm"  #: Norm, sized for the random values of the table that the risk uses
    PLAIN_NORM = "a built-in norm"  #: Norm, with no factor
    LABEL = "a label"  #: Label
    FEATURES = "a function of a table's values"  #: Expr, a vector that uses no label, decision or measure
    SUPPORT = "a support"  #: Support, on that table
    PLACES = "a support, or `samples`"  #: Support, on that table, or SAMPLES
    COLUMN = "a column, such as t[c]"  #: str, a key of Samples.categories of that table
    STATISTIC = "constants, a statistic of the samples, or `any`"  #: Expr, or ANY
    BOUNDS = "a list of bounds on expectations"  #: tuple[Membership, ...], each met by the mean of its slack


ANY = "any"  # the value of an option that is left free
SAMPLES = "samples"  # in place of a support
WITH_PROBABILITY = frozenset({Measure.MEAN, Measure.CVAR, Measure.PROBABILITY})
# What is wrong with a number, or with a constant statistic, as (message, help).
Fault: TypeAlias = Callable[[Any], tuple[str, str] | None]


@dataclass(frozen=True)
class Option:
    name: str
    kind: OptionKind
    required: bool = False
    default: Any = None
    fault: Fault = lambda _: None
    replaces: str | None = None  # a required option that this one can be given in place of


@dataclass(frozen=True)
class SetSignature:
    """All that the checker knows of a kind of set."""

    name: str  #: What models call it.
    option_type: type[Any]  #: Its subclass of :class:`Options`.
    #: If it moves the random values, the loss must be convex in them too. Otherwise they are just data.
    moves_values: bool
    measures: frozenset[Measure] = frozenset({Measure.MEAN, Measure.CVAR})  #: The measures that it takes.
    needs_samples: bool = True  #: Whether it lies around a table's samples.
    needs_marginals: bool = False  # of each random value: a `~`, or a column of samples
    has_one_member: bool = False  # then it has no worst side
    weighs_anything: bool = False  # it reads nothing of the samples but their weights, so it can weigh groups
    takes_recourse: bool = True  # False if it moves values, and no one support says where they can get to
    #: For a kind whose options decide any of the above: a declared set's signature. It may refuse the set.
    refined: Callable[[Ambiguity], SetSignature] | None = None

    @property
    def shifts_weight(self) -> bool:
        """Whether it takes the mean of any convex loss, at thresholds that the model may choose."""
        return Measure.CVAR in self.measures and not (self.moves_values or self.needs_marginals)

    def takes(self, measure: Measure) -> bool:
        return measure in self.measures or (self.shifts_weight and measure in BY_THRESHOLDS)

    @property
    def options(self) -> tuple[Option, ...]:
        return _options_of(self.option_type)  # type: ignore[arg-type]  # a class can be hashed


@cache
def _options_of(option_type: type[Any]) -> tuple[Option, ...]:
    return tuple(
        Option(
            f.name,
            required=f.default is MISSING,
            default=None if f.default is MISSING else f.default,
            **f.metadata,
        )
        for f in fields(option_type)
    )


@frozen()
class Ambiguity:
    """A declared set. `options` is for code that treats all options alike, and `typed` for all other code."""

    name: str
    kind: str
    options: Mapping[str, Any]  # every option of the signature; None for a value that awaits the data
    option_spans: Mapping[str, Span]  # of those that were written
    span: Span
    signature: SetSignature
    restriction: Any = None  # what a rewrite that changes `kind` hands to the new kind

    @cached_property
    def typed(self) -> Any:
        return self.signature.option_type(**self.options)

    @property
    def support(self) -> Support | None:
        """The set's own support, or that of a set among its options."""
        values = (value for each in (self, *self.parts) for value in each.options.values())
        return next((value for value in values if isinstance(value, Support)), None)

    @property
    def price(self) -> Expr | None:
        """What the adversary pays for each unit of distance, where it has no budget."""
        prices = (self.options[each.name] for each in self.signature.options if each.kind is OptionKind.PRICE)
        return next(prices, None)

    @property
    def parts(self) -> list[Ambiguity]:
        """The sets among its options, and those among theirs."""
        own = [value for value in self.options.values() if isinstance(value, Ambiguity)]
        return [each for part in own for each in (part, *part.parts)]
