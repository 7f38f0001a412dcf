"""What a kind of ambiguity set provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from drodsl.base.arrays import Floats, Ints, Value
from drodsl.base.parts import Parts
from drodsl.compile import counting, spreads
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.squares import mean_square
from drodsl.data.distribution import Distribution, Points, empirical
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.atoms import SQUARE
from drodsl.ir.curvature import is_affine, is_probability
from drodsl.ir.expressions import Apply, Expr, Risk, Uses
from drodsl.ir.node import SPREADS
from drodsl.ir.rewrite import has_spread, integrand
from drodsl.ir.sets import Ambiguity, SetSignature
from drodsl.program.affine import Affine
from drodsl.verify.case import Case

if TYPE_CHECKING:
    from drodsl.program.distributed import Weighed

_SUPPORT_LEFT_OUT = (
    "is only bounded, from the safe side: a smooth loss or a probability has no finite dual with a support, "
    "so the support was left out, and it may bind"
)


class Form(Flag):
    """How a loss depends on the random values. A score is one affine function of them."""

    PIECEWISE = auto()
    LIPSCHITZ = auto()
    SQUARE = auto()
    ONE_SCORE = auto()
    SOFTMAX = auto()
    CONVEX = auto()
    EVENT = auto()


NOTHING = Form(0)
EVERYTHING = ~NOTHING


@dataclass(frozen=True)
class Variant:
    """A kind of set with those of its options that change what it takes. It refuses all other forms."""

    name: str  #: What messages call it.
    exact: Form  #: The forms of loss that it takes exactly.
    #: Those that it bounds from above, and exactly if the worst case turns out to fit.
    bounded: Form = NOTHING

    def fit(self, form: Form) -> str:
        return "exact" if form in self.exact else "upper bound" if form in self.bounded else "refused"


class Point(Protocol):
    """A solver's answer, which gives an expression's value: once, or for each sample of a block."""

    def __call__(self, terms: Affine, block: int | None = None, /) -> Floats: ...


@dataclass(frozen=True)
class Adversary:
    """The distribution that a program's multipliers describe."""

    distribution: Distribution  #: The :class:`Distribution`.
    is_whole: bool = True  #: False if moves were cut short to stay in a support that the program left out.


@dataclass(frozen=True)
class Dual:
    """A risk's part of a program."""

    value: Affine  #: A shared expression of at least direction * risk, and equal to it where that pays.
    #: Reads the worst case from a point and the multipliers. It gives None where the risk does not bind.
    adversary: Callable[[Point, Sequence[Floats]], Adversary | None]
    #: Reads hints for `SetKind.upper_bound`, which trusts none of them.
    witness: Callable[[Point], Any] = lambda _: None
    #: Reads the value's derivative in the radius.
    radius_price: Callable[[Point], float | None] = lambda _: None
    is_only_a_bound: bool = False  # from above, as when a support is left out, unless the adversary is whole
    can_omit_support: bool = False  # under Mode.without_supports
    caveat: str = _SUPPORT_LEFT_OUT  # what to say of the value where it is only a bound
    # From the multipliers, the probability that each random value counts in the loss.
    criticality: Callable[[Sequence[Floats]], Mapping[str, float] | None] = lambda _: None
    # In place of `radius_price`, where that takes the multipliers too.
    weighed_price: Callable[[Point, Sequence[Floats]], float | None] | None = None
    # From the multipliers, the worst point of each entry under a bare support.
    points: Callable[[Sequence[Floats]], Points] | None = None
    # From the multipliers and the parts', whether a support that was left out holds a worst case.
    has_room: "Callable[[Sequence[Floats], Parts[Weighed]], bool] | None" = None


@dataclass(frozen=True)
class Member:
    """A risk under a set's one distribution, as plain measures of tables of that distribution's outcomes."""

    expression: Expr
    tables: Mapping[str, Samples]
    draws: Mapping[str, int]  # behind each table that was sampled


def _needs_all_rows(ambiguity: Ambiguity) -> str:
    return f"`{ambiguity.signature.name}` needs them all at once"


@dataclass(frozen=True)
class SetKind:
    """All that the compiler and the verifier know of a kind of set. A set's module has it as `KIND`."""

    signature: SetSignature  #: Its name, its options and what it takes.
    dualise: Callable[[Context, Risk], Dual]  #: Adds the variables and rows of a risk's worst case.
    #: An upper bound on direction * risk, tight with a good witness. Like `violation`, it belongs to the
    #: verifier and shares no code with `dualise`.
    upper_bound: Callable[[Case, Any], Value]
    violation: Callable[[Case, Distribution], float]  #: By what share a distribution lies outside the set.
    # The functions of `Any` below are given the set's typed options.
    # If the set can give each sample either of two labels with equal chance: why, and what to change.
    erases_labels: Callable[[Any], str | None] = lambda _: None
    # Distributions that are easier to read than a solver's, and may be as bad. Each is checked before use.
    simpler: Callable[[Case, Distribution], Iterable[Distribution]] = lambda *_: ()
    variants: tuple[Variant, ...] = ()  #: The losses that it takes: its rows in the manual's table.
    variant_of: Callable[[Any], int] = lambda _: 0  # which of them has these options
    member: Callable[[Instance, Risk], Member] | None = None
    #: Sentences for `explain`, given the options and whether there is a label. `{radius}` is that option.
    conventions: Callable[[Any, bool], Iterable[str]] = lambda *_: ()
    #: Given the options, finite losses and their positive weights: the new weights of the highest mean.
    worst_weights: Callable[[Any, Floats, Floats], Floats] | None = None
    # Why it cannot take a distributed table. If it can, it must draw nothing but scales from the pilot.
    needs_all_rows: Callable[[Ambiguity], str | None] = _needs_all_rows


def with_one_member(
    signature: SetSignature, member: Callable[[Instance, Risk], Member], variant: Variant
) -> SetKind:
    def never(*_: object) -> NoReturn:
        raise AssertionError("such a risk is replaced by plain ones before anything is compiled")

    return SetKind(signature, never, never, never, variants=(variant,), member=member)


def sample_losses(context: Context, risk: Risk, partition: Ints | None = None) -> dict[SampleGroup, Affine]:
    """An epigraph of the risk's integrand for each group, at samples that stay where they are."""
    loss = integrand(risk)
    groups = context.groups(risk.table, loss, partition)
    if is_probability(risk) and Uses.DECISION in risk.uses:
        return counting.indicators(context, risk, groups)
    return {group: Scope(context, group).lower(loss) for group in groups}


def in_own_variables(context: Context, group: SampleGroup, loss: Affine) -> Affine:
    """The loss if it has only variables of the sample, and else a new one that lies above it."""
    if not loss.feature.any() and context.builder.is_per_sample(loss.slot).all():
        return loss
    place = context.place("sample_loss_bound", group)
    place.constrain((above := place.variables("sample_loss", 1)) - loss)
    return above


def shared_losses(context: Context, risk: Risk) -> Affine:
    """A shared variable above the loss at each sample, so that a row can weigh the samples in any way."""
    count, parts = context.instance.samples(risk.table).count, []
    for group, loss in sample_losses(context, risk).items():
        above = context.builder.variables("loss_at_sample", group.rows.size)
        context.place("loss_at_sample_bound", group).constrain(group.own_entry(above) - loss)
        parts.append(above.scatter(group.rows, count))
    return Affine.total(parts)


def sample_mean(context: Context, risk: Risk) -> Affine:
    """direction * risk under the samples' own distribution."""
    if risk in context.chance_levels:
        return counted(context, risk, context.chance_levels[risk].limit).value
    if has_spread(risk) and not any(term.thresholds for term in risk.terms if term.measure in SPREADS):
        return spreads.of_the_samples(context, risk)
    if isinstance(loss := integrand(risk), Apply) and loss.atom is SQUARE and not (loss.trend or loss.dims):
        return Affine.total([mean_square(context, each, loss) for each in context.groups(risk.table, loss)])
    if is_affine(loss) and not is_probability(risk):  # the samples get no rows, and so need no block
        groups = context.groups(risk.table, loss, has_blocks=False)
        return Affine.total([context.mean(Scope(context, each).lower(loss), each) for each in groups])
    losses = sample_losses(context, risk)
    return Affine.total([context.mean(loss, group) for group, loss in losses.items()])


def counted(context: Context, risk: Risk, share: float, partition: Ints | None = None) -> Dual:
    """The dual of a chance constraint that allows at most that share of each group's weight in the event."""
    can_hold = share >= 1 or counting.keep_rare(context, risk, share, partition)
    return at_its_level(context, context.chance_levels[risk].share if can_hold else 1)


def fineness(risk: Risk) -> float:
    """The factor by which to lower a threshold for noise in the masses, since a far tail has little mass."""
    return min(1.0, *(100 * (1 - term.level) for term in risk.terms))


def single_member(context: Context, risk: Risk) -> Dual:
    """The sample mean, for a set that holds the samples' distribution alone. Its dual may not be attained."""
    context.reductions["radius 0"] = "the set holds the samples alone, so the worst case is their mean"
    samples = context.instance.samples(risk.table)
    return Dual(sample_mean(context, risk), lambda *_: Adversary(empirical(samples)))


def at_its_level(context: Context, level: float, is_only_a_bound: bool = False) -> Dual:
    """A constant stand-in for a probability that other rows already keep below its level."""
    return Dual(Affine.constant(level), lambda *_: None, is_only_a_bound=is_only_a_bound)
