"""A bound on the true optimum from the side that affine rules cannot reach.

The rules' multipliers point to outcomes at which their rows bind. With the set cut down to those, the
two-stage model is a relaxation that can be solved exactly.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.clock import OutOfTimeError
from drodsl.base.tolerances import GAP
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.compile.set_registry import kind_of
from drodsl.data.distribution import Distribution
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import measured, price_of
from drodsl.ir.set_options import BareSupport
from drodsl.program.solver import Status
from drodsl.rewrite.constants import Constants
from drodsl.rewrite.policies.points import worst_points_in
from drodsl.rewrite.recourse import finite_supports
from drodsl.rewrite.recourse.restate import Form, Restated
from drodsl.rewrite.recourse.rules import RulesDual
from drodsl.solve import dispatch
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.verify.case import Case
from drodsl.verify.finite_supports import FiniteSupport, best_price, losses

_POINTS_KEPT = 2  # for each sample, besides itself


@dataclass(frozen=True, eq=False)
class Relaxation:
    instance: Instance
    risk: ex.Risk
    member: Distribution | None = None  # if the set is cut down to one; the risk is then the model's own


def solved(instance: Instance, request: Request) -> Outcome:
    """Solves a model of one stage on the side."""
    try:
        folded = Constants.apply(instance, generic=False)
    except OutOfTimeError:
        return Outcome(Status.LIMIT, "none")
    outcome = dispatch.solve(assemble(folded.instance, Mode()), request.on_the_side())
    return replace(outcome, is_exact=outcome.is_exact and folded.is_exact)


def under_member(
    instance: Instance, risk: ex.Risk, member: Distribution, name: str
) -> tuple[Samples, ex.Expr]:
    """The atoms as a table of that name, and the risk over it, less what the adversary pays for them."""
    samples = instance.samples(risk.table)
    # Atoms without a source come from a set that takes no given values, so any sample will do.
    sources = np.zeros(member.weights.size, np.intp) if member.sources is None else member.sources
    outcomes, atoms = member.outcomes(samples), samples.outcomes_at(sources)
    label = atoms.label and replace(atoms.label, codes=outcomes.labels)
    table = replace(atoms, random=dense(outcomes.random), label=label, weights=member.weights)
    terms, args = zip(*measured(risk), strict=True)
    value = replace(risk, table=name, ambiguity=None, terms=terms, args=args)
    if (price := price_of(risk)) is None:
        return table, value
    distance = float(member.weights @ Case(instance, risk, {}).distances(member))
    return table, build.add(value, build.folded(build.times(-risk.direction * distance, price)))


def relaxation(restated: Restated, finite: FiniteSupport | Distribution) -> Relaxation:
    if isinstance(finite, Distribution):
        source, name = restated.source, f"{restated.risk.table} at its worst"
        table, value = under_member(source, restated.risk, finite, name)
        model = build.replaced(restated.valued, {restated.risk: value})
        return Relaxation(
            replace(source, model=model, tables={**source.tables, name: table}), restated.risk, finite
        )
    risk = finite_supports.restricted(restated.risk, finite)
    return Relaxation(
        replace(restated.source, model=build.replaced(restated.valued, {restated.risk: risk})), risk
    )


def samples_alone(restated: Restated) -> FiniteSupport:
    samples = restated.source.samples(restated.stage.table)
    return FiniteSupport(dense(samples.random)[:, None])


def binding_points(
    restated: Restated, outcome: Outcome, request: Request
) -> FiniteSupport | Distribution | None:
    """The outcomes at which the rules bind, or None if the multipliers give no member of the set."""
    assert outcome.decisions is not None
    candidate = outcome.candidate
    if candidate is not None and candidate.multipliers is None and not request.is_late:
        candidate = solved(_with_integers_fixed(candidate, outcome.decisions), request).candidate
    case = Case(replace(restated.source, model=restated.valued), restated.risk, outcome.decisions)
    if restated.form is not Form.LIFTED_RULES:
        return None if candidate is None else _under_one_rule(case, candidate)
    if candidate and (multipliers := candidate.multipliers) is not None:
        for dual in candidate.compiled.duals.values():
            if isinstance(dual, RulesDual):
                return _best_few(case, dual.binding_moves(multipliers))
    return samples_alone(restated)


def _with_integers_fixed(candidate: Candidate, decisions: Mapping[str, Floats]) -> Instance:
    """What is left has multipliers."""
    instance = candidate.compiled.instance
    variables = [
        replace(v, lower=decisions[v.name], upper=decisions[v.name], integer=False) if v.integer else v
        for v in instance.model.variables
    ]
    return replace(instance, model=replace(instance.model, variables=tuple(variables)))


def _best_few(case: Case, moves: Floats) -> FiniteSupport:
    """The moves that pay best against the returned decisions."""
    own = dense(case.samples.random)[:, None]
    points = np.concatenate([own, own + moves], axis=1)
    whole = finite_supports.in_ball(case.risk, case.samples, points)
    values = losses(case, whole)
    values = np.where(np.isfinite(values), values, np.min(values, where=np.isfinite(values), initial=0))
    if whole.transport_costs is not None:
        values = values - best_price(whole, values, case.samples.weights) * whole.transport_costs
    rows, kept = np.arange(len(points)), [own[:, 0]]
    near = 1e-4 * np.ptp(points, axis=(0, 1))
    for _ in range(_POINTS_KEPT):  # many rows bind at one point
        values = np.where((np.abs(points - kept[-1][:, None]) <= near).all(axis=2), -np.inf, values)
        kept.append(points[rows, values.argmax(axis=1)])
    return finite_supports.in_ball(case.risk, case.samples, np.stack(kept, axis=1))


def _under_one_rule(case: Case, candidate: Candidate) -> FiniteSupport | Distribution | None:
    """Each constraint's worst point under a bare support, or the rule's worst case under another set."""
    ambiguity = case.risk.ambiguity
    assert ambiguity is not None
    if bare := BareSupport.find(ambiguity):
        if not (points := worst_points_in(bare.support, candidate)).size:
            return None
        return FiniteSupport(points[None], has_samples=False)
    for risk in candidate.compiled.duals:
        assert risk.ambiguity is not None
        is_same_set = (risk.ambiguity.kind, risk.ambiguity.name) == (ambiguity.kind, ambiguity.name)
        found = candidate.adversary(risk) if is_same_set and risk.table == case.risk.table else None
        if found is not None and kind_of(ambiguity.kind).violation(case, found.distribution) <= GAP:
            return found.distribution
    return None
