"""Rewrites a model so that the coefficients of its rules are decisions of the first stage."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.model import Constraint, Variable
from drodsl.ir.policies import bounds_of, putting_in, with_rules
from drodsl.ir.rewrite import in_both_stages, worst_cases
from drodsl.rewrite.policies.outcomes import Reach
from drodsl.rewrite.policies.size import require_few_terms
from drodsl.rewrite.policies.unknowns import Columns, Unknowns

_OVERFITTED = (
    "the rule of `{}` has enough coefficients to take any action at each sample, so it may only have learnt "
    "their futures; try it on other paths, or let it see fewer values"
)
_EVERYWHERE = (
    "`{}` has no `support`, so the bounds and constraints on rules must hold for all values, however far; "
    "that can keep a rule from reacting to what it sees, or leave no solution"
)


@dataclass(frozen=True, eq=False)
class Ruled:
    reach: Reach
    unknowns: tuple[Unknowns, ...]
    instance: Instance  # with the rules put in; other recourse decisions stay
    rows: Mapping[Constraint, Sequence[Constraint]]  # of each constraint that holds only rules

    @property
    def source(self) -> Instance:
        return self.reach.instance

    @property
    def restricted(self) -> list[str]:
        """The decisions that follow a rule although the model does not ask for one."""
        return [
            each.decision.name for each in self.unknowns if each.pairs.size and not each.decision.is_affine
        ]

    @property
    def remarks(self) -> list[str]:
        found = [_OVERFITTED.format(each.decision.name) for each in self.unknowns if each.fits_any_actions]
        risks = worst_cases(constraint.violation for constraint in self.instance.model.constraints)
        used = [risk.ambiguity.support for risk in risks if risk.ambiguity]
        return found + [
            _EVERYWHERE.format(x.name) for x in self.reach.supports if not x.members and x in used
        ]


def restate(source: Instance, decisions: Sequence[Variable]) -> Ruled:
    """Gives each of those recourse decisions a rule."""
    written, reach = source.model, Reach.of(source)
    later, columns = written.second_stage, Columns(reach)
    assert later is not None
    taken = replace(written, variables=written.all_variables)
    unknowns = tuple(Unknowns.of(taken, decision, columns) for decision in decisions)
    counts = {
        each.decision.name: 1 + np.bincount(each.pairs[0, each.free], None, math.prod(each.decision.dims))
        for each in unknowns
    }
    require_few_terms(in_both_stages(written), counts)
    # Other recourse decisions answer the rules at new outcomes too.
    is_alone = len(decisions) == len(later.variables)
    rules = {each.decision.name: each.optimised if is_alone else each.everywhere for each in unknowns}
    model, constraints = with_rules(written, {v.name: _within_bounds(v, rules[v.name]) for v in decisions})
    bounds = [bound for each in unknowns for bound in bounds_of(each.decision, rules[each.decision.name])]
    rows = {each: list(reach.rows(each)) for each in (*bounds, *constraints.values())}
    anywhere = putting_in({each.decision.name: each.everywhere for each in unknowns})
    model = replace(
        model,
        variables=(*model.variables, *(variable for each in unknowns for variable in each.variables)),
        constraints=(*model.constraints, *(row for own in rows.values() for row in own)),
        reports={name: anywhere(report) for name, report in written.reports.items()},
    )
    return Ruled(
        reach, unknowns, replace(source, model=model), {c: rows[own] for c, own in constraints.items()}
    )


def _within_bounds(decision: Variable, rule: ex.Expr) -> ex.Expr:
    """A chance constraint needs the decision's bounds for its big-M, since the coefficients have none."""
    if not rule.args:
        return rule
    sides = ((decision.lower, -np.inf), (decision.upper, np.inf))
    ends = np.array([np.broadcast_to(far if end is None else end, rule.dims) for end, far in sides])
    index = np.arange(math.prod(rule.dims)).reshape(rule.dims)
    return ex.Ruled(
        shape=rule.shape, span=rule.span, args=(rule,), index=index, name=decision.name, ends=ends
    )
