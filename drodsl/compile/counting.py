"""An event at samples that stay where they are: one binary for each, which is 1 where it may happen.

A solver cannot be asked for margin < 0. Whole-number decisions turn that into an exact row. Otherwise the
row is margin <= 0, which only relaxes the constraint, and `solve.ties` moves the answer off its ties.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import FAINT, TIE
from drodsl.compile import events
from drodsl.compile.context import Context
from drodsl.compile.events import Margins, Shift
from drodsl.compile.intervals import Limits
from drodsl.compile.levels import running_sums
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.data.distribution import outcomes_of
from drodsl.ir.expressions import Risk
from drodsl.program.affine import Affine

_BASE, _DIGITS = 2.0**13, 4  # a float's digits, in parts that a solver adds without error
_DECIMALS = 8  # of the coefficients in which a common step is sought


def indicators(context: Context, risk: Risk, groups: Sequence[SampleGroup]) -> dict[SampleGroup, Affine]:
    """The binaries of each group, for a probability that is compared with more than a number."""
    limits = Limits(context)
    margins = [_margins(context, risk, group, limits) for group in groups]
    weights = np.concatenate([group.weights for group in groups])
    binaries = _switched(risk, margins, events.ceilings(margins, [], []), weights, np.inf, limits)
    return dict(zip(groups, binaries, strict=True))


def keep_rare(context: Context, risk: Risk, share: float, partition: Ints | None) -> bool:
    """Rows that keep the event to that share of each group's weight. False if the bounds rule that out."""
    weights, limits = context.instance.samples(risk.table).weights, Limits(context)
    partition = np.zeros(weights.size, dtype=np.intp) if partition is None else partition
    members = partition == np.unique(partition[weights > 0])[:, None]
    is_lost = _happens_anyway(context, risk, limits)
    totals, lost = (running_sums(members * part)[:, -1] for part in (weights, weights * is_lost))
    if ((budgets := share * totals - lost) < 0).any():
        return False
    # The blocks weigh their samples alike, so that no scaling sees the weights.
    is_open = (weights > 0) & ~is_lost
    groups = context.groups(risk.table, risk.args[0], weights=is_open / is_open.sum())
    margins = [_margins(context, risk, group, limits) for group in groups]
    rows = np.concatenate([group.rows for group in groups])
    weights, members = weights[rows], members[:, rows]
    is_heavy = weights > budgets @ members

    found = events.shifts(context, margins)
    cuts = [_quantile(shift, members * weights, budgets) for shift in found]
    if found:
        context.builder.constrain("event_quantile", -events.at(found, cuts))
        events.centre_decisions(found, cuts, limits)
    if len(found) == margins[0].entries.size == 1:
        context.reductions["one threshold"] = events.ONE_THRESHOLD
        return True
    margins = events.within_reach(context, margins, found, cuts)
    found = events.shifts(context, margins)
    known = np.where(is_heavy, 0, np.hstack(events.ceilings(margins, found, cuts)))
    margins = _raised(margins, found, cuts)
    if not (known > 0).any():
        for margin in margins:
            context.place("event", margin.group).constrain(events.evened(margin, -margin.entries))
        return True
    binaries = _switched(risk, margins, events.by_group(margins, known), weights, budgets.sum(), limits)
    for own, budget in zip(members & ~is_heavy, budgets, strict=True):
        if running_sums(own * weights)[-1] > budget:
            _within_budget(context, margins, binaries, own * weights / budget)
    return True


def _happens_anyway(context: Context, risk: Risk, limits: Limits) -> Bools:
    """The samples that the decisions' bounds keep in the event."""
    (operand,), samples = risk.args, context.instance.samples(risk.table)
    outcomes = outcomes_of(samples)
    round_off = TIE * events.terms_of(context, operand, outcomes)
    lowest = limits.lowest(operand, outcomes).reshape(len(round_off), -1)
    happens = lowest > 2 * round_off if risk.terms[0].strict else lowest >= -2 * round_off
    return np.broadcast_to(happens.any(axis=0), samples.count)


def _quantile(shift: Shift, weights: Floats, budgets: Floats) -> float:
    """The highest of the groups' own."""
    own = (shift.quantile(*each) for each in zip(weights, budgets.tolist(), strict=True))
    return max(float(shift.data.min()), *own)


def _margins(context: Context, risk: Risk, group: SampleGroup, limits: Limits) -> Margins:
    """The event does not happen where every entry is at most 0."""
    (operand,), is_strict, scope = risk.args, risk.terms[0].strict, Scope(context, group)
    margin = Margins(scope, group, scope.lower(operand))
    data, steps = margin.data, np.array([_steps(margin, k) for k in range(margin.entries.size)])
    is_whole = steps > 0
    stated = data if is_strict or is_whole.all() else data + margin.clearance(operand, limits)
    if is_whole.any():  # the decisions' part is a multiple of the step, so the data can be rounded to one
        steps, round_off = np.where(is_whole, steps, 1), 2 * TIE * margin.terms(operand)
        count = np.ceil((data - round_off) / steps) if is_strict else np.floor((data + round_off) / steps) + 1
        stated = np.where(is_whole, count * steps, stated)
    return margin if (stated == data).all() else margin.with_data(stated)


def _steps(margin: Margins, entry: int) -> Floats:
    """At each sample, a number of which the decisions' part is always a whole multiple; or 0."""
    context, slots = margin.scope.context, np.setdiff1d(margin.entries.take([entry]).slot, 0)
    whole = [context.decisions[v.name].slot for v in context.instance.model.variables if v.integer]
    is_whole = np.isin(slots, np.concatenate([[0], *whole]))
    if not is_whole.any():
        return np.zeros(margin.group.rows.size)
    rates = np.abs(margin.rates(entry, slots))
    largest = np.where(rates.any(axis=0), rates.max(axis=0), 1)
    steps = np.zeros(largest.size)
    for unit in (10 ** (np.floor(np.log10(largest)) - _DECIMALS), largest):
        counts = np.round(rates / unit)
        fits = (np.abs(rates - counts * unit) <= 4 * TIE * rates).all(axis=0) & ~rates[~is_whole].any(axis=0)
        common = np.gcd.reduce(counts.astype(np.int64))
        steps = np.where(fits, largest / np.maximum(counts.max(axis=0) / np.maximum(common, 1), 1), steps)
    return steps


def _raised(margins: Sequence[Margins], found: Sequence[Shift], cuts: Sequence[float]) -> list[Margins]:
    """The quantile's row implies those below it, however far below they lie."""
    raised = []
    for margin, above in zip(margins, events.ceilings(margins, found, cuts), strict=True):
        parts = [margin.entries.take([k]) for k in range(margin.entries.size)]
        for shift, cut in zip(found, cuts, strict=True):
            parts[shift.entry] = shift.decisions + cut + margin.group.fixed(np.maximum(above[shift.entry], 0))
        raised.append(replace(margin, entries=Affine.stack(parts)))
    return raised


def _switched(
    risk: Risk,
    margins: Sequence[Margins],
    known: Sequence[Floats],
    weights: Floats,
    budget: float,
    limits: Limits,
) -> list[Affine]:
    """Each group's binaries, with the rows that they switch off."""
    (operand,), context, binaries = risk.args, limits.context, []

    def by_bounds(k: int) -> Floats:
        margin = margins[k]
        added = margin.data - replace(margin, entries=margin.scope.lower(operand)).data
        return limits.of(margin.scope, operand)[1] + added

    tops = events.big_m(margins, known, weights, budget, limits, by_bounds, operand)
    for margin, top in zip(margins, tops, strict=True):
        happens, relief = events.switch(context, margin, top)
        context.place("event", margin.group).constrain(events.evened(margin, relief - margin.entries))
        binaries.append(happens)
    return binaries


def _within_budget(
    context: Context, margins: Sequence[Margins], binaries: Sequence[Affine], shares: Floats
) -> None:
    """The shares of the samples whose binary is 1 add up to at most 1."""

    def total(values: Floats) -> Affine:
        parts = zip(margins, binaries, events.by_group(margins, values), strict=True)
        sums = [context.mean(m.scope.product(m.group.fixed(own), z), m.group) for m, z, own in parts]
        return shares.size * Affine.total(sums)

    if np.unique(shares[shares > 0]).size == 1:
        context.builder.constrain("chance_budget", np.floor(1 / shares.max()) - total(np.sign(shares)))
    elif not context.mode.exact_weights:
        context.relaxations.has_rounded_weights = True
        context.builder.constrain("chance_budget", 1 - total(np.where(shares > FAINT, shares, 0)))
    else:  # long addition, with a whole number carried from each digit to the one before
        room = Affine.constant(_BASE)
        for place in range(_DIGITS):
            digits, shares = np.divmod(shares * _BASE, 1)
            carry = Affine.constant(0)
            if place < _DIGITS - 1:
                carry = context.builder.variables("chance_carry", integer=True)
                context.builder.bound("chance_carry_range", Affine.stack([carry, shares.size - carry]))
            context.builder.constrain("chance_budget", room - carry - total(digits))
            room = _BASE * carry
