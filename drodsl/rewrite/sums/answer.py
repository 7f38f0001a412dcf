"""Bounds what splitting a sum has lost, by a model in which the adversary has fewer choices.

Around samples it may choose among a few members of its set. Otherwise it keeps the whole set, but the loss
keeps only a few of its pieces.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError
from drodsl.data.distribution import Distribution, empirical
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ABS
from drodsl.ir.rewrite import entries_of
from drodsl.ir.set_options import BareSupport, Groups
from drodsl.ir.sets import Ambiguity
from drodsl.program.solver import Status
from drodsl.rewrite.bracket import NOTHING_LOST, Wording, bracketed
from drodsl.rewrite.recourse import bound
from drodsl.rewrite.step import Run
from drodsl.rewrite.sums.split import Split
from drodsl.solve.answer import Answer, WorstCases
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.risk_names import named_entries, place_of
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.worst_case import WorstCase, described, worst_case_at
from drodsl.verify.case import Case

_SAFE = "a sum of maxima has too many pieces to multiply out, so each maximum had an adversary of its own"
_WORDING = Wording(
    f"{_SAFE}; the values are safe, and the best decisions can only do better",
    f"{_SAFE}, and {NOTHING_LOST}",
    "the value of a sum that was split lies below a bound on that of the whole",
)
_SWITCHES_OVER_POINTS, _SWITCHES = 64, 8  # a set of distributions pays far more for each piece
_MEMBERS = 4


def answer_to_whole(split: Split, answer: Answer, run: Run) -> Answer:
    outcome, objective = run.outcome, split.source.model.objective
    if outcome.decisions is None or answer.certificate is None:
        return replace(answer, exact=answer.exact and answer.status is Status.UNBOUNDED).saying(_SAFE)
    declared = {v.name: outcome.decisions[v.name] for v in split.source.model.variables if not v.hidden}
    members = {risk: _members(split, risk, answer.worst_cases) for risk in split.risks}
    answer = replace(
        answer,
        variables={name: value for name, value in answer.variables.items() if name in declared},
        worst_cases=_worst_cases(split, answer.worst_cases, members, declared),
        radius_price=None,
    )

    def relax(_: Candidate) -> Outcome | None:
        with suppress(DroError):  # it is too large
            return bound.solved(_relaxed(split, members), run.request)
        return None

    return bracketed(answer, run, objective, relax, _WORDING)


def _members(split: Split, risk: ex.Risk, found: Mapping[str, WorstCase]) -> list[Distribution]:
    """The checked worst cases of a few of the risk's parts. A set without samples needs none."""
    assert risk.ambiguity is not None
    if not risk.ambiguity.signature.needs_samples:
        return []
    names = [own[0] for own, part in named_entries(split.instance.model) if part.span == risk.span][:-1]
    members = []
    for name in names[:: -math.ceil(len(names) / _MEMBERS)]:
        with suppress(DroError, KeyError):  # none passed its check, or the part was a constant
            members.append(found[name].distribution)
    own = [empirical(split.source.samples(risk.table))] if _holds_the_samples(risk.ambiguity) else []
    return [*filter(None, members), *own]


def _holds_the_samples(ambiguity: Ambiguity) -> bool:
    """Whether the samples' own distribution is sure to be a member."""
    if (groups := Groups.find(ambiguity)) and groups.within:
        return _holds_the_samples(groups.within)
    return ambiguity.signature.needs_samples and not ambiguity.options.get("bounds")


def _relaxed(split: Split, members: Mapping[ex.Risk, list[Distribution]]) -> Instance:
    tables, lower = dict(split.source.tables), dict[ex.Expr, ex.Expr]()
    for risk, own in members.items():
        values = []
        for member in own:
            name = f"{risk.table} {len(tables)}"
            tables[name], value = bound.under_member(split.source, risk, member, name)
            values.append(build.times(risk.direction, value))
        lower[risk] = (
            build.times(risk.direction, build.largest(build.stack(values))) if own else _thinned(risk)
        )
    return replace(
        split.source, model=replace(build.replaced(split.source.model, lower), reports={}), tables=tables
    )


def _thinned(risk: ex.Risk) -> ex.Risk:
    """Keeps the pieces in which the maxima take one side up to some entry, and the other from there on."""
    switches = (_SWITCHES_OVER_POINTS if BareSupport.find(risk.ambiguity) else _SWITCHES) // len(risk.args)
    choices = [_choosing(k / switches, side) for k in range(switches) for side in (False, True)]
    args = (
        build.make(
            ex.Extreme,
            [build.stack([choose(arg) for choose in choices])],
            sign=int(np.sign(risk.direction * term.weight)) or 1,
        )
        for term, arg in zip(risk.terms, risk.args, strict=True)
    )
    return replace(risk, args=tuple(args))


def _choosing(share: float, side: bool) -> build.Substitution:
    def chosen(node: ex.Expr) -> ex.Expr | None:
        if ex.Uses.RANDOM not in node.uses:
            return node
        size = math.prod(node.dims)
        is_last = (np.arange(size).reshape(node.dims) + 0.5 > share * size) == side
        if isinstance(node, ex.Extreme):
            positions = np.arange(size).reshape(node.dims) + is_last * (node.args[0].dims[0] - 1) * size
            return build.take(choose(node.args[0]), positions)
        if isinstance(node, ex.Apply) and node.atom is ABS:
            return build.scale(node.trend or np.where(is_last, -1, 1), choose(node.args[0]))
        return None

    choose = build.substitution(chosen)
    return choose


def _worst_cases(
    split: Split,
    found: WorstCases,
    members: Mapping[ex.Risk, list[Distribution]],
    decisions: Mapping[str, Floats],
) -> WorstCases:
    """The worst cases by their names as written. Those beside a sum that was split have been renumbered."""
    entries = list(named_entries(split.source.model))
    changed = {place_of(names[0]) for names, risk in entries if risk in members}
    finders: dict[str, Callable[[], WorstCase]] = {}
    for names, risk in entries:
        for entry, name in enumerate(names):
            own = entries_of(risk, entry) if risk.shape else risk
            if risk in members:
                finders[name] = partial(_worst_known, split.source, own, members[risk], decisions)
            elif place_of(name) in changed:
                finders[name] = partial(worst_case_at, split.source, own, decisions)
            elif name in found:
                finders[name] = found.finders[name]
    return WorstCases(finders)


def _worst_known(
    instance: Instance, risk: ex.Risk, members: list[Distribution], decisions: Mapping[str, Floats]
) -> WorstCase:
    """The worst of the members that the bound knows, with the value of the whole loss under it."""
    case = Case(
        instance, replace(risk, args=tuple(RiskValues(instance).folded(a, decisions) for a in risk.args)), {}
    )
    members = members or list(filter(None, [worst_case_at(instance, _thinned(risk), decisions).distribution]))
    return described(case, max(members, key=lambda each: risk.direction * float(case.value(each))), None)
