"""Small records from which each chunk of rows works out its own share of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from drodsl.base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Cut:
    """Keeps the samples that lead by at most `lead` at `point`, or have changed pieces at one of `strays`."""

    point: Floats
    lead: float
    strays: tuple[Floats, ...] = ()
    prices: Floats | None = None  # if given, only the groups that have one keep samples
    grain: float = 0.0  # if positive, kept samples whose pieces agree this closely are merged into a cell


@dataclass(frozen=True, eq=False)
class Unfolding:
    """A sample's locals are their closed forms at `point`. Its multipliers follow by the chain rule."""

    point: Floats
    temperature: float = 0.0
    cut: Cut | None = None  # if given, the multipliers are those of the pieces that were the largest there
    nearby: tuple[Floats, float] | None = None  # or else those at this point and temperature
    prices: Floats | None = None  # of the groups' means, where the cost reaches the samples through those
    # For each block, some samples in order that have multipliers of their own, and perhaps locals.
    places: Sequence[Ints] = ()
    multipliers: Sequence[Floats] = ()
    locals: Sequence[Floats] = ()
    cells: Sequence[tuple[Ints, Floats]] = ()  # for each block, the keys of the cut's cells and their shares
