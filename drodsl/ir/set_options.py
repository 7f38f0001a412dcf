"""The typed options of a set. Each kind declares its own as a frozen dataclass of `option` fields.

The classes here are those that code outside the set reads too. It asks for a class, never for a set's name.
A kind may therefore use one of them only if it is the set that the class describes.
"""

import math
from dataclasses import MISSING, dataclass, field
from typing import Any, ClassVar, Self

from drodsl.base.frozen import frozen
from drodsl.ir.expressions import Expr, Measure, Risk, Uses
from drodsl.ir.sets import Ambiguity, Fault, Membership, Norm, OptionKind, SetSignature, Support


def option(
    kind: OptionKind, default: Any = MISSING, fault: Fault | None = None, replaces: str | None = None
) -> Any:
    """A field of a set's :class:`Options`, which a model sets by its name.

    Args:
        kind: Its :class:`OptionKind`.
        default: An option without one is required.
        fault: Returns a message and a hint for a bad value, and otherwise None.
        replaces: A required option that this one can be given in place of.
    """
    metadata = {"kind": kind, "replaces": replaces} | ({"fault": fault} if fault else {})
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """The base of each kind's options. Positional arguments take the order of the fields."""

    @classmethod
    def find(cls, ambiguity: Ambiguity | None) -> Self | None:
        """The set's options, if they are of this class."""
        return ambiguity.typed if ambiguity and isinstance(ambiguity.typed, cls) else None

    @classmethod
    def of(cls, risk: Risk) -> Self:
        """The options of the risk's set, which must be of this class."""
        found = cls.find(risk.ambiguity)
        assert found is not None
        return found


def _radius_fault(radius: float) -> tuple[str, str] | None:
    if 0 <= radius < math.inf:
        return None
    return (
        f"the radius must be finite and not negative, but it is {radius:g}",
        "a radius of 0 trusts the samples",
    )


def _label_cost_fault(cost: float) -> tuple[str, str] | None:
    if cost > 0:
        return None
    return (
        f"`label_cost` must be positive, but it is {cost:g}",
        "`inf`, the default, keeps the labels as they are",
    )


def _price_fault(price: float) -> tuple[str, str] | None:
    if 0 <= price < math.inf:
        return None
    return (
        f"the price must be finite and not negative, but it is {price:g}",
        "to keep the samples as they are, write `radius = 0`",
    )


def _confidence_fault(level: float) -> tuple[str, str] | None:
    if 0 < level < 1:
        return None
    help = f"for {level:g}%, write {level / 100:g}" if 1 < level < 100 else "0.95 is usual"
    return f"`confidence` must lie strictly between 0 and 1, but it is {level:g}", help


def _order_fault(order: float) -> tuple[str, str] | None:
    if order in (1, 2, math.inf):
        return None
    return f"`order` must be 1, 2 or inf, but it is {order:g}", f"for that norm write `norm = lp({order:g})`"


@dataclass(frozen=True)
class Ball(Options):
    """A set of the distributions within some distance of the samples' own."""

    radius: float = option(OptionKind.NUMBER, fault=_radius_fault)


@frozen(kw_only=True)
class Calibrated(Expr):
    """Stands for the radius that a set's `confidence` gives, until the rows of its table are known."""

    table: str = ""
    uses = Uses.RISK


@dataclass(frozen=True)
class Divergence(Ball):
    """Weights q with sum p f(q / p) <= radius, for a smooth f."""

    bend: ClassVar[float] = 2.0  # f''(1)
    confidence: float | None = option(OptionKind.NUMBER, None, _confidence_fault, "radius")


@dataclass(frozen=True)
class Wasserstein(Ball):
    """Any set whose distance is the cost of moving the samples and of changing their labels."""

    norm: Norm = option(OptionKind.NORM, Norm("l2", 2))
    label_cost: float = option(OptionKind.NUMBER, math.inf, _label_cost_fault)
    support: Support | None = option(OptionKind.PLACES, None)
    order: float = option(OptionKind.NUMBER, 1.0, _order_fault)
    bounds: tuple[Membership, ...] = option(OptionKind.BOUNDS, ())
    price: Expr | None = option(OptionKind.PRICE, None, _price_fault, "radius")
    confidence: float | None = option(OptionKind.NUMBER, None, _confidence_fault, "radius")

    @property
    def reaches_its_support(self) -> bool:
        """Whether some mass can get to every point of the support, however far that is."""
        return self.order != math.inf and self.radius != 0 and not isinstance(self.radius, Expr)


@dataclass(frozen=True)
class TransportBall(Wasserstein):
    """The whole ball of a radius: it has no `bounds` and no `price`, and can reach all of its support."""


@dataclass(frozen=True)
class AmongSamples(Wasserstein):
    """Mass moves only from one sample to another. Its `support` is SAMPLES."""


@dataclass(frozen=True)
class Groups(Options):
    """Mixtures with a member of `within` for each group, and with the groups' shares in `shares`."""

    by: str = option(OptionKind.COLUMN)
    within: Ambiguity | None = option(OptionKind.SET, None)  # without it, each group stays as it is
    shares: Ambiguity | None = option(OptionKind.SET, None)  # without it, they can be any


@dataclass(frozen=True)
class MomentMatching(Options):
    """A set of relabellings that nearly keep each class's moments. Predictors are trained against these."""

    label: Expr = option(OptionKind.LABEL)
    match: Expr = option(OptionKind.FEATURES)
    radius: float = option(OptionKind.NUMBER, 0.0, _radius_fault)
    norm: Norm = option(OptionKind.PLAIN_NORM, Norm("l2", 2.0))


@dataclass(frozen=True)
class BareSupport(Options):
    """Every point of a support, as in `worst(X) (...)`."""

    support: Support = option(OptionKind.SUPPORT)


BARE_SUPPORT = SetSignature(
    "support", BareSupport, moves_values=True, measures=frozenset({Measure.POINT}), needs_samples=False
)


def every_point_of(support: Support) -> Ambiguity:
    values, spans = {"support": support}, {"support": support.span}
    return Ambiguity(support.name, BARE_SUPPORT.name, values, spans, support.span, BARE_SUPPORT)
