"""An event that depends on the decisions: one binary for each sample, which is 1 where it may happen."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.arrays import Bools, Floats, Ints
from drodsl.conic.affine import Affine
from drodsl.conic.ranges import highest
from drodsl.ir.expressions import Expr, Risk
from drodsl.ir.sizes import centred
from drodsl.lowering.context import Context
from drodsl.lowering.intervals import Limits
from drodsl.lowering.scope import Scope
from drodsl.lowering.strata import Stratum

# `a >= b` is avoided only where a < b, which a solver can be asked for only with a margin.
STRICTNESS = 3e-7
_FAR_STRICTNESS = 3e-10  # of how far an outlier lies from the others
_SEARCHABLE = 1e4  # times the ordinary samples' extent: a larger big-M drowns them in a solver's tolerances
_AUDIBLE = 2e8  # times their size: past this, a stratum's rows lose coefficients that another stratum's keep
_FAR_SAMPLES, _FAR_IN_A_GROUP = "far samples", "far samples in a group"  # noted among the reductions
_PAIR_WORK = 3e7  # pairs of samples times terms; past this, the bounds alone give the big-M values

Bounds = Callable[[int], Floats]


@dataclass(frozen=True, eq=False)
class Margins:
    """The event happens at a sample where some entry is positive."""

    scope: Scope
    stratum: Stratum
    entries: Affine


@dataclass(frozen=True, eq=False)
class Shift:
    """An entry that is (decisions) + c_i, so that the decisions cannot reorder the samples.

    If the event is rare, the entry cannot be positive at some upper quantile q of c. It is then at most
    c_i - q at sample i, with no bounds on the decisions at all.
    """

    entry: int
    decisions: Affine
    data: Floats  # c, for one stratum after another
    weights: Floats

    @cached_property
    def extent(self) -> float:
        """Of the ordinary samples, or their size if they are all alike."""
        centre, deviations = centred(self.data)
        return float(np.abs(deviations).max() or abs(centre[0]))

    def is_far(self, cut: float) -> Bools:
        return (self.data - cut > _SEARCHABLE * self.extent) & (self.extent > 0)

    def quantile(self, level: float, groups: Ints | None = None) -> float:
        """The largest value that more than `level` of the weight reaches, or of some group's weight."""
        if groups is not None:
            parts = [(self.data[own], self.weights[own]) for own in groups == np.unique(groups)[:, None]]
            return max(replace(self, data=c, weights=p / p.sum()).quantile(level) for c, p in parts)
        order = np.argsort(-self.data)
        last = int(np.searchsorted(np.cumsum(self.weights[order]), level + 1e-9, side="right"))
        return float(self.data[order[min(last, order.size - 1)]])


def shifts(context: Context, margins: Sequence[Margins]) -> list[Shift]:
    size = margins[0].entries.size
    if any(margin.entries.size != size for margin in margins):
        return []
    chosen = [margin.entries.where(margin.entries.slot > 0) for margin in margins]
    data = np.concatenate([m.stratum.values(m.entries.where(m.entries.slot == 0)) for m in margins], axis=1)
    weights, found = np.concatenate([margin.stratum.weights for margin in margins]), []
    for k in range(size):
        shared = chosen[0].take([k])
        if not context.varies(shared) and all(other.take([k]).key() == shared.key() for other in chosen):
            found.append(Shift(k, shared, data[k], weights))
    return found


def at(found: Sequence[Shift], cuts: Sequence[float]) -> Affine:
    """Each entry with its data at that cut."""
    return Affine.stack([shift.decisions + cut for shift, cut in zip(found, cuts, strict=True)])


def within_reach(
    margins: Sequence[Margins], found: Sequence[Shift], cuts: Sequence[float], limits: Limits
) -> list[Margins]:
    """With each far sample that the decisions' bounds cannot reach drawn in to just beyond them.

    It is in the event either way. A far sample that they may reach is noted among the reductions.
    """
    drawn, ends = list(margins), np.cumsum([margin.stratum.rows.size for margin in margins])[:-1]
    for shift, cut in zip(found, cuts, strict=True):
        if not (is_far := shift.is_far(cut)).any():
            continue
        top = max(float(highest(-shift.decisions, *limits.slots)[0]), cut)
        data = np.where(
            is_far, np.minimum(shift.data, top + max(shift.extent, 1e-3 * (top - cut))), shift.data
        )
        if data.max() - cut > _SEARCHABLE * shift.extent:
            limits.context.reductions[_FAR_SAMPLES] = "some big-M values dwarf the other samples' extent"
        if len(margins) > 1 and data.max() - cut > _AUDIBLE * max(shift.extent, abs(cut)):
            limits.context.reductions[_FAR_IN_A_GROUP] = "some big-M values are too large for any solver"
        for k, part in enumerate(np.split(data, ends) if (data < shift.data).any() else ()):
            parts = [drawn[k].entries.take([entry]) for entry in range(drawn[k].entries.size)]
            parts[shift.entry] = shift.decisions + drawn[k].stratum.fixed(part)
            drawn[k] = replace(drawn[k], entries=Affine.stack(parts))
    return drawn


def too_coarse(solver: str, reductions: Collection[str]) -> str | None:
    """Beside far samples a solver can call a worse point optimal, which no check would notice."""
    if _FAR_IN_A_GROUP not in reductions and not (_FAR_SAMPLES in reductions and solver in ("glpk", "scip")):
        return None
    other = "" if _FAR_IN_A_GROUP in reductions else "use `highs`, "
    return (
        "a chance constraint has samples so far from the others that it could miss the optimum; "
        f"{other}bound the decisions near the ordinary samples or drop the far ones"
    )


def ceilings(margins: Sequence[Margins], found: Sequence[Shift], cuts: Sequence[float]) -> list[Floats]:
    """For each stratum, the most that each entry can be if at(found, cuts) <= 0; or infinity."""
    tops = [np.full((margin.entries.size, margin.stratum.rows.size), np.inf) for margin in margins]
    ends = np.cumsum([margin.stratum.rows.size for margin in margins])[:-1]
    for shift, cut in zip(found, cuts, strict=True):
        for top, part in zip(tops, np.split(shift.data - cut, ends), strict=True):
            top[shift.entry] = part
    return tops


def _above_safe_samples(margins: Sequence[Margins], level: float, limits: Limits) -> list[Floats]:
    """For each stratum, the most that each entry can be, or infinity, by comparing pairs of samples.

    Among any samples with more than `level` of the weight, one has no positive entry. So an entry is at
    most what it can exceed theirs by, and whatever the samples share cancels in that.
    """
    size, weights = margins[0].entries.size, np.concatenate([margin.stratum.weights for margin in margins])
    slots = np.unique(np.concatenate([[0], *(margin.entries.slot for margin in margins)]))
    fits = level < 1 and weights.size**2 * slots.size * size <= _PAIR_WORK
    fits = fits and all(margin.entries.size == size for margin in margins)
    if not fits or limits.context.builder.is_per_sample(slots).any():
        return ceilings(margins, [], [])
    tops = np.empty((size, weights.size))
    for k in range(size):
        rates = np.concatenate([_rates(margin, k, slots) for margin in margins], axis=1)
        excess = np.zeros((weights.size, weights.size))
        for rate, lower, upper in zip(rates, *(side[slots] for side in limits.slots), strict=True):
            steps = rate[:, None] - rate
            excess += steps * np.where(steps > 0, upper, np.where(steps < 0, lower, 0))
        order = np.argsort(excess, axis=1)
        enough = np.minimum((np.cumsum(weights[order], axis=1) <= level + 1e-9).sum(axis=1), weights.size - 1)
        tops[k] = np.take_along_axis(excess, order, axis=1)[np.arange(weights.size), enough]
    return np.split(tops, np.cumsum([margin.stratum.rows.size for margin in margins])[:-1], axis=1)


def _rates(margin: Margins, entry: int, slots: Ints) -> Floats:
    """The coefficient of each slot at each sample."""
    terms = margin.entries.take([entry])
    by_slot = replace(terms, size=slots.size, row=np.searchsorted(slots, terms.slot), slot=0 * terms.slot)
    return margin.stratum.values(by_slot)


def big_m(
    margins: Sequence[Margins],
    known: Sequence[Floats],
    level: float,
    limits: Limits,
    bounds: Bounds,
    node: Expr,
) -> list[Floats]:
    """Fills in the ceilings that are not `known`. `bounds` gives a stratum's from the decisions' ranges."""
    if all(np.isfinite(ceiling).all() for ceiling in known):
        return list(known)
    found = []
    for k, by_pairs in enumerate(_above_safe_samples(margins, level, limits)):
        found.append(np.minimum(np.minimum(known[k], by_pairs), bounds(k)))
        if np.isinf(found[k]).any():
            raise limits.missing(margins[k].scope, node)
    return found


def switch(context: Context, margin: Margins, amounts: Floats) -> tuple[Affine, Affine]:
    """A binary for each sample, and for each entry the binary times its row of `amounts`, if positive."""
    stratum = margin.stratum
    happens = context.builder.variables("happens", (), stratum.block, integer=True)
    context.builder.bound("happens_range", Affine.stack([happens, 1 - happens]), stratum.block)
    factors = stratum.fixed(np.maximum(amounts, 0))
    return happens, margin.scope.product(factors, happens.take(np.zeros(len(amounts))))


def clearance(risk: Risk, margin: Margins, limits: Limits) -> Floats:
    """How far below 0 each entry must stay for the event not to happen."""
    if risk.terms[0].strict:
        return np.zeros(margin.entries.size)
    data = margin.stratum.values(margin.entries.where(margin.entries.slot == 0))
    centre, deviations = centred(data)
    spread, size = deviations.std(axis=1), np.abs(centre + deviations).mean(axis=1)
    size = np.where(spread > 1e-14 * size, np.maximum(spread, 1e-8 * size), size)
    if not size.all():  # only decisions can give it a size, and a far bound says nothing of theirs
        terms = margin.entries
        reach = np.minimum(np.abs(limits.slots).max(axis=0), 1)
        gross = replace(terms, slot=0 * terms.slot, value=np.abs(terms.value) * reach[terms.slot])
        size = np.where(size > 0, size, np.abs(margin.stratum.values(gross)).mean(axis=1))
    return np.asarray(STRICTNESS * size)


def _widened(gaps: Floats, deviations: Floats) -> Floats:
    """At samples that far from the middle. Beside an outlier, the others' clearance is lost in round-off."""
    return np.where(gaps > 0, np.maximum(gaps, _FAR_STRICTNESS * np.abs(deviations)), 0)


def indicators(
    context: Context, risk: Risk, strata: Sequence[Stratum], is_counted: bool, groups: Ints | None
) -> dict[Stratum, Affine]:
    """For samples that stay where they are. `is_counted`: only the weight of those in the event matters.

    With `groups`, a code for each row of the table, it is their weight in each group that matters.
    """
    (operand,), level = risk.args, context.chance_levels.get(risk, 1.0)
    scopes = [Scope(context, stratum) for stratum in strata]
    margins = [Margins(s, stratum, s.lower(operand)) for s, stratum in zip(scopes, strata, strict=True)]
    limits, found = Limits(context), shifts(context, margins) if level < 1 else []
    gaps = np.max([clearance(risk, margin, limits) for margin in margins], axis=0)
    codes = None if groups is None else np.concatenate([groups[stratum.rows] for stratum in strata])
    cuts = [shift.quantile(level, codes) for shift in found]
    # The quantile's row is then the whole constraint, so a sample's distance from it need not be stated.
    is_decided = (is_counted or groups is not None) and len(found) == len(gaps) == 1
    if found and not is_decided:
        margins = within_reach(margins, found, cuts, limits)
        found = shifts(context, margins)
    data = [margin.stratum.values(margin.entries.where(margin.entries.slot == 0)) for margin in margins]
    middle = centred(np.hstack(data))[0]
    for k, shift in enumerate(found):
        cuts[k] += float(_widened(gaps[shift.entry], cuts[k] - middle[shift.entry, 0]))
    known, binaries = ceilings(margins, found, cuts), {}
    tops = big_m(margins, known, level, limits, lambda k: limits.of(scopes[k], operand)[1], operand)
    for margin, values, ceiling in zip(margins, data, tops, strict=True):
        own = _widened(gaps[:, None], values - middle)
        amounts = ceiling + own
        amounts *= amounts > 1e-3 * own
        place = context.place("event", margin.stratum)
        if is_decided:
            binaries[margin.stratum], relief = switch(context, margin, np.ones_like(amounts))
            place.constrain(relief - margin.stratum.fixed(np.sign(np.maximum(amounts, 0))))
            continue
        binaries[margin.stratum], relief = switch(context, margin, amounts)
        entries = margin.entries + (margin.stratum.fixed(own) if (own > gaps[:, None]).any() else gaps)
        if found:  # the quantile's row implies those below it, however far below they lie
            parts = [entries.take([k]) for k in range(entries.size)]
            for shift, cut in zip(found, cuts, strict=True):
                raised = np.maximum((values + own)[shift.entry], cut)
                parts[shift.entry] = shift.decisions + margin.stratum.fixed(raised)
            entries = Affine.stack(parts)
        place.constrain(relief - entries)
    if found:
        context.builder.constrain("event_quantile", -at(found, cuts))
    return binaries
