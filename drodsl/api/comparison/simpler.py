"""A model with less uncertainty: on its samples alone, or at a single outcome."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError, error
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.policies import ruled
from drodsl.ir.prediction import Regressor, rule_of
from drodsl.ir.rewrite import in_both_stages, measured, nodes
from drodsl.ir.tables import NO_TABLE
from drodsl.rewrite.policies.each_sample import each_sample
from drodsl.rewrite.recourse.extensive import Extensive
from drodsl.solve.risk_values import RiskValues


def _is_statistic(node: ex.Expr) -> bool:
    """A measure such as E[demand], of no decision and under no set, is a number of the model."""
    is_plain = isinstance(node, ex.Risk) and ex.Uses.DECISION not in node.uses
    return is_plain and not any(isinstance(each, ex.Risk) and each.ambiguity for each in nodes([node]))


def measures(model: Model) -> list[ex.Risk]:
    """The measures through which uncertainty reaches the plan."""
    return [
        node for node in nodes(in_both_stages(model)) if isinstance(node, ex.Risk) and not _is_statistic(node)
    ]


def _with_measures(instance: Instance, restate: Callable[[ex.Risk], ex.Risk]) -> Instance:
    """Statistics keep the values that they have on the samples."""
    values = RiskValues(instance)

    def replacement(node: ex.Expr) -> ex.Expr | None:
        if not isinstance(node, ex.Risk):
            return None
        if _is_statistic(node):
            return values.folded(node)
        return restate(replace(node, args=tuple(map(visit, node.args))))

    visit = build.substitution(replacement)
    return replace(instance, model=build.mapped_in_both_stages(instance.model, visit))


def _plain(risk: ex.Risk) -> ex.Risk:
    terms, args = zip(*measured(risk), strict=True)
    return replace(risk, terms=terms, args=args, ambiguity=None, direction=0)


def with_recourse(instance: Instance, change: Callable[[Variable], Variable]) -> Instance:
    if (later := instance.model.second_stage) is None:
        return instance
    later = replace(later, variables=tuple(map(change, later.variables)))
    return replace(instance, model=replace(instance.model, second_stage=later))


def on_samples(instance: Instance) -> Instance:
    """Each set gives way to the samples' own distribution, and a bare support to the worst sample."""

    def restate(risk: ex.Risk) -> ex.Risk:
        if risk.table == NO_TABLE:
            return risk
        if risk.terms[0].measure is ex.Measure.POINT:
            return replace(risk, ambiguity=each_sample(risk.span))
        return _plain(risk)

    simpler = _with_measures(instance, restate)
    rules = _needing_rules(simpler, [variable.name for variable in ruled(instance.model)])
    return with_recourse(simpler, lambda v: replace(v, is_affine=v.name in rules))


def _needing_rules(simpler: Instance, names: Collection[str]) -> Collection[str]:
    """Safe rules stay rules unless the samples are a scenario tree, since they would know their future."""
    if not names or (later := simpler.model.second_stage) is None:
        return names
    declared = [variable.name for variable in later.variables if variable.is_affine]
    if later.table == NO_TABLE or len(declared) == len(names):
        return declared
    try:
        Extensive.checked(simpler)
    except DroError:
        return names
    return declared


def at_outcome(instance: Instance, unsampled: Floats | None) -> Instance:
    """The model in which only each table's mean can happen, and that point for values without samples."""

    def restate(risk: ex.Risk) -> ex.Risk:
        plain = _plain(risk)
        if plain.terms[0].measure is ex.Measure.PROBABILITY:
            return plain
        terms = (
            ex.RiskTerm(t.weight, ex.Measure.MEAN) if t.measure is ex.Measure.CVAR else t for t in plain.terms
        )
        return replace(plain, terms=tuple(terms))

    risks, tables = measures(instance.model), dict(instance.tables)
    if any(isinstance(node, ex.Label) for node in nodes(in_both_stages(instance.model))):
        raise error("compare", "classes have no mean")
    if isinstance(rule := rule_of(instance.model), Regressor) and rule.score.uses & ex.Uses.SAMPLE:
        raise error("compare", "one row does not determine a regression")
    for name in {risk.table for risk in risks}:
        samples = instance.samples(name)
        random = unsampled if name == NO_TABLE else samples.weights @ samples.random
        tables[name] = replace(
            samples.outcomes_at(np.zeros(1, dtype=np.intp)),
            origin="the one outcome",
            random=np.reshape(np.asarray(random), (1, -1)),
            given=np.reshape(samples.weights @ samples.given, (1, -1)),
            positions=None,
        )
    simpler = replace(_with_measures(instance, restate), tables=tables)
    return with_recourse(simpler, lambda v: replace(v, sight=None, is_affine=False))
