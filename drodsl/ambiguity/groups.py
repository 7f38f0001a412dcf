"""Mixtures of the groups, each with a distribution from a set of its own, and with shares from another.

It has no dual of its own. That of `within` is taken on each group's rows, and that of `shares` on a table
in which each group is one sample, whose loss is the group's value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from drodsl.ambiguity.folded_groups import can_fold, folded
from drodsl.ambiguity.reweighting import Reweighting
from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import FAINT, GAP
from drodsl.compile.context import Context
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.set_kind import (
    EVERYTHING,
    Adversary,
    Dual,
    Point,
    SetKind,
    Variant,
    counted,
    in_own_variables,
    sample_losses,
    shared_losses,
)
from drodsl.compile.set_registry import kind_of
from drodsl.data.distribution import Distribution
from drodsl.ir.atoms import ABS, HUBER, LOGSUMEXP, SOFTPLUS, SQUARE
from drodsl.ir.curvature import is_probability
from drodsl.ir.expressions import Apply, AtSample, Extreme, Risk, Uses, Verdict
from drodsl.ir.node import SPREADS
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import Ball, Groups, MomentMatching, Wasserstein
from drodsl.ir.sets import WITH_PROBABILITY, Ambiguity, SetSignature
from drodsl.program.affine import Affine
from drodsl.verify.case import Case
from drodsl.verify.mixtures import Mixture, Part

# A few groups are a block each. More are indexed or folded if they can be, and else past the second number
# share one block.
_FEW, _BLOCKS = 32, 256
_TALL = 3000  # rows, from which even a few groups, or a loss with a kink, are indexed


@dataclass(frozen=True)
class Witness:
    parts: list[Any]
    weighing: Any


def dualise(context: Context, risk: Risk) -> Dual:
    mixture, options = Mixture(context.instance, risk), Groups.of(risk)
    if risk in context.chance_levels and not (options.within or options.shares):
        return counted(context, risk, context.chance_levels[risk].limit, mixture.codes)
    _require_countable(risk)
    parts = [_dual(context, part) for part in mixture.parts] if options.within else []
    if parts:
        weighing = _weighing(context, mixture, Affine.stack([part.value for part in parts]))
    elif mixture.samples.distributed is not None or _can_index(context, mixture):
        weighing = _weighing(context, mixture, _indexed_means(context, mixture))
    elif mixture.sizes.size > _FEW and can_fold(mixture):
        weighing = _dual(context, folded(mixture))
    else:
        weighing = _weighing(context, mixture, _means(context, mixture))

    def shares(point: Point, multipliers: Sequence[Floats]) -> Floats | None:
        if (found := weighing.adversary(point, multipliers)) is None:
            return None
        chosen = found.distribution
        return np.bincount(np.asarray(chosen.sources), chosen.weights, mixture.sizes.size).astype(float)

    def adversary(point: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        if (chosen := shares(point, multipliers)) is None:
            return None
        if not parts:
            weights = mixture.samples.weights * (chosen / mixture.sizes)[mixture.codes]
            return Adversary(Distribution(weights[weights > 0], np.flatnonzero(weights)))
        found = [parts[group].adversary(point, multipliers) for group in np.flatnonzero(chosen)]
        if len(members := [each for each in found if each]) < len(found):
            return None
        whole = mixture.joined(chosen, [each.distribution for each in members])
        return Adversary(whole, all(each.is_whole for each in members))

    def price_within(point: Point, multipliers: Sequence[Floats]) -> float | None:
        """The radius of `within` grows in every group at once."""
        if (chosen := shares(point, multipliers)) is None:
            return None
        prices = [
            part.weighed_price(point, multipliers) if part.weighed_price else part.radius_price(point)
            for part in (parts[group] for group in np.flatnonzero(chosen))
        ]
        return None if None in prices else float(chosen[chosen > 0] @ np.array(prices))

    has_radius = any(map(Ball.find, [options.within, *options.within.parts] if options.within else []))
    return Dual(
        weighing.value,
        adversary,
        lambda point: Witness([part.witness(point) for part in parts], weighing.witness(point)),
        (lambda _: None) if has_radius else weighing.radius_price,
        any(part.is_only_a_bound for part in parts),
        any(part.can_omit_support for part in parts),
        weighed_price=price_within if has_radius else None,
    )


def _kind(part: Part) -> SetKind:
    assert part.risk.ambiguity is not None
    return kind_of(part.risk.ambiguity.kind)


def _dual(context: Context, part: Part) -> Dual:
    with context.on(part.instance):
        if part.risk.ambiguity is None:  # any shares
            return Reweighting(context, part.risk).largest_loss(lambda *_: 0.0)
        return _kind(part).dualise(context, part.risk)


def _means(context: Context, mixture: Mixture) -> Affine:
    """Each group's mean loss, under its samples' own weights."""
    count, codes = mixture.sizes.size, mixture.codes
    if count > _BLOCKS:
        weighted = shared_losses(context, mixture.risk) * mixture.samples.weights
        return weighted.scatter(codes, count) * (1 / mixture.sizes)
    losses = sample_losses(context, mixture.risk, codes)
    totals = Affine.stack([context.mean(loss, group) for group, loss in losses.items()])
    return totals.scatter(codes[[group.rows[0] for group in losses]], count) * (1 / mixture.sizes)


def _can_index(context: Context, mixture: Mixture) -> bool:
    """Whether groups can be samples. The block solver takes one risk, of a smooth loss or one maximum."""
    model = context.instance.model
    roots = [c.violation for c in model.constraints] + (
        [model.objective.expression] if model.objective else []
    )
    is_alone = sum(isinstance(node, Risk) for node in nodes(roots)) == 1
    parts = [node for node in nodes(mixture.risk.args) if Uses.DECISION in node.uses]
    bent = [node for node in parts if isinstance(node, Apply | Extreme | AtSample | Verdict)]
    atoms = [node.atom if isinstance(node, Apply) else None for node in bent]
    is_smooth = bool(bent) and all(atom in (SOFTPLUS, LOGSUMEXP, SQUARE, HUBER) for atom in atoms)
    is_single = len(bent) == 1 and not bent[0].shape
    is_single = is_single and (is_smooth or isinstance(bent[0], Extreme) or atoms == [ABS])
    is_tall = mixture.samples.count >= max(_TALL, 30 * sum(own.size for own in context.decisions.values()))
    is_quicker = (is_smooth and mixture.sizes.size > _FEW) or (is_single and is_tall)
    is_convex = not any(variable.integer for variable in model.variables)
    is_plain = mixture.options.shares is None and not (context.mode.generic or is_probability(mixture.risk))
    return is_alone and is_quicker and is_convex and is_plain


def _indexed_means(context: Context, mixture: Mixture) -> Affine:
    """The samples stay in their blocks, which learn each one's group."""
    count, parts = mixture.sizes.size, []
    column = mixture.samples.categories[mixture.options.by]
    numbers = np.zeros(len(column.names), np.intp)
    numbers[column.codes[mixture.codes >= 0]] = mixture.codes[mixture.codes >= 0]
    for group, loss in sample_losses(context, mixture.risk).items():
        group.shares_of = partial(_shares, mixture.options.by, numbers, mixture.sizes)
        each = in_own_variables(context, group, loss).take(np.zeros(count, np.intp))
        parts.append(replace(each, feature=each.row + 1))
    return Affine.total(parts)


def _shares(by: str, numbers: Ints, sizes: Floats, group: SampleGroup) -> Matrix:
    from scipy import sparse

    codes, size = numbers[group.samples.categories[by].codes[group.rows]], group.rows.size
    return sparse.csr_array((group.weights / sizes[codes], (codes, np.arange(size))), (sizes.size, size))


def _weighing(context: Context, mixture: Mixture, values: Affine) -> Dual:
    """The highest mean of the groups' values. Its adversary has an atom for each group."""
    builder = context.builder
    if mixture.options.shares is not None:
        # Within a block a per-sample slot no longer stands for its mean, so the values get a name.
        above = context.decisions[mixture.values_name] = builder.variables("group_loss", values.size)
        builder.constrain("group_bound", above - values)
        return _dual(context, mixture.weighing)
    top = builder.variables("worst_group_loss")
    family = builder.constrain("group_bound", top - values)

    def adversary(_: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        masses = np.maximum(multipliers[family], 0)
        groups = np.flatnonzero(masses > FAINT * masses.sum())
        return Adversary(Distribution(masses[groups] / masses[groups].sum(), groups)) if groups.size else None

    return Dual(top, adversary)


def _require_countable(risk: Risk) -> None:
    assert risk.ambiguity is not None
    if is_probability(risk) and Uses.DECISION in risk.uses and risk.ambiguity.signature.moves_values:
        raise error(
            "pairing",
            f"a chance constraint has no finite form here, since `{risk.ambiguity.name}` moves the values "
            "within each group",
            risk.span,
            help="bound the `CVaR` of the violation, which is safe, or keep the values in `within`",
        )


def upper_bound(case: Case, witness: Witness | None) -> float:
    mixture = Mixture(case.instance, case.risk)
    witness = witness or Witness([None] * mixture.sizes.size, None)

    def bound(part: Part, decisions: dict[str, Floats], hint: Any) -> float:
        return float(_kind(part).upper_bound(Case(part.instance, part.risk, decisions), hint))

    if mixture.options.within is None:
        values = mixture.mean_losses(case)
    else:
        hinted = zip(mixture.parts, witness.parts, strict=True)
        values = np.array([bound(part, dict(case.decisions), hint) for part, hint in hinted])
    if not np.isfinite(values).all():
        return np.inf
    if mixture.options.shares is None:
        return float(values.max())
    return bound(mixture.weighing, {mixture.values_name: values}, witness.weighing)


def violation(case: Case, distribution: Distribution) -> float:
    mixture, weights = Mixture(case.instance, case.risk), distribution.weights
    if (split := mixture.split(distribution)) is None:
        return np.inf
    (shares, members), faults = split, [abs(weights.sum() - 1), -weights.min()]
    checks, groups = [], np.flatnonzero(shares)
    if mixture.options.shares is not None:
        checks.append((mixture.weighing, Distribution(shares[groups], groups)))
    if mixture.options.within is not None:
        checks += zip((mixture.parts[group] for group in groups), members, strict=True)
    else:
        assert distribution.sources is not None and distribution.moves is None
        expected = case.samples.weights * (shares / mixture.sizes)[mixture.codes]
        faults.append(np.abs(np.bincount(distribution.sources, weights, expected.size) - expected).sum())
    faults += [_kind(p).violation(Case(p.instance, p.risk, case.decisions), each) for p, each in checks]
    return float(np.max(faults))


def _simpler(case: Case, found: Distribution) -> Iterator[Distribution]:
    """First each group gets its plainest form that is as bad as the one found, and then its worst."""
    mixture = Mixture(case.instance, case.risk)
    if mixture.options.within is None or (split := mixture.split(found)) is None:
        return
    shares, members = split
    parts = [mixture.parts[group] for group in np.flatnonzero(shares)]

    def forms(part: Part, member: Distribution) -> Iterator[tuple[float, Distribution]]:
        own, kind = Case(part.instance, part.risk, case.decisions), _kind(part)
        reached = part.risk.direction * float(own.value(member))
        for each in kind.simpler(own, member):
            value = part.risk.direction * float(own.value(each))
            if value >= reached - GAP / 2 * abs(reached) and kind.violation(own, each) <= GAP:
                yield value, each
        yield reached, member

    yield mixture.joined(shares, [next(each)[1] for each in map(forms, parts, members)])
    yield mixture.joined(shares, [max(each, key=itemgetter(0))[1] for each in map(forms, parts, members)])


def _refined(ambiguity: Ambiguity) -> SetSignature:
    """The mixture takes what `within` takes."""
    within, shares = ambiguity.typed.within, ambiguity.typed.shares

    def unfit(option: str, reason: str, help: str) -> DroError:
        part = ambiguity.options[option]
        message = f"`{part.kind}` cannot be the `{option}` of `groups`: {reason}"
        return error("option", message, ambiguity.option_spans[option], help=help)

    if shares is not None and not shares.signature.weighs_anything:
        help = "use `kl`, `chi2`, `tv` or `subpopulation`; a set for each group's samples goes in `within`"
        raise unfit("shares", "it looks at the samples' values, and a group has only its share", help)
    if within is None:
        return _SIGNATURE
    if within.signature.needs_marginals or MomentMatching.find(within):
        help = "use `wasserstein`, `moments`, or a set that shifts weight"
        raise unfit("within", "it is made for a whole table", help)
    if within.price is not None:
        raise unfit("within", "with a `price` it holds every distribution", "give it a `radius`")
    moves, ball = within.signature.moves_values, Wasserstein.find(within)
    reaches_its_support = ball.reaches_its_support if ball else within.signature.takes_recourse
    has_one_reach = reaches_its_support and not (within.support and within.support.has_statistics)
    return replace(
        _SIGNATURE,
        moves_values=moves,
        measures=within.signature.measures - SPREADS,  # their closed forms are for a whole table
        takes_recourse=has_one_reach or not moves,
    )


def _conventions(options: Groups, _: bool) -> Iterator[str]:
    if options.within is None:
        yield "only the samples' weights change, and within each group they keep their proportions."
    else:
        yield "each group has its own member of {within}, taken around the group's own samples."
    if options.shares is not None:
        yield "the groups' shares lie in {shares}, taken around their shares in the data."


def _needs_all_rows(ambiguity: Ambiguity) -> str | None:
    is_plain = ambiguity.typed.within is None and ambiguity.typed.shares is None
    return None if is_plain else "`groups` with `within` or `shares` needs them all at once"


_SIGNATURE = SetSignature("groups", Groups, moves_values=False, measures=WITH_PROBABILITY)
KIND = SetKind(
    replace(_SIGNATURE, refined=_refined),
    dualise,
    upper_bound,
    violation,
    simpler=_simpler,
    variants=(Variant("`groups`", EVERYTHING),),
    conventions=_conventions,
    needs_all_rows=_needs_all_rows,
)
